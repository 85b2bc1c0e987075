//! An engine's command line, as a user gives it to `run`.

use std::path::{Path, PathBuf};

/// The flags whose value may be the next word.
const TAKE_A_VALUE: [&str; 24] = [
    "backend-config",
    "backup",
    "backup-out",
    "config",
    "exclude",
    "exclude-file",
    "filter",
    "from-module",
    "fs-mirror",
    "generate-config-out",
    "id",
    "invoke",
    "json-into",
    "lock-timeout",
    "out",
    "parallelism",
    "platform",
    "replace",
    "state",
    "state-out",
    "target",
    "target-file",
    "var",
    "var-file",
];

const NAME_A_NEW_FILE: [&str; 7] = [
    "backup",
    "backup-out",
    "generate-config-out",
    "json-into",
    "out",
    "state",
    "state-out",
];

const NAME_A_FILE_TO_READ: [&str; 5] = [
    "backend-config",
    "exclude-file",
    "fs-mirror",
    "target-file",
    "var-file",
];

/// `apply` takes these and `plan` does not, or they change only what is printed.
const NOT_FOR_A_PLAN: [&str; 7] = [
    "auto-approve",
    "backup",
    "input",
    "json",
    "json-into",
    "state-out",
    "suppress-forget-errors",
];

/// The flags of `apply` that shape no plan.
const FOR_A_SAVED_PLAN: [&str; 17] = [
    "backup",
    "compact-warnings",
    "concise",
    "consolidate-errors",
    "consolidate-warnings",
    "deprecation",
    "input",
    "json",
    "json-into",
    "lock",
    "lock-timeout",
    "no-color",
    "parallelism",
    "show-sensitive",
    "state",
    "state-out",
    "suppress-forget-errors",
];

#[derive(Clone)]
pub struct EngineCommand {
    words: Vec<String>,
    items: Vec<Item>,
    /// The words that the environment would add are among its own.
    holds_implied: bool,
}

#[derive(Clone)]
enum Item {
    Flag { name: String, value: Option<String> },
    Word(String),
}

impl Item {
    fn spelled(&self) -> String {
        match self {
            Item::Flag { name, value: None } => format!("-{name}"),
            Item::Flag {
                name,
                value: Some(value),
            } => format!("-{name}={value}"),
            Item::Word(word) => word.clone(),
        }
    }
}

