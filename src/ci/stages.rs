//! Whether a project's stages make a pipeline.

use crate::analysis::Graph;
use crate::base::{Diagnostic, Result};
use crate::files::repository_top;
use crate::graph::NodeId;
use crate::report::some_of;

/// The pipeline's files say here which stages they were written for.
pub const STAGES_VARIABLE: &str = "TFGRAPH_STAGES";

/// Their names in order, if each unit is in exactly one, and needs none of a later one.
pub fn checked_stages<'g>(graph: &'g Graph) -> Result<Vec<&'g str>> {
    let project = graph.project();
    let stages = project.stage_names();
    for name in &stages {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if !name.starts_with(|first: char| first.is_ascii_alphanumeric())
            || !name.chars().all(is_plain)
        {
            let place = project
                .stages
                .iter()
                .find(|it| it.name == *name)
                .map(|it| it.place.clone());
            let error = Diagnostic::new(format!("`{name}` cannot name a stage's jobs")).at(place);
            return Err(error
                .hint("write `stage` blocks whose names have only letters, digits, `-` and `_`"));
        }
    }
    // No pipeline applies these.
    let units = Vec::from_iter(
        graph
            .units()
            .filter(|&unit| !graph.unit(unit).settings.manual),
    );
    let homeless = Vec::from_iter(
        units
            .iter()
            .filter(|&&unit| project.stages_of(graph.unit(unit)).is_empty())
            .map(|&unit| graph.id(unit)),
    );
    if !homeless.is_empty() {
        return Err(without_stage(graph, &homeless));
    }
    let position = |unit| {
        stages
            .iter()
            .position(|name| project.stages_of(graph.unit(unit)).first() == Some(name))
    };
    for &unit in &units {
        let id = graph.id(unit);
        if let [one, other, ..] = project.stages_of(graph.unit(unit))[..] {
            let error = Diagnostic::new(format!("`{id}` is in the stages `{one}` and `{other}`"));
            return Err(error.hint("let the `units` of only one of them match it"));
        }
        if let Some(need) = graph
            .unit_needs(unit)
            .into_iter()
            .find(|&need| units.binary_search(&need).is_ok() && position(need) > position(unit))
        {
            let error = Diagnostic::new(format!(
                "`{id}` needs `{}`, which is in a later stage",
                graph.id(need)
            ));
            return Err(
                error.hint("write `stage` blocks in the order in which they are to be applied")
            );
        }
    }
    Ok(stages)
}

fn without_stage(graph: &Graph, ids: &[&str]) -> Diagnostic {
    let project = graph.project();
    let error = Diagnostic::new(format!("these are in no stage: {}", some_of(ids, 10)));
    if !project.stages.is_empty() {
        return error.hint("add them to the `units` of a `stage` block");
    }
    let quoted = |text: &str| crate::lang::Value::string(text).to_hcl();
    let selectors = Vec::from_iter(ids.iter().map(|id| quoted(id))).join(", ");
    let of_envs = project
        .envs
        .iter()
        .map(|env| format!("stage {} {{}}\n", quoted(&env.name)));
    error
        .detail(format!(
            "stage \"shared\" {{ units = [{selectors}] }}\n{}",
            String::from_iter(of_envs)
        ))
        .hint("add these blocks to the Buildfile, in the order in which they are to be applied")
}

/// The same for a job, which must be one of a pipeline for these stages.
pub fn stages_of_job<'g>(graph: &'g Graph, own: Option<&str>) -> Result<Vec<&'g str>> {
    let stages = checked_stages(graph)?;
    if let Ok(written) = std::env::var(STAGES_VARIABLE)
        && !written.split_whitespace().eq(stages.iter().copied())
    {
        let message = format!(
            "the pipeline was written for the stages `{written}`, and the project has `{}`",
            stages.join(" ")
        );
        return Err(Diagnostic::new(message)
            .hint("run `tfgraph ci setup` again, and commit what it writes"));
    }
    match own.filter(|own| !stages.contains(own)) {
        Some(own) => Err(Diagnostic::new(format!("there is no stage `{own}`"))
            .hint(format!("the stages are {}", stages.join(", ")))),
        None => Ok(stages),
    }
}

/// A runner's clone goes with its job.
pub fn check_states_outlive_job(graph: &Graph, stage: &str) -> Result<()> {
    let top = repository_top(graph.root());
    let lies_in_clone = |&unit: &NodeId| {
        let spec = graph.unit(unit);
        let path = graph
            .summary(unit)
            .state
            .located
            .address()
            .and_then(|it| it.local_path());
        !spec.settings.manual
            && graph.project().stages_of(spec) == [stage]
            && path.is_some_and(|it| it.absolute(graph.root()).starts_with(top))
    };
    let ids = Vec::from_iter(
        graph
            .units()
            .filter(lies_in_clone)
            .map(|unit| graph.id(unit)),
    );
    if ids.is_empty() {
        return Ok(());
    }
    let message = format!(
        "the states of these lie in the clone, where a job would lose them: {}",
        some_of(&ids, 10)
    );
    Err(Diagnostic::new(message)
        .hint("give each a remote backend and run `tfgraph migrate`, or set `manual = true`"))
}
