//! The fold. It records what was decided, and never consults a limit.
//!
//! An event that names an unknown step or gate changes nothing, so that no history can make
//! the fold panic. Replay is what finds such a history out.

use super::{Failed, Fate, Gate, Link, Phase, Signal, State, Step, Undo, Undoing};
use crate::{About, Cause, Completion, Ending, Event, Rung, words::*};

impl State {
    /// Folds in one event that was decided at `at`.
    pub fn apply(&mut self, event: &Event, at: Time) {
        self.now = self.now.max(at);
        let now = self.now;
        match event {
            Event::RunStarted { run, setup } => {
                (self.run, self.setup, self.started) = (run.clone(), setup.clone(), Some(now));
            }
            Event::Reloaded { workflow, tiers } => {
                (self.setup.workflow, self.setup.tiers) = (Some(*workflow), tiers.clone());
            }
            Event::DriverTook { lease } => {
                self.driver = Some(lease.clone());
                self.drivers += 1;
                (self.departure, self.answered) = (None, false);
            }
            Event::DriverLeft { departure } => {
                (self.driver, self.departure, self.answered) = (None, Some(*departure), false);
            }
            Event::Declared { step, spec, allowance, inputs, newcomer } => {
                self.declare(step, spec, *allowance, *inputs, *newcomer);
            }
            Event::AttemptStarted { step, within, key, .. } => self.start_work(step, *within, Some(*key)),
            Event::GenerationStarted { step, within, .. } => self.start_generation(step, *within),
            Event::GroupOpened { step } => self.edit(step, |s| (s.phase, s.ran) = (Phase::Open, true)),
            Event::Planned { step, plan, names } => self.edit(step, |s| {
                (s.phase, s.plan) = (Phase::Open, Some(*plan));
                s.names.get_or_insert_with(|| names.as_slice().into());
            }),
            Event::Critiqued { step, critique, .. } => self.edit(step, |s| {
                s.critique = Some(critique.clone());
                s.phase = Phase::Paused(s.time_left(now));
            }),
            Event::IterationStarted { step, iteration, .. } => self.iterate(step, *iteration),
            Event::Charged { step, amount } => self.charge(step, *amount),
            Event::AttemptFailed { step, attempt, failure, diagnosis } => {
                // A generator's own failure stands between two generations that failed alike.
                self.edit(step, |s| s.print = None);
                self.fail(step, *attempt, None, failure, *diagnosis);
            }
            Event::Routed { step, route } => self.edit(step, |s| s.chain.routes.push((**route).clone())),
            Event::Surveyed { step, tree } => self.edit_link(step, |link| link.survey = Some(*tree)),
            Event::AttemptHeld { step, failure } => self.hold(step, failure),
            Event::Dispatched { step, dispatch, reason, tokens } => {
                self.edit(step, |s| s.phase = Phase::Stopped);
                self.edit_link(step, |l| {
                    (l.dispatch, l.reason, l.tokens, l.held) =
                        (Some(dispatch.clone()), reason.clone(), *tokens, None);
                });
            }
            Event::AttemptStopped { step, in_doubt } => {
                self.edit(step, |s| s.phase = Phase::Stopped);
                if *in_doubt {
                    self.doubt(step);
                }
            }
            Event::LimitRaised { step, .. } => self.edit(step, |s| s.timeouts += 1),
            Event::Scheduled { step, wait, .. } => self.edit(step, |s| s.phase = Phase::Backoff(now + *wait)),
            Event::Exhausted { step, .. } => self.exhaust(step),
            Event::GenerationFailed { step, generation, origin, failure, print, diagnosis, .. } => {
                self.edit(step, |s| (s.failing, s.print) = (None, Some(print.clone())));
                self.fail(step, *generation, Some(origin), failure, *diagnosis);
            }
            Event::GenerationKept { step, .. } => self.edit(step, |s| s.failing = None),
            Event::DoubtLifted { step } => self.lift_doubt(step),
            Event::Completed { step, artifact, how, committed } => {
                self.complete(step, *artifact, *how, *committed)
            }
            Event::GateOpened { gate, step, diagnosis, cause, rung, offers } => {
                self.open_gate(*gate, step, *diagnosis, cause, offers);
                self.place(*gate, *rung);
            }
            Event::GateClimbed { gate, rung } => self.place(*gate, *rung),
            Event::GateClosed { gate } => self.edit_gate(*gate, |g| g.fate = Fate::Closed),
            Event::SignalStarted { about, sender, attempt } => self.edit_signal(*about, |signal| {
                (signal.sender, signal.tries) = (Some(sender.clone()), *attempt);
            }),
            Event::SignalSent { about } => self.signal_sent(*about),
            Event::SignalFailed { about, error, again } => self.edit_signal(*about, |signal| {
                (signal.sender, signal.error) = (None, Some(error.clone()));
                signal.due = again.map(|wait| now + wait);
            }),
            Event::Responded { gate, answer } => self.respond(*gate, answer),
            Event::Consumed { gate } => self.consume(*gate),
            Event::Stripped { gate } => self.edit_gate(*gate, |g| g.fate = Fate::Stripped),
            Event::Granted { limit } => (self.setup.budget.cost, self.budget_gate) = (Some(*limit), None),
            Event::Compensating { by } => self.rejected_by = Some(by.clone()),
            Event::UndoStarted { undo, attempt, .. } => {
                self.edit_undo(*undo, |u| (u.tries, u.progress) = (*attempt, Undoing::Running));
            }
            Event::Undone { undo, .. } => self.edit_undo(*undo, |u| u.progress = Undoing::Done),
            Event::UndoFailed { undo, error, again, .. } => self.edit_undo(*undo, |u| {
                u.progress =
                    again.map_or_else(|| Undoing::Failed(error.clone()), |wait| Undoing::Due(now + wait));
            }),
            Event::Ended { ending } => self.end(ending),
        }
    }

