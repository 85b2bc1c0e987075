//! Takes the late part of a unit's spec into its view.

use std::sync::Arc;

use super::reader::Reader;
use super::view::{Source, View};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Kind, Trace, Traced, Tree};
use crate::project::{GivenFile, Late, LateContext, OutputRead, OverExisting, UnitSpec};
use crate::template::{Rendered, Wanted};

/// With its first error beside it.
pub fn evaluate(unit: &UnitSpec, reader: &Reader) -> (Late, Option<Diagnostic>) {
    let outputs = |read: OutputRead| {
        let wanted = read
            .output
            .map_or(Wanted::Outputs, |name| Wanted::Output(name.into()));
        let value = reader.read_unit(read.unit, wanted.clone(), &[], read.place, false);
        let node = reader.loaded.project.position(read.unit);
        for used in reader.uses.borrow_mut().iter_mut() {
            used.is_optional |=
                read.is_optional && Some(used.unit) == node && used.wanted == wanted;
        }
        value
    };
    let context = LateContext {
        tree: reader.disk,
        parser: &reader.loaded.analyzer.parser,
        host: &*reader.loaded.host,
        outputs: &outputs,
        decrypt: &|path| reader.decrypt(path),
    };
    let (late, error) = unit.late(context);
    reader.mask.add_all(&late.secrets);
    (late, error)
}

impl View<'_> {
    /// They win over the source's and the home's.
    pub(super) fn lay_given_files(&mut self) -> Result<()> {
        for file in &self.late.files {
            let path = self.unit.source.join(&file.path);
            if self.takes(file, &path)? {
                let value = Rendered::of_text(&file.text, &file.place, file.is_secret);
                let text = Arc::new(Traced {
                    value,
                    trace: Trace::default(),
                });
                self.laid
                    .insert(path, Source::Text(file.place.file.clone(), text));
            }
        }
        Ok(())
    }

    fn takes(&self, file: &GivenFile, path: &ProjectPath) -> Result<bool> {
        if self.kind(path) == Kind::Absent {
            return Ok(true);
        }
        let is_marked = |mark: &str| {
            let bytes = self.read(path).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            text.lines()
                .next()
                .is_some_and(|line| line.trim_end().ends_with(mark))
        };
        match &file.over_existing {
            OverExisting::Replace => Ok(true),
            OverExisting::Yield => Ok(false),
            OverExisting::ReplaceMarked(mark, _) if is_marked(mark) => Ok(true),
            OverExisting::ReplaceMarked(_, error) | OverExisting::Refuse(error) => {
                Err(error.clone())
            }
        }
    }
}
