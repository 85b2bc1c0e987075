//! Text that must not be shown, and its removal from text that is.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use parking_lot::RwLock;

use crate::base::Diagnostic;

/// A string with no `Display` and no `Serialize`, so that it cannot reach a report by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Secret {
        Secret(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Secret {
        Secret(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Mask::TEXT)
    }
}

/// The secrets met so far. It is for free text: names and addresses are data, and stay whole.
#[derive(Default)]
pub struct Mask(RwLock<Spellings>);

#[derive(Clone, Default)]
struct Spellings {
    all: BTreeSet<String>,
    /// Finds them all in one pass. It is built on first use, and anew after an addition.
    searcher: Arc<OnceLock<Option<AhoCorasick>>>,
}

impl Clone for Mask {
    fn clone(&self) -> Mask {
        Mask(RwLock::new(self.0.read().clone()))
    }
}

impl Mask {
    pub const TEXT: &str = "(sensitive)";
    /// A shorter string is all over any text, and its masking would give it away.
    const SHORTEST: usize = 4;
    /// A shorter one may be a common word in its other case.
    const SHORTEST_IN_ANY_CASE: usize = 10;

    /// Adds a secret as it is, line by line, in either case, in a URL, in base64, and as the engines, Python and shells spell it inside quotes.
    pub fn add(&self, secret: &str) {
        if secret.len() < Self::SHORTEST {
            return;
        }
        let json = serde_json::Value::from(secret).to_string();
        let quoted = &json[1..json.len() - 1];
        let in_go_json = quoted
            .replace('<', "\\u003c")
            .replace('>', "\\u003e")
            .replace('&', "\\u0026");
        let in_hcl = quoted.replace("${", "$${").replace("%{", "%%{");
        let in_ascii_json = ascii_only(quoted);
        let in_shell = secret.replace('\'', "'\\''");
        let in_python = secret.replace('\\', "\\\\").replace('\'', "\\'");
        let in_base64 = BASE64_STANDARD_NO_PAD.encode(secret);
        let in_query = crate::base::percent_encoded(secret);
        let in_form = in_query.replace("%20", "+");
        let inside = [0, 1, 2].map(|offset| inside_base64(secret, offset));
        let whole = [
            secret,
            quoted,
            &in_go_json,
            &in_hcl,
            &in_ascii_json,
            &in_shell,
            &in_python,
            &in_base64,
            &in_query,
            &in_form,
        ];
        let whole = whole
            .into_iter()
            .chain(inside.iter().flatten().map(String::as_str));
        let lines = secret.lines().map(str::trim);
        let cases = (secret.len() >= Self::SHORTEST_IN_ANY_CASE)
            .then(|| [secret.to_uppercase(), secret.to_lowercase()]);
        let spellings = whole
            .chain(lines)
            .chain(cases.iter().flatten().map(String::as_str));
        self.extend(spellings.filter(|spelling| spelling.len() >= Self::SHORTEST));
    }

    pub fn add_all<S: AsRef<str>>(&self, secrets: impl IntoIterator<Item = S>) {
        for secret in secrets {
            self.add(secret.as_ref());
        }
    }

    pub fn absorb(&self, other: &Mask) {
        self.extend(other.0.read().all.iter().map(String::as_str));
    }

    fn extend<'s>(&self, spellings: impl Iterator<Item = &'s str>) {
        let mut known = self.0.write();
        let before = known.all.len();
        known.all.extend(spellings.map(str::to_owned));
        if known.all.len() > before {
            known.searcher = Arc::default();
        }
    }

    /// The byte ranges of the secrets in `text`, in order and merged where they overlap.
    fn find(&self, text: &str) -> Vec<(usize, usize)> {
        let known = self.0.read();
        if known.all.is_empty() {
            return Vec::new();
        }
        let build = || {
            let mut builder = AhoCorasick::builder();
            builder.kind(Some(AhoCorasickKind::NoncontiguousNFA));
            builder.build(&known.all).ok()
        };
        let Some(searcher) = known.searcher.get_or_init(build) else {
            // There are too many to search for, so any text may be one.
            return vec![(0, text.len())];
        };
        let mut ranges: Vec<(usize, usize)> = Vec::new();
        // Matches come in the order of their ends.
        for found in searcher.find_overlapping_iter(text) {
            let mut start = found.start();
            while let Some((earlier, _)) = ranges.pop_if(|(_, end)| *end > start) {
                start = start.min(earlier);
            }
            ranges.push((start, found.end()));
        }
        ranges
    }

    pub fn finds(&self, text: &str) -> bool {
        !self.find(text).is_empty()
    }

    pub fn text(&self, text: &str) -> String {
        let mut masked = String::with_capacity(text.len());
        let mut done = 0;
        for (start, end) in self.find(text) {
            masked.push_str(&text[done..start]);
            masked.push_str(Self::TEXT);
            done = end;
        }
        masked + &text[done..]
    }

    pub fn diagnostic(&self, mut diagnostic: Diagnostic) -> Diagnostic {
        diagnostic.message = self.text(&diagnostic.message);
        diagnostic.detail = diagnostic.detail.as_deref().map(|text| self.text(text));
        diagnostic.hint = diagnostic.hint.as_deref().map(|text| self.text(text));
        diagnostic
    }
}

fn ascii_only(json: &str) -> String {
    let spell = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(spell).collect()
}

/// The letters that only the secret gives in the base64 of a longer text, if its first whole group of
/// three bytes starts after `offset` of its own. `None` if so few could be chance.
fn inside_base64(secret: &str, offset: usize) -> Option<String> {
    let (groups, _) = secret.as_bytes().get(offset..)?.as_chunks::<3>();
    (groups.len() >= 2).then(|| BASE64_STANDARD_NO_PAD.encode(groups.as_flattened()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_quoted_and_multi_line_secrets_vanish() {
        let mask = Mask::default();
        mask.add_all([
            "abcdef",
            "defghi",
            "say \"hi\"",
            "first line\nsecond line",
            "no",
        ]);
        assert_eq!(mask.text("x abcdefghi y"), "x (sensitive) y");
        assert_eq!(mask.text(r#"v = "say \"hi\"""#), r#"v = "(sensitive)""#);
        assert_eq!(mask.text("  + second line, no"), "  + (sensitive), no");
    }

    #[test]
    fn a_secret_is_found_as_scripts_quote_it() {
        let mask = Mask::default();
        mask.add("it's §ecret");
        for spelling in [r"it's \u00a7ecret", r"it'\''s §ecret", r"it\'s §ecret"] {
            assert_eq!(mask.text(spelling), Mask::TEXT);
        }
    }

    #[test]
    fn a_secret_added_after_a_search_is_found_with_those_inside_it() {
        let mask = Mask::default();
        mask.add_all(["left", "right"]);
        assert_eq!(mask.text("<left right>"), "<(sensitive) (sensitive)>");
        mask.add("<left right>");
        assert_eq!(mask.text("<left right>"), "(sensitive)");
        assert_eq!(mask.text("cmlnaHQ="), "(sensitive)=");
    }
}
