//! `apply --reviewed`: whether a fresh plan does only what a report showed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::causes::Causes;
use crate::analysis::Summary;
use crate::base::{Diagnostic, Result, shell_word};
use crate::engine::{Action, PlanDocument, PlanEntry};
use crate::plan::{
    Analyzed, Change, Comparer, Digester, Locked, ReviewContext, Stop, Unit, state_name,
};
use crate::secrets::Mask;

/// By unit id.
pub type Review = BTreeMap<String, Reviewed>;

#[derive(Clone)]
pub struct Reviewed {
    /// As in the JSON document.
    pub status: String,
    pub identity: Option<Identity>,
    pub changes: Vec<Change>,
    /// Only for a plan with changes.
    pub causes: Option<Causes>,
    /// What `--replace` named.
    pub replace: Vec<String>,
}

/// What a unit's plan is about, so that a review of it fits no other.
#[derive(Clone)]
pub struct Identity {
    /// The state's address.
    pub state: String,
    /// The configuration's digest.
    pub configuration: String,
    /// Only for a plan with changes.
    pub context: Option<ReviewContext>,
}

impl Identity {
    pub fn of(summary: &Summary) -> Identity {
        Identity {
            state: state_name(summary),
            configuration: summary.inputs.configuration.to_string(),
            context: None,
        }
    }
}

impl Reviewed {
    /// The report shows changes for it, or has no plan where there should be one.
    pub fn is_pending(&self) -> bool {
        !self.changes.is_empty()
            || matches!(self.status.as_str(), "deferred" | "failed" | "blocked")
    }
    fn context(&self) -> Option<&ReviewContext> {
        self.identity.as_ref()?.context.as_ref()
    }
}

pub fn pending_in(review: &Review) -> BTreeSet<String> {
    let pending = review.iter().filter(|(_, it)| it.is_pending());
    pending.map(|(id, _)| id.clone()).collect()
}

fn refusal(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(message)
        .hint("review a new report: `tfgraph build --report json=FILE`")
        .for_lack_of_review()
}

/// Earlier releases' reports lack the causes of a plan.
pub fn check_review(review: &Review) -> Result<()> {
    let proves_less = |unit: &Reviewed| {
        unit.causes.is_none() && unit.changes.iter().any(|it| it.action != Action::Keep)
    };
    if !review.values().any(proves_less) {
        return Ok(());
    }
    Err(refusal(
        "the report is from an earlier tfgraph, and does not bind the variables and files behind its plans",
    ))
}

/// Whether the report has a plan for the unit, if it has the unit at all.
fn check_status(review: &Review, id: &str) -> Result<()> {
    match review.get(id).map(|reviewed| reviewed.status.as_str()) {
        None | Some("planned" | "cached") => Ok(()),
        Some(status) => Err(refusal(format!(
            "it is `{status}` in the report, so nobody saw its plan"
        ))),
    }
}

/// The same before a unit starts. One that was deferred waits, which fails no other.
pub fn await_review(review: &Review, unit: &Unit) -> Result<(), Stop> {
    let id = unit.id();
    let mut replaced = review.get(id).into_iter().flat_map(|it| &it.replace);
    if let Some(address) = replaced.find(|it| !unit.goal.replace.contains(it)) {
        let error = Diagnostic::new(format!(
            "the report replaces {address} on request, and this run would not"
        ));
        return Err(error
            .hint(format!("pass `--replace {}`", shell_word(address)))
            .into());
    }
    if review.get(id).is_some_and(|it| it.status == "deferred") {
        return Err(Stop::Deferred(
            "it was deferred in the report, and waits for a second review".into(),
        ));
    }
    Ok(check_status(review, id)?)
}

/// Whether the report is about this state and this code.
fn check_identity(reviewed: &Reviewed, summary: &Summary) -> Result<()> {
    let fresh = Identity::of(summary);
    match &reviewed.identity {
        Some(seen) if seen.state != fresh.state => Err(refusal(format!(
            "the report is about the state {}, not {}",
            seen.state, fresh.state
        ))),
        Some(seen) if seen.configuration == fresh.configuration => Ok(()),
        _ => Err(refusal("its configuration is not the one in the report")),
    }
}

/// What the report says of a unit that is about to be changed.
fn entry_for<'r>(review: &'r Review, id: &str, summary: &Summary) -> Result<&'r Reviewed> {
    check_status(review, id)?;
    let reviewed = review.get(id);
    let reviewed = reviewed.ok_or_else(|| refusal("it has changes, and is not in the report"))?;
    check_identity(reviewed, summary)?;
    Ok(reviewed)
}

