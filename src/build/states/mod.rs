//! Reads states: directly where `state` can, else through the engine in a directory that holds only
//! the backend. An unreadable state is never taken for empty.

mod backend_dir;
mod early;
mod reference;
pub mod unsaved;

use std::path::Path;
use std::sync::Arc;

use super::context::RunContext;
use crate::base::{Context, ProjectPath, Result};
use crate::files::{Files, write_atomic};
use crate::secrets::{Mask, Secret};
use crate::state::{Address, Backend, BackendKind, State, Status};

pub use backend_dir::BackendDir;
pub use early::EarlyStates;
pub use reference::{StateRef, StateRefs};

/// A state at one moment.
#[derive(Clone)]
pub struct Observed {
    pub status: Status,
    /// It is in a remote workspace that has yet to be created.
    pub is_unborn: bool,
}

impl Observed {
    /// For a state that was asked for by its object's name, which says nothing of its workspace.
    pub fn of_object(state: &StateRef, status: Status) -> Observed {
        Observed {
            is_unborn: !status.exists && state.is_in_remote_workspace(),
            status,
        }
    }
}

/// A local state is taken as `files` sees it.
pub fn observe(run: &RunContext, state: &StateRef, files: &Files) -> Result<Observed> {
    complete(run, state, direct_status(run, state, files)?)
}

/// The same for a unit's first look at its own state, which may have been asked for already.
pub fn observe_first(run: &RunContext, state: &StateRef, files: &Files) -> Result<Observed> {
    match run.early_states.take(state) {
        Some(answer) => complete(run, state, answer?),
        None => observe(run, state, files),
    }
}

/// `None` where the engine has to pull the state.
fn direct_status(run: &RunContext, state: &StateRef, files: &Files) -> Result<Option<Status>> {
    let mask = Mask::default();
    let env = state.login_environment(run, &mask)?;
    let reader = &run.builder.reader;
    let (backend, address) = (&state.backend, &state.address);
    let direct = if state.is_encrypted {
        let block = state.encryption.as_ref().map(Secret::expose);
        let keys = (block, env.get("TF_ENCRYPTION"));
        let decrypt = || Ok(observe_by_engine(run, state)?.status);
        reader.encrypted_status(backend, address, &env, &keys, files, decrypt)
    } else {
        reader.status(backend, address, files, &env)
    };
    direct.map_err(|error| mask.diagnostic(error))
}

fn complete(run: &RunContext, state: &StateRef, direct: Option<Status>) -> Result<Observed> {
    match direct {
        Some(status) => Ok(Observed::of_object(state, status)),
        None => observe_by_engine(run, state),
    }
}

fn observe_by_engine(run: &RunContext, state: &StateRef) -> Result<Observed> {
    Ok(match BackendDir::open(run, state)?.pull()? {
        Some(bytes) => {
            let status = State::from_bytes(bytes, run.hash())?.status;
            match state.backend.kind {
                BackendKind::S3 => Observed::of_object(state, status),
                _ => Observed {
                    status,
                    is_unborn: false,
                },
            }
        }
        None => Observed::of_object(state, State::empty(run.hash()).status),
    })
}

/// The state as it is now.
pub fn observe_now(run: &RunContext, state: &StateRef) -> Result<Observed> {
    observe(run, state, &run.graph.files.fresh())
}

/// The whole state as it is now.
pub fn read(run: &RunContext, state: &StateRef) -> Result<Arc<State>> {
    if !state.is_encrypted {
        let mask = Mask::default();
        let env = state.login_environment(run, &mask)?;
        let reader = &run.builder.reader;
        let direct = reader.read(&state.backend, &state.address, &env);
        if let Some(state) = direct.map_err(|error| mask.diagnostic(error))? {
            return Ok(Arc::new(state));
        }
    }
    let bytes = BackendDir::open(run, state)?.pull()?.unwrap_or_default();
    Ok(Arc::new(State::from_bytes(bytes, run.hash())?))
}

/// Writes a state into a private file, encrypted if `like` is.
pub fn write_copy(run: &RunContext, like: &StateRef, file: &Path, state: &State) -> Result<()> {
    if !like.is_encrypted {
        return write_atomic(file, state.bytes(), 0o600)
            .context(|| format!("cannot write {}", file.display()));
    }
    let copy = StateRef {
        backend: Backend::default(),
        workspace: None,
        address: Address::of_file(ProjectPath::from_absolute(run.root(), file)),
        ..like.clone()
    };
    BackendDir::open(run, &copy)?.write(state.bytes())
}

/// The status of a state that no unit owns. All its readers in a run share one request.
pub fn external_status(run: &RunContext, state: &StateRef) -> Result<Status> {
    let look = || Ok(observe_now(run, state)?.status);
    run.external_statuses.get(state.address.clone(), look)
}

pub fn external_state(run: &RunContext, state: &StateRef) -> Result<Arc<State>> {
    run.external_states
        .get(state.address.clone(), || read(run, state))
}
