//! The one place where a program is started, and its entry in the log.

use std::io;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Instant;

use super::nesting::prepare_child;

/// The subcommands of the engines and of git. Any other argument may be a secret, and is not logged.
const SUBCOMMANDS: &str = "apply cat-file clone console destroy diff fetch fmt force-unlock get \
    graph import init log ls-files merge-base output plan providers push refresh rev-list \
    rev-parse show state taint test untaint update-ref validate version workspace";

pub(super) struct Running {
    pub child: Child,
    pub started: Instant,
    title: String,
}

#[expect(clippy::disallowed_methods, reason = "all programs start here")]
pub(super) fn start(mut command: Command) -> io::Result<Running> {
    prepare_child(&mut command);
    let title = title(&command);
    let started = Instant::now();
    let child = command
        .spawn()
        .inspect_err(|error| tracing::debug!("cannot start `{title}`: {}", error.kind()))?;
    tracing::debug!(pid = child.id(), "started `{title}`");
    Ok(Running {
        child,
        started,
        title,
    })
}

impl Running {
    /// Waits for its end, and reaps it.
    pub fn wait(mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait()?;
        tracing::debug!(pid = self.child.id(), took = ?self.started.elapsed(), "`{}` ended ({status})", self.title);
        Ok(status)
    }
}

fn title(command: &Command) -> String {
    let name = Path::new(command.get_program())
        .file_name()
        .unwrap_or_default();
    let first = command.get_args().next().unwrap_or_default();
    match SUBCOMMANDS.split(' ').find(|known| first == *known) {
        Some(subcommand) => format!("{} {subcommand}", name.display()),
        None => name.display().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_subcommand_is_logged() {
        assert_eq!(
            title(Command::new("/bin/tofu").args(["plan", "-var=a=b"])),
            "tofu plan"
        );
        assert_eq!(title(Command::new("login").arg("hunter2")), "login");
    }
}
