//! Nothing is applied that nobody agreed to.

use super::review::Review;
use crate::base::Result;
use crate::plan::{Narrator, Plan};
use crate::secrets::Mask;

/// Who agrees to an apply.
#[derive(Clone, Default)]
pub enum Consent {
    /// A person, for each unit in turn.
    #[default]
    Ask,
    /// A person, who has yet to see a preview. It becomes `Shown` if they agree.
    AskOnce,
    Given,
    /// A report. What differs from it is refused.
    Reviewed(Review),
    /// A person has agreed to this preview, and is asked about what differs from it.
    Shown(Review),
}

/// A fresh plan that is about to be applied.
pub struct Proposal<'a> {
    pub id: &'a str,
    pub text: &'a str,
    pub plan: &'a Plan,
    /// The state's address, if nothing is in it.
    pub empty_state: Option<String>,
}

/// Whoever can agree to a change, and stop a run.
pub trait Supervisor: Narrator {
    /// Shows a plan, and with `ask` returns whether a person agrees.
    fn propose(&self, proposal: &Proposal, ask: bool) -> bool;

    fn is_stopping(&self) -> bool;

    /// `None` while more work may start.
    fn reason_not_to_start(&self) -> Option<String>;

    fn note_failure(&self, id: &str);
}

impl Consent {
    /// The report that stands in for a person.
    pub fn report(&self) -> Option<&Review> {
        match self {
            Consent::Reviewed(review) => Some(review),
            _ => None,
        }
    }

    /// Says whether the proposal is agreed to. `compare` holds it to a report or a preview.
    pub fn ask(
        &self,
        supervisor: &dyn Supervisor,
        proposal: &Proposal,
        mask: &Mask,
        compare: impl Fn(&Review) -> Result<()>,
    ) -> Result<bool> {
        let must_ask = match self {
            Consent::Ask | Consent::AskOnce => true,
            Consent::Given => false,
            Consent::Reviewed(review) => compare(review).map(|()| false)?,
            Consent::Shown(review) => {
                let Err(difference) = compare(review) else {
                    return Ok(true);
                };
                let detail = difference.detail.as_ref().map(|it| it.replace('\n', "; "));
                let why = detail
                    .unwrap_or_else(|| difference.message.clone())
                    .replace("the report", "the preview");
                supervisor.line(
                    proposal.id,
                    &mask.text(&format!("this was not shown: {why}")),
                );
                true
            }
        };
        Ok(supervisor.reason_not_to_start().is_none() && supervisor.propose(proposal, must_ask))
    }
}
