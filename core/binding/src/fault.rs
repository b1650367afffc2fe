//! Why a request has no result, in a form that any language can raise.

use recoup_host::call::Inputs;
use recoup_host::{CALL_INPUT, Halt};
use recoup_ledger::Error;
use recoup_projector::Refusal;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

/// The class of an exception, its message, and its attributes.
#[derive(Debug, Serialize)]
pub struct Fault {
    name: &'static str,
    message: String,
    facts: Box<RawValue>,
}

/// A halt, as it passes through the other language's code and comes back in a report.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HaltName {
    Waiting,
    GenerationOver,
    /// A binding may also raise a halt of its own.
    #[serde(other)]
    Leaving,
}

impl Fault {
    pub fn new(name: &'static str, message: impl ToString, facts: &impl Serialize) -> Self {
        Self { name, message: message.to_string(), facts: to_raw_value(facts).expect("facts are JSON") }
    }

    /// The refusal of an id that belongs to a run of another function.
    pub fn foreign(run: &str, recorded: &Inputs, wanted: &str) -> Self {
        let was = recorded.get(CALL_INPUT).map_or("another host", String::as_str);
        let why = format!("{run} is a run of {was}, not of {wanted}; choose another id for a new run");
        Self::new("OtherInputs", why, &json!({ "names": [CALL_INPUT] }))
    }

    pub fn invalid(why: impl ToString) -> Self {
        Self::new("Invalid", why, &json!({}))
    }
}

impl From<HaltName> for Halt {
    fn from(name: HaltName) -> Self {
        match name {
            HaltName::Waiting => Self::Waiting,
            HaltName::GenerationOver => Self::GenerationOver,
            HaltName::Leaving => Self::Leaving,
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
        Self::new("Halt", name, &json!({}))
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
                Refusal::NotOffered { offers, .. } | Refusal::CannotSendBack { offers, .. } => {
                    ("NotOffered", json!({ "offers": offers }))
                }
                Refusal::Disguised { offers, .. } => ("Disguised", json!({ "offers": offers })),
                Refusal::OverBudget => ("OverBudget", json!({})),
                _ => ("Refused", json!({})),
            },
            Error::StepFailed(failed) => ("StepFailed", json!(failed)),
            Error::Declined(declined) => ("Declined", json!(declined)),
            Error::NoSuchRun(_) => ("NoSuchRun", json!({})),
            Error::Store(_) => ("Unusable", json!({})),
            _ => ("Invalid", json!({})),
        };
        Self::new(class, &error, &facts)
    }
}

impl From<serde_json::Error> for Fault {
    /// The user never saw the JSON, so the place of the mistake is left out.
    fn from(error: serde_json::Error) -> Self {
        let place = format!(" at line {} column {}", error.line(), error.column());
        Self::invalid(error.to_string().trim_end_matches(&place))
    }
}
