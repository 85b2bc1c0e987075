//! A unit's plan from the engine, and its way into the cache.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use serde_json::Value as Json;

use super::binding::Analysis;
use super::context::UnitContext;
use super::guards::Effects;
use super::key::PlanKey;
use super::outputs::{OutputValue, OutputValues};
use super::plan::{BODY_VERSION, Entry, VERSION, body_key};
use super::quick::{self, Basis};
use super::review::{Digester, ReviewContext};
use super::states::{self, Observed, StateRef};
use super::stop::Stop;
use super::working_dir::Prepared;
use super::{Change, Counts, Mode, Plan, headings, hooks};
use crate::base::{Context, Diagnostic};
use crate::engine::{Failure, Planned};
use crate::files::{Digest, Key, Stamp};
use crate::project::HookPoint;
use crate::state::{State, Status};

const MOST_WARNINGS: usize = 5;

/// A plan that the engine has just made. Its file lasts as long as its working directory.
pub struct FreshPlan {
    pub plan: Arc<Plan>,
    /// Masked.
    pub text: String,
    pub json: Option<PlanJson>,
}

/// The engine's own document, with secrets in clear.
pub struct PlanJson {
    pub text: String,
    pub document: Json,
}

impl PlanJson {
    pub fn parse(bytes: &[u8]) -> Result<PlanJson, Diagnostic> {
        Ok(PlanJson {
            document: serde_json::from_slice(bytes).context(|| "the engine's plan is no JSON")?,
            text: String::from_utf8_lossy(bytes).into_owned(),
        })
    }

    fn has_changes(&self) -> bool {
        let invokes_actions = self.document["action_invocations"]
            .as_array()
            .is_some_and(|all| !all.is_empty());
        invokes_actions || Entry::all_changes(&self.document).any(|entry| entry.action().is_some())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Full,
    Quick,
}

/// Plans with the engine, and keeps the result unless it destroys at once.
pub fn plan(
    unit: &UnitContext,
    prepared: &Prepared,
    key: &PlanKey,
    state: Option<&Observed>,
    depth: Depth,
) -> Result<FreshPlan, Stop> {
    let run = unit.run;
    let analysis = &prepared.analysis;
    let own = analysis.bound.states.own.as_ref();
    let watched = own
        .into_iter()
        .chain(key.read_states.iter().map(|(state, _)| state));
    let stamps_before = local_stamps(unit, watched.clone());

    let started = Instant::now();
    let ask = || ask_engine(unit, prepared, depth);
    // The hooks of an apply go around its plan too.
    let (planned, json) = match run.options.mode.changes_states() {
        true => ask()?,
        false => prepared.dir.around("plan", ask, |_, error| error.into())?,
    };
    let took = started.elapsed();
    let applied = match state {
        _ if unit.stand_in().is_some() => unit.stand_in().cloned(),
        Some(state) if !state.is_unborn => Some(prepared.read_state()?),
        _ => None,
    };
    let fresh = read_plan(unit, analysis, &planned, json, applied.as_deref(), depth);

    let is_own_still = state
        .zip(applied)
        .is_none_or(|(before, now)| is_same(&before.status, &now.status));
    let is_still = |(state, before): &(StateRef, Status)| {
        states::observe_now(run, state).is_ok_and(|now| is_same(before, &now.status))
    };
    let stood_still = is_own_still
        && stamps_before == local_stamps(unit, watched)
        && analysis.is_current()
        && key.read_states.iter().all(is_still);
    if !stood_still {
        unit.note(
            "an input or the state changed during the plan, so the next build plans it again",
        );
    }
    if !(unit.is_doomed() && run.options.mode.changes_states()) {
        let is_sound = stood_still && key.uncached.is_none();
        let name = match depth {
            _ if !is_sound => run.hash().key("one-off", &(key.key, fresh.plan.created)),
            Depth::Quick => quick::preview_key(run.hash(), key.key),
            Depth::Full => key.key,
        };
        store(unit, key, &fresh, name);
        if name == key.key {
            Basis::keep(unit, analysis, key, &fresh.plan, took);
        }
    }
    Ok(fresh)
}

/// The serial also tells of a change that was undone.
fn is_same(before: &Status, now: &Status) -> bool {
    before.fingerprint == now.fingerprint && (before.is_empty() || before.serial == now.serial)
}

/// These tell of a file that was swapped and put back. Taking the lock creates an empty one.
fn local_stamps<'s>(
    unit: &UnitContext,
    states: impl Iterator<Item = &'s StateRef>,
) -> Vec<Option<Stamp>> {
    let paths = states.filter_map(|state| state.address.local_path());
    let files = paths.map(|path| path.absolute(unit.run.root()).metadata().ok());
    files
        .map(|file| file.filter(|it| it.len() > 0).as_ref().map(Stamp::of))
        .collect()
}

