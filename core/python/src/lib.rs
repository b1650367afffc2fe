//! The native half of the Python package: recoup's host protocol, as operations that Python waits for.
//!
//! No Rust thread ever calls Python. Python's functions run where Python asked for them, so
//! signals, cancellation and the interpreter's exit need no care here.

mod answer;
mod job;
mod ledger;
mod mailbox;
mod op;
mod run;
mod step;
mod words;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        job::{Call, Engines, Job},
        ledger::{Gates, Ledger},
        mailbox::{Mailbox, Request},
        op::{Bell, Op},
        run::{Driver, Scope, Undo},
        step::{Arguments, Attempt, Context, Spec, Step},
    };
    use pyo3::prelude::*;
    use std::io::Write;

    #[pyfunction]
    fn default_ledger() -> Result<std::ffi::OsString, crate::answer::Fault> {
        Ok(recoup::default_ledger()?)
    }

    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| {
            let status = recoup::cli::main(arguments);
            _ = std::io::stdout().flush();
            status
        })
    }
}

/// No lock here is held across Python code, so a poisoned one is still sound.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
