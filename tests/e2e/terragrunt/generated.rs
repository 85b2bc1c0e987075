//! For random repositories, the engine gets the same from both tools, and each finds no changes after
//! the other's apply. `support/seeded.rs` has the variables for other seeds and longer runs.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

const UNITS: usize = 3;

/// Each with a type, and values that fit it.
const VARIABLES: [(&str, &str, &[&str]); 6] = [
    (
        "untyped",
        "",
        &[
            "\"word\"",
            "3",
            "[1, \"<&>\"]",
            "{ b = 1, a = true }",
            "null",
        ],
    ),
    (
        "text",
        "string",
        &[
            "\"a $${b} c\"",
            "\"ünï\\ncode\"",
            "1.50",
            "path_relative_to_include(\"root\")",
            "null",
        ],
    ),
    (
        "number",
        "number",
        &["12345678901234567890", "0.1", "\"7\"", "local.count"],
    ),
    (
        "list",
        "list(string)",
        &[
            "[]",
            "[\"$${x}\", 1]",
            "\"[\\\"parsed\\\"]\"",
            "toset([\"b\", \"a\"])",
        ],
    ),
    (
        "map",
        "map(any)",
        &[
            "{}",
            "{ k = [1] }",
            "{ \"a.b\" = [2] }",
            "read_terragrunt_config(\"../../common.hcl\").locals",
        ],
    ),
    (
        "any",
        "any",
        &[
            "[null]",
            "{ deep = { list = [1] } }",
            "{ deep = { other = 2 } }",
            "true",
        ],
    ),
];

/// Notes what the engine is given for a plan: its files, its variables and its arguments.
const RECORDER: &str = r#"{
  find . -type f ! -path './.terraform/*' | sed 's/^/file /'
  env | grep '^TF_VAR_' | sed 's/^/variable /'
  for word in "$@"; do case $word in -parallelism=* | -refresh=*) echo "argument $word" ;; esac; done
} >"$scratch/given-$TF_VAR_unit""#;

type Values = BTreeMap<&'static str, &'static str>;

fn some_values(rng: &mut Rng) -> Values {
    let mut chosen = Values::new();
    for (name, _, values) in VARIABLES {
        if rng.u8(..3) > 0 {
            chosen.insert(name, pick(rng, values));
        }
    }
    chosen
}

/// Terragrunt's deep merge fails where a list meets another kind of value.
fn can_merge_deeply(one: &str, other: &str) -> bool {
    let is_list = |value: &str| value.starts_with('[') || value.starts_with("toset");
    is_list(one) == is_list(other)
}

fn inputs(rng: &mut Rng, values: &Values, more: &str) -> String {
    let mut lines = more.to_owned();
    for (name, value) in values {
        lines += &format!("  {name} = {value}\n");
    }
    format!(
        "locals {{\n  count = {}\n}}\ninputs = {{\n{lines}}}\n",
        rng.u8(..)
    )
}

fn code() -> String {
    let declare = |(name, of, _): &(&str, &str, &[&str])| {
        let of = if of.is_empty() {
            String::new()
        } else {
            format!("type = {of}")
        };
        variable(name, &[&of, "default = null"])
    };
    let all = VARIABLES.map(|(name, ..)| format!("var.{name}")).join(", ");
    VARIABLES.iter().map(declare).collect::<String>()
        + &variable("upstream", &["default = \"none\""])
        + &data(
            "x",
            &format!(
                "[{all}, var.upstream, local.generated, fileset(path.module, \"*.txt\"), fileexists(\".hidden\")]"
            ),
        )
        + &output("jsonencode(terraform_data.x.input)")
}

struct Repository {
    rng: Rng,
    /// What must stay the same in each unit, so that its state does: its source and its backend.
    fixed: Vec<(&'static str, &'static str)>,
}

impl Repository {
    fn new(p: &Project, seed: u64) -> Repository {
        let mut rng = Rng::with_seed(seed);
        p.write("modules/all/main.tf", code());
        p.write("modules/all/theirs.txt", "");
        p.write("modules/all/.hidden", "");
        p.commit();
        let sources = [
            "",
            "../../modules//all",
            "../../modules/all",
            "git::file://${get_repo_root()}//modules/all?ref=main",
        ];
        let backends = [
            "",
            "remote_state {\n backend = \"local\"\n config = { path = \"relative.tfstate\" }\n generate = { path = \"b.tf\", if_exists = \"skip\" }\n}\n",
            "remote_state {\n backend = \"local\"\n config = { path = \"${get_terragrunt_dir()}.tfstate\" }\n}\n\
             generate \"b\" {\n path = \"b.tf\"\n if_exists = \"overwrite\"\n contents = \"terraform {\\n backend \\\"local\\\" {}\\n}\\n\"\n}\n",
        ];
        let fixed = (0..UNITS)
            .map(|_| (pick(&mut rng, &sources), pick(&mut rng, &backends)))
            .collect();
        Repository { rng, fixed }
    }

