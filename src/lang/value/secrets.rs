//! The pieces of text by which a sensitive value could show.

use super::{Data, Marks, Value};

/// How often a document may hold another as a string.
const MOST_DOCUMENTS: usize = 3;
/// Keys are mostly plain words, such as `password`, which are all over any text.
const SHORTEST_WORD_KEY: usize = 16;

impl Value {
    /// Each sensitive string and number, the keys of a sensitive map, and the leaves of a sensitive
    /// string that is a JSON or YAML document.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        self.add_secrets(false, 0, &mut secrets);
        secrets
    }

    fn add_secrets(&self, inside_secret: bool, documents: usize, secrets: &mut Vec<String>) {
        if !inside_secret && !self.is_sensitive() {
            return;
        }
        let is_secret = inside_secret || self.marks.has(Marks::SENSITIVE);
        match &self.data {
            Data::Sequence(sequence) => {
                for member in &sequence.members {
                    member.add_secrets(is_secret, documents, secrets);
                }
            }
            Data::Mapping(mapping) => {
                for (key, member) in &mapping.members {
                    // An object's attribute names belong to its type, unless they look like data.
                    let is_data = mapping.element.is_some() || !is_word(key);
                    if is_secret && documents == 0 && is_data {
                        secrets.push(key.clone());
                    }
                    member.add_secrets(is_secret, documents, secrets);
                }
            }
            Data::Number(number) => secrets.push(number.to_string()),
            Data::String(text) => {
                secrets.push(text.to_string());
                if documents < MOST_DOCUMENTS
                    && let Some(document) = Value::from_document(text)
                {
                    document.add_secrets(true, documents + 1, secrets);
                }
            }
            Data::Null(_) | Data::Unknown(_) | Data::Bool(_) => {}
        }
    }

    /// The instance keys that it gives as a secret `for_each`.
    pub(crate) fn secret_keys(&self) -> Vec<String> {
        match self.as_map() {
            Some(members) => members
                .keys()
                .filter(|key| !is_word(key))
                .cloned()
                .collect(),
            None => self
                .as_slice()
                .unwrap_or_default()
                .iter()
                .filter_map(Value::to_text)
                .collect(),
        }
    }

    /// The object or list that a JSON or YAML text holds.
    pub fn from_document(text: &str) -> Option<Value> {
        if !text.contains([':', '[', '\n']) {
            return None;
        }
        let value = match serde_json::from_str(text) {
            Ok(json) => Value::from_json(&json),
            Err(_) => crate::lang::functions::decode_yaml(text).ok()?,
        };
        matches!(value.data, Data::Sequence(_) | Data::Mapping(_)).then_some(value)
    }
}

pub(crate) fn is_word(key: &str) -> bool {
    key.len() < SHORTEST_WORD_KEY && key.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_and_keys_are_taken_apart() {
        let inner = "user: admin\nkeys:\n  - one\n";
        let outer = serde_json::json!({"config": inner}).to_string();
        let map = Value::object([("tok-123".into(), Value::string(outer.as_str()))].into());
        assert!(map.secrets().is_empty());
        assert_eq!(
            map.sensitive().secrets(),
            ["tok-123", &outer, inner, "one", "admin"]
        );
    }
}
