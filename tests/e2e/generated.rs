//! Generated files are nodes: never a run behind, never left over, and never in a person's way.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::*;

const APP: &str = "stacks/app/main.tf";

fn task(line: &str, outputs: &[&str], more: &str) -> String {
    format!(
        "task \"t\" {{\n files = [\"in\"]\n command = [\"sh\", \"-c\", {line:?}]\n outputs = {outputs:?}\n {more}\n}}\n"
    )
}

fn template(output: &str) -> String {
    format!("template \"t\" {{\n source = \"t.j2\"\n output = {output:?}\n}}\n")
}

fn mode(p: &Project, name: &str) -> u32 {
    p.path(name).metadata().unwrap().permissions().mode() & 0o777
}

fn with_data_in_the_buildfile() -> Project {
    let p = Project::new("tofu");
    let each = stack(
        "app",
        &[
            "for_each = toset(split(\",\", local.v))",
            "inputs = { v = each.key }",
        ],
    );
    p.write(
        "Buildfile",
        task("cp in gen/v", &["gen/v"], "") + "locals { v = file(\"gen/v\") }\n" + &each,
    );
    p.write(APP, variable("v", &[]) + &output("var.v"));
    p.write("in", "a");
    p
}

#[test]
fn what_the_buildfile_reads_is_made_first() {
    let p = with_data_in_the_buildfile();
    p.fails("list").says("`tfgraph render` runs it");
    p.apply("").says("task.t");
    p.write("in", "a,b");
    p.run("list")
        .says("`task.t` may be out of date")
        .never_says("app/b");
    p.apply("app");
    assert_eq!(p.applied("app/b", "o"), "b");
    p.remove("in");
    p.fails("build").says("`task.t` failed");
    assert_eq!(p.read("gen/v"), "a,b");
}

#[test]
fn since_takes_all_that_an_untracked_output_shapes() {
    for ignored in ["gen/\n", ""] {
        let p = with_data_in_the_buildfile();
        p.write(".gitignore", ignored);
        p.commit();
        assert_eq!(p.units("build --since HEAD").len(), 0);
        p.write("in", "b");
        let clone = p.clone("fresh");
        clone.remove("gen");
        clone
            .run("ci github --since HEAD")
            .says("app/b")
            .never_says("REMOVED");
    }
}

#[test]
fn a_shape_that_never_settles_is_an_error() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        "locals { n = try(file(\"n\"), 0) }\n".to_owned() + &template("n"),
    );
    p.write("t.j2", "{{ local.n | int + 1 }}");
    p.fails("render").says("never settles").says("template.t");
}

#[test]
fn an_edge_in_generated_code_counts_at_once() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        stack("app", &[]) + &stack("z", &[]) + &template("stacks/app/gen.tf"),
    );
    p.write(APP, data("x", "1"));
    p.write("stacks/z/main.tf", output("\"old\""));
    p.write("t.j2", "");
    p.apply("");
    p.write(
        "t.j2",
        remote_state("z", "../z/terraform.tfstate")
            + &output("data.terraform_remote_state.z.outputs.o"),
    );
    p.write("stacks/z/main.tf", output("\"new\""));
    p.apply("app");
    assert_eq!(p.applied("app", "o"), "new");
}

#[test]
fn an_output_comes_back_if_its_task_fails_or_is_killed() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        task(
            "echo half >out; echo half >dir/new; sh in",
            &["out", "dir/"],
            "",
        ),
    );
    p.write("in", "echo whole >out; mv dir/new dir/old");
    p.run("render");
    p.write("in", "false");
    p.fails("render");
    assert_eq!(
        (p.read("out"), p.exists("dir/old"), p.exists("dir/new")),
        ("whole\n".into(), true, false)
    );
    p.write("in", "echo $$ >../started; exec sleep 60");
    let running = p.spawn("render");
    wait_until("the task runs", || {
        p.exists("../started") && p.read("../started").ends_with('\n')
    });
    running.signal(Signal::KILL);
    running.finish();
    let task =
        rustix::process::Pid::from_raw(p.read("../started").trim().parse().unwrap()).unwrap();
    let _ = rustix::process::kill_process(task, Signal::KILL);
    p.write("in", "false");
    p.fails("render");
    assert_eq!(p.read("out"), "whole\n");
}

