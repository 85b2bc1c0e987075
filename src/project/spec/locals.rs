//! The values of a project's locals, and their digests.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use crate::files::Digest;
use crate::lang::{Attribute, Expr, Value};

#[derive(Default)]
pub struct Locals {
    pub values: BTreeMap<String, Value>,
    /// Those that need a file decrypted. Each is evaluated where `inputs` use it.
    pub encrypted: BTreeMap<String, Attribute>,
    pub digests: BTreeMap<String, OnceLock<Digest>>,
}

impl Locals {
    /// The names of the locals that an expression may use.
    pub fn used_by(&self, expr: &Expr) -> Vec<&String> {
        let mut used = Vec::new();
        if !expr.text().contains("local") {
            return used;
        }
        for (names, _) in expr.references() {
            match names.as_slice() {
                [root, name, ..] if root == "local" => {
                    used.extend(self.digests.get_key_value(name).map(|(name, _)| name));
                }
                [root] if root == "local" => used.extend(self.digests.keys()),
                _ => {}
            }
        }
        used
    }

    /// The digests of the locals that an expression may use.
    pub fn digests_in(&self, expr: &Expr) -> Vec<Digest> {
        let used = self.used_by(expr).into_iter();
        used.map(|name| self.digest(name)).collect()
    }

    /// The same for those whose values only a key can tell.
    pub fn digests_of_encrypted(&self, expr: &Expr) -> Vec<Digest> {
        let mut used = self.used_by(expr);
        used.retain(|name| self.encrypted.contains_key(*name));
        used.into_iter().map(|name| self.digest(name)).collect()
    }

    fn digest(&self, name: &String) -> Digest {
        *self.digests[name].get_or_init(|| match self.encrypted.get(name) {
            Some(local) => {
                let file = local.place().file;
                Digest::of_value(&(name, file, local.expr.text(), self.digests_in(&local.expr)))
            }
            None => Digest::of_value(&(name, self.values[name].fingerprint())),
        })
    }
}
