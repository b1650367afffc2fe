//! What if the budgets had been different? The history is decided again, up to the first change.
//!
//! Past that point the work never ran, so nothing is claimed of it.

use crate::{Account, Activity, History, Record, Total};
use recoup_projector::reroute::{Choice, Facts, Route, reroute};
use recoup_projector::{
    Command, Cost, Ending, Event, Kind, Refusal, Rung, Span, Spec, State, StepPath, Time,
};
use recoup_projector::{advance_under, display};
use serde::Serialize;

/// One other budget: for the run, or in place of one step's own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    /// The step, if it is for one.
    pub step: Option<StepPath>,
    /// The budget.
    pub limit: Limit,
}

/// A budget, and its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the budget of its name")]
pub enum Limit {
    Iterations(u32),
    Attempts(u32),
    Generations(u32),
    Waits(u32),
    Escalations(u32),
    Cost(Option<Cost>),
    Timeout(Span),
    Backoff(Span),
    Wall(Span),
}

/// The first decision that changes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChangedDecision {
    /// Its commit, or its attempt in a reroute record.
    pub seq: u64,
    /// The time since the start.
    pub at: Span,
    /// What happened, as lines of a history.
    pub recorded: Vec<String>,
    /// What the other budgets decide.
    pub decided: Vec<String>,
    /// Which way that goes.
    pub course: Course,
    /// The attempts that were made after it, with all cost since. Only if the other budgets stop sooner.
    pub spent_after: Option<Total>,
    /// How long the history went on after it.
    pub lasted: Span,
}

/// How a changed decision compares with the recorded one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Course {
    /// It gives up, or asks a person, where the history went on.
    StopsSooner,
    /// It goes on where the history stopped.
    GoesFurther,
    /// Neither, as when only a wait differs.
    Differs,
}

fn adjust(command: &Command, settings: &[Setting]) -> Command {
    let mut command = command.clone();
    for Setting { step: only, limit } in settings {
        match (&mut command, *limit) {
            (Command::Start { setup, .. } | Command::Enqueue { setup, .. }, limit) if only.is_none() => {
                match limit {
                    Limit::Iterations(count) => setup.budget.iterations = count,
                    Limit::Attempts(count) => setup.budget.attempts = count,
                    Limit::Generations(count) => setup.budget.generations = count,
                    Limit::Waits(count) => setup.budget.waits = Some(count),
                    Limit::Escalations(count) => setup.budget.escalations = count,
                    Limit::Cost(cost) => setup.budget.cost = cost,
                    Limit::Timeout(span) => setup.budget.timeout = span,
                    Limit::Backoff(span) => setup.budget.backoff = span,
                    Limit::Wall(_) => {}
                }
            }
            (Command::Begin { step, spec, .. }, limit) => {
                // A dispatched job's own limits are its run's, and no run has a wall of its own.
                let whole = matches!(limit, Limit::Wall(_))
                    || spec.kind.terms().is_some_and(|terms| terms.standalone);
                if only.as_ref().map_or(whole, |only| {
                    only == step || step.parent().as_ref() == Some(only) && is_item(step)
                }) {
                    adjust_step(spec, limit);
                }
            }
            _ => {}
        }
    }
    command
}

pub(crate) fn is_item(step: &StepPath) -> bool {
    step.parent().is_some() && step.name().bytes().all(|byte| byte.is_ascii_digit())
}

fn adjust_step(spec: &mut Spec, limit: Limit) {
    match (limit, &mut spec.kind) {
        (Limit::Iterations(count), _) => spec.limits.iterations = Some(count),
        (Limit::Attempts(count), _) => spec.limits.attempts = Some(count),
        // Setting its generations is what makes a call a sub-workflow that regenerates.
        (Limit::Generations(count), Kind::Call) => {
            spec.kind = Kind::Workflow;
            spec.limits.generations = Some(count);
        }
        (Limit::Generations(count), _) => spec.limits.generations = Some(count),
        (Limit::Waits(count), _) => spec.limits.waits = Some(count),
        (Limit::Backoff(span), _) => spec.limits.backoff = Some(span),
        (Limit::Wall(span), Kind::Job(terms)) => terms.wall = Some(span),
        (Limit::Wall(_) | Limit::Escalations(_) | Limit::Cost(_) | Limit::Timeout(_), _) => {}
    }
}

