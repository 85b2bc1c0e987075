//! `--since` selects each unit whose value changes. The engine works the values out by hand.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value;

use crate::support::*;

/// `@` is the directory of the data, and `DEP` the upstream's output: `eu` or `us`.
const EXPRESSIONS: [&str; 14] = [
    r#"file("@/a.txt")"#,
    r#""${file("@/a.txt")}-${DEP}""#,
    r#""${DEP}-NUMBER""#,
    r#"templatefile("@/policy.tpl", { region = DEP })"#,
    r#"file("@/${DEP}.txt")"#,
    r#"file(format("@/%s.txt", DEP))"#,
    r#"DEP == "eu" ? file("@/a.txt") : file("@/b.txt")"#,
    r#"yamldecode(file("@/sizes.yaml"))[DEP]"#,
    r#"merge(yamldecode(file("@/sizes.yaml")), { (DEP) = "own" })["us"]"#,
    r#"join(",", [for name in fileset("@/list", "*") : "${name}${DEP}"])"#,
    r#"join(",", fileset("@/list", "${DEP}*"))"#,
    r#"fileexists("@/list/eu1") ? DEP : "none""#,
    r#"join(",", [for region in split(",", DEP) : file("@/${region}.txt")])"#,
    r#"try(file("@/list/${DEP}1"), "none")"#,
];

#[derive(Clone)]
struct Estate {
    is_terragrunt: bool,
    region: &'static str,
    /// For each of the expressions.
    numbers: Vec<u8>,
}

impl Estate {
    fn expression(&self, unit: usize, data: &str, upstream: &str) -> String {
        let text = EXPRESSIONS[unit]
            .replace('@', data)
            .replace("DEP", upstream);
        text.replace("NUMBER", &self.numbers[unit].to_string())
    }

    fn write(&self, p: &Project) {
        p.write("stacks/net/main.tf", output(&format!("{:?}", self.region)));
        let mut buildfile = stack("net", &[]);
        for unit in 0..EXPRESSIONS.len() {
            p.write(
                &format!("stacks/u{unit}/main.tf"),
                variable("v", &[]) + &output("var.v"),
            );
            if self.is_terragrunt {
                let value = self.expression(unit, "../../data", "dependency.net.outputs.o");
                let text = format!(
                    "dependency \"net\" {{\n  config_path = \"../net\"\n}}\ninputs = {{ v = {value} }}\n"
                );
                p.write(&format!("stacks/u{unit}/terragrunt.hcl"), text);
            }
            let value = self.expression(unit, "data", "stack.net.o");
            buildfile += &stack(
                &format!("u{unit}"),
                &[&format!("inputs = {{ v = {value} }}")],
            );
        }
        match self.is_terragrunt {
            true => p.write("stacks/net/terragrunt.hcl", ""),
            false => p.write("Buildfile", buildfile),
        }
    }

    fn values_by_hand(&self, p: &Project) -> BTreeMap<String, Value> {
        let member = |unit| {
            format!(
                "u{unit} = {}\n",
                self.expression(unit, "../project/data", &format!("{:?}", self.region))
            )
        };
        let members: String = (0..EXPRESSIONS.len()).map(member).collect();
        p.write("../oracle/main.tf", output(&format!("{{\n{members}}}")));
        p.by_hand("../oracle", "apply -auto-approve");
        let state: Value = serde_json::from_str(&p.read("../oracle/terraform.tfstate")).unwrap();
        serde_json::from_value(state["outputs"]["o"]["value"].clone()).unwrap()
    }

