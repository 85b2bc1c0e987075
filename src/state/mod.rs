//! Where a backend keeps a state, and what is in it. Nothing here writes state or starts an engine.

mod access;
mod address;
mod backend;
mod backend_dir;
mod clusters;
mod content;
mod document;
mod download;
mod early;
mod editing;
mod instances;
mod kind;
mod locate;
mod location;
mod nesting;
mod object;
mod postgres;
mod reader;
mod reference;
mod request;
mod secrets;
mod states;
mod understood;
mod upkeep;

pub use access::{Access, StateOwners, Variables};
pub use address::{Address, Located};
pub use backend::Backend;
pub use document::{Output, State, Status};
pub use early::EarlyStates;
pub use editing::EditedState;
pub use instances::Pattern;
pub use kind::BackendKind;
pub use location::StateLocation;
pub use object::{NewNames, block_of, is_within, without_keys};
pub use reader::Reader;
pub use reference::StateRef;
pub use states::{SeenState, States};
pub use understood::understood_settings;

/// Looks a variable up in a unit's environment.
type Env<'a> = &'a dyn Fn(&str) -> Option<String>;
