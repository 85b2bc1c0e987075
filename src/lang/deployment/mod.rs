//! One root module with its values. Module instances are evaluated when asked for, and once.
//! Resources, data sources and modules that have not been fetched are unknown.

mod calls;
mod context;
mod instance;
mod reads;
mod references;
mod refusals;
mod remote;
mod secrets;
mod sources;
mod survey;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use self::instance::Frame;
use self::reads::Reads;
use super::{Flavor, Module, Parser, Type, Value};
use crate::base::{Place, ProjectPath};
use crate::files::Tree;

pub use context::Context;
pub(crate) use context::Presence;
pub use instance::{Instance, Resource};
pub use reads::{Read, Target};
pub use refusals::Refusal;
pub use remote::RemoteState;
pub use secrets::SecretPlaces;
pub use sources::computed_sources;
pub use survey::{CallSite, Settings, Survey};

/// What is known of the world beyond the files that exist.
pub trait Surroundings {
    /// The directory that holds a downloaded module, if it has been fetched.
    fn fetched(&self, source: &str, version: Option<&str>) -> Option<ProjectPath>;

    /// Whether something is yet to write this entry of `dir`, or files under it.
    fn will_make(&self, dir: &ProjectPath, name: &str) -> bool;
}

pub struct Deployment<'a> {
    surroundings: Option<&'a dyn Surroundings>,
    tree: &'a dyn Tree,
    parser: &'a Parser,
    pub(super) flavor: Flavor,
    pub(super) variables: BTreeMap<String, Value>,
    workspace: Value,
    /// Where the engine runs: the root module's directory, with symlinks resolved.
    directory: ProjectPath,
    /// In a speculation, remote states' planned outputs by address. Only then is `Marks::PENDING`
    /// followed through resources.
    planned: Option<BTreeMap<String, Value>>,
    /// While secrets are followed: the sensitive outputs of remote states, by address. Only then does
    /// `Marks::SENSITIVE` pass through resources.
    secret_outputs: Option<BTreeMap<String, BTreeSet<String>>>,
    /// While secrets are followed, the lines of generated code into which one was written.
    secret_lines: Vec<Place>,
    /// The texts that the code has made of secrets.
    derived_secrets: RefCell<std::collections::BTreeSet<String>>,
    /// How many references gave a sensitive value while secrets were followed.
    secrets_met: Cell<usize>,
    /// The files that hold a secret, and how often one was read.
    secret_files: std::collections::BTreeSet<crate::base::ProjectPath>,
    secret_files_read: Cell<usize>,
    /// How many instances were made inside other instances.
    nested_instances: Cell<usize>,
    /// The root's comes first.
    frames: RefCell<Vec<Rc<Frame>>>,
    loaded: RefCell<BTreeMap<ProjectPath, Arc<Module>>>,
    reads: RefCell<Reads>,
    /// The size of the values that the frames remember.
    kept: Cell<usize>,
}

impl<'a> Deployment<'a> {
    /// `variables` are the root's, as `bind_variables` gives them; one that is missing is unknown.
    pub fn new(
        tree: &'a dyn Tree,
        parser: &'a Parser,
        flavor: Flavor,
        root: Arc<Module>,
        variables: BTreeMap<String, Value>,
        workspace: Value,
    ) -> Self {
        Deployment {
            tree,
            parser,
            flavor,
            variables,
            workspace,
            directory: tree.resolve(&root.dir),
            surroundings: None,
            secret_outputs: None,
            secret_lines: Vec::new(),
            derived_secrets: RefCell::default(),
            secrets_met: Cell::new(0),
            secret_files: Default::default(),
            secret_files_read: Cell::new(0),
            nested_instances: Cell::new(0),
            planned: None,
            frames: RefCell::new(vec![Frame::root(root).into()]),
            loaded: RefCell::default(),
            reads: RefCell::default(),
            kept: Cell::new(0),
        }
    }

    pub fn within(self, surroundings: &'a dyn Surroundings) -> Self {
        Deployment {
            surroundings: Some(surroundings),
            ..self
        }
    }

