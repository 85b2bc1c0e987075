//! The shape of a value: what a report keeps of it, so that a later plan can be held to it.
//!
//! | Shape | Stands for | A fresh value passes if |
//! |---|---|---|
//! | a digest | a known value that is no secret | it has that digest |
//! | `unknown`, `sensitive` | what cannot be compared | always |
//! | `secret:KEYED` | a secret, under the checkout's or the shared cache's key | it has that digest, or the key is another |
//! | `secret:KEYED:REST` | text with a secret inside, and the digest of what is around it | the same; under another key, the rest is the same |
//! | an object or array | a value with parts of several kinds | each part passes |

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};

use super::hiding::Secrets;
use crate::engine::{Action, PlanEntry, any_true};
use crate::files::{Digest, HashKey};
use crate::secrets::Mask;

const UNKNOWN: &str = "unknown";

pub const SENSITIVE: &str = "sensitive";

const SECRET: &str = "secret:";

pub struct Digester<'a> {
    pub mask: &'a Mask,
    pub hash: &'a HashKey,
}

pub fn plain_digest(text: &str) -> String {
    Digest::of(text.as_bytes()).to_string()[..32].to_owned()
}

/// An unknown attribute is missing from a value, and only named in its mask.
fn names<'a>(value: &'a Json, unknown: &'a Json) -> BTreeSet<&'a String> {
    let marks = unknown.as_object().into_iter().flatten();
    let marked = marks
        .filter(|(_, mark)| any_true(mark))
        .map(|(name, _)| name);
    value
        .as_object()
        .into_iter()
        .flat_map(Map::keys)
        .chain(marked)
        .collect()
}

impl Digester<'_> {
    pub fn keyed_digest(&self, text: &str) -> String {
        self.hash.digest(&("review", text)).to_string()[..32].to_owned()
    }

    /// Tells one key from another, and gives neither away.
    pub fn key_name(&self) -> String {
        self.keyed_digest("")
    }

    /// A map's keys may be secrets too.
    fn may_name_parts(&self, value: &Json, secret: &Json) -> bool {
        let mut keys = value.as_object().into_iter().flat_map(Map::keys);
        *secret != true && !keys.any(|key| self.mask.finds(key))
    }

    /// One digest for a wholly known value.
    fn leaf(&self, value: &Json, secret: &Json) -> Json {
        let text = value.to_string();
        let shape = if any_true(secret) {
            format!("{SECRET}{}", self.keyed_digest(&text))
        } else if self.mask.finds(&text) {
            let rest = plain_digest(&self.mask.text(&text));
            format!("{SECRET}{}:{rest}", self.keyed_digest(&text))
        } else {
            plain_digest(&text)
        };
        shape.into()
    }

    pub fn shape(&self, value: &Json, unknown: &Json, secret: &Json) -> Json {
        if *unknown == true {
            return UNKNOWN.into();
        }
        let is_mixed = any_true(unknown) || any_true(secret) || self.mask.finds(&value.to_string());
        match value {
            Json::Object(_) if is_mixed && self.may_name_parts(value, secret) => {
                let field = |name: &String| {
                    (
                        name.clone(),
                        self.shape(&value[name], &unknown[name], &secret[name]),
                    )
                };
                names(value, unknown)
                    .into_iter()
                    .map(field)
                    .collect::<Map<_, _>>()
                    .into()
            }
            Json::Array(items) if is_mixed && *secret != true => {
                let item = |(at, item)| self.shape(item, &unknown[at], &secret[at]);
                items.iter().enumerate().map(item).collect()
            }
            _ if any_true(unknown) => SENSITIVE.into(),
            _ => self.leaf(value, secret),
        }
    }

    pub fn new_values(&self, entry: &PlanEntry, secrets: &Secrets) -> Json {
        let change = entry.change;
        let secret = secrets.marks(&entry.address, &change.after, &change.after_sensitive);
        self.shape(&change.after, &change.after_unknown, &secret)
    }

    /// Which object the change is about, and the old value of each part that it changes.
    pub fn old_values(&self, entry: &PlanEntry, secrets: &Secrets) -> Json {
        let change = entry.change;
        let before = &change.before;
        let secret = secrets.marks(&entry.address, before, &change.before_sensitive);
        let new_secret = secrets.marks(&entry.address, &change.after, &change.after_sensitive);
        let object = object_of(entry).map(|object| match before["id"].is_null() {
            false if secret != true => self.leaf(object, &secret["id"]),
            _ => self.leaf(object, &secret),
        });
        let changed = edits_values(entry).then(|| {
            self.changed(
                before,
                &change.after,
                &change.after_unknown,
                [&secret, &new_secret],
            )
        });
        json!({"object": object, "changed": changed})
    }

    fn changed(&self, before: &Json, after: &Json, unknown: &Json, secret: [&Json; 2]) -> Json {
        if before == after && !any_true(unknown) {
            return Json::Null;
        }
        let has_parts = before.is_object() && after.is_object();
        if !(has_parts
            && self.may_name_parts(before, secret[0])
            && self.may_name_parts(after, secret[1]))
        {
            let either = Json::Bool(secret.into_iter().any(any_true));
            return self.leaf(before, &either);
        }
        let all = names(before, unknown)
            .into_iter()
            .chain(names(after, unknown));
        let field = |name: &String| {
            let secret = secret.map(|marks| &marks[name]);
            (
                name.clone(),
                self.changed(&before[name], &after[name], &unknown[name], secret),
            )
        };
        all.map(field)
            .filter(|(_, shape)| !shape.is_null())
            .collect::<Map<_, _>>()
            .into()
    }
}

