//! What all commands share: the global options, selectors, and the opening of a project.

use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::exit::{Refusal, warn};
use crate::analysis::{self, Analyzer, Graph, VarFlag};
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::cache::CacheMode;
use crate::files::{Lock, Workdir};
use crate::graph::NodeId;
use crate::load::load_graph_once;
use crate::process::Cancel;
use crate::project::find_root;
use crate::report::{Progress, err, group, some_of};
use crate::run::{
    Builder, CheckoutLock, Mode, Options, Run, ShownError, behind_notices, with_advice,
};
use crate::select::{Request, Selection, Since, one_generator, one_unit, select, select_since};

#[derive(Args)]
#[command(next_help_heading = "Options of all commands")]
pub struct Globals {
    /// Run as if started in DIR
    #[arg(short = 'C', value_name = "DIR", global = true)]
    directory: Option<PathBuf>,
    /// How many engines run at once [default: one more than the cores, at most 8]
    #[arg(short, long, value_name = "N", global = true)]
    jobs: Option<NonZeroUsize>,
    /// Only units in this env, and for a preview those in none; takes a glob or ATTRIBUTE=VALUE too; repeatable
    #[arg(long = "env", value_name = "NAME", global = true)]
    envs: Vec<String>,
    /// Fetch no remote source and no module
    #[arg(long, global = true)]
    offline: bool,
    /// Use a local checkout for the stacks whose source is at URL; repeatable
    #[arg(long, value_name = "URL=DIR", global = true)]
    source_map: Vec<String>,
    /// tofu, terraform, or a path
    #[arg(long, env = "TFGRAPH_ENGINE", hide_env_values = true, global = true)]
    engine: Option<String>,
    /// What to do with the shared cache
    #[arg(long, value_name = "MODE", default_value = "write", value_parser = ["read", "write", "off"], global = true)]
    cache_mode: String,
    /// Give up on an engine call after this long, such as 10m; never on an apply
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, global = true)]
    timeout: Option<Duration>,
    /// Set a variable in each selected unit that declares it; also -var
    #[arg(long, value_name = "NAME=VALUE", global = true)]
    var: Vec<String>,
    /// Read variables from a file; also -var-file
    #[arg(long, value_name = "FILE", global = true)]
    var_file: Vec<String>,
    /// The two above in their order, each with whether it names a file.
    #[arg(skip)]
    pub variables: Vec<(bool, String)>,
}

#[derive(Args, Clone, Default)]
pub struct Selectors {
    /// Units, stacks, directories, globs or tag:NAME [default: all under the current directory]
    #[arg(value_name = "SELECTOR", add = clap_complete::ArgValueCandidates::new(super::completions::selectors))]
    pub selectors: Vec<String>,
    /// Leave these out; repeatable
    #[arg(long, value_name = "SELECTOR", add = clap_complete::ArgValueCandidates::new(super::completions::selectors))]
    exclude: Vec<String>,
    /// Add what depends on the selection
    #[arg(long)]
    dependents: bool,
    /// Only what is affected by the changes since the merge base with REF
    #[arg(long, value_name = "REF")]
    since: Option<String>,
}

/// An open project.
pub struct Session<'g> {
    globals: &'g Globals,
    /// Never dropped: the process ends sooner than its caches are taken apart.
    pub analyzer: ManuallyDrop<Analyzer>,
    /// The current directory.
    pub from: ProjectPath,
    pub root: PathBuf,
}

impl Globals {
    pub fn enter(&self) -> Result<()> {
        self.directory.iter().try_for_each(|dir| {
            std::env::set_current_dir(dir).context(|| format!("cannot enter {}", dir.display()))
        })
    }

