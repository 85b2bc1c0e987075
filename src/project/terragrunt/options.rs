//! Terragrunt's options in the environment. Each that can change what runs, where or as whom is followed or
//! refused. Any other variable with its prefix may be the user's own.

use crate::base::Diagnostic;
use crate::files::Tree;

/// Its name after `TG_`, and the older one after `TERRAGRUNT_`.
#[derive(Clone, Copy)]
pub struct Variable(&'static str, &'static str);

pub const DOWNLOAD_DIR: Variable = Variable("DOWNLOAD_DIR", "DOWNLOAD");
pub const ENGINE: Variable = Variable("TF_PATH", "TFPATH");
pub const EXCLUDED_DIRS: Variable = Variable("QUEUE_EXCLUDE_DIR", "EXCLUDE_DIR");
pub const FEATURES: Variable = Variable("FEATURE", "FEATURE");
pub const ROLE: Variable = Variable("IAM_ASSUME_ROLE", "IAM_ROLE");
pub const ROLE_DURATION: Variable =
    Variable("IAM_ASSUME_ROLE_DURATION", "IAM_ASSUME_ROLE_DURATION");
pub const ROLE_SESSION: Variable = Variable(
    "IAM_ASSUME_ROLE_SESSION_NAME",
    "IAM_ASSUME_ROLE_SESSION_NAME",
);
pub const ROLE_TOKEN: Variable = Variable(
    "IAM_ASSUME_ROLE_WEB_IDENTITY_TOKEN",
    "IAM_ASSUME_ROLE_WEB_IDENTITY_TOKEN",
);

const SELECT: &str = "select units on tfgraph's command line";

/// Each with what to do in its place.
const REFUSED: [(Variable, &str); 17] = [
    (
        Variable("AUTH_PROVIDER_CMD", "AUTH_PROVIDER_CMD"),
        "tfgraph has `credentials_command`",
    ),
    (
        Variable("CONFIG", "CONFIG"),
        "a unit's file must be named `terragrunt.hcl`",
    ),
    (Variable("DISCOVERY_BOUNDARY", "DISCOVERY_BOUNDARY"), SELECT),
    (
        Variable("EXPERIMENTAL_ENGINE", "EXPERIMENTAL_ENGINE"),
        "tfgraph has `--engine`",
    ),
    (Variable("FILTER", "FILTER"), SELECT),
    (Variable("FILTERS_FILE", "FILTERS_FILE"), SELECT),
    (
        Variable("FILTER_AFFECTED", "FILTER_AFFECTED"),
        "tfgraph has `--since`",
    ),
    (
        Variable("IAM_WEB_IDENTITY_TOKEN", "IAM_WEB_IDENTITY_TOKEN"),
        "name it TG_IAM_ASSUME_ROLE_WEB_IDENTITY_TOKEN",
    ),
    (Variable("NO_HOOKS", "NO_HOOKS"), "give the hooks an `if`"),
    (
        Variable("QUEUE_EXCLUDES_FILE", "EXCLUDES_FILE"),
        "name the file `.terragrunt-excludes`",
    ),
    (Variable("QUEUE_INCLUDE_DIR", "INCLUDE_DIR"), SELECT),
    (
        Variable("QUEUE_INCLUDE_UNITS_READING", "QUEUE_INCLUDE_UNITS_READING"),
        SELECT,
    ),
    (Variable("QUEUE_STRICT_INCLUDE", "STRICT_INCLUDE"), SELECT),
    (Variable("SOURCE", "SOURCE"), "tfgraph has `--source-map`"),
    (
        Variable("SOURCE_MAP", "SOURCE_MAP"),
        "tfgraph has `--source-map`",
    ),
    (
        Variable("UNITS_THAT_INCLUDE", "MODULES_THAT_INCLUDE"),
        SELECT,
    ),
    (Variable("WORKING_DIR", "WORKING_DIR"), "tfgraph has `-C`"),
];

impl Variable {
    fn find(self, tree: &dyn Tree) -> Option<(String, String)> {
        let names = [format!("TG_{}", self.0), format!("TERRAGRUNT_{}", self.1)];
        let with_value = |name: String| {
            tree.getenv(&name)
                .filter(|it| !it.is_empty())
                .map(|it| (name, it))
        };
        names.into_iter().find_map(with_value)
    }

    /// For a list: the items under both names, the older name's first.
    pub fn items(self, tree: &dyn Tree) -> Vec<String> {
        let names = [format!("TERRAGRUNT_{}", self.1), format!("TG_{}", self.0)];
        let lists = Vec::from_iter(names.iter().filter_map(|name| tree.getenv(name)));
        let items = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
        items
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
            .collect()
    }

    pub fn get(self, tree: &dyn Tree) -> Option<String> {
        self.find(tree).map(|(_, value)| value)
    }
}

pub fn refusal(tree: &dyn Tree) -> Option<Diagnostic> {
    REFUSED.iter().find_map(|(variable, advice)| {
        let (name, _) = variable
            .find(tree)
            .filter(|(_, value)| !matches!(value.as_str(), "false" | "0"))?;
        Some(
            Diagnostic::new(format!("tfgraph does not follow {name}"))
                .hint(format!("unset it; {advice}")),
        )
    })
}
