//! The fold. It records what was decided, and never consults a limit.
//!
//! An event that names an unknown step or gate changes nothing, so that no history can make
//! the fold panic. Replay is what finds such a history out.

use super::{Divergence, Failed, Fate, Link, Phase, PoolWait, State, StepState, Table, keys::Work};
use crate::{Completion, Departure, Ending, Event, PaidBy, Suspicion, types::*};

impl State {
    /// Folds in one event that was decided at `at`.
    pub fn apply(&mut self, event: &Event, at: Time) {
        self.now = self.now.max(at);
        let now = self.now;
        if self.is_progress(event) {
            self.passes.fruitless = 0;
            self.passes.is_stalled = false;
        }
        if let Some((step, upshot)) = event.upshot() {
            self.settle(step, upshot);
        }
        match event {
            Event::RunStarted { run, setup } => {
                self.run = run.clone();
                self.setup = setup.clone();
                self.started = Some(now);
            }
            Event::Reloaded { workflow, tiers } => {
                self.setup.workflow = Some(*workflow);
                self.setup.tiers = tiers.clone();
            }
            Event::DriverTook { lease } => {
                self.driver = Some(lease.clone());
                self.drivers += 1;
                self.departure = None;
                self.passes.is_served = false;
                self.answered = false;
                self.forget_pool_waits(|_, wait| wait.bar == Bar::Busy);
            }
            Event::DriverLeft { departure } => {
                self.driver = None;
                self.departure = Some(*departure);
                self.answered = false;
                self.forget_pool_waits(|_, wait| wait.bar == Bar::Busy);
            }
            Event::Declared { step, spec, allowance, inputs, newcomer, arguments, folder } => {
                self.meet(step, *allowance);
                self.edit(step, |s| {
                    // A draft that was made from other inputs is of no use. A host's inputs vary with the order in
                    // which its steps finish, so its arguments are compared instead, before this.
                    if s.inputs != *inputs && arguments.is_none() {
                        s.draft = None;
                    }
                    if (s.spec.kind.noun(), s.spec.kind.topic()) != (spec.kind.noun(), spec.kind.topic()) {
                        s.due = None;
                        s.kept = None;
                    }
                    // Once its new arguments are on record, its stored value is of none that are.
                    if let Some(before) = s.divergence.as_mut().filter(|_| s.arguments != *arguments) {
                        before.phase = Phase::Idle;
                    }
                    s.spec = spec.clone();
                    s.allowance = *allowance;
                    s.inputs = *inputs;
                    s.newcomer = *newcomer;
                    s.arguments = arguments.clone();
                    s.folder = *folder;
                });
            }
            Event::AttemptStarted { step, warrant, within, key, .. } => {
                self.spent.paid_by_waits += u32::from(matches!(warrant, PaidBy::Wait { .. }));
                self.start_work(step, *within, Some(*key));
            }
            Event::GenerationStarted { step, within, key, .. } => self.start_generation(step, *within, *key),
            Event::GroupOpened { step } => self.edit(step, |s| {
                s.phase = Phase::Open;
                s.ran = true;
                s.leave_retired_keys();
            }),
            Event::Planned { step, plan, names } => self.plan(step, *plan, names),
            Event::Critiqued { step, critique, .. } => self.edit(step, |s| {
                s.critique = Some(critique.clone());
                s.phase = Phase::Paused(s.time_left(now));
            }),
            Event::IterationStarted { step, iteration, .. } => self.iterate(step, *iteration),
            Event::Charged { step, amount } => self.charge(step, *amount),
            Event::AttemptFailed { step, attempt, failure, diagnosis } => {
                // The breaker compares generations in a row. This failure comes between two, so the earlier
                // is forgotten.
                self.edit(step, |s| s.fingerprint = None);
                self.fail(step, *attempt, None, failure, *diagnosis);
            }
            Event::Routed { step, route } => {
                self.edit(step, |s| s.chain.routes.push(s.chain.with_history(route)))
            }
            Event::Surveyed { step, tree } => self.edit_link(step, |link| link.survey = Some(*tree)),
            Event::Denied { step, denials } => {
                self.edit_link(step, |link| link.denials.extend_from_slice(denials));
            }
            Event::AttemptHeld { step, failure } => self.hold(step, failure),
            Event::Dispatched { step, dispatch, reason, tokens, retry_after } => {
                self.edit(step, |s| s.phase = Phase::Stopped);
                self.edit_link(step, |l| {
                    l.dispatch = Some(dispatch.clone());
                    l.reason = reason.clone();
                    l.tokens = *tokens;
                    l.returns = retry_after.map(|wait| now + wait);
                    l.held = None;
                });
            }
            Event::AttemptStopped { step, in_doubt } => {
                self.edit(step, |s| {
                    // Its one result has come, so no driver can send another.
                    if matches!(s.phase, Phase::Done(..)) {
                        s.driver = 0;
                    }
                    s.phase = Phase::Stopped;
                });
                if *in_doubt {
                    self.doubt(step);
                }
            }
            Event::LimitRaised { step, .. } => self.edit(step, |s| s.timeouts += 1),
            Event::Scheduled { step, wait, .. } => self.edit(step, |s| s.phase = Phase::Backoff(now + *wait)),
            Event::Exhausted { step, .. } => self.exhaust(step),
            Event::GenerationFailed { step, generation, origin, failure, print, diagnosis, .. } => {
                self.edit(step, |s| {
                    s.failing = None;
                    s.fingerprint = Some(print.clone());
                });
                self.fail(step, *generation, Some(origin), failure, *diagnosis);
            }
            Event::GenerationKept { step, .. } => {
                self.unblockings += 1;
                self.edit(step, |s| s.failing = None);
            }
            Event::DoubtLifted { step } => self.lift_doubt(step),
            Event::Completed { step, artifact, how, committed } => {
                self.complete(step, *artifact, *how, *committed)
            }
            Event::GateOpened { gate, step, diagnosis, cause, rung, offers } => {
                self.open_gate(*gate, step, *diagnosis, cause, offers);
                self.place(*gate, *rung);
            }
            Event::GateClimbed { gate, rung } => self.place(*gate, *rung),
            Event::GateClosed { gate } => {
                // Other steps may have waited behind a pool's gate. They ask again, and one of them opens the next.
                self.unblockings += u64::from(self.pool_gates.contains_key(gate));
                self.edit_gate(*gate, |g| g.fate = Fate::Closed);
            }
            Event::SignalStarted { about, sender, attempt } => {
                self.edit_notification(*about, |notification| {
                    notification.sender = Some(sender.clone());
                    notification.tries = *attempt;
                })
            }
            Event::SignalSent { about } => self.notification_sent(*about),
            Event::SignalFailed { about, error, again } => self.edit_notification(*about, |notification| {
                notification.sender = None;
                notification.error = Some(error.clone());
                notification.due = again.map(|wait| now + wait);
            }),
            Event::WaitStarted { gate } => self.start_wait(*gate),
            Event::Responded { gate, answer } => self.respond(*gate, answer),
            Event::Consumed { gate } => self.consume(*gate),
            Event::Stripped { gate } => self.edit_gate(*gate, |g| g.fate = Fate::Stripped),
            Event::Granted { limit } => {
                self.setup.budget.cost = Some(*limit);
                self.budget_gate = None;
            }
            Event::Compensating { by } => self.rejected_by = Some(by.clone()),
            Event::UndoStarted { undo, attempt, .. } => self.start_undo(*undo, *attempt),
            Event::Undone { undo, .. } => self.undone(*undo),
            Event::UndoFailed { undo, error, again, .. } => self.fail_undo(*undo, error, *again),
            Event::Ended { ending } => self.end(ending),
            Event::Listed { step, new, labels } => self.list(step, new, *labels),
            Event::Landed { step } => self.edit(step, |s| s.landed = true),
            Event::Diverged { step, arguments } => self.diverge(step, arguments),
            Event::ValueKept { step } => self.edit(step, |s| {
                s.phase = s.divergence.take().map_or(s.phase, |divergence| divergence.phase);
                s.keeps_value = true;
            }),
            Event::Suspected { step, suspicion } => self.suspect(step, suspicion),
            Event::UndoMerged { undo, into } => self.merge_undo(*undo, *into),
            Event::Raised { failure } => self.raise(failure),
            Event::Recovered => self.edit(&StepPath::body(), |s| s.phase = Phase::Idle),
            Event::Restored => self.restores += 1,
            Event::Limited { jobs } => self.slots = Some(*jobs),
            Event::Unavailable { step, failure, wait, .. } => self.edit(step, |s| {
                s.waits += 1;
                s.reruns += 1;
                s.phase = Phase::Outage(now + *wait);
                s.draft = if let Some(Detail::Draft(draft)) = failure.detail { Some(draft) } else { None };
            }),
            Event::Resumed { step, within } => self.resume(step, *within),
            Event::EngineAwaited { step, place, wait, .. } => self.edit(step, |s| {
                s.waits += 1;
                s.reruns += 1;
                s.phase = Phase::Outage(now + *wait);
                s.chain.awaited = *place;
            }),
            Event::VerifierAwaited { step, wait, .. } => self.edit(step, |s| {
                s.waits += 1;
                s.reruns += 1;
                if let Phase::Running(Some(until)) = &mut s.phase {
                    *until = *until + *wait;
                }
            }),
            Event::Sleeping { step, wait } => self.start_waiting(step, Phase::Asleep(now + *wait)),
            Event::Listening { step, wait, .. } => {
                self.start_waiting(step, Phase::Listening(wait.map(|wait| now + wait)))
            }
            Event::ResultKept { .. } => {}
            Event::MessageSent { number, topic, value, key } => {
                self.hold_message(*number, topic, *value, *key)
            }
            Event::MessageTaken { number, topic, .. } => {
                self.messages.held.remove_mut(&(topic.clone(), *number));
            }
            Event::MessagesStripped { .. } => self.messages.held = Table::default(),
            Event::GaveUp { step, diagnosis, cause } => {
                self.edit(step, |s| s.gave_up = Some(Box::new((*diagnosis, cause.clone()))))
            }
            Event::Queued => self.departure = Some(Departure::Stopped),
            Event::PassStarted { pass, .. } => {
                self.passes.fruitless = *pass;
                self.passes.is_served = true;
            }
            Event::PassFailed { wait } => self.passes.due = now + *wait,
            Event::Stalled { .. } => self.passes.is_stalled = true,
            Event::Reserved { step, need, hold, .. } => self.reserve(step, *need, *hold),
            Event::Forfeited { step, amount } => {
                self.charge(step, *amount);
                self.edit(step, |s| s.has_forfeited = true);
            }
            Event::Overspent { step } => self.edit(step, |s| s.has_overspent = true),
            Event::StoppedForCost { step } => self.edit(step, |s| {
                s.phase = Phase::Unfunded;
                s.reruns += 1;
            }),
            Event::PoolAwaited { step, pool, bar, wait } => {
                self.await_pool(step, pool, PoolWait { bar: *bar, until: wait.map(|wait| now + wait) })
            }
            Event::PoolChanged { pool } => {
                self.forget_pool_waits(|other, _| other == pool);
                self.answered = true;
                self.unblockings += 1;
            }
            Event::PoolKept { pool, .. } => self.pools_noted.set(pool, true),
            Event::SentBack { step, gate } => self.send_back(step, *gate),
            Event::Follows { step, gate } => self.edit(step, |s| s.follows = Some(*gate)),
            Event::Withdrawn { step, gate } => self.withdraw(step, *gate),
            Event::UndoOwed { undo, gate, .. } => self.owe_undo(*undo, *gate),
            Event::Reopened { step, why, keeps_steps } => self.reopen(step, *why, *keeps_steps),
            Event::Succeeded { successor, .. } => self.successor = Some(successor.clone()),
            Event::Rerun { run, .. } => self.rerun(run),
            Event::Displaced { step } => self.edit(step, |s| s.has_displaced = true),
            Event::LossNoted => self.has_lost_commits = true,
        }
    }

