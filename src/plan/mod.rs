//! Looks at a unit, and works out its plan. It writes no state, and does not know the command.
//!
//! Each step is a type that only the step before can make.
//!
//! | Type | Holds | In |
//! |---|---|---|
//! | [`Analyzed`] | its inputs, with its upstreams' values | `values` |
//! | [`Observed`] | its engine and its state; so its key, and a hit or a miss | `look` |
//! | [`Locked`] | its lock, and all of the above as read under that | `work` |
//! | [`Prepared`] | a directory after `init` | `work` |
//! | [`Planned`] | a plan from the engine, and its effects | `work` |

mod credentials;
mod history;
mod hooks;
mod launcher;
mod look;
mod narrator;
mod shown;
mod stop;
mod unit;
mod values;
mod work;

pub use history::HISTORY_FILE;
pub use history::History;
pub use hooks::Hooks;
pub use hooks::Occasion;
pub use launcher::Launcher;
pub use look::decide::Cause;
pub use look::decide::Decision;
pub use look::decide::Demand;
pub use look::decide::PlanUse;
pub use look::key::PlanKey;
pub use look::observed::Lookout;
pub use look::observed::Observed;
pub use look::observed::OwnState;
pub use look::observed::states_to_ask_early;
pub use look::plans::Lookup;
pub use look::plans::Plans;
pub use look::policies::pass_policies;
pub use narrator::Narrator;
pub use shown::effects::Effects;
pub use shown::output_value::OutputValue;
pub use shown::plan::BODY_VERSION;
pub use shown::plan::Change;
pub use shown::plan::Counts;
pub use shown::plan::Plan;
pub use shown::plan::body_key;
pub use shown::plan::cached_body;
pub use shown::shape::Comparer;
pub use shown::shape::Digester;
pub use stop::Reached;
pub use stop::Stop;
pub use unit::Goal;
pub use unit::Unit;
pub use unit::UnitLock;
pub use unit::WAITING_FOR_ENGINE;
pub use unit::unit_dirs;
pub use unit::unit_lock_name;
pub use values::analyzed::Analyzed;
pub use values::analyzed::state_name;
pub use values::binder::Binder;
pub use values::evaluation::Evaluation;
pub use values::known_outputs::KnownOutputs;
pub use values::known_outputs::state_not_found;
pub use values::known_outputs::state_not_read;
pub use values::obstacle::Readiness;
pub use values::outputs::Applied;
pub use values::outputs::OutputSource;
pub use values::outputs::UnitOutputs;
pub use values::reach::Reach;
pub use values::state_refs::StateRefs;
pub use work::calls::format_in_place;
pub use work::contents::write_mirror;
pub use work::leftovers::rescue_from_mirrors;
pub use work::leftovers::rescue_leftovers;
pub use work::leftovers::rescue_leftovers_if_idle;
pub use work::locked::Locked;
pub use work::locked::StateNeed;
pub use work::mirror::Item;
pub use work::mirror::Mirror;
pub use work::planned::Depth;
pub use work::planned::Planned;
pub use work::planned::verify_cached;
pub use work::prepared::Prepared;
pub use work::quick::Basis;
pub use work::review_context::ReviewContext;
pub use work::working_dir::Setup;