    /// The same code with other values, some of them pending.
    pub(crate) fn supposing(
        &self,
        variables: BTreeMap<String, Value>,
        planned: BTreeMap<String, Value>,
    ) -> Self {
        let root = self.root().module().clone();
        let fresh = Deployment::new(
            self.tree,
            self.parser,
            self.flavor,
            root,
            variables,
            self.workspace.clone(),
        );
        Deployment {
            planned: Some(planned),
            surroundings: self.surroundings,
            loaded: self.loaded.clone(),
            ..fresh
        }
    }

    /// The same code, with the other variables unknown, and the workspace too unless it is
    /// `chosen`.
    pub fn knowing_only(&self, is_known: impl Fn(&str) -> bool, chosen: bool) -> Self {
        let variables = self
            .variables
            .clone()
            .into_iter()
            .filter(|(name, _)| is_known(name))
            .collect();
        let workspace = if chosen {
            self.workspace.clone()
        } else {
            Value::unknown_of(Type::String)
        };
        Deployment {
            planned: None,
            workspace,
            ..self.supposing(variables, BTreeMap::new())
        }
    }

    pub fn root(&self) -> Instance<'_> {
        self.instance(0)
    }

    fn instance(&self, id: usize) -> Instance<'_> {
        Instance {
            deployment: self,
            frame: self.frames.borrow()[id].clone(),
        }
    }

    /// The root and every instance of a loaded module, each before those that it calls. A call that
    /// makes no instance is left out; one whose `count` or `for_each` is unknown comes once.
    pub fn instances(&self) -> Vec<Instance<'_>> {
        self.all_instances()
            .into_iter()
            .filter(|instance| instance.presence() != Presence::Absent)
            .collect()
    }

    /// With a stand-in for each call that makes no instance, since the engine still loads and
    /// validates its module.
    pub(crate) fn all_instances(&self) -> Vec<Instance<'_>> {
        let (mut all, mut waiting) = (Vec::new(), vec![self.root()]);
        while let Some(instance) = waiting.pop() {
            for name in instance.module().calls.keys().rev() {
                waiting.extend(
                    instance
                        .called(name)
                        .iter()
                        .flat_map(|it| &it.ids)
                        .rev()
                        .map(|id| self.instance(*id)),
                );
            }
            all.push(instance);
        }
        all
    }

    /// The address of each instance of a resource, with `[*]` for a key that is not known. `None` where
    /// `moved` blocks in the code may give others.
    pub fn instance_addresses(&self) -> Option<Vec<String>> {
        let mut addresses = Vec::new();
        for instance in self.all_instances() {
            let module = instance.module();
            if module.blocks.iter().any(|block| block.kind == "moved") {
                return None;
            }
            for (address, block) in &module.resources {
                addresses.extend(
                    instance
                        .context()
                        .repeat(block)
                        .iter()
                        .filter(|it| it.presence() != Presence::Absent)
                        .map(|it| it.address_of(address)),
                );
            }
        }
        Some(addresses)
    }

    /// The root first, and each directory once.
    pub fn modules(&self) -> Vec<Arc<Module>> {
        self.all_instances();
        [self.root().module().clone()]
            .into_iter()
            .chain(self.loaded.borrow().values().cloned())
            .collect()
    }

    /// The text of all that is sensitive in variables and locals, at any depth.
    pub fn secrets(&self) -> BTreeSet<String> {
        let mut secrets = BTreeSet::new();
        for instance in self.all_instances() {
            let Module {
                variables, locals, ..
            } = &**instance.module();
            let mut values: Vec<_> = locals.keys().map(|name| instance.local(name)).collect();
            for (name, variable) in variables.iter().filter(|(_, variable)| variable.sensitive) {
                // As given, since an argument of the wrong type is a secret still.
                let given = instance
                    .caller()
                    .and_then(|(call, context)| Some(context.eval(call.body.expr(name)?)));
                values.extend(
                    given
                        .into_iter()
                        .chain(variable.default())
                        .map(Value::sensitive),
                );
            }
            secrets.extend(values.iter().flat_map(Value::secrets));
        }
        secrets
    }

    fn load(&self, dir: &ProjectPath) -> Arc<Module> {
        let load = || Module::load(self.tree, self.parser, dir, self.flavor).into();
        self.loaded
            .borrow_mut()
            .entry(dir.clone())
            .or_insert_with(load)
            .clone()
    }
}