    /// Whether the run gets further, so that a worker's passes are counted afresh. Each of these is bounded in
    /// its own way, or needs a person.
    fn is_progress(&self, event: &Event) -> bool {
        match event {
            Event::DriverLeft { departure } => *departure != Departure::Failed && !self.passes.is_stalled,
            Event::GateOpened { diagnosis, .. } => *diagnosis != Diagnosis::Exception,
            Event::AttemptStarted { .. }
            | Event::IterationStarted { .. }
            | Event::GenerationStarted { .. }
            | Event::Resumed { .. }
            | Event::Sleeping { .. }
            | Event::Listening { .. }
            | Event::Completed { .. }
            | Event::Responded { .. }
            | Event::Recovered => true,
            _ => false,
        }
    }

    fn start_waiting(&mut self, path: &StepPath, phase: Phase) {
        self.edit(path, |s| {
            s.phase = phase;
            s.due = phase.due();
            s.ran = true;
        });
    }

    pub(super) fn edit(&mut self, path: &StepPath, change: impl FnOnce(&mut StepState)) {
        let Some(step) = self.steps.get_mut(path) else { return };
        let ran = matches!(step.phase, Phase::Running(_));
        let started_steps = step.starts_steps();
        let waited = step.indexed();
        let phase = step.phase;
        let (had_started, was_declined) = (step.has_started(), step.is_declined());
        change(step);
        if step.has_started() && !had_started {
            step.began_at = self.completions;
        }
        if step.is_declined() != was_declined {
            self.declined.set(path, !was_declined);
        }
        // What kept it out of one phase says nothing of the next.
        if step.phase != phase && !self.pool_waits.is_empty() {
            self.pool_waits.remove_mut(path);
        }
        let waits = step.indexed();
        if started_steps && !step.starts_steps() {
            self.closings += 1;
        }
        if ran != matches!(step.phase, Phase::Running(_)) {
            self.running.set(path, !ran);
        }
        if waited != waits {
            self.index(path, waited, false);
            self.index(path, waits, true);
        }
    }

