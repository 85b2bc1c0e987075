//! The command line: one file a command, each of which parses, calls and prints.

mod adopt;
mod apply;
mod bootstrap;
mod build;
mod cache;
mod check;
mod ci;
mod clean;
mod completions;
mod eval;
mod exit;
mod explain;
mod fmt;
mod frame;
mod graph;
mod inspect;
mod list;
mod log;
mod migrate;
mod new;
mod output;
mod render;
mod run;
mod session;
mod show;
mod spelling;
mod stage_apply;
mod stages;
mod test;
mod vars;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use exit::{FAILURE, INTERRUPTED, Refusal};

use self::session::Globals;
use self::spelling::Arguments;

const GUIDE: &str = "\
Start here:
  tfgraph list                 what it finds in this repository; no Buildfile is needed
  tfgraph build                plan what is dirty, and take the rest from the cache
  tfgraph explain UNIT         why a unit is dirty or clean
  tfgraph apply                plan afresh, ask and apply, in order

A selector is a unit (app@dev), a stack (app), a directory, a glob or tag:NAME.
Without one, a command takes all units under the current directory.

Exit status: 0 success, 1 error, 2 changes (with --detailed-exitcode) or drift, 130 interrupted.";

/// make for Terraform and OpenTofu: plans only what changed, in order, and says why
#[derive(Parser)]
#[command(name = "tfgraph", version, after_help = GUIDE, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    /// Render, init and plan what is dirty; take the rest from the cache
    #[command(visible_alias = "plan")]
    Build(build::Build),
    /// Build, and build again what each change to a file dirties
    Watch(watch::Watch),
    /// Plan afresh and apply, upstream first
    Apply(apply::Apply),
    /// Destroy the selection, downstream first
    Destroy(apply::Destroy),
    /// Plan everything anew, and tell changes made outside from changes in the code
    Drift(build::Drift),
    /// Render templates and run tasks, without init or plan
    Render(render::Render),
    /// Find mistakes in every unit and between them; makes no plan
    Check(check::Check),
    /// Run the engine's tests of stacks and modules; a pass is cached
    Test(test::Test),
    /// Format the Buildfile, Terragrunt's files and the engine's files
    Fmt(fmt::Fmt),
    /// List the units; needs no engine
    List(list::List),
    /// Show what needs what; needs no engine
    Graph(graph::Graph),
    /// Say why a unit is dirty or clean, and list all its inputs
    Explain(explain::Explain),
    /// Print a unit's last plan
    Show(show::Show),
    /// Print a unit's applied outputs
    Output(output::Output),
    /// Print a unit's variables, and where each value comes from
    Vars(vars::Vars),
    /// Print the value of a Buildfile expression
    Eval(eval::Eval),
    /// Print chosen blocks and attributes with their values; needs no engine
    Inspect(inspect::Inspect),
    /// Run any engine command in each selected unit, in order
    Run(run::Run),
    /// Move a unit's state from its former address to the present one
    Migrate(migrate::Migrate),
    /// Create the buckets, containers and lock tables that the backends name and that are missing
    Bootstrap(bootstrap::Bootstrap),
    /// Write a starter project, or a Buildfile for the stacks that are there
    New(new::New),
    /// Remove the cache, mirrors and data directories; never a state
    Clean,
    /// Manage the local and the shared cache
    #[command(subcommand)]
    Cache(cache::Cache),
    /// Write a pipeline for GitHub or GitLab, and do the work of its jobs
    #[command(subcommand)]
    Ci(ci::Ci),
    /// Print a shell's completions; in ~/.bashrc: source <(tfgraph completions bash)
    Completions(completions::Completions),
    /// Print the man page: tfgraph man | man -l -
    Man,
}

/// Runs the `tfgraph` program with this process's arguments.
pub fn main() -> ExitCode {
    completions::answer_shell(Cli::command);
    let arguments = match Arguments::read(std::env::args_os()) {
        Ok(arguments) => arguments,
        Err(error) => {
            Refusal::from(error).print();
            return FAILURE.into();
        }
    };
    if arguments.has_no_color {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
    let mut cli = match Cli::try_parse_from(arguments.for_clap) {
        Ok(cli) => cli,
        // clap's own status for a usage error is 2, which here means changes.
        Err(error) => {
            let word = error.get(clap::error::ContextKind::InvalidSubcommand);
            if let Some(error) = word.and_then(|it| spelling::engine_command_error(&it.to_string()))
            {
                Refusal::from(error).print();
                return FAILURE.into();
            }
            return error
                .print()
                .map_or(FAILURE, |()| u8::from(error.use_stderr()))
                .into();
        }
    };
    cli.globals.variables = arguments.variables;
    let globals = &cli.globals;
    let result = log::start_log()
        .and_then(|()| crate::process::check_nesting())
        .and_then(|()| globals.enter())
        .map_err(Refusal::from)
        .and_then(|()| match &cli.command {
            Command::Build(command) => command.run(globals),
            Command::Watch(command) => command.run(globals),
            Command::Apply(command) => command.run(globals),
            Command::Destroy(command) => command.run(globals),
            Command::Drift(command) => command.run(globals),
            Command::Render(command) => command.run(globals),
            Command::Check(command) => command.run(globals),
            Command::Test(command) => command.run(globals),
            Command::Fmt(command) => command.run(globals),
            Command::List(command) => command.run(globals),
            Command::Graph(command) => command.run(globals),
            Command::Explain(command) => command.run(globals),
            Command::Show(command) => command.run(globals),
            Command::Output(command) => command.run(globals),
            Command::Vars(command) => command.run(globals),
            Command::Eval(command) => command.run(globals),
            Command::Inspect(command) => command.run(globals),
            Command::Run(command) => command.run(globals),
            Command::Migrate(command) => command.run(globals),
            Command::Bootstrap(command) => command.run(globals),
            Command::New(command) => command.run(globals),
            Command::Completions(command) => command.run(),
            Command::Man => completions::man(Cli::command()),
            Command::Clean => clean::run(globals),
            Command::Ci(command) => command.run(globals),
            Command::Cache(command) => command.run(globals),
        });
    let result = result.and_then(|status| match crate::report::has_lost_output() {
        true => Err(crate::base::Diagnostic::new(
            "cannot write to stdout, so the output is incomplete",
        )
        .into()),
        false => Ok(status),
    });
    let status = result.unwrap_or_else(|refusal| {
        refusal.print();
        FAILURE
    });
    if crate::process::Cancel::signalled().is_requested() {
        INTERRUPTED
    } else {
        status
    }
    .into()
}
