//! Carries out `moved` blocks, before any unit is planned.
//!
//! The receiver is written first. So a crash leaves a resource in both states and never in neither,
//! and the next run finds it in both and only takes it from the giver.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use crate::analysis::Graph;
use crate::base::{Context, Diagnostic, Result};
use crate::change::gate::{Gate, StateChange};
use crate::change::moves::group::{Group, Moved, MovedUnits, Outlook};
use crate::change::moves::step::{Side, Step};
use crate::engine::Permit;
use crate::files::sync_to_disk;
use crate::graph::NodeId;
use crate::past::{Record, advice_on_rescued, find_rescued, slug};
use crate::plan::{Locked, Readiness, StateNeed, Stop, Unit, UnitLock};
use crate::state::{EditedState, State, States};

/// The directory in `.tfgraph/` with each state as it was before a move.
pub const BACKUPS: &str = "backups";

pub fn move_all(gate: &Gate, selected: &BTreeSet<NodeId>) -> MovedUnits {
    let graph = gate.inspector.graph();
    let mut moved = MovedUnits::new();
    for group in Group::around(gate.inspector.moves, graph, selected) {
        if gate.supervisor.reason_not_to_start().is_none() {
            let result = move_group(gate, &group, selected).map_err(Stop::into_error);
            if let (Err(_), Some(&unit)) = (&result, group.units.first()) {
                gate.supervisor.note_failure(graph.id(unit));
            }
            moved.extend(group.share_out(result));
        }
    }
    moved
}

fn move_group(
    gate: &Gate,
    group: &Group,
    selected: &BTreeSet<NodeId>,
) -> Result<BTreeMap<NodeId, Moved>, Stop> {
    let known = &gate.inspector.known;
    let graph = gate.inspector.graph();
    let units: Vec<Unit> = group
        .units
        .iter()
        .map(|&node| Unit::new(graph, node))
        .collect();
    // In the order of their ids, so that two processes cannot wait for each other.
    let locks = units.iter().map(|unit| unit.lock(&*gate.supervisor));
    let locks: Vec<UnitLock> = locks.collect::<Result<_>>()?;
    let outlook = group.outlook(known)?;
    refuse_half(graph, &outlook, selected)?;

    let mut by_unit = outlook.by_unit();
    let mut agreed = BTreeMap::new();
    for (unit, lock) in units.iter().zip(&locks) {
        let Some(moved) = by_unit.get_mut(&unit.node) else {
            continue;
        };
        moved.removed_givers.clear();
        if moved.state_after.take().is_some() {
            Stop::on_errors(graph.problems(unit.node))?;
            let locked = Locked::under(
                lock.clone(),
                known,
                unit,
                Readiness::State,
                StateNeed::Write,
            )?;
            let agreement = gate.agree_to_moves(&locked, moved)?;
            agreed.insert(unit.node, (locked, agreement));
        }
    }
    let mut written = HashSet::new();
    for step in &outlook.steps {
        let mut current = |side: &Side| match written.insert(side.state.address.clone()) {
            true => Ok(side.clone()),
            false => after_earlier_push(gate.inspector.states(), side),
        };
        let step = &Step {
            giver: current(&step.giver)?,
            receiver: current(&step.receiver)?,
            is_rename: step.is_rename,
            addresses: step.addresses.clone(),
        };
        let receiver = step.receiver.state.unit;
        let permit = |side: &Side| {
            let (locked, agreement) = &agreed[&side.unit.unwrap_or(receiver)];
            gate.judge(locked, StateChange::Move(side, agreement))
        };
        write(gate, step, [permit(&step.receiver)?, permit(&step.giver)?])?;
    }
    Ok(by_unit)
}

/// A push raises the serial once more, and a backend may give a first state a lineage of its own.
fn after_earlier_push(states: &States, side: &Side) -> Result<Side> {
    if Arc::ptr_eq(&side.before, &side.after) {
        return Ok(side.clone());
    }
    let mut edited = EditedState::parse(side.after.bytes())?;
    edited.follow(&states.observe_now(&side.state)?.status);
    Ok(Side {
        after: State::from_bytes(edited.next_version(), states.access.hash)?.into(),
        ..side.clone()
    })
}

/// The unit that stays behind would keep code for what it has lost, or have none for what it got.
fn refuse_half(graph: &Graph, outlook: &Outlook, selected: &BTreeSet<NodeId>) -> Result<()> {
    let sides = outlook
        .steps
        .iter()
        .flat_map(|step| [&step.giver, &step.receiver]);
    let Some(missing) = sides
        .filter_map(|side| side.unit)
        .find(|it| !selected.contains(it))
    else {
        return Ok(());
    };
    let id = graph.id(missing);
    Err(Diagnostic::new(format!(
        "a `moved` block also changes the state of `{id}`, which is not selected"
    ))
    .hint("apply both units together"))
}

