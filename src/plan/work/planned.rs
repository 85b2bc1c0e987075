//! Asks the engine for a plan: the step from [`Prepared`] to [`Planned`], and its way into the cache.

use std::sync::Arc;
use std::time::Instant;

use super::locked::Locked;
use super::prepared::Prepared;
use super::quick::Basis;
use super::reading::{Answer, read_plan};
use crate::base::{Diagnostic, Place, Result};
use crate::engine::{Failure, NeedOfValue, PlanJson};
use crate::files::{Digest, Key, Stamp};
use crate::plan::look::key::PlanKey;
use crate::plan::look::named_paths::{has_other_readers, named_paths, written_products};
use crate::plan::look::observed::OwnState;
use crate::plan::look::plans::Plans;
use crate::plan::renders::Renders;
use crate::plan::shown::plan::{BODY_VERSION, PLAN_VERSION, Plan, body_key};
use crate::plan::stop::Stop;
use crate::project::HookPoint;
use crate::state::{State, StateRef, Status};

/// A plan that the engine has just made. Its file lasts as long as its working directory.
pub struct Planned {
    pub plan: Arc<Plan>,
    /// Masked.
    pub text: String,
    pub json: Option<PlanJson>,
    /// Of its file, if the plan has something to write into the state, and may be applied.
    pub file: Option<Digest>,
}

impl Planned {
    pub fn json_text(&self) -> Option<&str> {
        Some(&self.json.as_ref()?.text)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Full,
    /// With the JSON, also if nothing changes.
    FullWithJson,
    /// Without a refresh.
    Quick,
}

impl Prepared<'_> {
    /// Plans with the engine, and keeps the result unless it is about to destroy.
    pub fn plan(&self, plans: &Plans, key: &PlanKey, depth: Depth) -> Result<Planned, Stop> {
        let stamps_before = self.local_stamps(key);
        let (started, start_time) = (Instant::now(), std::time::SystemTime::now());
        let ask = || self.ask_engine(depth);
        // The hooks of an apply go around its plan too.
        let (answer, file) = if self.writes {
            ask()?
        } else {
            let ask_and_hand_over = || Ok((ask()?, self.dir.hand_over_plan()?));
            self.around("plan", ask_and_hand_over, |_, error| error.into())?
                .0
        };
        let took = started.elapsed();

        let applied = match &self.state {
            OwnState::AfterMoves(state) => Some(state.clone()),
            OwnState::Found(_) => Some(self.read_state()?),
            OwnState::Unknown | OwnState::WithoutWorkspace(_) => None,
        };
        let file = match file {
            // A wrapper may have saved no file for a plan without changes.
            None if self.has_upkeep(applied.as_deref()) => self.dir.engine_dir().plan_digest().ok(),
            file => file,
        };
        let (mut plan, text) = read_plan(self, &answer, applied.as_deref());
        let document = answer.json.as_ref().map(|json| &json.document);
        let named = named_paths(
            self,
            self.detail(),
            document,
            applied.as_deref(),
            start_time,
        );
        let are_files_settled = named.is_some();
        plan.named_paths = named.unwrap_or_default();
        plan.products = written_products(self, self.detail(), start_time);
        if plan
            .products
            .iter()
            .any(|(path, _)| has_other_readers(self, path))
        {
            self.upstreams.states.note_write();
        }
        plan.warnings.extend(self.warning_about_place(&plan));
        let planned = Planned {
            plan: Arc::new(plan),
            text,
            json: answer.json,
            file,
        };

        let is_still = |(state, before): &(StateRef, Status)| {
            self.upstreams
                .states
                .observe_now(state)
                .is_ok_and(|now| is_same(before, &now.status))
        };
        let stood_still = self
            .state
            .status()
            .zip(applied)
            .is_none_or(|(before, now)| is_same(before, &now.status))
            && stamps_before == self.local_stamps(key)
            && are_files_settled
            && self.is_current()
            && key.read_states.iter().all(is_still);
        if !stood_still {
            self.unit.note(
                "an input or the state changed during the plan, so the next build plans it again",
            );
        }
        if !(self.unit.goal.destroy && self.writes) {
            let hash = self.graph().hash();
            let name = match depth {
                _ if !stood_still || key.uncached.is_some() => {
                    hash.key("one-off", &(key.key, planned.plan.created))
                }
                Depth::Quick => key.of_quick_preview(hash),
                Depth::Full | Depth::FullWithJson => key.key,
            };
            self.store(key, &planned, name);
            plans.record_as(self.unit, key, name);
            let mask = &self.unit.mask;
            Renders::of_unit(self.detail(), mask).keep(
                self.graph(),
                self.unit.node,
                mask,
                self.dir.narrator,
            );
            if name == key.key {
                Basis::keep(self, key, &planned.plan, took);
            }
        }
        Ok(planned)
    }