    fn edit(&mut self, path: &StepPath, change: impl FnOnce(&mut Step)) {
        let Some(step) = self.steps.get_mut(path) else { return };
        let ran = matches!(step.phase, Phase::Running(_));
        change(step);
        if ran != matches!(step.phase, Phase::Running(_)) {
            self.running.set(path, !ran);
        }
    }

    fn edit_link(&mut self, path: &StepPath, change: impl FnOnce(&mut Link)) {
        self.edit(path, |s| _ = s.chain.links.last_mut().map(change));
    }

    fn hold(&mut self, path: &StepPath, failure: &Failure) {
        let now = self.now;
        self.edit(path, |s| s.phase = Phase::Held(s.time_left(now)));
        self.edit_link(path, |link| link.held = Some(failure.clone()));
    }

    fn edit_undo(&mut self, number: u32, change: impl FnOnce(&mut Undo)) {
        let Some(undo) = self.undos.get_mut(&number) else { return };
        change(undo);
        self.unsettled.set(&number, matches!(undo.progress, Undoing::Due(_) | Undoing::Running));
    }

    /// Changes a gate, and keeps the sets that index gates in step with it.
    fn edit_gate(&mut self, number: u32, change: impl FnOnce(&mut Gate)) {
        let Some(gate) = self.gates.get_mut(&number) else { return };
        if let Some(due) = gate.due() {
            self.agenda.set(&(due, number), false);
        }
        change(gate);
        if let Some(due) = gate.due() {
            self.agenda.set(&(due, number), true);
        }
        let (open, parked) = (gate.fate == Fate::Open, gate.rung == Rung::Parked);
        self.parked.set(&number, open && parked);
        self.escalated.set(&number, open && !parked);
    }

    fn edit_signal(&mut self, about: About, change: impl FnOnce(&mut Signal)) {
        match about {
            About::Gate(gate) => self.edit_gate(gate, |gate| change(&mut gate.signal)),
            About::End => change(&mut self.farewell),
        }
    }

