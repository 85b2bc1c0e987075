//! `tfgraph fmt`, against the engine's own.

use crate::support::*;

const UNTIDY: &str = "locals {\na=1 # one\n  longer   = \"${[1,2]}\"\n}\n";

on_both_engines!(all_hcl_is_formatted_as_the_engine_does_it);

fn all_hcl_is_formatted_as_the_engine_does_it(p: &mut Project) {
    let texts = [
        UNTIDY.to_owned(),
        UNTIDY.replace('\n', "\r\n"),
        format!("\u{feff}{UNTIDY}"),
    ];
    for (at, text) in texts.iter().enumerate() {
        p.write(&format!("../oracle/{at}.tf"), text);
        p.write(&format!("é {at}/main.tf"), text);
    }
    Running::start(&mut p.command(tool(p.engine), "fmt ../oracle"))
        .finish()
        .exited(0);
    let generator = "template \"t\" {\nsource=\"t.j2\"\noutput=\"made.tfvars\"\n}\n";
    p.write("Buildfile", UNTIDY.to_owned() + generator);
    p.write(".gitignore", "ignored/\n");
    let left_alone = [
        "ignored/main.tf",
        "made.tfvars",
        "é 0/.terraform/modules/m/main.tf",
        "é 0/more.tf.j2",
    ];
    for name in left_alone
        .into_iter()
        .chain(["live/terragrunt.hcl", "../elsewhere.tf"])
    {
        p.write(name, UNTIDY);
    }
    p.symlink("live/linked.tf", "../../elsewhere.tf");
    p.chmod("live/terragrunt.hcl", 0o600);

    assert_eq!(
        p.fails("-chdir=live fmt -check").stdout,
        "linked.tf\nterragrunt.hcl\n"
    );
    assert_eq!(p.read("live/terragrunt.hcl"), UNTIDY);
    p.run("fmt").says("Buildfile");
    for at in 0..texts.len() {
        assert_eq!(
            p.read(&format!("é {at}/main.tf")),
            p.read(&format!("../oracle/{at}.tf"))
        );
    }
    for name in ["live/terragrunt.hcl", "../elsewhere.tf"] {
        assert_eq!(p.read(name), p.read("../oracle/0.tf"));
    }
    assert!(left_alone.iter().all(|name| p.read(name) == UNTIDY));
    let mode = p
        .path("live/terragrunt.hcl")
        .metadata()
        .unwrap()
        .permissions();
    assert_eq!(
        std::os::unix::fs::PermissionsExt::mode(&mode) & 0o777,
        0o600
    );
    p.run("fmt --check");
    let calls = p.count("fmt");
    p.run("fmt --check");
    assert_eq!(p.count("fmt"), calls);
}

#[test]
fn a_file_that_does_not_parse_is_named_and_stops_no_other() {
    let p = Project::new("tofu");
    (0..60).for_each(|at| {
        p.write(
            &format!("bad/{at}.tf"),
            format!("\n\nlocals {{\n  a{at} = = 1\n}}\n"),
        )
    });
    p.write("good/main.tf", UNTIDY);
    p.fails("fmt").says("bad/0.tf:3").says("bad/59.tf:3");
    assert!(p.read("bad/7.tf").contains("a7 = = 1") && p.read("good/main.tf") != UNTIDY);
    p.fails("fmt missing").says("missing");
}

#[test]
fn hcl_that_a_resource_may_read_stays_as_it_is() {
    let p = Project::new("tofu");
    let job = "job \"web\" {\nimage=\"${image}\"\n}\n";
    p.write(
        "app/main.tf",
        output("templatefile(\"job.hcl\", { image = 1 })"),
    );
    p.write("app/job.hcl", job);
    p.write("live/env.hcl", UNTIDY);
    p.run("fmt");
    assert_eq!(p.read("app/job.hcl"), job);
    assert_ne!(p.read("live/env.hcl"), UNTIDY);
}
