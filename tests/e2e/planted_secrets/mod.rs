//! Random markers go from every source of secrets through random functions, modules and stacks. No
//! command's output and no report may hold one, plain or encoded.
//!
//! Each run also proves that it could fail: the search must find every marker in the output that is
//! documented to be in clear. `support/seeded.rs` has the variables for other seeds and more flows.

mod flows;
mod search;

use std::collections::BTreeSet;

use fastrand::Rng;

use self::flows::{Flow, SOURCES, marker, write_project};
use self::search::Decoded;
use crate::support::*;

const FORMATS: &[&str] = &["json", "markdown", "html", "junit", "gitlab"];
const DEFAULT_FLOWS: usize = 16;

on_both_engines!(no_marker_is_shown);

fn no_marker_is_shown(p: &mut Project) {
    for seed in seeds(p) {
        Case::new(Project::new(p.engine), seed).run();
    }
}

struct Case {
    p: Project,
    server: HttpServer,
    rng: Rng,
    seed: u64,
    flows: Vec<Flow>,
    /// Every marker that was ever planted, with where it went.
    planted: Vec<(String, String)>,
    leaks: BTreeSet<String>,
}

impl Case {
    fn new(mut p: Project, seed: u64) -> Case {
        let mut rng = Rng::with_seed(seed);
        let server = HttpServer::start();
        server.authorize(&mut p);
        let sources = SOURCES.iter().cycle().take(steps(DEFAULT_FLOWS));
        let flows = sources
            .enumerate()
            .map(|(number, source)| Flow::random(&mut rng, number, *source))
            .collect();
        Case {
            p,
            server,
            rng,
            seed,
            flows,
            planted: Vec::new(),
            leaks: BTreeSet::new(),
        }
    }

    fn run(&mut self) {
        self.plant_credentials();
        self.plant_flows();
        self.look_around("before the first apply");
        self.with_reports("first apply", "apply --auto-approve");
        self.assert_the_search_finds_each_flow();

        for flow in &mut self.flows {
            flow.marker = marker(&mut self.rng);
        }
        self.plant_flows();
        self.look_around("during a rotation");
        self.with_reports("rotation", "drift");
        self.with_reports("rotation", "apply --auto-approve");

        // A value that the reader has transformed is beyond recognition once its code is gone.
        for flow in &mut self.flows {
            flow.is_read = flow.is_transformed_by_its_reader();
        }
        self.plant_flows();
        self.with_reports("after a last use is removed", "build");
        self.with_reports("at the end", "destroy --auto-approve");

        let leaks: Vec<_> = self.leaks.iter().map(String::as_str).collect();
        assert!(
            leaks.is_empty(),
            "LEAK with seed {}:\n{}",
            self.seed,
            leaks.join("\n")
        );
    }

    /// A provisioner, a hook and a task each print their whole environment.
    fn plant_credentials(&mut self) {
        let given = marker(&mut self.rng);
        let printed = marker(&mut self.rng);
        let key: String = (0..64).map(|_| self.rng.digit(16)).collect();
        self.p.write("../given", &given);
        self.p
            .script("../login", &format!("echo PRINTED={printed}"));
        self.p.set("TFGRAPH_CACHE_KEY", &key);
        let url = format!("file://{}/shared", self.p.scratch.display());
        self.p.set("TFGRAPH_CACHE_URL", &url);
        self.planted.extend([
            (given, "`credentials`".into()),
            (printed, "`credentials_command`".into()),
            (key, "the shared cache's key".into()),
            (HttpServer::PASSWORD.into(), "the backend's password".into()),
        ]);
    }

    fn plant_flows(&mut self) {
        write_project(&mut self.p, &self.server, &self.flows);
        for flow in &self.flows {
            self.planted.push((flow.marker.clone(), flow.to_string()));
        }
    }

    fn look_around(&mut self, when: &str) {
        self.with_reports(when, "build");
        self.with_reports(when, "build --json");
        for command in [
            "list --all",
            "graph --files",
            "check",
            "check --format sarif",
        ] {
            self.command(when, command);
        }
        for unit in ["up", "down"] {
            for command in [
                "show {}",
                "explain {}",
                "vars {}",
                "vars {} --json",
                "output {}",
                "inspect {} '*'",
            ] {
                self.command(when, &command.replace("{}", unit));
            }
        }
    }

    fn command(&mut self, when: &str, args: &str) {
        let finished = self.p.spawn_tested(args).finish().exited(0);
        let name = args.split(" --report").next().unwrap();
        self.search(&format!("`{name}` {when}"), &finished.text());
    }

    fn with_reports(&mut self, when: &str, args: &str) {
        let flags = FORMATS
            .iter()
            .map(|format| format!(" --report {format}=../report.{format}"));
        self.command(when, &(args.to_owned() + &flags.collect::<String>()));
        for format in FORMATS {
            let text = self.p.read(&format!("../report.{format}"));
            self.search(&format!("a report of `{args}` {when}"), &text);
        }
        self.search_caches(&format!("after `{args}` {when}"));
    }

    /// What was encrypted in the repository must not lie in `.tfgraph` in clear either.
    fn search_caches(&mut self, when: &str) {
        for file in self.p.files(".tfgraph") {
            let bytes = std::fs::read(self.p.root.join(&file)).unwrap_or_default();
            let decoded = Decoded::new(&String::from_utf8_lossy(&bytes));
            for flow in self.flows.iter().filter(|flow| flow.is_encrypted()) {
                if decoded.holds(&flow.marker) {
                    self.leaks
                        .insert(format!("{flow}: in {} {when}", file.display()));
                }
            }
        }
    }

    fn search(&mut self, place: &str, text: &str) {
        let decoded = Decoded::new(text);
        for (marker, origin) in &self.planted {
            if decoded.holds(marker) {
                let line = text.lines().find(|line| Decoded::new(line).holds(marker));
                let line: String = line.unwrap_or_default().trim().chars().take(120).collect();
                self.leaks.insert(format!("{origin}: in {place}: {line}"));
            }
        }
    }

    fn assert_the_search_finds_each_flow(&self) {
        let state = self
            .p
            .spawn_tested("run down -- state pull")
            .finish()
            .exited(0);
        let decoded = Decoded::new(&state.stdout);
        for flow in &self.flows {
            assert!(
                decoded.holds(&flow.marker),
                "a leak of {flow} would go unseen"
            );
        }
    }
}
