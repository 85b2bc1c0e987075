//! Moves a unit's state from a former address to its present one.
//!
//! It pulls the one and pushes to the other. The engines' own `init -force-copy` would move *every*
//! workspace of the backend, other units' among them, and overwrite what it finds.

use std::fs;
use std::path::Path;

use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::change::evidence::inspector::Inspector;
use crate::change::evidence::of_state::Purpose;
use crate::change::gate::{Gate, StateChange};
use crate::files::{Tree, sync_to_disk};
use crate::plan::{Locked, Readiness, StateNeed, Stop, Unit};
use crate::state::{Backend, BackendKind, Located, State, StateLocation, StateRef, States};

pub struct Migration {
    pub from: String,
    pub to: String,
    pub resources: usize,
}

/// `from` is the id of a unit that is gone, with what it means as the path of a state file. `None`
/// if declined.
pub fn migrate_state<'a>(
    gate: &'a Gate<'a>,
    unit: &'a Unit<'a>,
    from: Option<(&str, ProjectPath)>,
    agree: &dyn Fn(&Migration) -> bool,
) -> Result<Option<Migration>, Stop> {
    let inspector = &gate.inspector;
    let graph = inspector.graph();
    let states = inspector.states();
    Stop::on_errors(graph.findings(unit.node).iter().map(|it| &it.diagnostic))?;
    let locked = Locked::take(
        &inspector.known,
        &*gate.supervisor,
        unit,
        Readiness::Code,
        StateNeed::Write,
    )?;
    let own = locked
        .own_state()
        .ok_or_else(|| Diagnostic::new("its present address is not known before a plan"))?;
    let old = own.at_former(&source(inspector, &locked, own, from.as_ref())?);
    if let [owner, ..] = graph.owners(&old.address) {
        return Err(Diagnostic::new(format!(
            "{} is the state of `{}`",
            old.address,
            graph.id(*owner)
        ))
        .into());
    }
    gate.admit(&locked, Purpose::Migration)?;

    let bytes = pull_former(states, &old)?;
    let former = State::parse(&bytes, graph.hash())?.status;
    let migration = Migration {
        from: old.address.to_string(),
        to: own.address.to_string(),
        resources: former.resources,
    };
    if former.is_empty() {
        return Err(Diagnostic::new(format!("{} holds nothing to migrate", migration.from)).into());
    }
    let present = states.observe_now(own)?.status;
    let is_there = present.content == former.content;
    if !present.is_empty() && !is_there {
        let error = Diagnostic::new(format!(
            "{} holds another state, which a migration would overwrite",
            migration.to
        ));
        return Err(error
            .hint(format!(
                "if that one is right, run `tfgraph migrate {} --forget`",
                unit.id()
            ))
            .into());
    }
    if !agree(&migration) {
        return Ok(None);
    }

    if !is_there {
        let permit = gate.judge(&locked, StateChange::Migration(&bytes))?;
        states.backend(own)?.push(permit, &bytes)?;
    }
    let pushed = states.observe_now(own)?.status;
    if pushed.content != former.content {
        let Migration { from, to, .. } = &migration;
        return Err(Diagnostic::new(format!(
            "{to} does not hold what was pushed; {from} is untouched"
        ))
        .into());
    }
    if let Some(path) = old.address.local_path() {
        retire(&path.absolute(graph.root()))
            .context(|| format!("the state is migrated, but {path} cannot be renamed"))?;
    }

    let record = gate.books.record();
    let giver = from.as_ref().map_or(unit.id(), |(id, _)| id);
    if inspector
        .past_of(&locked)
        .locations(giver)
        .iter()
        .any(|it| it.address == old.address)
    {
        record.give_up(giver, &old.address);
    }
    // What stays at the old address is a copy, and not what a removed unit has left.
    for (id, _) in record.select(|id, _| graph.project().position(id).is_none()) {
        if record.lies_at(&id, &old.address) {
            record.forget_location(&id);
        }
    }
    gate.books.note_own_state(&locked, &pushed);
    gate.books.share(&locked, &pushed);
    record.save()?;
    Ok(Some(migration))
}

fn source(
    inspector: &Inspector,
    locked: &Locked,
    own: &StateRef,
    from: Option<&(&str, ProjectPath)>,
) -> Result<StateLocation> {
    let unit = locked.unit;
    let past = inspector.past_of(locked);
    let Some((id, path)) = from else {
        return first_with_resources(inspector, own, past.former_locations(unit.spec, own))
            .ok_or_else(|| {
                Diagnostic::new(format!(
                "this checkout remembers no other state of `{}`",
                unit.id()
            ))
            .hint("pass `--since REF`; or name a state file, or a unit that is gone, with `--from`")
            });
    };
    if let Some(location) = first_with_resources(inspector, own, past.locations(id)) {
        return Ok(location);
    }
    let root = inspector.graph().root();
    let backend = Backend {
        kind: BackendKind::Local,
        settings: [("path".into(), Some(path.to_string()))].into(),
    };
    match backend.locate(None, &ProjectPath::root(), root, &|_| None) {
        Located::At(address) if path.absolute(root).is_file() => Ok(StateLocation {
            address,
            backend,
            workspace: None,
            pinned: false,
            resources: 0,
        }),
        _ => Err(Diagnostic::new(format!(
            "`{id}` is neither a state file nor a unit that this checkout remembers"
        ))),
    }
}

/// Or else any of them.
fn first_with_resources(
    inspector: &Inspector,
    own: &StateRef,
    mut locations: Vec<StateLocation>,
) -> Option<StateLocation> {
    let is_empty = |it: &StateLocation| {
        inspector
            .read_former(&own.at_former(it))
            .is_ok_and(|old| old.status.resources == 0)
    };
    locations.sort_by_cached_key(is_empty);
    locations.into_iter().next()
}

/// The old state in clear. It may be from before the unit was encrypted, or from after.
fn pull_former(states: &States, old: &StateRef) -> Result<Vec<u8>> {
    let pull = |state: &StateRef| Ok(states.backend(state)?.pull()?.unwrap_or_default());
    let as_it_is = match old.address.local_path() {
        Some(path) => fs::read(path.absolute(states.access.files.root()))
            .context(|| format!("cannot read {path}")),
        None => pull(&old.in_clear()),
    };
    let is_clear = as_it_is
        .as_ref()
        .is_ok_and(|bytes| State::parse(bytes, states.access.hash).is_ok());
    if is_clear || !old.is_encrypted {
        as_it_is
    } else {
        pull(old)
    }
}

/// A local state stays as a backup, under a name that no engine reads. A remote one is left as it is.
fn retire(file: &Path) -> std::io::Result<()> {
    let mut name = tempfile::Builder::new();
    name.prefix("migrated-").suffix(".tfstate.backup");
    let (_, backup) = name.tempfile_in(file.parent().unwrap_or(file))?.keep()?;
    fs::rename(file, &backup)?;
    sync_to_disk(&backup)
}
