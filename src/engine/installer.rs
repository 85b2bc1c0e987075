//! What all the `init`s of a checkout share: provider packages, and the choices made for whatever
//! floats. It starts no engine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::OnceLock;

use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::ModuleCall;
use super::lock_file::{self, Selections};
use super::packages::Packages;
use crate::base::Result;
use crate::files::{Digest, Workdir, load_value, save_value};
use crate::lang::Flavor;

const VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct InitSpec {
    /// Constraints by address, such as `hashicorp/aws`; with a host only if the code gives one.
    pub providers: BTreeMap<String, BTreeSet<String>>,
    pub calls: Vec<ModuleCall>,
    pub backend: Digest,
    /// Files for `-backend-config`.
    pub backend_config: Vec<PathBuf>,
    pub skips_backend: bool,
    pub upgrade: bool,
    pub force: bool,
    /// Downloaded modules lie in the working directory's `.terraform`, whatever the data directory:
    /// their `path.module` shows in plans.
    pub modules_beside_code: bool,
    /// All its constraints are known, and its providers may be hosted.
    pub is_for_hosted_plan: bool,
}

/// The version of each provider, and the version or digest of each module that floats.
pub type Resolved = BTreeMap<String, String>;

/// A choice of providers that is made once and then holds for every unit that asks the same.
pub(super) struct Question {
    pub name: String,
    /// The provider that it is about. `None` stands for those that only downloaded modules name.
    pub address: Option<String>,
}

impl InitSpec {
    /// For a directory with no provider and no module.
    pub fn of_backend(backend: Digest) -> InitSpec {
        InitSpec {
            providers: BTreeMap::new(),
            calls: Vec::new(),
            backend,
            backend_config: Vec::new(),
            skips_backend: false,
            upgrade: false,
            force: false,
            modules_beside_code: false,
            is_for_hosted_plan: false,
        }
    }

    /// `None` for a provider that the code does not name.
    pub(super) fn constraints_on(&self, address: &str, flavor: Flavor) -> Option<Vec<&String>> {
        let is_it = |source: &str| {
            [
                source.to_lowercase(),
                format!("{}/{}", flavor.registry(), source.to_lowercase()),
            ]
            .contains(&address.to_owned())
        };
        let named = Vec::from_iter(self.providers.iter().filter(|(source, _)| is_it(source)));
        (!named.is_empty()).then(|| {
            named
                .into_iter()
                .flat_map(|(_, constraints)| constraints)
                .collect()
        })
    }

    /// Each provider's name in [`Resolved`], and its full address.
    pub(super) fn wanted(&self, flavor: Flavor) -> impl Iterator<Item = (String, String)> {
        let is_builtin =
            |source: &str| source.contains("builtin/") || source == "hashicorp/terraform";
        self.providers
            .iter()
            .filter(move |(source, _)| !is_builtin(source))
            .map(move |(source, constraints)| {
                let host = if source.matches('/').count() < 2 {
                    format!("{}/", flavor.registry())
                } else {
                    String::new()
                };
                let constraints = Vec::from_iter(constraints.iter().map(String::as_str)).join(", ");
                (
                    format!("provider {source} {constraints}")
                        .trim_end()
                        .to_owned(),
                    host + &source.to_lowercase(),
                )
            })
    }