fn ask_engine(
    unit: &UnitContext,
    prepared: &Prepared,
    depth: Depth,
) -> Result<(Planned, Option<PlanJson>), Stop> {
    let options = unit.run.options;
    let analysis = &prepared.analysis;
    let backend = &analysis.summary().state.backend;
    let applies = options.mode.changes_states();
    let has_policies = hooks::at(unit, HookPoint::AfterPlan).next().is_some();
    if applies && !backend.can_save_plans() {
        return Err(Diagnostic::new(
            "`backend \"remote\"` saves no plan, and tfgraph applies only a plan that was shown",
        )
        .hint(format!(
            "use a `cloud` block, or `tfgraph run {} -- apply`",
            unit.id()
        ))
        .into());
    }
    let saves = applies || !backend.runs_remotely();
    if has_policies && !saves {
        return Err(Diagnostic::new(
            "it runs remotely, so its plan has no JSON for an `after_plan` hook",
        )
        .hint("leave this stack out of the hook's `stacks`")
        .into());
    }

    let mut args = unit.goal();
    if !applies {
        args.push("-lock=false".to_owned());
    }
    if depth == Depth::Quick {
        args.push(quick::FLAG.to_owned());
    }
    args.extend(analysis.detail.plan_args.iter().cloned());
    unit.run.observer.planning(unit.id(), &unit.cancel);
    let planned = prepared
        .dir
        .plan(&args, saves)
        .map_err(|failure| excuse(analysis, failure))?;

    // A second call starts the providers again, which takes seconds with a large one.
    let text_suffices = depth == Depth::Quick
        && !quick::has_readers(unit)
        && headings::creations_and_updates(&planned.text).is_some();
    let wants_json = planned.may_have_changes && !text_suffices
        || has_policies
        || options.mode == Mode::Drift
        || options.json_of == Some(unit.node);
    if !(wants_json && saves) {
        return Ok((planned, None));
    }
    let json = PlanJson::parse(&prepared.dir.show_json()?)?;
    Ok((planned, Some(json)))
}

/// Without `json`, the outputs are as in the state, and the text tells the rest.
fn read_plan(
    unit: &UnitContext,
    analysis: &Analysis,
    planned: &Planned,
    json: Option<PlanJson>,
    applied: Option<&State>,
    depth: Depth,
) -> FreshPlan {
    let document = json.as_ref().map_or(&Json::Null, |json| &json.document);
    let secrets = analysis.secrets(unit);
    let mut before = applied.map(OutputValue::all_applied).unwrap_or_default();
    let mut outputs = planned_outputs(analysis, applied, document);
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
        hash: unit.run.hash(),
    };
    let read = |entry: Entry| Change::read(&entry, &secrets, &digester);
    let changes: Vec<Change> = if json.is_none() && depth == Depth::Quick {
        let found = headings::creations_and_updates(&planned.text).unwrap_or_default();
        let change = |(address, action)| Change::of_heading(address, action, &secrets);
        found.into_iter().map(change).collect()
    } else {
        Entry::all_changes(document).filter_map(read).collect()
    };
    let text = secrets.plan_text(&planned.text);
    let has_changes = match &json {
        Some(json) => planned.has_changes || json.has_changes(),
        None => planned.may_have_changes,
    };
    let context = has_changes.then(|| ReviewContext::of_plan(unit, analysis, &digester));
    let warnings = planned.warnings.iter().take(MOST_WARNINGS);
    let plan = Plan {
        created: SystemTime::now(),
        has_changes,
        is_teardown: has_changes && (unit.is_doomed() || Effects::of(document).is_teardown),
        counts: if json.is_some() || depth == Depth::Quick {
            Counts::of(&changes)
        } else {
            Counts::of_text(&text)
        },
        changes,
        drift: Entry::all_drift(document).filter_map(read).collect(),
        warnings: warnings
            .map(|warning| unit.mask.text(&one_line(warning)))
            .collect(),
        outputs,
        former_secrets: before.values().flat_map(OutputValue::secrets).collect(),
        context: serde_json::to_string(&context).unwrap_or_default(),
        text: Digest::of(text.as_bytes()),
        json: json.as_ref().map(|json| Digest::of(json.text.as_bytes())),
    };
    FreshPlan {
        plan: Arc::new(plan),
        text,
        json,
    }
}

