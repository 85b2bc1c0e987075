//! Whom the steps tell what they are doing.

use crate::process::Cancel;
use crate::secrets::Secret;

/// Called from many threads.
pub trait Narrator: Sync {
    /// A node has reached `init`, `plan`, `apply` or the like.
    fn step(&self, _id: &str, _step: &str) {}

    /// The engine starts on a unit's plan; `cancel` stops that unit alone.
    fn planning(&self, _id: &str, _cancel: &Cancel) {}

    /// A line from an apply, a task or a hook.
    fn line(&self, _id: &str, _text: &str) {}

    /// How a node's renders differ from its last build's, masked.
    fn rendered(&self, _id: &str, _diff: &dyn Fn() -> String) {}

    /// A new state that no disk would take. It must be shown, secrets and all, or it is lost.
    fn last_copy(&self, _id: &str, _state: &Secret) {}
}
