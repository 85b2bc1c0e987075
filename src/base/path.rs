//! Paths as tfgraph names them. Nothing here touches the disk.

use std::borrow::{Borrow, Cow};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

/// Longer text is taken for no path.
pub const LONGEST_PATH: usize = 1024;

/// A lexically clean path with `/` separators: relative to the project root (`.` for the root, with
/// leading `..` for what lies outside), or absolute where the user wrote it so.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ProjectPath(Arc<str>);

/// The derived one copies each path twice, and a build decodes tens of thousands.
impl<'de> Deserialize<'de> for ProjectPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<ProjectPath, D::Error> {
        #[derive(Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
        Ok(ProjectPath(Text::deserialize(deserializer)?.0.into()))
    }
}

impl ProjectPath {
    pub fn root() -> ProjectPath {
        ProjectPath(".".into())
    }

    /// Cleans as the engines do: `..` removes the name before it, symlink or not.
    pub fn new(path: &str) -> ProjectPath {
        if path.split('/').all(is_name) {
            return ProjectPath(path.into());
        }
        let absolute = path.starts_with('/');
        let mut names: Vec<&str> = Vec::new();
        for name in path.split('/') {
            match name {
                "" | "." => {}
                ".." if names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
                ".." if absolute => {}
                _ => names.push(name),
            }
        }
        match (absolute, names.join("/")) {
            (true, joined) => ProjectPath(format!("/{joined}").into()),
            (false, joined) if joined.is_empty() => ProjectPath::root(),
            (false, joined) => ProjectPath(joined.into()),
        }
    }

    /// Names an absolute path: relative if it lies under `root`, else as it is.
    pub fn from_absolute(root: &Path, path: &Path) -> ProjectPath {
        let clean = ProjectPath::new(&path.to_string_lossy());
        match Path::new(clean.as_str()).strip_prefix(root) {
            Ok(inside) => ProjectPath::new(&inside.to_string_lossy()),
            Err(_) => clean,
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        &*self.0 == "."
    }

    pub fn is_absolute(&self) -> bool {
        self.0.starts_with('/')
    }

    pub fn is_outside(&self) -> bool {
        self.is_absolute() || &*self.0 == ".." || self.0.starts_with("../")
    }

    /// An absolute `path` replaces this one.
    pub fn join(&self, path: &str) -> ProjectPath {
        if self.is_root() || path.starts_with('/') {
            ProjectPath::new(path)
        } else if path.split('/').all(is_name) && &*self.0 != "/" {
            ProjectPath([&self.0, "/", path].concat().into())
        } else {
            ProjectPath::new(&[&self.0, "/", path].concat())
        }
    }

    pub fn parent(&self) -> ProjectPath {
        match self.0.rsplit_once('/') {
            Some((dir, name)) if !dir.is_empty() && is_name(name) => ProjectPath(dir.into()),
            _ => self.join(".."),
        }
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// The rest of this path if it is `dir` (then empty) or lies under it.
    pub fn under(&self, dir: &ProjectPath) -> Option<&str> {
        if self == dir {
            return Some("");
        }
        let rest = match dir.as_str() {
            "." => Some(self.as_str()).filter(|_| !self.is_absolute())?,
            "/" => self.0.strip_prefix('/')?,
            dir => self.0.strip_prefix(dir)?.strip_prefix('/')?,
        };
        Some(rest).filter(|rest| *rest != ".." && !rest.starts_with("../"))
    }

    /// How this path is written from inside `dir`; `.` for `dir` itself.
    pub fn relative_to(&self, dir: &ProjectPath, root: &Path) -> String {
        let relative =
            pathdiff::diff_paths(self.absolute(root), dir.absolute(root)).unwrap_or_default();
        ProjectPath::new(&relative.to_string_lossy()).to_string()
    }

    pub fn absolute(&self, root: &Path) -> PathBuf {
        match self.as_str() {
            "." => root.to_owned(),
            path if self.is_outside() => ProjectPath::new(&root.join(path).to_string_lossy())
                .as_str()
                .into(),
            path => {
                let mut absolute = PathBuf::with_capacity(root.as_os_str().len() + 1 + path.len());
                absolute.extend([root, Path::new(path)]);
                absolute
            }
        }
    }
}

/// Whether cleaning keeps this part of a path as it is.
fn is_name(part: &str) -> bool {
    !matches!(part, "" | "." | "..")
}

impl Borrow<str> for ProjectPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ProjectPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for ProjectPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_cleaned_lexically() {
        for (given, clean) in [
            ("a/./b//", "a/b"),
            ("a/../..", ".."),
            ("", "."),
            ("/../a", "/a"),
            ("../../a", "../../a"),
        ] {
            assert_eq!(ProjectPath::new(given).as_str(), clean);
        }
    }

    #[test]
    fn parents_and_joins_are_clean() {
        for (path, parent) in [
            ("a/b", "a"),
            ("a", "."),
            (".", ".."),
            ("../a", ".."),
            ("../..", "../../.."),
            ("/a", "/"),
            ("/", "/"),
        ] {
            let path = ProjectPath::new(path);
            assert_eq!(path.parent().as_str(), parent);
            assert_eq!(
                path.join("x/y"),
                ProjectPath::new(&format!("{path}/./x//y"))
            );
        }
    }

    #[test]
    fn under_respects_name_boundaries_and_the_root() {
        let path = ProjectPath::new;
        assert_eq!(path("a/b").under(&path("a")), Some("b"));
        assert_eq!(path("ab").under(&path("a")), None);
        assert_eq!(path("a").under(&path(".")), Some("a"));
        assert_eq!(path("../a").under(&path(".")), None);
        assert_eq!(path("../../a").under(&path("..")), None);
    }

    #[test]
    fn relative_paths_climb_out_of_the_project() {
        let root = Path::new("/home/repo");
        assert_eq!(
            ProjectPath::new("../x").relative_to(&ProjectPath::new("a/b"), root),
            "../../../x"
        );
        assert_eq!(
            ProjectPath::root().relative_to(&ProjectPath::root(), root),
            "."
        );
    }
}
