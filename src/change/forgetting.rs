//! `migrate --forget`: a person's word that something which the past tells of no longer counts. It
//! writes no state.

use std::fs;

use crate::analysis::Graph;
use crate::base::{Context, Diagnostic, Result};
use crate::graph::NodeId;
use crate::past::{Past, find_rescued};
use crate::state::{Address, StateLocation};

/// Forgets one thing, the first that would stop the unit, and says which. `id` may be of a unit that
/// is gone.
pub fn forget(graph: &Graph, past: &Past, id: &str) -> Result<String> {
    let record = &past.record;
    let node = graph.project().position(id);
    let present = node.and_then(|node| graph.summary(node).state.located.address());
    let (own, former): (Vec<StateLocation>, Vec<StateLocation>) = past
        .locations(id)
        .into_iter()
        .partition(|it| Some(&it.address) == present);

    let forgotten = if let Some(node) = node
        && let Some(what) = forget_unsaved(graph, past, node, present)?
    {
        what
    } else if !former.is_empty() {
        for location in &former {
            record.shared.remove_unsaved(&location.address)?;
            give_up(past, id, &location.address)?;
        }
        let addresses = Vec::from_iter(former.iter().map(|it| it.address.to_string()));
        format!("{}, which stays as it is", addresses.join(" and "))
    } else if let Some(owner) = past.taken_from(id, present) {
        record.update(id, |unit| unit.taken_from = None);
        present.map_or(Ok(()), |address| give_up(past, &owner, address))?;
        format!("that its state was that of `{owner}`")
    } else if let Some(address) = present
        && (!own.is_empty() || record.shared.filled(address)?.is_some())
    {
        record.shared.remove_filled(address)?;
        record.forget_location(id);
        format!("what {address} held")
    } else {
        let unknown = Diagnostic::new(format!("this checkout remembers no state of `{id}`"));
        return Err(
            unknown.hint("give the unit's whole id; in a fresh clone, pass `--since REF` too")
        );
    };
    record.save()?;
    Ok(forgotten)
}

fn give_up(past: &Past, id: &str, address: &Address) -> Result<()> {
    past.record.give_up(id, address);
    past.record.shared.forget(id, address)
}

/// The files stay, under names that stop nothing.
fn forget_unsaved(
    graph: &Graph,
    past: &Past,
    node: NodeId,
    address: Option<&Address>,
) -> Result<Option<String>> {
    let record = &past.record;
    let mut files = find_rescued(
        record,
        graph,
        graph.unit(node),
        &graph.files.fresh(),
        address,
        true,
    )?;
    if let Some(address) = address
        && let Some(state) = record.shared.unsaved(address)?
    {
        if files.is_empty() {
            files.push(crate::past::Rescuer::of_unit(record, graph, node).restore(&state)?);
        }
        record.shared.remove_unsaved(address)?;
    }
    let mut kept = Vec::new();
    for file in files {
        let backup = file.with_added_extension("backup");
        fs::rename(&file, &backup).context(|| format!("cannot rename {}", file.display()))?;
        kept.push(backup.display().to_string());
    }
    Ok((!kept.is_empty()).then(|| {
        format!(
            "the state that could not be saved, which is kept as {}",
            kept.join(" and ")
        )
    }))
}
