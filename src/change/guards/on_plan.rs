//! The guards on what a plan would do.

use std::collections::BTreeSet;

use super::hints::{lost_state_hint, migrate_command, moved_block, stack_of};
use super::on_dependents::{Dependents, judge_dependents};
use super::on_protected::{Protected, Strayed};
use crate::base::{Diagnostic, Place, Result};
use crate::lang::Value;
use crate::plan::Effects;
use crate::project::address_matcher;
use crate::state::without_keys;

#[derive(Default)]
pub struct PlanFacts<'a> {
    pub id: &'a str,
    /// See [`migrate_command`].
    pub flags: String,
    pub place: Option<Place>,
    /// The setting that protects the unit.
    pub protection: Option<&'a str>,
    /// A protected unit whose state it gets in this very change.
    pub protected_giver: Option<String>,
    pub protected_resources: Vec<Protected<'a>>,
    /// Its present `protect_resources`.
    pub own_patterns: &'a [String],
    /// Its state's address, if that had resources and is now absent or another state.
    pub lost_state: Option<String>,
    pub allow_destroy: bool,
    /// The unit whose resources its state held when it got that address.
    pub taken_from: Option<String>,
    pub has_resources: bool,
    pub is_targeted: bool,
    /// The missing units that it may be or take in, each with the addresses in its state.
    pub missing: Vec<(&'a str, Result<Vec<String>>)>,
    /// The unit that its state has moved to, with the addresses in that one's.
    pub heir: Option<(&'a str, Vec<String>)>,
    pub misplaced: Option<Misplaced>,
    pub strayed: Option<Strayed>,
    /// Says which other unit has an object that it would destroy.
    pub shared: Option<Diagnostic>,
    pub dependents: Dependents,
}

/// Resources that a move has to do with, and that one unit's state has while another's code declares them.
pub struct Misplaced {
    pub holder: String,
    pub declarer: String,
    /// In the first unit, and in the second.
    pub addresses: Vec<(String, String)>,
    /// Then the code is from before it. Otherwise its block was removed too soon.
    pub is_move_done: bool,
}

type PlanGuard = fn(&PlanFacts, &Effects) -> Result<()>;

const ON_THE_PLAN: [PlanGuard; 11] = [
    refuse_protected,
    refuse_protected_resources,
    refuse_slipping_out,
    refuse_remaking_the_moved,
    refuse_misplaced,
    refuse_shared,
    refuse_takeover,
    refuse_refill,
    refuse_duplicates,
    refuse_strayed,
    refuse_live_dependents,
];

/// Every refusal, the gravest first.
pub fn judge_plan(facts: &PlanFacts, effects: &Effects) -> Vec<Diagnostic> {
    ON_THE_PLAN
        .iter()
        .filter_map(|guard| guard(facts, effects).err())
        .collect()
}

fn refuse_protected(facts: &PlanFacts, effects: &Effects) -> Result<()> {
    if !effects.is_teardown && !effects.deletes_all {
        return Ok(());
    }
    let error = match (facts.protection, &facts.protected_giver) {
        (Some(setting), _) => Diagnostic::new("it is protected, and this would destroy it")
            .hint(format!("remove `{setting}` first")),
        (None, Some(giver)) => Diagnostic::new(format!(
            "it has the resources of `{giver}`, which was protected, and this would destroy them"
        ))
        .hint("lift the protection in one change, and destroy them in the next"),
        (None, None) => return Ok(()),
    };
    Err(error.at(facts.place.clone()))
}

fn refuse_protected_resources(facts: &PlanFacts, effects: &Effects) -> Result<()> {
    let mut lost = BTreeSet::new();
    for protected in facts
        .protected_resources
        .iter()
        .filter(|_| !facts.allow_destroy)
    {
        lost.extend(protected.losses(effects)?);
        if effects.is_unknown {
            lost.extend(protected.patterns.iter().map(String::as_str));
        }
    }
    if lost.is_empty() {
        return Ok(());
    }
    let names = Vec::from_iter(lost).join(", ");
    Err(Diagnostic::new(format!(
        "this would destroy or replace what `protect_resources` names: {names}"
    ))
    .at(facts.place.clone())
    .hint("pass `--allow-destroy` to `tfgraph apply` or `destroy` if that is meant"))
}

/// The pattern may still match in another env, and then nothing else would tell.
fn refuse_slipping_out(facts: &PlanFacts, effects: &Effects) -> Result<()> {
    if facts.allow_destroy || facts.own_patterns.is_empty() || effects.renamed.is_empty() {
        return Ok(());
    }
    let protected = address_matcher(facts.own_patterns)?;
    let slips_out = |(new, old): &(&String, &String)| {
        protected.is_match(old) && !protected.is_match(new) && !effects.destroyed.contains(new)
    };
    let Some((new, old)) = effects.renamed.iter().find(slips_out) else {
        return Ok(());
    };
    Err(Diagnostic::new(format!(
        "{old} becomes {new}, which `protect_resources` does not name"
    ))
    .at(facts.place.clone())
    .hint("add the new address there; or remove the old one, to end the protection"))
}

/// The `resources` of a `moved` block.
fn resources_line<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    let quoted = |address: &String| Value::string(address.as_str()).to_hcl();
    let pair = |(old, new)| format!("{} = {}", quoted(old), quoted(new));
    format!(
        "  resources = {{ {} }}\n",
        Vec::from_iter(pairs.into_iter().map(pair)).join(", ")
    )
}