    /// Whether the apply of a plan without changes would still write something. Only that tells of a new key for encryption.
    fn has_upkeep(&self, applied: Option<&State>) -> bool {
        if !self.writes || self.unit.goal.destroy || self.runs_remotely() {
            return false;
        }
        let Some(applied) = applied.filter(|it| !it.status.is_empty()) else {
            return false;
        };
        if self.summary().state.encrypted {
            return true;
        }
        let refreshed = self.dir.engine_dir().refreshed_state();
        let refreshed =
            refreshed.and_then(|bytes| State::from_bytes(bytes, self.graph().hash()).ok());
        !refreshed.is_some_and(|it| it.has_the_notes_of(applied))
    }

    fn warning_about_place(&self, plan: &Plan) -> Option<String> {
        let alters_something =
            plan.counts.change + plan.counts.destroy > 0 && self.dir.place.mirror.is_some();
        let place = self
            .detail()
            .uses_place
            .as_ref()
            .filter(|_| alters_something)?;
        Some(format!(
            "{place} uses the path of the working directory, which is tfgraph's mirror; that alone may cause a change"
        ))
    }

    /// Of the local states that the plan reads. They tell of a file that was swapped and put back.
    fn local_stamps(&self, key: &PlanKey) -> Vec<Option<Stamp>> {
        let states = self
            .own_state()
            .into_iter()
            .chain(key.read_states.iter().map(|(state, _)| state));
        let paths = states.filter_map(|state| state.address.local_path());
        let files = paths.map(|path| path.absolute(self.graph().root()).metadata().ok());
        // Taking the lock creates an empty one.
        files
            .map(|file| file.filter(|it| it.len() > 0).as_ref().map(Stamp::of))
            .collect()
    }

    fn ask_engine(&self, depth: Depth) -> Result<(Answer, Option<Digest>), Stop> {
        let unit = self.unit;
        let has_policies = self
            .graph()
            .project()
            .has_hook(unit.spec, HookPoint::AfterPlan);
        if self.writes && !self.summary().state.backend.can_save_plans() {
            let error = Diagnostic::new(
                "`backend \"remote\"` saves no plan, and tfgraph applies only a plan that was shown",
            );
            return Err(error
                .hint(format!(
                    "use a `cloud` block, or `tfgraph run {} -- apply`",
                    unit.id()
                ))
                .into());
        }
        let saves = self.writes || !self.runs_remotely();
        if has_policies && !saves {
            let error = Diagnostic::new(
                "it runs remotely, so its plan has no JSON for an `after_plan` hook",
            );
            return Err(error
                .hint("leave this stack out of the hook's `stacks`")
                .into());
        }

        let is_quick = depth == Depth::Quick;
        let mut args = unit.goal.arguments();
        args.extend((!self.writes).then(|| "-lock=false".to_owned()));
        args.extend(is_quick.then(|| "-refresh=false".to_owned()));
        args.extend(self.detail().plan_args.iter().cloned());
        self.dir.narrator.planning(unit.id(), &unit.cancel);
        let types = self.types_for_host();
        let printed = self
            .dir
            .plan(&args, saves, types.as_ref())
            .map_err(|failure| excuse(self, failure))?;
        let may_be_applied = self.writes && printed.may_have_changes;
        let file = may_be_applied
            .then(|| self.dir.engine_dir().plan_digest())
            .transpose()?;

        let wants_json = printed.may_have_changes || has_policies || depth == Depth::FullWithJson;
        let json = (wants_json && saves)
            .then(|| self.dir.show_json(types.as_ref()))
            .transpose()?;
        Ok((Answer { printed, json }, file))
    }

