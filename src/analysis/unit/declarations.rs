//! Which variables a unit declares, asked before its templates are rendered. Templates may declare
//! more, so each "no" is noted, and checked once the module is whole.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;

use super::view::View;
use crate::lang::{Flavor, Module};

pub struct Declarations<'a> {
    view: &'a View<'a>,
    flavor: Flavor,
    /// `None` inside where a file does not parse, and so may declare anything.
    names: OnceCell<Option<BTreeSet<String>>>,
    denied: RefCell<BTreeSet<String>>,
}

fn names_in(module: &Module) -> Option<BTreeSet<String>> {
    let names = module.variables.keys().cloned();
    module.errors.is_empty().then(|| names.collect())
}

impl<'a> Declarations<'a> {
    pub fn new(view: &'a View<'a>, flavor: Flavor) -> Declarations<'a> {
        Declarations {
            view,
            flavor,
            names: OnceCell::new(),
            denied: RefCell::default(),
        }
    }

    /// To be asked while the view withholds templates.
    pub fn has(&self, name: &str) -> bool {
        let names = self.names.get_or_init(|| {
            let view = self.view;
            let parser = &view.loaded.analyzer.parser;
            names_in(&Module::load(view, parser, &view.unit.source, self.flavor))
        });
        let is_declared = names.as_ref().is_none_or(|names| names.contains(name));
        if !is_declared {
            self.denied.borrow_mut().insert(name.to_owned());
        }
        is_declared
    }

    /// Takes in the whole module, and says whether an earlier answer was wrong.
    pub fn learn(&mut self, module: &Module) -> bool {
        let denied = self.denied.take();
        let Some(Some(known)) = self.names.get_mut() else {
            return false;
        };
        let before = known.len();
        let is_declared = |name: &String| module.variables.contains_key(name);
        known.extend(denied.into_iter().filter(is_declared));
        known.len() > before
    }
}
