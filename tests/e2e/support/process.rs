//! Processes that a test starts. None outlives it.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::NamedTempFile;

const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A loopback port that stays free: it is below those that the system hands out, and claimed
/// against other tests.
pub fn free_port() -> u16 {
    static CLAIMS: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let dir = std::env::temp_dir().join(format!(
        "tfgraph-test-ports-{}",
        rustix::process::getuid().as_raw()
    ));
    fs::create_dir_all(&dir).unwrap();
    let claim = |port: u16| {
        let claim = File::create(dir.join(port.to_string())).unwrap();
        (claim.try_lock().is_ok() && TcpListener::bind(("127.0.0.1", port)).is_ok())
            .then_some((port, claim))
    };
    let (port, claim) = (21_000..30_000).find_map(claim).expect("a port is free");
    CLAIMS.lock().unwrap().push(claim);
    port
}

#[derive(Debug)]
pub struct Finished {
    /// 128 plus the number, if a signal ended it.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Stdout, then stderr.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exited(self, status: i32) -> Finished {
        assert_eq!(
            self.status,
            status,
            "wrong exit status after:\n{}",
            self.text()
        );
        self
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Finished {
        assert!(
            self.text().contains(words),
            "{words:?} is not in:\n{}",
            self.text()
        );
        self
    }

    #[track_caller]
    pub fn never_says(&self, words: &str) -> &Finished {
        assert!(
            !self.text().contains(words),
            "{words:?} is in:\n{}",
            self.text()
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}", self.text()))
    }
}

/// A process in a group of its own, whose output can be read while it runs.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    /// Asks it to end when the test does.
    farewell: Signal,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::piped())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        let child = command
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Running {
            child,
            stdout,
            stderr,
            farewell: Signal::TERM,
        }
    }

    pub(super) fn ended_by(mut self, farewell: Signal) -> Running {
        self.farewell = farewell;
        self
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// The time that it has spent on a processor, in the kernel's ticks.
    pub fn cpu_ticks(&self) -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id())).unwrap();
        let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
        fields
            .skip(11)
            .take(2)
            .map(|it| it.parse::<u64>().unwrap())
            .sum()
    }

    pub fn type_in(&mut self, text: &str) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(text.as_bytes())
            .unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Fails at once if the process ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&Running) -> bool) {
        wait_until(what, || {
            let (alive, holds) = (self.is_running(), holds(self));
            assert!(
                alive || holds,
                "it ended before {what}:\n{}{}",
                self.stdout(),
                self.stderr()
            );
            holds
        });
    }

    #[track_caller]
    pub fn wait_for(&mut self, words: &str) {
        self.wait_until(&format!("it said {words:?}"), |it| {
            it.stdout().contains(words) || it.stderr().contains(words)
        });
    }

    /// Line `number` of stdout, from 1, as JSON.
    #[track_caller]
    pub fn json_line(&mut self, number: usize) -> Value {
        self.wait_until(&format!("it printed line {number}"), |it| {
            it.stdout().matches('\n').count() >= number
        });
        serde_json::from_str(self.stdout().lines().nth(number - 1).unwrap()).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// As a terminal does.
    pub fn signal_group(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes its stdin and waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        self.child.stdin.take();
        wait_until("the process ended", || !self.is_running());
        let ended = self.child.wait().unwrap();
        let status = ended
            .code()
            .unwrap_or_else(|| 128 + ended.signal().unwrap());
        let finished = Finished {
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        };
        finished.never_says("panicked at");
        finished
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        for signal in [self.farewell, Signal::KILL] {
            let asked = Instant::now();
            if self.is_running() {
                let _ = kill_process_group(Pid::from_child(&self.child), signal);
            }
            while self.is_running() && asked.elapsed() < Duration::from_secs(5) {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }
}
