//! An `after_plan` hook is a policy: its pass is remembered for that plan and those files, and a
//! failure never.

use std::sync::Arc;

use crate::analysis::CommandParts;
use crate::base::{Diagnostic, Result};
use crate::engine::PlanDocument;
use crate::files::{Key, Trace, Tracker};
use crate::plan::hooks::{Hooks, Occasion};
use crate::plan::shown::marked::learn_marked;
use crate::plan::shown::plan::Plan;
use crate::plan::stop::{Reached, Stop};
use crate::plan::values::analyzed::Analyzed;
use crate::project::{Hook, HookPoint};

const PASS_VERSION: u32 = 1;

pub struct OpenPolicy {
    pub hook: Hook,
    /// Of its pass.
    key: Key,
    /// The files behind that key.
    trace: Trace,
}

/// The policies that a plan has yet to pass. The unit gets the others' remarks.
pub fn open_policies(analyzed: &Analyzed, plan: &Plan) -> Result<Vec<OpenPolicy>> {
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
        let key = graph
            .hash()
            .key("pass of a policy", &(unit.id(), plan.json, parts));
        match plan
            .json
            .and_then(|_| graph.cache().get::<String>(&key, PASS_VERSION))
        {
            Some(remark) => unit.note_remark(&hook.name, &remark),
            None => open.push(OpenPolicy {
                hook,
                key,
                trace: tree.trace(),
            }),
        }
    }
    Ok(open)
}

/// `json` is the plan's, where that is at hand; otherwise it comes from the cache.
pub fn pass_policies(
    hooks: &Hooks,
    analyzed: &Analyzed,
    plan: &Arc<Plan>,
    json: Option<&str>,
) -> Result<(), Stop> {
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
    for OpenPolicy { hook, key, trace } in open {
        let ran = hooks.run(
            analyzed.unit,
            &hook,
            Occasion {
                plan_json: Some(&json),
                ..Occasion::default()
            },
        );
        let remark =
            ran.map_err(|error| Stop::FailedAt(Reached::Denial(plan.clone()), error.into()))?;
        analyzed.unit.note_remark(&hook.name, &remark);
        if !trace.files_are_untouched(analyzed.files()) {
            continue;
        }
        // It may quote the plan's JSON in a form that no search finds.
        let files = graph.encrypted_files(analyzed.unit.node, analyzed.summary());
        graph
            .cache()
            .put_sealed(&key, PASS_VERSION, &remark, &files, true);
    }
    Ok(())
}
