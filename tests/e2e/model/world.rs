//! A random project as a value, and the random edits to it. Every such project plans without an
//! error.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::stand_in::state;
use crate::support::{module, output, remote_state, variable};

#[derive(Clone, PartialEq)]
pub enum Entry {
    File { text: String, executable: bool },
    Link(String),
}

#[derive(Clone, Default)]
pub struct World {
    pub files: BTreeMap<String, Entry>,
    pub environment: BTreeMap<&'static str, String>,
    /// For every command.
    pub flags: String,
    /// The settings of `stacks/sN`. Every stack may read `s0`, which has no env and never moves its
    /// state.
    stacks: Vec<BTreeMap<&'static str, String>>,
    local: u8,
    has_prod: bool,
    task: Option<u8>,
    /// The stack for which a task writes code, and the number in that file's name.
    generated_code: Option<(usize, u8)>,
    /// Whether a local reads what a task writes into a directory.
    has_generated_data: bool,
    real_engine: bool,
}

const DATA: [&str; 3] = ["data/a.txt", "data/b.txt", "data/c.txt"];

fn pick<T: Clone>(rng: &mut Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}

/// There are few values, so that an edit often returns to one that has been planned.
fn digit(rng: &mut Rng) -> u8 {
    rng.u8(1..5)
}

impl World {
    pub fn random(rng: &mut Rng, real_engine: bool) -> World {
        let mut world = World {
            stacks: vec![BTreeMap::new(); rng.usize(2..4)],
            real_engine,
            ..World::default()
        };
        if !real_engine {
            world.write(".opentofu-version", "1.9.0".into());
        }
        world.write("external.tfstate", state("0"));
        world.write("data/part.inc", "0".into());
        world.write(".gitignore", "build/\nout/\n".into());
        world.write(
            "config/shared.tf",
            "output \"shared\" { value = 0 }\n".into(),
        );
        world.write("modules/inner/main.tf", output("0"));
        world.write("modules/m0/main.tf", output("0"));
        world.write(
            "modules/m1/main.tf",
            module("m", "../inner", &[]) + &output("module.m.o"),
        );
        world
            .files
            .insert("modules/current".into(), Entry::Link("m0".into()));
        DATA.iter().for_each(|path| world.write(path, "0".into()));
        for stack in 0..world.stacks.len() {
            world.write_main(rng, stack);
            (0..3).for_each(|_| world.add_code(rng, stack));
        }
        (0..10).for_each(|_| world.edit_buildfile(rng));
        world
    }

    pub fn stack_count(&self) -> usize {
        self.stacks.len()
    }

    fn write(&mut self, path: &str, text: String) {
        let executable = matches!(
            self.files.get(path),
            Some(Entry::File {
                executable: true,
                ..
            })
        );
        self.files
            .insert(path.into(), Entry::File { text, executable });
    }

    fn write_main(&mut self, rng: &mut Rng, stack: usize) {
        let source = format!("../../modules/{}", pick(rng, &["m0", "m1", "current"]));
        let mut text = variable("v", &["default = \"none\""]) + &module("m", &source, &[]);
        let value = format!(
            "\"${{var.v}}-${{module.m.o}}-${{terraform.workspace}}-{}\"",
            digit(rng)
        );
        // Through a resource, the output is unknown until it is applied.
        text += &match stack == 0 && rng.bool() {
            true => {
                format!("resource \"terraform_data\" \"x\" {{ input = {value} }}\n")
                    + &output("terraform_data.x.output")
            }
            false => output(&value),
        };
        self.write(&format!("stacks/s{stack}/main.tf"), text);
    }

    /// Adds a file with an output of its own.
    fn add_code(&mut self, rng: &mut Rng, stack: usize) {
        let name = format!("p{}", rng.u32(..));
        let path = |file: &str| format!("\"${{path.module}}/../../{file}\"");
        let (mut dir, mut suffix, mut head) = (format!("stacks/s{stack}"), "tf", String::new());
        let value = match rng.u8(..13) {
            0 => digit(rng).to_string(),
            1 => format!("try(file({}), \"\")", path(pick(rng, &DATA))),
            2 => format!("try(file({}), \"\")", path("build/out")),
            3 => format!("fileexists({})", path(pick(rng, &DATA))),
            4 => format!("fileset({}, \"*.txt\")", path("data")),
            5 | 6 => path(pick(rng, &DATA)),
            7 => "path.cwd".into(),
            8 => format!("try(file({}), \"\")", path("data/link")),
            9 => {
                dir = format!("modules/{}", pick(rng, &["m0", "m1", "inner"]));
                format!("try(file({}), \"\")", path(pick(rng, &DATA)))
            }
            10 => {
                suffix = "tf.j2";
                let parts = [
                    "{{ local.n }}",
                    "{{ var.v }}",
                    "{{ getenv('NOTE', '') }}",
                    "{% include 'data/part.inc' %}",
                ];
                format!("\"{}\"", pick(rng, &parts))
            }
            _ => {
                let upstream = stack > 0 && rng.bool();
                head = remote_state(
                    &name,
                    if upstream {
                        "../s0/terraform.tfstate"
                    } else {
                        "../../external.tfstate"
                    },
                );
                format!("data.terraform_remote_state.{name}.outputs.o")
            }
        };
        self.write(
            &format!("{dir}/{name}.{suffix}"),
            format!("{head}output \"{name}\" {{ value = {value} }}\n"),
        );
    }

