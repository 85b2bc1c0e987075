//! Moves a unit's state from a former address to its present one.
//!
//! It pulls the one and pushes to the other. The engines' own `init -force-copy` would move *every*
//! workspace of the backend, other units' among them, and overwrite what it finds.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::build::binding::Analysis;
use crate::build::context::{RunContext, UnitContext};
use crate::build::guards::{self, Effects, Purpose, Subject};
use crate::build::known_outputs::KnownOutputs;
use crate::build::memory::{StateLocation, StateMemory};
use crate::build::states::{self, BackendDir, StateRef};
use crate::build::stop::Stop;
use crate::build::{BuildLock, check};
use crate::files::Workdir;
use crate::state::{Backend, BackendKind, Located, State};

pub struct Migration {
    pub from: String,
    pub to: String,
    pub resources: usize,
}

/// Stops watching over a unit's former state, or over what it took from another; says which.
pub fn forget(workdir: &Workdir, _: &BuildLock, id: &str) -> Result<String> {
    let memory = StateMemory::open(workdir);
    let remembered = memory.get(id);
    let forgotten = if let Some(owner) = remembered.taken_from {
        memory.update(id, |unit| unit.taken_from = None);
        format!("that its state was that of `{owner}`")
    } else if let Some(location) = remembered.location {
        memory.update(id, |unit| unit.location = None);
        format!("{}, which stays as it is", location.address)
    } else {
        let unknown = Diagnostic::new(format!("this checkout remembers no state of `{id}`"));
        return Err(unknown.hint("give the unit's whole id"));
    };
    memory.save()?;
    Ok(forgotten)
}

/// `from` is the id of a unit that is gone, with what it means as the path of a state file. `None`
/// if declined.
pub fn migrate(
    unit: &UnitContext,
    known: &KnownOutputs,
    from: Option<(&str, ProjectPath)>,
    agree: &dyn Fn(&Migration) -> bool,
) -> Result<Option<Migration>, Stop> {
    let run = unit.run;
    Stop::on_errors(
        run.graph
            .findings(unit.node)
            .iter()
            .map(|it| &it.diagnostic),
    )?;
    let engine = run.engine_of(unit.spec)?;
    let lock = unit.lock()?;
    let bound = Analysis::of(
        unit,
        Arc::new(known.upstreams_of(run, unit.node)),
        Some(engine.flavor),
    )
    .bound;
    check::admit(unit, &bound)?;
    let own = bound.states.own.as_ref();
    let own =
        own.ok_or_else(|| Diagnostic::new("its present address is not known before a plan"))?;
    let old = own.at_former(&source(unit, own, from.as_ref())?);
    if let [owner, ..] = run.graph.owners(&old.address) {
        return Err(Diagnostic::new(format!(
            "{} is the state of `{}`",
            old.address,
            run.graph.id(*owner)
        ))
        .into());
    }

    let present = states::observe_now(run, own)?;
    let subject = Subject {
        unit,
        bound: &bound,
        state: Some(&present),
        known,
    };
    let clearance = guards::clear(&subject, &lock, Purpose::Migration)?;
    let bytes = pull_former(run, &old)?;
    let former = State::parse(&bytes, run.hash())?.status;
    let migration = Migration {
        from: old.address.to_string(),
        to: own.address.to_string(),
        resources: former.resources,
    };
    if former.is_empty() {
        return Err(Diagnostic::new(format!("{} holds nothing to migrate", migration.from)).into());
    }
    let is_there = present.status.content == former.content;
    if !present.status.is_empty() && !is_there {
        return Err(Diagnostic::new(format!(
            "{} holds another state, which a migration would overwrite",
            migration.to
        ))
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
        let target = BackendDir::open(run, own)?;
        target.create_workspace(&clearance)?;
        target.push(
            &clearance.permit_command(&subject, &Effects::default())?,
            &bytes,
        )?;
    }
    let pushed = states::observe_now(run, own)?.status;
    if pushed.content != former.content {
        let Migration { from, to, .. } = &migration;
        return Err(Diagnostic::new(format!(
            "{to} does not hold what was pushed; {from} is untouched"
        ))
        .into());
    }
    if let Some(path) = old.address.local_path() {
        retire(&path.absolute(run.root()))
            .context(|| format!("the state is migrated, but {path} cannot be renamed"))?;
    }
    if let Some((id, _)) = from {
        run.memory.update(id, |memory| memory.location = None);
    }
    // What stays at the old address is a copy, and not what a removed unit has left.
    for (id, _) in run.memory.select(|id, memory| {
        let address = memory.location.as_ref().map(|it| &it.address);
        address == Some(&old.address) && run.graph.project().position(id).is_none()
    }) {
        run.memory.update(&id, |memory| memory.location = None);
    }
    guards::remember_state(unit, own, &pushed);
    run.memory.save()?;
    Ok(Some(migration))
}

fn source(
    unit: &UnitContext,
    own: &StateRef,
    from: Option<&(&str, ProjectPath)>,
) -> Result<StateLocation> {
    let Some((id, path)) = from else {
        return guards::former_location(unit, own).ok_or_else(|| {
            Diagnostic::new(format!(
                "this checkout remembers no other state of `{}`",
                unit.id()
            ))
            .hint("name a state file, or a unit that is gone, with `--from`")
        });
    };
    if let Some(location) = unit.run.memory.get(id).location {
        return Ok(location);
    }
    let root = unit.run.root();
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

/// The old state in clear. It may be from before the unit was encrypted, or from after.
fn pull_former(run: &RunContext, old: &StateRef) -> Result<Vec<u8>> {
    let pull = |state: &StateRef| Ok(BackendDir::open(run, state)?.pull()?.unwrap_or_default());
    let as_it_is = match old.address.local_path() {
        Some(path) => fs::read(path.absolute(run.root())).context(|| format!("cannot read {path}")),
        None => pull(&old.in_clear()),
    };
    let is_clear = as_it_is
        .as_ref()
        .is_ok_and(|bytes| State::parse(bytes, run.hash()).is_ok());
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
    fs::rename(file, backup)
}
