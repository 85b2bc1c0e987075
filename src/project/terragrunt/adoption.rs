//! Whether a project's Terragrunt files are read. A pipeline that has built its plain stacks without
//! them must not start to apply more.

use globset::GlobSet;

use super::front_end::FrontEnd;
use super::units::Units;
use crate::base::{Diagnostic, ProjectPath};
use crate::files::{Kind, Tree};
use crate::project::buildfile::UnitMaker;
use crate::project::discovery::{Found, is_passed_over};
use crate::project::landmarks::UNIT_FILES;
use crate::project::spec::{Candidate, Silent, UnitSpec, Verdict};

pub struct Adoption<'a> {
    /// The project's `terragrunt`.
    pub setting: Option<bool>,
    pub has_declared_stacks: bool,
    pub exclude: &'a GlobSet,
}

impl Adoption<'_> {
    /// With a notice for each kind of unit that is left out. Their code is never taken for plain stacks.
    pub fn units(
        &self,
        front: &FrontEnd,
        maker: &UnitMaker,
        found: &mut Found,
    ) -> (Vec<UnitSpec>, Vec<Diagnostic>) {
        let has_none = found.terragrunt.is_empty() && found.terragrunt_stacks.is_empty();
        if has_none && self.setting != Some(true) {
            return Default::default();
        }
        let may_be_plain = |it: &Candidate| {
            it.verdict.is_stack() && found.terragrunt.binary_search(&it.dir).is_err()
        };
        let is_refused = self.setting == Some(false);
        if is_refused
            || self.setting.is_none()
                && (self.has_declared_stacks || found.candidates.iter().any(may_be_plain))
        {
            // Nothing of a repository runs before it is known to be wanted.
            let units = FrontEnd {
                host: &Silent,
                ..*front
            }
            .find(found);
            let is_theirs = owner_test(&units);
            let mut plain = found
                .candidates
                .iter()
                .filter(|it| may_be_plain(it) && !is_theirs(it))
                .peekable();
            if is_refused || self.has_declared_stacks || plain.peek().is_some() {
                if !self.has_declared_stacks && plain.all(|it| it.verdict == Verdict::Uncalled) {
                    found.doubt_about_uncalled = units.doubt();
                }
                for candidate in found
                    .candidates
                    .iter_mut()
                    .filter(|it| it.verdict.is_stack() && is_theirs(it))
                {
                    candidate.verdict = Verdict::Terragrunt;
                }
                return (
                    Vec::new(),
                    Vec::from_iter(units.first_dir().filter(|_| !is_refused).map(notice)),
                );
            }
        }
        let mut units = front.find(found);
        let is_theirs = owner_test(&units);
        for candidate in found.candidates.iter_mut().filter(|it| is_theirs(it)) {
            candidate.verdict = Verdict::OfTerragruntUnits;
        }
        let is_excluded = |dir: &ProjectPath| {
            std::path::Path::new(dir.as_str())
                .ancestors()
                .any(|it| self.exclude.is_match(it))
        };
        units.leave_out(|dir| !self.exclude.is_empty() && is_excluded(dir));
        found.doubt_about_uncalled = units.doubt();
        let hidden = found.hidden.iter().filter(|dir| !is_excluded(dir));
        let hidden = hidden
            .filter_map(|dir| first_unit(front.tree, dir, usize::MAX))
            .next();
        // What git ignores is no input, and may be large.
        let untraced = front.tree.files().fresh();
        let ignored = found
            .ignored
            .iter()
            .filter(|dir| !is_excluded(dir) && !dir.name().starts_with('.'));
        let ignored = ignored
            .filter(|dir| !units.holds_copies(dir))
            .find_map(|dir| first_unit(&untraced, dir, 4));
        let mut notices = Vec::from_iter(hidden.as_ref().map(hidden_notice));
        notices.extend(ignored.as_ref().map(ignored_notice));
        notices.extend(
            units
                .borrowed
                .iter()
                .filter(|dir| !is_excluded(dir))
                .map(borrowed_notice),
        );
        (units.into_specs(front, maker), notices)
    }
}

/// Tells whether a directory of configuration is these units' code.
fn owner_test(units: &Units) -> impl Fn(&Candidate) -> bool + use<> {
    let (dirs, packages) = (units.code_dirs(), units.packages());
    let quoted = units.quoted_files();
    move |candidate @ Candidate { dir, verdict, .. }| match verdict {
        Verdict::Declared => false,
        Verdict::Uncalled | Verdict::HasBackend if candidate.has_only(&quoted) => true,
        Verdict::Uncalled => {
            dirs.contains(dir) || packages.iter().any(|package| dir.under(package).is_some())
        }
        _ => dirs.contains(dir),
    }
}

fn first_unit(tree: &dyn Tree, dir: &ProjectPath, depth: usize) -> Option<ProjectPath> {
    let entries = tree.list(dir).ok()?;
    if entries
        .iter()
        .any(|it| UNIT_FILES.contains(&it.name.as_str()))
    {
        return Some(dir.clone());
    }
    entries
        .iter()
        .filter(|it| it.kind == Kind::Dir && !it.symlink && !is_passed_over(&it.name))
        .find_map(|it| first_unit(tree, &dir.join(&it.name), depth.checked_sub(1)?))
}

fn hidden_notice(dir: &ProjectPath) -> Diagnostic {
    Diagnostic::new(format!(
        "Terragrunt units in hidden directories, such as {dir}, are left out"
    ))
    .hint("rename the directory to build them; the project's `exclude` ends this notice")
}

fn ignored_notice(dir: &ProjectPath) -> Diagnostic {
    Diagnostic::new(format!(
        "Terragrunt units that git ignores, such as {dir}, are left out"
    ))
    .hint("commit them to build them; the project's `exclude` ends this notice")
}

fn borrowed_notice(dir: &ProjectPath) -> Diagnostic {
    Diagnostic::new(format!(
        "{dir} is another unit's source, and is built only if a selector names it"
    ))
    .hint("move the shared code into a module; the project's `exclude` ends this notice")
}

fn notice(dir: &ProjectPath) -> Diagnostic {
    Diagnostic::new(format!("Terragrunt units such as {dir} are left out, since the project has other stacks too"))
        .hint("build them with `project { terragrunt = true }` in the Buildfile; `false` ends this notice")
}
