//! Where the team works: the git server, the state server, runners, a laptop and a bare engine. It
//! runs the commands of the shipped pipeline, and judges nothing.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::code::{Code, UPSTREAM, Unit};
use super::fairness::States;
use super::files::{write_plain, write_repository};
use super::steps::{Mishap, Route};
use crate::support::{Finished, HttpServer, Project, Running, tool};

const REPORT: &str = "../report.json";

pub struct Machines {
    /// Stays empty. Each checkout starts as a copy of it.
    blank: Project,
    origin: Project,
    laptop: Project,
    by_hand: Project,
    server: HttpServer,

    /// The name of every state that a commit has had.
    state_names: BTreeSet<String>,
    /// What tfgraph rescued in the last apply: each file's name and content.
    rescued: Vec<(String, Vec<u8>)>,
    runners: usize,
}

impl Machines {
    /// With `code` on main, and nothing applied.
    pub fn new(engine: &'static str, code: &Code) -> Machines {
        let (mut blank, server) = (Project::new(engine), HttpServer::start());
        server.authorize(&mut blank);
        let cache = format!("file://{}/cache", blank.scratch.display());
        blank.set("TFGRAPH_CACHE_URL", &cache);
        blank.set("TFGRAPH_CACHE_KEY", &"ab".repeat(32));
        blank.write("../ledger", "");
        blank.write("../sign-0", "0");
        blank.write("../sign-1", "0");
        let mut machines = Machines {
            origin: blank.clone("origin"),
            laptop: blank.clone("laptop"),
            by_hand: blank.clone("by-hand"),
            blank,
            server,

            state_names: BTreeSet::new(),
            rescued: Vec::new(),
            runners: 0,
        };
        machines.origin.git("init -q -b main");
        machines.origin.git("commit -q --allow-empty -m start");
        machines.propose(code);
        machines.merge();
        machines.laptop.git("clone -q -b main ../origin .");
        machines
    }

    /// Commits on a branch from main, in place of the last proposal.
    pub fn propose(&mut self, code: &Code) {
        self.origin.git("checkout -q -B proposal main");
        self.origin.git("rm -q -r --ignore-unmatch .");
        write_repository(&self.origin, &self.server, code);
        self.origin.git("add -A -f");
        self.origin.git("commit -q --allow-empty -m change");
        let units = code.units().into_iter();
        self.state_names.extend(units.map(|unit| unit.state));
    }

    pub fn merge(&self) {
        self.origin.git("branch -f main proposal");
    }

    /// Tells the stage that main is applied, in the format of the docs.
    pub fn note_applied_by_hand(&self) {
        let commit = self.origin.git("rev-parse main");
        let progress =
            serde_json::json!({"version": 1, "applied": [commit.trim()], "attempted": []});
        let scribe = self.blank.clone("scribe");
        scribe.write("stage.json", progress.to_string());
        scribe.commit();
        scribe.git("push -q -f ../origin main:refs/tfgraph/all");
    }

    fn runner(&mut self, branch: &str) -> Project {
        self.runners += 1;
        let runner = self.blank.clone(&format!("runner{}", self.runners));
        runner.git(&format!("clone -q -b {branch} ../origin ."));
        runner
    }

    /// The proposal's job.
    pub fn build(&mut self) -> Finished {
        let runner = self.runner("proposal");
        let _ = fs::remove_file(runner.path(REPORT));
        let finished = runner
            .spawn_tested(&format!(
                "ci plan all --since origin/main --report json={REPORT}"
            ))
            .finish();
        runner
            .spawn_tested(&format!(
                "ci review {REPORT} --since origin/main --no-comment"
            ))
            .finish();
        fs::remove_dir_all(&runner.root).unwrap();
        finished
    }

    /// Applies main. `stack` is the directory that a mishap may make unreadable.
    pub fn apply(&mut self, route: Route, mishap: Option<Mishap>, stack: &str) -> Finished {
        match mishap {
            Some(Mishap::FailingProvisioner) => self.blank.write("../broken", ""),
            Some(Mishap::RefusedWrite) => self.server.fail("POST", 500),
            _ => {}
        }
        let finished = match route {
            Route::Pipeline => {
                let is_closed = mishap == Some(Mishap::UnreadableStack);
                let closed = is_closed.then_some(stack);
                let mut run = self.apply_on_runner("ci apply all", closed);
                while run.status == 2 && mishap != Some(Mishap::LateVariable) {
                    let (_, rest) = run.stderr.rsplit_once("`tfgraph ").unwrap();
                    let next = self.apply_on_runner(rest.split('`').next().unwrap(), closed);
                    run = Finished {
                        stdout: run.text() + &next.stdout,
                        ..next
                    };
                }
                Finished {
                    status: if run.status == 2 { 1 } else { run.status },
                    ..run
                }
            }
            Route::Laptop => {
                self.laptop.git("pull -q --ff-only");
                let finished = self.laptop.spawn_tested("apply --auto-approve").finish();
                self.rescued = take_rescued(&self.laptop);
                finished
            }
        };
        let _ = fs::remove_file(self.blank.path("../broken"));
        self.server.recover();
        finished
    }

