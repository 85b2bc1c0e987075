//! The Buildfile that `new` writes for the stacks that are there. A stack that works keeps its id,
//! its variables and its state. One with a partial backend gets the files that complete it.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::Graph;
use crate::base::ProjectPath;
use crate::graph::NodeId;
use crate::lang::escape_hcl;
use crate::project::{Basis, EnvFiles};
use crate::report::group;
use crate::state::Located;

/// For the stack in the project's root, since a label cannot be `.`.
const ROOT_LABEL: &str = "root";

pub fn buildfile(graph: &Graph) -> String {
    let mut envs = BTreeSet::new();
    let blocks = Vec::from_iter(
        graph
            .units()
            .filter_map(|node| StackBlock::of(graph, node, &mut envs)),
    );
    let mut stacks = String::new();
    for alike in group(&blocks, |it| it.shared_lines().ok_or(&it.label)) {
        match alike[0].shared_lines().filter(|_| alike.len() > 1) {
            Some(lines) => stacks += &defaults_block(&alike, lines),
            None => stacks.extend(alike.iter().map(|it| it.text())),
        }
    }

    let mut settings = vec![
        engine_line(graph),
        "# Remove this to read tfvars/base.tfvars and tfvars/ENV.tfvars.".into(),
        "layers = []".into(),
    ];
    if !envs.is_empty() {
        settings.extend([
            "# A stack is built once unless it names its envs.".into(),
            "envs = []".into(),
        ]);
    }
    let mut text = block("project", settings).trim_start().to_owned();
    if !envs.is_empty() {
        text += "\n";
    }
    for env in envs {
        text += &format!("env {} {{}}\n", quote(&env));
    }
    text + &stacks
}

fn engine_line(graph: &Graph) -> String {
    let units = graph.project().units.iter();
    let choices: Vec<_> = units.map(|unit| graph.loaded.engine(unit)).collect();
    let is_agreed = choices.iter().all(|choice| {
        choice.program == choices[0].program
            && matches!(choice.basis, Basis::Evidence(_) | Basis::Installed)
    });
    match choices.first() {
        Some(choice) if is_agreed => format!("engine = {}", quote(&choice.program)),
        _ => "# engine = \"tofu\" # or \"terraform\"".into(),
    }
}

struct StackBlock {
    label: String,
    source: String,
    lines: Vec<String>,
    /// As a selector, its directory would take that one too.
    has_stack_below: bool,
}

impl StackBlock {
    /// Adds the envs that it uses to `envs`. Discovery goes on finding a stack that gets no block.
    fn of(graph: &Graph, node: NodeId, envs: &mut BTreeSet<String>) -> Option<StackBlock> {
        let unit = graph.unit(node);
        // A label cannot hold `@`.
        if unit.stack.contains('@') {
            return None;
        }
        let lines = match &graph.summary(node).state.located {
            Located::NeedsWorkspace => {
                vec!["# workspace = \"…\" # it is skipped until it has one".into()]
            }
            Located::Missing(missing) => {
                let parser = &graph.loaded.analyzer.parser;
                let files = EnvFiles::find(&graph.files, parser, &unit.home, missing);
                partial_backend_lines(&files, missing, envs)
            }
            Located::At(_) | Located::Unknown { .. } => Vec::new(),
        };
        let mut others = graph.project().units.iter().filter(|it| it.id != unit.id);
        let has_stack_below =
            has_settings(&lines) && others.any(|it| it.home.under(&unit.home).is_some());
        let (label, source) = match unit.source.is_root() {
            false => (unit.source.as_str(), unit.source.as_str()),
            true if has_settings(&lines) => (ROOT_LABEL, "."),
            true => return None,
        };
        Some(StackBlock {
            label: label.into(),
            source: source.into(),
            lines,
            has_stack_below,
        })
    }

    /// Its settings as they would read for any stack. `None` unless a `defaults` could give them.
    fn shared_lines(&self) -> Option<Vec<String>> {
        let is_plain_path =
            self.label == self.source && !self.source.contains(['*', '?', '[', '{', ':']);
        let own_dir = format!("\"{}/", escape_hcl(&self.source));
        let lines = self
            .lines
            .iter()
            .map(|line| line.replace(&own_dir, "\"${self.path}/"));
        (is_plain_path && !self.has_stack_below && has_settings(&self.lines))
            .then(|| lines.collect())
    }

    fn text(&self) -> String {
        let source = format!("source = {}", quote(&self.source));
        block(
            &format!("stack {}", quote(&self.label)),
            [&[source], &self.lines[..]].concat(),
        )
    }
}

fn has_settings(lines: &[String]) -> bool {
    lines.iter().any(|line| !line.starts_with('#'))
}

