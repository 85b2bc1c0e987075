//! The commands that only look need no right to write, and say the same without it.

use super::{Restricted, TFGRAPH, as_user, start_as_user};
use crate::support::*;

const COMMANDS: [&str; 5] = [
    "list",
    "graph",
    "check --json",
    "vars app@dev",
    "inspect app@dev output",
];

fn project() -> Project {
    let p = Project::new("tofu");
    let app = stack("app", &["inputs = { vpc = stack.net.o }"]);
    p.write(
        "Buildfile",
        format!("env \"dev\" {{}}\n{}{app}", stack("net", &[])),
    );
    p.write("stacks/net/main.tf", output("\"vpc-1\""));
    p.write(
        "stacks/app/main.tf",
        variable("vpc", &[]) + &output("var.vpc"),
    );
    p
}

#[track_caller]
fn assert_same_as_when_writable(p: &Project, run: impl Fn(&str) -> Finished) {
    let writable = p.clone("writable");
    for command in COMMANDS {
        let (expected, found) = (writable.run(command), run(command).exited(0));
        assert!(!expected.stdout.is_empty(), "{command}");
        assert_eq!(found.stdout, expected.stdout, "{command}");
    }
}

#[test]
fn a_checkout_whose_modes_forbid_writing() {
    let p = project();
    let _restricted =
        ["", "stacks", "stacks/net", "stacks/app"].map(|dir| Restricted::new(&p, dir, 0o555));
    start_as_user(&p, &tool("touch"), "new").exited(1);
    assert_same_as_when_writable(&p, |command| as_user(&p, command));
    assert!(!p.exists(".tfgraph"));
}

/// Its `.tfgraph` is there, and out of date.
#[test]
fn a_checkout_that_was_built_and_then_mounted_read_only() {
    let p = project();
    p.run("build");
    p.write("stacks/app/size.tf", variable("size", &["default = 2"]));
    p.write(
        "../read-only",
        r#"
        mount --bind "$PWD" "$PWD" && mount -o remount,bind,ro "$PWD" && cd "$PWD" || exit 9
        touch new 2>/dev/null && exit 9
        exec "$@"
        "#,
    );
    assert_same_as_when_writable(&p, |command| {
        let args = format!("-rm sh ../read-only {TFGRAPH} {command}");
        Running::start(&mut p.command(tool("unshare"), &args)).finish()
    });
}
