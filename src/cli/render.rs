//! `render`.

use clap::Args;

use super::exit::{Exit, FAILURE, Refusal, SUCCESS};
use super::frame::{Outputs, status};
use super::session::{Globals, Selectors};
use crate::analysis::{Graph, Node};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::graph::NodeId;
use crate::plan::Renders;
use crate::report::{Progress, colored_diff, err, out, print_outcomes};
use crate::run::{Builder, CheckoutLock, Mode, Run};
use crate::select::{Selection, select};

#[derive(Args)]
pub struct Render {
    #[command(flatten)]
    selectors: Selectors,
    /// Print this rendered file of the one selected unit or template, with its secrets masked
    #[arg(long, value_name = "FILE", conflicts_with_all = ["diff", "json", "report"])]
    print: Option<String>,
    /// Print how each render differs from the last build's, with its secrets masked
    #[arg(long, conflicts_with_all = ["json", "report"])]
    diff: bool,
    #[command(flatten)]
    outputs: Outputs,
}

impl Render {
    pub fn run(&self, globals: &Globals) -> Exit {
        if self.diff || self.print.is_some() {
            return self.look(globals);
        }
        let report = self.outputs.run(
            globals,
            |session| session.request(&self.selectors, false),
            |session| Ok(session.options(Mode::Render)),
        )?;
        Ok(status(&report, false))
    }

    /// Writes only the files that the renders read.
    fn look(&self, globals: &Globals) -> Exit {
        let session = globals.open()?;
        let builder = Builder::new(&session.analyzer);
        let _lock = session.lock(&builder, Some(CheckoutLock::ToBuild))?;
        let graph = session.settled_graph_with_warnings(&builder)?;
        let selection = select(&graph, &session.request(&self.selectors, false))?;
        let mut nodes = graph.dag.order();
        nodes.retain(|node| {
            selection.nodes.contains(node) && !matches!(graph.node(*node), Node::Task(_))
        });
        let mut needs = nodes.iter().flat_map(|&node| graph.needs(node)).collect();
        needs = graph.with_generators_needed(&needs - &graph.units().collect());
        let (options, needs) = (session.options(Mode::Render), Selection::of(needs));
        let progress = Progress::plain(&session.analyzer.cancel);
        let run = Run::new(&builder, &graph, &options, &needs, &progress)?;
        let made = run.execute()?;
        if made.failed() {
            print_outcomes(&made, &session.root, true);
            return Ok(FAILURE);
        }
        let rendering_of = |node| {
            run.rendering_of(node)
                .map_err(|problems| Refusal::Unit(graph.id(node).into(), problems))
        };
        if let Some(file) = &self.print {
            nodes.retain(|node| !selection.needed.contains(node));
            let [node] = nodes[..] else {
                let error = Diagnostic::new(format!(
                    "`--print` takes one unit or template, and {} are selected",
                    nodes.len()
                ));
                return Err(error
                    .hint("name it in full, as in `tfgraph render app@dev --print main.tf`")
                    .into());
            };
            out(file_in(
                &graph,
                node,
                &rendering_of(node)?.now,
                &session.from,
                file,
            )?);
            return Ok(SUCCESS);
        }
        let (mut exit, mut differs) = (SUCCESS, false);
        for node in nodes {
            match rendering_of(node).map(|it| it.now.diff_from(&it.of_last_build, &it.mask)) {
                Ok(diff) if diff.is_empty() => {}
                Ok(diff) => {
                    differs = true;
                    out(&colored_diff(&format!("# {}\n{diff}", graph.id(node))));
                }
                Err(refusal) => {
                    refusal.print();
                    exit = FAILURE;
                }
            }
        }
        if !differs && exit == SUCCESS {
            err("no render differs from the last build's\n");
        }
        Ok(exit)
    }
}

/// `name` starts at the stack or at the current directory, and may be the template's own.
fn file_in<'r>(
    graph: &Graph,
    node: NodeId,
    renders: &'r Renders,
    from: &ProjectPath,
    name: &str,
) -> Result<&'r String> {
    let (dir, source) = match graph.node(node) {
        Node::Unit(unit) => (unit.source.clone(), None),
        Node::Template(template) => (template.output.parent(), Some(&template.source)),
        Node::Task(_) => (from.clone(), None),
    };
    let result = graph
        .project()
        .rendering(name)
        .map_or(name, |(target, _)| target);
    let by_path = [
        dir.join(name),
        from.join(name),
        dir.join(result),
        from.join(result),
    ]
    .into_iter()
    .find_map(|path| renders.0.get(&path));
    let by_source = || {
        renders
            .0
            .values()
            .next()
            .filter(|_| source == Some(&from.join(name)))
    };
    by_path.or_else(by_source).ok_or_else(|| {
        let names = Vec::from_iter(
            renders
                .0
                .keys()
                .map(|path| path.relative_to(&dir, graph.root())),
        );
        let error = Diagnostic::new(format!("`{}` renders no {name}", graph.id(node)));
        error.hint(if names.is_empty() {
            "it has no templates".into()
        } else {
            format!("it renders {}", names.join(", "))
        })
    })
}
