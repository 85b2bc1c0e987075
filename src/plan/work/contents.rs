//! What a mirror must hold. The code must not be able to tell it from the real directory, so no file
//! of tfgraph's goes where a `fileset`, a hash or an archive would see it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::mirror::{Item, Mirror};
use super::places::mirror_of;
use super::test_files::test_files;
use crate::analysis::{Content, Copies, Detail, Part, is_engine_file};
use crate::base::{Context, Diagnostic, ProjectPath, Result};
use crate::engine::{Engine, Failure};
use crate::files::{Kind, Tracker, Tree, glob_without};
use crate::lang::{Flavor, Speculated, Value, is_config_file};
use crate::past::{Record, Rescuer, advice_on_rescued};
use crate::plan::stop::Stop;
use crate::plan::unit::UnitLock;
use crate::plan::values::analyzed::Analyzed;
use crate::plan::values::evaluation::Evaluation;
use crate::project::is_engines_own;

/// Sorts after any override file that people write, so it has the last word.
const OVERRIDE: &str = "zzzz_tfgraph_override.tf";

pub struct Contents {
    items: BTreeMap<ProjectPath, Item>,
    /// For `init -backend-config`.
    pub backend_settings: BTreeMap<String, Value>,
}

/// The local backend's two settings.
pub struct LocalPaths {
    path: PathBuf,
    pub workspace_dir: PathBuf,
}

/// They start at the unit's real home, or in the directory of a stand-in: no state lives in a
/// mirror.
pub fn local_paths(analyzed: &Analyzed, detail: &Detail, stand_in: Option<&Path>) -> LocalPaths {
    let locate = |name: &str, default: &str| {
        if let Some(dir) = stand_in {
            return dir.join(default);
        }
        let given = detail.storage.values.get(name).and_then(Value::to_text);
        let path = given
            .filter(|path| !path.is_empty())
            .unwrap_or_else(|| default.into());
        analyzed
            .unit
            .spec
            .state_dir()
            .join(&path)
            .absolute(analyzed.graph().root())
    };
    LocalPaths {
        path: locate("path", "terraform.tfstate"),
        workspace_dir: locate("workspace_dir", "terraform.tfstate.d"),
    }
}

impl LocalPaths {
    fn settings(&self) -> BTreeMap<String, Value> {
        let setting =
            |name: &str, path: &Path| (name.to_owned(), Value::string(path.to_string_lossy()));
        [
            setting("path", &self.path),
            setting("workspace_dir", &self.workspace_dir),
        ]
        .into()
    }

    fn block(&self) -> String {
        let lines = self
            .settings()
            .into_iter()
            .map(|(name, value)| format!("    {name} = {}\n", value.to_hcl()));
        format!(
            "terraform {{\n  backend \"local\" {{\n{}  }}\n}}\n",
            lines.collect::<String>()
        )
    }
}

/// The files that make upstream values unknown, unless the unit has to wait for those.
pub fn rewritten_files<'a>(
    analyzed: &Analyzed,
    evaluation: &'a Evaluation,
) -> Result<&'a [(ProjectPath, String)], Stop> {
    let Some(preview) = &evaluation.preview else {
        return Ok(&[]);
    };
    let detail = &evaluation.detail;
    if analyzed.summary().state.backend.runs_remotely() {
        return Err(
            analyzed.wait("a unit that runs remotely cannot be planned with unknown values")
        );
    }
    let files = match &preview.speculated {
        Speculated::Files(files) => files,
        Speculated::Blocked { what, place } => {
            return Err(analyzed.wait(&format!(
                "it could reach {what} at {}",
                detail.origin(place.clone())
            )));
        }
    };
    let is_seen = |path: &&ProjectPath| {
        detail.observed.reads(path)
            || !detail.files.contains_key(*path) && detail.observed.lists(path)
    };
    match files.iter().map(|(path, _)| path).find(is_seen) {
        Some(path) => Err(analyzed.wait(&format!(
            "a preview must write {path}, and the code would see that"
        ))),
        None => Ok(files),
    }
}

