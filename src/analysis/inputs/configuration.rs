//! The parts of the key that come from configuration files and the lock file: their tokens, without
//! credentials.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::data::Collector;
use crate::analysis::summary::{Content, Part};
use crate::analysis::unit::{Source, View};
use crate::base::{Context, Diagnostic, Place, ProjectPath, Result};
use crate::files::{Digest, Tree};
use crate::lang::{File, Flavor, LOCK_FILE, Module, Survey};

/// Adds the tokens of each file, and returns a digest of them all that holds no secret and needs no
/// key.
pub fn add_configuration(
    view: &View,
    data: &mut Collector,
    modules: &[Arc<Module>],
    survey: &Survey,
    secrets: &[String],
) -> Digest {
    let mut public = BTreeMap::new();
    for file in modules.iter().flat_map(|module| &module.files) {
        let sensitive =
            matches!(data.provide(&file.path), Some(Content::Rendered(it)) if it.value.sensitive);
        let is_rendered = matches!(data.provide(&file.path), Some(Content::Rendered(_)));
        let backend = survey
            .backend
            .as_ref()
            .map(|block| &block.place)
            .filter(|place| place.file == file.path);
        let tokens = match sensitive || backend.is_some() && !secrets.is_empty() {
            true => text_of(view, &file.path)
                .and_then(|text| {
                    tokens_without_credentials(view, &file.path, text, backend, secrets)
                })
                .unwrap_or(file.tokens),
            false => file.tokens,
        };
        let real = || {
            view.source(&file.path)
                .map_or_else(|| view.mounts.real(&file.path), Source::path)
        };
        public.insert(
            &file.path,
            if sensitive {
                Digest::of_value(&view.reader.disk.probe(&real()))
            } else if is_rendered {
                tokens_without_root(view, &file.path, backend, secrets).unwrap_or(tokens)
            } else {
                tokens
            },
        );
        data.parts.insert(
            Part::Config(view.name_of(&file.path)),
            view.loaded.analyzer.hash.digest(&(&file.path, tokens)),
        );
    }
    Digest::of_value(&public)
}

fn text_of(view: &View, path: &ProjectPath) -> Option<String> {
    String::from_utf8(view.read(path).ok()?.to_vec()).ok()
}

/// Generated code may hold the checkout's path, which is another in each clone. `None` if it does not.
fn tokens_without_root(
    view: &View,
    path: &ProjectPath,
    backend: Option<&Place>,
    secrets: &[String],
) -> Option<Digest> {
    let root = view.root().to_str()?;
    let text = text_of(view, path).filter(|text| text.contains(root))?;
    tokens_without_credentials(view, path, text.replace(root, ""), backend, secrets)
}

/// A CI job's token differs in every job, and must not make every plan a miss.
fn tokens_without_credentials(
    view: &View,
    path: &ProjectPath,
    mut text: String,
    backend: Option<&Place>,
    secrets: &[String],
) -> Option<Digest> {
    if let Some(place) = backend {
        let start = text
            .split_inclusive('\n')
            .take(place.line as usize - 1)
            .map(str::len)
            .sum();
        let rest = secrets.iter().fold(text.split_off(start), |rest, secret| {
            rest.replacen(secret, "", 1)
        });
        text.push_str(&rest);
    }
    let credentials = view
        .unit
        .settings
        .credentials
        .values()
        .map(|secret| format!("\"{}\"", secret.expose()));
    let text = credentials.fold(text, |text, quoted| text.replace(&quoted, "\"\""));
    File::parse(path, text.as_bytes())
        .ok()
        .map(|file| file.tokens)
}

/// Returns its text.
pub fn add_lock_file(view: &View, data: &mut Collector, flavor: Flavor) -> Result<String> {
    let path = view.unit.source.join(LOCK_FILE);
    if !view.kind(&path).may_be_file() {
        return Ok(String::new());
    }
    let bytes = view
        .read(&path)
        .context(|| format!("cannot read {}", view.name_of(&path)))?;
    if let Some(other) = Flavor::of_lock_file(&bytes).filter(|other| *other != flavor) {
        let program = other.program();
        let error = Diagnostic::new(format!(
            "{} is {program}'s, and the other engine's `init` would rewrite it",
            view.name_of(&path)
        ));
        return Err(error.hint(format!(
            "use `--engine {program}`, or remove the file to switch"
        )));
    }
    let tokens = view
        .loaded
        .analyzer
        .parser
        .file(view, &path)
        .map_or_else(|_| Digest::of(&bytes), |file| file.tokens);
    data.parts
        .insert(Part::LockFile, view.loaded.analyzer.hash.digest(&tokens));
    data.provide(&path);
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
