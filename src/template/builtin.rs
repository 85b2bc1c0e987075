//! minijinja's filters as it ships them.

use std::sync::LazyLock;

use minijinja::{Environment, Error, UndefinedBehavior, Value as Jinja};

use super::run::MOST_STEPS;

/// Calls minijinja's filter of a name that a template has another one for.
pub fn builtin(name: &str, args: &[Jinja]) -> Result<Jinja, Error> {
    static UNCHANGED: LazyLock<Environment<'static>> = LazyLock::new(|| {
        let mut env = Environment::new();
        env.set_undefined_behavior(UndefinedBehavior::Strict);
        env.set_fuel(Some(MOST_STEPS));
        env
    });
    UNCHANGED.empty_state().apply_filter(name, args)
}
