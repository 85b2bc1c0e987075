//! An engine's call with its providers hosted, and again in the plain way on any doubt.

use std::collections::{BTreeMap, HashSet};
use std::fs;

use super::lock_file::{self, Selection, Selections};
use super::phrases::is_codes_own;
use super::{EngineDir, Failure, InitSpec, Installer};
use crate::cloud::Doubt;
use crate::host::{Launch, Package, Request, Schemas, Session, SharedSchemas, VARIABLE};
use crate::lang::meets_constraint;

/// What the host must know of a call.
pub struct Hosting<'a> {
    pub schemas: &'a Schemas,
    pub shared: &'a dyn SharedSchemas,
    /// All the types that the call may meet; `None` if they are not known.
    pub types: Option<&'a HashSet<String>>,
    /// How many configurations of each provider it is likely to use, by the last part of the address. `None`
    /// for a call that needs only schemas.
    pub configurations: Option<&'a BTreeMap<String, usize>>,
}

impl EngineDir<'_> {
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let own = self
            .env
            .iter()
            .rfind(|(it, _)| it == name)
            .map(|(_, value)| value.clone());
        own.or_else(|| std::env::var(name).ok())
            .filter(|value| !value.is_empty())
    }

    /// Why the engine must start its providers itself.
    pub fn against_hosting(&self) -> Option<Doubt> {
        if self
            .variable("TFGRAPH_PROVIDER_HOST")
            .is_some_and(|it| it == "off")
        {
            return Some(Doubt::new("TFGRAPH_PROVIDER_HOST is off"));
        }
        // A provider's log reaches the engine's only from a process of its own.
        if let Some(name) = [VARIABLE, "TF_LOG", "TF_LOG_PROVIDER"]
            .into_iter()
            .find(|name| self.variable(name).is_some())
        {
            return Some(Doubt::new(format!("{name} is set")));
        }
        let may_change_login = !cfg!(target_os = "linux") && !self.engine.is_native;
        may_change_login.then(|| Doubt::new("the engine is behind a wrapper"))
    }

    /// The providers whose stored packages an `init` would take as they are, so that it need not hash them.
    pub(super) fn settled_providers(
        &self,
        spec: &InitSpec,
        shared: &Installer,
        locked: &Selections,
    ) -> Selections {
        if !spec.is_for_hosted_plan || spec.upgrade || self.against_hosting().is_some() {
            return Selections::new();
        }
        // Where `init` rewrites the lock file, it also renews each entry's constraints.
        let wanted: HashSet<String> = spec
            .wanted(self.engine.flavor)
            .map(|(_, address)| address)
            .collect();
        if wanted != locked.keys().cloned().collect() {
            return Selections::new();
        }
        let is_settled = |(address, selection): &(&String, &Selection)| {
            let constraints = spec.constraints_on(address, self.engine.flavor);
            // A pre-release meets only a constraint that names it.
            let meets = |constraint: &&String| {
                !selection.version.contains('-')
                    && meets_constraint(&selection.version, constraint) == Ok(true)
            };
            let stored = || shared.packages().find(address, &selection.version);
            constraints.is_some_and(|all| all.iter().all(meets))
                && stored().is_some_and(|(_, dir)| {
                    Package::verified(address, &dir, &selection.block).is_ok()
                })
        };
        locked
            .iter()
            .filter(is_settled)
            .map(|(address, it)| (address.clone(), it.clone()))
            .collect()
    }

    /// Those that `init` has installed, and so has held to the constraints.
    fn packages(&self, hosting: &Hosting) -> Result<Vec<(Package, usize)>, Doubt> {
        let locked = self.lock_file().and_then(|bytes| lock_file::parse(&bytes));
        let package = |(address, selection): (String, Selection)| {
            let platforms = fs::read_dir(
                self.data_dir
                    .join("providers")
                    .join(&address)
                    .join(&selection.version),
            );
            let mut dirs = platforms
                .into_iter()
                .flatten()
                .flatten()
                .map(|it| it.path())
                .filter(|it| it.is_dir());
            let (Some(dir), None) = (dirs.next(), dirs.next()) else {
                return Err(Doubt::new(format!("{address} is not installed as usual")));
            };
            let kind = address.rsplit('/').next().unwrap_or_default();
            let configurations = hosting
                .configurations
                .map_or(0, |it| it.get(kind).copied().unwrap_or(0));
            Ok((
                Package::verified(&address, &dir, &selection.block)?,
                configurations,
            ))
        };
        let packages = locked
            .unwrap_or_default()
            .into_iter()
            .map(package)
            .collect::<Result<Vec<_>, _>>()?;
        if packages.is_empty() {
            return Err(Doubt::new("it has none"));
        }
        Ok(packages)
    }

    fn open_session(&self, hosting: &Hosting) -> Result<Session, Doubt> {
        self.against_hosting().map_or(Ok(()), Err)?;
        let request = Request {
            packages: &self.packages(hosting)?,
            types: hosting.types,
            launch: Launch::of_command(&self.command(&["plan"])),
            shared: hosting.shared,
            cancel: self.cancel,
        };
        Session::open(hosting.schemas, &request)
    }

    /// Also says why not all the providers were hosted. `call` must write no state.
    pub fn hosted<T>(
        &self,
        hosting: &Hosting,
        call: impl Fn(&EngineDir) -> Result<T, Failure>,
    ) -> (Result<T, Failure>, Option<Doubt>) {
        let attempt = || {
            let session = self.open_session(hosting)?;
            let mut engine = self.clone();
            engine.env.push((VARIABLE.into(), session.reattachments()));
            let result = call(&engine);
            match (&result, session.trouble()) {
                (Err(failure), _)
                    if failure.interrupted || failure.met_lock || failure.timed_out => {}
                (_, Some(trouble)) => return Err(trouble),
                (Err(failure), None) if !failure.errors.iter().all(is_codes_own) => {
                    return Err(Doubt::new(
                        "a call failed, and was made again in the plain way",
                    ));
                }
                _ => {}
            }
            Ok((result, session.left_out.first().cloned()))
        };
        attempt().unwrap_or_else(|doubt| (call(self), Some(doubt)))
    }
}
