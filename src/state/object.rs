//! One instance of a resource in a state: its address, what tells it from others, and how it moves.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::instances::steps;
use crate::base::{Diagnostic, Result};
use crate::files::Digest;

#[derive(Clone)]
pub struct Object {
    pub address: String,
    /// The resource's own fields: its module, mode, type, name and provider.
    pub(super) resource: Map<String, Value>,
    pub(super) instance: Map<String, Value>,
}

/// An address, and the key of a deposed object, which shares that with the present one.
pub(super) type Slot = (String, Option<String>);

/// The resource or module call of the root module in which an address lies.
pub fn block_of(address: &str) -> String {
    Vec::from_iter(address.split(['.', '[']).take(2)).join(".")
}

/// Whether `address` is the instance, resource or module `outer`, or lies in it.
pub fn is_within(address: &str, outer: &str) -> bool {
    let rest = address.strip_prefix(outer);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', ' ']))
}

/// The resource's own address, of all its instances in all its module's.
pub fn without_keys(address: &str) -> Option<String> {
    let names = steps(address)?.into_iter().map(|(name, _)| name);
    Some(Vec::from_iter(names).join("."))
}

/// The names that resources and modules get in another state. Like `dependencies`, they have no keys.
pub struct NewNames(HashMap<String, String>);

impl NewNames {
    pub fn of<'a>(moves: impl Iterator<Item = (&'a String, &'a String)>) -> NewNames {
        NewNames(
            moves
                .filter_map(|(old, new)| without_keys(old).zip(without_keys(new)))
                .collect(),
        )
    }

    /// `None` for a resource that stays behind.
    fn of_resource(&self, old: &str) -> Option<String> {
        let ends = old.match_indices('.').map(|(at, _)| at).chain([old.len()]);
        ends.rev()
            .find_map(|end| Some(self.0.get(&old[..end])?.clone() + &old[end..]))
    }
}

impl Object {
    pub(super) fn new(resource: Map<String, Value>, instance: Map<String, Value>) -> Object {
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

    pub(super) fn slot(&self) -> Slot {
        let deposed = self.instance.get("deposed").and_then(Value::as_str);
        (self.address.clone(), deposed.map(str::to_owned))
    }

    /// Its place among its resource's instances, as the engines write them.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let key = self.instance.get("index_key").cloned().unwrap_or_default();
        (key.as_str().map(str::to_owned), key.as_u64(), self.slot().1)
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

    pub(super) fn resource_address(&self) -> String {
        let mode = if self.is_managed() { "" } else { "data" };
        let names = [
            self.field("module"),
            mode,
            self.field("type"),
            self.field("name"),
        ];
        Vec::from_iter(names.into_iter().filter(|name| !name.is_empty())).join(".")
    }

    /// Equal for two records of one real object, whatever their addresses and however it was edited.
    pub(super) fn identity(&self) -> Digest {
        /// An id may be unique only within an account or a directory.
        const TELLING: [&str; 4] = ["id", "arn", "self_link", "filename"];
        let attributes = self.instance.get("attributes").unwrap_or(&Value::Null);
        let text = match attributes["id"].as_str() {
            // Some providers give all objects of a type the same id.
            None | Some("" | "-" | "none") => attributes.to_string(),
            Some(_) => TELLING.map(|name| attributes[name].to_string()).concat(),
        };
        Digest::of_value(&(self.field("type"), text))
    }

    /// The same object at an address in another state.
    pub(super) fn at(&self, address: &str, names: &NewNames) -> Result<Object> {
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
                Vec::from_iter(calls.iter().map(call)).join(".").into(),
            );
        }

        let mut instance = self.instance.clone();
        instance.remove("index_key");
        instance.extend(key.clone().map(|key| ("index_key".to_owned(), key)));
        if let Some(Value::Array(needs)) = instance.get_mut("dependencies") {
            let moved = needs
                .iter()
                .filter_map(|need| names.of_resource(need.as_str()?));
            *needs = moved.map(Value::from).collect();
        }
        Ok(Object::new(resource, instance))
    }
}
