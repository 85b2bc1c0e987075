//! The engine's `fmt`, for texts that have any name.

use std::fs;

use super::call::Call;
use super::{EngineDir, Failure};
use crate::base::{Context, Diagnostic};

/// A text as the engine would have it, or why it does not parse.
pub type Formatted = Result<Vec<u8>, Vec<Diagnostic>>;

impl EngineDir<'_> {
    /// Its directory must be empty. The places in the errors have only their lines right.
    pub fn format(&self, texts: &[&[u8]]) -> Result<Vec<Formatted>, Failure> {
        let names = Vec::from_iter((0..texts.len()).map(|at| format!("{at}.tf")));
        for (name, text) in names.iter().zip(texts) {
            fs::write(self.dir.join(name), text).context(|| "cannot write a file for `fmt`")?;
        }
        let mut errors = vec![Vec::new(); texts.len()];
        // Only the first errors are read, so the files that have those are put aside for the next call.
        loop {
            let mut command = self.command(&["fmt", "-no-color", "-list=false"]);
            command
                .env_remove("TF_CLI_ARGS")
                .env_remove("TF_CLI_ARGS_fmt");
            let Err(failure) = self.run(command, Call::Query, |_, _| Ok(())) else {
                break;
            };
            let position = |error: &Diagnostic| {
                names.iter().position(|name| {
                    error
                        .place
                        .as_ref()
                        .is_some_and(|it| it.file.name() == name)
                })
            };
            if failure.errors.iter().all(|error| position(error).is_none()) {
                return Err(failure);
            }
            for error in failure.errors {
                if let Some(at) = position(&error) {
                    fs::write(self.dir.join(&names[at]), "")
                        .context(|| "cannot write a file for `fmt`")?;
                    errors[at].push(error);
                }
            }
        }
        let result = |(name, errors): (&String, Vec<Diagnostic>)| match errors.is_empty() {
            true => fs::read(self.dir.join(name))
                .map(Ok)
                .context(|| "cannot read what `fmt` wrote"),
            false => Ok(Err(errors)),
        };
        Ok(names
            .iter()
            .zip(errors)
            .map(result)
            .collect::<Result<_, _>>()?)
    }
}
