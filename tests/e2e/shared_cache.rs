//! Clones that meet in a shared cache, through the command line.

use std::fs;

use crate::support::*;

const MARKER: &str = "marker-7f3a9c";

/// Returns a clone that has never built.
fn share(p: &mut Project) -> Project {
    p.set("TFGRAPH_CACHE_KEY", p.run("cache keygen").stdout.trim());
    p.env
        .entry("TFGRAPH_CACHE_URL".into())
        .or_insert(format!("file://{}/shared", p.scratch.display()));
    p.write(
        "Buildfile",
        stack("a", &[]) + &stack("b", &["inputs = { v = stack.a.o }"]),
    );
    p.write(
        "stacks/a/main.tf",
        variable("s", &["sensitive = true"]) + &data("x", "var.s") + &output("\"from a\""),
    );
    p.write("stacks/b/main.tf", variable("v", &[]) + &output("var.v"));
    p.set("TF_VAR_s", MARKER);
    p.clone("pristine")
}

/// A fresh clone builds with no `init` and no `plan`, and has the plans' text.
#[track_caller]
fn is_served(clone: &Project) {
    clone.assert_no_work();
    assert!(
        clone.units("build")["b"]["plan"]
            .as_str()
            .unwrap()
            .contains("from a")
    );
}

on_both_engines!(a_second_clone_does_no_work_and_applies_the_first_ones_review);

fn a_second_clone_does_no_work_and_applies_the_first_ones_review(p: &mut Project) {
    share(p);
    p.append(
        "Buildfile",
        r#"
renderer "shell" {
  suffix  = ".sh"
  command = ["sh", render.source]
}
task "make" {
  command = ["sh", "-c", "echo task >>../ran; echo made >out/x"]
  outputs = ["out/x"]
}
"#,
    );
    p.write(
        "stacks/b/more.tf.sh",
        "echo render >>../ran; echo 'locals { x = file(\"../../out/x\") }'",
    );
    let other = p.clone("else where/deeper");
    p.run("build --report json=../review.json");
    for file in p.files("../shared") {
        let seen = format!(
            "{} {}",
            file.display(),
            String::from_utf8_lossy(&fs::read(&file).unwrap())
        );
        assert!(
            [MARKER, "from a", "terraform_data"]
                .iter()
                .all(|word| !seen.contains(word))
        );
    }
    assert!(!p.read("../review.json").contains(MARKER));

    is_served(&other);
    assert_eq!(
        (other.read("out/x"), other.exists("../ran")),
        ("made\n".into(), false)
    );
    let plans = p.count("plan");
    other.run(&format!(
        "apply --reviewed {}/review.json",
        p.scratch.display()
    ));
    assert_eq!(
        (other.applied("b", "o"), p.count("plan") - plans),
        ("from a".into(), 2)
    );
    assert!(other.exists("stacks/a/terraform.tfstate") && !p.exists("stacks/a/terraform.tfstate"));
}

#[test]
fn any_damage_gives_a_correct_build_and_a_warning() {
    let mut p = Project::new("tofu");
    let pristine = share(&mut p);
    p.run("build");
    let files = p.files("../shared");
    let sound: Vec<Vec<u8>> = files.iter().map(|file| fs::read(file).unwrap()).collect();
    let recovers = |clone: &Project, words: &str| {
        let document = clone.json("build --cache-mode read");
        assert!(
            document["warnings"].to_string().contains(words),
            "{document:#}"
        );
        assert!(
            document["units"][1]["plan"]
                .as_str()
                .is_some_and(|plan| plan.contains("from a")),
            "{document:#}"
        );
    };
    let flipped = |at: usize| [&[sound[at][0] ^ 1], &sound[at][1..]].concat();
    let damages: [&dyn Fn(usize) -> Vec<u8>; 3] = [
        &flipped,
        &|at| sound[at][..sound[at].len() / 2].into(),
        &|at| sound[(at + 1) % sound.len()].clone(),
    ];
    for (round, damage) in damages.iter().enumerate() {
        files
            .iter()
            .enumerate()
            .for_each(|(at, file)| fs::write(file, damage(at)).unwrap());
        recovers(&pristine.clone(&format!("damaged-{round}")), "damaged");
    }
    // Each entry alone, since a plan and its text are entries of their own.
    for lost in 0..files.len() {
        files
            .iter()
            .zip(&sound)
            .for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
        fs::write(&files[lost], flipped(lost)).unwrap();
        let units = pristine
            .clone(&format!("lost-{lost}"))
            .units("build --cache-mode read");
        assert!(
            units.values().all(|unit| unit["plan"].is_string()),
            "{units:#?}"
        );
    }
    let mut stranger = pristine.clone("stranger");
    stranger.set("TFGRAPH_CACHE_KEY", &"0f".repeat(32));
    recovers(&stranger, "another TFGRAPH_CACHE_KEY");
    let mut alone = pristine.clone("alone");
    alone.set(
        "TFGRAPH_CACHE_URL",
        &format!("http://127.0.0.1:{}/cache", free_port()),
    );
    recovers(&alone, "cannot be read");
}

#[test]
fn modes_eight_writers_and_pruning() {
    let mut p = Project::new("tofu");
    let pristine = share(&mut p);
    p.run("build --cache-mode read");
    p.run("cache stats")
        .says("shared: 0 entries")
        .never_says("local:  0");
    let writers: Vec<_> = (0..8)
        .map(|at| pristine.clone(&format!("writer-{at}")).spawn("build"))
        .collect();
    for writer in writers {
        writer.finish().exited(0).never_says("warning");
    }
    is_served(&pristine.clone("reader"));
    assert_eq!(
        pristine.clone("off").planned("--cache-mode off"),
        ["a", "b"]
    );

    p.run("cache prune --shared").says("removed 0 entries");
    p.fails("cache prune --shared --older-than 0s --cache-mode read");
    p.run("cache prune --shared --older-than 0s");
    p.run("cache stats")
        .says("shared: 0 entries")
        .never_says("local:  0");
    p.run("cache prune --older-than 0s");
    p.run("cache stats").says("local:  0 entries");
    p.set("TFGRAPH_CACHE_KEY", "too short");
    p.fails("build")
        .says("TFGRAPH_CACHE_KEY")
        .never_says("too short");
}

#[test]
fn s3_and_azure_serve_a_second_clone() {
    let (s3, azure) = (S3::start(), Azurite::start());
    for (env, backend) in [
        (azure.cache_env(), String::new()),
        (s3.cache_env(), s3.backend("a")),
    ] {
        let mut p = Project::new("tofu");
        p.env.extend(env);
        share(&mut p);
        p.append("stacks/a/main.tf", backend);
        let other = p.clone("other");
        p.run("build").never_says("warning");
        is_served(&other);
    }
}
