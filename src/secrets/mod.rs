//! Text that must not be shown, and its removal from text that is.

mod mask;

pub use mask::{Mask, Secret, sounds_secret};
