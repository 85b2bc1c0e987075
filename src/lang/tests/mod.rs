//! Tests of the whole layer. Those that hold it against the engines find `tofu` and `terraform` on
//! `PATH`.

mod differential;
mod modules;
mod random;
mod secrets;
mod speculation;
mod survey;
mod syntax;

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{Assignment, Deployment, Flavor, Given, Module, Parser, Value, bind_variables};
use crate::base::ProjectPath;
use crate::files::Files;

/// A project on disk, whose root module is the directory `stack`.
struct Project(TempDir);

impl Project {
    fn new(files: &[(&str, &str)]) -> Project {
        let project = Project(TempDir::new().unwrap());
        project.write("mirror/.keep", "");
        let mirror = project.0.path().join("mirror");
        project.write(
            "cli.tfrc",
            &format!("provider_installation {{\n filesystem_mirror {{ path = {mirror:?} }}\n}}\n"),
        );
        files
            .iter()
            .for_each(|(path, text)| project.write(path, text));
        project
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn tree(&self) -> Files {
        Files::open(&self.0.path().canonicalize().unwrap(), None)
    }

    fn module(&self, flavor: Flavor) -> Module {
        Module::load(
            &self.tree(),
            &Parser::default(),
            &ProjectPath::new("stack"),
            flavor,
        )
    }

    fn deploy<T>(
        &self,
        flavor: Flavor,
        values: &[(&str, Value)],
        ask: impl FnOnce(&Deployment) -> T,
    ) -> T {
        let (tree, parser, root) = (self.tree(), Parser::default(), self.module(flavor));
        assert_eq!(root.errors, []);
        let given: Vec<_> = values
            .iter()
            .map(|(name, value)| assign(name, Given::Value(value.clone())))
            .collect();
        let variables = bind_variables(&root, &given)
            .into_iter()
            .map(|(name, binding)| (name, binding.value));
        ask(&Deployment::new(
            &tree,
            &parser,
            flavor,
            root.into(),
            variables.collect(),
            Value::string("default"),
        ))
    }

    /// Runs the engine in `stack`, and gives its standard output. It must succeed.
    fn run(&self, flavor: Flavor, args: &[&str], input: &str) -> String {
        let program = if flavor == Flavor::Tofu {
            "tofu"
        } else {
            "terraform"
        };
        let mut child = Command::new(program)
            .args(args)
            .current_dir(self.0.path().join("stack"))
            .env_clear()
            .envs(
                ["PATH", "HOME"]
                    .into_iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?))),
            )
            .env("TF_CLI_CONFIG_FILE", self.0.path().join("cli.tfrc"))
            .envs([
                ("CHECKPOINT_DISABLE", "1"),
                ("AWS_EC2_METADATA_DISABLED", "true"),
            ])
            .envs([
                ("AWS_ACCESS_KEY_ID", "test"),
                ("AWS_SECRET_ACCESS_KEY", "test"),
            ])
            .env("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|error| panic!("`{program}` must be on PATH: {error}"));
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(
            output.status.success(),
            "{program} {args:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }
}

fn assign(name: &str, given: Given) -> Assignment {
    Assignment {
        is_merged: false,
        name: name.into(),
        given,
        source: "-var".into(),
        place: None,
    }
}

/// JSON in which the string `?` stands for an unknown.
fn value(json: &str) -> Value {
    fn open(value: &Value) -> Value {
        if value.as_str() == Some("?") {
            Value::unknown()
        } else {
            value.map_members(open)
        }
    }
    open(&Value::from_json(&serde_json::from_str(json).unwrap()))
}
