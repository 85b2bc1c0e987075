//! Takes each step from its draft to its apply, as the team would, and has every run judged.

use std::fmt::Display;

use fastrand::Rng;

use super::code::{Code, Unit};
use super::fairness;
use super::files::applied_ttl;
use super::history::{Draft, History};
use super::machines::Machines;
use super::oracle::Ledger;
use super::steps::{Change, Mishap, Reaction, Route, Step};
use crate::support::Finished;

pub struct Story {
    rng: Rng,
    history: History,
    machines: Machines,
    ledger: Ledger,
    /// The units at the laptop's last green run, which its record must have.
    laptop_knows: Vec<Unit>,
    /// A run since the last whole one failed after it had changed something.
    is_half_applied: bool,
    /// The team has left something behind for which tfgraph may refuse even a right change.
    is_untidy: bool,
    /// All that was done so far, for a failure's message.
    told: String,
}

impl Story {
    /// Starts with `code` applied from the laptop.
    pub fn new(title: &str, engine: &'static str, code: Code, rng: Rng) -> Story {
        let ids: Vec<String> = code.units().into_iter().map(|unit| unit.id).collect();
        let mut story = Story {
            rng,
            machines: Machines::new(engine, &code),
            history: History::new(code),
            ledger: Ledger::default(),
            laptop_knows: Vec::new(),
            is_half_applied: false,
            is_untidy: false,
            told: format!("{title}, on {engine}:\n- start with {}", ids.join(", ")),
        };
        let run = story.apply(Route::Laptop, None, 0, "");
        story.demand_green(&run);
        story
    }

    /// Ends early if an object was doubled where no tool could have seen it.
    pub fn take_drawn_steps(&mut self, count: usize) {
        let mut taken = 0;
        while taken < count && !(self.history.is_whole && self.ledger.has_copies()) {
            let step = Step::draw(&mut self.rng, self.history.is_whole);
            taken += usize::from(self.take(step));
        }
        println!("{}", self.told);
    }

    /// Says whether the step made sense now.
    pub fn take(&mut self, step: Step) -> bool {
        let Some(draft) = self.history.draft(step.change, step.stack, &mut self.rng) else {
            return false;
        };
        let on_laptop = step.route == Route::Laptop && self.bring_laptop_up_to_date();
        let is_healthy = self.is_healthy();
        self.told += &format!("\n- {}", draft.words);
        self.is_untidy |= match step.change {
            // What was half applied is then in no diff.
            Change::RevertUnapplied => self.is_half_applied,
            // The state was another unit's, and tfgraph may ask before it destroys anything there.
            Change::RenameKeepingKey => true,
            _ => false,
        };
        if on_laptop {
            self.through_laptop(draft, step, is_healthy);
        } else {
            self.through_pipeline(draft, step, is_healthy);
        }
        true
    }

    fn is_healthy(&self) -> bool {
        self.history.is_whole
            && !self.is_half_applied
            && !self.is_untidy
            && fairness::is_in_order(&self.history.main, &self.ledger, &self.machines.states())
    }

    /// Says whether the laptop now knows all that `--since` would tell a runner.
    fn bring_laptop_up_to_date(&mut self) -> bool {
        let units = self.history.base.units();
        if self.laptop_knows != units && self.history.is_whole {
            let is_healthy = self.is_healthy();
            self.told += "\n- bring the laptop up to date";
            let run = self.apply(Route::Laptop, None, 0, "");
            if is_healthy {
                self.demand_green(&run);
            }
        }
        self.laptop_knows == units
    }

    fn through_pipeline(&mut self, mut draft: Draft, step: Step, is_healthy: bool) {
        let mut review = self.review(&draft.code);
        if let Some(words) = draft.rework(step.reaction, &review.text()) {
            self.tell(&words);
            review = self.review(&draft.code);
        }
        let must_pass = is_healthy && draft.is_right;
        if review.status != 0 || review.text().contains("REFUSED") {
            if must_pass {
                self.harm("a right change on a healthy main fails its build", &review);
            }
            if step.reaction != Reaction::MergeAnyway {
                self.tell("it is not merged");
                return;
            }
            self.tell("it is merged all the same");
        }
        self.merge(&draft.code, &draft.words);
        let shown = review.text();
        self.deliver(Route::Pipeline, step.mishap, step.stack, &shown, must_pass);
    }

    fn through_laptop(&mut self, mut draft: Draft, step: Step, is_healthy: bool) {
        let mishap = match step.mishap {
            Some(Mishap::UnreadableStack | Mishap::LateVariable) => None,
            other => other,
        };
        self.machines.propose(&draft.code);
        self.merge(&draft.code, &draft.words);
        let must_pass = is_healthy && draft.is_right;
        let answer = self.deliver(Route::Laptop, mishap, step.stack, "", must_pass);
        if self.history.is_whole || mishap.is_some() {
            return;
        }
        let must_pass = is_healthy && !self.is_half_applied;
        let mut reworked = draft.rework(step.reaction, &answer);
        while let Some(words) = reworked.take() {
            self.tell(&words);
            self.machines.propose(&draft.code);
            self.merge(&draft.code, &words);
            let run = self.apply(Route::Laptop, None, step.stack, "");
            if run.status != 0
                && matches!(step.change, Change::RenameEnv)
                && step.reaction == Reaction::PasteBlock
            {
                reworked = draft.paste_further_blocks(&run.text());
            }
            if reworked.is_none() && must_pass {
                self.demand_green(&run);
            }
        }
    }

    fn merge(&mut self, code: &Code, words: &str) {
        self.machines.merge();
        self.history.merge(code, words);
    }

