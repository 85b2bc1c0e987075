//! Quick previews: a plan with `-refresh=false`, which asks the cloud about no resource. It covers
//! the whole unit, so it equals a full plan where the state is true to the cloud.
//!
//! The proof of that is a *basis*: a young full plan, without drift, of the same state with the same
//! tools, in which the providers acted in the same places. A quick preview lies under a key of its
//! own, in the local cache only.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::binding::Analysis;
use super::context::UnitContext;
use super::key::PlanKey;
use super::states::Observed;
use super::{Mode, Plan, hooks, plan};
use crate::analysis::{Examined, Part};
use crate::files::{Digest, HashKey, Key};
use crate::lang::Value;
use crate::project::HookPoint;

const VERSION: u32 = 1;

pub const FLAG: &str = "-refresh=false";
pub const NOTE: &str = "QUICK preview: the cloud was not asked, so drift does not show";

/// What is kept of a full plan.
#[derive(Serialize, Deserialize)]
pub struct Basis {
    created: SystemTime,
    took: Duration,
    has_drift: bool,
}

impl Basis {
    /// Notes a full plan during which all that it read stood still.
    pub fn keep(
        unit: &UnitContext,
        analysis: &Analysis,
        key: &PlanKey,
        plan: &Plan,
        took: Duration,
    ) {
        let basis = Basis {
            created: plan.created,
            took,
            has_drift: !plan.drift.is_empty(),
        };
        if let Some(name) = basis_key(unit, analysis, key) {
            unit.run.cache().put_local(&name, VERSION, &basis);
        }
    }

    /// `None` where the unit is to be planned in full.
    pub fn find(
        unit: &UnitContext,
        analysis: &Analysis,
        key: &PlanKey,
        state: Option<&Observed>,
    ) -> Option<Basis> {
        let options = unit.run.options;
        let threshold = options
            .quick_after
            .filter(|_| options.mode == Mode::Build)?;
        // With nothing to refresh, a full plan is as fast and serves more.
        if state?.status.resources == 0 {
            return None;
        }
        let name = basis_key(unit, analysis, key)?;
        let basis: Basis = unit.run.cache().get_local(&name, VERSION)?;
        let is_young = basis.created.elapsed().ok()? < unit.spec.settings.max_age();
        (is_young && !basis.has_drift && basis.took >= threshold).then_some(basis)
    }

    /// The quick preview that was made of the same inputs on this basis.
    pub fn earlier_preview(&self, unit: &UnitContext, key: &PlanKey) -> Option<Arc<Plan>> {
        let run = unit.run;
        let name = preview_key(run.hash(), key.key);
        let plan: Arc<Plan> = run.cache().get_local(&name, plan::VERSION)?;
        let has_text = !plan.has_changes || plan.text(&run.graph.loaded).is_some();
        // A hook that was added since, or a reader that is selected now, may need what was not kept.
        let has_policies = hooks::at(unit, HookPoint::AfterPlan).next().is_some();
        let needs_json = has_policies || plan.has_changes && has_readers(unit);
        let has_json = !needs_json || plan.json(&run.graph.loaded).is_some();
        (plan.created >= self.created && has_text && has_json).then_some(plan)
    }
}

/// Whether a node of this run may get values from the unit's plan.
pub fn has_readers(unit: &UnitContext) -> bool {
    let run = unit.run;
    let reached = run.graph.dag.with_dependents(&[unit.node].into());
    let mut selected = reached.intersection(&run.selection.nodes);
    selected.any(|&node| node != unit.node)
}

/// Where the quick preview lies that stands in for the plan under `key`.
pub fn preview_key(hash: &HashKey, key: Key) -> Key {
    hash.key("quick preview", &key)
}

/// Stands for all that an edit must leave alone. `None` in doubt.
fn basis_key(unit: &UnitContext, analysis: &Analysis, key: &PlanKey) -> Option<Key> {
    let detail = &analysis.detail;
    let cli_args = detail.cli_args.iter().map(|(_, args)| args);
    let mut args = detail.plan_args.iter().chain(cli_args);
    let is_plain = key.uncached.is_none()
        && unit.goal().is_empty()
        && unit.stand_in().is_none()
        && !args.any(|arg| arg.contains("-refresh"));
    if !is_plain || !detail.targets.values().all(Value::is_wholly_known) {
        return None;
    }
    let mut parts = key.parts();
    parts.retain(|part, _| !may_be_edited(part));
    let targets = Vec::from_iter(detail.targets.values().map(Value::canonical));
    let fixed = (unit.id(), parts, targets, analysis.provider_use?);
    Some(unit.run.hash().key("basis of quick previews", &fixed))
}

fn may_be_edited(part: &Part) -> bool {
    matches!(
        part,
        Part::Config(_)
            | Part::File(_)
            | Part::Listing(_)
            | Part::Modes(_)
            | Part::SecretPath(_)
            | Part::Variable(_)
            | Part::Upstream(_)
    )
}

/// Stands for how the providers are configured, and which of them each block is given: another
/// provider would find other objects. `None` if an expression chooses one.
pub fn provider_use(examined: &Examined, hash: &HashKey) -> Option<Digest> {
    let mut settings = Vec::new();
    for instance in examined.deployment.instances() {
        let context = instance.context();
        for block in instance.module().blocks_of("provider") {
            block.body.each_attribute(&mut |attribute| {
                let value = context.eval(&attribute.expr).canonical();
                settings.push(hash.digest(&(&attribute.name, attribute.expr.text(), value)));
            });
        }
    }
    let mut choices = Vec::new();
    for module in examined.deployment.modules() {
        for block in &module.blocks {
            let name = match block.kind.as_str() {
                "module" => "providers",
                "resource" => "provider",
                _ => continue,
            };
            let Some(choice) = block.body.expr(name) else {
                continue;
            };
            if choice.text().contains('[') {
                return None;
            }
            choices.push(hash.digest(&(&module.dir, &block.labels, choice.text())));
        }
    }
    choices.sort();
    Some(hash.digest(&(settings, choices)))
}
