//! The functions and filters of templates.

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value as Jinja};
use minijinja_contrib::pycompat;
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};

use super::bridge::{Names, follow_secrets, from_jinja, is_pending, to_jinja};
use super::builtin::builtin;
use super::language::escape_dollars;
use super::pieces::Kind;
use super::printing::{check_length, of_kind, text};
use super::run::{PENDING, RUN, failure, raise};
use super::{Query, Root, Wanted, attributes, layout, printing};
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::Tree;
use crate::lang::{Notice, Scope, Value, call_function, function_names};

/// Jinja's filters that make new text, which is a secret if they were given one.
const MAKE_TEXT: [&str; 12] = [
    "capitalize",
    "float",
    "format",
    "int",
    "lines",
    "lower",
    "pprint",
    "replace",
    "reverse",
    "split",
    "title",
    "upper",
];

/// Terraform's functions whose subject is not the first argument, each with the way to call it.
const NO_FILTERS: [(&str, &str); 3] = [
    ("formatdate", "formatdate(FORMAT, TIME)"),
    ("regex", "regex(PATTERN, TEXT)"),
    ("regexall", "regexall(PATTERN, TEXT)"),
];

pub fn install(env: &mut Environment<'static>) {
    install_terraforms(env);
    install_jinjas(env);
    printing::install(env);
    layout::install(env);
    attributes::install(env);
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
    env.add_function("fail", |message: String| Err::<Jinja, _>(failure(message)));
    macro_rules! both {
        ($($name:literal => $function:expr),*) => {$(
            env.add_function($name, $function);
            env.add_filter($name, $function);
        )*};
    }
    both!("tohcl" => tohcl, "tojson" => tojson, "toyaml" => toyaml, "shellquote" => shellquote,
        "escape_dollars" => |text: String| of_kind(&escape_dollars(&text), Kind::Code));
}

fn install_terraforms(env: &mut Environment<'static>) {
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
    for (name, call) in NO_FILTERS {
        env.add_filter(name, move |_: Rest<Jinja>| {
            let error = Diagnostic::new(format!(
                "`{name}` is no filter, since its first argument is not its subject"
            ));
            Err::<Jinja, _>(raise(error.hint(format!("write `{call}`"))))
        });
    }
}

fn install_jinjas(env: &mut Environment<'static>) {
    for name in MAKE_TEXT {
        env.add_filter(name, move |args: Rest<ValueOrKwargs>| {
            let args = args.into_values();
            made_of(&args, || builtin(name, &args))
        });
    }
    env.add_filter("truncate", truncate);
    env.add_filter("bool", to_bool);
    env.add_filter("escape", escape);
    env.add_filter("e", escape);
    env.add_function("joiner", minijinja_contrib::globals::joiner);
    env.set_unknown_method_callback(|state, value, method, args| {
        let given = [std::slice::from_ref(value), args].concat();
        made_of(&given, || {
            pycompat::unknown_method_callback(state, value, method, args)
        })
    });
}

/// What is made of an unknown is unknown, and what is made of a secret is secret.
fn made_of(args: &[Jinja], make: impl FnOnce() -> Result<Jinja, Error>) -> Result<Jinja, Error> {
    if args.iter().any(is_pending) {
        return Ok(to_jinja(&Value::unknown()));
    }
    let result = make()?;
    check_length(result.as_str().map_or(0, str::len))?;
    follow_secrets(args, &result);
    Ok(result)
}

/// The library takes its settings only by name.
fn truncate(
    state: &mut State,
    value: Jinja,
    in_order: Rest<ValueOrKwargs>,
) -> Result<Jinja, Error> {
    let mut settings = Vec::new();
    for (name, given) in ["length", "killwords", "end", "leeway"]
        .into_iter()
        .zip(in_order.into_values())
    {
        match Kwargs::try_from(given.clone()) {
            Ok(named) if given.is_kwargs() => {
                for name in named.args() {
                    settings.push((name.to_owned(), named.peek(name)?));
                }
            }
            _ => settings.push((name.to_owned(), given)),
        }
    }
    let settings = Kwargs::from_iter(settings);
    made_of(std::slice::from_ref(&value), || {
        minijinja_contrib::filters::truncate(state, &value, settings)
    })
}

/// minijinja's own takes `"false"` for true. This reads a string as Ansible's does.
fn to_bool(value: Jinja) -> Result<Jinja, Error> {
    match value.as_str().map(str::to_lowercase).as_deref() {
        Some("true" | "yes" | "on" | "1") => Ok(true.into()),
        Some("false" | "no" | "off" | "0" | "") => Ok(false.into()),
        Some(_) if !is_pending(&value) => Err(failure(
            "`bool` takes true, yes, on or 1, or their opposites",
        )),
        _ => builtin("bool", &[value]),
    }
}

/// For HTML and XML. A value in HCL or JSON is escaped without it.
fn escape(value: Jinja) -> Result<Jinja, Error> {
    if RUN.with(|run| run.language).escapes() {
        return Ok(value);
    }
    let args = [value];
    made_of(&args, || Ok(builtin("escape", &args)?.to_string().into()))
}

fn tohcl(value: Jinja) -> Result<Jinja, Error> {
    of_kind(&from_jinja(&value)?.to_hcl(), Kind::Hcl)
}

fn tojson(value: Jinja, indent: Option<Jinja>, named: Kwargs) -> Result<Jinja, Error> {
    const WIDEST: usize = 64;
    let indent = indent.or(named.get("indent")?).filter(Jinja::is_true);
    named.assert_all_used()?;
    let Some(json) = from_jinja(&value)?.to_json() else {
        return Ok(PENDING.into());
    };
    let Some(indent) = indent else {
        return of_kind(&json.to_string(), Kind::Json);
    };
    let width = if indent.is_integer() {
        usize::try_from(indent)?
    } else {
        2
    };
    if width > WIDEST {
        return Err(failure(format!("`tojson` indents by at most {WIDEST}")));
    }
    let margin = vec![b' '; width];
    let mut writer = Serializer::with_formatter(Vec::new(), PrettyFormatter::with_indent(&margin));
    json.serialize(&mut writer)
        .map_err(|error| failure(error.to_string()))?;
    of_kind(&String::from_utf8_lossy(&writer.into_inner()), Kind::Json)
}

fn toyaml(state: &State, value: Jinja) -> Result<String, Error> {
    let yaml = terraform("yamlencode", state, &[value])?.to_string();
    Ok(yaml
        .trim_end_matches("...\n")
        .trim_end_matches('\n')
        .to_owned())
}

fn shellquote(value: Jinja) -> Result<Jinja, Error> {
    let text = text(&value)?;
    if text.contains('\0') {
        return Err(failure("a shell word cannot hold a NUL character"));
    }
    made_of(&[value], || {
        Ok(format!("'{}'", text.replace('\'', r"'\''")).into())
    })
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
fn terraform(name: &str, state: &State, given: &[Jinja]) -> Result<Jinja, Error> {
    let args = given
        .iter()
        .map(from_jinja)
        .collect::<Result<Vec<_>, _>>()?;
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
    let made = to_jinja(&result);
    follow_secrets(given, &made);
    match result.as_str() {
        Some(json) if name == "jsonencode" => of_kind(json, Kind::Json),
        _ => Ok(made),
    }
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
