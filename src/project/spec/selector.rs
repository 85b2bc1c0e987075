//! Selectors: a unit id, a stack name, a directory, a glob or `tag:NAME`.

use globset::GlobMatcher;

use super::unit::UnitSpec;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::compile;

pub struct Selector {
    text: String,
    /// The text as a path from where it was written.
    path: ProjectPath,
    /// The text as a glob over names, and over paths.
    globs: Option<[GlobMatcher; 2]>,
}

impl Selector {
    pub fn new(text: &str, from: &ProjectPath) -> Result<Selector> {
        let path = from.join(text);
        let globs = match text.contains(['*', '?', '[', '{']) {
            true => Some(
                [compile(text, false)?, compile(path.as_str(), true)?]
                    .map(|glob| glob.compile_matcher()),
            ),
            false => None,
        };
        Ok(Selector {
            text: text.to_owned(),
            path,
            globs,
        })
    }

    /// Whether it names this very unit or its stack, as a `manual` one needs.
    pub fn names(&self, unit: &UnitSpec) -> bool {
        let own_dir = unit.alone && self.path == unit.home && self.text != ".";
        self.text == unit.id.as_str() || self.text == unit.stack && self.text != "." || own_dir
    }

    pub fn matches(&self, unit: &UnitSpec) -> bool {
        match self.text.strip_prefix("tag:") {
            Some(tag) => unit.settings.tags.iter().any(|own| own == tag),
            None => {
                self.names(unit)
                    || self.matches_named(unit.id.as_str(), &unit.home)
                    || self.is_family(&unit.stack)
            }
        }
    }

    /// `tenant` means every `tenant/KEY`.
    pub fn is_family(&self, stack: &str) -> bool {
        stack
            .strip_prefix(&self.text)
            .is_some_and(|rest| rest.starts_with('/'))
    }

    /// For anything with an id and a path.
    pub fn matches_named(&self, id: &str, path: &ProjectPath) -> bool {
        let name = id.rsplit_once('@').map_or(id, |(name, _)| name);
        let by_glob = |[names, paths]: &[GlobMatcher; 2]| {
            names.is_match(id) || names.is_match(name) || paths.is_match(path.as_str())
        };
        let by_name = self.text != "." && (self.text == id || self.text == name);
        by_name || path.under(&self.path).is_some() || self.globs.as_ref().is_some_and(by_glob)
    }

    pub fn matches_nothing(&self, units: &[UnitSpec]) -> Diagnostic {
        let tags = units
            .iter()
            .flat_map(|unit| &unit.settings.tags)
            .map(|tag| format!("tag:{tag}"));
        let names = units.iter().flat_map(|unit| {
            [
                unit.stack.clone(),
                unit.id.to_string(),
                unit.home.to_string(),
            ]
        });
        Diagnostic::new(format!("`{}` matches no unit", self.text))
            .hint(
                "`tfgraph list` shows the units, and `tfgraph list --all` why a directory is none",
            )
            .suggest(&self.text, names.chain(tags))
    }
}
