//! `expansion(":ENV-:MOD_NAME")`. The results are state keys, so they must equal Terraspace's to
//! the letter.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::{Diagnostic, Result};
use crate::project::spec::{Env, UnitSpec};

/// A port such as `:8080` is no token.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(":([A-Za-z_][A-Za-z0-9_]*)").expect("a valid pattern"));

const BUILT_IN: [&str; 10] = [
    "ENV",
    "MOD_NAME",
    "TYPE",
    "TYPE_DIR",
    "BUILD_DIR",
    "PROJECT",
    "APP",
    "ROLE",
    "EXTRA",
    "REGION",
];

pub fn expand(
    pattern: &str,
    unit: Option<&UnitSpec>,
    env: Option<&Env>,
    getenv: &dyn Fn(&str) -> Option<String>,
) -> Result<String> {
    let (mut expanded, mut done) = (String::new(), 0);
    for found in TOKEN.find_iter(pattern) {
        expanded.push_str(&pattern[done..found.start()]);
        expanded.push_str(&token(&found.as_str()[1..], unit, env, getenv)?);
        done = found.end();
    }
    Ok(tidy(&(expanded + &pattern[done..])))
}

fn token(
    name: &str,
    unit: Option<&UnitSpec>,
    env: Option<&Env>,
    getenv: &dyn Fn(&str) -> Option<String>,
) -> Result<String> {
    let stack =
        || unit.ok_or_else(|| Diagnostic::new(format!("`:{name}` has a value only in a stack")));
    let attribute = || env?.attributes.get(&name.to_lowercase())?.to_text();
    let setting = || attribute().or_else(|| getenv(&format!("TS_{name}")));
    Ok(match name {
        "ENV" => env.map(|env| env.name.clone()).unwrap_or_default(),
        "MOD_NAME" => short_name(stack()?).to_owned(),
        "TYPE" => kind(stack()?).to_owned(),
        "TYPE_DIR" => format!("{}s", kind(stack()?)),
        "BUILD_DIR" => format!("{}s/{}", kind(stack()?), short_name(stack()?)),
        "PROJECT" => setting().unwrap_or_else(|| "main".into()),
        "APP" | "ROLE" | "EXTRA" => setting().unwrap_or_default(),
        "REGION" => attribute().unwrap_or_default(),
        _ => attribute().or_else(|| getenv(name)).ok_or_else(|| {
            Diagnostic::new(format!("`expansion` does not know the token `:{name}`"))
                .hint(format!(
                    "give the env an attribute `{}`, or set the variable `{name}`",
                    name.to_lowercase()
                ))
                .suggest(name, BUILT_IN)
        })?,
    })
}

fn kind(unit: &UnitSpec) -> &'static str {
    if unit
        .home
        .parent()
        .as_str()
        .split('/')
        .any(|name| name == "stacks")
    {
        "stack"
    } else {
        "module"
    }
}

/// The stack's name, unless that is its path: then the part below `stacks/` or `modules/`.
fn short_name(unit: &UnitSpec) -> &str {
    let below = |dir: &str| {
        let path = unit.home.as_str();
        path.strip_prefix(&dir[1..])
            .or_else(|| Some(path.split_once(dir)?.1))
    };
    match unit.stack == unit.home.as_str() {
        true => below("/stacks/")
            .or_else(|| below("/modules/"))
            .unwrap_or(&unit.stack),
        false => &unit.stack,
    }
}

fn tidy(text: &str) -> String {
    let squeeze = |text: &str| {
        let mut characters: Vec<char> = text.chars().collect();
        characters.dedup_by(|next, last| (*next, *last) == ('/', '/'));
        String::from_iter(characters)
    };
    let text = text.trim_end_matches('/');
    let squeezed = match text.split_once("://") {
        Some((scheme, rest)) => format!("{}://{}", squeeze(scheme), squeeze(rest)),
        None => squeeze(text),
    };
    squeezed.trim_matches('-').to_owned()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::base::ProjectPath;
    use crate::lang::Value;

    fn expanded(dir: &str, pattern: &str) -> Result<String> {
        let env = Env::new(
            "dev".into(),
            BTreeMap::from([("account".into(), Value::string("42"))]),
        );
        let unit = UnitSpec::new(dir.into(), ProjectPath::new(dir), None);
        expand(pattern, Some(&unit), Some(&env), &|name| {
            (name == "TEAM").then(|| "core".into())
        })
    }

    #[test]
    fn tokens_give_terraspaces_strings() {
        for (dir, pattern, wanted) in [
            (
                "app/stacks/demo",
                ":REGION/:ENV/:BUILD_DIR",
                "/dev/stacks/demo",
            ),
            (
                "app/stacks/demo",
                ":APP-:ENV-:TYPE-:MOD_NAME-:EXTRA",
                "dev-stack-demo",
            ),
            (
                "app/modules/vpc",
                ":PROJECT/:APP/:ROLE/:TYPE_DIR/:MOD_NAME/:EXTRA/",
                "main/modules/vpc",
            ),
            (
                "stacks/a/b",
                "https://host:8080//:ACCOUNT/:TEAM/:MOD_NAME",
                "https://host:8080/42/core/a/b",
            ),
        ] {
            assert_eq!(expanded(dir, pattern).unwrap(), wanted);
        }
    }

    #[test]
    fn an_unknown_token_is_refused() {
        let error = expanded("stacks/a", ":MODNAME").unwrap_err();
        assert_eq!(error.hint.as_deref(), Some("did you mean `MOD_NAME`?"));
    }
}
