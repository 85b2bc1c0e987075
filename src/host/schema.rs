//! A provider's answers about its schema. They stay protobuf's bytes, so that a field of a later protocol
//! passes through.

use std::collections::HashSet;
use std::io;

use http::HeaderMap;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use serde::{Deserialize, Serialize};

use super::grpc::{UNIMPLEMENTED, framed};
use super::provider::Provider;

/// The numbers of the fields that map a type's name to its schema: resources, data sources, ephemeral and
/// list resources. They are the same in both protocols.
const TYPES: [u32; 4] = [2, 3, 8, 9];
const DIAGNOSTICS: u32 = 4;
const CAPABILITIES: u32 = 6;
/// Among the capabilities.
const SCHEMA_IS_OPTIONAL: u32 = 2;
/// In the answer about identities.
const IDENTITIES: u32 = 1;
/// In an entry of a map.
const KEY: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Schema {
    pub protocol: u8,
    #[serde(with = "serde_bytes")]
    pub whole: Vec<u8>,
    /// `None` where the provider does not know that question.
    #[serde(with = "serde_bytes")]
    pub identities: Option<Vec<u8>>,
}

struct Field<'a> {
    number: u32,
    /// With its number and its length.
    bytes: &'a [u8],
    value: &'a [u8],
}

/// It ends at the first that is not valid.
fn fields(mut message: &[u8]) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || {
        let start = message;
        let (number, kind) = decode_key(&mut message).ok()?;
        let mut value = message;
        skip_field(kind, number, &mut message, DecodeContext::default()).ok()?;
        if kind == WireType::LengthDelimited {
            decode_varint(&mut value).ok()?;
        }
        Some(Field {
            number,
            bytes: &start[..start.len() - message.len()],
            value: &value[..value.len() - message.len()],
        })
    })
}

fn with_only(message: &[u8], maps: &[u32], types: &HashSet<String>) -> Vec<u8> {
    let is_wanted = |entry: &[u8]| {
        let name = fields(entry).find(|it| it.number == KEY);
        name.is_none_or(|name| types.contains(&*String::from_utf8_lossy(name.value)))
    };
    let kept =
        fields(message).filter(|field| !maps.contains(&field.number) || is_wanted(field.value));
    Vec::from_iter(kept.map(|field| field.bytes)).concat()
}

impl Schema {
    pub async fn of(provider: &Provider) -> io::Result<Schema> {
        let protocol = provider.protocol;
        let ask = async |method: &str| {
            provider
                .client
                .call(
                    &format!("/tfplugin{protocol}.Provider/{method}"),
                    HeaderMap::new(),
                    framed(&[]),
                )
                .await
        };
        let refused = || io::Error::other("it gave no schema");
        let whole = ask(if protocol == 5 {
            "GetSchema"
        } else {
            "GetProviderSchema"
        })
        .await?;
        let whole = whole
            .message()
            .filter(|it| fields(it).all(|field| field.number != DIAGNOSTICS))
            .ok_or_else(refused)?
            .to_vec();
        let identities = match ask("GetResourceIdentitySchemas").await? {
            answer if answer.status() == Some(UNIMPLEMENTED) => None,
            answer => Some(answer.message().ok_or_else(refused)?.to_vec()),
        };
        Ok(Schema {
            protocol,
            whole,
            identities,
        })
    }

    /// Whether the provider works without having been asked for it.
    pub fn is_optional(&self) -> bool {
        let capabilities = fields(&self.whole).filter(|it| it.number == CAPABILITIES);
        capabilities
            .flat_map(|it| fields(it.value))
            .any(|it| it.number == SCHEMA_IS_OPTIONAL && it.value == [1])
    }

    /// With all its functions, and only these types.
    pub fn reduced_to(&self, types: &HashSet<String>) -> Schema {
        Schema {
            protocol: self.protocol,
            whole: with_only(&self.whole, &TYPES, types),
            identities: self
                .identities
                .as_ref()
                .map(|it| with_only(it, &[IDENTITIES], types)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_schemas_of_other_types_are_dropped() {
        let entry = |field: u8, name: u8| vec![field << 3 | 2, 3, 0x0a, 1, name];
        let (capabilities, later_field) = (vec![6 << 3 | 2, 2, 2 << 3, 1], vec![15 << 3, 7]);
        let kept = [entry(2, b'a'), entry(7, b'f'), capabilities, later_field].concat();
        let schema = Schema {
            protocol: 6,
            whole: [entry(3, b'b'), kept.clone()].concat(),
            identities: Some(entry(1, b'b')),
        };
        let reduced = schema.reduced_to(&["a".to_owned()].into());
        assert!(reduced.is_optional());
        assert_eq!(
            (reduced.whole, reduced.identities),
            (kept, Some(Vec::new()))
        );
    }
}
