//! `output`.

use clap::Args;
use serde_json::json;

use super::exit::{Exit, SUCCESS};
use super::session::Globals;
use crate::base::{Diagnostic, Result};
use crate::lang::Value;
use crate::report::{out, print_json};
use crate::run::Mode;
use crate::secrets::Mask;

#[derive(Args)]
pub struct Output {
    #[arg(add = clap_complete::ArgValueCandidates::new(super::completions::selectors))]
    unit: String,
    /// Print this one output, also if it is sensitive
    name: Option<String>,
    /// Print JSON as the engine does, with sensitive values in clear
    #[arg(long)]
    json: bool,
    /// Print a string, number or boolean bare, for a script
    #[arg(long, requires = "name", conflicts_with = "json")]
    raw: bool,
}

impl Output {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open()?;
        let (applied, id) =
            session.read_unit(&self.unit, Mode::Explain, |run, unit| run.state_of(unit))?;
        let outputs = &applied.state.outputs;
        if let Some(name) = &self.name {
            let Some(output) = outputs.get(name) else {
                let missing =
                    Diagnostic::new(format!("the state of `{id}` has no output `{name}`"));
                return Err(missing.suggest(name, outputs.keys()).into());
            };
            out(&self.format_one(&output.value)?);
        } else if self.json {
            let mut document = serde_json::Map::new();
            for (name, output) in outputs {
                let entry = json!({"sensitive": output.sensitive, "type": output.kind, "value": output.value});
                document.insert(name.clone(), entry);
            }
            print_json(&document);
        } else {
            for (name, output) in outputs {
                let text = if applied.secret_outputs.contains(name) {
                    Mask::TEXT.to_owned()
                } else {
                    applied.mask.text(&Value::from_json(&output.value).to_hcl())
                };
                out(&format!("{name} = {text}\n"));
            }
        }
        Ok(SUCCESS)
    }

    fn format_one(&self, json: &serde_json::Value) -> Result<String, Diagnostic> {
        if self.json {
            return Ok(format!("{json}\n"));
        }
        let value = Value::from_json(json);
        if !self.raw {
            return Ok(value.to_hcl() + "\n");
        }
        value.to_text().ok_or_else(|| {
            Diagnostic::new(format!("`--raw` cannot print a {}", value.type_name()))
                .hint("use `--json`")
        })
    }
}
