//! A unit's root module with its variables bound.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::variables::{Origin, Sources};
use super::view::View;
use crate::analysis::summary::{Part, Parts};
use crate::base::Diagnostic;
use crate::lang::{Assignment, Binding, Finding, Flavor, Module, Refusal, Value, bind_variables};

/// Variables that rendered files declare can be read by other templates, this many times over.
const MOST_ROUNDS: usize = 5;

/// The root module with its variables.
pub struct Root {
    pub module: Arc<Module>,
    pub assignments: Vec<(Origin, Assignment)>,
    pub bindings: BTreeMap<String, Binding>,
    pub errors: Vec<Diagnostic>,
}

impl Root {
    /// Templates read variables and may declare others, so this loads until the variables stay the
    /// same.
    pub fn load(view: &View, flavor: Flavor, sources: &Sources) -> Root {
        let mut rounds = 0;
        loop {
            let module = Module::load(
                view,
                &view.loaded.analyzer.parser,
                &view.unit.source,
                flavor,
            );
            let (assignments, errors) = sources.assignments(view, &module);
            let given: Vec<Assignment> = assignments
                .iter()
                .map(|(_, assignment)| assignment.clone())
                .collect();
            let bindings = bind_variables(&module, &given);
            let values: BTreeMap<_, _> = bindings
                .iter()
                .map(|(name, it)| (name.clone(), it.value.clone()))
                .collect();
            for value in values.values() {
                view.reader.hide(value);
            }
            // A secret that has the wrong type is a secret still.
            for Assignment { name, given, .. } in &given {
                if module.variables.get(name).is_some_and(|it| it.sensitive) {
                    view.reader.hide(&given.to_value().sensitive());
                } else if module.variables.contains_key(name) {
                    view.reader.hide(&given.to_value());
                }
            }
            let before = view.reader.variables.replace(Some(values.clone()));
            view.withhold.set(false);
            rounds += 1;
            if !view.withheld.get() || before == Some(values) || rounds > MOST_ROUNDS {
                return Root {
                    module: Arc::new(module),
                    assignments,
                    bindings,
                    errors,
                };
            }
            view.forget_configuration();
        }
    }

    pub fn add_parts(&self, parts: &mut Parts, view: &View) {
        let hash = &view.loaded.analyzer.hash;
        for (name, binding) in &self.bindings {
            if self.module.variables[name].ephemeral {
                continue;
            }
            // The engine converts what it is given, and its plan's JSON shows that as given.
            if let Some(given) = &binding.given {
                parts.insert(
                    Part::Variable(name.clone()),
                    hash.digest(&given.fingerprint()),
                );
            }
        }
    }

    /// The required variables that nothing gives a value.
    pub fn without_value(&self) -> impl Iterator<Item = &String> {
        let given: BTreeSet<&String> = self.assignments.iter().map(|(_, it)| &it.name).collect();
        let refused = self
            .bindings
            .iter()
            .filter(|(_, binding)| binding.error.is_some());
        refused
            .map(|(name, _)| name)
            .filter(move |name| !given.contains(name))
    }

    /// `set_elsewhere` says that a value may come from where tfgraph cannot see it.
    pub fn findings(&self, view: &View, set_elsewhere: bool) -> Vec<Finding> {
        let set_elsewhere = set_elsewhere || !view.unit.settings.credentials_command.is_empty();
        let missing: BTreeSet<&String> = self.without_value().collect();
        let mut findings = Vec::new();
        for (name, binding) in &self.bindings {
            let rule = match missing.contains(name) {
                true if set_elsewhere => continue,
                true => "missing_value",
                false => "wrong_type",
            };
            findings.extend(binding.error.clone().map(|error| Finding::new(rule, error)));
        }
        findings
    }

    /// A refused value is shown where it was set.
    pub fn finding(
        &self,
        Refusal {
            mut finding,
            variable,
        }: Refusal,
    ) -> Finding {
        let winner = self
            .assignments
            .iter()
            .rfind(|(_, it)| Some(&it.name) == variable.as_ref());
        if let Some(place) = winner.and_then(|(_, it)| it.place.clone()) {
            finding.diagnostic.place = Some(place);
        }
        finding
    }

    /// The winners that the engine would not find by itself. Where not all declarations were seen,
    /// it gets every one.
    pub fn passed(&self, partial: bool) -> BTreeMap<String, Value> {
        let mut passed = BTreeMap::new();
        for (origin, Assignment { name, given, .. }) in &self.assignments {
            let binding = self.bindings.get(name);
            let is_in_environment = *origin == Origin::Preset && given.to_value().is_wholly_known();
            if is_in_environment || matches!(origin, Origin::Environment | Origin::Automatic) {
                passed.remove(name);
            } else if binding.is_some()
                || partial && !matches!(origin, Origin::Preset | Origin::Null)
            {
                let value = binding.and_then(|binding| binding.given.clone());
                passed.insert(name.clone(), value.unwrap_or_else(|| given.to_value()));
            }
        }
        passed
    }
}
