//! Carries out `moved` blocks on copies of the states.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::step::{Side, Step};
use crate::analysis::{Examined, Graph};
use crate::base::{Diagnostic, Result};
use crate::graph::NodeId;
use crate::plan::{KnownOutputs, StateRefs, Unit, state_not_read};
use crate::project::{Move, MoveSource, UnitSpec};
use crate::state::{Address, EditedState, State, StateRef};

pub struct Simulation<'a> {
    graph: &'a Graph<'a>,
    known: &'a KnownOutputs<'a>,
    /// As the steps so far leave them.
    states: HashMap<Address, Arc<State>>,
    pub notes: Vec<(NodeId, String)>,
}

impl<'a> Simulation<'a> {
    pub fn new(known: &'a KnownOutputs<'a>) -> Simulation<'a> {
        Simulation {
            graph: known.binder.graph,
            known,
            states: HashMap::new(),
            notes: Vec::new(),
        }
    }

    /// `None` where the block has nothing left to do.
    pub fn step(&mut self, block: &Move) -> Result<Option<Step>> {
        let graph = self.graph;
        let giving = block.source(&graph.project().units);
        let to = self.locate(graph.unit(block.to), Some(block.to), block.to)?;
        let giver_node = match block.from {
            MoveSource::Unit(node) => Some(node),
            MoveSource::Former(_) => None,
        };
        let from = self.locate(giving, giver_node, block.to)?;
        if from.address == to.address {
            return Ok(None);
        }
        let giver = self.side(giving, giver_node, from)?;
        let status = &giver.before.status;
        if status.is_empty() || status.moved_to.is_some() {
            return self.note_missing(block, &giver, to).map(|()| None);
        }
        let mut step = Step {
            giver,
            receiver: self.side(graph.unit(block.to), Some(block.to), to)?,
            is_rename: block.resources.is_none(),
            addresses: Vec::new(),
        };
        let has_work = match &block.resources {
            None => self.rename(&mut step)?,
            Some(resources) => self.transfer(&mut step, resources)?,
        };
        if !has_work {
            return Ok(None);
        }
        for side in [&step.giver, &step.receiver] {
            self.states
                .insert(side.state.address.clone(), side.after.clone());
        }
        self.hide_secrets(&mut step, block.to);
        Ok(Some(step))
    }

    /// A unit that is gone is analysed as its heir would be under the old name.
    fn locate(&self, spec: &UnitSpec, node: Option<NodeId>, heir: NodeId) -> Result<StateRef> {
        let loaded = &self.graph.loaded;
        let of_former = || {
            let upstreams = self.known.upstreams_of(heir);
            let flavor = loaded.engine(spec).likely_flavor();
            let own = |examined: &Examined| StateRefs::own_of(heir, examined);
            loaded
                .analyze_spec(spec, &self.graph.files, flavor, &upstreams, own)
                .1
        };
        let found = node.map_or_else(of_former, |node| self.known.state_of(node));
        found.ok_or_else(|| {
            Diagnostic::new(format!(
                "the state of `{}` cannot be found, so nothing can move",
                spec.id
            ))
            .hint("its backend and workspace must be known before a plan")
        })
    }

    fn side(&mut self, spec: &UnitSpec, unit: Option<NodeId>, state: StateRef) -> Result<Side> {
        let before = match self.states.get(&state.address) {
            Some(known) => known.clone(),
            None => self
                .known
                .binder
                .states
                .read(&state)
                .map_err(|error| state_not_read(spec.id.as_str(), error))?,
        };
        self.states.insert(state.address.clone(), before.clone());
        Ok(Side {
            id: spec.id.to_string(),
            unit,
            state,
            after: before.clone(),
            before,
        })
    }

    /// A wrong `from` looks like an env that was never applied, so that is worth a word.
    fn note_missing(&mut self, block: &Move, giver: &Side, to: StateRef) -> Result<()> {
        if giver.before.status.exists {
            return Ok(());
        }
        let receiver = self.side(self.graph.unit(block.to), Some(block.to), to)?;
        if receiver.before.status.is_empty() {
            let note = format!(
                "`moved` finds no state of {} at {}",
                giver.id, giver.state.address
            );
            self.notes.push((block.to, note));
        }
        Ok(())
    }

    fn rename(&self, step: &mut Step) -> Result<bool> {
        let Step {
            giver, receiver, ..
        } = step;
        let status = &receiver.before.status;
        let is_vacant = status.is_empty() || status.moved_to.is_some();
        if let [owner, ..] = self.graph.owners(&giver.state.address) {
            // Once the move is done, a new stack may take the old name.
            if !is_vacant {
                return Ok(false);
            }
            let owner = self.graph.id(*owner);
            return Err(Diagnostic::new(format!(
                "{} is still the state of `{owner}`",
                giver.state.address
            ))
            .hint("remove that stack, or name the `resources` that leave it"));
        }
        let mut giving = EditedState::parse(giver.before.bytes())?;
        let mut receiving = EditedState::parse(receiver.before.bytes())?;
        if !is_vacant && !receiving.holds_all_of(&giving) {
            return Err(Diagnostic::new(format!(
                "both {} and {} hold resources, and a move overwrites nothing",
                giver.state.address, receiver.state.address
            ))
            .hint("if the second is right, remove the `moved` block"));
        }
        let same = |address: &str| (address.to_owned(), address.to_owned());
        step.addresses = giving.managed_addresses().map(same).collect();
        receiving.start_like(&giving);
        giving.move_into(&mut receiving, &receiver.id);
        giver.after = self.written(&giving)?;
        // Otherwise an interrupted move has written it.
        if is_vacant {
            receiver.after = self.written(&receiving)?;
        }
        Ok(true)
    }

    fn transfer(&mut self, step: &mut Step, resources: &BTreeMap<String, String>) -> Result<bool> {
        let mut giving = EditedState::parse(step.giver.before.bytes())?;
        let mut receiving = EditedState::parse(step.receiver.before.bytes())?;
        for (old, new) in resources {
            let taken = giving.take(old, new)?;
            if taken.is_empty() {
                self.note_unmatched(step, &receiving, old, new);
                continue;
            }
            self.check_code(step, old, new)?;
            for object in taken {
                if object.is_managed() {
                    let former = format!(
                        "{old}{}",
                        object
                            .address
                            .strip_prefix(new.as_str())
                            .unwrap_or_default()
                    );
                    step.addresses.push((former, object.address.clone()));
                }
                receiving.give(object).map_err(|error| {
                    let message = format!(
                        "{old} cannot move to `{}`: {}",
                        step.receiver.id, error.message
                    );
                    Diagnostic::new(message)
                        .hint("a move overwrites nothing; if it is done, remove the block")
                })?;
            }
        }
        if step.addresses.is_empty() {
            return Ok(false);
        }
        receiving.start_like(&giving);
        step.giver.after = self.written(&giving)?;
        step.receiver.after = self.written(&receiving)?;
        Ok(true)
    }

    /// A mistyped address would leave the resource to be destroyed here, and made again there.
    fn note_unmatched(&mut self, step: &Step, receiving: &EditedState, old: &str, new: &str) {
        if !receiving.has(new) {
            let note = format!("`moved` finds no {old} in {}", step.giver.id);
            self.notes
                .extend(step.receiver.unit.map(|node| (node, note)));
        }
    }

    /// A move must not end as a destroy, or as a second copy.
    fn check_code(&self, step: &Step, old: &str, new: &str) -> Result<()> {
        let declares = |side: &Side, block: &str| {
            let declared = side
                .unit
                .map(|node| &self.graph.summary(node).declared.resources);
            declared.is_some_and(|all| all.iter().any(|it| it == block))
        };
        let block_of = |address: &str| {
            let names: Vec<&str> = address.split(['.', '[']).take(2).collect();
            names.join(".")
        };
        if !declares(&step.receiver, &block_of(new)) {
            let message = format!(
                "`{}` does not declare {new}, so it would destroy what it gets",
                step.receiver.id
            );
            return Err(Diagnostic::new(message).hint("move the block in the code too"));
        }
        if declares(&step.giver, old) {
            let message = format!(
                "`{}` still declares {old}, so it would make it again",
                step.giver.id
            );
            return Err(Diagnostic::new(message).hint("remove the block from its code"));
        }
        Ok(())
    }

    /// The places in a state that a secret has reached go along with the resources.
    fn hide_secrets(&self, step: &mut Step, receiver: NodeId) {
        let past = &self.known.binder.past;
        past.record
            .add_secret_places(&step.receiver.id, past.secret_places(&step.giver.id));
        for node in step.giver.unit.into_iter().chain([receiver]) {
            let unit = Unit::new(self.graph, node);
            let (_, evaluation) = self.known.evaluate(&unit);
            let secrets = evaluation.secrets(&unit);
            for (old, new) in &mut step.addresses {
                *old = secrets.address(old);
                *new = secrets.address(new);
            }
        }
    }

    fn written(&self, edited: &EditedState) -> Result<Arc<State>> {
        State::from_bytes(edited.next_version(), self.graph.hash()).map(Arc::new)
    }
}
