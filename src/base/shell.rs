//! Words in a command that a person may paste.

use std::borrow::Cow;

pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_alphanumeric() || "@/._-:+,".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    shlex::try_quote(text).unwrap_or(text.into())
}
