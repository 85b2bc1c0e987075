//! Neither the files of `src` nor sibling folders import each other in a cycle.
//!
//! A name counts for the file that defines it, through any re-exports. A method call names no file,
//! and is not seen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::LazyLock;

use regex::Regex;

use crate::support::repository;

/// `lang` is recursive as its language is.
const EXEMPT: [&str; 1] = ["lang"];

/// The steps of a path, such as `["crate", "files", "Tree"]`. A module's lack the `crate`.
type Steps = Vec<String>;

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap()
}

static COMMENT_OR_TEXT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r##"(?s)//[^\n]*|r#".*?"#|'\\?"'|"(?:[^"\\]|\\.)*""##));
static TESTS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bmod tests \{"));
static USE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(pub(?:\(\w+\))? )?\buse ([^;]+);"));
static PATH: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b[a-z_]\w*(?:::\w+)+"));

#[derive(Default)]
struct Module {
    /// What `use` brings in, by its name here.
    imported: BTreeMap<String, Steps>,
    /// All that its code names. A re-export alone is no use.
    used: Vec<Steps>,
}

fn steps(path: &str) -> Steps {
    path.split("::").map(|it| it.trim().to_owned()).collect()
}

/// The paths of one `use`, without their braces.
fn flatten(tree: &str) -> Vec<String> {
    let Some((start, rest)) = tree.split_once('{') else {
        return vec![tree.trim().to_owned()];
    };
    let mut depth = 0;
    let is_separator = |letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ',' && depth == 0
    };
    let branches = rest.rsplit_once('}').unwrap().0.split(is_separator);
    let leaves = branches.flat_map(flatten).filter(|it| !it.is_empty());
    leaves
        .map(|leaf| format!("{}{leaf}", start.trim()))
        .collect()
}

impl Module {
    fn parse(text: &str) -> Module {
        let text = TESTS.split(text).next().unwrap();
        let text = COMMENT_OR_TEXT.replace_all(text, "");
        let code = USE.replace_all(&text, "");
        let words: BTreeSet<&str> = code
            .split(|it: char| !it.is_alphanumeric() && it != '_')
            .collect();
        let mut module = Module::default();
        for found in USE.captures_iter(&text) {
            for leaf in flatten(&found[2]) {
                let (path, alias) = leaf.split_once(" as ").unwrap_or((&leaf, ""));
                let path = steps(path.trim_end_matches("::self"));
                let name = if alias.is_empty() {
                    path.last().unwrap()
                } else {
                    alias
                };
                let is_reexport = found.get(1).is_some();
                if !is_reexport || words.contains(name) {
                    module.used.push(path.clone());
                }
                module.imported.insert(name.to_owned(), path.clone());
            }
        }
        module
            .used
            .extend(PATH.find_iter(&code).map(|it| steps(it.as_str())));
        module
    }
}

struct Crate(BTreeMap<Steps, Module>);

impl Crate {
    /// Takes each file's path below `src`, and its text.
    fn parse(files: impl IntoIterator<Item = (String, String)>) -> Crate {
        let mut modules = BTreeMap::new();
        for (file, text) in files {
            let name = file.trim_end_matches(".rs").trim_end_matches("/mod");
            let path = Vec::from_iter(name.split('/').map(str::to_owned));
            if !path.iter().any(|step| step == "tests") {
                modules.insert(path, Module::parse(&text));
            }
        }
        Crate(modules)
    }

    /// The module that defines what a path names in `from`; `None` outside the crate.
    fn definer(&self, from: &Steps, path: &[String]) -> Option<Steps> {
        let mut here = from.clone();
        for (index, step) in path.iter().enumerate() {
            let child = [&here[..], std::slice::from_ref(step)].concat();
            let rest = &path[index + 1..];
            let imported = self.0.get(&here).and_then(|it| it.imported.get(step));
            // A module and a function that it exports may have one name.
            let is_module = self.0.contains_key(&child) && (imported.is_none() || !rest.is_empty());
            match (step.as_str(), imported) {
                ("crate", _) => here.clear(),
                ("super", _) => drop(here.pop()),
                ("self", _) => {}
                _ if is_module => here = child,
                (_, Some(origin)) if index > 0 || origin[0] != *step => {
                    return self.definer(&here, &[origin, rest].concat());
                }
                _ => return (index > 0).then_some(here),
            }
        }
        Some(here)
    }

    /// For each file and folder, the siblings that it uses. A `mod.rs` is a sibling of the files
    /// beside it.
    fn imports(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
        for (user, module) in &self.0 {
            let used = module.used.iter().filter_map(|it| self.definer(user, it));
            for definer in used.filter(|definer| definer != user) {
                let shared = user
                    .iter()
                    .zip(&definer)
                    .take_while(|(a, b)| a == b)
                    .count();
                if shared > 0 && EXEMPT.contains(&user[0].as_str()) {
                    continue;
                }
                let sibling = |path: &Steps| match path.get(..=shared) {
                    Some(start) => start.join("/"),
                    None => path.join("/") + "/mod",
                };
                imports
                    .entry(sibling(user))
                    .or_default()
                    .insert(sibling(&definer));
            }
        }
        imports
    }

    /// The files and folders that lie on a cycle, or between two.
    fn in_cycles(&self) -> Vec<String> {
        let mut left = self.imports();
        loop {
            let is_end = |name: &&String| {
                let uses = left[*name].iter().any(|it| left.contains_key(it));
                let is_used = left.values().any(|used| used.contains(*name));
                !uses || !is_used
            };
            match left.keys().find(is_end).cloned() {
                Some(end) => left.remove(&end),
                None => return left.into_keys().collect(),
            };
        }
    }
}

#[test]
fn no_files_import_each_other() {
    let src = repository("src");
    let entries = walkdir::WalkDir::new(&src).into_iter();
    let paths = entries.map(|entry| entry.unwrap().into_path());
    let files = paths.filter(|path| path.extension().is_some_and(|it| it == "rs"));
    let code = Crate::parse(files.map(|file| {
        let name = file.strip_prefix(&src).unwrap().display().to_string();
        (name, fs::read_to_string(&file).unwrap())
    }));
    assert!(code.imports().len() > 100);
    assert_eq!(code.in_cycles(), [""; 0]);
}

#[test]
fn each_kind_of_cycle_is_found() {
    let in_cycles = |files: &[(&str, &str)]| {
        let files = files.iter().map(|&(name, text)| (name.into(), text.into()));
        Crate::parse(files).in_cycles()
    };
    let exports = ("m/mod.rs", "pub use a::A; pub use b::{B, c::{C}};");
    let user = ("m/a.rs", "use super::B;");
    assert_eq!(
        in_cycles(&[exports, user, ("m/b.rs", "// super::A")]),
        [""; 0]
    );

    let through_reexports = [exports, user, ("m/b.rs", "fn f(_: crate::m::A) {}")];
    assert_eq!(in_cycles(&through_reexports), ["m/a", "m/b"]);

    let through_mod_rs = [("m/mod.rs", "struct B; fn f() { a::g() }"), user];
    assert_eq!(in_cycles(&through_mod_rs), ["m/a", "m/mod"]);

    let between_folders = [
        exports,
        user,
        ("m/b/mod.rs", ""),
        ("m/b/c.rs", "use crate::m::A as X;"),
    ];
    assert_eq!(in_cycles(&between_folders), ["m/a", "m/b"]);
}
