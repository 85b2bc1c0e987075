//! Finds the files that people pass by hand to a stack with a partial backend, one for each env:
//! `init -backend-config=env/dev/backend.tfvars`, `plan -var-file=dev.tfvars`.

use std::collections::BTreeMap;

use crate::base::ProjectPath;
use crate::files::{Kind, Tree};
use crate::lang::{Flavor, Parser, is_config_file, read_variable_file};

/// How many directories deep the search goes.
const DEPTH: usize = 3;

const VARIABLE_ENDS: &[&str] = &[".tfvars", ".tfvars.json"];
const BACKEND_ENDS: &[&str] = &[".backend", ".tfbackend"];
/// These count as backend files where the path says `backend`.
const SETTINGS_ENDS: &[&str] = &[".tfvars", ".tfvars.json", ".hcl", ".conf", ".config"];

/// Directories in which such files are gathered. Above a stack, only these are searched.
const FOLDERS: &[&str] = &[
    "backend",
    "backend-config",
    "backend-configs",
    "backend_config",
    "backends",
    "config",
    "configs",
    "env",
    "environment",
    "environments",
    "envs",
    "tfvars",
    "variables",
    "vars",
];
/// Words of a file's name that name no env.
const FILLERS: &[&str] = &[
    "auto",
    "azurerm",
    "backend",
    "conf",
    "config",
    "gcs",
    "hcl",
    "json",
    "s3",
    "terraform",
    "tfbackend",
    "tfvars",
];
/// A file with one of these names a single state, so it cannot serve stacks that lie beside it.
const STATE_NAMES: &[&str] = &["address", "key", "path", "prefix", "secret_suffix"];

/// By the env that each file's path names, which is empty if it names none.
#[derive(Default)]
pub struct EnvFiles {
    /// Each gives all the settings that the backend lacks.
    pub backends: BTreeMap<String, Vec<ProjectPath>>,
    pub variables: BTreeMap<String, Vec<ProjectPath>>,
}

impl EnvFiles {
    /// Looks in the stack, and then in the nearest directory above it that has such files.
    pub fn find(
        tree: &dyn Tree,
        parser: &Parser,
        stack: &ProjectPath,
        missing: &[String],
    ) -> EnvFiles {
        let mut found = EnvFiles::default();
        let mut base = stack.clone();
        loop {
            let is_own = base == *stack;
            let mut here = EnvFiles::default();
            for file in candidates(tree, &base, is_own) {
                let name = file.under(&base).unwrap_or(file.as_str());
                let env = env_of(name);
                if is_backend_file(name) {
                    if completes(tree, parser, &file, missing, is_own) {
                        here.backends.entry(env).or_default().push(file);
                    }
                } else if is_passed_by_hand(name) {
                    here.variables.entry(env).or_default().push(file);
                }
            }
            if is_own || !here.backends.is_empty() {
                // The stack's own variables come last, and so win.
                for (env, files) in found.variables {
                    here.variables.entry(env).or_default().extend(files);
                }
                found = here;
            }
            if !found.backends.is_empty() || base.is_root() || base.is_outside() {
                return found;
            }
            base = base.parent();
        }
    }

    /// Also those whose path has the env among other words, as `web-prod.tfvars` has. The longest such env counts.
    pub fn variables_of(&self, env: &str) -> Vec<&ProjectPath> {
        let named = self
            .variables
            .iter()
            .filter(|(name, _)| self.env_in(name) == Some(env));
        named.flat_map(|(_, files)| files).collect()
    }

    pub fn variables_of_no_env(&self) -> Vec<&ProjectPath> {
        let named = self
            .variables
            .iter()
            .filter(|(name, _)| self.env_in(name).is_none());
        named.flat_map(|(_, files)| files).collect()
    }

    fn env_in(&self, name: &str) -> Option<&str> {
        let words = |text: &str| format!("-{}-", text.replace(['.', '_'], "-"));
        let is_denied = |env: &str| {
            ["pre", "non"]
                .iter()
                .any(|word| words(name).contains(&words(&format!("{word}-{env}"))))
        };
        let envs = self.backends.keys().map(String::as_str);
        envs.filter(|env| words(name).contains(&words(env)) && !is_denied(env))
            .max_by_key(|env| env.len())
    }

