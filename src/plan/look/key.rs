//! A plan's key: the parts that the analysis found, and those that need the engine or a state.

use std::sync::Arc;

use super::observed::Observed;
use crate::analysis::{Link, Part, Parts, Remote, Summary, Via, is_selector, key_account};
use crate::base::{Diagnostic, Result};
use crate::engine::Resolved;
use crate::files::{Digest, HashKey, Key, Traced};
use crate::graph::NodeId;
use crate::plan::launcher::Launcher;
use crate::plan::shown::plan::PLAN_VERSION;
use crate::plan::stop::Stop;
use crate::plan::values::analyzed::Analyzed;
use crate::state::{StateRef, Status};

pub struct PlanKey {
    pub key: Key,
    summary: Arc<Traced<Summary>>,
    /// The parts beyond the summary's.
    dynamic: Parts,
    /// Why no plan may be kept under the key, or taken from it.
    pub uncached: Option<String>,
    /// Why the plan under the key does not serve any more.
    pub outdated: Option<String>,
    /// The states that the engine will read beside the unit's own, as the key has them.
    pub read_states: Vec<(StateRef, Status)>,
}

impl PlanKey {
    /// `versions` are those of all that floats.
    pub fn of(
        observed: &Observed,
        versions: &Resolved,
        launcher: &Launcher,
    ) -> Result<PlanKey, Stop> {
        let hash = observed.graph().hash();
        let summary = observed.summary();
        let engine = &observed.engine;
        let mut parts = KeyParts {
            analyzed: observed,
            parts: Parts::from([(Part::Engine, hash.digest(&(engine.flavor, &engine.version)))]),
            doubt: own_doubt(observed),
            read_states: Vec::new(),
        };
        if let Some(status) = observed.state.status() {
            parts.parts.insert(Part::State, status.fingerprint);
        }
        let goal = observed.unit.goal.arguments();
        if !goal.is_empty() {
            parts.parts.insert(Part::Goal, hash.digest(&goal));
        }
        // Where nothing floats, the lock file says it all.
        if summary.install.floats {
            for (name, version) in versions {
                parts
                    .parts
                    .insert(Part::Floating(name.clone()), hash.digest(version));
            }
        }
        if !observed.runs_remotely() {
            parts.add_upstreams()?;
            parts.add_printed_variables(launcher)?;
        }
        Ok(PlanKey {
            key: hash.key("plan", &(PLAN_VERSION, summary.inputs.digest, &parts.parts)),
            summary: observed.summary.clone(),
            dynamic: parts.parts,
            uncached: parts
                .doubt
                .map(|why| format!("is planned every time: {why}")),
            read_states: parts.read_states,
            outdated: None,
        })
    }

    pub fn parts(&self) -> Parts {
        let mut parts = Parts::clone(&self.summary.value.inputs.parts);
        parts.extend(self.dynamic.clone());
        parts
    }

    /// Where the quick preview lies that stands in for the plan under this key.
    pub fn of_quick_preview(&self, hash: &HashKey) -> Key {
        hash.key("quick preview", &self.key)
    }
}

fn own_doubt(analyzed: &Analyzed) -> Option<String> {
    let summary = analyzed.summary();
    if summary.state.backend.runs_remotely() {
        return Some("it runs remotely, with variables that tfgraph cannot see".into());
    }
    match &summary.health.uncached {
        Some(doubt) => Some(match &doubt.hint {
            Some(hint) => format!("{doubt}; {hint}"),
            None => doubt.to_string(),
        }),
        None if analyzed.states.own.is_none() => Some("its state's address is not known".into()),
        None => None,
    }
}

struct KeyParts<'k> {
    analyzed: &'k Analyzed<'k>,
    parts: Parts,
    doubt: Option<String>,
    read_states: Vec<(StateRef, Status)>,
}

