//! The walk over one unit: its view of the files, its variables, its code and its backend.

mod aws_profile;
mod backend;
mod by_hand;
mod confinement;
mod declarations;
mod declared;
mod encrypted;
mod late;
mod mounts;
mod names;
mod reader;
mod rendering;
mod root;
mod states;
mod variables;
mod view;
mod walk;
mod written;

pub use confinement::{check_links, check_paths, check_unedited};
pub use declared::{declared, is_secret_by_name, output_types};
pub use encrypted::Encrypted;
pub use late::evaluate;
pub use names::{is_engine_file, is_test_or_prose};
pub use reader::Reader;
pub use states::States;
pub use variables::{Origin, preset_environment};
pub use view::{Source, View};
pub use walk::Walk;
pub use written::Copies;
