//! A unit's summary, which is made anew only if its spec or something that it read has changed.

use std::sync::Arc;
use std::time::Instant;

use crate::analysis::loaded::LoadedProject;
use crate::analysis::summary::{Summary, Unknowns, Upstream};
use crate::files::{Digest, Files, Trace, Traced};
use crate::graph::NodeId;
use crate::lang::Flavor;

impl LoadedProject<'_> {
    /// With all that it reads of other units unknown.
    pub fn summary(&self, node: NodeId, files: &Files, flavor: Flavor) -> Arc<Traced<Summary>> {
        let unit = &self.project.units[node];
        let key = self.key_of(unit, flavor);
        if let Some(known) = self.recall(unit.id.as_str(), key, files) {
            return known;
        }
        let started = Instant::now();
        let (analysis, ()) = self.analyze(node, files, flavor, &Unknowns, |_| ());
        self.analysed_anew
            .lock()
            .insert(node, started..Instant::now());
        self.remember(unit.id.as_str(), key, &analysis.summary);
        analysis.summary
    }

    /// With other units' values. `sound` is a summary whose reads are known to hold in `files`.
    /// Values seldom change what a unit reads, so then no read is stored or checked a second time.
    pub fn bound_summary(
        &self,
        node: NodeId,
        files: &Files,
        flavor: Flavor,
        upstream: &dyn Upstream,
        sound: Option<&Summary>,
    ) -> Arc<Traced<Summary>> {
        let unit = &self.project.units[node];
        let name = format!("{}\0bound", unit.id);
        let reads = sound.map(|sound| sound.inputs.reads);
        let reports = sound.map(|sound| &sound.inputs.reports);
        let key = Digest::of_value(&(
            self.key_of(unit, flavor),
            reads,
            reports,
            upstream.decrypts(),
        ));
        if let Some(known) = self.recall(&name, key, files) {
            let uses = &known.value.upstream.uses;
            if uses
                .iter()
                .all(|used| used.holds(upstream, &self.analyzer.hash))
            {
                return known;
            }
        }
        let (analysis, ()) = self.analyze(node, files, flavor, upstream, |_| ());
        let mut summary = analysis.summary;
        if let Some(new) = Arc::get_mut(&mut summary)
            && Some(new.value.inputs.reads) == reads
        {
            new.trace = Trace::default();
        }
        self.remember(&name, key, &summary);
        summary
    }
}
