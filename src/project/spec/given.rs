//! The attributes that a unit's settings and inputs come from.

use crate::base::Place;
use crate::lang::{Attribute, Value};

/// The settings whose values add up. `envs` and `credentials_command` are lists too, but each is
/// one choice.
pub const JOINED: &[&str] = &[
    "after",
    "backend_config",
    "credentials",
    "env_inputs",
    "environment",
    "files",
    "generates",
    "inputs",
    "layers",
    "overlay",
    "plan_args",
    "protect_resources",
    "retry",
    "tags",
    "templates",
];

/// One attribute that sets something for a unit.
#[derive(Clone)]
pub struct Given {
    pub attribute: Attribute,
    /// It stands outside the unit's own `stack` block.
    pub is_inherited: bool,
    /// A later one takes its place, so it is not evaluated.
    pub is_replaced: bool,
}

impl Given {
    /// A `null` drops all that was inherited, and sets nothing.
    pub fn is_reset(&self) -> bool {
        let is_null = self.attribute.expr.literal().is_some_and(Value::is_null);
        is_null && JOINED.contains(&self.attribute.name.as_str())
    }

    pub fn counts(&self) -> bool {
        !self.is_replaced && !self.is_reset()
    }
}

/// Where a setting comes from.
pub struct SettingOrigin {
    pub name: String,
    pub place: Place,
    /// The strongest first.
    pub merged_with: Vec<Place>,
    pub overrides: Vec<Place>,
}