fn under_the_same_names<'a>(addresses: impl IntoIterator<Item = &'a String>) -> String {
    resources_line(addresses.into_iter().map(|it| (it, it)))
}

fn refuse_strayed(facts: &PlanFacts, _: &Effects) -> Result<()> {
    let Some(Strayed { address, from, to }) =
        facts.strayed.as_ref().filter(|_| !facts.allow_destroy)
    else {
        return Ok(());
    };
    let resources = under_the_same_names([address]);
    Err(Diagnostic::new(format!("the code of {address} has gone from `{from}` to `{to}`, and the resource, which is protected, has not"))
        .detail(moved_block(from, to, &resources))
        .hint("put this block in the Buildfile; if they are two resources, pass `--allow-destroy`"))
}

fn refuse_remaking_the_moved(facts: &PlanFacts, effects: &Effects) -> Result<()> {
    match &facts.heir {
        Some((heir, addresses)) if !facts.allow_destroy && creates_most_of(effects, addresses) => {
            let message =
                format!("it would make again the resources that have moved from it to `{heir}`");
            Err(Diagnostic::new(message).hint(
                "remove this stack; if it is a new one with the old name, pass `--allow-destroy`",
            ))
        }
        _ => Ok(()),
    }
}

fn refuse_misplaced(facts: &PlanFacts, _: &Effects) -> Result<()> {
    let Some(Misplaced {
        holder,
        declarer,
        addresses,
        is_move_done,
    }) = facts.misplaced.as_ref().filter(|_| !facts.allow_destroy)
    else {
        return Ok(());
    };
    let (held, declared) = &addresses[0];
    let (message, way_out) = if *is_move_done {
        (
            format!(
                "{declared} has moved from `{declarer}` to `{holder}`, and this code would make it anew in its old place"
            ),
            "merge the change that moved it, or move it back with this block",
        )
    } else {
        (
            format!(
                "{held} has yet to move from `{holder}` to `{declarer}`, and its `moved` block is gone"
            ),
            "keep this block until every env is applied",
        )
    };
    let resources = resources_line(addresses.iter().map(|(held, declared)| (held, declared)));
    Err(Diagnostic::new(message)
        .detail(moved_block(
            stack_of(holder),
            stack_of(declarer),
            &resources,
        ))
        .hint(format!(
            "{way_out}; if it is another resource, pass `--allow-destroy`"
        )))
}

fn refuse_shared(facts: &PlanFacts, _: &Effects) -> Result<()> {
    facts
        .shared
        .clone()
        .filter(|_| !facts.allow_destroy)
        .map_or(Ok(()), Err)
}