    fn edit_link(&mut self, path: &StepPath, change: impl FnOnce(&mut Link)) {
        self.edit(path, |s| {
            if let Some(link) = s.chain.links.last_mut() {
                change(link);
            }
        });
    }

    fn hold(&mut self, path: &StepPath, failure: &RecordedFailure) {
        let now = self.now;
        self.edit(path, |s| s.phase = Phase::Held(s.time_left(now)));
        self.edit_link(path, |link| link.held = Some(failure.clone()));
    }

    fn meet(&mut self, path: &StepPath, allowance: Allowance) {
        if !self.steps.contains_key(path) {
            let step = StepState::new(self.steps.size() as u32, Spec::default(), allowance);
            self.steps.insert_mut(path.clone(), step);
        }
    }

    fn start_work(&mut self, path: &StepPath, within: Option<Span>, key: Option<u32>) {
        let now = self.now;
        let driver = self.drivers;
        self.spent.attempts += 1;
        self.leave_undone_keys(path);
        self.edit(path, |s| {
            s.used += 1;
            s.phase = Phase::Running(within.map(|span| now + span));
            s.ran = true;
            s.iteration = 1;
            s.driver = driver;
            s.key = key.unwrap_or(s.used);
            s.priced = false;
            s.unpriced += 1;
            s.begin_execution();
            s.critique = None;
            s.draft = None;
            s.landed = false;
            s.divergence = None;
            s.payer = None;
            if s.spec.kind.terms().is_some() {
                s.chain.start(now);
            }
        });
        self.record_work(path, false);
    }

