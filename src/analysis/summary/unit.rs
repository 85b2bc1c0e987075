//! The two results of analysing a unit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::observed::Observed;
use super::part::Parts;
use super::storage::Storage;
use super::upstream::Upstream;
use crate::base::{Diagnostic, Place, ProjectPath};
use crate::engine::ModuleCall;
use crate::files::{Digest, HashKey, Packed, Traced};
use crate::graph::NodeId;
use crate::lang::{Binding, Finding, Type, Value};
use crate::project::Hook;
use crate::secrets::Mask;
use crate::state::{Backend, Located};
use crate::template::{Rendered, Wanted};

/// Holds no secret, so it is stored.
#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub inputs: Inputs,
    pub health: Health,
    pub state: OwnState,
    pub upstream: UpstreamReads,
    pub declared: Packed<Declared>,
    pub install: Install,
    /// The engine runs in a copy of its files.
    pub mirrored: bool,
}

/// What its plan depends on.
#[derive(Serialize, Deserialize)]
pub struct Inputs {
    /// The parts of the key that need neither the engine nor a state.
    pub parts: Packed<Parts>,
    pub digest: Digest,
    /// Of the configuration alone, unkeyed: the same in any clone.
    pub configuration: Digest,
    /// Stands for how it uses other units, where their values being unknown hides that from
    /// `parts`.
    pub wiring: Digest,
    /// Globs of the files that it may turn out to read, once other units' values are known.
    pub possible_files: BTreeSet<ProjectPath>,
    /// Of all that the analysis read.
    pub reads: Digest,
    /// The whole project's digest, if the analysis used more of it than the unit's spec.
    pub project: Option<Digest>,
    /// The build's report files that were left out.
    pub reports: Vec<ProjectPath>,
    /// It is not stored: its trace holds a path that was built from a secret, or it rests on what a
    /// program printed.
    pub is_fleeting: bool,
    /// The outputs of tasks and templates that it reads.
    pub generated: BTreeSet<ProjectPath>,
    pub modules: Vec<ProjectPath>,
    pub templates: Vec<ProjectPath>,
    /// Those, and the files that they read.
    pub rendered_from: BTreeSet<ProjectPath>,
    /// The files that it needs decrypted.
    pub encrypted: Vec<ProjectPath>,
    pub data_sources: Vec<String>,
}

/// What is wrong with it, or in doubt.
#[derive(Serialize, Deserialize)]
pub struct Health {
    /// Why it cannot be prepared at all.
    pub errors: Vec<Diagnostic>,
    /// Why its plan is sure to fail.
    pub findings: Vec<Finding>,
    /// Why its plan cannot be kept.
    pub uncached: Option<Diagnostic>,
    pub notes: Vec<String>,
    /// A template or its `inputs` need a value that is not known yet.
    pub waiting: bool,
    /// Some of its configuration could not be read, so it may declare more than is listed.
    pub partial: bool,
}

/// Where its state lies.
#[derive(Serialize, Deserialize)]
pub struct OwnState {
    /// Without its secrets.
    pub backend: Backend,
    pub backend_has_secrets: bool,
    pub encrypted: bool,
    pub workspace: Option<String>,
    pub located: Located,
    /// The files that backends' settings name by relative paths. They may be credentials, so their
    /// content does not count.
    pub files: Vec<ProjectPath>,
}

/// What it reads of other units and states.
#[derive(Serialize, Deserialize)]
pub struct UpstreamReads {
    pub uses: Vec<Use>,
    pub remotes: Vec<Remote>,
}

/// What its root module declares.
#[derive(Serialize, Deserialize)]
pub struct Declared {
    pub variables: Vec<String>,
    pub outputs: Vec<String>,
    pub sensitive_outputs: Vec<String>,
    pub sensitive_variables: Vec<String>,
    /// Resources and module calls, as `aws_vpc.main`, `data.aws_ami.base` and `module.net`.
    pub resources: Vec<String>,
    /// It has credentials or encrypted files, or declares a sensitive variable or output.
    pub has_secrets: bool,
    /// Its `inputs` have failed and had met or missed a secret, such as a token that only an earlier commit needed.
    /// So any variable without a value may be one.
    pub has_failed_near_a_secret: bool,
    /// The `const` variables, which Terraform needs in every command that loads the code.
    pub constants: Vec<String>,
    /// The ephemeral variables.
    pub ephemeral: Vec<String>,
    /// An apply may run a provisioner or an action. True in doubt.
    pub runs_commands: bool,
    /// The patterns of `protect_resources` that match nothing in its code.
    pub idle_protection: Vec<String>,
}

/// What `init` must install.
#[derive(Serialize, Deserialize)]
pub struct Install {
    /// Each provider's version constraints.
    pub providers: BTreeMap<String, BTreeSet<String>>,
    pub calls: Vec<ModuleCall>,
    /// Only `init` can tell which code it gets for a module or a provider.
    pub floats: bool,
    /// The keys of the calls whose code has not been fetched.
    pub unfetched: Vec<String>,
    pub may_fetch: bool,
}