    fn declare(
        &mut self,
        path: &StepPath,
        spec: &Spec,
        allowance: Allowance,
        inputs: Digest,
        newcomer: bool,
    ) {
        if !self.steps.contains_key(path) {
            let step = Step::new(self.steps.size() as u32, Spec::default(), allowance);
            self.steps.insert_mut(path.clone(), step);
        }
        self.edit(path, |s| {
            (s.spec, s.allowance, s.inputs, s.newcomer) = (spec.clone(), allowance, inputs, newcomer)
        });
    }

    fn start_work(&mut self, path: &StepPath, within: Option<Span>, key: Option<u32>) {
        let (now, driver) = (self.now, self.drivers);
        self.spent.attempts += 1;
        self.spent.unknown += 1;
        self.edit(path, |s| {
            s.used += 1;
            s.phase = Phase::Running(within.map(|span| now + span));
            (s.ran, s.iteration, s.driver, s.key) = (true, 1, driver, key.unwrap_or(s.used));
            (s.priced, s.iteration_cost, s.critique) = (false, None, None);
            if s.spec.kind.terms().is_some() {
                s.chain.start(now);
            }
        });
    }

    fn start_generation(&mut self, path: &StepPath, within: Option<Span>) {
        let beneath: Vec<_> = self.beneath(path).map(|(path, _)| path.clone()).collect();
        for path in &beneath {
            self.edit(path, |s| {
                (s.ran, s.failing) = (false, None);
                // A generation that was abandoned did not fail, so the next has none to repeat.
                if s.phase == Phase::Open {
                    s.print = None;
                }
                // A response and a wait outlive their generation: neither is lost.
                if !matches!(s.phase, Phase::Paid(_) | Phase::Backoff(_)) {
                    s.phase = Phase::Idle;
                }
            });
        }
        if self.steps.get(path).is_some_and(|step| step.spec.kind == Kind::Generated) {
            self.start_work(path, within, None);
        } else {
            self.edit(path, |s| (s.phase, s.ran, s.used) = (Phase::Open, true, s.used + 1));
        }
    }

    fn iterate(&mut self, path: &StepPath, iteration: u32) {
        let (now, driver) = (self.now, self.drivers);
        self.edit(path, |s| {
            if let Phase::Paused(left) = s.phase {
                s.phase = Phase::Running(left.map(|left| now + left));
                (s.iteration, s.driver, s.iteration_cost) = (iteration, driver, None);
            }
        });
    }

    fn charge(&mut self, path: &StepPath, amount: Cost) {
        let Some(step) = self.steps.get_mut(path) else { return };
        step.cost = step.cost + amount;
        step.iteration_cost = Some(step.iteration_cost.unwrap_or_default() + amount);
        if let Some(link) = step.chain.links.last_mut() {
            link.cost = Some(link.cost.unwrap_or_default() + amount);
        }
        self.spent.cost = self.spent.cost + amount;
        if !std::mem::replace(&mut step.priced, true) {
            self.spent.unknown = self.spent.unknown.saturating_sub(1);
        }
    }

    fn fail(
        &mut self,
        path: &StepPath,
        attempt: u32,
        origin: Option<&StepPath>,
        failure: &Failure,
        diagnosis: Diagnosis,
    ) {
        let failed = Failed { attempt, origin: origin.cloned(), failure: failure.clone(), diagnosis };
        self.edit(path, |s| s.failures.push(failed));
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
        let Some(step) = self.steps.get(path) else { return };
        let latest =
            |(_, undo): &(&u32, &Undo)| undo.in_doubt && undo.step == *path && undo.attempt == step.used;
        if let Some(number) = self.undos.iter().rev().find(latest).map(|(number, _)| *number) {
            self.undos.remove_mut(&number);
            self.unsettled.set(&number, false);
        }
    }

