//! Terragrunt's own functions.

use std::path::Path;

use super::evaluation::{Evaluation, Include, Shared};
use super::names::Names;
use super::origin::VALUES_FILE;
use super::role::role;
use super::section::{Halt, Section};
use super::source::Source;
use super::stack_file::stack_value;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::cloud::aws::Fact;
use crate::files::{Kind, glob, in_repository, repository_top};
use crate::lang::{
    Flavor, Notice, Scope, Value, function_names, is_config_file, meets_constraint,
    read_variable_file,
};
use crate::project::landmarks::STACK_FILE;
use crate::project::spec::Question;
use crate::secrets::sounds_secret;

/// For those that take strings: how many at least and at most.
fn arity(name: &str) -> Option<(usize, usize)> {
    Some(match name {
        "get_aws_account_alias"
        | "get_aws_account_id"
        | "get_aws_caller_identity_arn"
        | "get_aws_caller_identity_user_id"
        | "get_default_retryable_errors"
        | "get_original_terragrunt_dir"
        | "get_path_from_repo_root"
        | "get_path_to_repo_root"
        | "get_platform"
        | "get_repo_root"
        | "get_terraform_cli_args"
        | "get_terraform_command"
        | "get_terraform_commands_that_need_input"
        | "get_terraform_commands_that_need_locking"
        | "get_terraform_commands_that_need_parallelism"
        | "get_terraform_commands_that_need_vars"
        | "get_terragrunt_dir"
        | "get_terragrunt_source_cli_flag"
        | "get_working_dir"
        | "timestamp" => (0, 0),
        "get_parent_terragrunt_dir" | "path_relative_from_include" | "path_relative_to_include" => {
            (0, 1)
        }
        "abspath" | "mark_as_read" | "mark_glob_as_read" | "read_tfvars_file"
        | "sops_decrypt_file" => (1, 1),
        "find_in_parent_folders" => (0, 2),
        "get_env" => (1, 2),
        "constraint_check" => (2, 2),
        "run_cmd" => (1, usize::MAX),
        _ => return None,
    })
}

fn list(words: &[&str]) -> Value {
    Value::tuple(words.iter().map(|word| Value::string(*word)).collect())
}

/// Errors of a network or a registry that tend to pass.
const PASSING_ERRORS: &[&str] = &[
    "(?s).*(TLS handshake|tcp.*|i/o) timeout.*",
    "(?s).*Client\\.Timeout exceeded.*",
    "(?s).*connection reset by peer.*",
    "(?s).*429 Too Many Requests.*",
    "(?s).*Connection closed by remote host.*",
];

