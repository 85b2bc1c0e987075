//! Words in a plan that tfgraph does not know are refused, and a resource's words are never taken
//! for the engine's.

use crate::support::*;

const CODE: &str = "app/main.tf";

/// Plays a later engine, whose plans' JSON differs by this `sed` script.
fn reword_plans(p: &Project, script: &str) {
    let real = r#""$scratch/real/${0##*/}" "$@""#;
    p.before_each("show", &format!("{real} | sed '{script}'; exit"));
}

fn format_version(version: &str) -> String {
    format!(r#"s/"format_version":"1[.][0-9]*"/"format_version":"{version}"/"#)
}

on_both_engines!(
    a_plan_in_unknown_words_is_refused,
    a_resources_error_is_no_held_lock
);

fn a_plan_in_unknown_words_is_refused(p: &mut Project) {
    p.write(CODE, data("db", "1") + &data("x", "1") + &output("1"));
    p.apply("");
    let state = p.read("app/terraform.tfstate");
    p.write(CODE, data("x", "1") + &output("2"));

    let cases = [
        (r#"s/\["delete"\]/["retire"]/"#.to_owned(), "retire"),
        (
            r#"s/\["delete"\]/["delete","archive"]/"#.to_owned(),
            "archive",
        ),
        // The only update is the output's.
        (r#"s/\["update"\]/["amend"]/"#.to_owned(), "amend"),
        (format_version("2.71"), "2.71"),
        (format_version("10.13"), "10.13"),
    ];
    for (script, word) in cases {
        reword_plans(p, &script);
        p.fails("build").says(word);
        p.fails("apply --auto-approve").says(word);
    }
    assert_eq!(p.count("apply"), 1);
    assert_eq!(p.read("app/terraform.tfstate"), state);

    // A later minor version only adds fields.
    reword_plans(p, &format_version("1.99"));
    assert_eq!(p.units("build")["app"]["changes"]["destroy"], 1);
    p.assert_no_work();
}

fn a_resources_error_is_no_held_lock(p: &mut Project) {
    let messages = [
        r#"pq: duplicate key value violates unique constraint "pg_namespace_nspname_index""#,
        "Error acquiring the state lock",
        "Error: Error acquiring the state lock\n\nLock Info:\n  ID: 4f-2",
        "Already locked for workspace creation",
    ];
    // An id is known only in the apply, and an input in the plan.
    for (attribute, call) in [("id", "apply"), ("input", "plan")] {
        for (at, message) in messages.into_iter().enumerate() {
            p.write(
                CODE,
                format!(
                    r#"
                    resource "terraform_data" "{attribute}{at}" {{
                      input = "schema"
                      lifecycle {{
                        postcondition {{
                          condition     = self.{attribute} == ""
                          error_message = {message:?}
                        }}
                      }}
                    }}
                    "#
                ),
            );
            let before = p.count(call);
            p.fails("apply --auto-approve")
                .says("postcondition failed")
                .never_says("force-unlock");
            assert_eq!(p.count(call), before + 1, "{call}: {message}");
        }
    }
}
