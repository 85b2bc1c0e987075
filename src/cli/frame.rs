//! The frame that the commands which run a selection share: load, select, run and print.

use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use clap::Args;

use super::exit::{CHANGES, FAILURE, INTERRUPTED, SUCCESS};
use super::session::{Globals, Session};
use crate::analysis::{Fetch, Graph};
use crate::base::{ProjectPath, Result};
use crate::change::Consent;
use crate::project::find_root;
use crate::report::{
    Destination, Document, Progress, Timeline, agrees_to_preview, err, in_actions,
    print_for_actions, print_json, print_summary,
};
use crate::run::{Aim, Builder, Intent, Options, Removal, Report, Run, Verb};
use crate::select::{Request, Selection, Since, head_commit, select_since};

#[derive(Args, Default)]
pub struct Outputs {
    /// Print one JSON document in place of the summary
    #[arg(long)]
    json: bool,
    /// Also write a report: json, markdown, junit, gitlab, html or trace; repeatable
    #[arg(long, value_name = "FORMAT=FILE")]
    report: Vec<Destination>,
    /// Say how long each step took, and which nodes the whole had to wait for
    #[arg(long)]
    timings: bool,
}

/// A run that has ended, of which nothing is printed or written yet.
pub struct Ran {
    pub report: Report,
    pub document: Option<Document>,
    timings: Option<String>,
    root: PathBuf,
}

pub fn status(report: &Report, changes: bool) -> u8 {
    match (report.failed(), changes) {
        _ if report.interrupted => INTERRUPTED,
        (true, _) => FAILURE,
        (false, true) => CHANGES,
        (false, false) => SUCCESS,
    }
}

impl Outputs {
    pub fn run(
        &self,
        globals: &Globals,
        request: impl FnOnce(&Session) -> Request,
        options: impl FnOnce(&Session) -> Result<Options>,
    ) -> Result<Report> {
        self.run_on(
            globals,
            |session, graph| select_since(graph, &request(session)),
            options,
        )
    }

    pub fn run_on(
        &self,
        globals: &Globals,
        select: impl for<'a> FnOnce(&Session, &Graph<'a>) -> Result<(Selection, Vec<Since<'a>>)>,
        options: impl FnOnce(&Session) -> Result<Options>,
    ) -> Result<Report> {
        let ran = self.execute(globals, false, select, options);
        self.conclude(ran)
    }

    /// Prints no summary, and writes no report.
    pub fn execute(
        &self,
        globals: &Globals,
        needs_document: bool,
        select: impl for<'a> FnOnce(&Session, &Graph<'a>) -> Result<(Selection, Vec<Since<'a>>)>,
        options: impl FnOnce(&Session) -> Result<Options>,
    ) -> Result<Ran> {
        let started = Instant::now();
        let mut session = globals.open()?;
        let mut options = options(&session)?;
        self.prepare(&mut session, &options);
        session.analyzer.options.command = Aim::of(&options).engine_command().into();
        let builder = Builder::new(&session.analyzer);
        let _lock = session.lock(&builder, Aim::of(&options).checkout_lock())?;
        let is_timed = self.timings || self.report.iter().any(Destination::is_trace);
        let timeline = is_timed.then(|| Arc::new(Timeline::starting_at(started)));
        let progress = |total| {
            Progress::new(total, self.json, &session.analyzer.cancel).timed(timeline.clone())
        };
        let graph = match options.is_dry_run {
            true => session.graph()?,
            false => session.settled_graph(&builder, &mut options, progress)?,
        };
        let (selection, bases) = select(&session, &graph)?;
        let job = Job {
            session: &session,
            builder: &builder,
            graph: &graph,
            selection: &selection,
            removals: bases.iter().filter_map(Removal::of).collect(),
            json: self.json,
            progress: &progress,
        };
        let mut ended = job.carry_out(options)?;
        ended.report.duration = started.elapsed();
        let timings = timeline.as_ref().map(|it| it.timings(&graph));
        let is_wanted = needs_document || self.json || !self.report.is_empty() || in_actions();
        let document = is_wanted.then(|| Document {
            commit: head_commit(&graph),
            trace: timings.as_ref().map(|it| it.trace()),
            ..job.document(&ended)
        });
        Ok(Ran {
            report: ended.joined(),
            document,
            timings: timings.filter(|_| self.timings).map(|it| it.table()),
            root: session.root.clone(),
        })
    }

    /// Prints the summary and writes the reports, also of a run that could not start.
    pub fn conclude(&self, ran: Result<Ran>) -> Result<Report> {
        match ran {
            Ok(Ran {
                report,
                document,
                timings,
                root,
            }) => {
                if let Some(document) = &document {
                    print_for_actions(document, None, &root, self.json);
                }
                print_summary(&report, &root, self.json);
                timings.iter().for_each(|table| err(table));
                document.iter().try_for_each(|it| self.deliver(it))?;
                Ok(report)
            }
            Err(error) => {
                // An earlier run's report must not pass for this one's.
                let document = Document::of_error(&error);
                let root = find_root(&std::env::current_dir().unwrap_or_default());
                print_for_actions(&document, Some(&error), &root, self.json);
                self.deliver(&document).and(Err(error))
            }
        }
    }

