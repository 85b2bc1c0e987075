//! A resource's instances, in the shape that `show -json` gives them. There is no provider schema
//! here.

use serde_json::{Map, Value};

use super::State;

#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    /// Null without `count` or `for_each`.
    pub index: Value,
    pub values: Value,
    /// The shape of `values` as far as needed, with `true` at each sensitive part.
    pub sensitive: Value,
}

/// One name of an address, with its key.
pub(super) type Step<'a> = (&'a str, Option<Value>);

impl State {
    /// The instances at an address such as `module.m["x"].data.t.n`, in index order. A module or
    /// resource without a key stands for all its instances.
    pub fn instances(&self, address: &str) -> Vec<Instance> {
        let Some(wanted) = Pattern::parse(address) else {
            return Vec::new();
        };
        let mut found = Vec::new();
        for resource in self.resources() {
            if wanted
                .0
                .last()
                .is_none_or(|(name, _)| *name != resource.name)
            {
                continue;
            }
            let mut path = steps(&resource.module).unwrap_or_default();
            if resource.mode == "data" {
                path.push(("data", None));
            }
            path.push((&resource.kind, None));
            for text in &resource.instances {
                let stored: Map<String, Value> =
                    serde_json::from_str(text.get()).unwrap_or_default();
                if stored.contains_key("deposed") {
                    continue;
                }
                let mut own = path.clone();
                own.push((&resource.name, stored.get("index_key").cloned()));
                if let Some(rank) = wanted.rank_steps(own) {
                    found.push((rank, Instance::new(&stored)));
                }
            }
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        found.into_iter().map(|(_, instance)| instance).collect()
    }
}

/// An address that may leave keys out.
pub struct Pattern<'a>(Vec<Step<'a>>);

/// Sorts instances by their keys: numbers as numbers.
pub type Rank = Vec<(Option<u64>, Option<String>)>;

impl<'a> Pattern<'a> {
    pub fn parse(address: &'a str) -> Option<Pattern<'a>> {
        steps(address).filter(|steps| steps.len() >= 2).map(Pattern)
    }

    pub fn is_data(&self) -> bool {
        self.0.len() % 2 == 1
    }

    /// What the root module must declare: the resource itself, or the call of the module that has
    /// it.
    pub fn outermost(&self) -> String {
        let length = if self.0[0].0 == "data" { 3 } else { 2 };
        self.0
            .iter()
            .take(length)
            .map(|step| step.0)
            .collect::<Vec<_>>()
            .join(".")
    }

    /// `None` unless the instance at `address` is one of this pattern's.
    pub fn rank(&self, address: &str) -> Option<Rank> {
        self.rank_steps(steps(address)?)
    }

    fn rank_steps(&self, own: Vec<Step>) -> Option<Rank> {
        let fits = |(want, have): (&Step, &Step)| {
            want.0 == have.0 && (want.1.is_none() || want.1 == have.1)
        };
        let matches = own.len() == self.0.len() && self.0.iter().zip(&own).all(fits);
        let keys = own.into_iter().filter_map(|(_, key)| key);
        matches.then(|| {
            keys.map(|key| (key.as_u64(), key.as_str().map(str::to_owned)))
                .collect()
        })
    }
}

pub(super) fn steps(mut address: &str) -> Option<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    while !address.is_empty() {
        let (name, mut rest) = address.split_at(address.find(['.', '[']).unwrap_or(address.len()));
        let mut key = None;
        if let Some(inside) = rest.strip_prefix('[') {
            let mut values = serde_json::Deserializer::from_str(inside).into_iter::<Value>();
            key = Some(values.next()?.ok()?);
            rest = inside[values.byte_offset()..].strip_prefix(']')?;
        }
        steps.push((name, key));
        address = if rest.is_empty() {
            rest
        } else {
            rest.strip_prefix('.')?
        };
    }
    Some(steps)
}

impl Instance {
    fn new(stored: &Map<String, Value>) -> Instance {
        let field = |name| stored.get(name).cloned().unwrap_or_default();
        let mut values = field("attributes");
        children(&mut values).for_each(unwrap_dynamic);
        let mut sensitive = Value::Object(Map::new());
        let paths = field("sensitive_attributes");
        for path in paths.as_array().into_iter().flatten() {
            let steps = path.as_array().map_or(&[][..], Vec::as_slice);
            mark(&mut sensitive, &values, steps);
        }
        Instance {
            index: field("index_key"),
            values,
            sensitive,
        }
    }
}