    fn types_for_host(&self) -> Option<std::collections::HashSet<String>> {
        if !self.dir.init_spec.is_for_hosted_plan || self.dir.init_spec.providers.is_empty() {
            return None;
        }
        let state = match &self.state {
            OwnState::AfterMoves(state) => Some(state.clone()),
            state if state.is_empty() => Some(Arc::new(State::empty(self.graph().hash()))),
            _ => self.read_state().ok(),
        };
        self.dir.types_in_use(state.as_deref())
    }

    /// A plan that must never be a hit has another `name` than its key, and stays on this machine.
    fn store(&self, key: &PlanKey, planned: &Planned, name: Key) {
        let is_reusable = name == key.key;
        let graph = self.graph();
        let cache = graph.cache();
        let plan = &*planned.plan;
        let files = self.evaluation.encrypted_files(self);
        let body = |digest| body_key(&graph.loaded, digest);
        cache.put_sealed(
            &body(plan.text),
            BODY_VERSION,
            &planned.text,
            &[],
            is_reusable,
        );
        if let Some((digest, json)) = plan.json.zip(planned.json.as_ref()) {
            cache.put_sealed(&body(digest), BODY_VERSION, &json.text, &files, is_reusable);
        }
        let files = if plan.holds_secrets() {
            &files[..]
        } else {
            &[]
        };
        cache.put_sealed(&name, PLAN_VERSION, plan, files, is_reusable);
    }
}

/// The serial also tells of a change that was undone.
fn is_same(before: &Status, now: &Status) -> bool {
    before.fingerprint == now.fingerprint && (before.is_empty() || before.serial == now.serial)
}

/// An engine that has stumbled only over an upstream's unknown value has not failed.
fn excuse(locked: &Locked, mut failure: Failure) -> Stop {
    let has_unknowns = !locked.upstreams.unknowns(locked.summary()).is_empty();
    let Some(preview) = locked.evaluation.preview.as_ref().filter(|_| has_unknowns) else {
        return failure.into();
    };
    let is_reached = |at: &Place| {
        let mut reached = preview
            .waiting_expansions
            .iter()
            .map(|it| locked.detail().origin(it.clone()));
        reached.any(|it| it.file == at.file && (it.line..=it.end_line).contains(&at.line))
    };
    let waits = |error: &Diagnostic| {
        let place = error
            .place
            .as_ref()
            .map(|place| format!(" at {place}"))
            .unwrap_or_default();
        match NeedOfValue::of(error)? {
            NeedOfValue::PreventDestroy => Some(format!(
                "whether the resource with `prevent_destroy`{place} is replaced may depend on it"
            )),
            // An error without a place lies in code that tfgraph cannot point to.
            NeedOfValue::Expansion => error
                .place
                .as_ref()
                .is_none_or(is_reached)
                .then(|| format!("the engine needs it for the `count` or `for_each`{place}")),
        }
    };
    let reason = failure.errors.iter().find_map(waits);
    failure.errors.retain(|error| waits(error).is_none());
    match reason {
        Some(reason) if failure.errors.is_empty() => locked.wait(&reason),
        _ => failure.into(),
    }
}

/// `build --verify`.
pub fn verify_cached(cached: &Plan, fresh: &Plan) -> Result<(), Diagnostic> {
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