fn planned_outputs(analysis: &Analysis, applied: Option<&State>, document: &Json) -> OutputValues {
    let mut outputs = applied.map(OutputValue::all_applied).unwrap_or_default();
    let types = |name: &String| -> Vec<Json> {
        let by_engine = Some(document["planned_values"]["outputs"][name]["type"].clone());
        let by_code = analysis
            .detail
            .output_types
            .get(name)
            .map(|it| it.to_json());
        let by_state = applied.and_then(|state| Some(state.outputs.get(name)?.kind.clone()));
        [by_engine, by_code, by_state]
            .into_iter()
            .flatten()
            .filter(|it| !it.is_null())
            .collect()
    };
    for (name, change) in document["output_changes"].as_object().into_iter().flatten() {
        match change["actions"][0].as_str() {
            // The state has its type too.
            Some("no-op") if outputs.contains_key(name) => {}
            Some("delete") => drop(outputs.remove(name)),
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

/// A plan that must never be a hit has another `name` than its key, and stays on this machine.
fn store(unit: &UnitContext, key: &PlanKey, fresh: &FreshPlan, name: Key) {
    let is_reusable = name == key.key;
    let run = unit.run;
    let cache = run.cache();
    let plan = &*fresh.plan;
    let files = run.graph.encrypted_files(unit.node, key.summary());
    let body = |digest| body_key(&run.graph.loaded, digest);
    cache.put_sealed(
        &body(plan.text),
        BODY_VERSION,
        &fresh.text,
        &[],
        is_reusable,
    );
    if let Some((digest, json)) = plan.json.zip(fresh.json.as_ref()) {
        cache.put_sealed(&body(digest), BODY_VERSION, &json.text, &files, is_reusable);
    }
    let files = if plan.holds_secrets() {
        &files[..]
    } else {
        &[]
    };
    cache.put_sealed(&name, VERSION, plan, files, is_reusable);
    key.record_as(unit, name);
}

/// An engine that has stumbled only over an upstream's unknown value has not failed.
fn excuse(analysis: &Analysis, mut failure: Failure) -> Stop {
    let bound = &analysis.bound;
    let has_unknowns = !bound.upstreams.unknowns(bound.summary()).is_empty();
    let Some(preview) = analysis.preview.as_ref().filter(|_| has_unknowns) else {
        return failure.into();
    };
    let waits = |error: &Diagnostic| {
        let detail = error.detail.as_deref().unwrap_or_default();
        let detail = detail.split_whitespace().collect::<Vec<_>>().join(" ");
        let place = error
            .place
            .as_ref()
            .map(|place| format!(" at {place}"))
            .unwrap_or_default();
        if detail.contains("prevent_destroy") {
            return Some(format!(
                "whether the resource with `prevent_destroy`{place} is replaced may depend on it"
            ));
        }
        let is_about_unknown = error.message.starts_with("Invalid ")
            && (detail.contains("until apply") || detail.contains("after apply"));
        // An error without a place lies in code that tfgraph cannot point to.
        let is_reached = error.place.as_ref().is_none_or(|at| {
            let mut reached = preview
                .waiting_expansions
                .iter()
                .map(|it| analysis.detail.origin(it.clone()));
            reached.any(|it| it.file == at.file && (it.line..=it.end_line).contains(&at.line))
        });
        (is_about_unknown && is_reached)
            .then(|| format!("the engine needs it for the `count` or `for_each`{place}"))
    };
    let reason = failure.errors.iter().find_map(waits);
    let real: Vec<Diagnostic> = failure
        .errors
        .iter()
        .filter(|error| waits(error).is_none())
        .cloned()
        .collect();
    match reason {
        Some(reason) if real.is_empty() => bound.wait(&reason),
        _ => {
            failure.errors = real;
            failure.into()
        }
    }
}

/// `build --verify`.
pub fn verify(cached: &Plan, fresh: &Plan) -> Result<(), Diagnostic> {
    let only = |one: &Plan, other: &Plan, sign: char| -> String {
        let changes = one
            .changes
            .iter()
            .filter(|change| !other.changes.contains(change));
        changes
            .map(|change| format!("{sign} {} ({:?})\n", change.address, change.action))
            .collect()
    };
    let difference = only(cached, fresh, '-') + &only(fresh, cached, '+');
    if difference.is_empty()
        && cached.has_changes == fresh.has_changes
        && cached.outputs == fresh.outputs
    {
        return Ok(());
    }
    Err(Diagnostic::new("the cached plan differs from a fresh one, which has replaced it")
        .detail(difference)
        .hint("drift or a data source can cause this; for a file or a variable, name it in `files` or `env_inputs`"))
}
