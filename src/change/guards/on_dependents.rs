//! Nothing is destroyed while something that lives depends on it, or may.

use super::holding::Holding;
use crate::base::{Diagnostic, ProjectPath, Result};

/// What lives, and depends on the units that are to be destroyed.
#[derive(Default)]
pub struct Dependents {
    pub readers: Vec<String>,
    /// Units whose edges are not all known.
    pub possible_readers: Vec<String>,
    pub missing_readers: Vec<MissingReader>,
    /// Directories that cannot be read, and so may hold any stack.
    pub unreadable: Vec<ProjectPath>,
}

/// A unit's resources still depend on what it read, also once its code is gone.
pub struct MissingReader {
    pub id: String,
    pub reads: String,
    /// The command that forgets it.
    pub forget: String,
    pub holding: Holding,
}

/// `start` opens the sentence that names the readers.
pub fn judge_dependents(dependents: &Dependents, start: &str) -> Result<()> {
    let Dependents {
        readers,
        possible_readers,
        missing_readers,
        unreadable,
    } = dependents;
    for MissingReader {
        id,
        reads,
        forget,
        holding,
    } in missing_readers
    {
        let holding = match holding {
            Holding::Nothing => continue,
            Holding::Resources(_) => "still has resources".to_owned(),
            Holding::Unknown(why) => format!("may still have resources ({why})"),
        };
        let message = format!("`{id}`, which was removed, depends on `{reads}` and {holding}");
        return Err(Diagnostic::new(message).hint(format!(
            "destroy it first, as `apply --since REF --destroy-removed` does; or `{forget}`"
        )));
    }
    if !readers.is_empty() {
        return Err(Diagnostic::new(format!("{start}: {}", readers.join(", ")))
            .hint("destroy them too (`destroy --dependents`), or first apply the code that no longer reads it"));
    }
    if !possible_readers.is_empty() {
        let names = possible_readers.join(", ");
        let message = format!(
            "nothing was destroyed, since tfgraph cannot tell what these depend on: {names}"
        );
        return Err(Diagnostic::new(message)
            .hint("`tfgraph list` says what is wrong with them; mend that first"));
    }
    refuse_unreadable(unreadable)
}

pub fn refuse_unreadable(dirs: &[ProjectPath]) -> Result<()> {
    if dirs.is_empty() {
        return Ok(());
    }
    let names = Vec::from_iter(dirs.iter().map(ProjectPath::as_str)).join(", ");
    let message = format!(
        "nothing was destroyed, since a stack that depends on it may lie in what cannot be read: {names}"
    );
    Err(Diagnostic::new(message).hint("make it readable, or name it in the project's `exclude`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_may_live_and_depend_stops_a_destroy() {
        let missing = |holding| {
            vec![MissingReader {
                forget: String::new(),
                id: "old".into(),
                reads: "net".into(),
                holding,
            }]
        };
        for (word, expected) in [
            ("none", None),
            ("missing-empty", None),
            (
                "missing-live",
                Some("`old`, which was removed, depends on `net` and still has"),
            ),
            ("missing-unknown", Some("may still have resources (403)")),
            ("reader", Some("these: app")),
            ("possible", Some("cannot tell what these depend on: app")),
            ("unreadable", Some("cannot be read: billing")),
        ] {
            let mut dependents = Dependents::default();
            match word {
                "missing-empty" => dependents.missing_readers = missing(Holding::Nothing),
                "missing-live" => dependents.missing_readers = missing(Holding::Resources(1)),
                "missing-unknown" => {
                    dependents.missing_readers = missing(Holding::Unknown("403".into()))
                }
                "reader" => dependents.readers.push("app".into()),
                "possible" => dependents.possible_readers.push("app".into()),
                "unreadable" => dependents.unreadable.push(ProjectPath::new("billing")),
                _ => {}
            }
            match (judge_dependents(&dependents, "these"), expected) {
                (Ok(()), None) => {}
                (Err(refusal), Some(text)) if refusal.message.contains(text) => {}
                (result, _) => panic!("{word}: {result:?}"),
            }
        }
    }
}
