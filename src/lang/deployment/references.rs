//! What a name means inside a module instance.

use super::context::Context;
use super::instance::Slot;
use super::remote;
use crate::base::{Place, ProjectPath, Result};
use crate::files::Tree;
use crate::lang::value::Marks;
use crate::lang::{Flavor, Notice, Scope, Type, Value};

/// Attributes that hold a path, and that providers give back as they were set.
const PATH_ATTRIBUTES: [&str; 6] = [
    "filename",
    "output_dir",
    "output_path",
    "source",
    "source_dir",
    "source_file",
];

impl Context<'_> {
    fn count_secret(&self, reference: (Value, usize)) -> (Value, usize) {
        let deployment = self.instance.deployment;
        if deployment.secret_outputs.is_some() && reference.0.is_sensitive() {
            deployment.secrets_met.update(|met| met + 1);
        }
        reference
    }

    /// `steps` are those after the resource's name.
    fn resource(&self, address: &str, steps: &[Value]) -> (Value, usize) {
        let instance = &self.instance;
        let Some(block) = instance.module().resources.get(address) else {
            return (Value::unknown(), 0);
        };
        let mut opaque = instance.opaque(address, block);
        if instance.holds_secret(address, block, steps) {
            opaque = opaque.sensitive();
        }
        if let Some(planned) = remote::refer(instance, address, block, steps) {
            return (planned.marked(opaque.marks), 0);
        }
        let name = steps
            .get(usize::from(block.is_repeated()))
            .and_then(Value::as_str);
        let Some(path) = name
            .filter(|name| PATH_ATTRIBUTES.contains(name))
            .and_then(|name| block.body.attribute(name))
        else {
            return (opaque, 0);
        };
        let shaped = instance.remember(Slot::Resource, &format!("{address}.{}", path.name), || {
            let paths: Vec<_> = instance
                .context()
                .repeat(block)
                .iter()
                .map(|it| it.eval(&path.expr))
                .collect();
            Value::one_of(Type::Unknown, &paths)
        });
        (
            shaped.marked(opaque.marks),
            usize::from(block.is_repeated()) + 1,
        )
    }
}

impl Scope for Context<'_> {
    fn reference(
        &self,
        root: &str,
        steps: &[Value],
        _: &dyn Fn() -> Place,
    ) -> Result<(Value, usize)> {
        if let Some((_, value)) = self
            .repetition
            .names
            .iter()
            .rev()
            .find(|(name, _)| name == root)
        {
            return Ok(self.count_secret((value.clone(), 0)));
        }
        let (instance, deployment) = (&self.instance, self.instance.deployment);
        let name = |at: usize| steps.get(at).and_then(Value::as_str);
        let after = |used: usize, (value, more): (Value, usize)| (value, used + more);
        let path = |path: &str| (Value::string(path).marked(Marks::PATH), 1);
        Ok(self.count_secret(match (root, name(0), name(1)) {
            ("var", Some(name), _) => (instance.variable(name), 1),
            ("local", Some(name), _) => (instance.local(name), 1),
            ("module", Some(name), _) => after(1, instance.module_value(name, &steps[1..])),
            ("path", Some("module"), _) => (instance.frame.path.clone(), 1),
            ("path", Some("root"), _) => path("."),
            ("path", Some("cwd"), _) => path(
                &deployment
                    .directory
                    .absolute(deployment.tree.root())
                    .to_string_lossy(),
            ),
            ("terraform" | "tofu", Some("workspace"), _) => (deployment.workspace.clone(), 1),
            ("data" | "ephemeral", Some(kind), Some(name)) => after(
                2,
                self.resource(&format!("{root}.{kind}.{name}"), &steps[2..]),
            ),
            ("resource", Some(kind), Some(name)) => {
                after(2, self.resource(&format!("{kind}.{name}"), &steps[2..]))
            }
            (kind, Some(name), _) => {
                after(1, self.resource(&format!("{kind}.{name}"), &steps[1..]))
            }
            _ => (Value::unknown(), 0),
        }))
    }

    fn hides_fallbacks(&self) -> bool {
        self.instance.deployment.secret_outputs.is_some()
    }

    fn tree(&self) -> &dyn Tree {
        self.instance.deployment.tree
    }

    fn directory(&self) -> &ProjectPath {
        &self.instance.deployment.directory
    }

    fn flavor(&self) -> Option<Flavor> {
        Some(self.instance.deployment.flavor)
    }

    fn notice(&self, notice: Notice, place: &dyn Fn() -> Place) {
        self.record(notice, place);
    }
}
