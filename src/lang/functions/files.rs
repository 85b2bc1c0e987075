//! Functions on paths, files and templates. Each tells the scope what it reads, also where the path
//! is not known.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::Sees::{Path, Unknowns};
use super::encoding::{base64, in_hex, utf8};
use super::{Args, Function, fail, function, shared, text};
use crate::base::{Context, Diagnostic, Place, ProjectPath, Result};
use crate::files::{Kind, Tree, check_pattern, glob, in_repository, is_foreign, unreadable};
use crate::lang::eval::Budget;
use crate::lang::value::HOLE;
use crate::lang::{Expr, Flavor, Notice, Scope, Type, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    function("abspath", "s", 's', absolute).sees(Unknowns),
    function("basename", "s", 's', |a| text(base_name(a.text(0)))),
    function("dirname", "s", 's', |a| {
        text(
            ProjectPath::new(&a.text(0)[..a.text(0).rfind('/').map_or(0, |slash| slash + 1)])
                .as_str(),
        )
    }),
    function("file", "s", 's', |a| read(a, "file", |bytes| utf8(bytes))).sees(Path),
    function("filebase64", "s", 's', |a| read(a, "filebase64", base64)).sees(Path),
    function("filebase64sha256", "s", 's', |a| hash::<Sha256>(a, base64)).sees(Path),
    function("filebase64sha512", "s", 's', |a| hash::<Sha512>(a, base64)).sees(Path),
    function("fileexists", "s", 'b', exists).sees(Path),
    function("filemd5", "s", 's', |a| hash::<Md5>(a, in_hex)).sees(Path),
    function("fileset", "ss", 'a', file_set).sees(Path),
    function("filesha1", "s", 's', |a| hash::<Sha1>(a, in_hex)).sees(Path),
    function("filesha256", "s", 's', |a| hash::<Sha256>(a, in_hex)).sees(Path),
    function("filesha512", "s", 's', |a| hash::<Sha512>(a, in_hex)).sees(Path),
    function("pathexpand", "s", 's', expand).sees(Unknowns),
    function("templatefile", "sa", 'a', template_file).sees(Path),
    function("templatestring", "sa", 's', template_string).sees(Unknowns),
];

fn base_name(path: &str) -> &str {
    match path.trim_end_matches('/').rsplit('/').next() {
        _ if path.is_empty() => ".",
        Some("") | None => "/",
        Some(name) => name,
    }
}

fn with_home(tree: &dyn Tree, path: &str) -> String {
    let rest = path
        .strip_prefix('~')
        .filter(|rest| rest.is_empty() || rest.starts_with('/'));
    let expanded = rest.and_then(|rest| Some(ProjectPath::new(&(tree.getenv("HOME")? + rest))));
    expanded.map_or_else(|| path.into(), |expanded| expanded.to_string())
}

/// The file that the engine opens for this path, when it runs in `directory`.
pub fn locate(tree: &dyn Tree, directory: &ProjectPath, path: &str) -> ProjectPath {
    match directory.join(&with_home(tree, path)) {
        path if path.is_absolute() => in_repository(tree, &path),
        path => path,
    }
}

/// A directory and a pattern that match all that the shape of a path could be; `None` if its start
/// is unknown.
pub(crate) fn widen(
    tree: &dyn Tree,
    directory: &ProjectPath,
    shape: &str,
) -> Option<(ProjectPath, String)> {
    let (start, _) = shape
        .split_once(HOLE)
        .filter(|(start, _)| !start.is_empty())?;
    let (dir, rest) = shape.split_at(start.rfind('/').map_or(0, |slash| slash + 1));
    if dir == "/" || rest.split('/').any(|name| name == "..") {
        return None;
    }
    // An unknown part may hold slashes, so only the end of the last name narrows the pattern.
    let (_, end) = rest.rsplit_once(HOLE)?;
    let name = match end.rsplit_once('/') {
        Some((_, "" | ".")) => "*".into(),
        Some((_, name)) => globset::escape(name),
        None => format!("*{}", globset::escape(end)),
    };
    Some((locate(tree, directory, dir), format!("**/{name}")))
}

/// The shape of the paths that a `fileset` with unknown parts may look at.
pub(crate) fn listing_shape(dir: &str, pattern: &str) -> String {
    let plain = pattern
        .split(['*', '?', '[', '{', '\\'])
        .next()
        .unwrap_or_default();
    let dir = if dir.is_empty() { "." } else { dir };
    [dir, "/", plain, HOLE].concat()
}

/// The glob for a read of which nothing is known.
pub fn any_file() -> ProjectPath {
    ProjectPath::new("**")
}

