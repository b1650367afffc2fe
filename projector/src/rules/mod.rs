//! The rules. Each lives here, once.
//!
//! `Decision::judge` hands each command to its rule. These modules decide the sections of `docs/rules.md`:
//!
//! | Section | Module |
//! |---|---|
//! | Budgets | `allowance` (which limits hold, and backoff), `attempt` (starting work), `failure` (running out) |
//! | Cost | `money` |
//! | Pools | `sharing`, and [`pools`](crate::pools) for what the pools themselves decide |
//! | Time | `judge` and `advance_under` here: the deadline comes first, and time never goes back. What the time is comes from the ledger's `clock.rs` |
//! | Diagnosis | `failure` |
//! | Outages | `outage` |
//! | Time and messages | `waiting` |
//! | The same work | `key`, `items`, and `identity` for approvals and arguments |
//! | Regeneration and the breaker | `generation` |
//! | Gates | `ladder` (tiers, offers and notifications), `response`, `exception` |
//! | Reviews | `review` |
//! | Running again | `rerun` |
//! | Final failures | `giving_up` |
//! | Workers | `passes` |
//! | Resume | `driver`, and `attempt` for results that come from a superseded one |
//! | Endings | `ending` |
//! | Replay | `version_1` holds what older rules decided otherwise |
//!
//! `job` and [`reroute`](crate::reroute) decide what `docs/engines.md` says of the next engine.
//!
//! A rule checks everything that could refuse a command before it emits its first event, so a
//! refusal never leaves a change behind. The exception is `begin`, which puts the state back.

mod allowance;
mod attempt;
mod driver;
mod ending;
mod exception;
mod failure;
mod generation;
mod giving_up;
mod identity;
mod items;
mod job;
mod key;
mod ladder;
mod money;
mod outage;
mod passes;
mod rerun;
mod response;
mod review;
mod sharing;
mod version_1;
mod waiting;

pub use allowance::most_starts;
pub use ending::UNDO_LIMIT;
pub use ladder::NOTIFICATION_TRIES;
pub use outage::{USUAL_WAITS, most_waits};
pub use waiting::MOST_MESSAGES;

use crate::{Command, Event, Refusal, State, StepState, types::*};

/// The version of these rules, recorded with each commit.
pub const RULES: u16 = 2;

/// Decides a command. No events means that what it asks for is already so.
pub fn decide(state: &State, command: &Command, now: Time) -> Result<Vec<Event>, Refusal> {
    advance(&mut state.clone(), command, now)
}

/// Decides a command and applies its events. A refusal leaves the state as it was.
pub fn advance(state: &mut State, command: &Command, now: Time) -> Result<Vec<Event>, Refusal> {
    advance_under(RULES, state, command, now)
}

/// As [`advance`], by that version of the rules. A commit is replayed under the rules that decided it.
pub fn advance_under(
    rules: u16,
    state: &mut State,
    command: &Command,
    now: Time,
) -> Result<Vec<Event>, Refusal> {
    let mut decision = Decision {
        under_rules_1: rules == 1,
        now: now.max(state.now),
        state,
        // An event is large, and most commits have one or two.
        events: Vec::with_capacity(2),
        admission: None,
        held_back: None,
    };
    decision.judge(command)?;
    if !decision.under_rules_1 && !decision.events.is_empty() {
        decision.merge_undos();
    }
    Ok(decision.events)
}

type RuleResult<T = ()> = Result<T, Refusal>;

/// One command's decision under way. Each event is applied at once, for the next rule to read.
struct Decision<'a> {
    state: &'a mut State,
    now: Time,
    events: Vec<Event>,
    under_rules_1: bool,
    /// What the pools said, if the command brings that.
    admission: Option<Admission>,
    /// Why work that the rules were about to start must wait for running work or for a pool.
    held_back: Option<Refusal>,
}

/// What a host says of a step when it asks to move it on.
#[derive(Clone, Copy)]
struct Call<'a> {
    path: &'a StepPath,
    spec: &'a Spec,
    inputs: Digest,
    arguments: Option<&'a Arguments>,
    folder: Option<Digest>,
}