/// Whether what the plan creates and these addresses share at least half of each, or are several of which one side has all.
fn creates_most_of(effects: &Effects, addresses: &[String]) -> bool {
    let created: BTreeSet<&String> = effects.created.iter().collect();
    let shared = addresses.iter().filter(|it| created.contains(it)).count();
    let is_a_part = shared > 1 && shared == created.len().min(addresses.len());
    is_a_part || shared > 0 && shared * 2 >= created.len().max(addresses.len())
}

/// Whatever else it creates, and under whatever keys.
fn creates_half_the_blocks_of(effects: &Effects, addresses: &[String]) -> bool {
    let blocks = |all: &[String]| BTreeSet::from_iter(all.iter().filter_map(|it| without_keys(it)));
    let held = blocks(addresses);
    let shared = blocks(&effects.created).intersection(&held).count();
    shared > 0 && shared * 2 >= held.len()
}

/// The resources of a state that was deleted or overwritten are most likely still there.
fn refuse_refill(facts: &PlanFacts, effects: &Effects) -> Result<()> {
    let Some(address) = facts
        .lost_state
        .as_ref()
        .filter(|_| effects.is_unknown || !effects.created.is_empty())
    else {
        return Ok(());
    };
    let message = format!(
        "{address} had resources and is now absent, empty or another state, so this may make them again"
    );
    Err(Diagnostic::new(message).hint(lost_state_hint(facts.id, &facts.flags)))
}

/// A unit at another's former address is most often that one under a new name. If its plan would
/// destroy what is there, it may as well be a mistake.
fn refuse_takeover(facts: &PlanFacts, effects: &Effects) -> Result<()> {
    let Some(owner) = facts
        .taken_from
        .as_ref()
        .filter(|_| !effects.destroyed.is_empty())
    else {
        return Ok(());
    };
    let migrate = migrate_command(facts.id, &facts.flags);
    Err(Diagnostic::new(format!("its state was that of `{owner}`, and this would destroy resources in it"))
.hint(format!("give it an address of its own; or, if they are now this unit's, say so in a `moved` block or run `{migrate} --forget`")))
}

/// A new unit that would make what a missing one has is that one under a new name.
fn refuse_duplicates(facts: &PlanFacts, effects: &Effects) -> Result<()> {
    if effects.created.is_empty() || facts.allow_destroy {
        return Ok(());
    }

    for (id, addresses) in &facts.missing {
        let addresses = addresses.as_ref().map_err(|error| {
            let message = format!(
                "`{id}` is gone, and its state cannot be compared: {}",
                error.message
            );
            Diagnostic::new(message).hint("if this is another stack, pass `--allow-destroy`")
        })?;
        let begins_a_copy = facts.is_targeted
            && !facts.has_resources
            && effects.created.iter().all(|it| addresses.contains(it));
        let is_a_grown_copy =
            !facts.has_resources && creates_half_the_blocks_of(effects, addresses);
        if begins_a_copy || is_a_grown_copy || creates_most_of(effects, addresses) {
            // A whole state moves only into an empty one.
            let copies = effects.created.iter().filter(|it| addresses.contains(it));
            let resources = if facts.has_resources {
                under_the_same_names(copies)
            } else {
                String::new()
            };
            return Err(Diagnostic::new(format!("it would make again the resources of `{id}`, which is gone"))
                .detail(moved_block(id, facts.id, &resources))
                .hint("if it was renamed, put this block in the Buildfile; if it is another stack, destroy the old one in an earlier change, or pass `--allow-destroy`"));
        }
    }
    Ok(())
}

