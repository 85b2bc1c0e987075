//! A plan's key: the parts that the analysis found, and those that need the engine or a state.

use std::sync::Arc;

use super::binding::Bound;
use super::context::UnitContext;
use super::states::{self, Observed, StateRef};
use super::stop::Stop;
use super::{Plan, plan, quick};
use crate::analysis::{Link, Part, Parts, Remote, Summary, Via};
use crate::base::Diagnostic;
use crate::engine::{Engine, InitSpec, Resolved};
use crate::files::{Digest, Key, Traced, Tree};
use crate::graph::NodeId;
use crate::lang::LOCK_FILE;
use crate::state::Status;

pub struct PlanKey {
    pub key: Key,
    summary: Arc<Traced<Summary>>,
    /// The parts beyond the summary's.
    dynamic: Parts,
    /// Why no plan may be kept under the key, or taken from it.
    pub uncached: Option<String>,
    /// The states that the engine will read beside the unit's own, as the key has them.
    pub read_states: Vec<(StateRef, Status)>,
}

/// What `init` must do for a unit, whatever its backend.
pub fn init_spec(unit: &UnitContext, summary: &Summary) -> InitSpec {
    InitSpec {
        providers: summary.install.providers.clone(),
        calls: summary.install.calls.clone(),
        upgrade: unit.run.options.upgrade,
        ..InitSpec::of_backend(Digest::of(&[]))
    }
}

/// The versions of providers and modules that float; `None` while only an `init` can tell.
pub fn known_versions(unit: &UnitContext, bound: &Bound, engine: &Engine) -> Option<Resolved> {
    if !bound.summary().install.floats && !unit.run.options.upgrade {
        return Some(Resolved::new());
    }
    let lock_file = bound.files().read(&unit.spec.home.join(LOCK_FILE)).ok();
    let spec = init_spec(unit, bound.summary());
    unit.run
        .builder
        .installer
        .resolved(&spec, engine.flavor, lock_file.as_deref())
}

impl PlanKey {
    pub fn of(
        unit: &UnitContext,
        bound: &Bound,
        engine: &Engine,
        state: Option<&Observed>,
        versions: &Resolved,
    ) -> Result<PlanKey, Stop> {
        let hash = unit.run.hash();
        let summary = bound.summary();
        let mut parts = KeyParts {
            unit,
            bound,
            parts: Parts::from([(Part::Engine, hash.digest(&(engine.flavor, &engine.version)))]),
            doubt: own_doubt(bound),
            read_states: Vec::new(),
        };
        if let Some(state) = state {
            parts.parts.insert(Part::State, state.status.fingerprint);
        }
        let goal = unit.goal();
        if !goal.is_empty() {
            parts.parts.insert(Part::Goal, hash.digest(&goal));
        }
        // Where nothing floats, the lock file says it all.
        for (name, version) in versions.iter().filter(|_| summary.install.floats) {
            parts
                .parts
                .insert(Part::Floating(name.clone()), hash.digest(version));
        }
        if !summary.state.backend.runs_remotely() {
            parts.add_upstreams()?;
            parts.add_printed_variables()?;
        }
        Ok(PlanKey {
            key: hash.key(
                "plan",
                &(plan::VERSION, summary.inputs.digest, &parts.parts),
            ),
            summary: bound.summary.clone(),
            dynamic: parts.parts,
            uncached: parts
                .doubt
                .map(|why| format!("is planned every time: {why}")),
            read_states: parts.read_states,
        })
    }

    pub fn summary(&self) -> &Summary {
        &self.summary.value
    }

    pub fn parts(&self) -> Parts {
        let mut parts = Parts::clone(&self.summary.value.inputs.parts);
        parts.extend(self.dynamic.clone());
        parts
    }

    /// The plan under the key: an old one only if not even the shared cache has a young one.
    pub fn look_up(&self, unit: &UnitContext) -> Option<Arc<Plan>> {
        if self.uncached.is_some() {
            return None;
        }
        let cache = unit.run.cache();
        let is_young = |plan: &Arc<Plan>| plan.age() < unit.spec.settings.max_age();
        let young = cache.get_if(&self.key, plan::VERSION, is_young);
        young.or_else(|| cache.get_local(&self.key, plan::VERSION))
    }

