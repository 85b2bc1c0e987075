//! A unit's analysis with its upstreams' values filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::context::UnitContext;
use super::hiding::Secrets;
use super::outcome::Identity;
use super::outputs::OutputValue;
use super::quick;
use super::states::{self, StateRefs};
use super::stop::Stop;
use super::upstreams::Upstreams;
use crate::analysis::{Detail, Examined, Summary, Via};
use crate::base::{Diagnostic, Place, ProjectPath};
use crate::files::{Digest, Files, Traced, matcher};
use crate::lang::{Flavor, LOCK_FILE, SecretPlaces, Speculated, Speculation, Value};
use crate::state::Located;

/// Enough to decide about a unit. It is remembered from build to build, so it costs little.
pub struct Bound<'a> {
    pub upstreams: Arc<Upstreams<'a>>,
    /// A later view than the graph's, where that may be out of date.
    newer_files: Option<Files>,
    pub summary: Arc<Traced<Summary>>,
    pub states: StateRefs,
}

/// Enough to run the engine.
pub struct Analysis<'a> {
    pub bound: Bound<'a>,
    pub detail: Arc<Detail>,
    pub preview: Option<PreviewCode>,
    pub secret_places: SecretPlaces,
    /// What each remote state gives it, by the data source's address.
    pub remote_values: BTreeMap<String, Value>,
    /// For quick previews.
    pub provider_use: Option<Digest>,
    flavor: Flavor,
}

/// The code that makes upstream values unknown in a plan.
pub struct PreviewCode {
    pub speculated: Speculated,
    /// Each `count` and `for_each` that such a value reaches.
    pub waiting_expansions: Vec<Place>,
}

impl<'a> Bound<'a> {
    /// `flavor` is that of the unit's real engine, where that is known.
    pub fn of(
        unit: &UnitContext<'a>,
        upstreams: Arc<Upstreams<'a>>,
        flavor: Option<Flavor>,
    ) -> Bound<'a> {
        let run = unit.run;
        let graph = run.graph;
        let unbound = graph.traced_summary(unit.node);
        if StateRefs::need_analysis(&unbound.value) {
            return Analysis::of(unit, upstreams, flavor).bound;
        }
        let likely = graph.loaded.engine(unit.spec).likely_flavor();
        let flavor = flavor.unwrap_or(likely);
        let reads_generated = graph
            .edges(unit.node)
            .iter()
            .any(|edge| matches!(edge.via, Via::File(_)));
        let newer_files = (reads_generated || run.has_applied()).then(|| graph.files.renewed());
        let files = newer_files.as_ref().unwrap_or(&graph.files);
        let is_sound =
            newer_files.is_none() || !reads_generated && unbound.trace.holds(files, run.hash());
        let summary = if is_sound && flavor == likely && !unbound.value.needs_values() {
            unbound.clone()
        } else {
            let sound = is_sound.then_some(&unbound.value);
            graph
                .loaded
                .bound_summary(unit.node, files, flavor, &*upstreams, sound)
        };
        if StateRefs::need_analysis(&summary.value) {
            return Analysis::of(unit, upstreams, Some(flavor)).bound;
        }
        Bound {
            states: StateRefs::of_summary(run, unit.node, &summary.value),
            upstreams,
            newer_files,
            summary,
        }
    }

    pub fn summary(&self) -> &Summary {
        &self.summary.value
    }

    pub fn files(&self) -> &Files {
        self.newer_files
            .as_ref()
            .unwrap_or(&self.upstreams.run.graph.files)
    }

    pub fn is_speculative(&self) -> bool {
        self.upstreams.are_speculative(self.summary())
    }

    /// Stops the unit until its upstreams are applied.
    pub fn wait(&self, why: &str) -> Stop {
        let mode = self.upstreams.run.options.mode;
        Stop::waiting(mode, &self.upstreams.awaited(self.summary()), why)
    }
}

pub fn identity(summary: &Summary) -> Identity {
    let state = match &summary.state.located {
        Located::At(address) => address.to_string(),
        _ => format!(
            "an unknown place in the `{}` backend",
            summary.state.backend.kind
        ),
    };
    Identity {
        state,
        configuration: summary.inputs.configuration.to_string(),
        context: None,
    }
}

