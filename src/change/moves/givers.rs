//! Finds the state from which a `moved` block takes. For a unit that is gone, the past gives the
//! address; only without one is it guessed.

use std::sync::Arc;

use crate::analysis::Examined;
use crate::base::{Diagnostic, Result};
use crate::graph::NodeId;
use crate::plan::{KnownOutputs, StateRefs, state_not_read};
use crate::project::{Move, MoveSource};
use crate::state::{State, StateRef};

pub enum Giver {
    At(Box<StateRef>),
    /// It has nothing to give, and that is known: it was never applied, or its state is the receiver's.
    Nothing,
    /// No state was found where it was looked for.
    Unfound(Option<String>),
}

pub fn not_located(id: &str) -> Diagnostic {
    Diagnostic::new(format!(
        "the state of `{id}` cannot be found, so nothing can move"
    ))
    .hint("its backend and workspace must be known before a plan")
}

pub fn find_giver(known: &KnownOutputs, block: &Move, to: &StateRef) -> Result<Giver> {
    let graph = known.binder.graph;
    let id = block.source(&graph.project().units).id.as_str();
    if let MoveSource::Unit(node) = block.from {
        let state = known.state_of(node).ok_or_else(|| not_located(id))?;
        return Ok(if state.address == to.address {
            Giver::Nothing
        } else {
            Giver::At(state.into())
        });
    }

    let keeps_its_name = id == graph.id(block.to);
    let namesake = graph.project().position(id);
    let seen = known
        .binder
        .states
        .observe_now(to)
        .map_err(|error| state_not_read(graph.id(block.to), error))?;
    let mut locations = known
        .binder
        .past
        .for_unit(graph, block.to, Some(&seen.status))
        .locations(id);
    // That is where a present unit of this name lies now.
    locations.retain(|it| namesake.is_none_or(|unit| !graph.owners(&it.address).contains(&unit)));
    let is_known = !locations.is_empty();
    locations.retain(|it| it.address != to.address);

    let guess = guess(known, block);
    let mut emptied = None;
    for location in &locations {
        let guessed = guess.clone().filter(|it| it.address == location.address);
        let state = guessed.unwrap_or_else(|| to.at_former(location));
        let status = &read(known, &state, id)?.status;
        if !status.is_empty() && status.moved_to.is_none() {
            return Ok(Giver::At(state.into()));
        }
        emptied = emptied.or(status.moved_to.is_some().then_some(state));
    }
    if let Some(state) = emptied {
        return Ok(Giver::At(state.into()));
    }

    let Some(guess) = guess else {
        return if is_known {
            Ok(Giver::Nothing)
        } else {
            Err(not_located(id))
        };
    };
    let is_elsewhere = guess.address != to.address;
    let is_used = is_elsewhere
        && match read(known, &guess, id) {
            Ok(state) => !state.status.is_unused(),
            Err(_) if is_known => false,
            Err(error) => return Err(error),
        };
    Ok(if is_used {
        Giver::At(guess.into())
    } else if is_known && !keeps_its_name || !locations.is_empty() || never_had_it(known, block) {
        Giver::Nothing
    } else {
        Giver::Unfound(is_elsewhere.then(|| guess.address.to_string()))
    })
}

fn read(known: &KnownOutputs, state: &StateRef, id: &str) -> Result<Arc<State>> {
    known
        .binder
        .states
        .read(state)
        .map_err(|error| state_not_read(id, error))
}

/// A unit that is gone is analysed as its heir would be under the old name.
fn guess(known: &KnownOutputs, block: &Move) -> Option<StateRef> {
    let graph = known.binder.graph;
    let spec = block.source(&graph.project().units);
    let flavor = graph.loaded.engine(spec).likely_flavor();
    let own = |examined: &Examined| StateRefs::own_of(block.to, examined);
    graph
        .loaded
        .analyze_spec(
            spec,
            &graph.files,
            flavor,
            &known.upstreams_of(block.to),
            own,
        )
        .1
}

/// The other envs' and keys' moves of the same block.
fn siblings<'g>(known: &'g KnownOutputs, block: &'g Move) -> impl Iterator<Item = &'g Move> {
    let all = known.binder.graph.project().moves.iter();
    all.filter(|it| it.place == block.place && it.to != block.to)
}

/// Whether the past shows the receiver to be new, in a stack for which the block is right.
fn never_had_it(known: &KnownOutputs, block: &Move) -> bool {
    let graph = known.binder.graph;
    let past = &known.binder.past;
    let is_new = |unit: NodeId| past.is_new(graph.id(unit));
    let is_right = |other: &Move| {
        !is_new(other.to) || past.has_had(other.source(&graph.project().units).id.as_str())
    };
    is_new(block.to) && siblings(known, block).any(is_right)
}

/// Whether the same guess has found a state in another env, so that finding none here means something.
pub fn is_guess_proven(known: &KnownOutputs, block: &Move) -> bool {
    let finds_a_state = |other: &Move| {
        let old = guess(known, other)?;
        let is_elsewhere = old.address != known.state_of(other.to)?.address;
        Some(is_elsewhere && !known.binder.states.read(&old).ok()?.status.is_unused())
    };
    siblings(known, block).any(|other| finds_a_state(other) == Some(true))
}