/// A unit that runs in place may depend on that, and can then have no preview in a mirror.
pub fn check_mirror_fits(
    analyzed: &Analyzed,
    evaluation: &Evaluation,
    has_stand_in: bool,
) -> Result<(), Stop> {
    let summary = analyzed.summary();
    let unbounded = summary
        .health
        .uncached
        .as_ref()
        .and_then(|doubt| doubt.place.as_ref());
    let obstacle = unbounded.or(evaluation.detail.uses_place.as_ref());
    let Some(place) = obstacle.filter(|_| !summary.mirrored) else {
        return Ok(());
    };
    let why = format!("a preview needs a mirror, in which {place} would mean something else");
    Err(if has_stand_in {
        wait_for_state(&why)
    } else {
        analyzed.wait(&why)
    })
}

fn wait_for_state(why: &str) -> Stop {
    Stop::Deferred(format!(
        "waits for `apply` to create its workspace or move its state: {why}"
    ))
}

impl Contents {
    pub fn of(
        analyzed: &Analyzed,
        evaluation: &Evaluation,
        engine: Option<&Engine>,
        rewritten: &[(ProjectPath, String)],
        stand_in: Option<&Path>,
    ) -> Result<Contents, Stop> {
        let unit = analyzed.unit;
        let root = analyzed.graph().root();
        let detail = &evaluation.detail;
        let mut contents = Contents {
            items: BTreeMap::new(),
            backend_settings: detail.storage.extra.clone(),
        };
        contents.add_products(analyzed, detail);
        for file in engine.iter().flat_map(|engine| &engine.version_files) {
            let file = ProjectPath::from_absolute(root, file);
            // The nearest file comes first, and it lies in or above the home.
            if unit.spec.source != unit.spec.home {
                let beside_code = contents.items.entry(unit.spec.source.join(file.name()));
                beside_code.or_insert_with(|| Item::Copy(file.clone()));
            }
            contents.copy(file);
        }
        for (path, content) in &detail.files {
            let item = match content {
                Content::Copy(source) => Item::Copy(source.clone()),
                Content::Rendered(rendered) => Item::Text(rendered.value.text.clone()),
            };
            contents.items.insert(path.clone(), item);
        }
        for (path, text) in rewritten {
            contents
                .items
                .insert(path.clone(), Item::Text(text.clone().into_bytes()));
        }
        if stand_in.is_some() || detail.storage.is_local() {
            contents.redirect_state(analyzed, evaluation, stand_in)?;
        }
        contents.link_modules(detail, root);
        for (path, state) in &detail.state_links {
            let link = Item::Link(state.absolute(root));
            contents.items.insert(path.clone(), link);
        }
        Ok(contents)
    }

    /// By hand the engine would find what it wrote before.
    fn add_products(&mut self, analyzed: &Analyzed, detail: &Detail) {
        let tree = Tracker::new(analyzed.files(), analyzed.graph().hash());
        let copies = Copies::of(&tree, analyzed.unit.spec);
        let root = ProjectPath::root();
        for pattern in detail.products.iter().filter(|it| !it.is_absolute()) {
            let mut found = glob_without(&tree, &root, pattern.as_str(), &|name| {
                is_engines_own(name) || is_engine_file(name)
            })
            .unwrap_or_default();
            found.extend((tree.kind(pattern) == Kind::File).then(|| pattern.clone()));
            for path in found {
                self.items
                    .insert(path.clone(), Item::Copy(copies.for_reader(path)));
            }
        }
    }

    pub fn add_tests(&mut self, analyzed: &Analyzed) -> Result<()> {
        for (path, source) in test_files(analyzed.graph(), analyzed.unit.spec, analyzed.files())? {
            self.items.entry(path).or_insert(Item::Copy(source));
        }
        Ok(())
    }

    fn copy(&mut self, path: ProjectPath) {
        self.items.insert(path.clone(), Item::Copy(path));
    }

    /// A file that is read through a link is written where the link leads.
    fn link_modules(&mut self, detail: &Detail, root: &Path) {
        for (link, real) in &detail.links {
            let items = std::mem::take(&mut self.items).into_iter();
            let (through, others): (BTreeMap<_, _>, _) =
                items.partition(|(path, _)| path.under(link).is_some());
            self.items = others;
            for (path, item) in through {
                self.items
                    .insert(real.join(path.under(link).unwrap_or_default()), item);
            }
            let target = real.relative_to(&link.parent(), root);
            self.items.insert(link.clone(), Item::Link(target.into()));
        }
    }

