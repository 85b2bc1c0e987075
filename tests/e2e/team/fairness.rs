//! What a run can be held to: only what its code, its base and their states could show.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::code::{Code, THINGS, Unit};
use super::files::address;
use super::history::History;
use super::oracle::{Ledger, Terms};

/// Every state on the server, by name.
pub type States = BTreeMap<String, Value>;

/// The ids of the things in a state.
fn ids(state: &Value) -> Vec<&str> {
    let resources = state["resources"].as_array().into_iter().flatten();
    resources
        .filter(|resource| resource["name"] == "it")
        .flat_map(|resource| resource["instances"].as_array().into_iter().flatten())
        .filter_map(|instance| instance["attributes"]["id"].as_str())
        .collect()
}

fn holder<'a>(units: &'a [Unit], states: &States, id: &str) -> Option<&'a Unit> {
    let holds = |state: &Value| ids(state).contains(&id);
    units
        .iter()
        .find(|unit| states.get(&unit.state).is_some_and(holds))
}

/// The index of the thing that an object stands for.
fn thing(name: &str) -> usize {
    THINGS.iter().position(|it| name.starts_with(*it)).unwrap()
}

/// The terms of the next run. A laptop runs only if its record has the units of the base.
pub fn terms(history: &History, ledger: &Ledger, states: &States) -> Terms {
    let main = &history.main;
    let known = [main.units(), history.base.units()].concat();
    let mut terms = Terms {
        declared: main.declared(),
        ..Terms::default()
    };
    for (id, name) in &ledger.live {
        let Some(unit) = holder(&known, states, id) else {
            // An object that is in no state at all is in a rescued one, which every clone must heed.
            if states.values().any(|it| ids(it).contains(&id.as_str())) {
                terms.unseen.insert(id.clone());
            }
            continue;
        };
        let places = vec![unit.id.clone(), format!("/{}", unit.state)];
        terms.places.insert(id.clone(), places);
        // A block that is mistyped on one side still says that the object is to be kept.
        let address = address(THINGS[thing(name)]);
        let has_block = main.blocks.iter().any(|block| block.contains(&address));
        if main.homes[thing(name)] != unit.stack && !has_block {
            terms.remade.insert(id.clone());
        }
    }
    terms
}

/// The ids in the states of the present units.
pub fn kept(code: &Code, states: &States) -> BTreeSet<String> {
    let units = code.units();
    let present = units.iter().filter_map(|unit| states.get(&unit.state));
    present.flat_map(ids).map(str::to_owned).collect()
}

/// Just what is declared is alive, and each object is in the state of the unit that declares it.
pub fn is_in_order(code: &Code, ledger: &Ledger, states: &States) -> bool {
    let units = code.units();
    let alive: BTreeSet<String> = ledger.live.values().cloned().collect();
    alive == code.declared()
        && ledger.live.iter().all(|(id, name)| {
            holder(&units, states, id).is_some_and(|unit| unit.stack == code.homes[thing(name)])
        })
}
