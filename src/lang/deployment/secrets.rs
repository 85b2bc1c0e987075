//! Where secrets can go. The code is evaluated once more, with their marks also passing through
//! remote states, resources and modules that cannot be seen into.

use std::collections::{BTreeMap, BTreeSet};

use super::instance::Slot;
use super::remote::{holds_outputs, is_remote_state};
use super::{Deployment, Instance};
use crate::base::{Place, ProjectPath};
use crate::lang::value::is_word;
use crate::lang::{Block, Value, locate};
use crate::secrets::Mask;

/// Attributes that repeat another of the same resource.
const ECHOES: [(&str, &str); 4] = [
    ("input", "output"),
    ("labels", "effective_labels"),
    ("labels", "terraform_labels"),
    ("tags", "tags_all"),
];
/// These steer the engine, and no provider sees them.
const META: [&str; 7] = [
    "connection",
    "count",
    "depends_on",
    "for_each",
    "lifecycle",
    "provider",
    "provisioner",
];

/// Addresses have their module path, and no instance keys.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct SecretPlaces {
    /// The top-level attributes and nested blocks that a secret reaches. A `connection` counts as
    /// `provisioner`.
    pub attributes: BTreeMap<String, BTreeSet<String>>,
    /// Resources and data sources whose provider may compute any attribute from a secret, each with
    /// the attributes that are known to hold none.
    pub all_but: BTreeMap<String, BTreeSet<String>>,
    /// Modules that are given a secret and cannot be seen into, such as `module.db`.
    pub modules: BTreeSet<String>,
    /// The root module's.
    pub outputs: BTreeSet<String>,
    /// The encrypted files from which those secrets may come.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub encrypted_files: BTreeSet<ProjectPath>,
}

impl SecretPlaces {
    pub fn is_empty(&self) -> bool {
        *self == SecretPlaces::default()
    }

    /// From now on it also hides what `other` does.
    pub fn absorb(&mut self, other: &SecretPlaces) {
        for (address, names) in &other.attributes {
            self.attributes
                .entry(address.clone())
                .or_default()
                .extend(names.iter().cloned());
        }
        for (address, open) in &other.all_but {
            let own = self
                .all_but
                .entry(address.clone())
                .or_insert_with(|| open.clone());
            own.retain(|name| open.contains(name));
        }
        self.modules.extend(other.modules.iter().cloned());
        self.outputs.extend(other.outputs.iter().cloned());
        self.encrypted_files
            .extend(other.encrypted_files.iter().cloned());
    }

    /// What it hides at `old`, it hides at `new` too.
    pub fn follow(&mut self, old: &str, new: &str) {
        let mut moved = SecretPlaces::default();
        moved.attributes.extend(
            self.attributes
                .get(old)
                .map(|names| (new.to_owned(), names.clone())),
        );
        moved.all_but.extend(
            self.all_but
                .get(old)
                .map(|names| (new.to_owned(), names.clone())),
        );
        self.absorb(&moved);
    }

    pub fn hides(&self, address: &str, attribute: &str) -> bool {
        let holds = |module: &String| {
            address
                .strip_prefix(module)
                .is_some_and(|rest| rest.starts_with('.'))
        };
        self.attributes
            .get(address)
            .is_some_and(|it| it.contains(attribute))
            || self
                .all_but
                .get(address)
                .is_some_and(|it| !it.contains(attribute))
            || self.modules.iter().any(holds)
    }
}

