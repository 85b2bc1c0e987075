//! All that is needed to reach one state, secrets included. It is never stored.

use std::fmt::Write;

use crate::analysis::{Examined, Link, Summary};
use crate::base::Result;
use crate::build::context::RunContext;
use crate::build::credentials::Variables;
use crate::build::memory::StateLocation;
use crate::cloud::Environment;
use crate::graph::NodeId;
use crate::lang::{Body, Context, Value};
use crate::secrets::{Mask, Secret};
use crate::state::{Address, Backend, BackendKind, Located};

#[derive(Clone)]
pub struct StateRef {
    /// Lends its engine, its environment and its directory.
    pub unit: NodeId,
    pub backend: Backend,
    pub workspace: Option<String>,
    pub address: Address,
    pub is_encrypted: bool,
    /// The body of the unit's `encryption` block, with its values filled in.
    pub encryption: Option<Secret>,
}

impl StateRef {
    /// Whether it is in a workspace that `init` or `plan` would create on the backend.
    pub fn is_in_remote_workspace(&self) -> bool {
        let is_named = self
            .workspace
            .as_deref()
            .is_some_and(|name| name != "default");
        is_named && self.backend.kind != BackendKind::Local && !self.backend.runs_remotely()
    }

    pub(super) fn environment(&self, run: &RunContext, mask: &Mask) -> Result<Variables> {
        mask.add_all(self.backend.secrets());
        let spec = run.graph.unit(self.unit);
        if self.address.local_path().is_some() && !self.is_encrypted {
            return Ok(Vec::new());
        }
        run.environment(spec, mask)
    }

    /// What the engine would log in to the backend with.
    pub fn login_environment(&self, run: &RunContext, mask: &Mask) -> Result<Environment> {
        let dir = run.graph.unit(self.unit).home.absolute(run.root());
        Ok(Environment::of_process(self.environment(run, mask)?, dir))
    }

    /// A state that this unit had, or takes over. Secrets are not remembered, and the present ones
    /// are only ever sent to the same server.
    pub fn at_former(&self, former: &StateLocation) -> StateRef {
        let mut backend = former.backend.clone();
        if servers(&backend) == servers(&self.backend) {
            for name in self.backend.secret_names() {
                let present = self.backend.settings[name].clone();
                backend.settings.entry(name.to_owned()).or_insert(present);
            }
        }
        StateRef {
            backend,
            workspace: former.workspace.clone(),
            address: former.address.clone(),
            ..self.clone()
        }
    }

    /// The same place, for a state that may be from before its unit was encrypted.
    pub fn in_clear(&self) -> StateRef {
        StateRef {
            is_encrypted: false,
            ..self.clone()
        }
    }

    /// For a unit whose own analysis cannot say where its state is.
    pub fn remembered(unit: NodeId, location: &StateLocation) -> StateRef {
        StateRef::plain(
            unit,
            &location.backend,
            &location.workspace,
            &location.address,
        )
    }

    fn plain(
        unit: NodeId,
        backend: &Backend,
        workspace: &Option<String>,
        address: &Address,
    ) -> StateRef {
        StateRef {
            unit,
            backend: backend.clone(),
            workspace: workspace.clone(),
            address: address.clone(),
            is_encrypted: false,
            encryption: None,
        }
    }
}

fn servers(backend: &Backend) -> (&BackendKind, Vec<(&String, url::Origin)>) {
    let urls = backend.settings.iter().filter_map(|(name, value)| {
        let url = url::Url::parse(value.as_ref()?).ok()?;
        Some((name, url.origin()))
    });
    (
        &backend.kind,
        urls.filter(|(_, origin)| origin.is_tuple()).collect(),
    )
}

/// The states that one unit has to do with.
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

    pub fn of_summary(run: &RunContext, unit: NodeId, summary: &Summary) -> StateRefs {
        let external = summary.upstream.remotes.iter().map(|remote| {
            let Link::External(address) = run.graph.link(unit, remote) else {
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

    pub fn of_examined(run: &RunContext, unit: NodeId, examined: &Examined) -> StateRefs {
        let mut states = StateRefs::of_summary(run, unit, examined.summary);
        states.own = StateRefs::own_of(unit, examined);
        for (external, storage) in states.external.iter_mut().zip(&examined.detail.remotes) {
            if let Some(external) = external {
                external.backend = storage.backend();
            }
        }
        states
    }
}

fn encryption(examined: &Examined) -> Option<Secret> {
    let root = examined.deployment.root();
    let mut text = String::new();
    for block in root.module().settings("encryption") {
        write_evaluated(&mut text, &block.body, &root.context());
    }
    (!text.is_empty()).then(|| Secret::new(text))
}

/// References between the block's own parts stay as they are.
fn write_evaluated(text: &mut String, body: &Body, context: &Context) {
    for attribute in &body.attributes {
        let roots = attribute.expr.roots();
        let is_reference = roots.contains("key_provider") || roots.contains("method");
        let value = Some(context.eval(&attribute.expr)).filter(Value::is_wholly_known);
        let spelled = match value {
            Some(value) if !is_reference => value.to_hcl(),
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
