//! Protection follows a resource through its moves, within a unit and from another.

use std::collections::BTreeMap;

use crate::base::Result;
use crate::plan::Effects;
use crate::project::address_matcher;
use crate::state::is_within;

/// The `protect_resources` of a unit, or of one whose resources it has got.
pub struct Protected<'a> {
    pub patterns: Vec<String>,
    /// The old and new addresses of what came from that unit; `None` if all did, unchanged.
    pub moved: Option<&'a BTreeMap<String, String>>,
}

/// A protected resource whose code has changed stacks without it.
pub struct Strayed {
    pub address: String,
    pub from: String,
    pub to: String,
}

impl Protected<'_> {
    /// The protected resources that a plan deletes or replaces.
    pub fn losses<'e>(&self, effects: &'e Effects) -> Result<Vec<&'e str>> {
        if self.patterns.is_empty() || effects.destroyed.is_empty() {
            return Ok(Vec::new());
        }
        let matcher = address_matcher(&self.patterns)?;
        let matches = |address: &String| match self.moved {
            None => matcher.is_match(address),
            Some(moved) => moved.iter().any(|(old, new)| {
                is_within(address, new)
                    && matcher.is_match(&format!("{old}{}", &address[new.len()..]))
            }),
        };
        let is_protected = |address: &&String| {
            matches(address) || effects.renamed.get(*address).is_some_and(matches)
        };
        Ok(effects
            .destroyed
            .iter()
            .filter(is_protected)
            .map(String::as_str)
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_stays_protected_under_its_new_address() {
        let effects = Effects {
            destroyed: ["db.main", "db.renamed", "module.m.db.this[0]", "db.other"]
                .map(String::from)
                .into(),
            renamed: [("db.renamed".into(), "db.main2".into())].into(),
            ..Effects::default()
        };
        let patterns = ["db.main*".to_owned()];
        let moved = [("db.main".into(), "module.m.db.this".into())].into();
        let losses = |moved| {
            Protected {
                patterns: patterns.to_vec(),
                moved,
            }
            .losses(&effects)
            .unwrap()
        };
        assert_eq!(losses(None), ["db.main", "db.renamed"]);
        assert_eq!(losses(Some(&moved)), ["module.m.db.this[0]"]);
    }
}