impl Deployment<'_> {
    /// A path that is not known may be any of the secret files.
    pub(super) fn note_if_secret(&self, path: &Value, directory: &ProjectPath) {
        let is_secret = match path.as_str() {
            _ if self.secret_files.is_empty() => false,
            Some(path) => self
                .secret_files
                .contains(&locate(self.tree, directory, path)),
            None => true,
        };
        self.secret_files_read
            .update(|count| count + usize::from(is_secret));
    }

    /// A plain word or a line of a script would be found all over any text.
    pub(super) fn note_derived(&self, text: &str) {
        if self.secret_outputs.is_some() && !is_word(text) && !text.contains('\n') {
            self.derived_secrets.borrow_mut().insert(text.to_owned());
        }
    }

    /// `variables` are root variables that are secret although their values carry no mark.
    /// `outputs` are the sensitive outputs of remote states, by address. `lines` have a secret
    /// written into them, and so have `files`. The `mask` gets the texts that the code makes of secrets.
    pub fn secret_places(
        &self,
        variables: &BTreeSet<String>,
        outputs: BTreeMap<String, BTreeSet<String>>,
        lines: Vec<Place>,
        files: BTreeSet<ProjectPath>,
        mask: &Mask,
    ) -> SecretPlaces {
        let mut values = self.variables.clone();
        for name in variables {
            let value = values.remove(name).unwrap_or_else(Value::unknown);
            values.insert(name.clone(), value.sensitive());
        }
        let probe = Deployment {
            planned: None,
            secret_outputs: Some(outputs),
            secret_lines: lines,
            secret_files: files,
            ..self.supposing(values, BTreeMap::new())
        };
        let mut places = SecretPlaces::default();
        // A block with no instance counts too: the plan shows what is destroyed.
        for instance in probe.all_instances() {
            instance.add_secret_places(&mut places);
        }
        let root = probe.root();
        let outputs = root.module().outputs.keys();
        places.outputs = outputs
            .filter(|name| root.output(name).is_sensitive())
            .cloned()
            .collect();
        mask.add_all(probe.derived_secrets.take());
        places
    }
}

impl Instance<'_> {
    fn add_secret_places(&self, places: &mut SecretPlaces) {
        let calls = self.frame.key.split('.').filter(|name| !name.is_empty());
        let path: String = calls.map(|name| format!("module.{name}.")).collect();
        for (address, block) in &self.module().resources {
            let mut secret = self.secret_attributes(address, block);
            let full = format!("{path}{address}");
            if let Some(plain) = plain_attributes(block, &secret) {
                let all_but = places
                    .all_but
                    .entry(full.clone())
                    .or_insert_with(|| plain.clone());
                all_but.retain(|name| plain.contains(name));
            }
            if is_remote_state(block) && !self.secret_outputs(address, block).is_empty() {
                secret.insert("outputs".into());
            }
            if !secret.is_empty() {
                places.attributes.entry(full).or_default().extend(secret);
            }
        }
        // An import's id is printed, and becomes the resource's.
        for block in self.module().blocks_of("import") {
            let is_secret = self.find_secret_attributes(block).contains("id");
            let target = block
                .body
                .expr("to")
                .map(|to| without_keys(to.text().trim_matches('"')));
            if let Some(target) = target.filter(|_| is_secret) {
                places
                    .attributes
                    .entry(format!("{path}{target}"))
                    .or_default()
                    .insert("id".into());
            }
        }
        for (name, call) in &self.module().calls {
            let address = format!("module.{name}");
            let is_unseen = self.called(name).is_none_or(|called| called.ids.is_empty());
            if is_unseen && !self.secret_attributes(&address, &call.block).is_empty() {
                places.modules.insert(format!("{path}{address}"));
            }
        }
    }

    /// Empty unless secrets are being followed.
    pub(super) fn secret_attributes(&self, address: &str, block: &Block) -> BTreeSet<String> {
        if self.deployment.secret_outputs.is_none() {
            return BTreeSet::new();
        }
        let names = self.remember(Slot::Secrets, address, || {
            Value::strings(self.find_secret_attributes(block))
        });
        let names = names.items().unwrap_or_default();
        names.iter().filter_map(Value::to_text).collect()
    }

    fn find_secret_attributes(&self, block: &Block) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for context in self.context().repeat(block) {
            for attribute in block
                .body
                .attributes
                .iter()
                .filter(|it| it.name != "depends_on")
            {
                if context.eval(&attribute.expr).is_sensitive() {
                    names.insert(attribute.name.clone());
                }
            }
            for nested in &block.body.blocks {
                let kind = match nested.generated_kind() {
                    "connection" => "provisioner",
                    kind => kind,
                };
                context.walk_block(nested, &mut |context, attribute| {
                    if context.eval(&attribute.expr).is_sensitive() {
                        names.insert(kind.to_owned());
                    }
                });
            }
        }
        for (given, echo) in ECHOES {
            if names.contains(given) {
                names.insert(echo.to_owned());
            }
        }
        names
    }

    fn secret_outputs(&self, address: &str, block: &Block) -> BTreeSet<String> {
        let Some(outputs) = &self.deployment.secret_outputs else {
            return BTreeSet::new();
        };
        let contexts = self.context().repeat(block);
        let known = contexts
            .iter()
            .filter_map(|context| outputs.get(&context.address_of(address)));
        known.flatten().cloned().collect()
    }

    /// Whether a reference to a resource may give a secret. `steps` are those after its name.
    pub(super) fn holds_secret(&self, address: &str, block: &Block, steps: &[Value]) -> bool {
        if self.deployment.secret_outputs.is_none() {
            return false;
        }
        let step = |at: usize| steps.get(at + usize::from(block.is_repeated()))?.as_str();
        let secret = self.secret_attributes(address, block);
        if is_remote_state(block) && step(0).is_none_or(holds_outputs) {
            let outputs = self.secret_outputs(address, block);
            let is_secret = step(1).map_or(!outputs.is_empty(), |name| outputs.contains(name));
            return is_secret || secret.contains("defaults");
        }
        match step(0) {
            Some(name) => {
                secret.contains(name)
                    || plain_attributes(block, &secret).is_some_and(|it| !it.contains(name))
            }
            None => secret.iter().any(|name| !META.contains(&name.as_str())),
        }
    }
}

