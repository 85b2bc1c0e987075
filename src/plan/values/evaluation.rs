//! The values behind a unit's analysis. They hold secrets, so they are never stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::analyzed::Analyzed;
use super::upstreams::Upstreams;
use crate::analysis::{Detail, Examined, Part};
use crate::base::{Place, ProjectPath};
use crate::files::{Digest, matcher};
use crate::lang::{LOCK_FILE, SecretPlaces, Speculated, Speculation, Value};
use crate::past::Past;
use crate::plan::shown::hiding::Secrets;
use crate::plan::unit::Unit;

/// Enough to run the engine.
pub struct Evaluation {
    pub detail: Detail,
    pub preview: Option<PreviewCode>,
    pub secret_places: SecretPlaces,
    /// Those of the applied code.
    pub former_secret_places: SecretPlaces,
    pub past: Arc<Past>,
    /// What each remote state gives it, by the data source's address.
    pub remote_values: BTreeMap<String, Value>,
    /// For quick previews.
    pub provider_use: Option<Digest>,
    pub providers: super::provider_use::ProviderNeeds,
}

/// The code that makes upstream values unknown in a plan.
pub struct PreviewCode {
    pub speculated: Speculated,
    /// Each `count` and `for_each` that such a value reaches.
    pub waiting_expansions: Vec<Place>,
}

impl Evaluation {
    pub fn secrets<'s>(&'s self, unit: &'s Unit) -> Secrets<'s> {
        Secrets {
            mask: &unit.mask,
            present: &self.secret_places,
            former: &self.former_secret_places,
        }
    }

    /// The encrypted files whose clear text its plan may hold: the present ones, and those of the
    /// applied code.
    pub fn encrypted_files(&self, analyzed: &Analyzed) -> Vec<ProjectPath> {
        let mut files = analyzed
            .graph()
            .encrypted_files(analyzed.unit.node, analyzed.summary());
        let former = &self.former_secret_places.encrypted_files;
        files.extend(
            former
                .difference(&self.secret_places.encrypted_files)
                .cloned(),
        );
        files
    }

    /// Whether nothing that the unit read has been written since, not even with the same content.
    /// `locks_state` says that the engine may have locked its state meanwhile.
    pub fn is_current(&self, analyzed: &Analyzed, locks_state: bool) -> bool {
        let files = analyzed.files();
        let trace = &analyzed.summary.trace;
        let state_file = analyzed
            .own_state()
            .and_then(|own| own.address.local_path());
        let products = product_matcher(&self.detail.products);
        let is_expected = |path: &ProjectPath| {
            products.is_match(path.as_str()) || self.is_engines(path, state_file)
        };
        // The lock file is the engine's to write, and an input all the same.
        let parts = &analyzed.summary().inputs.parts;
        let is_no_input = |path: &ProjectPath| {
            path.name() != LOCK_FILE
                && is_expected(path)
                && !parts.contains_key(&Part::File(path.clone()))
        };
        // A local state's lock file comes and goes beside it.
        let lock_dir = state_file.filter(|_| locks_state).map(ProjectPath::parent);
        let may_be_touched =
            |path: &ProjectPath| is_expected(path) || lock_dir.as_ref() == Some(path);
        trace.untouched(files, &may_be_touched) && trace.holds_apart_from(files, &is_no_input)
    }

    /// Whether the engine or tfgraph may write this file while it works on the unit.
    fn is_engines(&self, path: &ProjectPath, own_state: Option<&ProjectPath>) -> bool {
        let name = path.name();

        let is_state_file = name.ends_with(".tfstate")
            || name.ends_with(".tfstate.backup")
            || name.ends_with(".lock.info");

        // It may also create the directories on the way to its state or to a product.
        let mut written = self.detail.products.iter().chain(own_state);
        let holds_inputs = || {
            self.detail
                .files
                .keys()
                .any(|file| file.under(path).is_some())
        };
        matches!(
            name,
            LOCK_FILE | ".terraform" | ".tfgraph" | "terraform.tfstate.d"
        ) || is_state_file
            || written.any(|file| file.under(path).is_some()) && !holds_inputs()
    }
}

pub fn preview_code(upstreams: &Upstreams, examined: &Examined) -> Option<PreviewCode> {
    let health = &examined.summary.health;
    if !health.errors.is_empty() || health.waiting {
        return None;
    }
    let mut request = Speculation {
        is_encrypted: examined.summary.state.encrypted,
        ..Speculation::default()
    };
    for (name, value) in &examined.detail.passed {
        if !value.is_wholly_known() {
            request.variables.insert(name.clone(), value.clone());
        }
    }
    for (remote, read) in upstreams.remotes_ahead(examined.summary) {
        request
            .remote_states
            .insert(remote.address.clone(), Value::object(read.values));
    }
    if request.variables.is_empty() && request.remote_states.is_empty() {
        return None;
    }
    Some(PreviewCode {
        speculated: examined.deployment.speculate(&request),
        waiting_expansions: examined.deployment.waiting_expansions(&request),
    })
}

/// A product's name may hold letters that are special in a glob.
pub fn product_matcher(products: &[ProjectPath]) -> globset::GlobSet {
    let literal = products
        .iter()
        .map(|path| ProjectPath::new(&globset::escape(path.as_str())));
    let globs = products
        .iter()
        .filter(|path| matcher([*path]).is_ok())
        .cloned();
    matcher(&literal.chain(globs).collect::<Vec<_>>()).unwrap_or_default()
}
