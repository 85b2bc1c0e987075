//! A directory of configuration as one module, with its override files merged. Only types and
//! defaults are evaluated.

mod constraint;
mod merge;
mod variables;
mod versions;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Block, Body, Expr, File, Parser};
use crate::base::{Diagnostic, Place, ProjectPath};
use crate::files::{Kind, Tree};

pub(crate) use constraint::{constraint, declared_type};
pub use variables::{
    Assignment, Binding, Given, Variable, assignments_in, bind_variables, parse_variable_flag,
    read_variable_file,
};
pub use versions::meets_constraint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Flavor {
    Terraform,
    Tofu,
}

impl Flavor {
    pub fn program(self) -> &'static str {
        match self {
            Flavor::Terraform => "terraform",
            Flavor::Tofu => "tofu",
        }
    }

    pub fn registry(self) -> &'static str {
        match self {
            Flavor::Terraform => "registry.terraform.io",
            Flavor::Tofu => "registry.opentofu.org",
        }
    }

    /// The engine whose registry a lock file names. OpenTofu may use providers of both.
    pub fn of_lock_file(bytes: &[u8]) -> Option<Flavor> {
        let text = String::from_utf8_lossy(bytes);
        let names = |flavor: &Flavor| text.contains(&format!("provider \"{}/", flavor.registry()));
        let by_tofu = text
            .lines()
            .next()
            .is_some_and(|header| header.contains("\"tofu init\""));
        [Flavor::Tofu, Flavor::Terraform]
            .into_iter()
            .find(names)
            .map(|flavor| if by_tofu { Flavor::Tofu } else { flavor })
    }
}

pub const LOCK_FILE: &str = ".terraform.lock.hcl";

/// The files by which version managers choose an engine and its version.
pub const VERSION_FILES: [&str; 7] = [
    ".opentofu-version",
    ".terraform-version",
    ".tool-versions",
    "mise.local.toml",
    ".mise.local.toml",
    "mise.toml",
    ".mise.toml",
];

/// A configuration file's name as its stem and its `.tf`, `.tofu`, `.tf.json` or `.tofu.json`.
fn split_name(name: &str) -> Option<(&str, &'static str)> {
    let split = |suffix| Some((name.strip_suffix(suffix)?, suffix));
    [".tf", ".tofu", ".tf.json", ".tofu.json"]
        .into_iter()
        .find_map(split)
        .filter(|_| !name.starts_with('.'))
}

pub fn is_config_file(name: &str, flavor: Flavor) -> bool {
    split_name(name).is_some_and(|(_, suffix)| flavor == Flavor::Tofu || suffix.starts_with(".tf"))
}

pub fn is_override_file(name: &str) -> bool {
    split_name(name).is_some_and(|(stem, _)| stem == "override" || stem.ends_with("_override"))
}

pub struct Module {
    pub dir: ProjectPath,
    /// Those that parsed, as written, in the order of their names.
    pub files: Vec<Arc<File>>,
    /// Every top-level block but `locals`, with overrides merged.
    pub blocks: Vec<Arc<Block>>,
    pub variables: BTreeMap<String, Variable>,
    pub locals: BTreeMap<String, super::Attribute>,
    pub outputs: BTreeMap<String, Output>,
    pub calls: BTreeMap<String, Call>,
    /// By their addresses: `aws_vpc.main`, `data.aws_ami.base`, `ephemeral.random_password.db`.
    pub resources: BTreeMap<String, Arc<Block>>,
    /// Files that did not parse. The rest still loads.
    pub errors: Vec<Diagnostic>,
}

pub struct Output {
    pub sensitive: bool,
    pub block: Arc<Block>,
}

pub struct Call {
    pub block: Arc<Block>,
}

impl Call {
    const META_ARGUMENTS: [&str; 7] = [
        "source",
        "version",
        "count",
        "for_each",
        "providers",
        "depends_on",
        "ignore_nested_deprecations",
    ];

    pub fn place(&self) -> Place {
        self.block.place()
    }

    /// The source, if it is written out.
    pub fn source(&self) -> Option<&str> {
        self.block.body.expr("source")?.literal()?.as_str()
    }

    /// The attributes that set the module's variables.
    pub fn arguments(&self) -> impl Iterator<Item = &super::Attribute> {
        self.block
            .body
            .attributes
            .iter()
            .filter(|attribute| !Call::META_ARGUMENTS.contains(&attribute.name.as_str()))
    }
}

pub fn is_local_source(source: &str) -> bool {
    ["./", "../", ".\\", "..\\"]
        .iter()
        .any(|start| source.starts_with(start))
}

/// A setting such as `sensitive`, which the engines read without any scope.
fn flag(body: &Body, name: &str) -> Option<bool> {
    body.expr(name)?
        .constant()
        .ok()?
        .convert(&super::Type::Bool)
        .ok()?
        .as_bool()
}

