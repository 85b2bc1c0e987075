//! Reads a unit's settings: what its blocks give, evaluated for that unit and added up.

use std::collections::BTreeMap;

use regex::Regex;

use super::scope::{Names, wrong};
use super::shape::home;
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::lang::{Attribute, Value};
use crate::project::spec::{BackendConfig, Retry, Settings, UnitSpec};

impl Settings {
    /// Reads every attribute that it can, so that a broken unit keeps its tags and its order, and
    /// returns the first error beside them.
    pub(super) fn read(names: Names, unit: &UnitSpec) -> (Settings, Option<Diagnostic>) {
        let mut settings = Settings::default();
        let counting = unit.given.iter().filter(|given| given.counts());
        let attributes = counting.map(|given| &given.attribute);
        if !attributes.clone().any(|it| it.name == "layers") {
            for dir in [ProjectPath::root(), unit.home.clone()] {
                let stems = ["base"].into_iter().chain(unit.env_name());
                let layers = stems.map(|stem| dir.join("tfvars").join(stem));
                settings.layers.extend(layers);
            }
            // A layer that is read twice would be merged with itself.
            if unit.home.is_root() {
                settings.layers.truncate(settings.layers.len() / 2);
            }
        }
        let mut fault = None;
        for attribute in attributes {
            fault = fault.or(settings.set(&names.of_unit(unit), attribute).err());
        }
        (settings, fault)
    }

    /// A list or an object is added to what is there.
    pub(in crate::project) fn set(&mut self, names: &Names, attribute: &Attribute) -> Result<()> {
        let at = |error: Diagnostic| error.at(attribute.expr.place());
        match attribute.name.as_str() {
            "engine" => {
                self.engine =
                    names
                        .optional_text(attribute)?
                        .map(|engine| match engine.contains('/') {
                            true => home(attribute)
                                .join(&engine)
                                .absolute(names.tree.root())
                                .to_string_lossy()
                                .into_owned(),
                            false => engine,
                        });
            }
            "overlay" => join(&mut self.overlay, names.paths(attribute)?),
            "templates" => join(&mut self.templates, names.texts(attribute)?),
            "layers" => join(&mut self.layers, names.paths(attribute)?),
            "backend_config" => self
                .backend_config
                .extend(backend_config(names, attribute)?),
            "workspace" => {
                self.workspace = names
                    .optional_text(attribute)?
                    .map(workspace)
                    .transpose()
                    .map_err(at)?
            }
            "environment" => {
                add_variables(&mut self.environment, names, attribute)?;
                self.secrets.extend(secrets_in(names, attribute)?);
            }
            "env_inputs" => join(&mut self.env_inputs, names.texts(attribute)?),
            "credentials" => add_variables(&mut self.credentials, names, attribute)?,
            "credentials_command" => self.credentials_command = names.texts(attribute)?,
            "plan_args" => {
                self.plan_args.extend(names.texts(attribute)?);
                self.secrets.extend(secrets_in(names, attribute)?);
            }
            "merge_variables" => self.merge_variables = names.texts(attribute)?,
            "max_age" => {
                let age = humantime::parse_duration(&names.text(attribute)?)
                    .context(|| "`max_age` is no duration");
                self.max_age =
                    Some(age.map_err(|error| {
                        at(error).hint("write it like \"30m\", \"24h\" or \"7d\"")
                    })?);
            }
            "isolate" => self.isolate = names.flag(attribute)?,
            "after" => {
                let entries = names.texts(attribute)?.into_iter();
                self.after
                    .extend(entries.map(|name| (name, attribute.place())));
            }
            "files" => join(&mut self.files, names.paths(attribute)?),
            "generates" => join(&mut self.generates, names.paths(attribute)?),
            "retry" => self.retry = retry(self.retry.take(), names, attribute)?,
            "tags" => join(&mut self.tags, names.texts(attribute)?),
            "protect" => self.protect = names.flag(attribute)?,
            "protect_resources" => join(&mut self.protect_resources, names.texts(attribute)?),
            "destroy" => self.destroy = names.flag(attribute)?,
            "manual" => self.manual = names.flag(attribute)?,
            // The rest are read before this, or by the analysis.
            _ => {}
        }
        Ok(())
    }
}