impl KeyParts<'_> {
    fn add_upstreams(&mut self) -> Result<(), Stop> {
        let analyzed = self.analyzed;
        let upstream = &analyzed.summary().upstream;
        for edge in self.analyzed.graph().edges(self.analyzed.unit.node) {
            if edge.via == Via::After {
                self.add_whole_state(edge.to)?;
            }
        }
        for used in upstream
            .uses
            .iter()
            .filter(|used| analyzed.upstreams.reads_secret(used))
        {
            self.add_secrecy(&analyzed.upstreams.describe(used));
        }
        for (remote, external) in upstream.remotes.iter().zip(&analyzed.states.external) {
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
        if let Some(outputs) = self.analyzed.upstreams.get(upstream)? {
            let id = self.analyzed.graph().id(upstream);
            self.parts
                .insert(Part::UpstreamState(id.into()), outputs.status.fingerprint);
        }
        Ok(())
    }

    fn add_remote(&mut self, remote: &Remote, external: Option<&StateRef>) -> Result<(), Stop> {
        let graph = self.analyzed.graph();
        let place = &remote.place;
        if let Some(state) = external {
            let address = &state.address;
            match self.analyzed.upstreams.states.external_status(state) {
                Ok(Status {
                    moved_to: Some(heir),
                    ..
                }) => {
                    let error = Diagnostic::new(format!(
                        "it reads {address}, whose resources and outputs have moved to `{heir}`"
                    ));
                    return Err(error
                        .at(place.clone())
                        .hint("read that unit's state")
                        .into());
                }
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
        match graph.link(self.analyzed.unit.node, remote) {
            Link::Matched(owner) => self.add_matched(remote, owner)?,
            Link::Probable(_) | Link::Unresolved
                if self.analyzed.unit.spec.settings.after.is_empty() =>
            {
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
        let graph = self.analyzed.graph();
        let id = graph.id(owner);
        let upstreams = &self.analyzed.upstreams;
        let Some((outputs, read)) = upstreams.get(owner)?.zip(upstreams.remote_read(remote)) else {
            // The address showed only once other values were known.
            self.doubt(format!(
                "{}: it reads the state of {id}; name that stack in `after`",
                remote.place
            ));
            return Ok(());
        };
        let is_in_cycle = graph
            .reads_in_cycle(self.analyzed.unit.node)
            .iter()
            .any(|edge| edge.to == owner);
        if let Some(cycle) = graph
            .cycle_of_reads(self.analyzed.unit.node)
            .filter(|_| is_in_cycle)
        {
            if outputs.is_blank() {
                return Err(cycle.clone().into());
            }
            self.analyzed.unit.note(format!("it and {id} read each other's state, so it is planned against what is applied there"));
        }
        if outputs.is_blank() && !outputs.status.exists {
            let error = Diagnostic::new(format!(
                "it reads the state of {id}, which was never applied"
            ));
            return Err(Stop::NeedsUpstream {
                reason: format!("waits for {id}, which was never applied"),
                error: error.hint("apply that unit too"),
            });
        }
        for (name, value) in &read.values {
            let digest = graph.hash().digest(&value.fingerprint());
            self.parts
                .insert(Part::Upstream(format!("{id}.{name}")), digest);
        }
        for name in &read.secret_names {
            self.add_secrecy(&format!("{id}.{name}"));
        }
        if read.is_ahead {
            // A stand-in may lack types that the real state carries.
            let part = Part::Upstream(format!("the plan of {id}"));
            self.parts
                .insert(part, graph.hash().digest(&remote.address));
        } else if let Some(state) = &outputs.state {
            self.read_states
                .push((StateRef::clone(state), outputs.status.clone()));
        }
        Ok(())
    }

    /// A `TF_VAR_*` that the credentials command prints is a value like any other, and so is what
    /// selects the providers' target.
    fn add_printed_variables(&mut self, launcher: &Launcher) -> Result<(), Stop> {
        let unit = self.analyzed.unit;
        let declared = &self.analyzed.summary().declared;
        let settings = &unit.spec.settings;
        let has_providers =
            !self.analyzed.summary().install.providers.is_empty() || declared.runs_commands;
        if settings.credentials_command.is_empty()
            || declared.variables.is_empty() && !has_providers
        {
            return Ok(());
        }
        for (name, value) in launcher.environment(unit.spec, &unit.mask)? {
            let is_printed = settings.getenv(&name) != Some(&value);
            let variable = name.strip_prefix("TF_VAR_").unwrap_or_default().to_owned();
            let is_value =
                declared.variables.contains(&variable) && !declared.ephemeral.contains(&variable);
            let counted = match name.as_str() {
                _ if !is_printed => None,
                "AWS_ACCESS_KEY_ID" if has_providers => key_account(&value),
                _ => (is_value || has_providers && is_selector(&name)).then_some(value),
            };
            let hash = self.analyzed.graph().hash();
            self.parts
                .extend(counted.map(|value| (Part::Environment(name), hash.digest(&value))));
        }
        Ok(())
    }

    fn doubt(&mut self, why: String) {
        self.doubt.get_or_insert(why);
    }
}
