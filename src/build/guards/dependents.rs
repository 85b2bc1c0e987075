//! Nothing is destroyed while something that lives depends on it, or may.

use std::collections::BTreeSet;

use super::{Effects, Subject, gone, moved, rescued};
use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::build::Mode;
use crate::build::context::{RunContext, UnitContext, slug, unit_lock_name};
use crate::build::known_outputs::KnownOutputs;
use crate::build::states::{self, StateRef, unsaved};
use crate::files::Tree;
use crate::graph::NodeId;
use crate::state::Located;

/// The units that read any of `units` by their code, or did when they were last applied.
fn readers(run: &RunContext, units: &BTreeSet<NodeId>) -> BTreeSet<NodeId> {
    let graph = run.graph;
    let ids: BTreeSet<&str> = units.iter().map(|&unit| graph.id(unit)).collect();
    let former = run
        .memory
        .select(|_, memory| memory.reads.iter().any(|read| ids.contains(read.as_str())));
    let mut readers = graph.dag_with_cycles().with_dependents(units);
    readers.extend(
        former
            .iter()
            .filter_map(|(id, _)| graph.project().position(id)),
    );
    readers.retain(|node| graph.is_unit(*node) && !run.settled.contains(node));
    &readers - units
}

/// Whether a unit has anything, in its state or in one that could not be saved.
fn is_live(run: &RunContext, known: &KnownOutputs, node: NodeId) -> Result<bool> {
    let unit = UnitContext::new(run, node);
    let id = unit.id();
    let summary = run.graph.summary(node);
    let present = known.state_of(run, node);
    let remembered = run.memory.get(id).location;
    let mut places = Vec::from_iter(present.clone());
    match (&present, &remembered) {
        (Some(present), Some(former)) if former.address != present.address => {
            places.push(present.at_former(former))
        }
        (None, Some(former)) => places.push(StateRef::remembered(node, former)),
        // Its backend may be in the file that cannot be read, so any doubt counts as life.
        (None, None) if summary.state.located != Located::NeedsWorkspace => return Ok(true),
        (None, None) => {
            return Err(
                Diagnostic::new(format!("the state of `{id}` cannot be found")).hint(format!(
                    "`tfgraph explain {id}` shows what is wrong with its backend or workspace"
                )),
            );
        }
        _ => {}
    }
    for place in &places {
        let observed = states::observe_now(run, place).map_err(|mut error| {
            error.message = format!("cannot read the state of `{id}`: {}", error.message);
            error
        })?;
        if !observed.status.is_empty() {
            return Ok(true);
        }
    }
    if moved::pending_move(run, known, node)?.is_some() {
        return Ok(true);
    }
    // Its resources may be at an address that was forgotten.
    run.memory.damage().map_or(Ok(()), Err)?;
    rescued::collect(&unit)?;
    let address = present.as_ref().map(|state| &state.address);
    let files = run.graph.files.fresh();
    Ok(files.lists(&unit.spec.home, unsaved::ERRORED)?
        || !unsaved::find(&unit, &files, address, true).is_empty())
}

fn refusal(graph: &Graph, live: &[NodeId], readers: &BTreeSet<NodeId>, start: &str) -> Result<()> {
    let (sure, possible): (Vec<NodeId>, Vec<NodeId>) =
        live.iter().partition(|unit| readers.contains(unit));
    let names = |units: &[NodeId]| {
        units
            .iter()
            .map(|&unit| graph.id(unit))
            .collect::<Vec<_>>()
            .join(", ")
    };
    if !sure.is_empty() {
        return Err(Diagnostic::new(format!("{start}: {}", names(&sure))).hint(
            "destroy them too (`destroy --dependents`), or first apply the code that no longer reads it",
        ));
    }
    if !possible.is_empty() {
        let message = format!(
            "nothing was destroyed, since tfgraph cannot tell what these depend on: {}",
            names(&possible)
        );
        return Err(Diagnostic::new(message)
            .hint("`tfgraph list` says what is wrong with them; mend that first"));
    }
    Ok(())
}

/// Before a `destroy` starts. It waits for engines that are still at work on the other units.
pub fn refuse_unselected_dependents(
    run: &RunContext,
    known: &KnownOutputs,
    selected: &BTreeSet<NodeId>,
) -> Result<()> {
    let graph = run.graph;
    gone::refuse_readers_of(run, known, selected)?;
    let readers = readers(run, selected);
    let may_read = |unit: &NodeId| graph.has_unknown_edges(*unit) && !run.settled.contains(unit);
    let is_candidate = |unit: &NodeId| readers.contains(unit) || may_read(unit);
    let mut live = Vec::new();
    for node in graph
        .units()
        .filter(|unit| !selected.contains(unit))
        .filter(is_candidate)
    {
        let _lock = UnitContext::new(run, node).lock()?;
        if is_live(run, known, node)? {
            live.push(node);
        }
    }
    refusal(
        graph,
        &live,
        &readers,
        "nothing was destroyed, since these still depend on the selection",
    )
}

pub fn refuse_live_dependents(subject: &Subject, effects: &Effects) -> Result<()> {
    if !effects.is_teardown {
        return Ok(());
    }
    let run = subject.unit.run;
    let graph = run.graph;
    let own = subject.unit.node;
    gone::refuse_readers_of(run, subject.known, &[own].into())?;
    let upstream = graph.dag_with_cycles().with_dependencies(&[own].into());
    let mut readers = readers(run, &[own].into());
    // A `destroy` has looked at the units outside its selection before it started. Inside, it has no
    // order for those that read each other, nor among those whose edges are unknown.
    let is_destroy = run.options.mode == Mode::Destroy;
    if is_destroy {
        readers = &readers - &upstream;
    }
    let is_doubtful = |&unit: &NodeId| graph.is_unit(unit) && graph.has_unknown_edges(unit);
    let goes_first = is_destroy && upstream.iter().any(is_doubtful);
    let may_read = |unit: &NodeId| {
        !upstream.contains(unit)
            && !run.settled.contains(unit)
            && if goes_first {
                graph.is_broken(*unit)
            } else {
                is_doubtful(unit)
            }
    };
    let is_candidate = |unit: &NodeId| readers.contains(unit) || may_read(unit);
    let mut live = Vec::new();
    for node in graph.units().filter(is_candidate) {
        // Waiting here could be mutual, and a unit at which an engine works may soon have anything.
        let lock = run
            .workdir()
            .lock(&unit_lock_name(&slug(graph.id(node))), || (), &|| true)?;
        if lock.is_none() || is_live(run, subject.known, node)? {
            live.push(node);
        }
    }
    refusal(
        graph,
        &live,
        &readers,
        "this would destroy it, while these still depend on it",
    )
}

/// What a build can tell of that: the code of a unit that stays reads this one.
pub fn refuse_lasting_readers(subject: &Subject, effects: &Effects) -> Result<()> {
    let run = subject.unit.run;
    // The preview of a `destroy` has looked at their states.
    if !effects.is_teardown || run.options.destroys_all() {
        return Ok(());
    }
    let own = subject.unit.node;
    let mut readers = run.graph.dag_with_cycles().with_dependents(&[own].into());
    readers.retain(|&node| node != own && run.graph.is_unit(node) && !run.destroys(node));
    let lasting = Vec::from_iter(readers.iter().copied());
    refusal(
        run.graph,
        &lasting,
        &readers,
        "this would destroy it, while these still depend on it",
    )
}
