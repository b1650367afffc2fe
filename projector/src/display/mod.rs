//! Events in plain words, one line each.

mod chain;
mod pools;
mod reasons;
mod transcript;
mod words;

pub use chain::{chain, ended, evidence, remedies};
pub use pools::barred;
pub use transcript::Transcript;

use crate::reroute::{Choice, StopReason};
use crate::{About, Cause, Departure, Event, PaidBy, Status, Suspicion, types::*};
use std::fmt::{self, Display};

/// Joins items with commas, and counts those past the twentieth.
pub fn list<T: Display>(items: &[T]) -> String {
    let shown: Vec<_> = items.iter().take(20).map(T::to_string).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A number with its noun: `1 run`, `2 runs`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// What a person who is about to reject a run is told of the irreversible work of so many steps, if there is any.
pub fn lasting(steps: usize) -> Option<String> {
    (steps > 0).then(|| format!("The work of {} cannot be undone, and stays.", count(steps, "step")))
}

/// Whether a terminal would obey this character, or reorder text for it.
pub fn is_harmful(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Text without the codes by which programs colour their output and clear a line.
pub fn without_colours(text: &str) -> String {
    let mut parts = text.split("\u{1b}[");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let code = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';' || c == ':');
        match code.strip_prefix(['m', 'K']) {
            Some(rest) => plain += rest,
            None => plain.extend(["\u{1b}[", part]),
        }
    }
    plain
}

/// Makes text safe for a terminal: colours are dropped, and other control characters but newline and tab become escapes.
pub fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in without_colours(text).replace("\r\n", "\n").chars() {
        if is_harmful(c) {
            safe.extend(c.escape_debug());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Errors tend to name their cause in their last line.
fn last_line(message: &str) -> &str {
    message.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default()
}

/// The last line of a message, cut to fit a history.
pub fn gist(message: &str) -> String {
    let message = without_colours(message);
    let line = last_line(&message);
    match line.char_indices().nth(160) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line.to_owned(),
    }
}

pub(crate) fn with_reason(text: String, reason: &str) -> String {
    match gist(reason) {
        gist if gist.is_empty() => text,
        gist => format!("{text}: {gist}"),
    }
}

/// One event as a line of a history.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    /// The step, gate or run that it is about.
    pub subject: String,
    /// What happened.
    pub text: String,
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}  {}", self.subject, harmless(&self.text))
    }
}

