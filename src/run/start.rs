//! Puts a run together: each stage gets the services that it needs, and no others.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::aim::{Aim, Intent};
use super::builder::Builder;
use super::control::Control;
use super::generators::outputs::Outputs;
use super::options::Options;
use super::outcome::Observer;
use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::cache::Kept;
use crate::change::{
    Bookkeeper, Gate, Inspector, MovedUnits, check_review, move_all, preview_moves,
};
use crate::engine::EnginePool;
use crate::graph::NodeId;
use crate::past::{Past, Record};
use crate::plan::{
    Binder, Goal, History, Hooks, KnownOutputs, Launcher, Lookout, Plans, Unit, states_to_ask_early,
};
use crate::run::steps::stages::Stages;
use crate::select::Selection;
use crate::state::{Access, EarlyStates, States};

pub struct Run<'a> {
    pub builder: &'a Builder<'a>,
    pub graph: &'a Graph<'a>,
    pub options: &'a Options,
    pub selection: &'a Selection,
    pub aim: Aim,
    pub stages: Stages<'a>,
    pub outputs: Outputs<'a>,
}

/// Which project a run's graph shows.
pub enum Epoch {
    Present,
    /// That of an earlier commit, whose removed units are to be destroyed. Its `moved` blocks do not
    /// count, and nor do these readers, whose present code is applied.
    Base {
        cleared: BTreeSet<NodeId>,
        /// The present project's.
        shared: Option<Kept>,
    },
}

