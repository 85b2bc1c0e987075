//! What a state notes for the day on which a resource's code is gone: what it depends on, which
//! provider configuration destroys it, and `create_before_destroy`. A plan brings these up to date
//! without showing a change, and only its apply stores them.
//!
//! A saved plan is a zip that holds the state as it was and as the plan leaves it. Its JSON has only
//! the second, lacks `create_before_destroy`, and would cost another call.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::Deserialize;
use zip::ZipArchive;

#[derive(Deserialize, PartialEq)]
struct Ordering {
    resources: Vec<Resource>,
}

#[derive(Deserialize, PartialEq)]
struct Resource {
    mode: String,
    provider: Option<String>,
    instances: Vec<Instance>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default)]
struct Instance {
    /// OpenTofu has it here for a provider with `for_each`.
    provider: Option<String>,
    dependencies: BTreeSet<String>,
    create_before_destroy: bool,
}

/// Also true of a file that cannot be read, such as an encrypted one.
pub(super) fn may_reorder(plan_file: &Path) -> bool {
    let is_same = || {
        let mut archive = ZipArchive::new(File::open(plan_file).ok()?).ok()?;
        let mut ordering_in = |name: &str| {
            let state = BufReader::new(archive.by_name(name).ok()?);
            let mut ordering: Ordering = serde_json::from_reader(state).ok()?;
            ordering.resources.retain(|it| it.mode == "managed");
            Some(ordering)
        };
        Some(ordering_in("tfstate-prev")? == ordering_in("tfstate")?)
    };
    is_same() != Some(true)
}
