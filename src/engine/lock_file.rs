//! The providers that a dependency lock file selects.

use std::collections::BTreeMap;

use hcl_edit::Span;
use serde::{Deserialize, Serialize};

use crate::lang::Flavor;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Selection {
    pub version: String,
    /// The whole `provider` block, with the checksums for every platform.
    pub block: String,
}

impl Selection {
    pub fn has_only_gained_checksums(&self, later: &Selection) -> bool {
        let rest = |block: &str| {
            let lines = block.split('\n').filter(|line| !line.contains("\"h1:"));
            String::from_iter(lines.flat_map(str::split_whitespace))
        };
        let checksums = |block: &str| block.matches("\"h1:").count();
        let is_one_line = self
            .block
            .lines()
            .any(|line| line.contains("hashes") && line.contains("\"h1:"));
        self.version == later.version
            && checksums(&later.block) > checksums(&self.block)
            && (is_one_line || rest(&self.block) == rest(&later.block))
    }
}

/// By full address.
pub(super) type Selections = BTreeMap<String, Selection>;

/// `None` if the file is broken, which is for the engine to explain.
pub(super) fn parse(bytes: &[u8]) -> Option<Selections> {
    let text = std::str::from_utf8(bytes)
        .ok()?
        .trim_start_matches('\u{feff}');
    let body = hcl_edit::parser::parse_body(text).ok()?;
    body.get_blocks("provider")
        .map(|block| {
            let version = block
                .body
                .get_attribute("version")?
                .value
                .as_str()?
                .to_owned();
            let selection = Selection {
                version,
                block: text.get(block.span()?)?.to_owned(),
            };
            Some((block.labels.first()?.as_str().to_owned(), selection))
        })
        .collect()
}

/// The file as the engine would write it.
pub(super) fn print(selections: &Selections, flavor: Flavor) -> String {
    let engine = if flavor == Flavor::Tofu {
        "tofu"
    } else {
        "terraform"
    };
    let blocks: String = selections
        .values()
        .map(|selection| format!("\n{}\n", selection.block))
        .collect();
    format!(
        "# This file is maintained automatically by \"{engine} init\".\n\
         # Manual edits may be lost in future updates.\n{blocks}"
    )
}
