//! What lies in a state that a unit has left behind.

use crate::base::Result;
use crate::state::Status;

#[derive(Clone, Debug)]
pub enum Holding {
    Nothing,
    Resources(usize),
    /// Why it cannot be read.
    Unknown(String),
}

impl Holding {
    pub fn of(seen: Result<Status>) -> Holding {
        match seen {
            Ok(status) if status.resources == 0 => Holding::Nothing,
            Ok(status) => Holding::Resources(status.resources),
            Err(error) => Holding::Unknown(error.message.clone()),
        }
    }
}
