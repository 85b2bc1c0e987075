//! The guards on a state as it is, whatever is to be written into it.

use std::path::PathBuf;

use super::holding::Holding;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::past::advice_on_rescued;

#[derive(Default)]
pub struct StateFacts<'a> {
    pub id: &'a str,
    pub is_empty: bool,
    /// A newer state, which its backend refused.
    pub rescued: Option<PathBuf>,
    pub left_behind: Option<LeftBehind>,
    /// The unit that has its resources, unless the code has the `moved` block that says so.
    pub moved_to: Option<&'a str>,
    /// A move that has yet to change it, in words.
    pub pending_move: Option<String>,
    pub damaged_record: Option<Diagnostic>,
    /// A state file near it that may have resources, and belongs to no unit.
    pub unclaimed: Option<ProjectPath>,
}

/// The state at a unit's former address. A copy of the present one holds nothing.
pub struct LeftBehind {
    pub former: String,
    pub present: String,
    pub holding: Holding,
}

type StateGuard = fn(&StateFacts) -> Result<()>;

const ON_THE_STATE: [StateGuard; 6] = [
    refuse_unsaved_state,
    refuse_changed_address,
    refuse_moved_state,
    refuse_pending_move,
    refuse_after_damage,
    refuse_unclaimed_state,
];

pub fn judge_state(facts: &StateFacts) -> Result<()> {
    ON_THE_STATE.iter().try_for_each(|guard| guard(facts))
}

/// The next change would make its resources again.
fn refuse_unsaved_state(facts: &StateFacts) -> Result<()> {
    match &facts.rescued {
        Some(file) => Err(advice_on_rescued(facts.id, file)),
        None => Ok(()),
    }
}

fn refuse_changed_address(facts: &StateFacts) -> Result<()> {
    let Some(LeftBehind {
        former,
        present,
        holding,
    }) = &facts.left_behind
    else {
        return Ok(());
    };
    let holding = match holding {
        Holding::Nothing => return Ok(()),
        Holding::Resources(count) => format!("still holds {count} resources"),
        Holding::Unknown(why) => format!("may still hold resources ({why})"),
    };
    let id = facts.id;
    Err(Diagnostic::new(format!(
        "its state's address changed, and {former} {holding}"
    ))
    .detail(format!("the new address is {present}"))
    .hint(format!(
        "`tfgraph migrate {id}` moves them; `tfgraph migrate {id} --forget` leaves them there"
    )))
}

/// Code from before a rename would make everything again in the old state.
fn refuse_moved_state(facts: &StateFacts) -> Result<()> {
    let Some(heir) = facts.moved_to else {
        return Ok(());
    };
    Err(Diagnostic::new(format!("its resources have moved to `{heir}`, and this code is from before that"))
        .hint("merge the change that has the `moved` block; a new stack can take the old name while that block is there"))
}

/// Until a move is done, the giver's plan destroys what the receiver's makes again.
fn refuse_pending_move(facts: &StateFacts) -> Result<()> {
    let Some(pending) = &facts.pending_move else {
        return Ok(());
    };
    Err(
        Diagnostic::new(format!("a move is not done yet: {pending}"))
            .hint("`tfgraph apply` does it"),
    )
}

/// With the record lost, an empty state may be one whose address has changed.
fn refuse_after_damage(facts: &StateFacts) -> Result<()> {
    match &facts.damaged_record {
        Some(damage) if facts.is_empty => Err(damage.clone()),
        _ => Ok(()),
    }
}

/// An apply on an empty state must not make again what a state beside it already has.
fn refuse_unclaimed_state(facts: &StateFacts) -> Result<()> {
    let Some(path) = facts.unclaimed.as_ref().filter(|_| facts.is_empty) else {
        return Ok(());
    };
    let id = facts.id;
    Err(Diagnostic::new(format!("its state is empty, while {path} has resources and belongs to no unit"))
        .hint(format!("`tfgraph migrate {id} --from {path}` makes it this unit's; or declare its unit, or move it away")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word sets one fact.
    fn facts(words: &str) -> StateFacts<'static> {
        let mut facts = StateFacts {
            id: "app",
            ..StateFacts::default()
        };
        let left = |holding| {
            Some(LeftBehind {
                former: "old".into(),
                present: "new".into(),
                holding,
            })
        };
        for word in words.split_whitespace() {
            match word {
                "empty" => facts.is_empty = true,
                "rescued" => facts.rescued = Some("errored.tfstate".into()),
                "left-nothing" => facts.left_behind = left(Holding::Nothing),
                "left-two" => facts.left_behind = left(Holding::Resources(2)),
                "left-unknown" => facts.left_behind = left(Holding::Unknown("403".into())),
                "moved" => facts.moved_to = Some("web"),
                "pending" => facts.pending_move = Some("a to b".into()),
                "damaged" => facts.damaged_record = Some(Diagnostic::new("was damaged")),
                "unclaimed" => facts.unclaimed = Some(ProjectPath::new("a.tfstate")),
                _ => panic!("{word}"),
            }
        }
        facts
    }

    #[test]
    fn a_state_in_order_passes() {
        for words in ["", "empty", "empty left-nothing", "damaged", "unclaimed"] {
            assert_eq!(judge_state(&facts(words)), Ok(()), "{words}");
        }
    }

    #[test]
    fn the_gravest_fault_of_a_state_is_refused() {
        for (words, expected) in [
            ("rescued", "could not be saved"),
            ("rescued left-two", "could not be saved"),
            ("left-two", "old still holds 2 resources"),
            ("empty left-unknown", "old may still hold resources (403)"),
            ("empty moved", "have moved to `web`"),
            ("pending", "not done yet: a to b"),
            ("empty damaged", "was damaged"),
            ("empty unclaimed", "a.tfstate has resources"),
        ] {
            let refusal = judge_state(&facts(words)).expect_err(words);
            assert!(refusal.message.contains(expected), "{words}: {refusal}");
        }
    }
}
