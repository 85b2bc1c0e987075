//! One run over a selection, from its first check to its report.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use rayon::prelude::*;

use super::advice::{likely_moves, of_units, unmatched_replacements};
use super::aim::{Baseline, Intent};
use super::driver::Driver;
use super::outcome::{Outcome, Report, Verdict};
use super::start::Run;
use crate::analysis::Node;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::change::{MovedUnits, Supervisor};
use crate::files::Digest;
use crate::graph::NodeId;
use crate::lang::{Flavor, is_config_file};

impl Run<'_> {
    /// Fails only where nothing may start; a node's failure is in the report.
    pub fn execute(&self) -> Result<Report> {
        Ok(self.execute_with(|| self.moves())?.0)
    }

    /// `moves` is called once the selection has passed. Also returns what that gave.
    pub fn execute_with(&self, moves: impl FnOnce() -> MovedUnits) -> Result<(Report, MovedUnits)> {
        let started = Instant::now();
        let control = &self.stages.control;
        let mut notices = [&self.selection.notices[..], &self.options.settling.notices].concat();
        notices.extend(self.check_selection()?);
        let moves = moves();
        let mut outcomes = Driver::drive_all(self, &moves);

        if outcomes.iter().any(|it| {
            it.verdict.shown_plan().is_some_and(|plan| plan.has_changes) || !it.remarks.is_empty()
        }) {
            control.secrets.add_all(self.stages.known().secrets());
        }
        self.add_texts_to_fold(&mut outcomes);
        notices.extend(self.withdraw_inventories(&outcomes));
        notices.extend(self.failures_outside());
        let mut errors = self.stages.gate.inspector.units_out_of_sight();
        errors.extend(self.reshaped_by(&outcomes));
        if outcomes
            .iter()
            .any(|it| matches!(it.verdict, Verdict::Applied(_)))
        {
            errors.extend(self.graph.outdated_local());
        }
        match self.aim.intent {
            Intent::Render => notices.extend(self.stacks_written_late(&outcomes)),
            _ => errors.extend(self.stacks_written_late(&outcomes)),
        }
        notices.extend(control.take_warnings());
        notices.extend(unmatched_replacements(&self.options.replace, &outcomes));
        if self.aim.intent == Intent::Preview(Baseline::Planned) {
            let units = || of_units(self.graph, &outcomes);
            notices.extend(likely_moves(units(), units()));
        }
        notices.extend(self.save());
        let report = Report {
            verb: self.aim.verb,
            outcomes,
            notices,
            errors,
            replace: self.options.replace.clone(),
            engines: self.stages.plans.launcher.engines_used(),
            duration: started.elapsed(),
            interrupted: control.is_stopping(),
            secrets: control.secrets.clone(),
        };
        Ok((report, moves))
    }

    fn add_texts_to_fold(&self, outcomes: &mut [Outcome]) {
        let addresses = |outcome: &Outcome| {
            let plan = outcome.verdict.plan().filter(|plan| plan.has_changes)?;
            Some(Digest::of_value(&Vec::from_iter(
                plan.changes.iter().map(|it| &it.address),
            )))
        };
        let mut counts: HashMap<Digest, usize> = HashMap::new();
        outcomes
            .iter()
            .filter_map(addresses)
            .for_each(|key| *counts.entry(key).or_default() += 1);
        let (loaded, secrets) = (&self.graph.loaded, &self.stages.control.secrets);
        outcomes.par_iter_mut().for_each(|outcome| {
            if addresses(outcome).is_some_and(|key| counts[&key] > 1) {
                let text = outcome.verdict.plan().and_then(|plan| plan.text(loaded));
                outcome.text_to_fold = text.map(|text| secrets.text(&text).into());
            }
        });
    }

    /// No output of a template goes on listing what was destroyed.
    fn withdraw_inventories(&self, outcomes: &[Outcome]) -> Vec<Diagnostic> {
        let destroyed = outcomes
            .iter()
            .filter(|it| matches!(it.verdict, Verdict::Destroyed(_)));
        let destroyed: BTreeSet<NodeId> = destroyed.map(|it| it.node).collect();
        let withdraw = |node: NodeId| {
            let Node::Template(template) = self.graph.node(node) else {
                return None;
            };
            let &unit = self
                .graph
                .unit_needs(node)
                .intersection(&destroyed)
                .next()?;
            self.outputs
                .withdraw_after_destroy(&template.output, self.graph.id(unit))
        };
        let generators = self.graph.generators().filter(|_| !destroyed.is_empty());
        generators
            .filter_map(withdraw)
            .map(Diagnostic::new)
            .collect()
    }

    /// The generators that shape the graph, and have failed without being selected.
    fn failures_outside(&self) -> Vec<Diagnostic> {
        let outside = self
            .graph
            .generators()
            .filter(|node| !self.selection.nodes.contains(node));
        let earlier =
            outside.filter_map(|node| self.options.settling.outcomes.get(self.graph.id(node)));
        let notice = |it: &Outcome| {
            Diagnostic::new(format!(
                "`{}` has failed, so edges may be missing: {}",
                it.id,
                it.reasons.join("; ")
            ))
        };
        earlier
            .filter(|it| it.verdict.is_failure())
            .map(notice)
            .collect()
    }

    /// A template that reads what this run has applied may give the Buildfile other values.
    fn reshaped_by(&self, outcomes: &[Outcome]) -> Option<Diagnostic> {
        if !self.aim.writes_states
            || self.options.is_settling
            || !outcomes
                .iter()
                .any(|it| matches!(it.verdict, Verdict::Built))
        {
            return None;
        }
        let (before, now) = (&self.graph.files, self.graph.files.fresh());
        let mut read = self.graph.outputs_read_by_project().into_iter();
        let (maker, path) = read.find(|(_, path)| before.probe(path) != now.probe(path))?;
        let error = Diagnostic::new(format!(
            "`{}` has changed {path}, which the project reads as it loads",
            self.graph.id(maker)
        ));
        Some(error.hint("run it again, to apply what follows from that"))
    }

    /// Nothing tells beforehand that a task which fills a directory writes stacks there.
    fn stacks_written_late(&self, outcomes: &[Outcome]) -> Option<Diagnostic> {
        let graph = self.graph;
        let is_unknown = |dir: &ProjectPath| {
            graph.project().candidates.iter().all(|it| it.dir != *dir)
                && !self.outputs.is_ignored(dir)
        };
        let built = outcomes
            .iter()
            .filter(|it| matches!(it.verdict, Verdict::Built) && !self.options.is_settling);
        for outcome in built {
            let Node::Task(task) = graph.node(outcome.node) else {
                continue;
            };
            let written = self.outputs.under_globs_of(task);
            let mut code = written
                .iter()
                .filter(|path| is_config_file(path.name(), Flavor::Tofu));
            if let Some(path) = code.find(|path| is_unknown(&path.parent())) {
                let error = Diagnostic::new(format!(
                    "`{}` has written {path}, and this run has left out any stack there",
                    task.id
                ));
                return Some(error.hint("run it again; with a glob such as `DIR/**/*.tf` among its `outputs`, the task runs before stacks are looked for"));
            }
        }
        None
    }

    /// Saves what was learned, and returns the warnings of that.
    fn save(&self) -> Vec<Diagnostic> {
        let books = &self.stages.gate.books;
        books.history.save();
        self.outputs.save();
        let mut warnings = Vec::from_iter(books.record().save().err());
        self.builder.reader.save();
        self.builder.analyzer.save();
        warnings.extend(self.graph.cache().finish().into_iter().map(Diagnostic::new));
        warnings
    }
}
