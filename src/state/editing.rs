//! A state in memory, from which resources are taken and to which they are given. Nothing here
//! writes one anywhere.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::document::MOVED_TO;
use super::instances::steps;
use crate::base::{Diagnostic, Result};

#[derive(Clone)]
pub struct EditedState {
    /// All but the resources.
    head: Map<String, Value>,
    objects: Vec<Object>,
}

/// One instance of a resource.
#[derive(Clone)]
pub struct Object {
    pub address: String,
    /// The resource's own fields: its module, mode, type, name and provider.
    resource: Map<String, Value>,
    instance: Map<String, Value>,
}

impl EditedState {
    /// No bytes at all are an empty state.
    pub fn parse(bytes: &[u8]) -> Result<EditedState> {
        let invalid = || Diagnostic::new("the state is not valid");
        let mut head = match bytes.trim_ascii() {
            [] => Map::new(),
            text => serde_json::from_slice(text).map_err(|_| invalid())?,
        };
        let mut objects = Vec::new();
        let resources = serde_json::from_value::<Option<Vec<Map<String, Value>>>>(
            head.remove("resources").unwrap_or_default(),
        );
        for mut resource in resources.map_err(|_| invalid())?.unwrap_or_default() {
            resource.remove("each");
            let instances = serde_json::from_value::<Option<Vec<_>>>(
                resource.remove("instances").unwrap_or_default(),
            );
            for instance in instances.map_err(|_| invalid())?.unwrap_or_default() {
                objects.push(Object::new(resource.clone(), instance));
            }
        }
        Ok(EditedState { head, objects })
    }

    pub fn managed_addresses(&self) -> impl Iterator<Item = &str> {
        let managed = self.objects.iter().filter(|object| object.is_managed());
        managed.map(|object| object.address.as_str())
    }

    /// Whether anything is in the instance, resource or module at this address.
    pub fn has(&self, address: &str) -> bool {
        self.objects
            .iter()
            .any(|object| object.rest_below(address).is_some())
    }

    pub fn holds_all_of(&self, other: &EditedState) -> bool {
        let own: HashMap<_, _> = self.objects.iter().map(|it| (it.place(), it)).collect();
        let mut wanted = other.objects.iter().filter(|object| object.is_managed());
        wanted.all(|object| {
            own.get(&object.place())
                .is_some_and(|it| it.is_same(object))
        })
    }

    /// Takes out the instance, resource or module at `from`, and gives its objects the addresses
    /// that they have under `to`.
    pub fn take(&mut self, from: &str, to: &str) -> Result<Vec<Object>> {
        let mut taken = Vec::new();
        for object in &self.objects {
            if let Some(rest) = object.rest_below(from) {
                taken.push(object.at(&format!("{to}{rest}"))?);
            }
        }
        self.objects
            .retain(|object| object.rest_below(from).is_none());
        Ok(taken)
    }

    /// Overwrites nothing. An object that is there already is what an interrupted move left.
    pub fn give(&mut self, object: Object) -> Result<()> {
        match self
            .objects
            .iter()
            .find(|other| other.place() == object.place())
        {
            None => self.objects.push(object),
            Some(other) if !other.is_managed() || other.is_same(&object) => {}
            Some(other) => {
                return Err(Diagnostic::new(format!(
                    "it has another object at {}",
                    other.address
                )));
            }
        }
        Ok(())
    }

    /// Gives all its objects and outputs to `receiver`, and is left with only a mark that says so.
    pub fn move_into(&mut self, receiver: &mut EditedState, receiver_id: &str) {
        receiver.objects = std::mem::take(&mut self.objects);
        let mark = json!({MOVED_TO: {"value": receiver_id, "type": "string"}});
        let outputs = self.head.insert("outputs".into(), mark);
        receiver
            .head
            .insert("outputs".into(), outputs.unwrap_or_else(|| json!({})));
        self.head.remove("check_results");
    }

    /// A state that has never been written gets its version and lineage from the one that fills it.
    pub fn start_like(&mut self, other: &EditedState) {
        let has_lineage = self
            .head
            .get("lineage")
            .is_some_and(|lineage| lineage != "");
        if has_lineage {
            return;
        }
        for name in ["version", "terraform_version"] {
            self.head.insert(
                name.into(),
                other.head.get(name).cloned().unwrap_or_default(),
            );
        }
        let source = other
            .head
            .get("lineage")
            .cloned()
            .unwrap_or_default()
            .to_string();
        let lineage = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, source.as_bytes());
        self.head
            .insert("lineage".into(), lineage.to_string().into());
    }

    /// The file, with the next serial: a backend takes it only if nobody else has written since.
    pub fn next_version(&self) -> Vec<u8> {
        let mut objects: Vec<&Object> = self.objects.iter().collect();
        objects.sort_by_cached_key(|object| object.resource_address());
        let same_resource = objects.chunk_by(|a, b| a.resource_address() == b.resource_address());
        let resources = same_resource.map(|objects| {
            let mut resource = objects[0].resource.clone();
            let instances = objects
                .iter()
                .map(|object| Value::Object(object.instance.clone()));
            resource.insert("instances".into(), instances.collect());
            Value::Object(resource)
        });
        let mut document = self.head.clone();
        let serial = document.get("serial").and_then(Value::as_u64).unwrap_or(0);
        document.insert("serial".into(), (serial + 1).into());
        document.insert("resources".into(), resources.collect());
        document.entry("outputs").or_insert_with(|| json!({}));
        Value::Object(document).to_string().into_bytes()
    }
}