    fn start_generation(&mut self, path: &StepPath, within: Option<Span>, key: Option<u32>) {
        let beneath: Vec<_> = self.beneath(path).map(|(path, _)| path.clone()).collect();
        let is_a_successor = !self.line.is_empty();
        for path in &beneath {
            self.edit(path, |s| {
                // Only a rerun begins a generation over work that has landed.
                if is_a_successor && s.committed && matches!(s.phase, Phase::Done(..)) {
                    s.suspicion.get_or_insert(Suspicion::Done(Reopening::Restarted));
                }
                s.ran = false;
                s.failing = None;
                s.divergence = None;
                // A generation that was abandoned did not fail, so the next has none to repeat.
                if s.phase == Phase::Open {
                    s.fingerprint = None;
                }
                // A response that is not yet used, and a wait that is not yet over, carry into the new
                // generation. An attempt does not.
                s.phase = match s.phase {
                    Phase::Paid(gate) => Phase::Paid(gate),
                    Phase::Backoff(due) | Phase::Outage(due) => Phase::Backoff(due),
                    _ => Phase::Idle,
                };
            });
        }
        if self.steps.get(path).is_some_and(|step| step.spec.kind == Kind::Generated) {
            self.start_work(path, within, None);
        } else {
            self.edit(path, |s| {
                s.phase = Phase::Open;
                s.ran = true;
                s.used += 1;
                s.iteration = 0;
                s.key = key.unwrap_or(s.key);
                s.divergence = None;
                s.payer = None;
            });
            self.record_work(path, false);
        }
    }

