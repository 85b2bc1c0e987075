//! The start of the walk over a unit: its arguments, its `inputs`, and its root module with the
//! variables bound. Every later step reads this.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::by_hand::workspace;
use super::declarations::Declarations;
use super::root::Root;
use super::variables::Sources;
use super::view::View;
use crate::analysis::loaded::Arguments;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Trace, Tracker};
use crate::lang::{Deployment, Flavor, Module, Value};
use crate::project::{Input, InputContext};
use crate::secrets::Mask;
use crate::template::Wanted;

pub struct Walk<'a> {
    pub view: &'a View<'a>,
    pub flavor: Flavor,
    pub errors: Errors,
    pub arguments: Arguments,
    /// `None` while even their names are unknown.
    pub inputs: Option<Vec<Input>>,
    /// Stands for the expression of `inputs`, if it reads other units or encrypted files.
    pub wiring: Wiring,
    pub sources: Sources,
    pub root: Root,
    pub workspace: Option<String>,
    pub workspace_note: Option<String>,
}

/// Broken code is normal input: the walk goes on, so that the unit keeps the edges that can be
/// found.
pub struct Errors(RefCell<Vec<Diagnostic>>);

impl Errors {
    pub fn add(&self, error: Diagnostic) {
        let mut errors = self.0.borrow_mut();
        if !errors.contains(&error) {
            errors.push(error);
        }
    }

    pub fn or_default<T: Default>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.add(error);
            T::default()
        })
    }

    pub fn take(&self) -> Vec<Diagnostic> {
        self.0.take()
    }
}

impl<'a> Walk<'a> {
    /// `late_trace` is what the spec's late part has read.
    pub fn start(
        view: &'a View<'a>,
        flavor: Flavor,
        errors: Vec<Diagnostic>,
        late_trace: Option<&Trace>,
    ) -> Walk<'a> {
        let analyzer = view.loaded.analyzer;
        let errors = Errors(RefCell::new(errors));
        let arguments = errors.or_default(Arguments::of(view.unit, &analyzer.ambient, view));
        let flags: Vec<_> = arguments
            .variables
            .iter()
            .chain(&analyzer.options.variables)
            .collect();
        let mut declarations = Declarations::new(view, flavor);
        let (inputs, wiring, sources, root) = loop {
            let round = Errors(RefCell::default());
            view.withhold.set(true);
            let (inputs, wiring) = evaluate_inputs(view, &declarations, &round, late_trace);
            let given = inputs.as_deref();
            let sources = round.or_default(Sources::gather(view, given, &flags, &declarations));
            let root = Root::load(view, flavor, &sources);
            if !declarations.learn(&root.module) {
                let undecrypted = view.reader.undecrypted.take().into_values();
                let found = undecrypted.chain(round.take()).chain(root.errors.clone());
                found.for_each(|error| errors.add(error));
                break (inputs, wiring, sources, root);
            }
            view.forget_configuration();
            view.reader.variables.take();
        };
        let (workspace, workspace_note) = errors.or_default(workspace(view));
        Walk {
            view,
            flavor,
            errors,
            arguments,
            inputs,
            wiring,
            sources,
            root,
            workspace,
            workspace_note,
        }
    }

    pub fn deployment(&self) -> Deployment<'a> {
        let bindings = self.root.bindings.iter();
        let values = bindings.map(|(name, binding)| (name.clone(), binding.value.clone()));
        Deployment::new(
            self.view,
            &self.view.loaded.analyzer.parser,
            self.flavor,
            self.root.module.clone(),
            values.collect(),
            Value::string(self.workspace.as_deref().unwrap_or("default")),
        )
    }

    /// Whether a template or `inputs` need a value that is not known yet.
    pub fn is_waiting(&self) -> bool {
        self.inputs.is_none() || self.view.late.is_waiting || !self.view.drafts().is_empty()
    }

    pub fn unparsed(&self, modules: &[Arc<Module>]) -> Option<Diagnostic> {
        let in_modules = modules.iter().flat_map(|module| &module.errors);
        in_modules.chain(&self.sources.unreadable).next().cloned()
    }

    /// Whether some of the configuration, or the names of its inputs, could not be read.
    pub fn is_partial(&self, modules: &[Arc<Module>]) -> bool {
        self.inputs.is_none() || self.may_lack_blocks(modules)
    }

    /// Whether the engine may see blocks that this walk has not.
    pub fn may_lack_blocks(&self, modules: &[Arc<Module>]) -> bool {
        let view = self.view;
        view.unit.lacks_its_source()
            || !view.drafts().is_empty()
            || self.inputs.is_none() && !view.templates().is_empty()
            || self.unparsed(modules).is_some()
            || !view.errors().is_empty()
    }
}