impl Variable {
    /// Terraform evaluates a `const` variable whenever it loads the configuration.
    pub fn is_constant(&self) -> bool {
        flag(&self.block.body, "const") == Some(true)
    }
}

fn resource_address(block: &Block) -> Option<String> {
    match (block.kind.as_str(), &block.labels[..]) {
        ("resource", [kind, name]) => Some(format!("{kind}.{name}")),
        (mode @ ("data" | "ephemeral"), [kind, name]) => Some(format!("{mode}.{kind}.{name}")),
        _ => None,
    }
}

impl Module {
    pub fn load(tree: &dyn Tree, parser: &Parser, dir: &ProjectPath, flavor: Flavor) -> Module {
        let mut errors = Vec::new();
        let entries = tree.list(dir).unwrap_or_else(|error| {
            errors.push(error);
            Arc::default()
        });
        let names = || {
            entries
                .iter()
                .filter(|entry| entry.kind != Kind::Dir)
                .map(|entry| entry.name.as_str())
        };
        let is_hidden = |name: &str| match split_name(name) {
            Some((stem, suffix)) if flavor == Flavor::Tofu && suffix.starts_with(".tf") => names()
                .any(|other| {
                    other
                        .strip_prefix(stem)
                        .and_then(|rest| rest.strip_prefix(".tofu"))
                        == Some(&suffix[3..])
                }),
            _ => false,
        };
        let mut files = Vec::new();
        for name in names().filter(|name| is_config_file(name, flavor) && !is_hidden(name)) {
            match parser.file(tree, &dir.join(name)) {
                Ok(file) => files.push(file),
                Err(error) => errors.push(error),
            }
        }
        let (blocks, locals) = merge::merge(&files);
        let named = |kind: &'static str| {
            let blocks = blocks
                .iter()
                .filter(move |block| block.kind == kind && block.labels.len() == 1);
            blocks.map(|block| (block.labels[0].clone(), block.clone()))
        };
        let output = |block: Arc<Block>| Output {
            sensitive: flag(&block.body, "sensitive") == Some(true),
            block,
        };
        // A data source inside a `check` is read like any other.
        let checks = blocks.iter().filter(|block| block.kind == "check");
        let scoped = checks.flat_map(|check| check.body.blocks_of("data").cloned().map(Arc::new));
        let resources = blocks
            .iter()
            .cloned()
            .chain(scoped)
            .filter_map(|block| Some((resource_address(&block)?, block)));
        Module {
            dir: dir.clone(),
            variables: named("variable")
                .map(|(name, block)| (name, Variable::new(block)))
                .collect(),
            outputs: named("output")
                .map(|(name, block)| (name, output(block)))
                .collect(),
            calls: named("module")
                .map(|(name, block)| (name, Call { block }))
                .collect(),
            resources: resources.collect(),
            files,
            blocks,
            locals,
            errors,
        }
    }

    pub fn blocks_of<'m>(&'m self, kind: &'m str) -> impl Iterator<Item = &'m Block> {
        self.blocks
            .iter()
            .map(|block| &**block)
            .filter(move |block| block.kind == kind)
    }

    /// The blocks of that kind inside `terraform` blocks.
    pub fn settings<'m>(&'m self, kind: &'m str) -> impl Iterator<Item = &'m Block> {
        self.blocks_of("terraform")
            .flat_map(move |block| block.body.blocks_of(kind))
    }

    /// The `backend` or `cloud` block.
    pub fn backend(&self) -> Option<&Block> {
        self.settings("backend")
            .chain(self.settings("cloud"))
            .next()
    }

    /// `cloud` for a `cloud` block.
    pub fn backend_kind(&self) -> Option<&str> {
        self.backend()
            .map(|block| block.labels.first().unwrap_or(&block.kind).as_str())
    }

    /// The sources that are written out and start with `./` or `../`.
    pub fn local_sources(&self) -> Vec<String> {
        let sources = self
            .calls
            .values()
            .filter_map(Call::source)
            .filter(|source| is_local_source(source));
        sources.map(|source| source.replace('\\', "/")).collect()
    }

    /// Each `required_providers` entry by its local name.
    pub fn required_providers(&self) -> BTreeMap<String, Requirement> {
        let attributes = self
            .settings("required_providers")
            .flat_map(|block| &block.body.attributes);
        let text = |expr: &Expr| expr.constant().ok()?.to_text();
        let requirement = |attribute: &super::Attribute| {
            let members = attribute.expr.members();
            let member = |name| text(&members.iter().flatten().find(|(key, _)| key == name)?.1);
            let version = if members.is_some() {
                member("version")
            } else {
                text(&attribute.expr)
            };
            Requirement {
                source: member("source"),
                version,
                place: attribute.place(),
            }
        };
        attributes
            .map(|attribute| (attribute.name.clone(), requirement(attribute)))
            .collect()
    }
}

pub struct Requirement {
    pub source: Option<String>,
    pub version: Option<String>,
    pub place: Place,
}
