//! What a unit's root module declares.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::walk::Walk;
use crate::analysis::summary::Declared;
use crate::lang::{Binding, Deployment, Module, Survey, Type};
use crate::project::may_match_blocks;
use crate::secrets::{holds_secret, sounds_secret};

pub fn declared(walk: &Walk, survey: &Survey, modules: &[Arc<Module>], partial: bool) -> Declared {
    let module = &walk.root.module;
    let sensitive_outputs = names(&module.outputs, |output| output.sensitive);
    let calls = module.calls.keys().map(|name| format!("module.{name}"));
    let has_unseen_module = survey.calls.iter().any(|call| call.is_unseen());
    let has_failed_near_a_secret = walk.view.reader.has_failed_near_a_secret.get();
    Declared {
        has_failed_near_a_secret,
        variables: names(&module.variables, |_| true),
        ephemeral: names(&module.variables, |variable| variable.ephemeral),
        constants: names(&module.variables, |variable| variable.is_constant()),
        outputs: names(&module.outputs, |_| true),
        resources: module.resources.keys().cloned().chain(calls).collect(),
        has_secrets: has_failed_near_a_secret
            || !walk.view.unit.settings.credentials.is_empty()
            || module.variables.values().any(|variable| variable.sensitive)
            || !walk.view.reader.encrypted.borrow().is_empty()
            || !walk.view.late.secrets.is_empty()
            || !walk.view.unit.settings.secrets.is_empty()
            || walk.view.has_rendered_secret()
            || walk
                .root
                .bindings
                .iter()
                .any(|(name, it)| it.value.is_sensitive() || is_secret_by_name(name, it))
            || !sensitive_outputs.is_empty(),
        runs_commands: survey.runs_commands
            || partial
            || has_unseen_module
            || !walk.view.late.hooks.is_empty(),
        idle_protection: if partial || has_unseen_module {
            Vec::new()
        } else {
            idle_protection(walk, modules)
        },
        sensitive_outputs,
        sensitive_variables: names(&module.variables, |variable| variable.sensitive),
    }
}

/// Whether its name says that it is secret, and a `TF_VAR_*` gives it or, as at an earlier commit, may have.
pub fn is_secret_by_name(name: &str, binding: &Binding) -> bool {
    if binding.given.is_none() {
        return binding.value.is_unknown() && sounds_secret(name);
    }
    let text = || {
        binding
            .given
            .as_ref()
            .map(|it| it.to_text().unwrap_or_else(|| it.canonical()))
    };
    binding.source.starts_with("TF_VAR_")
        && text().is_some_and(|text| holds_secret(&binding.source, &text))
}

fn idle_protection(walk: &Walk, modules: &[Arc<Module>]) -> Vec<String> {
    let mut patterns = walk.view.unit.settings.protect_resources.clone();
    if patterns.is_empty() {
        return patterns;
    }
    let mut blocks = Vec::new();
    for module in modules {
        blocks.extend(module.resources.keys().cloned());
        blocks.extend(module.calls.keys().map(|name| format!("module.{name}")));
    }
    patterns.retain(|pattern| !may_match_blocks(pattern, &blocks));
    patterns
}

/// As far as the code tells them.
pub fn output_types(deployment: &Deployment) -> BTreeMap<String, Type> {
    let root = deployment.root();
    let names = root.module().outputs.keys();
    names
        .map(|name| (name.clone(), root.output(name).type_of()))
        .collect()
}

fn names<T>(all: &BTreeMap<String, T>, is_wanted: impl Fn(&T) -> bool) -> Vec<String> {
    let wanted = all.iter().filter(|(_, it)| is_wanted(it));
    wanted.map(|(name, _)| name.clone()).collect()
}
