//! An oracle that shares nothing with the analysis: the engine plans generated projects under
//! `strace`, and an edit of any project file that it or a provider opened must dirty the unit.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use crate::support::*;

const NAMES: [&str; 6] = [
    "plain.txt",
    "NOTES.md",
    "db.bak",
    "s3.tfstate.policy.json",
    "with space",
    "old~",
];

/// Writes a file, and returns code that reads it.
fn reader(p: &Project, rng: &mut fastrand::Rng, number: usize, library: &str) -> String {
    let name = NAMES[rng.usize(..NAMES.len())];
    let dir = format!("{}d{number}", ["", "./", "../", "sub/"][rng.usize(..4)]);
    p.write(&format!("a/{dir}/{name}"), "text");
    p.append(".gitignore", format!("d{number}/\n"));
    let spelled = |rng: &mut fastrand::Rng, path: &str| match rng.usize(..4) {
        0 => format!("\"{path}\""),
        1 => format!("abspath(\"{path}\")"),
        2 => format!("\"${{path.module}}/{path}\""),
        _ => format!("join(\"/\", [\".\", \"{path}\"])"),
    };
    let (file, dir) = (spelled(rng, &format!("{dir}/{name}")), spelled(rng, &dir));
    let label = format!("r{number}");
    let archive = |source: String| {
        format!(
            "data \"archive_file\" \"{label}\" {{\ntype = \"zip\"\n{source}\noutput_path = \"{label}.zip\"\n}}\n"
        )
    };
    match number % 7 {
        0 => archive(format!("source_dir = {dir}")),
        1 => archive(format!("source_file = {file}")),
        2 => format!("data \"local_file\" \"{label}\" {{\nfilename = {file}\n}}\n"),
        3 => data(
            &label,
            &format!("[for name in fileset({dir}, \"*\") : filemd5(join(\"/\", [{dir}, name]))]"),
        ),
        4 => module(&label, "../modules/reads", &[&format!("path = {file}")]),
        5 => module(&label, library, &[&format!("path = {file}")]),
        _ => data(&label, &format!("templatefile({file}, {{}})")),
    }
}

/// The project's files that a plan by hand opens for reading, in a copy of the project.
fn opened(p: &Project, dir: &str) -> BTreeSet<String> {
    let copy = p.clone("by-hand");
    copy.by_hand(dir, "init");
    let log = p.scratch.join("strace.log");
    let args = format!(
        "-ff --seccomp-bpf -y -e trace=open,openat -o {} {} -chdir={dir} plan",
        log.display(),
        p.engine
    );
    Running::start(&mut copy.command(tool("strace"), &args))
        .finish()
        .exited(0);
    let read = Regex::new(r"O_RDONLY.*= \d+<(.*)>$").unwrap();
    let mut files = BTreeSet::new();
    for entry in std::fs::read_dir(&p.scratch).unwrap() {
        let file = entry.unwrap().path();
        if !file.to_str().unwrap().starts_with(log.to_str().unwrap()) {
            continue;
        }
        let text = std::fs::read_to_string(file).unwrap();
        for found in text.lines().filter_map(|line| read.captures(line)) {
            let path = Path::new(&found[1]);
            if path.is_file()
                && let Ok(inside) = path.strip_prefix(&copy.root)
            {
                files.insert(inside.to_str().unwrap().to_owned());
            }
        }
    }
    // What the engine wrote itself is no input.
    files.retain(|name| !name.contains(".terraform") && !name.ends_with(".zip"));
    files
}

/// The opened files whose edit leaves the unit clean.
fn unseen(p: &Project, opened: &BTreeSet<String>) -> Vec<String> {
    p.run("build");
    p.assert_no_work();
    let mut unseen = Vec::new();
    for name in opened {
        let before = p.read(name);
        p.append(name, "\nlocals { edited = true }\n");
        if !p.run("explain a").text().contains("a is dirty") {
            unseen.push(name.clone());
        }
        p.write(name, before);
    }
    unseen
}

fn commit_all(p: &Project) {
    p.commit();
    p.git("add --force .");
    p.git("-c user.name=t -c user.email=t@example.com commit --allow-empty -qm ignored");
}

on_both_engines!(
    every_file_that_a_plan_opens_is_an_input,
    every_file_that_a_plan_opens_in_a_source_or_its_home_is_an_input,
    every_file_that_gives_a_value_is_an_input,
    the_oracle_finds_a_file_that_a_program_reads_beyond_its_files
);

