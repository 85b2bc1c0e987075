//! The one gate to a state, and all that writes one: an apply, a move, a migration, and a user's own
//! engine command.
//!
//! `evidence` reads what is true now, `guards` are pure functions of that, and the [`Gate`] turns their
//! silence and someone's consent into a permit. The engine writes nothing without one.

mod bookkeeper;
mod consent;
mod evidence;
mod foresight;
mod gate;
mod guards;
mod moves;
mod pending_hooks;
mod review;
mod selection;
mod writes;

pub use bookkeeper::Bookkeeper;
pub use consent::Consent;
pub use consent::Proposal;
pub use consent::Supervisor;
pub use evidence::inspector::Inspector;
pub use evidence::of_state::Purpose;
pub use gate::Gate;
pub use gate::StateChange;
pub use guards::on_removal::check_removal;
pub use moves::group::Moved;
pub use moves::group::MovedUnits;
pub use moves::group::preview_moves;
pub use pending_hooks::catch_up_on_hooks;
pub use review::Identity;
pub use review::Review;
pub use review::Reviewed;
pub use review::check_review;
pub use review::check_status;
pub use review::compare_before_hooks;
pub use review::compare_moves;
pub use review::compare_plan;
pub use writes::apply::apply_plan;
pub use writes::apply::create_workspace;
pub use writes::command::run_engine_command;
pub use writes::migrate::Migration;
pub use writes::migrate::migrate_state;
pub use writes::moving::BACKUPS;
pub use writes::moving::move_all;
