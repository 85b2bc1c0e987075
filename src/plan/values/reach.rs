//! How much a run may read to give a unit its values.

#[derive(Clone, Copy)]
pub struct Reach {
    /// It reads states that are no local files.
    pub remote_states: bool,
    pub decrypts: bool,
    /// It reads every upstream that a plan's key needs, and not only those whose values are used.
    pub for_keys: bool,
    /// An output that a state lacks may never have been applied, so it is unknown and not null.
    pub doubts_absent_outputs: bool,
}
