//! A state in memory, from which resources are taken and to which they are given. Nothing here
//! writes one anywhere.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value, json};

use super::document::{MOVED_TO, Status};
use super::object::{NewNames, Object, Slot, is_within};
use crate::base::{Diagnostic, Result};
use crate::files::Digest;

#[derive(Clone)]
pub struct EditedState {
    /// All but the resources.
    head: Map<String, Value>,
    objects: BTreeMap<Slot, Object>,
}

impl EditedState {
    /// No bytes at all are an empty state.
    pub fn parse(bytes: &[u8]) -> Result<EditedState> {
        let invalid = || Diagnostic::new("the state is not valid");
        let mut head = match bytes.trim_ascii() {
            [] => Map::new(),
            text => serde_json::from_slice(text).map_err(|_| invalid())?,
        };
        let mut objects = BTreeMap::new();
        let resources = serde_json::from_value::<Option<Vec<Map<String, Value>>>>(
            head.remove("resources").unwrap_or_default(),
        );
        for mut resource in resources.map_err(|_| invalid())?.unwrap_or_default() {
            resource.remove("each");
            let instances = serde_json::from_value::<Option<Vec<_>>>(
                resource.remove("instances").unwrap_or_default(),
            );
            for instance in instances.map_err(|_| invalid())?.unwrap_or_default() {
                let object = Object::new(resource.clone(), instance);
                objects.insert(object.slot(), object);
            }
        }
        Ok(EditedState { head, objects })
    }

    fn managed(&self) -> impl Iterator<Item = &Object> {
        self.objects.values().filter(|object| object.is_managed())
    }

    pub fn managed_addresses(&self) -> impl Iterator<Item = &str> {
        self.managed().map(|object| object.address.as_str())
    }

    /// What tells its real objects from all others.
    pub fn identities(&self) -> HashSet<Digest> {
        self.managed().map(Object::identity).collect()
    }

    /// The address of an object that has one of these identities.
    pub fn find_among(&self, identities: &HashSet<Digest>) -> Option<&str> {
        let found = self
            .managed()
            .find(|it| identities.contains(&it.identity()))?;
        Some(&found.address)
    }

    /// Those in the instance, resource or module at this address.
    fn within<'s>(&'s self, address: &'s str) -> impl Iterator<Item = &'s Object> {
        let later = self
            .objects
            .range((address.to_owned(), None)..)
            .map(|(_, object)| object);
        let alike = later.take_while(move |it| it.address.starts_with(address));
        alike.filter(move |it| is_within(&it.address, address))
    }

    /// Whether anything is in the instance, resource or module at this address.
    pub fn has(&self, address: &str) -> bool {
        self.within(address).next().is_some()
    }

    /// Whether anything there has one of these identities.
    pub fn has_any_at(&self, address: &str, identities: &HashSet<Digest>) -> bool {
        self.within(address)
            .any(|it| identities.contains(&it.identity()))
    }

    /// Makes it the successor of a state that a backend holds.
    pub fn follow(&mut self, status: &Status) {
        self.head
            .insert("lineage".into(), status.lineage.as_str().into());
        self.head.insert("serial".into(), status.serial.into());
    }

    /// Whether each of the other's objects is here too, at the same address.
    pub fn holds_all_of(&self, other: &EditedState) -> bool {
        other.managed().all(|object| {
            let own = self.objects.get(&object.slot());
            own.is_some_and(|own| own.identity() == object.identity())
        })
    }

    /// Takes out the instance, resource or module at `from`, and gives its objects the addresses
    /// that they have under `to`.
    pub fn take(&mut self, from: &str, to: &str, names: &NewNames) -> Result<Vec<Object>> {
        let slots: Vec<Slot> = self.within(from).map(Object::slot).collect();
        let taken = slots.iter().filter_map(|slot| self.objects.remove(slot));
        taken
            .map(|object| object.at(&format!("{to}{}", &object.address[from.len()..]), names))
            .collect()
    }

