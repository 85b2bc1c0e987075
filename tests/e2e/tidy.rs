//! Rules about the repository itself, and the small commands that describe tfgraph.

use std::fs;
use std::path::PathBuf;

use regex::Regex;

use crate::support::*;

fn files(dir: &str, extension: &str) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(repository(dir))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    all.filter(|file| file.extension().is_some_and(|it| it == extension))
        .collect()
}

/// The order is that of the table in the architecture page, so that the page stays true.
#[test]
fn imports_point_down() {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let rows: Vec<&str> = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('|').next())
        .skip(1)
        .collect();
    let level = |module: &str| {
        let row = rows
            .iter()
            .position(|row| row.split([',', '`', ' ']).any(|name| name == module));
        row.unwrap_or_else(|| panic!("`{module}` is not in the architecture page"))
    };
    let import = Regex::new(r"\bcrate::([a-z_]+)::").unwrap();
    for file in files("src", "rs") {
        let inside = file
            .strip_prefix(repository("src"))
            .unwrap()
            .with_extension("");
        let module = inside.iter().next().unwrap().to_str().unwrap();
        if matches!(module, "lib" | "main" | "fuzzing") {
            continue;
        }
        for found in import.captures_iter(&fs::read_to_string(&file).unwrap()) {
            assert!(
                &found[1] == module || level(&found[1]) > level(module),
                "{} imports `{}`",
                file.display(),
                &found[1]
            );
        }
    }
}

#[test]
fn links_in_the_docs_lead_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    for page in files("docs", "md")
        .into_iter()
        .chain([repository("README.md")])
    {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name(&found[1])
            };
            assert!(target.exists(), "{}: {}", page.display(), &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(['`', ','], "")
                    .replace(' ', "-")
            };
            let text = fs::read_to_string(&target).unwrap();
            assert!(
                text.lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor.as_str()),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
    }
}

#[test]
fn every_command_is_in_the_manual_and_the_man_page() {
    let p = Project::new("tofu");
    let (help, man) = (p.run("--help").stdout, p.run("man").stdout);
    let manual = fs::read_to_string(repository("docs/reference/commands.md")).unwrap();
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert!(commands.len() > 15 && man.contains(".TH tfgraph 1"));
    for command in commands.into_iter().filter(|command| *command != "help") {
        assert!(
            manual.contains(&format!("`{command}")) && man.contains(&format!("tfgraph {command}")),
            "{command}"
        );
    }
}

#[test]
fn bash_completes_unit_ids() {
    let mut p = Project::new("tofu");
    p.write(
        "Buildfile",
        "env \"dev\" {}\n".to_owned() + &stack("app", &[]) + &stack("net", &[]),
    );
    let bin = PathBuf::from(env!("CARGO_BIN_EXE_tfgraph"));
    p.set(
        "PATH",
        &format!("{}:{}", bin.parent().unwrap().display(), p.env["PATH"]),
    );
    p.write(
        "../complete",
        r#"
        source <(tfgraph completions bash)
        COMP_WORDS=(tfgraph show ap) COMP_CWORD=2 COMP_TYPE=9
        $(complete -p tfgraph | sed 's/.*-F \([^ ]*\).*/\1/') tfgraph ap show
        echo "${COMPREPLY[@]}"
    "#,
    );
    assert_eq!(
        Running::start(&mut p.command("bash", "../complete"))
            .finish()
            .stdout,
        "app app@dev\n"
    );
}

#[test]
fn the_release_workflow_is_valid() {
    let workflow = repository(".github/workflows/release.yml");
    Running::start(
        Project::new("tofu")
            .command(tool("actionlint"), "")
            .arg(workflow),
    )
    .finish()
    .exited(0);
}

#[test]
fn every_invariant_names_a_test() {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let invariants = page
        .split("\n## ")
        .find(|it| it.starts_with("Invariants"))
        .unwrap();
    let sources = [files("src", "rs"), files("tests", "rs")].concat();
    let code: String = sources
        .iter()
        .map(|file| fs::read_to_string(file).unwrap())
        .collect();
    let name = Regex::new("`([a-z_]+)`").unwrap();
    let paragraphs: Vec<&str> = invariants
        .split("\n\n")
        .filter(|it| it.starts_with("**"))
        .collect();
    assert!(paragraphs.len() > 5);
    for paragraph in paragraphs {
        let (_, tests) = paragraph.split_once("Held by").expect(paragraph);
        assert!(name.is_match(tests), "{paragraph}");
        for test in name.captures_iter(tests) {
            assert!(code.contains(&format!("fn {}(", &test[1])), "{}", &test[1]);
        }
    }
}
