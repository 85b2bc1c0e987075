//! Stands between an engine and its providers for one call, through `TF_REATTACH_PROVIDERS`. The engine
//! then hashes no package, makes no TLS handshake, and gets a stored schema of only the types in use. It
//! knows nothing of units.

mod grpc;
mod launch;
mod package;
mod provider;
mod relay;
mod schema;
mod schemas;
mod session;

pub use launch::Launch;
pub use package::Package;
pub use schemas::{Schemas, SharedSchemas};
pub use session::{Request, Session, VARIABLE, without_providers};
