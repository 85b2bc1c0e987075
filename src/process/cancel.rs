//! A request to stop, from a signal or from the program itself.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::base::{Context, Result};

static SIGNALLED: OnceLock<Result<Cancel>> = OnceLock::new();

#[derive(Clone, Default)]
pub struct Cancel(Arc<Shared>);

#[derive(Default)]
struct Shared {
    requested: AtomicBool,
    presses: AtomicUsize,
    parent: Option<Cancel>,
}

impl Cancel {
    /// From now on INT, TERM and HUP no longer end this process, but make this request.
    pub fn on_signals() -> Result<Cancel> {
        let listen = || {
            let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
            let cancel = Cancel::default();
            let heard = cancel.clone();
            std::thread::Builder::new().spawn(move || {
                for signal in signals.forever() {
                    heard
                        .0
                        .presses
                        .fetch_add(usize::from(signal == SIGINT), SeqCst);
                    heard.request();
                }
            })?;
            std::io::Result::Ok(cancel)
        };
        SIGNALLED
            .get_or_init(|| listen().context(|| "cannot listen for signals"))
            .clone()
    }

    /// The request that signals make, if anyone listens for them.
    pub fn signalled() -> Cancel {
        SIGNALLED
            .get()
            .and_then(|cancel| cancel.clone().ok())
            .unwrap_or_default()
    }

    /// Requested whenever this one is, but not the other way round.
    pub fn child(&self) -> Cancel {
        Cancel(Arc::new(Shared {
            parent: Some(self.clone()),
            ..Shared::default()
        }))
    }

    pub fn request(&self) {
        self.0.requested.store(true, SeqCst);
    }

    pub fn is_requested(&self) -> bool {
        self.0.requested.load(SeqCst) || self.0.parent.as_ref().is_some_and(Cancel::is_requested)
    }

    /// How often Ctrl-C was pressed.
    pub(super) fn presses(&self) -> usize {
        self.0.presses.load(SeqCst) + self.0.parent.as_ref().map_or(0, Cancel::presses)
    }

    /// How many SIGINTs a child is owed. A second one makes an engine drop its last write of the
    /// state, so only a person can ask for it.
    pub(super) fn interrupts(&self) -> usize {
        usize::from(self.is_requested()).max(self.presses())
    }
}
