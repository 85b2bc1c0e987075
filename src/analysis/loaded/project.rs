//! A project at one moment, and the keys under which its analyses are remembered.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::analyzer::Analyzer;
use super::generated::Generated;
use super::host::Host;
use super::options::Fetch;
use super::sources::{self, Failures};
use crate::analysis::summary::Summary;
use crate::base::{Diagnostic, Once, ProjectPath, Result};
use crate::cache::{Cache, SharedConfig, Unlock};
use crate::files::{Digest, Files, Trace, Traced};
use crate::graph::NodeId;
use crate::lang::Flavor;
use crate::project::{Choice, Chooser, HookPoint, Loader, Project, UnitSpec};
use crate::sources::ModuleSource;

const CACHE_MB: u64 = 1024;

/// Which project is loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Present,
    /// If it does not load whole, its tasks and templates will do.
    GeneratorsAtLeast,
    /// That of another commit.
    Past,
}

/// A loaded project, ready to have its nodes analysed.
pub struct LoadedProject<'a> {
    pub analyzer: &'a Analyzer,
    pub project: Project,
    pub cache: Cache,

    /// Whether each fetched package is unedited.
    pub intact: Once<ProjectPath, bool>,
    /// The renders that a program has made for this graph.
    pub rendered_anew: Mutex<BTreeSet<String>>,
    pub host: Box<dyn Host + 'a>,
    chooser: Chooser,
    pub generated: Generated,
    /// Stands for all that an analysis depends on, besides the unit's spec and what it records itself.
    key: Digest,
    /// The units of which no summary was remembered, most often because they were just edited, and when
    /// each was rendered and analysed.
    pub analysed_anew: Mutex<BTreeMap<NodeId, Range<Instant>>>,
    /// The files are another commit's: nothing is remembered and no program runs.
    pub past: bool,
}

impl<'a> LoadedProject<'a> {
    /// Its remote sources are yet to be [mounted](LoadedProject::mounted).
    pub fn unmounted(
        analyzer: &'a Analyzer,
        files: &Files,
        host: Box<dyn Host + 'a>,
        unlock: Unlock,
        extent: Extent,
    ) -> Result<LoadedProject<'a>> {
        let past = extent == Extent::Past;
        let Analyzer {
            hash,
            parser,
            outlines,
            options,
            ..
        } = analyzer;
        if options.offline && options.fetch == Fetch::Upgrade {
            return Err(Diagnostic::new(
                "`--upgrade` fetches anew, which `--offline` forbids",
            ));
        }
        let project = Loader {
            host: &*host,
            files,
            hash,
            parser,
            outlines,
            is_past: past,
            has_tested_modules: options.has_tested_modules,
            falls_back_to_generators: extent == Extent::GeneratorsAtLeast,
        }
        .load()?;
        let chooser = Chooser::new(options.engine.clone());
        if !past {
            sources::check_source_map(&project, &chooser, &options.source_map, files)?;
        }
        let url = project.cache.shared_url();
        let shared = url.filter(|_| !past).map(|url| SharedConfig {
            url,
            mode: options.cache_mode,
        });
        let cap = project
            .cache
            .max_size_mb
            .unwrap_or(CACHE_MB)
            .saturating_mul(1 << 20);
        let cache = Cache::open(analyzer.workdir.path().join("cache"), cap, shared)?;
        Ok(LoadedProject {
            cache: cache.unlocking(unlock),
            intact: Once::default(),
            rendered_anew: Mutex::default(),
            analysed_anew: Mutex::default(),
            host,
            chooser,
            generated: Generated::of(&project),
            key: hash.digest(&(project.layout, &analyzer.ambient, &options.variables)),
            analyzer,
            project,
            past,
        })
    }

    pub fn mounted(mut self, files: &Files, failures: &Failures) -> Self {
        let options = &self.analyzer.options;
        sources::mount_all(&mut self.project, &self.chooser, options, files, failures);
        self
    }

    /// A unit's remote source.
    pub fn source_of(&self, unit: &UnitSpec) -> Option<ModuleSource> {
        sources::source_of(&self.project, &self.chooser, unit)
    }

    pub fn engine(&self, unit: &UnitSpec) -> Choice {
        self.chooser.choose(&self.project, unit)
    }

    pub fn key_of(&self, unit: &UnitSpec, flavor: Flavor) -> Digest {
        let spec = unit.digest(&self.project.locals, &self.analyzer.hash);
        let has_hooks = HookPoint::BEFORE_PLANS.map(|point| self.project.has_hook(unit, point));
        Digest::of_value(&(self.key, spec, flavor, has_hooks))
    }

    /// Whether this command writes a report there.
    pub fn is_report(&self, path: &ProjectPath) -> bool {
        self.analyzer.options.reports.contains(path)
    }

    /// The report files in the directories that were listed.
    pub fn reports_in(&self, trace: &Trace) -> Vec<ProjectPath> {
        let reports = self.analyzer.options.reports.iter();
        reports
            .filter(|path| trace.lists(&path.parent()))
            .cloned()
            .collect()
    }

    pub fn recall(&self, name: &str, key: Digest, files: &Files) -> Option<Arc<Traced<Summary>>> {
        let analyzer = self.analyzer;
        let known = analyzer.summaries.get(name, key, files, &analyzer.hash)?;
        let Summary {
            inputs, install, ..
        } = &known.value;
        let may_fetch = analyzer.options.wants_modules();
        let is_rendered_again = analyzer.options.renders_again
            && !inputs.templates.is_empty()
            && !self.project.renderers.is_empty();
        let holds = !is_rendered_again
            && inputs
                .project
                .is_none_or(|digest| digest == self.project.digest)
            && !(may_fetch
                && analyzer.options.offline
                && install.calls.iter().any(|it| it.is_left_to_init()))
            && (install.unfetched.is_empty() || install.may_fetch == may_fetch)
            && (known.trace == Trace::default() || inputs.reports == self.reports_in(&known.trace));
        holds.then_some(known)
    }

    pub fn remember(&self, name: &str, key: Digest, summary: &Arc<Traced<Summary>>) {
        // An error may have a passing cause, such as a renderer that is not installed yet.
        let Summary { health, inputs, .. } = &summary.value;
        if !self.past && health.errors.is_empty() && !inputs.is_fleeting {
            self.analyzer.summaries.put(name, key, summary.clone());
        }
    }
}