#[test]
fn a_persons_file_is_never_lost() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        task("cp in out; cp in dir/$(cat in)", &["out", "dir/"], ""),
    );
    p.write("in", "a");
    p.write("out", "by hand");
    p.write("dir/notes", "by hand");
    p.write("dir/terraform.tfstate", "a state");
    p.run("render").says("is now .tfgraph/kept/1/out");
    p.write("in", "b");
    p.run("render")
        .says("dir/a again; that is now .tfgraph/kept/")
        .never_says("the earlier");
    assert_eq!(
        ["dir/a", "dir/b", "dir/notes", "dir/terraform.tfstate"].map(|it| p.exists(it)),
        [false, true, true, true]
    );
    p.write("in", "a");
    p.run("render").says("restored dir/a");
    assert!(!p.exists("dir/b"));
    p.run("clean").says(".tfgraph/kept/1/out");
    assert_eq!(p.read(".tfgraph/kept/1/out"), "by hand");
}

#[test]
fn an_output_that_nothing_declares_goes_only_if_it_is_tfgraphs() {
    let p = Project::new("tofu");
    p.write("t.j2", "text");
    for name in ["tracked", "edited", "plain", "last"] {
        p.write("Buildfile", template(name));
        if name == "last" {
            p.run("build -n").says("nothing writes plain any more");
        }
        let rendered = p.run("render");
        match name {
            "tracked" => p.commit(),
            "edited" => {
                rendered.says("it stays, since git tracks it");
                p.write(name, "mine");
            }
            "plain" => drop(rendered.says("it stays, since it has been edited")),
            _ => drop(rendered.says("removed plain")),
        }
    }
    assert_eq!(
        ["tracked", "edited", "plain"].map(|it| p.exists(it)),
        [true, true, false]
    );
}

#[test]
fn an_output_never_becomes_more_open() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        task("cp in out; umask 077; cp in key", &["out", "key"], "") + &template("conf"),
    );
    for text in ["one", "two", "one"] {
        p.write("in", text);
        p.write("t.j2", text);
        p.run("render");
        if text == "two" {
            assert_eq!([mode(&p, "out"), mode(&p, "conf")], [0o600; 2]);
            p.remove("key");
        }
        p.chmod("out", 0o600);
        p.chmod("conf", 0o600);
    }
    assert_eq!(mode(&p, "key"), 0o600);
}

#[test]
fn a_task_without_outputs_keeps_its_pass() {
    let p = Project::new("tofu");
    p.write("Buildfile", "task \"lint\" {\n files = [\"src/*\", \"!src/*.log\"]\n environment = { LEVEL = \"high\" }\n command = [\"sh\", \"-c\", \"echo $LEVEL >>../runs\"]\n}\n");
    for (name, runs) in [
        ("a", 1),
        ("b", 2),
        (".a.swp", 2),
        ("a~", 2),
        ("x.log", 2),
        ("Cargo.lock", 3),
    ] {
        p.write(&format!("src/{name}"), "");
        p.run("render task.lint");
        assert_eq!(p.read("../runs"), "high\n".repeat(runs), "{name}");
    }
}

#[test]
fn one_template_block_writes_many_files() {
    let p = Project::new("tofu");
    p.write("Buildfile", "template \"t\" {\n for_each = { a = 1, b = 2 }\n source = \"t.j2\"\n output = \"out/${each.key}\"\n}\n");
    p.write("t.j2", "{{ each.key }}{{ each.value }}");
    p.run("render template.t");
    assert_eq!([p.read("out/a"), p.read("out/b")], ["a1", "b2"]);
}

#[test]
fn two_nodes_do_not_share_an_output() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        task("true", &["out/"], "") + &template("out/deep/conf"),
    );
    p.fails("list").says("both write");
}

#[test]
fn a_build_writes_a_template_from_what_is_applied() {
    let p = Project::new("tofu");
    p.write("Buildfile", stack("app", &[]) + &template("hosts"));
    p.write("t.j2", "{{ output('app.o') }}");
    p.write(APP, output("\"applied\""));
    p.apply("app");
    p.remove("hosts");
    p.write(APP, output("\"planned\""));
    p.run("build").says("waits for app.o");
    assert_eq!(p.read("hosts"), "applied");
}

