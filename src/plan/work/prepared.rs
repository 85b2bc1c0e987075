//! Makes a directory ready for the engine: the step from [`Locked`] to [`Prepared`]. `init` and hooks
//! may write files that the unit reads, so this goes round until the analysis and the directory agree.

use std::sync::Arc;

use super::locked::Locked;
use super::working_dir::{Setup, WorkingDir};
use crate::base::{Diagnostic, Result};
use crate::engine::Resolved;
use crate::plan::hooks::{Hooks, Occasion};
use crate::plan::look::observed::OwnState;
use crate::plan::stop::Stop;
use crate::plan::values::binder::Binder;
use crate::plan::values::obstacle::Readiness;
use crate::project::{Hook, HookPoint, Moment};
use crate::state::State;

const MOST_ROUNDS: usize = 4;

pub struct Prepared<'a> {
    pub dir: WorkingDir<'a>,
    /// What `init` chose for all that floats.
    pub versions: Resolved,
    hooks: &'a Hooks<'a>,
    locked: Locked<'a>,
}

impl<'a> std::ops::Deref for Prepared<'a> {
    type Target = Locked<'a>;

    fn deref(&self) -> &Locked<'a> {
        &self.locked
    }
}

impl<'a> Locked<'a> {
    /// Also runs the `before_plan` hooks, takes in what they wrote, and finds a state whose address
    /// only the engine knows.
    pub fn prepare_for_plan(
        self,
        binder: &'a Binder<'a>,
        hooks: &'a Hooks<'a>,
        needed: Readiness,
    ) -> Result<Prepared<'a>, Stop> {
        let mut prepared = self.prepare(binder, hooks, Setup::Plan)?;
        if hooks.run_at(prepared.unit, HookPoint::BeforePlan, None)? && !prepared.is_current() {
            let Prepared {
                dir, mut locked, ..
            } = prepared;
            drop(dir);
            locked.analyze_again(binder)?;
            prepared = locked.prepare(binder, hooks, Setup::Plan)?;
        }
        prepared.require(needed)?;
        if matches!(prepared.state, OwnState::Unknown) && !prepared.runs_remotely() {
            let status = prepared.read_state()?.status.clone();
            prepared.locked.found(status);
        }
        Ok(prepared)
    }

    pub fn prepare(
        mut self,
        binder: &'a Binder<'a>,
        hooks: &'a Hooks<'a>,
        setup: Setup,
    ) -> Result<Prepared<'a>, Stop> {
        let mut round = 1;
        loop {
            let mut prepared = self.without_init(binder, hooks, setup)?;
            let has_run_hooks = round == 1 && prepared.run_first_hooks()?;
            if !has_run_hooks || prepared.is_current() {
                let init = || Ok(prepared.dir.init()?);
                prepared.versions = prepared.around("init", init, |_, error| error.into())?;
                if round == MOST_ROUNDS || prepared.is_current() {
                    return Ok(prepared);
                }
            }
            drop(prepared.dir);
            self = prepared.locked;
            self.analyze_again(binder)?;
            round += 1;
        }
    }

    /// For a user's own `init`, which may be the cure for one that fails.
    pub fn without_init(
        self,
        binder: &'a Binder<'a>,
        hooks: &'a Hooks<'a>,
        setup: Setup,
    ) -> Result<Prepared<'a>, Stop> {
        Ok(Prepared {
            dir: WorkingDir::open(&self, binder, hooks.narrator, setup)?,
            versions: Resolved::new(),
            hooks,
            locked: self,
        })
    }
}

impl Prepared<'_> {
    /// Says whether there were any.
    fn run_first_hooks(&self) -> Result<bool, Stop> {
        let has_run =
            self.dir.needs_init() && self.hooks.run_at(self.unit, HookPoint::BeforeInit, None)?;
        self.around(Moment::START, || Ok(()), |(), error| error.into())?;
        let mut commands = self.detail().hooks.iter().flat_map(Hook::commands);
        Ok(has_run || commands.any(|it| it == Moment::START))
    }

    /// Does `work` between the hooks of one of the engine's commands; see [`Hooks::around`].
    pub fn around<T>(
        &self,
        command: &str,
        work: impl FnOnce() -> Result<T, Stop>,
        after_work: impl FnOnce(T, Diagnostic) -> Stop,
    ) -> Result<T, Stop> {
        let engine = self.dir.engine_dir();
        let occasion = Occasion {
            command: Some(command),
            plan_json: None,
            engine: Some(&engine),
        };
        self.hooks
            .around(self.unit, &self.detail().hooks, occasion, work, after_work)
    }

    /// The unit's state as it is now. Where tfgraph cannot tell its address, only the engine in
    /// this directory can find it.
    pub fn read_state(&self) -> Result<Arc<State>, Stop> {
        Ok(match self.own_state() {
            Some(state) => self.upstreams.states.read(state)?,
            None => Arc::new(State::parse(&self.dir.pull_state()?, self.graph().hash())?),
        })
    }
}
