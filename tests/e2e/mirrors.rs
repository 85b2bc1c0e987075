//! A mirror cannot be told from the real directory, and what works by hand works in one.

use serde_json::json;

use crate::support::*;

const IN_DEV: &str = "env \"dev\" {}\n";

on_both_engines!(
    a_fileset_sees_no_file_of_tfgraphs,
    variables_that_the_engine_writes_there_are_kept_and_never_loaded,
    run_works_on_the_users_own_files,
    the_whole_precedence_holds_through_apply_and_destroy,
    a_tfgraph_inside_another_answers_or_refuses,
    a_wrapper_that_hides_status_two_hides_no_change,
    the_engines_warnings_reach_the_summary_also_from_the_cache
);

fn a_fileset_sees_no_file_of_tfgraphs(p: &mut Project) {
    p.write("Buildfile", IN_DEV);
    p.write("a/main.tf", output("fileset(path.module, \"*.tf\")"));
    p.apply("");
    assert_eq!(p.applied("a", "o"), json!(["main.tf"]));
}

fn variables_that_the_engine_writes_there_are_kept_and_never_loaded(p: &mut Project) {
    p.write("Buildfile", IN_DEV);
    p.write("a/serials", "1\n");
    let line = "echo 42 >>./serials; echo 'v = 2' >x.auto.tfvars";
    p.write(
        "a/main.tf",
        variable("v", &["default = 1"]) + &provisioner("x", line) + &output("var.v"),
    );
    p.apply("").says("x.auto.tfvars");
    assert_eq!(p.read("a/serials"), "1\n42\n");
    p.run("build --refresh --detailed-exitcode");
    p.run("clean");
    let kept: String = p
        .files(".tfgraph/units")
        .iter()
        .map(|file| std::fs::read_to_string(file).unwrap())
        .collect();
    assert!(kept.contains("v = 2"), "{kept}");
}

fn run_works_on_the_users_own_files(p: &mut Project) {
    p.write("Buildfile", IN_DEV);
    p.write(
        "a/main.tf",
        "resource \"null_resource\" \"x\" {\ntriggers={a=1}\n}\n".to_owned() + &data("y", "1"),
    );
    p.apply("");
    p.run("run a -- fmt");
    assert!(p.read("a/main.tf").contains("  triggers = { a = 1 }"));
    p.run("run a -- init -upgrade");
    p.write("saved.json", p.run("run a -- state pull").stdout);
    p.run("run a -- state mv -state-out=moved.tfstate terraform_data.y terraform_data.y");
    assert!(
        p.files(".tfgraph")
            .iter()
            .all(|file| !file.ends_with("moved.tfstate"))
    );
    p.run("run a -- state push -force saved.json");
    p.run("build --detailed-exitcode");
}

/// Each variable is set by one source more than the one before it.
fn the_whole_precedence_holds_through_apply_and_destroy(p: &mut Project) {
    let names = [
        "default",
        "environment",
        "tfvars",
        "auto",
        "layer",
        "inputs",
        "flag",
    ];
    let set_from = |first: usize| {
        names[first..]
            .iter()
            .map(|name| format!("v_{name} = \"{}\"\n", names[first]))
            .collect::<String>()
    };
    let declared = names
        .map(|name| variable(&format!("v_{name}"), &["default = \"default\""]))
        .concat();
    let all = names.map(|name| format!("var.v_{name}")).join(", ");
    p.write(
        "stacks/a/main.tf",
        declared + &data("x", &format!("[{all}]")) + &output("terraform_data.x.output"),
    );
    for name in &names[1..] {
        p.set(&format!("TF_VAR_v_{name}"), "environment");
    }
    p.write("stacks/a/terraform.tfvars", set_from(2));
    p.write("stacks/a/x.auto.tfvars", set_from(3));
    p.write("stacks/a/tfvars/dev.tfvars", set_from(4));
    p.write(
        "Buildfile",
        IN_DEV.to_owned() + &stack("a", &[&format!("inputs = {{\n{}}}", set_from(5))]),
    );
    p.apply("-var v_flag=flag");
    assert_eq!(p.applied("a", "o"), json!(names));
    p.run("destroy --auto-approve -var v_flag=flag")
        .says("1 destroyed");
}

fn a_tfgraph_inside_another_answers_or_refuses(p: &mut Project) {
    let tfgraph = env!("CARGO_BIN_EXE_tfgraph");
    p.write("up/main.tf", output("\"answer\""));
    p.apply("");
    let nested = format!(
        "cd $SCRATCH/project; {tfgraph} output up o >../read; {tfgraph} apply --auto-approve 2>../refused; true"
    );
    p.write("down/main.tf", provisioner("x", &nested));
    p.apply("down");
    assert!(p.read("../read").contains("answer"));
    assert!(p.read("../refused").contains("the tfgraph that started it"));
}

fn a_wrapper_that_hides_status_two_hides_no_change(p: &mut Project) {
    p.write("a/main.tf", data("x", "1"));
    p.before_each(
        "plan",
        "\"$scratch/real/${0##*/}\" \"$@\"; s=$?; [ $s = 2 ] && exit 0; exit $s",
    );
    assert_eq!(p.units("build")["a"]["changes"]["add"], 1);
    assert_eq!(p.statuses("apply --auto-approve"), ["a applied"]);
}

fn the_engines_warnings_reach_the_summary_also_from_the_cache(p: &mut Project) {
    let check = "check \"cert\" {\n assert {\n condition = terraform_data.days.output > 30\n error_message = \"expires soon\"\n }\n}\n";
    p.write("a/main.tf", data("days", "1") + check);
    p.apply("");
    p.run("build").says("expires soon");
    p.run("build").says("1 cached").says("expires soon");
}
