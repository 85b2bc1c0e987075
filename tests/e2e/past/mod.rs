//! A fresh clone is guarded as well as a checkout that has seen everything.

mod addresses;
mod lost_states;
mod protection;
mod removals;
mod slips;

use crate::support::*;

const APP: &str = "stacks/app/main.tf";
const SINCE: &str = "--since main";

/// A resource that notes each time that it is made or destroyed.
fn logged(name: &str) -> String {
    let note = |when: &str, word: &str| {
        format!(
            "provisioner \"local-exec\" {{\n{when}command = \"echo {word} >>$SCRATCH/events\"\n}}\n"
        )
    };
    format!(
        "resource \"terraform_data\" \"{name}\" {{\n{}{}}}\n",
        note("", "made"),
        note("when = destroy\n", "gone")
    )
}

fn events(p: &Project) -> String {
    p.read("../events").replace('\n', " ")
}

fn state_at(p: &Project, name: &str) -> String {
    backend(
        "local",
        &[&format!(
            "path = \"{}/states/{name}.tfstate\"",
            p.scratch.display()
        )],
    )
}

fn moved(from: &str, to: &str, rest: &str) -> String {
    format!("moved {{\n  from = \"{from}\"\n  to   = \"{to}\"\n{rest}}}\n")
}

/// What is written from here on is the change.
fn apply_on_main(p: &Project) {
    p.apply("");
    p.commit();
}

fn fresh(p: &Project) -> Project {
    let mut names = (1..).map(|number| format!("clone-{number}"));
    p.clone(&names.find(|name| !p.scratch.join(name).exists()).unwrap())
}

/// The first `moved` block that a command printed.
#[track_caller]
fn printed_block(finished: &Finished) -> String {
    let text = finished.text();
    let start = text
        .find("moved {")
        .unwrap_or_else(|| panic!("no block in {text}"));
    let block = &text[start..];
    format!("{}}}\n", &block[..block.find('}').unwrap()])
}

/// The first command of tfgraph's with this word in it that a hint printed, without the program.
#[track_caller]
fn printed_command(finished: &Finished, word: &str) -> String {
    let text = finished.text();
    let mut commands = text.split('`').filter_map(|it| it.strip_prefix("tfgraph "));
    commands
        .find(|it| it.contains(word))
        .unwrap_or_else(|| panic!("no command in {text}"))
        .to_owned()
}

fn share_a_cache(p: &mut Project) {
    p.set(
        "TFGRAPH_CACHE_URL",
        &format!("file://{}/shared", p.scratch.display()),
    );
    p.set("TFGRAPH_CACHE_KEY", &"ab".repeat(32));
}