#[test]
fn a_module_whose_source_is_computed_is_no_stack() {
    let p = Project::new("tofu");
    p.write(
        APP,
        variable("kind", &["default = \"small\""]) + &module("m", "../../parts/${var.kind}", &[]),
    );
    p.write("parts/small/main.tf", data("x", "1"));
    p.write("parts/large/main.tf", data("x", "2"));
    p.run("list").never_says("parts/");
    p.write(
        APP,
        variable("from", &[]) + "module \"m\" { source = var.from }\n",
    );
    p.write(
        "stacks/app/terraform.tfvars",
        "from = \"../../parts/small\"",
    );
    p.fails("build parts/small")
        .says("is a module that `stacks/app` calls");
}

#[test]
fn watch_lets_a_task_wait_that_keeps_changing_its_inputs() {
    let p = Project::new("tofu");
    p.write("Buildfile", "task \"t\" {\n files = [\"src/**\"]\n outputs = [\"out\"]\n command = [\"sh\", \"-c\", \"echo >>src/log; cp src/a out\"]\n}\n");
    p.write("src/a", "1");
    let mut watch = p.spawn("watch");
    watch.wait_for("watching;");
    watch.wait_for("src/log changed while it ran");
    p.write("src/a", "2");
    wait_until("it follows the edit", || {
        p.exists("out") && std::fs::read(p.path("out")).is_ok_and(|it| it == b"2")
    });
    watch.wait_until("it rests", |it| {
        it.stdout().matches("watching;").count() >= 2
    });
    assert!(p.read("src/log").len() <= 4);
}

#[test]
fn watch_follows_each_link_and_directory_on_the_way() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        template("out/deep/copy") + &task("cp in build/deep/in", &["build/deep/in"], ""),
    );
    p.write(".gitignore", "out/\nbuild/\n");
    p.write("in", "");
    p.write("t.j2", "{{ file('image') }}");
    p.write("../releases/1/data/image", "first");
    p.write("../releases/2/data/image", "second");
    p.symlink("../releases/current", "1");
    p.symlink("image", "../releases/current/data/image");
    let mut watch = p.spawn("watch");
    let mut shows = |text: &str| {
        watch.wait_until(text, |it| {
            it.stdout().contains("watching;") && p.read("out/deep/copy") == text
        })
    };
    shows("first");
    p.symlink("../releases/current", "2");
    shows("second");
    p.rename("../releases", "../old");
    p.write("../releases/current/data/image", "third");
    shows("third");
    watch.wait_for("+third");
}

#[test]
fn a_file_that_a_task_only_touches_stays_the_users() {
    let p = Project::new("tofu");
    let task = "task \"t\" {\n command = [\"./make\", \"in\"]\n outputs = [\"gen/\"]\n}\n";
    p.write("Buildfile", task);
    p.script("make", "cp in gen/made; sed -i s/rough/tidy/ gen/own");
    p.write("in", "1");
    p.write("gen/own", "rough");
    p.run("render").says(".tfgraph/kept/1/gen/own");
    p.write("gen/own", "edited");
    p.run("render");
    p.write("in", "2");
    p.run("render");
    assert_eq!(p.read("gen/own"), "edited");
    p.write("Buildfile", "");
    p.attempt("render");
    assert!(p.exists("gen/own") && !p.exists("gen/made"));
}

#[test]
fn a_generator_that_skips_what_is_up_to_date_survives_an_edit_and_its_revert() {
    for ignored in ["", "dir"] {
        let p = Project::new("tofu");
        p.write(
            "Buildfile",
            task("cmp -s in dir/a || cp in dir/a", &["dir/"], ""),
        );
        p.write(".gitignore", ignored);
        p.write("dir/a", "one");
        p.commit();
        for text in ["one", "two", "one"] {
            p.write("in", text);
            p.run("render");
            assert_eq!(p.read("dir/a"), text);
        }
    }
}

#[test]
fn a_task_that_outlives_tfgraph_is_waited_for_and_leaves_nothing() {
    let p = Project::new("tofu");
    p.write("Buildfile", task("sh in", &["dir/"], ""));
    p.write("in", "echo >dir/a");
    p.run("render");
    p.write(
        "in",
        "echo >../started; until test -e ../go; do sleep 0.05; done; echo >dir/late; exit",
    );
    let killed = p.spawn("render");
    wait_until("the task runs", || p.exists("../started"));
    killed.signal(Signal::KILL);
    killed.finish();
    p.write("in", "echo >dir/a");
    let mut next = p.spawn("render");
    next.wait_for("waiting for");
    p.write("../go", "");
    next.finish()
        .exited(0)
        .says("dir/late may be from a run that was killed");
    assert!(p.exists("dir/a") && !p.exists("dir/late"));
}

