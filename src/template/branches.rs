//! Finds the reads that a render would make with values that it does not have yet.

use std::sync::LazyLock;

use minijinja::machinery::Token;
use regex::Regex;

use super::edits::{Edit, Spanned, insertion};

/// For each open `if` and `for`: whether all its branches are taken.
#[derive(Default)]
pub struct Branches(Vec<bool>);

impl Branches {
    /// The edits that make a statement take every branch whose condition may depend on another unit. A
    /// list that holds the condition is always true.
    pub fn take_all(&mut self, keyword: &str, tag: &[Spanned]) -> Vec<Edit> {
        let word = tag[0].1.clone();
        let end_of_list = insertion(tag[tag.len() - 1].1.end, "]");
        let takes_all = self.0.last() == Some(&true);
        match keyword {
            "if" if may_be_unknown(&tag[1..]) => {
                self.0.push(true);
                return vec![(word, "if [".into()), end_of_list];
            }
            "elif" if takes_all || may_be_unknown(&tag[1..]) => {
                self.0.pop();
                self.0.push(true);
                return vec![(word, "endif %}{% if [".into()), end_of_list];
            }
            "else" if takes_all => return vec![(word, "endif %}{% if true".into())],
            "if" | "for" => self.0.push(false),
            "endif" | "endfor" => _ = self.0.pop(),
            _ => {}
        }
        Vec::new()
    }
}

/// Whether a condition uses a name beyond those that the Buildfile settles.
fn may_be_unknown(condition: &[Spanned]) -> bool {
    const SETTLED: [&str; 15] = [
        "env",
        "self",
        "local",
        "getenv",
        "expansion",
        "and",
        "or",
        "not",
        "in",
        "is",
        "if",
        "else",
        "true",
        "false",
        "none",
    ];
    condition.iter().enumerate().any(|(index, (token, _))| {
        let before = index.checked_sub(1).map(|index| &condition[index].0);
        let is_name = !matches!(before, Some(Token::Dot | Token::Pipe | Token::Ident("is")));
        is_name && matches!(token, Token::Ident(name) if !SETTLED.contains(name))
    })
}

/// Each `output("…")` and `resources("…", "…")` with literal arguments, as the text of a call.
pub fn literal_reads(source: &str) -> Vec<String> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\b(output|resources|instances)\((\s*("[^"]*"|'[^']*')\s*,?)+\s*\)"#)
            .expect("valid")
    });
    CALL.find_iter(source)
        .map(|call| call.as_str().to_owned())
        .collect()
}
