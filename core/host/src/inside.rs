//! Which attempts the running code is a part of, so that no run answers its own gates.
//!
//! This guards against accidents. Code that means to can shed it.

use crate::local::LocalWork;
use recoup_ledger::{Checkpoint, Journal};
use recoup_projector::StepPath;
use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

thread_local! {
    static CURRENT: RefCell<Option<Inside>> = const { RefCell::new(None) };
}

/// Some attempts, each within the one before. Only the ledger that made one can tell what it names.
#[derive(Debug, Clone)]
pub struct Inside(Arc<str>);

impl Inside {
    /// The variable that hands them to a child process.
    pub const VARIABLE: &str = "RECOUP_INSIDE";

    /// Those that this thread works for just now, or else those that started this process.
    pub(crate) fn current() -> Self {
        let inherited = || Self(std::env::var(Self::VARIABLE).unwrap_or_default().into());
        CURRENT.with_borrow(Clone::clone).unwrap_or_else(inherited)
    }

    /// As text, for [`VARIABLE`](Self::VARIABLE) or for another language.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The reverse of [`as_str`](Self::as_str).
    pub fn from_text(text: &str) -> Self {
        Self(text.into())
    }

    /// These attempts, and one more within them.
    pub(crate) fn and(&self, run: &Journal, step: &StepPath, attempt: u32) -> Self {
        Self::from_text([&*self.0, &name(run, step, attempt)].join(" ").trim_start())
    }

    /// Calls a function as a part of these attempts.
    pub fn call<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Inside>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _also_after_a_panic = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// Runs a future as a part of these attempts, on whichever thread polls it.
    pub async fn run<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|task| self.call(|| work.as_mut().poll(task))).await
    }
}

fn name(journal: &Journal, step: &StepPath, attempt: u32) -> String {
    format!("{:.16}", journal.values.digest(format!("attempt {step} {attempt}").as_bytes()))
}

/// The running step that the calling code is a part of. A process that has cleared its environment still has its
/// family's mark, which `local` knows.
pub fn calling_step(run: &Checkpoint, local: &dyn LocalWork) -> Option<StepPath> {
    let inside = Inside::current();
    let marked = local.enclosing(run);
    let (path, _) = run.state().running().find(|(path, step)| {
        marked.iter().any(|owner| owner.step == **path && owner.attempt == step.used)
            || inside.0.split_whitespace().any(|named| named == name(run.journal(), path, step.used))
    })?;
    Some(path.clone())
}
