//! The pipelines that `ci setup` writes, from a pull request to prod. The resources say what was applied.

mod api;
mod team;

use self::team::{BUILDFILE, Service, Team, things};
use crate::support::*;

const APP: &str = "my infra/stacks/app/main.tf";
const NOTHING: [&str; 0] = [];
const BOTH: &[&str] = &["dev", "prod"];

fn applied(engine: &'static str, service: Service, flags: &str) -> Team {
    let team = Team::new(engine, service, flags);
    team.deliver(&team.head(), BOTH).exited(0);
    assert_eq!(team.take_log(), ["made a@dev", "made a@prod"]);
    team
}

fn add_stack(p: &Project, name: &str, lines: &[&str], code: &str) {
    p.append(BUILDFILE, stack(name, lines));
    p.write(&format!("my infra/stacks/{name}/main.tf"), code);
}

/// Each story runs on GitHub with OpenTofu, and on GitLab with Terraform.
macro_rules! on_both_services {
    ($($name:ident),+) => {$(
        mod $name {
            #[test]
            fn github() {
                super::$name(super::applied("tofu", super::Service::Github, ""));
            }

            #[test]
            fn gitlab() {
                super::$name(super::applied("terraform", super::Service::Gitlab, ""));
            }
        }
    )+};
}

on_both_services!(
    a_failed_stage_stops_the_next_and_a_revert_undoes_its_half,
    merges_in_a_row_and_dropped_runs,
    a_deferred_unit_and_an_upgrade
);

