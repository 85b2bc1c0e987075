//! The guards on what a plan would do.

use std::collections::BTreeSet;

use regex::Regex;

use super::on_dependents::{Dependents, judge_dependents};
use crate::base::{Diagnostic, Place, Result};
use crate::lang::Value;
use crate::plan::Effects;

#[derive(Default)]
pub struct PlanFacts<'a> {
    pub id: &'a str,
    pub stack: &'a str,
    pub place: Option<Place>,
    /// The setting that protects the unit.
    pub protection: Option<&'a str>,
    pub protected_resources: &'a [String],
    pub allow_destroy: bool,
    /// The unit whose resources its state held when it got that address.
    pub taken_from: Option<String>,
    /// If its state is empty, the missing units of its env, each with the addresses in its state.
    pub missing: Vec<(&'a str, Result<Vec<String>>)>,
    pub dependents: Dependents,
}

type PlanGuard = fn(&PlanFacts, &Effects) -> Result<()>;

const ON_THE_PLAN: [PlanGuard; 5] = [
    refuse_protected,
    refuse_protected_resources,
    refuse_takeover,
    refuse_duplicates,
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
    let Some(setting) = facts.protection.filter(|_| effects.is_teardown) else {
        return Ok(());
    };
    Err(
        Diagnostic::new("it is protected, and this would destroy it")
            .at(facts.place.clone())
            .hint(format!("remove `{setting}` first")),
    )
}

fn refuse_protected_resources(facts: &PlanFacts, effects: &Effects) -> Result<()> {
    let patterns = facts.protected_resources;
    if patterns.is_empty() || facts.allow_destroy {
        return Ok(());
    }
    let protected = address_matcher(patterns)?;
    let destroyed = effects.destroyed.iter().map(String::as_str);
    let lost: Vec<&str> = destroyed.filter(|it| protected.is_match(it)).collect();
    if lost.is_empty() && !effects.is_unknown {
        return Ok(());
    }
    let names = if lost.is_empty() {
        patterns.join(", ")
    } else {
        lost.join(", ")
    };
    Err(Diagnostic::new(format!(
        "this would destroy or replace what `protect_resources` names: {names}"
    ))
    .at(facts.place.clone())
    .hint("pass `--allow-destroy` to `tfgraph apply` or `destroy` if that is meant"))
}

/// Only `*` is special, since an address has brackets. A pattern covers its instances and its module's
/// contents, at any depth of modules.
fn address_matcher(patterns: &[String]) -> Result<Regex> {
    let each = patterns
        .iter()
        .map(|it| regex::escape(it).replace(r"\*", ".*"));
    let any = each.collect::<Vec<_>>().join("|");
    Regex::new(&format!(r"^(module\..*\.)?({any})($|[.\[ ])"))
        .map_err(|_| Diagnostic::new("`protect_resources` is too long"))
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
    let id = facts.id;
    Err(Diagnostic::new(format!("its state was that of `{owner}`, and this would destroy resources in it"))
        .hint(format!("give it an address of its own; or, if they are now this unit's, run `tfgraph migrate {id} --forget`")))
}

/// A new unit that would make what a missing one has is that one under a new name.
fn refuse_duplicates(facts: &PlanFacts, effects: &Effects) -> Result<()> {
    if effects.created.is_empty() || facts.allow_destroy {
        return Ok(());
    }
    let created: BTreeSet<&str> = effects.created.iter().map(String::as_str).collect();
    for (id, addresses) in &facts.missing {
        let addresses = addresses.as_ref().map_err(|error| {
            let message = format!(
                "`{id}` was removed, and its state cannot be compared: {}",
                error.message
            );
            Diagnostic::new(message).hint("if this is another stack, pass `--allow-destroy`")
        })?;
        let shared = addresses
            .iter()
            .filter(|it| created.contains(it.as_str()))
            .count();
        if shared * 2 >= created.len().max(addresses.len()) {
            let stack = id.rsplit_once('@').map_or(*id, |(stack, _)| stack);
            let [from, to] = [stack, facts.stack].map(|name| Value::string(name).to_hcl());
            return Err(Diagnostic::new(format!("it would make again the resources of `{id}`, which was removed"))
                .detail(format!("moved {{\n  from = {from}\n  to   = {to}\n}}"))
                .hint("if it was renamed, put this block in the Buildfile; if it is another stack, pass `--allow-destroy`"));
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
                "protect-db" => facts.protected_resources = &patterns,
                "allow" => facts.allow_destroy = true,
                "taken" => facts.taken_from = Some("old".into()),
                "missing-db" => facts.missing.push(("old", Ok(addresses(&["db.main"])))),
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
            "missing-db +db +others",
            "missing-db +db allow",
            "missing-unknown -db",
            "reader -db",
        ] {
            assert_eq!(refusals(words), [""; 0], "{words}");
        }
    }

    #[test]
    fn each_harm_of_a_plan_is_refused() {
        for (words, expected) in [
            ("protect teardown", "it is protected"),
            ("protect teardown allow", "it is protected"),
            ("protect-db -db -other", "names: db.main[0]"),
            ("protect-db unknown", "names: db.main"),
            ("taken -other allow", "was that of `old`"),
            ("missing-db +db", "would make again the resources of `old`"),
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

    #[test]
    fn a_pattern_covers_instances_and_modules() {
        let protected =
            address_matcher(&["db.*", "t.x", "module.m", "u.y[\"a\"]"].map(String::from)).unwrap();
        for address in [
            "db.one",
            "module.n[0].db.one",
            "t.x[1]",
            "t.x (deposed 1)",
            "module.m.v.z",
            "u.y[\"a\"]",
        ] {
            assert!(protected.is_match(address), "{address}");
        }
        for address in ["mydb.one", "t.xy", "module.mm.v.z", "u.y[\"b\"]"] {
            assert!(!protected.is_match(address), "{address}");
        }
    }
}
