//! The JSON document of `build`, `apply`, `destroy`, `drift` and `watch`. These structs are the
//! contract: fields may be added, and none may change.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::analysis::{Graph, Node};
use crate::base::{Context, Diagnostic, Result};
use crate::change::{Causes, Identity, Review, Reviewed};
use crate::engine::Action;
use crate::plan::{Change, Counts, ReviewContext, secrets_in_environment};
use crate::run::{Outcome, Report, Verb, Verdict};
use crate::secrets::Mask;
use crate::select::Base;

const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Document {
    pub version: u32,
    /// build, dry-run, apply, destroy, drift, render or test; empty if it could not start
    #[serde(default)]
    pub command: String,
    /// The git commit that was checked out.
    #[serde(default)]
    pub commit: Option<String>,
    pub units: Vec<Entry>,
    /// Tasks and declared templates.
    #[serde(default)]
    pub files: Vec<Entry>,
    #[serde(default)]
    pub warnings: Vec<String>,
    /// What failed the run, and is no unit's failure.
    #[serde(default)]
    pub errors: Vec<String>,
    /// What `--since` told of the past, for `apply --reviewed`.
    #[serde(default, skip_serializing_if = "Base::is_empty")]
    pub past: Base,
    /// The text of `--report trace`.
    #[serde(skip)]
    pub trace: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub id: String,
    pub status: String,
    pub speculative: bool,
    pub quick: bool,
    pub has_changes: bool,
    pub changes: Option<Changes>,
    pub reasons: Vec<String>,
    pub notes: Vec<String>,
    pub path: Option<String>,
    pub needs: Vec<String>,
    pub duration_ms: u64,
    pub plan_age_s: Option<u64>,
    /// The state's address.
    pub state: Option<String>,
    pub configuration: Option<String>,
    /// Digests of what its apply would rest on and no plan shows, for `apply --reviewed`.
    pub context: Option<ReviewContext>,
    /// Digests of its variables, files and settings, likewise.
    pub causes: Option<Causes>,
    /// The resources that it replaces because `--replace` named them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replace: Vec<String>,
    pub resources: Vec<Resource>,
    pub drift: Vec<Resource>,
    /// The masked text of a plan with changes.
    pub plan: Option<String>,
    /// What each `after_plan` hook printed as it passed, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub policies: BTreeMap<String, String>,
    /// Only an earlier merge has changed it, and its stage has not applied that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub leftover: bool,
    pub errors: Vec<Error>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Changes {
    pub add: usize,
    pub change: usize,
    pub destroy: usize,
    pub import: usize,
    #[serde(rename = "move")]
    pub moved: usize,
    pub forget: usize,
    pub outputs: usize,
}

/// A change of a resource, or of an output as `output.NAME`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Resource {
    pub address: String,
    pub action: Action,
    /// Only an upstream's unknown value makes it a replacement.
    pub uncertain: bool,
    pub imported: bool,
    pub moved_from: Option<String>,
    /// Digests, for `apply --reviewed`.
    pub values: serde_json::Value,
    /// Likewise, of the object and of the old values that change.
    #[serde(default)]
    pub before: serde_json::Value,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Error {
    pub message: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub detail: Option<String>,
    pub hint: Option<String>,
}

impl From<Counts> for Changes {
    fn from(
        Counts {
            add,
            change,
            destroy,
            import,
            moved,
            forget,
            outputs,
        }: Counts,
    ) -> Changes {
        Changes {
            add,
            change,
            destroy,
            import,
            moved,
            forget,
            outputs,
        }
    }
}

impl From<&Diagnostic> for Error {
    fn from(diagnostic: &Diagnostic) -> Error {
        Error {
            message: diagnostic.message.clone(),
            file: diagnostic
                .place
                .as_ref()
                .map(|place| place.file.to_string()),
            line: diagnostic.place.as_ref().map(|place| place.line),
            detail: diagnostic.detail.clone(),
            hint: diagnostic.hint.clone(),
        }
    }
}

impl Entry {
    fn new(graph: &Graph, report: &Report, outcome: &Outcome, ambient: &Mask) -> Entry {
        let plan = outcome.verdict.plan();
        let speculative = outcome.verdict.is_speculative();
        let resource = |change: &Change| Resource {
            address: change.address.clone(),
            action: change.action,
            uncertain: change.uncertain && speculative,
            imported: change.imported,
            moved_from: change.moved_from.clone(),
            values: serde_json::from_str(&change.values).unwrap_or_default(),
            before: serde_json::from_str(&change.before).unwrap_or_default(),
        };
        let identity = outcome.identity.as_ref();
        let is_replaced = |address: &&String| {
            plan.iter()
                .flat_map(|plan| &plan.changes)
                .any(|it| it.action == Action::Replace && it.address == **address)
        };
        let is_reviewable = report.verb == Verb::Build && plan.is_some_and(|plan| plan.has_changes);
        let text = outcome
            .verdict
            .shown_plan()
            .filter(|plan| plan.has_changes)
            .and_then(|plan| plan.text(&graph.loaded));
        Entry {
            id: outcome.id.clone(),
            status: outcome.verdict.name().into(),
            speculative,
            quick: outcome.verdict.is_quick(),
            has_changes: plan.is_some_and(|plan| plan.has_changes),
            changes: plan.map(|plan| plan.counts.into()),
            reasons: outcome.reasons.clone(),
            notes: outcome.notes.clone(),
            path: if let Node::Unit(unit) = graph.node(outcome.node) {
                Some(unit.home.to_string())
            } else {
                None
            },
            needs: graph
                .needs(outcome.node)
                .into_iter()
                .map(|need| graph.id(need).to_owned())
                .collect(),
            duration_ms: outcome.duration.as_millis() as u64,
            plan_age_s: plan.map(|plan| plan.age().as_secs()),
            state: identity.map(|it| it.state.clone()),
            configuration: identity.map(|it| it.configuration.clone()),
            context: identity.and_then(|it| it.context.clone()),
            causes: is_reviewable.then(|| Causes::of(graph, outcome.node, ambient)),
            replace: report.replace.iter().filter(is_replaced).cloned().collect(),
            resources: plan
                .iter()
                .flat_map(|plan| &plan.changes)
                .map(resource)
                .collect(),
            drift: plan
                .iter()
                .flat_map(|plan| &plan.drift)
                .map(resource)
                .collect(),
            plan: text.map(|text| report.secrets.text(&text)),
            policies: outcome
                .remarks
                .iter()
                .map(|(name, text)| (name.clone(), report.secrets.text(text)))
                .collect(),
            leftover: outcome.is_leftover,
            errors: match &outcome.verdict {
                Verdict::Failed { problems, .. } => problems
                    .iter()
                    .map(|problem| (&problem.diagnostic).into())
                    .collect(),
                _ => Vec::new(),
            },
        }
    }
}

impl Document {
    pub fn new(graph: &Graph, report: &Report) -> Document {
        use rayon::prelude::*;
        let ambient = secrets_in_environment(graph);
        // A plan's text may have to come from the shared cache.
        let entries = report
            .outcomes
            .par_iter()
            .map(|outcome| Entry::new(graph, report, outcome, &ambient));
        let (units, files) = entries.partition(|entry| entry.path.is_some());
        let warnings = report.notices.iter().map(Document::warning).collect();
        let command = match report.verb {
            Verb::Build => "build",
            Verb::DryRun => "dry-run",
            Verb::Apply => "apply",
            Verb::Destroy => "destroy",
            Verb::Drift => "drift",
            Verb::Test => "test",
            Verb::Render | Verb::Check => "render",
        };
        Document {
            units,
            files,
            warnings,
            errors: report.errors.iter().map(ToString::to_string).collect(),
            ..Document::empty(command)
        }
    }

    /// As an item of `warnings`.
    pub fn warning(notice: &Diagnostic) -> String {
        match &notice.detail {
            Some(detail) => format!("{notice}\n{detail}"),
            None => notice.to_string(),
        }
    }

    pub fn empty(command: &str) -> Document {
        Document {
            version: VERSION,
            command: command.into(),
            commit: None,
            units: Vec::new(),
            files: Vec::new(),
            warnings: Vec::new(),
            errors: Vec::new(),
            past: Base::default(),
            trace: None,
        }
    }

    /// Adds the document of a run that followed this one.
    pub fn append(&mut self, later: Document) {
        self.units.extend(later.units);
        for warning in later.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    /// For a run that could not start.
    pub fn of_error(error: &Diagnostic) -> Document {
        Document {
            errors: vec![error.to_string()],
            ..Document::empty("")
        }
    }

    /// For `apply --reviewed`.
    pub fn read_review(file: &Path) -> Result<(Review, Base)> {
        Document::read(file)?.checked_review(&file.display().to_string())
    }

    /// `name` is what messages call it.
    pub fn checked_review(mut self, name: &str) -> Result<(Review, Base)> {
        if self.command == "dry-run" {
            return Err(
                Diagnostic::new(format!("{name} is of a dry run, which is no review"))
                    .hint("make the report without `-n`"),
            );
        }
        if let Some(entry) = self.units.iter().find(|entry| entry.quick) {
            let message = format!(
                "{name} has only a quick preview of `{}`, which is no review",
                entry.id
            );
            return Err(Diagnostic::new(message).hint("make the report without `--quick`"));
        }
        let past = std::mem::take(&mut self.past);
        Ok((self.into_review(), past))
    }

    pub fn read(file: &Path) -> Result<Document> {
        let text =
            std::fs::read_to_string(file).context(|| format!("cannot read {}", file.display()))?;
        let document = serde_json::from_str::<Document>(text.trim_start_matches('\u{feff}'));
        let document = document.context(|| format!("{} is no build report", file.display()));
        match document
            .map_err(|error| error.hint("`tfgraph build --report json=FILE` writes one"))?
        {
            document if document.version == VERSION => Ok(document),
            Document { version, .. } => Err(Diagnostic::new(format!(
                "{} is a report of version {version}",
                file.display()
            ))
            .hint("read it with the tfgraph that wrote it")),
        }
    }

    pub fn into_review(self) -> Review {
        self.units
            .into_iter()
            .map(|entry| (entry.id.clone(), entry.into_reviewed()))
            .collect()
    }
}

impl Entry {
    fn into_reviewed(self) -> Reviewed {
        let change = |resource: Resource| Change {
            address: resource.address,
            action: resource.action,
            uncertain: resource.uncertain,
            imported: resource.imported,
            moved_from: resource.moved_from,
            values: resource.values.to_string(),
            before: resource.before.to_string(),
        };
        let identity = |(state, configuration)| Identity {
            state,
            configuration,
            context: self.context,
        };
        Reviewed {
            status: self.status,
            causes: self.causes,
            replace: self.replace,
            identity: self.state.zip(self.configuration).map(identity),
            changes: self.resources.into_iter().map(change).collect(),
        }
    }
}
