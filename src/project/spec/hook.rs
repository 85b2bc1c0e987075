//! A program that runs at some moment of the work on a unit, whichever front end asked for it.

use regex::Regex;

use super::command::CommandInputs;
use crate::base::Place;

#[derive(Clone)]
pub struct Hook {
    pub name: String,
    pub place: Place,
    pub moments: Vec<Moment>,
    pub argv: Vec<String>,
    /// What `argv` was made from, which is the same in any clone and before any apply.
    pub expression: String,
    pub inputs: CommandInputs,
    pub dir: HookDir,
    /// After a failure it runs only if one of these matches the errors.
    pub error_patterns: Vec<Regex>,
    /// It runs even if the command, or a hook before it, has failed.
    pub runs_after_failure: bool,
    /// Its stdout is not shown.
    pub is_quiet: bool,
    /// What it is told, and in which variables.
    pub told: &'static [(&'static str, HookFact)],
}

#[derive(Clone, PartialEq, Eq)]
pub enum Moment {
    /// One of tfgraph's own steps.
    Step(HookPoint),
    /// Around one of the engine's commands. [`Moment::START`] stands for the start of the work on a
    /// unit.
    Before(String),
    After(String),
    FailureOf(String),
}

/// Reports hold these by their numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HookPoint {
    BeforeInit,
    BeforePlan,
    AfterPlan,
    BeforeApply,
    AfterApply,
}

#[derive(Clone)]
pub enum HookDir {
    ProjectRoot,
    /// An absolute path, or one from the directory where the engine runs. The hook also gets the
    /// engine's variables.
    Engine(String),
}

#[derive(Clone, Copy)]
pub enum HookFact {
    Unit,
    Name,
    Command,
    Engine,
    PlanJson,
}

impl HookPoint {
    /// A hook at one of these may write what the plan reads.
    pub const BEFORE_PLANS: [HookPoint; 2] = [HookPoint::BeforeInit, HookPoint::BeforePlan];
}

impl Moment {
    pub const START: &str = "(start)";

    /// The engine's command that it is about.
    pub fn command(&self) -> Option<&str> {
        match self {
            Moment::Step(_) => None,
            Moment::Before(command) | Moment::After(command) | Moment::FailureOf(command) => {
                Some(command)
            }
        }
    }
}

impl Hook {
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        self.moments.iter().filter_map(Moment::command)
    }

    /// Whether it runs in the engine's directory before a plan is made, and so may write what the
    /// plan reads.
    pub fn precedes_plans(&self) -> bool {
        self.moments.iter().any(|moment| match moment {
            Moment::Before(command) => {
                [Moment::START, "init", "plan", "apply", "destroy"].contains(&command.as_str())
            }
            Moment::After(command) => [Moment::START, "init"].contains(&command.as_str()),
            Moment::Step(_) | Moment::FailureOf(_) => false,
        })
    }
}
