//! The native half of the Python package. It only hands requests and messages across; `recoup_binding` has the
//! protocol.

use pyo3::prelude::*;
use recoup_binding as binding;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// How long Ctrl-C may go unseen by a thread that waits.
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

type Message = (&'static str, String, Option<Handle>);

fn convert(message: binding::Message) -> Message {
    (message.kind, message.body, message.handle.map(Handle))
}

#[pyclass(frozen)]
struct Handle(binding::Handle);

#[pymethods]
impl Handle {
    #[staticmethod]
    fn open(py: Python<'_>, place: Option<PathBuf>) -> Message {
        convert(py.detach(|| binding::Handle::open(place.as_deref())))
    }

    #[staticmethod]
    fn rig() -> Message {
        convert(binding::Handle::rig())
    }

    #[staticmethod]
    fn engines(file: Option<PathBuf>) -> Message {
        convert(binding::Handle::engines(file.as_deref()))
    }

    fn tell(&self, request: &str, engines: Option<&Self>) -> Message {
        convert(self.0.tell(request, engines.map(|engines| &engines.0)))
    }

    /// Waits for the answer on this thread, without the GIL.
    fn wait(&self, py: Python<'_>, request: &str, inside: Option<&Self>) -> PyResult<Message> {
        let mut operation = self.0.ask(request, inside.map(|task| &task.0));
        loop {
            match py.detach(|| operation.wait_for(SIGNAL_CHECK)) {
                Some(message) => return Ok(convert(message)),
                None => py.check_signals()?,
            }
        }
    }

    /// Has the answer left at a bell, under `number`.
    fn start(&self, request: &str, inside: Option<&Self>, bell: &Bell, number: u64) {
        bell.0.start(number, self.0.ask(request, inside.map(|task| &task.0)));
    }
}

#[pyclass(frozen)]
struct Bell(binding::Bell<binding::Message>);

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Self> {
        Ok(Self(binding::Bell::new()?))
    }

    fn fileno(&self) -> i32 {
        self.0.descriptor()
    }

    fn cancel(&self, number: u64) {
        self.0.cancel(number);
    }

    fn drain(&self) -> Vec<(u64, Option<Message>)> {
        self.0.drain().into_iter().map(|(number, message)| (number, message.map(convert))).collect()
    }
}

#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| recoup::cli::main(arguments))
}

#[pyfunction]
fn after_fork() {
    binding::after_fork();
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Bell, Handle, after_fork, main};
}
