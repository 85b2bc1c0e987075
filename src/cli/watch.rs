//! `watch`.

use std::io::{IsTerminal, stdin, stdout};
use std::time::Duration;

use clap::Args;

use super::exit::{Exit, SUCCESS};
use super::session::{Globals, Selectors};
use crate::base::Result;
use crate::run::{Aim, Mode, Options};
use crate::watch::{Lines, Screen, Settings, Ui, watch};

/// A unit whose full plan takes this long is previewed quickly first.
const SLOW_PLAN: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Watch {
    #[command(flatten)]
    selectors: Selectors,
    /// Only render and check; needs no engine and no credentials
    #[arg(long)]
    no_plan: bool,
    /// Preview every edit quickly before it is planned in full, also in a unit that plans fast
    #[arg(long, conflicts_with = "no_plan")]
    quick: bool,
    /// Look for changes twice a second, for network and container mounts
    #[arg(long)]
    poll: bool,
    /// How often remote states are checked
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = interval)]
    interval: Duration,
    /// Print one JSON document a line, after each build
    #[arg(long)]
    json: bool,
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if interval.as_secs() == 0 {
        return Err("it must be at least 1s".into());
    }
    Ok(interval)
}

impl Watch {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = if self.no_plan {
            globals.open_unshared()?
        } else {
            globals.open()?.fetching()
        };
        let mode = if self.no_plan {
            Mode::Offline
        } else {
            Mode::Build
        };
        let verb = Aim::of(&session.options(mode)).verb;
        let quit = session.analyzer.cancel.clone();
        let on_terminal = stdout().is_terminal() && stdin().is_terminal() && !console::is_dumb();
        let ui: Box<dyn Ui> = if on_terminal && !self.json {
            Box::new(Screen::open(verb, self.interval, quit)?)
        } else {
            Box::new(Lines {
                json: self.json,
                interval: self.interval,
                quit,
            })
        };
        let quick_after = if self.quick {
            Some(Duration::ZERO)
        } else {
            // A program that reads the documents must ask for previews.
            (!self.json).then_some(SLOW_PLAN)
        };
        let settings = Settings {
            request: session.request(&self.selectors, true),
            options: Options {
                quick_after,
                ..session.options(mode)
            },
            poll: self.poll,
            interval: self.interval,
        };
        watch(&session.analyzer, &settings, &*ui)?;
        Ok(SUCCESS)
    }
}
