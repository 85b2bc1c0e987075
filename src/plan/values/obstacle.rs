//! What keeps a unit from a step. It is a pure function of the unit's analysis.

/// How far a unit must be able to go. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    /// Its state can be found. That is all that a destroy needs of a unit which has nothing, and
    /// whose upstreams may be gone already.
    State,
    /// Its files can be written.
    Code,
    /// Nothing is known that would fail its plan.
    Check,
    /// It has every value, if only as planned.
    Preview,
    /// Every value is an applied one.
    Apply,
}

/// What a unit's analysis says of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Condition {
    /// Its state's address is known, and its own code has no error.
    pub has_sound_address: bool,
    pub needs_workspace: bool,
    /// It cannot be prepared at all.
    pub has_errors: bool,
    /// A template or its `inputs` need a value that is not known yet.
    pub is_waiting: bool,
    /// Its plan is sure to fail.
    pub has_findings: bool,
    /// It uses a value that is neither applied nor planned in this run.
    pub lacks_a_value: bool,
    /// It rests on a value that is only planned.
    pub is_speculative: bool,
}

/// Why a unit gets no plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Skip,
    RefuseForErrors,
    RefuseForFindings,
    Defer(&'static str),
}

pub fn obstacle(needed: Readiness, unit: Condition) -> Option<Obstacle> {
    if needed == Readiness::State && unit.has_sound_address {
        None
    } else if unit.has_errors {
        Some(Obstacle::RefuseForErrors)
    } else if unit.needs_workspace {
        Some(Obstacle::Skip)
    } else if unit.is_waiting {
        Some(Obstacle::Defer(
            "a template or `inputs` cannot do without it",
        ))
    } else if unit.has_findings && needed >= Readiness::Check {
        Some(Obstacle::RefuseForFindings)
    } else if unit.lacks_a_value && needed >= Readiness::Preview {
        Some(Obstacle::Defer(
            "it was never applied, and is not planned in this run",
        ))
    } else if unit.is_speculative && needed == Readiness::Apply {
        Some(Obstacle::Defer("it is only planned"))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::Readiness::*;
    use super::*;

    #[test]
    fn the_gravest_obstacle_stops_a_unit() {
        let template = Obstacle::Defer("a template or `inputs` cannot do without it");
        let never = Obstacle::Defer("it was never applied, and is not planned in this run");
        for (needed, facts, expected) in [
            (Preview, "", None),
            (Preview, "workspace", Some(Obstacle::Skip)),
            (Preview, "workspace errors", Some(Obstacle::RefuseForErrors)),
            (Preview, "waiting findings", Some(template)),
            (Preview, "findings lacks", Some(Obstacle::RefuseForFindings)),
            (Preview, "lacks", Some(never)),
            (Preview, "speculative", None),
            (
                Apply,
                "speculative",
                Some(Obstacle::Defer("it is only planned")),
            ),
            (Apply, "lacks address", Some(never)),
            (Check, "lacks", None),
            (Check, "findings", Some(Obstacle::RefuseForFindings)),
            (Code, "findings lacks speculative", None),
            (State, "address errors waiting", None),
            (State, "errors", Some(Obstacle::RefuseForErrors)),
        ] {
            let has = |word: &str| facts.split(' ').any(|fact| fact == word);
            let condition = Condition {
                has_sound_address: has("address"),
                needs_workspace: has("workspace"),
                has_errors: has("errors"),
                is_waiting: has("waiting"),
                has_findings: has("findings"),
                lacks_a_value: has("lacks"),
                is_speculative: has("speculative"),
            };
            assert_eq!(
                obstacle(needed, condition),
                expected,
                "{needed:?} with {facts}"
            );
        }
    }
}
