//! A unit's own state, and the states that it reads.

use std::sync::Arc;

use super::walk::Walk;
use crate::analysis::summary::{OwnState, Remote, Storage};
use crate::files::Tree;
use crate::lang::{Module, Survey};
use crate::state::Located;

pub struct States {
    pub own: OwnState,
    pub storage: Storage,
    pub remotes: Vec<Remote>,
    /// In the order of `remotes`.
    pub remote_storage: Vec<Storage>,
}

impl States {
    pub fn find(walk: &Walk, survey: &Survey, modules: &[Arc<Module>], mirrored: bool) -> States {
        let view = walk.view;
        let storage = Storage::of_unit(
            view,
            survey.backend.as_ref(),
            walk.workspace.clone(),
            &walk.arguments.backend_config,
        );
        let storage = walk.errors.or_default(storage);
        let reads = survey.remote_states.iter();
        let (remotes, remote_storage): (Vec<_>, Vec<_>) =
            reads.map(|read| Storage::of_remote(view, read)).unzip();
        let mut files = Vec::new();
        for each in remote_storage.iter().chain([&storage]) {
            for secret in each.backend().secrets() {
                view.reader.mask.add(&secret);
            }
            files.extend(each.named_files(view));
        }
        files.sort();
        files.dedup();
        if !mirrored {
            walk.errors
                .or_default(storage.check_against_hand_init(view));
        }

        let mut located = storage.locate(view);
        if survey.backend.is_none() && walk.may_lack_blocks(modules) {
            // The backend may be in the file that could not be read.
            located = Located::Unknown { object: None };
        }
        if storage.is_completed_by_hand(view) {
            located = Located::Missing(vec!["path".into()]);
        }
        if let Located::Missing(settings) = &located
            && !walk.is_partial(modules)
        {
            walk.errors.add(storage.incomplete(view, settings));
        }
        let backend = storage.backend();
        let own = OwnState {
            backend_has_secrets: !backend.secrets().is_empty(),
            backend: backend.without_secrets(),
            encrypted: survey.encrypted || view.getenv("TF_ENCRYPTION").is_some(),
            workspace: storage.workspace.clone(),
            located,
            files,
        };
        States {
            own,
            storage,
            remotes,
            remote_storage,
        }
    }
}
