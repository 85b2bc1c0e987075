//! An environment in which stacks are built.

use std::collections::BTreeMap;

use crate::lang::Value;

pub struct Env {
    pub name: String,
    /// What the user gave it, and `name`.
    pub attributes: BTreeMap<String, Value>,
}

impl Env {
    pub fn new(name: String, mut attributes: BTreeMap<String, Value>) -> Env {
        attributes.insert("name".into(), Value::string(name.as_str()));
        Env { name, attributes }
    }

    /// The id of something that is built once for each env.
    pub fn qualify(name: &str, env: Option<&Env>) -> String {
        env.map_or_else(|| name.to_owned(), |env| format!("{name}@{}", env.name))
    }
}