#[test]
fn a_link_comes_back_as_a_link() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        task("cp in dir/a; ln -s a dir/link", &["dir/"], ""),
    );
    p.write("in", "one");
    p.run("render");
    p.remove("dir");
    p.run("render");
    assert!(p.path("dir/link").is_symlink());
}

#[test]
fn a_stack_that_a_task_writes_unannounced_is_not_left_out_in_silence() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        task("mkdir gen/a; cp in gen/a/main.tf", &["gen/"], ""),
    );
    p.write("in", output("1"));
    p.fails("apply --auto-approve")
        .says("has written gen/a/main.tf");
    p.apply("").says("1 applied");
}

#[test]
fn nothing_is_applied_with_a_local_that_an_upstreams_apply_has_outdated() {
    let p = Project::new("tofu");
    let reader = stack("app", &["after = [\"hub\"]", "inputs = { v = local.host }"]);
    p.write(
        "Buildfile",
        "locals { host = file(\"host\") }\n".to_owned() + &stack("hub", &[]) + &reader,
    );
    p.write("host", "old");
    p.write(
        "stacks/hub/main.tf",
        provisioner("writer", "printf new > ../../host"),
    );
    p.write("stacks/app/main.tf", variable("v", &[]) + &output("var.v"));
    p.fails("apply --auto-approve")
        .says("a file that `local.host` reads has changed");
    assert!(!p.exists("stacks/app/terraform.tfstate"));
    p.apply("");
    p.run("output app o").says("new");
}

const ONE_FOR_EACH: &str =
    "rm -f gen/*.txt; for name in $(cat in); do echo $name >gen/$name.txt; done";

#[test]
fn an_output_that_is_not_written_again_goes_though_git_tracks_it() {
    let p = Project::new("tofu");
    p.write("Buildfile", task(ONE_FOR_EACH, &["gen/*.txt"], ""));
    // The first takes a run, and the second is a hit.
    for fewer in ["a", "a"] {
        p.write("in", "a b");
        p.run("render");
        p.commit();
        p.write("in", fewer);
        p.run("render");
        assert!(p.exists("gen/a.txt") && !p.exists("gen/b.txt"));
        p.commit();
    }
}

#[test]
fn a_file_that_appears_among_the_outputs_makes_the_task_run() {
    let p = Project::new("tofu");
    p.write("Buildfile", task(ONE_FOR_EACH, &["gen/*.txt"], ""));
    p.write("in", "a");
    p.run("render");
    p.write("gen/by-hand.txt", "x");
    p.run("render");
    assert!(!p.exists("gen/by-hand.txt"));
}

/// A line that a command runs once: as if a person changed `in` before it is read.
const MEANWHILE: &str = "if mkdir $SCRATCH/once 2>/dev/null; then echo other >in; fi";

#[test]
fn an_input_that_changes_and_comes_back_during_a_run_leaves_no_trace() {
    let p = Project::new("tofu");
    let line = format!("{MEANWHILE}; cp in out; if grep -q other in; then echo own >in; fi");
    p.write("Buildfile", task(&line, &["out"], ""));
    p.write("in", "own\n");
    p.run("render").says("so it ran again");
    assert_eq!(p.read("out"), "own\n");
}

#[test]
fn a_task_that_touches_its_input_each_time_runs_twice_only_once() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        task("touch in; cp in out; echo >>$SCRATCH/runs", &["out"], ""),
    );
    for (text, runs) in [("a", 2), ("a", 2), ("b", 3)] {
        p.write("in", text);
        p.run("render");
        assert_eq!(p.read("../runs").len(), runs);
    }
}