fn defaults_block(stacks: &[&StackBlock], lines: Vec<String>) -> String {
    let names = String::from_iter(
        stacks
            .iter()
            .map(|it| format!("  {},\n", quote(&it.source))),
    );
    block(
        "defaults",
        [vec![format!("stacks = [\n{names}]")], lines].concat(),
    )
}

fn block(head: &str, lines: Vec<String>) -> String {
    let lines = aligned(&lines);
    let lines = lines.iter().flat_map(|line| line.lines());
    format!(
        "\n{head} {{\n{}}}\n",
        String::from_iter(lines.map(|line| format!("  {line}\n")))
    )
}

/// As `fmt` has them: the `=` of neighbours that take one line each stand in one column.
fn aligned(items: &[String]) -> Vec<String> {
    fn parts(item: &str) -> Option<(&str, &str)> {
        item.split_once(" = ")
            .filter(|_| !item.starts_with('#') && !item.contains('\n'))
    }
    let mut lines = Vec::new();
    for run in items.chunk_by(|one, next| parts(one).is_some() && parts(next).is_some()) {
        let names = run.iter().filter_map(|item| parts(item));
        let width = names
            .map(|(name, _)| name.chars().count())
            .max()
            .unwrap_or(0);
        lines.extend(run.iter().map(|item| match parts(item) {
            Some((name, value)) => format!("{name:width$} = {value}"),
            None => item.clone(),
        }));
    }
    lines
}

fn partial_backend_lines(
    files: &EnvFiles,
    missing: &[String],
    envs: &mut BTreeSet<String>,
) -> Vec<String> {
    if files.backends.is_empty() {
        let settings: Vec<_> = missing
            .iter()
            .map(|name| format!("{name} = \"…\""))
            .collect();
        return vec![format!("# backend_config = {{ {} }}", settings.join(", "))];
    }
    // A wrong guess would plan against another env's state.
    let is_ambiguous = files.backends.values().any(|found| found.len() > 1)
        || files.backends.len() > 1 && files.backends.contains_key("")
        || files.backends.keys().any(|env| env.contains('@'));
    if is_ambiguous {
        let names: Vec<_> = files.backend_names().into_iter().map(quote).collect();
        return vec![format!(
            "# backend_config = \"…\" # choose from {}",
            names.join(", ")
        )];
    }
    if let Some(only) = files.backends.get("") {
        return vec![format!("backend_config = {}", quote(only[0].as_str()))];
    }

    let mut backends = BTreeMap::new();
    let mut layers = BTreeMap::new();
    for (env, found) in &files.backends {
        backends.insert(env.as_str(), quote(found[0].as_str()));
        let variables = files.variables_of(env).into_iter();
        let mut stems: Vec<_> = variables.map(|file| quote(stem(file))).collect();
        stems.dedup();
        layers.insert(env.as_str(), format!("[{}]", stems.join(", ")));
    }
    envs.extend(files.backends.keys().cloned());
    let names: Vec<_> = backends.keys().map(|env| quote(env)).collect();
    let mut lines = vec![
        format!("envs = [{}]", names.join(", ")),
        format!("backend_config = {}", for_each_env(&backends)),
    ];
    if layers.values().any(|stems| stems != "[]") {
        lines.push(format!("layers = {}", for_each_env(&layers)));
    }
    let others = files.variables_of_no_env().into_iter();
    lines.extend(others.map(|file| {
        format!(
            "# {} names no env; add it to `layers` if you pass it",
            quote(file.as_str())
        )
    }));
    lines
}

/// One expression that gives each env its own: a pattern if there is one, and else a table.
fn for_each_env(expressions: &BTreeMap<&str, String>) -> String {
    const NAME: &str = "${env.name}";
    for (env, expression) in expressions {
        let pattern = expression.replace(env, NAME);
        let fits = |(env, expression): (&&str, &String)| pattern.replace(NAME, env) == *expression;
        // With one env, any part of the path that happens to spell it would pass.
        let is_plain = expressions.len() > 1 && !expression.contains(['$', '%', '\\']);
        if is_plain && expressions.iter().all(fits) {
            return pattern;
        }
    }
    let rows = Vec::from_iter(
        expressions
            .iter()
            .map(|(env, expression)| format!("  {} = {expression}", quote(env))),
    );
    format!("{{\n{}\n}}[env.name]", aligned(&rows).join("\n"))
}

fn stem(file: &ProjectPath) -> &str {
    let name = file.as_str();
    let name = name.strip_suffix(".json").unwrap_or(name);
    name.strip_suffix(".tfvars").unwrap_or(name)
}

fn quote(text: &str) -> String {
    format!("\"{}\"", escape_hcl(text))
}
