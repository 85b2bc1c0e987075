//! With which engine and which variables a unit's programs start. Each distinct
//! `credentials_command` runs once for a run.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::credentials::{ask_for_credentials, secrets_in_environment};
use crate::analysis::Graph;
use crate::base::{Diagnostic, Once, Result};
use crate::cloud::Environment;
use crate::engine::{Engine, EnginePool, Engines};
use crate::files::{Kind, Tree};
use crate::graph::NodeId;
use crate::lang::meets_constraint;
use crate::project::UnitSpec;
use crate::secrets::Mask;
use crate::state::{StateOwners, Variables};

pub struct Launcher<'a> {
    graph: &'a Graph<'a>,
    engines: &'a Engines,
    pub pool: Arc<EnginePool<'a>>,
    printed_credentials: Once<Vec<String>, Result<Variables>>,
    ambient_secrets: OnceLock<Mask>,
    engines_used: Mutex<BTreeSet<String>>,
}

impl<'a> Launcher<'a> {
    pub fn new(
        graph: &'a Graph<'a>,
        engines: &'a Engines,
        pool: Arc<EnginePool<'a>>,
    ) -> Launcher<'a> {
        engines.reset();
        Launcher {
            graph,
            engines,
            pool,
            printed_credentials: Once::default(),
            ambient_secrets: OnceLock::new(),
            engines_used: Mutex::default(),
        }
    }

    pub fn engine_of(&self, spec: &UnitSpec) -> Result<Arc<Engine>> {
        let files = &self.graph.files;
        let program = self.graph.loaded.engine(spec).program;
        let env: Variables = spec.settings.environment.clone().into_iter().collect();
        let home = spec.home.absolute(files.root());
        // A removed unit's directory is gone.
        let is_there = !files.has_overlay() && files.kind(&spec.home) == Kind::Dir;
        let nearest = home.ancestors().find(|it| is_there || it.is_dir());
        let engine = self.engines.find(
            &program,
            nearest.unwrap_or(&home),
            &files.list(&spec.home)?,
            &env,
        )?;
        let name = format!("{} {}", engine.flavor.program(), engine.version);
        if let Some((constraint, place)) = &spec.settings.engine_versions
            && !meets_constraint(&engine.version, constraint)
                .map_err(|error| error.at(place.clone()))?
        {
            let error =
                Diagnostic::new(format!("{name} does not meet `{constraint}`")).at(place.clone());
            return Err(error.hint("choose another engine with `--engine`"));
        }
        self.engines_used.lock().insert(name);
        Ok(engine)
    }

    /// Such as `tofu 1.11.5`.
    pub fn engines_used(&self) -> Vec<String> {
        self.engines_used.lock().iter().cloned().collect()
    }

    /// The variables for a unit's engine and hooks. Their secrets join `mask`.
    pub fn environment(&self, spec: &UnitSpec, mask: &Mask) -> Result<Variables> {
        let settings = &spec.settings;
        let mut variables: Variables = settings.environment.clone().into_iter().collect();
        let mut secret = Variables::new();
        for (name, value) in &settings.credentials {
            secret.push((name.clone(), value.expose().to_owned()));
        }
        let command = &settings.credentials_command;
        if !command.is_empty() {
            let ask = || ask_for_credentials(self.graph, command, self.ambient_secrets());
            let printed = self.printed_credentials.get(command.clone(), ask);
            secret.extend(printed.map_err(|error| error.at(spec.place.clone()))?);
        }
        if let Some(role) = &settings.aws_role {
            let own = variables.iter().chain(&secret).cloned();
            let assumed = role.variables(&Environment::of_process(
                own,
                spec.home.absolute(self.graph.root()),
            ));
            let failed = |doubt| {
                Diagnostic::new(format!("cannot assume {}: {doubt}", role.arn))
                    .at(spec.place.clone())
            };
            secret.extend(assumed.map_err(failed)?);
        }
        mask.add_all(secret.iter().map(|(_, value)| value));
        variables.extend(secret);
        Ok(variables)
    }

    /// The secrets in tfgraph's own environment, which any child may print.
    pub fn ambient_secrets(&self) -> &Mask {
        self.ambient_secrets
            .get_or_init(|| secrets_in_environment(self.graph))
    }
}

impl StateOwners for Launcher<'_> {
    fn engine(&self, unit: NodeId) -> Result<Arc<Engine>> {
        self.engine_of(self.graph.unit(unit))
    }

    fn variables(&self, unit: NodeId, mask: &Mask) -> Result<Variables> {
        self.environment(self.graph.unit(unit), mask)
    }

    fn home(&self, unit: NodeId) -> PathBuf {
        self.graph.unit(unit).home.absolute(self.graph.root())
    }
}
