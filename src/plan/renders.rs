//! A node's rendered files as they may be shown, and how they differ from its last build's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::narrator::Narrator;
use crate::analysis::{Content, Detail, Graph};
use crate::base::ProjectPath;
use crate::files::Key;
use crate::graph::NodeId;
use crate::secrets::Mask;
use crate::template::Rendered;

const VERSION: u32 = 1;

/// Masked, by the paths of the results.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Renders(pub BTreeMap<ProjectPath, String>);

impl Renders {
    pub fn of<'r>(
        files: impl IntoIterator<Item = (&'r ProjectPath, &'r Rendered)>,
        mask: &Mask,
    ) -> Renders {
        let whole = files.into_iter().filter(|(_, rendered)| !rendered.waiting);
        Renders(
            whole
                .map(|(path, rendered)| (path.clone(), rendered.shown(mask)))
                .collect(),
        )
    }

    pub fn of_unit(detail: &Detail, mask: &Mask) -> Renders {
        let rendered = detail
            .files
            .iter()
            .filter_map(|(path, content)| match content {
                Content::Rendered(rendered) => Some((path, &rendered.value)),
                Content::Copy(_) => None,
            });
        Renders::of(rendered, mask)
    }

    fn key(graph: &Graph, node: NodeId) -> Key {
        graph.hash().key("last renders", graph.id(node))
    }

    pub fn of_last_build(graph: &Graph, node: NodeId) -> Option<Renders> {
        graph.cache().get_local(&Renders::key(graph, node), VERSION)
    }

    /// Makes these the last build's.
    pub fn keep(&self, graph: &Graph, node: NodeId, mask: &Mask, narrator: &dyn Narrator) {
        let last = Renders::of_last_build(graph, node);
        if last.as_ref().map_or(self.0.is_empty(), |last| last == self) {
            return;
        }
        if let Some(last) = &last {
            narrator.rendered(graph.id(node), &|| self.diff_from(last, mask));
        }
        graph
            .cache()
            .put_local(&Renders::key(graph, node), VERSION, self);
    }

    /// A unified diff. `mask` hides what has become secret since the earlier ones.
    pub fn diff_from(&self, earlier: &Renders, mask: &Mask) -> String {
        let gone = earlier.0.keys().filter(|path| !self.0.contains_key(*path));
        let one = |path: &ProjectPath| {
            let text =
                |renders: &Renders| mask.text(renders.0.get(path).map_or("", String::as_str));
            let (before, now) = (text(earlier), text(self));
            let diff = similar::TextDiff::from_lines(&before, &now);
            diff.unified_diff()
                .header(path.as_str(), path.as_str())
                .to_string()
        };
        self.0.keys().chain(gone).map(one).collect()
    }
}
