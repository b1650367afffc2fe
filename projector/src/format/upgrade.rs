//! What a record of format 1 means today. It lacks the newer facts, and its sentences stay as they were.

use super::v1;
use crate::reroute::{Barred, Facts, Route};
use crate::{Command, Ending, EngineReport, Event, types::*};

impl From<v1::Command> for Command {
    fn from(old: v1::Command) -> Self {
        match old {
            v1::Command::Start { run, setup } => Self::Start { run, setup: setup.into() },
            v1::Command::Drive { lease, dead } => Self::Drive { lease, dead },
            v1::Command::Release { driver, departure } => Self::Release { driver, departure },
            v1::Command::Reload { driver, workflow, tiers } => Self::Reload { driver, workflow, tiers },
            v1::Command::Begin { driver, step, spec, inputs, gaps } => Self::Begin {
                driver,
                step,
                spec: spec.into(),
                inputs,
                gaps,
                arguments: None,
                folder: None,
                admission: None,
                recalls: 0,
            },
            v1::Command::Charge { ticket, total } => Self::Charge { ticket, total },
            v1::Command::Complete { ticket, artifact, cost, committed } => {
                Self::Complete { ticket, artifact, cost, committed, late: None }
            }
            v1::Command::Fail { ticket, failure, cost } => {
                Self::Fail { ticket, failure: failure.into(), cost, late: None }
            }
            v1::Command::Plan { ticket, plan, names, cost } => {
                Self::Plan { ticket, plan, names, cost, late: None }
            }
            v1::Command::Survey { ticket, tree } => Self::Survey { ticket, tree },
            v1::Command::Report { ticket, word, cost } => {
                Self::Report { ticket, word: Box::new((*word).into()), cost, late: None }
            }
            v1::Command::Settle { driver, step, tree, landed } => Self::Settle { driver, step, tree, landed },
            v1::Command::Conclude { driver, step, artifact } => Self::Conclude { driver, step, artifact },
            v1::Command::Finish { driver, artifact } => Self::Finish { driver, artifact },
            v1::Command::Respond { gate, answer } => Self::Respond { gate, answer: answer.into() },
            v1::Command::Climb { gate } => Self::Climb { gate },
            v1::Command::Signal { about, sender } => Self::Signal { about, sender },
            v1::Command::Signalled { about, sender, error } => Self::Signalled { about, sender, error },
            v1::Command::Expire => Self::Expire,
            v1::Command::Cancel { by } => Self::Cancel { by },
            v1::Command::Compensate { driver } => Self::Compensate { driver },
            v1::Command::Compensated { driver, error } => Self::Compensated { driver, error },
        }
    }
}

impl From<v1::Event> for Event {
    fn from(old: v1::Event) -> Self {
        match old {
            v1::Event::RunStarted { run, setup } => Self::RunStarted { run, setup: setup.into() },
            v1::Event::Reloaded { workflow, tiers } => Self::Reloaded { workflow, tiers },
            v1::Event::DriverTook { lease } => Self::DriverTook { lease },
            v1::Event::DriverLeft { departure } => Self::DriverLeft { departure },
            v1::Event::Declared { step, spec, allowance, inputs, newcomer } => Self::Declared {
                step,
                spec: spec.into(),
                allowance,
                inputs,
                newcomer,
                arguments: None,
                folder: None,
            },
            v1::Event::AttemptStarted { step, attempt, warrant, within, key } => {
                Self::AttemptStarted { step, attempt, warrant, within, key }
            }
            v1::Event::GenerationStarted { step, generation, warrant, within } => {
                Self::GenerationStarted { step, generation, warrant, within, key: None }
            }
            v1::Event::GroupOpened { step } => Self::GroupOpened { step },
            v1::Event::Planned { step, plan, names } => Self::Planned { step, plan, names },
            v1::Event::Critiqued { step, iteration, critique } => {
                Self::Critiqued { step, iteration, critique }
            }
            v1::Event::IterationStarted { step, iteration, limit } => {
                Self::IterationStarted { step, iteration, limit }
            }
            v1::Event::Charged { step, amount } => Self::Charged { step, amount },
            v1::Event::AttemptFailed { step, attempt, failure, diagnosis } => {
                Self::AttemptFailed { step, attempt, failure: failure.into(), diagnosis }
            }
            v1::Event::Routed { step, route } => Self::Routed { step, route: Box::new((*route).into()) },
            v1::Event::Surveyed { step, tree } => Self::Surveyed { step, tree },
            v1::Event::AttemptHeld { step, failure } => Self::AttemptHeld { step, failure: failure.into() },
            v1::Event::Dispatched { step, dispatch, reason, tokens } => {
                Self::Dispatched { step, dispatch, reason: Reason::Said(reason), tokens, retry_after: None }
            }
            v1::Event::AttemptStopped { step, in_doubt } => Self::AttemptStopped { step, in_doubt },
            v1::Event::LimitRaised { step, to } => Self::LimitRaised { step, to },
            v1::Event::Scheduled { step, wait, used, limit } => Self::Scheduled { step, wait, used, limit },
            v1::Event::Exhausted { step, used, limit } => Self::Exhausted { step, used, limit },
            v1::Event::GenerationFailed { step, generation, origin, failure, print, previous, diagnosis } => {
                Self::GenerationFailed {
                    step,
                    generation,
                    origin,
                    failure: failure.into(),
                    print,
                    previous,
                    diagnosis,
                }
            }
            v1::Event::GenerationKept { step, committed } => Self::GenerationKept { step, committed },
            v1::Event::DoubtLifted { step } => Self::DoubtLifted { step },
            v1::Event::Completed { step, artifact, how, committed } => {
                Self::Completed { step, artifact, how, committed }
            }
            v1::Event::GateOpened { gate, step, diagnosis, cause, rung, offers } => {
                Self::GateOpened { gate, step, diagnosis, cause, rung, offers }
            }
            v1::Event::GateClimbed { gate, rung } => Self::GateClimbed { gate, rung },
            v1::Event::GateClosed { gate } => Self::GateClosed { gate },
            v1::Event::SignalStarted { about, sender, attempt } => {
                Self::SignalStarted { about, sender, attempt }
            }
            v1::Event::SignalSent { about } => Self::SignalSent { about },
            v1::Event::SignalFailed { about, error, again } => Self::SignalFailed { about, error, again },
            v1::Event::Responded { gate, answer } => Self::Responded { gate, answer: answer.into() },
            v1::Event::Consumed { gate } => Self::Consumed { gate },
            v1::Event::Stripped { gate } => Self::Stripped { gate },
            v1::Event::Granted { limit } => Self::Granted { limit },
            v1::Event::Compensating { by } => Self::Compensating { by },
            v1::Event::UndoStarted { undo, step, attempt, limit } => {
                Self::UndoStarted { undo, step, attempt, limit }
            }
            v1::Event::Undone { undo, step } => Self::Undone { undo, step },
            v1::Event::UndoFailed { undo, step, error, again } => {
                Self::UndoFailed { undo, step, error: Reason::Said(error), again }
            }
            v1::Event::Ended { ending } => Self::Ended { ending: ending.into() },
        }
    }
}

