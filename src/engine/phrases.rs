//! What the engines mean by the words of their errors. No other file reads those words.

use crate::base::Diagnostic;

/// Why a call failed, as far as anything is decided by that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// A provider or module is missing, or the data directory is damaged.
    NeedsInit,
    /// The lock file's version of a provider does not meet a constraint.
    LockedVersion,
    /// A provider's package does not match the lock file.
    WrongChecksum,
    MissingFile,
    /// The backend refused a new state.
    StateNotSaved,
}

/// Whether the engine has found this in the code, whatever serves its providers.
pub fn is_codes_own(error: &Diagnostic) -> bool {
    const STARTS: [&str; 9] = [
        "Reference to undeclared",
        "Unsupported argument",
        "Unsupported attribute",
        "Unsupported block type",
        "Missing required argument",
        "Invalid count argument",
        "Invalid for_each argument",
        "Invalid value for",
        "Incorrect attribute value type",
    ];
    error.place.is_some() && STARTS.iter().any(|start| error.message.starts_with(start))
}

impl Symptom {
    /// In lower case.
    fn phrases(self) -> &'static [&'static str] {
        match self {
            Symptom::NeedsInit => &[
                "terraform init",
                "tofu init",
                "required plugins are not installed",
                "inconsistent dependency lock file",
                "failed to load plugin schemas",
                "unavailable provider",
                "module not installed",
                "module manifest",
                "modules manifest",
            ],
            Symptom::LockedVersion => &["locked provider"],
            Symptom::WrongChecksum => &["checksums"],
            Symptom::MissingFile => &[
                "no such file",
                "not found",
                "can't open",
                "cannot open",
                "cannot find",
            ],
            Symptom::StateNotSaved => &["failed to persist state", "failed to save state"],
        }
    }

    pub fn shows_in(self, error: &Diagnostic) -> bool {
        mentions(error, self.phrases())
    }
}

fn mentions(error: &Diagnostic, phrases: &[&str]) -> bool {
    let detail = error.detail.as_deref().unwrap_or_default();
    let text = format!("{}\n{detail}", error.message).to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Whether these errors, from a call that has reached no resource, say that another engine is using
/// the state or its store.
pub fn say_locked(errors: &[Diagnostic]) -> bool {
    const SUMMARIES: [&str; 3] = [
        "Error acquiring the state lock",
        "Error locking",
        "failed to lock",
    ];
    /// All states on a PostgreSQL server share one lock and one sequence for their creation.
    const OF_CREATION: [&str; 4] = [
        "locked for workspace creation",
        "pg_class_relname_nsp_index",
        "pg_namespace_nspname_index",
        "pg_type_typname_nsp_index",
    ];

    let is_lock = |error: &Diagnostic| SUMMARIES.iter().any(|it| error.message.starts_with(it));
    let is_creation = errors.iter().any(|error| mentions(error, &OF_CREATION));
    let has_written = errors
        .iter()
        .any(|error| Symptom::StateNotSaved.shows_in(error));
    !has_written && (is_creation || errors.iter().all(is_lock))
}

/// OpenTofu's warning of a method that reads or writes a state in clear.
pub fn warns_of_clear_text(warning: &Diagnostic) -> bool {
    warning.message == "Unencrypted method configured"
}

/// The id in an error about a held lock.
pub fn lock_id(error: &Diagnostic) -> Option<&str> {
    let (_, info) = error.detail.as_deref()?.split_once("Lock Info:")?;
    info.split_once("ID:")?.1.split_whitespace().next()
}

/// Whether a line of stdout tells of work on a resource.
pub fn is_about_a_resource(line: &str) -> bool {
    const STEPS: [&str; 8] = [
        ": Creating...",
        ": Destroying...",
        ": Modifying...",
        ": Importing...",
        ": Preparing import...",
        ": Refreshing state...",
        ": Reading...",
        ": Opening...",
    ];
    STEPS.iter().any(|step| line.contains(step))
}

/// An error of a plan that an unknown value alone can cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NeedOfValue {
    /// A `count` or `for_each` cannot be expanded.
    Expansion,
    /// A resource with `prevent_destroy` would be replaced.
    PreventDestroy,
}

impl NeedOfValue {
    pub fn of(error: &Diagnostic) -> Option<NeedOfValue> {
        let detail = error.detail.as_deref().unwrap_or_default();
        let detail = detail.split_whitespace().collect::<Vec<_>>().join(" ");
        if detail.contains("prevent_destroy") {
            return Some(NeedOfValue::PreventDestroy);
        }
        let is_about_unknown = detail.contains("until apply") || detail.contains("after apply");
        (error.message.starts_with("Invalid ") && is_about_unknown)
            .then_some(NeedOfValue::Expansion)
    }
}

/// The count in the last line of a `test` that has passed, unless it has run none.
pub(super) fn passed_tests(printed: &str) -> Option<String> {
    let count = printed
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("Success! "))?;
    (!count.starts_with("0 ")).then(|| count.trim_end_matches('.').to_owned())
}
