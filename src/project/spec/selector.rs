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
        let error = Diagnostic::new(format!("`{}` matches no unit", self.text));
        let error = match self.nearest_by_a_part(units) {
            Some(id) => error.hint(format!("did you mean `{id}`?")),
            None => error.hint(
                "`tfgraph list` shows the units, and `tfgraph list --all` why a directory is none",
            ),
        };
        error.suggest(&self.text, names.chain(tags))
    }

    /// People leave directories out of a long name, or get their order wrong: `prod/vpc` for `live/vpc@prod`.
    fn nearest_by_a_part<'u>(&self, units: &'u [UnitSpec]) -> Option<&'u str> {
        fn words(text: &str) -> impl Iterator<Item = &str> {
            text.split(['/', '@', '*'])
                .filter(|word| !word.is_empty() && *word != ".")
        }
        let distance = |unit: &UnitSpec| {
            let to_word = |typed: &str| {
                let distances =
                    words(unit.id.as_str()).map(|word| strsim::damerau_levenshtein(typed, word));
                distances
                    .min()
                    .filter(|&distance| distance <= typed.len() / 3)
            };
            words(&self.text).map(to_word).sum::<Option<usize>>()
        };
        let near = units
            .iter()
            .filter_map(|unit| Some((distance(unit)?, unit.id.as_str())));
        Some(near.min_by_key(|&(distance, id)| (distance, id.len()))?.1)
    }
}
