//! A plan without changes may still have something to store, by which a later one destroys.

use crate::support::*;

on_both_engines!(
    a_new_order_reaches_the_state_once_and_runs_no_hook,
    a_new_alias_reaches_the_state_once_it_is_reviewed
);

fn with_line(code: &str, line: &str) -> String {
    code.replacen('{', &format!("{{\n{line}\n"), 1)
}

fn a_new_order_reaches_the_state_once_and_runs_no_hook(p: &mut Project) {
    let kept = data("kept", "1") + &output("1");
    p.write(
        "Buildfile",
        shell_hook("told", "after_apply", "echo >>$SCRATCH/hooks"),
    );
    p.write("app/main.tf", data("net", "1") + &data("vm", "1") + &kept);
    p.write(
        "web/main.tf",
        remote_state("app", "../app/terraform.tfstate")
            + &output("data.terraform_remote_state.app.outputs.o"),
    );
    p.apply("");
    p.apply("");
    assert_eq!(p.count("apply"), 2);

    let dependent = with_line(&data("vm", "1"), "depends_on = [terraform_data.net]");
    p.write("app/main.tf", data("net", "1") + &dependent + &kept);
    p.run("build --report json=../review.json");
    p.run("apply --reviewed ../review.json");
    assert_eq!((p.count("apply"), p.read("../hooks").len()), (3, 2));
    assert!(
        p.read("app/terraform.tfstate")
            .contains("\"terraform_data.net\"")
    );

    p.write(
        "app/main_override.tf",
        with_line(
            &data("kept", "1"),
            "lifecycle { create_before_destroy = true }",
        ),
    );
    p.apply("");
    assert!(
        p.read("app/terraform.tfstate")
            .contains("create_before_destroy")
    );

    p.apply("");
    assert_eq!(p.count("apply"), 4);
}

fn a_new_alias_reaches_the_state_once_it_is_reviewed(p: &mut Project) {
    let providers = "provider \"random\" {\nalias = \"east\"\n}\n";
    let code = |line: &str| {
        format!("{providers}resource \"random_id\" \"r\" {{\nbyte_length = 1\n{line}\n}}\n")
    };
    p.write("app/main.tf", code(""));
    p.apply("");
    p.run("build --report json=../review.json");
    p.write("app/main.tf", code("provider = random.east"));
    p.run("apply --reviewed ../review.json")
        .says("not the reviewed one");
    assert!(!p.read("app/terraform.tfstate").contains(".east"));
    p.apply("");
    assert!(p.read("app/terraform.tfstate").contains(".east"));
    p.apply("");
    assert_eq!(p.count("apply"), 2);
}
