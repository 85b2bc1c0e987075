//! The comments that switch a rule off for a line or a file. Files are read as text, so templates
//! can have them too.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use dashmap::DashMap;
use regex::Regex;

use super::catalog::tflint_names;
use crate::base::{Place, ProjectPath};
use crate::files::{Files, Tree};

struct Comment {
    is_tflints: bool,
    rules: Vec<String>,
    lines: RangeInclusive<u32>,
}

pub struct Comments<'a> {
    files: &'a Files,
    read: DashMap<ProjectPath, Vec<Comment>>,
}

impl<'a> Comments<'a> {
    pub fn new(files: &'a Files) -> Comments<'a> {
        Comments {
            files,
            read: DashMap::new(),
        }
    }

    pub fn ignore(&self, rule: &str, place: &Place) -> bool {
        let read = || {
            self.files
                .read(&place.file)
                .map_or(Vec::new(), |bytes| parse(&String::from_utf8_lossy(&bytes)))
        };
        let comments = self.read.entry(place.file.clone()).or_insert_with(read);
        comments
            .iter()
            .filter(|comment| comment.lines.contains(&place.line))
            .any(|comment| {
                let names = if comment.is_tflints {
                    tflint_names(rule)
                } else {
                    &[rule]
                };
                names.iter().any(|name| {
                    comment
                        .rules
                        .iter()
                        .any(|listed| listed == name || listed == "all")
                })
            })
    }
}

fn parse(text: &str) -> Vec<Comment> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?-u)(?:#|/\*|"//"\s*:\s*"|//)\s*(tfgraph|tflint)-ignore(-file)?:\s*([\w-]+(?:\s*,\s*[\w-]+)*)"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let comment = |(line, number): (&str, u32)| {
        let found = line.contains("-ignore").then(|| PATTERN.captures(line))??;
        let stands_alone = line[..found.get(0)?.start()]
            .trim_matches([' ', '\t', '{', '\u{feff}'])
            .is_empty();
        Some(Comment {
            is_tflints: &found[1] == "tflint",
            rules: found[3]
                .split(',')
                .map(|rule| rule.trim().to_owned())
                .collect(),
            lines: if found.get(2).is_some() {
                0..=u32::MAX
            } else {
                number..=number + u32::from(stands_alone)
            },
        })
    };
    text.lines().zip(1..).filter_map(comment).collect()
}
