//! What an engine prints beside its errors: a plan's text, its verdict, and a state that it could
//! not save.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::failure::{ErrorText, Severity};
use crate::base::Diagnostic;

/// A plan as the engine printed it.
#[derive(Clone, Debug)]
pub struct PrintedPlan {
    /// Only `false` where both the exit status and the text say so: wrappers hide the status.
    pub may_have_changes: bool,
    /// The exit status says that there are changes.
    pub has_changes: bool,
    pub text: String,
    pub warnings: Vec<Diagnostic>,
}

impl PrintedPlan {
    pub(super) fn read(printed: &str, exited_with_changes: bool) -> PrintedPlan {
        let text = plan_text(printed);
        let says_none = text.lines().any(|line| line.starts_with("No changes."));
        let mut warnings = ErrorText::of(Severity::Warning);
        for line in printed.lines() {
            warnings.line(line);
        }
        PrintedPlan {
            may_have_changes: exited_with_changes || !says_none,
            has_changes: exited_with_changes,
            warnings: warnings.finish().0,
            text,
        }
    }
}

/// Drops the progress lines, and the footer about the plan file.
fn plan_text(printed: &str) -> String {
    const PROGRESS: [&str; 12] = [
        ": Refreshing state...",
        ": Reading...",
        ": Still ",
        ": Read complete after",
        ": Preparing import...",
        ": Opening...",
        ": Opening complete after",
        ": Closing...",
        ": Closing complete after",
        ": Open complete after",
        ": Close complete after",
        " state lock. This may take",
    ];
    let is_progress =
        |line: &str| !line.starts_with(' ') && PROGRESS.iter().any(|mark| line.contains(mark));
    let lines: Vec<&str> = printed
        .lines()
        .take_while(|line| !line.starts_with("Saved the plan to:"))
        .filter(|line| !is_progress(line))
        .collect();
    let text = lines.join("\n");
    let text = text.trim_end_matches(['─', '\n', ' ']);
    format!("{}\n", text.trim_start_matches('\n'))
}

/// The state that an engine prints when neither the backend nor a file takes it. Terraform indents
/// it, and OpenTofu puts it on one line.
pub(super) fn dumped_state(stderr: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Header {
        #[serde(rename = "lineage")]
        _lineage: IgnoredAny,
    }
    let starts_line = |at: usize| at == 0 || stderr[at - 1] == b'\n';
    let mut openings = (0..stderr.len()).filter(|&at| stderr[at] == b'{' && starts_line(at));
    openings.find_map(|at| {
        let mut values = serde_json::Deserializer::from_slice(&stderr[at..]).into_iter();
        let document: &RawValue = values.next()?.ok()?;
        serde_json::from_str::<Header>(document.get()).ok()?;
        Some(document.get().as_bytes().to_vec())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dumped_state_is_found_in_either_layout() {
        for state in [
            "{\n  \"version\": 4,\n  \"lineage\": \"x\"\n}",
            "{\"lineage\":\"x\"}",
        ] {
            let stderr = format!("Error: a\n{{\"other\":1}}\n{{ broken\n{state}\n\nError: b\n");
            assert_eq!(dumped_state(stderr.as_bytes()).unwrap(), state.as_bytes());
        }
        assert_eq!(dumped_state(b"Error: a\n{\"other\":1}\n"), None);
    }

    #[test]
    fn only_the_text_and_the_status_together_mean_no_changes() {
        let none = "\nNo changes. Your infrastructure matches the configuration.\n";
        assert!(!PrintedPlan::read(none, false).may_have_changes);
        assert!(PrintedPlan::read(none, true).may_have_changes);
        assert!(PrintedPlan::read("  + input = \"No changes.\"\n", false).may_have_changes);
        assert!(PrintedPlan::read("", false).may_have_changes);
    }
}