    /// Overwrites no other object. The same one is what an interrupted move left, and may be older.
    pub fn give(&mut self, object: Object) -> Result<()> {
        if let Some(other) = self.objects.get(&object.slot())
            && other.is_managed()
            && other.identity() != object.identity()
        {
            return Err(Diagnostic::new(format!(
                "it has another object at {}",
                other.address
            )));
        }
        self.objects.insert(object.slot(), object);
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
        self.head.insert("lineage".into(), other.lineage_of_heir());
    }

    fn lineage_of_heir(&self) -> Value {
        let own = self
            .head
            .get("lineage")
            .cloned()
            .unwrap_or_default()
            .to_string();
        uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, own.as_bytes())
            .to_string()
            .into()
    }

    /// Whether a move from `other` wrote this state first.
    pub fn was_started_by(&self, other: &EditedState) -> bool {
        self.head.get("lineage") == Some(&other.lineage_of_heir())
    }

    /// The file, with the next serial: a backend takes it only if nobody else has written since.
    pub fn next_version(&self) -> Vec<u8> {
        let mut objects: Vec<&Object> = self.objects.values().collect();
        objects.sort_by_cached_key(|object| (object.resource_address(), object.rank()));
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

    fn no_names() -> NewNames {
        NewNames::of(std::iter::empty())
    }

    fn of_instances(name: &str, instances: Value) -> EditedState {
        let resource =
            json!({"mode": "managed", "type": "t", "name": name, "instances": instances});
        EditedState::parse(json!({"resources": [resource]}).to_string().as_bytes()).unwrap()
    }

    fn written_instances(state: &EditedState) -> Value {
        let document: Value = serde_json::from_slice(&state.next_version()).unwrap();
        document["resources"][0]["instances"].clone()
    }

    #[test]
    fn only_the_dependencies_that_move_along_are_kept() {
        let needs = ["t.stays", "t.vpc", "t.vpc2", "module.m.t.a"];
        let mut giver = of_instances(
            "vm",
            json!([{"attributes": {"id": "1"}, "dependencies": needs}]),
        );
        let moves = [("t.vpc[0]", "t.net"), ("module.m", "module.n[\"k\"]")];
        let moves = BTreeMap::from(moves.map(|(old, new)| (old.to_owned(), new.to_owned())));
        let taken = giver
            .take("t.vm", "t.vm", &NewNames::of(moves.iter()))
            .unwrap();
        assert_eq!(
            taken[0].instance["dependencies"],
            json!(["t.net", "module.n.t.a"])
        );
    }

    #[test]
    fn the_givers_record_of_an_object_replaces_an_older_one() {
        let of_size = |id: &str, size: u8| {
            of_instances("db", json!([{"attributes": {"id": id, "size": size}}]))
        };
        for (id, is_same) in [("db-1", true), ("none", false)] {
            let mut receiver = of_size(id, 1);
            let newer = of_size(id, 2)
                .take("t.db", "t.db", &no_names())
                .unwrap()
                .remove(0);
            assert_eq!(receiver.give(newer).is_ok(), is_same);
            assert_eq!(
                written_instances(&receiver)[0]["attributes"]["size"],
                if is_same { 2 } else { 1 }
            );
        }
    }

    #[test]
    fn instances_are_written_in_the_engines_order() {
        let state = of_instances("x", json!([{"index_key": 10}, {"index_key": 2}]));
        assert_eq!(
            written_instances(&state),
            json!([{"index_key": 2}, {"index_key": 10}])
        );
    }

    fn moved(from: &str, to: &str) -> Result<Vec<String>> {
        Ok(state()
            .take(from, to, &no_names())?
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
        let again = state().take("t.xy", "t.xy", &no_names()).unwrap().remove(0);
        receiver.give(again).unwrap();
        assert!(
            receiver
                .give(
                    state()
                        .take("t.x[0]", "t.xy", &no_names())
                        .unwrap()
                        .remove(0)
                )
                .is_err()
        );
        let written = EditedState::parse(&receiver.next_version()).unwrap();
        assert_eq!(
            (written.managed_addresses().count(), &written.head["serial"]),
            (4, &json!(4))
        );
    }
}