fn refuse_live_dependents(facts: &PlanFacts, effects: &Effects) -> Result<()> {
    if !effects.is_teardown {
        return Ok(());
    }
    judge_dependents(
        &facts.dependents,
        "this would destroy it, while these still depend on it",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word sets one fact, or one effect.
    fn refusals(words: &str) -> Vec<String> {
        let patterns = ["db.main".to_owned()];
        let mut facts = PlanFacts::default();
        let mut effects = Effects::default();
        let addresses = |names: &[&str]| Vec::from_iter(names.iter().map(|it| it.to_string()));
        for word in words.split(' ') {
            match word {
                "protect" => facts.protection = Some("protect = true"),
                "protect-db" => facts.protected_resources.push(Protected {
                    patterns: patterns.to_vec(),
                    moved: None,
                }),
                "protected-giver" => facts.protected_giver = Some("old".into()),
                "lost" => facts.lost_state = Some("s3://b/k".into()),
                "-all" => effects.deletes_all = true,
                "own-db" => facts.own_patterns = &patterns,
                "db>other" => effects.renamed = [("db.other".into(), "db.main".into())].into(),
                "other>db" => effects.renamed = [("db.main".into(), "db.other".into())].into(),
                "applied" => facts.has_resources = true,
                "moved-out" | "not-moved" => {
                    facts.misplaced = Some(Misplaced {
                        holder: "new".into(),
                        declarer: "old".into(),
                        addresses: vec![("db.it".into(), "db.main".into())],
                        is_move_done: word == "moved-out",
                    })
                }
                "+db[0]" => effects.created.push("db.main[0]".into()),
                "missing-three" => facts
                    .missing
                    .push(("old", Ok(addresses(&["a.a", "a.b", "a.c"])))),
                "partial" => facts.is_targeted = true,
                "allow" => facts.allow_destroy = true,
                "taken" => facts.taken_from = Some("old".into()),
                "missing-db" => facts.missing.push(("old", Ok(addresses(&["db.main"])))),
                "missing-many" => facts.missing.push((
                    "old",
                    Ok(addresses(&["db.main", "a.a", "a.b", "a.c", "a.d"])),
                )),
                "missing-unknown" => facts.missing.push(("old", Err(Diagnostic::new("403")))),
                "reader" => facts.dependents.readers.push("web".into()),
                "teardown" => effects.is_teardown = true,
                "unknown" => effects.is_unknown = true,
                "-db" => effects.destroyed.push("db.main[0]".into()),
                "-other" => effects.destroyed.push("db.other".into()),
                "+db" => effects.created.push("db.main".into()),
                "+others" => effects.created.extend(addresses(&["a.a", "a.b"])),
                _ => panic!("{word}"),
            }
        }
        let refusals = judge_plan(&facts, &effects).into_iter();
        refusals.map(|it| it.message.clone()).collect()
    }

    #[test]
    fn a_harmless_plan_passes() {
        for words in [
            "teardown -db",
            "protect -db",
            "protect-db -other +db",
            "protect-db -db allow",
            "taken +db",
            "missing-db +others",
            "missing-db applied +db +others",
            "moved-out +db allow",
            "missing-db +db allow",
            "missing-many +db",
            "own-db other>db",
            "own-db db>other allow",
            "missing-unknown -db",
            "reader -db",
            "lost -db",
            "protected-giver -db",
            "-all",
        ] {
            assert_eq!(refusals(words), [""; 0], "{words}");
        }
    }

    #[test]
    fn each_harm_of_a_plan_is_refused() {
        for (words, expected) in [
            ("protect teardown", "it is protected"),
            ("protect -all +others", "it is protected"),
            ("protected-giver -all allow", "`old`, which was protected"),
            ("lost +db allow", "s3://b/k had resources"),
            ("protect teardown allow", "it is protected"),
            ("protect-db -db -other", "names: db.main[0]"),
            ("protect-db unknown", "names: db.main"),
            ("taken -other allow", "was that of `old`"),
            ("missing-db +db", "would make again the resources of `old`"),
            (
                "missing-many +others",
                "would make again the resources of `old`",
            ),
            (
                "missing-many partial +db",
                "would make again the resources of `old`",
            ),
            (
                "missing-db +db +others",
                "would make again the resources of `old`",
            ),
            ("moved-out +db", "db.main has moved from `old` to `new`"),
            ("not-moved +db", "db.it has yet to move"),
            (
                "missing-db +db[0]",
                "would make again the resources of `old`",
            ),
            (
                "missing-three +others +db +db[0]",
                "would make again the resources of `old`",
            ),
            ("own-db db>other", "db.main becomes db.other"),
            ("missing-unknown +db", "cannot be compared: 403"),
            ("reader teardown allow", "still depend on it: web"),
        ] {
            let found = refusals(words);
            assert!(
                found.len() == 1 && found[0].contains(expected),
                "{words}: {found:?}"
            );
        }
    }
}
