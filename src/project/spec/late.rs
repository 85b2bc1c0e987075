//! The part of a unit's spec that may use other units' values and decrypted files. It is worked out in
//! each analysis.

use std::any::Any;
use std::collections::BTreeSet;

use super::hook::Hook;
use super::host::Host;
use super::settings::BackendConfig;
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::{Digest, Tree};
use crate::lang::{Finding, Parser, Value};

/// One read of another unit: of one output, or of an object of them all.
pub struct OutputRead<'a> {
    pub unit: &'a str,
    pub output: Option<&'a str>,
    pub place: Place,
    /// The reader can do without it, so the other unit need not declare it.
    pub is_optional: bool,
}

/// What a late part can ask for.
#[derive(Clone, Copy)]
pub struct LateContext<'a> {
    pub tree: &'a dyn Tree,
    pub parser: &'a Parser,
    pub host: &'a dyn Host,
    pub outputs: &'a dyn Fn(OutputRead) -> Result<Value>,
    pub decrypt: Decrypter<'a>,
}

#[derive(Default)]
pub struct Late {
    /// Values that the engine gets as `TF_VAR_*`, so that every other source wins over them.
    pub presets: Vec<Input>,
    /// Nulls, which come between `terraform.tfvars` and the other automatic files.
    pub nulls: Vec<Input>,
    pub files: Vec<GivenFile>,
    /// The type of backend that the code must declare, with the settings that complete it.
    pub backend: Option<(String, BackendConfig, Place)>,
    pub hooks: Vec<Hook>,
    /// The files that were evaluated for it. They count by what they gave, and not by their bytes.
    pub evaluated: BTreeSet<ProjectPath>,
    /// Stands for their text.
    pub tokens: Option<Digest>,
    /// The files that count although nothing reads them.
    pub marked: BTreeSet<ProjectPath>,
    /// Globs of what it may read once their paths are known.
    pub possible_files: BTreeSet<ProjectPath>,
    /// A value in it may hold an unknown, and so not tell what it was made from.
    pub has_unknowns: bool,
    /// Some of it needs a value that is not known yet.
    pub is_waiting: bool,
    /// It rests on an answer of the host that the spec's digest lacks.
    pub is_fleeting: bool,
    pub secrets: Vec<String>,
    /// For `check`.
    pub advice: Vec<Finding>,
}

/// A file for the directory where the engine runs.
pub struct GivenFile {
    /// From that directory.
    pub path: String,
    pub text: String,
    pub is_secret: bool,
    pub place: Place,
    pub over_existing: OverExisting,
}

pub enum OverExisting {
    Replace,
    Yield,
    /// It replaces a file whose first line ends like this, and any other is this error.
    ReplaceMarked(&'static str, Diagnostic),
    Refuse(Diagnostic),
}

/// One entry of one `inputs`.
pub struct Input {
    pub name: String,
    pub value: Value,
    pub place: Place,
}

/// Gives the clear text of a SOPS file as a secret, or an unknown.
pub type Decrypter<'a> = &'a dyn Fn(&ProjectPath) -> Result<Value>;

/// How a front end works out a unit's [`Late`] part.
pub trait LatePart: Any + Send + Sync {
    /// With its first error beside it.
    fn provide(&self, context: LateContext) -> (Late, Option<Diagnostic>);

    /// Stands for all that it uses but the context.
    fn digest(&self) -> Digest;
}
