//! `apply` and `destroy` on a real terminal.

use crate::support::*;

const QUESTION: &str = "Only `yes` agrees";

fn on_terminal(p: &Project, args: &str) -> Running {
    let args = format!("-qec '{} {args}' /dev/null", env!("CARGO_BIN_EXE_tfgraph"));
    let mut command = p.command(tool("script"), &args);
    Running::start(command.env("TERM", "xterm"))
}

fn pair(p: &Project) {
    p.write(
        "Buildfile",
        stack("up", &[]) + &stack("down", &["inputs = { v = stack.up.o }"]),
    );
    p.write(
        "stacks/up/main.tf",
        data("x", "1") + &output("terraform_data.x.id"),
    );
    p.write(
        "stacks/down/main.tf",
        variable("v", &[]) + &data("y", "var.v"),
    );
}

fn answer(running: &mut Running, question: &str, typed: &str) {
    running.wait_for(question);
    running.type_in(&format!("{typed}\n"));
}

on_both_engines!(
    one_question_covers_the_whole_graph,
    agreed_units_are_applied_in_parallel,
    a_plan_that_differs_asks_at_its_turn,
    a_deferred_unit_asks_at_its_turn_and_typing_ahead_agrees_to_nothing,
    step_asks_for_each
);

fn one_question_covers_the_whole_graph(p: &mut Project) {
    pair(p);
    let mut declined = on_terminal(p, "apply");
    answer(&mut declined, QUESTION, "y");
    declined
        .finish()
        .exited(0)
        .says("declined")
        .says("2 skipped");
    assert_eq!(p.count("apply"), 0);

    let pause = p.pause_next("apply");
    let mut apply = on_terminal(p, "apply");
    apply.wait_for("Apply all this to 2 units (2 to add, 0 to change, 0 to destroy)?");
    let shown = apply.stdout();
    assert!(
        shown.contains("terraform_data.y will be created")
            && shown.contains("The state of up is EMPTY"),
        "{shown}"
    );
    apply.type_in("yes\n");
    pause.wait_until_reached();
    apply.wait_for("down waits for up");
    let ticks = |running: &Running| running.stdout().matches("0/2").count();
    let before = ticks(&apply);
    apply.wait_until("the clock moved", |running| ticks(running) > before + 2);
    drop(pause);
    let text = apply.finish().exited(0).text();
    assert!(
        text.contains("2 applied") && text.matches(QUESTION).count() == 1,
        "{text}"
    );
    on_terminal(p, "apply")
        .finish()
        .exited(0)
        .never_says(QUESTION);

    let mut destroy = on_terminal(p, "destroy");
    answer(
        &mut destroy,
        "2 units (0 to add, 0 to change, 2 to destroy)?",
        "yes",
    );
    destroy.finish().exited(0).says("2 destroyed");
}

fn agreed_units_are_applied_in_parallel(p: &mut Project) {
    for (own, other) in [("a", "b"), ("b", "a")] {
        let meet =
            format!("touch $SCRATCH/{own}; until [ -e $SCRATCH/{other} ]; do sleep 0.05; done");
        p.write(&format!("{own}/main.tf"), provisioner("x", &meet));
    }
    let mut apply = on_terminal(p, "apply -j 2");
    answer(&mut apply, QUESTION, "yes");
    apply.finish().exited(0).says("2 applied");
}

fn a_plan_that_differs_asks_at_its_turn(p: &mut Project) {
    pair(p);
    let mut apply = on_terminal(p, "apply");
    apply.wait_for(QUESTION);
    p.append("stacks/down/main.tf", data("unseen", "1"));
    apply.type_in("yes\n");
    answer(&mut apply, "Apply this to down (2 to add)?", "no");
    apply
        .finish()
        .exited(0)
        .says("this was not shown")
        .says("1 applied, 1 skipped");
}

fn a_deferred_unit_asks_at_its_turn_and_typing_ahead_agrees_to_nothing(p: &mut Project) {
    pair(p);
    p.write(
        "stacks/down/main.tf",
        variable("v", &[]) + "resource \"terraform_data\" \"y\" {\n for_each = toset([var.v])\n}\n",
    );
    let pause = p.pause_next("apply");
    let mut apply = on_terminal(p, "apply");
    answer(&mut apply, QUESTION, "yes");
    pause.wait_until_reached();
    apply.type_in("yes\n");
    apply.wait_until("the terminal echoed it", |running| {
        running.stdout().matches("yes\r\n").count() == 2
    });
    drop(pause);
    answer(&mut apply, "Apply this to down", "no");
    apply
        .finish()
        .exited(0)
        .says("No plan yet for 1 unit")
        .says("1 applied, 1 skipped");
}

fn step_asks_for_each(p: &mut Project) {
    pair(p);
    let mut apply = on_terminal(p, "apply --step");
    answer(&mut apply, "Apply this to up (1 to add)?", "yes");
    answer(&mut apply, "Apply this to down", "y");
    apply
        .finish()
        .exited(0)
        .says("declined")
        .says("1 applied, 1 skipped");
    assert!(
        !p.exists("stacks/down/terraform.tfstate")
            || !p
                .read("stacks/down/terraform.tfstate")
                .contains("terraform_data")
    );
}
