//! A job's share as one word that is safe in YAML, a shell and a CI variable:
//! `v1:OWN,OWN:LEFT_OUT`. It names nodes exactly, where a selector could match more. A job that
//! needs the past, or plans to destroy removed units, has `v2:OWN:LEFT_OUT:REF:REMOVED`.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::analysis::Graph;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::graph::NodeId;
use crate::select::{Request, Selection, Since, select_since};

const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'@')
    .remove(b'.')
    .remove(b'_')
    .remove(b'-');

pub fn encode_list(items: &[String]) -> String {
    items
        .iter()
        .map(|item| utf8_percent_encode(item, UNSAFE).to_string())
        .collect::<Vec<_>>()
        .join(",")
}

pub fn decode_list(text: &str) -> Vec<String> {
    text.split_terminator(',')
        .map(|item| percent_decode_str(item).decode_utf8_lossy().into_owned())
        .collect()
}

#[derive(Clone)]
pub struct Ticket {
    own: Vec<String>,
    /// What they need and the selection leaves out.
    left_out: Vec<String>,
    removed: Option<Removed>,
}

/// The base of `--since`, with the units that are gone since. A job has that in its history, where it may lack a branch.
#[derive(Clone)]
pub struct Removed {
    pub reference: String,
    pub ids: Vec<String>,
}

impl Ticket {
    pub(super) fn new(
        graph: &Graph,
        own: &BTreeSet<NodeId>,
        selected: &BTreeSet<NodeId>,
        removed: Option<Removed>,
    ) -> Ticket {
        let ids = |nodes: &BTreeSet<NodeId>| {
            nodes
                .iter()
                .map(|&node| graph.id(node).to_owned())
                .collect()
        };
        Ticket {
            own: ids(own),
            left_out: ids(&(&graph.dag.with_dependencies(own) - selected)),
            removed,
        }
    }

    /// `request` is one without selectors.
    pub fn select<'a>(
        &self,
        graph: &Graph<'a>,
        request: Request,
    ) -> Result<(Selection, Option<Since<'a>>)> {
        let nodes = self.nodes(graph)?;
        let Some(removed) = &self.removed else {
            return Ok((Selection::of(nodes), None));
        };
        let (whole, mut since) = select_since(
            graph,
            &Request {
                envs: Vec::new(),
                from: ProjectPath::root(),
                since: Some(removed.reference.clone()),
                destroy_removed: !removed.ids.is_empty(),
                ..request
            },
        )?;
        let find = |id: &String| {
            let found = since.as_ref().and_then(|since| {
                let unit = since.base.as_ref()?.project().position(id)?;
                since.removed.contains(&unit).then_some(unit)
            });
            found.ok_or_else(|| not_here(format!("destroy `{id}`, which is not removed")))
        };
        let own: BTreeSet<NodeId> = removed.ids.iter().map(find).collect::<Result<_>>()?;
        if let Some(since) = &mut since {
            since.removed = own;
        }
        let selection = Selection {
            edits: whole.edits,
            removed: whole.removed,
            past: whole.past,
            ..Selection::of(nodes)
        };
        Ok((selection, since))
    }

    /// Its own nodes and what they need, which earlier jobs have left in the cache.
    fn nodes(&self, graph: &Graph) -> Result<BTreeSet<NodeId>> {
        let known: HashMap<&str, NodeId> =
            graph.nodes().map(|node| (graph.id(node), node)).collect();
        let find = |id: &String| {
            let node = known.get(id.as_str()).copied();
            node.ok_or_else(|| not_here(format!("build `{id}`, which is not")))
        };
        let own = self.own.iter().map(find).collect::<Result<_>>()?;
        let left_out = self.left_out.iter().map(find).collect::<Result<_>>()?;
        Ok(&graph.dag.with_dependencies(&own) - &left_out)
    }
}

fn not_here(task: String) -> Diagnostic {
    Diagnostic::new(format!("this job is to {task} in this checkout"))
        .hint("run all jobs on the same commit and environment")
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own = encode_list(&self.own);
        let left_out = encode_list(&self.left_out);
        let Some(Removed { reference, ids }) = &self.removed else {
            return write!(f, "v1:{own}:{left_out}");
        };
        let reference = utf8_percent_encode(reference, UNSAFE);
        write!(f, "v2:{own}:{left_out}:{reference}:{}", encode_list(ids))
    }
}

impl FromStr for Ticket {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Ticket, &'static str> {
        let (own, left_out, removed) = match Vec::from_iter(text.split(':'))[..] {
            ["v1", own, left_out] => (own, left_out, None),
            ["v2", own, left_out, reference, ids] => {
                let removed = Removed {
                    reference: percent_decode_str(reference).decode_utf8_lossy().into(),
                    ids: decode_list(ids),
                };
                (own, left_out, Some(removed))
            }
            _ => {
                return Err(
                    "take it from `tfgraph ci gitlab` or `tfgraph ci github` of this version",
                );
            }
        };
        Ok(Ticket {
            own: decode_list(own),
            left_out: decode_list(left_out),
            removed,
        })
    }
}
