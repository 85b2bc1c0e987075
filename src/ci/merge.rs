//! Joins the jobs' reports into the one that a single build would have written.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::report::{Document, Entry};

/// A report that is missing or unreadable is an error in the result, so that it cannot pass for
/// complete.
pub fn merge(paths: &[PathBuf], expected: Option<usize>, warnings: Vec<String>) -> Document {
    // With nothing affected, no job has made the directory.
    let files: Vec<PathBuf> = paths
        .iter()
        .filter(|it| expected.is_none() || it.exists())
        .flat_map(|it| reports(it))
        .collect();
    let mut merged = Document {
        warnings,
        ..Document::empty("build")
    };
    match expected {
        Some(expected) if expected != files.len() => merged.errors.push(format!(
            "there are {} reports of {expected} jobs",
            files.len()
        )),
        None if files.is_empty() => merged.errors.push("there is no report to merge".into()),
        _ => {}
    }
    for file in files {
        match Document::read(&file) {
            Ok(Document {
                command,
                commit,
                units,
                files,
                warnings,
                errors,
                past,
                ..
            }) => {
                merged.past.absorb(past);
                if !command.is_empty() {
                    merged.command = command;
                }
                if let Some((one, other)) = merged.commit.as_ref().zip(commit.as_ref())
                    && one != other
                {
                    add_new(
                        &mut merged.warnings,
                        vec![format!(
                            "the reports are of different commits: {one} and {other}"
                        )],
                    );
                }
                merged.commit = merged.commit.or(commit);
                absorb(&mut merged.units, units);
                absorb(&mut merged.files, files);
                add_new(&mut merged.warnings, warnings);
                add_new(&mut merged.errors, errors);
            }
            Err(error) => merged.errors.push(error.to_string()),
        }
    }
    merged
}

fn reports(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.to_owned()];
    }
    let all = walkdir::WalkDir::new(path)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .map(walkdir::DirEntry::into_path);
    all.filter(|file| file.extension().is_some_and(|it| it == "json") && file.is_file())
        .collect()
}

fn add_new(all: &mut Vec<String>, more: Vec<String>) {
    for text in more {
        if !all.contains(&text) {
            all.push(text);
        }
    }
}

/// Each job also reports what it needed. A failure anywhere stands, and else the job that did the
/// work tells most.
fn absorb(all: &mut Vec<Entry>, more: Vec<Entry>) {
    let weight = |entry: &Entry| match entry.status.as_str() {
        "failed" => 3,
        "blocked" => 2,
        "cached" | "skipped" => 0,
        _ => 1,
    };
    let known: HashMap<String, usize> = all.iter().map(|entry| entry.id.clone()).zip(0..).collect();
    for entry in more {
        match known.get(&entry.id) {
            Some(&at) if weight(&entry) > weight(&all[at]) => all[at] = entry,
            Some(_) => {}
            None => all.push(entry),
        }
    }
}
