//! Where an analysis gets other units' values from.

use crate::base::Result;
use crate::graph::NodeId;
use crate::lang::Value;
use crate::template::Wanted;

/// The values of other units.
pub trait Upstream {
    fn read(&self, unit: NodeId, wanted: &Wanted) -> Result<Value>;

    fn has_values(&self) -> bool {
        true
    }

    /// Whether encrypted files are decrypted. Otherwise their text is unknown.
    fn decrypts(&self) -> bool {
        false
    }
}

/// Before any state is read, every value of another unit is unknown.
pub struct Unknowns;

impl Upstream for Unknowns {
    fn read(&self, _: NodeId, _: &Wanted) -> Result<Value> {
        Ok(Value::unknown())
    }

    fn has_values(&self) -> bool {
        false
    }
}