fn a_failed_stage_stops_the_next_and_a_revert_undoes_its_half(team: Team) {
    let comment = team.propose("change", |p| {
        add_stack(p, "new", &[], &(variable("env", &[]) + &farewell("n")));
        p.replace(
            BUILDFILE,
            "\"stacks/app\"",
            "\"stacks/app\"\n  after = [\"new\"]",
        );
        p.write(APP, things(&["a", "b"]));
    });
    assert!(
        comment.contains("`app@dev`") && comment.contains("`new@prod`"),
        "{comment}"
    );
    team.p.write("../broken-dev", "");
    let merged = team.merge("change");
    team.deliver(&merged, BOTH)
        .exited(1)
        .says("login dev apply")
        .never_says("login prod");
    assert!(team.states.state("new-dev").is_some() && team.states.state("new-prod").is_none());
    team.runner(&merged)
        .fails("-C 'my infra' ci apply prod")
        .says("has not applied this commit whole");

    // Main is then as it was when it was last applied whole.
    team.propose("revert", |p| drop(p.git("revert --no-commit HEAD")));
    team.deliver(&team.merge("revert"), &[]).exited(0);
    assert_eq!(team.p.read("../gone"), "n\n");
    assert_eq!(
        team.states.state("app-dev").unwrap()["resources"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(team.take_log(), NOTHING);
    team.look_for_drift().exited(0).says("login prod plan");
}

fn merges_in_a_row_and_dropped_runs(team: Team) {
    team.propose("one", |p| p.write(APP, things(&["a", "b"])));
    team.propose("two", |p| add_stack(p, "db", &[], &things(&["d"])));
    let (dropped, second) = (team.merge("one"), team.merge("two"));
    team.deliver(&second, &[]).exited(0);
    assert_eq!(
        team.take_log(),
        ["made b@dev", "made b@prod", "made d@dev", "made d@prod"]
    );
    team.deliver(&dropped, BOTH)
        .exited(0)
        .says("nothing is applied");

    // Nobody has seen this one, and the next pull request is no review of it.
    team.push("direct", |p| p.write(APP, things(&["a", "b", "c"])));
    team.merge("direct");
    let comment = team.propose("three", |p| {
        p.write("my infra/stacks/db/main.tf", things(&["d", "e"]))
    });
    let (own, leftovers) = comment
        .split("### Plans")
        .next()
        .unwrap()
        .split_once("Left over")
        .expect(&comment);
    assert!(
        own.contains("`db@dev`") && !own.contains("`app@dev`") && leftovers.contains("`app@prod`"),
        "{comment}"
    );
    let third = team.merge("three");
    team.deliver(&third, &[])
        .exited(0)
        .says("wait for approval");
    assert_eq!(team.take_log(), NOTHING);
    team.deliver(&third, &["dev"]).exited(0);
    assert_eq!(team.take_log(), ["made c@dev", "made e@dev"]);
}

fn a_deferred_unit_and_an_upgrade(team: Team) {
    let nodes = variable("env", &[])
        + &variable("ids", &[])
        + "resource \"terraform_data\" \"node\" {\n  for_each = toset(var.ids)\n}\n";
    let comment = team.propose("change", |p| {
        p.write(APP, things(&["a", "b"]) + &output("[terraform_data.b.id]"));
        add_stack(p, "nodes", &["inputs = { ids = stack.app.o }"], &nodes);
    });
    assert!(comment.contains("deferred"), "{comment}");
    let merged = team.merge("change");
    team.deliver(&merged, &[])
        .exited(0)
        .says("this job has applied app@dev");
    assert_eq!(team.take_log(), ["made b@dev"]);
    assert!(team.states.state("nodes-dev").is_none());

    // What the stages have worked on is for another tfgraph, and does not load with this one.
    team.push("older", |p| {
        p.replace(
            BUILDFILE,
            "project {",
            "project {\n  required_version = \"< 0.1\"\n  former_setting = 1",
        )
    });
    team.merge("older");
    team.propose("upgrade", |p| {
        p.replace(BUILDFILE, "\"< 0.1\"\n  former_setting = 1", "\">= 0.2\"")
    });
    team.deliver(&team.merge("upgrade"), BOTH).exited(0);
    assert_eq!(team.take_log(), ["made b@prod"]);
    assert!(team.states.state("nodes-prod").is_some());
}

#[test]
fn a_stage_without_a_ref_needs_an_approval_that_a_person_gave() {
    let team = Team::new("tofu", Service::Github, "");
    team.propose("change", |p| p.write(APP, things(&["a", "b"])));
    let merged = team.merge("change");
    team.deliver(&merged, &[])
        .exited(0)
        .says("job review-dev waits");
    // The environment has no reviewers, so GitHub lets the job through.
    team.actions("apply", "push", &merged, "dev-review")
        .exited(1)
        .says("nobody has approved");
    let runner = team.runner(&merged);
    runner
        .fails("-C 'my infra' ci apply dev --approved 0123")
        .says("is not the report");
    runner.append(APP, "\n");
    runner
        .fails("-C 'my infra' ci apply dev")
        .says("these files differ");
    assert_eq!(team.take_log(), NOTHING);
}

#[test]
fn a_failed_hook_and_a_moves_backup_outlive_their_runner() {
    let team = applied("tofu", Service::Github, "");
    team.propose("change", |p| {
        p.append(
            BUILDFILE,
            shell_hook(
                "tell",
                "after_apply",
                "test ! -e $SCRATCH/deaf && echo told $TFGRAPH_UNIT >>$SCRATCH/log",
            ),
        );
        p.replace(BUILDFILE, "stack \"app\"", "stack \"web\"");
        p.append(BUILDFILE, "moved {\n  from = \"app\"\n  to = \"web\"\n}\n");
        p.write(APP, things(&["a", "b"]));
    });
    let merged = team.merge("change");
    team.p.write("../deaf", "");
    team.deliver(&merged, &[]).exited(1);
    team.deliver(&merged, &[])
        .exited(1)
        .says("the hook `tell` failed");
    team.p.remove("../deaf");
    team.deliver(&merged, &[]).exited(0);
    assert_eq!(
        team.take_log(),
        ["made b@dev", "made b@prod", "told web@dev", "told web@prod"]
    );
    let runner = team.runner(&merged);
    let backup = runner.run("-C 'my infra' cache backups app@prod").stdout;
    assert!(runner.read(backup.trim()).contains("terraform_data"));
}

#[test]
fn a_rewritten_branch_applies_nothing_and_a_run_by_hand_mends_drift() {
    let team = applied("tofu", Service::Github, "");
    let mut state = team.states.state("app-prod").unwrap();
    state["resources"][0]["instances"][0]["attributes"]["input"]["value"] = "edited".into();
    team.states.put("app-prod", state.to_string().as_bytes());
    team.look_for_drift().exited(1);
    team.api.contents.lock().approved = vec!["prod-review".into()];
    team.actions("apply", "workflow_dispatch", "main", "prod-review")
        .exited(0)
        .says("job review-dev skipped");
    assert!(
        !team
            .states
            .state("app-prod")
            .unwrap()
            .to_string()
            .contains("edited")
    );

    team.p.write(APP, things(&["x"]));
    team.p.git("commit -q -a --amend -m rewritten");
    team.p.git("push -q -f origin main");
    team.deliver(&team.head(), BOTH)
        .exited(1)
        .says("does not descend");
    assert_eq!(team.take_log(), NOTHING);
}

#[test]
fn of_two_runs_at_once_the_later_to_end_is_not_forgotten() {
    let team = applied("tofu", Service::Github, "");
    team.propose("one", |p| p.write(APP, things(&["a", "b"])));
    let first = team.merge("one");
    let pause = team.p.pause_next("apply");
    let slow = team.runner(&first).spawn("-C 'my infra' ci apply dev");
    pause.wait_until_reached();
    team.propose("revert", |p| drop(p.git("revert --no-commit HEAD")));
    let second = team.runner(&team.merge("revert"));
    second.run("-C 'my infra' ci apply dev");
    drop(pause);
    slow.finish().exited(1).says("cannot move");
    second
        .run("-C 'my infra' ci status")
        .says(&format!("has attempted {first:.12}"));
}

#[test]
fn a_fanned_out_pull_request_is_a_review_too() {
    let team = applied("tofu", Service::Github, "--fan-out");
    let comment = team.propose("change", |p| p.write(APP, things(&["a", "b"])));
    assert!(comment.contains("stacks/app/main.tf changed"), "{comment}");
    team.deliver(&team.merge("change"), &[]).exited(0);
    assert_eq!(team.take_log(), ["made b@dev", "made b@prod"]);
}

#[test]
fn gitlab_runs_the_stages_in_order_and_a_fanned_out_review() {
    let team = applied("tofu", Service::Gitlab, "--fan-out");
    team.push("change", |p| p.write(APP, things(&["a", "b"])));
    let runner = team.runner(&team.head());
    team.gitlab(&runner, "merge_request_event", "spread")
        .exited(0);
    team.gitlab(&runner, "parent_pipeline", "--file tfgraph-plan.yml")
        .exited(0)
        .says("login prod plan");
    let runner = team.runner(&team.merge("change"));
    team.p.write("../broken-dev", "");
    team.gitlab(&runner, "push", "")
        .exited(1)
        .never_says("login prod");
    team.p.remove("../broken-dev");
    team.deliver(&team.head(), BOTH).exited(0);
    assert_eq!(team.take_log(), ["made b@dev", "made b@prod"]);
}

#[test]
fn each_unit_is_in_one_stage_and_the_files_follow_the_stages() {
    let mut p = Project::new("tofu");
    let envs = "env \"dev\" {}\nenv \"prod\" {}\n";
    p.write(
        "Buildfile",
        [
            envs,
            &stack("dns", &["envs = []"]),
            &stack("app", &["after = [\"dns\"]"]),
        ]
        .concat(),
    );
    p.write("stacks/dns/main.tf", output("1"));
    p.write("stacks/app/main.tf", output("1"));
    let refusal = p.fails("ci setup github").stderr;
    let blocks = Vec::from_iter(refusal.lines().filter(|line| line.starts_with("  stage ")));
    let plain = p.read("Buildfile");
    for (stages, problem) in [
        (
            [blocks[1], blocks[2], blocks[0]],
            "`app@dev` needs `dns`, which is in a later stage",
        ),
        (
            [blocks[0], blocks[1], "stage \"rest\" { units = [\"app\"] }"],
            "is in the stages `dev` and `rest`",
        ),
        (
            [
                blocks[0],
                blocks[1],
                "stage \"a b\" { units = [\"app@prod\"] }",
            ],
            "cannot name a stage's jobs",
        ),
    ] {
        p.write("Buildfile", format!("{plain}{}\n", stages.join("\n")));
        p.fails("ci setup github").says(problem);
    }
    p.write("Buildfile", format!("{plain}{}\n", blocks.join("\n")));
    p.commit();
    for flags in ["", "--fan-out"] {
        p.run(&format!("ci setup github {flags}"))
            .says("shared, then dev, then prod");
        let workflow = p.read(".github/workflows/tfgraph-apply.yml");
        assert_eq!(workflow.matches("      queue: max\n").count(), 6);
        // GitHub has `queue` since May 2026, and this actionlint is older.
        let newer = ["-ignore", "unexpected key \"queue\" for \"concurrency\""];
        Running::start(p.command(tool("actionlint"), "-verbose").args(newer))
            .finish()
            .exited(0)
            .says("0 errors in 3 files");
    }
    p.run("ci setup github")
        .says("kept .github/actions/tfgraph/action.yml");
    p.set(
        "TFGRAPH_CACHE_URL",
        &format!("file://{}/shared", p.scratch.display()),
    );
    p.set("TFGRAPH_CACHE_KEY", &"5a".repeat(32));
    p.fails("ci apply shared")
        .says("a job would lose them: dns");
    p.set("TFGRAPH_STAGES", "shared dev");
    p.fails("ci plan dev --since main")
        .says("run `tfgraph ci setup` again");
}

#[test]
fn a_review_and_an_approval_serve_once() {
    let team = applied("tofu", Service::Github, "");
    for (branch, names) in [("change", &["a", "b"][..]), ("revert", &["a"])] {
        team.propose(branch, |p| p.write(APP, things(names)));
        team.deliver(&team.merge(branch), &[]).exited(0);
    }
    assert_eq!(team.take_log(), ["made b@dev", "made b@prod"]);
    team.push("direct", |p| p.write(APP, things(&["a", "b"])));
    let runner = team.runner(&team.merge("direct"));
    let shown = runner
        .attempt("-C 'my infra' ci apply dev")
        .exited(2)
        .stderr;
    assert_eq!(team.take_log(), NOTHING);
    let command = shown
        .split('`')
        .find_map(|it| it.strip_prefix("tfgraph ci apply"))
        .unwrap();
    let command = format!("-C 'my infra' ci apply{command}");
    runner.run(&command);
    runner.fails(&command).says("applied already");
}

#[test]
fn no_later_merge_drops_a_run_by_hand_a_deletion_or_a_stack_that_was_manual() {
    let team = applied("tofu", Service::Github, "");
    team.push("more", |p| {
        add_stack(p, "old", &[], &things(&["o"]));
        add_stack(p, "held", &["manual = true"], &things(&["h"]));
    });
    team.deliver(&team.merge("more"), BOTH).exited(0);
    team.take_log();

    let mut state = team.states.state("app-dev").unwrap();
    state["resources"][0]["instances"][0]["attributes"]["input"]["value"] = "edited".into();
    team.states.put("app-dev", state.to_string().as_bytes());
    team.runner("main")
        .attempt("-C 'my infra' ci apply dev --all")
        .exited(2);
    team.push("less", |p| {
        p.replace(BUILDFILE, &stack("old", &[]), "");
        p.remove("my infra/stacks/old");
    });
    team.deliver(&team.merge("less"), &["dev"]).exited(0);
    assert!(
        !team
            .states
            .state("app-dev")
            .unwrap()
            .to_string()
            .contains("edited")
    );
    assert_eq!(team.take_log(), ["gone o@dev"]);
    team.runner("main")
        .attempt("-C 'my infra' ci drift prod")
        .exited(2)
        .says("old@prod");

    team.push("unrelated", |p| p.write("README", "text"));
    team.merge("unrelated");
    team.push("free", |p| p.replace(BUILDFILE, "manual = true", ""));
    team.p.git("push -q origin :refs/tfgraph/prod");
    team.deliver(&team.merge("free"), BOTH).exited(0);
    assert_eq!(
        team.take_log(),
        ["gone o@prod", "made h@dev", "made h@prod"]
    );
}

#[test]
fn a_second_project_does_not_replace_the_pipeline_of_the_first() {
    let team = Team::new("tofu", Service::Github, "");
    team.p.write("other/Buildfile", "");
    team.p.write("other/app/main.tf", output("1"));
    team.p
        .fails("-C other ci setup github")
        .says("the pipeline of the project in my infra");
    assert_eq!(team.p.git("diff"), "");
}

#[test]
fn after_a_run_that_was_killed_no_earlier_review_counts() {
    let team = applied("tofu", Service::Github, "");
    team.propose("change", |p| p.write(APP, things(&["a", "b"])));
    let merged = team.merge("change");
    let pause = team.p.pause_next("plan");
    let killed = team.runner(&merged).spawn("-C 'my infra' ci apply dev");
    pause.wait_until_reached();
    killed.signal(rustix::process::Signal::KILL);
    drop(pause);
    killed.finish();
    team.deliver(&merged, &[])
        .exited(0)
        .says("was killed or could not save");
    assert_eq!(team.take_log(), NOTHING);
    team.propose("more", |p| p.write(APP, things(&["a", "b", "c"])));
    let merged = team.merge("more");
    team.deliver(&merged, &[])
        .exited(0)
        .says("was killed or could not save");
    assert_eq!(team.take_log(), NOTHING);
    team.deliver(&merged, BOTH).exited(0);
    assert_eq!(
        team.take_log(),
        ["made b@dev", "made b@prod", "made c@dev", "made c@prod"]
    );
}

#[test]
fn a_stage_answers_for_the_commits_that_it_has_passed_over() {
    let team = applied("tofu", Service::Github, "");
    let revert = || {
        team.p.git("revert --no-edit HEAD");
        team.p.git("push -q origin main");
        team.head()
    };
    team.push("hotfix", |p| {
        p.write(APP, things(&["a", "fix"]));
        add_stack(p, "waf", &[], &things(&["w"]));
    });
    team.runner("hotfix")
        .run("-C 'my infra' apply --env prod --auto-approve");
    assert_eq!(team.take_log(), ["made fix@prod", "made w@prod"]);
    team.merge("hotfix");
    team.deliver(&revert(), BOTH)
        .exited(0)
        .says("terraform_data.fix: Destruction complete");
    assert_eq!(team.take_log(), ["gone w@prod"]);

    // A review that a revert has withdrawn does not serve the same change again.
    team.propose("more", |p| p.write(APP, things(&["a", "b"])));
    team.merge("more");
    team.propose("undo", |p| p.write(APP, things(&["a"])));
    team.merge("undo");
    team.deliver(&revert(), &[]);
    assert_eq!(team.take_log(), NOTHING);
}

#[test]
fn a_clone_that_leaves_its_commit_has_not_applied_it() {
    let team = applied("tofu", Service::Github, "");
    team.propose("change", |p| p.write(APP, things(&["a", "b"])));
    let runner = team.runner(&team.merge("change"));
    let pause = team.p.pause_next("apply");
    let running = runner.spawn("-C 'my infra' ci apply dev");
    pause.wait_until_reached();
    runner.git("checkout -q HEAD~");
    runner.git("checkout -q -");
    drop(pause);
    running.finish().exited(1).says("has left its commit");
}

#[test]
fn a_sparse_clone_applies_nothing() {
    let team = applied("tofu", Service::Github, "");
    let runner = team.runner(&team.head());
    runner.git("sparse-checkout set --no-cone /* !main.tf");
    runner
        .fails("-C 'my infra' ci apply dev")
        .says("stacks/app/main.tf");
}

#[test]
fn a_change_that_was_merged_during_a_freeze_is_planned_after_it() {
    let team = applied("tofu", Service::Github, "");
    team.propose("change", |p| {
        p.replace(
            BUILDFILE,
            "stack \"app\" {",
            "stack \"app\" {\n manual = getenv(\"FREEZE\", \"\") != \"\"",
        );
        p.write(APP, things(&["a", "b"]));
    });
    let merged = team.merge("change");
    let mut frozen = team.runner(&merged);
    frozen.set("FREEZE", "yes");
    frozen.run("-C 'my infra' ci apply dev");
    team.runner(&merged)
        .attempt("-C 'my infra' ci apply dev")
        .exited(2)
        .says("terraform_data.b");
}
