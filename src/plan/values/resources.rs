//! `resources("web", "aws_instance.server")`: another unit's instances, from its state or as its
//! plan will leave them.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::outputs::UnitOutputs;
use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::engine::{Difference, PlanDocument, any_true};
use crate::graph::NodeId;
use crate::lang::Value;
use crate::state::{Pattern, States};

const VERSION: u32 = 2;

/// An instance's values, the masks of its unknown and its sensitive parts, and its key.
type Instance = [Json; 4];

/// Each with its key. `None` while they are not known.
pub fn resource_instances(
    graph: &Graph,
    states: &States,
    unit: NodeId,
    outputs: &UnitOutputs,
    address: &str,
) -> Result<Option<Vec<(Json, Value)>>> {
    let pattern = Pattern::parse(address).ok_or_else(|| {
        Diagnostic::new(format!("`{address}` is no resource's address"))
            .hint("write it like `aws_instance.web`, `data.aws_ami.base` or `module.net.aws_subnet.private`")
    })?;
    let plan = outputs
        .plan()
        .filter(|_| !outputs.are_resources_settled(address));
    let key = graph.hash().key(
        "resources",
        &(
            outputs.status.fingerprint,
            plan.map(|plan| plan.json),
            address,
        ),
    );
    let known = graph.cache().get_local::<String>(&key, VERSION);
    let found: Vec<Instance> = match (
        known.and_then(|json| serde_json::from_str(&json).ok()),
        plan,
    ) {
        (Some(found), _) => found,
        (None, None) => applied(graph, states, unit, outputs, address)?,
        (None, Some(plan)) => match plan.json(&graph.loaded) {
            Some(json) => planned(&PlanDocument::parse(json.as_bytes())?, &pattern),
            None => return Ok(None),
        },
    };
    let text = serde_json::json!(found).to_string();
    let files = graph.encrypted_files(unit, graph.summary(unit));
    graph
        .cache()
        .put_sealed(&key, VERSION, &text, &files, false);
    let value = |[values, unknown, sensitive, key]: &Instance| {
        (
            key.clone(),
            marked(Value::from_planned(values, unknown), sensitive),
        )
    };
    Ok(Some(found.iter().map(value).collect()))
}

/// An instance without a key has the empty one.
pub fn by_keys(instances: Vec<(Json, Value)>, address: &str) -> Result<Value> {
    let mut fields = BTreeMap::new();
    for (key, value) in instances {
        if fields
            .insert(Value::from_json(&key).to_text().unwrap_or_default(), value)
            .is_some()
        {
            let error = Diagnostic::new(format!(
                "`{address}` has one key in several instances of its module"
            ));
            return Err(error.hint(
                "name one of those, as in `module.NAME[\"KEY\"].TYPE.NAME`, or use `resources()`",
            ));
        }
    }
    Ok(Value::object(fields))
}

fn applied(
    graph: &Graph,
    states: &States,
    unit: NodeId,
    outputs: &UnitOutputs,
    address: &str,
) -> Result<Vec<Instance>> {
    let id = graph.id(unit);
    let location = outputs.state.as_ref();
    let location =
        location.ok_or_else(|| Diagnostic::new(format!("the state of `{id}` cannot be found")))?;
    let state = match &outputs.after_moves {
        Some(state) => state.clone(),
        None => states.read(location)?,
    };
    if state.status.fingerprint != outputs.status.fingerprint {
        return Err(
            Diagnostic::new(format!("the state of `{id}` changed during this run"))
                .hint("run it again"),
        );
    }
    let instances = state.instances(address).into_iter();
    Ok(instances
        .map(|it| [it.values, Json::Null, it.sensitive, it.index])
        .collect())
}

fn planned(plan: &PlanDocument, pattern: &Pattern) -> Vec<Instance> {
    let mut found = BTreeMap::new();
    for resource in plan.prior_resources() {
        if let Some(rank) = pattern.rank(&resource.address)
            && resource.deposed_key.is_none()
        {
            found.insert(
                rank,
                [
                    resource.values.clone(),
                    Json::Null,
                    resource.sensitive_values.clone(),
                    resource.index.clone(),
                ],
            );
        }
    }
    for resource in plan
        .resource_changes
        .iter()
        .filter(|it| it.deposed.is_none())
    {
        let Some(rank) = pattern.rank(&resource.address) else {
            continue;
        };
        let Difference {
            after,
            after_unknown,
            after_sensitive,
            ..
        } = &resource.change;
        if after.is_null() {
            found.remove(&rank);
        } else {
            found.insert(
                rank,
                [after, after_unknown, after_sensitive, &resource.index].map(Json::clone),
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
