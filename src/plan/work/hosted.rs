//! Which of a unit's calls get hosted providers, and what the host is told of the unit.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_bytes::ByteBuf;

use super::working_dir::WorkingDir;
use crate::analysis::Graph;
use crate::engine::{EngineDir, Failure, Hosting};
use crate::files::{Digest, Key};
use crate::host::SharedSchemas;
use crate::state::State;

const VERSION: u32 = 1;

struct InCache<'a>(&'a Graph<'a>);

impl SharedSchemas for InCache<'_> {
    fn get(&self, key: Digest) -> Option<Vec<u8>> {
        let found = self
            .0
            .cache()
            .get(&self.0.hash().key("schema", &key), VERSION);
        found.map(ByteBuf::into_vec)
    }

    fn put(&self, key: Digest, schema: Vec<u8>) {
        if self.0.cache().is_shared() {
            self.0.cache().put(
                &self.0.hash().key("schema", &key),
                VERSION,
                &ByteBuf::from(schema),
            );
        }
    }
}

fn way_key(graph: &Graph, id: &str) -> Key {
    graph.hash().key("hosting", id)
}

/// In words, whether the providers of the unit's last preview were hosted.
pub fn way_to_providers(graph: &Graph, id: &str) -> Option<String> {
    graph.cache().get_local(&way_key(graph, id), VERSION)
}

/// What one call needs of its providers.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Processes,
    Schemas,
}

impl WorkingDir<'_> {
    /// Each word of the code, since a type may stand in any block or address, and each type in the state.
    /// `None` where some of that is not known.
    pub(super) fn types_in_use(&self, state: Option<&State>) -> Option<HashSet<String>> {
        static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)[\w-]+").expect("valid"));
        static TYPE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?-u)"type":\s*"([\w-]+)""#).expect("valid"));
        let files = self
            .evaluation
            .providers
            .code
            .as_ref()?
            .iter()
            .flat_map(|module| &module.files);
        let in_code = files.flat_map(|file| WORD.find_iter(file.text().as_bytes()));
        let in_state = TYPE
            .captures_iter(state?.bytes())
            .filter_map(|found| found.get(1));
        Some(
            in_code
                .chain(in_state)
                .map(|word| String::from_utf8_lossy(word.as_bytes()).into_owned())
                .collect(),
        )
    }

    pub(super) fn with_providers<T>(
        &self,
        types: Option<&HashSet<String>>,
        need: Need,
        call: impl Fn(&EngineDir) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.call(|engine| {
            let (result, doubt) = match (self.pool.schemas, &self.against_hosting) {
                (Some(schemas), None) => {
                    let configurations = (need == Need::Processes)
                        .then_some(&self.evaluation.providers.configurations);
                    let (result, doubt) = engine.hosted(
                        &Hosting {
                            schemas,
                            shared: &InCache(self.graph),
                            types,
                            configurations,
                        },
                        &call,
                    );
                    (result, doubt.map(|it| it.to_string()))
                }
                (_, reason) => (
                    call(engine),
                    Some(
                        reason
                            .unwrap_or("`--verify` takes the plain way")
                            .to_owned(),
                    ),
                ),
            };
            if need == Need::Processes || doubt.is_some() {
                self.note_way(doubt);
            }
            result
        })
    }

    fn note_way(&self, doubt: Option<String>) {
        let way = match doubt {
            Some(doubt) => format!("the providers of its last plan were not hosted: {doubt}"),
            None => "the providers of its last plan were hosted".to_owned(),
        };
        tracing::debug!("{}: {way}", self.unit.id());
        if way_to_providers(self.graph, self.unit.id()).as_ref() != Some(&way)
            && !self.init_spec.providers.is_empty()
        {
            self.graph
                .cache()
                .put_local(&way_key(self.graph, self.unit.id()), VERSION, &way);
        }
    }
}
