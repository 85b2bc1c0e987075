//! Discovery, the Buildfile, selectors, the static commands, and bad input. Few of these need an
//! engine.

use serde_json::json;

use crate::support::*;

fn ids(p: &Project, args: &str) -> Vec<String> {
    p.units(&format!("list {args}")).into_keys().collect()
}

fn backend(key: &str) -> String {
    format!("terraform {{\n  backend \"local\" {{\n    path = \"{key}\"\n  }}\n}}\n")
}

#[test]
fn discovery_says_why_a_directory_is_or_is_not_a_stack() {
    let p = Project::new("tofu");
    p.write(".gitignore", "ignored/\n");
    p.write(
        "live/app/main.tf",
        module("m", "../../lib/db", &[]) + &module("n", "../../lib/stateful", &[]),
    );
    p.write("lib/stateful/main.tf", backend("x"));
    p.write("templates/new/main.tf", backend("y"));
    p.write("only-json/main.tf.json", "{}");
    p.write("legacy/terragrunt.hcl", "");
    for dir in [
        "lib/db",
        "modules/spare",
        "examples/demo",
        "x/fixtures/one",
        ".hidden",
        "ignored",
        "shared",
        "legacy",
    ] {
        p.write(&format!("{dir}/main.tf"), "");
    }
    p.symlink("live/app/shared.tf", "../../shared/main.tf");
    assert_eq!(ids(&p, ""), ["lib/stateful", "live/app", "only-json"]);

    let listed = p.run("list --all");
    listed
        .says("a module that live/app calls")
        .says("under modules/")
        .says("under templates/")
        .says("symlinks");
    listed
        .says("Terragrunt units such as legacy are left out")
        .never_says("ignored")
        .never_says(".hidden");

    p.write("Buildfile", "project {\n stacks = [\"live/*\", \"examples/*\"]\n exclude = [\"examples/**\"]\n}\nstack \"spare\" { source = \"modules/spare\" }");
    assert_eq!(ids(&p, ""), ["live/app", "spare"]);
    assert!(p.calls().is_empty());
}

#[test]
fn finding_no_stack_names_the_candidates_and_the_line_to_add() {
    let p = Project::new("tofu");
    p.fails("build").says("no stack").says("tfgraph new");
    p.write("modules/only/main.tf", "");
    p.fails("list")
        .says("modules/only is none")
        .says("stacks = [\"modules/only\"]");
}

#[test]
fn selectors_choose_units() {
    let p = Project::new("tofu");
    let stacks = [
        stack("net", &["tags = [\"core\"]"]),
        stack("app", &["after = [\"net\"]"]),
        stack("dns", &["envs = []"]),
        stack("once", &["manual = true"]),
    ];
    p.write(
        "Buildfile",
        "env \"dev\" {}\nenv \"prod\" {}\n".to_owned() + &stacks.concat(),
    );
    ["net", "app", "dns", "once"]
        .iter()
        .for_each(|name| p.write(&format!("stacks/{name}/main.tf"), ""));

    for (args, wanted) in [
        ("", "app@dev app@prod dns net@dev net@prod"),
        ("app", "app@dev app@prod"),
        ("app@prod dns", "app@prod dns"),
        ("stacks/net/", "net@dev net@prod"),
        ("'*@dev'", "app@dev net@dev"),
        ("'stacks/d*'", "dns"),
        ("tag:core --env prod --dependents", "app@prod net@prod"),
        ("--env dev --exclude net", "app@dev dns"),
        ("once --env dev", "once@dev"),
        ("-C stacks/app", "app@dev app@prod"),
        ("-C stacks/app ../dns", "dns"),
    ] {
        assert_eq!(ids(&p, args).join(" "), wanted, "list {args}");
    }
    p.fails("list ap")
        .says("`ap` matches no unit")
        .says("did you mean `app`?");
    p.fails("list --env stage").says("no env `stage`");
    p.fails("show app").says("matches 2 units");
    p.fails("list --exclude nothing")
        .says("`nothing` matches no unit");
    p.fails("build --no-such-flag");
    p.run("--help").says("selector");
}

