//! A process that a hook, a task or a provisioner leaves behind lives on, as it would by hand.

use std::fs;

use rustix::process::Signal;

use crate::support::*;

/// A shell line that leaves a process behind, which ends with the test. That process keeps the
/// shell's stdin, where a lock could be.
fn open_tunnel(redirection: &str) -> String {
    let tunnel = "while [ -d $SCRATCH ]; do sleep 0.1; done";
    format!("exec 3<&0; ({tunnel}) <&3 {redirection} & echo $! >>$SCRATCH/tunnels")
}

/// The engines and Terragrunt wait for whoever holds a command's output.
fn open_quiet_tunnel() -> String {
    open_tunnel(">/dev/null 2>&1")
}

fn first_tunnel(p: &Project) -> Option<u32> {
    let listed = fs::read_to_string(p.scratch.join("tunnels")).ok()?;
    listed.split_once('\n')?.0.parse().ok()
}

fn is_open(p: &Project) -> bool {
    let pid = first_tunnel(p).expect("a tunnel was opened");
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// The stack `app` is applied twice, and the tunnel from the first time holds up nothing.
#[track_caller]
fn assert_lives_on(p: &Project) {
    p.write("app/value.tf", output("1"));
    p.apply("");
    assert!(is_open(p), "it ended with the run that opened it");
    p.write("app/value.tf", output("2"));
    p.apply("");
    assert_eq!(p.applied("app", "o"), 2);
    p.run("clean");
    assert!(is_open(p), "a later run ended it");
}

#[track_caller]
fn assert_ended_by_an_interrupt(p: &Project) {
    let mut apply = p.spawn("apply --auto-approve");
    apply.wait_until("a tunnel was opened", |_| first_tunnel(p).is_some());
    assert!(is_open(p));
    apply.signal(Signal::INT);
    apply.finish().exited(130);
    wait_until("the tunnel was closed", || !is_open(p));
}

#[test]
fn a_hooks_tunnel_lives_on() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        shell_hook("tunnel", "before_plan", &open_tunnel("")),
    );
    assert_lives_on(&p);
}

#[test]
fn a_terragrunt_hooks_tunnel_lives_on() {
    let p = Project::new("tofu");
    let line = open_quiet_tunnel();
    p.write(
        "app/terragrunt.hcl",
        format!(
            r#"
            terraform {{
              before_hook "tunnel" {{
                commands = ["apply"]
                execute  = ["sh", "-c", {line:?}]
              }}
            }}
            "#
        ),
    );
    assert_lives_on(&p);
}

#[test]
fn a_tasks_tunnel_lives_on() {
    let p = Project::new("tofu");
    let line = open_tunnel("") + "; echo 5432 >port.txt";
    p.write(
        "Buildfile",
        format!(
            r#"
            task "tunnel" {{
              command = ["sh", "-c", {line:?}]
              outputs = ["port.txt"]
            }}
            "#
        ),
    );
    p.write("app/main.tf", data("x", r#"file("../port.txt")"#));
    assert_lives_on(&p);
}

#[test]
fn an_interrupt_ends_a_hooks_tunnel() {
    let p = Project::new("tofu");
    let line = open_tunnel("") + "; wait";
    p.write("Buildfile", shell_hook("tunnel", "before_plan", &line));
    p.write("app/main.tf", output("1"));
    assert_ended_by_an_interrupt(&p);
}

on_both_engines!(
    a_provisioners_tunnel_lives_on,
    an_interrupt_ends_a_provisioners_tunnel
);

fn a_provisioners_tunnel_lives_on(p: &mut Project) {
    p.write("app/main.tf", provisioner("tunnel", &open_quiet_tunnel()));
    assert_lives_on(p);
}

fn an_interrupt_ends_a_provisioners_tunnel(p: &mut Project) {
    let line = open_quiet_tunnel() + "; wait";
    p.write("app/main.tf", provisioner("tunnel", &line));
    assert_ended_by_an_interrupt(p);
}