    /// Notes what a step's present key stands for.
    fn record_work(&mut self, path: &StepPath, completed: bool) {
        let given = self.given_count(path);
        let revisions = self.revisions;
        self.edit(path, |s| {
            let arguments = s.arguments.clone();
            s.keys.record(Work {
                key: s.key,
                completed,
                inputs: Some(s.inputs),
                arguments,
                given,
                revisions,
            });
        });
    }

    fn plan(&mut self, path: &StepPath, plan: Digest, names: &[StepPath]) {
        let earlier = self.steps.get(path).and_then(|step| step.plan);
        self.revisions += u32::from(earlier.is_some_and(|earlier| earlier != plan));
        self.edit(path, |s| {
            s.phase = Phase::Open;
            s.plan = Some(plan);
            s.names.get_or_insert_with(|| names.into());
        });
    }

    fn iterate(&mut self, path: &StepPath, iteration: u32) {
        let now = self.now;
        let driver = self.drivers;
        self.edit(path, |s| {
            if let Phase::Paused(left) = s.phase {
                s.phase = Phase::Running(left.map(|left| now + left));
                s.iteration = iteration;
                s.driver = driver;
                s.begin_execution();
                s.draft = None;
            }
        });
    }

    fn resume(&mut self, path: &StepPath, within: Option<Span>) {
        let now = self.now;
        let driver = self.drivers;
        self.edit(path, |s| {
            s.phase = Phase::Running(within.map(|span| now + span));
            s.driver = driver;
            s.begin_execution();
            s.resumed_after = s.reruns;
        });
    }

    fn fail(
        &mut self,
        path: &StepPath,
        attempt: u32,
        origin: Option<&StepPath>,
        failure: &RecordedFailure,
        diagnosis: Diagnosis,
    ) {
        let failed = Failed { attempt, origin: origin.cloned(), failure: failure.clone(), diagnosis };
        self.edit(path, |s| {
            s.failures.push(failed);
            s.due = None;
        });
        if diagnosis == Diagnosis::InDoubt {
            self.doubt(path);
        }
    }

    fn exhaust(&mut self, path: &StepPath) {
        self.edit(path, |s| s.phase = Phase::Exhausted);
        if let Some(parent) = path.parent() {
            self.edit(&parent, |s| _ = s.failing.get_or_insert_with(|| path.clone()));
        }
    }