impl Notice<'_> {
    /// Globs of the files that this read may open once its path is known. None if it is known now.
    pub fn possible_files(&self, tree: &dyn Tree, directory: &ProjectPath) -> Vec<ProjectPath> {
        let shapes = match self {
            Notice::File(path) if !path.is_wholly_known() => path.shapes(),
            Notice::Listing(dir, pattern)
                if !dir.is_wholly_known() || !pattern.is_wholly_known() =>
            {
                let with_patterns = |dir: String| {
                    Vec::from_iter(pattern.shapes().iter().map(|it| listing_shape(&dir, it)))
                };
                dir.shapes().into_iter().flat_map(with_patterns).collect()
            }
            Notice::AnyFile => return vec![any_file()],
            _ => return Vec::new(),
        };
        let escaped = |path: ProjectPath| ProjectPath::new(&globset::escape(path.as_str()));
        let glob_of = |shape: String| match widen(tree, directory, &shape) {
            _ if !shape.contains(HOLE) => escaped(locate(tree, directory, &shape)),
            Some((_, pattern)) if may_climb(&shape) => ProjectPath::new(&pattern),
            Some((dir, pattern)) => escaped(dir).join(&pattern),
            None => any_file(),
        };
        shapes.into_iter().map(glob_of).collect()
    }
}

/// Whether an unknown part starts a name, and so could be `..`.
pub(crate) fn may_climb(shape: &str) -> bool {
    shape
        .split('/')
        .any(|name| name.trim_start_matches('.').starts_with(HOLE))
}

impl Args<'_> {
    fn tree(&self) -> &dyn Tree {
        self.caller.scope.tree()
    }

    /// An argument as a string, with its marks.
    fn path(&self, at: usize) -> Value {
        self.values[at].clone().marked(self.given[at].marks)
    }

    fn locate(&self, path: &str) -> ProjectPath {
        locate(self.tree(), self.caller.scope.directory(), path)
    }

    /// Changes a path, or each shape of an unknown one that has a known start.
    fn change_path(&self, change: impl Fn(&str) -> String) -> Result<Value> {
        self.notice(Notice::Place);
        let shape = |shape: String| {
            if shape.starts_with(HOLE) {
                HOLE.into()
            } else {
                change(&shape)
            }
        };
        match self.values[0].as_str() {
            Some(path) => text(change(path)),
            None => Ok(Value::shaped(
                Type::String,
                self.values[0].shapes().into_iter().map(shape).collect(),
            )),
        }
    }

    fn out_of_reach(&self, path: &ProjectPath, error: Diagnostic) -> Diagnostic {
        if !is_foreign(self.tree(), path) {
            self.notice(Notice::Unreadable(&error));
        }
        error
    }

    fn bytes(&self, path: &str) -> Result<Arc<[u8]>> {
        self.open(path, |path| self.tree().read(path))
    }

    fn open<T>(
        &self,
        path: &str,
        read: impl FnOnce(&ProjectPath) -> std::io::Result<T>,
    ) -> Result<T> {
        let path = self.locate(path);
        match self.tree().kind(&path) {
            Kind::File | Kind::Unreadable => {
                let read = read(&path);
                let is_too_large = read
                    .as_ref()
                    .is_err_and(|it| it.kind() == ErrorKind::FileTooLarge);
                match read.context(|| format!("cannot read {path}")) {
                    Err(error) if !is_too_large => Err(self.out_of_reach(&path, error)),
                    read => read,
                }
            }
            Kind::Absent => fail(format!("there is no file {path}")),
            _ => fail(format!("{path} is no regular file")),
        }
    }
}

fn absolute(args: &Args) -> Result<Value> {
    args.change_path(|path| {
        args.caller
            .scope
            .directory()
            .join(path)
            .absolute(args.tree().root())
            .display()
            .to_string()
    })
}

fn expand(args: &Args) -> Result<Value> {
    if args
        .text(0)
        .strip_prefix('~')
        .is_some_and(|rest| !rest.is_empty() && !rest.starts_with('/'))
    {
        return fail("another user's home directory cannot be expanded");
    }
    args.change_path(|path| with_home(args.tree(), path))
}

fn read(args: &Args, name: &'static str, result: fn(&[u8]) -> Result<Value>) -> Result<Value> {
    args.notice(Notice::File(&args.path(0)));
    let Some(path) = args.values[0].as_str() else {
        return args.unknown();
    };
    let bytes = args.bytes(path)?;
    shared::once(name, &bytes, || result(&bytes))
}

/// The file may have any size.
fn hash<D: Digest>(args: &Args, spell: fn(&[u8]) -> Result<Value>) -> Result<Value> {
    args.notice(Notice::File(&args.path(0)));
    let Some(path) = args.values[0].as_str() else {
        return args.unknown();
    };
    let mut hasher = D::new();
    args.open(path, |path| {
        args.tree().stream(path, &mut |piece| hasher.update(piece))
    })?;
    spell(&hasher.finalize())
}

