//! What a run wants of its units. This is the one place that reads a command's [`Mode`].

use std::collections::BTreeSet;

use super::options::{Mode, Options};
use super::outcome::Verb;
use crate::analysis::Graph;
use crate::graph::NodeId;
use crate::plan::{Demand, PlanUse, Reach};
use crate::select::Selection;

/// Where a unit leaves the steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Its code is checked.
    Check,
    /// Its mirror is written.
    Render,
    /// Its state is looked at, and the cache.
    Explain,
    Preview(Baseline),
    /// Its tests are run.
    Test,
    /// Its plan, which may be to destroy, is applied.
    Apply,
}

/// What a preview takes of the units upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Baseline {
    /// Their plans, so that it shows what an apply of them all would do.
    Planned,
    /// Their states, so that it shows what has drifted.
    Applied,
}

#[derive(Clone, Copy)]
pub struct Aim {
    pub intent: Intent,
    pub verb: Verb,
    pub reach: Reach,
    pub demand: Demand,
    pub writes_states: bool,
    /// Every selected unit is to be destroyed.
    pub destroys_all: bool,
}

impl Intent {
    /// Whether the engine plans for it.
    pub fn plans(self) -> bool {
        matches!(self, Intent::Preview(_) | Intent::Apply)
    }

    /// Whether it needs the key of a plan.
    pub fn has_key(self) -> bool {
        self.plans() || self == Intent::Explain
    }
}

impl Aim {
    /// The one that the run stands for.
    pub fn engine_command(&self) -> &'static str {
        match self.verb {
            Verb::Apply => "apply",
            Verb::Destroy => "destroy",
            Verb::Test => "test",
            _ => "plan",
        }
    }
    pub fn of(options: &Options) -> Aim {
        use Mode::*;

        let mode = options.mode;
        let (intent, verb) = match mode {
            Offline => (Intent::Check, Verb::Check),
            Render | Read => (Intent::Render, Verb::Render),
            Manual => (Intent::Render, Verb::Apply),
            Explain => (Intent::Explain, Verb::DryRun),
            Build => (Intent::Preview(Baseline::Planned), Verb::Build),
            Drift => (Intent::Preview(Baseline::Applied), Verb::Drift),
            Test => (Intent::Test, Verb::Test),
            Apply => (Intent::Apply, Verb::Apply),
            Destroy => (Intent::Apply, Verb::Destroy),
        };
        let reach = Reach {
            remote_states: mode != Offline,
            decrypts: !matches!(mode, Offline | Render),
            for_keys: intent.has_key(),
            doubts_absent_outputs: matches!(mode, Build | Explain | Apply | Manual),
        };
        let purpose = match intent {
            Intent::Apply => PlanUse::Apply,
            _ if options.consent.report().is_some() => PlanUse::Rehearse,
            _ => PlanUse::Show,
        };
        let demand = Demand {
            purpose,
            refresh: options.refresh || mode == Drift,
            verify: options.verify,
            needs_json: false,
        };
        Aim {
            intent,
            verb,
            reach,
            demand,
            writes_states: matches!(mode, Apply | Destroy | Manual),
            destroys_all: mode == Destroy || options.previews_destroy,
        }
    }

    /// The units whose plans are to destroy.
    pub fn leaving(&self, graph: &Graph, selection: &Selection) -> BTreeSet<NodeId> {
        if !self.intent.has_key() {
            return BTreeSet::new();
        }
        let is_asked_for = |unit| self.destroys_all && selection.nodes.contains(&unit);
        graph
            .units()
            .filter(|&unit| is_asked_for(unit) || graph.unit(unit).settings.destroy)
            .collect()
    }

    /// The lock that the run needs on its checkout, if it needs one.
    pub fn checkout_lock(&self) -> Option<CheckoutLock> {
        match self.intent {
            _ if self.writes_states => Some(CheckoutLock::ToApply),
            Intent::Explain => None,
            _ => Some(CheckoutLock::ToBuild),
        }
    }
}

/// One process at a time builds in a checkout, so that no plan is made twice. One other may apply
/// meanwhile: each unit has a lock of its own.
#[derive(Clone, Copy)]
pub enum CheckoutLock {
    ToBuild,
    ToApply,
}
