//! Follows secrets through a render. minijinja's strings carry no mark, so they are known by their text.

use std::collections::{BTreeSet, HashSet};

use crate::secrets::Mask;

#[derive(Default)]
pub struct Taint {
    /// Also those that are too short to search for.
    exact: HashSet<String>,
    mask: Mask,
    /// What the template has made of a secret, in which no search would find that.
    derived: BTreeSet<String>,
}

impl Taint {
    pub fn add(&mut self, secret: String) {
        if !secret.is_empty() && !self.exact.contains(&secret) {
            self.mask.add(&secret);
            self.exact.insert(secret);
        }
    }

    pub fn is_in(&self, text: &str) -> bool {
        !self.exact.is_empty() && (self.exact.contains(text) || self.mask.finds(text))
    }

    /// Each new text that a function makes of a secret is one too.
    pub fn follow(&mut self, given: &HashSet<String>, made: Vec<String>) {
        if given.iter().any(|text| self.is_in(text)) {
            for text in made.into_iter().filter(|text| !given.contains(text)) {
                self.derive(text);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.exact.is_empty()
    }

    /// The string that was sliced is not at hand, so any secret that holds the slice may be it.
    pub fn follow_slice(&mut self, slice: &str) {
        let reversed = || slice.chars().rev().collect::<String>();
        let holds_it = |secret: &String| secret.contains(slice) || secret.contains(&reversed());
        if self.exact.iter().any(holds_it) {
            self.derive(slice.to_owned());
        }
    }

    fn derive(&mut self, text: String) {
        if !self.mask.finds(&text) {
            self.derived.insert(text.clone());
        }
        self.add(text);
    }

    pub fn hidden_in(&self, error: crate::base::Diagnostic) -> crate::base::Diagnostic {
        self.mask.diagnostic(error)
    }

    pub fn into_derived(self) -> Vec<String> {
        self.derived.into_iter().collect()
    }
}
