//! Servers that must not outlive tfgraph, with a private directory for their sockets.
//!
//! A shell is told their ids, and ends them when its input closes. That also happens if tfgraph is killed.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use super::child::detach;
use super::start::{Running, start};

const WATCH: &str =
    r#"while read -r id; do groups="$groups -$id"; done; kill -s KILL -- $groups; rm -rf "$0""#;

pub struct Brood {
    path: PathBuf,
    /// `None` once it has ended.
    alive: Mutex<Option<Alive>>,
}

struct Alive {
    servers: Vec<Running>,
    watchdog: Running,
    _dir: TempDir,
}

fn start_quietly(mut command: Command, stdin: Stdio, stdout: Stdio) -> io::Result<Running> {
    command.stdin(stdin).stdout(stdout).stderr(Stdio::null());
    detach(&mut command);
    start(command)
}

impl Brood {
    pub fn new() -> io::Result<Brood> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let dir = tempfile::Builder::new()
            .prefix("tfgraph-host-")
            .permissions(private)
            .tempdir()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCH]).arg(dir.path());
        let watchdog = start_quietly(shell, Stdio::piped(), Stdio::null())?;
        Ok(Brood {
            path: dir.path().to_owned(),
            alive: Mutex::new(Some(Alive {
                servers: Vec::new(),
                watchdog,
                _dir: dir,
            })),
        })
    }

    pub fn dir(&self) -> &Path {
        &self.path
    }

    pub fn start(&self, command: Command) -> io::Result<ChildStdout> {
        let mut alive = self.alive.lock();
        let alive = alive.as_mut().ok_or(io::ErrorKind::Interrupted)?;
        let mut server = start_quietly(command, Stdio::null(), Stdio::piped())?;
        let (id, stdout) = (server.child.id(), server.child.stdout.take());
        alive.servers.push(server);
        let told = alive
            .watchdog
            .child
            .stdin
            .as_mut()
            .ok_or(io::ErrorKind::BrokenPipe)?;
        told.write_all(format!("{id}\n").as_bytes())?;
        Ok(stdout.ok_or(io::ErrorKind::BrokenPipe)?)
    }

    pub fn end(&self) {
        let Some(Alive {
            mut servers,
            watchdog,
            _dir,
        }) = self.alive.lock().take()
        else {
            return;
        };
        // It goes before any of the ids that it knows can become another's.
        servers.insert(0, watchdog);
        for process in &servers {
            let _ = kill_process_group(Pid::from_child(&process.child), Signal::KILL);
        }
        for process in servers {
            let _ = process.wait();
        }
    }
}

impl Drop for Brood {
    fn drop(&mut self) {
        self.end();
    }
}
