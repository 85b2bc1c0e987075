//! Which of the other units' values are secret, as far as their code tells.

use std::collections::BTreeSet;

use super::edges::Link;
use super::graph::{Graph, Node};
use crate::analysis::nodes::Examined;
use crate::analysis::summary::{Upstream, Use};
use crate::base::{ProjectPath, Result};
use crate::files::{Tree, glob_without};
use crate::graph::NodeId;
use crate::lang::{SecretPlaces, Value};
use crate::project::{Task, is_engines_own};
use crate::secrets::Mask;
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
    /// The generated files that a unit reads, where they hold a secret.
    pub fn secret_files(&self, unit: NodeId) -> BTreeSet<ProjectPath> {
        let secret_outputs = |node: NodeId| match self.node(node) {
            Node::Template(template) if self.writes_a_secret(node) => vec![template.output.clone()],
            Node::Task(task) => self.secret_outputs_of(node, task),
            _ => Vec::new(),
        };
        self.needs(unit)
            .into_iter()
            .flat_map(secret_outputs)
            .collect()
    }

    fn writes_a_secret(&self, template: NodeId) -> bool {
        let job = self.job(template);
        let reads_secret = |used: &Use| {
            SensitiveOutputs(self)
                .read(used.unit, &used.wanted)
                .is_ok_and(|it| it.is_sensitive())
        };
        job.rendered
            .as_ref()
            .is_some_and(|(it, _)| it.value.sensitive)
            || job.uses.iter().any(reads_secret)
    }

    /// All of them if it reads a template's secret. A token in its environment is mostly for a download, so
    /// then only those that quote it.
    fn secret_outputs_of(&self, node: NodeId, task: &Task) -> Vec<ProjectPath> {
        let makers = self.with_generators_needed([node].into());
        let reads_one = makers.iter().any(|&maker| self.writes_a_secret(maker));
        let given = Mask::default();
        let mut has_one = reads_one;
        for &maker in &makers {
            if let Node::Task(task) = self.node(maker) {
                let secrets = task.secrets();
                has_one |= !secrets.is_empty();
                given.add_all(secrets);
            }
        }
        if !has_one {
            return Vec::new();
        }
        let disk = self.files.fresh();
        let matches = |glob: &ProjectPath| {
            glob_without(&disk, &ProjectPath::root(), glob.as_str(), &is_engines_own)
                .unwrap_or_default()
        };
        let outputs = task
            .exact_outputs()
            .cloned()
            .chain(task.outputs.iter().flat_map(matches));
        outputs
            .filter(|path| {
                reads_one
                    || disk
                        .read(path)
                        .is_ok_and(|bytes| given.finds(&String::from_utf8_lossy(&bytes)))
            })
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
