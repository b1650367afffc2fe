//! One worker's time on duty. Ending it stops that worker's drivers, and no others on the same ledger.

use event_listener::Event as Bell;
use recoup_projector::Span;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// What a worker's drivers share. Clones are cheap.
#[derive(Clone)]
pub struct Shift(Arc<Shared>);

struct Shared {
    patience: Span,
    is_over: AtomicBool,
    ended: Bell,
}

/// For a host's worker, whose waiting runs hold nothing.
impl Default for Shift {
    fn default() -> Self {
        Self::new(Span(100))
    }
}

impl Shift {
    /// Its drivers stay through a wait that is no longer than `patience`, and leave for any other.
    pub fn new(patience: Span) -> Self {
        Self(Arc::new(Shared { patience, is_over: AtomicBool::new(false), ended: Bell::new() }))
    }

    pub(crate) fn patience(&self) -> Span {
        self.0.patience
    }

    /// Asks for a graceful stop: running attempts finish, and no new one starts.
    pub fn end(&self) {
        if !self.0.is_over.swap(true, SeqCst) {
            self.0.ended.notify(usize::MAX);
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.0.is_over.load(SeqCst)
    }

    /// Returns when it ends, and never if it already has.
    pub(crate) fn ending(&self) -> impl Future<Output = ()> + use<> {
        self.0.ended.listen()
    }
}
