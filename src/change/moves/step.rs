//! One `moved` block in one env: the two states before and after it.

use std::sync::Arc;

use serde_json::json;

use crate::engine::Action;
use crate::graph::NodeId;
use crate::plan::Change;
use crate::state::{State, StateRef};

pub struct Step {
    pub giver: Side,
    pub receiver: Side,
    pub is_rename: bool,
    /// The old and the new address of each resource, without secret keys.
    pub addresses: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Side {
    pub id: String,
    /// `None` for a unit that is gone.
    pub unit: Option<NodeId>,
    pub state: StateRef,
    pub before: Arc<State>,
    pub after: Arc<State>,
}

impl Step {
    pub fn describe(&self) -> String {
        let Step {
            giver, receiver, ..
        } = self;
        let what = match self.addresses.len() {
            _ if self.is_rename => "the whole state".to_owned(),
            1 => "1 resource".to_owned(),
            count => format!("{count} resources"),
        };
        format!(
            "`moved`: {what} from {} ({}) to {}",
            giver.id, giver.state.address, receiver.id
        )
    }

    /// An address in the other unit has that unit's id before it.
    pub fn changes_of(&self, side: &Side) -> Vec<Change> {
        let spell = |owner: &Side, address: &str| match owner.id == side.id {
            true => address.to_owned(),
            false => format!("{}: {address}", owner.id),
        };
        let states = [&self.giver, &self.receiver].map(|it| it.state.address.to_string());
        let change = |(old, new): &(String, String)| Change {
            address: spell(&self.receiver, new),
            action: Action::Keep,
            uncertain: false,
            imported: false,
            moved_from: Some(spell(&self.giver, old)),
            values: json!({"from": states[0], "to": states[1]}).to_string(),
            before: json!(null).to_string(),
        };
        self.addresses.iter().map(change).collect()
    }
}
