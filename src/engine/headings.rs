//! Reads a plan's changes from its text, for the few plans of which the text says all that a preview
//! shows. The engines promise no form of that text, so one unknown heading gives no answer.

use super::plan_document::Action;

/// The address and action of each change. `None` unless the plan only creates and updates in place,
/// changes no output, and ends with the matching counts.
///
/// The text leaves out an output whose type changes and whose JSON stays the same.
pub fn creations_and_updates(text: &str) -> Option<Vec<(&str, Action)>> {
    if text.lines().any(|line| line == "Changes to Outputs:") {
        return None;
    }
    let headings = text.lines().filter_map(|line| line.strip_prefix("  # "));
    let changes: Vec<(&str, Action)> = headings.map(read_heading).collect::<Option<_>>()?;
    let created = changes.iter().filter(|it| it.1 == Action::Create).count();
    let updated = changes.len() - created;
    let counts = format!("Plan: {created} to add, {updated} to change, 0 to destroy.");
    let is_whole = !changes.is_empty() && text.lines().any(|line| line == counts);
    is_whole.then_some(changes)
}

fn read_heading(heading: &str) -> Option<(&str, Action)> {
    if let Some(address) = heading.strip_suffix(" will be created") {
        return Some((address, Action::Create));
    }
    let address = heading.strip_suffix(" will be updated in-place")?;
    Some((address, Action::Update))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAN: &str = r#"
  # t.a["x y"] will be updated in-place
  ~ resource "t" "a" {
      ~ input = <<-EOT
            # t.quoted will be created
        EOT
        # (1 unchanged attribute hidden)
    }

  # module.m.t.b will be created
  + resource "t" "b" {}

Plan: 1 to add, 1 to change, 0 to destroy.
"#;

    #[test]
    fn only_creations_and_updates_that_match_the_counts_are_read() {
        assert_eq!(
            creations_and_updates(PLAN).unwrap(),
            [
                (r#"t.a["x y"]"#, Action::Update),
                ("module.m.t.b", Action::Create)
            ]
        );
        for (old, new) in [
            ("b will be created", "b will be destroyed"),
            ("  ~ resource", "  # (moved from t.old)\n  ~ resource"),
            ("  # module.m.t.b will be created\n", ""),
            ("Plan: ", "Plan: 1 to import, "),
            ("destroy.", "destroy. Actions: 1 to invoke."),
            ("destroy.", "destroy.\n\nChanges to Outputs:\n  + o = 1"),
        ] {
            assert_eq!(
                creations_and_updates(&PLAN.replace(old, new)),
                None,
                "{new}"
            );
        }
    }
}
