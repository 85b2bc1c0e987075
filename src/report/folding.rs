//! Finds the plans that make the same change, so that a person reads it once. It knows no format.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use rayon::prelude::*;

use super::plan_lines::{Line, changed_lines};

/// With this many values at one place, there is no odd one, and a table shows them.
const MANY_VALUES: usize = 3;
const MOST_COLUMNS: usize = 6;

/// Plans that one of them stands for, with a table of where they differ.
pub struct Fold {
    /// Their positions among all, ascending.
    pub members: Vec<usize>,
    pub table: Table,
    /// Each place, with its value here, at which a larger fold has another value in the same change.
    pub oddities: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Table {
    /// Empty where the plans are equal.
    pub places: Vec<String>,
    /// Members, and the value that they have at each place.
    pub rows: Vec<(Vec<usize>, Vec<String>)>,
    /// How many more places differ, and only in their old values.
    pub left_out: usize,
}

/// Only plans with the same `K` are folded. The folds come in the order of their first members.
pub fn fold<K: Hash + Eq + Sync>(plans: &[(K, &str)]) -> Vec<Fold> {
    let lines: Vec<Vec<Line>> = plans
        .par_iter()
        .map(|(_, text)| changed_lines(text))
        .collect();
    let frames = |&at: &usize| {
        (
            &plans[at].0,
            Vec::from_iter(lines[at].iter().map(|line| &line.frame)),
        )
    };
    let alike = group(0..plans.len(), frames);
    let mut folds = Vec::from_iter(alike.iter().flat_map(|members| fold_alike(members, &lines)));
    folds.sort_by_key(|fold| fold.members[0]);
    folds
}

/// In the order in which each key first comes.
pub fn group<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut positions = HashMap::new();
    let mut groups: Vec<Vec<T>> = Vec::new();
    for item in items {
        let at = *positions.entry(key(&item)).or_insert(groups.len());
        if at == groups.len() {
            groups.push(Vec::new());
        }
        groups[at].push(item);
    }
    groups
}

