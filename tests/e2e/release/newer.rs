//! A record that a later release wrote is neither guessed at nor taken for a damaged one.

use crate::support::*;

const RECORD: &str = ".tfgraph/states.json";

#[test]
fn a_newer_record_is_refused_and_stays_as_it_is() {
    let p = Project::new("tofu");
    p.write("a/main.tf", data("x", "1"));
    p.apply("");
    p.write("a/main.tf", data("x", "2"));
    let present = p.read(RECORD);
    let mut same_shape: serde_json::Value = serde_json::from_str(&present).unwrap();
    same_shape["version"] = 999.into();
    let other_shape = r#"{"units": ["a"], "version": 999}"#;

    for record in [same_shape.to_string(), other_shape.to_owned()] {
        p.write(RECORD, &record);
        for command in ["build", "apply --auto-approve"] {
            p.fails(command).says("newer").never_says("damaged");
            assert_eq!(p.read(RECORD), record, "after {command}");
            assert!(!p.exists(".tfgraph/states.damaged"));
        }
    }
    assert_eq!(p.count("apply"), 1);

    p.write(RECORD, present);
    assert_eq!(p.statuses("apply --auto-approve"), ["a applied"]);
}
