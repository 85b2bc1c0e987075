//! `init` as a build step: skipped while its inputs are the same and the data directory is as it
//! left it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, io};

use super::call::Call;
use super::lock_file::{self, Selections};
use super::phrases::Symptom;
use super::receipt::{Receipt, SELECTED, survey};
use super::{EngineDir, Failure, InitSpec, Installer, ModuleCall, Resolved, modules};
use crate::base::{Context, Diagnostic, Result};
use crate::files::{Digest, Lock, load_value, make_dir, remove_all, save_value, write_atomic};
use crate::host::{VARIABLE, without_providers};
use crate::lang::{LOCK_FILE, is_local_source};

const VERSION: u32 = 2;

impl EngineDir<'_> {
    /// Whether [`init`](EngineDir::init) would do nothing.
    pub fn is_initialised(&self, spec: &InitSpec, shared: &Installer) -> bool {
        let resolved = shared.resolved(spec, self.engine.flavor, self.lock_file().as_deref());
        self.receipt(spec)
            .zip(resolved)
            .is_some_and(|(receipt, resolved)| receipt.key == self.keys(spec, &resolved).0)
    }

    /// It lies outside the data directory, which a mirror's `fileset` can see.
    fn receipt_file(&self) -> PathBuf {
        let name = Digest::of(self.data_dir.as_os_str().as_encoded_bytes()).short();
        self.scratch.with_file_name(format!("init-{name}"))
    }

    fn receipt(&self, spec: &InitSpec) -> Option<Receipt> {
        let receipt = load_value::<Receipt>(&self.receipt_file(), VERSION);
        receipt.filter(|receipt| !spec.force && receipt.is_sound(&self.data_dir))
    }

    pub fn init(&self, spec: &InitSpec, shared: &Installer) -> Result<Resolved, Failure> {
        let receipt_file = self.receipt_file();
        let receipt = self.receipt(spec);
        let resolved = shared.resolved(spec, self.engine.flavor, self.lock_file().as_deref());
        let keys = resolved.as_ref().map(|resolved| self.keys(spec, resolved));
        let both = receipt.zip(keys);
        if let (Some((receipt, (key, _))), Some(resolved)) = (&both, resolved)
            && receipt.key == *key
        {
            return Ok(resolved);
        }

        if spec.modules_beside_code {
            modules::refuse_downgrade(&self.dir, &spec.calls)?;
        }
        let keep_modules =
            both.is_some_and(|(receipt, (_, modules_key))| receipt.modules_key == modules_key);
        self.clear(keep_modules)
            .context(|| format!("cannot prepare {}", self.data_dir.display()))?;
        self.install(spec, shared, keep_modules)?;
        if spec.modules_beside_code {
            modules::name_as_by_hand(&self.dir, &self.data_dir)
                .context(|| "cannot write the list of modules")?;
        }
        let resolved = shared.resolved(spec, self.engine.flavor, self.lock_file().as_deref());
        let resolved = resolved.ok_or_else(|| {
            Diagnostic::new(format!("cannot read the {LOCK_FILE} that `init` wrote"))
        })?;
        let (key, modules_key) = self.keys(spec, &resolved);
        let _ = save_value(
            &receipt_file,
            VERSION,
            &Receipt {
                key,
                modules_key,
                files: survey(&self.data_dir),
            },
        );
        Ok(resolved)
    }

    fn keeps_lock_file(&self) -> bool {
        self.variable("TF_CLI_ARGS_init")
            .is_some_and(|words| words.contains("readonly"))
    }

    pub(super) fn lock_file(&self) -> Option<Vec<u8>> {
        fs::read(self.dir.join(LOCK_FILE)).ok()
    }

    /// The key of the whole step, and of its modules alone. The engine notes their paths from the
    /// working directory.
    fn keys(&self, spec: &InitSpec, resolved: &Resolved) -> (Digest, Digest) {
        let floating: Vec<_> = resolved
            .iter()
            .filter(|(name, _)| name.starts_with("module "))
            .collect();
        let place = pathdiff::diff_paths(&self.data_dir, &self.dir)
            .map(|path| path.to_string_lossy().into_owned());
        let modules = Digest::of_value(&(
            &spec.calls,
            floating,
            place,
            spec.modules_beside_code,
            self.engine.flavor,
            &self.engine.version,
        ));
        let settings: Vec<_> = spec
            .backend_config
            .iter()
            .map(|file| fs::read(self.dir.join(file)).ok())
            .collect();
        let selections = self.lock_file().and_then(|bytes| lock_file::parse(&bytes));
        (
            Digest::of_value(&(modules, &spec.providers, selections, spec.backend, settings)),
            modules,
        )
    }

    /// Without its note of the last backend, the engine takes the new one as it is and moves no
    /// state. Without its manifest, it follows a module's link anew.
    fn clear(&self, keep_modules: bool) -> io::Result<()> {
        make_dir(&self.data_dir)?;
        remove_all(&self.receipt_file())?;
        let names = [SELECTED, "terraform.tfstate", "providers", "plugin_path"].into_iter();
        names
            .chain((!keep_modules).then_some("modules"))
            .try_for_each(|name| remove_all(&self.data_dir.join(name)))
    }

    fn install(
        &self,
        spec: &InitSpec,
        shared: &Installer,
        keep_modules: bool,
    ) -> Result<(), Failure> {
        let flavor = self.engine.flavor;
        let original = self.lock_file();
        let parsed = original
            .as_deref()
            .map_or(Some(Selections::new()), lock_file::parse);
        let locked = parsed.clone().unwrap_or_default();
        if !keep_modules {
            self.install_packages(spec, shared)?;
        }
        let _turns = self.wait_for_turn(spec, shared, &locked)?;
        let (mut selections, mut open) = shared.select(spec, flavor, &locked);
        for selection in selections.values_mut().filter(|_| !self.keeps_lock_file()) {
            if let Some(block) = shared.packages().completed(&selection.block) {
                selection.block = block;
            }
        }

        // Remembered choices reach the engine as lock file entries.
        let seeded = parsed.is_some() && selections != locked;
        let write_lock_file = |bytes: Option<&[u8]>| {
            let file = self.dir.join(LOCK_FILE);
            let written = bytes.map_or_else(
                || remove_all(&file),
                |bytes| write_atomic(&file, bytes, 0o644),
            );
            written.context(|| format!("cannot write {}", file.display()))
        };
        if seeded {
            write_lock_file(Some(lock_file::print(&selections, flavor).as_bytes()))?;
        }
        let upgrade = spec.upgrade && !open.is_empty();
        // `-upgrade` alone would download each stored package again.
        let skips_modules = upgrade && has_all_modules_stored(&spec.calls);
        let flags: &[&str] = match (upgrade, skips_modules) {
            (true, true) => &["-upgrade", "-get=false"],
            (true, false) => &["-upgrade"],
            (false, _) => &[],
        };
        if let Err(failure) = self.run_init(spec, shared, &selections, flags) {
            if seeded {
                write_lock_file(original.as_deref())?;
            }
            let by_seed = seeded
                && (failure.shows(Symptom::LockedVersion) || failure.shows(Symptom::WrongChecksum));
            // A test file may call a module that the code does not.
            let by_skipping = skips_modules && failure.shows(Symptom::NeedsInit);
            if failure.interrupted || !(by_seed || by_skipping) {
                return Err(failure);
            }
            // What was done to save work may be the cause, so the engine gets a try on its own.
            self.clear(false)
                .context(|| format!("cannot prepare {}", self.data_dir.display()))?;
            self.install_packages(spec, shared)?;
            let flags: &[&str] = if spec.upgrade { &["-upgrade"] } else { &[] };
            self.run_init(spec, shared, &locked, flags)?;
            open = spec.questions(flavor, &locked);
        } else if upgrade {
            open = spec.questions(flavor, &locked);
        }

        let installed = self
            .lock_file()
            .and_then(|bytes| lock_file::parse(&bytes))
            .unwrap_or_default();
        // A lock file that `init` has emptied or pruned raises its questions only now.
        open.extend(shared.select(spec, flavor, &installed).1);
        let floating = spec.calls.iter().filter(|call| call.floats()).map(|call| {
            let found = modules::installed(&self.data_dir, call);
            Ok((
                call,
                found.context(|| {
                    format!("cannot tell what was installed for module `{}`", call.key)
                })?,
            ))
        });
        Ok(shared.remember(
            spec,
            flavor,
            &open,
            &installed,
            floating.collect::<Result<_>>()?,
        )?)
    }

    fn install_packages(&self, spec: &InitSpec, shared: &Installer) -> Result<()> {
        let store = shared.workdir.path().join("modules");
        if spec.modules_beside_code {
            modules::keep_beside_code(&self.dir, &self.data_dir)
                .context(|| format!("cannot write {}/.terraform", self.dir.display()))?;
        }
        modules::install(&store, &spec.calls, &self.dir, &self.data_dir)
            .context(|| "cannot install the downloaded modules")
    }

    /// Of the units that need the same choice or download, one does it and the others wait for the
    /// result. Gives the locks on what is left for this one to do.
    fn wait_for_turn(
        &self,
        spec: &InitSpec,
        shared: &Installer,
        locked: &Selections,
    ) -> Result<Vec<Lock>, Failure> {
        let undone = || {
            let (selections, open) = shared.select(spec, self.engine.flavor, locked);
            let missing = selections
                .iter()
                .filter(|(address, s)| shared.packages().find(address, &s.version).is_none());
            let missing =
                missing.map(|(address, selection)| format!("{address} {}", selection.version));
            missing
                .chain(open.into_iter().map(|question| question.name))
                .collect::<BTreeSet<_>>()
        };
        let mut turns = Vec::new();
        for name in undone() {
            let lock = shared
                .workdir
                .lock(&format!(".install {name}"), || (), &|| {
                    self.cancel.is_requested()
                })?;
            turns.push((name, lock.ok_or_else(Failure::interrupted)?));
            shared.reload();
        }
        let left = undone();
        Ok(turns
            .into_iter()
            .filter(|(name, _)| left.contains(name))
            .map(|(_, lock)| lock)
            .collect())
    }

    /// The engine is told that these providers run already, so it hashes none of them. It then takes them out
    /// of the lock file, which gets them back.
    fn run_without(&self, mut command: Command, settled: &Selections) -> Result<(), Failure> {
        if settled.is_empty() {
            return self.run(command, Call::Init, |_, _| Ok(()));
        }
        let before = self.lock_file().unwrap_or_default();
        command.env(VARIABLE, without_providers(settled.keys()));
        let result = self.run(command, Call::Init, |_, _| Ok(()));
        let written = self.lock_file().unwrap_or_default();
        let mut selections = lock_file::parse(&written).unwrap_or_default();
        selections.extend(settled.clone());
        let whole = match lock_file::parse(&before) {
            Some(earlier) if earlier == selections => before,
            _ => lock_file::print(&selections, self.engine.flavor).into_bytes(),
        };
        if whole != written {
            let file = self.dir.join(LOCK_FILE);
            fs::write(&file, whole).context(|| format!("cannot write {}", file.display()))?;
        }
        result
    }

    fn run_init(
        &self,
        spec: &InitSpec,
        shared: &Installer,
        selections: &Selections,
        flags: &[&str],
    ) -> Result<(), Failure> {
        let packages = shared.packages();
        let problem = || "cannot use the store of providers";
        for (address, selection) in selections {
            packages
                .offer(&self.data_dir, address, &selection.version)
                .context(problem)?;
        }
        let staging = packages.staging().context(problem)?;
        let mut command = self.command(&["init", "-input=false", "-no-color"]);
        if spec.skips_backend {
            command.arg("-backend=false");
        } else {
            command.args(
                spec.backend_config
                    .iter()
                    .map(|file| format!("-backend-config={}", file.display())),
            );
        }
        command
            .args(flags)
            .env("TF_PLUGIN_CACHE_DIR", staging.path());
        self.run_without(command, &self.settled_providers(spec, shared, selections))?;
        for (address, selection) in self
            .lock_file()
            .and_then(|bytes| lock_file::parse(&bytes))
            .unwrap_or_default()
        {
            if let Some(before) = selections
                .get(&address)
                .filter(|it| it.has_only_gained_checksums(&selection))
            {
                packages
                    .note_completed(&before.block, &selection.block)
                    .context(problem)?;
            }
            packages
                .collect(&self.data_dir, staging.path(), &address, &selection.version)
                .context(problem)?;
        }
        Ok(())
    }
}

/// Whether some calls have a package in the store, and the others are relative paths.
fn has_all_modules_stored(calls: &[ModuleCall]) -> bool {
    let is_stored = |call: &ModuleCall| call.package.is_some();
    calls.iter().any(is_stored)
        && calls
            .iter()
            .all(|call| is_stored(call) || is_local_source(&call.source))
}
