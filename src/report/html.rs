//! One self-contained page. Users' text reaches it only as JSON, and its script writes that only as
//! text.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::document::{Document, Entry};
use super::folding::Fold;
use super::markup::printable;
use super::summary::{age, seconds};
use super::wording::{Gravity, fold_entries};

const FRAME: &str = include_str!("page/frame.html");
const STYLE: &str = include_str!("page/style.css");
const SCRIPT: &str = include_str!("page/script.js");

/// As `page/script.js` declares it.
#[derive(Default, Serialize)]
pub struct Page {
    pub title: String,
    pub subtitle: String,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
    pub cards: Vec<Card>,
    /// Empty unless some units have the same change.
    pub folds: Vec<SharedChange>,
}

#[derive(Serialize)]
pub struct SharedChange {
    units: Vec<String>,
    /// Where a larger group has another value.
    oddities: Vec<String>,
    /// The first row names the places, and the first column the units.
    table: Vec<Vec<String>>,
}

fn shared_changes(document: &Document) -> Vec<SharedChange> {
    let entries = Vec::from_iter(document.units.iter().filter(|entry| entry.plan.is_some()));
    let mut folds = fold_entries(&entries);
    if folds.len() == entries.len() {
        return Vec::new();
    }
    folds.sort_by_key(|fold| {
        (
            entries[fold.members[0]].gravity(),
            std::cmp::Reverse(fold.members.len()),
        )
    });
    let ids = |members: &[usize]| Vec::from_iter(members.iter().map(|&at| entries[at].id.clone()));
    let shared = |Fold {
                      members,
                      table,
                      oddities,
                  }: Fold| {
        let heading =
            (!table.places.is_empty()).then(|| [&["Unit".to_owned()], &table.places[..]].concat());
        let rows = table
            .rows
            .iter()
            .map(|(members, values)| [&[ids(members).join(", ")], &values[..]].concat());
        SharedChange {
            units: ids(&members),
            oddities: oddities.into_iter().map(|(place, _)| place).collect(),
            table: heading.into_iter().chain(rows).collect(),
        }
    };
    folds.into_iter().map(shared).collect()
}

#[derive(Default, Serialize)]
pub struct Card {
    pub id: String,
    /// `None` where nothing was built.
    pub gravity: Option<Gravity>,
    pub summary: String,
    pub facts: Vec<(&'static str, String)>,
    pub needs: Vec<String>,
    pub errors: String,
    pub plan: String,
}

fn card(entry: &Entry) -> Card {
    let speculative = if entry.speculative {
        ", speculative"
    } else {
        ""
    };
    let mut facts = vec![("Status", format!("{}{speculative}", entry.status))];
    facts.extend(
        entry
            .reasons
            .iter()
            .filter(|_| entry.errors.is_empty())
            .map(|it| ("Why", it.clone())),
    );
    facts.extend(entry.notes.iter().map(|note| ("Note", note.clone())));
    facts.extend(
        entry
            .resources
            .iter()
            .filter(|it| it.destroys())
            .map(|it| ("Destroys", it.address.clone())),
    );
    for resource in &entry.resources {
        let old = resource.moved_from.as_ref();
        facts.extend(old.map(|old| ("Moves", format!("{old} to {}", resource.address))));
    }
    facts.extend(
        entry
            .policies
            .iter()
            .map(|(name, said)| ("Policy", format!("{name}: {}", printable(said)))),
    );
    facts.extend(entry.drift.iter().map(|it| ("Drifted", it.address.clone())));
    facts.push((
        "Took",
        seconds(std::time::Duration::from_millis(entry.duration_ms)),
    ));
    facts.extend(
        entry
            .plan_age_s
            .map(|old| ("Plan's age", age(std::time::Duration::from_secs(old)))),
    );
    facts.extend(entry.path.clone().map(|path| ("Path", path)));
    facts.extend(entry.state.clone().map(|state| ("State", state)));
    Card {
        id: entry.id.clone(),
        gravity: Some(entry.gravity()),
        summary: entry.summary(),
        facts,
        needs: entry.needs.clone(),
        errors: printable(&entry.error_text()),
        plan: entry.plan.clone().unwrap_or_default(),
    }
}

impl Page {
    pub fn of(document: &Document) -> Page {
        Page {
            title: format!("{}: {}", document.title(), document.headline()),
            subtitle: document.totals(),
            warnings: document.warnings.clone(),
            errors: document.errors.clone(),
            cards: document.entries().map(card).collect(),
            folds: shared_changes(document),
        }
    }

    pub fn html(&self) -> String {
        let data = serde_json::to_string(self)
            .unwrap_or_default()
            .replace('<', "\\u003c");
        let hash = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
        let frame = FRAME
            .replace("@hash@", &hash)
            .replace("@style@", STYLE)
            .replace("@script@", SCRIPT);
        frame.replacen("@data@", &data, 1)
    }
}
