//! Downloaded modules as a unit's analysis sees them: directories in the checkout's store.

use std::collections::BTreeMap;

use super::count::Collected;
use crate::analysis::summary::{Install, Part};
use crate::analysis::unit::View;
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::engine::ModuleCall;
use crate::files::Digest;
use crate::lang::{CallSite, Flavor, Surroundings, Survey, is_local_source};
use crate::sources::{InStore, ModuleSource, Package};

pub struct Packages<'a> {
    view: &'a View<'a>,
    flavor: Flavor,
}

impl<'a> Packages<'a> {
    pub fn new(view: &'a View<'a>, flavor: Flavor) -> Packages<'a> {
        Packages { view, flavor }
    }

    fn find(&self, source: &str, version: Option<&str>) -> Option<Package> {
        ModuleSource::new(source, version, self.flavor).find(self.view.reader.disk)
    }
}

impl Surroundings for Packages<'_> {
    fn fetched(&self, source: &str, version: Option<&str>) -> Option<ProjectPath> {
        Some(self.find(source, version)?.module_dir())
    }

    fn will_make(&self, dir: &ProjectPath, name: &str) -> bool {
        let generated = &self.view.loaded.generated;
        let is_made = |path: ProjectPath| generated.under(&path).next().is_some();
        !generated.is_empty() && self.view.mounts.places(&dir.join(name)).any(is_made)
    }
}

/// Also counts each package by its content.
pub fn install(packages: &Packages, survey: &Survey, collected: &mut Collected) -> Install {
    let view = packages.view;
    let mut calls: BTreeMap<&str, ModuleCall> = BTreeMap::new();
    for site in &survey.calls {
        let source = ModuleSource::new(&site.source, site.version.as_deref(), packages.flavor);
        for secret in source.credentials() {
            view.reader.mask.add(&secret);
        }
        let mut call = ModuleCall {
            key: site.key.clone(),
            source: source.public(),
            version: site.version.clone(),
            resolved: site.local.as_ref().map(|(_, real)| real.to_string()),
            has_credentials: !source.credentials().is_empty(),
            content: content_in_place(site, collected),
            package: None,
        };
        if site.fetched.is_some()
            && let Some(package) = packages.find(&site.source, site.version.as_deref())
        {
            let digest = view.loaded.analyzer.hash.digest(&package.content);
            collected.parts.insert(Part::Floating(call.name()), digest);
            collected.configuration =
                Digest::of_value(&(collected.configuration, &package.content));
            // The engine installs anew all that lies inside a module which it installs itself.
            let mut callers = site.key.match_indices('.').map(|(end, _)| &site.key[..end]);
            let is_ours = callers.all(|key| {
                calls
                    .get(key)
                    .is_some_and(|it| it.package.is_some() || is_local_source(&it.source))
            });
            call.package = (is_ours && !call.has_credentials).then_some(package);
        }
        calls.insert(&site.key, call);
    }
    let calls: Vec<ModuleCall> = calls.into_values().collect();
    let is_locked = |provider: &String| collected.locked.contains(&format!("{provider}\" {{"));
    let unseen = survey
        .calls
        .iter()
        .filter(|site| site.is_unseen() && !site.source.is_empty());
    Install {
        floats: calls.iter().any(ModuleCall::is_left_to_init)
            || !survey.providers.keys().all(is_locked),
        providers: survey.providers.clone(),
        unfetched: unseen.map(|site| site.key.clone()).collect(),
        may_fetch: view.loaded.analyzer.options.wants_modules(),
        calls,
    }
}

/// With `--offline`, `init` must find nothing to download.
pub fn check_offline(view: &View, install: &Install) -> Result<()> {
    let options = &view.loaded.analyzer.options;
    let download = install.calls.iter().find(|call| call.is_left_to_init());
    let Some(call) = download.filter(|_| options.offline && options.wants_modules()) else {
        return Ok(());
    };
    let message = format!(
        "module `{}` must be downloaded, which `--offline` forbids",
        call.key
    );
    Err(Diagnostic::new(message).hint(
        "build once without `--offline`; a module with credentials in its URL is downloaded by every `init`",
    ))
}

/// The engine may copy a module that is called by an absolute path, so an edit needs a new `init`.
fn content_in_place(site: &CallSite, collected: &Collected) -> Option<Digest> {
    let (_, dir) = site.local.as_ref()?;
    if is_local_source(&site.source) || dir.is_fetched() {
        return None;
    }
    let is_inside = |(part, _): &(&Part, &Digest)| matches!(part, Part::Config(path) | Part::File(path) if path.under(dir).is_some());
    Some(Digest::of_value(&Vec::from_iter(
        collected.parts.iter().filter(is_inside),
    )))
}
