//! The cached plans: the step from [`Observed`] to a hit or a miss, and the reasons for a miss.

use std::sync::Arc;
use std::time::SystemTime;

use super::decide::{CachedPlan, Cause, Decision, Demand, PlanUse, decide};
use super::key::PlanKey;
use super::named_paths::{first_changed, first_overwritten};
use super::observed::Observed;
use super::policies::open_policies;
use crate::analysis::{Graph, Summary};
use crate::base::Result;
use crate::engine::{Engine, InitSpec, Resolved};
use crate::files::{Digest, Key, Tree};
use crate::lang::LOCK_FILE;
use crate::plan::history::History;
use crate::plan::launcher::Launcher;
use crate::plan::shown::plan::{PLAN_VERSION, Plan};
use crate::plan::stop::Stop;
use crate::plan::unit::Unit;
use crate::plan::values::analyzed::Analyzed;

#[derive(Clone)]
pub struct Plans<'a> {
    pub graph: &'a Graph<'a>,
    pub launcher: Arc<Launcher<'a>>,
    pub history: Arc<History>,
}

pub struct Lookup {
    pub key: PlanKey,
    pub decision: Decision,
    /// What lies under the key, whether or not it serves.
    pub cached: Option<Arc<Plan>>,
}

impl Lookup {
    /// The plan that serves as it is.
    pub fn hit(&self) -> Option<&Arc<Plan>> {
        self.cached
            .as_ref()
            .filter(|_| self.decision == Decision::Reuse)
    }
}

/// What `init` must do for a unit, whatever its backend.
pub fn init_spec(summary: &Summary, upgrade: bool) -> InitSpec {
    InitSpec {
        providers: summary.install.providers.clone(),
        calls: summary.install.calls.clone(),
        upgrade,
        ..InitSpec::of_backend(Digest::of(&[]))
    }
}

