//! Takes a run's nodes in order, each to its outcome.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use super::aim::Intent;
use super::finished::Finished;
use super::generators::jobs::Jobs;
use super::order::{held_back_by, order_of_destroying};
use super::outcome::{Outcome, Verdict};
use super::start::Run;
use crate::analysis::Node;
use crate::base::Result;
use crate::change::{Consent, Identity, Moved, MovedUnits, Reviewed, Supervisor};
use crate::graph::{Dag, Lanes, NodeId, schedule};
use crate::plan::{Demand, Reached, Stop, Unit};
use crate::project::Task;
use crate::run::steps::dispatch::passing_error;
use crate::run::steps::stages::{Assignment, Looked};
use crate::state::{BackendKind, Located};

/// How many checks wait for a network at once.
const REMOTE_LOOKUPS: usize = 32;

pub struct Driver<'a> {
    run: &'a Run<'a>,
    moves: &'a MovedUnits,
    outcomes: Vec<OnceLock<Outcome>>,
    /// Whether this run has applied each node, or anything upstream of it.
    is_stirred: Vec<AtomicBool>,
}

/// What a node's look hands to the lane in which at most `-j` run.
enum Work<'a> {
    Unit(Box<(Unit<'a>, Result<Looked, Stop>)>),
    Task(&'a Task),
}

impl<'a> Driver<'a> {
    /// Gives the outcomes in their order: first what stays, upstream first; then what is destroyed,
    /// readers first.
    pub fn drive_all(run: &'a Run<'a>, moves: &'a MovedUnits) -> Vec<Outcome> {
        let outcomes = run.graph.nodes().map(|_| OnceLock::new()).collect();
        let mut driver = Driver {
            run,
            moves,
            outcomes,
            is_stirred: run.graph.nodes().map(|_| AtomicBool::new(false)).collect(),
        };
        let order = driver.drive_selection();
        order
            .into_iter()
            .filter_map(|node| driver.outcomes[node].take())
            .collect()
    }

    fn drive_selection(&self) -> Vec<NodeId> {
        let Run {
            graph,
            selection,
            aim,
            stages,
            ..
        } = self.run;
        let dag = &graph.dag;
        let (leaving, mut staying): (BTreeSet<NodeId>, BTreeSet<NodeId>) = selection
            .nodes
            .iter()
            .partition(|&&node| stages.known().is_leaving(node));
        if leaving.is_empty() {
            self.drive(dag, &staying);
            return dag.order();
        }
        // Their readers get what is applied.
        for &unit in &leaving {
            stages.known().record(unit, None);
        }
        if aim.destroys_all {
            // Units read their generated files also when they are destroyed.
            staying = &staying & &dag.with_dependencies(&leaving);
        }
        self.drive(dag, &staying);
        let mut order = dag.order();
        order.retain(|node| staying.contains(node));

        if aim.writes_states
            && let Some(id) = self.unsettled_among(&staying)
        {
            let reason = format!("nothing is destroyed while {id} is not applied");
            for &unit in &leaving {
                self.record(
                    unit,
                    Finished::new(Verdict::Skipped, vec![reason.clone()]),
                    Vec::new(),
                    Instant::now(),
                );
            }
            order.extend(leaving);
        } else {
            let (backwards, rounds) = order_of_destroying(graph, &stages.gate.books.past, &leaving);
            for round in rounds {
                self.drive(&backwards, &round);
            }
            order.extend(backwards.order());
        }
        order
    }

    /// A unit that an apply has left as it was. Its applied code may read any unit, and a fresh
    /// clone cannot tell which.
    fn unsettled_among(&self, nodes: &BTreeSet<NodeId>) -> Option<&str> {
        let graph = self.run.graph;
        let is_unsettled = |&&node: &&NodeId| {
            let is_done = self.outcomes[node]
                .get()
                .is_some_and(|it| it.verdict.is_settled());
            graph.is_unit(node)
                && !is_done
                && graph.summary(node).state.located != Located::NeedsWorkspace
        };
        nodes.iter().find(is_unsettled).map(|&node| graph.id(node))
    }

    fn drive(&self, dag: &Dag, nodes: &BTreeSet<NodeId>) {
        let Run {
            builder,
            graph,
            options,
            aim,
            stages,
            ..
        } = self.run;
        let control = &stages.control;
        if aim.writes_states {
            for &node in nodes {
                let awaited = dag.before(node).filter(|need| nodes.contains(need));
                control
                    .observer
                    .waits(graph.id(node), awaited.map(|need| graph.id(need)).collect());
            }
        }
        let is_far = |&node: &NodeId| {
            graph.is_unit(node) && graph.summary(node).state.backend.kind != BackendKind::Local
        };
        let waits = graph.cache().is_shared() || nodes.iter().any(is_far);
        let asks = aim.writes_states && matches!(options.consent, Consent::Ask);
        let lanes = Lanes {
            lookups: if waits {
                REMOTE_LOOKUPS
            } else {
                rayon::current_num_threads()
            },
            jobs: if asks { 1 } else { options.jobs },
            // Their engines then run while the others are checked.
            checked_first: dag.with_dependencies(&graph.likely_edited()),
        };
        let early = &stages.lookout.early;
        let saving = std::sync::Once::new();
        std::thread::scope(|scope| {
            for _ in 0..early.askers() {
                // Without the thread, each unit asks for itself.
                let ask = || early.ask(stages.gate.inspector.states(), || control.is_stopping());
                let _ = std::thread::Builder::new().spawn_scoped(scope, ask);
            }
            let work = |node, work| {
                // The analysis is written while the first engine runs, so that the end need not wait
                // for it.
                saving.call_once(|| drop(scope.spawn(|| builder.analyzer.save())));
                self.work_on(dag, node, work);
            };
            schedule(dag, nodes, &lanes, |node| self.look_at(dag, node), work);
        });
    }

    fn look_at(&self, dag: &Dag, node: NodeId) -> Option<Work<'a>> {
        let _span = tracing::debug_span!("look", node = self.run.graph.id(node)).entered();
        let started = Instant::now();
        if self.end_if_held_back(dag, node) {
            return None;
        }
        match self.run.graph.node(node) {
            Node::Unit(_) => {
                let unit = self.run.unit(node);
                match self.run.stages.look(&unit, &self.assignment(node)) {
                    Ok(Looked::Done(finished)) => self.end_unit(&unit, Ok(*finished), started),
                    Err(stop) if passing_error(&unit, &stop, 1).is_none() => {
                        self.end_unit(&unit, Err(stop), started)
                    }
                    // The pause before another try must not hold up other looks.
                    looked => return Some(Work::Unit(Box::new((unit, looked)))),
                }
            }
            Node::Template(template) => self.end_job(
                node,
                self.jobs(node).write_template(node, template),
                started,
            ),
            Node::Task(task) => match self.jobs(node).reuse_task(node, task).transpose() {
                Some(result) => self.end_job(node, result, started),
                None => return Some(Work::Task(task)),
            },
        }
        None
    }

    fn work_on(&self, dag: &Dag, node: NodeId, work: Work) {
        let _span = tracing::debug_span!("work", node = self.run.graph.id(node)).entered();
        let stages = &self.run.stages;
        let started = Instant::now();
        if self.end_if_held_back(dag, node) {
            return;
        }
        match work {
            Work::Unit(work) => {
                let (unit, looked) = *work;
                self.end_unit(
                    &unit,
                    stages.work(&unit, &self.assignment(node), looked),
                    started,
                );
            }
            Work::Task(task) => {
                stages.lookout.early.void();
                self.end_job(node, self.jobs(node).run_task(node, task), started);
            }
        }
    }

    fn assignment(&self, node: NodeId) -> Assignment<'a> {
        let Run {
            options,
            selection,
            aim,
            ..
        } = self.run;
        Assignment {
            intent: aim.intent,
            demand: Demand {
                refresh: aim.demand.refresh
                    || aim.intent == Intent::Apply && !self.may_be_spared(node),
                needs_json: options.json_of == Some(node),
                ..aim.demand
            },
            quick_after: options.quick_after,
            moved: self.moved(node),
            selection,
        }
    }

    /// Whether a cached plan without changes may keep a unit out of an apply. What was just applied
    /// upstream may have changed what its data sources find.
    fn may_be_spared(&self, node: NodeId) -> bool {
        let Run { graph, options, .. } = self.run;
        let reviewed = options
            .consent
            .report()
            .and_then(|report| report.get(graph.id(node)));
        options.skip_clean
            && !self.follows_an_apply(node)
            && !reviewed.is_some_and(Reviewed::is_pending)
    }

    fn follows_an_apply(&self, node: NodeId) -> bool {
        self.run
            .graph
            .dag
            .before(node)
            .any(|need| self.is_stirred[need].load(SeqCst))
    }

    fn moved(&self, node: NodeId) -> Option<&'a Moved> {
        self.moves.get(&node)?.as_ref().ok()
    }

    fn jobs(&self, node: NodeId) -> Jobs<'a> {
        let Run {
            builder,
            graph,
            options,
            aim,
            stages,
            outputs,
            ..
        } = self.run;
        Jobs {
            known: stages.known(),
            graph,
            history: &stages.plans.history,
            outputs,
            runs: &builder.task_runs,
            narrator: stages.hooks.narrator,
            intent: aim.intent,
            runs_again: options.refresh && self.settled(node).is_none(),
            is_watching: options.is_watching,
        }
    }

    /// How a generator ended that ran before the graph was loaded for the last time.
    fn settled(&self, node: NodeId) -> Option<&'a Outcome> {
        self.run
            .options
            .settling
            .outcomes
            .get(self.run.graph.id(node))
    }

    /// Says whether the node must not start, and has therefore ended.
    fn end_if_held_back(&self, dag: &Dag, node: NodeId) -> bool {
        let Some(finished) = self.held_back(dag, node) else {
            return false;
        };
        // Its state may have been moved all the same.
        let notes = self.moved(node).map(Moved::notes).unwrap_or_default();
        self.record(node, finished, notes, Instant::now());
        true
    }

    fn held_back(&self, dag: &Dag, node: NodeId) -> Option<Finished> {
        let Run {
            graph, aim, stages, ..
        } = self.run;
        let skipped = |reason: String| Finished::new(Verdict::Skipped, vec![reason]);
        if stages.control.is_stopping() {
            return Some(skipped("interrupted".into()));
        }
        if let Some(earlier) = self.settled(node).filter(|it| it.verdict.is_failure()) {
            return Some(Finished::new(
                earlier.verdict.clone(),
                earlier.reasons.clone(),
            ));
        }
        if let Some(Err(error)) = self.moves.get(&node) {
            let record = &stages.known().binder.past.record;
            let reached = match record.look(graph.id(node), |unit| unit.move_partners.is_empty()) {
                true => Reached::NoChange,
                false => Reached::PartOfApply,
            };
            return Some(self.stopped_job(Stop::FailedAt(reached, error.clone().into())));
        }
        if let Err(stop) = Stop::on_errors(graph.findings(node).iter().map(|it| &it.diagnostic)) {
            return Some(self.stopped_job(stop));
        }
        if self.follows_an_apply(node)
            && let Some(error) = graph.outdated_local()
        {
            return Some(self.stopped_job(error.into()));
        }
        let makers = graph
            .edges(node)
            .iter()
            .map(|edge| edge.to)
            .filter(|&need| !graph.is_unit(need));
        let ended: Vec<&Outcome> = dag
            .before(node)
            .chain(makers)
            // No test needs another's pass.
            .filter(|&need| aim.intent != Intent::Test || !graph.is_unit(need))
            .filter_map(|need| self.outcomes[need].get())
            .collect();
        match held_back_by(graph, &ended, aim.intent.plans()) {
            Some(blocked) if blocked.verdict.is_failure() => Some(blocked),
            waiting => stages
                .control
                .reason_not_to_start()
                .map(skipped)
                .or(waiting),
        }
    }

    fn stopped_job(&self, stop: Stop) -> Finished {
        Finished::stopped(
            stop,
            false,
            &self.run.graph.files,
            self.run.stages.gate.ambient_secrets(),
        )
    }

    fn end_job(&self, node: NodeId, result: Result<Finished, Stop>, started: Instant) {
        let mut finished = result.unwrap_or_else(|stop| self.stopped_job(stop));
        let mut notes = [
            self.run.graph.job(node).notes.clone(),
            std::mem::take(&mut finished.notes),
        ]
        .concat();
        if let (Verdict::UpToDate, Some(earlier)) = (&finished.verdict, self.settled(node)) {
            finished = Finished::new(earlier.verdict.clone(), earlier.reasons.clone());
            notes = earlier.notes.clone();
        }
        self.record(node, finished, notes, started);
    }

    fn end_unit(&self, unit: &Unit, result: Result<Finished, Stop>, started: Instant) {
        let Run {
            graph, aim, stages, ..
        } = self.run;
        let mut finished = result.unwrap_or_else(|stop| {
            if matches!(
                stop,
                Stop::Failed(_) | Stop::FailedAt(Reached::Denial(_), _)
            ) {
                stages.learn_secrets(unit);
            }
            let summary = graph.summary(unit.node);
            for note in &summary.health.notes {
                unit.note(note);
            }
            Finished {
                identity: Some(Identity::of(summary)),
                ..Finished::stopped(stop, aim.writes_states, &graph.files, &unit.mask)
            }
        });
        if let Some(moved) = self.moved(unit.node) {
            moved.notes().into_iter().for_each(|note| unit.note(note));
            finished.verdict = finished.verdict.with_moves(moved);
        }
        let masked = |texts: Vec<String>| texts.iter().map(|text| unit.mask.text(text)).collect();
        finished.reasons = masked(finished.reasons);
        if finished.verdict.shown_plan().is_some() {
            finished.remarks = unit.take_remarks();
        }
        stages.control.secrets.absorb(&unit.mask);
        self.record(unit.node, finished, masked(unit.take_notes()), started);
    }

    fn record(&self, node: NodeId, finished: Finished, notes: Vec<String>, started: Instant) {
        let Run {
            graph, aim, stages, ..
        } = self.run;
        let id = graph.id(node);
        let has_plan = matches!(
            finished.verdict,
            Verdict::Planned(_) | Verdict::Cached(_) | Verdict::Unchanged(Some(_))
        );
        if !has_plan && aim.intent.plans() && graph.is_unit(node) {
            stages.plans.history.outdate(id);
        }
        if finished.verdict.is_failure() {
            stages.control.note_failure(id);
        }
        if aim.writes_states {
            let is_applied = matches!(finished.verdict, Verdict::Applied(_));
            self.is_stirred[node].store(is_applied || self.follows_an_apply(node), SeqCst);
        }
        let outcome = Outcome {
            notes,
            moves: self
                .moved(node)
                .map(|it| it.steps.clone())
                .unwrap_or_default(),
            duration: started.elapsed(),
            identity: finished.identity,
            is_new: finished.is_new,
            parts: finished.parts,
            remarks: finished.remarks,
            ..Outcome::new(graph, node, finished.verdict, finished.reasons)
        };
        tracing::debug!(node = id, status = outcome.verdict.name(), took = ?outcome.duration, "ended");
        stages.control.observer.finished(&outcome);
        stages.known().record(node, finished.outputs);
        self.outcomes[node].get_or_init(|| outcome);
    }
}
