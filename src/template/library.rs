//! The functions and filters of templates, and how a value prints.

use minijinja::value::Rest;
use minijinja::{Environment, Error, State, Value as Jinja};

use super::bridge::{Names, from_jinja, to_jinja};
use super::escape::{Language, escape_dollars, in_heredoc};
use super::run::{LARGEST, PENDING, RUN, failure, raise};
use super::{Query, Root, Wanted};
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::Tree;
use crate::lang::{Notice, Scope, Value, call_function, function_names};

/// An expression that is unknown to the evaluator, for a draft.
const UNKNOWN: &str = "jsondecode(timestamp())";

pub fn install(env: &mut Environment<'static>) {
    for name in function_names().filter(|name| *name != "range") {
        let call = move |state: &State, args: Rest<Jinja>| terraform(name, state, &args);
        env.add_function(name, call);
        // As a filter, a name that Jinja has keeps Jinja's meaning.
        if !env
            .empty_state()
            .perform_test("filter", &[name.into()])
            .unwrap_or(false)
        {
            env.add_filter(name, call);
        }
    }
    for root in Root::ALL {
        env.add_global(root.name(), Jinja::from_object(Names(root)));
    }
    env.add_function("getenv", getenv);
    env.add_function("expansion", |state: &State, pattern: String| {
        ask(state, "expansion", Query::Expansion(pattern))
    });
    env.add_function("output", output);
    env.add_function(
        "resources",
        |state: &State, unit: String, address: String| {
            read_unit(state, "resources", unit, Wanted::Resources(address))
        },
    );
    env.add_function(
        "instances",
        |state: &State, unit: String, address: String| {
            read_unit(state, "instances", unit, Wanted::Instances(address))
        },
    );
    macro_rules! both {
        ($($name:literal => $function:expr),*) => {$(
            env.add_function($name, $function);
            env.add_filter($name, $function);
        )*};
    }
    both!("tohcl" => tohcl, "tojson" => tojson, "toyaml" => toyaml, "shellquote" => shellquote,
          "escape_dollars" => |text: String| Jinja::from_safe_string(escape_dollars(&text)));

    env.add_filter("__quoted", |value: Jinja| {
        placed(&value, |language, text| language.quoted(text))
    });
    env.add_filter("__heredoc", |value: Jinja, end: String| {
        placed(&value, |_, text| in_heredoc(text, &end))
    });
    env.add_filter("__comment", |value: Jinja| {
        placed(&value, |_, text| {
            text.replace(['\n', '\r'], " ").replace("*/", "* /")
        })
    });
    env.add_filter("__literal", |json: String| {
        Jinja::from_safe_string(RUN.with(|run| run.language).literal(&json))
    });
    env.add_function("__wrote", |bytes: usize| {
        RUN.with(|run| run.spend(bytes)).map(|()| "")
    });
    env.add_function("__bounded", |values: Vec<Jinja>| {
        let size = |value: &Jinja| {
            value
                .as_str()
                .map(str::len)
                .or_else(|| value.len())
                .unwrap_or(0)
        };
        match values.iter().any(|value| size(value) > LARGEST) {
            true => Err(failure(format!("a value grew past {} MB", LARGEST >> 20))),
            false => Ok(()),
        }
    });
    env.set_formatter(|out, _, value| {
        let printed = print(value)?;
        RUN.with(|run| run.spend(printed.len()))?;
        Ok(out.write_str(&printed)?)
    });
}

/// A value as text, before any escaping. Collections print as JSON, which HCL and YAML also read.
fn text(value: &Jinja) -> Result<String, Error> {
    if let Some(text) = value.as_str() {
        return Ok(text.to_owned());
    }
    let value = from_jinja(value)?;
    Ok(match (value.to_text(), value.to_json()) {
        (Some(text), _) => text,
        (_, Some(json)) if !json.is_null() || RUN.with(|run| run.language) != Language::Text => {
            json.to_string()
        }
        (_, Some(_)) => String::new(),
        (_, None) => PENDING.into(),
    })
}

/// For a place outside any quotes.
fn print(value: &Jinja) -> Result<String, Error> {
    let language = RUN.with(|run| run.language);
    let text = text(value)?;
    Ok(match value.as_str() {
        _ if language == Language::Hcl && text.contains(PENDING) => UNKNOWN.into(),
        Some(_) if value.is_safe() => text,
        Some(_) => language.quoted(&text),
        None => language.literal(&text),
    })
}

fn placed(value: &Jinja, escape: impl Fn(Language, &str) -> String) -> Result<Jinja, Error> {
    let text = text(value)?;
    Ok(Jinja::from_safe_string(match text.contains(PENDING) {
        true => format!("${{{UNKNOWN}}}"),
        false if value.is_safe() => text,
        false => escape(RUN.with(|run| run.language), &text),
    }))
}