fn every_file_that_a_plan_opens_is_an_input(p: &mut Project) {
    let code = variable("path", &[]) + "data \"local_file\" \"f\" {\nfilename = var.path\n}\n";
    let library = p.clone("library");
    library.write("main.tf", &code);
    library.commit();
    p.write("modules/reads/main.tf", code);
    p.write(".gitignore", "*.zip\n");
    let source = format!("git::file://{}?ref=main", library.root.display());
    let mut rng = fastrand::Rng::with_seed(p.engine.len() as u64);
    let readers: String = (0..14)
        .map(|number| reader(p, &mut rng, number, &source))
        .collect();
    p.write("a/main.tf", readers);
    commit_all(p);
    let opened = opened(p, "a");
    assert_eq!(opened.len(), 16, "{opened:#?}");
    assert_eq!(unseen(p, &opened), [""; 0]);
}

fn every_file_that_a_plan_opens_in_a_source_or_its_home_is_an_input(p: &mut Project) {
    let code = variable("path", &[]) + "data \"local_file\" \"f\" {\nfilename = var.path\n}\n";
    p.write("modules/reads/main.tf", code);
    p.write(".gitignore", "*.zip\n");
    let mut rng = fastrand::Rng::with_seed(p.engine.len() as u64 + 1);
    let readers: String = (0..14)
        .map(|number| reader(p, &mut rng, number, "../modules/reads"))
        .collect();
    p.write("a/main.tf", readers);
    commit_all(p);
    let opened = opened(p, "a");
    assert_eq!(opened.len(), 16, "{opened:#?}");

    // The same files become a source, and every other one of the stack's moves to its home.
    let source = p.clone("source");
    for name in ["a", "modules"] {
        p.remove(name);
    }
    let mut moved = BTreeSet::new();
    for (number, name) in opened.iter().enumerate() {
        match name.strip_prefix("a/").filter(|_| number % 2 == 0) {
            Some(rest) => {
                p.write(&format!("home/{rest}"), source.read(name));
                moved.insert(format!("home/{rest}"))
            }
            None => moved.insert(format!("../source/{name}")),
        };
    }
    let url = format!("file://{}//a", source.root.display());
    p.write(
        "Buildfile",
        format!("stack \"a\" {{\nsource = \"{url}\"\nhome = \"home\"\n}}\n"),
    );
    assert_eq!(unseen(p, &moved), [""; 0]);
}

fn every_file_that_gives_a_value_is_an_input(p: &mut Project) {
    let names = ["inherited", "read", "decrypted", "layered", "hidden"];
    p.write(
        "live/a/main.tf",
        names.map(|name| variable(name, &[])).concat(),
    );
    p.write(
        "Buildfile",
        "project { include = [\"live/Buildfile.hcl\"] }\nstack \"a\" { source = \"live/a\" }",
    );
    let inputs =
        "inherited = \"VALUE\", read = file(\"x.txt\"), decrypted = sops_decrypt_file(\"y.txt\")";
    let defaults = format!("defaults {{ inputs = {{ {inputs} }} }}");
    let files = [
        ("live/Buildfile.hcl", defaults.as_str(), false),
        ("live/x.txt", "VALUE", false),
        ("live/y.txt", "VALUE", true),
        ("tfvars/base.tfvars.json", r#"{"layered": "VALUE"}"#, true),
        ("live/a/tfvars/base.tfvars", "hidden = \"VALUE\"", true),
    ];
    let write =
        |p: &mut Project, (name, text, is_encrypted): (&str, &str, bool), value| match is_encrypted
        {
            true => p.encrypt(name, &text.replace("VALUE", value)),
            false => p.write(name, text.replace("VALUE", value)),
        };
    files.into_iter().for_each(|file| write(p, file, "first"));
    p.run("build");
    for file in files {
        write(p, file, "second");
        p.run("explain a").says("a is dirty");
        write(p, file, "first");
        p.run("explain a").says("a is clean");
    }
}

fn the_oracle_finds_a_file_that_a_program_reads_beyond_its_files(p: &mut Project) {
    p.write(
        "stacks/a/main.tf",
        "data \"external\" \"e\" {\nprogram = [\"sh\", \"../../run.sh\"]\n}\n",
    );
    p.write("run.sh", "cat ../../hidden.json\n");
    p.write("hidden.json", "{}");
    p.write("Buildfile", stack("a", &[]));
    commit_all(p);
    let opened = opened(p, "stacks/a");
    p.run("build");
    p.run("build").says("may read any file");
    assert_eq!(p.planned(""), ["a"]);

    p.write("Buildfile", stack("a", &["files = [\"run.sh\"]"]));
    assert_eq!(unseen(p, &opened), ["hidden.json"]);
    p.write("Buildfile", stack("a", &["files = [\"*.json\"]"]));
    assert_eq!(unseen(p, &opened), [""; 0]);
}