/// For plans that differ in nothing but values.
fn fold_alike(members: &[usize], lines: &[Vec<Line>]) -> Vec<Fold> {
    let first = &lines[members[0]];
    let variety = |members: &[usize], place: usize| {
        HashSet::<&str>::from_iter(members.iter().map(|&at| &*lines[at][place].value)).len()
    };
    let differing = (0..first.len()).filter(|&place| variety(members, place) > 1);
    let (mut tabled, mut dividing): (Vec<usize>, Vec<usize>) =
        differing.partition(|&place| variety(members, place) >= MANY_VALUES);
    let is_about_the_old = |&place: &usize| {
        members
            .iter()
            .all(|&at| lines[at][place].is_about_the_old())
    };
    if tabled
        .iter()
        .filter(|place| !is_about_the_old(place))
        .count()
        > MOST_COLUMNS
    {
        dividing.append(&mut tabled);
    }
    tabled.sort_by_key(is_about_the_old);

    let values = |at: usize, places: &[usize]| {
        Vec::from_iter(places.iter().map(|&place| lines[at][place].value.clone()))
    };
    let groups = group(members.iter().copied(), |&at| values(at, &dividing));
    let usual = groups
        .iter()
        .max_by_key(|it| it.len())
        .cloned()
        .unwrap_or_default();
    let fold = |members: Vec<usize>| {
        let mut places = Vec::from_iter(
            tabled
                .iter()
                .copied()
                .filter(|&place| variety(&members, place) > 1),
        );
        let left_out = places.len().saturating_sub(MOST_COLUMNS);
        places.truncate(MOST_COLUMNS);
        let rows = group(
            members.iter().copied().filter(|_| !places.is_empty()),
            |&at| values(at, &places),
        );
        let table = Table {
            places: places
                .iter()
                .map(|&place| first[place].place.clone())
                .collect(),
            rows: rows
                .into_iter()
                .map(|row| (row.clone(), values(row[0], &places)))
                .collect(),
            left_out,
        };
        let own = &lines[members[0]];
        let odd = dividing.iter().filter(|&&place| {
            usual.len() > members.len() && own[place].value != lines[usual[0]][place].value
        });
        let oddities = odd
            .map(|&place| (own[place].place.clone(), own[place].value.clone()))
            .collect();
        Fold {
            members,
            table,
            oddities,
        }
    };
    groups.into_iter().map(fold).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(id: &str, body: &str) -> String {
        format!(
            "  # a.x will be updated in-place\n  ~ resource \"a\" \"x\" {{\n        id = \"{id}\"\n{body}\n        # (2 unchanged attributes hidden)\n    }}\n"
        )
    }

    fn sized(id: &str, size: u32) -> String {
        update(
            id,
            &format!("      ~ tags = {{\n          ~ \"size\" = 1 -> {size}\n        }}"),
        )
    }

    fn heredoc(line: &str) -> String {
        update(
            "i",
            &format!("      + text = <<-EOT\n            EOT\n            {line}\n        EOT"),
        )
    }

    fn import(id: &str) -> String {
        update(id, "").replace("  ~ resource", "  # (imported from \"it\")\n  ~ resource")
    }

    fn in_list(before: u32, name: &str) -> String {
        let element = format!(
            "          ~ {{\n              ~ cidr = \"a\" -> \"b\"\n                name = \"{name}\"\n            }},"
        );
        update(
            "i",
            &format!(
                "      ~ rules = [\n            # ({before} unchanged elements hidden)\n{element}\n        ]"
            ),
        )
    }

    fn in_block(name: &str) -> String {
        update(
            "i",
            &format!(
                "      ~ rule {{\n          ~ cidr = \"a\" -> \"b\"\n            name = \"{name}\"\n        }}"
            ),
        )
    }

    fn folded(plans: &[String]) -> Vec<Fold> {
        fold(&Vec::from_iter(
            plans.iter().map(|plan| ((), plan.as_str())),
        ))
    }

    #[test]
    fn which_plans_are_one_change() {
        let cases: [(Vec<String>, &[&[usize]]); 10] = [
            (vec![in_list(2, "web"), in_list(2, "web")], &[&[0, 1]]),
            (vec![in_list(2, "web"), in_list(2, "ssh")], &[&[0], &[1]]),
            (vec![in_list(2, "web"), in_list(3, "web")], &[&[0], &[1]]),
            (vec![in_block("web"), in_block("ssh")], &[&[0], &[1]]),
            (vec![sized("a", 2), sized("b", 2)], &[&[0, 1]]),
            (
                vec![sized("a", 2), sized("b", 3), sized("c", 2)],
                &[&[0, 2], &[1]],
            ),
            (
                vec![sized("a", 2), sized("a", 2).replace("a.x", "a.y")],
                &[&[0], &[1]],
            ),
            (
                vec![sized("a", 2), sized("a", 2).replace("1 ->", "5 ->")],
                &[&[0], &[1]],
            ),
            (
                vec![heredoc("role = admin"), heredoc("role = guest")],
                &[&[0], &[1]],
            ),
            (vec![import("a"), import("b")], &[&[0], &[1]]),
        ];
        for (plans, expected) in cases {
            assert_eq!(
                Vec::from_iter(folded(&plans).iter().map(|it| &it.members[..])),
                expected,
                "{plans:#?}"
            );
        }
    }

    #[test]
    fn the_odd_one_names_its_place_and_three_values_make_a_table() {
        let odd = folded(&[sized("a", 2), sized("b", 3), sized("c", 2)]);
        assert!(odd[0].oddities.is_empty());
        assert_eq!(
            odd[1].oddities,
            [("a.x: tags.size".into(), "1 -> 3".into())]
        );

        let [Fold { table, .. }] =
            &folded(&[sized("a", 2), sized("b", 3), sized("c", 4), sized("d", 2)])[..]
        else {
            panic!("there is more than one fold");
        };
        assert_eq!(table.places, ["a.x: tags.size"]);
        assert_eq!(table.rows[0], (vec![0, 3], vec!["1 -> 2".into()]));
        assert_eq!(table.rows.len(), 3);
    }
}
