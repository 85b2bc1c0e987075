//! HCL as the engines read it: syntax, values, evaluation, functions, modules and variables. It
//! knows nothing of Buildfiles or units, and starts no engine.

mod config;
mod deployment;
mod eval;
mod finding;
mod functions;
pub mod limits;
mod speculation;
mod syntax;
#[cfg(test)]
mod tests;
mod value;

pub use config::{
    Assignment, Binding, Call, Flavor, Given, LOCK_FILE, Module, VERSION_FILES, Variable,
    assignments_in, bind_variables, is_config_file, is_local_source, meets_constraint,
    parse_variable_flag, read_variable_file,
};
pub use deployment::{
    CallSite, Context, Deployment, Instance, Read, Refusal, RemoteState, Resource, SecretPlaces,
    Settings, Surroundings, Survey, Target, computed_sources,
};
pub use eval::{Notice, Scope};
pub use finding::Finding;
pub use functions::{any_file, call_function, function_names, locate};
pub use speculation::{Speculated, Speculation};
pub use syntax::{Attribute, Block, Body, Expr, File, Parser};
pub use value::{Field, Number, Type, Value, escape_hcl};
