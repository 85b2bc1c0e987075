//! A `moved` block that finds nothing must not let a plan make or destroy what it should have moved.

use std::collections::BTreeSet;

use crate::base::{Diagnostic, Result};
use crate::plan::Effects;
use crate::state::is_within;

/// What one unit must not do, since a block has found nothing to move.
#[derive(Clone)]
pub struct Unfound {
    /// Says what was looked for, and where.
    pub problem: Diagnostic,
    pub harm: Harm,
}

#[derive(Clone)]
pub enum Harm {
    CreatingAnything,
    /// The instance, resource or module at this address.
    Creating(String),
    /// One of these, which the giver has: one of them may have been meant.
    Destroying(BTreeSet<String>),
    /// Deleting the instance at this address, while making one with another key.
    Rekeying(String),
}

pub fn judge_unfound(unfound: &[Unfound], effects: &Effects) -> Result<()> {
    for Unfound { problem, harm } in unfound {
        let (verb, found) = match harm {
            Harm::CreatingAnything => ("create", effects.created.first()),
            Harm::Creating(new) => (
                "create",
                effects.created.iter().find(|it| is_within(it, new)),
            ),
            Harm::Destroying(left) => (
                "destroy",
                effects.destroyed.iter().find(|it| left.contains(*it)),
            ),
            Harm::Rekeying(new) => ("destroy", rekeyed(new, effects)),
        };
        if let Some(address) = found {
            let mut error = problem.clone();
            error.message += &format!(", and the plan would {verb} {address}");
            return Err(error);
        }
    }
    Ok(())
}

fn rekeyed<'e>(new: &str, effects: &'e Effects) -> Option<&'e String> {
    let block = new
        .strip_suffix(']')
        .and_then(|rest| rest.rsplit_once('['))
        .map_or(new, |(block, _)| block);
    let is_it =
        |address: &&String| is_within(address, new) && !address[new.len()..].starts_with('[');
    let deleted = effects.deleted.iter().find(is_it)?;
    effects
        .created
        .iter()
        .any(|it| is_within(it, block) && !is_it(&it))
        .then_some(deleted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plan_that_does_the_harm_is_refused() {
        let effects = Effects {
            created: vec!["t.new[0]".into()],
            destroyed: vec!["t.old".into()],
            ..Effects::default()
        };
        for (harm, is_refused) in [
            (Harm::CreatingAnything, true),
            (Harm::Creating("t.new".into()), true),
            (Harm::Creating("t.ne".into()), false),
            (Harm::Destroying(["t.old".into()].into()), true),
            (Harm::Destroying(["t.new[0]".into()].into()), false),
        ] {
            let unfound = [Unfound {
                problem: Diagnostic::new("it finds nothing"),
                harm,
            }];
            assert_eq!(judge_unfound(&unfound, &effects).is_err(), is_refused);
            assert_eq!(judge_unfound(&unfound, &Effects::default()), Ok(()));
        }
    }
}
