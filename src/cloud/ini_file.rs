//! The INI files in which clouds' tools keep their profiles.

use ini::{Ini, ParseOption};

pub struct Section {
    /// What stands between the brackets.
    pub header: String,
    /// In the file's order, with their names in lower case. Nested settings are among them.
    pub settings: Vec<(String, String)>,
}

impl Section {
    /// The sections of a file, or `None` if it cannot be parsed.
    pub fn all_in(text: &str) -> Option<Vec<Section>> {
        let plain = ParseOption {
            enabled_quote: false,
            enabled_escape: false,
            ..ParseOption::default()
        };
        let file = Ini::load_from_str_opt(&without_comments(text), plain).ok()?;
        let mut sections = Vec::new();
        for (header, properties) in &file {
            let mut settings = Vec::new();
            for (name, value) in properties {
                // The library joins a line that sets nothing to the next name.
                if name.contains('\n') {
                    return None;
                }
                settings.push((name.to_lowercase(), value.to_owned()));
            }
            match header {
                // So it does with a header that is not closed.
                Some(header) if header.contains('\n') => return None,
                Some(header) => sections.push(Section {
                    header: header.to_owned(),
                    settings,
                }),
                None => {}
            }
        }
        Some(sections)
    }

    /// Whether the header is `[name]`, or has a kind first, as `[profile name]` has.
    pub fn is_named(&self, name: &str) -> bool {
        let after_kind = self.header.split_once(' ').map(|(_, rest)| rest);
        self.header == name || after_kind.is_some_and(|rest| rest.trim().trim_matches('"') == name)
    }
}

/// The tools allow a comment that is indented or follows a header. The library does not.
fn without_comments(text: &str) -> String {
    let mut kept = String::new();
    for line in text.lines().map(str::trim) {
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        match line.find(']') {
            Some(end) if line.starts_with('[') => kept.push_str(&line[..=end]),
            _ => kept.push_str(line),
        }
        // After a space, a final backslash does not continue the line.
        kept.push_str(" \n");
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_backslashes_hide_no_setting() {
        let text =
            "[profile a] # mine\r\n  # note\n  Region = x\npath = C:\\\ns3 =\n  url = h://y\n";
        let sections = Section::all_in(text).unwrap();
        let expected = [
            ("region", "x"),
            ("path", "C:\\"),
            ("s3", ""),
            ("url", "h://y"),
        ];
        assert!(sections.len() == 1 && sections[0].is_named("a"));
        assert_eq!(
            sections[0].settings,
            expected.map(|(name, value)| (name.to_owned(), value.to_owned()))
        );
    }

    #[test]
    fn a_stray_line_is_not_parsed() {
        for text in [
            "[a]\nstray\nregion = x",
            "[a\nregion = x\n[b]",
            "[a]\nstray",
        ] {
            assert!(Section::all_in(text).is_none(), "{text}");
        }
    }
}