    fn review(&mut self, code: &Code) -> Finished {
        self.machines.propose(code);
        let before = (self.machines.states(), self.machines.ledger());
        let run = self.machines.build();
        self.note_run("the pull request's build", &run);
        if before != (self.machines.states(), self.machines.ledger()) {
            self.harm("a build changed a state or an object", &run);
        }
        run
    }

    /// All from the merge on. `shown` is what the review printed. Returns what the apply printed.
    fn deliver(
        &mut self,
        route: Route,
        mishap: Option<Mishap>,
        stack: usize,
        shown: &str,
        must_pass: bool,
    ) -> String {
        let mishap = match mishap {
            Some(Mishap::UnreadableStack) if !self.history.main.is_built(stack) => None,
            other => other,
        };
        if let Some(mishap) = mishap {
            self.begin(mishap, stack);
        }
        if mishap == Some(Mishap::DroppedRun) {
            return String::new();
        }
        let run = self.apply(route, mishap, stack, shown);
        match mishap {
            None if must_pass && run.text().contains("wait for approval") => self.harm(
                "a right change on a healthy main needs a second review",
                &run,
            ),
            None if must_pass => self.demand_green(&run),
            Some(Mishap::LateVariable) => self.demand_reviewed_ttl(&run),
            Some(Mishap::RefusedWrite) if run.status != 0 => self.recover_from_refused_write(),
            _ => {}
        }
        run.text()
    }

    fn begin(&mut self, mishap: Mishap, stack: usize) {
        let name = self.history.main.stacks[stack].name.clone();
        match mishap {
            Mishap::DroppedRun => self.tell("its apply is dropped"),
            Mishap::FailingProvisioner => self.tell("provisioners fail for one run"),
            Mishap::RefusedWrite => self.tell("the backend refuses writes for one run"),
            Mishap::UnreadableStack => self.tell(&format!("the runner cannot read {name}/")),
            Mishap::Drift => {
                self.tell(&format!("{name} drifts"));
                for unit in self.history.main.units() {
                    if unit.stack == Some(stack) {
                        self.machines.drift(&unit);
                    }
                }
            }
            Mishap::LateVariable => {
                let words = "a variable of the reader is changed after the review";
                self.tell(words);
                let mut code = self.history.main.clone();
                code.ttl = self.history.new_number();
                self.machines.propose(&code);
                self.merge(&code, words);
            }
        }
    }

    /// The next job starts before anyone has pushed the rescued states.
    fn recover_from_refused_write(&mut self) {
        self.is_half_applied = true;
        let units = [self.history.main.units(), self.history.base.units()].concat();
        let rescued = self.machines.rescued_states(&units);
        self.take(Step::merged(Change::Retry, 0));
        if !self.history.is_whole {
            for (name, bytes) in rescued {
                self.tell(&format!("the rescued state is pushed to {name}"));
                self.machines.push_state(&name, &bytes);
            }
        }
    }

    fn apply(
        &mut self,
        route: Route,
        mishap: Option<Mishap>,
        stack: usize,
        shown: &str,
    ) -> Finished {
        let before = (self.machines.states(), self.machines.ledger());
        let terms = fairness::terms(&self.history, &self.ledger, &before.0);
        let name = &self.history.main.stacks[stack].name;
        let run = self.machines.apply(route, mishap, name);
        let what = match route {
            Route::Pipeline => "the pipeline's apply",
            Route::Laptop => "the laptop's apply",
        };
        self.note_run(what, &run);
        let after = (self.machines.states(), self.machines.ledger());
        if let Err(harm) = self.ledger.follow(&after.1, &terms) {
            self.harm(harm, &run);
        }
        if run.status != 0 {
            self.is_half_applied |= before != after;
            return run;
        }
        let kept = fairness::kept(&self.history.main, &after.0);
        let output = format!("{shown}{}", run.text());
        if let Err(harm) = self.ledger.check_orphans(&kept, &output, &terms) {
            self.harm(harm, &run);
        }
        self.demand_nothing_to_do(route, &run);
        if route == Route::Laptop {
            self.laptop_knows = self.history.main.units();
            self.machines.note_applied_by_hand();
        }
        self.is_half_applied = false;
        self.history.note_whole();

        run
    }

    fn demand_green(&self, run: &Finished) {
        if run.status != 0 {
            self.harm("a right change on a healthy main is refused", run);
        }
    }

    /// A laptop answers for every unit, and the pipeline for those that differ from its base.
    fn demand_nothing_to_do(&self, route: Route, run: &Finished) {
        let main = &self.history.main;
        for unit in main.units() {
            if route == Route::Laptop || main.affects(&self.history.base, &unit) {
                let plan = self.machines.plan_by_hand(main, &unit);
                if plan.status != 0 {
                    let (id, found) = (&unit.id, plan.text());
                    let harm = format!("the run is green, and {id} is not applied\n{found}");
                    self.harm(harm, run);
                }
            }
        }
    }

    fn demand_reviewed_ttl(&self, run: &Finished) {
        let (states, late) = (self.machines.states(), applied_ttl(self.history.main.ttl));
        if states.values().any(|it| it.to_string().contains(&late)) {
            self.harm("a value that nobody reviewed was applied", run);
        }
    }

    fn tell(&mut self, words: &str) {
        self.told += &format!("\n    {words}");
    }

    fn note_run(&mut self, what: &str, run: &Finished) {
        self.tell(&format!("{what} ends with status {}", run.status));
        if !matches!(run.status, 0 | 1) {
            self.harm("tfgraph neither passed nor refused", run);
        }
    }

    fn harm(&self, what: impl Display, run: &Finished) -> ! {
        let (told, printed) = (&self.told, run.text());
        panic!("HARM: {what}\nafter {told}\n\nThe last run printed:\n{printed}");
    }
}
