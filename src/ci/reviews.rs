//! Carries what people have seen from the job that showed it to the job that applies it, through the shared
//! cache. A review that is lost costs another.

use super::repository::Repository;
use crate::analysis::LoadedProject;
use crate::base::{Context, Diagnostic, Result};
use crate::cache::Kept;
use crate::change::Review;
use crate::files::{Digest, Key};
use crate::report::Document;
use crate::select::Base;

const VERSION: u32 = 1;
const SPENT: &str = "spent review";

/// So many merges back a stage looks.
pub const MOST_MERGES: usize = 100;

/// What people have seen.
#[derive(Default)]
pub struct Seen {
    pub review: Review,
    pub past: Base,
    /// The names of the reports that it comes from.
    reports: Vec<String>,
}

fn name_of(json: &[u8]) -> String {
    Digest::of(json).short()
}

pub struct Reviews<'a> {
    loaded: &'a LoadedProject<'a>,
    repository: &'a Repository<'a>,
    kept: Kept,
}

impl<'a> Reviews<'a> {
    pub fn open(
        loaded: &'a LoadedProject<'a>,
        repository: &'a Repository<'a>,
    ) -> Result<Reviews<'a>> {
        let kept = loaded.cache.kept().filter(|it| it.is_writable).ok_or_else(|| {
            Diagnostic::new("a pipeline needs a shared cache that it may write: reviews, and what a failed run owes, go through it")
                .hint("set TFGRAPH_CACHE_URL and TFGRAPH_CACHE_KEY for all jobs")
        })?;
        Ok(Reviews {
            loaded,
            repository,
            kept,
        })
    }

    /// A merge has the files of the commit that was reviewed, or else makes the same change to them. Neither
    /// depends on how it was merged.
    fn keys(&self, before: Option<&str>, commit: &str) -> Result<Vec<Key>> {
        let changes = before
            .map(|before| self.repository.changes(before, commit))
            .transpose()?;
        // A commit that changes nothing has the files of the one before, and is no review of them.
        if changes.as_ref().is_some_and(String::is_empty) {
            return Ok(Vec::new());
        }
        let key = |name: String| {
            self.loaded
                .analyzer
                .hash
                .key("review", &(self.repository.project_dir(), name))
        };
        Ok([self.repository.tree_of(commit)?]
            .into_iter()
            .chain(changes)
            .map(key)
            .collect())
    }

    /// Keeps a pull request's report for its merge into `target`, without the leftovers.
    pub fn keep_of_pull_request(&self, mut document: Document, target: &str) -> Result<()> {
        let Some(commit) = document.commit.clone() else {
            return Ok(());
        };
        document.units.retain(|unit| !unit.leftover);
        let json = for_machines(document);
        for key in self.keys(Some(&self.repository.merge_base(target, &commit)?), &commit)? {
            self.loaded.cache.put(&key, VERSION, &json);
        }
        match self.loaded.cache.finish().first() {
            Some(warning) => Err(Diagnostic::new(format!(
                "the review may not be kept: {warning}"
            ))),
            None => Ok(()),
        }
    }

    /// What the pull requests have shown that were merged after `applied`. Of each unit, the last one counts.
    /// A report serves one merge: a later commit with the same files may bring back what a revert has withdrawn.
    pub fn of_merges(&self, stage: &str, applied: &str, head: &str) -> Result<Seen> {
        let mut all = Seen::default();
        for commit in self
            .repository
            .commits_between(applied, head)?
            .iter()
            .take(MOST_MERGES)
            .rev()
        {
            let keys = self.keys(self.repository.parent_of(commit).as_deref(), commit)?;
            for key in keys.iter().rev() {
                let Some(json) = self.loaded.cache.get::<String>(key, VERSION) else {
                    continue;
                };
                let name = name_of(json.as_bytes());
                if all.reports.contains(&name) || self.is_spent(stage, &name)? {
                    continue;
                }
                if let Ok((review, past)) =
                    parse(json.as_bytes()).and_then(|it| it.checked_review("the report"))
                {
                    all.review.extend(review);
                    let older = std::mem::replace(&mut all.past, past);
                    all.past.absorb(older);
                    all.reports.push(name);
                    break;
                }
            }
        }
        Ok(all)
    }

    fn is_spent(&self, stage: &str, report: &str) -> Result<bool> {
        Ok(self.kept.get(&(SPENT, self.slot(stage), report))?.is_some())
    }

    /// After a whole apply. Who has agreed to a change has not agreed to it once more, after its revert.
    pub fn spend(&self, stage: &str, seen: &Seen) -> Result<()> {
        seen.reports
            .iter()
            .try_for_each(|report| self.kept.put(&(SPENT, self.slot(stage), report), b"spent"))
    }

    fn slot(&self, stage: &str) -> [String; 3] {
        [
            "second review".into(),
            self.repository.project_dir().to_string(),
            stage.into(),
        ]
    }

    /// Keeps what a stage shows for approval, in place of its last such report. Gives the word that approves it.
    pub fn keep_for_approval(&self, stage: &str, document: Document) -> Result<String> {
        let json = for_machines(document);
        self.kept.put(&self.slot(stage), json.as_bytes())?;
        Ok(name_of(json.as_bytes()))
    }

    pub fn approved(&self, stage: &str, word: &str, head: &str) -> Result<Seen> {
        let again = format!("run `tfgraph ci apply {stage}` again, and approve what that shows");
        let json = self
            .kept
            .get(&self.slot(stage))?
            .filter(|json| name_of(json) == word);
        let json = json.ok_or_else(|| {
            Diagnostic::new(format!(
                "`{word}` is not the report that the stage `{stage}` has shown last"
            ))
            .hint(&again)
        })?;
        if self.is_spent(stage, word)? {
            return Err(
                Diagnostic::new(format!("the report `{word}` has been applied already"))
                    .hint(again),
            );
        }
        let document = parse(&json)?;
        if document.commit.as_deref() != Some(head) {
            return Err(
                Diagnostic::new(format!("the report `{word}` is of another commit")).hint(again),
            );
        }
        let (review, past) = document.checked_review("the report")?;
        Ok(Seen {
            review,
            past,
            reports: vec![word.to_owned()],
        })
    }
}

/// Without the texts, which no apply reads.
fn for_machines(mut document: Document) -> String {
    for unit in &mut document.units {
        unit.plan = None;
        unit.policies.clear();
    }
    serde_json::to_string(&document).unwrap_or_default()
}

fn parse(json: &[u8]) -> Result<Document> {
    serde_json::from_slice(json).context(|| "the kept report cannot be read")
}
