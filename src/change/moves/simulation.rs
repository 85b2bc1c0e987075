//! Carries out `moved` blocks on copies of the states.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::givers::{Giver, find_giver, is_guess_proven, not_located};
use super::instances::DeclaredInstances;
use super::step::{Side, Step};
use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::change::guards::on_moves::{Harm, Unfound};
use crate::graph::NodeId;
use crate::plan::{KnownOutputs, Unit, resource_of, state_not_read};
use crate::project::{Move, MoveSource, UnitSpec};
use crate::state::{Address, EditedState, NewNames, State, StateRef, block_of};
use std::cell::LazyCell;

pub struct Simulation<'a> {
    graph: &'a Graph<'a>,
    known: &'a KnownOutputs<'a>,
    /// As the steps so far leave them.
    states: HashMap<Address, Arc<State>>,
    /// What each unit must not do, since a block has found nothing.
    pub unfound: Vec<(NodeId, Unfound)>,
}

impl<'a> Simulation<'a> {
    pub fn new(known: &'a KnownOutputs<'a>) -> Simulation<'a> {
        Simulation {
            graph: known.binder.graph,
            known,
            states: HashMap::new(),
            unfound: Vec::new(),
        }
    }

    /// `None` where the block has nothing left to do.
    pub fn step(&mut self, block: &Move) -> Result<Option<Step>> {
        let graph = self.graph;
        let giving = block.source(&graph.project().units);
        let to = self
            .known
            .state_of(block.to)
            .ok_or_else(|| not_located(graph.id(block.to)))?;
        let from = match find_giver(self.known, block, &to)? {
            Giver::At(state) => *state,
            Giver::Nothing => return Ok(None),
            Giver::Unfound(address) => return self.note_missing(block, address, to).map(|()| None),
        };
        let giver_node = match block.from {
            MoveSource::Unit(node) => Some(node),
            MoveSource::Former(_) => None,
        };
        let giver = self.side(giving, giver_node, from)?;
        let status = &giver.before.status;
        if let Some(heir) = &status.moved_to {
            return self.note_other_heir(block, &giver, heir, to).map(|()| None);
        }
        if status.is_empty() {
            // A unit that is new has nothing to give, so it may be a renamed one whose own block is missing.
            let past = &self.known.binder.past;
            if past.is_new(&giver.id) && !past.is_new(graph.id(block.to)) {
                self.note_missing(block, Some(giver.state.address.to_string()), to)?;
            }
            return Ok(None);
        }

        let mut step = Step {
            giver,
            receiver: self.side(graph.unit(block.to), Some(block.to), to)?,
            is_rename: block.resources.is_none(),
            addresses: Vec::new(),
        };
        let has_work = match &block.resources {
            None => self.rename(&mut step)?,
            Some(resources) => self.transfer(&mut step, block, resources)?,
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

    /// A wrong `from` looks like an env that was never applied.
    fn note_missing(&mut self, block: &Move, address: Option<String>, to: StateRef) -> Result<()> {
        let receiver = self.side(self.graph.unit(block.to), Some(block.to), to)?;
        let harms = match &block.resources {
            None => Vec::from_iter(
                receiver
                    .before
                    .status
                    .is_unused()
                    .then_some(Harm::CreatingAnything),
            ),
            Some(resources) => {
                let receiving = EditedState::parse(receiver.before.bytes())?;
                resources
                    .values()
                    .filter(|new| !receiving.has(new))
                    .cloned()
                    .map(Harm::Creating)
                    .collect()
            }
        };
        if harms.is_empty() || is_guess_proven(self.known, block) {
            return Ok(());
        }
        let giver = &block.source(&self.graph.project().units).id;
        let looked = address.map(|it| format!(" at {it}")).unwrap_or_default();
        let problem = Diagnostic::new(format!("`moved` finds no state of {giver}{looked}")).at(block.place.clone()).hint(
"pass `--since` with a commit from before the change, or give the block the old `backend_config`, `workspace` or `home`; if there is nothing to move, remove the block",
);
        self.unfound.extend(harms.into_iter().map(|harm| {
            (
                block.to,
                Unfound {
                    problem: problem.clone(),
                    harm,
                },
            )
        }));
        Ok(())
    }

    /// The block may have had another `to`, or the receiver another address, when it was carried out.
    fn note_other_heir(
        &mut self,
        block: &Move,
        giver: &Side,
        heir: &str,
        to: StateRef,
    ) -> Result<()> {
        let blocks = self.graph.project().moves.iter();
        let renames = blocks.filter(|it| it.to == block.to && it.resources.is_none());
        if block.resources.is_some() || renames.count() > 1 {
            return Ok(());
        }
        let receiver = self.side(self.graph.unit(block.to), Some(block.to), to)?;
        if !receiver.before.status.is_unused() {
            return Ok(());
        }
        let message = format!(
            "{} has moved to `{heir}` already, but not to {}",
            giver.state.address, receiver.state.address
        );
        let hint = format!(
            "add a `moved` block from `{heir}` as it was then, with its `backend_config` if that has changed"
        );
        self.unfound.push((
            block.to,
            Unfound {
                problem: Diagnostic::new(message).at(block.place.clone()).hint(hint),
                harm: Harm::CreatingAnything,
            },
        ));
        Ok(())
    }

    /// With the state gone from under it, a reader would take every output for null.
    fn refuse_readers(&self, old: &Address, heir: &str) -> Result<()> {
        for unit in self.graph.units() {
            let mut remotes = self.graph.summary(unit).upstream.remotes.iter();
            if let Some(remote) = remotes.find(|it| it.located.address() == Some(old)) {
                let message = format!(
                    "`{}` still reads {old}, which `moved` would empty",
                    self.graph.id(unit)
                );
                return Err(Diagnostic::new(message)
                    .at(remote.place.clone())
                    .hint(format!("read the state of `{heir}` there")));
            }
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
        self.refuse_readers(&giver.state.address, &receiver.id)?;
        // An interrupted move or a migration has left a copy. The giver may have been applied since.
        let is_written = !is_vacant && receiving.holds_all_of(&giving);
        let is_outdated_copy =
            giving.holds_all_of(&receiving) && (!is_written || receiving.was_started_by(&giving));
        if !is_vacant && !is_written && !is_outdated_copy {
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
        // A write to the receiver shows whether the two addresses are spellings of one.
        let may_be_one = giver.before.status.content == receiver.before.status.content;
        if is_vacant || may_be_one || is_outdated_copy {
            receiver.after = self.written(&receiving)?;
        }
        Ok(true)
    }

    fn transfer(
        &mut self,
        step: &mut Step,
        block: &Move,
        resources: &BTreeMap<String, String>,
    ) -> Result<bool> {
        let mut giving = EditedState::parse(step.giver.before.bytes())?;
        let mut receiving = EditedState::parse(step.receiver.before.bytes())?;
        let project = self.graph.project();
        let alike = project.moves.iter().filter(|it| {
            it.to == block.to && it.source(&project.units).id.as_str() == step.giver.id
        });
        let names = NewNames::of(alike.flat_map(|it| it.resources.iter().flatten()));
        let received = receiving.identities();
        let declared = LazyCell::new(|| DeclaredInstances::of_unit(self.known, block.to));
        let giver = step.giver.unit;
        let kept = LazyCell::new(|| giver.map(|unit| DeclaredInstances::of_unit(self.known, unit)));
        let mut unmatched = Vec::new();
        for (old, new) in resources {
            // Once the move is done, the giver may have a new resource at the old address.
            if receiving.has(new)
                && self.declares(&step.giver, old)
                && !giving.has_any_at(old, &received)
            {
                if !self.declares(&step.receiver, &block_of(new)) && !giving.has(old) {
                    let message = format!(
                        "`{}` has {new} already and no longer declares it, so it would destroy it",
                        step.receiver.id
                    );
                    return Err(
                        Diagnostic::new(message).hint("to move it back, swap `from` and `to` and the addresses in this block, and write no second one")
                    );
                }
                continue;
            }
            let taken = giving.take(old, new, &names)?;
            if taken.is_empty() {
                unmatched.extend((!receiving.has(new)).then_some((old, new)));
                continue;
            }
            self.check_code(step, old, new)?;
            let managed = taken.iter().filter(|it| it.is_managed());
            let managed = BTreeSet::from_iter(managed.map(|it| it.address.as_str()));
            let lacks_all = managed.iter().all(|it| declared.lacks(it));
            let exists = |address: &str| managed.contains(address) || receiving.has(address);
            // One key that is dropped on the way is meant, and one that turns into another is a slip.
            let lacking = managed.iter().find(|it| declared.lacks(it));
            if let Some(lacking) = lacking
                .filter(|it| lacks_all || declared.replaces(it, exists) && resources.len() == 1)
            {
                let message = format!(
                    "`moved` leads to an instance that the code does not have, so `{}` would destroy {lacking}",
                    step.receiver.id
                );
                return Err(Diagnostic::new(message).hint("give it the key that the code has"));
            }
            for object in taken {
                if object.is_managed() {
                    let former = format!(
                        "{old}{}",
                        object
                            .address
                            .strip_prefix(new.as_str())
                            .unwrap_or_default()
                    );
                    if kept.as_ref().is_some_and(|it| it.has(&former)) {
                        return Err(still_declared(&step.giver.id, &former)
                            .hint("take its key out of that code"));
                    }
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
        for (old, new) in unmatched {
            self.note_unmatched(step, block, &giving, old, new);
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
    fn note_unmatched(
        &mut self,
        step: &Step,
        block: &Move,
        giving: &EditedState,
        old: &str,
        new: &str,
    ) {
        let problem = Diagnostic::new(format!("`moved` finds no {old} in {}", step.giver.id))
            .at(block.place.clone())
            .hint("correct the address; if there is nothing to move, take it out of the block")
            .suggest(old, giving.managed_addresses());
        self.unfound.push((
            block.to,
            Unfound {
                problem: problem.clone(),
                harm: Harm::Creating(new.into()),
            },
        ));
        if let Some(giver) = step.giver.unit {
            let declared = &self.graph.summary(giver).declared.resources;
            let kinds = [old, new].map(|it| it.split('.').next());
            // A part of a block may have left it, and the block stayed.
            let may_have_left =
                |address: &str| block_of(old) != old || !declared.contains(&block_of(address));
            let may_be_meant = |address: &&str| {
                kinds.contains(&address.split('.').next()) && may_have_left(address)
            };
            let left = giving
                .managed_addresses()
                .filter(may_be_meant)
                .map(str::to_owned);
            self.unfound.push((
                giver,
                Unfound {
                    problem,
                    harm: Harm::Destroying(left.collect()),
                },
            ));
        }
    }

    fn declares(&self, side: &Side, block: &str) -> bool {
        let declared = side
            .unit
            .map(|node| &self.graph.summary(node).declared.resources);
        declared.is_some_and(|all| all.iter().any(|it| it == block))
    }

    /// A move must not end as a destroy, or as a second copy.
    fn check_code(&self, step: &Step, old: &str, new: &str) -> Result<()> {
        if !self.declares(&step.receiver, &block_of(new)) {
            let message = format!(
                "`{}` does not declare {new}, so it would destroy what it gets",
                step.receiver.id
            );
            return Err(Diagnostic::new(message).hint("move the block in the code too"));
        }
        if self.declares(&step.giver, old) {
            return Err(still_declared(&step.giver.id, old).hint("remove the block from its code"));
        }
        Ok(())
    }

    /// The places in a state that a secret has reached go along with the resources.
    fn hide_secrets(&self, step: &mut Step, receiver: NodeId) {
        let past = &self.known.binder.past;
        let mut places = past.secret_places(&step.giver.id);
        if let Some(giver) = step.giver.unit {
            places.absorb(&self.graph.secret_places(giver));
        }
        for (old, new) in &step.addresses {
            places.follow(&resource_of(old), &resource_of(new));
        }
        past.record.add_secret_places(&step.receiver.id, places);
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

fn still_declared(giver: &str, address: &str) -> Diagnostic {
    Diagnostic::new(format!(
        "`{giver}` still declares {address}, so it would make it again"
    ))
}
