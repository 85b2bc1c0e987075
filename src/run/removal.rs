//! `--destroy-removed`: a second run, on the project as it was, that destroys the units that are gone.

use std::collections::BTreeSet;
use std::time::Duration;

use super::advice::{likely_moves, of_units};
use super::outcome::Verb;
use super::outcome::{Outcome, Report, Verdict};
use super::shown_error::ShownError;
use super::start::{Epoch, Run};
use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::change::{Moved, MovedUnits, Supervisor, check_removal};
use crate::graph::NodeId;
use crate::plan::{Reached, UnitOutputs, state_not_read};
use crate::secrets::Mask;
use crate::select::{FormerUnit, Selection, Since};
use crate::state::Located;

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
            .map(|&unit| FormerUnit::of(self.base, unit))
            .collect();
        check_removal(present, self.base, &removed)
    }

    /// Runs the removed units after the present project. Its report is about `base`. `earlier` are those of other
    /// commits' removed units, which may have read these.
    pub fn execute_after(
        &self,
        first: &Run,
        report: &Report,
        moves: &MovedUnits,
        earlier: &[Report],
    ) -> Report {
        let left = earlier
            .iter()
            .flat_map(|it| &it.outcomes)
            .find(|it| first.aim.writes_states && !it.verdict.is_settled());
        let unsettled = self
            .unsettled(first, report)
            .or(left.map(|it| it.id.as_str()))
            .map(|id| format!("nothing is destroyed while {id} is not applied"));
        let mut second = match first.stages.control.reason_not_to_start().or(unsettled) {
            Some(reason) => self.ended(report.verb, Verdict::Skipped, reason),
            None => self
                .destroy(first, report, moves)
                .unwrap_or_else(|error| self.failed(report.verb, error)),
        };
        if !first.aim.writes_states {
            // For a new unit, the guard against duplicates offers a rename.
            let receivers = of_units(first.graph, &report.outcomes).filter(|(_, it)| !it.is_new);
            let advice = likely_moves(of_units(self.base, &second.outcomes), receivers);
            second.notices.extend(advice);
        }
        second
    }

    fn destroy(&self, first: &Run, report: &Report, moves: &MovedUnits) -> Result<Report> {
        let present = first.graph;
        let done = report.outcomes.iter().filter(|it| it.verdict.is_settled());
        let done: BTreeSet<NodeId> = done.map(|it| it.node).collect();
        self.check(present)?;
        self.refuse_pending_moves(present, &done)?;

        // Another commit than this base may be the one that was applied.
        let past = &first.stages.gate.books.past;
        self.units
            .iter()
            .for_each(|&unit| past.remember_secret_places(self.base.id(unit)));
        past.record.save()?;

        let options = first.options.destroying_all();
        let mut selection = Selection::of(self.units.clone());
        selection.edits = self
            .units
            .iter()
            .map(|&unit| (unit, vec!["it was removed".into()]))
            .collect();
        let epoch = Epoch::Base {
            cleared: self.settled(present, &done),
            shared: present.cache().kept(),
        };
        let observer = first.stages.control.observer;
        let second = Run::in_epoch(
            first.builder,
            self.base,
            &options,
            &selection,
            observer,
            epoch,
        )?;
        if first.aim.writes_states {
            self.hand_on_renamed_outputs(first, &second, &done)?;
        }
        let moves = self.states_after_moves(moves);
        if !options.allow_destroy {
            self.refuse_copies(first, &second, &moves)?;
        }
        Ok(second.execute_with(|| moves)?.0)
    }

    /// A node that an apply has not brought up to date. A unit that is to be destroyed cannot be while a
    /// removed one reads it, so that does not count.
    fn unsettled<'r>(&self, first: &Run, report: &'r Report) -> Option<&'r str> {
        let graph = first.graph;
        let read = self.base.dag_with_cycles().with_dependencies(self.units);
        let waits_for_removal = |node| {
            let old = self.base.project().position(graph.id(node));
            first.stages.known().is_leaving(node) && old.is_some_and(|it| read.contains(&it))
        };
        let needs_workspace = |node| {
            graph.is_unit(node) && graph.summary(node).state.located == Located::NeedsWorkspace
        };
        let mut outcomes = report.outcomes.iter().filter(|_| first.aim.writes_states);
        let found = outcomes.find(|it| {
            !it.verdict.is_settled() && !needs_workspace(it.node) && !waits_for_removal(it.node)
        });
        found.map(|it| it.id.as_str())
    }

    fn refuse_copies(&self, first: &Run, second: &Run, moves: &MovedUnits) -> Result<()> {
        let inspector = &second.stages.gate.inspector;
        let mut states = Vec::new();
        for &unit in self.units {
            let after_moves = moves
                .get(&unit)
                .and_then(|it| it.as_ref().ok()?.state_after.clone());
            let id = self.base.id(unit);
            // A unit without an address fails by itself.
            if let Some(own) = inspector.known.state_of(unit) {
                let state = after_moves.map_or_else(|| inspector.states().read(&own), Ok);
                states.push((id, state.map_err(|error| state_not_read(id, error))?));
            }
        }
        let states = Vec::from_iter(states.iter().map(|(id, state)| (*id, &**state)));
        first.stages.gate.inspector.refuse_shared_objects(&states)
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
        let project = first.graph.project();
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
                let outputs = first.stages.known().applied_unit(block.to)?.outputs;
                // Its reference is to a node of the other graph.
                second.stages.known().record(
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
                state_after: Some(state.clone()),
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

    fn failed(&self, verb: Verb, error: Diagnostic) -> Report {
        let reason = error.to_string();
        let problems = vec![ShownError::new(error, &self.base.files, &Mask::default())];
        let verdict = Verdict::Failed {
            problems,
            log: None,
            reached: Reached::NoChange,
        };
        self.ended(verb, verdict, reason)
    }

    /// The same end for all, none of which has started.
    fn ended(&self, verb: Verb, verdict: Verdict, reason: String) -> Report {
        let outcome =
            |&node: &NodeId| Outcome::new(self.base, node, verdict.clone(), vec![reason.clone()]);
        Report {
            verb,
            outcomes: self.units.iter().map(outcome).collect(),
            notices: Vec::new(),
            errors: Vec::new(),
            replace: Vec::new(),
            engines: Vec::new(),
            duration: Duration::ZERO,
            interrupted: false,
            secrets: Mask::default(),
        }
    }
}
