//! How much a cache holds.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub entries: u64,
    pub bytes: u64,
}

impl FromIterator<u64> for Usage {
    fn from_iter<I: IntoIterator<Item = u64>>(sizes: I) -> Usage {
        let add = |usage: Usage, size| Usage {
            entries: usage.entries + 1,
            bytes: usage.bytes + size,
        };
        sizes.into_iter().fold(Usage::default(), add)
    }
}
