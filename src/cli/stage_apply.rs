//! `ci apply`: one stage after a merge. It applies what people have seen, and shows them the rest.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::exit::{CHANGES, Exit, SUCCESS};
use super::frame::{Outputs, Ran, status};
use super::session::{Globals, Selectors, Session};
use super::stages::{Remote, request_of_stage};
use crate::analysis::Graph;
use crate::base::{Context, Diagnostic, Result};
use crate::change::{Consent, Review, pending_in};
use crate::ci::{
    MOST_MERGES, Progress, Repository, Reviews, Seen, Service, Standing, check_states_outlive_job,
    stages_of_job,
};
use crate::past::Record;
use crate::report::{Document, err, some_of};
use crate::run::{Builder, Mode, Options, Verdict};
use crate::select::{Base, Request, select_since};

#[derive(Args)]
pub struct StageApply {
    stage: String,
    /// Apply the report that an earlier run of this stage has shown, by the word that it printed
    #[arg(long, value_name = "WORD")]
    approved: Option<String>,
    /// Plan every unit of the stage, and not only those that the merges affect
    #[arg(long)]
    all: bool,
    /// As for `apply`; for a run by hand, since no pipeline passes it
    #[arg(long)]
    allow_destroy: bool,
    /// Tell the next job of github or gitlab whether a report waits for approval, and exit with 0 if one does
    #[arg(long, value_name = "SERVICE=FILE", value_parser = next_job)]
    next: Option<(Service, PathBuf)>,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    outputs: Outputs,
}

fn next_job(text: &str) -> Result<(Service, PathBuf), String> {
    let (service, file) = text
        .split_once('=')
        .ok_or("write github=FILE or gitlab=FILE")?;
    Ok((Service::from_str(service, false)?, file.into()))
}

/// How a stage's job ends. A failure is in its report.
enum End {
    Applied(Box<Ran>),
    Failed(Box<Ran>),
    /// The word approves the report.
    Waits(Box<Ran>, String),
    /// This stage or the one before has gone on to that later commit.
    Overtaken(String),
}

/// Why a stage's plans may need approval.
#[derive(Clone, Copy)]
enum SecondReview {
    FirstRun,
    Unsettled,
    NotShown,
}

/// A stage that may go ahead.
struct Attempt<'a> {
    command: &'a StageApply,
    globals: &'a Globals,
    request: Request,
}

impl StageApply {
    pub fn run(&self, globals: &Globals) -> Exit {
        let (ran, word) = match self.attempt(globals) {
            Ok(End::Applied(ran) | End::Failed(ran)) => (Ok(*ran), None),
            Ok(End::Waits(ran, word)) => (Ok(*ran), Some(word)),
            Err(error) => (Err(error), None),
            Ok(End::Overtaken(later)) => {
                let notice = format!(
                    "nothing is applied, since the run of the later commit {later:.12} takes this one's work along"
                );
                err(&format!("{notice}\n"));
                self.outputs.deliver(&Document {
                    warnings: vec![notice],
                    ..Document::empty("apply")
                })?;
                self.tell_next_job(None)?;
                return Ok(SUCCESS);
            }
        };
        let report = self.outputs.conclude(ran)?;
        self.tell_next_job(word.as_deref())?;
        let Some(word) = word else {
            return Ok(status(&report, false));
        };
        let stage = &self.stage;
        err(&format!(
            "These plans wait for approval. `tfgraph ci apply {stage} --approved {word}` applies them.\n"
        ));
        Ok(if self.next.is_some() {
            SUCCESS
        } else {
            CHANGES
        })
    }

    fn tell_next_job(&self, word: Option<&str>) -> Result<()> {
        let Some((service, file)) = &self.next else {
            return Ok(());
        };
        let write = || {
            std::fs::create_dir_all(file.parent().unwrap_or(file))?;
            let appends = matches!(service, Service::Github);
            let mut file = std::fs::File::options()
                .create(true)
                .write(true)
                .append(appends)
                .truncate(!appends)
                .open(file)?;
            file.write_all(service.next_step(&self.stage, word).as_bytes())
        };
        write().context(|| format!("cannot write {}", file.display()))
    }