    fn doubt(&mut self, path: &StepPath) {
        self.edit(path, |s| s.doubts += 1);
        self.note_undo(path, None, true);
    }

    fn lift_doubt(&mut self, path: &StepPath) {
        self.edit(path, |s| s.doubts = s.doubts.saturating_sub(1));
        self.drop_doubtful_undo(path);
    }

    fn suspect(&mut self, path: &StepPath, suspicion: &Suspicion) {
        self.edit(path, |s| s.ran = true);
        self.leave_undone_keys(path);
        match suspicion {
            Suspicion::Restored => {
                // What ran after the backup was made could not have had a key that was given up before it.
                self.edit(path, StepState::leave_retired_keys);
                self.doubt(path);
            }
            // Whatever may have been done is on record already, with its compensation.
            Suspicion::Stopped | Suspicion::Done(_) | Suspicion::Replaces => self.edit(path, |s| {
                s.doubts += 1;
                s.suspicion = None;
                // If a person has finished work done again, that is new work.
                if let Suspicion::Done(_) = suspicion {
                    s.keys.retire(s.key);
                    s.keys.standing.clear();
                }
            }),
            // The work in question is the other step's, and is undone with that.
            Suspicion::Repeats(_) => self.edit(path, |s| {
                s.doubts += 1;
                s.asked_about = s.arguments.as_deref().map(Arguments::fingerprint);
            }),
        }
    }

    fn diverge(&mut self, path: &StepPath, arguments: &Arguments) {
        if let Some(recorded) = self.steps.get(path).and_then(|step| step.arguments.as_ref()) {
            self.diverged.insert_mut(recorded.fingerprint(), path.clone());
        }
        self.edit(path, |s| {
            let phase = s.divergence.as_ref().map_or(s.phase, |earlier| earlier.phase);
            s.divergence = Some(Box::new(Divergence { phase, arguments: arguments.clone() }));
        });
    }

    fn raise(&mut self, failure: &RecordedFailure) {
        let body = StepPath::body();
        let earlier = self.steps.get(&body).map_or(0, |step| step.failures.len() as u32);
        self.fail(&body, earlier + 1, None, failure, Diagnosis::Exception);
    }

    fn complete(&mut self, path: &StepPath, artifact: Option<Digest>, how: Completion, committed: bool) {
        let revised =
            self.steps.get(path).is_some_and(|step| step.completions > 0 && step.artifact != artifact);
        self.revisions += u32::from(revised);
        let (completions, revisions) = (self.completions + 1, self.revisions);
        self.edit(path, |s| {
            s.completed_at = completions;
            s.revisions = revisions;
            s.payer = None;
            s.is_sent_back = false;
            s.withdrawn = None;
            s.phase = Phase::Done(artifact, how);
            s.artifact = artifact;
            s.divergence = None;
            s.committed |= committed || s.doubts > 0 || how == Completion::Kept;
            s.gap = (how == Completion::Gap).then_some(s.inputs);
            s.doubts = 0;
            s.fingerprint = None;
            s.completions += 1;
            let has_waited = !matches!(how, Completion::Skipped | Completion::Withheld);
            if matches!(s.spec.kind, Kind::Sleep(_) | Kind::Receive { .. }) && has_waited {
                s.kept = Some((artifact, how));
            }
        });
        self.completions = completions;
        if matches!(how, Completion::Ran | Completion::Confirmed) {
            self.leave_undone_keys(path);
            self.record_work(path, true);
            self.note_undo(path, artifact, false);
        } else if how == Completion::Kept {
            self.record_work(path, true);
            self.renew_undo(path, artifact);
        }
    }

    fn end(&mut self, ending: &Ending) {
        self.end_notification.due = self.setup.on_end.then_some(self.now);
        self.ending = Some(ending.clone());
    }
}
