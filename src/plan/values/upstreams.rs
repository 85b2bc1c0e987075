//! The other units, as one node sees them.

use std::collections::{BTreeMap, BTreeSet};

use super::outputs::UnitOutputs;
use super::resources::{by_keys, resource_instances};
use crate::analysis::{Graph, Link, Remote, Summary, Upstream, Use};
use crate::base::{Diagnostic, Result};
use crate::graph::NodeId;
use crate::lang::Value;
use crate::state::{BackendKind, States};
use crate::template::Wanted;

pub struct Upstreams<'a> {
    pub graph: &'a Graph<'a>,
    pub states: &'a States<'a>,
    pub decrypts: bool,
    /// The reader is to be destroyed.
    pub is_leaving: bool,
    pub reader: NodeId,
    /// `None` for a unit whose state cannot be read within the run's reach.
    pub outputs: BTreeMap<NodeId, Result<Option<UnitOutputs>>>,
    /// Those that are read as applied, since this run leaves them out.
    pub unselected: BTreeSet<NodeId>,
    /// Those that this run has planned or applied.
    pub renewed: BTreeSet<NodeId>,
}

/// What a remote state reads of the unit that owns it.
pub struct RemoteRead {
    pub owner: NodeId,
    pub values: BTreeMap<String, Value>,
    pub secret_names: BTreeSet<String>,
    /// The values are not in the state yet, so they must stand in for it.
    pub is_ahead: bool,
}

impl Upstreams<'_> {
    pub fn get(&self, unit: NodeId) -> Result<Option<&UnitOutputs>> {
        match self.outputs.get(&unit) {
            Some(outputs) => outputs.as_ref().map(Option::as_ref).map_err(Clone::clone),
            None => Ok(None),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &UnitOutputs> {
        self.outputs.values().flatten().flatten()
    }

    /// The code may have marked an output since its plan or state was made.
    fn is_secret(&self, unit: NodeId, outputs: &UnitOutputs, name: &String) -> bool {
        outputs.is_secret(name, self.graph.summary(unit))
    }

    /// Whether a read by `inputs` or a template gets a secret output.
    pub fn reads_secret(&self, used: &Use) -> bool {
        let Ok(Some(outputs)) = self.get(used.unit) else {
            return false;
        };
        let is_secret = |name| self.is_secret(used.unit, outputs, name);
        match &used.wanted {
            Wanted::Output(name) => is_secret(name),
            Wanted::Outputs => outputs.values().keys().any(is_secret),
            Wanted::Resources(_) | Wanted::Instances(_) => false,
        }
    }

    /// `None` unless a unit owns the state, and its outputs could be read.
    pub fn remote_read(&self, remote: &Remote) -> Option<RemoteRead> {
        let Link::Matched(owner) = self.graph.link(self.reader, remote) else {
            return None;
        };
        let outputs = self.get(owner).ok()??;
        let is_used = |name: &String| {
            remote
                .outputs
                .as_ref()
                .is_none_or(|used| used.contains(name))
        };
        let mut values = BTreeMap::new();
        let mut secret_names = BTreeSet::new();
        for (name, output) in outputs.values().iter().filter(|(name, _)| is_used(name)) {
            let value = output.typed();
            if !value.is_null() {
                values.insert(name.clone(), value);
            }
            if self.is_secret(owner, outputs, name) {
                secret_names.insert(name.clone());
            }
        }
        let is_settled = match &remote.outputs {
            Some(names) => names
                .iter()
                .all(|name| outputs.is_settled(&Wanted::Output(name.clone()))),
            None => outputs.is_settled(&Wanted::Outputs),
        };
        let has_changes = outputs.plan().is_some_and(|plan| plan.has_changes);
        let will_differ = has_changes && !(outputs.status.exists && is_settled);
        // HCP Terraform's outputs cannot be stood in for.
        let can_stand_in = remote.backend.kind != BackendKind::TfeOutputs;
        Some(RemoteRead {
            owner,
            values,
            secret_names,
            is_ahead: can_stand_in && (will_differ || outputs.after_moves.is_some()),
        })
    }

    /// Each remote state that must read a plan instead of a state.
    pub fn remotes_ahead<'s>(&self, summary: &'s Summary) -> Vec<(&'s Remote, RemoteRead)> {
        let remotes = summary.upstream.remotes.iter();
        let reads = remotes.filter_map(|remote| Some((remote, self.remote_read(remote)?)));
        reads.filter(|(_, read)| read.is_ahead).collect()
    }

    /// The names of those reads whose values are not in their units' states yet.
    pub fn unsettled(&self, uses: &[Use]) -> Vec<String> {
        let is_settled = |used: &Use| {
            used.known
                && matches!(self.get(used.unit), Ok(Some(outputs)) if outputs.is_settled(&used.wanted))
        };
        let unsettled = uses.iter().filter(|used| !is_settled(used));
        unsettled.map(|used| self.describe(used)).collect()
    }

    /// Whether a unit's plan rests on values that an upstream has only planned.
    pub fn are_speculative(&self, summary: &Summary) -> bool {
        !self.unsettled(&summary.upstream.uses).is_empty()
            || !self.remotes_ahead(summary).is_empty()
    }

    /// The values that a unit uses and that only an apply will give.
    pub fn unknowns(&self, summary: &Summary) -> BTreeSet<String> {
        let unknown_uses = summary.upstream.uses.iter().filter(|used| !used.known);
        let mut names: BTreeSet<String> = unknown_uses.map(|used| self.describe(used)).collect();
        for (_, read) in self.remotes_ahead(summary) {
            let owner = self.graph.id(read.owner);
            let unknown = read
                .values
                .iter()
                .filter(|(_, value)| !value.is_wholly_known());
            names.extend(unknown.map(|(name, _)| format!("{owner}.{name}")));
        }
        names
    }

    /// What a unit that cannot be planned yet is waiting for, in words.
    pub fn awaited(&self, summary: &Summary) -> String {
        let mut names = Vec::from_iter(self.unknowns(summary));
        if names.is_empty() {
            let ahead = self.remotes_ahead(summary).into_iter();
            names.extend(ahead.map(|(_, read)| self.graph.id(read.owner).to_owned()));
        }
        if names.is_empty() {
            return "a value that is not known before a plan".into();
        }
        names.join(", ")
    }

    /// Whether a unit uses a value that is neither applied nor planned in this run.
    pub fn lack_a_value(&self, summary: &Summary) -> bool {
        let mut uses = summary.upstream.uses.iter();
        uses.any(|used| !used.known && !self.renewed.contains(&used.unit))
    }

    /// What a unit that is to be destroyed reads of states that hold nothing, and so gets as null.
    pub fn absent_for_destroy(&self, summary: &Summary) -> BTreeSet<String> {
        let is_blank =
            |used: &&Use| matches!(self.get(used.unit), Ok(Some(outputs)) if outputs.is_blank());
        let uses = summary.upstream.uses.iter().filter(|_| self.is_leaving);
        uses.filter(is_blank)
            .map(|used| self.describe(used))
            .collect()
    }

    pub fn describe(&self, used: &Use) -> String {
        used.wanted.describe(self.graph.id(used.unit))
    }
}

