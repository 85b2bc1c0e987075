//! The life of a child process. It knows nothing of what the child prints.
//!
//! A child has its own session, so that the terminal's signals reach it only through us. It writes
//! to files, never to pipes, so that it survives our death. Its stdin is empty, and may be a lock
//! that it thereby keeps.

use std::fs::File;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crossbeam::channel::{RecvTimeoutError, bounded};
use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, getpgrp, kill_process, kill_process_group, setsid, waitid,
};

use super::Cancel;
use super::output::Capture;
use super::start::start;
use crate::files::Lock;

const TICK: Duration = Duration::from_millis(20);
/// How long a child that may be killed has to stop by itself.
const GRACE: Duration = Duration::from_secs(3);

pub struct Rules<'a> {
    pub cancel: &'a Cancel,
    pub lock: Option<&'a Lock>,
    pub timeout: Option<Duration>,
    /// It may be writing state, so it is never killed.
    pub precious: bool,
}

impl Rules<'_> {
    pub(super) fn stdin(&self) -> io::Result<Stdio> {
        Ok(match self.lock {
            Some(lock) => lock.share()?.into(),
            None => Stdio::null(),
        })
    }
}

pub struct Ended {
    pub status: ExitStatus,
    pub interrupted: bool,
    pub timed_out: bool,
}

/// Runs a command to its end, calling `tick` now and then, and stops it when the rules say so.
/// Only then is its process group ended: a tunnel that it has opened lives on, as it does by hand.
pub fn run(
    command: Command,
    output: &Capture,
    rules: &Rules,
    tick: impl FnMut(),
) -> io::Result<Ended> {
    run_with_stdin(command, rules.stdin()?, output, rules, tick)
}

pub(super) fn run_with_stdin(
    mut command: Command,
    stdin: Stdio,
    output: &Capture,
    rules: &Rules,
    mut tick: impl FnMut(),
) -> io::Result<Ended> {
    let (stdout, stderr) = output.writers()?;
    command.stdin(stdin).stdout(stdout).stderr(stderr);
    detach(&mut command);
    let running = start(command)?;

    let group = Pid::from_child(&running.child);
    let started = running.started;
    let mut sent = 0;
    let mut timed_out = false;
    let mut kill_timer = None;
    watch(&running.child, || {
        tick();
        timed_out |= sent == 0 && rules.timeout.is_some_and(|limit| started.elapsed() > limit);
        if sent < rules.cancel.interrupts().max(timed_out.into()) {
            sent += 1;
            let _ = kill_process_group(group, Signal::INT);
        }
        if !rules.precious
            && (timed_out || sent > 1)
            && kill_timer.get_or_insert_with(Instant::now).elapsed() > GRACE
        {
            let _ = kill_process_group(group, Signal::KILL);
        }
    });
    if rules.precious && sent > 0 {
        // A wrapper script may die of the signal while the engine behind it is still saving state.
        output.wait_for_writers()?;
    }
    if sent > 0 {
        // The child is not reaped yet, so its id cannot have gone to another group.
        let _ = kill_process_group(group, Signal::KILL);
    }
    let status = running.wait()?;
    if rules.precious && status.signal().is_some() {
        // Someone else has ended the wrapper.
        output.wait_for_writers()?;
    }
    tick();
    Ok(Ended {
        status,
        interrupted: sent > 0 && !timed_out,
        timed_out,
    })
}

/// Runs a command on our own stdio, and on our terminal if we are in its foreground.
pub fn run_attached(mut command: Command, cancel: &Cancel) -> io::Result<ExitStatus> {
    let foreground =
        File::open("/dev/tty").is_ok_and(|tty| rustix::termios::tcgetpgrp(tty) == Ok(getpgrp()));
    if !foreground {
        detach(&mut command);
    }
    let running = start(command)?;
    let pid = Pid::from_child(&running.child);
    let mut sent = 0;
    watch(&running.child, || {
        let due = cancel.interrupts();
        if foreground {
            // The terminal has delivered each Ctrl-C already.
            sent = sent.max(cancel.presses());
        }
        if sent < due {
            sent += 1;
            let _ = if foreground {
                kill_process(pid, Signal::INT)
            } else {
                kill_process_group(pid, Signal::INT)
            };
        }
    });
    running.wait()
}

pub(super) fn detach(command: &mut Command) {
    // SAFETY: `setsid` is one system call, which allocates nothing and takes no lock.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
}

/// Calls `tick` until the child has exited, and does not reap it.
fn watch(child: &Child, mut tick: impl FnMut()) {
    let pid = Pid::from_child(child);
    let (alive, exited) = bounded::<()>(0);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let _ = retry_on_intr(|| {
                waitid(
                    WaitId::Pid(pid),
                    WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
                )
            });
            drop(alive);
        });
        while exited.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            tick();
        }
    });
}
