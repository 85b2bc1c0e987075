//! Rewrites a deployment's code so that the engine plans it with values that are partly unknown.
//!
//! A root variable moves into a generated module, which keeps its type, defaults and sensitivity,
//! and is given an expression that is unknown in a plan. A remote state reads an empty state, and
//! gets its planned outputs from a local. References are redirected in place, so every line keeps
//! its number.

mod remote;
mod rewrite;

use std::collections::BTreeMap;

use self::rewrite::Rewrite;
use super::deployment::Presence;
use super::value::Marks;
use super::{Block, Deployment, Type, Value};
use crate::base::{Place, ProjectPath};

/// Under the root module's directory. Hidden, so that nothing takes it for a stack.
const GENERATED_DIR: &str = ".tfgraph-speculation";
const VARIABLES_MODULE: &str = "tfgraph_speculation";

#[derive(Default)]
pub struct Speculation {
    /// Root variables whose given value is not wholly known.
    pub variables: BTreeMap<String, Value>,
    /// An object of planned outputs, maybe partly unknown, by `RemoteState::address`.
    pub remote_states: BTreeMap<String, Value>,
    /// Whether an `encryption` block or `TF_ENCRYPTION` is given.
    pub is_encrypted: bool,
}

#[derive(Debug)]
pub enum Speculated {
    /// Rewritten and new files, to lay over a mirror. With `variables` they add a module call,
    /// which needs `init`.
    Files(Vec<(ProjectPath, String)>),
    /// An unknown could reach this.
    Blocked { what: String, place: Place },
}

/// What stops a speculation, and where.
type Obstacle = (String, Place);

impl Deployment<'_> {
    pub fn speculate(&self, request: &Speculation) -> Speculated {
        let mut rewrite = Rewrite::default();
        let prepared = self
            .check_early_uses(request)
            .and_then(|()| self.check_targets(request))
            .and_then(|()| self.move_variables(request, &mut rewrite))
            .and_then(|()| remote::replace(self, request, &mut rewrite));
        match prepared {
            Ok(()) => Speculated::Files(rewrite.files()),
            Err((what, place)) => Speculated::Blocked { what, place },
        }
    }

    /// The engine evaluates these before any module, so they cannot use even a known part of a
    /// moved variable.
    fn check_early_uses(&self, request: &Speculation) -> Result<(), Obstacle> {
        let mut variables = self.variables.clone();
        variables.extend(
            request
                .variables
                .keys()
                .map(|name| (name.clone(), pending(&Value::unknown()))),
        );
        let probe = self.supposing(variables, BTreeMap::new());
        for instance in probe.all_instances() {
            let (module, context) = (instance.module(), instance.context());
            for block in module
                .backend()
                .into_iter()
                .chain(module.settings("encryption"))
            {
                context
                    .pending_in(block)
                    .map_or(Ok(()), |place| Err((title(block), place)))?;
            }
            let calls = module
                .blocks_of("module")
                .flat_map(|call| [(call, "source"), (call, "version")]);
            for (block, name) in calls.chain(
                module
                    .blocks_of("provider")
                    .map(|provider| (provider, "for_each")),
            ) {
                if let Some(expr) = block
                    .body
                    .expr(name)
                    .filter(|expr| context.eval(expr).is_pending())
                {
                    return Err((format!("the {name} of {}", title(block)), expr.place()));
                }
            }
        }
        Ok(())
    }

    /// A provider with unknown settings may fall back to some default target, and an import needs
    /// its id.
    fn check_targets(&self, request: &Speculation) -> Result<(), Obstacle> {
        let probe = self.with_pending(request);
        for instance in probe
            .all_instances()
            .iter()
            .filter(|instance| instance.presence() != Presence::Absent)
        {
            for block in instance
                .module()
                .blocks_of("provider")
                .chain(instance.module().blocks_of("import"))
            {
                instance
                    .context()
                    .pending_in(block)
                    .map_or(Ok(()), |place| Err((title(block), place)))?;
            }
        }
        Ok(())
    }

    /// The same code, in which all that waits for another unit is marked.
    fn with_pending(&self, request: &Speculation) -> Self {
        let (mut variables, root) = (self.variables.clone(), self.root());
        for (name, given) in &request.variables {
            let received = root
                .module()
                .variables
                .get(name)
                .and_then(|it| it.receive(Some(pending(given))).ok());
            variables.insert(
                name.clone(),
                pending(&received.unwrap_or_else(Value::unknown)),
            );
        }
        let planned = request
            .remote_states
            .iter()
            .map(|(address, outputs)| (address.clone(), pending(outputs)));
        self.supposing(variables, planned.collect())
    }

    /// The `count`, `for_each` and `enabled` expressions that an upstream's unknown reaches.
    pub fn waiting_expansions(&self, request: &Speculation) -> Vec<Place> {
        let probe = self.with_pending(request);
        let mut places = Vec::new();
        for instance in probe.instances() {
            let context = instance.context();
            for block in &instance.module().blocks {
                let expansions = [
                    block.body.expr("count"),
                    block.body.expr("for_each"),
                    block.enabled(),
                ];
                let waiting = expansions
                    .into_iter()
                    .flatten()
                    .filter(|expr| context.eval(expr).is_pending());
                places.extend(waiting.map(|expr| expr.place()));
            }
        }
        places.sort();
        places.dedup();
        places
    }

    fn move_variables(&self, request: &Speculation, rewrite: &mut Rewrite) -> Result<(), Obstacle> {
        let root = self.root().module().clone();
        let (mut declarations, mut arguments) = (String::new(), String::new());
        for (name, variable) in root
            .variables
            .iter()
            .filter(|(name, _)| request.variables.contains_key(*name))
        {
            let default = variable.default();
            if variable.declared_type == Some(Type::Unknown)
                || default.as_ref().is_some_and(|it| !it.is_wholly_known())
            {
                return Err((title(&variable.block), variable.place()));
            }
            let line = |name: &str, value: Option<String>| {
                value.map_or(String::new(), |it| format!("  {name} = {it}\n"))
            };
            let flag = |name: &str, set: bool| line(name, set.then(|| "true".into()));
            let flags =
                flag("sensitive", variable.sensitive) + &flag("ephemeral", variable.ephemeral);
            let settings = line("type", variable.declared_type.as_ref().map(Type::to_string))
                + &line("default", default.map(|default| default.to_hcl()))
                + &line("nullable", Some(variable.nullable.to_string()));
            declarations += &format!("variable \"{name}\" {{\n{settings}{flags}}}\n\n");
            declarations += &format!("output \"{name}\" {{\n  value = var.{name}\n{flags}}}\n\n");
            arguments += &line(name, Some(request.variables[name].to_typed_hcl()));
            rewrite
                .module(&root)
                .move_variable(name, format!("module.{VARIABLES_MODULE}.{name}"));
        }
        if !arguments.is_empty() {
            let call = format!(
                "module \"{VARIABLES_MODULE}\" {{\n  source = \"./{GENERATED_DIR}\"\n{arguments}}}\n"
            );
            rewrite.module(&root).additions.insert(call);
            rewrite
                .new_files
                .push((root.dir.join(GENERATED_DIR).join("main.tf"), declarations));
        }
        Ok(())
    }
}

fn pending(value: &Value) -> Value {
    if value.is_unknown() {
        value.clone().marked(Marks::PENDING)
    } else {
        value.map_members(pending)
    }
}

/// As its header is written: `provider "kubernetes"`.
fn title(block: &Block) -> String {
    block
        .labels
        .iter()
        .fold(block.kind.clone(), |title, label| {
            format!("{title} \"{label}\"")
        })
}
