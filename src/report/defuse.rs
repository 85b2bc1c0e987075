//! Breaks up what GitHub Actions' runner would take for a command.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

pub fn in_actions() -> bool {
    static INSIDE: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("GITHUB_ACTIONS").is_some_and(|it| it == "true"));
    *INSIDE
}

pub fn defuse(text: &str) -> Cow<'_, str> {
    // The runner's comparison passes over invisible characters.
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"((?:^|[\r\n])[\s\p{C}]*:)\p{C}*(:)|(#\p{C}*#)\p{C}*(\[)").expect("valid")
    });
    if in_actions() {
        COMMAND.replace_all(text, "$1$3 $2$4")
    } else {
        text.into()
    }
}

/// The same value: `#` occurs only inside strings, and no line starts with one.
pub fn defuse_json(json: String) -> String {
    if in_actions() {
        json.replace('#', "\\u0023")
    } else {
        json
    }
}
