//! Progress on stderr: live on a terminal, plain lines in a pipe. A node that needs no work shows
//! nothing.

use super::timings::Timeline;
use std::collections::{HashMap, HashSet};
use std::io::{IsTerminal, stderr};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::preview::{goes_to_stderr, shown};
use super::question::confirm;
use super::stream::raw_err;
use super::summary::counts;
use super::{err, out};
use crate::change::Proposal;
use crate::plan::Narrator;
use crate::process::Cancel;
use crate::run::{Observer, Outcome};
use crate::secrets::Secret;

/// How many of the nodes that wait are named.
const MOST_WAITING: usize = 8;

pub struct Progress {
    total: u64,
    done: AtomicU64,
    /// Made at the first step, so that a build with nothing to do draws nothing.
    live: OnceLock<Option<Live>>,
    active: Mutex<HashMap<String, Option<ProgressBar>>>,
    queue: Mutex<Queue>,
    /// Held while anything is written, so that nothing comes between a plan and its question.
    screen: Mutex<()>,
    /// Stdout carries a JSON document.
    json: bool,
    cancel: Cancel,
    timeline: Option<Arc<Timeline>>,
}

/// The nodes of an apply that wait for others.
#[derive(Default)]
struct Queue {
    waiting: Vec<(String, Vec<String>)>,
    ended: HashSet<String>,
}

impl Queue {
    fn lines(&self) -> String {
        let line = |(id, awaited): &(String, Vec<String>)| {
            let open = awaited.iter().filter(|it| !self.ended.contains(*it));
            let open: Vec<&str> = open.map(String::as_str).collect();
            match open[..] {
                [] => None,
                [first, second, _, _, ..] => Some(format!(
                    "\n  {id} waits for {first}, {second} and {} more",
                    open.len() - 2
                )),
                _ => Some(format!("\n  {id} waits for {}", open.join(", "))),
            }
        };
        self.waiting
            .iter()
            .filter_map(line)
            .take(MOST_WAITING)
            .collect()
    }
}

struct Live {
    bars: MultiProgress,
    overall: ProgressBar,
}

fn bar_style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("a valid template")
}

impl Progress {
    pub fn new(total: usize, json: bool, cancel: &Cancel) -> Progress {
        Progress {
            total: total as u64,
            done: AtomicU64::new(0),
            live: OnceLock::new(),
            active: Mutex::default(),
            queue: Mutex::default(),
            screen: Mutex::default(),
            json,
            cancel: cancel.clone(),
            timeline: None,
        }
    }

    pub fn timed(mut self, timeline: Option<Arc<Timeline>>) -> Progress {
        self.timeline = timeline;
        self
    }

    /// For a command whose engine has the terminal.
    pub fn plain(cancel: &Cancel) -> Progress {
        let progress = Progress::new(1, true, cancel);
        progress.live.get_or_init(|| None);
        progress
    }

    fn live(&self) -> Option<&Live> {
        let start = || {
            let bars = MultiProgress::new();
            let overall = bars.add(
                ProgressBar::new(self.total)
                    .with_style(bar_style("{pos}/{len} {bar:30} {elapsed}{msg:.dim}")),
            );
            overall.set_position(self.done.load(Relaxed));
            overall.set_message(self.queue.lock().lines());
            overall.enable_steady_tick(Duration::from_millis(500));
            Live { bars, overall }
        };
        self.live
            .get_or_init(|| (stderr().is_terminal() && !console::is_dumb()).then(start))
            .as_ref()
    }

    fn above<T>(&self, write: impl FnOnce() -> T) -> T {
        let _screen = self.screen.lock();
        match self.live.get().and_then(Option::as_ref) {
            Some(live) => live.bars.suspend(write),
            None => write(),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.live
            .get()
            .and_then(Option::as_ref)
            .inspect(|live| live.overall.finish_and_clear());
    }
}

impl Narrator for Progress {
    fn step(&self, id: &str, step: &str) {
        self.timeline.iter().for_each(|it| it.mark(id, Some(step)));
        let mut active = self.active.lock();
        let spinner = |live: &Live| {
            let bar = ProgressBar::new_spinner()
                .with_style(bar_style("{spinner} {prefix:.bold} {msg} {elapsed:.dim}"));
            let bar = live
                .bars
                .insert_before(&live.overall, bar.with_prefix(id.to_owned()));
            bar.enable_steady_tick(Duration::from_millis(120));
            bar
        };
        match active
            .entry(id.to_owned())
            .or_insert_with(|| self.live().map(spinner))
        {
            Some(bar) => bar.set_message(step.to_owned()),
            None => self.above(|| err(&format!("[{id}] {step}\n"))),
        }
    }

    fn line(&self, id: &str, text: &str) {
        self.above(|| {
            err(&format!(
                "{} {text}\n",
                style(format!("[{id}]")).for_stderr().dim()
            ))
        });
    }

    fn last_copy(&self, id: &str, state: &Secret) {
        let warning = format!("No disk takes the new state of {id}. This is its only copy:");
        self.above(|| raw_err(&format!("\n{warning}\n\n{}\n\n", state.expose())));
    }
}

impl Observer for Progress {
    fn waits(&self, id: &str, awaited: Vec<&str>) {
        if !awaited.is_empty() {
            let awaited = awaited.into_iter().map(str::to_owned).collect();
            self.queue.lock().waiting.push((id.to_owned(), awaited));
        }
    }

    fn finished(&self, outcome: &Outcome) {
        self.timeline
            .iter()
            .for_each(|it| it.mark(&outcome.id, None));
        let done = self.done.fetch_add(1, Relaxed) + 1;
        self.queue.lock().ended.insert(outcome.id.clone());
        if let Some(live) = self.live.get().and_then(Option::as_ref) {
            live.overall.set_position(done);
            live.overall.set_message(self.queue.lock().lines());
        }
        match self.active.lock().remove(&outcome.id) {
            Some(Some(bar)) => bar.finish_and_clear(),
            Some(None) => {
                let (id, verdict) = (&outcome.id, outcome.verdict.name());
                self.above(|| err(&format!("[{id}] {verdict} ({done}/{})\n", self.total)));
            }
            None => {}
        }
    }

    fn has_left(&self) -> bool {
        let stdout = std::io::stdout();
        let mut asked = [PollFd::new(&stdout, PollFlags::OUT)];
        poll(&mut asked, Some(&Timespec::default())).is_ok()
            && asked[0]
                .revents()
                .intersects(PollFlags::ERR | PollFlags::HUP)
    }

    fn propose(&self, proposal: &Proposal, ask: bool) -> bool {
        let to_stderr = goes_to_stderr(self.json, ask);
        let shown = shown(proposal, to_stderr, ask);
        self.above(|| {
            if to_stderr {
                raw_err(&shown)
            } else {
                out(&shown)
            }
            let question = || {
                format!(
                    "Apply this to {} ({})?",
                    proposal.id,
                    counts(proposal.plan, false)
                )
            };
            !ask || confirm(&question(), &self.cancel)
        })
    }
}
