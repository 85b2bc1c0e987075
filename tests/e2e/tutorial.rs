//! Runs `docs/start.md`: writes its files, runs its commands, and looks for the output it shows.

use regex::Regex;

use crate::support::*;

/// Columns and durations vary from run to run.
fn normalize(line: &str) -> String {
    let duration = Regex::new(r"\b[0-9.]+(ms|s)\b|\b[0-9]+m ?[0-9]+s\b").unwrap();
    let words: Vec<&str> = line.split_whitespace().collect();
    duration.replace_all(&words.join(" "), "TIME").into_owned()
}

/// The shown lines must be among the printed ones, in order. A final `…` stands for the line's
/// rest.
fn run_command(p: &Project, transcript: &str) {
    let mut shown = transcript.lines();
    let command = shown.next().unwrap();
    let finished = p.attempt(command.strip_prefix("tfgraph ").unwrap());
    let fails = transcript.lines().any(|line| line.starts_with("error"));
    let text = finished.exited(fails.into()).stdout;
    let mut printed = text.lines().map(normalize);
    for line in shown.map(normalize) {
        let is_there = match line.strip_suffix(" …") {
            Some(start) => printed.any(|printed| printed.starts_with(start)),
            None => printed.any(|printed| printed == line),
        };
        assert!(
            is_there,
            "`{command}` does not print {line:?} here:\n{text}"
        );
    }
}

on_both_engines!(the_tutorial_works_as_written);

fn the_tutorial_works_as_written(p: &mut Project) {
    let page = std::fs::read_to_string(repository("docs/start.md")).unwrap();
    let mut commands = 0;
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("hcl", file) => {
                let (path, text) = file.strip_prefix("# ").unwrap().split_once('\n').unwrap();
                p.write(path, text);
            }
            ("console", session) => {
                for transcript in format!("\n{session}").split("\n$ ").skip(1) {
                    run_command(p, transcript);
                    commands += 1;
                }
            }
            (language, _) => panic!("a `{language}` block would not be tested"),
        }
    }
    assert!(commands > 10, "the page has changed its form");
}
