//! Analyses a unit with the values of its upstreams: the step from a spec to [`Analyzed`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::analyzed::Analyzed;
use super::evaluation::{Evaluation, preview_code};
use super::provider_use::{ProviderNeeds, provider_use};
use super::reach::Reach;
use super::state_refs::StateRefs;
use super::upstreams::Upstreams;
use crate::analysis::{Examined, Graph, Summary};
use crate::lang::{Flavor, Value};
use crate::past::Past;
use crate::plan::launcher::Launcher;
use crate::plan::shown::output_value::OutputValue;
use crate::plan::unit::Unit;
use crate::state::States;

#[derive(Clone)]
pub struct Binder<'a> {
    pub graph: &'a Graph<'a>,
    pub states: Arc<States<'a>>,
    pub past: Arc<Past>,
    pub launcher: Arc<Launcher<'a>>,
    pub reach: Reach,
}

impl<'a> Binder<'a> {
    /// From what is remembered, where that holds. `flavor` is that of the unit's real engine, where
    /// that is known.
    pub fn analyze(
        &self,
        unit: &'a Unit<'a>,
        upstreams: Arc<Upstreams<'a>>,
        flavor: Option<Flavor>,
    ) -> Analyzed<'a> {
        let graph = self.graph;
        let unbound = graph.traced_summary(unit.node);
        if StateRefs::need_analysis(&unbound.value) {
            return self.evaluate(unit, upstreams, flavor).0;
        }
        let likely = graph.loaded.engine(unit.spec).likely_flavor();
        let flavor = flavor.unwrap_or(likely);
        let reads_generated = graph.reads_generated_files(unit.node);
        // A path that another unit gives may lead to any output.
        let may_read_generated =
            reads_generated || !graph.loaded.generated.is_empty() && unbound.value.needs_values();
        let newer_files =
            (may_read_generated || self.states.has_written()).then(|| graph.files.renewed());
        let files = newer_files.as_ref().unwrap_or(&graph.files);
        let is_sound =
            newer_files.is_none() || !reads_generated && unbound.trace.holds(files, graph.hash());
        let summary = if is_sound && flavor == likely && !unbound.value.needs_values() {
            unbound.clone()
        } else {
            let sound = is_sound.then_some(&unbound.value);
            graph
                .loaded
                .bound_summary(unit.node, files, flavor, &*upstreams, sound)
        };
        if StateRefs::need_analysis(&summary.value) {
            return self.evaluate(unit, upstreams, Some(flavor)).0;
        }
        Analyzed {
            unit,
            states: StateRefs::of_summary(graph, unit.node, &summary.value),
            upstreams,
            newer_files: newer_files.map(Arc::new),
            summary,
        }
    }

    /// Analyses the unit anew on the files as they are now, and adds its secrets to its mask.
    pub fn evaluate(
        &self,
        unit: &'a Unit<'a>,
        upstreams: Arc<Upstreams<'a>>,
        flavor: Option<Flavor>,
    ) -> (Analyzed<'a>, Evaluation) {
        let graph = self.graph;
        let flavor = flavor.unwrap_or_else(|| graph.loaded.engine(unit.spec).likely_flavor());
        let files = graph.files.renewed();
        let examine = |examined: &Examined| {
            let states = StateRefs::of_examined(graph, unit.node, examined);
            let remotes = self.read_remotes(unit, &upstreams, examined.summary, &states);
            let secret_names = |address: &str| {
                remotes
                    .secret_names
                    .get(address)
                    .cloned()
                    .unwrap_or_default()
            };
            let mut secret_places =
                examined.secret_places(&secret_names, graph.secret_files(unit.node));
            secret_places.encrypted_files = graph.encrypted_files_near(unit.node);
            (
                states,
                remotes.values,
                secret_places,
                preview_code(&upstreams, examined),
                (
                    provider_use(examined, graph.hash()),
                    ProviderNeeds::of(examined),
                ),
            )
        };
        let (analysis, examined) =
            graph
                .loaded
                .analyze(unit.node, &files, flavor, &*upstreams, examine);
        let (states, remote_values, secret_places, preview, (provider_use, providers)) = examined;

        unit.mask.absorb(&analysis.detail.mask);
        unit.mask.absorb(self.launcher.ambient_secrets());
        for node in graph
            .needs(unit.node)
            .into_iter()
            .filter(|&it| !graph.is_unit(it))
        {
            unit.mask.absorb(&graph.job(node).mask);
        }
        self.past.remember_secret_places(unit.id());
        unit.mask
            .add_all(upstreams.all().flat_map(|outputs| outputs.secrets()));
        let mut former_secret_places = self.past.secret_places(unit.id());
        if let Some(own) = states.own.as_ref().filter(|_| self.reach.remote_states) {
            former_secret_places.absorb(&self.past.record.shared.secret_places(&own.address));
        }
        let evaluation = Evaluation {
            detail: analysis.detail,
            preview,
            secret_places,
            former_secret_places,
            past: self.past.clone(),
            remote_values,
            provider_use,
            providers,
        };
        let analyzed = Analyzed {
            unit,
            upstreams,
            newer_files: Some(Arc::new(files)),
            summary: analysis.summary,
            states,
        };
        (analyzed, evaluation)
    }

    /// `terraform_remote_state` drops sensitivity, so the secrets that it gives join the mask here.
    fn read_remotes(
        &self,
        unit: &Unit,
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

            let external = external.as_ref().filter(|_| self.reach.remote_states);
            let (mut values, secret_names) = if let Some(read) = upstreams.remote_read(remote) {
                (read.values, read.secret_names)
            } else if let Some(Ok(state)) = external.map(|it| self.states.external_state(it)) {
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
}

/// What a unit's remote states give it, by the data source's address.
#[derive(Default)]
struct RemoteOutputs {
    values: BTreeMap<String, Value>,
    secret_names: BTreeMap<String, BTreeSet<String>>,
}
