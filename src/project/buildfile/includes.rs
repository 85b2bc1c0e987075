//! The Buildfile, and the files that it includes.

use std::collections::HashSet;

use super::scope::Names;
use super::shape::{Buildfiles, attribute};
use crate::base::{Diagnostic, ProjectPath, Result};
use crate::files::{Kind, Tree, glob};
use crate::lang::Parser;
use crate::project::landmarks::BUILDFILE;
use crate::project::spec::Locals;

impl Buildfiles {
    pub fn read(tree: &dyn Tree, parser: &Parser) -> Result<Buildfiles> {
        let mut buildfiles = Buildfiles::default();
        buildfiles.add_all(tree, parser)?;
        Ok(buildfiles)
    }

    /// Those before the first that is missing or broken.
    pub fn read_as_far_as_possible(tree: &dyn Tree, parser: &Parser) -> Buildfiles {
        let mut buildfiles = Buildfiles::default();
        let _ = buildfiles.add_all(tree, parser);
        buildfiles
    }

    fn add_all(&mut self, tree: &dyn Tree, parser: &Parser) -> Result<()> {
        let main = ProjectPath::new(BUILDFILE);
        if tree.kind(&main) == Kind::Absent {
            return Ok(());
        }
        self.add(parser.file(tree, &main)?)?;
        let Some(include) = self
            .single("project")?
            .and_then(|block| attribute(block, "include"))
            .cloned()
        else {
            return Ok(());
        };
        let mut seen = HashSet::from([main]);
        for pattern in Names::new(tree, &Locals::default()).texts(&include)? {
            let found = glob(tree, &ProjectPath::root(), &pattern)
                .map_err(|error| error.at(include.place()))?;
            if found.is_empty() && !pattern.contains('*') {
                return Err(Diagnostic::new(format!(
                    "the included file `{pattern}` does not exist"
                ))
                .at(include.place()));
            }
            for path in found
                .iter()
                .map(|path| ProjectPath::new(path))
                .filter(|path| seen.insert(path.clone()))
            {
                self.add(parser.file(tree, &path)?)?;
            }
        }
        Ok(())
    }
}
