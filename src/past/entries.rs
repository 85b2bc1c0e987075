//! What the record holds of one unit. These structs are its format: fields may be added, and none
//! may change.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::ProjectPath;
use crate::files::Digest;
use crate::lang::SecretPlaces;
use crate::select::Transfers;
use crate::state::{Address, StateLocation};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UnitRecord {
    pub location: Option<StateLocation>,
    /// Of the state that was seen there, if that had resources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lineage: Option<String>,
    /// Its former addresses that `migrate --forget` has given up.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub forgotten: BTreeSet<Address>,
    /// The unit whose resources its state held when it got that address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "owed_hooks")]
    pub pending_hooks: Option<PendingHooks>,
    /// The units with which it is in the middle of a move, so that both states may have an object.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub move_partners: BTreeSet<String>,
    /// The units that its applied code reads.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub reads: BTreeSet<String>,
    /// The `protect_resources` of its applied code.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub protected_resources: Vec<String>,
    /// The places in its state that a secret has reached.
    #[serde(skip_serializing_if = "SecretPlaces::is_empty")]
    pub secret_places: SecretPlaces,
    /// Whether those are all: the state was seen to be as its code said, or git's history was searched.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_all_secret_places: bool,
    #[serde(skip_serializing_if = "Transfers::is_empty")]
    pub transfers: Transfers,
}

/// The `after_apply` hooks that have yet to succeed after an apply.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingHooks {
    pub names: Vec<String>,
    /// Of the JSON of the plan that was applied.
    pub plan_json: Option<Digest>,
}

/// A file that holds a state which its backend refused.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct UnsavedState {
    pub file: ProjectPath,
    /// The unit's name in file names.
    pub slug: String,
    pub address: Option<Address>,
}