/// Tells one event of `run`. Bookkeeping that another line already covers gives `None`.
pub fn tell(run: &RunId, event: &Event) -> Option<Line> {
    let id = |gate: &u32| GateId { run: run.clone(), number: *gate };
    let about = |about: &About| match about {
        About::Gate(gate) => id(gate).to_string(),
        About::End => run.to_string(),
    };
    let line = |subject: &dyn Display, text: String| Some(Line { subject: subject.to_string(), text });
    match event {
        Event::RunStarted { run, .. } => line(run, "started".into()),
        Event::Reloaded { .. } => line(run, "adopted the edited workflow".into()),
        Event::DriverLeft { departure: Departure::Interrupted } => line(run, "interrupted".into()),
        Event::PassStarted { .. } | Event::Queued => None,
        Event::DriverTook { .. } | Event::DriverLeft { .. } | Event::GroupOpened { .. } => None,
        Event::Declared { step, newcomer: true, spec, .. }
            if spec.kind.has_work() || spec.kind.holds_steps() =>
        {
            line(step, "not in the first plan or list, so it starts with its budgets used up".into())
        }
        Event::Declared { .. }
        | Event::Consumed { .. }
        | Event::SignalStarted { .. }
        | Event::DoubtLifted { .. } => None,
        Event::AttemptStarted { step, attempt, warrant, within, .. } => {
            line(step, started(run, "attempt", *attempt, *warrant, *within))
        }
        Event::GenerationStarted { step, generation, warrant, within, .. } => {
            line(step, started(run, "generation", *generation, *warrant, *within))
        }
        Event::Planned { step, names, .. } => line(step, format!("planned {}", list(names))),
        Event::Critiqued { step, critique, .. } => line(step, format!("not accepted: {}", gist(critique))),
        Event::IterationStarted { step, iteration, limit } => {
            line(step, format!("iteration {iteration}/{limit}"))
        }
        Event::Charged { step, amount } => line(step, format!("cost {amount}")),
        Event::AttemptFailed { failure, .. } if failure.kind == FailureKind::Engine => None,
        Event::AttemptFailed { step, failure, diagnosis, .. } => line(step, failed(failure, *diagnosis)),
        Event::Routed { route, .. } if route.routing.choice == Choice::Stop(StopReason::Finished) => None,
        Event::Routed { step, route } => line(step, route.to_string()),
        Event::Dispatched { step, dispatch, reason, retry_after, .. } => {
            let back = retry_after.map(|wait| format!(" (back in {wait})")).unwrap_or_default();
            line(step, format!("{} {}{back}", dispatch.engine, ended(dispatch, reason)))
        }
        Event::Denied { step, denials } => line(step, with_reason("denied".into(), &denials.join("; "))),
        Event::Surveyed { .. } | Event::AttemptHeld { .. } => None,
        Event::Scheduled { wait: Span(0), .. } => None,
        Event::AttemptStopped { step, in_doubt } => {
            line(step, if *in_doubt { "stopped, in doubt" } else { "stopped" }.into())
        }
        Event::LimitRaised { step, to } => line(step, format!("time limit raised to {to}")),
        Event::Scheduled { step, wait, .. } => line(step, format!("again in {wait}")),
        Event::Exhausted { step, .. } => line(step, "no attempt left, so its generation fails".into()),
        Event::GenerationFailed { step, generation, origin, failure, .. } => {
            line(step, format!("generation {generation} failed at {origin}: {}", gist(&failure.to_string())))
        }
        Event::GenerationKept { step, committed } => {
            line(step, format!("not regenerated, since that would repeat the work of {committed}"))
        }
        Event::Completed { step, how, .. } => line(step, how.to_string()),
        Event::GateOpened { gate, step, diagnosis, cause, rung, offers } => line(
            step,
            format!("gate {}, {rung} — {}; offers {}", id(gate), why(cause, *diagnosis), list(offers)),
        ),
        Event::GateClimbed { gate, rung } => line(&id(gate), format!("unanswered, now {rung}")),
        Event::GateClosed { gate } => line(&id(gate), "closed unanswered".into()),
        Event::SignalSent { about: About::End } => line(run, "on_end was notified".into()),
        Event::SignalFailed { about: About::End, error, again } => line(run, tried("on_end", error, *again)),
        Event::WaitStarted { gate } => line(
            &id(gate),
            "the time to answer starts now, although the notification has not gone out".into(),
        ),
        Event::SignalSent { about: what } => line(&about(what), "notification sent".into()),
        Event::SignalFailed { about: what, error, again } => {
            line(&about(what), tried("notification", error, *again))
        }
        Event::Responded { gate, answer } => line(&id(gate), answer.to_string()),
        Event::Stripped { gate } => {
            line(&id(gate), "response discarded, since the run ended before using it".into())
        }
        Event::Granted { limit } => line(run, format!("cost limit is now {limit}")),
        Event::Compensating { .. } => line(run, "compensating".into()),
        Event::UndoStarted { step, attempt, limit, .. } => {
            line(step, format!("compensation, try {attempt}/{limit}"))
        }
        Event::Undone { step, .. } => line(step, "undone".into()),
        Event::UndoFailed { step, error, again, .. } => {
            line(step, tried("compensation", &error.to_string(), *again))
        }
        Event::Ended { ending } => line(run, ending.to_string()),
        Event::Listed { .. } | Event::Diverged { .. } | Event::UndoMerged { .. } | Event::Recovered => None,
        Event::Landed { step } => line(step, "its work has taken effect".into()),
        Event::ValueKept { step } => line(step, "keeps its stored value".into()),
        Event::Suspected { step, .. } => line(step, "not started: its work may have been done".into()),
        Event::Raised { failure } => {
            line(run, with_reason("its workflow failed between steps".into(), &failure.to_string()))
        }
        Event::Restored => line(run, "restored from a backup".into()),
        Event::Limited { jobs: 1 } => line(run, "runs one step at a time".into()),
        Event::Limited { jobs } => line(run, format!("runs at most {jobs} steps at once")),
        Event::Unavailable { step, failure, wait, used, limit }
        | Event::VerifierAwaited { step, failure, wait, used, limit } => {
            let what = if failure.after_return { "its verifier is unavailable" } else { "unavailable" };
            line(step, with_reason(format!("{what}, wait {used}/{limit} for {wait}"), &failure.to_string()))
        }
        Event::Resumed { step, .. } => line(step, "tries again after its wait".into()),
        Event::EngineAwaited { step, engine, wait, used, limit, .. } => {
            line(step, format!("wait {used}/{limit} for {wait}, and then {engine} is called again"))
        }
        Event::Sleeping { step, wait } => line(step, format!("sleeps for {wait}")),
        Event::Listening { step, topic, wait } => {
            let limit = wait.map(|wait| format!(", for at most {wait}")).unwrap_or_default();
            line(step, format!("waits for a message on {topic}{limit}"))
        }
        Event::ResultKept { step } => line(step, "keeps its result from an earlier generation".into()),
        Event::MessageSent { number, topic, .. } => line(run, format!("message {number} came on {topic}")),
        Event::MessageTaken { number, step, .. } => line(step, format!("takes message {number}")),
        Event::MessagesStripped { count: left } => {
            line(run, format!("{} discarded, since the run ended first", count(*left, "message")))
        }
        Event::GaveUp { step, diagnosis, cause } => {
            line(step, format!("its failure is final — {}", why(cause, *diagnosis)))
        }
        Event::PassFailed { wait } => line(run, format!("its workflow is called again in {wait}")),
        Event::Stalled { .. } => line(run, "workers leave it alone until a person answers".into()),
        Event::Reserved { step, need, .. } => match need {
            Need::Declared(amount @ Cost(1..)) => line(step, format!("reserves {amount}")),
            Need::Estimated(amount @ Cost(1..)) => line(step, format!("reserves an estimated {amount}")),
            _ => None,
        },
        Event::Forfeited { step, amount } => {
            line(step, format!("reported no cost, so its reservation of {amount} counts as spent"))
        }
        Event::Overspent { step } => {
            line(step, "goes on spending past the cost limit, and is told to stop".into())
        }
        Event::StoppedForCost { step } => line(step, "stopped for cost, which uses no attempt".into()),
        Event::PoolAwaited { step, pool, bar, wait } => {
            let wait = wait.map(|wait| format!(" for another {wait}")).unwrap_or_default();
            line(step, format!("not started{wait}: {}", barred(pool, *bar)))
        }
        Event::PoolChanged { pool } => line(run, format!("the pool {pool} was changed or reopened")),
        Event::PoolKept { pool, declared, kept } => line(
            run,
            format!("the pool {pool} keeps {kept}, and not {declared}; only `recoup pool set` changes that"),
        ),
        Event::SentBack { step, gate } => line(step, format!("sent back by {}", id(gate))),
        Event::Withdrawn { step, gate } => {
            line(step, format!("its work is declined by {}, and is to be undone", id(gate)))
        }
        Event::Follows { .. } | Event::UndoOwed { .. } | Event::Reopened { why: Reopening::Round, .. } => {
            None
        }
        Event::Reopened { step, why, .. } => line(step, format!("to be done again: {why}")),
        Event::Succeeded { successor, by } => line(run, format!("{} has it go on as {successor}", gist(by))),
        Event::Rerun { run, previous, by } => {
            line(run, format!("started by {} as the successor of {previous}", gist(by)))
        }
        Event::Displaced { step } => {
            line(step, "its list leaves out items whose work has taken effect".into())
        }
        Event::LossNoted => line(run, "a salvage found that some of its commits are lost".into()),
    }
}

