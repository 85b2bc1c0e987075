//! What is wrong with a unit, and what keeps its plan from being cached.

use std::sync::Arc;

use crate::analysis::inputs::Collected;
use crate::analysis::summary::Health;
use crate::analysis::unit::{Encrypted, Walk};
use crate::base::{Diagnostic, Place};
use crate::files::Tree;
use crate::lang::{Deployment, Module, Survey};
use crate::project::UnitSpec;
use crate::sources::InStore;

/// What the walk has found so far.
pub struct Evidence<'a> {
    pub survey: &'a Survey,
    pub modules: &'a [Arc<Module>],
    pub collected: &'a Collected,
    /// The code with only those values that are sure to be the engine's.
    pub certain: &'a Deployment<'a>,
    pub partial: bool,
    pub mirrored: bool,
    pub set_elsewhere: bool,
}

const NAME_FILES: &str =
    "name what it may read in the stack's `files`, such as `files = [\"config/**\"]`";

pub fn health(walk: &Walk, evidence: &Evidence) -> Health {
    let view = walk.view;
    let waiting = walk.is_waiting();
    let unreadable = unreadable(walk, evidence).filter(|_| !waiting);

    // A template that failed is the cause of whatever else went wrong.
    let mut errors = view.errors();
    if errors.is_empty() {
        errors = walk.errors.take();
        if !waiting {
            errors.extend(evidence.survey.errors.iter().cloned());
        }
        // A mirror would lack what is not known to be read. A downloaded module is not the user's
        // to mend.
        let is_own =
            |doubt: &Diagnostic| doubt.place.as_ref().is_none_or(|it| !it.file.is_fetched());
        let has_its_files = view.unit.layout.reads_beside_code && !evidence.partial;
        if evidence.mirrored && !has_its_files {
            errors.extend(unreadable.clone().filter(is_own));
        }
        let may_be_written = view.late.hooks.iter().any(|hook| hook.precedes_plans());
        if errors.is_empty()
            && !evidence.partial
            && !may_be_written
            && walk.root.module.files.is_empty()
        {
            errors.push(no_configuration(view.unit));
        }
    }
    let unreadable = unreadable.filter(|doubt| !errors.contains(doubt));
    let uncached = unreadable.or_else(|| unrepeatable(walk, evidence));

    let mut findings = walk
        .root
        .findings(view, evidence.partial || evidence.set_elsewhere);
    if !evidence.partial {
        let refusals = evidence.certain.refusals().into_iter();
        findings.extend(refusals.map(|refusal| walk.root.finding(refusal)));
    }

    let shown = |mut diagnostic: Diagnostic| {
        diagnostic.place = diagnostic.place.take().map(|place| view.origin(place));
        view.reader.mask.diagnostic(diagnostic)
    };
    for finding in &mut findings {
        finding.diagnostic = shown(finding.diagnostic.clone());
    }
    Health {
        errors: errors.into_iter().map(shown).collect(),
        uncached: uncached.map(shown),
        notes: notes(walk, evidence),
        partial: evidence.partial,
        findings,
        waiting,
    }
}

/// Why not all of the unit's files can be named.
fn unreadable(walk: &Walk, evidence: &Evidence) -> Option<Diagnostic> {
    let unvisited = evidence.survey.unvisited.clone();
    walk.unparsed(evidence.modules).or(unvisited).or_else(|| {
        let place = evidence.collected.unbounded.clone()?;
        let cause = match &evidence.survey.limit {
            Some(limit) => {
                Diagnostic::new(format!("{}, so what it reads is not known", limit.message))
                    .at(limit.place.clone())
            }
            None => Diagnostic::new("this reads a file whose path is not known before the plan")
                .at(place),
        };
        walk.view
            .unit
            .settings
            .files
            .is_empty()
            .then(|| cause.hint(NAME_FILES))
    })
}

/// Why the same inputs may give another plan. None of these keeps a mirror from working, so they
/// name their place in words only.
fn unrepeatable(walk: &Walk, evidence: &Evidence) -> Option<Diagnostic> {
    let (view, survey) = (walk.view, evidence.survey);
    let at = |place: &Place| view.origin(place.clone());
    if let Some(place) = &survey.uses_clock {
        return Some(Diagnostic::new(format!(
            "{} makes the plan depend on the clock",
            at(place)
        )));
    }
    if view.unit.settings.files.is_empty() {
        if let Some(hook) = view.late.hooks.iter().find(|hook| hook.precedes_plans()) {
            let message = format!(
                "the hook `{}` at {} may write what the plan reads",
                hook.name, hook.place
            );
            return Some(
                Diagnostic::new(message)
                    .hint("name what it reads in `files`, in a Buildfile's `defaults`"),
            );
        }
        if let Some(place) = &survey.runs_program {
            let message = format!(
                "the program of the `external` data source at {} may read any file",
                at(place)
            );
            return Some(Diagnostic::new(message).hint(NAME_FILES));
        }
        if let Some(place) = &evidence.collected.climbs {
            let message = format!(
                "the path at {} has an unknown part, which may lead to any file",
                at(place)
            );
            return Some(Diagnostic::new(message).hint(NAME_FILES));
        }
    }
    let unseen = survey.calls.iter().find(|call| call.is_unseen())?;
    let message = format!(
        "module `{}` could not be fetched, so what it reads is not known",
        unseen.key
    );
    let may_fetch = view.loaded.analyzer.options.wants_modules();
    may_fetch.then(|| Diagnostic::new(message))
}

fn notes(walk: &Walk, evidence: &Evidence) -> Vec<String> {
    let settings = &walk.view.unit.settings;
    let mut notes = Vec::from_iter(walk.workspace_note.clone());
    notes.extend(
        evidence
            .collected
            .idle_globs
            .iter()
            .map(crate::project::idle_glob_note),
    );
    for path in &walk.sources.automatic {
        if walk
            .view
            .read(path)
            .is_ok_and(|it| Encrypted::of(path, &it).is_some())
        {
            let path = walk.view.name_of(path);
            notes.push(format!(
                "{path} is encrypted, and the engine loads it as it is; make it a layer"
            ));
        }
    }
    if evidence.partial {
        return notes;
    }
    for input in walk.inputs.iter().flatten() {
        if !walk.root.bindings.contains_key(&input.name) {
            notes.push(format!(
                "{}: the stack declares no variable `{}`",
                input.place, input.name
            ));
        }
    }
    if evidence.survey.backend.is_none() && !settings.backend_config.is_empty() {
        notes.push(
            "has no backend block, so `backend_config` is not used and its state is local".into(),
        );
    }
    if !settings.credentials_command.is_empty() && !evidence.set_elsewhere {
        for name in walk.root.without_value() {
            notes.push(format!(
                "variable `{name}` has no value, unless `credentials_command` prints TF_VAR_{name}"
            ));
        }
    }
    notes
}

fn no_configuration(unit: &UnitSpec) -> Diagnostic {
    let dir = unit.shown_dir();
    Diagnostic::new(format!("{dir} holds no configuration for this engine"))
        .at(unit.place.clone())
        .hint("a stack needs a `.tf` or `.tf.json` file, or a template of one; only OpenTofu reads `.tofu`")
}
