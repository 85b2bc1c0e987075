//! What an apply rests on and no plan shows: where its providers act, what its provisioners and
//! actions can read, and its hooks.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::locked::Locked;
use crate::analysis::{Content, Part};
use crate::base::{ProjectPath, Result};
use crate::files::{Files, Ignores, Probe};
use crate::lang::Value;
use crate::plan::shown::shape::{Comparer, Digester, SENSITIVE, plain_digest};
use crate::plan::values::analyzed::Analyzed;
use crate::project::HookPoint;
use crate::secrets::{Mask, sounds_secret};

type Shapes = BTreeMap<String, Json>;

type Values = BTreeMap<String, Value>;

/// A part of the JSON document: fields may be added, and none may change.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReviewContext {
    /// Names the key of the keyed digests.
    key: String,
    targets: Shapes,
    /// Its variables, files and remote states, where they can act without showing in its plan.
    inputs: Option<Shapes>,
    hooks: BTreeMap<String, String>,
}

impl ReviewContext {
    /// Without the hooks, which are in no plan's key.
    pub fn of_plan(locked: &Locked, digester: &Digester) -> ReviewContext {
        let runs_commands = locked.summary().declared.runs_commands;

        let shapes = |values: Values, compares_secrets: bool| {
            let shape = |(name, value): (String, Value)| {
                let [json, unknown, secret] = take_apart(&value);
                let is_secret = value.is_sensitive() || sounds_secret(&name);
                let shape = match (is_secret, compares_secrets) {
                    (false, _) => digester.shape(&json, &unknown, &secret),
                    (true, true) => digester.shape(&json, &unknown, &Json::Bool(true)),
                    (true, false) => SENSITIVE.into(),
                };
                (name, shape)
            };
            values.into_iter().map(shape).collect()
        };
        ReviewContext {
            key: digester.key_name(),
            targets: shapes(locked.evaluation.detail.targets.clone(), false),
            inputs: runs_commands.then(|| shapes(inputs(locked), true)),
            hooks: BTreeMap::new(),
        }
    }

    pub fn with_hooks(mut self, analyzed: &Analyzed, ambient: &Mask) -> Result<ReviewContext> {
        self.hooks = hook_digests(analyzed, ambient)?;
        Ok(self)
    }

    pub fn has_key(&self, digester: &Digester) -> bool {
        self.key == digester.key_name()
    }

    /// One line for each thing that is not as reviewed.
    pub fn deviations(
        &self,
        locked: &Locked,
        ambient: &Mask,
        comparer: &Comparer,
    ) -> Result<Vec<String>> {
        let differing = |reviewed: &Shapes, fresh: &Values| {
            let is_same = |name: &&String| {
                let (Some(shape), Some(value)) = (reviewed.get(*name), fresh.get(*name)) else {
                    return false;
                };
                let [json, unknown, _] = take_apart(value);
                comparer.deviation(shape, &json, &unknown).is_none()
            };
            let only_fresh = fresh.keys().filter(|name| !reviewed.contains_key(*name));
            let names = reviewed.keys().chain(only_fresh);
            names
                .filter(|name| !is_same(name))
                .cloned()
                .collect::<Vec<_>>()
        };
        let mut lines = Vec::new();
        for name in differing(&self.targets, &locked.evaluation.detail.targets) {
            lines.push(format!(
                "{name} differs, so its providers may act somewhere else"
            ));
        }
        if let Some(reviewed) = &self.inputs {
            for name in differing(reviewed, &inputs(locked)) {
                lines.push(format!(
                    "{name} differs, and can act without showing in the plan"
                ));
            }
        }
        let hooks = hook_digests(locked, ambient)?;
        for (name, digest) in &hooks {
            if self.hooks.get(name) != Some(digest) {
                lines.push(format!("the hook `{name}` is not the one in the report"));
            }
        }
        let gone = self.hooks.keys().filter(|name| !hooks.contains_key(*name));
        lines.extend(gone.map(|name| format!("the hook `{name}` is gone")));
        Ok(lines)
    }
}

