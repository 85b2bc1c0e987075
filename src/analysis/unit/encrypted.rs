//! Variable files that SOPS has encrypted.
//!
//! One in JSON shows its names, so a unit that declares none of them needs no key. Any other is
//! encrypted as a whole. The graph is made without a key, so such a file may only set the variables
//! that the graph takes to be unknown.

use std::collections::BTreeMap;

use super::reader::Reader;
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::lang::{Assignment, File, Given, Value, Variable, assignments_in};

pub enum Encrypted {
    Names(Vec<String>),
    Whole,
}

impl Encrypted {
    /// `None` for a plain file.
    pub fn of(path: &ProjectPath, bytes: &[u8]) -> Option<Encrypted> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        // Each unit asks this of a shared file, so a plain one is not parsed.
        if !str::from_utf8(bytes).ok()?.contains("\"sops\"") {
            return None;
        }
        let mut document: BTreeMap<String, serde_json::Value> =
            serde_json::from_slice(bytes).ok()?;
        document.remove("sops")?.get("mac")?;
        document.remove("//");
        Some(match path.name().ends_with(".json") {
            true => Encrypted::Names(document.into_keys().collect()),
            false => Encrypted::Whole,
        })
    }
}

pub fn secret_assignment(path: &ProjectPath, name: String, value: Value) -> Assignment {
    Assignment {
        name,
        given: Given::Value(value.sensitive()),
        source: path.to_string(),
        place: Some(Place::line(path.clone(), 1)),
        is_merged: false,
    }
}

/// `None` where it is not decrypted.
pub fn decrypted(reader: &Reader, path: &ProjectPath) -> Result<Option<Vec<Assignment>>> {
    let clear = reader.decrypt(path)?;
    let Some(text) = clear.as_str() else {
        return Ok(None);
    };
    let read = File::parse(path, text.as_bytes()).and_then(|file| assignments_in(&file));
    // The error's own words may quote the text.
    let read = read.map_err(|error| {
        let line = error.place.as_ref().map_or(1, |place| place.line);
        Diagnostic::new(format!(
            "line {line} of the decrypted {path} is no valid assignment"
        ))
        .hint(format!("`sops edit {path}` opens it"))
    })?;
    let secret = |it: Assignment| secret_assignment(path, it.name, it.given.to_value());
    Ok(Some(read.into_iter().map(secret).collect()))
}

/// Whether a file that hides its names may set the variable. `has_value` says that something weaker
/// does.
pub fn may_set(variable: &Variable, has_value: bool) -> bool {
    variable.sensitive || variable.ephemeral || variable.is_required() && !has_value
}

pub fn unexpected(path: &ProjectPath, variable: &Variable) -> Diagnostic {
    let name = variable.name();
    Diagnostic::new(format!(
        "{path} hides its names, and sets `{name}`, which is not sensitive and has a value without it"
    ))
    .at(variable.place())
    .hint("add `sensitive = true`; or make the file a `.tfvars.json`, whose names can be read without the key")
}
