//! Loads a graph, and on the way fetches the stacks' remote sources and the modules that units
//! download. A fetched module may call others, so this goes on until nothing new is wanted.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;

use super::host::RealHost;
use crate::analysis::{
    Analyzer, Extent, Failures, Fetch, Graph, LoadedProject, Unknowns, in_place,
};
use crate::base::{Diagnostic, Result};
use crate::files::{Digest, Files};
use crate::graph::NodeId;
use crate::project::UnitSpec;
use crate::sources::{Fetcher, ModuleSource, module_store};

pub fn load_graph(analyzer: &Analyzer, files: Files) -> Result<Graph<'_>> {
    let loaded = unmounted(analyzer, &files, Extent::Present)?;
    Ok(with_modules(with_sources(loaded, files)))
}

/// For a process that loads one graph. One thread reads the Buildfile while the others look at
/// the files of the last run, so the view may know of paths that no node reads any more.
pub fn load_graph_once(analyzer: &Analyzer) -> Result<Graph<'_>> {
    let files = analyzer.look();
    let (loaded, ()) = rayon::join(
        || unmounted(analyzer, &files, Extent::Present),
        || analyzer.prefetch(&files),
    );
    Ok(with_modules(with_sources(loaded?, files)))
}

/// The graph of another commit's files. No program runs on them, and no module is fetched.
pub fn load_past_graph(analyzer: &Analyzer, files: Files) -> Result<Graph<'_>> {
    Ok(with_sources(
        unmounted(analyzer, &files, Extent::Past)?,
        files,
    ))
}

/// The same with only the remote sources that are at hand.
pub fn load_past_graph_offline(analyzer: &Analyzer, files: Files) -> Result<Graph<'_>> {
    let loaded = unmounted(analyzer, &files, Extent::Past)?;
    Ok(Graph::of(loaded.mounted(&files, &Failures::new()), files))
}

/// The same once more, as if its commands had printed what they print now. That is a guess, which is good for
/// finding where a state was, and never for telling that a unit is unchanged.
pub fn with_present_answers<'a>(past: &Graph<'a>, present: &Graph) -> Option<Graph<'a>> {
    let printed = Some(present.loaded.host.printed()).filter(|it| !it.is_empty())?;
    let (analyzer, files) = (past.loaded.analyzer, past.files.renewed());
    let host = RealHost::new(analyzer, &files, true).repeating(printed);
    let unlock = host.unlock(&files);
    let loaded = LoadedProject::unmounted(analyzer, &files, Box::new(host), unlock, Extent::Past);
    Some(with_sources(loaded.ok()?, files))
}

/// For a project that does not load: the tasks and templates that can be read without the rest.
pub fn load_generators(analyzer: &Analyzer, files: Files) -> Result<Graph<'_>> {
    Ok(Graph::of(
        unmounted(analyzer, &files, Extent::GeneratorsAtLeast)?,
        files,
    ))
}

/// For a command that needs only the shared cache, also in a clone that lacks what generators write.
pub fn load_settings(analyzer: &Analyzer) -> Result<LoadedProject<'_>> {
    unmounted(analyzer, &analyzer.look(), Extent::GeneratorsAtLeast)
}

/// The project alone, with the sources that are at hand.
pub fn load_project<'a>(analyzer: &'a Analyzer, files: &Files) -> Result<LoadedProject<'a>> {
    Ok(unmounted(analyzer, files, Extent::Present)?.mounted(files, &Failures::new()))
}

fn unmounted<'a>(
    analyzer: &'a Analyzer,
    files: &Files,
    extent: Extent,
) -> Result<LoadedProject<'a>> {
    let host = RealHost::new(analyzer, files, extent == Extent::Past);
    let unlock = host.unlock(files);
    LoadedProject::unmounted(analyzer, files, Box::new(host), unlock, extent)
}

