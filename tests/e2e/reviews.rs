//! `apply --reviewed` refuses what acts on an apply without showing in its plan.

use crate::support::*;

const APPLY: &str = "apply --reviewed ../review.json";

fn review(p: &Project) {
    p.run("build --report json=../review.json");
}

on_both_engines!(
    a_provisioners_script_and_variables_are_reviewed,
    apply_hooks_are_reviewed,
    the_account_is_reviewed,
    the_object_and_its_old_values_are_reviewed
);

fn a_provisioners_script_and_variables_are_reviewed(p: &mut Project) {
    p.write(
        "modules/m/main.tf",
        variable("word", &[]) + &provisioner("x", "${path.module}/run.sh ${var.word}"),
    );
    p.script("modules/m/run.sh", "true");
    p.write(
        "a/main.tf",
        variable("word", &["default = \"one\""])
            + &module("m", "../modules/m", &["word = var.word"]),
    );
    review(p);
    p.fails(&format!("{APPLY} -var word=two"))
        .says("var.word differs");
    p.script("modules/m/run.sh", "false");
    p.fails(APPLY).says("modules/m/run.sh differs");
    assert_eq!(p.count("apply"), 0);
    p.script("modules/m/run.sh", "true");
    p.clone("merged").run(APPLY);
}

fn apply_hooks_are_reviewed(p: &mut Project) {
    p.write("a/main.tf", data("x", "1"));
    p.write("Buildfile", shell_hook("notify", "before_apply", "true"));
    review(p);
    p.write(
        "Buildfile",
        shell_hook("notify", "before_apply", "touch ../unseen"),
    );
    p.fails(APPLY).says("the hook `notify`");
    assert!(!p.exists("../unseen"));
}

fn the_account_is_reviewed(p: &mut Project) {
    p.write("a/main.tf", provisioner("deploy", "echo $AWS_PROFILE"));
    p.set("AWS_PROFILE", "dev");
    review(p);
    p.set("AWS_PROFILE", "prod");
    p.fails(APPLY).says("AWS_PROFILE differs");
}

fn the_object_and_its_old_values_are_reviewed(p: &mut Project) {
    let code = |first: u8, second: u8| {
        format!(
            "resource \"terraform_data\" \"x\" {{\n input = {{ a = {first}, b = {second} }}\n}}\n"
        ) + &data("stays", "1")
    };
    p.write("a/main.tf", code(1, 1));
    p.apply("");
    p.write("a/main.tf", code(2, 1));
    review(p);
    p.write("a/main.tf", code(1, 9));
    p.apply("");
    p.write("a/main.tf", code(2, 1));
    p.fails(APPLY).says("terraform_data.x.input");

    p.write("a/main.tf", data("stays", "1"));
    review(p);
    p.write("a/main.tf", code(1, 9));
    p.apply("--replace terraform_data.x");
    p.write("a/main.tf", data("stays", "1"));
    p.fails(APPLY).says("not the reviewed one");
}
