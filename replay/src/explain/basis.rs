//! The facts behind each kind of decision, read from the state just before it.

use super::{Basis, held_to_the_end, routes, sources::Sources};
use recoup_projector::display::{gist, list, why};
use recoup_projector::{Category, Command, Commit, Completion, Interruption, Kind, PaidBy, StepPath};
use recoup_projector::{
    Cause, Diagnosis, Ending, Event, FailureKind, Fingerprint, RecordedFailure, Rung, State, StepState,
};

/// The commit that starts a run, and so sets its budget.
pub const START: &[u64] = &[1];

pub const UNAVAILABLE: &str = "it said that a service is unavailable";

pub fn of(event: &Event, state: &State, sources: &Sources, (seq, commit): (u64, &Commit)) -> Basis {
    let mut reader = Reader { basis: Basis::default(), state, sources, seq, commit };
    reader.read(event);
    if let Event::AttemptFailed { .. } | Event::GenerationFailed { .. } | Event::Routed { .. } = event
        && late(&commit.command).is_some()
    {
        reader.basis.fact("its result came after it was told to stop", &[seq]);
        reader.basis.unless("a result that was there before it was told to stop");
    }
    reader.basis
}

/// What had stopped the attempt, if this command brings a result that came after that. An attempt that only
/// reports the stop itself has no result.
pub fn late(command: &Command) -> Option<Interruption> {
    match command {
        Command::Complete { late, .. } | Command::Plan { late, .. } => *late,
        Command::Fail { late, failure, .. } => {
            late.filter(|why| failure.kind != RecordedFailure::from(*why).kind)
        }
        Command::Report { late, word, .. } => late.filter(|_| word.ending == Category::Finished),
        _ => None,
    }
}

pub(super) struct Reader<'a> {
    pub basis: Basis,
    pub state: &'a State,
    pub sources: &'a Sources,
    pub seq: u64,
    pub commit: &'a Commit,
}

fn noun(step: &StepState) -> &'static str {
    if step.spec.kind.regenerates() { "generations" } else { "attempts" }
}