    /// Makes `key` the unit's last one, with these parts.
    pub fn record_as(&self, unit: &UnitContext, key: Key) {
        let run = unit.run;
        run.history
            .record(run.cache(), run.hash(), unit.id(), key, || self.parts());
    }

    /// Why the cache has no plan under it.
    pub fn reasons(&self, unit: &UnitContext, bound: &Bound) -> Vec<String> {
        let run = unit.run;
        let last_parts = run.history.last_parts(run.cache(), run.hash(), unit.id());
        let mut reasons = match (&self.uncached, last_parts) {
            (Some(why), _) => vec![why.clone()],
            (None, Some(before)) => Part::differences(&before, &self.parts()),
            (None, None) => match run.selection.edits.get(&unit.node) {
                Some(edits) => edits.clone(),
                None => vec![without_edit(unit)],
            },
        };
        let preview = quick::preview_key(run.hash(), self.key);
        if run.history.get(unit.id()).key == Some(preview) {
            reasons.push("it had only a quick preview".into());
        }
        if reasons.is_empty() {
            reasons.push("its last plan was not kept".into());
        }
        for name in bound.upstreams.unknowns(bound.summary()) {
            reasons.retain(|reason| !reason.starts_with(&format!("{name} ")));
            reasons.push(format!("{name} is known after apply"));
        }
        reasons
    }
}

/// Why a unit with no earlier plan and no edit of its own is planned.
fn without_edit(unit: &UnitContext) -> String {
    let run = unit.run;
    if run.graph.loaded.past {
        return "it was removed".into();
    }
    if run.selection.edits.is_empty() || run.selection.needed.contains(&unit.node) {
        return "no earlier plan".into();
    }
    let upstream = run.graph.dag.with_dependencies(&[unit.node].into());
    match upstream
        .iter()
        .find(|node| run.selection.edits.contains_key(node))
    {
        Some(&edited) => format!("it depends on {}, which was edited", run.graph.id(edited)),
        None => "no earlier plan".into(),
    }
}

fn own_doubt(bound: &Bound) -> Option<String> {
    let summary = bound.summary();
    if summary.state.backend.runs_remotely() {
        return Some("it runs remotely, with variables that tfgraph cannot see".into());
    }
    match &summary.health.uncached {
        Some(doubt) => Some(match &doubt.hint {
            Some(hint) => format!("{doubt}; {hint}"),
            None => doubt.to_string(),
        }),
        None if bound.states.own.is_none() => Some("its state's address is not known".into()),
        None => None,
    }
}

struct KeyParts<'k> {
    unit: &'k UnitContext<'k>,
    bound: &'k Bound<'k>,
    parts: Parts,
    doubt: Option<String>,
    read_states: Vec<(StateRef, Status)>,
}

