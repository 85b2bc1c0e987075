//! Text that must not be shown, and its removal from text that is.

mod mask;
mod names;

pub use mask::{Mask, Secret};
pub use names::{holds_secret, inherited_secrets, sounds_secret};
