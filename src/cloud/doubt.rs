//! Why a login is left to the engine.

use std::fmt;

/// Why tfgraph cannot do by itself what an engine would. It holds no secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Doubt(String);

impl Doubt {
    pub fn new(why: impl Into<String>) -> Doubt {
        Doubt(why.into())
    }

    pub fn unfollowed(name: &str) -> Doubt {
        Doubt(format!("tfgraph does not follow `{name}`"))
    }

    pub fn invalid(name: &str) -> Doubt {
        Doubt(format!("`{name}` is not valid"))
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Doubt {}

/// A signer panics on anything else.
pub fn fits_a_header(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}