fn evaluate_inputs(
    view: &View,
    declarations: &Declarations,
    errors: &Errors,
    late_trace: Option<&Trace>,
) -> (Option<Vec<Input>>, Wiring) {
    let View {
        loaded,
        unit,
        reader,
        ..
    } = *view;
    let hash = &loaded.analyzer.hash;
    let outputs = |name: &str, path: &[&str], place| {
        let (output, keys) = (path.first().copied(), path.get(1..).unwrap_or_default());
        let wanted = output.map_or(Wanted::Outputs, |name| Wanted::Output(name.into()));
        reader.read_unit(name, wanted, keys, place, false)
    };
    // An error may quote any part of a decrypted file, not only those that become variables.
    let clear_texts = Mask::default();
    let decrypt = |path: &ProjectPath| {
        let text = reader.decrypt(path)?;
        clear_texts.add_all(text.secrets());
        Ok(text)
    };
    let seen = RefCell::new(Vec::new());
    let possible_files = RefCell::new(BTreeSet::new());
    let tree = Tracker::new(reader.disk.files(), hash);
    let context = InputContext {
        tree: &tree,
        outputs: &outputs,
        decrypt: &decrypt,
        declares: &|name| declarations.has(name),
        may_read: &|glob| _ = possible_files.borrow_mut().insert(glob),
        witness: &|value| seen.borrow_mut().push(value.clone()),
    };
    let inputs = unit
        .inputs(&loaded.project, &context)
        .unwrap_or_else(|error| {
            reader
                .has_failed_near_a_secret
                .set(seen.borrow().iter().any(Value::is_sensitive));
            errors.add(clear_texts.diagnostic(error));
            Some(Vec::new())
        });
    let trace = tree.trace();
    reader.disk.absorb(&trace);

    for dir in trace.listed() {
        // The pattern is not known here, and a template beside its files may read this very unit.
        let is_from_task = |path: &ProjectPath| loaded.generated.is_of_a_task(path);
        let inside = loaded.generated.matching(&dir.join("*"));
        reader
            .generated
            .borrow_mut()
            .extend(inside.into_iter().filter(is_from_task));
    }
    let has_unknowns = view.late.has_unknowns
        || !reader.uses.borrow().is_empty()
        || !reader.encrypted.borrow().is_empty();
    if !has_unknowns {
        return (inputs, Wiring::default());
    }
    let as_value = |digest: Digest| Value::string(digest.to_string());
    let late_reads = late_trace.map(|it| it.digest_without(&view.late.evaluated));
    let mut wiring = Wiring {
        digest: view
            .late
            .tokens
            .map(|tokens| hash.digest(&(tokens, late_reads))),
        possible_files: possible_files.take(),
        ingredients: Vec::from_iter(view.late.tokens.map(as_value)),
        trace: trace.clone(),
    };
    if unit.has_inputs() {
        let locals = &loaded.project.locals;
        let seen: Vec<Value> = seen.take();
        // An expression is hashed without its comments and layout.
        let expressions = Vec::from_iter(unit.input_attributes().map(|inputs| &inputs.expr));
        let encrypted =
            Vec::from_iter(expressions.iter().map(|it| locals.digests_of_encrypted(it)));
        let values = Vec::from_iter(seen.iter().map(Value::fingerprint));
        wiring.digest = Some(hash.digest(&(wiring.digest, &expressions, encrypted, values, trace)));
        wiring
            .ingredients
            .push(as_value(Digest::of_value(&expressions)));
        wiring.ingredients.extend(seen);
    }
    (inputs, wiring)
}

/// How a unit's inputs are made, where their values hold unknowns and so do not tell.
#[derive(Default)]
pub struct Wiring {
    pub digest: Option<Digest>,
    /// The same without a key: the expressions' digest, and the value of each name in them.
    pub ingredients: Vec<Value>,
    /// What the expressions read.
    pub trace: Trace,
    /// Globs of what they may read once their paths are known.
    pub possible_files: BTreeSet<ProjectPath>,
}