fn exists(args: &Args) -> Result<Value> {
    args.notice(Notice::File(&args.path(0)));
    let Some(path) = args.values[0].as_str().map(|path| args.locate(path)) else {
        return args.unknown();
    };
    match args.tree().kind(&path) {
        Kind::File => Ok(Value::bool(true)),
        Kind::Absent => Ok(Value::bool(false)),
        Kind::Unreadable => Err(args.out_of_reach(&path, unreadable(&path))),
        _ => fail(format!("{path} is no regular file")),
    }
}

fn file_set(args: &Args) -> Result<Value> {
    args.notice(Notice::Listing(&args.path(0), &args.path(1)));
    let (Some(dir), Some(pattern)) = (args.values[0].as_str(), args.values[1].as_str()) else {
        return Ok(Value::unknown_of(Type::Set(Type::String.into())));
    };
    let dir = args.locate(dir);
    let names = glob(args.tree(), &dir, pattern).map_err(|error| match check_pattern(pattern) {
        Ok(()) => args.out_of_reach(&dir, error),
        Err(invalid) => invalid,
    })?;
    Ok(Value::set(
        Type::String,
        names.into_iter().map(Value::string).collect(),
    ))
}

fn template_file(args: &Args) -> Result<Value> {
    let path = &args.values[0];
    args.notice(Notice::File(&args.path(0)));
    let rendered = |path: &str| {
        let bytes = args.bytes(path)?;
        Budget::admit_bytes(bytes.len())?;
        let text = str::from_utf8(&bytes)
            .context(|| format!("{} is not UTF-8 text", args.locate(path)))?;
        render(args, &Expr::parse_template(&args.locate(path), text)?)
    };
    if let Some(path) = path.as_str() {
        return rendered(path);
    }
    // Each file that an unknown path may name is rendered for the sake of what it reads in turn.
    for shape in path.shapes() {
        let candidates = match widen(args.tree(), args.caller.scope.directory(), &shape) {
            _ if !shape.contains(HOLE) => vec![shape],
            Some((dir, pattern)) => {
                let names = glob(args.tree(), &dir, &pattern).unwrap_or_default();
                names
                    .iter()
                    .map(|name| {
                        dir.join(name)
                            .absolute(args.tree().root())
                            .display()
                            .to_string()
                    })
                    .collect()
            }
            None => Vec::new(),
        };
        candidates.iter().for_each(|path| drop(rendered(path)));
    }
    args.unknown()
}

fn template_string(args: &Args) -> Result<Value> {
    let Some(template) = args.values[0].as_str() else {
        // What is unknown in a template is a value, and is not taken for code.
        if args.values[0]
            .shapes()
            .iter()
            .any(|shape| shape.contains("file"))
        {
            args.notice(Notice::AnyFile);
        }
        return args.unknown();
    };
    let unplaced = |error: Diagnostic| error.at(None);
    let template =
        Expr::parse_template(&ProjectPath::new("template"), template).map_err(unplaced)?;
    render(args, &template)
        .map_err(unplaced)?
        .convert(&Type::String)
        .or_else(fail)
}

fn render(args: &Args, template: &Expr) -> Result<Value> {
    let roots = template.roots();
    let names = match args.values[1].is_unknown() {
        true => &roots
            .iter()
            .map(|root| (root.clone(), Value::unknown()))
            .collect(),
        false => args.fields(1)?,
    };
    if let Some(missing) = roots.iter().find(|root| !names.contains_key(*root)) {
        let message = format!("the template uses `{missing}`, which is not among its variables");
        return Err(Diagnostic::new(message).suggest(missing, names.keys()));
    }
    template.eval(&Inner {
        outer: args.caller.scope,
        names: Some(names),
        place: Some(args.caller.place),
    })
}

/// A scope that has a template's variables and no other names.
pub(super) struct Inner<'i> {
    pub outer: &'i dyn Scope,
    pub names: Option<&'i BTreeMap<String, Value>>,
    /// Where notices are said to come from. Without it they are dropped.
    pub place: Option<&'i dyn Fn() -> Place>,
}

impl Scope for Inner<'_> {
    fn reference(&self, root: &str, _: &[Value], _: &dyn Fn() -> Place) -> Result<(Value, usize)> {
        let value = self.names.and_then(|names| names.get(root));
        value.map_or_else(
            || fail(format!("the template has no variable `{root}`")),
            |value| Ok((value.clone(), 0)),
        )
    }

    fn call(&self, name: &str, args: &[Value]) -> Option<Result<Value>> {
        self.outer.call(name, args)
    }

    fn tree(&self) -> &dyn Tree {
        self.outer.tree()
    }

    fn directory(&self) -> &ProjectPath {
        self.outer.directory()
    }

    fn flavor(&self) -> Option<Flavor> {
        self.outer.flavor()
    }

    fn hides_fallbacks(&self) -> bool {
        self.outer.hides_fallbacks()
    }

    fn notice(&self, notice: Notice, _: &dyn Fn() -> Place) {
        if let Some(place) = self.place {
            self.outer.notice(notice, place);
        }
    }
}