impl Names<'_> {
    pub(super) fn call_own(&self, name: &str, args: &[Value]) -> Option<Result<Value>> {
        if let (
            "read_terragrunt_config" | "read_tfvars_file" | "sops_decrypt_file" | "mark_as_read",
            [path, ..],
        ) = (name, args)
        {
            let possible = Notice::File(path).possible_files(self.tree(), &self.evaluation.own.dir);
            self.shared().possible_files.borrow_mut().extend(possible);
        }
        match name {
            "read_terragrunt_config" => return Some(self.read_config(args)),
            "deep_merge" => return Some(Ok(deep_merge(args))),
            "file" | "templatefile" => self.note_quoted(args),
            _ => {}
        }
        let (least, most) = arity(name)?;
        let is_secret = args.iter().any(Value::is_sensitive);
        let marked = |value: Value| if is_secret { value.sensitive() } else { value };
        if !args.iter().all(Value::is_wholly_known) {
            return Some(Ok(marked(Value::unknown())));
        }
        let texts: Option<Vec<String>> = args.iter().map(Value::to_text).collect();
        Some(
            match texts.filter(|it| (least..=most).contains(&it.len())) {
                Some(texts) => self.call_with_texts(name, &texts).map(marked),
                None => Err(Diagnostic::new(format!(
                    "`{name}` does not take these arguments"
                ))),
            },
        )
    }

    /// A secret is not written into the engine's file, and a call that reads files or chance is not repeatable.
    pub(super) fn ask_engine(&self, name: &str, args: &[Value]) -> Option<Result<Value>> {
        let is_pure = function_names().any(|it| it == name)
            && !["file", "template", "uuid", "bcrypt", "timestamp"]
                .iter()
                .any(|it| name.contains(it));
        if !is_pure || args.iter().any(Value::is_sensitive) {
            return None;
        }
        let call = format!(
            "{name}({})",
            Vec::from_iter(args.iter().map(Value::to_hcl)).join(", ")
        );
        let answer = match self.ask(Question::Call(call)) {
            Ok(answer) => answer,
            // No `try` may take this for a failure of the call.
            Err(error) => return Some(Err(self.shared().unreadable.get_or_init(|| error).clone())),
        };
        let values: Vec<serde_json::Value> = serde_json::from_str(answer.as_str()?).ok()?;
        Some(
            values.first().map(Value::from_json).ok_or_else(|| {
                Diagnostic::new(format!("{name}: the engine refuses these arguments"))
            }),
        )
    }

    fn note_quoted(&self, args: &[Value]) {
        let shared = self.shared();
        let Some(path) = args.first().and_then(Value::as_str) else {
            return;
        };
        let path = shared.origin.real(&shared.locate(&self.frame.dir, path));
        if is_config_file(path.name(), Flavor::Tofu) {
            shared.quoted.borrow_mut().insert(path);
        }
    }

    fn shared(&self) -> &Shared<'_> {
        self.evaluation.shared
    }

    fn call_with_texts(&self, name: &str, args: &[String]) -> Result<Value> {
        let shared = self.shared();
        let root = self.tree().root();
        let dir = &self.evaluation.own.dir;
        let absolute = |path: &ProjectPath| Value::string(shared.absolute(path));
        let relative =
            |path: &ProjectPath, from: &ProjectPath| Value::string(path.relative_to(from, root));
        let top = || ProjectPath::from_absolute(root, repository_top(root));
        Ok(match name {
            "abspath" => absolute(&shared.locate(&shared.origin.dir, &args[0])),
            "constraint_check" => Value::bool(meets_constraint(&args[0], &args[1])?),
            "find_in_parent_folders" => self.find_above(args)?,
            "get_aws_account_alias" => self.ask_aws(Fact::AccountAlias)?,
            "get_aws_account_id" => self.ask_aws(Fact::Account)?,
            "get_aws_caller_identity_arn" => self.ask_aws(Fact::Arn)?,
            "get_aws_caller_identity_user_id" => self.ask_aws(Fact::UserId)?,
            "get_default_retryable_errors" => list(PASSING_ERRORS),
            "get_env" => self.variable(args)?,
            "get_original_terragrunt_dir" => absolute(&shared.origin.dir),
            "get_parent_terragrunt_dir" => absolute(self.parent_dir(args)?),
            "get_path_from_repo_root" => relative(dir, &top()),
            "get_path_to_repo_root" => relative(&top(), dir),
            "get_platform" => Value::string(std::env::consts::OS.replace("macos", "darwin")),
            "get_repo_root" => absolute(&top()),
            "get_terraform_command" => {
                shared.has_asked_for_command.set(true);
                Value::string(shared.command)
            }
            "get_terraform_commands_that_need_input" => {
                list(&["apply", "import", "init", "plan", "refresh"])
            }
            "get_terraform_commands_that_need_locking" => list(&[
                "apply", "destroy", "import", "plan", "refresh", "taint", "untaint",
            ]),
            "get_terraform_commands_that_need_parallelism" => list(&["apply", "plan", "destroy"]),
            "get_terraform_commands_that_need_vars" => list(&[
                "apply", "console", "destroy", "import", "plan", "push", "refresh",
            ]),
            "get_terragrunt_dir" => absolute(dir),
            "get_terragrunt_source_cli_flag" => Value::string(""),
            "get_working_dir" => self.working_dir()?,
            "mark_as_read" => {
                let path = shared.origin.real(&shared.locate(dir, &args[0]));
                shared
                    .marked
                    .borrow_mut()
                    .insert(in_repository(self.tree(), &path));
                Value::string(args[0].as_str())
            }
            "mark_glob_as_read" => {
                let root = ProjectPath::root();
                let found = glob(self.tree(), &root, shared.locate(dir, &args[0]).as_str())?;
                let real = found
                    .iter()
                    .map(|path| in_repository(self.tree(), &shared.origin.real(&root.join(path))));
                shared.marked.borrow_mut().extend(real);
                Value::tuple(
                    found
                        .iter()
                        .map(|path| absolute(&root.join(path)))
                        .collect(),
                )
            }
            "path_relative_from_include" => relative(self.parent_dir(args)?, dir),
            "path_relative_to_include" => relative(dir, self.parent_dir(args)?),
            "read_tfvars_file" => self.read_variables(&shared.locate(dir, &args[0]))?,
            "run_cmd" => self.run(args)?,
            "sops_decrypt_file" => shared.witness((shared.context.decrypt)(
                &shared.origin.real(&shared.locate(dir, &args[0])),
            )?),
            "timestamp" => self.ask(Question::Time)?,
            // No command line of Terragrunt's is behind this evaluation.
            _ => Value::unknown(),
        })
    }

    fn variable(&self, args: &[String]) -> Result<Value> {
        let name = &args[0];
        let shared = self.shared();
        match (self.tree().getenv(name), args.get(1)) {
            (Some(value), _) if sounds_secret(name) => {
                Ok(shared.witness(Value::string(value).sensitive()))
            }
            (Some(value), _) => Ok(Value::string(value)),
            (None, Some(default)) => Ok(Value::string(default.as_str())),
            (None, None) if !shared.context.host.answers() => {
                Ok(shared.witness(match sounds_secret(name) {
                    true => Value::unknown().sensitive(),
                    false => Value::unknown(),
                }))
            }
            (None, None) => Err(Diagnostic::new(format!(
                "the environment variable `{name}` is not set"
            ))
            .hint("set it, or give `get_env` a default")),
        }
    }

    fn find_above(&self, args: &[String]) -> Result<Value> {
        let shared = self.shared();
        let root = self.tree().root();
        let name = args.first().filter(|name| !name.is_empty());
        for dir in self.evaluation.own.dir.absolute(root).ancestors().skip(1) {
            let dir = ProjectPath::from_absolute(root, dir);
            let path = name.map_or_else(
                || shared.unit_file(&dir),
                |name| shared.locate(&dir, name.trim_start_matches('/')),
            );
            if self.tree().kind(&path) != Kind::Absent {
                return Ok(Value::string(shared.absolute(&path)));
            }
        }
        let name = name.map_or("terragrunt.hcl", String::as_str);
        let missing = || {
            Diagnostic::new(format!(
                "no directory above {} has `{name}`",
                self.evaluation.own.dir
            ))
        };
        Ok(Value::string(args.get(1).ok_or_else(missing)?.as_str()))
    }

    /// The directory of the include that is meant, or the file's own.
    fn parent_dir(&self, args: &[String]) -> Result<&ProjectPath> {
        let includes = &self.evaluation.includes;
        let labelled = |it: &&Include| args.first() == Some(&it.label);
        let include = match (self.include, &includes[..]) {
            (Some(include), _) | (None, [include]) => include,
            (None, []) => return Ok(&self.evaluation.own.dir),
            (None, _) => includes.iter().find(labelled).ok_or_else(|| {
                Diagnostic::new("with several includes, this function needs the label of one")
            })?,
        };
        Ok(&include.frame.dir)
    }

    fn read_variables(&self, path: &ProjectPath) -> Result<Value> {
        let shared = self.shared();
        let real = shared.origin.real(path);
        shared.note_if_unreadable(&real);
        let assignments = read_variable_file(self.tree(), shared.context.parser, &real)?;
        let values = assignments
            .into_iter()
            .map(|it| (it.name, it.given.to_value()));
        let json = Value::object(values.collect())
            .to_json()
            .unwrap_or_default();
        Ok(Value::string(json.to_string()))
    }

    fn read_config(&self, args: &[Value]) -> Result<Value> {
        let shared = self.shared();
        let (path, default) = match args {
            [path, ..] if path.is_unknown() => return Ok(Value::unknown()),
            [path] | [path, _] => (path.to_text(), args.get(1)),
            _ => (None, None),
        };
        let path = path.ok_or_else(|| {
            Diagnostic::new("`read_terragrunt_config` takes a path and an optional default")
        })?;
        let mut path = shared.locate(&self.evaluation.own.dir, &path);
        if self.tree().kind(&path) == Kind::Dir {
            path = shared.unit_file(&path);
        }
        if let Some(values) = shared
            .origin
            .values
            .as_ref()
            .filter(|_| path == shared.origin.dir.join(VALUES_FILE))
        {
            return Ok(values.clone());
        }
        if !matches!(self.tree().kind(&path), Kind::File | Kind::Unreadable) {
            return default
                .cloned()
                .ok_or_else(|| Diagnostic::new(format!("{path} does not exist")));
        }
        if let Some(known) = shared.read_files.borrow().get(&path) {
            return Ok(known.clone());
        }
        let value = shared.deeper(|| {
            let other = Evaluation::of_file(shared, &path)?;
            match path.name() {
                VALUES_FILE => Ok(other.values.clone().unwrap_or_else(Value::null)),
                STACK_FILE => stack_value(&other),
                _ => other.names(None).whole_file(&other.config()?),
            }
        })?;
        if !shared.is_locating.get() {
            shared.read_files.borrow_mut().insert(path, value.clone());
        }
        Ok(value)
    }

    fn working_dir(&self) -> Result<Value> {
        let shared = self.shared();
        shared.has_named_a_copy.set(true);
        if shared.is_locating.replace(true) {
            return Ok(Value::string(""));
        }
        let located = || {
            let unit = Evaluation::of_file(shared, &shared.unit_file(&shared.origin.dir))?;
            Source::read(shared, &unit.config()?)
        };
        let source = located();
        shared.is_locating.set(false);
        match source {
            Ok(source) => Ok(Value::string(shared.absolute(&source.working_dir))),
            Err(Halt::Unknown(_)) => Ok(Value::unknown()),
            Err(Halt::Error(error)) => Err(error),
        }
    }

    fn ask(&self, question: Question) -> Result<Value> {
        let shared = self.shared();
        let host = shared.context.host;
        if !(host.answers() || host.tells_login() && matches!(question, Question::Aws(..))) {
            return Ok(shared.witness(Value::unknown()));
        }
        let answer = shared.context.host.answer(&question)?;
        let value = Value::string(answer.as_str());
        shared.answers.borrow_mut().push((question, answer));
        Ok(value)
    }

    /// No program runs at the base of `--since`, which compares the files that its words name.
    fn read_named_files(&self, dir: &ProjectPath, argv: &[String]) {
        for word in argv
            .iter()
            .filter(|word| word.contains(['/', '.']) && !word.contains(char::is_whitespace))
        {
            let path = in_repository(self.tree(), &dir.join(word));
            if !path.is_absolute() && self.tree().kind(&path) == Kind::File {
                self.shared().note_if_unreadable(&path);
            }
        }
    }

    /// What is kept quiet is a secret, unless it is a path on this machine.
    fn run(&self, args: &[String]) -> Result<Value> {
        let is_flag = |arg: &&String| {
            matches!(
                arg.as_str(),
                "--terragrunt-quiet" | "--terragrunt-global-cache" | "--terragrunt-no-cache"
            )
        };
        let (flags, argv) = args.split_at(args.iter().take_while(is_flag).count());
        let has = |name: &str| flags.iter().any(|flag| flag.ends_with(name));
        if has("global-cache") && has("no-cache") {
            return Err(Diagnostic::new(
                "`run_cmd` takes only one of its two flags about the cache",
            ));
        }
        let shared = self.shared();
        let dir = shared.origin.real(&self.evaluation.own.dir);
        self.read_named_files(&dir, argv);
        // A stack file's unit is made for it, as Terragrunt would.
        let place = &self.evaluation.own.dir;
        let is_copy = *place != dir && place.as_str().contains(".terragrunt-stack/");
        let printed = self.ask(Question::Command {
            argv: argv.to_vec(),
            dir: if is_copy { place.clone() } else { dir.clone() },
            copy_of: is_copy.then_some(dir),
            is_global: has("global-cache"),
        })?;
        let is_path = printed
            .as_str()
            .is_some_and(|text| text.starts_with('/') && Path::new(text).exists());
        Ok(if has("quiet") && !is_path {
            shared.witness(printed.sensitive())
        } else {
            printed
        })
    }

    /// Under the unit's role, unless it is that role which asks. Terragrunt assumes no role for
    /// these questions if the environment holds keys, and the answer may name a state's bucket.
    fn ask_aws(&self, fact: Fact) -> Result<Value> {
        const ROLE: &[&str] = &[
            "iam_assume_role_duration",
            "iam_assume_role_session_name",
            "iam_role",
            "iam_web_identity_token",
        ];
        let is_set = |name| self.tree().getenv(name).is_some_and(|it| !it.is_empty());
        if is_set("AWS_ACCESS_KEY_ID") && is_set("AWS_SECRET_ACCESS_KEY") {
            return self.ask(Question::Aws(fact, None));
        }
        let evaluation = self.evaluation;
        let place = crate::base::Place::line(evaluation.own.file.path.clone(), 1);
        let mut settings = Section {
            label: String::new(),
            place: place.clone(),
            fields: Default::default(),
        };
        if !self.shared().is_finding_role.replace(true) {
            for include in evaluation.merged_frames() {
                let names = evaluation.names(include);
                let own = Section::of_body(&names.frame.file.body, place.clone(), ROLE, &|it| {
                    names.value(it)
                });
                settings
                    .fields
                    .extend(own.into_iter().flat_map(|it| it.fields));
            }
            self.shared().is_finding_role.set(false);
        }
        match role(self.tree(), &settings) {
            Ok(role) => self.ask(Question::Aws(fact, role)),
            Err(Halt::Unknown(_)) => Ok(Value::unknown()),
            Err(Halt::Error(error)) => Err(error),
        }
    }
}

fn deep_merge(args: &[Value]) -> Value {
    let given = args.iter().filter(|value| !value.is_null());
    given.fold(Value::object(Default::default()), |weaker, value| {
        value.merged_over(&weaker).unwrap_or_else(|| value.clone())
    })
}