impl<'a> Analysis<'a> {
    /// Analyses the unit on the files as they are now, and adds its secrets to its mask.
    pub fn of(
        unit: &UnitContext<'a>,
        upstreams: Arc<Upstreams<'a>>,
        flavor: Option<Flavor>,
    ) -> Analysis<'a> {
        let run = unit.run;
        let loaded = &run.graph.loaded;
        let flavor = flavor.unwrap_or_else(|| loaded.engine(unit.spec).likely_flavor());
        let files = run.graph.files.renewed();
        let examine = |examined: &Examined| {
            let states = StateRefs::of_examined(run, unit.node, examined);
            let remotes = read_remotes(unit, &upstreams, examined.summary, &states);
            let secret_names = |address: &str| {
                remotes
                    .secret_names
                    .get(address)
                    .cloned()
                    .unwrap_or_default()
            };
            let secret_places = examined.secret_places(&secret_names);
            (
                states,
                remotes.values,
                secret_places,
                preview_code(&upstreams, examined),
                quick::provider_use(examined, run.hash()),
            )
        };
        let (analysed, examined) = loaded.analyze(unit.node, &files, flavor, &*upstreams, examine);
        let (states, remote_values, secret_places, preview, provider_use) = examined;
        unit.mask.absorb(&analysed.detail.mask);
        unit.mask.absorb(run.ambient_secrets());
        unit.mask
            .add_all(upstreams.all().flat_map(|outputs| outputs.secrets()));
        Analysis {
            bound: Bound {
                upstreams,
                newer_files: Some(files),
                summary: analysed.summary,
                states,
            },
            detail: Arc::new(analysed.detail),
            preview,
            secret_places,
            remote_values,
            provider_use,
            flavor,
        }
    }

    pub fn summary(&self) -> &Summary {
        self.bound.summary()
    }

    pub fn secrets<'s>(&'s self, unit: &'s UnitContext) -> Secrets<'s> {
        Secrets::new(unit, &self.secret_places)
    }

    /// Whether nothing that it read has been written since, not even with the same content.
    pub fn is_current(&self) -> bool {
        let files = self.bound.files();
        let trace = &self.bound.summary.trace;
        let products = product_matcher(&self.detail.products);
        let is_expected =
            |path: &ProjectPath| products.is_match(path.as_str()) || self.is_engines(path);
        // The lock file is the engine's to write, and an input all the same.
        let is_no_input = |path: &ProjectPath| path.name() != LOCK_FILE && is_expected(path);
        // A local state's lock file comes and goes beside it.
        let own = self.bound.states.own.as_ref();
        let locks = self.bound.upstreams.run.options.mode.changes_states();
        let lock_dir = own
            .and_then(|own| Some(own.address.local_path()?.parent()))
            .filter(|_| locks);
        let may_be_touched =
            |path: &ProjectPath| is_expected(path) || lock_dir.as_ref() == Some(path);
        trace.untouched(files, &may_be_touched) && trace.holds_apart_from(files, &is_no_input)
    }

    /// Whether the engine or tfgraph may write this file while it works on the unit.
    fn is_engines(&self, path: &ProjectPath) -> bool {
        let name = path.name();
        let own_state = self
            .bound
            .states
            .own
            .as_ref()
            .and_then(|own| own.address.local_path());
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

    /// Analyses the unit again, as after an `init` that wrote the lock file.
    pub fn again(&self, unit: &UnitContext<'a>) -> Result<Analysis<'a>, Stop> {
        let anew = Analysis::of(unit, self.bound.upstreams.clone(), Some(self.flavor));
        let health = &anew.summary().health;
        Stop::on_errors(&health.errors)?;
        if health.waiting {
            return Err(anew
                .bound
                .wait("a template or `inputs` cannot do without it"));
        }
        if anew.summary().state.located != self.summary().state.located {
            let edited = Diagnostic::new("its backend was edited during the run");
            return Err(edited.hint("run it again").into());
        }
        Ok(anew)
    }
}

/// What a unit's remote states give it, by the data source's address.
#[derive(Default)]
struct RemoteOutputs {
    values: BTreeMap<String, Value>,
    secret_names: BTreeMap<String, BTreeSet<String>>,
}

/// `terraform_remote_state` drops sensitivity, so the secrets that it gives join the mask here.
fn read_remotes(
    unit: &UnitContext,
    upstreams: &Upstreams,
    summary: &Summary,
    states: &StateRefs,
) -> RemoteOutputs {
    let mut remotes = RemoteOutputs::default();
    for (remote, external) in summary.upstream.remotes.iter().zip(&states.external) {
        let is_used = |name: &String| {
            remote
                .outputs
                .as_ref()
                .is_none_or(|used| used.contains(name))
        };
        let is_offline = unit.run.options.mode == super::Mode::Offline;
        let external = external.as_ref().filter(|_| !is_offline);
        let (mut values, secret_names) = if let Some(read) = upstreams.remote_read(remote) {
            (read.values, read.secret_names)
        } else if let Some(Ok(state)) = external.map(|it| states::external_state(unit.run, it)) {
            let outputs = OutputValue::all_applied(&state);
            let secret = outputs.iter().filter(|(_, output)| output.is_secret);
            let values = outputs
                .iter()
                .map(|(name, output)| (name.clone(), output.typed()));
            (
                values.collect(),
                secret.map(|(name, _)| name.clone()).collect(),
            )
        } else {
            continue;
        };
        for (name, value) in &mut values {
            if secret_names.contains(name) {
                *value = value.clone().sensitive();
                unit.mask.add_all(value.secrets());
            }
        }
        values.retain(|name, _| is_used(name));
        remotes
            .values
            .insert(remote.address.clone(), Value::object(values));
        remotes
            .secret_names
            .insert(remote.address.clone(), secret_names);
    }
    remotes
}

fn preview_code(upstreams: &Upstreams, examined: &Examined) -> Option<PreviewCode> {
    let health = &examined.summary.health;
    if !health.errors.is_empty() || health.waiting {
        return None;
    }
    let mut request = Speculation::default();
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
