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
mod renders;
mod shown;
mod stop;
mod unit;
mod values;
mod work;

pub use credentials::secrets_in_environment;
pub use history::{HISTORY_FILE, History};
pub use hooks::{Hooks, Occasion};
pub use launcher::Launcher;
pub use look::decide::{Cause, Decision, Demand, PlanUse};
pub use look::key::PlanKey;
pub use look::named_paths::named_files;
pub use look::observed::{Lookout, Observed, OwnState, states_to_ask_early};
pub use look::plans::{Lookup, Plans};
pub use look::policies::pass_policies;
pub use narrator::Narrator;
pub use renders::Renders;
pub use shown::effects::Effects;
pub use shown::hiding::is_from_provisioner;
pub use shown::hiding::resource_of;
pub use shown::marked::{learn_made, makes_secrets};
pub use shown::output_value::OutputValue;
pub use shown::plan::{BODY_VERSION, Change, Counts, NamedPath, Plan, body_key, cached_body};
pub use shown::shape::{Comparer, Digester, plain_digest};
pub use stop::{Reached, Stop};
pub use unit::{Goal, Unit, UnitLock, WAITING_FOR_ENGINE, unit_dirs, unit_lock_name};
pub use values::analyzed::{Analyzed, state_name};
pub use values::binder::Binder;
pub use values::evaluation::Evaluation;
pub use values::known_outputs::{KnownOutputs, state_not_found, state_not_read};
pub use values::obstacle::Readiness;
pub use values::outputs::{Applied, OutputSource, UnitOutputs};
pub use values::reach::Reach;
pub use values::state_refs::StateRefs;
pub use values::upstreams::Upstreams;
pub use work::calls::format_in_place;
pub use work::contents::write_mirror;
pub use work::hosted::way_to_providers;
pub use work::implied::refuse_lost_arguments;
pub use work::leftovers::{rescue_from_mirrors, rescue_leftovers, rescue_leftovers_if_idle};
pub use work::locked::{Locked, StateNeed};
pub use work::mirror::{Inventory, Mirror};
pub use work::places::mirror_of;
pub use work::planned::{Depth, Planned, verify_cached};
pub use work::prepared::Prepared;
pub use work::quick::Basis;
pub use work::reading::{Answer, read_plan};
pub use work::review_context::{ReviewContext, file_value};
pub use work::test_files::test_files;
pub use work::testing::TestKey;
pub use work::working_dir::Setup;
