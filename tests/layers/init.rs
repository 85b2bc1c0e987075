//! `init` as a step, with shared providers and things that float.

use std::fs;
use std::path::Path;

use super::{Build, spec};
use crate::engine::{InitSpec, ModuleCall, Symptom};
use crate::lang::Flavor;
use crate::sources::Package;
use crate::support::{Project, module, output, repository};

const NULL: &str = "resource \"null_resource\" \"x\" {}\n";

/// Offers the real `null` provider as a zip of this version, which the engine has to unpack as it
/// does a download.
fn publish(p: &mut Project, version: &str) {
    let installed = repository(".tools/conda/plugins/registry.terraform.io/hashicorp/null");
    let binary = &p.files(installed.to_str().unwrap())[0];
    let platform = binary
        .parent()
        .and_then(Path::file_name)
        .unwrap()
        .to_str()
        .unwrap();
    let work = p.clone(&format!("zip-{version}"));
    fs::copy(binary, work.path("terraform-provider-null")).unwrap();
    work.git("init -q");
    work.git("-c core.compression=0 add terraform-provider-null");
    let host = if p.engine == "tofu" {
        "registry.opentofu.org"
    } else {
        "registry.terraform.io"
    };
    let dir = p.scratch.join("mirror").join(host).join("hashicorp/null");
    fs::create_dir_all(&dir).unwrap();
    let zip = dir.join(format!("terraform-provider-null_{version}_{platform}.zip"));
    work.git(&format!(
        "archive -0 -o '{}' {}",
        zip.display(),
        work.git("write-tree")
    ));
    let config = format!(
        "provider_installation {{\nfilesystem_mirror {{\npath = {:?}\n}}\n}}\n",
        p.scratch.join("mirror")
    );
    p.write("../packed.tfrc", config);
    p.set(
        "TF_CLI_CONFIG_FILE",
        p.scratch.join("packed.tfrc").to_str().unwrap(),
    );
}

on_both_engines!(
    init_runs_again_only_for_a_change_or_for_damage,
    parallel_units_share_one_copy_and_one_choice_until_an_upgrade,
    a_branch_that_init_downloads_is_followed_only_on_upgrade,
    an_upgrade_of_providers_downloads_no_stored_package
);

fn init_runs_again_only_for_a_change_or_for_damage(p: &mut Project) {
    p.write("a/main.tf", format!("{NULL}{}", module("m", "../m", &[])));
    p.write("m/main.tf", output("1"));
    let (build, mut spec) = (Build::new(p), spec(&["hashicorp/null"]));
    let engine_dir = build.engine_dir("a");
    assert!(engine_dir.plan(&[]).unwrap_err().shows(Symptom::NeedsInit));
    let inits = |spec: &InitSpec| {
        engine_dir
            .init(spec, &build.installer)
            .map(|_| p.count("init"))
            .unwrap()
    };
    assert_eq!((inits(&spec), inits(&spec)), (1, 1));
    assert_eq!(
        Flavor::of_lock_file(p.read("a/.terraform.lock.hcl").as_bytes()),
        Some(build.engine.flavor)
    );
    for (count, name) in (2..).zip(["modules/modules.json", "environment", "terraform.tfstate"]) {
        fs::write(engine_dir.data_dir.join(name), "garbled").unwrap();
        assert_eq!(inits(&spec), count);
    }
    spec.backend = crate::files::Digest::of(b"other");
    assert_eq!((inits(&spec), inits(&spec)), (5, 5));
    assert!(engine_dir.plan(&[]).unwrap().has_changes);
    assert!(
        p.files("../packages")
            .iter()
            .all(|file| file.metadata().unwrap().len() < 1000),
        "an unpacked mirror is not copied"
    );
}

