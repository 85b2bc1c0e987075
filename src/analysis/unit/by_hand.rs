//! What an engine that was run by hand has left in a stack's `.terraform`.

use std::collections::BTreeSet;

use super::view::View;
use crate::analysis::summary::Storage;
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::files::Tree;
use crate::lang::{Value, escape_hcl};
use crate::project::EnvFiles;
use crate::state::Located;
use std::sync::Arc;

impl Storage {
    /// A private data directory knows nothing of an earlier `init -backend-config` by hand, and
    /// would plan against another state.
    pub(super) fn check_against_hand_init(&self, view: &View) -> Result<()> {
        let Some(file) = left_by_hand(view, "terraform.tfstate") else {
            return Ok(());
        };
        // `backend_config` gives its own settings.
        if !self.extra.is_empty() || self.place.is_none() {
            return Ok(());
        }
        let Some(recorded) = self.recorded_in(&read(view, &file)?) else {
            return Ok(());
        };
        let names = self.lacks(view, &recorded);
        if names.is_empty() {
            return Ok(());
        }
        // The record is of whichever env was last worked on, and its block would pin the stack to that.
        if let Located::Missing(missing) = self.locate(view)
            && EnvFiles::find(
                view,
                &view.loaded.analyzer.parser,
                &view.unit.home,
                &missing,
            )
            .backends
            .len()
                > 1
        {
            return Ok(());
        }
        let hint = "add this to the Buildfile; or, if the record is out of date, remove that `.terraform` directory";
        Err(Diagnostic::new(format!(
            "{file} records backend settings that the code does not give"
        ))
        .at(self.place.clone())
        .detail(stack_block(view, &recorded, &names))
        .hint(hint))
    }

    /// The same backend with the recorded settings.
    fn recorded_in(&self, record: &[u8]) -> Option<Storage> {
        let record: serde_json::Value = serde_json::from_slice(record).ok()?;
        let backend = &record["backend"];
        if backend["type"] != *self.kind.as_str() {
            return None;
        }
        let values = Value::from_json(&backend["config"]).fields()?;
        Some(Storage {
            values,
            ..self.clone()
        })
    }

    /// The recorded settings that it has not, or that put the state elsewhere.
    fn lacks(&self, view: &View, recorded: &Storage) -> BTreeSet<String> {
        let has_moved = match (self.locate(view), recorded.locate(view)) {
            (Located::At(ours), Located::At(theirs)) => ours != theirs,
            _ => false,
        };
        let ours = self.backend().settings;
        let mut names = BTreeSet::new();
        for (name, value) in recorded.backend().settings {
            if ours.get(&name).is_none_or(|own| has_moved && *own != value) {
                names.insert(outermost(&name).to_owned());
            }
        }
        names
    }
}

fn outermost(setting: &str) -> &str {
    setting.split('.').next().unwrap_or(setting)
}

/// A `stack` block that gives these settings, and takes the secret ones from the environment.
fn stack_block(view: &View, recorded: &Storage, names: &BTreeSet<String>) -> String {
    let backend = recorded.backend();
    let secret: Vec<&str> = backend.secret_names().into_iter().map(outermost).collect();
    let mut settings = String::new();
    for (name, value) in recorded
        .values
        .iter()
        .filter(|(name, _)| names.contains(*name))
    {
        let value = match secret.contains(&name.as_str()) {
            true => format!("getenv(\"{}\")", name.to_uppercase()),
            false => value.to_hcl(),
        };
        settings += &format!("    {name} = {value}\n");
    }
    let name = escape_hcl(&view.unit.stack);
    let source = escape_hcl(view.unit.source.as_str());
    format!(
        "stack \"{name}\" {{\n  source = \"{source}\"\n  backend_config = {{\n{settings}  }}\n}}"
    )
}

/// A file that the engine left when it was run by hand, if it is there.
fn left_by_hand(view: &View, name: &str) -> Option<ProjectPath> {
    let usual = || {
        let is_there = view.lists(view.unit.state_dir(), ".terraform") == Ok(true);
        is_there.then(|| ".terraform".to_owned())
    };
    let data_dir = view
        .getenv("TF_DATA_DIR")
        .filter(|dir| !dir.is_empty())
        .or_else(usual)?;
    Some(view.unit.state_dir().join(&data_dir).join(name))
        .filter(|file| view.kind(file).may_be_file())
}

fn read(view: &View, file: &ProjectPath) -> Result<Arc<[u8]>> {
    let bytes = view.read(file).context(|| format!("cannot read {file}"));
    bytes.map_err(|error| {
        error.hint("it may say which state the engine uses here; make it readable, or remove it")
    })
}

/// The workspace that the engine would use by hand, with a note if that is not plain to see.
pub fn workspace(view: &View) -> Result<(Option<String>, Option<String>)> {
    let unit = view.unit;
    if unit.settings.workspace.is_some() {
        return Ok((unit.settings.workspace.clone(), None));
    }
    let from_variable = view.getenv("TF_WORKSPACE").filter(|name| !name.is_empty());
    let mut chosen = from_variable.map(|name| (name, "TF_WORKSPACE".to_owned()));
    if chosen.is_none()
        && unit.env.is_none()
        && unit.alone
        && let Some(file) = left_by_hand(view, "environment")
    {
        chosen = Some((
            String::from_utf8_lossy(&read(view, &file)?)
                .trim()
                .to_owned(),
            file.to_string(),
        ));
    }
    Ok(match chosen.filter(|(name, _)| !name.is_empty()) {
        Some((name, _)) if name == "default" => (Some(name), None),
        Some((name, source)) => (
            Some(name.clone()),
            Some(format!(
                "uses the workspace `{name}`, which {source} selects"
            )),
        ),
        None => (None, None),
    })
}