#[test]
fn the_example_buildfile_loads_and_shows_every_option() {
    let p = Project::new("tofu");
    let example = std::fs::read_to_string(repository("Buildfile.example")).unwrap();
    p.write("Buildfile", &example);
    for (name, text) in [
        ("dns", "output \"zone_id\" { value = 1 }"),
        ("network", "output \"vpc_id\" { value = 1 }"),
        ("app", ""),
        ("audit", ""),
        ("tenant", ""),
    ] {
        p.write(&format!("stacks/{name}/main.tf"), text);
    }
    p.write("tenants/red.json", r#"{"envs": ["edge-tokyo"]}"#);
    p.write("config/terraform/versions.tf", "");
    p.write("templates/haproxy.cfg.j2", "");
    p.write(
        "teams/a/Buildfile.hcl",
        "stack \"team\" {\n source = \"./here\"\n envs = [\"dev\"]\n}",
    );
    p.write("teams/a/here/main.tf", "");
    let units = p.units("list . tenant/red");
    assert_eq!(
        units["app@prod"]["needs"],
        json!(["dns", "network@prod", "stacks/audit@prod"])
    );
    assert_eq!(
        (
            &units["team@dev"]["path"],
            &units["tenant/red@edge-tokyo"]["workspace"]
        ),
        (&json!("teams/a/here"), &json!("red-edge-tokyo"))
    );
    p.run("list").never_says("warning");

    // The error for an unknown attribute lists the known ones.
    let page =
        |name| std::fs::read_to_string(repository(&format!("docs/reference/{name}.md"))).unwrap();
    let reference = page("buildfile") + &page("tasks");
    for block in [
        "project",
        "defaults",
        "stack \"x\"",
        "template \"x\"",
        "renderer \"x\"",
        "task \"x\"",
        "hook \"x\"",
        "rule \"x\"",
        "check",
        "cache",
    ] {
        p.write("Buildfile", format!("{block} {{\n  qqqqqqqqqq = 1\n}}\n"));
        let said = p.fails("list").stderr;
        for name in said
            .split_once("its attributes are ")
            .unwrap()
            .1
            .trim()
            .split(", ")
        {
            assert!(
                example
                    .lines()
                    .any(|line| line.trim_start().starts_with(&format!("{name} "))),
                "{name} is not in the example"
            );
            assert!(
                reference.contains(&format!("`{name}`")),
                "{name} is not in the reference"
            );
        }
    }
}

#[test]
fn a_broken_buildfile_gets_its_line_and_the_way_out() {
    let p = Project::new("tofu");
    p.write("stacks/a/main.tf", output("1"));
    for (text, words) in [
        ("# a note\nstack \"a\" {", "Buildfile:2"),
        ("stak \"a\" {}", "did you mean `stack`?"),
        ("stack {}", "takes one name"),
        ("stack \"a\" {}", "has no `source`"),
        ("engine = \"tofu\"", "outside any block"),
        (
            "stack \"a\" {\n source = \"x\"\n inputs {}\n}",
            "write `inputs = { … }`",
        ),
        ("env \"a\" {}\nenv \"a\" {}", "declared twice"),
        ("env \"../a\" {}", "cannot be a name"),
        (
            "locals {\n a = local.b\n b = local.a\n}",
            "cannot depend on itself",
        ),
        ("locals { a = getenv(\"NOT_SET\") }", "`NOT_SET` is not set"),
        ("locals { a = env.name }", "`env` has no value here"),
        (
            "stack \"a\" {\n source = \"stacks/a\"\n envs = [\"dve\"]\n}\nenv \"dev\" {}",
            "did you mean `dev`?",
        ),
        (
            "stack \"a\" {\n source = \"stacks/a\"\n max_age = \"soon\"\n}",
            "Buildfile:3",
        ),
        (
            "stack \"a\" {\n source = \"stacks/a\"\n tags = \"core\"\n}",
            "must be a list of strings",
        ),
        (
            "stack \"a\" {\n source = \"stacks/a\"\n after = [\"ghost\"]\n}",
            "no stack `ghost`",
        ),
        (
            "stack \"a\" {\n source = \"stacks/a\"\n workspace = \"a/b\"\n}",
            "as a workspace",
        ),
        (
            "stack \"a\" { source = \"nowhere\" }",
            "nowhere does not exist",
        ),
        (
            "task \"t\" {\n command = [\"true\"]\n outputs = [\"../x\"]\n}",
            "cannot be an output",
        ),
        (
            "hook \"h\" {\n on = \"after_plan\"\n stacks = [\"typo\"]\n command = [\"true\"]\n}",
            "`typo` matches no unit",
        ),
    ] {
        p.write("Buildfile", text);
        p.fails("render").says(words).says("Buildfile");
    }
    p.write(
        "Buildfile",
        stack("a", &[])
            + "stack \"b\" {\n  source = \"stacks/b\"\n  inputs = { v = stack.a.oo }\n}\n",
    );
    p.write("stacks/b/main.tf", variable("v", &[]));
    p.fails("render")
        .says("Buildfile:6:18")
        .says("inputs = { v = stack.a.oo }")
        .says("did you mean `o`?");
}

#[test]
fn a_buildfile_as_people_save_it_means_the_same() {
    let p = Project::new("tofu");
    p.write("stäcks/my app/main.tf", variable("v", &[]));
    let clean = "locals {\n  b = \"${local.a}é\"\n  a = \"x\"\n}\nstack \"my app\" {\n  source = \"stäcks/my app\"\n  inputs = { v = local.b }\n}\n";
    for text in [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.trim_end().replace("  ", "\t"),
    ] {
        p.write_bytes("Buildfile", text.as_bytes());
        assert_eq!(p.json("vars 'my app'")["variables"]["v"]["value"], "xé");
    }
    for (name, text, words) in [
        ("terraform.tfvars", "# a note\rv = 1\r", "CR alone"),
        ("terraform.tfvars.json", "{\"v\": 1,}", ".json:1"),
    ] {
        p.write(&format!("stäcks/my app/{name}"), text);
        p.fails("vars 'my app'").says(words);
        p.remove(&format!("stäcks/my app/{name}"));
    }
    p.write_bytes("Buildfile", &[0xff, 0xfe, b'a', 0]);
    p.fails("list").says("Buildfile").says("UTF");
}

#[test]
fn the_graph_is_drawn_in_each_format_despite_a_cycle() {
    let p = Project::new("tofu");
    p.write(
        "Buildfile",
        stack("a", &["after = [\"b\"]"])
            + &stack("b", &["inputs = { v = stack.a.o }"])
            + "stack \"say \\\"hi\\\"\" { source = \"stacks/c\" }",
    );
    p.write("modules/m/main.tf", "");
    p.write(
        "stacks/a/main.tf",
        output("1") + &module("m", "../../modules/m", &[]),
    );
    p.write("stacks/b/main.tf", variable("v", &[]));
    p.write("stacks/c/main.tf", remote_state("far", "/srv/far.tfstate"));
    let text = p.run("graph --files");
    text.says("a → b → a")
        .says("b needs a: `inputs` read a.o (Buildfile:7)")
        .says("./modules/m/")
        .says("external, /srv/far.tfstate");
    p.run("graph --format dot")
        .says(r#"[label="say \"hi\"""#)
        .says("n0 -> n1;");
    p.run("graph --format mermaid")
        .says("[\"say #34;hi#34;\"]")
        .says("n0 --> n1");
    let json = p.run("graph --format json").json();
    assert_eq!(
        json["edges"][0],
        json!({"from": "a", "to": "b", "why": "`after` names it", "at": "Buildfile:3"})
    );
    assert_eq!(json["remote_states"][0]["status"], "external");
}

#[test]
fn the_engine_is_chosen_by_the_repositorys_evidence() {
    let mut p = Project::new("tofu");
    p.unset("TFGRAPH_ENGINE");
    p.write("a/main.tf", output("1"));
    p.run("build").says("using terraform").says("terraform 1.");
    p.fails("apply --auto-approve").says("--engine");

    p.write(".opentofu-version", "1.11.5\n");
    p.run("build").says("tofu 1.").never_says("using");
    p.write("Buildfile", "project { engine = \"terraform\" }");
    p.run("build").says("terraform 1.");
    p.set("TFGRAPH_ENGINE", "tofu");
    p.run("build").says("tofu 1.");
    p.fails("build --engine no-such-engine")
        .says("no-such-engine")
        .says("hint:");
}

on_both_engines!(
    one_broken_stack_does_not_stop_the_others,
    new_writes_a_starter_or_a_buildfile_and_overwrites_nothing
);

fn one_broken_stack_does_not_stop_the_others(p: &mut Project) {
    p.write(
        "Buildfile",
        stack("syntax", &[]) + &stack("waits", &["after = [\"syntax\"]"]),
    );
    p.write(
        "stacks/syntax/main.tf",
        "\noutput \"o\" {\n  value = 1 +\n}\n",
    );
    p.write("stacks/waits/main.tf", output("1"));
    p.write("module/main.tf", module("m", "../gone", &[]));
    p.write("variable/main.tf", variable("needed", &[]));
    p.write("loop/main.tf", module("m", "./self", &[]));
    p.symlink("loop/self", "self");
    p.write(
        "engine/main.tf",
        "\n\nresource \"terraform_data\" \"x\" {\n  nonsense = 1\n}\n",
    );
    p.write("fine/main.tf", output("1"));
    assert_eq!(
        p.statuses("build"),
        [
            "engine failed",
            "fine planned",
            "loop failed",
            "module failed",
            "syntax failed",
            "variable failed",
            "waits blocked"
        ]
    );

    let again = p.fails("build");
    again
        .says("stacks/syntax/main.tf:2")
        .says("module/main.tf:2")
        .says("needed")
        .says("loop/main.tf:2");
    again
        .says("engine/main.tf:3")
        .says("3 |   nonsense = 1")
        .says("1 cached");
    let log = again
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("log: "))
        .unwrap();
    assert!(p.read(log).contains("Error"));
}

fn new_writes_a_starter_or_a_buildfile_and_overwrites_nothing(p: &mut Project) {
    p.run("new fresh");
    assert_eq!(
        p.planned("-C fresh"),
        ["app@dev", "app@prod", "network@dev", "network@prod"]
    );
    p.fails("new fresh").says("exists already");
    p.remove("fresh");

    p.write(
        "live/my \"app\"/main.tf",
        variable("v", &["default = 1"]) + &output("var.v"),
    );
    p.write("live/my \"app\"/tfvars/base.tfvars", "v = 2\n");
    assert_eq!(p.planned("").len(), 1);
    p.run("new").says("wrote Buildfile");
    p.assert_no_work();
}
