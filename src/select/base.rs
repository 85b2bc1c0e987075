//! What the base of `--since` tells of the past: the units that were not as they are now.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::transfers::Transfers;
use crate::analysis::Graph;
use crate::base::Diagnostic;
use crate::graph::NodeId;
use crate::lang::SecretPlaces;
use crate::load::with_present_answers;
use crate::state::{Address, Located, StateLocation};

/// A part of the JSON document: fields may be added, and none may change.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Base {
    pub commit: Option<String>,
    pub units: Vec<FormerUnit>,
    /// The present units that it lacks.
    pub new_units: BTreeSet<String>,
    /// Why it tells nothing.
    #[serde(skip)]
    pub doubt: Option<Diagnostic>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FormerUnit {
    pub id: String,
    pub location: Option<StateLocation>,
    /// The ids of the units that it needed.
    pub reads: BTreeSet<String>,
    pub is_protected: bool,
    pub protected_resources: Vec<String>,
    #[serde(skip_serializing_if = "Transfers::is_empty")]
    pub transfers: Transfers,
    /// A place may have a secret key in it.
    #[serde(skip)]
    pub secret_places: SecretPlaces,
}

impl Base {
    /// `changed` are the present nodes that may differ from the base's.
    pub fn of(graph: &Graph, base: &Graph, commit: &str, changed: &BTreeSet<NodeId>) -> Base {
        let is_unknown = |old| matches!(base.summary(old).state.located, Located::Unknown { .. });
        let answered = base
            .units()
            .any(is_unknown)
            .then(|| with_present_answers(base, graph))
            .flatten();
        let answered_location = |old| {
            let answered = answered.as_ref()?;
            FormerUnit::of(answered, answered.project().position(base.id(old))?).location
        };
        let if_different = |old: NodeId| {
            let Some(node) = graph.project().position(base.id(old)) else {
                let mut gone = FormerUnit::with_secrets(base, old);
                gone.location = gone
                    .location
                    .or_else(|| answered_location(old))
                    .or_else(|| likely_location(base, old, &nearest_location(graph, base, old)?));
                return Some(gone);
            };
            let present = FormerUnit::of(graph, node);
            let mut former = match changed.contains(&node) {
                true => FormerUnit::with_secrets(base, old),
                false => FormerUnit::of(base, old),
            };
            former.location = former
                .location
                .or_else(|| answered_location(old))
                .or_else(|| likely_location(base, old, present.location.as_ref()?));
            (former != present).then_some(former)
        };
        let ids = graph.units().map(|unit| graph.id(unit));
        Base {
            commit: Some(commit.to_owned()),
            units: Vec::from_iter(base.units())
                .into_par_iter()
                .filter_map(if_different)
                .collect(),
            new_units: ids
                .filter(|id| base.project().position(id).is_none())
                .map(str::to_owned)
                .collect(),
            doubt: None,
        }
    }

    /// Whether both have the same units, with their states at the same addresses.
    pub fn has_the_layout_of(&self, other: &Base) -> bool {
        fn places(base: &Base) -> impl Iterator<Item = (&String, Option<&Address>)> {
            base.units
                .iter()
                .map(|unit| (&unit.id, unit.location.as_ref().map(|it| &it.address)))
        }
        self.new_units == other.new_units && places(self).eq(places(other))
    }

    pub fn is_empty(&self) -> bool {
        self.units.is_empty() && self.new_units.is_empty()
    }

    pub fn absorb(&mut self, other: Base) {
        self.commit = self.commit.take().or(other.commit);
        self.doubt = self.doubt.take().or(other.doubt);
        self.new_units.extend(other.new_units);
        let mut known: HashMap<String, usize> = self
            .units
            .iter()
            .map(FormerUnit::as_text)
            .zip(0..)
            .collect();
        for unit in other.units {
            let at = *known.entry(unit.as_text()).or_insert(self.units.len());
            match self.units.get_mut(at) {
                Some(same) => same.secret_places.absorb(&unit.secret_places),
                None => self.units.push(unit),
            }
        }
    }
}

impl FormerUnit {
    pub fn of(graph: &Graph, unit: NodeId) -> FormerUnit {
        let settings = &graph.unit(unit).settings;
        let state = &graph.summary(unit).state;
        let location = state.located.address().map(|address| StateLocation {
            address: address.clone(),
            backend: state.backend.clone(),
            workspace: state.workspace.clone(),
            pinned: settings.workspace.is_some(),
            resources: 0,
        });
        let needs = graph.unit_needs(unit).into_iter();
        FormerUnit {
            id: graph.id(unit).to_owned(),
            location,
            reads: needs.map(|it| graph.id(it).to_owned()).collect(),
            is_protected: settings.protect,
            protected_resources: graph.project().protection_of(unit),
            transfers: Transfers::of(graph, unit),
            secret_places: SecretPlaces::default(),
        }
    }

    fn with_secrets(graph: &Graph, unit: NodeId) -> FormerUnit {
        FormerUnit {
            secret_places: graph.secret_places(unit),
            ..FormerUnit::of(graph, unit)
        }
    }

    fn as_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// That of the present unit with the same kind of backend whose directory is nearest to one that is gone.
fn nearest_location(graph: &Graph, base: &Graph, old: NodeId) -> Option<StateLocation> {
    let (spec, kind) = (base.unit(old), &base.summary(old).state.backend.kind);
    let is_alike = |&unit: &NodeId| {
        let state = &graph.summary(unit).state;
        state.backend.kind == *kind && state.located.address().is_some()
    };
    let nearness = |&unit: &NodeId| {
        let steps = graph
            .unit(unit)
            .home
            .as_str()
            .split('/')
            .zip(spec.home.as_str().split('/'));
        (
            graph.unit(unit).env_name() == spec.env_name(),
            steps.take_while(|(one, other)| one == other).count(),
        )
    };
    FormerUnit::of(graph, graph.units().filter(is_alike).max_by_key(nearness)?).location
}

/// No program runs on the base, so a setting such as a bucket with the account's id may be unknown
/// there. Where the object's name has changed, such settings are taken to be as they are now.
fn likely_location(base: &Graph, old: NodeId, present: &StateLocation) -> Option<StateLocation> {
    let state = &base.summary(old).state;
    let Located::Unknown {
        object: Some(object),
    } = &state.located
    else {
        return None;
    };
    if object == present.address.object() || state.backend.kind != present.backend.kind {
        return None;
    }
    let mut backend = state.backend.clone();
    for (name, value) in backend
        .settings
        .iter_mut()
        .filter(|(_, value)| value.is_none())
    {
        value.clone_from(present.backend.settings.get(name)?);
    }
    let spec = base.unit(old);
    let getenv = |name: &str| {
        spec.settings
            .getenv(name)
            .map(str::to_owned)
            .or_else(|| std::env::var(name).ok())
    };
    let located = backend.locate(
        state.workspace.as_deref(),
        spec.state_dir(),
        base.root(),
        &getenv,
    );
    Some(StateLocation {
        address: located.address()?.clone(),
        backend,
        workspace: state.workspace.clone(),
        ..present.clone()
    })
}