fn parallel_units_share_one_copy_and_one_choice_until_an_upgrade(p: &mut Project) {
    ["a", "b", "c", "late"]
        .iter()
        .for_each(|stack| p.write(&format!("{stack}/main.tf"), NULL));
    publish(p, "1.0.0");
    let (spec, version) = (
        spec(&["hashicorp/null"]),
        |resolved: crate::engine::Resolved| resolved["provider hashicorp/null"].clone(),
    );
    let build = Build::new(p);
    assert_eq!(
        build.installer.resolved(&spec, build.engine.flavor, None),
        None
    );
    std::thread::scope(|scope| {
        for engine_dir in ["a", "b", "c"].map(|stack| build.engine_dir(stack)) {
            let (spec, installer) = (&spec, &build.installer);
            scope.spawn(move || {
                engine_dir
                    .init(spec, installer)
                    .and_then(|_| engine_dir.plan(&[]))
                    .unwrap()
            });
        }
    });
    assert_eq!(
        p.files("..")
            .iter()
            .filter(|file| file.ends_with("terraform-provider-null"))
            .count(),
        2,
        "the source and one copy"
    );
    assert_eq!(
        (p.count("init"), p.read("a/.terraform.lock.hcl")),
        (3, p.read("b/.terraform.lock.hcl"))
    );
    let downloads = ["a", "b", "c"].map(|stack| {
        p.read(&format!(".tfgraph/units/{stack}/init.log"))
            .contains("- Installing")
    });
    assert_eq!(
        downloads.iter().filter(|downloaded| **downloaded).count(),
        1
    );

    publish(p, "2.0.0");
    let build = Build::new(p);
    assert_eq!(
        build
            .installer
            .resolved(&spec, build.engine.flavor, None)
            .map(version)
            .unwrap(),
        "1.0.0"
    );
    assert_eq!(
        version(
            build
                .engine_dir("late")
                .init(&spec, &build.installer)
                .unwrap()
        ),
        "1.0.0"
    );
    let upgrade = InitSpec {
        upgrade: true,
        ..spec
    };
    for stack in ["a", "b", "b"] {
        assert_eq!(
            version(
                build
                    .engine_dir(stack)
                    .init(&upgrade, &build.installer)
                    .unwrap()
            ),
            "2.0.0"
        );
    }
    assert_eq!(p.count("init"), 6);
}

fn a_branch_that_init_downloads_is_followed_only_on_upgrade(p: &mut Project) {
    let origin = p.clone("origin");
    origin.write("m/main.tf", output("\"first\""));
    origin.commit();
    let source = format!("git::file://{}//m?ref=main", origin.root.display());
    let call = ModuleCall {
        key: "m".into(),
        source: source.clone(),
        ..ModuleCall::default()
    };
    let spec = InitSpec {
        calls: vec![call],
        ..spec(&[])
    };
    let plan = |stack: &str, spec: &InitSpec| {
        p.write(
            &format!("{stack}/main.tf"),
            module("m", &source, &[]) + &output("module.m.o"),
        );
        let build = Build::new(p);
        let resolved = build
            .engine_dir(stack)
            .init(spec, &build.installer)
            .unwrap();
        assert_eq!(
            build
                .installer
                .resolved(spec, build.engine.flavor, None)
                .as_ref(),
            Some(&resolved)
        );
        (resolved, build.engine_dir(stack).plan(&[]).unwrap().text)
    };
    let first = plan("a", &spec);
    origin.write("m/main.tf", output("\"second\""));
    origin.commit();
    assert_eq!(plan("a", &spec), first);
    let second = plan(
        "a",
        &InitSpec {
            upgrade: true,
            ..spec.clone()
        },
    );
    assert!(second.0 != first.0 && second.1.contains("second"));
    assert_eq!(plan("b", &spec), second);
}

fn an_upgrade_of_providers_downloads_no_stored_package(p: &mut Project) {
    let source = format!("git::file://{}/absent//m?ref=main", p.scratch.display());
    p.write(
        "a/main.tf",
        module("m", &source, &[]) + &output("module.m.o"),
    );
    let build = Build::new(p);
    p.write(".tfgraph/modules/content/m/main.tf", output("\"stored\""));
    let package = Package {
        is_of_a_branch: false,
        content: "content".into(),
        dir: "m".into(),
        version: None,
    };
    let call = ModuleCall {
        key: "m".into(),
        source,
        package: Some(package),
        ..ModuleCall::default()
    };
    let spec = InitSpec {
        calls: vec![call],
        upgrade: true,
        ..spec(&[])
    };
    build.engine_dir("a").init(&spec, &build.installer).unwrap();
    assert!(
        build
            .engine_dir("a")
            .plan(&[])
            .unwrap()
            .text
            .contains("stored")
    );
}