impl Object {
    fn new(resource: Map<String, Value>, instance: Map<String, Value>) -> Object {
        let mut object = Object {
            address: String::new(),
            resource,
            instance,
        };
        object.address = match object.instance.get("index_key") {
            Some(key) => format!("{}[{key}]", object.resource_address()),
            None => object.resource_address(),
        };
        object
    }

    /// A deposed object shares its address with the present one.
    fn place(&self) -> (&str, Option<&str>) {
        (
            &self.address,
            self.instance.get("deposed").and_then(Value::as_str),
        )
    }

    /// What its address has beyond that of an instance, resource or module in which it lies.
    fn rest_below(&self, address: &str) -> Option<&str> {
        let rest = self.address.strip_prefix(address)?;
        (rest.is_empty() || rest.starts_with(['.', '['])).then_some(rest)
    }

    fn field(&self, name: &str) -> &str {
        self.resource
            .get(name)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    pub fn is_managed(&self) -> bool {
        self.field("mode") == "managed"
    }

    fn resource_address(&self) -> String {
        let mode = if self.is_managed() { "" } else { "data" };
        let names = [
            self.field("module"),
            mode,
            self.field("type"),
            self.field("name"),
        ];
        names
            .into_iter()
            .filter(|name| !name.is_empty())
            .collect::<Vec<_>>()
            .join(".")
    }

    fn is_same(&self, other: &Object) -> bool {
        self.instance.get("attributes") == other.instance.get("attributes")
    }

    /// The same object at another address.
    fn at(&self, address: &str) -> Result<Object> {
        let unfit = || {
            Diagnostic::new(format!("{} cannot move to {address}", self.address))
                .hint("a resource keeps its type, and a module moves to a module")
        };
        let steps = steps(address).ok_or_else(unfit)?;
        let own_steps = if self.is_managed() { 2 } else { 3 };
        let (modules, own) = steps.split_at(steps.len().checked_sub(own_steps).ok_or_else(unfit)?);
        let [.., (kind, None), (name, key)] = own else {
            return Err(unfit());
        };
        let (calls, odd) = modules.as_chunks::<2>();
        if *kind != self.field("type")
            || !odd.is_empty()
            || calls.iter().any(|[word, _]| *word != ("module", None))
        {
            return Err(unfit());
        }
        let call = |[_, (name, key)]: &[(&str, Option<Value>); 2]| match key {
            Some(key) => format!("module.{name}[{key}]"),
            None => format!("module.{name}"),
        };
        let mut resource = self.resource.clone();
        resource.insert("name".into(), (*name).into());
        resource.remove("module");
        if !calls.is_empty() {
            resource.insert(
                "module".into(),
                calls.iter().map(call).collect::<Vec<_>>().join(".").into(),
            );
        }
        let mut instance = self.instance.clone();
        // They name resources of the other state. The next apply records them anew.
        instance.remove("dependencies");
        instance.remove("index_key");
        instance.extend(key.clone().map(|key| ("index_key".to_owned(), key)));
        Ok(Object::new(resource, instance))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state() -> EditedState {
        let instance = |key: Value, id: &str| json!({"index_key": key, "attributes": {"id": id}});
        let resources = json!([
            {"mode": "managed", "type": "t", "name": "x", "instances": [instance(0.into(), "a"), instance(1.into(), "b")]},
            {"mode": "managed", "type": "t", "name": "xy", "instances": [{"attributes": {"id": "c"}}]},
            {"module": "module.m[\"k.]\"]", "mode": "managed", "type": "t", "name": "x", "instances": [{"attributes": {"id": "d"}}]},
        ]);
        EditedState::parse(
            json!({"version": 4, "serial": 3, "lineage": "l", "resources": resources})
                .to_string()
                .as_bytes(),
        )
        .unwrap()
    }

    fn moved(from: &str, to: &str) -> Result<Vec<String>> {
        Ok(state()
            .take(from, to)?
            .into_iter()
            .map(|object| object.address)
            .collect())
    }

    #[test]
    fn instances_resources_and_modules_move() {
        assert_eq!(
            moved("t.x", "module.n.t.y").unwrap(),
            ["module.n.t.y[0]", "module.n.t.y[1]"]
        );
        assert_eq!(moved("t.x[1]", "t.y").unwrap(), ["t.y"]);
        assert_eq!(moved("t.xy", "t.y[\"a\"]").unwrap(), ["t.y[\"a\"]"]);
        assert_eq!(
            moved("module.m", "module.a.module.b").unwrap(),
            ["module.a.module.b[\"k.]\"].t.x"]
        );
        assert!(moved("t.gone", "t.y").unwrap().is_empty());
        for (from, to) in [
            ("t.x", "u.x"),
            ("t.x", "t.y[0]"),
            ("module.m", "t.x"),
            ("t.xy", "module.n"),
            ("t.xy", "x"),
        ] {
            assert!(moved(from, to).is_err(), "{from} to {to}");
        }
    }

    #[test]
    fn nothing_is_overwritten_and_a_half_done_move_is_finished() {
        let mut receiver = state();
        let again = state().take("t.xy", "t.xy").unwrap().remove(0);
        receiver.give(again).unwrap();
        assert!(
            receiver
                .give(state().take("t.x[0]", "t.xy").unwrap().remove(0))
                .is_err()
        );
        let written = EditedState::parse(&receiver.next_version()).unwrap();
        assert_eq!(
            (written.managed_addresses().count(), &written.head["serial"]),
            (4, &json!(4))
        );
    }
}
