//! `bootstrap`.

use std::collections::BTreeSet;

use clap::Args;

use super::apply::consent;
use super::exit::{Exit, FAILURE, Refusal, SUCCESS, warn};
use super::session::{Globals, Selectors, Session};
use crate::base::{Diagnostic, Result};
use crate::bootstrap::{Presence, Store, stores};
use crate::change::Consent;
use crate::report::{Progress, confirm, out};
use crate::run::{Builder, Mode, ReachedBackend, Run};
use crate::secrets::Mask;
use crate::select::select;
use crate::state::BackendKind;

#[derive(Args)]
pub struct Bootstrap {
    #[command(flatten)]
    selectors: Selectors,
    /// Where a new gcs bucket or Azure storage account goes, such as europe-west1 or westeurope
    #[arg(long, value_name = "REGION")]
    location: Option<String>,
    /// Ask nothing
    #[arg(long)]
    auto_approve: bool,
}

/// A store, with the secrets of the first unit that names it.
struct Named<'a> {
    store: Box<dyn Store + 'a>,
    mask: &'a Mask,
}

impl Named<'_> {
    fn failure(&self, verb: &str, mut error: Diagnostic) -> Diagnostic {
        error.message = format!("cannot {verb} {}: {}", self.store.name(), error.message);
        self.mask.diagnostic(error)
    }

    fn say(&self, text: &str) {
        out(&format!("{}\n", self.mask.text(text)));
    }

    /// Says what it finds.
    fn is_missing(&self) -> Result<bool, Diagnostic> {
        let name = self.store.name();
        let presence = self.store.look();
        match presence.map_err(|error| self.failure("bootstrap", error))? {
            Presence::Present => self.say(&format!("  = {name} exists")),
            Presence::Unversioned => self.say(&format!(
                "  = {name} exists, and is NOT versioned: an overwritten state is lost"
            )),
            Presence::Missing(details) => {
                self.say(&format!("  + {name}"));
                for line in details.lines() {
                    self.say(&format!("      {line}"));
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn create(&self) -> Result<(), Diagnostic> {
        let failure = |error| self.failure("create", error);
        // The question may have waited long, and some servers take a second creation for an update.
        if !matches!(self.store.look().map_err(failure)?, Presence::Missing(_)) {
            self.say(&format!("{} exists by now", self.store.name()));
            return Ok(());
        }
        self.store.create().map_err(failure)?;
        self.say(&format!("created {}", self.store.name()));
        Ok(())
    }
}

impl Bootstrap {
    pub fn run(&self, globals: &Globals) -> Exit {
        let session = globals.open_unshared()?;
        let backends = self.backends(&session)?;
        let mut missing = Vec::new();
        for named in self.stores(&backends)? {
            if named.is_missing()? {
                missing.push(named);
            }
        }
        if missing.is_empty() {
            out("nothing to create\n");
            return Ok(SUCCESS);
        }
        let cancel = &session.analyzer.cancel;
        let consent = consent(self.auto_approve, "`--auto-approve`")?;
        if !matches!(consent, Consent::Given) && !confirm("Create what is marked +?", cancel) {
            return Ok(FAILURE);
        }
        for named in missing.iter().take_while(|_| !cancel.is_requested()) {
            named.create()?;
        }
        Ok(SUCCESS)
    }

    /// Each with its unit's id.
    fn backends(&self, session: &Session) -> Result<Vec<(String, ReachedBackend)>, Refusal> {
        let graph = session.graph()?;
        let selection = select(&graph, &session.request(&self.selectors, false))?;
        let builder = Builder::new(&session.analyzer);
        let options = session.options(Mode::Offline);
        let progress = Progress::plain(&session.analyzer.cancel);
        let run = Run::new(&builder, &graph, &options, &selection, &progress)?;
        let mut backends = Vec::new();
        for &unit in selection.nodes.iter().filter(|&&node| graph.is_unit(node)) {
            let id = graph.id(unit).to_owned();
            match run.backend_of(unit) {
                Ok(Some(backend)) => backends.push((id, backend)),
                Ok(None) => {
                    let message = "it is left out, since its state's address is not known";
                    warn(Some(&id), &Diagnostic::new(message));
                }
                Err(problems) => return Err(Refusal::Unit(id, problems)),
            }
        }
        Ok(backends)
    }

    fn stores<'a>(
        &'a self,
        backends: &'a [(String, ReachedBackend)],
    ) -> Result<Vec<Named<'a>>, Diagnostic> {
        let mut all = Vec::new();
        let mut names = BTreeSet::new();
        let mut other_kinds = BTreeSet::new();
        for (id, reached) in backends {
            let ReachedBackend {
                backend,
                env,
                mask,
                logs_in_otherwise,
            } = reached;
            let newer_variables = [
                "AWS_ENDPOINT_URL",
                "AWS_ENDPOINT_URL_S3",
                "AWS_ENDPOINT_URL_STS",
            ];
            if *logs_in_otherwise
                && (backend.settings.contains_key("profile")
                    || env.lacks(&newer_variables).is_err())
            {
                let error = Diagnostic::new(format!(
                    "cannot bootstrap `{id}`: an engine before 1.7 treats `profile` and AWS_ENDPOINT_URL otherwise"
                ));
                return Err(
                    error.hint("log in without them, or choose a newer engine with `--engine`")
                );
            }
            let found = stores(backend, env, self.location.as_deref()).map_err(|mut error| {
                error.message = format!("cannot bootstrap `{id}`: {}", error.message);
                mask.diagnostic(error)
            })?;
            if found.is_none() && backend.kind != BackendKind::Local {
                other_kinds.insert(backend.kind.as_str());
            }
            for store in found.into_iter().flatten() {
                if names.insert(store.name()) {
                    all.push(Named { store, mask });
                }
            }
        }
        for kind in other_kinds {
            let message = format!("tfgraph creates no store for the `{kind}` backend");
            warn(None, &Diagnostic::new(message));
        }
        Ok(all)
    }
}
