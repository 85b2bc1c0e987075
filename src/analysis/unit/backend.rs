//! Where a unit's state lies, and the states that it reads.

use super::view::View;
use crate::analysis::summary::{Remote, Storage, flatten};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Kind, Tree};
use crate::lang::{Expr, Given, RemoteState, Settings, Value, read_variable_file};
use crate::project::{BackendConfig, EnvFiles};
use crate::state::Located;

impl Storage {
    pub(super) fn of_unit(
        view: &View,
        block: Option<&Settings>,
        workspace: Option<String>,
        flags: &[String],
    ) -> Result<Storage> {
        let unit = view.unit;
        let mut storage = Storage {
            workspace,
            ..Storage::default()
        };
        let completed = view.late.backend.as_ref();
        let is_read_whole = !view.unit.lacks_its_source() && !view.late.is_waiting;
        if let Some((kind, _, place)) = completed.filter(|_| is_read_whole)
            && block.is_none_or(|block| block.kind != *kind)
        {
            let error = Diagnostic::new(format!(
                "these settings are for a `{kind}` backend, which the code does not declare"
            ));
            return Err(error.at(place.clone()).hint(format!(
                "add `terraform {{ backend \"{kind}\" {{}} }}` to it, or set `generate`"
            )));
        }
        if let Some(block) = block {
            let flags = flags.iter().map(|flag| match flag.split_once('=') {
                Some((name, value)) => {
                    BackendConfig::Values([(name.to_owned(), flag_value(name, value))].into())
                }
                None => BackendConfig::File(unit.home.join(flag)),
            });
            let of_spec = completed.map(|(_, settings, _)| settings.clone());
            of_spec
                .into_iter()
                .chain(flags)
                .chain(unit.settings.backend_config.iter().cloned())
                .try_for_each(|config| storage.add(view, config))?;
            storage.kind = block.kind.as_str().into();
            storage.values = block
                .values
                .clone()
                .into_iter()
                .chain(storage.extra.clone())
                .collect();
            storage.place = Some(view.origin(block.place.clone()));
        }
        if storage.is_local()
            && storage.workspace.is_none()
            && storage.values.get("path").is_none_or(Value::is_null)
        {
            let stack = unit.each.as_ref().map(|_| unit.stack.as_str());
            let folders: Vec<&str> = stack.into_iter().chain(unit.env_name()).collect();
            if !folders.is_empty() {
                let path = format!(
                    "terraform.tfstate.d/{}/terraform.tfstate",
                    folders.join("/")
                );
                storage.values.insert("path".into(), Value::string(path));
            }
        }
        Ok(storage)
    }

    fn add(&mut self, view: &View, config: BackendConfig) -> Result<()> {
        match config {
            BackendConfig::Values(values) => self.extra.extend(values),
            BackendConfig::File(path) => {
                for setting in read_variable_file(view, &view.loaded.analyzer.parser, &path)? {
                    let value = match setting.given {
                        Given::Value(value) => value,
                        Given::Text(text) => Value::string(text),
                    };
                    self.extra.insert(setting.name, value);
                }
                self.files.push(path);
            }
        }
        Ok(())
    }

    pub(super) fn locate(&self, view: &View) -> Located {
        self.locate_from(view, view.unit.state_dir())
    }

    /// A local backend has a default for its `path`, so only the files that give one show that it is partial.
    pub(super) fn is_completed_by_hand(&self, view: &View) -> bool {
        let is_bare = self.is_local() && self.place.is_some() && self.values.is_empty();
        let parser = &view.loaded.analyzer.parser;
        is_bare
            && !EnvFiles::find(view, parser, &view.unit.home, &["path".into()])
                .backends
                .is_empty()
    }

    /// `dir` is where a local state's path starts.
    pub fn locate_from(&self, view: &View, dir: &ProjectPath) -> Located {
        let backend = self.backend();
        let getenv = |name: &str| match (name, view.getenv(name).filter(|it| !it.is_empty())) {
            ("AWS_ENDPOINT_URL", None) => super::aws_profile::endpoint_of_profile(view, &backend),
            (_, value) => value,
        };
        backend.locate(self.workspace.as_deref(), dir, view.root(), &getenv)
    }

