//! What the tests stand on: a scratch project, a counted engine, and servers on loopback.
//!
//! ```ignore
//! on_both_engines!(an_edit_plans_again);
//!
//! fn an_edit_plans_again(p: &mut Project) {
//!     p.write("a/main.tf", &output("1"));
//!     assert_eq!(p.planned(""), ["a"]);
//!     p.assert_no_work();
//! }
//! ```

mod azurite;
mod front;
mod gcs;
mod git_server;
mod hcl;
mod http;
mod moto;
mod postgres;
mod process;
mod project;
mod s3;
mod seeded;
mod sops;
mod tools;
mod wrapper;

pub use azurite::Azurite;
pub use front::{Front, Reply, Seen};
pub use gcs::Gcs;
pub use git_server::GitServer;
pub use hcl::{
    backend, data, encryption, farewell, module, output, provisioner, remote_state, shell_hook,
    stack, variable,
};
pub use http::HttpServer;
pub use moto::Moto;
pub use postgres::Postgres;
pub use process::{Finished, Running, free_port, wait_until};
pub use project::Project;
pub use s3::S3;
pub use seeded::{pick, seeds, steps};
pub use tools::{repository, tool};
pub use wrapper::{Call, Pause};

/// Makes two tests of each function that it names, `NAME::tofu` and `NAME::terraform`, and gives
/// each an empty [`Project`]. A function that is left out is dead code, which clippy refuses.
#[macro_export]
macro_rules! on_both_engines {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn tofu() {
                super::$name(&mut $crate::support::Project::new("tofu"));
            }

            #[test]
            fn terraform() {
                super::$name(&mut $crate::support::Project::new("terraform"));
            }
        }
    )+};
}
