//! `TFGRAPH_LOG=debug` tells each engine call and each decision, on stderr and without secrets.

use regex::Regex;

use crate::support::*;

const UNITS: [&str; 2] = ["network", "service"];

/// Two copies of one project, of which the second logs.
fn quiet_and_logging() -> (Project, Project) {
    let quiet = Project::new("tofu");
    // No path has a unit's id in it, and the order of the units is fixed.
    quiet.write(
        "Buildfile",
        r#"
        stack "network" {
          source = "first"
        }

        stack "service" {
          source = "second"
          after  = ["network"]
        }
        "#,
    );
    quiet.write("first/main.tf", data("x", "1"));
    quiet.write("second/main.tf", data("x", "1"));
    let mut logging = quiet.clone("logging");
    logging.set("TFGRAPH_LOG", "debug");
    (quiet, logging)
}

/// How many more lines of stderr have this word with the log than without.
fn added_lines(quiet: &Finished, logged: &Finished, word: &str) -> usize {
    let word = Regex::new(&format!(r"\b{word}\b")).unwrap();
    let count = |it: &Finished| it.stderr.lines().filter(|line| word.is_match(line)).count();
    count(logged).saturating_sub(count(quiet))
}

#[test]
fn each_engine_call_and_each_decision_has_a_line() {
    let (quiet, logging) = quiet_and_logging();
    let time = Regex::new(r" *\b[0-9.]+m?s\b").unwrap();
    // Each unit is planned, then cached, then applied.
    for command in ["build -j 1", "build -j 1", "apply -j 1 --auto-approve"] {
        let plain = quiet.run(command);
        let before = logging.calls().len();
        let logged = logging.run(command);
        let calls = logging.calls().split_off(before);
        for call in &calls {
            let subcommand = call.args.split(' ').next().unwrap();
            let made = calls.iter().filter(|it| it.is(subcommand)).count();
            assert!(
                added_lines(&plain, &logged, subcommand) >= made,
                "{made} calls of `{subcommand}` in `{command}`:\n{}",
                logged.stderr
            );
        }
        for unit in UNITS {
            assert!(
                added_lines(&plain, &logged, unit) > 0,
                "`{unit}` in `{command}`:\n{}",
                logged.stderr
            );
        }
        assert_eq!(
            time.replace_all(&logged.stdout, ""),
            time.replace_all(&plain.stdout, "")
        );
    }
    assert_eq!(logging.count("apply"), 4);
}

#[test]
fn no_secret_is_in_it() {
    let mut p = Project::new("tofu");
    let key = "5a".repeat(32);
    let secrets = [
        ("TF_VAR_token", "marker-of-a-variable"),
        ("TF_CLI_ARGS_plan", "-var=pin=marker-of-the-arguments"),
        ("AWS_SECRET_ACCESS_KEY", "marker-of-a-login"),
        ("TFGRAPH_CACHE_KEY", key.as_str()),
    ];
    for (name, value) in secrets {
        p.set(name, value);
    }
    p.set("TFGRAPH_LOG", "debug");
    p.write(
        "Buildfile",
        stack(
            "app",
            &["credentials = { SESSION = getenv(\"AWS_SECRET_ACCESS_KEY\") }"],
        ),
    );
    let variables = ["password", "token", "pin"].map(|name| variable(name, &["sensitive = true"]));
    p.write(
        "stacks/app/main.tf",
        variables.concat() + &data("x", "[var.password, var.token, var.pin]"),
    );

    for command in ["build", "apply --auto-approve"] {
        let logged = p.run(&format!("{command} -var password=marker-of-a-flag"));
        logged.never_says("marker-of").never_says(&key);
        assert!(logged.stderr.contains("show"), "{}", logged.stderr);
    }
    assert_eq!(
        p.read("stacks/app/terraform.tfstate")
            .matches("marker-of")
            .count(),
        6
    );
}
