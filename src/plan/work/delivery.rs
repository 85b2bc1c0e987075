//! Brings what an engine wrote in a mirror to where it would be by hand.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::mirror::{Inventory, Mirror, Touched};
use crate::analysis::{Copies, Graph, is_engine_file};
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::files::{Digest, Probe, Tree, remove_all, write_atomic};
use crate::lang::LOCK_FILE;
use crate::plan::unit::Unit;
use crate::plan::values::evaluation::product_matcher;
use crate::project::is_engines_own;

pub struct Delivery<'a> {
    pub unit: &'a Unit<'a>,
    pub graph: &'a Graph<'a>,
    pub products: &'a [ProjectPath],
}

impl Delivery<'_> {
    /// What has no place in the project stays in the mirror, and is named. After an error, the unit's next run tries again.
    pub fn deliver(&self, mirror: &Mirror, before: &Inventory) -> Result<()> {
        let products = self.products;
        let problem = || {
            format!(
                "cannot keep what the engine wrote in {}",
                mirror.base().display()
            )
        };
        let delivered = self.deliver_all(mirror, before)?;
        mirror.end_delivery().context(problem)?;
        mirror
            .take_for_copies(&delivered, self.graph.root())
            .context(problem)?;
        mirror
            .set_aside_edits(products, &self.graph.files)
            .context(problem)?;
        for path in mirror.products() {
            let shown = path.strip_prefix(self.graph.root()).unwrap_or(&path);
            self.unit.note(format!("left {}", shown.display()));
        }
        Ok(())
    }

    fn deliver_all(&self, mirror: &Mirror, before: &Inventory) -> Result<Vec<ProjectPath>> {
        let mut touched = mirror.touched_since(before, self.graph.root());
        touched.retain(|it| self.has_a_place(&it.path));
        if touched.is_empty() {
            return Ok(Vec::new());
        }
        let _lock = self.graph.workdir().lock(".deliveries", || (), &|| false)?;
        let is_product = product_matcher(self.products);
        let mut delivered = Vec::new();
        let mut failure = None;
        for it in touched {
            match self.deliver_one(&it, is_product.is_match(it.path.as_str())) {
                Ok(true) => delivered.push(it.path),
                Ok(false) => {}
                Err(error) => {
                    failure = Some(
                        Diagnostic::new(format!("cannot write {}: {error}", it.path)).hint(
                            format!(
                                "the engine's file is {}; the unit's next plan tries again",
                                it.file.display()
                            ),
                        ),
                    )
                }
            }
        }
        failure.map_or(Ok(delivered), Err)
    }

    /// A source that is mounted has no place in the project, and a state has a way of its own.
    fn has_a_place(&self, path: &ProjectPath) -> bool {
        let spec = self.unit.spec;
        let mount = spec.mount().map(|mount| mount.at.as_str());
        let is_in_copy = path
            .as_str()
            .split('/')
            .any(|name| name.starts_with(".terragrunt-"));
        let is_mounted = mount.is_some_and(|at| path.under(&ProjectPath::new(at)).is_some());
        let is_engines = path.as_str().split('/').any(is_engines_own) || path.name() == LOCK_FILE;
        // The other units of this code would load it too.
        let is_shared_code = Copies::are_kept_of(spec)
            && path.parent() == spec.source
            && is_engine_file(path.name());
        !is_in_copy && !is_mounted && !is_engines && !is_shared_code
    }

    /// Says whether the project now has it as the mirror does.
    fn deliver_one(&self, touched: &Touched, is_product: bool) -> io::Result<bool> {
        let Touched {
            path,
            file,
            earlier,
        } = touched;
        let (root, disk) = (self.graph.root(), self.graph.files.fresh());
        let real = disk.resolve(path).absolute(root);
        let own_copy = Copies::place(self.unit.spec, path);
        let present = disk.probe(path);
        let was_seen = earlier.is_some_and(|it| it.digest == Digest::of_value(&present));
        if !file.exists() {
            remove_all(&own_copy.absolute(root))?;
            if was_seen && matches!(present, Probe::File { .. }) {
                fs::remove_file(path.absolute(root))?;
            }
            return Ok(true);
        }
        let copies = disk.list(&own_copy.parent()).unwrap_or_default();
        let holds_present = |name: &str| disk.probe(&own_copy.parent().join(name)) == present;
        let writer = copies
            .iter()
            .map(|it| it.name.as_str())
            .find(|name| holds_present(name));
        let is_new = present == Probe::Absent && !earlier.is_some_and(|it| it.is_tfgraphs);
        // By hand the engine may have added to a file that the mirror lacked.
        if self.graph.files.has_overlay() || !(is_product || is_new || was_seen || writer.is_some())
        {
            if present != Probe::Absent && !self.graph.files.has_overlay() {
                self.unit.note(format!("{path} was not replaced, since the engine has not seen it; name it in `generates`"));
            }
            return Ok(false);
        }
        let written = disk.probe(&ProjectPath::new(&file.to_string_lossy()));
        let others = self
            .graph
            .project()
            .units
            .iter()
            .filter(|it| it.id != self.unit.spec.id);
        let mut rivals = others.filter(|it| writer == Some(Copies::place(it, path).name()));
        if written != present
            && let Some(other) = rivals.next()
        {
            self.unit.note(format!(
                "it and {} both write {path}; give each a path of its own",
                other.id
            ));
        }
        if Copies::are_kept_of(self.unit.spec) {
            copy(file, &own_copy.absolute(root))?;
        }
        make_dirs_like(file, &real)?;
        copy(file, &real)?;
        Ok(true)
    }
}

/// Makes the directories that `to` lacks, with the modes of those above `from`.
fn make_dirs_like(from: &Path, to: &Path) -> io::Result<()> {
    let pairs = from.ancestors().zip(to.ancestors()).skip(1);
    for (model, dir) in Vec::from_iter(pairs.take_while(|(_, dir)| !dir.exists()))
        .into_iter()
        .rev()
    {
        fs::create_dir(dir)?;
        fs::set_permissions(dir, model.metadata()?.permissions())?;
    }
    Ok(())
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mode = from.metadata()?.permissions().mode() & 0o777;
    write_atomic(to, &fs::read(from)?, mode)
}