/// The name becomes a directory or a part of an object's key.
pub fn workspace(name: String) -> Result<String> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "-_.~$&+=:@".contains(c);
    if name.chars().all(fits) && !matches!(name.as_str(), "" | "." | "..") {
        return Ok(name);
    }
    Err(
        Diagnostic::new(format!("the engines do not accept `{name}` as a workspace"))
            .hint("use letters, digits, `-`, `_` and `.`"),
    )
}

/// An entry that is there already moves to the end, where it wins.
fn join<T: PartialEq>(list: &mut Vec<T>, more: Vec<T>) {
    list.retain(|entry| !more.contains(entry));
    list.extend(more);
}

/// A null takes its name out.
fn secrets_in(names: &Names, attribute: &Attribute) -> Result<Vec<crate::secrets::Secret>> {
    Ok(names
        .value(attribute)?
        .secrets()
        .into_iter()
        .map(Into::into)
        .collect())
}

fn add_variables<T: From<String>>(
    variables: &mut BTreeMap<String, T>,
    names: &Names,
    attribute: &Attribute,
) -> Result<()> {
    for (name, value) in names.optional_texts(attribute)? {
        let Some(value) = value else {
            variables.remove(&name);
            continue;
        };
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(
                Diagnostic::new(format!("{name:?} cannot be an environment variable"))
                    .at(attribute.expr.place())
                    .hint("a name holds no `=`, and neither name nor value a NUL"),
            );
        }
        variables.insert(name, value.into());
    }
    Ok(())
}

fn backend_config(names: &Names, attribute: &Attribute) -> Result<Vec<BackendConfig>> {
    let value = names.value(attribute)?;
    let entry = |item: &Value| match item.as_str() {
        Some(path) => Some(BackendConfig::File(home(attribute).join(path))),
        None => item
            .fields()
            .filter(|_| item.is_wholly_known())
            .map(BackendConfig::Values),
    };
    let entries: Option<_> = value
        .items()
        .unwrap_or_else(|| vec![value.clone()])
        .iter()
        .map(entry)
        .collect();
    entries.ok_or_else(|| {
        wrong(
            attribute,
            "an object of settings, a file's path, or a list of these",
            &value,
        )
    })
}

fn retry(inherited: Option<Retry>, names: &Names, attribute: &Attribute) -> Result<Option<Retry>> {
    let value = names.value(attribute)?;
    if value.is_null() {
        return Ok(None);
    }
    let read = || {
        let mut fields = value.fields()?;
        let patterns = match fields.remove("on") {
            Some(patterns) => patterns.items()?,
            None => inherited.as_ref().map(|_| Vec::new())?,
        };
        let on: Vec<String> = patterns.iter().map(Value::to_text).collect::<Option<_>>()?;
        let attempts = match fields.remove("attempts") {
            Some(count) => count.to_text()?.parse().ok()?,
            None => inherited.as_ref().map_or(3, |it| it.attempts),
        };
        (fields.is_empty() && (1..=20).contains(&attempts)).then_some((on, attempts))
    };
    let (on, attempts) = read().ok_or_else(|| {
        wrong(
            attribute,
            "`{ on = [PATTERN, …], attempts = 1 to 20 }`",
            &value,
        )
    })?;
    let on = on
        .iter()
        .map(|pattern| Regex::new(pattern))
        .collect::<Result<Vec<_>, _>>();
    let mut on = on
        .context(|| "a `retry` pattern is no regular expression")
        .map_err(|error| error.at(attribute.place()))?;
    on.extend(inherited.into_iter().flat_map(|it| it.on));
    Ok(Some(Retry { on, attempts }))
}