/// What an event decides, without the limits that it cites. Those differ wherever a budget does.
#[derive(PartialEq)]
enum Essence<'a> {
    Starts(&'a StepPath, Option<Span>),
    Waits(&'a StepPath, Span),
    GivesUp(&'a StepPath),
    Asks(u32, Option<u32>),
    Goes(Option<&'a Choice>),
    Other(&'a Event),
}

fn essence(event: &Event) -> Option<Essence<'_>> {
    Some(match event {
        Event::RunStarted { .. }
        | Event::Declared { .. }
        | Event::PassStarted { .. }
        | Event::Reserved { .. } => return None,
        Event::AttemptStarted { step, within, .. } | Event::GenerationStarted { step, within, .. } => {
            Essence::Starts(step, *within)
        }
        Event::IterationStarted { step, .. } | Event::UndoStarted { step, .. } => Essence::Starts(step, None),
        Event::Scheduled { step, wait, .. }
        | Event::Unavailable { step, wait, .. }
        | Event::EngineAwaited { step, wait, .. }
        | Event::VerifierAwaited { step, wait, .. } => Essence::Waits(step, *wait),
        Event::Exhausted { step, .. } | Event::GaveUp { step, .. } => Essence::GivesUp(step),
        Event::GateOpened { gate, rung, .. } | Event::GateClimbed { gate, rung } => {
            Essence::Asks(*gate, if let Rung::Tier { tier, .. } = rung { Some(*tier) } else { None })
        }
        Event::Routed { route, .. } => Essence::Goes(goes(route)),
        // A notification's retry follows the backoff, and decides nothing.
        Event::SignalFailed { .. } => return None,
        other => Essence::Other(other),
    })
}

fn goes(route: &Route) -> Option<&Choice> {
    Some(&route.routing.choice).filter(|choice| matches!(choice, Choice::Next { .. }))
}

/// How far these events let the work go on. Lower is sooner.
///
/// An attempt that lives through a critique goes further than one that fails, also if the cost limit then holds it.
fn reach(events: &[Event]) -> (bool, u8) {
    let reach = |event: &Event| match event {
        Event::Ended { ending: Ending::TimedOut | Ending::Failed } => 0,
        Event::GateOpened { rung: Rung::Parked, .. } | Event::GateClimbed { rung: Rung::Parked, .. } => 1,
        Event::GateOpened { .. } => 2,
        Event::Exhausted { .. } | Event::GaveUp { .. } | Event::UndoFailed { again: None, .. } => 3,
        Event::AttemptFailed { .. } | Event::AttemptHeld { .. } => 4,
        _ => 5,
    };
    let lives = events.iter().any(|event| matches!(event, Event::Critiqued { .. }));
    (lives, events.iter().map(reach).min().unwrap_or(5))
}

fn course<T: Ord>(decided: T, recorded: T) -> Course {
    match decided.cmp(&recorded) {
        std::cmp::Ordering::Less => Course::StopsSooner,
        std::cmp::Ordering::Equal => Course::Differs,
        std::cmp::Ordering::Greater => Course::GoesFurther,
    }
}

fn total(account: &Account, counts: impl Fn(&Activity) -> bool) -> Total {
    account.attempts().filter(|(activity, _)| counts(activity)).fold(Total::default(), Total::with)
}

impl History {
    /// The first decision that these settings change, or `None` if they change none.
    pub fn what_if(&self, settings: &[Setting]) -> Option<ChangedDecision> {
        let mut state = State::new(self.run.clone());
        for (seq, commit) in (1..).zip(&self.commits) {
            let deadline = state.deadline().filter(|deadline| *deadline <= commit.at);
            let (at, command) = match deadline.filter(|_| commit.command != Command::Expire) {
                Some(deadline) => (deadline, Command::Expire),
                None => (commit.at, adjust(&commit.command, settings)),
            };
            let decided = advance_under(commit.rules, &mut state, &command, at);
            let events = decided.as_deref().unwrap_or_default();
            if decided.is_err()
                || !events.iter().filter_map(essence).eq(commit.events.iter().filter_map(essence))
            {
                return Some(self.changed_decision(seq, at, &decided, state.spent.cost));
            }
        }
        None
    }

    fn changed_decision(
        &self,
        seq: u64,
        at: Time,
        decided: &Result<Vec<Event>, Refusal>,
        spent: Cost,
    ) -> ChangedDecision {
        let commit = &self.commits[seq as usize - 1];
        let recorded = &commit.events;
        let account = Account::of(&self.commits);
        let tell = |events: &[Event]| {
            events.iter().filter_map(|event| Some(display::tell(&self.run, event)?.to_string())).collect()
        };
        let reaches = [decided.as_deref().unwrap_or_default(), recorded].map(reach);
        // A new attempt in place of a further iteration is another way on, and nobody knows where it leads.
        let both_go_on = reaches.iter().all(|(_, reach)| *reach >= 4);
        let course = if both_go_on { Course::Differs } else { course(reaches[0], reaches[1]) };
        // An attempt that was under way goes on to cost something too.
        let after =
            Total { cost: account.total().cost - spent, ..total(&account, |activity| activity.seq >= seq) };
        ChangedDecision {
            seq,
            at: at - account.began,
            recorded: tell(recorded),
            decided: match (decided, &commit.command) {
                (Ok(events), _) => tell(events),
                (Err(Refusal::NotDue { wait, .. }), Command::Expire) => {
                    vec![format!("{}  goes on, with {wait} left", self.run)]
                }
                (Err(refusal), _) => vec![format!("not yet: {refusal}")],
            },
            course,
            spent_after: Some(after).filter(|_| course == Course::StopsSooner),
            lasted: account.until - at,
        }
    }
}

impl Record {
    /// As [`History::what_if`], for a chain that [`replay`](Self::replay) gave. Only `attempts` and `wall` bear on it.
    pub fn what_if(&self, chain: &recoup_projector::Chain, settings: &[Setting]) -> Option<ChangedDecision> {
        let again = |route: &Route| {
            let mut facts: Facts = route.facts.clone();
            for setting in settings
                .iter()
                .filter(|it| it.step.as_ref().is_none_or(|step| *step == self.entries()[0].step))
            {
                match setting.limit {
                    Limit::Attempts(count) => facts.max_attempts = count,
                    Limit::Wall(span) => facts.terms.wall = Some(span),
                    _ => {}
                }
            }
            Route { routing: reroute(&facts), facts }
        };
        let (recorded, decided) =
            chain.routes.iter().map(|route| (route, again(route))).find(|(was, is)| goes(was) != goes(is))?;
        let seq = recorded.facts.history.len() as u64;
        let account = Account::of_record(self);
        let course = course(goes(&decided).is_some(), goes(recorded).is_some());
        let at = account
            .activities
            .iter()
            .find(|activity| activity.seq == seq)
            .and_then(|last| last.to)
            .unwrap_or(account.began);
        Some(ChangedDecision {
            seq,
            at: at - account.began,
            recorded: vec![crate::record::tell(recorded)],
            decided: vec![crate::record::tell(&decided)],
            course,
            spent_after: Some(total(&account, |activity| activity.seq > seq))
                .filter(|_| course == Course::StopsSooner),
            lasted: account.until - at,
        })
    }
}
