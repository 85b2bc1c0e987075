//! The states that one unit has to do with, from its analysis.

use std::fmt::Write;

use crate::analysis::{Examined, Graph, Link, Summary};
use crate::graph::NodeId;
use crate::lang::{Block, Body, Context, Value};
use crate::secrets::Secret;
use crate::state::{Located, StateRef};

#[derive(Clone)]
pub struct StateRefs {
    /// `None` where its address is not known before a plan.
    pub own: Option<StateRef>,
    /// For each of its remote states, if no unit owns it.
    pub external: Vec<Option<StateRef>>,
}

impl StateRefs {
    /// Whether a summary lacks something, since it holds no secret.
    pub fn need_analysis(summary: &Summary) -> bool {
        let may_be_found = summary.health.waiting && summary.state.located.address().is_none();
        may_be_found
            || summary.state.backend_has_secrets
            || summary.state.encrypted
            || summary
                .upstream
                .remotes
                .iter()
                .any(|remote| remote.has_secrets)
    }

    pub fn of_summary(graph: &Graph, unit: NodeId, summary: &Summary) -> StateRefs {
        let external = summary.upstream.remotes.iter().map(|remote| {
            let Link::External(address) = graph.link(unit, remote) else {
                return None;
            };
            Some(StateRef::plain(
                unit,
                &remote.backend,
                &remote.workspace,
                address,
            ))
        });
        StateRefs {
            own: StateRefs::own_in(unit, summary),
            external: external.collect(),
        }
        .without_doubt(graph, unit, summary)
    }

    /// An analysis that has failed for another unit's values may have stopped short of the backend. The state is
    /// then where the analysis without values found it, or at no known place.
    fn without_doubt(mut self, graph: &Graph, unit: NodeId, summary: &Summary) -> StateRefs {
        let unbound = graph.summary(unit);
        if !summary.health.errors.is_empty() && summary.state.located != unbound.state.located {
            self.own =
                StateRefs::own_in(unit, unbound).filter(|_| !StateRefs::need_analysis(unbound));
        }
        self
    }

    fn own_in(unit: NodeId, summary: &Summary) -> Option<StateRef> {
        let state = &summary.state;
        let Located::At(address) = &state.located else {
            return None;
        };
        Some(StateRef {
            is_encrypted: state.encrypted,
            ..StateRef::plain(unit, &state.backend, &state.workspace, address)
        })
    }

    /// The examined unit's own state, to be reached with the engine and the environment of `unit`.
    pub fn own_of(unit: NodeId, examined: &Examined) -> Option<StateRef> {
        Some(StateRef {
            backend: examined.detail.storage.backend(),
            encryption: encryption(examined),
            ..StateRefs::own_in(unit, examined.summary)?
        })
    }

    pub fn of_examined(graph: &Graph, unit: NodeId, examined: &Examined) -> StateRefs {
        let mut states = StateRefs::of_summary(graph, unit, examined.summary);
        states.own = StateRefs::own_of(unit, examined);
        for (external, storage) in states.external.iter_mut().zip(&examined.detail.remotes) {
            if let Some(external) = external {
                external.backend = storage.backend();
            }
        }
        states.without_doubt(graph, unit, examined.summary)
    }
}

fn encryption(examined: &Examined) -> Vec<Secret> {
    let root = examined.deployment.root();
    let evaluated = |block: &Block| {
        let mut text = String::new();
        write_evaluated(&mut text, &block.body, &root.context());
        Secret::new(text)
    };
    root.module()
        .settings("encryption")
        .map(evaluated)
        .collect()
}

/// References between the block's own parts stay as they are.
fn write_evaluated(text: &mut String, body: &Body, context: &Context) {
    for attribute in &body.attributes {
        let roots = attribute.expr.roots();
        let is_reference = roots.contains("key_provider") || roots.contains("method");
        let value = Some(context.eval(&attribute.expr)).filter(Value::is_wholly_known);
        // JSON may spell a reference as a plain string.
        let in_json = attribute
            .expr
            .literal()
            .and_then(Value::as_str)
            .filter(|text| {
                attribute.expr.source.is_json()
                    && (text.starts_with("method.") || text.starts_with("key_provider."))
            });
        let spelled = match (in_json, value) {
            (Some(reference), _) => reference.to_owned(),
            (_, Some(value)) if !is_reference => value.to_hcl(),
            _ => attribute.expr.text().to_owned(),
        };
        let _ = writeln!(text, "{} = {spelled}", attribute.name);
    }
    for block in &body.blocks {
        text.push_str(&block.kind);
        for label in &block.labels {
            let _ = write!(text, " {}", Value::string(label.as_str()).to_hcl());
        }
        text.push_str(" {\n");
        write_evaluated(text, &block.body, context);
        text.push_str("}\n");
    }
}
