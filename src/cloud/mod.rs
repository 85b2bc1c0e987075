//! Logs in to AWS, Google Cloud and Azure as the engines' backends would, and sends requests there.
//! It knows nothing of states or caches.
//!
//! A login is first *chosen*, from settings, variables and files. The choice is a plain value, and
//! equal values log in once. Wherever the engines might choose otherwise, there is a [`Doubt`].

pub mod aws;
pub mod azure;
mod crypto;
mod doubt;
mod environment;
pub mod google;
mod ini_file;
mod library;
mod logins;
mod network;
mod proxy;
mod settings;

pub use doubt::Doubt;
pub use environment::Environment;
pub use ini_file::Section;
pub use network::{
    Answer, NoAnswer, RUNTIME, block_on, client_options, object_url, request, send, send_patiently,
};
pub use settings::Settings;
