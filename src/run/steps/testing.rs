//! A unit's tests: their pass from the cache, or a run of the engine.

use std::sync::Arc;

use super::stages::{Assignment, Looked, Stages};
use crate::plan::{Locked, Readiness, Setup, StateNeed, Stop, TestKey, Unit};
use crate::run::finished::Finished;
use crate::run::outcome::Verdict;

impl Stages<'_> {
    pub fn look_to_test(&self, unit: &Unit, assignment: &Assignment) -> Result<Looked, Stop> {
        let engine = self.plans.launcher.engine_of(unit.spec)?;
        let upstreams = Arc::new(self.known().upstreams_of(unit.node));
        let analyzed = self
            .known()
            .binder
            .analyze(unit, upstreams, Some(engine.flavor));
        analyzed.require(Readiness::Code)?;
        if !assignment.demand.refresh
            && let Some(versions) = self.plans.known_versions(&analyzed, &engine)
            && let Some(summary) =
                TestKey::of(&analyzed, &engine, &versions)?.earlier_pass(&analyzed)
        {
            return Ok(Finished {
                reasons: vec![summary],
                ..self.finish(&analyzed, Verdict::UpToDate)
            }
            .into());
        }
        Ok(Looked::NeedsWork(None))
    }

    pub fn test(&self, unit: &Unit, assignment: &Assignment) -> Result<Finished, Stop> {
        let known = self.known();
        let locked = Locked::take(
            known,
            self.hooks.narrator,
            unit,
            Readiness::Code,
            StateNeed::Nothing,
        )?;
        let prepared = locked.prepare(&known.binder, &self.hooks, Setup::TestsApart)?;
        // `init` may have chosen versions with which the tests have passed elsewhere.
        let key = TestKey::of(&prepared, &prepared.engine, &prepared.versions)?;
        let (verdict, summary) = match key
            .earlier_pass(&prepared)
            .filter(|_| !assignment.demand.refresh)
        {
            Some(summary) => (Verdict::UpToDate, summary),
            None => (Verdict::Passed, prepared.run_tests(&key)?),
        };
        Ok(Finished {
            reasons: vec![summary],
            ..self.finish(&prepared, verdict)
        })
    }
}