    fn edit_buildfile(&mut self, rng: &mut Rng) {
        let (stack, number) = (rng.usize(..self.stacks.len()), digit(rng));
        let (name, value) = match rng.u8(..if stack == 0 { 9 } else { 16 }) {
            0 => ("isolate", "true".into()),
            1 => ("plan_args", format!("[\"-parallelism={number}\"]")),
            2 => ("environment", format!("{{ AWS_REGION = \"r{number}\" }}")),
            3 => ("overlay", "[\"config\"]".into()),
            4 => ("inputs", "{ v = \"local${local.n}${local.made}\" }".into()),
            5 if rng.bool() => return self.has_generated_data ^= true,
            5 => return self.local = number,
            6 if rng.bool() => {
                return self.generated_code = (number > 1).then_some((stack, number));
            }
            6 => return self.has_prod = rng.u8(..3) == 0,
            7 | 8 => return self.task = (rng.u8(..4) > 0).then_some(number),
            9 => ("envs", "local.envs".into()),
            10 | 11 => (
                "workspace",
                format!("\"w{number}${{try(env.name, \"\")}}\""),
            ),
            12 | 13 => ("after", "[\"s0\"]".into()),
            _ => ("inputs", "{ v = stack.s0.o }".into()),
        };
        if self.stacks[stack].insert(name, value.clone()) == Some(value) {
            self.stacks[stack].remove(name);
        }
        let live = format!("stacks/s{stack}/live.tf");
        match self.stacks[stack].contains_key("after") {
            true => self.write(
                &live,
                "output \"live\" { value = \"live:stacks/s0\" }\n".into(),
            ),
            false => drop(self.files.remove(&live)),
        }
    }

    pub fn buildfile(&self) -> String {
        let envs = if self.has_prod {
            "[\"dev\", \"prod\"]"
        } else {
            "[\"dev\"]"
        };
        let made = if self.has_generated_data {
            "file(\"out/deep/n\")"
        } else {
            "0"
        };
        let mut text = format!(
            "locals {{\n made = {made}\n n = {}\n envs = {envs}\n}}\nenv \"e\" {{ for_each = local.envs }}\n",
            self.local
        );
        text += "project {\n envs = []\n exclude = [\"config\"]\n env_inputs = [\"ACCOUNT\", \"AWS_REGION\"]\n}\n";
        for (index, settings) in self.stacks.iter().enumerate() {
            let lines: Vec<String> = settings
                .iter()
                .map(|(name, value)| format!("{name} = {value}"))
                .collect();
            text += &crate::support::stack(
                &format!("s{index}"),
                &lines.iter().map(String::as_str).collect::<Vec<_>>(),
            );
        }
        for (number, (line, output)) in self.generators().iter().enumerate() {
            text += &format!(
                "task \"t{number}\" {{\n files = [\"data/part.inc\"]\n command = [\"sh\", \"-c\", {line:?}]\n outputs = [{output:?}]\n}}\n"
            );
        }
        text
    }

    /// Each task's shell line and output.
    pub fn generators(&self) -> Vec<(String, String)> {
        let mut all = Vec::new();
        all.extend(self.task.map(|number| {
            (
                format!("mkdir -p build; (echo {number}; cat data/part.inc) >build/out"),
                "build/out".into(),
            )
        }));
        all.extend(self.generated_code.map(|(stack, number)| {
            let file = format!("stacks/s{stack}/gen{number}.tf");
            (
                format!("echo \"output \\\"made\\\" {{ value = $(cat data/part.inc) }}\" >{file}"),
                file,
            )
        }));
        if self.has_generated_data {
            all.push((
                "mkdir -p out/deep; cat data/part.inc >out/deep/n; touch out/$(cat data/part.inc)"
                    .into(),
                "out/".into(),
            ));
        }
        all
    }

