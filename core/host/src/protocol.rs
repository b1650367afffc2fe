//! What a host is asked to do, and what it says has happened.

use crate::context::Context;
use crate::declaration::Done;
use crate::failure::{Failure, Halt};
use crate::scope::Scope;
use crate::undo::Undo;
use recoup_common::Artifact;
use recoup_ledger::{Bundle, Error, Gate};
use recoup_projector::{EngineReport, Status, StepPath};

/// What to do next for a run.
pub enum RunAction {
    /// Go through the run's steps from the top. Report [`Returned`](Happened::Returned) with the run's value, or
    /// [`Halted`](Happened::Halted).
    Pass(Scope),
    /// Say whether the compensator of this name is at hand, before a try at it is charged. Report
    /// [`Succeeded`](Happened::Succeeded) or [`NoCompensator`](Happened::NoCompensator).
    FindCompensator(String),
    /// Undo this work. Report [`Succeeded`](Happened::Succeeded) or [`Failed`](Happened::Failed).
    Compensate(Box<Undo>),
    /// Nothing is left to do, and the driver has left the run.
    Left(Outcome<Artifact>),
}

/// What to do next for a step.
pub enum StepAction {
    /// An iteration has been charged. Do its work, and report its result or [`Failed`](Happened::Failed).
    Work(Context),
    /// Check the value that the work returned. Report [`Succeeded`](Happened::Succeeded), or
    /// [`Failed`](Happened::Failed) with a [critique](Failure::critique).
    Verify(Context, Artifact),
    /// The step holds other steps. Go through them, and report its value or [`Halted`](Happened::Halted).
    Pass(Scope),
    /// Nothing is left to do, since the step has completed.
    Done(Done),
}

/// What came of an action. These are facts, and the rules judge them.
#[derive(Debug)]
pub enum Happened {
    /// The work, or the pass, gave this value.
    Returned(Artifact),
    /// The pass gave a value that is made of stored ones.
    Gathered(Bundle),
    /// The work gave a value that cannot be stored, for this reason.
    Unstorable(String),
    /// A generator made a valid plan.
    Planned {
        /// The plan, as its host will read it back.
        plan: Artifact,
        /// Its steps, with those of its sub-workflows.
        steps: Vec<StepPath>,
    },
    /// A job's engine has ended.
    EngineEnded {
        /// What its door said.
        report: Box<EngineReport>,
        /// What it delivered, if it finished.
        result: Artifact,
    },
    /// The verifier accepted the value, or the compensator was found, or it did its work.
    Succeeded,
    /// The work, the verifier or the compensator failed.
    Failed(Failure),
    /// This host has no such compensator.
    NoCompensator,
    /// A step halted the pass, or something outside any step went wrong. It may answer any action.
    Halted(Halt),
}

/// The error for a report that does not answer the action which was given.
pub(crate) fn out_of_turn() -> Error {
    Error::Invalid("the host reported something that does not answer what it was asked to do".into())
}

/// The end of a step's work, or of a pass.
impl<E: Into<Self>> From<Result<Artifact, E>> for Happened {
    fn from(result: Result<Artifact, E>) -> Self {
        result.map_or_else(Into::into, Self::Returned)
    }
}

/// The end of a verifier or a compensator.
impl From<Result<(), Failure>> for Happened {
    fn from(result: Result<(), Failure>) -> Self {
        result.map_or_else(Self::Failed, |()| Self::Succeeded)
    }
}

impl From<Failure> for Happened {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Halt> for Happened {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

/// Why a driver left.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome<T> {
    /// Every step completed.
    Completed(T),
    /// Only a person can move the run, at one of these gates, or a message. Drive it again once one has.
    Waiting(Vec<Gate>),
    /// The run has work to undo, and stays as it is until a host has this compensator.
    NeedsCompensator(String),
    /// The run was rejected, timed out or was cancelled.
    Ended(Status),
    /// This process was asked to stop. The run can be resumed.
    Stopped,
}
