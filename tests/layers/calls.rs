//! An engine's calls, errors and signals.

use std::sync::Mutex;
use std::time::Duration;

use super::Build;
use crate::base::ProjectPath;
use crate::engine::{EngineDir, Engines, Symptom};
use crate::files::{Files, Tree, Workdir};
use crate::support::{Project, data, output, provisioner, variable, wait_until};

on_both_engines!(
    a_plan_is_shown_applied_and_then_empty,
    errors_have_their_place_and_no_snippet,
    a_crash_a_hang_and_a_flood_are_failures,
    an_interrupted_apply_saves_its_state_even_behind_a_wrapper_that_dies,
    a_shim_is_asked_once_for_each_pin_and_a_native_engine_is_remembered
);

fn a_plan_is_shown_applied_and_then_empty(p: &mut Project) {
    p.write("a/main.tf", data("x", "1"));
    let (build, lines) = (Build::new(p), Mutex::new(String::new()));
    let follow = |line: &str| lines.lock().unwrap().push_str(line);
    let engine_dir = EngineDir {
        on_line: Some(&follow),
        ..build.initialized("a")
    };
    let planned = engine_dir.plan(&[]).unwrap();
    assert!(
        planned.has_changes
            && planned
                .text
                .ends_with("Plan: 1 to add, 0 to change, 0 to destroy.\n"),
        "{planned:?}"
    );
    let json: serde_json::Value =
        serde_json::from_str(&engine_dir.show_json().unwrap().text).unwrap();
    assert_eq!(json["resource_changes"][0]["address"], "terraform_data.x");
    build.apply(&engine_dir).unwrap();
    assert!(lines.lock().unwrap().contains("Apply complete!"));
    let planned = engine_dir.plan(&[]).unwrap();
    assert!(
        !planned.has_changes && planned.text.starts_with("No changes."),
        "{planned:?}"
    );
}

fn errors_have_their_place_and_no_snippet(p: &mut Project) {
    let check = "validation {\ncondition = var.v == \"\"\nerror_message = \"It is set.\"\n}";
    p.write("a/main.tf", variable("v", &["default = \"\"", check]));
    p.write("a/secret.tfvars", "v = \"hunter2\"\n");
    p.write("a/broken.tfvars", "\u{20}v = \"hunter2\" oops\n");
    let build = Build::new(p);
    let engine_dir = build.initialized("a");
    for (file, words) in [
        ("secret", "It is set."),
        ("broken", "must end with a newline"),
        ("missing", "does not exist"),
    ] {
        let failure = engine_dir
            .plan(&[format!("-var-file={file}.tfvars")])
            .unwrap_err();
        let text = format!("{:?}", failure.errors);
        assert!(
            text.contains(words) && !text.contains("hunter2") && !failure.shows(Symptom::NeedsInit),
            "{text}"
        );
        assert_eq!(
            failure.errors[0].place.as_ref().map(|place| place.line),
            (file != "missing").then_some(1)
        );
        assert!(failure.log.unwrap().exists());
    }
}

fn a_crash_a_hang_and_a_flood_are_failures(p: &mut Project) {
    p.write("a/main.tf", output("1"));
    let build = Build::new(p);
    let engine_dir = EngineDir {
        timeout: Some(Duration::from_millis(500)),
        ..build.engine_dir("a")
    };
    for (code, words) in [
        ("exit 2", "ended without a plan"),
        ("kill -9 $$", "signal: 9"),
        ("trap '' INT; sleep 600", "timed out"),
        (
            "head -c 3000000 /dev/zero >&2; printf '\\n\\nError: late\\n' >&2; exit 0",
            "late",
        ),
    ] {
        p.before_next("plan", code);
        let failure = engine_dir.plan(&[]).unwrap_err();
        assert!(failure.errors[0].message.contains(words), "{failure:?}");
    }
}

fn an_interrupted_apply_saves_its_state_even_behind_a_wrapper_that_dies(p: &mut Project) {
    let slow = provisioner("slow", "touch started; sleep 600")
        .replace("{\n", "{\ninput = terraform_data.quick.id\n");
    p.write("a/main.tf", data("quick", "1") + &slow);
    p.before_next("apply", "\"$scratch/real/${0##*/}\" \"$@\"; exit");
    let build = Build::new(p);
    let lock = build.workdir.lock("a", || (), &|| false).unwrap();
    let engine_dir = EngineDir {
        lock: lock.as_ref(),
        ..build.initialized("a")
    };
    engine_dir.plan(&[]).unwrap();
    std::thread::scope(|scope| {
        let apply = scope.spawn(|| build.apply(&engine_dir));
        wait_until("the provisioner ran", || p.exists("a/started"));
        build.cancel.request();
        assert!(apply.join().unwrap().unwrap_err().interrupted);
    });
    assert!(p.read("a/terraform.tfstate").contains("\"quick\""));
    assert!(!p.exists("a/.terraform.tfstate.lock.info"));
}

fn a_shim_is_asked_once_for_each_pin_and_a_native_engine_is_remembered(p: &mut Project) {
    ["a/main.tf", "b/main.tf", "pinned/.tool-versions"]
        .iter()
        .for_each(|name| p.write(name, ""));
    let (workdir, env) = (
        Workdir::open(&p.root).unwrap(),
        Vec::from_iter(p.env.clone()),
    );
    let engines = Engines::new(&workdir);
    let found = ["a", "b", "pinned"].map(|dir| {
        engines
            .find(
                p.engine,
                &p.path(dir),
                &Files::open(&p.root, None)
                    .list(&ProjectPath::new(dir))
                    .unwrap(),
                &env,
            )
            .unwrap()
    });
    assert_eq!(p.count("version"), 2);
    assert_eq!(format!("{:?}", found[0].flavor).to_lowercase(), p.engine);
    assert_eq!(found[2].version_files[0], p.path("pinned/.tool-versions"));
    assert!(p.files(".tfgraph/engines").is_empty());

    let native = engines
        .find(
            p.scratch.join("real").join(p.engine).to_str().unwrap(),
            &p.root,
            &[],
            &env,
        )
        .unwrap();
    assert_eq!(
        (&native.version, p.files(".tfgraph/engines").len()),
        (&found[0].version, 1)
    );
    assert!(
        engines
            .find("no-such-engine", &p.root, &[], &env)
            .unwrap_err()
            .hint
            .is_some()
    );
}