/// All that an expression in the unit can read, but for resources and data sources.
fn inputs(locked: &Locked) -> Values {
    let mut values = locked.evaluation.remote_values.clone();
    let detail = locked.detail();
    for (name, binding) in &detail.bindings {
        let is_credential = locked
            .unit
            .spec
            .settings
            .credentials
            .contains_key(&binding.source);
        if !is_credential && !detail.ephemeral.contains(name) {
            values.insert(format!("var.{name}"), binding.value.clone());
        }
    }
    // The files that it may read whatever its upstreams give, so the same before and after those
    // are applied.
    let unbound = &locked.graph().summary(locked.unit.node).inputs;
    let read = unbound.parts.keys().filter_map(|part| match part {
        Part::File(path) => Some(path),
        _ => None,
    });
    let files = locked.files();
    for path in read.chain(&unbound.templates) {
        let source = match detail.files.get(path) {
            Some(Content::Copy(source)) => source,
            _ => path,
        };
        values.insert(source.to_string(), file_value(files, source));
    }
    values
}

/// A file that is not in the repository may be a secret.
pub fn file_value(files: &Files, path: &ProjectPath) -> Value {
    let content = match files.probe(path) {
        Probe::File { digest, .. } => Value::string(digest.to_string()),
        _ => Value::null(),
    };
    let root = crate::files::Tree::root(files);
    let is_in_repository = path
        .absolute(root)
        .starts_with(crate::files::repository_top(root));
    if !is_in_repository || is_ignored(files, path) {
        return content.sensitive();
    }
    content
}

fn is_ignored(files: &Files, path: &ProjectPath) -> bool {
    let mut step = path.clone();
    while !step.is_root() && step.name() != ".." {
        // What cannot be told counts as ignored: its content is then not shown.
        let ignores = Ignores::above(files, &step);
        if !ignores.is_ok_and(|rules| !rules.covers(files, &step, step != *path)) {
            return true;
        }
        step = step.parent();
    }
    false
}

fn hook_digests(analyzed: &Analyzed, ambient: &Mask) -> Result<BTreeMap<String, String>> {
    let graph = analyzed.graph();
    let spec = analyzed.unit.spec;
    let files = analyzed.files();
    let mut digests = BTreeMap::new();
    for point in [HookPoint::BeforeApply, HookPoint::AfterApply] {
        for hook in graph.project().hooks_at(spec, point, files)? {
            let mask = ambient.clone();
            mask.add_all(
                spec.settings
                    .credentials
                    .values()
                    .map(|secret| secret.expose()),
            );
            let mut text = format!("{} {}", point as u8, mask.text(&format!("{:?}", hook.argv)));
            for path in hook
                .inputs
                .find(files, &hook.argv, &[], &|path| graph.loaded.is_report(path))?
                .files
            {
                let content = Some(file_value(files, &path)).filter(|value| !value.is_sensitive());
                text.extend(content.map(|content| format!("\n{path} {}", content.to_hcl())));
            }
            digests.insert(hook.name, plain_digest(&text));
        }
    }
    Ok(digests)
}

/// A value as a plan's JSON has it: itself, and the masks of its unknown and its secret parts.
fn take_apart(value: &Value) -> [Json; 3] {
    let is_secret = Json::Bool(value.is_sensitive());
    if let Some(json) = value.to_json() {
        return [json, false.into(), is_secret];
    }
    // The order of a set with an unknown in it is not known either.
    if let Some(items) = value.items().filter(|_| !value.is_set()) {
        let parts: Vec<[Json; 3]> = items.iter().map(take_apart).collect();
        return [0, 1, 2].map(|at| parts.iter().map(|part| part[at].clone()).collect());
    }
    if let Some(fields) = value.fields() {
        let parts: Vec<_> = fields
            .iter()
            .map(|(name, field)| (name, take_apart(field)))
            .collect();
        return [0, 1, 2].map(|at| {
            parts
                .iter()
                .map(|(name, part)| (name.as_str(), part[at].clone()))
                .collect()
        });
    }
    [Json::Null, true.into(), is_secret]
}
