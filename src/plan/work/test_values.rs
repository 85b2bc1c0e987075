//! A test that makes resources destroys them afterwards. With a unit's own names, those are the real ones.

use super::locked::Locked;
use super::test_files::test_files;
use crate::analysis::Content;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::lang::{Block, File, Flavor, is_config_file};
use crate::project::is_test_file;

/// Why the tests get neither the unit's workspace nor the values that tfgraph passes to its plan.
pub fn reason_to_withhold_values(locked: &Locked) -> Result<Option<&'static str>> {
    let (graph, spec, files) = (locked.graph(), locked.unit.spec, locked.files());
    let dirs = [spec.source.clone(), spec.source.join("tests")];
    for (path, source) in test_files(graph, spec, files)? {
        if !is_test_file(path.name()) || !dirs.contains(&path.parent()) {
            continue;
        }
        let test = graph.loaded.analyzer.parser.file(files, &source).ok();
        let is_understood = path.name().ends_with(".hcl");
        if !is_understood || test.is_none_or(|it| makes_resources(locked, &it)) {
            refuse_rendered_names(locked, &source)?;
            return Ok(Some(
                "with those they would make and destroy the unit's own resources",
            ));
        }
    }
    let is_of_source = spec.test_dirs(files)?.iter().any(|dir| *dir != spec.home);
    Ok(is_of_source.then_some("they are those of its source"))
}

fn makes_resources(locked: &Locked, test: &File) -> bool {
    let applies = |run: &Block| {
        run.body
            .expr("command")
            .is_none_or(|it| it.text().trim() != "plan")
    };
    test.body.blocks_of("run").any(applies) && !mocks_all(locked, test)
}

/// A mock stands for one configuration of a provider, and for no provisioner.
fn mocks_all(locked: &Locked, test: &File) -> bool {
    let summary = locked.summary();
    let Some(modules) = &locked.evaluation.providers.code else {
        return false;
    };
    let alias_of = |block: &Block| Some(block.body.expr("alias")?.text().trim().to_owned());
    let is_mocked = |name: &str, alias: Option<String>| {
        let mut mocks = test.body.blocks_of("mock_provider");
        mocks.any(|mock| mock.label(0) == name && alias_of(mock) == alias)
    };
    let mut names = summary
        .install
        .providers
        .keys()
        .filter_map(|address| address.rsplit('/').next())
        .peekable();
    let mut configurations = modules
        .iter()
        .flat_map(|module| module.blocks_of("provider"));
    !summary.declared.runs_commands
        && names.peek().is_some()
        && names.all(|name| is_mocked(name, None))
        && configurations.all(|it| is_mocked(it.label(0), alias_of(it)))
}

/// A rendered file cannot be withheld. One that only sets up the backend and the providers names no resource.
fn refuse_rendered_names(locked: &Locked, test: &ProjectPath) -> Result<()> {
    for (path, content) in &locked.detail().files {
        let Content::Rendered(rendered) = content else {
            continue;
        };
        let is_setup = |block: &Block| matches!(block.kind.as_str(), "terraform" | "provider");
        let only_sets_up = is_config_file(path.name(), Flavor::Tofu)
            && File::parse(path, &rendered.value.text)
                .is_ok_and(|it| it.body.blocks.iter().all(is_setup));
        if !only_sets_up {
            let message = format!(
                "{test} makes and destroys resources, and {path} is rendered for this unit, so they may be its real ones"
            );
            return Err(Diagnostic::new(message)
                .hint("give each `run` a `command = plan`, mock each provider, or test a module"));
        }
    }
    Ok(())
}
