//! `--env`: names, globs and `ATTRIBUTE=VALUE`.

use std::collections::BTreeMap;
use std::sync::Arc;

use globset::{Glob, GlobMatcher};

use super::env::Env;
use crate::base::{Diagnostic, Result};

/// For each attribute, the values of which an env must have one.
pub struct EnvFilter(BTreeMap<String, Vec<Pattern>>);

struct Pattern {
    text: String,
    /// `None` where the text is taken as it is.
    glob: Option<GlobMatcher>,
}

impl Pattern {
    fn matches(&self, env: &Env, attribute: &str) -> bool {
        value_of(env, attribute).is_some_and(|value| {
            value == self.text || self.glob.as_ref().is_some_and(|glob| glob.is_match(&value))
        })
    }
}

fn value_of(env: &Env, attribute: &str) -> Option<String> {
    env.attributes.get(attribute)?.to_text()
}

impl EnvFilter {
    /// Each text must match an env, and so must all of them together.
    pub fn new(texts: &[String], envs: &[Arc<Env>]) -> Result<EnvFilter> {
        let mut filter = EnvFilter(BTreeMap::new());
        for text in texts {
            let is_name = envs.iter().any(|env| env.name == *text);
            let pair = text.split_once('=').filter(|_| !is_name);
            let (attribute, value) = pair.unwrap_or(("name", text));
            let glob = Glob::new(value).ok().filter(|_| !is_name);
            let pattern = Pattern {
                text: value.to_owned(),
                glob: glob.map(|glob| glob.compile_matcher()),
            };
            if !envs.iter().any(|env| pattern.matches(env, attribute)) {
                return Err(no_match(attribute, value, envs));
            }
            filter.0.entry(attribute.into()).or_default().push(pattern);
        }
        if !texts.is_empty() && !envs.iter().any(|env| filter.admits(Some(env))) {
            let message = format!("no env matches all of {}", texts.join(", "));
            return Err(Diagnostic::new(message).hint("different attributes must all match"));
        }
        Ok(filter)
    }

    /// What is built in no env belongs to all.
    pub fn admits(&self, env: Option<&Env>) -> bool {
        let Some(env) = env else {
            return true;
        };
        self.0
            .iter()
            .all(|(attribute, patterns)| patterns.iter().any(|it| it.matches(env, attribute)))
    }
}

fn no_match(attribute: &str, value: &str, envs: &[Arc<Env>]) -> Diagnostic {
    const HINT: &str = "a Buildfile's `env` blocks declare them";
    if attribute == "name" {
        return Diagnostic::new(format!("there is no env `{value}`"))
            .hint(HINT)
            .suggest(value, envs.iter().map(|env| &env.name));
    }
    if envs
        .iter()
        .any(|env| env.attributes.contains_key(attribute))
    {
        return Diagnostic::new(format!("no env's `{attribute}` is `{value}`")).hint(HINT);
    }
    Diagnostic::new(format!("no env has an attribute `{attribute}`"))
        .hint(HINT)
        .suggest(attribute, envs.iter().flat_map(|env| env.attributes.keys()))
}
