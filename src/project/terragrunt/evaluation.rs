//! The evaluation of one file with those that it includes. Each part is worked out when it is first
//! asked for, so `locals`, includes and dependencies may use each other in any order that has no cycle.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::rc::Rc;
use std::sync::Arc;

use super::config::{Config, Strategy, single};
use super::origin::{Origin, VALUES_FILE};
use super::section::{Halt, Section, blocks_of};
use crate::base::{Diagnostic, Place, ProjectPath, Result};
use crate::files::{Digest, Kind, is_foreign, unreadable};
use crate::lang::{Attribute, Body, File, Value};
use crate::project::landmarks::{STACK_FILE, UNIT_FILES};
use crate::project::spec::{LateContext, Question};

/// How deep locals and read files may ask for others.
const DEEPEST: usize = 40;

/// What all files that are evaluated for one unit share.
pub struct Shared<'a> {
    /// Its tree holds the origin's copies.
    pub context: LateContext<'a>,
    pub origin: &'a Origin,
    /// Each file that was evaluated, with its tokens.
    pub evaluated: RefCell<BTreeMap<ProjectPath, Digest>>,
    /// The configuration files that were read as text, as for a `generate` block.
    pub quoted: RefCell<BTreeSet<ProjectPath>>,
    /// What `mark_as_read` names.
    pub marked: RefCell<BTreeSet<ProjectPath>>,
    /// Globs of what is read by a path with an unknown part.
    pub possible_files: RefCell<BTreeSet<ProjectPath>>,
    pub answers: RefCell<Vec<(Question, String)>>,
    pub secrets: RefCell<BTreeSet<String>>,
    /// Something was unknown that a later evaluation may know.
    pub has_met_unknown: Cell<bool>,
    pub read_files: RefCell<BTreeMap<ProjectPath, Value>>,
    /// While set, `get_working_dir` is empty, since the source is being found.
    pub is_locating: Cell<bool>,
    /// While set, AWS is asked without the unit's role, since that is being found.
    pub is_finding_role: Cell<bool>,
    /// The first input that could not be read, whatever `try` made of that.
    pub unreadable: OnceCell<Diagnostic>,
    /// The engine's command for which the files are read.
    pub command: &'a str,
    pub has_asked_for_command: Cell<bool>,
    /// A value may hold the path of a directory that only Terragrunt makes.
    pub has_named_a_copy: Cell<bool>,
    depth: Cell<usize>,
}

impl<'a> Shared<'a> {
    pub fn new(context: LateContext<'a>, origin: &'a Origin) -> Shared<'a> {
        Shared {
            context,
            origin,
            evaluated: RefCell::default(),
            quoted: RefCell::default(),
            marked: RefCell::default(),
            possible_files: RefCell::default(),
            answers: RefCell::default(),
            secrets: RefCell::default(),
            has_met_unknown: Cell::new(false),
            read_files: RefCell::default(),
            is_locating: Cell::new(false),
            is_finding_role: Cell::new(false),
            unreadable: OnceCell::new(),
            command: context.host.command(),
            has_asked_for_command: Cell::new(false),
            has_named_a_copy: Cell::new(!origin.copies.is_empty()),
            depth: Cell::new(0),
        }
    }

    /// The command whose arguments and mocks count. tfgraph applies the plan that it shows, so a plan gets those
    /// of `apply`.
    pub fn deciding_command(&self) -> &'static str {
        if self.command == "destroy" {
            "destroy"
        } else {
            "apply"
        }
    }

    pub fn parse(&self, path: &ProjectPath) -> Result<Arc<File>> {
        let real = self.origin.real(path);
        let parsed = self.context.parser.file(self.context.tree, &real);
        let file = parsed.inspect_err(|_| self.note_if_unreadable(&real))?;
        self.evaluated.borrow_mut().insert(real, file.tokens);
        Ok(file)
    }

    /// Reads a file, so that it counts as an input.
    pub fn note_if_unreadable(&self, path: &ProjectPath) {
        let read = self.context.tree.read(path);
        if read.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
            && !is_foreign(self.context.tree, path)
        {
            self.unreadable.get_or_init(|| unreadable(path));
        }
    }

    /// Notes a value that comes from outside the files.
    pub fn witness(&self, value: Value) -> Value {
        self.has_met_unknown
            .set(self.has_met_unknown.get() || !value.is_wholly_known());
        self.secrets.borrow_mut().extend(value.secrets());
        value
    }

    /// It may go into a generated file or an argument, which are text and keep no mark. One that holds a
    /// known secret is found by that.
    pub fn note_derived(&self, text: &str) {
        let mut secrets = self.secrets.borrow_mut();
        if !(text.contains('\n') && secrets.iter().any(|known| text.contains(known))) {
            secrets.insert(text.to_owned());
        }
    }

    pub fn deeper<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.depth.get() >= DEEPEST {
            let message =
                format!("locals and read files ask for each other more than {DEEPEST} levels deep");
            return Err(Diagnostic::new(message).hint("look for a file that reads itself"));
        }
        self.depth.set(self.depth.get() + 1);
        let result = work();
        self.depth.set(self.depth.get() - 1);
        result
    }

    /// The file that configures a directory.
    pub fn unit_file(&self, dir: &ProjectPath) -> ProjectPath {
        let [json, native] = UNIT_FILES.map(|name| dir.join(name));
        if self.context.tree.kind(&json) == Kind::File {
            json
        } else {
            native
        }
    }

    /// A path as Terragrunt's functions give it.
    pub fn absolute(&self, path: &ProjectPath) -> String {
        path.absolute(self.context.tree.root())
            .to_string_lossy()
            .into_owned()
    }

    /// What a path means in a directory.
    pub fn locate(&self, dir: &ProjectPath, path: &str) -> ProjectPath {
        let root = self.context.tree.root();
        ProjectPath::from_absolute(root, &dir.absolute(root).join(path))
    }
}