impl Summary {
    /// Whether other units' values or decrypted files may change it.
    pub fn needs_values(&self) -> bool {
        !self.upstream.uses.is_empty() || !self.inputs.encrypted.is_empty()
    }

    /// Why one of a plain unit's files could not be read. Where no engine has the last word, that
    /// is an error.
    pub fn unparsed(&self) -> Option<&Diagnostic> {
        self.health
            .uncached
            .as_ref()
            .filter(|_| self.health.partial)
    }
}

/// A read of another unit, by `inputs` or by a template.
#[derive(Clone, Serialize, Deserialize)]
pub struct Use {
    pub unit: NodeId,
    pub wanted: Wanted,
    pub place: Place,
    pub by_template: bool,
    /// The other unit need not declare it.
    pub is_optional: bool,
    pub known: bool,
    /// The parts of the value that are used, each by the keys that lead to it. No keys mean all of it.
    pub parts: BTreeSet<Vec<String>>,
    pub answer: Option<Digest>,
}

impl Use {
    pub fn holds(&self, upstream: &dyn Upstream, hash: &HashKey) -> bool {
        let value = upstream.read(self.unit, &self.wanted).ok();
        value.map(|value| self.digest(&value, hash)) == self.answer
    }

    /// Stands for what it uses of the value, so that one entry of a hub's map concerns only its readers.
    pub fn digest(&self, value: &Value, hash: &HashKey) -> Digest {
        let fingerprint = |keys: &Vec<String>| {
            let part = keys
                .iter()
                .try_fold(value, |outer, key| outer.as_map()?.get(key));
            let part = part.filter(|_| value.is_plain());
            part.map(Value::fingerprint)
                .ok_or_else(|| value.fingerprint())
        };
        hash.digest(&Vec::from_iter(self.parts.iter().map(fingerprint)))
    }
}

/// One instance of a `terraform_remote_state` or `tfe_outputs`.
#[derive(Serialize, Deserialize)]
pub struct Remote {
    pub address: String,
    /// Without its secrets.
    pub backend: Backend,
    pub has_secrets: bool,
    pub located: Located,
    /// `None` if it may use any.
    pub outputs: Option<BTreeSet<String>>,
    /// Those without which the plan is sure to fail, and where each is read.
    pub required: Vec<(String, Place)>,
    pub workspace: Option<String>,
    pub place: Place,
}

#[derive(Clone)]
pub enum Content {
    /// The bytes of this file, which is not the same path for an overlay.
    Copy(ProjectPath),
    Rendered(Arc<Traced<Rendered>>),
}

/// Holds values, secrets among them, so it is never stored.
pub struct Detail {
    /// All that the engine may read, at the paths where it looks.
    pub files: BTreeMap<ProjectPath, Content>,
    /// Module directories that are reached through a symlink: as written, and resolved.
    pub links: Vec<(ProjectPath, ProjectPath)>,
    /// The local states that it reads: where the engine looks for each, and where it is.
    pub state_links: Vec<(ProjectPath, ProjectPath)>,
    /// Globs.
    pub products: Vec<ProjectPath>,
    pub bindings: BTreeMap<String, Binding>,
    /// The values that the engine would not find by itself.
    pub passed: BTreeMap<String, Value>,
    pub ephemeral: BTreeSet<String>,
    pub storage: Storage,
    /// In the order of [`UpstreamReads::remotes`].
    pub remotes: Vec<Storage>,
    /// `plan_args` and `TF_CLI_ARGS*`, without their variables.
    pub plan_args: Vec<String>,
    pub cli_args: Vec<(String, String)>,
    /// The `TF_VAR_*` that its spec presets.
    pub presets: Vec<(String, Value)>,
    pub hooks: Vec<Hook>,
    /// Whether the code can see the checkout's path.
    pub uses_place: Option<Place>,
    pub mask: Mask,
    pub observed: Observed,
    /// Where its providers act, without credentials and the same in any clone.
    pub targets: BTreeMap<String, Value>,
    /// The types of its outputs, as far as the code tells them.
    pub output_types: BTreeMap<String, Type>,
    /// What its inputs are made from, where other units' values hide that from their own.
    pub ingredients: Vec<Value>,
    /// The files and the environment variables that were read for those.
    pub ingredient_files: BTreeSet<ProjectPath>,
    pub ingredient_variables: BTreeSet<String>,
}

impl Detail {
    /// The user's own file and line behind a place in a rendered or overlaid file.
    pub fn origin(&self, place: Place) -> Place {
        origin(self.files.get(&place.file), place)
    }
}

pub fn origin(content: Option<&Content>, place: Place) -> Place {
    match content {
        Some(Content::Rendered(rendered)) => rendered.value.origin(place.line).unwrap_or(place),
        Some(Content::Copy(source)) => Place {
            file: source.clone(),
            ..place
        },
        None => place,
    }
}
