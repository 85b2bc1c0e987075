//! What a preview, which changes nothing, takes from the guards.

use super::gate::Gate;
use crate::base::{Diagnostic, Result};
use crate::change::guards::on_moves::judge_unfound;
use crate::change::guards::on_plan::judge_plan;
use crate::change::guards::on_state::judge_state;
use crate::past::advice_on_rescued;
use crate::plan::{Effects, Observed, Plan, rescue_leftovers_if_idle};

impl Gate<'_> {
    /// A plan at a changed address would mislead, and a rescued state is worth a note.
    pub fn advise(&self, observed: &Observed) -> Result<()> {
        let unit = observed.unit;
        judge_state(&self.inspector.preview_facts(observed)?)?;
        if let Some(status) = observed.state.status()
            && observed.state.after_moves().is_none()
        {
            self.books.note_state(observed, status);
        }
        rescue_leftovers_if_idle(self.books.record(), observed.graph(), unit)?;
        if let Some(file) = self.inspector.rescued(observed, observed.files())? {
            let advice = advice_on_rescued(unit.id(), &file);
            unit.note(format!(
                "{}; {}",
                advice.message,
                advice.hint.as_deref().unwrap_or_default()
            ));
        }
        Ok(())
    }

    /// What the guards would have against the apply of a previewed plan. Where a `moved` block has failed, the preview is wrong and fails.
    pub fn foresee(&self, observed: &Observed, plan: &Plan) -> Result<Vec<Diagnostic>> {
        if !plan.has_changes {
            return Ok(Vec::new());
        }
        let effects = Effects::of_preview(plan);
        judge_unfound(&self.inspector.unfound_moves(observed, &effects)?, &effects)?;
        let mut facts = self.inspector.plan_facts(observed, &effects);
        if effects.is_teardown {
            facts.dependents = self.inspector.lasting_readers(observed.unit.node);
        }
        let mut refusals = judge_plan(&facts, &effects);
        refusals.extend(observed.check_engine_pin().err());
        Ok(refusals)
    }
}
