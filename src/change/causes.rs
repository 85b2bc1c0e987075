//! The causes of a unit's plan: all that the repository or a `-var` gives it. A review binds them,
//! since an unknown in a plan may hide any of them. The state and other units' values are no causes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::analysis::{Content, Examined, Graph, Node, Origin, Part, Unknowns};
use crate::base::ProjectPath;
use crate::files::{Files, Kind, Probe, Tree};
use crate::graph::NodeId;
use crate::lang::{Flavor, LOCK_FILE, Value, is_config_file};
use crate::plan::{Digester, file_value, plain_digest};
use crate::project::{CommandInputs, HookPoint};
use crate::secrets::{Mask, sounds_secret};
use crate::sources::InStore;

/// A part of the JSON document: fields may be added, and none may change.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Causes {
    /// Names the key of the keyed digests.
    key: String,
    values: BTreeMap<String, Cause>,
    /// Each provider's version, if the checkout came with a lock file.
    providers: BTreeMap<String, String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Cause {
    /// Of all in it that is no secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    plain: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<SecretCause>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct SecretCause {
    /// None for what the job's environment gives: that may be its login.
    keyed: Option<String>,
    /// Of the committed file that it comes from.
    file: Option<String>,
}

/// Names, each list in their order.
#[derive(Debug, Default, PartialEq)]
pub struct Comparison {
    pub differing: Vec<String>,
    pub not_compared: Vec<String>,
}

impl Causes {
    /// From the files as they are now, after the unit's tasks, hooks and `init`.
    /// `ambient` has the secrets in tfgraph's environment.
    pub fn of(graph: &Graph, node: NodeId, ambient: &Mask) -> Causes {
        let files = graph.files.renewed();
        let spec = graph.unit(node);
        let collect = |examined: &Examined| {
            examined.detail.mask.absorb(ambient);
            let digester = Digester {
                mask: &examined.detail.mask,
                hash: graph.hash(),
            };
            let mut found = Collector {
                graph,
                files: &files,
                examined,
                digester,
                values: BTreeMap::new(),
            };
            found.add_variables();
            found.add_ingredients();
            found.add_files();
            found.add_generators(node);
            found.add_settings();
            (found.digester.key_name(), found.values)
        };
        let flavor = graph.loaded.engine(spec).likely_flavor();
        let (_, (key, values)) = graph
            .loaded
            .analyze(node, &files, flavor, &Unknowns, collect);
        let has_lock_file = graph
            .summary(node)
            .inputs
            .parts
            .contains_key(&Part::LockFile);
        let lock_file = files
            .read(&spec.home.join(LOCK_FILE))
            .ok()
            .filter(|_| has_lock_file);
        let providers = lock_file.map(|bytes| locked_versions(&String::from_utf8_lossy(&bytes)));
        Causes {
            key,
            values,
            providers: providers.unwrap_or_default(),
        }
    }

    /// Holds fresh causes to these, which were reviewed.
    pub fn compare(&self, fresh: &Causes) -> Comparison {
        let mut found = Comparison::default();
        let names: BTreeSet<&String> = self.values.keys().chain(fresh.values.keys()).collect();
        for name in names {
            let is_equal = match (self.values.get(name), fresh.values.get(name)) {
                (Some(seen), Some(now)) => seen.equals(now, self.key == fresh.key),
                // What cannot be compared may be there in one job only.
                (one, other) => one
                    .or(other)
                    .and_then(|it| it.equals(it, true))
                    .map(|_| false),
            };
            match is_equal {
                Some(true) => {}
                Some(false) => found.differing.push(name.clone()),
                None => found.not_compared.push(name.clone()),
            }
        }
        for (provider, version) in &self.providers {
            match fresh.providers.get(provider) {
                Some(now) if now == version => {}
                Some(_) => found.differing.push(format!("the version of {provider}")),
                None => found
                    .not_compared
                    .push(format!("the version of {provider}")),
            }
        }
        found
    }
}