    fn attempt(&self, globals: &Globals) -> Result<End> {
        let session = globals.open()?.fetching();
        let repository = Repository::open(&session.analyzer, &self.remote.name)?;
        let position = repository.position()?;
        refuse_edits(&repository)?;
        let builder = Builder::new(&session.analyzer);
        let graph = session.settled_graph_with_warnings(&builder)?;
        let reviews = Reviews::open(&graph.loaded, &repository)?;
        let head = repository.head()?;
        let stages = stages_of_job(&graph, Some(&self.stage))?;
        check_states_outlive_job(&graph, &self.stage)?;
        let mut progress = Progress::read(&repository, &self.stage)?;
        if let Standing::Overtaken(later) = progress.standing(&head)? {
            return Ok(End::Overtaken(later));
        }
        let before = Vec::from_iter(stages.iter().copied().take_while(|it| *it != self.stage));
        if let Standing::Overtaken(later) = self.check_stages_before(&repository, &before, &head)? {
            return Ok(End::Overtaken(later));
        }

        let mut seen = match (&self.approved, progress.applied()) {
            (Some(word), _) => reviews.approved(&self.stage, word, &head)?,
            (None, Some(applied)) => reviews.of_merges(&self.stage, applied, &head)?,
            (None, None) => Default::default(),
        };
        let was_unsettled =
            progress.is_unsettled() || progress.is_doubted() && self.approved.is_none();
        if was_unsettled {
            reviews.spend(&self.stage, &seen)?;
            seen.review.clear();
        }
        seen.review.retain(|id, _| self.may_have(&graph, id));

        let mut passed = progress.commits_passed_over(&head)?;
        let is_far_behind = passed.len() > MOST_MERGES;
        passed.truncate(MOST_MERGES);
        let request = Request {
            earlier: progress.commits_to_compare_with(&head)?,
            passed,
            owed: progress.left_out().clone(),
            takes_unaffected: self.all || progress.owes_all() || is_far_behind,
            destroy_removed: true,
            ..request_of_stage(&self.stage, session.request(&Selectors::default(), true))?
        };
        let attempt = Attempt {
            command: self,
            globals,
            request,
        };

        progress.note_attempt(&head, self.all)?;
        let cause = match progress.applied() {
            _ if was_unsettled => SecondReview::Unsettled,
            None => SecondReview::FirstRun,
            Some(_) => SecondReview::NotShown,
        };
        let mut end = attempt.carry_out(&seen, cause, &reviews);
        if let Ok(End::Applied(applied)) = &mut end {
            let noted = check_whole(applied)
                .and_then(|()| check_stayed(&repository, &position))
                .and_then(|()| reviews.spend(&self.stage, &seen))
                .and_then(|()| progress.note_applied(&head, self.manual_units(&graph)));
            let Err(error) = noted else {
                return end;
            };
            applied
                .document
                .iter_mut()
                .for_each(|it| it.errors.push(error.to_string()));
            applied.report.errors.push(error);
        }
        // Where this fails, the next run asks once too often.
        if Record::open(&session.analyzer.workdir, None).is_ok_and(|it| it.unsaved().is_empty()) {
            let _ = progress.note_stop(&head, was_unsettled);
        }
        end
    }

    fn manual_units(&self, graph: &Graph) -> BTreeSet<String> {
        let manual = graph
            .project()
            .units
            .iter()
            .filter(|unit| unit.settings.manual);
        let ids = manual.map(|unit| unit.id.to_string());
        ids.filter(|id| self.may_have(graph, id)).collect()
    }

    /// A pull request's report has the units of all stages. Which has one that is gone shows in the selection.
    fn may_have(&self, graph: &Graph, id: &str) -> bool {
        let project = graph.project();
        project
            .position(id)
            .is_none_or(|unit| project.stages_of(graph.unit(unit)) == [self.stage.as_str()])
    }

    fn check_stages_before(
        &self,
        repository: &Repository,
        before: &[&str],
        head: &str,
    ) -> Result<Standing> {
        let Some(last) = before.last() else {
            return Ok(Standing::Follows);
        };
        if Progress::read(repository, last)?.has_applied(head) {
            return Ok(Standing::Follows);
        }
        for stage in before.iter().rev() {
            if let overtaken @ Standing::Overtaken(_) =
                Progress::read(repository, stage)?.standing(head)?
            {
                return Ok(overtaken);
            }
        }
        let message = format!(
            "the stage `{last}` comes before `{}`, and has not applied this commit whole",
            self.stage
        );
        Err(Diagnostic::new(message)
            .hint("run that stage first; `tfgraph ci status` shows where each is"))
    }
}

/// The stage's ref would name a commit that is not what was applied.
fn refuse_edits(repository: &Repository) -> Result<()> {
    let edited = repository.edited_files()?;
    if edited.is_empty() {
        return Ok(());
    }
    Err(Diagnostic::new(format!(
        "a stage applies a commit, and these files differ from it: {}",
        some_of(&edited, 5)
    ))
    .hint("run it in a fresh clone that has all of the project"))
}

fn check_stayed(repository: &Repository, position: &(String, String)) -> Result<()> {
    if repository.position()? == *position {
        return Ok(());
    }
    Err(Diagnostic::new("this clone has left its commit during the run, so the stage may not have applied that whole").hint("run the stage again, in a fresh clone"))
}

