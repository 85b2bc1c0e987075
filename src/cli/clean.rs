//! `clean`.

use super::exit::{Exit, SUCCESS};
use super::session::{Globals, say_waiting};
use crate::report::out;
use crate::run::{Builder, clean};

pub fn run(globals: &Globals) -> Exit {
    let session = globals.open()?;
    for file in clean(&Builder::new(&session.analyzer), &say_waiting)? {
        let shown = file.strip_prefix(&session.root).unwrap_or(&file);
        let why = if shown.starts_with(".tfgraph/kept") {
            "an output has replaced"
        } else {
            "the engine wrote"
        };
        out(&format!("kept {}, which {why}\n", shown.display()));
    }
    Ok(SUCCESS)
}
