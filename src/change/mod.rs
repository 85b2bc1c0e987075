//! The one gate to a state, and all that writes one: an apply, a move, a migration, and a user's own
//! engine command.
//!
//! `evidence` reads what is true now, `guards` are pure functions of that, and the [`Gate`] turns their
//! silence and someone's consent into a permit. The engine writes nothing without one.

mod bookkeeper;
mod causes;
mod consent;
mod evidence;
mod foresight;
mod forgetting;
mod gate;
mod guards;
mod moves;
mod pending_hooks;
mod review;
mod selection;
mod writes;

pub use bookkeeper::Bookkeeper;
pub use causes::Causes;
pub use consent::{Consent, Proposal, Supervisor};
pub use evidence::inspector::Inspector;
pub use evidence::of_state::Purpose;
pub use forgetting::forget;
pub use gate::{Gate, StateChange};
pub use guards::hints::moved_block;
pub use guards::on_removal::check_removal;
pub use moves::group::{Moved, MovedUnits, preview_moves};
pub use pending_hooks::{catch_up_on_hooks, pending_hooks};
pub use review::{
    Identity, Review, Reviewed, await_review, check_review, compare_before_hooks, compare_moves,
    compare_plan, has_other_code, pending_in,
};
pub use writes::apply::{apply_plan, apply_upkeep, create_workspace};
pub use writes::command::run_engine_command;
pub use writes::migrate::{Migration, migrate_state};
pub use writes::moving::{BACKUPS, move_all};