    /// For a command that reaches no server, but to fetch a remote source.
    pub fn open_offline(&self) -> Result<Session<'_>> {
        self.open_with(CacheMode::Off, Cancel::default())
    }

    pub fn open(&self) -> Result<Session<'_>> {
        let mode = match self.cache_mode.as_str() {
            "read" => CacheMode::Read,
            "off" => CacheMode::Off,
            _ => CacheMode::Write,
        };
        self.open_to_run(mode)
    }

    /// For a command that may run tasks, and reaches no server.
    pub fn open_unshared(&self) -> Result<Session<'_>> {
        self.open_to_run(CacheMode::Off)
    }

    fn open_to_run(&self, cache_mode: CacheMode) -> Result<Session<'_>> {
        let mut session = self.open_with(cache_mode, Cancel::on_signals()?.child())?;
        // Only a static command can do without a work directory.
        Workdir::open(&session.root)?;
        session.analyzer.options.asks_host = true;
        Ok(session)
    }

    fn open_with(&self, cache_mode: CacheMode, cancel: Cancel) -> Result<Session<'_>> {
        let here = std::env::current_dir().context(|| "cannot find the current directory")?;
        let root = find_root(&here);
        let from = ProjectPath::from_absolute(&root, &here);
        let variables = self.variables.iter().map(|(is_file, text)| match is_file {
            true => VarFlag::File(ProjectPath::from_absolute(&root, &here.join(text))),
            false => VarFlag::Value(text.clone()),
        });
        let engine = self.engine.clone().filter(|engine| !engine.is_empty());
        let engine = engine.map(|it| {
            if it.contains('/') {
                here.join(it).to_string_lossy().into_owned()
            } else {
                it
            }
        });
        let source_map = self.source_map.iter().map(|text| {
            let pair = text.rsplit_once('=').filter(|(_, dir)| !dir.is_empty());
            let (address, dir) =
                pair.ok_or_else(|| Diagnostic::new("`--source-map` takes URL=DIR"))?;
            Ok(analysis::SourceMap {
                address: address.to_owned(),
                dir: ProjectPath::from_absolute(&root, &here.join(dir)),
            })
        });
        let options = analysis::Options {
            asks_host: false,
            command: "plan".into(),
            renders_again: false,
            engine,
            variables: variables.collect(),
            cache_mode,
            fetch: analysis::Fetch::Sources,
            offline: self.offline,
            source_map: source_map.collect::<Result<_>>()?,
            reports: Vec::new(),
            has_tested_modules: false,
        };
        Ok(Session {
            globals: self,
            analyzer: ManuallyDrop::new(Analyzer::open(&root, options, cancel)?),
            from,
            root,
        })
    }
}

impl Session<'_> {
    /// For a command that starts engines: the graph is loaded with its downloaded modules.
    pub fn fetching(mut self) -> Self {
        self.analyzer.options.fetch = analysis::Fetch::Missing;
        self
    }

    /// For a command that only looks at what is there.
    pub fn never_fetching(mut self) -> Self {
        self.analyzer.options.fetch = analysis::Fetch::Never;
        self
    }

    pub fn graph(&self) -> Result<ManuallyDrop<Graph<'_>>> {
        let graph =
            load_graph_once(&self.analyzer).map_err(|error| with_advice(&self.analyzer, error))?;
        behind_notices(&graph)
            .iter()
            .for_each(|notice| warn(None, notice));
        Ok(ManuallyDrop::new(graph))
    }

    /// The same after the generators that shape it have run. `options` learn what those did.
    pub fn settled_graph<'s>(
        &'s self,
        builder: &Builder<'s>,
        options: &mut Options,
        progress: impl Fn(usize) -> Progress,
    ) -> Result<ManuallyDrop<Graph<'s>>> {
        let (graph, settling) = builder.settled_graph(options, progress)?;
        options.settling = settling;
        Ok(ManuallyDrop::new(graph))
    }

    /// For a command that has no report in which to tell of that.
    pub fn settled_graph_with_warnings<'s>(
        &'s self,
        builder: &Builder<'s>,
    ) -> Result<ManuallyDrop<Graph<'s>>> {
        let mut options = self.options(Mode::Render);
        let graph = self.settled_graph(builder, &mut options, |_| {
            Progress::plain(&self.analyzer.cancel)
        })?;
        options
            .settling
            .notices
            .iter()
            .for_each(|notice| warn(None, notice));
        for (id, outcome) in &options.settling.outcomes {
            let failures = outcome
                .reasons
                .iter()
                .filter(|_| outcome.verdict.is_failure());
            failures
                .chain(&outcome.notes)
                .for_each(|text| warn(Some(id), &Diagnostic::new(text)));
        }
        Ok(graph)
    }

    pub fn request(&self, selectors: &Selectors, dependencies: bool) -> Request {
        let Selectors {
            selectors,
            exclude,
            dependents,
            since,
        } = selectors.clone();
        let inside = |text: String| match text.starts_with('/') {
            true => ProjectPath::from_absolute(&self.root, text.as_ref())
                .relative_to(&self.from, &self.root),
            false => text,
        };
        let [selectors, exclude] =
            [selectors, exclude].map(|texts| texts.into_iter().map(inside).collect());
        Request {
            selectors,
            exclude,
            envs: self.globals.envs.clone(),
            since,
            dependents,
            dependencies,
            ..Request::under(self.from.clone())
        }
    }

    /// Selects for a command that only looks: what is wrong with a node is a warning.
    pub fn survey(
        &self,
        graph: &Graph,
        selectors: &Selectors,
        dependencies: bool,
    ) -> Result<Selection> {
        let request = self.request(selectors, dependencies);
        Ok(self.survey_since(graph, &request)?.0)
    }

    pub fn survey_since<'a>(
        &self,
        graph: &Graph<'a>,
        request: &Request,
    ) -> Result<(Selection, Vec<Since<'a>>)> {
        let selected = select_since(graph, request);
        self.analyzer.save();
        let (selection, since) = selected?;
        selection
            .notices
            .iter()
            .for_each(|notice| warn(None, notice));
        let problems_of = |&node: &NodeId| {
            let problems = graph.problems(node).into_iter();
            let problems =
                problems.map(move |problem| graph.excuse(node, problem).unwrap_or(problem.clone()));
            problems
                .chain(graph.doubts(node))
                .map(move |problem| (graph.id(node), problem))
        };
        // One mistake in many units is said once.
        for alike in group(selection.nodes.iter().flat_map(problems_of), |(_, it)| {
            it.message.clone()
        }) {
            let mut ids = Vec::from_iter(alike.iter().map(|(id, _)| *id));
            ids.dedup();
            warn(Some(&some_of(&ids, 3)), &alike[0].1);
        }
        Ok((selection, since))
    }

    pub fn options(&self, mode: Mode) -> Options {
        // An engine waits for its providers part of the time, and one with a large provider takes a
        // gigabyte.
        let default = || (std::thread::available_parallelism().map_or(1, usize::from) + 1).min(8);
        Options {
            timeout: self.globals.timeout,
            mode,
            jobs: self.globals.jobs.map_or_else(default, usize::from),
            ..Options::default()
        }
    }

    pub fn lock(&self, builder: &Builder, kind: Option<CheckoutLock>) -> Result<Option<Lock>> {
        kind.map(|kind| builder.lock(kind, say_waiting)).transpose()
    }

    /// Runs `work` on the one unit that `name` means. It first waits for `lock`.
    pub fn with_unit<T>(
        &self,
        name: &str,
        lock: Option<CheckoutLock>,
        work: impl FnOnce(&Target) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let builder = Builder::new(&self.analyzer);
        let _lock = self.lock(&builder, lock)?;
        let graph = match lock {
            Some(_) => self.settled_graph_with_warnings(&builder)?,
            None => self.graph()?,
        };
        let unit = self.unit(&graph, name)?;
        work(&Target {
            session: self,
            builder: &builder,
            graph: &graph,
            unit,
        })
    }

    /// The same for a command that changes nothing, and takes a task or a template too.
    pub fn with_node<T>(
        &self,
        name: &str,
        work: impl FnOnce(&Target) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let builder = Builder::new(&self.analyzer);
        let graph = self.graph()?;
        let unit = one_generator(&graph, name).map_or_else(|| self.unit(&graph, name), Ok)?;
        work(&Target {
            session: self,
            builder: &builder,
            graph: &graph,
            unit,
        })
    }

    /// Reads something of one unit without waiting for a build, and returns it with the unit's id.
    pub fn read_unit<T>(
        &self,
        name: &str,
        mode: Mode,
        read: impl FnOnce(&Run, NodeId) -> Result<T, Vec<ShownError>>,
    ) -> Result<(T, String), Refusal> {
        let builder = Builder::new(&self.analyzer);
        let graph = self.graph()?;
        let unit = self.unit(&graph, name)?;
        let id = graph.id(unit).to_owned();
        let progress = Progress::plain(&self.analyzer.cancel);
        let options = self.options(mode);
        let selection = Selection::default();
        let run = Run::new(&builder, &graph, &options, &selection, &progress)?;
        match read(&run, unit) {
            Ok(found) => Ok((found, id)),
            Err(problems) => Err(Refusal::Unit(id, problems)),
        }
    }

    pub fn unit(&self, graph: &Graph, name: &str) -> Result<NodeId> {
        one_unit(
            graph,
            &self.request(
                &Selectors {
                    selectors: vec![name.to_owned()],
                    ..Selectors::default()
                },
                true,
            ),
        )
    }
}

