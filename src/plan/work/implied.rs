//! By hand, `TF_CLI_ARGS_apply` and `TF_CLI_ARGS_destroy` shape the plan that those commands make.
//! tfgraph makes its plans with `plan`, which would leave a `-target` or a `-var` there out in silence.

use crate::base::{Diagnostic, Result};
use crate::engine::EngineCommand;
use crate::plan::unit::Unit;

/// `verb` is `apply` or `destroy`. `passed` are flags that its plan is known to get.
pub fn refuse_lost_arguments(unit: &Unit, verb: &str, passed: &[String]) -> Result<()> {
    let settings = &unit.spec.settings;
    let flags_in = |name: &str| {
        let text = settings
            .getenv(name)
            .map(str::to_owned)
            .or_else(|| std::env::var(name).ok());
        let words = text.and_then(|text| shlex::split(&text));
        EngineCommand::new(&words.unwrap_or_default()).shaping_flags()
    };
    let name = format!("TF_CLI_ARGS_{verb}");
    let of_settings = EngineCommand::new(&settings.plan_args).shaping_flags();
    let known = [
        flags_in("TF_CLI_ARGS_plan"),
        flags_in("TF_CLI_ARGS"),
        of_settings,
        unit.goal.arguments(),
        passed.to_vec(),
    ]
    .concat();
    let Some(lost) = flags_in(&name)
        .into_iter()
        .find(|flag| !known.contains(flag))
    else {
        return Ok(());
    };
    // Its value may be a secret.
    let flag = lost.split('=').next().unwrap_or_default();
    Err(Diagnostic::new(format!("{name} has a `{flag}`, which the plan would not get"))
        .hint("put it into TF_CLI_ARGS_plan too, or give it on the command line in place of that variable"))
}
