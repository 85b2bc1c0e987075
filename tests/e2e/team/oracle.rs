//! Judges the ledger that the resources write: `made ID NAME` and `gone ID`. An id is one object,
//! and a name is what it stands for. It knows nothing of tfgraph, git or states.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Debug, PartialEq)]
pub enum Harm {
    Doubled(String),
    Orphaned(String),
    Destroyed(String),
}

impl fmt::Display for Harm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Harm::Doubled(name) => write!(f, "{name} exists twice"),
            Harm::Orphaned(name) => write!(f, "{name} is in no unit's state, and nothing said so"),
            Harm::Destroyed(name) => write!(f, "{name} was destroyed, and nobody had deleted it"),
        }
    }
}

/// What one run is held to.
#[derive(Default)]
pub struct Terms {
    /// The names that nobody has deleted.
    pub declared: BTreeSet<String>,
    /// Ids that the code deletes in one stack and makes anew in another.
    pub remade: BTreeSet<String>,
    /// Ids in a state of which the run cannot know.
    pub unseen: BTreeSet<String>,
    /// For an id, the words that would each name its unit or its state.
    pub places: BTreeMap<String, Vec<String>>,
}

#[derive(Default)]
pub struct Ledger {
    /// Each live object's name, by id.
    pub live: BTreeMap<String, String>,
    lines_read: usize,
}

impl Ledger {
    /// Takes the whole ledger, and judges the lines that are new.
    pub fn follow(&mut self, text: &str, terms: &Terms) -> Result<(), Harm> {
        for line in text.lines().skip(self.lines_read) {
            self.lines_read += 1;
            let words: Vec<&str> = line.split(' ').collect();
            match words[..] {
                ["made", id, name] => self.make(id, name, terms)?,
                ["gone", id] => self.destroy(id, terms)?,
                _ => panic!("the ledger has the line {line:?}"),
            }
        }
        Ok(())
    }

    fn make(&mut self, id: &str, name: &str, terms: &Terms) -> Result<(), Harm> {
        let doubles = self.live.iter().any(|(old, its_name)| {
            its_name == name && !terms.remade.contains(old) && !terms.unseen.contains(old)
        });
        if doubles {
            return Err(Harm::Doubled(name.to_owned()));
        }
        self.live.insert(id.to_owned(), name.to_owned());
        Ok(())
    }

    fn destroy(&mut self, id: &str, terms: &Terms) -> Result<(), Harm> {
        // A state that was not saved still lists what is gone, which is then destroyed again.
        let Some(name) = self.live.remove(id) else {
            return Ok(());
        };
        let was_a_copy = self.live.values().any(|other| *other == name);
        if terms.declared.contains(&name) && !terms.remade.contains(id) && !was_a_copy {
            return Err(Harm::Destroyed(name));
        }
        Ok(())
    }

    /// After a green run. `kept` has the ids in the states of the present units.
    pub fn check_orphans(
        &self,
        kept: &BTreeSet<String>,
        output: &str,
        terms: &Terms,
    ) -> Result<(), Harm> {
        for (id, name) in &self.live {
            let mut places = terms.places.get(id).into_iter().flatten();
            let was_named = places.any(|place| output.contains(place.as_str()));
            if !kept.contains(id) && !terms.unseen.contains(id) && !was_named {
                return Err(Harm::Orphaned(name.clone()));
            }
        }
        Ok(())
    }

    pub fn has_copies(&self) -> bool {
        self.live.values().collect::<BTreeSet<_>>().len() < self.live.len()
    }
}

mod tests {
    use super::*;

    fn set(words: &str) -> BTreeSet<String> {
        words.split_whitespace().map(str::to_owned).collect()
    }

    /// `db` is declared, and object 1 was in the state of `app@dev`.
    fn terms(remade: &str, unseen: &str) -> Terms {
        Terms {
            declared: set("db"),
            remade: set(remade),
            unseen: set(unseen),
            places: BTreeMap::from([("1".to_owned(), vec!["app@dev".to_owned()])]),
        }
    }

    fn db(harm: fn(String) -> Harm) -> Option<Harm> {
        Some(harm("db".to_owned()))
    }

    #[test]
    fn a_doubled_object_is_harm() {
        for (text, remade, unseen, harm) in [
            ("made 1 db\nmade 2 db", "", "", db(Harm::Doubled)),
            ("made 1 db\nmade 2 db\ngone 1", "", "", db(Harm::Doubled)),
            (
                "made 1 db\nmade 2 db\nmade 3 db",
                "1",
                "",
                db(Harm::Doubled),
            ),
            ("made 1 db\nmade 2 log", "", "", None),
            ("made 1 db\nmade 2 db", "1", "", None),
            ("made 1 db\nmade 2 db", "", "1", None),
        ] {
            let found = Ledger::default().follow(text, &terms(remade, unseen));
            assert_eq!(found.err(), harm, "{text}");
        }
    }

    #[test]
    fn a_destroyed_object_that_nobody_deleted_is_harm() {
        for (text, remade, unseen, harm) in [
            ("made 1 db\ngone 1", "", "", db(Harm::Destroyed)),
            ("made 1 db\ngone 1\nmade 2 db", "", "", db(Harm::Destroyed)),
            ("made 1 db\ngone 1", "", "1", db(Harm::Destroyed)),
            ("made 1 db\ngone 1\nmade 2 db", "1", "", None),
            ("made 1 log\ngone 1\ngone 1", "", "", None),
        ] {
            let found = Ledger::default().follow(text, &terms(remade, unseen));
            assert_eq!(found.err(), harm, "{text}");
        }
    }

    #[test]
    fn an_object_orphaned_in_silence_is_harm() {
        for (kept, output, unseen, harm) in [
            ("", "nothing to do", "", db(Harm::Orphaned)),
            ("2", "web@dev applied", "", db(Harm::Orphaned)),
            ("1", "nothing to do", "", None),
            ("", "app@dev is missing", "", None),
            ("", "nothing to do", "1", None),
        ] {
            let (mut ledger, terms) = (Ledger::default(), terms("", unseen));
            ledger.follow("made 1 db", &terms).unwrap();
            let found = ledger.check_orphans(&set(kept), output, &terms);
            assert_eq!(found.err(), harm, "{kept:?}, {output}");
        }
    }
}
