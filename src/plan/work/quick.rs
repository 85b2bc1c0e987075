//! Quick previews: a plan with `-refresh=false`, which asks the cloud about no resource. It covers
//! the whole unit, so it equals a full plan where the state is true to the cloud.
//!
//! The proof of that is a *basis*: a young full plan, without drift, of the same state with the same
//! tools, in which the providers acted in the same places. A quick preview lies under a key of its
//! own, in the local cache only.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::locked::Locked;
use crate::analysis::Part;
use crate::files::Key;
use crate::lang::Value;
use crate::plan::look::key::PlanKey;
use crate::plan::look::named_paths::first_changed;
use crate::plan::shown::plan::{NamedPath, PLAN_VERSION, Plan};
use crate::plan::values::analyzed::Analyzed;
use crate::project::HookPoint;

const VERSION: u32 = 3;

/// What is kept of a full plan.
#[derive(Serialize, Deserialize)]
pub struct Basis {
    created: SystemTime,
    took: Duration,
    has_drift: bool,
    named_paths: Vec<NamedPath>,
}

impl Basis {
    /// Notes a full plan during which all that it read stood still.
    pub fn keep(locked: &Locked, key: &PlanKey, plan: &Plan, took: Duration) {
        let basis = Basis {
            created: plan.created,
            took,
            has_drift: !plan.drift.is_empty(),
            named_paths: plan.named_paths.clone(),
        };
        if let Some(name) = basis_key(locked, key) {
            locked.graph().cache().put_local(&name, VERSION, &basis);
        }
    }

    /// `None` where the unit is to be planned in full, as is one whose full plan took less than
    /// `threshold`.
    pub fn find(locked: &Locked, key: &PlanKey, threshold: Duration) -> Option<Basis> {
        // With nothing to refresh, a full plan is as fast and serves more.
        if locked.state.status()?.resources == 0 {
            return None;
        }
        let basis: Basis = locked
            .graph()
            .cache()
            .get_local(&basis_key(locked, key)?, VERSION)?;
        let is_young = basis.created.elapsed().ok()? < locked.unit.spec.settings.max_age();
        let is_true =
            is_young && !basis.has_drift && first_changed(locked, &basis.named_paths).is_none();
        (is_true && basis.took >= threshold).then_some(basis)
    }

    /// The quick preview that was made of the same inputs on this basis.
    pub fn earlier_preview(&self, analyzed: &Analyzed, key: &PlanKey) -> Option<Arc<Plan>> {
        let graph = analyzed.graph();
        let plan: Arc<Plan> = graph
            .cache()
            .get_local(&key.of_quick_preview(graph.hash()), PLAN_VERSION)?;
        let has_text = !plan.has_changes || plan.text(&graph.loaded).is_some();
        // A hook that was added since may need what was not kept.
        let has_policies = graph
            .project()
            .has_hook(analyzed.unit.spec, HookPoint::AfterPlan);
        let has_json = !has_policies || plan.json(&graph.loaded).is_some();
        (plan.created >= self.created && has_text && has_json).then_some(plan)
    }
}

/// Stands for all that an edit must leave alone. `None` in doubt.
fn basis_key(locked: &Locked, key: &PlanKey) -> Option<Key> {
    let detail = locked.detail();
    let cli_args = detail.cli_args.iter().map(|(_, args)| args);
    let mut args = detail.plan_args.iter().chain(cli_args);
    let is_plain = key.uncached.is_none()
        && locked.unit.goal.arguments().is_empty()
        && locked.state.after_moves().is_none()
        && !args.any(|arg| arg.contains("-refresh"));
    if !is_plain || !detail.targets.values().all(Value::is_wholly_known) {
        return None;
    }
    let mut parts = key.parts();
    // A resource such as `archive_file` reads its files when it is refreshed.
    let is_refreshed = |part: &Part| matches!(part, Part::File(path) if detail.observed.of_resources.contains(path));
    parts.retain(|part, _| !may_be_edited(part) || is_refreshed(part));
    let targets = Vec::from_iter(detail.targets.values().map(Value::canonical));
    let fixed = (
        locked.unit.id(),
        parts,
        targets,
        locked.evaluation.provider_use?,
    );
    Some(locked.graph().hash().key("basis of quick previews", &fixed))
}

fn may_be_edited(part: &Part) -> bool {
    matches!(
        part,
        Part::Config(_)
            | Part::File(_)
            | Part::Listing(_)
            | Part::SecretPath(_)
            | Part::Variable(_)
            | Part::Upstream(_)
    )
}
