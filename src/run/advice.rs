//! What only the plans of a whole run, side by side, can show.

use std::collections::{BTreeMap, BTreeSet};

use super::outcome::Outcome;
use crate::analysis::Graph;
use crate::base::Diagnostic;
use crate::change::moved_block;
use crate::engine::Action;
use crate::lang::Value;
use crate::project::UnitSpec;

fn addresses(outcome: &Outcome, action: Action) -> impl Iterator<Item = &str> {
    let changes = outcome
        .verdict
        .plan()
        .into_iter()
        .flat_map(|plan| &plan.changes);
    changes
        .filter(move |change| change.action == action && !change.is_output())
        .map(|change| change.address.as_str())
}

/// Those of the outcomes that are of units, each with its spec.
pub fn of_units<'a>(
    graph: &'a Graph,
    outcomes: &'a [Outcome],
) -> impl Iterator<Item = (&'a UnitSpec, &'a Outcome)> {
    let units = outcomes.iter().filter(|it| graph.is_unit(it.node));
    units.map(|outcome| (graph.unit(outcome.node), outcome))
}

/// The engines pass over a `-replace` that names nothing.
pub fn unmatched_replacements(replace: &[String], outcomes: &[Outcome]) -> Vec<Diagnostic> {
    let is_replaced = |wanted: &&String| {
        let mut replaced = outcomes
            .iter()
            .flat_map(|it| addresses(it, Action::Replace));
        replaced.any(|address| address == *wanted)
    };
    let unmatched = replace.iter().filter(|wanted| !is_replaced(wanted));
    unmatched
        .map(|wanted| Diagnostic::new(format!("no plan replaces {wanted}")))
        .collect()
}

/// Where one unit destroys what another in its env creates at the same address.
pub fn likely_moves<'a>(
    givers: impl Iterator<Item = (&'a UnitSpec, &'a Outcome)>,
    receivers: impl Iterator<Item = (&'a UnitSpec, &'a Outcome)>,
) -> Vec<Diagnostic> {
    let mut losers = BTreeMap::new();
    for (spec, outcome) in givers {
        losers.extend(
            addresses(outcome, Action::Delete)
                .map(|address| ((spec.env_name(), address), &spec.stack)),
        );
    }
    let mut moves: BTreeMap<(&String, &String), BTreeSet<&str>> = BTreeMap::new();
    for (spec, outcome) in receivers {
        for address in addresses(outcome, Action::Create) {
            if let Some(&from) = losers.get(&(spec.env_name(), address)) {
                moves
                    .entry((from, &spec.stack))
                    .or_default()
                    .insert(address);
            }
        }
    }
    let suggest = |((from, to), addresses): ((&String, &String), BTreeSet<&str>)| {
        let quoted = |text: &str| Value::string(text).to_hcl();
        let pairs: String = addresses
            .iter()
            .map(|it| format!("    {0} = {0}\n", quoted(it)))
            .collect();
        let block = moved_block(from, to, &format!("  resources = {{\n{pairs}  }}\n"));
        Diagnostic::new(format!(
            "`{from}` destroys what `{to}` creates; a `moved` block in the Buildfile would keep it"
        ))
        .detail(block)
    };
    moves.into_iter().map(suggest).collect()
}
