//! The units' entries that were written since the whole record was: one line of JSON each. An apply
//! needs its unit's entry on the disk at once, and must not write all the others for that.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::entries::UnitRecord;
use crate::files::sync_to_disk;

/// The name holds the format's version.
pub const JOURNAL: &str = "states.journal-1";

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub id: String,
    pub unit: UnitRecord,
}

pub fn append(file: &Path, line: &Line) -> io::Result<()> {
    // The line break comes first, so that it ends a line which a crash has cut short.
    let text = format!("\n{}", serde_json::to_string(line)?);
    let mut journal = OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(file)?;
    journal.write_all(text.as_bytes())?;
    sync_to_disk(file)
}

/// Oldest first. Nothing was done on the word of a line that is cut short.
pub fn read(file: &Path) -> io::Result<Vec<Line>> {
    let bytes = match fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        bytes => bytes?,
    };
    let lines = bytes.split(|&byte| byte == b'\n');
    Ok(lines
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_that_was_cut_short_hides_no_other() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join(JOURNAL);
        let line = |id: &str| Line {
            id: id.into(),
            unit: UnitRecord::default(),
        };
        append(&file, &line("before")).unwrap();
        fs::write(
            &file,
            fs::read_to_string(&file).unwrap() + "\n{\"id\":\"cut",
        )
        .unwrap();
        append(&file, &line("after")).unwrap();
        let ids = Vec::from_iter(read(&file).unwrap().into_iter().map(|it| it.id));
        assert_eq!(ids, ["before", "after"]);
    }
}
