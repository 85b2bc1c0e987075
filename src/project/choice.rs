//! Which engine a unit gets, and why. It starts none.

use std::sync::OnceLock;

use super::spec::{Evidence, Project, UnitSpec};
use crate::base::ProjectPath;
use crate::files::{Kind, Tree};
use crate::lang::{Flavor, LOCK_FILE, VERSION_FILES};

#[derive(Clone)]
pub struct Choice {
    /// A name or a path.
    pub program: String,
    pub basis: Basis,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Basis {
    Named,
    Evidence(ProjectPath),
    Installed,
    /// Both are installed, and nothing speaks for either.
    Guess,
}

impl Choice {
    /// The engine itself has the last word; this serves where none is started.
    pub fn likely_flavor(&self) -> Flavor {
        let name = self.program.rsplit('/').next().unwrap_or_default();
        if name.contains("terraform") {
            Flavor::Terraform
        } else {
            Flavor::Tofu
        }
    }
}

pub struct Chooser {
    /// From the command line or the environment.
    named: Option<String>,
    /// For a stack without evidence of its own.
    general: OnceLock<Choice>,
}

impl Chooser {
    pub fn new(named: Option<String>) -> Chooser {
        Chooser {
            named,
            general: OnceLock::new(),
        }
    }

    /// Where nothing speaks for either engine.
    pub fn installed() -> Choice {
        let (program, basis) = match (
            which::which("terraform").is_ok(),
            which::which("tofu").is_ok(),
        ) {
            (true, true) => ("terraform", Basis::Guess),
            (true, false) => ("terraform", Basis::Installed),
            (false, _) => ("tofu", Basis::Installed),
        };
        Choice {
            program: program.into(),
            basis,
        }
    }

    pub fn choose(&self, project: &Project, unit: &UnitSpec) -> Choice {
        if let Some(program) = self.named.as_ref().or(unit.settings.engine.as_ref()) {
            return Choice {
                program: program.clone(),
                basis: Basis::Named,
            };
        }
        let evidence_in = |dir: &ProjectPath| {
            let found = project.candidates.binary_search_by(|it| it.dir.cmp(dir));
            project.candidates[found.ok()?]
                .outline
                .value
                .evidence
                .as_ref()
        };
        match unit.dirs().find_map(evidence_in) {
            Some(evidence) => evidence.choice(),
            None => self.general.get_or_init(|| general(project)).clone(),
        }
    }
}

impl Evidence {
    fn choice(&self) -> Choice {
        Choice {
            program: self.flavor.program().into(),
            basis: Basis::Evidence(self.file.clone()),
        }
    }
}

fn general(project: &Project) -> Choice {
    let stacks = project
        .candidates
        .iter()
        .filter(|candidate| candidate.verdict.is_stack());
    let all: Vec<&Evidence> = stacks
        .filter_map(|candidate| candidate.outline.value.evidence.as_ref())
        .collect();
    if let Some(first) = all
        .first()
        .filter(|first| all.iter().all(|other| other.flavor == first.flavor))
    {
        return first.choice();
    }
    Chooser::installed()
}

/// The strongest sign in or above `dir` of the engine that its owners use.
pub fn evidence(tree: &dyn Tree, dir: &ProjectPath, backend: Option<&str>) -> Option<Evidence> {
    let entries = tree.list(dir).ok()?;
    let text = |file: &ProjectPath| {
        tree.read(file)
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .ok()
    };
    // Speaks only where the text names one engine and not the other.
    let by_words = |file: ProjectPath, terraform: &str, tofu: &str| {
        let text = text(&file)?;
        let names = |word: &str| text.lines().any(|line| line.trim_start().starts_with(word));
        match (names(terraform), names(tofu)) {
            (true, false) => Some(Evidence {
                flavor: Flavor::Terraform,
                file,
            }),
            (false, true) => Some(Evidence {
                flavor: Flavor::Tofu,
                file,
            }),
            _ => None,
        }
    };
    let present = |file: ProjectPath, flavor| {
        (tree.kind(&file) != Kind::Absent).then_some(Evidence { flavor, file })
    };
    let lock_file = || {
        let (terraform, tofu) = (
            "provider \"registry.terraform.io/",
            "provider \"registry.opentofu.org/",
        );
        by_words(dir.join(LOCK_FILE), terraform, tofu)
    };
    let tofu_file = || {
        let entry = entries
            .iter()
            .find(|entry| entry.name.ends_with(".tofu") || entry.name.ends_with(".tofu.json"))?;
        present(dir.join(&entry.name), Flavor::Tofu)
    };
    let version_file = || {
        let parent =
            |dir: &ProjectPath| (!dir.is_root() && !dir.is_outside()).then(|| dir.parent());
        // A directory above is probed and not listed: a stack must not depend on the names of all
        // its neighbours.
        std::iter::successors(Some(dir.clone()), parent).find_map(|near| {
            let mut names = VERSION_FILES
                .iter()
                .filter(|name| near != *dir || tree.lists(dir, name) == Ok(true));
            names.find_map(|&name| match name {
                ".opentofu-version" => present(near.join(name), Flavor::Tofu),
                ".terraform-version" => present(near.join(name), Flavor::Terraform),
                _ => by_words(near.join(name), "terraform ", "opentofu "),
            })
        })
    };
    let data_dir = || {
        entries.iter().find(|entry| entry.name == ".terraform")?;
        present(
            dir.join(".terraform/providers/registry.opentofu.org"),
            Flavor::Tofu,
        )
        .or_else(|| {
            present(
                dir.join(".terraform/providers/registry.terraform.io"),
                Flavor::Terraform,
            )
        })
    };
    let cloud = || {
        (backend == Some("cloud")).then(|| Evidence {
            flavor: Flavor::Terraform,
            file: dir.clone(),
        })
    };
    lock_file()
        .or_else(tofu_file)
        .or_else(version_file)
        .or_else(data_dir)
        .or_else(cloud)
}
