//! Evaluates every expression of a deployment once, to learn what its plan depends on.

use std::collections::{BTreeMap, BTreeSet};

use super::reads::Usage;
use super::remote::{is_remote_state, remote_states};
use super::{Context, Deployment, Instance, Presence, Read, RemoteState};
use crate::base::{Diagnostic, Place, ProjectPath};
use crate::lang::value::HOLE;
use crate::lang::{Attribute, Block, Body, Expr, Module, Notice, Value};

#[derive(Debug, Default)]
pub struct Survey {
    /// Missing modules and the like: the engine is sure to fail.
    pub errors: Vec<Diagnostic>,
    pub reads: Vec<Read>,
    /// The first limit that an expression reached. Its read is then unbounded.
    pub limit: Option<Diagnostic>,
    /// The first call that is past the limit of module instances, and so was not followed.
    pub unvisited: Option<Diagnostic>,
    /// Files that the engine writes, with `*` for each unknown part.
    pub products: Vec<ProjectPath>,
    /// Likewise, the targets of `>` and `>>` in its commands.
    pub redirected: Vec<ProjectPath>,
    /// A provider packs a directory of which only the plan tells.
    pub has_unknown_directory: bool,
    /// The first use of the checkout's own path.
    pub uses_place: Option<Place>,
    /// The first thing that makes a plan depend on when it is made.
    pub uses_clock: Option<Place>,
    /// The first data source that runs a program, which may read any file.
    pub runs_program: Option<Place>,
    /// An apply may run a provisioner or an action.
    pub runs_commands: bool,
    pub provider_blocks: Vec<ProviderBlock>,
    pub backend: Option<Settings>,
    /// OpenTofu's `encryption` block.
    pub encrypted: bool,
    pub remote_states: Vec<RemoteState>,
    /// Addresses, without those of remote states.
    pub data_sources: Vec<String>,
    /// Every module call, in the order of their keys.
    pub calls: Vec<CallSite>,
    /// The constraints on each provider, implied ones too, by its address in lower case:
    /// `hashicorp/aws`.
    pub providers: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub kind: String,
    /// A nested block is an object.
    pub values: BTreeMap<String, Value>,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub struct CallSite {
    /// `a.b` for the call `b` in the module that the call `a` brings in.
    pub key: String,
    /// Empty if it is not known.
    pub source: String,
    pub version: Option<String>,
    /// A local module's directory as written, and with symlinks resolved.
    pub local: Option<(ProjectPath, ProjectPath)>,
    /// A downloaded module's directory, once it has been fetched.
    pub fetched: Option<ProjectPath>,
}

impl CallSite {
    /// Whether its code is out of sight.
    pub fn is_unseen(&self) -> bool {
        self.local.is_none() && self.fetched.is_none()
    }
}

/// One instance of a `provider` block.
#[derive(Clone, Debug)]
pub struct ProviderBlock {
    /// Such as `provider.aws.west`, after the address of its module.
    pub address: String,
    /// Nested blocks of one kind are a tuple of objects.
    pub values: BTreeMap<String, Value>,
}

/// Resources that their provider replaces once some time has passed.
const EXPIRING: [&str; 5] = [
    "acme_certificate",
    "time_rotating",
    "tls_locally_signed_cert",
    "tls_self_signed_cert",
    "vault_pki_secret_backend_cert",
];

impl Deployment<'_> {
    pub fn survey(&self) -> Survey {
        let (mut survey, mut calls) = (Survey::default(), BTreeMap::new());
        let instances = self.all_instances();
        for instance in &instances {
            visit(instance, &mut survey);
            for called in instance
                .module()
                .calls
                .keys()
                .filter_map(|name| instance.called(name))
            {
                calls
                    .entry(called.site.key.clone())
                    .or_insert_with(|| called.site.clone());
                survey.errors.extend(
                    called
                        .error
                        .clone()
                        .filter(|error| !survey.errors.contains(error)),
                );
            }
        }
        survey.remote_states = instances.iter().flat_map(remote_states).collect();
        survey.calls = calls.into_values().collect();
        self.modules()
            .iter()
            .for_each(|module| add_providers(module, &mut survey.providers));
        let root = self.root();
        survey.encrypted = root.module().settings("encryption").next().is_some();
        survey.backend = root.module().backend().map(|block| Settings {
            kind: block.labels.first().unwrap_or(&block.kind).clone(),
            values: settings(&root.context(), &block.body),
            place: block.place(),
        });
        survey.products.sort();
        survey.products.dedup();
        let reads = self.reads.borrow();
        Survey {
            reads: reads.all(),
            limit: reads.limit.clone(),
            unvisited: reads.unvisited.clone(),
            redirected: reads.redirected.iter().cloned().collect(),
            has_unknown_directory: reads.has_unknown_directory,
            uses_place: reads.uses_place.clone(),
            uses_clock: reads.uses_clock.clone(),
            ..survey
        }
    }
}

