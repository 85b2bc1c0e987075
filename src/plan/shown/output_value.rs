//! One output's value, as applied or as planned.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::engine::{Difference, any_true};
use crate::lang::{Type, Value};
use crate::state::State;

pub type OutputValues = BTreeMap<String, OutputValue>;

#[derive(Clone, Serialize, Deserialize)]
pub struct OutputValue {
    /// JSON: the value, the mask of its unknown parts, and what is known of its type.
    encoded: String,
    pub is_secret: bool,
    #[serde(skip)]
    decoded: Arc<Decoded>,
}

/// All of an output's readers share these.
#[derive(Default)]
struct Decoded {
    bare: OnceLock<Value>,
    typed: OnceLock<Value>,
}

impl PartialEq for OutputValue {
    fn eq(&self, other: &OutputValue) -> bool {
        self.encoded == other.encoded && self.is_secret == other.is_secret
    }
}

impl OutputValue {
    pub fn all_applied(state: &State) -> OutputValues {
        let convert = |output: &crate::state::Output| OutputValue {
            encoded: json!([output.value, null, [output.kind]]).to_string(),
            is_secret: output.sensitive,
            decoded: Arc::default(),
        };
        let outputs = state.outputs.iter();
        outputs
            .map(|(name, output)| (name.clone(), convert(output)))
            .collect()
    }

    /// From one of a plan's `output_changes`, which has no type. The first of `types` that fits
    /// gives each part its own.
    pub fn planned(change: &Difference, types: &[Json]) -> OutputValue {
        let unknown = Some(&change.after_unknown).filter(|mask| any_true(mask));
        OutputValue {
            encoded: json!([change.after, unknown, types]).to_string(),
            is_secret: any_true(&change.after_sensitive),
            decoded: Arc::default(),
        }
    }

    /// As JSON carries it: with no sensitivity, and with a tuple for every sequence.
    pub fn bare(&self) -> Value {
        let decode = || {
            let parts = self.parts();
            Value::from_planned(&parts[0], &parts[1])
        };
        self.decoded.bare.get_or_init(decode).clone()
    }

    fn parts(&self) -> Json {
        serde_json::from_str(&self.encoded).unwrap_or_default()
    }

    /// As `terraform_remote_state` gives it: with its sets, lists and maps.
    pub fn typed(&self) -> Value {
        let decode = || {
            let parts = self.parts();
            let types: Vec<Type> = parts[2]
                .as_array()
                .into_iter()
                .flatten()
                .map(Type::from_json)
                .collect();
            self.bare().typed(&Vec::from_iter(&types))
        };
        self.decoded.typed.get_or_init(decode).clone()
    }

    /// The strings that must not be shown of it.
    pub fn secrets(&self) -> Vec<String> {
        if self.is_secret {
            self.bare().sensitive().secrets()
        } else {
            Vec::new()
        }
    }
}