/// A value that is worked out once, and notices if that needs itself.
pub struct Lazy<T> {
    value: OnceCell<Result<T>>,
    is_started: Cell<bool>,
}

impl<T> Default for Lazy<T> {
    fn default() -> Lazy<T> {
        Lazy {
            value: OnceCell::new(),
            is_started: Cell::new(false),
        }
    }
}

impl<T> Lazy<T> {
    pub fn get(&self, what: &str, compute: impl FnOnce() -> Result<T>) -> Result<&T> {
        if self.value.get().is_none() && self.is_started.replace(true) {
            return Err(Diagnostic::new(format!("`{what}` depends on itself")));
        }
        self.value
            .get_or_init(compute)
            .as_ref()
            .map_err(Clone::clone)
    }
}

/// One file in an evaluation.
pub struct Frame {
    pub file: Arc<File>,
    /// Where it is taken to lie.
    pub dir: ProjectPath,
    pub locals: BTreeMap<String, (Attribute, Lazy<Value>)>,
    config: Lazy<Config>,
}

impl Frame {
    fn read(shared: &Shared, path: &ProjectPath) -> Result<Frame> {
        let file = shared.parse(path)?;
        let attributes = single(&file.body, "locals")?
            .map(|block| block.body.attributes)
            .unwrap_or_default();
        let local = |attribute: Attribute| (attribute.name.clone(), (attribute, Lazy::default()));
        Ok(Frame {
            dir: path.parent(),
            locals: attributes.into_iter().map(local).collect(),
            config: Lazy::default(),
            file,
        })
    }
}

pub struct Include {
    pub label: String,
    pub frame: Frame,
    pub strategy: Strategy,
    pub is_exposed: bool,
}

pub struct Evaluation<'a> {
    pub shared: &'a Shared<'a>,
    pub own: Frame,
    pub includes: Vec<Include>,
    pub values: Option<Value>,
    pub dependencies: Lazy<Rc<Vec<Section>>>,
    pub features: Lazy<BTreeMap<String, Value>>,
    pub patch: Option<Box<Patch<'a>>>,
}

/// An `autoinclude`, which wins over the file. But for `dependency`, its names are those of where it is written.
pub struct Patch<'a> {
    pub context: Evaluation<'a>,
    pub body: Body,
}

const GENERATED_PATCH: &str = "terragrunt.autoinclude.hcl";

