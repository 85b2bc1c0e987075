//! What only the whole graph shows to be wrong with a node.

use crate::base::Diagnostic;
use crate::lang::Finding;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    Cycle,
    /// An entry of `after` names no unit, so an edge is missing.
    UnknownAfter,
    MissingOutput,
    SharedState,
    /// Discovery took it for a stack, and another unit turns out to call it.
    IsAModule,
}

#[derive(Clone)]
pub struct Fault {
    pub kind: FaultKind,
    pub diagnostic: Diagnostic,
}

impl Fault {
    pub fn new(kind: FaultKind, diagnostic: Diagnostic) -> Fault {
        Fault { kind, diagnostic }
    }

    /// Under the name of its rule in `check`.
    pub fn to_finding(&self) -> Finding {
        let rule = match self.kind {
            FaultKind::Cycle => "cycle",
            FaultKind::UnknownAfter | FaultKind::IsAModule => "invalid",
            FaultKind::MissingOutput => "missing_output",
            FaultKind::SharedState => "shared_state",
        };
        Finding::new(rule, self.diagnostic.clone())
    }
}
