//! `terragrunt.stack.hcl`: the units that Terragrunt would make as copies of templates. Nothing is
//! copied; a unit only gets the name of the directory that it would have.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::evaluation::{Evaluation, Shared};
use super::front_end::FrontEnd;
use super::origin::{Autoinclude, Member, Origin};
use super::section::Halt;
use super::source::{self, Package};
use super::stack_file::{Component, KINDS, check_top_level, components, place_of};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Kind, Tree};
use crate::lang::Block;
use crate::project::discovery::Found;
use crate::project::landmarks::{STACK_FILE, UNIT_FILES};

const DEEPEST: usize = 20;
const MOST_UNITS: usize = 200_000;

#[derive(Default)]
pub struct Expanded {
    pub origins: Vec<Origin>,
    pub templates: Vec<ProjectPath>,
    /// The units of each stack, by its directory.
    pub members: BTreeMap<ProjectPath, Vec<Member>>,
    /// The stack files that give no units, by their directories.
    pub broken: Vec<(ProjectPath, Diagnostic)>,
    /// The directories of the stack files that others make.
    nested: Vec<ProjectPath>,
    /// The directories deeper in templates that are copied as units or stacks.
    inner: Vec<ProjectPath>,
}

/// A stack file that another takes as a template, or makes, is not expanded by itself.
pub fn expand_all(front: &FrontEnd, found: &Found) -> Expanded {
    let dirs = &found.terragrunt_stacks;
    let expand = |dir: &ProjectPath| {
        let mut expanded = Expanded::default();
        expanded.add_stack(front, found, Origin::of_dir(dir.clone()));
        expanded
    };
    let each: Vec<Expanded> = dirs.iter().map(expand).collect();
    let is_used = |dir: &ProjectPath| {
        each.iter().any(|it| {
            it.templates.contains(dir) || it.nested.contains(dir) || it.inner.contains(dir)
        })
    };
    let used: Vec<bool> = dirs.iter().map(is_used).collect();
    let mut all = Expanded::default();
    for (expanded, is_used) in each.into_iter().zip(used) {
        all.templates.extend(expanded.templates);
        all.templates.extend(expanded.inner);
        if !is_used {
            all.origins.extend(expanded.origins);
            all.members.extend(expanded.members);
            all.broken.extend(expanded.broken);
        }
    }
    all
}

impl Expanded {
    fn add_stack(&mut self, front: &FrontEnd, found: &Found, origin: Origin) {
        let (members, _) = front.without_values(&origin, members);
        let is_too_large = origin.copies.len() > DEEPEST || self.origins.len() > MOST_UNITS;
        let members = match members {
            _ if is_too_large => Err(Diagnostic::new(format!(
                "stack files nest more than {DEEPEST} deep, or make over {MOST_UNITS} units"
            ))),
            other => other,
        };
        let members = match members {
            Ok(members) => members,
            Err(error) => {
                // A mistake must not turn its templates into units.
                self.templates
                    .extend(front.without_values(&origin, named_templates).0);
                self.broken.push((origin.dir, error));
                return;
            }
        };
        let templates = members.iter().map(|(_, _, it)| it.real(&it.dir));
        let mut units = Vec::new();
        self.templates.extend(templates);
        for (is_stack, label, member) in members {
            let template = member.real(&member.dir);
            let has = |name: &&str| front.tree.kind(&template.join(name)).may_be_file();
            if is_stack && has(&STACK_FILE) {
                self.nested.push(member.dir.clone());
                self.add_stack(front, found, member.clone());
                for (labels, dir) in self.members.get(&member.dir).into_iter().flatten() {
                    units.push(([std::slice::from_ref(&label), labels].concat(), dir.clone()));
                }
            } else if UNIT_FILES.iter().any(has) {
                units.push((vec![label], member.dir.clone()));
                self.origins.push(member.clone());
            }
            if origin.real(&origin.dir).under(&template).is_none() {
                self.add_inner(front, found, &member);
            }
        }
        self.members.insert(origin.dir, units);
    }

