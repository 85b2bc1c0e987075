//! Reads states: directly where the reader can, else through the engine in a directory that holds
//! only the backend. An unreadable state is never taken for empty.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use super::access::Access;
use super::address::Address;
use super::backend::Backend;
use super::backend_dir::BackendDir;
use super::document::{State, Status};
use super::kind::BackendKind;
use super::reference::StateRef;
use crate::base::{Context, Once, ProjectPath, Result};
use crate::engine::Permit;
use crate::files::{Files, Tree, write_atomic};
use crate::secrets::{Mask, Secret};

/// A state at one moment.
#[derive(Clone)]
pub struct SeenState {
    pub status: Status,
    /// It is in a remote workspace that has yet to be created.
    pub lacks_workspace: bool,
}

impl SeenState {
    /// For a state that was asked for by its object's name, which says nothing of its workspace.
    pub fn of_object(state: &StateRef, status: Status) -> SeenState {
        SeenState {
            lacks_workspace: !status.exists && state.is_in_remote_workspace(),
            status,
        }
    }
}

/// The states as one run sees them.
pub struct States<'a> {
    pub access: Access<'a>,
    reader: &'a crate::state::reader::Reader,
    /// Those that no unit owns, as this run first saw them.
    external_statuses: Once<Address, Result<Status>>,
    external_states: Once<Address, Result<Arc<State>>>,
    has_written: AtomicBool,
}

impl<'a> States<'a> {
    pub fn new(access: Access<'a>, reader: &'a crate::state::reader::Reader) -> States<'a> {
        States {
            access,
            reader,
            external_statuses: Once::default(),
            external_states: Once::default(),
            has_written: AtomicBool::new(false),
        }
    }

    /// A local state is taken as `files` sees it, but never from another commit.
    pub fn observe(&self, state: &StateRef, files: &Files) -> Result<SeenState> {
        if files.has_overlay() {
            return self.observe_now(state);
        }
        self.complete(state, self.direct_status(state, files)?)
    }

    pub fn observe_now(&self, state: &StateRef) -> Result<SeenState> {
        self.observe(state, &self.access.files.fresh())
    }

    /// `None` where the engine has to pull the state.
    pub fn direct_status(&self, state: &StateRef, files: &Files) -> Result<Option<Status>> {
        if self.access.logs_in_otherwise(state) {
            return Ok(None);
        }
        let mask = Mask::default();
        let env = self.access.login(state, &mask)?;
        let StateRef {
            backend, address, ..
        } = state;
        let direct = if state.is_encrypted {
            let blocks = Vec::from_iter(state.encryption.iter().map(Secret::expose));
            let keys = (blocks, env.get("TF_ENCRYPTION"));
            let decrypt = || Ok(self.observe_by_engine(state)?.status);
            self.reader
                .encrypted_status(backend, address, &env, &keys, files, decrypt)
        } else {
            self.reader.status(backend, address, files, &env)
        };
        direct.map_err(|error| mask.diagnostic(error))
    }

    /// Goes on from what [`direct_status`](States::direct_status) gave.
    pub fn complete(&self, state: &StateRef, direct: Option<Status>) -> Result<SeenState> {
        match direct {
            Some(status) => Ok(SeenState::of_object(state, status)),
            None => self.observe_by_engine(state),
        }
    }

    fn observe_by_engine(&self, state: &StateRef) -> Result<SeenState> {
        let hash = self.access.hash;
        let Some(bytes) = self.backend(state)?.pull()? else {
            return Ok(SeenState::of_object(state, State::empty(hash).status));
        };
        let status = State::from_bytes(bytes, hash)?.status;
        Ok(match state.backend.kind {
            BackendKind::S3 => SeenState::of_object(state, status),
            _ => SeenState {
                status,
                lacks_workspace: false,
            },
        })
    }

    /// The whole state as it is now.
    pub fn read(&self, state: &StateRef) -> Result<Arc<State>> {
        if !state.is_encrypted && !self.access.logs_in_otherwise(state) {
            let mask = Mask::default();
            let env = self.access.login(state, &mask)?;
            let direct = self.reader.read(&state.backend, &state.address, &env);
            if let Some(state) = direct.map_err(|error| mask.diagnostic(error))? {
                return Ok(Arc::new(state));
            }
        }
        let bytes = self.backend(state)?.pull()?.unwrap_or_default();
        Ok(Arc::new(State::from_bytes(bytes, self.access.hash)?))
    }

    pub fn backend<'s>(&'s self, state: &'s StateRef) -> Result<BackendDir<'s>> {
        BackendDir::open(&self.access, state)
    }

    /// Writes a state into a private file of the work directory, encrypted if `like` is.
    pub fn write_copy(&self, like: &StateRef, file: &Path, state: &State) -> Result<()> {
        let bytes = state.bytes();
        if !like.is_encrypted {
            return write_atomic(file, bytes, 0o600)
                .context(|| format!("cannot write {}", file.display()));
        }
        let copy = StateRef {
            backend: Backend::default(),
            workspace: None,
            address: Address::of_file(ProjectPath::from_absolute(self.access.files.root(), file)),
            ..like.clone()
        };
        let permit = Permit::for_copy(self.access.workdir, file, copy.address.to_string(), bytes)?;
        self.backend(&copy)?.push(permit, bytes)
    }

    /// The status of a state that no unit owns. All its readers in a run share one request.
    pub fn external_status(&self, state: &StateRef) -> Result<Status> {
        let look = || Ok(self.observe_now(state)?.status);
        self.external_statuses.get(state.address.clone(), look)
    }

    pub fn external_state(&self, state: &StateRef) -> Result<Arc<State>> {
        self.external_states
            .get(state.address.clone(), || self.read(state))
    }

    /// An apply may have changed any file or state that was read before it.
    pub fn note_write(&self) {
        self.has_written.store(true, SeqCst);
        self.external_statuses.clear();
        self.external_states.clear();
    }

    pub fn has_written(&self) -> bool {
        self.has_written.load(SeqCst)
    }
}