fn tohcl(value: Jinja) -> Result<Jinja, Error> {
    Ok(Jinja::from_safe_string(from_jinja(&value)?.to_hcl()))
}

fn tojson(value: Jinja, pretty: Option<Jinja>) -> Result<String, Error> {
    Ok(match from_jinja(&value)?.to_json() {
        Some(json) if pretty.is_some_and(|pretty| pretty.is_true()) => format!("{json:#}"),
        Some(json) => json.to_string(),
        None => PENDING.into(),
    })
}

fn toyaml(state: &State, value: Jinja) -> Result<String, Error> {
    let yaml = terraform("yamlencode", state, &[value])?.to_string();
    Ok(yaml
        .trim_end_matches("...\n")
        .trim_end_matches('\n')
        .to_owned())
}

fn shellquote(value: Jinja) -> Result<String, Error> {
    let text = text(&value)?;
    if text.contains('\0') {
        return Err(failure("a shell word cannot hold a NUL character"));
    }
    Ok(format!("'{}'", text.replace('\'', r"'\''")))
}

fn ask(state: &State, function: &str, query: Query) -> Result<Jinja, Error> {
    Ok(to_jinja(
        &RUN.with(|run| run.ask(state.name(), function, query))
            .map_err(raise)?,
    ))
}

fn getenv(state: &State, name: String, default: Rest<Jinja>) -> Result<Jinja, Error> {
    let value = ask(state, "getenv", Query::Getenv(name.clone()))?;
    Some(value)
        .filter(|value| !value.is_none())
        .or(default.first().cloned())
        .ok_or_else(|| {
            let unset = Diagnostic::new(format!("the environment variable `{name}` is not set"));
            raise(unset.hint(format!(
                "set it, give it in `environment`, or give a default: `getenv(\"{name}\", \"…\")`"
            )))
        })
}

fn output(state: &State, name: String) -> Result<Jinja, Error> {
    let (unit, output) = name.rsplit_once('.').ok_or_else(|| {
        raise(
            Diagnostic::new(format!("`{name}` names no output"))
                .hint("write `output(\"STACK.OUTPUT\")`"),
        )
    })?;
    read_unit(state, "output", unit.into(), Wanted::Output(output.into()))
}

fn read_unit(state: &State, function: &str, unit: String, wanted: Wanted) -> Result<Jinja, Error> {
    if unit.contains(PENDING) {
        let error = Diagnostic::new("the name of a unit cannot come from another unit's values")
            .hint("the graph must be known without state: compute the name from `env`, `local` or `var`");
        RUN.with(|run| run.unbounded.set(true));
        return Err(raise(error));
    }
    match &wanted {
        // The edge is all that can be known so far.
        Wanted::Output(name) | Wanted::Resources(name) | Wanted::Instances(name)
            if name.contains(PENDING) =>
        {
            ask(state, function, Query::Unit(unit, Wanted::Outputs))
                .map(|_| to_jinja(&Value::unknown()))
        }
        _ => ask(state, function, Query::Unit(unit, wanted)),
    }
}

/// Calls one of Terraform's functions. Paths start at the project root, or at the template with
/// `./` and `../`.
fn terraform(name: &str, state: &State, args: &[Jinja]) -> Result<Jinja, Error> {
    let args = args.iter().map(from_jinja).collect::<Result<Vec<_>, _>>()?;
    let is_near = |path: &str| path == "." || path.starts_with("./") || path.starts_with("../");
    let directory = match args.first().and_then(Value::as_str).is_some_and(is_near) {
        true => ProjectPath::new(state.name()).parent(),
        false => ProjectPath::root(),
    };
    let result = RUN
        .with(|run| {
            call_function(
                name,
                &args,
                &FileScope {
                    tree: run.tree,
                    directory,
                },
            )
        })
        .map_err(raise)?;
    if !result.is_wholly_known() && args.iter().all(Value::is_wholly_known) {
        let error = Diagnostic::new(format!("`{name}` has no value that a template could keep"));
        return Err(raise(error.hint(
            "call it in the configuration, where the engine evaluates it",
        )));
    }
    Ok(to_jinja(&result))
}

struct FileScope<'a> {
    tree: &'a dyn Tree,
    directory: ProjectPath,
}

impl Scope for FileScope<'_> {
    fn reference(&self, root: &str, _: &[Value], _: &dyn Fn() -> Place) -> Result<(Value, usize)> {
        Err(Diagnostic::new(format!("`{root}` has no value here")))
    }

    fn notice(&self, notice: Notice, _: &dyn Fn() -> Place) {
        if !notice.possible_files(self.tree, &self.directory).is_empty() {
            RUN.with(|run| run.reads_unknown_file.set(true));
        }
    }

    fn tree(&self) -> &dyn Tree {
        self.tree
    }

    fn directory(&self) -> &ProjectPath {
        &self.directory
    }
}