#[test]
fn a_render_or_a_pass_is_not_kept_for_a_file_that_changed_under_it() {
    let p = Project::new("tofu");
    p.write("Buildfile", "renderer \"sh\" {\n suffix = \".sh\"\n command = [\"sh\", render.source]\n files = [\"in\"]\n}\n".to_owned() + &stack("app", &[]));
    p.write(
        "stacks/app/main.tf.sh",
        format!("{MEANWHILE}\necho \"output \\\"o\\\" {{ value = \\\"$(cat in)\\\" }}\""),
    );
    p.write("in", "own\n");
    p.attempt("build");
    p.write("in", "own\n");
    p.run("build");
    assert_eq!(p.value("app", "o"), "own");

    p.remove("../once");
    let line = format!("{MEANWHILE}; grep -q other in");
    p.write("Buildfile", format!("hook \"policy\" {{\n on = \"after_plan\"\n files = [\"in\"]\n command = [\"sh\", \"-c\", {line:?}]\n}}\n") + &stack("app", &[]));
    p.write(APP, output("1"));
    p.run("build");
    p.write("in", "own\n");
    p.fails("build").says("the hook `policy` failed");
}

fn with_a_rule(declared: &str, written: &str) -> Project {
    let p = Project::new("tofu");
    let rule = format!(
        "task \"pack\" {{\n for_each = fileset(\"src\", \"*\")\n command = [\"cp\", \"src/${{each.key}}\", \"{written}\"]\n outputs = [\"{declared}\"]\n}}\n"
    );
    p.write(
        "Buildfile",
        rule + &stack("app", &["inputs = { v = fileset(\"dist\", \"*.zip\") }"]),
    );
    p.write(APP, variable("v", &[]) + &output("var.v"));
    p.write(".gitignore", "dist\n*.tfstate*\n");
    p.write("src/api", "1");
    p.write("src/api-worker", "1");
    p
}

#[test]
fn a_file_under_the_globs_of_two_tasks_is_refused() {
    let p = with_a_rule("dist/${each.key}-*.zip", "dist/${each.key}-1.zip");
    p.fails("build")
        .says("dist/api-worker-1.zip matches the outputs of both");
}

#[test]
fn since_notices_that_a_key_of_a_rule_is_gone() {
    let p = with_a_rule("dist/${each.key}.zip", "dist/${each.key}.zip");
    p.apply("");
    p.commit();
    p.remove("src/api");
    p.remove("dist");
    p.attempt("build --since HEAD --detailed-exitcode")
        .exited(2);
}

#[test]
fn an_output_behind_a_symlink_is_made_first() {
    for (link, target, read) in [
        ("linked", "../../gen/v", "file(\"linked\")"),
        (
            "linked",
            "../../gen",
            "one([for name in fileset(\"linked\", \"*\") : file(\"linked/${name}\")])",
        ),
    ] {
        let p = Project::new("tofu");
        p.write(
            "Buildfile",
            task("cp in gen/v", &["gen/v"], "") + &stack("app", &[]),
        );
        p.write(APP, output(read));
        p.symlink(&format!("stacks/app/{link}"), target);
        for text in ["one", "two"] {
            p.write("in", text);
            p.run("build app");
            assert_eq!(p.value("app", "o"), text);
        }
    }
}

#[test]
fn an_output_whose_path_another_unit_gives_is_read_anew() {
    let p = Project::new("tofu");
    let stacks =
        stack("up", &["files = [\"gen/v\"]"]) + &stack("app", &["inputs = { v = stack.up.o }"]);
    p.write("Buildfile", task("cp in gen/v", &["gen/v"], "") + &stacks);
    p.write("stacks/up/main.tf", output("\"../../gen/v\""));
    p.write(APP, variable("v", &[]) + &output("file(var.v)"));
    for text in ["one", "two", "three"] {
        p.write("in", text);
        p.run("build");
        assert_eq!(p.value("app", "o"), text);
    }
}

#[test]
fn an_output_to_which_only_another_units_value_leads_is_not_raced() {
    let p = Project::new("tofu");
    let stacks = stack("app", &["inputs = { v = stack.up.o }"]);
    p.write("Buildfile", task("cp in gen/v", &["gen/v"], "") + &stacks);
    p.write("up/main.tf", output("\"../../gen/v\""));
    p.write(APP, variable("v", &[]) + &output("file(var.v)"));
    p.write("in", "one");
    p.fails("build")
        .says("leads it to gen/v")
        .says("files = [\"gen/v\"]");
    p.replace("Buildfile", "inputs =", "files = [\"gen/v\"]\ninputs =");
    p.write("in", "two");
    p.run("build app");
    assert_eq!(p.value("app", "o"), "two");
}