fn started(run: &RunId, noun: &str, number: u32, paid_by: PaidBy, within: Option<Span>) -> String {
    let start = match paid_by {
        PaidBy::Budget { limit } => format!("{noun} {number}/{limit}"),
        PaidBy::FirstInGeneration { .. } => {
            format!("{noun} {number}, the only one allowed in this generation")
        }
        PaidBy::Response { gate, limit } if number <= limit => {
            format!("{noun} {number}/{limit}, using the response to {run}:{gate}")
        }
        PaidBy::Response { gate, .. } => format!("{noun} {number}, using the response to {run}:{gate}"),
        PaidBy::Wait { used, limit } => format!("{noun} {number}, paid for by wait {used}/{limit}"),
        PaidBy::Round { gate } => format!("{noun} {number}, in the round that {run}:{gate} asked for"),
        PaidBy::Rerun { .. } => format!("{noun} {number}, paid for by the rerun"),
    };
    within.map_or(start.clone(), |within| format!("{start}, within {within}"))
}

fn failed(failure: &RecordedFailure, diagnosis: Diagnosis) -> String {
    let verb = if failure.kind == FailureKind::Lost { "lost" } else { "failed" };
    let mut text = format!("{verb}: {diagnosis}");
    if failure.kind == FailureKind::Unavailable {
        text += ", unavailable";
    }
    if !failure.missing.is_empty() {
        text += &format!(", missing {}", list(&failure.missing));
    }
    match gist(&failure.to_string()) {
        gist if gist.is_empty() => text,
        gist => format!("{text} — {gist}"),
    }
}