impl From<v1::Setup> for Setup {
    fn from(old: v1::Setup) -> Self {
        let v1::Setup { budget, tiers, inputs, workflow, on_end } = old;
        let v1::Budget { iterations, attempts, generations, escalations, cost, timeout, backoff } = budget;
        let budget =
            Budget { iterations, attempts, generations, escalations, cost, timeout, backoff, waits: None };
        Self { budget, tiers, inputs, workflow, on_end, pools: Vec::new() }
    }
}

impl From<v1::Spec> for Spec {
    fn from(old: v1::Spec) -> Self {
        let v1::Spec { kind, limits, timeouts, irreversible, optional, compensator } = old;
        let v1::Limits { iterations, attempts, generations, backoff } = limits;
        let limits = Limits { iterations, attempts, generations, backoff, waits: None };
        Self { kind, limits, timeouts, irreversible, optional, compensator, ..Self::default() }
    }
}

impl From<v1::EngineReport> for EngineReport {
    fn from(old: v1::EngineReport) -> Self {
        let v1::EngineReport { ending, artifact, reason, signature, committed, tree, unapplied, tokens } =
            old;
        Self { ending, artifact, reason, signature, committed, tree, unapplied, tokens, retry_after: None }
    }
}

impl From<v1::Failure> for RecordedFailure {
    fn from(old: v1::Failure) -> Self {
        let v1::Failure { kind, message, signature, missing, retry_after, state, committed } = old;
        Self { kind, message, signature, missing, retry_after, state, committed, ..Self::default() }
    }
}

impl From<v1::Answer> for Answer {
    fn from(old: v1::Answer) -> Self {
        let response = match old.response {
            v1::Response::Retry => Response::Retry,
            v1::Response::Provide(data) => Response::Provide(data),
            v1::Response::Instruct(text) => Response::Instruct(text),
            v1::Response::Fixed(text) => Response::fixed(text),
            v1::Response::AcceptGap => Response::AcceptGap,
            v1::Response::Confirm(artifact) => Response::Confirm(artifact),
            v1::Response::Approve => Response::Approve,
            v1::Response::Grant(limit) => Response::Grant(limit),
            v1::Response::Reject => Response::Reject,
        };
        Self { response, by: old.by, note: old.note, proof: Proof::Claim }
    }
}

impl From<v1::Ending> for Ending {
    fn from(old: v1::Ending) -> Self {
        match old {
            v1::Ending::Completed { artifact } => Self::Completed { artifact },
            v1::Ending::Rejected { by } => Self::Rejected { by },
            v1::Ending::TimedOut => Self::TimedOut,
            v1::Ending::Cancelled { by } => Self::Cancelled { by: Some(by) },
            v1::Ending::Failed => Self::Failed,
        }
    }
}

impl From<v1::Route> for Route {
    fn from(old: v1::Route) -> Self {
        let v1::Facts { terms, irreversible, max_attempts, history, paid } = old.facts;
        let facts = Facts { terms, irreversible, max_attempts, history, paid, barred: Barred::default() };
        Self { facts, routing: old.routing }
    }
}
