//! A job's share as one word that is safe in YAML, a shell and a CI variable:
//! `v1:OWN,OWN:LEFT_OUT`. It names nodes exactly, where a selector could match more. With
//! `--since` it is `v3:OWN:LEFT_OUT:COMMIT,NAME,STAGE:REMOVED`.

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
    base: Option<Base>,
}

/// The base of `--since`.
#[derive(Clone)]
pub struct Base {
    /// A job has this in its history, where it may lack a branch.
    pub commit: String,
    /// As the user has given it.
    pub name: String,
    pub stage: Option<String>,
    /// The ids of the units that the job plans to destroy.
    pub removed: Vec<String>,
}

impl Ticket {
    pub(super) fn new(
        graph: &Graph,
        own: &BTreeSet<NodeId>,
        selected: &BTreeSet<NodeId>,
        base: Option<Base>,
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
            base,
        }
    }

    pub fn stage(&self) -> Option<&str> {
        self.base.as_ref()?.stage.as_deref()
    }

    /// `request` is one without selectors, for its stage if it has one.
    pub fn select<'a>(
        &self,
        graph: &Graph<'a>,
        request: Request,
    ) -> Result<(Selection, Vec<Since<'a>>)> {
        let nodes = self.nodes(graph)?;
        let Some(base) = &self.base else {
            return Ok((Selection::of(nodes), Vec::new()));
        };
        let request = Request {
            envs: Vec::new(),
            from: ProjectPath::root(),
            since: Some(base.commit.clone()),
            since_name: Some(base.name.clone()),
            destroy_removed: !base.removed.is_empty(),
            ..request
        };
        let (whole, mut bases) = select_since(graph, &request)?;
        let mut missing = BTreeSet::from_iter(base.removed.iter().map(String::as_str));
        for since in &mut bases {
            if let Some(earlier) = &since.base {
                since.removed.retain(|&unit| {
                    missing.remove(earlier.id(unit));
                    base.removed.iter().any(|id| id == earlier.id(unit))
                });
            }
        }
        if let Some(id) = missing.first() {
            return Err(not_here(format!("destroy `{id}`, which is not removed")));
        }
        let needed = &whole.needed & &nodes;
        // The dividing job has passed on the notices.
        Ok((
            Selection {
                nodes,
                needed,
                notices: Vec::new(),
                ..whole
            },
            bases,
        ))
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
        let Some(Base {
            commit,
            name,
            stage,
            removed,
        }) = self.base.clone()
        else {
            return write!(f, "v1:{own}:{left_out}");
        };
        let base = Vec::from_iter([commit, name].into_iter().chain(stage));
        write!(
            f,
            "v3:{own}:{left_out}:{}:{}",
            encode_list(&base),
            encode_list(&removed)
        )
    }
}

impl FromStr for Ticket {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Ticket, &'static str> {
        const ADVICE: &str =
            "take it from `tfgraph ci gitlab` or `tfgraph ci github` of this version";
        let (own, left_out, base) = match Vec::from_iter(text.split(':'))[..] {
            ["v1", own, left_out] => (own, left_out, None),
            ["v3", own, left_out, base, removed] => {
                let mut words = decode_list(base).into_iter();
                let (commit, name) = words.next().zip(words.next()).ok_or(ADVICE)?;
                (
                    own,
                    left_out,
                    Some(Base {
                        commit,
                        name,
                        stage: words.next(),
                        removed: decode_list(removed),
                    }),
                )
            }
            _ => return Err(ADVICE),
        };
        Ok(Ticket {
            own: decode_list(own),
            left_out: decode_list(left_out),
            base,
        })
    }
}
