//! The units that get no plan: they are checked, rendered or explained.

use std::sync::Arc;

use super::stages::{Assignment, Stages, has_nothing_to_destroy};
use crate::base::Result;
use crate::plan::{Analyzed, Decision, Lookup, Readiness, Stop, Unit, write_mirror};
use crate::run::aim::Baseline;
use crate::run::finished::Finished;
use crate::run::outcome::Verdict;

impl Stages<'_> {
    pub fn check(&self, unit: &Unit) -> Result<Finished, Stop> {
        let analyzed = self.analyze(unit, Readiness::Check)?;
        // No engine will have the last word on a file that does not parse.
        Stop::on_errors(analyzed.summary().unparsed())?;
        self.keep_renders(&analyzed);
        Ok(self.finish(&analyzed, Verdict::UpToDate))
    }

    pub fn render(&self, unit: &Unit) -> Result<Finished, Stop> {
        let analyzed = self.analyze(unit, Readiness::Code)?;
        if !analyzed.summary().mirrored {
            return Ok(self.finish(&analyzed, Verdict::UpToDate));
        }
        let lock = unit.lock(self.hooks.narrator)?;
        let (anew, evaluation) = self.known().evaluate(unit);
        let (dir, changed) = write_mirror(&lock, &anew, &evaluation, self.gate.books.record())?;
        let shown = dir.strip_prefix(analyzed.graph().root()).unwrap_or(&dir);
        let verdict = if changed {
            Verdict::Built
        } else {
            Verdict::UpToDate
        };
        Ok(Finished {
            reasons: vec![shown.display().to_string()],
            ..self.finish(&analyzed, verdict)
        })
    }

    fn analyze<'u>(&'u self, unit: &'u Unit<'u>, needed: Readiness) -> Result<Analyzed<'u>, Stop> {
        let upstreams = Arc::new(self.known().upstreams_of(unit.node));
        let analyzed = self.known().binder.analyze(unit, upstreams, None);
        analyzed.require(needed)?;
        Ok(analyzed)
    }

    /// Ends as `Cached` if the unit is clean, and as `Skipped` with the reasons if it is dirty.
    pub fn explain(&self, unit: &Unit, assignment: &Assignment) -> Result<Finished, Stop> {
        let observed = self.observe(unit, assignment, Readiness::Check)?;
        if has_nothing_to_destroy(&observed) {
            return Ok(self.nothing_to_preview(&observed));
        }
        observed.require(Readiness::Check)?;
        let versions = self
            .plans
            .known_versions(&observed, &observed.engine)
            .unwrap_or_default();
        let Lookup {
            key,
            decision,
            cached,
        } = self
            .plans
            .look_up(&observed, &versions, assignment.demand)?;
        let mut finished = match (decision, cached) {
            (Decision::Plan(cause), _) => {
                let reasons = self.reasons(&observed, assignment, &key, cause);
                let dirty = Finished {
                    reasons,
                    ..self.finish(&observed, Verdict::Skipped)
                };
                // Its readers are compared with what they were last planned against.
                match self.plans.last_plan(unit.id()) {
                    Some(plan) => dirty.handing_on(&observed, plan),
                    None => dirty,
                }
            }
            (_, Some(plan)) => self.previewed(&observed, Baseline::Planned, plan, Verdict::Cached),
            (_, None) => self.finish(&observed, Verdict::Skipped),
        };
        finished.parts = Some(key.parts());
        Ok(finished)
    }
}