impl Plans<'_> {
    /// The versions of providers and modules that float; `None` while only an `init` can tell.
    pub fn known_versions(&self, analyzed: &Analyzed, engine: &Engine) -> Option<Resolved> {
        let pool = &self.launcher.pool;
        let summary = analyzed.summary();
        if !summary.install.floats && !pool.upgrade {
            return Some(Resolved::new());
        }
        let lock_file = analyzed
            .files()
            .read(&analyzed.unit.spec.home.join(LOCK_FILE))
            .ok();
        pool.installer.resolved(
            &init_spec(summary, pool.upgrade),
            engine.flavor,
            lock_file.as_deref(),
        )
    }

    /// `None` while only an `init` can tell the key.
    pub fn look_up_early(
        &self,
        observed: &Observed,
        demand: Demand,
    ) -> Result<Option<Lookup>, Stop> {
        let versions = self.known_versions(observed, &observed.engine);
        versions
            .map(|versions| self.look_up(observed, &versions, demand))
            .transpose()
    }

    pub fn look_up(
        &self,
        observed: &Observed,
        versions: &Resolved,
        demand: Demand,
    ) -> Result<Lookup, Stop> {
        let mut key = PlanKey::of(observed, versions, &self.launcher)?;
        let cached = self.under(observed, &mut key);
        let facts = cached
            .as_ref()
            .map(|plan| self.facts(observed, plan, demand));
        let decision = decide(demand, facts.transpose()?);
        tracing::debug!(unit = observed.unit.id(), ?decision, "decided");
        Ok(Lookup {
            key,
            decision,
            cached,
        })
    }

    /// An old plan only if not even the shared cache has a young one.
    fn under(&self, observed: &Observed, key: &mut PlanKey) -> Option<Arc<Plan>> {
        if key.uncached.is_some() {
            return None;
        }
        let cache = self.graph.cache();
        let max_age = observed.unit.spec.settings.max_age();
        let serves = |plan: &Arc<Plan>| {
            plan.age() < max_age && why_outdated(observed, &key.key, plan).is_none()
        };
        let young = cache.get_if(&key.key, PLAN_VERSION, serves);
        young.or_else(|| {
            let old: Arc<Plan> = cache.get_local(&key.key, PLAN_VERSION)?;
            key.outdated = why_outdated(observed, &key.key, &old);
            key.outdated.is_none().then_some(old)
        })
    }

    fn facts(&self, analyzed: &Analyzed, plan: &Plan, demand: Demand) -> Result<CachedPlan> {
        let loaded = &self.graph.loaded;
        let has_open_policies =
            demand.purpose != PlanUse::Apply && !open_policies(analyzed, plan)?.is_empty();
        // Text and JSON are entries of their own, and are only fetched where they matter. Asking for
        // the text also uploads it along with a plan that was made offline.
        let text_matters = demand.needs_json || loaded.cache.is_shared() && plan.has_changes;
        let json_matters = demand.needs_json || has_open_policies;
        Ok(CachedPlan {
            is_expired: plan.age() >= analyzed.unit.spec.settings.max_age(),
            has_changes: plan.has_changes,
            lacks_text: text_matters && plan.text(loaded).is_none(),
            lacks_json: json_matters && plan.json(loaded).is_none(),
            has_open_policies,
        })
    }

    /// Makes the plan under `name` the unit's last one, with the parts of `key`.
    pub fn record_as(&self, unit: &Unit, key: &PlanKey, name: Key) {
        self.history
            .record(self.graph, unit.node, name, || key.parts());
    }

    /// Tells every clone that the plans of this drift serve no more.
    pub fn note_mending(&self, key: &PlanKey) {
        self.graph.cache().put(
            &mending_key(self.graph, &key.key),
            PLAN_VERSION,
            &SystemTime::now(),
        );
    }

    pub fn last_plan(&self, id: &str) -> Option<Arc<Plan>> {
        self.graph
            .cache()
            .get_local(&self.history.get(id).key?, PLAN_VERSION)
    }

    /// Why a unit is planned, in words. `without_history` speaks for one that has no earlier plan.
    pub fn reasons(
        &self,
        analyzed: &Analyzed,
        key: &PlanKey,
        cause: Cause,
        without_history: impl FnOnce() -> Vec<String>,
    ) -> Vec<String> {
        let reason = match cause {
            Cause::Dirty => return self.why_dirty(analyzed, key, without_history),
            Cause::ToBeApplied => return Vec::new(),
            Cause::Expired => {
                let max_age = humantime::format_duration(analyzed.unit.spec.settings.max_age());
                &format!("its plan is older than `max_age` ({max_age})")
            }
            Cause::FreshPlanWanted => "a fresh plan was asked for",
            Cause::TextLost => "its plan's text has left the cache",
            Cause::JsonWanted => "its plan's JSON was not kept",
            Cause::PolicyNeedsJson => "a hook needs its plan's JSON",
            Cause::Verify => "`--verify` found the cached plan true",
        };
        vec![reason.to_owned()]
    }

    fn why_dirty(
        &self,
        analyzed: &Analyzed,
        key: &PlanKey,
        without_history: impl FnOnce() -> Vec<String>,
    ) -> Vec<String> {
        let id = analyzed.unit.id();
        let mut reasons = match (
            &key.uncached,
            self.history
                .differences(self.graph, analyzed.unit.node, key.parts()),
        ) {
            (Some(why), _) => vec![why.clone()],
            (None, Some(differences)) => differences,
            (None, None) => without_history(),
        };
        if self.history.get(id).key == Some(key.of_quick_preview(self.graph.hash())) {
            reasons.push("it had only a quick preview".into());
        }
        reasons.extend(key.outdated.clone());
        if reasons.is_empty() {
            reasons.push("its last plan was not kept".into());
        }
        for name in analyzed.upstreams.unknowns(analyzed.summary()) {
            reasons.retain(|reason| !reason.starts_with(&format!("{name} ")));
            reasons.push(format!("{name} is known after apply"));
        }
        reasons
    }
}

/// What has changed of a plan's grounds that its key cannot hold.
fn why_outdated(observed: &Observed, key: &Key, plan: &Plan) -> Option<String> {
    if !plan.drift.is_empty() && may_be_mended(observed, key, plan) {
        return Some("its last plan showed drift, and its state has been written since".into());
    }
    first_changed(observed, &plan.named_paths)
        .or_else(|| first_overwritten(observed, &plan.products))
        .map(|path| format!("{path} changed"))
}

/// An apply that mends drift may leave the state with the same content, and even the same serial.
fn may_be_mended(observed: &Observed, key: &Key, plan: &Plan) -> bool {
    let graph = observed.graph();
    let local_state = observed
        .own_state()
        .and_then(|own| own.address.local_path());
    let is_later = |applied: &SystemTime| *applied >= plan.created;
    plan.serial != observed.state.status().map(|status| status.serial)
        || local_state.is_some_and(|path| observed.files().is_written_since(path, plan.created))
        || graph
            .cache()
            .get_if(&mending_key(graph, key), PLAN_VERSION, is_later)
            .is_some()
}

/// Under this lies the time of the last apply that mended drift.
fn mending_key(graph: &Graph, key: &Key) -> Key {
    graph.hash().key("drift was mended", key)
}