impl Decision<'_> {
    fn judge(&mut self, command: &Command) -> RuleResult {
        if self.state.started.is_none() && !matches!(command, Command::Start { .. } | Command::Enqueue { .. })
        {
            return Err(Refusal::NotStarted);
        }
        let overdue = self.state.deadline().is_some_and(|deadline| deadline <= self.now);
        if overdue && *command != Command::Expire {
            return Err(Refusal::Overdue);
        }
        match command {
            Command::Start { run, setup } => self.start(run, setup),
            Command::Drive { lease, dead } => self.drive(lease, dead.as_ref()),
            Command::Release { driver, departure } => self.release(*driver, *departure),
            Command::Reload { driver, workflow, tiers } => self.reload(*driver, *workflow, tiers),
            Command::Begin { driver, step, spec, inputs, gaps: _, arguments, folder, admission, recalls } => {
                self.check_fresh(step, *recalls)?;
                self.admission = admission.as_deref().cloned();
                let arguments = arguments.as_deref();
                self.begin(*driver, Call { path: step, spec, inputs: *inputs, arguments, folder: *folder })
            }
            Command::Charge { ticket, total } => self.charge(ticket, *total),
            Command::Complete { ticket, artifact, cost, committed, late } => {
                self.complete(ticket, *artifact, *cost, *committed, *late)
            }
            Command::Fail { ticket, failure, cost, late } => self.fail(ticket, failure, *cost, *late),
            Command::Plan { ticket, plan, names, cost, late } => {
                self.plan(ticket, *plan, names, *cost, *late)
            }
            Command::Survey { ticket, tree } => self.survey(ticket, *tree),
            Command::NoteDenials { ticket, denials } => self.note_denials(ticket, denials),
            Command::Report { ticket, word, cost, late } => self.report(ticket, word, *cost, *late),
            Command::Settle { driver, step, tree, landed } => self.settle(*driver, step, *tree, *landed),
            Command::Conclude { driver, step, artifact } => self.conclude(*driver, step, *artifact),
            Command::Finish { driver, artifact } => self.finish(*driver, *artifact),
            Command::Respond { gate, answer } => self.respond(*gate, answer),
            Command::Climb { gate } => self.climb(*gate),
            Command::Signal { about, sender } => self.start_notification(*about, sender),
            Command::Signalled { about, sender, error } => {
                self.record_notification_result(*about, sender, error.as_deref())
            }
            Command::Expire => self.expire(),
            Command::Cancel { by } => self.cancel(by),
            Command::Compensate { driver } => self.compensate(*driver),
            Command::Compensated { driver, error } => self.compensated(*driver, error.as_deref()),
            Command::List { driver, step, items, labels } => self.list(*driver, step, items, *labels),
            Command::Land { ticket } => self.land(ticket),
            Command::Raise { driver, failure } => self.raise(*driver, failure),
            Command::Pass { driver } => self.pass(*driver),
            Command::Restore => self.restore(),
            Command::Limit { driver, jobs } => self.limit(*driver, *jobs),
            Command::Send { topic, value, key } => self.send(topic, *value, *key),
            Command::Enqueue { run, setup } => self.enqueue(run, setup),
            Command::Serve { lease, dead } => self.serve(lease, dead.as_ref()),
            Command::GiveUp { driver, step, origin } => self.pass_failure_up(*driver, step, origin),
            Command::Postpone { ticket, failure } => self.await_verifier(ticket, failure),
            Command::Nudge { pool, news } => {
                self.nudge(pool, *news);
                Ok(())
            }
            Command::NotePool { pool, declared, kept } => {
                self.note_pool(pool, *declared, *kept);
                Ok(())
            }
            Command::Refuse { driver, origin } => self.reject_for(*driver, origin),
            Command::Succeed { successor, by, void } => self.name_successor(successor, by, void.as_ref()),
            Command::Rerun(order) => self.rerun(order),
            Command::NoteLoss => {
                self.emit(Event::LossNoted);
                Ok(())
            }
        }
    }

    fn emit(&mut self, event: Event) {
        self.forfeit_before(&event);
        let event = if self.under_rules_1 { self.as_in_rules_1(event) } else { event };
        self.state.apply(&event, self.now);
        self.events.push(event);
    }

    /// A step that an earlier check, or an earlier event, has shown to exist.
    fn step(&self, path: &StepPath) -> &StepState {
        &self.state.steps[path]
    }

    /// Whether a step is a job that is a run of its own, and so has nobody to ask.
    fn is_standalone(&self, path: &StepPath) -> bool {
        self.step(path).spec.kind.terms().is_some_and(|terms| terms.standalone)
    }

    fn next_gate(&self) -> u32 {
        self.state.gates.size() as u32 + 1
    }

    fn check_active(&self) -> RuleResult {
        if self.state.is_active() { Ok(()) } else { Err(Refusal::Ended(self.state.status())) }
    }

    fn check_due(&self, at: Time) -> RuleResult {
        if at <= self.now { Ok(()) } else { Err(Refusal::NotDue { at, wait: at - self.now }) }
    }
}