impl<'a> Run<'a> {
    /// A run needs the [`Builder::lock`] that its [`Aim`] names.
    pub fn new(
        builder: &'a Builder<'a>,
        graph: &'a Graph<'a>,
        options: &'a Options,
        selection: &'a Selection,
        observer: &'a dyn Observer,
    ) -> Result<Run<'a>> {
        Run::in_epoch(builder, graph, options, selection, observer, Epoch::Present)
    }

    pub fn in_epoch(
        builder: &'a Builder<'a>,
        graph: &'a Graph<'a>,
        options: &'a Options,
        selection: &'a Selection,
        observer: &'a dyn Observer,
        epoch: Epoch,
    ) -> Result<Run<'a>> {
        let aim = Aim::of(options);
        let workdir = graph.workdir();
        let shared = match &epoch {
            Epoch::Present => graph.cache().kept(),
            Epoch::Base { shared, .. } => shared.clone(),
        };
        let (history, record) =
            rayon::join(|| History::open(workdir), || Record::open(workdir, shared));
        let history = Arc::new(history?);
        let (past, moves, cleared) = match epoch {
            Epoch::Present => (
                Past::of(graph, record?.into(), selection.past.clone()),
                &graph.project().moves[..],
                BTreeSet::new(),
            ),
            Epoch::Base { cleared, .. } => (Past::of_record(record?.into()), &[][..], cleared),
        };
        let past = Arc::new(past);
        // Before removed units are destroyed, the present project has answered for these.
        let unreadable = if graph.loaded.past {
            &[][..]
        } else {
            &graph.project().unreadable[..]
        };

        let pool = Arc::new(EnginePool::new(
            &builder.installer,
            options.jobs,
            options.timeout,
            options.upgrade,
            (!options.verify).then_some(&builder.schemas),
        ));
        let launcher = Arc::new(Launcher::new(graph, &builder.engines, pool.clone()));
        let access = Access {
            owners: launcher.clone(),
            pool,
            files: &graph.files,
            workdir,
            hash: graph.hash(),
            cancel: graph.cancel(),
        };
        let binder = Binder {
            graph,
            states: Arc::new(States::new(access, &builder.reader)),
            past: past.clone(),
            launcher: launcher.clone(),
            reach: aim.reach,
        };
        let mut known = KnownOutputs::new(binder, history.clone(), aim.leaving(graph, selection));
        if let Some(report) = options.consent.report() {
            let left_alone = selection.left_alone.iter().copied();
            known.converged = left_alone
                .filter(|&unit| report.contains_key(graph.id(unit)))
                .collect();
        }
        let known = Arc::new(known);

        // A run that writes states looks at each under its unit's lock.
        let asks_early = aim.intent.has_key() && !aim.writes_states && !options.assume_state;
        let early = if asks_early {
            states_to_ask_early(graph, &selection.nodes)
        } else {
            Vec::new()
        };
        let control = Arc::new(Control::new(
            observer,
            graph.cancel(),
            aim.writes_states,
            options.fail_fast,
        ));
        let stages = Stages {
            lookout: Lookout {
                known: known.clone(),
                early: EarlyStates::of(early),
                assumed: options.assume_state.then(|| history.clone()),
            },
            plans: Plans {
                graph,
                launcher: launcher.clone(),
                history: history.clone(),
            },
            hooks: Hooks {
                graph,
                launcher,
                narrator: observer,
            },
            gate: Gate {
                inspector: Inspector {
                    known,
                    moves,
                    cleared,
                    unreadable,
                    destroys_all: aim.destroys_all,
                    allow_destroy: options.allow_destroy,
                    missing_addresses: Arc::default(),
                    pattern_matches: Arc::default(),
                },
                books: Bookkeeper { past, history },
                consent: &options.consent,
                supervisor: control.clone(),
            },
            control,
        };
        Ok(Run {
            builder,
            graph,
            options,
            selection,
            aim,
            stages,
            outputs: Outputs::open(graph)?,
        })
    }

    pub fn unit(&self, node: NodeId) -> Unit<'a> {
        let mut goal = Goal {
            destroy: self.stages.known().is_leaving(node),
            ..Goal::default()
        };
        if !self.selection.needed.contains(&node) {
            goal.replace = self.options.replace.clone();
            goal.target = self.options.target.clone();
        }
        Unit::new(self.graph, node).with_goal(goal)
    }

    pub fn selected_units(&self) -> BTreeSet<NodeId> {
        self.selection
            .nodes
            .iter()
            .copied()
            .filter(|&node| self.graph.is_unit(node))
            .collect()
    }

    /// Refuses what must not start at all, and returns what the whole run should be warned of.
    pub fn check_selection(&self) -> Result<Vec<Diagnostic>> {
        let gate = &self.stages.gate;
        if self.aim.writes_states {
            gate.rescue_from_former_units()?;
        }
        if !self.aim.intent.plans() {
            return Ok(Vec::new());
        }
        let units = self.selected_units();
        let mut notices = gate.inspector.missing_units(self.selection);
        notices.extend(gate.books.record().damage());
        let is_guessed = |&unit: &NodeId| {
            self.graph.loaded.engine(self.graph.unit(unit)).basis == crate::project::Basis::Guess
        };
        if units.iter().any(is_guessed) {
            let both =
                "both engines are installed, and nothing in the repository says which it uses";
            let hint = "choose with `--engine`, TFGRAPH_ENGINE, or `project { engine = \"…\" }` in the Buildfile";
            if self.aim.writes_states {
                return Err(Diagnostic::new(both).hint(hint));
            }
            notices.push(Diagnostic::new(format!("using terraform: {both}")).hint(hint));
        }
        if self.options.assume_state {
            notices.push(Diagnostic::new(
                "`--assume-state`: a cached plan may rest on a state that has changed since",
            ));
        }
        if let Some(report) = self.options.consent.report() {
            check_review(report)?;
        }
        if self.aim.destroys_all {
            gate.admit_destroy(&units)?;
        }
        Ok(notices)
    }

    /// Previews or carries out the selection's `moved` blocks.
    pub fn moves(&self) -> MovedUnits {
        let mut gate = self.stages.gate.clone();
        if gate.inspector.moves.is_empty() || self.aim.destroys_all || !self.aim.intent.has_key() {
            return MovedUnits::new();
        }
        // What is read on the way is from before the moves, so it is not kept.
        gate.inspector.known = Arc::new(gate.inspector.known.blank());
        match self.aim.intent {
            Intent::Apply => move_all(&gate, &self.selected_units()),
            _ => preview_moves(
                gate.inspector.moves,
                &gate.inspector.known,
                &self.selected_units(),
            ),
        }
    }
}