    /// The files are edited in turn, so that a short run meets each.
    fn edit(&mut self, p: &Project, rng: &mut Rng, step: usize) {
        let text = rng.u32(..).to_string();
        match step % 9 {
            0 => p.write("data/a.txt", text),
            1 => p.write("data/b.txt", text),
            2 => p.write(&format!("data/{}.txt", self.region), text),
            3 => p.write("data/policy.tpl", format!("{text} ${{region}}")),
            4 => p.write("data/sizes.yaml", format!("eu: e{text}\nus: u{text}\n")),
            5 => match format!("data/list/{}1", self.region) {
                name if p.exists(&name) => p.remove(&name),
                name => p.write(&name, text),
            },
            6 => p.write(&format!("data/list/{}{text}", self.region), ""),
            7 => self
                .numbers
                .iter_mut()
                .for_each(|number| *number = rng.u8(..)),
            _ => self.region = if self.region == "eu" { "us" } else { "eu" },
        }
        self.write(p);
    }
}

fn every_changed_value_is_selected(is_terragrunt: bool) {
    for seed in seeds(&Project::new("tofu")) {
        let (p, mut rng) = (&Project::new("tofu"), Rng::with_seed(seed));
        let mut estate = Estate {
            is_terragrunt,
            region: pick(&mut rng, &["eu", "us"]),
            numbers: vec![0; EXPRESSIONS.len()],
        };
        for name in [
            "a.txt",
            "b.txt",
            "eu.txt",
            "us.txt",
            "policy.tpl",
            "list/other",
        ] {
            p.write(&format!("data/{name}"), "first");
        }
        p.write("data/sizes.yaml", "eu: e\nus: u\n");
        estate.write(p);
        let mut before = estate.values_by_hand(p);
        let (first, mut changes) = (rng.usize(..9), 0);
        for step in first..first + steps(9) {
            p.commit();
            estate.edit(p, &mut rng, step);
            let now = estate.values_by_hand(p);
            let listed = p
                .spawn_tested("list --since HEAD --json")
                .finish()
                .exited(0)
                .json();
            let selected = Vec::from_iter(
                listed["units"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|it| it["id"].as_str().unwrap().trim_start_matches("stacks/")),
            );
            for unit in now.keys().filter(|unit| now[*unit] != before[*unit]) {
                assert!(
                    selected.contains(&unit.as_str()),
                    "seed {seed}, step {step}: {unit} is not among {selected:?}"
                );
                changes += 1;
            }
            before = now;
        }
        assert!(changes > 0);
        p.commit();
        p.write("notes.md", "nothing reads this");
        let selected = p.json("list --since HEAD")["units"]
            .as_array()
            .unwrap()
            .len();
        assert!(
            selected <= 2,
            "only a path of which nothing is known may be any file"
        );
    }
}

#[test]
fn with_a_buildfile() {
    every_changed_value_is_selected(false);
}

#[test]
fn with_terragrunt() {
    every_changed_value_is_selected(true);
}

#[test]
fn what_no_value_shows_selects_its_unit() {
    let cases = [
        (
            "app/terragrunt.hcl",
            "locals { x = mark_as_read(\"../edited\") }",
        ),
        (
            "app/terragrunt.hcl",
            "locals { x = mark_glob_as_read(\"../edit*\") }",
        ),
        (
            "app/terragrunt.hcl",
            "inputs = { v = \"${get_aws_account_id()}${file(\"../edited\")}\" }",
        ),
        (
            "app/terragrunt.hcl",
            "inputs = { v = run_cmd(\"cat\", \"../edited\") }",
        ),
        (
            "Buildfile",
            "project { credentials_command = [\"cat\", \"edited\"] }",
        ),
        (
            "Buildfile",
            "hook \"h\" {\n on = \"after_plan\"\n command = [\"true\", \"--rules=edited\"]\n}",
        ),
    ];
    for (name, text) in cases {
        let p = Project::new("tofu");
        p.write(
            "app/main.tf",
            variable("v", &["default = 0"]) + &output("var.v"),
        );
        p.write(name, text);
        p.write("edited", "A=1");
        p.commit();
        p.write("unrelated", "");
        p.run("list --since HEAD").never_says("app");
        p.write("edited", "A=2");
        assert_eq!(
            p.json("list --since HEAD")["units"][0]["id"],
            "app",
            "{text}"
        );
    }
}
