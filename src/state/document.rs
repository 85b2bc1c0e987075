//! A state file's content, and its fingerprint: the lineage, resources and outputs, but not the
//! serial, the engine's version or check results, which change when nothing else does.
//!
//! A state may have hundreds of megabytes. So its resources stay text until one is asked for.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::content::{Content, instance_content};
use crate::base::{Diagnostic, Result};
use crate::files::{Digest, HashKey};

const FORMAT_VERSION: u64 = 4;

/// What tells one state from another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The same for all empty states.
    pub fingerprint: Digest,
    /// Without the lineage, which a backend may replace in a state that is pushed to it.
    pub content: Digest,
    /// Whether there is a state with a lineage.
    pub exists: bool,
    /// Stays the same for as long as one state lives.
    pub lineage: String,
    /// The number of managed instances.
    pub resources: usize,
    /// Rises with every write, also with one that undoes another.
    pub serial: u64,
    /// The unit to which a `moved` block gave all that it held.
    pub moved_to: Option<String>,
    empty: bool,
}

impl Status {
    /// It has neither resources nor outputs.
    pub fn is_empty(&self) -> bool {
        self.empty
    }

    /// It is empty, and not because a destroy emptied it. Making a workspace writes the first serial.
    pub fn is_unused(&self) -> bool {
        self.empty && (!self.exists || self.serial <= 1)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub value: Value,
    #[serde(rename = "type")]
    pub kind: Value,
    #[serde(default)]
    pub sensitive: bool,
}

#[derive(Clone)]
pub struct State {
    pub status: Status,
    pub outputs: BTreeMap<String, Output>,
    /// The whole file.
    text: Bytes,
}

#[derive(Deserialize)]
pub(super) struct Resource<'a> {
    #[serde(default)]
    pub module: String,
    pub mode: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    #[serde(default)]
    pub provider: String,
    #[serde(default, borrow)]
    pub instances: Vec<&'a RawValue>,
}

/// Any state's version, whatever else it holds.
#[derive(Deserialize)]
struct Header {
    version: Option<u64>,
    encrypted_data: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Document<'a> {
    #[serde(default)]
    lineage: String,
    #[serde(default)]
    serial: u64,
    #[serde(borrow)]
    outputs: Option<&'a RawValue>,
    #[serde(borrow)]
    resources: Option<Vec<Resource<'a>>>,
}

#[derive(Deserialize, Serialize)]
struct OutputContent {
    value: Content,
    #[serde(rename = "type")]
    kind: Content,
    #[serde(default)]
    sensitive: bool,
}

/// The parser's own message may quote a value.
fn invalid(error: serde_json::Error) -> Diagnostic {
    let line = error.line();
    let column = error.column();
    Diagnostic::new(format!(
        "the state is not valid (line {line}, column {column})"
    ))
}

impl<'a> Document<'a> {
    /// `None` for a state that only an engine can read. No bytes at all are an empty state.
    fn parse(bytes: &'a [u8]) -> Result<Option<Document<'a>>> {
        if bytes.is_empty() {
            return Ok(Some(Document::default()));
        }
        let header: Header = serde_json::from_slice(bytes).map_err(invalid)?;
        match header.version {
            _ if header.encrypted_data.is_some() => Ok(None),
            Some(FORMAT_VERSION) => serde_json::from_slice(bytes).map(Some).map_err(invalid),
            Some(_) => Ok(None),
            None => Err(Diagnostic::new("the state is not valid: it has no version")),
        }
    }

    fn outputs<T: Deserialize<'a>>(&self) -> Result<BTreeMap<String, T>> {
        match self.outputs {
            Some(text) => serde_json::from_str(text.get()).map_err(invalid),
            None => Ok(BTreeMap::new()),
        }
    }

    fn moved_to(&self, is_marked: bool) -> Result<Option<String>> {
        if !is_marked {
            return Ok(None);
        }
        let mark = self.outputs::<Output>()?.remove(MOVED_TO);
        Ok(mark.and_then(|mark| Some(mark.value.as_str()?.to_owned())))
    }

    fn status(&self, hash: &HashKey) -> Result<Status> {
        let outputs = self.outputs::<OutputContent>()?;
        let mut resources = Vec::new();
        let mut managed = 0;
        for resource in self.resources.iter().flatten() {
            if resource.instances.is_empty() {
                continue;
            }
            if resource.mode == "managed" {
                managed += resource.instances.len();
            }
            resources.push(resource.digest().map_err(invalid)?);
        }
        resources.sort();

        let empty = outputs.is_empty() && resources.is_empty();
        let content = hash.digest(&(&resources, &outputs));
        let lineage = (!empty).then_some(&self.lineage);
        Ok(Status {
            fingerprint: hash.digest(&(content, lineage)),
            content,
            exists: !self.lineage.is_empty(),
            lineage: self.lineage.clone(),
            resources: managed,
            serial: self.serial,
            moved_to: self.moved_to(outputs.contains_key(MOVED_TO) && managed == 0)?,
            empty,
        })
    }
}

impl Resource<'_> {
    fn digest(&self) -> serde_json::Result<Digest> {
        let instances = self.instances.iter().copied().map(instance_content);
        let instances: Vec<Content> = instances.collect::<serde_json::Result<_>>()?;
        let address = [&self.module, &self.mode, &self.kind, &self.name];
        Ok(Digest::of_value(&(address, &self.provider, instances)))
    }
}

