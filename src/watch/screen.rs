//! `watch` on a terminal: takes the screen and the keyboard, and gives them back when dropped or on
//! a panic.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, bounded, select, unbounded};
use parking_lot::Mutex;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};

use super::model::{Row, ScreenModel};
use super::{Ui, UserCommand, layout};
use crate::analysis::Graph;
use crate::base::{Context, Diagnostic, Result};
use crate::files::Files;
use crate::process::Cancel;
use crate::report::{Level, draw, totals};
use crate::run::{Outcome, Report, ShownError, Verb, Verdict};
use crate::secrets::Mask;

const BETWEEN_FRAMES: Duration = Duration::from_millis(10);
/// Keeps the plan's age on the screen about right.
const LONGEST_FRAME: Duration = Duration::from_secs(5);

pub struct Screen {
    model: Arc<Mutex<ScreenModel>>,
    verb: Verb,
    commands: Receiver<UserCommand>,
    /// Wakes the renderer, which ends when this is dropped.
    renderer: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Renderer {
    model: Arc<Mutex<ScreenModel>>,
    commands: Sender<UserCommand>,
    quit: Cancel,
    interval: String,
}

impl Screen {
    pub fn open(verb: Verb, interval: Duration, quit: Cancel) -> Result<Screen> {
        let terminal = ratatui::try_init().context(|| "cannot use the terminal")?;
        let model = Arc::new(Mutex::new(ScreenModel {
            status: "loading".into(),
            ..ScreenModel::default()
        }));
        let (wake, woken) = bounded(1);
        let (send_command, commands) = unbounded();
        let interval = humantime::format_duration(interval).to_string();
        let renderer = Renderer {
            model: model.clone(),
            commands: send_command,
            quit,
            interval,
        };
        let thread = std::thread::spawn(move || renderer.run(terminal, &woken));
        Ok(Screen {
            model,
            verb,
            commands,
            renderer: Some((wake, thread)),
        })
    }

    fn change(&self, change: impl FnOnce(&mut ScreenModel)) {
        change(&mut self.model.lock());
        if let Some((wake, _)) = &self.renderer {
            // A full channel means that a frame is due already.
            wake.try_send(()).ok();
        }
    }

    fn change_row(&self, id: &str, change: impl FnOnce(&mut Row)) {
        self.change(|model| {
            if let Some(row) = model.rows.get_mut(id) {
                change(row);
            }
        });
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.renderer.take() {
            drop(wake);
            thread.join().ok();
        }
        ratatui::try_restore().ok();
    }
}

impl Renderer {
    fn run(&self, mut terminal: DefaultTerminal, woken: &Receiver<()>) {
        let (send, input) = unbounded();
        // Never joined: a read of the keyboard cannot be called off.
        std::thread::spawn(
            move || while event::read().is_ok_and(|event| send.send(event).is_ok()) {},
        );
        while terminal
            .draw(|frame| layout::draw(frame, &mut self.model.lock(), &self.interval))
            .is_ok()
        {
            std::thread::sleep(BETWEEN_FRAMES);
            select! {
                recv(woken) -> woken => if woken.is_err() { return },
                recv(input) -> event => match event {
                    Ok(event) => {
                        self.handle(&event);
                        input.try_iter().for_each(|event| self.handle(&event));
                    }
                    Err(_) => break,
                },
                default(LONGEST_FRAME) => {}
            }
        }
    }

    fn handle(&self, event: &Event) {
        let Some(key) = event.as_key_press_event() else {
            return;
        };
        let mut model = self.model.lock();
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let quits = match key.code {
            KeyCode::Char('c') => control,
            KeyCode::Char('q') => !control && !model.typing,
            _ => false,
        };
        if quits {
            model.status = "stopping the engines".into();
            self.quit.request();
        } else if !control && let Some(command) = model.press(key) {
            self.commands.send(command).ok();
        }
    }
}

/// Without a view there is no way to quit.
impl Drop for Renderer {
    fn drop(&mut self) {
        self.quit.request();
    }
}

impl Ui for Screen {
    fn commands(&self) -> Receiver<UserCommand> {
        self.commands.clone()
    }

    fn loaded(&self, ids: &[&str], edited: &BTreeSet<String>) {
        self.change(|model| model.load(ids, edited));
    }

    fn early_errors(&self, id: &str, problems: &[Diagnostic]) {
        let drawn = problems
            .iter()
            .map(|problem| draw(Level::Error, None, problem, None, false));
        self.change_row(id, |row| row.fail(drawn.collect()));
    }

    fn waiting(&self) {
        self.change(|model| model.status = "waiting for another tfgraph in this project".into());
    }

    fn step(&self, id: &str, step: &str) {
        self.change(|model| model.status = "building".into());
        self.change_row(id, |row| row.busy = Some(step.to_owned()));
    }

    fn rendered(&self, id: &str, diff: &str) {
        self.change_row(id, |row| row.render_diff = diff.to_owned());
    }

    fn finished(&self, graph: &Graph, outcome: &Outcome) {
        self.change_row(&outcome.id, |row| row.finish(graph, outcome, self.verb));
    }

    fn publish(&self, graph: &Graph, report: &Report, _: &HashSet<String>) {
        // A superseded build does not announce these, since their cause may be a plan that it
        // interrupted.
        let blocked = report
            .outcomes
            .iter()
            .filter(|outcome| matches!(outcome.verdict, Verdict::Blocked));
        blocked.for_each(|outcome| self.finished(graph, outcome));
        self.change(|model| {
            model.notices = report.notices.iter().map(ToString::to_string).collect()
        });
        self.change(|model| model.totals = totals(report));
    }

    fn idle(&self) {
        self.change(|model| model.status = model.totals.clone());
    }

    fn broken(&self, error: &Diagnostic, files: &Files) {
        let ShownError { diagnostic, line } =
            ShownError::new(error.clone(), files, &Mask::default());
        let drawn = draw(Level::Error, None, &diagnostic, line.as_deref(), false);
        self.change(|model| {
            model.broken = Some(drawn);
            model.scroll = 0;
            model.status = "waiting for a fix".into();
        });
    }
}