    /// A file that may be renamed or deleted.
    fn loose_file(&self, rng: &mut Rng) -> Option<String> {
        let is_loose = |path: &&String| {
            path.contains(".tf") && path.contains("/p")
                || path.ends_with(".txt")
                || path.ends_with(".tfvars")
        };
        rng.choice(self.files.keys().filter(is_loose).collect::<Vec<_>>())
            .cloned()
    }

    /// Makes one edit, and names its kind.
    pub fn edit(&mut self, rng: &mut Rng) -> &'static str {
        let (stack, number) = (rng.usize(..self.stacks.len()), digit(rng));
        let own = |name: &str| format!("stacks/s{stack}/{name}");
        match rng.u8(..24) {
            0 => self.write_main(rng, stack),
            1 => self.write(
                pick(rng, &["modules/m0/main.tf", "modules/inner/main.tf"]),
                output(&number.to_string()),
            ),
            2 => match rng.bool() {
                true => self.write(
                    "config/shared.tf",
                    format!("output \"shared\" {{ value = {number} }}\n"),
                ),
                false => self.write("data/part.inc", number.to_string()),
            },
            3 => self.write(pick(rng, &DATA), "x".repeat(number.into())),
            4 => self.write("external.tfstate", state(&number.to_string())),
            5 => {
                let Some(Entry::File { text, .. }) = self.files.get_mut(&own("main.tf")) else {
                    unreachable!()
                };
                text.insert_str(0, "# a comment\n\n");
            }
            6 | 7 => {
                self.add_code(rng, stack);
                return "add";
            }
            8..=10 => {
                self.loose_file(rng)
                    .and_then(|path| self.files.remove(&path));
                return "delete";
            }
            11 => return self.rename(rng),
            12 => {
                let path = pick(rng, &DATA);
                let Some(Entry::File { text, .. }) = self.files.get_mut(path) else {
                    return self.edit(rng);
                };
                *text = number.to_string().repeat(text.len());
                return "same size and time";
            }
            13 => {
                let path = pick(rng, &DATA);
                let Some(Entry::File { executable, .. }) = self.files.get_mut(path) else {
                    return self.edit(rng);
                };
                *executable ^= true;
                return "run bit";
            }
            14 => {
                let links = [
                    ("data/link", "a.txt"),
                    ("data/link", "b.txt"),
                    ("modules/current", "m0"),
                    ("modules/current", "m1"),
                ];
                let (link, target) = pick(rng, &links);
                self.files.insert(link.into(), Entry::Link(target.into()));
                return "symlink target";
            }
            15 | 16 => {
                let files = [
                    "terraform.tfvars",
                    "x.auto.tfvars",
                    "tfvars/base.tfvars",
                    "tfvars/dev.tfvars",
                ]
                .map(own);
                match rng.u8(..6) {
                    0 => {
                        self.flags = if rng.u8(..3) == 0 {
                            format!("-var v=flag{number}")
                        } else {
                            String::new()
                        }
                    }
                    1 => self.write("tfvars/base.tfvars", format!("v = \"shared{number}\"\n")),
                    _ => self.write(&pick(rng, &files), format!("v = \"file{number}\"\n")),
                }
                return "variables";
            }
            17 | 18 => {
                let name = pick(rng, &["AWS_REGION", "ACCOUNT", "TF_VAR_v", "NOTE"]);
                self.environment.insert(name, format!("e{number}"));
                self.environment.retain(|set, _| *set != name || number > 1);
                return "environment";
            }
            20 => self.write("data/part.inc", number.to_string()),
            // A real `init` would prune the lock file, and a real engine has one version.
            19 if !self.real_engine => {
                let entry = format!(
                    "provider \"registry.opentofu.org/x/y\" {{\n  version = \"1.{number}.0\"\n}}\n"
                );
                match rng.bool() {
                    true => self.write(&own(".terraform.lock.hcl"), entry),
                    false => self.write(".opentofu-version", format!("1.9.{number}")),
                }
                return "tools";
            }
            _ => {
                self.edit_buildfile(rng);
                return "Buildfile";
            }
        }
        "content"
    }

    fn rename(&mut self, rng: &mut Rng) -> &'static str {
        let Some(old) = self
            .loose_file(rng)
            .filter(|path| !path.ends_with(".tfvars"))
        else {
            return self.edit(rng);
        };
        let new = match old.split_once(".tf") {
            Some((stem, rest)) => format!("{stem}x.tf{rest}"),
            None => pick(rng, &DATA).into(),
        };
        let entry = self.files.remove(&old).unwrap();
        self.files.insert(new, entry);
        "rename"
    }
}
