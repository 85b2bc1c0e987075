//! One run over a selection: the order of the nodes, and what one node's end means for the next.

use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::binding::identity;
use super::check::{Checked, Pending, check};
use super::context::{RunContext, UnitContext};
use super::finished::Finished;
use super::known_outputs::KnownOutputs;
use super::states::EarlyStates;
use super::stop::Stop;
use super::work::work;
use super::{
    Builder, Consent, Mode, Observer, Options, Outcome, Reached, Report, ShownError, Verdict,
    advice, change, guards, jobs, moves,
};
use crate::analysis::{Graph, Node};
use crate::base::{Diagnostic, Result};
use crate::engine::Failure;
use crate::graph::{Dag, Lanes, NodeId, schedule};
use crate::secrets::Mask;
use crate::select::Selection;
use crate::state::{BackendKind, Located};

/// How many checks wait for a network at once.
const REMOTE_LOOKUPS: usize = 32;

pub struct Run<'a> {
    pub(super) context: RunContext<'a>,
    pub(super) known: KnownOutputs,
    outcomes: Vec<OnceLock<Outcome>>,
}

/// What a node's check hands to the lane in which at most `-j` run.
enum Work<'a> {
    Unit(Box<UnitContext<'a>>, Result<Pending<'a>, Stop>),
    Task,
}

