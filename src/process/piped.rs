//! Programs that print secrets, such as `sops` and the clouds' credential helpers. What they print
//! comes through pipes and stays in memory. They keep our terminal, on which they may ask for a
//! passphrase.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::nesting::WITHHELD;
use super::start::{Running, start};

/// How soon the end of a program is noticed that has left its pipes to another.
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 5_000_000,
};

/// Runs a command to its end, and kills it after `timeout`. It does not wait for a process that
/// the command leaves running.
pub fn run_piped(mut command: Command, timeout: Option<Duration>) -> io::Result<Output> {
    // A login passes on the whole environment as the command's own.
    for name in WITHHELD {
        command.env_remove(name);
    }
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut running = start(command)?;
    let printed = read_until_exit(&mut running, timeout);
    if printed.is_err() {
        let _ = running.child.kill();
    }
    let status = running.wait()?;
    let [stdout, stderr] = printed?;
    Ok(Output {
        status,
        stdout,
        stderr,
    })
}

fn read_until_exit(running: &mut Running, timeout: Option<Duration>) -> io::Result<[Vec<u8>; 2]> {
    let mut pipes = take_pipes(&mut running.child)?;
    loop {
        let has_ended = running.child.try_wait()?.is_some();
        pipes.iter_mut().try_for_each(Pipe::drain)?;
        if has_ended {
            return Ok(pipes.map(|pipe| pipe.bytes));
        }
        if timeout.is_some_and(|limit| running.started.elapsed() > limit) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let open = pipes.iter().filter(|pipe| pipe.is_open);
        let mut awaited = Vec::from_iter(open.map(|pipe| PollFd::new(&pipe.end, PollFlags::IN)));
        // A signal only shortens the pause.
        let _ = poll(&mut awaited, Some(&TICK));
    }
}

fn take_pipes(child: &mut Child) -> io::Result<[Pipe; 2]> {
    let stdout = child.stdout.take().expect("it was piped");
    let stderr = child.stderr.take().expect("it was piped");
    Ok([Pipe::new(stdout.into())?, Pipe::new(stderr.into())?])
}

struct Pipe {
    end: File,
    bytes: Vec<u8>,
    is_open: bool,
}

impl Pipe {
    fn new(end: OwnedFd) -> io::Result<Pipe> {
        rustix::io::ioctl_fionbio(&end, true)?;
        Ok(Pipe {
            end: end.into(),
            bytes: Vec::new(),
            is_open: true,
        })
    }

    /// Takes all that has been written so far.
    fn drain(&mut self) -> io::Result<()> {
        match self.end.read_to_end(&mut self.bytes) {
            Ok(_) => self.is_open = false,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        command
    }

    #[test]
    fn a_helper_never_gets_the_cache_key() {
        let mut command =
            shell("printf %s ${TFGRAPH_CACHE_KEY-none}; head -c 300000 /dev/zero >&2");
        command.env("TFGRAPH_CACHE_KEY", "secret");
        let output = run_piped(command, None).unwrap();
        assert_eq!(
            (&output.stdout[..], output.stderr.len()),
            (&b"none"[..], 300_000)
        );
    }

    #[test]
    fn only_the_helper_itself_is_waited_for() {
        assert!(run_piped(shell("sleep 5 &"), Some(Duration::from_secs(4))).is_ok());
        let late = run_piped(shell("exec sleep 5"), Some(Duration::from_millis(50)));
        assert_eq!(late.unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