fn tried(noun: &str, error: &str, again: Option<Span>) -> String {
    let next = again.map_or("no try left".into(), |wait| format!("again in {wait}"));
    format!("{noun} failed: {}; {next}", gist(error))
}

/// A run's status, to follow "it is".
///
/// The status `escalated` means only that a gate is open and not parked. The word suggests that
/// someone was told, which is untrue of a run without notifiers, so people are shown other words.
pub fn status(status: Status) -> String {
    match status {
        Status::Escalated => "waiting for a person".into(),
        status => status.to_string(),
    }
}

/// Why the rules turned to a person.
pub fn why(cause: &Cause, diagnosis: Diagnosis) -> String {
    let spent =
        |noun: &str, used: &u32, limit: &u32| format!("no {noun} is left ({used} used, limit {limit})");
    match cause {
        Cause::NotRetried => match diagnosis {
            Diagnosis::InDoubt => {
                "the work may have taken effect, so a person must check before it is retried"
            }
            Diagnosis::DataGap => "a data gap is not retried",
            Diagnosis::Timeout => "a timeout is not retried at the same limit",
            Diagnosis::Exception => "the workflow's own code failed between steps",
            _ => "a deterministic failure is not retried",
        }
        .into(),
        Cause::AttemptsSpent { used, limit } => spent("attempt", used, limit),
        Cause::GenerationsSpent { used, limit } => spent("generation", used, limit),
        Cause::WaitsSpent { limit: 0, .. } => "a service is unavailable, and the step may not wait".into(),
        Cause::WaitsSpent { used, limit } => {
            format!("a service is still unavailable, and {}", spent("wait", used, limit))
        }
        Cause::WaitTooLong { wait, longest } => {
            format!("a service is unavailable for {wait}, and no wait may be longer than {longest}")
        }
        Cause::NoMessage { topic } => format!("no message came on {topic} before its timeout"),
        Cause::Uncaught { step } => format!("it did not catch the failure of {step}"),
        Cause::PassesSpent { passes: 1 } => "its workflow raised or died, and got no further".into(),
        Cause::PassesSpent { passes } => {
            format!("its workflow raised or died {passes} times in a row, and got no further")
        }
        Cause::Breaker => {
            "the breaker tripped: two generations failed the same way, with nothing changed".into()
        }
        Cause::PastDeadline { wait, left } => {
            format!("the next try is {wait} away, and the run has {left} left")
        }
        Cause::Committed { step } => format!("no attempt is left, and regenerating would repeat {step}"),
        Cause::Chain(stop) => stop.to_string(),
        Cause::Approval => "it needs approval".into(),
        Cause::OverBudget { spent, limit } => format!("{spent} is spent, and the cost limit is {limit}"),
        Cause::WouldExceed { spent, needs, limit } => {
            format!(
                "{spent} is spent, and the cost limit is {limit}; this step needs a limit of {}",
                *spent + *needs
            )
        }
        Cause::Pool { pool, bar, .. } => barred(pool, *bar),
        Cause::NotUndone { .. } => "its work was declined, and could not be undone".into(),
        Cause::ApprovedOther { .. } => "what was approved is not what is asked now".into(),
        Cause::Diverged { names, .. } => {
            format!("it has already started, and is now called with a different {}", list(names))
        }
        Cause::Suspected(Suspicion::Restored) => {
            "the run was restored from a backup, and this step may have run after the backup was made".into()
        }
        Cause::Suspected(Suspicion::Repeats(other)) => {
            format!("{other} was recorded with the same function and arguments")
        }
        Cause::Suspected(Suspicion::Stopped) => "it was running when the earlier run ended".into(),
        Cause::Suspected(Suspicion::Done(why)) => format!("its work has taken effect before, and {why}"),
        Cause::Suspected(Suspicion::Replaces) => {
            "it is new, and may repeat work of the earlier run that its list or plan no longer has".into()
        }
    }
}