impl<'a> Run<'a> {
    /// A run that plans needs the [`Builder::lock`] for its mode.
    pub fn new(
        builder: &'a Builder,
        graph: &'a Graph,
        options: &'a Options,
        observer: &'a dyn Observer,
    ) -> Run<'a> {
        let context = RunContext::new(builder, graph, options, observer);
        Run {
            known: KnownOutputs::new(&context),
            outcomes: graph.nodes().map(|_| OnceLock::new()).collect(),
            context,
        }
    }

    /// Fails only where nothing may start; a node's failure is in the report.
    pub fn execute(&mut self, selection: &Selection) -> Result<Report> {
        let started = Instant::now();
        let mode = self.context.options.mode;
        let mut notices = selection.notices.clone();
        notices.extend(self.begin(selection)?);
        let order = self.drive_all();
        let outcomes: Vec<Outcome> = order
            .into_iter()
            .filter_map(|node| self.outcomes[node].take())
            .collect();
        let shows_plans = outcomes
            .iter()
            .any(|it| it.verdict.plan().is_some_and(|plan| plan.has_changes));
        if shows_plans {
            self.context.secrets.add_all(self.known.secrets());
        }
        notices.extend(self.context.take_warnings());
        notices.extend(advice::on_plans(&self.context, &outcomes));
        notices.extend(self.save());
        Ok(Report {
            mode,
            outcomes,
            notices,
            engines: self.context.engines_used(),
            duration: started.elapsed(),
            interrupted: self.context.is_stopping(),
            secrets: self.context.secrets.clone(),
        })
    }

    /// Checks the selection as a whole, and previews or carries out its `moved` blocks.
    pub(super) fn begin(&mut self, selection: &Selection) -> Result<Vec<Diagnostic>> {
        self.context.selection = selection.clone();
        self.context.early_states = EarlyStates::of(&self.context);
        let run = &self.context;
        let mut units = selection.nodes.clone();
        units.retain(|&node| run.graph.is_unit(node));
        let notices = guards::check_selection(run, &self.known, &units)?;
        if !run.graph.project().moves.is_empty() && !run.options.destroys_all() {
            // What is read on the way is from before the moves, so it is not kept.
            let known = KnownOutputs::new(run);
            self.context.moves = match run.options.mode {
                Mode::Apply => change::move_all(run, &known, &units),
                Mode::Build | Mode::Drift | Mode::Explain => moves::preview(run, &known, &units),
                _ => return Ok(notices),
            };
        }
        Ok(notices)
    }

    /// Takes first what stays, upstream first; then what is destroyed, readers first. Returns the
    /// order.
    pub(super) fn drive_all(&self) -> Vec<NodeId> {
        let run = &self.context;
        let dag = &run.graph.dag;
        let nodes = run.selection.nodes.iter();
        let (doomed, mut lasting): (BTreeSet<NodeId>, BTreeSet<NodeId>) =
            nodes.partition(|&&node| run.destroys(node));
        if doomed.is_empty() {
            self.drive(dag, &lasting);
            return dag.order();
        }
        // Their readers get what is applied.
        for &unit in &doomed {
            self.known.record(unit, None);
        }
        if run.options.destroys_all() {
            // Units read their generated files also when they are destroyed.
            lasting = &lasting & &dag.with_dependencies(&doomed);
        }
        self.drive(dag, &lasting);
        let mut order = dag.order();
        order.retain(|node| lasting.contains(node));
        match self.unsettled_among(&lasting) {
            Some(id) => {
                let reason = format!("nothing is destroyed while {id} is not applied");
                for &unit in &doomed {
                    let finished = Finished::new(Verdict::Skipped, vec![reason.clone()]);
                    self.record(unit, finished, Vec::new(), Instant::now());
                }
                order.extend(doomed);
            }
            None => order.extend(self.drive_backwards(&doomed)),
        }
        order
    }

    /// A unit that an apply has left as it was. Its applied code may read any unit, and a fresh
    /// clone cannot tell which.
    fn unsettled_among(&self, nodes: &BTreeSet<NodeId>) -> Option<&str> {
        let run = &self.context;
        let graph = run.graph;
        let is_unsettled = |&&node: &&NodeId| {
            let is_done = self
                .outcome_of(node)
                .is_some_and(|it| it.verdict.is_settled());
            graph.is_unit(node)
                && !is_done
                && graph.summary(node).state.located != Located::NeedsWorkspace
        };
        let found = nodes
            .iter()
            .find(is_unsettled)
            .filter(|_| run.options.mode.changes_states());
        found.map(|&node| graph.id(node))
    }

    /// Saves what was learned, and returns the warnings of that.
    fn save(&self) -> Vec<Diagnostic> {
        let run = &self.context;
        run.history.save();
        let mut warnings = Vec::from_iter(run.memory.save().err());
        run.builder.reader.save();
        run.builder.analyzer.save();
        warnings.extend(run.cache().finish().into_iter().map(Diagnostic::new));
        warnings
    }

    /// Takes each unit after its present and former readers, and returns the order. A unit whose
    /// edges are unknown may read any other, so it goes first.
    fn drive_backwards(&self, units: &BTreeSet<NodeId>) -> Vec<NodeId> {
        let graph = self.context.graph;
        let needs: Vec<Vec<NodeId>> = graph
            .nodes()
            .map(|node| self.needs_among(node, units))
            .collect();
        let forwards = Dag::new(&needs);
        let backwards = forwards.reversed();
        let doubtful = units
            .iter()
            .copied()
            .filter(|&unit| graph.has_unknown_edges(unit));
        let first = forwards.with_dependents(&doubtful.collect());
        self.drive(&backwards, &first);
        self.drive(&backwards, &(units - &first));
        backwards.order()
    }

    /// What one of `units` needs of them, also through nodes that are not among them.
    fn needs_among(&self, node: NodeId, units: &BTreeSet<NodeId>) -> Vec<NodeId> {
        if !units.contains(&node) {
            return Vec::new();
        }
        let graph = self.context.graph;
        let former = self.context.memory.get(graph.id(node)).reads;
        let mut seen: BTreeSet<NodeId> = former
            .iter()
            .filter_map(|id| graph.project().position(id))
            .collect();
        let mut open = vec![node];
        while let Some(next) = open.pop() {
            let needs = graph.needs(next).into_iter();
            open.extend(needs.filter(|&need| seen.insert(need) && !units.contains(&need)));
        }
        Vec::from_iter(&seen & units)
    }

    fn drive(&self, dag: &Dag, nodes: &BTreeSet<NodeId>) {
        let run = &self.context;
        let graph = run.graph;
        if run.options.mode.changes_states() {
            for &node in nodes {
                let awaited = dag.before(node).filter(|need| nodes.contains(need));
                run.observer
                    .waits(graph.id(node), awaited.map(|need| graph.id(need)).collect());
            }
        }
        let is_far = |&node: &NodeId| {
            graph.is_unit(node) && graph.summary(node).state.backend.kind != BackendKind::Local
        };
        let waits = run.cache().is_shared() || nodes.iter().any(is_far);
        let lookups = if waits {
            REMOTE_LOOKUPS
        } else {
            rayon::current_num_threads()
        };
        let asks = run.options.mode.changes_states() && matches!(run.options.consent, Consent::Ask);
        let jobs = if asks { 1 } else { run.options.jobs };
        let saving = std::sync::Once::new();
        std::thread::scope(|scope| {
            for _ in 0..run.early_states.askers() {
                // Without the thread, each unit asks for itself.
                let asker = std::thread::Builder::new();
                let _ = asker.spawn_scoped(scope, || run.early_states.ask(run));
            }
            let work = |node, work| {
                // The analysis is written while the first engine runs, so that the end need not wait
                // for it.
                saving.call_once(|| drop(scope.spawn(|| run.builder.analyzer.save())));
                self.work_on(dag, node, work);
            };
            let lanes = Lanes {
                lookups,
                jobs,
                // Their engines then run while the others are checked.
                checked_first: dag.with_dependencies(&graph.likely_edited()),
            };
            schedule(dag, nodes, &lanes, |node| self.check_node(dag, node), work);
        });
    }

    fn check_node(&self, dag: &Dag, node: NodeId) -> Option<Work<'_>> {
        let run = &self.context;
        let started = Instant::now();
        if let Some(finished) = self.held_back(dag, node) {
            self.record(node, finished, self.moves_done(node), started);
            return None;
        }
        let result = match run.graph.node(node) {
            Node::Unit(_) => return self.check_unit(UnitContext::new(run, node), started),
            Node::Template(template) => jobs::write_template(run, &self.known, node, template),
            Node::Task(task) => match jobs::reuse_task(run, node, task).transpose() {
                Some(result) => result,
                None => return Some(Work::Task),
            },
        };
        self.end_job(node, result, started);
        None
    }

    fn check_unit<'r>(&'r self, unit: UnitContext<'r>, started: Instant) -> Option<Work<'r>> {
        let result = match check(&unit, &self.known) {
            Ok(Checked::Done(finished)) => Ok(*finished),
            Ok(Checked::Pending(pending)) => return Some(Work::Unit(Box::new(unit), Ok(pending))),
            // The pause before another try must not hold up other checks.
            Err(stop) if passing_error(&unit, &stop, 1).is_some() => {
                return Some(Work::Unit(Box::new(unit), Err(stop)));
            }
            Err(stop) => Err(stop),
        };
        self.end_unit(&unit, result, started);
        None
    }

    fn work_on(&self, dag: &Dag, node: NodeId, pending: Work) {
        let run = &self.context;
        let started = Instant::now();
        if let Some(finished) = self.held_back(dag, node) {
            return self.record(node, finished, self.moves_done(node), started);
        }
        let (unit, checked) = match (pending, run.graph.node(node)) {
            (Work::Unit(unit, checked), _) => (unit, checked),
            (Work::Task, Node::Task(task)) => {
                run.early_states.void();
                return self.end_job(node, jobs::run_task(run, task), started);
            }
            (Work::Task, _) => unreachable!("only a task's check gives this"),
        };
        let mut result = checked.and_then(|pending| work(&unit, &self.known, pending));
        // Each try starts from nothing, so an apply is planned and agreed to again.
        for tries in 1.. {
            let Some(error) = result
                .as_ref()
                .err()
                .and_then(|stop| passing_error(&unit, stop, tries))
            else {
                break;
            };
            self.learn_secrets(&unit);
            unit.note(format!("tried again after: {error}"));
            pause(&unit, Duration::from_secs(1 << (tries - 1).min(5)));
            result = check(&unit, &self.known).and_then(|checked| match checked {
                Checked::Done(finished) => Ok(*finished),
                Checked::Pending(pending) => work(&unit, &self.known, pending),
            });
        }
        self.end_unit(&unit, result, started);
    }

    /// A unit that does not start may have had its state moved all the same.
    fn moves_done(&self, node: NodeId) -> Vec<String> {
        let moved = self
            .context
            .moves
            .get(&node)
            .and_then(|it| it.as_ref().ok());
        moved.map(|it| it.notes.clone()).unwrap_or_default()
    }

    fn end_job(&self, node: NodeId, result: Result<Finished, Stop>, started: Instant) {
        let run = &self.context;
        let finished = result.unwrap_or_else(|stop| stopped(run, stop, run.ambient_secrets()));
        self.record(node, finished, Vec::new(), started);
    }

    fn end_unit(&self, unit: &UnitContext, result: Result<Finished, Stop>, started: Instant) {
        let run = &self.context;
        let mut finished = result.unwrap_or_else(|stop| {
            if matches!(stop, Stop::Failed(_)) {
                self.learn_secrets(unit);
            }
            let summary = run.graph.summary(unit.node);
            for note in &summary.health.notes {
                unit.note(note);
            }
            Finished {
                identity: Some(identity(summary)),
                ..stopped(run, stop, &unit.mask)
            }
        });
        if let Ok(Some(moved)) = unit.moved() {
            moved.notes.iter().for_each(|note| unit.note(note));
            finished.verdict = moved.shown_in(finished.verdict);
        }
        let masked = |texts: Vec<String>| texts.iter().map(|text| unit.mask.text(text)).collect();
        finished.reasons = masked(finished.reasons);
        run.secrets.absorb(&unit.mask);
        self.record(unit.node, finished, masked(unit.take_notes()), started);
    }

    fn record(&self, node: NodeId, finished: Finished, notes: Vec<String>, started: Instant) {
        let run = &self.context;
        let id = run.graph.id(node);
        let has_plan = matches!(
            finished.verdict,
            Verdict::Planned(_) | Verdict::Cached(_) | Verdict::Unchanged(Some(_))
        );
        if !has_plan && run.options.mode.plans() && run.graph.is_unit(node) {
            run.history.update(id, |last| last.is_current = false);
        }
        if finished.verdict.is_failure() {
            run.note_failure(id);
        }
        let outcome = Outcome {
            node,
            id: id.to_owned(),
            verdict: finished.verdict,
            reasons: finished.reasons,
            notes,
            duration: started.elapsed(),
            identity: finished.identity,
            is_new: finished.is_new,
            parts: finished.parts,
        };
        run.observer.finished(&outcome);
        self.known.record(node, finished.outputs);
        self.outcomes[node].get_or_init(|| outcome);
    }

    pub(super) fn outcome_of(&self, node: NodeId) -> Option<&Outcome> {
        self.outcomes[node].get()
    }

    /// The end of a node that must not start.
    fn held_back(&self, dag: &Dag, node: NodeId) -> Option<Finished> {
        let run = &self.context;
        let graph = run.graph;
        let end = |verdict, reason: String| Some(Finished::new(verdict, vec![reason]));
        if run.is_stopping() {
            return end(Verdict::Skipped, "interrupted".into());
        }
        if let Some(Err(error)) = run.moves.get(&node) {
            return Some(stopped(run, error.clone().into(), run.ambient_secrets()));
        }
        if let Err(stop) = Stop::on_errors(graph.findings(node).iter().map(|it| &it.diagnostic)) {
            return Some(stopped(run, stop, run.ambient_secrets()));
        }
        let makers = graph
            .edges(node)
            .iter()
            .map(|edge| edge.to)
            .filter(|&need| !graph.is_unit(need));
        let ended: Vec<&Outcome> = dag
            .before(node)
            .chain(makers)
            .filter_map(|need| self.outcome_of(need))
            .collect();
        if let Some(failed) = ended.iter().find(|need| need.verdict.is_failure()) {
            let what = if matches!(failed.verdict, Verdict::Blocked) {
                "is blocked"
            } else {
                "failed"
            };
            return end(Verdict::Blocked, format!("{} {what}", failed.id));
        }
        if let Some(reason) = run.reason_not_to_start() {
            return end(Verdict::Skipped, reason);
        }
        // Where nothing is planned, a reader gets what is applied.
        let matters = |need: &&&Outcome| run.options.mode.plans() || !graph.is_unit(need.node);
        ended
            .iter()
            .filter(matters)
            .find_map(|need| match need.verdict {
                Verdict::Deferred => end(
                    Verdict::Deferred,
                    format!("waits for {}, which is deferred", need.id),
                ),
                Verdict::Skipped => end(
                    Verdict::Skipped,
                    format!("needs {}, which is skipped", need.id),
                ),
                _ => None,
            })
    }
}

