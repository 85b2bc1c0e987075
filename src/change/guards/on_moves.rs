//! A `moved` block that finds nothing must not let a plan make or destroy what it should have moved.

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
    /// One of these, which the giver has and no longer declares: one of them was meant.
    Destroying(Vec<String>),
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
                effects.destroyed.iter().find(|it| left.contains(it)),
            ),
        };
        if let Some(address) = found {
            let mut error = problem.clone();
            error.message += &format!(", and the plan would {verb} {address}");
            return Err(error);
        }
    }
    Ok(())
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
            (Harm::Destroying(vec!["t.old".into()]), true),
            (Harm::Destroying(vec!["t.new[0]".into()]), false),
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
