//! Makes what is kept and shown of a plan from what the engine gave.

use std::time::SystemTime;

use serde_json::Value as Json;

use super::locked::Locked;
use super::review_context::ReviewContext;
use crate::analysis::Detail;
use crate::base::Diagnostic;
use crate::engine::{Action, PlanDocument, PlanEntry, PlanJson, PrintedPlan, warns_of_clear_text};
use crate::files::Digest;
use crate::plan::shown::effects::Effects;
use crate::plan::shown::hiding::{Secrets, resource_of};
use crate::plan::shown::marked::learn_marked;
use crate::plan::shown::output_value::{OutputValue, OutputValues};
use crate::plan::shown::plan::{Change, Counts, Plan};
use crate::plan::shown::shape::Digester;
use crate::state::State;

const MOST_WARNINGS: usize = 5;

/// What the engine gave for one plan.
pub struct Answer {
    pub printed: PrintedPlan,
    /// Without it, there are only counts.
    pub json: Option<PlanJson>,
}

/// Gives the plan and its masked text. Without the JSON, the outputs are as in the `applied` state.
pub fn read_plan(locked: &Locked, answer: &Answer, applied: Option<&State>) -> (Plan, String) {
    let Answer { printed, json } = answer;
    let unit = locked.unit;
    let nothing = PlanDocument::default();
    let document = json.as_ref().map_or(&nothing, |json| &json.document);
    let mut former = locked.evaluation.former_secret_places.clone();
    if let Some(own) = locked.own_state().filter(|_| document.shows_old_values()) {
        let past = &locked.evaluation.past;
        former.absorb(&past.earlier_secret_places(locked.graph(), unit.id(), &own.address));
    }
    for resource in &document.resource_changes {
        if let Some(old) = &resource.previous_address {
            former.follow(&resource_of(old), &resource_of(&resource.address));
        }
    }
    let secrets = Secrets {
        former: &former,
        ..locked.secrets()
    };
    learn_marked(&unit.mask, document);
    secrets.learn_reached(document);

    let mut before = applied.map(OutputValue::all_applied).unwrap_or_default();
    let mut outputs = plan_outputs(locked.detail(), applied, document);
    unit.mask.add_all(
        before
            .values()
            .chain(outputs.values())
            .flat_map(OutputValue::secrets),
    );
    secrets.mark_outputs(&mut outputs);
    secrets.mark_outputs(&mut before);
    before.retain(|name, value| outputs.get(name) != Some(value));

    let digester = Digester {
        mask: &unit.mask,
        hash: locked.graph().hash(),
    };
    let read = |entry: PlanEntry| Change::read(&entry, &secrets, &digester);
    let changes: Vec<Change> = document.changes().filter_map(read).collect();
    let text = secrets.plan_text(&printed.text);
    let has_changes = match json {
        Some(_) => printed.has_changes || document.has_changes(),
        None => printed.may_have_changes,
    };
    let context = has_changes.then(|| ReviewContext::of_plan(locked, &digester));
    // A speculation has such a method for the states that stand in.
    let is_of_speculation =
        |it: &Diagnostic| locked.evaluation.preview.is_some() && warns_of_clear_text(it);
    let warnings = printed
        .warnings
        .iter()
        .filter(|it| !is_of_speculation(it))
        .take(MOST_WARNINGS);
    let effects = Effects::of(document);
    let plan = Plan {
        deletes_all: effects.deletes_all,
        created: SystemTime::now(),
        has_changes,
        is_teardown: has_changes && (unit.goal.destroy || effects.is_teardown),
        counts: if json.is_some() {
            Counts::of(&changes)
        } else {
            Counts::of_text(&text)
        },
        changes,
        drift: document.drift().filter_map(read).collect(),
        warnings: warnings
            .map(|warning| unit.mask.text(&one_line(warning)))
            .collect(),
        outputs,
        former_secrets: before.values().flat_map(OutputValue::secrets).collect(),
        context: serde_json::to_string(&context).unwrap_or_default(),
        text: Digest::of(text.as_bytes()),
        named_paths: Vec::new(),
        products: Vec::new(),
        serial: applied.map(|state| state.status.serial),
        json: json.as_ref().map(|json| Digest::of(json.text.as_bytes())),
    };
    (plan, text)
}

fn plan_outputs(detail: &Detail, applied: Option<&State>, document: &PlanDocument) -> OutputValues {
    let mut outputs = applied.map(OutputValue::all_applied).unwrap_or_default();
    let types = |name: &String| -> Vec<Json> {
        let by_engine = document.output_type(name).cloned();
        let by_code = detail.output_types.get(name).map(|it| it.to_json());
        let by_state = applied.and_then(|state| Some(state.outputs.get(name)?.kind.clone()));
        [by_engine, by_code, by_state]
            .into_iter()
            .flatten()
            .filter(|it| !it.is_null())
            .collect()
    };
    for (name, change) in &document.output_changes {
        match change.action {
            // The state has its type too.
            None if outputs.contains_key(name) => {}
            Some(Action::Delete) => drop(outputs.remove(name)),
            _ => drop(outputs.insert(name.clone(), OutputValue::planned(change, &types(name)))),
        }
    }
    outputs
}

fn one_line(warning: &Diagnostic) -> String {
    let detail = warning.detail.as_deref().unwrap_or_default();
    let paragraph = detail.split("\n\n").next().unwrap_or_default();
    if paragraph.is_empty() {
        return warning.message.clone();
    }
    format!("{}: {}", warning.message, paragraph.replace('\n', " "))
}