fn children(value: &mut Value) -> Box<dyn Iterator<Item = &mut Value> + '_> {
    match value {
        Value::Array(items) => Box::new(items.iter_mut()),
        Value::Object(fields) => Box::new(fields.values_mut()),
        _ => Box::new(std::iter::empty()),
    }
}

/// An attribute of dynamic type is stored as `{value, type}`.
fn unwrap_dynamic(value: &mut Value) {
    if is_typed_value(value) {
        *value = value["value"].take();
    } else {
        children(value).for_each(unwrap_dynamic);
    }
}

/// Only a `value` of that very `type` counts, since a resource may have attributes of those names.
fn is_typed_value(value: &Value) -> bool {
    let (Some(inner), Some(kind)) = (value.get("value"), value.get("type")) else {
        return false;
    };
    if value.as_object().is_none_or(|fields| fields.len() != 2) {
        return false;
    }
    // A collection's type is its name and the type of its elements.
    let collection = kind.get(1).and_then(|_| kind[0].as_str());
    let fits = match (kind.as_str(), collection) {
        (Some("string"), _) => inner.is_string(),
        (Some("number"), _) => inner.is_number(),
        (Some("bool"), _) => inner.is_boolean(),
        (_, Some("list" | "set" | "tuple")) => inner.is_array(),
        (_, Some("map" | "object")) => inner.is_object(),
        _ => return false,
    };
    fits || inner.is_null()
}

/// Follows `path` as far as it leads, and marks all from there on.
fn mark(mask: &mut Value, value: &Value, path: &[Value]) {
    let key = path.first().map(|step| {
        if step["type"] == "index" {
            &step["value"]["value"]
        } else {
            &step["value"]
        }
    });
    let position = key
        .and_then(Value::as_u64)
        .map(|position| position as usize);
    match (value, key.and_then(Value::as_str), position) {
        _ if *mask == true => {}
        (Value::Object(fields), Some(name), _) if fields.contains_key(name) => {
            if !mask.is_object() {
                *mask = Value::Object(Map::new());
            }
            mark(&mut mask[name], &fields[name], &path[1..]);
        }
        (Value::Array(items), _, Some(position)) if position < items.len() => {
            if !mask.is_array() {
                *mask = vec![false; items.len()].into();
            }
            mark(&mut mask[position], &items[position], &path[1..]);
        }
        _ => *mask = true.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::files::HashKey;

    #[test]
    fn instances_come_in_index_order_unwrapped_and_with_their_sensitive_parts() {
        let path = json!([{"type": "get_attr", "value": "input"}, {"type": "index", "value": {"value": 1, "type": "number"}}]);
        let attributes = json!({"input": {"value": ["a", "b"], "type": ["list", "string"]}, "tag": {"type": "A", "value": "v"}});
        let instance = |index| json!({"index_key": index, "attributes": attributes, "sensitive_attributes": [path]});
        let resource = |module, instances| json!({"module": module, "mode": "managed", "type": "t", "name": "n", "instances": instances});
        let resources = [
            resource("module.m[\"x.]\"]", [instance(10), instance(2)]),
            resource("module.m[\"y\"]", [instance(0), instance(1)]),
        ];
        let state = State::parse(
            json!({"version": 4, "resources": resources})
                .to_string()
                .as_bytes(),
            &HashKey::random(),
        )
        .unwrap();

        let indexes = |address| {
            state
                .instances(address)
                .into_iter()
                .map(|found| found.index)
                .collect::<Vec<_>>()
        };
        assert_eq!(indexes("module.m.t.n"), [2, 10, 0, 1]);
        assert_eq!(indexes("module.m[\"x.]\"].t.n[10]"), [10]);
        assert!(indexes("t.n").is_empty() && indexes("module.m.data.t.n").is_empty());
        let first = &state.instances("module.m.t.n")[0];
        assert_eq!(
            first.values,
            json!({"input": ["a", "b"], "tag": {"type": "A", "value": "v"}})
        );
        assert_eq!(first.sensitive, json!({"input": [false, true]}));
    }
}