impl<'a> Reader<'a> {
    pub fn step(&self, path: &StepPath) -> Option<&'a StepState> {
        self.state.steps.get(path)
    }

    /// A history that does not replay may name a step that it never declared. That gives no fact.
    fn read(&mut self, event: &Event) -> Option<()> {
        match event {
            Event::AttemptStarted { step, warrant, key, .. } => {
                self.start(step, *warrant);
                self.key(step, *key)?;
            }
            Event::GenerationStarted { step, warrant, .. } => self.start(step, *warrant)?,
            Event::IterationStarted { step, iteration, limit } => {
                let critique = gist(self.step(step)?.critique.as_deref().unwrap_or_default());
                self.basis.fact(
                    format!("iteration {} was not accepted: {critique}", iteration.saturating_sub(1)),
                    &[self.seq],
                );
                self.basis
                    .fact(format!("an attempt has {limit} iterations"), &self.sources.step(step).declared);
                self.basis.unless(format!("iterations = {}", iteration.saturating_sub(1)));
                self.cost();
            }
            Event::AttemptFailed { step, failure, diagnosis, .. } => {
                self.diagnosis(step, failure, *diagnosis, self.seq)?
            }
            Event::Routed { step, route } => {
                let sources = self.sources.step(step);
                self.basis = routes::of(
                    &self.step(step)?.chain.with_history(route),
                    self.state.steps.get(step).map(|step| &step.spec),
                    &sources.dispatches,
                    &sources.declared,
                );
            }
            Event::LimitRaised { step, .. } => {
                let limits = list(&self.step(step)?.spec.timeouts);
                self.basis.fact(format!("its time limits are {limits}"), &self.sources.step(step).declared);
            }
            Event::Scheduled { step, used, .. } => {
                self.backoff(step)?;
                self.basis.unless(format!("{} = {used}", noun(self.step(step)?)));
            }
            Event::Exhausted { step, .. } => self.spent(step)?,
            Event::GenerationFailed { step, generation, origin, failure, print, previous, diagnosis } => {
                let from = self.sources.step(origin).failures.last().copied().unwrap_or(self.seq);
                self.basis.fact(format!("{origin} failed: {}", gist(&failure.to_string())), &[from]);
                self.breaker(
                    step,
                    *generation,
                    print,
                    previous.as_deref()?,
                    *diagnosis == Diagnosis::Deterministic,
                );
            }
            Event::GenerationKept { committed, .. } => self.committed(committed),
            Event::Completed { step, how: Completion::Ran, .. } => self.completion(step)?,
            Event::GateOpened { step, diagnosis, cause, rung, .. } => {
                self.cause(step, *diagnosis, cause)?;
                if !cause.asks() && !matches!(cause, Cause::Breaker | Cause::PassesSpent { .. }) {
                    self.ladder(step, *rung)?;
                }
            }
            Event::GateClimbed { gate, rung } => {
                let open = self.state.gates.get(gate)?;
                let from = self.sources.gate(*gate);
                self.basis.fact(
                    format!("nobody answered for {} on {}", self.commit.at - open.since, open.rung),
                    from,
                );
                self.basis.unless("a response within the tier's wait");
                self.ladder(&open.step, *rung)?;
            }
            Event::Responded { gate, .. } | Event::Stripped { gate } => self.response(*gate)?,
            Event::SentBack { .. }
            | Event::Withdrawn { .. }
            | Event::Reopened { .. }
            | Event::Rerun { .. }
            | Event::Completed { how: Completion::Withheld, .. } => self.read_review(event)?,
            Event::UndoStarted { step, undo, .. } | Event::UndoFailed { step, undo, .. } => {
                match self.state.owed_undos.get(undo).filter(|_| self.state.is_active()) {
                    Some(gate) => self.answered(*gate)?,
                    None => self.basis.fact("the run was rejected", &self.sources.rejection),
                }
                self.basis
                    .fact(format!("{step} has work with a compensator"), &self.sources.step(step).starts);
            }
            Event::Ended { ending: Ending::TimedOut } => self.deadline(),
            Event::Ended { ending: Ending::Completed { .. } } => {
                self.basis.fact("its host has no more steps", &[self.seq])
            }
            Event::Ended { ending } => self.basis.fact(
                format!("it was {ending}"),
                &[self.sources.rejection.first().copied().unwrap_or(self.seq)],
            ),
            Event::GaveUp { step, diagnosis, cause } => {
                self.cause(step, *diagnosis, cause);
                if !matches!(cause, Cause::Uncaught { .. }) {
                    self.basis.fact("it has `escalate = false`", &self.sources.step(step).declared);
                    self.basis.unless("`escalate = true`, which would have asked a person");
                }
            }
            _ => self.read_waiting(event).or_else(|| self.read_identity(event))?,
        }
        Some(())
    }

    fn completion(&mut self, path: &StepPath) -> Option<()> {
        let start = self.sources.step(path).starts.last().copied()?;
        self.basis.fact("its host reported success", &[start, self.seq]);
        if !self.state.is_active() {
            self.basis.fact("the run's ending had stopped it, so this counts only for compensation", &[]);
        }
        Some(())
    }

    fn used(&mut self, path: &StepPath) -> Option<&'a StepState> {
        let step = self.step(path)?;
        let sources = self.sources.step(path);
        self.basis.fact(format!("{} used: {}", noun(step), step.attempts()), &sources.starts);
        let new = if step.newcomer { ", since it was not in the first plan or list" } else { "" };
        self.basis.fact(format!("{} allowed: {}{new}", noun(step), step.allowance.starts), &sources.declared);
        Some(step)
    }

    pub fn cost(&mut self) {
        let Some(limit) = self.state.setup.budget.cost else { return };
        let spent = self.state.spent;
        let granted = self.sources.grant;
        let unknown = match self.state.attempts_without_cost() {
            0 => String::new(),
            attempts => format!(", and unknown for {attempts} attempts"),
        };
        self.basis.fact(format!("cost so far: {}{unknown}", spent.cost), &self.sources.charges);
        self.basis.fact(format!("cost limit: {limit}"), granted.as_ref().map_or(START, std::slice::from_ref));
    }

    fn start(&mut self, path: &StepPath, paid_by: PaidBy) -> Option<()> {
        if self.step(path)?.spec.kind == Kind::Call
            && matches!(paid_by, PaidBy::Budget { .. } | PaidBy::FirstInGeneration { .. })
        {
            self.basis
                .fact("it is called with no `generations` of its own", &self.sources.step(path).declared);
            self.basis.unless("`generations` on the workflow that is called");
            return Some(());
        }
        let step = self.used(path)?;
        self.cost();
        match paid_by {
            PaidBy::Response { gate, .. } => {
                self.answered(gate)?;
                self.basis.unless("no response, which would have left the gate open");
            }
            PaidBy::Round { gate } => self.answered(gate)?,
            PaidBy::Rerun { .. } => self.rerun(),
            PaidBy::FirstInGeneration { .. } => {
                let holder = path.ancestors().find(|holder| {
                    self.step(holder)
                        .is_some_and(|it| matches!(it.spec.kind, Kind::Workflow | Kind::Generated))
                })?;
                let began = self.sources.step(&holder).starts.last().copied()?;
                self.basis.fact(format!("it has not run in this generation of {holder}"), &[began]);
                self.basis.unless(format!("no further generation of {holder}"));
            }
            PaidBy::Wait { .. } => {
                self.basis.fact("its wait is over", self.sources.step(path).waits.last_chunk::<1>()?)
            }
            PaidBy::Budget { .. } if step.ran => self.basis.unless(format!("{} = {}", noun(step), step.used)),
            PaidBy::Budget { .. } => {}
        }
        if self.state.spent.cost.0 > 0 {
            self.basis.unless(format!("a cost limit of {} or less", self.state.spent.cost));
        }
        Some(())
    }

    fn diagnosis(
        &mut self,
        path: &StepPath,
        failure: &RecordedFailure,
        diagnosis: Diagnosis,
        seq: u64,
    ) -> Option<()> {
        let step = self.step(path)?;
        let declared = &self.sources.step(path).declared;
        let reported = match failure.kind {
            FailureKind::Transient | FailureKind::Engine => {
                "it failed, and named no other kind of failure".into()
            }
            FailureKind::DataGap if step.spec.kind.topic().is_some() => return self.timed_out(path),
            FailureKind::DataGap if failure.missing.is_empty() => {
                "it said that its input lacks something".into()
            }
            FailureKind::DataGap => format!("it said that its input lacks {}", list(&failure.missing)),
            FailureKind::Deterministic => "it said that it would fail again, or could not be started".into(),
            FailureKind::Critique => format!("its verifier did not accept iteration {}", step.iteration),
            FailureKind::Timeout => {
                format!("it reached its time limit of {}", step.time_limit().unwrap_or_default())
            }
            FailureKind::Lost => "its driver died or was interrupted".into(),
            FailureKind::Unavailable => UNAVAILABLE.into(),
        };
        self.basis.fact(reported, &[seq]);
        if step.landed {
            self.basis
                .fact("it said while it ran that its work had taken effect", &self.sources.step(path).landed);
        } else if let Some(said) = failure.committed {
            self.basis.fact(format!("it said `committed: {said}`"), &[seq]);
        }
        if failure.after_return {
            self.basis.fact(
                "its work had already returned, and a verifier cannot say that it had no effect",
                &[seq],
            );
        }
        if step.spec.irreversible {
            self.basis.fact("it is irreversible", declared);
        }
        self.basis.unless(match diagnosis {
            Diagnosis::InDoubt if step.landed => "an attempt that completes".into(),
            Diagnosis::InDoubt if failure.after_return => "a verifier that accepts the work".into(),
            Diagnosis::InDoubt => "a failure of its own that says `committed: false`".into(),
            Diagnosis::Timeout => "a longer time limit, or a rising list of them".into(),
            Diagnosis::DataGap if !failure.missing.is_empty() => {
                format!("an input with {}", list(&failure.missing))
            }
            Diagnosis::Transient if failure.kind == FailureKind::Critique => {
                format!("iterations above {}", step.iteration)
            }
            Diagnosis::Transient if failure.kind == FailureKind::Unavailable => {
                "a wait that it may take".into()
            }
            Diagnosis::Transient => "a result that names a data gap or a deterministic failure".into(),
            _ => "a transient failure, which is retried".to_owned(),
        });
        Some(())
    }

    fn backoff(&mut self, path: &StepPath) -> Option<()> {
        let step = self.used(path)?;
        let sources = self.sources.step(path);
        self.basis.fact(
            format!("backoff: {}, doubled for each earlier try", step.allowance.backoff),
            &sources.declared,
        );
        if let Some(wait) = step.failures.last()?.failure.retry_after {
            self.basis.fact(
                format!("the failure asked for a wait of {wait}"),
                &[sources.failures.last().copied()?],
            );
        }
        Some(())
    }

    fn spent(&mut self, path: &StepPath) -> Option<()> {
        let step = self.used(path)?;
        let last = step.failures.last()?;
        self.basis.fact(
            format!("its last failure was {}: {}", last.diagnosis, gist(&last.failure.to_string())),
            &self.sources.step(path).failures,
        );
        self.basis.unless(match step.chain.routes.last() {
            _ if step.newcomer => "a name from the first plan, or an item from the first list".into(),
            Some(route) => recoup_projector::display::remedies(route, Some(&step.spec)).join("; or "),
            None => format!("{} above {}", noun(step), step.used),
        });
        Some(())
    }

    fn committed(&mut self, path: &StepPath) {
        let sources = self.sources.step(path);
        let from = if sources.completions.is_empty() { &sources.failures } else { &sources.completions };
        self.basis.fact(format!("{path} has work that has taken effect, or may have"), from);
        self.basis.unless(format!("{path} outside this sub-workflow"));
    }

    fn breaker(
        &mut self,
        path: &StepPath,
        generation: u32,
        print: &Fingerprint,
        previous: &Fingerprint,
        tripped: bool,
    ) {
        let before =
            self.sources.step(path).failures.last().map(|seq| format!(" (#{seq})")).unwrap_or_default();
        let row = |name: &str, cell: &dyn Fn(&Fingerprint) -> String| {
            [name.to_owned(), cell(previous), cell(print)]
        };
        let or_none = |text: Option<&str>| text.map_or("none".into(), gist);
        self.basis.generations = vec![
            [
                String::new(),
                format!("generation {}{before}", generation.saturating_sub(1)),
                format!("generation {generation} (#{})", self.seq),
            ],
            row("signature", &|print| or_none(print.signature.as_ref().map(|it| it.0.as_str()))),
            row("inputs", &|print| print.inputs.short()),
            row("state", &|print| or_none(print.state.as_deref())),
            row("`fixed` answers", &|print| print.fixes.to_string()),
            row("retry_after", &|print| if print.retry_after { "given" } else { "none" }.into()),
        ];
        if tripped {
            self.basis.unless("another signature or `state` in the failure");
            self.basis.unless("new data, an instruction or a `fixed` between the two generations");
            self.basis.unless("a `retry_after` on the earlier failure");
        } else {
            self.basis.unless("two generations that match in every row, with no `retry_after` on the first: the breaker would have tripped");
        }
    }

    fn cause(&mut self, path: &StepPath, diagnosis: Diagnosis, cause: &Cause) -> Option<()> {
        let step = self.step(path)?;
        let sources = self.sources.step(path);
        match cause {
            Cause::NotRetried if path.is_workflow_itself() => {
                let failure = gist(&step.failures.last()?.failure.to_string());
                self.basis.fact(format!("its code failed: {failure}"), sources.failures.last_chunk::<1>()?);
            }
            Cause::NotRetried => self.basis.fact(
                format!("its failure was diagnosed as {diagnosis}"),
                sources.failures.last_chunk::<1>()?,
            ),
            Cause::AttemptsSpent { .. } | Cause::GenerationsSpent { .. } => self.spent(path)?,
            Cause::PastDeadline { wait, left } => {
                self.backoff(path);
                self.basis.fact(format!("the wait would be {wait}, and the run has {left} left"), START);
                self.basis.unless("a longer timeout for the run");
            }
            Cause::WaitsSpent { used, limit } => {
                self.outage(path, &step.failures.last()?.failure, *limit);
                self.basis.unless(format!("waits above {used}"));
            }
            Cause::WaitTooLong { wait, longest } => {
                self.basis.fact(format!("the wait would be {wait}"), &[self.seq]);
                self.basis.unless(format!("a wait of at most {longest}"));
            }
            Cause::Committed { step } => self.committed(step),
            Cause::Chain(_) => {
                self.basis = routes::of(
                    step.chain.routes.last()?,
                    Some(&step.spec),
                    &sources.dispatches,
                    &sources.declared,
                )
            }
            Cause::Breaker => {
                self.basis.fact(
                    "its last two generations failed the same way",
                    sources.failures.last_chunk::<2>()?,
                );
            }
            Cause::Approval => {
                let Kind::Approval { question, .. } = &step.spec.kind else { return None };
                self.basis.fact(format!("the step asks: {}", gist(question)), &sources.declared);
            }
            Cause::ApprovedOther { question, artifact } => self.approved_other(path, question, *artifact)?,
            Cause::Diverged { names, .. } => self.diverged(path, names)?,
            Cause::NoMessage { .. } => self.timed_out(path)?,
            Cause::PassesSpent { passes } => self.passes(*passes),
            Cause::Uncaught { step } => {
                self.basis
                    .fact(format!("the failure of {step} was final"), &self.sources.step(step).completions);
                self.basis.unless("catching that failure inside the sub-workflow");
            }
            Cause::Suspected(suspicion) => self.suspicion(path, suspicion),
            Cause::WouldExceed { spent, needs, .. } => {
                self.need(path, self.state.need_of(path).0);
                self.cost();
                self.basis.unless(format!("a cost limit of {} or more", *spent + *needs));
            }
            Cause::Pool { pool, bar, .. } => self.barred(pool, *bar),
            Cause::NotUndone { .. } => {
                self.basis
                    .fact(format!("the work of {path} was declined"), &self.sources.step(path).completions);
                self.basis.unless("a compensation that succeeds");
            }
            Cause::OverBudget { spent, .. } => {
                self.cost();
                self.basis.unless(format!("a cost limit above {spent}"));
            }
        }
        Some(())
    }

    fn ladder(&mut self, path: &StepPath, rung: Rung) -> Option<()> {
        let step = self.step(path)?;
        let parked = if step.has_parked { ", and it has parked before" } else { "" };
        let tiers = format!("tiers used: {} of {}{parked}", step.escalations, step.allowance.escalations);
        self.basis.fact(tiers, &self.sources.step(path).rungs);
        if rung == Rung::Parked && !step.has_parked && !step.newcomer {
            self.basis.unless(format!(
                "escalations above {}, so that the gate gets another tier and does not park",
                step.escalations
            ));
        }
        Some(())
    }

    fn response(&mut self, number: u32) -> Option<()> {
        let gate = self.state.gates.get(&number)?;
        let from = self.sources.gate(number);
        self.basis.fact(
            format!("the gate opened at {} because {}", gate.step, why(&gate.cause, gate.diagnosis)),
            from.get(..1)?,
        );
        match &gate.answer {
            Some(answer) => self.basis.fact(format!("no attempt had used its response: {answer}"), from),
            None => {
                // Rules 1 took all that a gate in doubt had opened with.
                let offers = if self.commit.rules == 1 { &gate.offers } else { gate.on_offer() };
                let waited = self.commit.at - gate.opened;
                self.basis.fact(format!("it offers {}, and had waited {waited}", list(offers)), from);
                self.basis.unless("a response that is not on offer, or an earlier one by someone else");
            }
        }
        Some(())
    }

    fn deadline(&mut self) {
        self.basis.fact(format!("the run's timeout is {}", self.state.setup.budget.timeout), START);
        let state = self.state;
        for (number, gate) in
            state.gates.iter().filter(|(number, _)| held_to_the_end(state, **number)).take(8)
        {
            let text = format!(
                "nobody answered {} at {}: {}",
                self.state.gate_id(*number),
                gate.step,
                why(&gate.cause, gate.diagnosis)
            );
            self.basis.fact(text, self.sources.gate(*number));
        }
        self.basis.unless("a longer timeout");
    }
}
