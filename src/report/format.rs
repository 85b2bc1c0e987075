//! `--report FORMAT=FILE`.

use std::path::PathBuf;
use std::str::FromStr;

use clap::ValueEnum;

use super::Document;
use super::html::Page;
use super::junit::junit;
use super::markdown::markdown;
use crate::base::{Context, Result};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Markdown,
    Junit,
    Gitlab,
    Html,
    Trace,
}

#[derive(Clone)]
pub struct Destination {
    format: Format,
    pub file: PathBuf,
}

impl FromStr for Destination {
    type Err = String;

    fn from_str(text: &str) -> Result<Destination, String> {
        let names = || {
            Format::value_variants()
                .iter()
                .filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned()))
        };
        let usage = || {
            format!(
                "write FORMAT=FILE, with one of {}",
                names().collect::<Vec<_>>().join(", ")
            )
        };
        let (format, file) = text
            .split_once('=')
            .filter(|(_, file)| !file.is_empty())
            .ok_or_else(usage)?;
        Ok(Destination {
            format: Format::from_str(format, false).map_err(|_| usage())?,
            file: file.into(),
        })
    }
}

impl Destination {
    pub fn is_trace(&self) -> bool {
        matches!(self.format, Format::Trace)
    }
    pub fn write(&self, document: &Document) -> Result<()> {
        let text = match self.format {
            Format::Json => serde_json::to_string_pretty(document).unwrap_or_default() + "\n",
            Format::Markdown => markdown(document),
            Format::Junit => junit(document),
            Format::Gitlab => {
                let sums = [
                    document.sum(|it| it.add),
                    document.sum(|it| it.change),
                    document.sum(|it| it.destroy),
                ];
                format!(
                    "{}\n",
                    serde_json::json!({"create": sums[0], "update": sums[1], "delete": sums[2]})
                )
            }
            Format::Html => Page::of(document).html(),
            Format::Trace => document
                .trace
                .clone()
                .unwrap_or_else(|| "{\"traceEvents\": []}\n".into()),
        };
        // Not by a rename: the file may be a job summary or a device.
        let write = || {
            std::fs::create_dir_all(self.file.parent().unwrap_or(&self.file))
                .and_then(|()| std::fs::write(&self.file, text))
        };
        write().context(|| format!("cannot write {}", self.file.display()))
    }
}