    fn write(&mut self, p: &Project) {
        let rng = &mut self.rng;
        p.write(
            "common.hcl",
            format!("locals {{\n  shared = [{}]\n}}\n", rng.u8(..)),
        );
        let generated = "generate \"g\" {\n path = \"g.tf\"\n if_exists = \"overwrite_terragrunt\"\n \
                         contents = \"locals { generated = \\\"${path_relative_to_include()} ${local.count}\\\" }\"\n}\n";
        let shared = some_values(rng);
        p.write(
            "root.hcl",
            inputs(rng, &shared, "  unit = basename(get_terragrunt_dir())\n") + generated,
        );
        p.write("extra.tfvars", format!("number = {}\n", rng.u8(..)));
        for (index, (source, backend)) in self.fixed.iter().enumerate() {
            let dir = format!("live/u{index}");
            let strategy = pick(rng, &["shallow", "deep"]);
            let mut text = INCLUDE
                .replace("}\n", &format!("  merge_strategy = \"{strategy}\"\n}}\n"))
                + backend;
            let extras = pick(
                rng,
                &[
                    "",
                    "arguments = [\"-parallelism=3\", \"-var\", \"text=flag\"]",
                    "required_var_files = [\"${get_repo_root()}/extra.tfvars\"]",
                    "env_vars = { TF_VAR_text = \"env\" }",
                ],
            );
            let source = if source.is_empty() {
                String::new()
            } else {
                format!("source = \"{source}\"")
            };
            text += &format!(
                "terraform {{\n{source}\nextra_arguments \"e\" {{\ncommands = get_terraform_commands_that_need_vars()\n{extras}\n}}\n}}\n"
            );
            let mut reads = String::new();
            if index > 0 && rng.bool() {
                let upstream = format!("u{}", rng.usize(..index));
                text += &dependency(&upstream, "");
                reads = format!("  upstream = sha1(dependency.{upstream}.outputs.o)\n");
            }
            let mut own = some_values(rng);
            if strategy == "deep" {
                own.retain(|name, value| {
                    shared
                        .get(name)
                        .is_none_or(|it| can_merge_deeply(it, value))
                });
            }
            p.write(
                &format!("{dir}/terragrunt.hcl"),
                text + &inputs(rng, &own, &reads),
            );
            p.write(
                &format!("{dir}/terraform.tfvars"),
                pick(rng, &["", "untyped = \"tfvars\"\n", "text = \"tfvars\"\n"]),
            );
            p.write(&format!("{dir}/own.txt"), "");
            if source.is_empty() {
                p.write(&format!("{dir}/main.tf"), code());
            }
        }
    }
}

/// Without each tool's own files. Terragrunt's copy also keeps its states and the files of earlier runs.
fn given(p: &Project) -> Vec<BTreeSet<String>> {
    let is_own = |line: &&str| {
        let words = ["terragrunt", "tfgraph", ".tfstate", ".git/"];
        line.starts_with("file") && words.iter().any(|word| line.contains(word))
    };
    let of_unit = |index| {
        p.read(&format!("../given-u{index}"))
            .lines()
            .filter(|it| !is_own(it))
            .map(str::to_owned)
            .collect()
    };
    (0..UNITS).map(of_unit).collect()
}

on_both_engines!(each_tool_finds_no_changes_after_the_others_apply);

fn each_tool_finds_no_changes_after_the_others_apply(p: &mut Project) {
    for seed in seeds(p) {
        let mut p = Project::new(p.engine);
        start(&mut p);
        let mut repository = Repository::new(&p, seed);
        p.before_each("plan", RECORDER);
        for round in 0..steps(2) {
            repository.write(&p);
            if round % 2 == 0 {
                terragrunt(&p, ".", "run --all -- apply");
            } else {
                // An apply plans afresh, so only a build can show that the last round's plan is served stale.
                p.run("build --verify");
                p.apply("");
            }
            p.run("build --refresh --detailed-exitcode");
            let ours = given(&p);
            assert_terragrunt_finds_no_changes(&p);
            assert_eq!(ours, given(&p), "seed {seed}, round {round}");
        }
    }
}
