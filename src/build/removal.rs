//! `--destroy-removed`: a second run, on the project as it was, that destroys the units that are gone.

use std::collections::BTreeSet;
use std::time::Duration;

use super::guards::check_removal;
use super::moves::{Moved, MovedUnits};
use super::outputs::UnitOutputs;
use super::{Mode, Options, Outcome, Reached, Report, Run, ShownError, Verdict};
use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::graph::NodeId;
use crate::secrets::Mask;
use crate::select::{Selection, Since, as_removed};

pub struct Removal<'a> {
    /// The project at the merge base.
    pub base: &'a Graph<'a>,
    /// Of `base`.
    pub units: &'a BTreeSet<NodeId>,
}

impl<'a> Removal<'a> {
    /// `None` where nothing is to be destroyed.
    pub fn of(since: &'a Since<'a>) -> Option<Removal<'a>> {
        let base = since.base.as_ref().filter(|_| !since.removed.is_empty())?;
        Some(Removal {
            base,
            units: &since.removed,
        })
    }

    /// What the present project has against it.
    pub fn check(&self, present: &Graph) -> Result<()> {
        let removed: Vec<_> = self
            .units
            .iter()
            .map(|&unit| as_removed(self.base, unit))
            .collect();
        check_removal(present, self.base, &removed)
    }

    /// Follows the run on the present project, which gave `report`. Its outcomes are about `base`.
    pub fn execute(&self, first: &Run, report: &Report) -> Report {
        let present = &first.context;
        let applies = present.options.mode.changes_states();
        let options = Options {
            mode: if applies { Mode::Destroy } else { Mode::Build },
            previews_destroy: true,
            ..present.options.clone()
        };
        if let Some(reason) = present.reason_not_to_start() {
            return self.ended(report.mode, Verdict::Skipped, reason);
        }
        let done = report.outcomes.iter().filter(|it| it.verdict.is_settled());
        let done: BTreeSet<NodeId> = done.map(|it| it.node).collect();
        let result = self.check(present.graph).and_then(|()| {
            self.refuse_pending_moves(present.graph, &done)?;
            let mut run = Run::new(present.builder, self.base, &options, present.observer);
            run.context.settled = self.settled(present.graph, &done);
            run.context.moves = self.states_after_moves(&present.moves);
            if applies {
                self.hand_on_renamed_outputs(first, &run, &done)?;
            }
            run.execute(&Selection::of(self.units.clone()))
        });
        result.unwrap_or_else(|error| self.failed(report.mode, error))
    }

    /// A move into a unit that is not applied must not turn into a destroy.
    fn refuse_pending_moves(&self, present: &Graph, done: &BTreeSet<NodeId>) -> Result<()> {
        let project = present.project();
        for block in project.moves.iter().filter(|it| !done.contains(&it.to)) {
            let giver = block.source(&project.units).id.as_str();
            if self.units.iter().any(|&unit| self.base.id(unit) == giver) {
                let receiver = present.id(block.to);
                let message = format!(
                    "`{giver}` gives resources to `{receiver}`, which this run has not brought up to date"
                );
                return Err(Diagnostic::new(message).hint("select that unit too"));
            }
        }
        Ok(())
    }

    /// The units of the base whose present code has just been applied, and is known to read no
    /// removed unit.
    fn settled(&self, present: &Graph, done: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
        let is_settled = |&unit: &NodeId| {
            let address = self.base.summary(unit).state.located.address();
            let owners = address
                .into_iter()
                .flat_map(|it| present.owners(it))
                .copied();
            let project = present.project();
            let id = self.base.id(unit);
            let renames = project.moves.iter().filter(|it| it.resources.is_none());
            let renamed = renames.filter(|it| it.source(&project.units).id.as_str() == id);
            let mut heirs = owners
                .chain(project.position(id))
                .chain(renamed.map(|it| it.to));
            heirs.any(|heir| done.contains(&heir) && !present.has_unknown_edges(heir))
        };
        self.base.units().filter(is_settled).collect()
    }

    /// A removed unit may read one whose state has just moved to a new name.
    fn hand_on_renamed_outputs(
        &self,
        first: &Run,
        second: &Run,
        done: &BTreeSet<NodeId>,
    ) -> Result<()> {
        let project = first.context.graph.project();
        let read = self.base.dag.with_dependencies(self.units);
        for block in project
            .moves
            .iter()
            .filter(|it| it.resources.is_none() && done.contains(&it.to))
        {
            let old = self
                .base
                .project()
                .position(block.source(&project.units).id.as_str());
            if let Some(old) = old.filter(|it| read.contains(it)) {
                let outputs = first.known.applied_unit(&first.context, block.to)?.outputs;
                // Its reference is to a node of the other graph.
                second.known.record(
                    old,
                    Some(UnitOutputs {
                        state: None,
                        ..outputs
                    }),
                );
            }
        }
        Ok(())
    }

    /// What a previewed move takes from a removed unit is not destroyed with it.
    fn states_after_moves(&self, moves: &MovedUnits) -> MovedUnits {
        let givers = moves.values().flatten().flat_map(|it| &it.removed_givers);
        let mut states = MovedUnits::new();
        let mut givers: Vec<_> = givers.collect();
        givers.sort_by_key(|(_, state)| state.status.serial);
        for (id, state) in givers {
            let moved = Moved {
                stand_in: Some(state.clone()),
                ..Moved::default()
            };
            states.extend(
                self.base
                    .project()
                    .position(id)
                    .map(|unit| (unit, Ok(moved))),
            );
        }
        states
    }

    fn failed(&self, mode: Mode, error: Diagnostic) -> Report {
        let reason = error.to_string();
        let problems = vec![ShownError::new(error, &self.base.files, &Mask::default())];
        let verdict = Verdict::Failed {
            problems,
            log: None,
            reached: Reached::NoChange,
        };
        self.ended(mode, verdict, reason)
    }

    /// The same end for all, none of which has started.
    fn ended(&self, mode: Mode, verdict: Verdict, reason: String) -> Report {
        let outcome = |&node: &NodeId| Outcome {
            node,
            id: self.base.id(node).to_owned(),
            verdict: verdict.clone(),
            reasons: vec![reason.clone()],
            notes: Vec::new(),
            duration: Duration::ZERO,
            identity: None,
            is_new: false,
            parts: None,
        };
        Report {
            mode,
            outcomes: self.units.iter().map(outcome).collect(),
            notices: Vec::new(),
            engines: Vec::new(),
            duration: Duration::ZERO,
            interrupted: false,
            secrets: Mask::default(),
        }
    }
}
