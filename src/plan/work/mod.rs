//! The work on a unit that its look has left: under its lock, a directory is prepared and the engine
//! plans in it.

pub mod calls;
pub mod contents;
pub mod delivery;
pub mod engine_variables;
mod hooked;
pub mod hosted;
pub mod implied;
pub mod leftovers;
pub mod locked;
pub mod mirror;
pub mod places;
pub mod planned;
pub mod prepared;
pub mod quick;
pub mod reading;
pub mod review_context;
pub mod test_files;
mod test_values;
pub mod testing;
pub mod working_dir;