pub(super) fn stopped(run: &RunContext, stop: Stop, mask: &Mask) -> Finished {
    let (reached, failure) = match stop {
        Stop::Deferred(reason) => {
            return Finished::new(Verdict::Deferred, vec![mask.text(&reason)]);
        }
        Stop::Skipped(reason) => return Finished::new(Verdict::Skipped, vec![mask.text(&reason)]),
        Stop::Failed(failure) => (Reached::NoChange, failure),
        Stop::FailedAt(reached, failure) => (reached, failure),
    };
    let Failure { errors, log, .. } = failure;
    let problems: Vec<ShownError> = errors
        .into_iter()
        .map(|error| ShownError::new(error, &run.graph.files, mask))
        .collect();
    let reasons = problems
        .iter()
        .map(|problem| problem.diagnostic.to_string())
        .collect();
    Finished::new(
        Verdict::Failed {
            problems,
            log,
            reached,
        },
        reasons,
    )
}

/// The error for which the unit's `retry` asks for another try, after this many.
fn passing_error(unit: &UnitContext, stop: &Stop, tries: u32) -> Option<String> {
    let (Stop::Failed(failure) | Stop::FailedAt(Reached::PartOfApply, failure)) = stop else {
        return None;
    };
    let retry = unit.spec.settings.retry.as_ref()?;
    // A state that could not be saved must be pushed by hand before anything is planned again.
    let has_lost_state = failure.mentions(&[
        "could not be saved",
        "failed to persist state",
        "failed to save state",
    ]);
    if tries >= retry.attempts || has_lost_state || unit.cancel.is_requested() {
        return None;
    }
    let matches = |text: &str| retry.on.iter().any(|pattern| pattern.is_match(text));
    let is_passing = |error: &&Diagnostic| {
        matches(&error.message)
            || matches(&error.as_engine_prints())
            || error.detail.as_deref().is_some_and(matches)
    };
    Some(failure.errors.iter().find(is_passing)?.message.clone())
}

fn pause(unit: &UnitContext, length: Duration) {
    let started = Instant::now();
    while started.elapsed() < length && !unit.cancel.is_requested() {
        std::thread::sleep(Duration::from_millis(20));
    }
}