impl Cause {
    /// `None` if that cannot be told.
    fn equals(&self, other: &Cause, has_same_key: bool) -> Option<bool> {
        let compare =
            |one: &Option<String>, other: &Option<String>| Some(one.as_ref()? == other.as_ref()?);
        match (&self.secret, &other.secret) {
            _ if self.plain != other.plain => Some(false),
            (Some(one), Some(other)) => {
                let by_key = compare(&one.keyed, &other.keyed).filter(|_| has_same_key);
                by_key.or_else(|| compare(&one.file, &other.file))
            }
            (one, other) => Some(one.is_none() && other.is_none()),
        }
    }
}

struct Collector<'c> {
    graph: &'c Graph<'c>,
    files: &'c Files,
    examined: &'c Examined<'c>,
    digester: Digester<'c>,
    values: BTreeMap<String, Cause>,
}

impl Collector<'_> {
    /// Without the checkout's path, and with only the account of an AWS role.
    fn portable(&self, text: &str) -> String {
        static ROLE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(arn:[\w-]+:iam::\d+):role/[\w+=,.@/-]+").expect("valid")
        });
        let text = text.replace(&*self.graph.root().to_string_lossy(), "");
        ROLE.replace_all(&text, "$1").into_owned()
    }

    /// `file` is where the value is written.
    fn add(&mut self, name: String, value: &Value, file: Option<&ProjectPath>) {
        let text = self.portable(&value.canonical());
        let mask = self.digester.mask;
        let is_whole_secret = value.is_sensitive() || sounds_secret(&name);
        let secret = (is_whole_secret || mask.finds(&text)).then(|| SecretCause {
            keyed: (file.is_some() || !is_from_job(value))
                .then(|| self.digester.keyed_digest(&text)),
            file: file.and_then(|file| self.committed(file)),
        });
        let plain = (!is_whole_secret).then(|| plain_digest(&mask.text(&text)));
        self.values.insert(name, Cause { plain, secret });
    }

    /// The digest of a file that the repository gives.
    fn committed(&self, path: &ProjectPath) -> Option<String> {
        let content = match self.files.probe(path) {
            Probe::File { digest, .. } if path.is_fetched() => Value::string(digest.to_string()),
            Probe::File { .. } if self.graph.loaded.generated.maker(path).is_none() => {
                file_value(self.files, path)
            }
            _ => return None,
        };
        (!content.is_sensitive()).then(|| plain_digest(&content.canonical()))
    }

    fn add_variables(&mut self) {
        let Examined {
            unit,
            detail,
            assignments,
            summary,
            ..
        } = *self.examined;
        for (name, binding) in &detail.bindings {
            // A default is a part of the configuration.
            if binding.given.is_none()
                || detail.ephemeral.contains(name)
                || unit.settings.credentials.contains_key(&binding.source)
            {
                continue;
            }
            let winner = assignments.iter().rfind(|(_, it)| it.name == *name);
            let file = winner.and_then(|(_, it)| Some(&it.place.as_ref()?.file));
            let is_plain_values = |file: &&ProjectPath| {
                file.name().contains(".tfvars") && !summary.inputs.templates.contains(file)
            };
            self.add(
                format!("var.{name}"),
                &binding.value,
                file.filter(is_plain_values),
            );
            if let Some((origin @ (Origin::Input | Origin::Preset), _)) = winner
                && binding.value.is_wholly_known()
            {
                self.add_makings(name, *origin);
            }
        }
    }

    /// A secret variable may be made of what git has. Without a common key, that is compared in its place.
    fn add_makings(&mut self, name: &str, origin: Origin) {
        let secret = self
            .values
            .get(&format!("var.{name}"))
            .and_then(|it| it.secret.as_ref());
        let Some(keyed) = secret.and_then(|it| it.keyed.clone()) else {
            return;
        };
        let (project, unit) = (self.graph.project(), self.examined.unit);
        let read = self
            .graph
            .project()
            .position(unit.id.as_str())
            .into_iter()
            .flat_map(|node| self.graph.trace(node).paths());
        let is_of_the_stack = |path: &&ProjectPath| {
            path.under(&unit.home).is_some() && path.name() != "terragrunt.hcl"
                || is_config_file(path.name(), Flavor::Tofu)
        };
        let mut paths = BTreeSet::from_iter(read.filter(|path| !is_of_the_stack(path)));
        if origin == Origin::Input {
            paths.extend(project.read_by_locals.paths().chain(&project.buildfiles));
        }
        let files = paths
            .into_iter()
            .filter(|path| !path.is_fetched())
            .filter_map(|path| self.committed(path));
        let secret = SecretCause {
            keyed: Some(keyed),
            file: Some(plain_digest(&String::from_iter(files))),
        };
        self.values.insert(
            format!("what var.{name} is made from"),
            Cause {
                plain: None,
                secret: Some(secret),
            },
        );
    }

    /// A value that holds an unknown does not tell what else went into it.
    fn add_ingredients(&mut self) {
        /// A job has these for itself, and a front end's files read them for its login.
        const OF_THE_JOB: [&str; 13] = [
            "ARM_",
            "AWS_",
            "AZURE_",
            "CI_",
            "GITHUB_",
            "GOOGLE_",
            "HOME",
            "PATH",
            "RUNNER_",
            "TERRAGRUNT_",
            "TF_",
            "TG_",
            "USER",
        ];
        let detail = self.examined.detail;
        detail
            .ingredient_files
            .iter()
            .for_each(|path| self.add_file(path, path));
        for name in detail
            .ingredient_variables
            .iter()
            .filter(|name| !OF_THE_JOB.iter().any(|it| name.starts_with(it)))
        {
            self.add(
                format!("${name}"),
                &self
                    .files
                    .getenv(name)
                    .map_or_else(Value::null, Value::string),
                None,
            );
        }

        // Their secrets are those of the variables.
        let mask = self.digester.mask;
        let public = detail.ingredients.iter().filter(|it| !it.is_sensitive());
        let texts: Vec<String> = public.map(|it| mask.text(&it.canonical())).collect();
        if !texts.is_empty() {
            self.add(
                "what its inputs are made from".into(),
                &Value::string(texts.join("\n")),
                None,
            );
        }
    }

    /// One that git does not have is named as not compared, unless it is generated: then its sources count.
    fn add_file(&mut self, name: &ProjectPath, path: &ProjectPath) {
        let plain = self.committed(path);
        let is_there = || {
            self.files.kind(path) == Kind::File && self.graph.loaded.generated.maker(path).is_none()
        };
        if plain.is_some() || is_there() && !path.is_outside() {
            let name = if name.is_fetched() {
                name.name()
            } else {
                name.as_str()
            };
            let secret = plain.is_none().then(SecretCause::default);
            self.values.insert(name.to_owned(), Cause { plain, secret });
        }
    }

    /// The tasks and templates whose outputs it reads, through any chain of them.
    fn add_generators(&mut self, unit: NodeId) {
        let graph = self.graph;
        let mut seen = BTreeSet::new();
        let mut open = vec![unit];
        while let Some(next) = open.pop() {
            open.extend(
                graph
                    .needs(next)
                    .into_iter()
                    .filter(|&need| !graph.is_unit(need) && seen.insert(need)),
            );
        }
        for node in seen {
            graph
                .trace(node)
                .paths()
                .for_each(|path| self.add_file(path, path));
            if let Node::Task(task) = graph.node(node) {
                self.add(
                    format!("the command of {}", task.id),
                    &Value::string(task.command.join("\n")),
                    None,
                );
            }
        }
    }

    /// Not those that only lie beside its code, as a report may.
    fn add_files(&mut self) {
        let Examined {
            unit,
            detail,
            summary,
            ..
        } = *self.examined;
        let inputs = &summary.inputs;
        let is_read = |path: &ProjectPath| {
            !unit.settings.files.is_empty()
                || detail.observed.reads(path)
                || detail.observed.lists(path)
        };
        for (path, content) in &detail.files {
            if let Content::Copy(source) = content
                && is_read(path)
                && (source.is_fetched()
                    || [path, source]
                        .iter()
                        .any(|it| inputs.parts.contains_key(&Part::File((*it).clone()))))
            {
                self.add_file(path, source);
            }
        }
        inputs
            .templates
            .iter()
            .chain(&inputs.encrypted)
            .for_each(|path| self.add_file(path, path));
    }

    fn add_settings(&mut self) {
        let Examined {
            unit,
            detail,
            summary,
            ..
        } = *self.examined;
        let settings = &unit.settings;
        for (name, value) in &settings.environment {
            if summary
                .inputs
                .parts
                .contains_key(&Part::Environment(name.clone()))
            {
                self.add(format!("${name}"), &Value::string(value.as_str()), None);
            }
        }
        for (name, words) in [
            ("`plan_args`", &detail.plan_args),
            ("the login command", &settings.credentials_command),
        ] {
            if !words.is_empty() {
                self.add(name.into(), &Value::string(words.join("\n")), None);
            }
        }
        let mut commands = vec![(
            settings.credentials_command.clone(),
            CommandInputs::default(),
        )];
        for point in HookPoint::BEFORE_PLANS {
            let hooks = self
                .graph
                .project()
                .hooks_at(unit, point, self.files)
                .unwrap_or_default();
            commands.extend(hooks.into_iter().map(|hook| (hook.argv, hook.inputs)));
        }
        let is_report =
            |path: &ProjectPath| self.graph.loaded.is_report(path) || path.name() == LOCK_FILE;
        let found = commands
            .iter()
            .filter_map(|(argv, inputs)| inputs.find(self.files, argv, &[], &is_report).ok());
        for path in Vec::from_iter(found.flat_map(|it| it.files)) {
            if self.committed(&path).is_some() {
                self.add_file(&path, &path);
            }
        }
        for call in &summary.install.calls {
            if let Some(package) = &call.package {
                let cause = Cause {
                    plain: Some(package.content.clone()),
                    secret: None,
                };
                self.values
                    .insert(format!("the code of module.{}", call.key), cause);
            }
        }
    }
}

