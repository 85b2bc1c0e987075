//! `resources("web", "aws_instance.server")`: another unit's instances, from its state or as its
//! plan will leave them.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::context::RunContext;
use super::outputs::UnitOutputs;
use super::plan::any_true;
use super::states;
use crate::base::{Diagnostic, Result};
use crate::graph::NodeId;
use crate::lang::Value;
use crate::state::Pattern;

const VERSION: u32 = 1;

/// An instance's values, and the masks of its unknown and its sensitive parts.
type Instance = [Json; 3];

pub fn is_settled(outputs: &UnitOutputs, address: &str) -> bool {
    let plan = outputs.plan().filter(|plan| plan.has_changes);
    let Some((plan, pattern)) = plan.zip(Pattern::parse(address)) else {
        return true;
    };
    // A key that is hidden as a secret may be any.
    let may_match = |address: &String| {
        pattern.rank(address).is_some() || address.contains(crate::secrets::Mask::TEXT)
    };
    let mut changed = plan
        .changes
        .iter()
        .flat_map(|change| change.moved_from.iter().chain([&change.address]));
    // A data source is read anew by every plan, and only an apply saves it.
    !pattern.is_data() && !changed.any(may_match)
}

pub fn instances(
    run: &RunContext,
    unit: NodeId,
    outputs: &UnitOutputs,
    address: &str,
) -> Result<Value> {
    let pattern = Pattern::parse(address).ok_or_else(|| {
        Diagnostic::new(format!("`{address}` is no resource's address"))
            .hint("write it like `aws_instance.web`, `data.aws_ami.base` or `module.net.aws_subnet.private`")
    })?;
    let plan = outputs.plan().filter(|_| !is_settled(outputs, address));
    let key = run.hash().key(
        "resources",
        &(
            outputs.status.fingerprint,
            plan.map(|plan| plan.json),
            address,
        ),
    );
    let known = run.cache().get_local::<String>(&key, VERSION);
    let found: Vec<Instance> = match (
        known.and_then(|json| serde_json::from_str(&json).ok()),
        plan,
    ) {
        (Some(found), _) => found,
        (None, None) => applied(run, unit, outputs, address)?,
        (None, Some(plan)) => match plan
            .json(&run.graph.loaded)
            .and_then(|json| serde_json::from_str(&json).ok())
        {
            Some(json) => planned(&json, &pattern),
            None => return Ok(Value::unknown()),
        },
    };
    let text = serde_json::json!(found).to_string();
    let files = run.graph.encrypted_files(unit, run.graph.summary(unit));
    run.cache().put_sealed(&key, VERSION, &text, &files, false);
    let value = |[values, unknown, sensitive]: &Instance| {
        marked(Value::from_planned(values, unknown), sensitive)
    };
    Ok(Value::tuple(found.iter().map(value).collect()))
}

fn applied(
    run: &RunContext,
    unit: NodeId,
    outputs: &UnitOutputs,
    address: &str,
) -> Result<Vec<Instance>> {
    let id = run.graph.id(unit);
    let location = outputs.state.as_ref();
    let location =
        location.ok_or_else(|| Diagnostic::new(format!("the state of `{id}` cannot be found")))?;
    let state = match &outputs.stand_in {
        Some(state) => state.clone(),
        None => states::read(run, location)?,
    };
    if state.status.fingerprint != outputs.status.fingerprint {
        return Err(
            Diagnostic::new(format!("the state of `{id}` changed during this run"))
                .hint("run it again"),
        );
    }
    let instances = state.instances(address).into_iter();
    Ok(instances
        .map(|it| [it.values, Json::Null, it.sensitive])
        .collect())
}

fn planned(json: &Json, pattern: &Pattern) -> Vec<Instance> {
    let mut found = BTreeMap::new();
    let rank = |entry: &Json| {
        pattern
            .rank(entry["address"].as_str()?)
            .filter(|_| entry["deposed"].is_null())
    };
    let mut modules = vec![&json["prior_state"]["values"]["root_module"]];
    while let Some(module) = modules.pop() {
        modules.extend(module["child_modules"].as_array().into_iter().flatten());
        for entry in module["resources"].as_array().into_iter().flatten() {
            if let Some(rank) = rank(entry) {
                found.insert(
                    rank,
                    [
                        entry["values"].clone(),
                        Json::Null,
                        entry["sensitive_values"].clone(),
                    ],
                );
            }
        }
    }
    for entry in json["resource_changes"].as_array().into_iter().flatten() {
        let change = &entry["change"];
        let Some(rank) = rank(entry) else {
            continue;
        };
        if change["after"].is_null() {
            found.remove(&rank);
        } else {
            found.insert(
                rank,
                ["after", "after_unknown", "after_sensitive"].map(|name| change[name].clone()),
            );
        }
    }
    found.into_values().collect()
}

fn marked(value: Value, mask: &Json) -> Value {
    if *mask == true {
        return value.sensitive();
    }
    if !any_true(mask) {
        return value;
    }
    if let Some(fields) = value.fields() {
        let field = |(name, field): (String, Value)| {
            let field = marked(field, &mask[&name]);
            (name, field)
        };
        return Value::object(fields.into_iter().map(field).collect());
    }
    match value.items() {
        Some(items) => Value::tuple(
            items
                .into_iter()
                .enumerate()
                .map(|(at, item)| marked(item, &mask[at]))
                .collect(),
        ),
        None => value,
    }
}