    /// Points the engine at a local state outside the mirror, in a way that the code cannot see.
    fn redirect_state(
        &mut self,
        analyzed: &Analyzed,
        evaluation: &Evaluation,
        stand_in: Option<&Path>,
    ) -> Result<(), Stop> {
        let detail = &evaluation.detail;
        let unit = analyzed.unit;
        let paths = local_paths(analyzed, detail, stand_in);
        let declares_backend = detail.storage.place.is_some();
        let override_file = unit.spec.source.join(OVERRIDE);
        self.backend_settings.clear();
        if !detail.observed.lists(&override_file) {
            self.items
                .insert(override_file, Item::Text(paths.block().into_bytes()));
            return Ok(());
        }
        if declares_backend && detail.storage.is_local() {
            self.backend_settings = paths.settings();
            return Ok(());
        }
        if declares_backend {
            return Err(wait_for_state(
                "a preview must add a file to its directory, and the code would see that",
            ));
        }
        let is_unread = |path: &ProjectPath| {
            path.parent() == unit.spec.source
                && path.name().ends_with(".tf")
                && !detail.observed.reads(path)
        };
        let Some((_, item)) = self.items.iter_mut().find(|(path, _)| is_unread(path)) else {
            return Err(Diagnostic::new("its code reads all its own files, so tfgraph cannot add one that says where its state is")
                .hint("add `terraform { backend \"local\" {} }` to the stack")
                .into());
        };
        let mut text = match &*item {
            Item::Text(text) => text.clone(),
            Item::Copy(source) => analyzed
                .files()
                .read(source)
                .context(|| format!("cannot read {source}"))?
                .to_vec(),
            Item::Link(_) => Vec::new(),
        };
        text.extend(format!("\n{}", paths.block()).bytes());
        *item = Item::Text(text);
        Ok(())
    }

    /// Makes the mirror hold this, and says whether that changed it.
    pub fn write(
        &self,
        analyzed: &Analyzed,
        evaluation: &Evaluation,
        mirror: &Mirror,
        record: &Record,
    ) -> Result<bool, Stop> {
        let unit = analyzed.unit;
        let root = analyzed.graph().root();
        let rescuer = Rescuer::of_unit(record, analyzed.graph(), unit.node);
        if let Some(file) = rescuer.rescue_from(&mirror.path(&unit.spec.source, root))? {
            return Err(Failure::of_unsaved_state(advice_on_rescued(unit.id(), &file)).into());
        }
        let detail = &evaluation.detail;
        let parts = &analyzed.summary().inputs.parts;
        let would_be_read = |path: &ProjectPath| {
            let name = path.name();
            let is_loaded = is_config_file(name, Flavor::Tofu)
                || name.ends_with(".tfvars")
                || name.ends_with(".tfvars.json");
            is_loaded
                || detail.observed.lists(path)
                || parts.contains_key(&Part::File(path.clone()))
        };
        let synced = mirror
            .sync(
                &self.items,
                &detail.products,
                &would_be_read,
                analyzed.files(),
            )
            .context(|| format!("cannot write the mirror {}", mirror.base().display()))?;
        for file in synced.set_aside {
            let shown = file.strip_prefix(root).unwrap_or(&file).display();
            unit.note(format!(
                "what the engine wrote in its mirror is no input, and is now in {shown}"
            ));
        }
        Ok(synced.changed)
    }
}

/// Writes a unit's rendered files into its mirror; says where they are, and whether any changed.
pub fn write_mirror(
    _: &UnitLock,
    analyzed: &Analyzed,
    evaluation: &Evaluation,
    record: &Record,
) -> Result<(PathBuf, bool), Stop> {
    let unit = analyzed.unit;
    let mirror = mirror_of(unit, analyzed.summary());
    let contents = Contents::of(analyzed, evaluation, None, &[], None)?;
    let changed = contents.write(analyzed, evaluation, &mirror, record)?;
    Ok((
        mirror.path(&unit.spec.source, analyzed.graph().root()),
        changed,
    ))
}