impl KeyParts<'_> {
    fn add_upstreams(&mut self) -> Result<(), Stop> {
        let bound = self.bound;
        let upstream = &bound.summary().upstream;
        for edge in self.unit.run.graph.edges(self.unit.node) {
            if edge.via == Via::After {
                self.add_whole_state(edge.to)?;
            }
        }
        for used in upstream
            .uses
            .iter()
            .filter(|used| bound.upstreams.reads_secret(used))
        {
            self.add_secrecy(&bound.upstreams.describe(used));
        }
        for (remote, external) in upstream.remotes.iter().zip(&bound.states.external) {
            self.add_remote(remote, external.as_ref())?;
        }
        Ok(())
    }

    /// A plan that was made while a value was no secret may show it.
    fn add_secrecy(&mut self, name: &str) {
        let part = Part::Upstream(format!("the sensitivity of {name}"));
        self.parts.insert(part, Digest::of(&[]));
    }

    fn add_whole_state(&mut self, upstream: NodeId) -> Result<(), Stop> {
        if let Some(outputs) = self.bound.upstreams.get(upstream)? {
            let id = self.unit.run.graph.id(upstream);
            self.parts
                .insert(Part::UpstreamState(id.into()), outputs.status.fingerprint);
        }
        Ok(())
    }

    fn add_remote(&mut self, remote: &Remote, external: Option<&StateRef>) -> Result<(), Stop> {
        let run = self.unit.run;
        let place = &remote.place;
        if let Some(state) = external {
            let address = &state.address;
            match states::external_status(run, state) {
                Ok(status) => {
                    self.parts
                        .insert(Part::External(address.to_string()), status.fingerprint);
                    self.read_states.push((state.clone(), status));
                }
                Err(error) => self.doubt(format!(
                    "{place}: cannot check {address}: {}",
                    error.message
                )),
            }
            return Ok(());
        }
        match run.graph.link(self.unit.node, remote) {
            Link::Matched(owner) => self.add_matched(remote, owner)?,
            Link::Probable(_) | Link::Unresolved if self.unit.spec.settings.after.is_empty() => {
                let address = &remote.address;
                let remedy = "name the stack that owns it in `after`";
                self.doubt(format!(
                    "{place}: the address of {address} is not known before the plan; {remedy}"
                ));
            }
            Link::Probable(owner) => self.add_whole_state(owner)?,
            Link::Own | Link::External(_) | Link::Unresolved => {}
        }
        Ok(())
    }

    fn add_matched(&mut self, remote: &Remote, owner: NodeId) -> Result<(), Stop> {
        let run = self.unit.run;
        let id = run.graph.id(owner);
        let upstreams = &self.bound.upstreams;
        let Some((outputs, read)) = upstreams.get(owner)?.zip(upstreams.remote_read(remote)) else {
            // The address showed only once other values were known.
            self.doubt(format!(
                "{}: it reads the state of {id}; name that stack in `after`",
                remote.place
            ));
            return Ok(());
        };
        let is_in_cycle = run
            .graph
            .reads_in_cycle(self.unit.node)
            .iter()
            .any(|edge| edge.to == owner);
        if let Some(cycle) = run
            .graph
            .cycle_of_reads(self.unit.node)
            .filter(|_| is_in_cycle)
        {
            if outputs.is_blank() {
                return Err(cycle.clone().into());
            }
            self.unit.note(format!("it and {id} read each other's state, so it is planned against what is applied there"));
        }
        if outputs.is_blank() && !outputs.status.exists {
            if run.options.mode.changes_states() {
                let error = Diagnostic::new(format!(
                    "it reads the state of {id}, which was never applied"
                ));
                return Err(error.hint("apply that unit too").into());
            }
            return Err(Stop::Deferred(format!(
                "waits for {id}, which was never applied"
            )));
        }
        for (name, value) in &read.values {
            let digest = run.hash().digest(&value.canonical());
            self.parts
                .insert(Part::Upstream(format!("{id}.{name}")), digest);
        }
        for name in &read.secret_names {
            self.add_secrecy(&format!("{id}.{name}"));
        }
        if read.is_ahead {
            // A stand-in may lack types that the real state carries.
            let part = Part::Upstream(format!("the plan of {id}"));
            self.parts.insert(part, run.hash().digest(&remote.address));
        } else if let Some(state) = &outputs.state {
            self.read_states
                .push((StateRef::clone(state), outputs.status.clone()));
        }
        Ok(())
    }

    /// A `TF_VAR_*` that the credentials command prints is a value like any other.
    fn add_printed_variables(&mut self) -> Result<(), Stop> {
        let unit = self.unit;
        let declared = &self.bound.summary().declared;
        let settings = &unit.spec.settings;
        if settings.credentials_command.is_empty() || declared.variables.is_empty() {
            return Ok(());
        }
        for (name, value) in unit.run.environment(unit.spec, &unit.mask)? {
            let is_printed = settings.getenv(&name) != Some(&value);
            let variable = name.strip_prefix("TF_VAR_").unwrap_or_default().to_owned();
            if is_printed
                && declared.variables.contains(&variable)
                && !declared.ephemeral.contains(&variable)
            {
                self.parts
                    .insert(Part::Environment(name), unit.run.hash().digest(&value));
            }
        }
        Ok(())
    }

    fn doubt(&mut self, why: String) {
        self.doubt.get_or_insert(why);
    }
}
