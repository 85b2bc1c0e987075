//! The disk's answers, each asked once. It knows nothing of overlays.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use foldhash::fast::RandomState;

use super::disk::{Disk, Stat, not_a_file};
use super::map::Map;
use super::{Digest, Kind, Listing, Probe};
use crate::base::{Context, ProjectPath};

#[derive(Clone)]
struct Node {
    stat: Stat,
    probe: Option<Probe>,
    /// Most files are only probed, and a small node makes a fast map.
    content: Option<Box<Content>>,
}

#[derive(Clone, Default)]
struct Content {
    bytes: Option<(Arc<[u8]>, Digest)>,
    entries: Option<Listing>,
    /// The digest of `entries`.
    listing: Option<Digest>,
}

impl Node {
    fn entries(&self) -> Option<&Listing> {
        self.content.as_ref()?.entries.as_ref()
    }

    fn content_mut(&mut self) -> &mut Content {
        self.content.get_or_insert_default()
    }
}

pub(super) struct View {
    pub disk: Arc<Disk>,
    nodes: Map<ProjectPath, Node>,
}

impl View {
    pub fn new(disk: Arc<Disk>, capacity: usize) -> View {
        View {
            disk,
            nodes: Map::with_capacity_and_hasher(capacity, Default::default()),
        }
    }

    /// A copy without the answers that a change of these paths could alter.
    pub fn without(&self, changed: &[ProjectPath]) -> View {
        let above: HashSet<&str> = changed.iter().flat_map(lineage).collect();
        let changed: HashSet<&str> = changed.iter().map(ProjectPath::as_str).collect();
        let nodes: Vec<_> = self
            .nodes
            .iter()
            .map(|node| (node.key().clone(), node.value().clone()))
            .collect();
        let kept = View::new(self.disk.clone(), nodes.len());
        let mut is_stale_dir: HashMap<&str, bool, RandomState> = HashMap::default();
        for (path, node) in &nodes {
            let is_stale = |step| changed.contains(step) || self.is_link(step);
            let parent = lineage(path).nth(1).unwrap_or(".");
            let stale = path.is_outside()
                || node.stat.symlink
                || above.contains(path.as_str())
                || node.entries().is_some_and(|entries| {
                    entries
                        .as_ref()
                        .map_or(true, |it| it.iter().any(|entry| entry.symlink))
                })
                || *is_stale_dir
                    .entry(parent)
                    .or_insert_with(|| lineage(path).skip(1).any(is_stale));
            if !stale {
                kept.nodes.insert(path.clone(), node.clone());
            }
        }
        kept
    }

    pub fn knows(&self, path: &ProjectPath) -> bool {
        self.nodes.contains_key(path)
    }

    /// Each path that was asked about, with whether it is a symlink and whether it was listed.
    pub fn asked(&self) -> Vec<(ProjectPath, bool, bool)> {
        self.nodes
            .iter()
            .map(|node| {
                (
                    node.key().clone(),
                    node.stat.symlink,
                    node.entries().is_some(),
                )
            })
            .collect()
    }

    pub fn stat(&self, path: &ProjectPath) -> Stat {
        let known = self.nodes.get(path).map(|node| node.stat);
        known.unwrap_or_else(|| self.node(path, self.disk.stat(path)).stat)
    }

    pub fn is_link(&self, path: &str) -> bool {
        let known = self.nodes.get(path).map(|node| node.stat);
        known
            .unwrap_or_else(|| self.stat(&ProjectPath::new(path)))
            .symlink
    }

    fn node(&self, path: &ProjectPath, stat: Stat) -> impl std::ops::DerefMut<Target = Node> {
        self.nodes.entry(path.clone()).or_insert(Node {
            stat,
            probe: None,
            content: None,
        })
    }

    /// The answer so far, and the stat to find it with. No lock is held while the disk is asked.
    fn peek<T>(
        &self,
        path: &ProjectPath,
        answer: impl FnOnce(&Node) -> Option<T>,
    ) -> (Stat, Option<T>) {
        let known = self.nodes.get(path).map(|node| (node.stat, answer(&node)));
        known.unwrap_or_else(|| (self.disk.stat(path), None))
    }