    pub(super) fn of_remote(view: &View, read: &RemoteState) -> (Remote, Storage) {
        let storage = Storage {
            kind: read.kind.as_deref().unwrap_or_default().into(),
            values: read.config.fields().unwrap_or_default(),
            // A reader that names none reads the default, also of a backend that is built for
            // workspaces.
            workspace: read.workspace.to_text().or_else(|| Some("default".into())),
            place: Some(view.origin(read.place.clone())),
            ..Storage::default()
        };
        let backend = storage.backend();
        let vague = read.kind.is_none() || read.config.is_unknown() || read.workspace.is_unknown();
        let remote = Remote {
            address: read.address.clone(),
            has_secrets: !backend.secrets().is_empty(),
            backend: backend.without_secrets(),
            located: if vague {
                Located::Unknown { object: None }
            } else {
                storage.locate(view)
            },
            outputs: read.outputs.clone(),
            required: read
                .required_outputs
                .iter()
                .map(|(name, at)| (name.clone(), view.origin(at.clone())))
                .collect(),
            workspace: storage.workspace.clone(),
            place: view.origin(read.place.clone()),
        };
        (remote, storage)
    }

    /// The files that its settings name by relative paths.
    pub(super) fn named_files(&self, view: &View) -> Vec<ProjectPath> {
        if self.is_local() {
            return Vec::new();
        }
        let names_file = |name: &str| {
            ["file", "path", "bundle", "credentials", "_pem"]
                .iter()
                .any(|word| name.contains(word))
        };
        let mut files = Vec::new();
        for (name, value) in flatten(&self.values) {
            let Some(value) = value.filter(|_| names_file(&name)) else {
                continue;
            };
            // A credential that is written out is no path, and must not enter the trace.
            let first = value.split('/').next().unwrap_or_default();
            let is_relative =
                matches!(first, "." | "..") || view.lists(&view.unit.source, first) == Ok(true);
            let path = view.unit.source.join(&value);
            if is_relative && view.kind(&path) == Kind::File {
                files.push(path);
            }
        }
        files
    }

    pub(super) fn incomplete(&self, view: &View, missing: &[String]) -> Diagnostic {
        let settings: Vec<_> = missing
            .iter()
            .map(|name| format!("{name} = \"…\""))
            .collect();
        let mut error = Diagnostic::new(format!(
            "the `{}` backend is partial: it has no {}",
            self.kind,
            missing.join(" and no ")
        ))
        .at(self.place.clone());
        if !view.unit.settings.credentials_command.is_empty() {
            error = error.detail("A state's address cannot come from `credentials_command`, which runs only after the graph is known.");
        }
        let mut hint = format!(
            "give the stack `backend_config = {{ {} }}` in the Buildfile, or a file's path",
            settings.join(", ")
        );
        let parser = &view.loaded.analyzer.parser;
        let files = EnvFiles::find(view, parser, &view.unit.home, missing);
        let names = files.backend_names();
        if !names.is_empty() {
            hint = match view.loaded.project.buildfiles.is_empty() {
                true => format!(
                    "`tfgraph new` writes a Buildfile that completes it from {}",
                    names.join(", ")
                ),
                false => format!(
                    "{} can complete it: set the stack's `backend_config`",
                    names.join(", ")
                ),
            };
        }
        error.hint(hint)
    }
}

/// The engines read the value of a `-backend-config` as an expression unless the setting is a plain
/// one, which only their schemas tell. No plain setting starts with a bracket, but for a key in JSON.
fn flag_value(name: &str, text: &str) -> Value {
    let is_collection = text.trim_start().starts_with(['{', '[']) && name != "credentials";
    let parsed =
        is_collection.then(|| Expr::parse(&ProjectPath::new("-backend-config"), text)?.constant());
    parsed
        .and_then(Result::ok)
        .unwrap_or_else(|| Value::string(text))
}
