//! An `after_plan` hook is a policy: its pass is remembered for that plan and those files, and a
//! failure never.

use crate::analysis::CommandParts;
use crate::base::{Diagnostic, Result};
use crate::engine::PlanDocument;
use crate::files::{Key, Tracker};
use crate::plan::hooks::{Hooks, Occasion};
use crate::plan::shown::marked::learn_marked;
use crate::plan::shown::plan::{BODY_VERSION, Plan};
use crate::plan::values::analyzed::Analyzed;
use crate::project::{Hook, HookPoint};

/// The policies that a plan has yet to pass, each with the key of its pass.
pub fn open_policies(analyzed: &Analyzed, plan: &Plan) -> Result<Vec<(Hook, Key)>> {
    let graph = analyzed.graph();
    let unit = analyzed.unit;
    let files = analyzed.files();
    let mut open = Vec::new();
    for hook in graph
        .project()
        .hooks_at(unit.spec, HookPoint::AfterPlan, files)?
    {
        let tree = Tracker::new(files, graph.hash());
        let parts = CommandParts::of_hook(&tree, graph.hash(), unit.spec, &hook, &|path| {
            graph.loaded.is_report(path)
        })?
        .parts;
        let key = graph.hash().key("policy", &(unit.id(), plan.json, parts));
        if plan.json.is_none() || graph.cache().get::<bool>(&key, BODY_VERSION).is_none() {
            open.push((hook, key));
        }
    }
    Ok(open)
}

/// `json` is the plan's, where that is at hand; otherwise it comes from the cache.
pub fn pass_policies(
    hooks: &Hooks,
    analyzed: &Analyzed,
    plan: &Plan,
    json: Option<&str>,
) -> Result<()> {
    let open = open_policies(analyzed, plan)?;
    if open.is_empty() {
        return Ok(());
    }
    let graph = analyzed.graph();
    let json = json.map(str::to_owned).or_else(|| plan.json(&graph.loaded));
    let json = json.ok_or_else(|| {
        Diagnostic::new("the plan's JSON has just left the cache").hint("run it again")
    })?;
    learn_marked(&analyzed.unit.mask, &PlanDocument::parse(json.as_bytes())?);
    for (hook, key) in open {
        hooks.run(
            analyzed.unit,
            &hook,
            Occasion {
                plan_json: Some(&json),
                ..Occasion::default()
            },
        )?;
        graph.cache().put(&key, BODY_VERSION, &true);
    }
    Ok(())
}
