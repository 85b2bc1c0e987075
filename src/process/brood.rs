//! Servers that must not outlive tfgraph, with a private directory for their sockets.
//!
//! A shell is told their ids, and ends them when its input closes. That also happens if tfgraph is killed.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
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

/// The child writes its id before it becomes the server. Until then it holds the pipe open, so
/// there is no moment at which tfgraph could die and leave a server that the shell does not know.
fn tell_own_id(command: &mut Command, mut pipe: File) {
    let tell = move || {
        let mut line = io::Cursor::new([0; 16]);
        writeln!(line, "{}", std::process::id())?;
        pipe.write_all(&line.get_ref()[..line.position() as usize])
    };
    // SAFETY: it formats a number on the stack and makes two system calls. It allocates nothing and takes no lock.
    unsafe { command.pre_exec(tell) };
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

    pub fn start(&self, mut command: Command) -> io::Result<ChildStdout> {
        let mut alive = self.alive.lock();
        let alive = alive.as_mut().ok_or(io::ErrorKind::Interrupted)?;
        let watchdog = alive
            .watchdog
            .child
            .stdin
            .as_ref()
            .ok_or(io::ErrorKind::BrokenPipe)?;
        tell_own_id(&mut command, watchdog.as_fd().try_clone_to_owned()?.into());
        let mut server = start_quietly(command, Stdio::null(), Stdio::piped())?;
        let stdout = server.child.stdout.take();
        alive.servers.push(server);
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
