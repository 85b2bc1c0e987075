//! Which of the other units' values are secret, as far as their code tells.

use std::collections::BTreeSet;

use super::edges::Link;
use super::graph::{Graph, Node};
use crate::analysis::nodes::Examined;
use crate::analysis::summary::{Upstream, Use};
use crate::base::{ProjectPath, Result};
use crate::graph::NodeId;
use crate::lang::{SecretPlaces, Value};
use crate::template::Wanted;

/// Every value of another unit is unknown, and sensitive where its output is.
pub struct SensitiveOutputs<'a>(pub &'a Graph<'a>);

impl Upstream for SensitiveOutputs<'_> {
    fn read(&self, unit: NodeId, wanted: &Wanted) -> Result<Value> {
        Ok(match wanted {
            Wanted::Output(name)
                if self
                    .0
                    .summary(unit)
                    .declared
                    .sensitive_outputs
                    .contains(name) =>
            {
                Value::unknown().sensitive()
            }
            _ => Value::unknown(),
        })
    }

    fn has_values(&self) -> bool {
        false
    }
}

impl Graph<'_> {
    /// The outputs of the `template` blocks that a unit reads, where they hold a secret.
    pub fn secret_files(&self, unit: NodeId) -> BTreeSet<ProjectPath> {
        let secret_output = |node: NodeId| {
            let Node::Template(template) = self.node(node) else {
                return None;
            };
            let job = self.job(node);
            let reads_secret = |used: &Use| {
                SensitiveOutputs(self)
                    .read(used.unit, &used.wanted)
                    .is_ok_and(|it| it.is_sensitive())
            };
            let is_secret = job
                .rendered
                .as_ref()
                .is_some_and(|(it, _)| it.value.sensitive)
                || job.uses.iter().any(reads_secret);
            is_secret.then(|| template.output.clone())
        };
        self.needs(unit)
            .into_iter()
            .filter_map(secret_output)
            .collect()
    }
    /// Where a secret can show in a unit's state, with no state read.
    pub fn secret_places(&self, unit: NodeId) -> SecretPlaces {
        let has_secrets = |node: NodeId| self.summary(node).declared.has_secrets;
        let files = self.secret_files(unit);
        if files.is_empty()
            && !has_secrets(unit)
            && !self.unit_needs(unit).into_iter().any(has_secrets)
        {
            return SecretPlaces::default();
        }
        let sensitive_outputs = |address: &str| {
            let remotes = self
                .summary(unit)
                .upstream
                .remotes
                .iter()
                .filter(|it| it.address == address);
            let mut names = BTreeSet::new();
            for remote in remotes {
                if let Link::Matched(owner) | Link::Probable(owner) = self.link(unit, remote) {
                    names.extend(
                        self.summary(owner)
                            .declared
                            .sensitive_outputs
                            .iter()
                            .cloned(),
                    );
                }
            }
            names
        };
        let flavor = self.loaded.engine(self.unit(unit)).likely_flavor();
        let find = |examined: &Examined| examined.secret_places(&sensitive_outputs, files);
        let (_, places) =
            self.loaded
                .analyze(unit, &self.files, flavor, &SensitiveOutputs(self), find);
        SecretPlaces {
            encrypted_files: self.encrypted_files_near(unit),
            ..places
        }
    }
}
