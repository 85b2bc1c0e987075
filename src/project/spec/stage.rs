//! The stages of a pipeline.

use super::selector::Selector;
use super::unit::UnitSpec;
use crate::base::Place;

pub struct StageBlock {
    pub name: String,
    /// Without them, it has the env of its name.
    pub selectors: Option<Vec<Selector>>,
    pub place: Place,
}

impl StageBlock {
    pub(super) fn covers(&self, unit: &UnitSpec) -> bool {
        match &self.selectors {
            Some(selectors) => selectors.iter().any(|it| it.matches(unit)),
            None => unit.env_name() == Some(&self.name),
        }
    }
}
