//! `vars`.

use std::collections::BTreeMap;

use clap::Args;
use serde::Serialize;

use super::exit::{Exit, SUCCESS, warn};
use super::session::Globals;
use crate::report::{out, print_json, provenance};
use crate::run::Mode;
use crate::secrets::Mask;

#[derive(Args)]
pub struct Vars {
    #[arg(add = clap_complete::ArgValueCandidates::new(super::completions::selectors))]
    unit: String,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Variable {
    /// Null where sensitive or unknown.
    value: Option<serde_json::Value>,
    source: String,
    /// The sources whose values are a part of this one, strongest first.
    merged_with: Vec<String>,
    overrides: Vec<String>,
    sensitive: bool,
    known: bool,
    #[serde(skip)]
    text: String,
}

impl Vars {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open_offline()?;
        let ((bindings, mask), _) = session.read_unit(&self.unit, Mode::Offline, |run, unit| {
            run.variables_of(unit)
        })?;
        let mut variables = BTreeMap::new();
        for (name, binding) in bindings {
            let hcl = binding.value.to_hcl();
            let known = binding.value.is_wholly_known();
            let sensitive = binding.value.is_sensitive() || mask.text(&hcl) != hcl;
            let text = if let Some(error) = binding.error {
                warn(None, &mask.diagnostic(error));
                "(no valid value)".into()
            } else if sensitive {
                Mask::TEXT.into()
            } else if known {
                hcl
            } else {
                "(known after apply)".into()
            };
            let value = binding.value.to_json().filter(|_| !sensitive);
            variables.insert(
                name,
                Variable {
                    value,
                    source: binding.source,
                    merged_with: binding.merged_with,
                    overrides: binding.overrides,
                    sensitive,
                    known,
                    text,
                },
            );
        }
        if self.json {
            print_json(&serde_json::json!({"version": 1, "variables": variables}));
        } else {
            let width = variables.keys().map(String::len).max().unwrap_or(0);
            for (name, variable) in &variables {
                let source =
                    provenance(&variable.source, &variable.merged_with, &variable.overrides);
                let source = console::style(format!("# {source}")).dim();
                out(&format!("{name:width$} = {}  {source}\n", variable.text));
            }
        }
        Ok(SUCCESS)
    }
}