/// What tells the object that a change acts on from another at the same address. Without an id, all
/// of it does, where it is to go.
fn object_of<'j>(entry: &PlanEntry<'j>) -> Option<&'j Json> {
    let before = &entry.change.before;
    let goes = matches!(entry.action(), Some(Action::Delete | Action::Forget));
    if entry.resource.is_none() || before.is_null() {
        None
    } else if before["id"].is_null() {
        goes.then_some(before)
    } else {
        Some(&before["id"])
    }
}

fn edits_values(entry: &PlanEntry) -> bool {
    matches!(entry.action(), Some(Action::Update | Action::Replace))
}

/// Holds fresh values to a report's shapes.
pub struct Comparer<'a> {
    pub digester: Digester<'a>,
    /// The report's keyed digests were made with our key.
    pub has_same_key: bool,
}

impl Comparer<'_> {
    fn fits(&self, shape: &str, value: &Json) -> bool {
        let text = value.to_string();
        let Some(digests) = shape.strip_prefix(SECRET) else {
            return shape == plain_digest(&text);
        };
        let (keyed, rest) = digests.split_once(':').unwrap_or((digests, ""));
        if self.has_same_key {
            return keyed == self.digester.keyed_digest(&text);
        }
        rest.is_empty() || rest == plain_digest(&self.digester.mask.text(&text))
    }

    /// The path of the first new value that is not as reviewed.
    pub fn deviation(&self, reviewed: &Json, value: &Json, unknown: &Json) -> Option<String> {
        match (reviewed, value) {
            (Json::String(word), _) if word == UNKNOWN || word == SENSITIVE => None,
            (Json::String(shape), _) if !any_true(unknown) && self.fits(shape, value) => None,
            (Json::Object(shapes), Json::Object(_)) => {
                let mut all = names(value, unknown).into_iter().chain(shapes.keys());
                all.find_map(|name| {
                    let path = self.deviation(&reviewed[name], &value[name], &unknown[name])?;
                    Some(format!(".{name}{path}"))
                })
            }
            (Json::Array(shapes), Json::Array(items)) if shapes.len() == items.len() => {
                (0..items.len()).find_map(|at| {
                    let path = self.deviation(&shapes[at], &items[at], &unknown[at])?;
                    Some(format!("[{at}]{path}"))
                })
            }
            _ => Some(String::new()),
        }
    }

    /// How a change starts from something else than the reviewed one did.
    pub fn other_start(&self, reviewed: &Json, entry: &PlanEntry) -> Option<String> {
        let change = entry.change;
        if let (Some(shape), Some(object)) = (reviewed["object"].as_str(), object_of(entry))
            && !self.fits(shape, object)
        {
            return Some(" is another object than the one in the report".into());
        }
        if !edits_values(entry) {
            return None;
        }
        let path = self.unseen_edit(
            &reviewed["changed"],
            &change.before,
            &change.after,
            &change.after_unknown,
        )?;
        Some(format!(
            "{path} changes from a value that the report did not show"
        ))
    }

    fn unseen_edit(
        &self,
        reviewed: &Json,
        before: &Json,
        after: &Json,
        unknown: &Json,
    ) -> Option<String> {
        // What the provider computes anew is no edit of the user's.
        if before == after || *unknown == true {
            return None;
        }
        match reviewed {
            Json::String(shape) if self.fits(shape, before) => None,
            Json::Object(_) if before.is_object() && after.is_object() => {
                let mut all = names(before, unknown)
                    .into_iter()
                    .chain(names(after, unknown));
                all.find_map(|name| {
                    let path = self.unseen_edit(
                        &reviewed[name],
                        &before[name],
                        &after[name],
                        &unknown[name],
                    )?;
                    Some(format!(".{name}{path}"))
                })
            }
            _ => Some(String::new()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn comparer<'a>(mask: &'a Mask, hash: &'a HashKey, has_same_key: bool) -> Comparer<'a> {
        Comparer {
            digester: Digester { mask, hash },
            has_same_key,
        }
    }

    #[test]
    fn only_unknown_values_and_secrets_under_another_key_may_differ() {
        let (mask, hash) = (Mask::default(), HashKey::random());
        mask.add_all(["hunter2", "hunter3"]);
        let (same, other) = (comparer(&mask, &hash, true), comparer(&mask, &hash, false));
        let after = json!({"name": "a", "tags": {"x": "1"}, "ports": [1, null], "dsn": "u:hunter2", "key": "k"});
        let unknown = json!({"id": true, "tags": {}, "ports": [false, true]});
        let reviewed = same.digester.shape(&after, &unknown, &json!({"key": true}));
        for secret in ["\"u:hunter2\"", "\"k\""] {
            assert!(!reviewed.to_string().contains(&plain_digest(secret)));
        }

        let fresh = json!({"id": "7", "name": "a", "tags": {"x": "1"}, "ports": [1, 9], "dsn": "u:hunter2", "key": "k"});
        assert_eq!(same.deviation(&reviewed, &fresh, &json!({})), None);
        for (name, value, path, needs_key) in [
            ("name", json!("b"), ".name", false),
            ("tags", json!({"x": "1", "y": "2"}), ".tags", false),
            ("ports", json!([2, 9]), ".ports[0]", false),
            ("ports", json!([1, 9, 3]), ".ports", false),
            ("extra", json!(1), ".extra", false),
            ("dsn", json!("v:hunter2"), ".dsn", false),
            ("dsn", json!("u:hunter3"), ".dsn", true),
            ("key", json!("j"), ".key", true),
        ] {
            let mut changed = fresh.clone();
            changed[name] = value;
            assert_eq!(
                same.deviation(&reviewed, &changed, &json!({})).as_deref(),
                Some(path)
            );
            assert_eq!(
                other.deviation(&reviewed, &changed, &json!({})).is_none(),
                needs_key,
                "{path}"
            );
        }
        assert_eq!(
            same.deviation(&reviewed, &fresh, &json!({"name": true}))
                .as_deref(),
            Some(".name")
        );
    }

    #[test]
    fn an_edit_must_start_from_the_reviewed_value() {
        let (mask, hash) = (Mask::default(), HashKey::random());
        let same = comparer(&mask, &hash, true);
        let after = json!({"size": 2, "acl": "public"});
        let before = json!({"size": 1, "acl": "public"});
        let reviewed = same
            .digester
            .changed(&before, &after, &Json::Null, [&Json::Null; 2]);
        for (before, path) in [
            (before, None),
            (after.clone(), None),
            (json!({"size": 9, "acl": "public"}), Some(".size")),
            (json!({"size": 1, "acl": "private"}), Some(".acl")),
            (
                json!({"size": 1, "acl": "public", "tag": "x"}),
                Some(".tag"),
            ),
        ] {
            assert_eq!(
                same.unseen_edit(&reviewed, &before, &after, &Json::Null)
                    .as_deref(),
                path
            );
        }
    }
}
