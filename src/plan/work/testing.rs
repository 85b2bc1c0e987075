//! Runs a unit's tests in a mirror of their own, without its backend, and remembers a pass.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::prepared::Prepared;
use super::test_files::test_files;
use crate::base::{Diagnostic, Result, inherited_variables};
use crate::engine::{Engine, Resolved};
use crate::files::Key;
use crate::plan::stop::Stop;
use crate::plan::values::analyzed::Analyzed;

const VERSION: u32 = 2;

/// Where OpenTofu notes the resources that a test could not destroy.
const LEFT_BEHIND: &str = "errored_test.tfstate";

#[derive(Serialize, Deserialize)]
struct Pass {
    at: SystemTime,
    summary: String,
}

/// `None` where tfgraph cannot tell all that the tests read.
pub struct TestKey(Option<Key>);

impl TestKey {
    pub fn of(analyzed: &Analyzed, engine: &Engine, versions: &Resolved) -> Result<TestKey> {
        let summary = analyzed.summary();
        if summary.health.partial || !summary.upstream.remotes.is_empty() {
            return Ok(TestKey(None));
        }
        let files = test_files(analyzed.graph(), analyzed.unit.spec, analyzed.files())?;
        let files = Vec::from_iter(
            files
                .iter()
                .map(|(path, source)| (path, analyzed.files().probe(source))),
        );
        // A test file may declare variables that the code does not.
        let own = inherited_variables();
        let mut variables =
            Vec::from_iter(own.filter(|(name, _)| {
                name.starts_with("TF_VAR_") || name.starts_with("TF_CLI_ARGS")
            }));
        variables.sort();
        if variables
            .iter()
            .any(|(name, value)| name == "TF_CLI_ARGS_test" && value.contains("-var-file"))
        {
            return Ok(TestKey(None));
        }
        let floating = summary.install.floats.then_some(versions);
        let inputs = (
            analyzed.unit.id(),
            summary.inputs.digest,
            files,
            variables,
            floating,
            engine.flavor,
            &engine.version,
        );
        Ok(TestKey(Some(analyzed.graph().hash().key("tests", &inputs))))
    }

    /// What the engine said of it. A pass grows old as a plan does, since a test may ask the cloud.
    pub fn earlier_pass(&self, analyzed: &Analyzed) -> Option<String> {
        let max_age = analyzed.unit.spec.settings.max_age();
        let is_young =
            |pass: &Pass| pass.at.elapsed().unwrap_or_else(|ahead| ahead.duration()) < max_age;
        Some(
            analyzed
                .graph()
                .cache()
                .get_if(self.0.as_ref()?, VERSION, is_young)?
                .summary,
        )
    }
}

impl Prepared<'_> {
    /// Gives the engine's count of the tests.
    pub fn run_tests(&self, key: &TestKey) -> Result<String, Stop> {
        let left_behind = self.dir.place.dir.join(LEFT_BEHIND);
        let advice = || {
            Diagnostic::new(format!(
                "a test has left resources behind, which {} lists",
                left_behind.display()
            ))
            .hint("destroy them, and then remove that file")
        };
        if left_behind.exists() {
            return Err(advice().into());
        }
        let ran = self.around("test", || Ok(self.dir.test()?), |_, error| error.into());
        if let Some(key) = key
            .0
            .as_ref()
            .filter(|_| ran.is_err() && key.earlier_pass(self).is_some())
        {
            let expired = Pass {
                at: SystemTime::UNIX_EPOCH,
                summary: String::new(),
            };
            self.graph().cache().put(key, VERSION, &expired);
        }
        let summary = match ran {
            Err(Stop::Failed(mut failure)) if left_behind.exists() => {
                failure.errors.push(advice());
                return Err(failure.into());
            }
            Ok(_) if left_behind.exists() => return Err(advice().into()),
            ran => ran?,
        };
        let is_untouched = |source| self.files().untouched(source);
        let files = test_files(self.graph(), self.unit.spec, self.files())?;
        if let Some(key) = &key.0
            && self.is_current()
            && files.values().all(is_untouched)
        {
            let pass = Pass {
                at: SystemTime::now(),
                summary: summary.clone(),
            };
            self.graph().cache().put(key, VERSION, &pass);
        }
        Ok(summary)
    }
}
