//! What an operation gives back. It is made without the GIL, and becomes a Python value under it.

use pyo3::{IntoPyObjectExt, prelude::*};
use recoup::{Error, Halt, Refusal};
use serde_json::json;

pub type Answer = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

pub fn answer<T: for<'py> IntoPyObject<'py> + Send + 'static>(result: Result<T, Fault>) -> Answer {
    Box::new(|py| result?.into_py_any(py))
}

/// An exception of `recoup._errors`: its class, its message and its attributes.
pub struct Fault(&'static str, String, serde_json::Value);

impl Fault {
    pub fn invalid(why: impl ToString) -> Self {
        Self("Invalid", why.to_string(), json!({}))
    }

    /// Gives a halt back to the scope that Python raised it through.
    pub fn halt(name: &str) -> Halt {
        match name {
            "waiting" => Halt::Waiting,
            "generation-over" => Halt::GenerationOver,
            _ => Halt::Leaving,
        }
    }
}

impl From<Halt> for Fault {
    fn from(halt: Halt) -> Self {
        let name = match halt {
            Halt::Waiting => "waiting",
            Halt::GenerationOver => "generation-over",
            Halt::Leaving => "leaving",
            Halt::Error(error) => return error.into(),
        };
        Self("Halt", name.into(), json!({}))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let (class, facts) = match &error {
            Error::Refused(refusal) => match refusal {
                Refusal::OtherInputs(names) => ("OtherInputs", json!({ "names": names })),
                Refusal::Driven(_) | Refusal::Superseded => ("Driven", json!({})),
                Refusal::Ended(status) => ("Ended", json!({ "status": status })),
                Refusal::NoSuchGate { open, .. } => ("NoSuchGate", json!({ "open": open })),
                Refusal::Answered { won, by, .. } => ("Answered", json!({ "won": won, "by": by })),
                Refusal::Closed { status, .. } => ("Closed", json!({ "status": status })),
                Refusal::NotOffered { offers, .. } => ("NotOffered", json!({ "offers": offers })),
                Refusal::Disguised { offers, .. } => ("Disguised", json!({ "offers": offers })),
                _ => ("Refused", json!({})),
            },
            Error::NoSuchRun(_) => ("NoSuchRun", json!({})),
            Error::Store(_) => ("Unusable", json!({})),
            _ => ("Invalid", json!({})),
        };
        Self(class, error.to_string(), facts)
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::invalid(crate::words::complaint(&error))
    }
}

impl From<Fault> for PyErr {
    fn from(Fault(class, message, facts): Fault) -> Self {
        Python::attach(|py| {
            let build = |errors: Bound<'_, PyModule>| {
                errors.call_method1("build", (class, message, facts.to_string())).map(Self::from_value)
            };
            py.import("recoup._errors").and_then(build).unwrap_or_else(|error| error)
        })
    }
}