    fn prepare(&self, session: &mut Session, options: &Options) {
        session.analyzer.options.fetch = match Aim::of(options).intent {
            Intent::Check | Intent::Render | Intent::Explain => Fetch::Sources,
            _ if options.upgrade => Fetch::Upgrade,
            Intent::Apply => Fetch::Branches,
            _ => Fetch::Missing,
        };
        session.analyzer.options.renders_again = options.refresh;
        session.analyzer.options.has_tested_modules = Aim::of(options).intent == Intent::Test;
        let here = session.from.absolute(&session.root);
        let in_project = |report: &Destination| {
            ProjectPath::from_absolute(&session.root, &here.join(&report.file))
        };
        session.analyzer.options.reports = self.report.iter().map(in_project).collect();
    }

    pub fn deliver(&self, document: &Document) -> Result<()> {
        if self.json {
            print_json(document);
        }
        self.report
            .iter()
            .try_for_each(|destination| destination.write(document))
    }
}

/// A selection, over which a command may make a preview before the run itself.
struct Job<'a> {
    session: &'a Session<'a>,
    builder: &'a Builder<'a>,
    graph: &'a Graph<'a>,
    selection: &'a Selection,
    /// One for each commit that has units to destroy.
    removals: Vec<Removal<'a>>,
    json: bool,
    /// For this many nodes.
    progress: &'a dyn Fn(usize) -> Progress,
}

#[derive(Clone)]
struct Ended {
    report: Report,
    /// One for each removal, whose units are nodes of another graph.
    removed: Vec<Report>,
}

impl Ended {
    fn joined(mut self) -> Report {
        for removed in self.removed {
            self.report.append(removed);
        }
        self.report
    }

    fn called_off(mut self, verb: Verb, reason: &str) -> Ended {
        for report in self.removed.iter_mut().chain([&mut self.report]) {
            report.call_off(verb, reason);
        }
        self
    }
}

impl Job<'_> {
    fn carry_out(&self, mut options: Options) -> Result<Ended> {
        let aim = Aim::of(&options);
        for removal in self.removals.iter().filter(|_| aim.writes_states) {
            removal.check(self.graph)?;
        }
        match options.consent {
            Consent::AskOnce => {
                let preview = self.run(&options.preview())?;
                let document = self.document(&preview);
                let report = preview.clone().joined();
                let Session { root, analyzer, .. } = self.session;
                if report.interrupted
                    || !agrees_to_preview(&report, &document, root, self.json, &analyzer.cancel)
                {
                    return Ok(preview.called_off(aim.verb, "declined"));
                }
                options.consent = Consent::Shown(document.into_review());
            }
            Consent::Reviewed(_) if options.fail_fast => {
                let rehearsal = self.run(&options.preview())?;
                if rehearsal
                    .removed
                    .iter()
                    .chain([&rehearsal.report])
                    .any(Report::failed)
                {
                    return Ok(rehearsal
                        .called_off(aim.verb, "not started, since another unit would fail"));
                }
            }
            _ => {}
        }
        let mut ended = self.run(&options)?;
        if options.is_dry_run {
            ended.report.spread_dirt(self.graph);
        }
        if let Some(review) = options.consent.report() {
            ended
                .report
                .account_for(review, self.selection, &ended.removed);
        }
        for report in ended.removed.iter_mut().chain([&mut ended.report]) {
            report.mark_leftovers(self.selection);
        }
        Ok(ended)
    }

    fn run(&self, options: &Options) -> Result<Ended> {
        let total = self.selection.nodes.len()
            + self.removals.iter().map(|it| it.units.len()).sum::<usize>();
        let progress = (self.progress)(total);
        // The process ends sooner than a run is taken apart.
        let run = ManuallyDrop::new(Run::new(
            self.builder,
            self.graph,
            options,
            self.selection,
            &progress,
        )?);
        let (report, moves) = run.execute_with(|| run.moves())?;
        let mut removed = Vec::new();
        for removal in &self.removals {
            removed.push(removal.execute_after(&run, &report, &moves, &removed));
        }
        Ok(Ended { report, removed })
    }

    fn document(&self, ended: &Ended) -> Document {
        let mut document = Document {
            past: self.selection.past.clone(),
            ..Document::new(self.graph, &ended.report)
        };
        for (removal, report) in self.removals.iter().zip(&ended.removed) {
            document.append(Document::new(removal.base, report));
        }
        document
    }
}