impl Upstream for Upstreams<'_> {
    fn decrypts(&self) -> bool {
        self.decrypts
    }

    fn read(&self, unit: NodeId, wanted: &Wanted) -> Result<Value> {
        let graph = self.graph;
        if !self.outputs.contains_key(&unit) {
            let message = format!(
                "the read of `{}` only shows once other values are known",
                graph.id(unit)
            );
            return Err(Diagnostic::new(message).hint(
                "read it outside the condition or loop too, or name it in the stack's `after`",
            ));
        }
        // A unit must be able to go after its upstream has.
        let is_usable = |outputs: &&UnitOutputs| !outputs.is_blank() || self.is_leaving;
        let Some(outputs) = self.get(unit)?.filter(is_usable) else {
            return Ok(Value::unknown());
        };
        let keeps_types =
            graph.is_unit(self.reader) && graph.unit(self.reader).settings.reads_typed_outputs;
        let output = |name: &String| match outputs
            .values()
            .get(name)
            .map(|it| if keeps_types { it.typed() } else { it.bare() })
        {
            Some(value) if self.is_secret(unit, outputs, name) => value.sensitive(),
            Some(value) => value,
            None if outputs.was_never_applied(name) => Value::unknown(),
            // The engines leave a null output out of the state.
            None => Value::null(),
        };
        match wanted {
            Wanted::Output(name) => Ok(output(name)),
            Wanted::Outputs => {
                let names = graph.summary(unit).declared.outputs.iter();
                Ok(Value::object(
                    names.map(|name| (name.clone(), output(name))).collect(),
                ))
            }
            Wanted::Resources(address) | Wanted::Instances(address) => {
                match resource_instances(self.graph, self.states, unit, outputs, address)? {
                    None => Ok(Value::unknown()),
                    Some(found) if matches!(wanted, Wanted::Instances(_)) => {
                        by_keys(found, address)
                    }
                    Some(found) => Ok(Value::tuple(
                        found.into_iter().map(|(_, value)| value).collect(),
                    )),
                }
            }
        }
    }
}