impl EngineCommand {
    pub fn new(words: &[String]) -> EngineCommand {
        let mut items = Vec::new();
        let mut rest = words.iter();
        while let Some(word) = rest.next() {
            let flag = word.trim_start_matches('-');
            if flag == word || flag.is_empty() {
                items.push(Item::Word(word.clone()));
                continue;
            }
            let (name, value) = match flag.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None if TAKE_A_VALUE.contains(&flag) => (flag, rest.next().cloned()),
                None => (flag, None),
            };
            items.push(Item::Flag {
                name: name.into(),
                value,
            });
        }
        EngineCommand {
            words: words.to_vec(),
            items,
            holds_implied: false,
        }
    }

    pub fn words(&self) -> &[String] {
        &self.words
    }

    fn word(&self, position: usize) -> Option<&str> {
        let mut words = self.items.iter().filter_map(|item| match item {
            Item::Word(word) => Some(word.as_str()),
            Item::Flag { .. } => None,
        });
        words.nth(position)
    }

    /// As in Go, the last one counts.
    fn has_flag(&self, wanted: &str) -> bool {
        let last = self.items.iter().rev().find_map(|item| match item {
            Item::Flag { name, value } if name == wanted => Some(value.as_deref()),
            _ => None,
        });
        last.is_some_and(|value| {
            !matches!(value, Some("0" | "f" | "F" | "false" | "False" | "FALSE"))
        })
    }

    pub fn selected_workspace(&self) -> Option<&str> {
        let selects = self.verb() == "workspace" && matches!(self.word(1), Some("select" | "new"));
        self.word(2).filter(|_| selects)
    }

    pub fn configures_backend(&self) -> bool {
        self.verb() == "init" && self.has_flag("backend-config")
    }

    pub fn upgrades(&self) -> bool {
        self.verb() == "init" && self.has_flag("upgrade")
            || self.verb() == "get" && self.has_flag("update")
    }

    fn asks_for_help(&self) -> bool {
        self.has_flag("help") || self.has_flag("h")
    }

    /// Its flags that change what a plan does, each as `-NAME` or `-NAME=VALUE`.
    pub fn shaping_flags(&self) -> Vec<String> {
        const SHAPING: [&str; 10] = [
            "destroy",
            "exclude",
            "exclude-file",
            "invoke",
            "refresh-only",
            "replace",
            "target",
            "target-file",
            "var",
            "var-file",
        ];
        let shapes = |item: &&Item| matches!(item, Item::Flag { name, .. } if SHAPING.contains(&name.as_str()));
        self.items
            .iter()
            .filter(shapes)
            .map(Item::spelled)
            .collect()
    }

    pub fn verb(&self) -> &str {
        self.word(0).unwrap_or_default()
    }

    /// A command that is not known here may.
    pub fn may_write_state(&self) -> bool {
        if self.asks_for_help() {
            return false;
        }
        match (self.verb(), self.word(1).unwrap_or_default()) {
            ("state", "list" | "ls" | "show" | "pull" | "identities" | "") => false,
            ("workspace", "list" | "show" | "") => false,
            ("workspace", "select") => self.has_flag("or-create"),
            ("init", _) => self.has_flag("migrate-state") || self.has_flag("force-copy"),
            (
                "" | "console" | "fmt" | "get" | "graph" | "login" | "logout" | "metadata"
                | "modules",
                _,
            ) => false,
            (
                "output" | "plan" | "providers" | "query" | "show" | "test" | "validate"
                | "version",
                _,
            ) => false,
            _ => true,
        }
    }

    /// Whether it makes a plan and applies it, or applies a saved one.
    pub fn applies(&self) -> bool {
        matches!(self.verb(), "apply" | "destroy") && !self.asks_for_help()
    }

    /// By its own words. Only its plan can tell for sure.
    pub fn destroys(&self) -> bool {
        self.verb() == "destroy" || self.verb() == "apply" && self.has_flag("destroy")
    }

    pub fn is_partial(&self) -> bool {
        [
            "target",
            "target-file",
            "exclude",
            "exclude-file",
            "refresh-only",
        ]
        .iter()
        .any(|flag| self.has_flag(flag))
    }

    pub fn repairs(&self) -> bool {
        self.verb() == "force-unlock" || self.pushed_file().is_some()
    }

    pub fn reads_variables(&self) -> bool {
        matches!(
            self.verb(),
            "plan" | "apply" | "destroy" | "import" | "refresh" | "console" | "test"
        )
    }

    pub fn saved_plan(&self) -> Option<&Path> {
        self.word(1)
            .filter(|_| self.verb() == "apply")
            .map(Path::new)
    }

    pub fn pushed_file(&self) -> Option<&Path> {
        let is_push = self.verb() == "state" && self.word(1) == Some("push");
        self.word(2).filter(|_| is_push).map(Path::new)
    }

    /// The command as the engine sees it, with the words that the environment adds.
    pub fn with_implied(&self, implied: &[String]) -> EngineCommand {
        let verb_end = self
            .words
            .iter()
            .position(|word| word == self.verb())
            .map_or(0, |at| at + 1);
        EngineCommand::new(&[&self.words[..verb_end], implied, &self.words[verb_end..]].concat())
    }

    pub fn holds_implied(&self) -> bool {
        self.holds_implied
    }

    pub fn is_auto_approved(&self) -> bool {
        self.has_flag("auto-approve")
    }

    /// The command that applies a plan which was made with its [`plan_arguments`](Self::plan_arguments).
    /// It must have its [implied](Self::with_implied) words.
    pub fn applying(&self, plan: &Path, with_variables: bool) -> EngineCommand {
        let is_kept = |item: &&Item| {
            matches!(item, Item::Flag { name, .. }
if FOR_A_SAVED_PLAN.contains(&name.as_str()) || with_variables && matches!(name.as_str(), "var" | "var-file"))
        };
        let mut words = vec!["apply".to_owned()];
        words.extend(self.items.iter().filter(is_kept).map(Item::spelled));
        words.push(plan.to_string_lossy().into_owned());
        EngineCommand {
            holds_implied: true,
            ..EngineCommand::new(&words)
        }
    }

    /// The arguments with which `plan` makes the plan that this `apply` or `destroy` would.
    pub fn plan_arguments(&self) -> Vec<String> {
        let shapes_plan = |item: &&Item| matches!(item, Item::Flag { name, .. } if !NOT_FOR_A_PLAN.contains(&name.as_str()));
        let flags = self.items.iter().filter(shapes_plan).map(Item::spelled);
        flags
            .chain((self.verb() == "destroy").then(|| "-destroy".to_owned()))
            .collect()
    }

    /// Makes the files that it names the user's. A relative path starts at `home`, as by hand; a file
    /// to read that is not there may be in the `current` directory, or rendered in the engine's.
    pub fn with_files_from(&self, home: &Path, current: &Path, engine_dir: &Path) -> EngineCommand {
        let to_read = |path: &str| {
            let candidates = [home, engine_dir, current].map(|dir| dir.join(path));
            candidates
                .into_iter()
                .find(|file| file.exists())
                .filter(|file| *file != engine_dir.join(path))
        };
        let to_write =
            |path: &str| Some(home.join(path)).filter(|_| home != engine_dir && path != "-");
        let file_position = match (self.verb(), self.word(1)) {
            ("apply" | "show", _) => 1,
            ("state", Some("push")) | ("providers", Some("mirror")) => 2,
            _ => usize::MAX,
        };
        let mut words = 0;
        let mut is_changed = false;
        let mut items = self.items.clone();
        for item in &mut items {
            let (path, found): (&mut String, Option<PathBuf>) = match item {
                Item::Word(word) => {
                    words += 1;
                    let found = match self.verb() {
                        _ if words != file_position.saturating_add(1) => None,
                        "providers" => to_write(word),
                        _ => to_read(word),
                    };
                    (word, found)
                }
                Item::Flag {
                    name,
                    value: Some(value),
                } => {
                    let found = if NAME_A_NEW_FILE.contains(&name.as_str()) {
                        to_write(value)
                    } else {
                        to_read(value).filter(|_| NAME_A_FILE_TO_READ.contains(&name.as_str()))
                    };
                    (value, found)
                }
                Item::Flag { value: None, .. } => continue,
            };
            if let Some(found) = found {
                *path = found.to_string_lossy().into_owned();
                is_changed = true;
            }
        }
        if !is_changed {
            return self.clone();
        }
        EngineCommand {
            words: items.iter().map(Item::spelled).collect(),
            items,
            holds_implied: self.holds_implied,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(line: &str) -> EngineCommand {
        EngineCommand::new(&shlex::split(line).unwrap())
    }

    #[test]
    fn only_known_readers_pass_without_a_permit() {
        for line in [
            "plan -destroy",
            "state pull",
            "init -upgrade",
            "apply -help",
            "-version",
            "workspace list",
        ] {
            assert!(!command(line).may_write_state(), "{line}");
        }
        for line in [
            "apply",
            "state rm a.b",
            "taint a.b",
            "refresh",
            "init -force-copy",
            "workspace delete a",
            "new-verb",
        ] {
            assert!(command(line).may_write_state(), "{line}");
        }
    }

    #[test]
    fn a_flag_is_read_as_go_reads_it() {
        for (flags, expected) in [
            ("-auto-approve=False", false),
            ("-auto-approve -auto-approve=0", false),
            ("-auto-approve=f -auto-approve", true),
        ] {
            assert_eq!(
                command(&format!("apply {flags}")).is_auto_approved(),
                expected,
                "{flags}"
            );
        }
    }

    #[test]
    fn a_flags_value_is_no_saved_plan() {
        assert_eq!(command("apply -var a=1 -target a.b").saved_plan(), None);
        assert_eq!(
            command("apply -lock-timeout 1s saved").saved_plan(),
            Some(Path::new("saved"))
        );
        assert_eq!(
            command("destroy --auto-approve -var a=1").plan_arguments(),
            ["-var=a=1", "-destroy"]
        );
    }

    #[test]
    fn new_files_leave_the_mirror() {
        let moved = |line, engine_dir| {
            command(line)
                .with_files_from("/home".as_ref(), "/".as_ref(), Path::new(engine_dir))
                .words
                .join(" ")
        };
        assert_eq!(
            moved("state mv -state-out x a.b a.c", "/mirror"),
            "state mv -state-out=/home/x a.b a.c"
        );
        assert_eq!(moved("plan -out x", "/home"), "plan -out x");
    }
}