/// Holds what `moved` blocks would do to a unit's state to the report.
pub fn compare_moves(review: &Review, id: &str, summary: &Summary, moves: &[Change]) -> Result<()> {
    fn essence(change: &Change) -> (&String, &Option<String>, &String) {
        (&change.address, &change.moved_from, &change.values)
    }
    let reviewed = entry_for(review, id, summary)?;
    let seen: BTreeSet<_> = reviewed.changes.iter().map(essence).collect();
    let unseen = moves.iter().filter(|it| !seen.contains(&essence(it)));
    let lines: Vec<String> = unseen
        .map(|it| format!("the move to {} is not in the report", it.address))
        .collect();
    if lines.is_empty() {
        return Ok(());
    }
    Err(refusal("its moves are not the reviewed ones").detail(lines.join("\n")))
}

/// Whether the report has the unit, and with another configuration or state's address.
pub fn has_other_code(review: &Review, id: &str, summary: &Summary) -> bool {
    review.contains_key(id) && entry_for(review, id, summary).is_err()
}

/// Holds to the report what can be told without a plan, for a unit whose hooks run before that.
pub fn compare_before_hooks(review: &Review, locked: &Locked, ambient: &Mask) -> Result<()> {
    let reviewed = entry_for(review, locked.unit.id(), locked.summary())?;
    let Some(context) = reviewed.context() else {
        return Ok(());
    };
    refuse_for(context.deviations(locked, ambient, &comparer(locked, Some(context)))?)
}

fn comparer<'u>(analyzed: &'u Analyzed, context: Option<&ReviewContext>) -> Comparer<'u> {
    let digester = Digester {
        mask: &analyzed.unit.mask,
        hash: analyzed.graph().hash(),
    };
    Comparer {
        has_same_key: context.is_some_and(|context| context.has_key(&digester)),
        digester,
    }
}

fn refuse_for(objections: Vec<String>) -> Result<()> {
    if objections.is_empty() {
        return Ok(());
    }
    Err(refusal("its plan is not the reviewed one").detail(objections.join("\n")))
}

/// Holds a fresh plan to the report.
pub fn compare_plan(
    review: &Review,
    locked: &Locked,
    ambient: &Mask,
    plan: &PlanDocument,
) -> Result<()> {
    let reviewed = entry_for(review, locked.unit.id(), locked.summary())?;
    let context = reviewed.context();
    let comparer = comparer(locked, context);
    let mut listed: BTreeMap<&str, Vec<&Change>> = BTreeMap::new();
    for change in &reviewed.changes {
        listed.entry(&change.address).or_default().push(change);
    }
    let secrets = locked.secrets();
    let mut objections = Vec::new();
    for entry in plan.changes() {
        let Some(fresh) = Change::read(&entry, &secrets, &comparer.digester) else {
            continue;
        };
        let address = &fresh.address;
        // Instances whose keys are secret share one address.
        let candidates = listed.get(address.as_str()).into_iter().flatten();
        let found: Option<Vec<String>> = candidates
            .map(|seen| objection(&comparer, seen, &fresh, &entry))
            .collect();
        if let Some(found) = found {
            let first = found
                .first()
                .map_or(" is not in the report", String::as_str);
            objections.push(format!("{address}{first}"));
        }
    }
    match context {
        Some(context) => objections.extend(context.deviations(locked, ambient, &comparer)?),
        None if objections.is_empty() => {
            objections.push("the report does not say what this plan rests on".into())
        }
        None => {}
    }
    if let Some(causes) = &reviewed.causes {
        let found = causes.compare(&Causes::of(locked.graph(), locked.unit.node, ambient));
        objections.extend(
            found
                .differing
                .iter()
                .map(|name| format!("{name} is not as it was for the report")),
        );
        if !found.not_compared.is_empty() {
            locked.unit.note(format!(
                "not compared with the report: {}",
                found.not_compared.join(", ")
            ));
        }
    }
    refuse_for(objections)
}

/// What follows the change's address in the sentence that refuses it.
fn objection(
    comparer: &Comparer,
    seen: &Change,
    fresh: &Change,
    entry: &PlanEntry,
) -> Option<String> {
    let is_milder = matches!(
        (seen.action, fresh.action),
        (Action::Replace, Action::Update) | (Action::Replace | Action::Update, Action::Keep)
    );
    let has_same_origin = seen.imported == fresh.imported && seen.moved_from == fresh.moved_from;
    if !(seen.action == fresh.action || is_milder) || !has_same_origin {
        let name = |change: &Change| format!("{:?}", change.action).to_lowercase();
        return Some(format!(
            ": the report says {}, and the plan says {}",
            name(seen),
            name(fresh)
        ));
    }
    let parse = |text: &str| serde_json::from_str::<Json>(text).unwrap_or_default();
    let change = entry.change;
    if let Some(path) =
        comparer.deviation(&parse(&seen.values), &change.after, &change.after_unknown)
    {
        return Some(format!("{path} has another value"));
    }
    comparer.other_start(&parse(&seen.before), entry)
}