/// The names of a reference such as `module.m[each.key].t.n[0]`.
fn without_keys(reference: &str) -> String {
    let mut depth = 0;
    let is_outside = |letter: &char| {
        depth += i32::from(*letter == '[');
        let is_outside = depth == 0;
        depth -= i32::from(*letter == ']');
        is_outside
    };
    reference.chars().filter(is_outside).collect()
}

/// The attributes that hold no secret, where all others may. `None` if none is computed from one.
fn plain_attributes(block: &Block, secret: &BTreeSet<String>) -> Option<BTreeSet<String>> {
    if is_remote_state(block) || matches!(block.label(0), "terraform_data" | "null_resource") {
        return None;
    }
    let is_resource = block.kind == "resource";
    let spreads = |name: &&String| {
        let is_echoed = ECHOES
            .iter()
            .any(|(given, echo)| given == name || echo == name);
        // A provider that takes a credential marks what it makes of it.
        let is_credential = ["password", "secret", "token", "private_key"]
            .iter()
            .any(|word| name.contains(word));
        !(META.contains(&name.as_str()) || is_resource && (is_echoed || is_credential))
    };
    let spreading: Vec<&String> = secret.iter().filter(spreads).collect();
    if spreading.is_empty() {
        return None;
    }
    let attributes = block.body.attributes.iter().map(|it| it.name.as_str());
    let mut plain: BTreeSet<&str> = attributes
        .chain(block.body.blocks.iter().map(Block::generated_kind))
        .collect();
    let names_it = |name: &&String| {
        ["name", "bucket", "identifier", "key", "path", "id"]
            .iter()
            .any(|end| name.ends_with(end))
    };
    if is_resource && !spreading.iter().any(names_it) {
        plain.extend(["id", "arn"]);
    }
    plain.retain(|name| !secret.contains(*name));
    Some(plain.into_iter().map(str::to_owned).collect())
}
