//! Names of runs, steps and gates. A short one needs no allocation, since every decision copies dozens.

use crate::derives::*;
use compact_str::{CompactString, format_compact};
use std::{fmt, str::FromStr};

const LONGEST_NAME: usize = 200;
/// No step can have this name, since it holds brackets.
const BODY: &str = "(workflow)";

/// Ends the name of the step that asks another's `when`.
const CONDITION: &str = ".when";

/// Why some text cannot be a name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not a valid name: {why}")]
pub struct BadName {
    name: String,
    why: &'static str,
}

impl BadName {
    fn new(name: &str, why: &'static str) -> Self {
        Self { name: name.chars().take(60).collect(), why }
    }
}

/// Checks the name of a run, job, step, engine or input.
pub fn check_name(name: &str) -> Result<(), BadName> {
    // Many scripts need combining marks, which continue an identifier but are not alphanumeric.
    let fits = |c: char| c.is_alphanumeric() || unicode_ident::is_xid_continue(c) || c == '.' || c == '-';
    let why = if name.is_empty() {
        "it is empty"
    } else if name.len() > LONGEST_NAME {
        "it is longer than 200 bytes"
    } else if name.starts_with(['.', '-']) {
        "it may not start with `.` or `-`"
    } else if !name.chars().all(fits) {
        "use only letters, digits, `.`, `_` and `-`"
    } else {
        return Ok(());
    };
    Err(BadName::new(name, why))
}

/// The form of an input's name that a command sees. Names with the same form are the same input.
pub fn variable(name: &str) -> String {
    name.to_uppercase().replace(['.', '-'], "_")
}

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(
            Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Archive, Freeze, Thaw,
        )]
        #[serde(try_from = "String")]
        pub struct $name(CompactString);

        impl TryFrom<String> for $name {
            type Error = BadName;
            fn try_from(name: String) -> Result<Self, BadName> {
                check_name(&name).map(|()| Self(name.into()))
            }
        }
    )*};
}

names! {
    /// Names one execution of a workflow.
    RunId;
    /// Names a process that drives runs. The store can tell whether it still lives.
    Lease;
    /// Names an engine.
    Engine;
    /// Names a fact on a card or of a job, such as `sandboxed`, a topic of messages, or a pool.
    Label;
}

impl Engine {
    /// The pool that it has without being asked.
    pub fn pool(&self) -> Label {
        Label(self.0.clone())
    }
}

/// Names a step: `publish`, or `research/fetch` inside the sub-workflow `research`.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Archive, Freeze, Thaw,
)]
#[serde(try_from = "String")]
pub struct StepPath(CompactString);

impl TryFrom<String> for StepPath {
    type Error = BadName;
    fn try_from(path: String) -> Result<Self, BadName> {
        if path == BODY {
            return Ok(Self(path.into()));
        }
        path.split('/').try_for_each(check_name).map(|()| Self(path.into()))
    }
}

impl StepPath {
    /// Stands for a host's own code between its steps, at the gate that an exception there opens.
    pub fn body() -> Self {
        Self(BODY.into())
    }

    /// Whether this is [`body`](Self::body), and so no real step.
    pub fn is_workflow_itself(&self) -> bool {
        self.0 == BODY
    }

    /// The item with this number in this group.
    pub fn item(&self, number: u32) -> Self {
        self.child(&number.to_string())
    }

    /// The name of the step that asks whether the step with this name should run.
    pub fn condition(name: &str) -> String {
        format!("{name}{CONDITION}")
    }

    /// Its number, if it is named as an item is, or as an item's condition.
    pub fn item_number(&self) -> Option<u32> {
        self.name().trim_end_matches(CONDITION).parse().ok()
    }

    /// The step `name` inside `parent`, or at the top.
    pub fn under(parent: Option<&Self>, name: &str) -> Result<Self, BadName> {
        check_name(name)?;
        Ok(parent.map_or_else(|| Self(name.into()), |parent| parent.child(name)))
    }

    pub(crate) fn child(&self, checked_name: &str) -> Self {
        Self(format_compact!("{self}/{checked_name}"))
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(self.0.as_str(), |(_, name)| name)
    }

    /// The step that holds this one.
    pub fn parent(&self) -> Option<Self> {
        self.0.rsplit_once('/').map(|(parent, _)| Self(parent.into()))
    }

    /// The steps that hold this one, nearest first.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(self.parent(), Self::parent)
    }

    /// Whether `other` lies beneath this step.
    pub fn holds(&self, other: &Self) -> bool {
        other.0.strip_prefix(self.0.as_str()).is_some_and(|rest| rest.starts_with('/'))
    }

    /// Whether it is the other step, or holds it.
    pub fn covers(&self, other: &Self) -> bool {
        self == other || self.holds(other)
    }

    /// The keys between which everything beneath this step sorts: `0` is the byte after `/`.
    pub(crate) fn subtree(&self) -> std::ops::Range<Self> {
        Self(format_compact!("{self}/"))..Self(format_compact!("{self}0"))
    }
}

/// Names a gate: `RUN:N`, from 1.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GateId {
    /// The run that asks.
    pub run: RunId,
    /// Its place among that run's gates.
    pub number: u32,
}

impl FromStr for GateId {
    type Err = BadName;
    fn from_str(text: &str) -> Result<Self, BadName> {
        let bad = || BadName::new(text, "a gate is written RUN:N, such as demo:1");
        let (run, number) = text.rsplit_once(':').ok_or_else(bad)?;
        Ok(Self { run: run.parse()?, number: number.parse().map_err(|_| bad())? })
    }
}

impl fmt::Display for GateId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.run, self.number)
    }
}

impl Serialize for GateId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

macro_rules! is_text {
    ($($name:ty),*) => {$(
        impl $name {
            /// As it is written.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = BadName;
            fn from_str(text: &str) -> Result<Self, BadName> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}
is_text!(RunId, StepPath, Lease, Engine, Label);