fn visit(instance: &Instance, survey: &mut Survey) {
    let (module, context) = (instance.module(), instance.context());
    module
        .locals
        .keys()
        .for_each(|name| drop(instance.local(name)));
    module
        .variables
        .keys()
        .for_each(|name| drop(instance.variable(name)));
    // The data source of a `check` is among the resources, and is seen there.
    let others = module
        .blocks
        .iter()
        .filter(|block| !matches!(&*block.kind, "resource" | "data" | "ephemeral"));
    for block in module.resources.values().chain(others) {
        survey.runs_commands |= runs_commands(block);
        let is_loaded = || {
            instance
                .called(block.label(0))
                .is_some_and(|called| !called.ids.is_empty())
        };
        let goes_out = match block.kind.as_str() {
            "variable" | "terraform" | "check" => false,
            "output" => instance.address().is_empty(),
            "module" => !is_loaded(),
            _ => !is_remote_state(block),
        };
        for context in context.repeat(block) {
            let is_present = context.presence() != Presence::Absent;
            if is_present {
                note_instance(&context, block, survey);
            }
            context.walk(&block.body, &mut |context, attribute| {
                let value = match (block.kind.as_str(), attribute.name.as_str()) {
                    (_, "depends_on")
                    | ("module", "source")
                    | ("variable" | "output", "type" | "description") => {
                        return;
                    }
                    ("variable", "default") => return,
                    // Evaluated already, to make the instances.
                    (_, "for_each") => return,
                    ("output", "value") => instance.output(block.label(0)),
                    _ => context.eval(&attribute.expr),
                };
                if is_product(block, attribute) {
                    let shapes = value
                        .shapes()
                        .into_iter()
                        .filter(|shape| is_present && !shape.starts_with(HOLE));
                    survey
                        .products
                        .extend(shapes.map(|shape| context.locate(&shape.replace(HOLE, "*"))));
                } else if goes_out {
                    let usage = Usage::of(block, &attribute.name);
                    context.mention_as(usage, &block.kind, &value, &|| attribute.expr.place());
                }
            });
        }
    }
}

fn note_instance(context: &Context, block: &Block, survey: &mut Survey) {
    match (block.kind.as_str(), block.label(0)) {
        ("data", kind) if !is_remote_state(block) => {
            let address = format!("data.{}", block.labels.join("."));
            survey.data_sources.push(context.address_of(&address));
            if kind == "external" {
                survey.runs_program.get_or_insert_with(|| block.place());
            }
        }
        ("resource", kind) if EXPIRING.contains(&kind) => {
            context.record(Notice::Clock, &|| block.place())
        }
        ("provider", name) => {
            let values = arguments(context, &block.body);
            let alias = values.get("alias").and_then(Value::to_text);
            let alias = alias.map(|alias| format!(".{alias}")).unwrap_or_default();
            let address = context.address_of(&format!("provider.{name}{alias}"));
            survey
                .provider_blocks
                .push(ProviderBlock { address, values });
        }
        _ => {}
    }
}

/// A block with no instance counts too: destroying its last one may run a provisioner.
fn runs_commands(block: &Block) -> bool {
    // JSON syntax writes nested blocks as attributes.
    block.kind == "action"
        || block.body.blocks_of("provisioner").next().is_some()
        || block.body.attribute("provisioner").is_some()
}

fn arguments(context: &Context, body: &Body) -> BTreeMap<String, Value> {
    let mut values = BTreeMap::new();
    for attribute in body.attributes.iter().filter(|it| it.name != "for_each") {
        values.insert(attribute.name.clone(), context.eval(&attribute.expr));
    }
    let kinds: BTreeSet<&str> = body.blocks.iter().map(Block::generated_kind).collect();
    for kind in kinds {
        let blocks = context.blocks(body, kind).into_iter();
        let objects = blocks.map(|(block, inner)| Value::object(arguments(&inner, &block.body)));
        values.insert(kind.to_owned(), Value::tuple(objects.collect()));
    }
    values
}

fn is_product(block: &Block, attribute: &Attribute) -> bool {
    let writes_file =
        block.kind == "resource" && matches!(block.label(0), "local_file" | "local_sensitive_file");
    let is_own = || {
        block
            .body
            .attributes
            .iter()
            .any(|own| std::ptr::eq(own, attribute))
    };
    matches!(&*block.kind, "resource" | "data")
        && (attribute.name == "output_path" || writes_file && attribute.name == "filename")
        && is_own()
}

fn settings(context: &Context, body: &Body) -> BTreeMap<String, Value> {
    let attributes = body
        .attributes
        .iter()
        .map(|attribute| (attribute.name.clone(), context.eval(&attribute.expr)));
    let blocks = body.blocks.iter().map(|block| {
        (
            block.kind.clone(),
            Value::object(settings(context, &block.body)),
        )
    });
    attributes.chain(blocks).collect()
}

fn add_providers(module: &Module, providers: &mut BTreeMap<String, BTreeSet<String>>) {
    let required = module.required_providers();
    let mut add = |name: &str, version: Option<String>| {
        let source = required
            .get(name)
            .and_then(|requirement| requirement.source.as_deref())
            .unwrap_or(name);
        let address = if source.contains('/') {
            source.into()
        } else {
            format!("hashicorp/{source}")
        };
        if source != "terraform" && !address.starts_with("terraform.io/builtin/") {
            providers
                .entry(address.to_lowercase())
                .or_default()
                .extend(version);
        }
    };
    required
        .iter()
        .for_each(|(name, requirement)| add(name, requirement.version.clone()));
    for block in module.blocks_of("provider") {
        add(
            block.label(0),
            block
                .body
                .expr("version")
                .and_then(|version| version.literal()?.to_text()),
        );
    }
    for block in module.resources.values() {
        let chosen = block.body.expr("provider").and_then(Expr::keywords);
        add(
            chosen.as_ref().map_or(
                block.label(0).split('_').next().unwrap_or_default(),
                |names| &names[0],
            ),
            None,
        );
    }
}
