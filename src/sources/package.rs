//! A downloaded package, and where the checkout keeps it.

use serde::{Deserialize, Serialize};

use super::address::ModuleSource;
use crate::base::ProjectPath;
use crate::files::{Kind, Tree};

const STORE: &str = ".tfgraph/modules";

pub const VERSION: u32 = 1;

pub fn module_store() -> ProjectPath {
    ProjectPath::new(STORE)
}

pub trait InStore {
    /// Whether it lies in a downloaded package.
    fn is_fetched(&self) -> bool;
}

impl InStore for ProjectPath {
    fn is_fetched(&self) -> bool {
        self.as_str()
            .strip_prefix(STORE)
            .is_some_and(|rest| rest.starts_with('/'))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    /// The digest of its files, which names its directory.
    pub content: String,
    /// The module's directory in it.
    pub dir: String,
    /// A registry's.
    pub version: Option<String>,
    /// Its `ref` is named like a release, and is no tag.
    #[serde(default)]
    pub is_of_a_branch: bool,
}

impl Package {
    pub fn module_dir(&self) -> ProjectPath {
        self.top().join(&self.dir)
    }

    pub fn top(&self) -> ProjectPath {
        module_store().join(&self.content)
    }

    /// The module's directory in it.
    pub fn dir(&self) -> ProjectPath {
        ProjectPath::new(&self.dir)
    }

    pub(super) fn from_record(bytes: &[u8]) -> Option<Package> {
        let (version, package): (u32, Package) = serde_json::from_slice(bytes).ok()?;
        (version == VERSION).then_some(package)
    }
}

impl ModuleSource {
    /// What has been fetched for it.
    pub fn find(&self, tree: &dyn Tree) -> Option<Package> {
        let bytes = tree.read(&module_store().join(&self.record_name())).ok()?;
        let mut package = Package::from_record(&bytes)?;
        let is_there = tree.kind(&module_store().join(&package.content)) == Kind::Dir;
        package.dir = ProjectPath::new(&package.dir)
            .join(self.subdir())
            .to_string();
        is_there.then_some(package)
    }

    /// It may give other code tomorrow, and not within a range of versions.
    pub fn is_on_a_branch(&self, tree: &dyn Tree) -> bool {
        self.version.is_none()
            && (self.floats() || self.find(tree).is_some_and(|it| it.is_of_a_branch))
    }

    pub(super) fn record_name(&self) -> String {
        format!("{}.json", self.key().short())
    }
}
