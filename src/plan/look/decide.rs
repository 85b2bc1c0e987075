//! Whether a cached plan serves. It is a pure function: it reads no file, state or clock.

/// What a plan is wanted for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PlanUse {
    #[default]
    Show,
    /// One with changes is to be held to a report.
    Rehearse,
    Apply,
}

/// What is asked of a unit's plan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    pub purpose: PlanUse,
    pub refresh: bool,
    pub verify: bool,
    /// Its JSON must be kept, also if it has no changes.
    pub needs_json: bool,
}

/// What the cache has under a unit's key.
#[derive(Clone, Copy, Debug, Default)]
pub struct CachedPlan {
    pub is_expired: bool,
    pub has_changes: bool,
    pub lacks_text: bool,
    pub lacks_json: bool,
    /// It has yet to pass one of today's `after_plan` hooks.
    pub has_open_policies: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The cached plan is this run's.
    Reuse,
    /// It is, once it has passed its open policies.
    ReuseAfterPolicies,
    Plan(Cause),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The cache has no plan under its key.
    Dirty,
    FreshPlanWanted,
    Expired,
    TextLost,
    JsonWanted,
    PolicyNeedsJson,
    /// The fresh plan is to be compared with the cached one.
    Verify,
    /// A cached plan is never applied.
    ToBeApplied,
}

pub fn decide(demand: Demand, cached: Option<CachedPlan>) -> Decision {
    let Some(plan) = cached else {
        return Decision::Plan(Cause::Dirty);
    };
    let cause = if demand.refresh {
        Cause::FreshPlanWanted
    } else if plan.is_expired {
        Cause::Expired
    } else if demand.purpose != PlanUse::Show && plan.has_changes {
        Cause::ToBeApplied
    } else if demand.purpose == PlanUse::Apply {
        return Decision::Reuse;
    } else if plan.has_changes && plan.lacks_text {
        Cause::TextLost
    } else if demand.needs_json && (plan.lacks_json || plan.lacks_text) {
        Cause::JsonWanted
    } else if plan.has_open_policies && plan.lacks_json {
        Cause::PolicyNeedsJson
    } else if demand.verify {
        Cause::Verify
    } else if plan.has_open_policies {
        return Decision::ReuseAfterPolicies;
    } else {
        return Decision::Reuse;
    };
    Decision::Plan(cause)
}

#[cfg(test)]
mod tests {
    use super::Cause::*;
    use super::Decision::*;
    use super::PlanUse::*;
    use super::*;

    /// Each word sets one fact.
    fn decision(purpose: PlanUse, facts: &str) -> Decision {
        let has = |word: &str| facts.split(' ').any(|fact| fact == word);
        let demand = Demand {
            purpose,
            refresh: has("refresh"),
            verify: has("verify"),
            needs_json: has("json-wanted"),
        };
        let cached = CachedPlan {
            is_expired: has("old"),
            has_changes: has("changes"),
            lacks_text: has("no-text"),
            lacks_json: has("no-json"),
            has_open_policies: has("policy"),
        };
        decide(demand, (!has("missing")).then_some(cached))
    }

    #[test]
    fn a_cached_plan_is_reused_only_where_it_serves() {
        for (purpose, facts, expected) in [
            (Show, "", Reuse),
            (Show, "changes", Reuse),
            (Show, "no-json no-text", Reuse),
            (Show, "missing", Plan(Dirty)),
            (Show, "missing refresh verify", Plan(Dirty)),
            (Show, "refresh", Plan(FreshPlanWanted)),
            (Show, "old", Plan(Expired)),
            (Show, "old verify", Plan(Expired)),
            (Show, "verify", Plan(Verify)),
            (Show, "changes no-text", Plan(TextLost)),
            (Show, "json-wanted", Reuse),
            (Show, "json-wanted no-json", Plan(JsonWanted)),
            (Show, "policy", ReuseAfterPolicies),
            (Show, "policy no-json", Plan(PolicyNeedsJson)),
            (Rehearse, "", Reuse),
            (Rehearse, "changes", Plan(ToBeApplied)),
            (Apply, "", Reuse),
            (Apply, "policy no-json", Reuse),
            (Apply, "changes", Plan(ToBeApplied)),
            (Apply, "old", Plan(Expired)),
            (Apply, "refresh", Plan(FreshPlanWanted)),
            (Apply, "missing", Plan(Dirty)),
        ] {
            assert_eq!(
                decision(purpose, facts),
                expected,
                "{purpose:?} with {facts}"
            );
        }
    }
}
