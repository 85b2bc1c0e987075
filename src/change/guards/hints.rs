//! The blocks and commands that a refusal offers. Each works as it is printed.

use crate::base::shell_word;
use crate::lang::Value;

pub fn env_of(id: &str) -> Option<&str> {
    id.rsplit_once('@').map(|(_, env)| env)
}

pub fn stack_of(id: &str) -> &str {
    id.rsplit_once('@').map_or(id, |(stack, _)| stack)
}

/// For two units' ids. Within one env it names their stacks, and so serves every env. `rest` holds
/// further lines.
pub fn moved_block(from: &str, to: &str, rest: &str) -> String {
    let names = if env_of(from) == env_of(to) {
        [from, to].map(stack_of)
    } else {
        [from, to]
    };
    let [from, to] = names.map(|name| Value::string(name).to_hcl());
    format!("moved {{\n  from = {from}\n  to   = {to}\n{rest}}}")
}

/// `flags` are those that bring the past into any clone.
pub fn migrate_command(id: &str, flags: &str) -> String {
    format!("tfgraph migrate {}{flags}", shell_word(id))
}

pub fn lost_state_hint(id: &str, flags: &str) -> String {
    let migrate = migrate_command(id, flags);
    format!("restore that state; or, if its resources are gone, run `{migrate} --forget`")
}
