//! Follows a `module` block to its code, and makes its instances.

use std::rc::Rc;

use super::instance::{Called, Frame};
use super::{CallSite, Deployment, Instance, Target};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Kind, Tree};
use crate::lang::value::Marks;
use crate::lang::{Call, Value, is_local_source, limits};

impl Instance<'_> {
    /// `None` while the call's own source or count is being worked out.
    pub(super) fn called(&self, name: &str) -> Option<Rc<Called>> {
        if let Some(known) = self.frame.calls.borrow().get(name) {
            return known.clone();
        }
        self.frame.calls.borrow_mut().insert(name.into(), None);
        let called = Rc::new(self.call(name, self.module().calls.get(name)?));
        self.frame
            .calls
            .borrow_mut()
            .insert(name.into(), Some(called.clone()));
        Some(called)
    }

    fn call(&self, name: &str, call: &Call) -> Called {
        let Deployment {
            tree,
            directory,
            reads,
            ..
        } = self.deployment;
        let setting = |name: &str| {
            call.block
                .body
                .expr(name)
                .map(|expr| self.context().eval(expr))
        };
        let (source, version) = (setting("source"), setting("version"));
        let place = || {
            call.block
                .body
                .expr("source")
                .map_or_else(|| call.place(), |expr| expr.place())
        };
        if source.iter().chain(&version).any(Value::is_unknown) {
            reads.borrow_mut().add(Target::Unbounded, &place);
        }
        let source = source
            .and_then(|source| source.to_text())
            .unwrap_or_default();
        let version = version.and_then(|version| version.to_text());
        let written = if is_local_source(&source) {
            let start = if self.frame.caller.is_some() {
                &self.module().dir
            } else {
                directory
            };
            Some(start.join(&source.replace('\\', "/")))
        } else {
            directory_in_place(*tree, &source)
        };
        let surroundings = self
            .deployment
            .surroundings
            .filter(|_| written.is_none() && !source.is_empty());
        let site = CallSite {
            key: if self.frame.key.is_empty() {
                name.to_owned()
            } else {
                format!("{}.{name}", self.frame.key)
            },
            fetched: surroundings.and_then(|it| it.fetched(&source, version.as_deref())),
            local: written.map(|written| (written.clone(), tree.resolve(&written))),
            version,
            source,
        };
        let made = match (&site.local, &site.fetched) {
            (Some((written, dir)), _) => self.instantiate(name, &site, written, dir),
            (_, Some(dir)) => self.instantiate(name, &site, dir, dir),
            _ => Ok(Vec::new()),
        };
        Called {
            error: made.as_ref().err().map(|error| error.clone().at(place())),
            ids: made.unwrap_or_default(),
            site,
        }
    }

    fn instantiate(
        &self,
        name: &str,
        site: &CallSite,
        written: &ProjectPath,
        dir: &ProjectPath,
    ) -> Result<Vec<usize>> {
        let Deployment {
            tree,
            directory,
            frames,
            ..
        } = self.deployment;
        let refuse = |problem: String| Diagnostic::new(format!("module `{name}`: {problem}"));
        match tree.kind(written) {
            Kind::Dir => {}
            Kind::Absent => {
                return Err(refuse(format!("the directory {written} does not exist"))
                    .hint("a local `source` starts at the directory of the module that holds the call"));
            }
            Kind::File => return Err(refuse(format!("{written} is a file, and no directory"))),
            Kind::Unreadable => return Err(refuse(format!("cannot read the directory {written}"))),
            Kind::Other => {
                return Err(refuse(format!(
                    "{written} is a symlink loop, or something else but a directory"
                )));
            }
        }
        let callers = std::iter::successors(Some(self.clone()), |instance| {
            Some(instance.caller()?.1.instance)
        });
        let mut chain: Vec<_> = callers
            .map(|instance| instance.module().dir.clone())
            .collect();
        chain.pop();
        chain.push(directory.clone());
        if let Some(start) = chain.iter().position(|caller| caller == dir) {
            let cycle: Vec<_> = chain[..=start]
                .iter()
                .rev()
                .chain([dir])
                .map(ProjectPath::as_str)
                .collect();
            return Err(refuse(format!(
                "modules call each other in a cycle: {}",
                cycle.join(" -> ")
            )));
        }
        if chain.len() > limits::MODULE_DEPTH {
            return Err(refuse(format!(
                "module calls are nested more than {} deep",
                limits::MODULE_DEPTH
            )));
        }
        let contexts = self.context().repeat(&self.module().calls[name].block);
        let module = self.deployment.load(dir);
        if frames.borrow().len() + contexts.len() > limits::MODULE_INSTANCES {
            let limit = refuse(format!(
                "the stack has more than {} module instances",
                limits::MODULE_INSTANCES
            ));
            let place = || self.module().calls[name].place();
            let mut reads = self.deployment.reads.borrow_mut();
            reads.add(Target::Unbounded, &place);
            reads.unvisited.get_or_insert_with(|| limit.at(place()));
            return Ok(Vec::new());
        }
        let path = Value::string(dir.relative_to(directory, tree.root())).marked(Marks::PATH);
        let mut frames = frames.borrow_mut();
        let first = frames.len();
        frames.extend(contexts.into_iter().zip(first..).map(|(context, id)| {
            Rc::new(Frame {
                id,
                prefix: context.address_of(&format!("module.{name}")) + ".",
                key: site.key.clone(),
                is_fetched: self.is_fetched() || site.fetched.is_some(),
                path: path.clone(),
                caller: Some((self.frame.id, name.into())),
                repetition: context.repetition,
                ..Frame::root(module.clone())
            })
        }));
        Ok((first..frames.len()).collect())
    }
}

/// The directory that an absolute path or a `file://` URL names. The engine links to it, and
/// downloads nothing.
fn directory_in_place(tree: &dyn Tree, source: &str) -> Option<ProjectPath> {
    let url = source.strip_prefix("file::").unwrap_or(source);
    let path = match url.strip_prefix("file://") {
        Some(path) => percent_encoding::percent_decode_str(path).decode_utf8_lossy(),
        None => url.into(),
    };
    if !path.starts_with('/') || path.contains('?') {
        return None;
    }
    let located = |path: &str| ProjectPath::from_absolute(tree.root(), path.as_ref());
    let package = path.split("//").next().unwrap_or_default();
    let is_archive = tree.kind(&located(package)) == Kind::File;
    (!is_archive).then(|| located(&path))
}
