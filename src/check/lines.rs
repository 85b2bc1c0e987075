//! The lines of files, split once however many findings a file has.

use dashmap::DashMap;

use crate::base::{Place, ProjectPath};
use crate::files::{Files, Tree};

#[derive(Default)]
pub struct Lines(DashMap<ProjectPath, Vec<String>>);

impl Lines {
    pub fn at(&self, files: &Files, place: &Place) -> Option<String> {
        let split = || {
            let bytes = files.read(&place.file).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            text.trim_start_matches('\u{feff}')
                .lines()
                .map(str::to_owned)
                .collect()
        };
        let lines = self.0.entry(place.file.clone()).or_insert_with(split);
        lines.get(place.line.checked_sub(1)? as usize).cloned()
    }
}