    fn note_undo(&mut self, path: &StepPath, artifact: Option<Digest>, in_doubt: bool) {
        let Some(step) = self.steps.get(path) else { return };
        let Some(compensator) = step.spec.compensator.clone() else { return };
        let (attempt, key, progress) = (step.used, step.key, Undoing::Due(self.now));
        let (step, gates) = (path.clone(), self.gates.size() as u32);
        let undo = Undo { step, attempt, key, gates, compensator, artifact, in_doubt, tries: 0, progress };
        let number = self.undos.last().map_or(1, |(number, _)| number + 1);
        self.undos.insert_mut(number, undo);
        self.unsettled.set(&number, true);
    }

    fn complete(&mut self, path: &StepPath, artifact: Option<Digest>, how: Completion, committed: bool) {
        self.edit(path, |s| {
            s.phase = Phase::Done(artifact, how);
            s.committed |= committed || s.doubts > 0;
            s.gap = (how == Completion::Gap).then_some(s.inputs);
            (s.doubts, s.print) = (0, None);
            s.completions += 1;
        });
        if matches!(how, Completion::Ran | Completion::Confirmed) {
            self.note_undo(path, artifact, false);
        }
    }

    fn open_gate(
        &mut self,
        number: u32,
        path: &StepPath,
        diagnosis: Diagnosis,
        cause: &Cause,
        offers: &[Offer],
    ) {
        let gate = Gate {
            step: path.clone(),
            diagnosis,
            cause: cause.clone(),
            offers: offers.to_vec(),
            opened: self.now,
            rung: Rung::Parked,
            since: self.now,
            signal: Signal::default(),
            answer: None,
            fate: Fate::Open,
        };
        self.gates.insert_mut(number, gate);
        if diagnosis == Diagnosis::OverBudget {
            self.budget_gate = Some(number);
        } else {
            self.edit(path, |s| s.phase = Phase::Gated(number));
        }
    }

    fn place(&mut self, number: u32, rung: Rung) {
        let (now, notify) = (self.now, self.tier_for(rung).notify);
        let signal = Signal { due: notify.then_some(now), ..Signal::default() };
        self.edit_gate(number, |g| (g.rung, g.since, g.signal) = (rung, now, signal));
        let Some(gate) = self.gates.get(&number) else { return };
        if !matches!(gate.diagnosis, Diagnosis::Approval | Diagnosis::OverBudget) {
            self.edit(&gate.step.clone(), |s| match rung {
                Rung::Tier { .. } => s.escalations += 1,
                Rung::Parked => s.has_parked = true,
            });
        }
    }

    fn signal_sent(&mut self, about: About) {
        self.edit_signal(about, |s| (s.due, s.sender, s.error) = (None, None, None));
        // The wait runs from when a person was told, so that a late signal costs them no time.
        if let (About::Gate(gate), now) = (about, self.now) {
            self.edit_gate(gate, |g| g.since = now);
        }
    }

    fn respond(&mut self, number: u32, answer: &Answer) {
        self.answered = true;
        self.provided.set(&number, answer.response.offer() == Offer::Provide);
        self.edit_gate(number, |g| (g.answer, g.fate) = (Some(answer.clone()), Fate::Pending));
        let Some(path) = self.gates.get(&number).map(|gate| gate.step.clone()) else { return };
        self.edit(&path, |s| {
            if s.phase == Phase::Gated(number) {
                s.phase = Phase::Paid(number);
            }
        });
    }

    fn consume(&mut self, number: u32) {
        self.edit_gate(number, |g| g.fate = Fate::Consumed);
        if let Some(gate) = self.gates.get(&number).filter(|gate| gate.diagnosis != Diagnosis::OverBudget)
            && let Some(step) = self.steps.get_mut(&gate.step)
        {
            step.responses.push(number);
            gate.answer.iter().for_each(|answer| step.given.add(number, &answer.response));
        }
    }

    fn end(&mut self, ending: &Ending) {
        self.farewell.due = self.setup.on_end.then_some(self.now);
        self.ending = Some(ending.clone());
    }
}