fn with_sources(loaded: LoadedProject<'_>, files: Files) -> Graph<'_> {
    let wanted = wanted_sources(&loaded, &files);
    let failures = fetch_sources(&loaded, &wanted, &files);
    let files = match wanted.is_empty() {
        true => files,
        false if loaded.past => files.renewed(),
        false => files.without(&[module_store()]),
    };
    Graph::of(loaded.mounted(&files, &failures), files)
}

fn with_modules(mut graph: Graph<'_>) -> Graph<'_> {
    let analyzer = graph.loaded.analyzer;
    if !analyzer.options.wants_modules() || analyzer.options.offline {
        return graph;
    }
    let upgrade = analyzer.options.fetch == Fetch::Upgrade;
    let fetcher = Fetcher::new(&analyzer.workdir, &analyzer.cancel, upgrade);
    let mut tried = BTreeSet::new();
    let mut failures = Vec::new();
    loop {
        let mut wanted = wanted_modules(&graph);
        wanted.retain(|package, _| tried.insert(*package));
        if wanted.is_empty() {
            break;
        }
        let fetch = |wanted: WantedModule| {
            Some((
                fetch_module(&graph, &fetcher, wanted.units[0], &wanted.source).err()?,
                wanted,
            ))
        };
        let failed: Vec<_> = wanted
            .into_par_iter()
            .filter_map(|(_, wanted)| fetch(wanted))
            .collect();
        for (error, wanted) in failed {
            if upgrade || !wanted.has_old_copy {
                failures.push(error);
                continue;
            }
            for unit in wanted.units {
                let error = error.clone().hint("`--offline` takes the copy that is here, which may be older than what is applied");
                graph.loaded.project.units[unit].fault.get_or_insert(error);
            }
        }
        let files = graph.files.without(&[module_store()]);
        graph = Graph::of(graph.loaded, files);
    }
    graph.loaded.project.notices.extend(failures);
    graph
}

struct WantedModule {
    /// As the first unit has it.
    source: ModuleSource,
    units: Vec<NodeId>,
    has_old_copy: bool,
}

/// Each package once.
fn wanted_modules(graph: &Graph) -> BTreeMap<Digest, WantedModule> {
    let options = &graph.loaded.analyzer.options;
    let is_renewed = |source: &ModuleSource| {
        (source.floats() || source.is_on_a_branch(&graph.files))
            && options.renews(source, &graph.files)
    };
    let may_want = |&unit: &NodeId| {
        let install = &graph.summary(unit).install;
        !install.unfetched.is_empty()
            || options.fetch != Fetch::Missing
                && install.calls.iter().any(|call| {
                    call.is_remote()
                        && is_renewed(&ModuleSource::new(
                            &call.source,
                            call.version.as_deref(),
                            graph.loaded.engine(graph.unit(unit)).likely_flavor(),
                        ))
                })
    };
    let units: Vec<NodeId> = graph.units().filter(may_want).collect();
    // A summary holds no credentials, so the sources come from a new analysis.
    let sources = units.par_iter().flat_map_iter(|&unit| {
        let flavor = graph.loaded.engine(graph.unit(unit)).likely_flavor();
        let (_, sites) = graph
            .loaded
            .analyze(unit, &graph.files, flavor, &Unknowns, |it| {
                it.survey.calls.clone()
            });
        let downloads = sites
            .into_iter()
            .filter(|site| site.local.is_none() && !site.source.is_empty());
        downloads.filter_map(move |site| {
            let source = ModuleSource::new(&site.source, site.version.as_deref(), flavor);
            let has_old_copy = site.fetched.is_some();
            (!has_old_copy || is_renewed(&source)).then_some((unit, source, has_old_copy))
        })
    });
    let mut wanted = BTreeMap::new();
    for (unit, source, has_old_copy) in sources.collect::<Vec<_>>() {
        let entry = wanted.entry(source.key()).or_insert(WantedModule {
            source,
            units: Vec::new(),
            has_old_copy,
        });
        entry.units.push(unit);
    }
    wanted
}

fn fetch_module(
    graph: &Graph,
    fetcher: &Fetcher,
    unit: NodeId,
    source: &ModuleSource,
) -> Result<(), Diagnostic> {
    let unit = graph.unit(unit);
    fetcher.fetch(
        source,
        &graph.loaded.engine(unit).program,
        &environment(unit),
    )
}

fn environment(unit: &UnitSpec) -> Vec<(String, String)> {
    let mut env = Vec::from_iter(unit.settings.environment.clone());
    let credentials = unit.settings.credentials.iter();
    env.extend(credentials.map(|(name, value)| (name.clone(), value.expose().to_owned())));
    env
}

/// For each package, one unit for each set of credentials with which it is wanted.
type Wanted<'u> = BTreeMap<Digest, Vec<(&'u UnitSpec, ModuleSource)>>;

fn wanted_sources<'u>(loaded: &'u LoadedProject, files: &Files) -> Wanted<'u> {
    let options = &loaded.analyzer.options;
    let mut wanted = Wanted::new();
    if options.fetch == Fetch::Never {
        return wanted;
    }
    let mut is_missing = HashMap::new();
    for unit in loaded.project.specs() {
        let Some(source) = loaded.source_of(unit) else {
            continue;
        };
        let is_missing = is_missing.entry(source.clone()).or_insert_with(|| {
            in_place(&source, options, files).is_none()
                && (options.renews(&source, files) && !loaded.past || source.find(files).is_none())
        });
        if !*is_missing {
            continue;
        }
        let users = wanted.entry(source.key()).or_default();
        let is_alike = |(other, theirs): &(&UnitSpec, ModuleSource)| {
            other.settings.credentials == unit.settings.credentials
                && theirs.credentials() == source.credentials()
        };
        if !users.iter().any(is_alike) {
            users.push((unit, source));
        }
    }
    wanted
}

fn fetch_sources(loaded: &LoadedProject, wanted: &Wanted, files: &Files) -> Failures {
    let Analyzer {
        workdir,
        cancel,
        options,
        ..
    } = loaded.analyzer;

    let fetch = |(package, users): (&Digest, &Vec<(&UnitSpec, ModuleSource)>)| {
        let mut failure = None;
        for (unit, source) in users {
            let fetcher = Fetcher::new(
                workdir,
                cancel,
                options.renews(source, files) && !loaded.past,
            );
            if options.offline {
                fetcher.adopt_source(source);
                return None;
            }
            let engine = loaded.engine(unit).program;
            failure = Some(
                fetcher
                    .fetch_source(source, &engine, &environment(unit))
                    .err()?,
            );
        }
        Some((*package, failure?))
    };
    wanted.par_iter().filter_map(fetch).collect()
}