    /// The backend files, for a message.
    pub fn backend_names(&self) -> Vec<&str> {
        self.backends
            .values()
            .flatten()
            .map(ProjectPath::as_str)
            .collect()
    }
}

/// These are only suggestions, so what cannot be read is passed over.
fn candidates(tree: &dyn Tree, base: &ProjectPath, is_own: bool) -> Vec<ProjectPath> {
    let mut files = Vec::new();
    for entry in tree.list(base).unwrap_or_default().iter() {
        let path = base.join(&entry.name);
        if is_own && entry.kind == Kind::File {
            files.push(path);
        } else if is_own || FOLDERS.contains(&entry.name.as_str()) {
            collect(tree, &path, DEPTH, &mut files);
        }
    }
    files
}

/// A directory with configuration is another stack or a module, and its files are its own.
fn collect(tree: &dyn Tree, dir: &ProjectPath, depth: usize, files: &mut Vec<ProjectPath>) {
    if depth == 0 || dir.name().starts_with('.') || dir.name() == "node_modules" {
        return;
    }
    let entries = tree.list(dir).unwrap_or_default();
    if entries
        .iter()
        .any(|entry| is_config_file(&entry.name, Flavor::Tofu))
    {
        return;
    }
    for entry in entries.iter() {
        match entry.kind {
            Kind::File => files.push(dir.join(&entry.name)),
            Kind::Dir => collect(tree, &dir.join(&entry.name), depth - 1, files),
            Kind::Absent | Kind::Other | Kind::Unreadable => {}
        }
    }
}

fn has_end(name: &str, ends: &[&str]) -> bool {
    ends.iter().any(|end| name.ends_with(end))
}

fn is_backend_file(name: &str) -> bool {
    has_end(name, BACKEND_ENDS) || has_end(name, SETTINGS_ENDS) && name.contains("backend")
}

/// The engine loads some variable files of the stack's directory by itself.
fn is_passed_by_hand(name: &str) -> bool {
    let is_loaded = name.starts_with("terraform.tfvars") || name.contains(".auto.tfvars");
    has_end(name, VARIABLE_ENDS) && (name.contains('/') || !is_loaded)
}

fn completes(
    tree: &dyn Tree,
    parser: &Parser,
    file: &ProjectPath,
    missing: &[String],
    is_own: bool,
) -> bool {
    let Ok(settings) = read_variable_file(tree, parser, file) else {
        return false;
    };
    let sets = |name: &str| {
        let outermost = name.split('.').next().unwrap_or(name);
        settings.iter().any(|setting| setting.name == outermost)
    };
    missing.iter().all(|name| sets(name)) && (is_own || !STATE_NAMES.iter().any(|name| sets(name)))
}

/// The env's directory if there is one, as in `env/dev/backend.tfvars`, and else what is left of
/// the file's name, as in `dev.s3.tfbackend`.
fn env_of(name: &str) -> String {
    let mut steps: Vec<&str> = name.split('/').collect();
    let file = steps.pop().unwrap_or_default();
    steps.retain(|step| !FOLDERS.contains(step));
    if !steps.is_empty() {
        return steps.join("-");
    }
    let is_separator = |letter| matches!(letter, '.' | '-' | '_');
    let words = file.split_inclusive(is_separator);
    let kept: String = words
        .filter(|word| !FILLERS.contains(&word.trim_end_matches(is_separator)))
        .collect();
    kept.trim_matches(is_separator).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_its_env() {
        for (name, env) in [
            ("dev.backend", "dev"),
            ("eu-prod.s3.tfbackend", "eu-prod"),
            ("backend-dev.hcl", "dev"),
            ("config/dev_backend.tfvars", "dev"),
            ("config/dev.tfvars.json", "dev"),
            ("env/dev/backend.tfvars", "dev"),
            ("env/dev/network.tfvars", "dev"),
            ("envs/eu/dev/terraform.tfvars", "eu-dev"),
            ("backend.tfvars", ""),
        ] {
            assert_eq!(env_of(name), env, "{name}");
        }
    }
}
