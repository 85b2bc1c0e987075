//! Notes what a run has learned of a unit's state, in the record and in the history.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::past::{Past, Record};
use crate::plan::{Analyzed, Effects, History, Locked, Observed, Plan};
use crate::select::OtherEnd;
use crate::state::Status;

#[derive(Clone)]
pub struct Bookkeeper {
    pub past: Arc<Past>,
    pub history: Arc<History>,
}

impl Bookkeeper {
    pub fn record(&self) -> &Record {
        &self.past.record
    }

    pub fn note_state(&self, analyzed: &Analyzed, status: &Status) {
        if let Some(own) = analyzed.own_state() {
            self.history.note_status(analyzed.unit.id(), status);
            self.record()
                .note_state(analyzed.graph().project(), analyzed.unit.spec, own, status);
        }
    }

    /// The same for a state that the guards have let be written, or that is as the code says: it is
    /// the unit's own, whatever was there before.
    pub fn note_own_state(&self, analyzed: &Analyzed, status: &Status) {
        if let Some(own) = analyzed.own_state() {
            self.record()
                .accept_state(analyzed.unit.id(), &own.address, status);
        }
        self.note_state(analyzed, status);
    }

    /// Tells other clones whether the state has resources. Only a run that may write it does.
    pub fn share(&self, analyzed: &Analyzed, status: &Status) {
        if let Some(own) = analyzed.own_state() {
            self.record()
                .shared
                .note_applied(analyzed.unit.id(), &own.address, status);
        }
    }

    /// Tells other clones where the state holds secrets: where it has before, and where the present code puts them.
    pub fn share_all_secret_places(&self, locked: &Locked) {
        let mut places = locked.evaluation.former_secret_places.clone();
        places.absorb(&locked.evaluation.secret_places);
        if let Some(own) = locked.own_state() {
            self.record()
                .shared
                .set_secret_places(&own.address, &places);
        }
    }

    /// Forgets the moves that an apply has made void: an old address has a new resource, or the moved one is destroyed.
    /// A note that stays only costs one more refusal.
    pub fn end_transfers(&self, analyzed: &Analyzed, effects: &Effects) {
        let Some(own) = analyzed
            .own_state()
            .filter(|_| !effects.created.is_empty() || !effects.deleted.is_empty())
        else {
            return;
        };
        let (graph, id) = (analyzed.graph(), analyzed.unit.id());
        let received = self.past.transfers(id, &own.address).into;
        let mut gone: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for end in effects
            .deleted
            .iter()
            .filter_map(|it| OtherEnd::of(it, &received))
        {
            gone.entry(end.unit).or_default().insert(end.address);
        }
        for (giver, addresses) in gone {
            let state = graph
                .project()
                .position(&giver)
                .and_then(|it| graph.summary(it).state.located.address());
            if let Some(state) = state {
                let _ = self.record().edit_transfers(&giver, state, |it| {
                    it.out.retain(|old, _| !addresses.contains(old))
                });
            }
        }
        let created = BTreeSet::from_iter(&effects.created);
        let deleted = BTreeSet::from_iter(&effects.deleted);
        let _ = self.record().edit_transfers(id, &own.address, |it| {
            it.out.retain(|old, _| !created.contains(old));
            it.into.retain(|new, _| !deleted.contains(new));
        });
    }

    /// Notes that the state is as the code says. `has_output` tells which outputs it holds: the others
    /// are truly null.
    pub fn note_converged(
        &self,
        analyzed: &Analyzed,
        status: &Status,
        has_output: impl Fn(&str) -> bool,
    ) {
        self.note_own_state(analyzed, status);
        self.record()
            .note_applied(analyzed.graph(), analyzed.unit.node);
        let declared = analyzed.summary().declared.outputs.iter();
        let null: BTreeSet<String> = declared.filter(|name| !has_output(name)).cloned().collect();
        let null_outputs = (!null.is_empty()).then_some((status.fingerprint, null));
        self.history.update(analyzed.unit.id(), move |last| {
            last.null_outputs = null_outputs.clone()
        });
    }

    /// The same, where a plan without changes is the proof.
    pub fn note_unchanged(&self, observed: &Observed, plan: &Plan) {
        let is_whole_and_real =
            observed.unit.goal.arguments().is_empty() && observed.state.after_moves().is_none();
        if let Some(status) = observed.state.status()
            && is_whole_and_real
            && !plan.has_changes
        {
            let has_output = |name: &str| {
                plan.outputs
                    .get(name)
                    .is_some_and(|it| !it.bare().is_null())
            };
            self.note_converged(observed, status, has_output);
        }
    }

    /// For a plan that was made just now, and is not applied.
    pub fn note_planned(&self, locked: &Locked, plan: &Plan) {
        self.note_unchanged(locked, plan);
        if !plan.has_changes && !locked.unit.goal.is_targeted() {
            self.record()
                .set_secret_places(locked.unit.id(), locked.evaluation.secret_places.clone());
        }
    }
}
