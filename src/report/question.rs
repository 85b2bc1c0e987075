//! Asks a person for consent.

use std::io::stdin;
use std::time::Duration;

use rustix::termios::{QueueSelector, tcflush};

use super::err;
use crate::process::Cancel;

/// Only `yes` agrees, as with the engines. An interrupt declines.
pub fn confirm(question: &str, cancel: &Cancel) -> bool {
    // What was typed before the question is no answer to it.
    let _ = tcflush(stdin(), QueueSelector::IFlush);
    err(&format!("\n{question} Only `yes` agrees: "));
    let (send, answer) = crossbeam::channel::bounded(1);
    std::thread::spawn(move || send.send(stdin().lines().next().and_then(Result::ok)));
    loop {
        match answer.recv_timeout(Duration::from_millis(50)) {
            Ok(line) => {
                return line.is_some_and(|line| line.trim() == "yes") && !cancel.is_requested();
            }
            Err(error) if error.is_disconnected() || cancel.is_requested() => return false,
            Err(_) => {}
        }
    }
}