    pub fn probe(&self, path: &ProjectPath) -> Probe {
        let (stat, known) = self.peek(path, |node| node.probe.clone());
        known.unwrap_or_else(|| {
            let probe = match stat.kind {
                Kind::File => self
                    .disk
                    .digest(path, stat.stamp)
                    .map_or(Probe::Unreadable, |digest| file(digest, stat)),
                Kind::Absent => Probe::Absent,
                Kind::Dir => Probe::Dir,
                Kind::Other => Probe::Special,
                Kind::Unreadable => Probe::Unreadable,
            };
            self.node(path, stat).probe.get_or_insert(probe).clone()
        })
    }

    pub fn read(&self, path: &ProjectPath) -> io::Result<(Arc<[u8]>, Digest)> {
        let (stat, known) = self.peek(path, |node| node.content.as_ref()?.bytes.clone());
        if let Some(known) = known {
            return Ok(known);
        }
        let read = if stat.kind == Kind::File {
            self.disk.read(path)
        } else {
            Err(not_a_file(stat.kind))
        };
        let mut node = self.node(path, stat);
        let (bytes, digest) = node.content_mut().bytes.get_or_insert(read?).clone();
        node.probe.get_or_insert(file(digest, stat));
        Ok((bytes, digest))
    }

    pub fn listing(&self, dir: &ProjectPath) -> Digest {
        let (stat, known) = self.peek(dir, |node| node.content.as_ref()?.listing);
        known.unwrap_or_else(|| {
            let digest = listing_digest(&self.list(dir));
            let mut node = self.node(dir, stat);
            *node.content_mut().listing.get_or_insert(digest)
        })
    }

    pub fn list(&self, dir: &ProjectPath) -> Listing {
        let (stat, known) = self.peek(dir, |node| node.entries().cloned());
        known.unwrap_or_else(|| {
            let entries = self.list_anew(dir, stat);
            let mut node = self.node(dir, stat);
            node.content_mut().entries.get_or_insert(entries).clone()
        })
    }

    fn list_anew(&self, dir: &ProjectPath, stat: Stat) -> Listing {
        let listed = match stat.kind {
            Kind::Dir => self.disk.list(dir, stat.stamp),
            Kind::Unreadable => Err(not_a_file(stat.kind)),
            Kind::Absent | Kind::File | Kind::Other => return Ok(Arc::default()),
        };
        let mut entries = match listed {
            // It has gone since the stat.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Arc::default(),
            listed => listed.context(|| format!("cannot read the directory {dir}"))?,
        };
        if entries.iter().any(|entry| entry.symlink) {
            let all = Arc::make_mut(&mut entries).iter_mut();
            for link in all.filter(|entry| entry.symlink) {
                link.kind = self.stat(&dir.join(&link.name)).kind;
            }
        }
        Ok(entries)
    }

    pub fn link(&self, path: &ProjectPath) -> Option<String> {
        let target = self
            .stat(path)
            .symlink
            .then(|| std::fs::read_link(path.absolute(&self.disk.root)))?;
        Some(target.ok()?.to_string_lossy().into_owned())
    }
}

fn file(digest: Digest, stat: Stat) -> Probe {
    Probe::File {
        digest,
        executable: stat.stamp.is_executable(),
    }
}

/// A path inside the project, then each directory above it up to the root.
pub(super) fn lineage(path: &ProjectPath) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path.as_str()), |path| Some(path.rsplit_once('/')?.0)).chain(["."])
}

/// Stands for the listing of any directory that cannot be read.
pub(super) const UNLISTED: Digest = Digest([0; 32]);

pub(super) fn listing_digest(listing: &Listing) -> Digest {
    match listing {
        Ok(entries) => Digest::of_value(&**entries),
        Err(_) => UNLISTED,
    }
}