impl<'a> Evaluation<'a> {
    pub fn of_file(shared: &'a Shared<'a>, path: &ProjectPath) -> Result<Evaluation<'a>> {
        let mut evaluation = Evaluation::with_values(shared, path, None)?;
        if path.parent() == shared.origin.dir
            && (UNIT_FILES.contains(&path.name()) || path.name() == STACK_FILE)
        {
            evaluation.patch = Evaluation::read_patch(shared, path)?.map(Box::new);
        }
        Ok(evaluation)
    }

    fn read_patch(shared: &'a Shared<'a>, path: &ProjectPath) -> Result<Option<Patch<'a>>> {
        if let Some(given) = &shared.origin.autoinclude {
            let context = Evaluation::with_values(shared, &given.stack_file, given.values.clone())?;
            return Ok(Some(Patch {
                context,
                body: given.body.clone(),
            }));
        }
        let beside = path.parent().join(GENERATED_PATCH);
        if path.name() == STACK_FILE || !shared.context.tree.kind(&beside).may_be_file() {
            return Ok(None);
        }
        let context = Evaluation::with_values(shared, &beside, None)?;
        Ok(Some(Patch {
            body: context.own.file.body.clone(),
            context,
        }))
    }

    fn with_values(
        shared: &'a Shared<'a>,
        path: &ProjectPath,
        values: Option<Value>,
    ) -> Result<Evaluation<'a>> {
        let mut evaluation = Evaluation {
            shared,
            own: Frame::read(shared, path)?,
            includes: Vec::new(),
            values: None,
            dependencies: Lazy::default(),
            features: Lazy::default(),
            patch: None,
        };
        evaluation.values = match values {
            Some(given) => Some(given),
            None => evaluation.read_values()?,
        };
        evaluation.includes = evaluation.read_includes()?;
        if !evaluation.includes.is_empty() {
            // Whatever the includes' paths asked for was worked out without them.
            evaluation.own = Frame::read(shared, path)?;
            evaluation.features = Lazy::default();
            evaluation.dependencies = Lazy::default();
        }
        Ok(evaluation)
    }

    /// The includes that are merged, weakest first, and then the file itself.
    pub fn merged_frames(&self) -> impl DoubleEndedIterator<Item = Option<&Include>> {
        let merged = self
            .includes
            .iter()
            .filter(|it| it.strategy != Strategy::None);
        merged.map(Some).chain([None])
    }

    fn read_values(&self) -> Result<Option<Value>> {
        let origin = self.shared.origin;
        if self.own.dir == origin.dir && origin.values.is_some() {
            return Ok(origin.values.clone());
        }
        let path = self.own.dir.join(VALUES_FILE);
        if self.shared.context.tree.kind(&path) != Kind::File {
            return Ok(None);
        }
        let file = self.shared.parse(&path)?;
        let value = |it: &Attribute| Ok((it.name.clone(), self.names(None).value(it)?));
        Ok(Some(Value::object(
            file.body
                .attributes
                .iter()
                .map(value)
                .collect::<Result<_>>()?,
        )))
    }

    fn read_includes(&self) -> Result<Vec<Include>> {
        let mut includes: Vec<Include> = Vec::new();
        for block in blocks_of(&self.own.file.body, "include", true) {
            let section =
                Section::of_block(&block, &["expose", "merge_strategy", "path"], &|it| {
                    self.names(None).value(it)
                })?;
            let include = self
                .read_include(&section)
                .map_err(|(Halt::Error(it) | Halt::Unknown(it))| it)?;
            if includes.iter().any(|it| it.label == include.label) {
                return Err(
                    Diagnostic::new("each `include` block needs a label of its own")
                        .at(block.place()),
                );
            }
            includes.push(include);
        }
        Ok(includes)
    }

    fn read_include(&self, section: &Section) -> Result<Include, Halt> {
        let path = self
            .shared
            .locate(&self.own.dir, &section.required_text("path")?);
        if !matches!(
            self.shared.context.tree.kind(&path),
            Kind::File | Kind::Unreadable
        ) {
            return Err(section
                .error("path", format!("the included file {path} does not exist"))
                .into());
        }
        let frame = Frame::read(self.shared, &path)?;
        if let Some(nested) = blocks_of(&frame.file.body, "include", true).first() {
            let error =
                Diagnostic::new("an included file cannot include another").at(nested.place());
            return Err(error.hint("include both in the unit").into());
        }
        let strategy = match section.text("merge_strategy")?.as_deref() {
            None | Some("shallow") => Strategy::Shallow,
            Some("deep") => Strategy::Deep,
            Some("no_merge") => Strategy::None,
            Some(_) => {
                return Err(section
                    .error(
                        "merge_strategy",
                        "`merge_strategy` is `shallow`, `deep` or `no_merge`",
                    )
                    .into());
            }
        };
        Ok(Include {
            label: section.label.clone(),
            frame,
            strategy,
            is_exposed: section.is_on("expose")?,
        })
    }

    /// What one of its files says by itself.
    pub fn config_of<'e>(&'e self, include: Option<&'e Include>) -> Result<&'e Config> {
        let names = self.names(include);
        let frame = names.frame;
        frame.config.get(frame.file.path.as_str(), || {
            names.all_locals()?;
            let place = Place::line(frame.file.path.clone(), 1);
            Config::read(&frame.file.body, place, &|it| names.value(it))
        })
    }

    /// With the includes merged in.
    pub fn config(&self) -> Result<Config> {
        let mut config = self.config_of(None)?.clone();
        for include in self.includes.iter().rev() {
            config = self
                .config_of(Some(include))?
                .clone()
                .under(config, include.strategy)?;
        }
        let Some(patch) = &self.patch else {
            return Ok(config);
        };
        let names = self.names_in_patch(patch);
        let over = Config::read(&patch.body, config.attributes.place.clone(), &|it| {
            names.value(it)
        })?;
        config
            .without_generated(&over)
            .under(over, Strategy::Shallow)
    }
}