    /// What `locked` leaves open. Downloaded modules add constraints that cannot be seen from here,
    /// so only units that download the same ones ask the same question.
    pub(super) fn questions(&self, flavor: Flavor, locked: &Selections) -> Vec<Question> {
        let remote = self.calls.iter().filter(|call| call.is_remote());
        let remote: BTreeSet<_> = remote.map(|call| (&call.source, &call.version)).collect();
        let scope = format!(
            "{} {}",
            flavor.registry(),
            Digest::of_value(&remote).short()
        );
        let open = self
            .wanted(flavor)
            .filter(|(_, address)| self.upgrade || !locked.contains_key(address));
        let mut questions: Vec<_> = open
            .map(|(name, address)| Question {
                name: format!("{scope} {name}"),
                address: Some(address),
            })
            .collect();
        if !remote.is_empty() && (self.upgrade || locked.is_empty()) {
            let name = format!(
                "{scope} others {}",
                Digest::of_value(&self.providers).short()
            );
            questions.push(Question {
                name,
                address: None,
            });
        }
        questions
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Choices {
    providers: BTreeMap<String, Selections>,
    modules: BTreeMap<String, String>,
}

#[derive(Default)]
struct Memory {
    choices: Option<Choices>,
    /// What this installer chose itself, which is all that an upgrade may reuse.
    renewed: BTreeSet<String>,
}

impl Memory {
    fn choices(&mut self) -> &mut Choices {
        self.choices.get_or_insert_default()
    }
}

pub struct Installer {
    pub(super) workdir: Workdir,
    packages: OnceLock<Packages>,
    memory: Mutex<Memory>,
}

impl Installer {
    pub fn new(workdir: &Workdir) -> Installer {
        Installer {
            workdir: workdir.clone(),
            packages: OnceLock::new(),
            memory: Mutex::default(),
        }
    }

    /// Keeps providers in `dir`, not under the user's cache directory.
    #[cfg(test)]
    pub fn with_packages_in(self, dir: std::path::PathBuf) -> Installer {
        Installer {
            packages: Packages(dir).into(),
            ..self
        }
    }

    pub(super) fn packages(&self) -> &Packages {
        self.packages
            .get_or_init(|| Packages::open(self.workdir.path()))
    }

    /// `None` if something floats and only an `init` can tell. A provider's version is given
    /// whether it comes from the lock file or from memory, so the answer stays the same when `init`
    /// writes that file.
    pub fn resolved(
        &self,
        spec: &InitSpec,
        flavor: Flavor,
        lock_file: Option<&[u8]>,
    ) -> Option<Resolved> {
        let locked = lock_file.map_or(Some(Selections::new()), lock_file::parse)?;
        let (selections, open) = self.select(spec, flavor, &locked);
        let outdated = |(address, own): (&String, &lock_file::Selection)| {
            selections[address].version != own.version
        };
        if !open.is_empty() || locked.iter().any(outdated) {
            return None;
        }
        let mut names: BTreeMap<String, String> = spec
            .wanted(flavor)
            .map(|(name, address)| (address, name))
            .collect();
        let downloads = spec.calls.iter().any(ModuleCall::is_remote);
        let providers = selections.into_iter().filter_map(|(address, selection)| {
            let name = names
                .remove(&address)
                .or_else(|| downloads.then(|| format!("provider {address}")))?;
            Some(Some((name, selection.version)))
        });
        let modules = spec.calls.iter().filter(|call| call.floats()).map(|call| {
            let name = call.name();
            let mut memory = self.memory();
            let found = memory.choices().modules.get(&module_key(call))?.clone();
            (!spec.upgrade || memory.renewed.contains(&module_key(call))).then_some((name, found))
        });
        providers.chain(modules).collect()
    }

    /// The lock file's selections with the remembered ones added, and the questions that have no
    /// answer yet.
    pub(super) fn select(
        &self,
        spec: &InitSpec,
        flavor: Flavor,
        locked: &Selections,
    ) -> (Selections, Vec<Question>) {
        let mut selections = locked.clone();
        let mut questions = spec.questions(flavor, locked);
        questions.retain(|question| {
            let mut memory = self.memory();
            let usable = !spec.upgrade || memory.renewed.contains(&question.name);
            let Some(answer) = memory
                .choices()
                .providers
                .get(&question.name)
                .filter(|_| usable)
            else {
                return true;
            };
            for (address, selection) in answer {
                if locked
                    .get(address)
                    .is_none_or(|own| own.version != selection.version)
                {
                    selections.insert(address.clone(), selection.clone());
                }
            }
            false
        });
        (selections, questions)
    }

    /// Keeps what an `init` chose. The last choice of a module wins, so that units come to agree.
    pub(super) fn remember(
        &self,
        spec: &InitSpec,
        flavor: Flavor,
        questions: &[Question],
        installed: &Selections,
        modules: Vec<(&ModuleCall, String)>,
    ) -> Result<()> {
        if questions.is_empty() && modules.is_empty() {
            return Ok(());
        }
        let _lock = self.workdir.lock(".resolved", || (), &|| false)?;
        let named: Vec<_> = spec.wanted(flavor).map(|(_, address)| address).collect();
        let mut memory = self.memory();
        memory.choices = self.load().or(memory.choices.take());
        for question in questions {
            let mut answer = installed.clone();
            answer.retain(|address, _| {
                question
                    .address
                    .as_ref()
                    .map_or(!named.contains(address), |own| own == address)
            });
            memory
                .choices()
                .providers
                .insert(question.name.clone(), answer);
            memory.renewed.insert(question.name.clone());
        }
        for (call, found) in modules {
            memory.choices().modules.insert(module_key(call), found);
            memory.renewed.insert(module_key(call));
        }
        // Choices that are not saved are made again.
        let _ = save_value(
            &self.workdir.path().join("resolved"),
            VERSION,
            memory.choices(),
        );
        Ok(())
    }

    /// Learns what other processes chose meanwhile.
    pub(super) fn reload(&self) {
        let mut memory = self.memory.lock();
        memory.choices = self.load().or(memory.choices.take());
    }

    fn load(&self) -> Option<Choices> {
        load_value(&self.workdir.path().join("resolved"), VERSION)
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        let mut memory = self.memory.lock();
        memory
            .choices
            .get_or_insert_with(|| self.load().unwrap_or_default());
        memory
    }
}

fn module_key(call: &ModuleCall) -> String {
    Digest::of_value(&(&call.source, &call.version)).to_string()
}