/// Whether a variable of tfgraph's own environment gives it, or a part of it.
fn is_from_job(value: &Value) -> bool {
    const SHORTEST_PART: usize = 8;
    let text = value.to_text().unwrap_or_else(|| value.canonical());
    std::env::vars_os().any(|(name, given)| {
        let given = given.to_string_lossy();
        let may_be_part = given.len() >= SHORTEST_PART && sounds_secret(&name.to_string_lossy());
        given == text || may_be_part && text.contains(&*given)
    })
}

fn locked_versions(lock_file: &str) -> BTreeMap<String, String> {
    static ENTRY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"provider\s+"([^"]+)"\s*\{\s*version\s*=\s*"([^"]+)""#).expect("valid")
    });
    ENTRY
        .captures_iter(lock_file)
        .map(|found| (found[1].to_owned(), found[2].to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three words: the plain, the keyed and the file's digest, with `-` for none.
    fn cause(words: &str) -> Cause {
        let digests = Vec::from_iter(
            words
                .split(' ')
                .map(|it| (it != "-").then(|| it.to_owned())),
        );
        let [plain, keyed, file] = digests.try_into().unwrap();
        let is_secret = plain.is_none() || keyed.is_some();
        Cause {
            plain,
            secret: is_secret.then_some(SecretCause { keyed, file }),
        }
    }

    #[test]
    fn a_secret_is_compared_by_the_key_or_else_by_its_file() {
        for (seen, fresh, has_same_key, expected) in [
            ("a - -", "a - -", false, Some(true)),
            ("a - -", "b - -", false, Some(false)),
            ("a - -", "- k -", true, Some(false)),
            ("- k f", "- k g", true, Some(true)),
            ("- k f", "- l f", true, Some(false)),
            ("- k f", "- l f", false, Some(true)),
            ("- k f", "- l g", false, Some(false)),
            ("- k -", "- l -", false, None),
            ("- - -", "- - -", true, None),
            ("a k -", "b k -", false, Some(false)),
        ] {
            assert_eq!(
                cause(seen).equals(&cause(fresh), has_same_key),
                expected,
                "{seen} and {fresh}"
            );
        }
    }
}
