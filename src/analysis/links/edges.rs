//! Why one node needs another.

use std::collections::HashMap;
use std::fmt;

use crate::analysis::summary::Remote;
use crate::base::{Place, ProjectPath};
use crate::graph::NodeId;
use crate::state::{Address, Located};

#[derive(Clone)]
pub struct Edge {
    pub to: NodeId,
    pub via: Via,
    pub place: Option<Place>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Via {
    /// `network@dev.vpc_id`
    Input(String),
    Template(String),
    /// The data source's address.
    RemoteState(String),
    After,
    File(ProjectPath),
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Via::Input(name) => write!(f, "`inputs` read {name}"),
            Via::Template(name) => write!(f, "a template reads {name}"),
            Via::RemoteState(address) => write!(f, "{address} reads its state"),
            Via::After => f.write_str("`after` names it"),
            Via::File(path) => write!(f, "it writes {path}"),
        }
    }
}

/// What a remote state turns out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link<'a> {
    Matched(NodeId),
    /// Only this unit has an object of that name, but in which bucket is unknown. It gives an order
    /// and no values.
    Probable(NodeId),
    /// The reader's own state.
    Own,
    External(&'a Address),
    Unresolved,
}

impl Link<'_> {
    pub fn name(&self) -> &'static str {
        match self {
            Link::Matched(_) => "matched",
            Link::Own => "own",
            Link::External(_) => "external",
            Link::Probable(_) | Link::Unresolved => "unresolved",
        }
    }
}

/// The units by the address of their state.
#[derive(Default)]
pub struct Addresses(HashMap<Address, Vec<NodeId>>);

impl Addresses {
    pub fn add(&mut self, unit: NodeId, located: &Located) {
        if let Located::At(address) = located {
            self.0.entry(address.clone()).or_default().push(unit);
        }
    }

    pub fn owners(&self, address: &Address) -> &[NodeId] {
        self.0.get(address).map_or(&[], Vec::as_slice)
    }

    pub fn link<'a>(&self, reader: NodeId, remote: &'a Remote) -> Link<'a> {
        match &remote.located {
            Located::At(address) => match self.owners(address) {
                owners if owners.contains(&reader) => Link::Own,
                [owner, ..] => Link::Matched(*owner),
                [] => Link::External(address),
            },
            Located::Unknown {
                object: Some(object),
            } => {
                let mut alike = self
                    .0
                    .iter()
                    .filter(|(address, _)| address.object() == object)
                    .flat_map(|(_, it)| it);
                match (alike.next(), alike.next()) {
                    (Some(&only), None) if only != reader => Link::Probable(only),
                    _ => Link::Unresolved,
                }
            }
            _ => Link::Unresolved,
        }
    }
}