    fn apply_on_runner(&mut self, args: &str, unreadable: Option<&str>) -> Finished {
        let runner = self.runner("main");

        let finished = match unreadable {
            Some(dir) => {
                runner.chmod(dir, 0o000);
                let finished = run_as_user(&runner, args);
                runner.chmod(dir, 0o755);
                finished
            }
            None => runner.spawn_tested(args).finish(),
        };
        self.rescued = take_rescued(&runner);
        fs::remove_dir_all(&runner.root).unwrap();
        finished
    }

    /// The states that the last apply could not save, by their names on the server.
    pub fn rescued_states(&self, units: &[Unit]) -> Vec<(String, Vec<u8>)> {
        let with_name = |(file, bytes): &(String, Vec<u8>)| {
            let mut units = units.iter();
            let unit = units.find(|unit| file.starts_with(&format!("errored-{}-", unit.id)))?;
            Some((unit.state.clone(), bytes.clone()))
        };
        self.rescued.iter().filter_map(with_name).collect()
    }

    pub fn push_state(&self, name: &str, bytes: &[u8]) {
        self.server.put(name, bytes);
    }

    /// Gives a unit's things a size that no code has. They have no remote side that could drift.
    pub fn drift(&self, unit: &Unit) {
        let Some(mut state) = self.server.state(&unit.state) else {
            return;
        };
        state["serial"] = Value::from(state["serial"].as_u64().unwrap() + 1);
        let resources = state["resources"].as_array_mut().into_iter().flatten();
        for resource in resources.filter(|resource| resource["name"] == "it") {
            for instance in resource["instances"].as_array_mut().into_iter().flatten() {
                let size = serde_json::json!({ "value": -1, "type": "number" });
                instance["attributes"]["input"] = size.clone();
                instance["attributes"]["output"] = size;
            }
        }
        self.push_state(&unit.state, state.to_string().as_bytes());
    }

    pub fn states(&self) -> States {
        let names = self.state_names.iter();
        names
            .filter_map(|name| self.server.state(name).map(|state| (name.clone(), state)))
            .collect()
    }

    pub fn ledger(&self) -> String {
        self.blank.read("../ledger")
    }

    /// Its status is 0 if the engine finds nothing to do.
    pub fn plan_by_hand(&self, code: &Code, unit: &Unit) -> Finished {
        let mut units = code.units().into_iter();
        let upstream = units.find(|it| it.stack == Some(UPSTREAM) && it.account == unit.account);
        let state = upstream.and_then(|it| self.server.state(&it.state));
        let state = state.unwrap_or_default();
        let ids = state["outputs"]["ids"]["value"]
            .as_str()
            .unwrap_or_default();
        let p = &self.by_hand;
        let is_new = !p.exists(&unit.state);
        write_plain(p, &self.server, code, unit, ids);
        let engine = |args: &str| {
            let mut command = p.command(tool(p.engine), args);
            Running::start(command.current_dir(p.path(&unit.state))).finish()
        };
        if is_new {
            engine("init -input=false").exited(0);
        }
        engine("plan -input=false -lock=false -no-color -detailed-exitcode")
    }
}

/// Takes the files away, so that only the shared cache can tell the next run of them.
fn take_rescued(checkout: &Project) -> Vec<(String, Vec<u8>)> {
    let mut rescued = Vec::new();
    for file in checkout.files("") {
        let name = file.file_name().unwrap().to_string_lossy().into_owned();
        if name.starts_with("errored-") && name.ends_with(".tfstate") {
            rescued.push((name, fs::read(&file).unwrap()));
            fs::remove_file(&file).unwrap();
        }
    }
    rescued
}

/// Runs tfgraph so that file modes apply, also when root runs the tests.
fn run_as_user(p: &Project, args: &str) -> Finished {
    if !rustix::process::geteuid().is_root() {
        return p.spawn_tested(args).finish();
    }
    let built = env!("CARGO_BIN_EXE_tfgraph");
    let binary = std::env::var("TEST_BINARY").unwrap_or_else(|_| built.to_owned());
    let rights = "-dac_override,-dac_read_search";
    let flags = format!("--bounding-set={rights} --inh-caps={rights}");
    let mut command = p.command(tool("setpriv"), &flags);
    Running::start(command.arg(binary).args(args.split(' '))).finish()
}
