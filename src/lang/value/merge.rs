//! Adds one value to another: objects merge at any depth, and lists join.

use super::{Marks, Value};

impl Value {
    /// The same but for the strings, at any depth, that `change` gives another for.
    pub fn with_strings(&self, change: &dyn Fn(&str) -> Option<String>) -> Value {
        match self.as_str().and_then(change) {
            Some(text) => Value::string(text).marked(self.marks),
            None => self.map_members(|member| member.with_strings(change)),
        }
    }
    /// `None` where this value takes the other's place.
    pub fn merged_over(&self, weaker: &Value) -> Option<Value> {
        let may_merge = |value: &Value| {
            value.is_unknown() || value.as_map().is_some() || value.as_slice().is_some()
        };
        if !may_merge(self) || !may_merge(weaker) {
            return None;
        }
        if self.is_unknown() || weaker.is_unknown() {
            return Some(Value::unknown().marked(Marks::within([self, weaker])));
        }
        let marks = self.marks | weaker.marks;
        if let (Some(first), Some(second)) = (weaker.as_slice(), self.as_slice()) {
            return Some(Value::tuple([first, second].concat()).marked(marks));
        }
        let mut fields = weaker.as_map()?.clone();
        for (name, value) in self.as_map()? {
            let merged = fields.get(name).and_then(|it| value.merged_over(it));
            fields.insert(name.clone(), merged.unwrap_or_else(|| value.clone()));
        }
        Some(Value::object(fields).marked(marks))
    }
}