impl Status {
    /// `None` for a state that only an engine can read.
    pub(super) fn of_plain(bytes: &[u8], hash: &HashKey) -> Result<Option<Status>> {
        let document = Document::parse(bytes)?;
        document.map(|document| document.status(hash)).transpose()
    }
}

impl State {
    /// Reads a raw or a pulled state, and copies it. No bytes at all are an empty one.
    pub fn parse(bytes: &[u8], hash: &HashKey) -> Result<State> {
        State::from_bytes(bytes.to_vec(), hash)
    }

    /// The same without a copy, for a state of any size.
    pub fn from_bytes(bytes: Vec<u8>, hash: &HashKey) -> Result<State> {
        State::from_plain(bytes, hash)?.ok_or_else(|| {
            Diagnostic::new("the state is encrypted, or in a format that tfgraph does not know")
        })
    }

    /// `None` for a state that only an engine can read.
    pub(super) fn from_plain(bytes: Vec<u8>, hash: &HashKey) -> Result<Option<State>> {
        let Some(document) = Document::parse(&bytes)? else {
            return Ok(None);
        };
        Ok(Some(State {
            status: document.status(hash)?,
            outputs: document.outputs()?,
            text: bytes.into(),
        }))
    }

    pub fn empty(hash: &HashKey) -> State {
        State::from_bytes(Vec::new(), hash).expect("no bytes are a valid state")
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.text
    }

    /// Visits each instance's attributes, with its type: `data.TYPE` for a data source.
    pub fn each_value(&self, visit: &mut dyn FnMut(&str, &Value)) {
        for resource in self.resources() {
            let prefix = if resource.mode == "data" { "data." } else { "" };
            let kind = format!("{prefix}{}", resource.kind);
            for instance in resource.instances {
                let instance: Value = serde_json::from_str(instance.get()).unwrap_or_default();
                visit(&kind, &instance["attributes"]);
            }
        }
    }

    pub(super) fn resources(&self) -> Vec<Resource<'_>> {
        // The text was parsed when this state was made, so only an empty one fails here.
        let document: Document = serde_json::from_slice(&self.text).unwrap_or_default();
        document.resources.unwrap_or_default()
    }
}

/// The only output of a state that has moved. Its value is the unit that has the resources now.
pub(super) const MOVED_TO: &str = "tfgraph_moved_to";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lineage_resources_and_outputs_count() {
        let hash = HashKey::random();
        let print = |fields: &str| {
            State::parse(format!("{{\"version\":4,{fields}}}").as_bytes(), &hash)
                .unwrap()
                .status
                .fingerprint
        };
        let state = |lineage: &str, serial: u8, number: &str| {
            print(&format!(
                r#""lineage":"{lineage}","serial":{serial},"outputs":{{"o":{{"value":{number},"type":"number"}}}}"#
            ))
        };
        assert_eq!(
            print(r#""lineage":"a","resources":[],"outputs":{}"#),
            State::empty(&hash).status.fingerprint
        );
        assert_eq!(state("a", 1, "1"), state("a", 2, "1"));
        assert_ne!(state("a", 1, "1"), state("b", 1, "1"));
        assert_ne!(
            state("a", 1, "12345678901234567890123"),
            state("a", 1, "12345678901234567890124")
        );
    }

    #[test]
    fn what_is_no_state_is_an_error_that_quotes_nothing() {
        for text in [
            "{}",
            "<html>",
            " ",
            r#"{"version":4,"resources":"hunter2"}"#,
            r#"{"encrypted_data":"x"}"#,
            "[]",
        ] {
            let error = State::parse(text.as_bytes(), &HashKey::random())
                .err()
                .expect(text);
            assert!(!error.message.contains("hunter2"));
        }
    }

    #[test]
    fn spelling_and_order_do_not_count_and_every_value_does() {
        let hash = HashKey::random();
        let content = |instance: &str| {
            let resource =
                format!(r#"{{"mode":"managed","type":"t","name":"n","instances":[{instance}]}}"#);
            let text = format!(r#"{{"version":4,"resources":[{resource}]}}"#);
            State::parse(text.as_bytes(), &hash).unwrap().status.content
        };
        assert_eq!(
            content(r#"{"attributes":{"a":"<","b":[1]},"dependencies":["x","y"]}"#),
            content(
                r#"{"dependencies":["y","x"],"schema_version":0,"sensitive_attributes":[ ],
                    "attributes":{"b":[ 1 ],"a":"\u003c"},"private":null}"#
            )
        );
        let distinct = [
            r#"{}"#,
            r#"{"index_key":0}"#,
            r#"{"attributes":{"a":0}}"#,
            r#"{"attributes":{"a":"0"}}"#,
            r#"{"attributes":{"b":0}}"#,
            r#"{"attributes":{"a":null}}"#,
            r#"{"attributes":{"a":0.5}}"#,
            r#"{"attributes":{"a":[]}}"#,
            r#"{"attributes":{"a":{}}}"#,
            r#"{"attributes":{"a":[1,2]}}"#,
            r#"{"attributes":{"a":[2,1]}}"#,
            r#"{"attributes":{"a":[[1],2]}}"#,
        ];
        let digests = std::collections::BTreeSet::from(distinct.map(content));
        assert_eq!(digests.len(), distinct.len());
    }
}