/// An apply can pass with units that it never started.
fn check_whole(applied: &Ran) -> Result<()> {
    let left = applied
        .report
        .outcomes
        .iter()
        .filter(|it| !it.verdict.is_settled());
    let left = Vec::from_iter(left.map(|it| format!("{} ({})", it.id, it.reasons.join("; "))));
    if left.is_empty() {
        return Ok(());
    }
    Err(
        Diagnostic::new(format!("the stage has not applied {}", some_of(&left, 5)))
            .hint("`manual = true` keeps a stack out of the pipeline"),
    )
}

impl Attempt<'_> {
    fn carry_out(&self, seen: &Seen, cause: SecondReview, reviews: &Reviews) -> Result<End> {
        let is_sound = |ran: &Ran| !ran.report.failed() && !ran.report.interrupted;
        let mut applied = self.apply(&seen.review, &seen.past)?;
        if applied.report.failed() && applied.report.lacks_only_a_review() {
            let mut shown = self.plan(&seen.review, &seen.past)?;
            explain_second_review(&mut shown, &applied, cause);
            let Some(document) = shown.document.clone().filter(|_| is_sound(&shown)) else {
                return Ok(End::Failed(shown.into()));
            };
            if shown.report.has_pending_changes() {
                let word = reviews.keep_for_approval(&self.command.stage, document)?;
                return Ok(End::Waits(shown.into(), word));
            }
            applied = self.apply(&document.into_review(), &seen.past)?;
        }
        Ok(if is_sound(&applied) {
            End::Applied(applied.into())
        } else {
            End::Failed(applied.into())
        })
    }
    fn apply(&self, review: &Review, past: &Base) -> Result<Ran> {
        let request = Request {
            writes: true,
            pending: Some(pending_in(review)),
            ..self.request.clone()
        };
        let consent = Consent::Reviewed(review.clone());
        self.execute(&request, past, |session| Options {
            consent,
            fail_fast: true,
            ..session.options(Mode::Apply)
        })
    }

    /// Afresh, and with all that the review has shown.
    fn plan(&self, review: &Review, past: &Base) -> Result<Ran> {
        let request = Request {
            pending: Some(pending_in(review)),
            ..self.request.clone()
        };
        self.execute(&request, past, |session| Options {
            refresh: true,
            ..session.options(Mode::Build)
        })
    }

    fn execute(
        &self,
        request: &Request,
        past: &Base,
        options: impl FnOnce(&Session) -> Options,
    ) -> Result<Ran> {
        self.command.outputs.execute(
            self.globals,
            true,
            |_, graph| {
                let (mut selection, bases) = select_since(graph, request)?;
                selection.past.absorb(past.clone());

                Ok((selection, bases))
            },
            |session| {
                Ok(Options {
                    allow_destroy: self.command.allow_destroy,
                    ..options(session)
                })
            },
        )
    }
}

/// Says at the top of a report why it needs approval, and what the same job has applied before.
fn explain_second_review(shown: &mut Ran, applied: &Ran, cause: SecondReview) {
    let outcomes = &applied.report.outcomes;
    let done = outcomes
        .iter()
        .filter(|it| matches!(it.verdict, Verdict::Applied(_) | Verdict::Destroyed(_)));
    let done = Vec::from_iter(done.map(|it| it.id.as_str()));
    let mut why = Vec::new();
    for outcome in outcomes {
        match &outcome.verdict {
            Verdict::Failed { problems, .. } => why.extend(problems.iter().map(|it| {
                let details = it
                    .diagnostic
                    .detail
                    .iter()
                    .flat_map(|detail| detail.lines())
                    .take(3);
                format!(
                    "{}: {}",
                    outcome.id,
                    Vec::from_iter([&*it.diagnostic.message].into_iter().chain(details)).join("; ")
                )
            })),
            Verdict::Deferred => {
                why.push(format!("{}: {}", outcome.id, outcome.reasons.join("; ")))
            }
            _ => {}
        }
    }
    let mut notices = vec![match cause {
        SecondReview::Unsettled => Diagnostic::new("the stage's last run was killed or could not save a state, so these plans need approval")
            .detail("What they create may exist already. Look first, and import that."),
        SecondReview::FirstRun => Diagnostic::new(
            "the stage has applied no commit whole yet, so all its changes need approval",
        ),
        SecondReview::NotShown => Diagnostic::new("no pull request has shown these plans, so they need approval")
            .detail(Vec::from_iter(why.into_iter().take(10)).join("\n")),
    }];
    if !done.is_empty() {
        notices.push(Diagnostic::new(format!(
            "this job has applied {}",
            some_of(&done, 20)
        )));
    }
    if shown.report.failed() {
        notices.remove(0);
    }
    if let Some(document) = &mut shown.document {
        document
            .warnings
            .splice(..0, notices.iter().map(Document::warning));
    }
    shown.report.notices.splice(..0, notices);
}
