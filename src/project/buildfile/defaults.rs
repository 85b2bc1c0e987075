//! Which blocks give a unit its settings: `project`, the `defaults` above it, and its own `stack`.

use super::scope::Names;
use super::shape::{Buildfiles, attribute, home};
use crate::base::{ProjectPath, Result};
use crate::lang::{Attribute, Block};
use crate::project::spec::{Given, JOINED, Selector, UnitSpec};

/// These say which units exist, or which a block is for.
const NO_SETTINGS: &[&str] = &[
    "exclude",
    "for_each",
    "include",
    "required_version",
    "stacks",
    "terragrunt",
];

pub struct Defaults<'a> {
    project: Option<&'a Block>,
    /// The highest directory's first.
    blocks: Vec<Inherited<'a>>,
}

struct Inherited<'a> {
    block: &'a Block,
    dir: ProjectPath,
    /// Its `stacks`.
    selectors: Option<Vec<Selector>>,
}

impl Inherited<'_> {
    fn is_above(&self, unit: &UnitSpec) -> bool {
        let is_below = |path: &ProjectPath| path.under(&self.dir).is_some();
        self.dir.is_root()
            || is_below(&unit.home)
            || unit.place.as_ref().is_some_and(|it| is_below(&it.file))
    }

    fn covers(&self, unit: &UnitSpec) -> bool {
        let is_selected = |all: &Vec<Selector>| all.iter().any(|it| it.matches(unit));
        self.is_above(unit) && self.selectors.as_ref().is_none_or(is_selected)
    }
}

impl<'a> Defaults<'a> {
    pub fn read(names: Names, buildfiles: &'a Buildfiles) -> Result<Defaults<'a>> {
        let mut blocks = Vec::new();
        for block in buildfiles.blocks("defaults") {
            let selectors = attribute(block, "stacks").map(|given| selectors(names, given));
            blocks.push(Inherited {
                block,
                dir: block.place().file.parent(),
                selectors: selectors.transpose()?,
            });
        }
        blocks.sort_by_key(|it| match it.dir.is_root() {
            true => 0,
            false => it.dir.as_str().split('/').count(),
        });
        Ok(Defaults {
            project: buildfiles.single("project")?,
            blocks,
        })
    }

    /// A mistyped selector must not leave a stack without its guards.
    pub fn check_selectors(&self, units: &[UnitSpec]) -> Result<()> {
        for inherited in &self.blocks {
            for selector in inherited.selectors.iter().flatten() {
                if !units.iter().any(|unit| selector.matches(unit)) {
                    let place = attribute(inherited.block, "stacks").map(Attribute::place);
                    return Err(selector.matches_nothing(units).at(place));
                }
            }
        }
        Ok(())
    }

    /// Whether any block that could cover the stack has the attribute.
    pub fn may_set(&self, name: &str, stack: Option<&Block>) -> bool {
        let inherited = self.blocks.iter().map(|it| it.block);
        let mut blocks = inherited.chain(self.project).chain(stack);
        blocks.any(|block| attribute(block, name).is_some())
    }

    /// All that is set for a unit, weakest first.
    pub fn given(&self, names: Names, unit: &mut UnitSpec, stack: Option<&Block>) -> Vec<Given> {
        let is_own = |name: &str| stack.is_some_and(|block| attribute(block, name).is_some());
        let mut all = Vec::new();
        for attribute in settings_of(self.project) {
            add(&mut all, attribute, true, is_own(&attribute.name));
        }
        for attribute in settings_of(self.covering(names, unit, stack)) {
            add(&mut all, attribute, true, false);
        }
        for attribute in settings_of(stack) {
            add(&mut all, attribute, false, false);
        }
        all
    }

    /// A tag that one block gives can bring in another block.
    fn covering(&self, names: Names, unit: &mut UnitSpec, stack: Option<&Block>) -> Vec<&'a Block> {
        let covering = |unit: &UnitSpec| {
            let found = self.blocks.iter().filter(|it| it.covers(unit));
            Vec::from_iter(found.map(|it| it.block))
        };
        if self.blocks.iter().all(|it| it.selectors.is_none()) {
            return covering(unit);
        }
        let mut found = Vec::new();
        loop {
            let blocks = found.iter().copied().chain(stack);
            // What is wrong with a tag is reported when the settings are read.
            let tags = blocks
                .filter_map(|block| attribute(block, "tags"))
                .flat_map(|given| names.of_unit(unit).texts(given).unwrap_or_default());
            unit.settings.tags = tags.collect();
            let next = covering(unit);
            if next.len() == found.len() {
                return found;
            }
            found = next;
        }
    }
}

pub(super) fn selectors(names: Names, given: &Attribute) -> Result<Vec<Selector>> {
    let parse =
        |text: &String| Selector::new(text, &home(given)).map_err(|it| it.at(given.place()));
    names.texts(given)?.iter().map(parse).collect()
}

fn settings_of<'b>(
    blocks: impl IntoIterator<Item = &'b Block>,
) -> impl Iterator<Item = &'b Attribute> {
    let attributes = blocks.into_iter().flat_map(|block| &block.body.attributes);
    attributes.filter(|it| !NO_SETTINGS.contains(&it.name.as_str()))
}

fn add(all: &mut Vec<Given>, attribute: &Attribute, is_inherited: bool, is_replaced: bool) {
    let given = Given {
        attribute: attribute.clone(),
        is_inherited,
        is_replaced,
    };
    if given.is_reset() || !JOINED.contains(&attribute.name.as_str()) {
        for earlier in all.iter_mut() {
            earlier.is_replaced |= earlier.attribute.name == attribute.name;
        }
    }
    all.push(given);
}

/// The strongest attribute of that name.
pub fn winner<'g>(all: &'g [Given], name: &str) -> Option<&'g Attribute> {
    let found = all.iter().rfind(|given| given.attribute.name == name)?;
    Some(&found.attribute)
}