fn write(gate: &Gate, step: &Step, [to_receive, to_give]: [Permit; 2]) -> Result<()> {
    let graph = gate.inspector.graph();
    let states = gate.inspector.states();
    let record = gate.books.record();
    let Step {
        giver, receiver, ..
    } = step;
    let heir = graph.unit(receiver.state.unit);
    let rescued = find_rescued(
        record,
        graph,
        heir,
        &graph.files.fresh(),
        Some(&giver.state.address),
        false,
    )?;
    if let Some(file) = rescued.first() {
        return Err(advice_on_rescued(&giver.id, file));
    }

    if record.shared.unsaved(&giver.state.address)?.is_some() {
        let message = format!(
            "another clone could not save a state of `{}`, so nothing can move",
            giver.id
        );
        return Err(Diagnostic::new(message).hint("at the commit before this change, `tfgraph apply` brings that state here and says how to push it"));
    }

    gate.supervisor.step(&receiver.id, "move");
    let backups: Vec<String> = [
        back_up(states, record, giver)?,
        back_up(states, record, receiver)?,
    ]
    .into_iter()
    .flatten()
    .collect();
    let with_backups = |error: Diagnostic| {
        let detail = error.detail.iter().cloned().chain(backups.iter().cloned());
        let detail = Vec::from_iter(detail).join("\n");
        error.detail(detail)
    };
    let note_move = |is_under_way| {
        let sides = [(giver, receiver), (receiver, giver)];
        sides.iter().try_for_each(|(side, other)| {
            record.note_move(&side.id, &side.state.address, &other.id, is_under_way)
        })
    };
    note_move(true)?;
    if !step.is_rename {
        note_transfers(record, step)?;
    }
    states.note_write();
    push(states, receiver, to_receive).map_err(with_backups)?;
    if giver.before.status.content == receiver.before.status.content
        && states.observe_now(&giver.state)?.status.serial != giver.before.status.serial
    {
        let _ = note_move(false);
        let message = format!(
            "{} and {} are one state under two spellings",
            giver.state.address, receiver.state.address
        );
        return Err(
            Diagnostic::new(message).hint("nothing has to move, so remove the `moved` block")
        );
    }
    push(states, giver, to_give).map_err(|error| {
        with_backups(error).hint(format!(
            "`{}` has the resources already; the next `apply` takes them from `{}`",
            receiver.id, giver.id
        ))
    })?;
    let pushed = states.observe_now(&receiver.state)?.status;
    record.accept_state(&receiver.id, &receiver.state.address, &pushed);
    record
        .shared
        .note_applied(&receiver.id, &receiver.state.address, &pushed);
    if step.is_rename && record.lies_at(&giver.id, &giver.state.address) {
        record.forget_location(&giver.id);
    }
    // A note that stays only costs a look at the other state.
    let _ = note_move(false);
    record.save()
}

fn note_transfers(record: &Record, step: &Step) -> Result<()> {
    let Step {
        giver,
        receiver,
        addresses,
        ..
    } = step;
    record.edit_transfers(&giver.id, &giver.state.address, |transfers| {
        addresses
            .iter()
            .for_each(|(old, new)| transfers.give(&receiver.id, old, new));
    })?;
    record.edit_transfers(&receiver.id, &receiver.state.address, |transfers| {
        addresses
            .iter()
            .for_each(|(old, new)| transfers.receive(&giver.id, old, new));
    })
}

/// Says where the copy is, unless there is no state to copy.
fn back_up(states: &States, record: &Record, side: &Side) -> Result<Option<String>> {
    if !side.before.status.exists {
        return Ok(None);
    }
    let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    let name = format!("{}-{}.tfstate", slug(&side.id), now.replace(':', "-"));
    let file = states.access.workdir.path().join(BACKUPS).join(&name);
    states.write_copy(&side.state, &file, &side.before)?;
    let copy = sync_to_disk(&file).and_then(|()| std::fs::read(&file));
    let copy = copy.context(|| format!("cannot write {}", file.display()))?;
    // A runner's disk goes with its job.
    record.shared.add_backup(&side.id, &name, &copy)?;
    Ok(Some(format!(
        "the state of `{}` as it was: {}",
        side.id,
        file.display()
    )))
}

fn push(states: &States, side: &Side, permit: Permit) -> Result<()> {
    if Arc::ptr_eq(&side.before, &side.after) {
        return Ok(());
    }
    let address = &side.state.address;
    let holds = |state: &State| {
        states
            .observe_now(&side.state)
            .map(|now| now.status.content == state.status.content)
    };
    if !holds(&side.before)? {
        return Err(
            Diagnostic::new(format!("{address} changed during the move")).hint("run it again"),
        );
    }
    states
        .backend(&side.state)?
        .push(permit, side.after.bytes())?;
    if !holds(&side.after)? {
        return Err(
            Diagnostic::new(format!("{address} does not hold what was pushed"))
                .hint("compare it with its copy"),
        );
    }
    Ok(())
}
