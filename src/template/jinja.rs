//! One render with minijinja: loading, limits, errors, and the map from the result's lines to the
//! template's.

use std::sync::LazyLock;

use minijinja::{AutoEscape, Environment, OutputSpan, OutputSpanKind, UndefinedBehavior};

use super::landing::land;
use super::prepare::syntax;
use super::run::{MOST_STEPS, RUN, Run, check_written, raise};
use super::{Context, Rendered, library};
use crate::base::{Place, ProjectPath, Result};
use crate::files::{HashKey, Tree};

const DEEPEST_CALLS: usize = 200;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut env = Environment::new();
    env.set_syntax(syntax());
    env.set_debug(true);
    env.set_undefined_behavior(UndefinedBehavior::Strict);
    env.set_fuel(Some(MOST_STEPS));
    env.set_recursion_limit(DEEPEST_CALLS);
    // So that minijinja tells captured text from values.
    env.set_auto_escape_callback(|_| AutoEscape::Custom("marks".into()));
    env.set_path_join_callback(|name, parent| {
        let is_near = name.starts_with("./") || name.starts_with("../");
        let from = if is_near {
            ProjectPath::new(parent).parent()
        } else {
            ProjectPath::root()
        };
        from.join(name).to_string().into()
    });
    env.set_loader(|name| RUN.with(|run| run.load(name)).map_err(raise));
    library::install(&mut env);
    env
});

/// Renders `source` in the language that `target`'s name implies.
pub fn render_jinja(
    source: &ProjectPath,
    target: &ProjectPath,
    tree: &dyn Tree,
    context: &dyn Context,
    hash: &HashKey,
) -> Result<Rendered> {
    let run = Run::new(source, target, tree, context, hash);
    RUN.set(&run, || {
        let env = ENVIRONMENT.clone();
        let result = env
            .get_template(source.as_str())
            .and_then(|template| template.render_with_spans(()));
        let (marked, spans) = match result {
            Ok(rendered) => rendered,
            // The stand-in for an unknown may be what failed.
            Err(_) if run.waiting.get() && !run.unbounded.get() => Default::default(),
            Err(error) => return Err(run.recorder.taint.borrow().hidden_in(run.diagnose(&error))),
        };
        if run.waiting.get() {
            run.explore(ENVIRONMENT.clone());
        }
        check_written(run.pieces.borrow().plain_length(&marked)).map_err(|error| {
            let middle = spans.get(spans.len() / 2);
            error
                .at(middle
                    .map(|span| Place::line(ProjectPath::new(span.name()), span.line() as u32)))
        })?;
        let landed = land(&marked, &run.pieces.borrow(), run.language);
        let (sources, lines) = line_map(&marked, &spans);
        Ok(Rendered {
            sources,
            lines: landed
                .lines
                .iter()
                .filter_map(|&line| lines.get(line).copied())
                .collect(),
            secrets: landed.secrets,
            reads_unknown_file: run.reads_unknown_file.get(),
            ..run
                .recorder
                .finish(landed.text.into_bytes(), run.waiting.get())
        })
    })
}

fn line_map(text: &str, spans: &[OutputSpan]) -> (Vec<ProjectPath>, Vec<(u32, u32)>) {
    let (mut names, mut lines): (Vec<&str>, _) = Default::default();
    for span in spans {
        let index = names
            .iter()
            .position(|name| *name == span.name())
            .unwrap_or(names.len());
        names.extend((index == names.len()).then(|| span.name()));
        let range = span.output_range();
        let continues = range.start > 0 && text.as_bytes()[range.start - 1] != b'\n';
        let step = usize::from(span.kind() == OutputSpanKind::Raw);
        let starts = text[range]
            .split_inclusive('\n')
            .enumerate()
            .skip(usize::from(continues));
        Vec::extend(
            &mut lines,
            starts.map(|(offset, _)| (index as u32, (span.line() + offset * step) as u32)),
        );
    }
    (names.into_iter().map(ProjectPath::new).collect(), lines)
}