    /// The units and stack files that lie deeper in a template are copied with it.
    fn add_inner(&mut self, front: &FrontEnd, found: &Found, member: &Origin) {
        let template = member.real(&member.dir);
        for (dirs, is_stack) in [(&found.terragrunt_stacks, true), (&found.terragrunt, false)] {
            for dir in dirs {
                let Some(rest) = dir.under(&template).filter(|rest| !rest.is_empty()) else {
                    continue;
                };
                if self.templates.contains(dir) {
                    continue;
                }
                self.inner.push(dir.clone());
                let inner = Origin {
                    copies: member.copies.clone(),
                    ..Origin::of_dir(member.dir.join(rest))
                };
                if is_stack {
                    self.nested.push(inner.dir.clone());
                    self.add_stack(front, found, inner);
                } else {
                    self.origins.push(inner);
                }
            }
        }
    }
}

/// The local sources that can be made out in a stack file with a mistake.
fn named_templates(shared: &Shared) -> Vec<ProjectPath> {
    let dir = &shared.origin.dir;
    let Ok(evaluation) = Evaluation::of_file(shared, &dir.join(STACK_FILE)) else {
        return Vec::new();
    };
    let template = |block: &Block| {
        let source = evaluation
            .names(None)
            .value(block.body.attribute("source")?)
            .ok()?;
        match source::parse(shared, dir, source.as_str()?).ok()? {
            (Package::Local(package), subdir, _) => Some(package.join(&subdir)),
            _ => None,
        }
    };
    let blocks = evaluation.own.file.body.blocks.iter();
    blocks.filter_map(template).filter(|it| it != dir).collect()
}

/// Each with whether it is a stack in turn, and its label. A file that lacks its `values` is a template, and has none.
fn members(shared: &Shared) -> Result<Vec<(bool, String, Origin)>> {
    let evaluation = Evaluation::of_file(shared, &shared.origin.dir.join(STACK_FILE))?;
    check_top_level(&evaluation.own.file.body)?;
    let mut members: Vec<(bool, String, Origin)> = Vec::new();
    for kind in KINDS {
        let components = components(&evaluation, kind);
        if components.is_err()
            && evaluation.values.is_none()
            && evaluation.own.file.text().contains("values.")
        {
            return Ok(Vec::new());
        }
        for component in components? {
            let section = &component.section;
            let member = member(&evaluation, &component, kind)
                .map_err(|(Halt::Error(it) | Halt::Unknown(it))| it)?;
            if members.iter().any(|(_, _, other)| other.dir == member.dir) {
                return Err(section.error("path", "two blocks have this `path`"));
            }
            members.push((kind == "stack", section.label.clone(), member));
        }
    }
    Ok(members)
}

fn member(evaluation: &Evaluation, component: &Component, kind: &str) -> Result<Origin, Halt> {
    let (shared, section) = (evaluation.shared, &component.section);
    let stack = shared.origin;
    let dir = place_of(&stack.dir, section)?;
    let at_source = |error: Diagnostic| error.at(section.place_of("source"));
    let (package, subdir, _) =
        source::parse(shared, &stack.dir, &section.required_text("source")?).map_err(at_source)?;
    let template = match package {
        Package::Local(package) => package.join(&subdir),
        Package::Remote { address, .. } => {
            shared.context.host.package(&address).map_err(at_source)?
        }
    };
    if shared.context.tree.kind(&template) != Kind::Dir {
        return Err(at_source(Diagnostic::new(format!(
            "the source {template} is no directory"
        )))
        .into());
    }
    let file = match kind {
        "unit" => shared.unit_file(&template),
        _ => template.join(STACK_FILE),
    };
    let is_validated =
        !section.is_on("no_validation")? && !section.is_on("no_dot_terragrunt_stack")?;
    if is_validated && shared.context.tree.kind(&file) != Kind::File {
        let error = Diagnostic::new(format!("the source {template} has no `{}`", file.name()));
        return Err(at_source(error).into());
    }
    let values = section.value("values").cloned();
    if values.as_ref().is_some_and(|it| !it.is_wholly_known()) && shared.context.host.answers() {
        section.text("values")?;
    }
    let autoinclude = component.autoinclude.as_ref().map(|block| Autoinclude {
        stack_file: stack.dir.join(STACK_FILE),
        values: evaluation.values.clone(),
        body: block.body.clone(),
    });
    let mut copies = stack.copies.clone();
    copies.push((dir.clone(), template));
    Ok(Origin {
        copies,
        values,
        autoinclude: autoinclude.map(Arc::new),
        ..Origin::of_dir(dir)
    })
}
