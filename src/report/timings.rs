//! Where a run's time went: a table for people, and a trace for Chrome's and Perfetto's viewers.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use console::{Alignment, pad_str, style};
use parking_lot::Mutex;
use serde_json::json;

use super::summary::seconds;
use crate::analysis::Graph;

/// What the nodes have told of their steps.
pub struct Timeline {
    started: Instant,
    /// By id. A step lasts until the next mark, and `None` is the node's end.
    marks: Mutex<HashMap<String, Vec<Mark>>>,
}

type Mark = (Option<String>, Instant);
type Steps = Vec<(String, Range<Instant>)>;

pub struct Timings {
    started: Instant,
    /// Of the nodes that did any work, in the graph's order.
    nodes: Vec<(String, Steps)>,
    critical_path: Vec<String>,
    ended: Instant,
}

const WAIT: &str = "wait";

impl Timeline {
    pub fn starting_at(started: Instant) -> Timeline {
        Timeline {
            started,
            marks: Mutex::default(),
        }
    }

    pub fn mark(&self, id: &str, step: Option<&str>) {
        let mark = (step.map(str::to_owned), Instant::now());
        self.marks
            .lock()
            .entry(id.to_owned())
            .or_default()
            .push(mark);
    }

    pub fn timings(&self, graph: &Graph) -> Timings {
        let marks = self.marks.lock();
        let analyses = graph.loaded.analysed_anew.lock();
        let end_of = |node| Some(marks.get(graph.id(node))?.last()?.1);
        let last_need = |node| {
            graph
                .dag
                .before(node)
                .filter(|&it| end_of(it).is_some())
                .max_by_key(|&it| end_of(it))
        };
        let loaded = analyses
            .values()
            .map(|it| it.end)
            .max()
            .unwrap_or(self.started);
        let mut nodes = Vec::new();
        for node in graph.dag.order() {
            let own = marks.get(graph.id(node)).map_or(&[][..], Vec::as_slice);
            let mut steps: Steps = own
                .array_windows()
                .filter_map(|[(step, start), (_, end)]| Some((step.clone()?, *start..*end)))
                .collect();
            let Some((_, first)) = steps.first().cloned() else {
                continue;
            };
            // For the nodes that it needs, and then for a free job.
            steps.insert(0, (WAIT.into(), loaded.min(first.start)..first.start));
            steps.splice(
                ..0,
                analyses
                    .get(&node)
                    .map(|it| ("render".to_owned(), it.clone())),
            );
            nodes.push((graph.id(node).to_owned(), steps));
        }
        let has_worked = |node| {
            marks
                .get(graph.id(node))
                .is_some_and(|it| it.iter().any(|(step, _)| step.is_some()))
        };
        let last = graph
            .nodes()
            .filter(|&node| has_worked(node))
            .max_by_key(|&node| end_of(node));
        let path =
            std::iter::successors(last, |&node| last_need(node)).filter(|&node| has_worked(node));
        let mut critical_path = Vec::from_iter(path.map(|node| graph.id(node).to_owned()));
        critical_path.reverse();
        Timings {
            started: self.started,
            nodes,
            critical_path,
            ended: Instant::now(),
        }
    }
}

fn length(span: &Range<Instant>) -> Duration {
    span.end - span.start
}

impl Timings {
    pub fn table(&self) -> String {
        let width = self
            .nodes
            .iter()
            .map(|(id, _)| console::measure_text_width(id))
            .max()
            .unwrap_or(0);
        let mut text = format!("\n{}\n", style("timings").for_stderr().bold());
        let mut critical = Duration::ZERO;
        for (id, steps) in &self.nodes {
            let mut sums: BTreeMap<usize, (&str, Duration)> = BTreeMap::new();
            for (step, span) in steps {
                let first = steps
                    .iter()
                    .position(|(name, _)| name == step)
                    .unwrap_or_default();
                sums.entry(first).or_insert((step, Duration::ZERO)).1 += length(span);
                if step != WAIT && self.critical_path.contains(id) {
                    critical += length(span);
                }
            }
            let cells = Vec::from_iter(
                sums.values()
                    .map(|(step, took)| format!("{step} {}", seconds(*took))),
            );
            text += &format!(
                "  {}   {}\n",
                pad_str(id, width, Alignment::Left, None),
                cells.join(" · ")
            );
        }
        let whole = seconds(self.ended - self.started);
        match self.critical_path.is_empty() {
            true => text + &format!("  no critical path: nothing had work to do in {whole}\n"),
            false => {
                text + &format!(
                    "  critical path: {} ({} of {whole})\n",
                    self.critical_path.join(" → "),
                    seconds(critical)
                )
            }
        }
    }

    /// In the Trace Event Format, with a thread for each node.
    pub fn trace(&self) -> String {
        let mut events = Vec::new();
        for ((id, steps), thread) in self.nodes.iter().zip(1..) {
            events.push(json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": thread, "args": {"name": id}}));
            for (step, span) in steps {
                let (start, took) = (
                    (span.start - self.started).as_micros() as u64,
                    length(span).as_micros() as u64,
                );
                let args = json!({"node": id, "critical": self.critical_path.contains(id)});
                events.push(json!({"ph": "X", "name": step, "pid": 1, "tid": thread, "ts": start, "dur": took, "args": args}));
            }
        }
        format!(
            "{}\n",
            json!({"traceEvents": events, "displayTimeUnit": "ms"})
        )
    }
}