pub fn say_waiting() {
    err("waiting for another tfgraph in this project\n");
}

/// The unit of a command that takes one.
pub struct Target<'a> {
    session: &'a Session<'a>,
    pub builder: &'a Builder<'a>,
    pub graph: &'a Graph<'a>,
    pub unit: NodeId,
}

impl Target<'_> {
    pub fn id(&self) -> &str {
        self.graph.id(self.unit)
    }

    /// The unit and what it needs.
    pub fn selection(&self) -> Result<Selection, Diagnostic> {
        let selectors = Selectors {
            selectors: vec![self.id().to_owned()],
            ..Selectors::default()
        };
        let mut selection = select(
            self.graph,
            &Request {
                from: ProjectPath::root(),
                ..self.session.request(&selectors, true)
            },
        )?;
        selection.nodes = &selection.nodes & &self.graph.dag.with_dependencies(&[self.unit].into());
        Ok(selection)
    }

    pub fn run<T>(
        &self,
        options: &Options,
        selection: &Selection,
        work: impl FnOnce(&Run) -> T,
    ) -> Result<T> {
        let progress = Progress::new(
            self.graph.dag.with_dependencies(&[self.unit].into()).len(),
            true,
            &self.session.analyzer.cancel,
        );
        let run = Run::new(self.builder, self.graph, options, selection, &progress)?;
        Ok(work(&run))
    }

    pub fn refusal(&self, problems: Vec<ShownError>) -> Refusal {
        Refusal::Unit(self.id().to_owned(), problems)
    }
}
