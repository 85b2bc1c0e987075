//! The guards on a state as it is, whatever is to be written into it.

use std::path::PathBuf;

use super::hints::{migrate_command, moved_block};
use super::holding::Holding;
use crate::base::{Diagnostic, ProjectPath, Result, shell_word};
use crate::past::advice_on_rescued;

#[derive(Default)]
pub struct StateFacts<'a> {
    pub id: &'a str,
    /// See [`migrate_command`].
    pub flags: String,
    pub is_empty: bool,
    /// The present project does not have it.
    pub is_removed: bool,
    /// A newer state, which its backend refused.
    pub rescued: Option<PathBuf>,
    pub left_behind: Vec<LeftBehind>,
    /// The unit that has its resources, unless the code has the `moved` block that says so.
    pub moved_to: Option<&'a str>,
    /// A move that has yet to change it, in words.
    pub pending_move: Option<String>,
    /// Why it may be another unit under a new name, or no unit at all, with no way to tell.
    pub doubt: Option<Diagnostic>,
    /// A pattern of its `protect_resources` that protects nothing anywhere.
    pub idle_protection: Option<Diagnostic>,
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

const ON_THE_STATE: [StateGuard; 7] = [
    refuse_unsaved_state,
    refuse_changed_address,
    refuse_moved_state,
    refuse_pending_move,
    refuse_in_doubt,
    refuse_unclaimed_state,
    refuse_idle_protection,
];

pub fn judge_state(facts: &StateFacts) -> Result<()> {
    ON_THE_STATE.iter().try_for_each(|guard| guard(facts))
}

/// The next change would make its resources again.
fn refuse_unsaved_state(facts: &StateFacts) -> Result<()> {
    match &facts.rescued {
        Some(file) if facts.is_removed => Err(advice_on_rescued(facts.id, file)
            .detail("first bring the unit's code back, since the commands below need it")),
        Some(file) => Err(advice_on_rescued(facts.id, file)),
        None => Ok(()),
    }
}

fn refuse_changed_address(facts: &StateFacts) -> Result<()> {
    for LeftBehind {
        former,
        present,
        holding,
    } in &facts.left_behind
    {
        let holding = match holding {
            Holding::Nothing => continue,
            Holding::Resources(count) => format!("still holds {count} resources"),
            Holding::Unknown(why) => format!("may still hold resources ({why})"),
        };
        let block = moved_block(facts.id, facts.id, "");
        let migrate = migrate_command(facts.id, &facts.flags);
        return Err(Diagnostic::new(format!("its state's address changed, and {former} {holding}"))
.detail(format!("the new address is {present}\n{block}"))
.hint(format!("this block in the Buildfile moves them, as does `{migrate}`; `{migrate} --forget` leaves them there")));
    }
    Ok(())
}

/// Code from before a rename would make everything again in the old state.
fn refuse_moved_state(facts: &StateFacts) -> Result<()> {
    let Some(heir) = facts.moved_to else {
        return Ok(());
    };
    Err(Diagnostic::new(format!("its resources have moved to `{heir}`, and this code is from before that"))
        .detail(moved_block(heir, facts.id, ""))
.hint("merge the change that moved them; or, to undo that change, put this block in the Buildfile"))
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

fn refuse_in_doubt(facts: &StateFacts) -> Result<()> {
    facts
        .doubt
        .clone()
        .filter(|_| facts.is_empty)
        .map_or(Ok(()), Err)
}

/// A slip in a pattern leaves a resource without the protection that its owner counts on.
fn refuse_idle_protection(facts: &StateFacts) -> Result<()> {
    facts.idle_protection.clone().map_or(Ok(()), Err)
}

/// An apply on an empty state must not make again what a state beside it already has.
fn refuse_unclaimed_state(facts: &StateFacts) -> Result<()> {
    let Some(path) = facts.unclaimed.as_ref().filter(|_| facts.is_empty) else {
        return Ok(());
    };
    let migrate = migrate_command(facts.id, " --from ") + &shell_word(path.as_str());
    Err(Diagnostic::new(format!(
        "its state is empty, while {path} has resources and belongs to no unit"
    ))
    .hint(format!(
        "`{migrate}` makes it this unit's; or declare its unit, or move it away"
    )))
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
            vec![LeftBehind {
                former: "old".into(),
                present: "new".into(),
                holding,
            }]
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
                "damaged" => facts.doubt = Some(Diagnostic::new("was damaged")),
                "idle" => facts.idle_protection = Some(Diagnostic::new("matches nothing")),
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
            ("idle", "matches nothing"),
            ("empty unclaimed", "a.tfstate has resources"),
        ] {
            let refusal = judge_state(&facts(words)).expect_err(words);
            assert!(refusal.message.contains(expected), "{words}: {refusal}");
        }
    }
}
