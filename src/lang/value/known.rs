//! What a large collection remembers of itself, so that those who share it pay once.

use std::sync::OnceLock;

use parking_lot::Mutex;

use super::{Data, Type, Value};
use crate::files::Digest;

/// A smaller collection is walked again each time.
const SMALLEST: usize = 256;
const MOST_CONVERSIONS: usize = 4;

/// None of it includes the marks on the collection itself, which belong to each holder.
#[derive(Default)]
pub(super) struct Known {
    pub digest: OnceLock<Digest>,
    conversions: Mutex<Vec<(Type, Value)>>,
    untyped: OnceLock<Value>,
    after_text: OnceLock<Option<Value>>,
}

impl Known {
    pub fn converted(
        &self,
        to: &Type,
        convert: impl FnOnce() -> Result<Value, String>,
    ) -> Result<Value, String> {
        if let Some((_, known)) = self.conversions.lock().iter().find(|(of, _)| of == to) {
            return Ok(known.clone());
        }
        let converted = convert()?;
        let mut conversions = self.conversions.lock();
        if conversions.len() < MOST_CONVERSIONS {
            conversions.push((to.clone(), converted.clone()));
        }
        Ok(converted)
    }
}

impl Value {
    /// The same content with a tuple for each sequence and an object for each mapping. `None` unless it is a
    /// large collection that is wholly known and has no marks.
    pub(crate) fn shared_without_types(&self) -> Option<Value> {
        let known = self.known().filter(|_| self.is_plain())?;
        let untyped = || {
            self.to_json()
                .map_or_else(Value::unknown, |json| Value::from_json(&json))
        };
        Some(known.untyped.get_or_init(untyped).clone())
    }

    /// It is wholly known, and has no marks.
    pub(crate) fn is_plain(&self) -> bool {
        self.is_wholly_known() && self.all_marks() == super::Marks::default()
    }

    /// The same for all holders of one large collection, while any of them lives.
    pub(crate) fn shared_address(&self) -> Option<usize> {
        self.known().map(|known| std::ptr::from_ref(known).addr())
    }

    /// What `reread` makes of a large collection that is plain. All callers must pass the same function.
    pub(crate) fn shared_after_text(
        &self,
        reread: impl FnOnce() -> Option<Value>,
    ) -> Option<Value> {
        let known = self.known().filter(|_| self.is_plain())?;
        known.after_text.get_or_init(reread).clone()
    }

    /// `None` for all but a large collection.
    pub(super) fn known(&self) -> Option<&Known> {
        let known = match &self.data {
            Data::Sequence(sequence) => &sequence.known,
            Data::Mapping(mapping) => &mapping.known,
            _ => return None,
        };
        (self.size() >= SMALLEST).then(|| &**known.get_or_init(Box::default))
    }
}
