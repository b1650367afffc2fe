//! Where a run's time and money went.

use crate::{Activity, ActivityKind, ActivityStatus, AttemptSummary, Record, Total};
use recoup_projector::reroute::Choice;
use recoup_projector::{Category, Cause, display::gist};
use recoup_projector::{
    Commit, Completion, Digest, Engine, Event, FailureKind, Interruption, Label, Reason, StepPath, Time,
};
use std::collections::{BTreeMap, HashMap, HashSet};

/// Everything that took time, in the order that it began.
#[derive(Debug, Clone, Default)]
pub struct Account {
    /// The activities.
    pub activities: Vec<Activity>,
    /// When the history begins.
    pub began: Time,
    /// When it was last added to.
    pub until: Time,
    seq: u64,
    /// The place of each step's latest attempt, open generation, sleep or receive, and open gate or compensation.
    attempts: HashMap<StepPath, usize>,
    generations: HashMap<StepPath, usize>,
    waits: HashMap<StepPath, usize>,
    gates: HashMap<u32, usize>,
    undo: Option<usize>,
    /// The gates that close by themselves when a pool has room again.
    pool_gates: HashSet<u32>,
    /// How many exceptions there have been, and the place of the latest one's gate.
    exceptions: u32,
    exception_gate: Option<usize>,
    engines: HashMap<StepPath, Engine>,
    generated: HashMap<StepPath, bool>,
    /// What stands for the steps that cost as each one does, and whether it is declared to deal in money.
    kins: HashMap<StepPath, (Digest, bool)>,
    paid_kins: HashSet<Digest>,
}

impl Account {
    /// The account of these commits.
    pub fn of(commits: &[Commit]) -> Self {
        let mut account = Self::default();
        for commit in commits {
            account.add(commit);
        }
        for Activity { step, kind, .. } in &mut account.activities {
            if let ActivityKind::Attempt(attempt) = kind {
                let is_free = |(kin, is_paid): &(_, bool)| !is_paid && !account.paid_kins.contains(kin);
                attempt.is_free = account.kins.get(step).is_some_and(is_free);
            }
        }
        account
    }

    /// The account of a reroute record. Its attempts stand for commits.
    pub fn of_record(record: &Record) -> Self {
        let mut account = Self { began: record.entries()[0].at, ..Self::default() };
        for entry in record.entries() {
            let took = entry.facts.history.last().map(|dispatch| dispatch.took).unwrap_or_default();
            account.seq = entry.attempt.into();
            account.until = entry.at;
            account.engines.insert(entry.step.clone(), entry.engine.clone());
            account.begin_attempt(&entry.step, entry.attempt);
            account.until = entry.at + took;
            account.edit(&entry.step, |attempt| {
                attempt.cost = entry.cost;
                attempt.tokens = entry.tokens;
            });
            account.end_dispatch(&entry.step, entry.ending, &entry.why());
        }
        account
    }

    /// Every attempt.
    pub fn attempts(&self) -> impl Iterator<Item = (&Activity, &AttemptSummary)> {
        self.activities.iter().filter_map(|activity| match &activity.kind {
            ActivityKind::Attempt(attempt) => Some((activity, attempt)),
            _ => None,
        })
    }

    /// All attempts together.
    pub fn total(&self) -> Total {
        self.attempts().fold(Total::default(), Total::with)
    }

    /// Each step's attempts together. A sub-workflow's are all those beneath it.
    pub fn by_step(&self) -> BTreeMap<StepPath, Total> {
        self.by(|activity, _| activity.step.ancestors().chain([activity.step.clone()]))
    }

    /// Each engine's attempts together.
    pub fn by_engine(&self) -> BTreeMap<Engine, Total> {
        self.by(|_, attempt| attempt.engine.clone())
    }

    fn by<K: Ord, I: IntoIterator<Item = K>>(
        &self,
        keys: impl Fn(&Activity, &AttemptSummary) -> I,
    ) -> BTreeMap<K, Total> {
        let mut totals = BTreeMap::<K, Total>::new();
        for (activity, attempt) in self.attempts() {
            for key in keys(activity, attempt) {
                let total = totals.entry(key).or_default();
                *total = total.with((activity, attempt));
            }
        }
        totals
    }

    /// Adds the next commit. Only [`of`](Self::of) tells which steps never deal in money.
    pub fn add(&mut self, commit: &Commit) {
        self.seq += 1;
        self.until = commit.at;
        for event in &commit.events {
            self.book(event);
        }
    }

    fn book(&mut self, event: &Event) {
        let now = self.until;
        match event {
            Event::RunStarted { .. } => self.began = self.until,
            Event::Declared { step, spec, arguments, .. } => {
                let kin = spec.kin(step, arguments.as_deref());
                self.kins.insert(step.clone(), (kin, spec.deals_in_money()));
                if spec.kind.regenerates() {
                    self.generated.insert(step.clone(), spec.kind == recoup_projector::Kind::Generated);
                }
            }
            Event::Routed { step, route } => {
                if let Choice::Next { engine, .. } = &route.routing.choice {
                    self.engines.insert(step.clone(), engine.clone());
                }
            }
            Event::AttemptStarted { step, attempt, .. } => self.begin_attempt(step, *attempt),
            Event::GenerationStarted { step, generation, .. } => self.begin_generation(step, *generation),
            Event::Critiqued { step, .. }
            | Event::Unavailable { step, .. }
            | Event::StoppedForCost { step } => self.edit(step, |it| it.pauses.push((now, None))),
            Event::VerifierAwaited { step, wait, .. } => {
                self.edit(step, |it| it.pauses.push((now, Some(now + *wait))))
            }
            Event::Resumed { step, .. } => self.edit(step, |it| {
                if let Some((_, until)) = it.pauses.last_mut() {
                    *until = Some(now);
                }
            }),
            Event::IterationStarted { step, iteration, .. } => self.edit(step, |it| {
                it.iterations = *iteration;
                // Every critique begins a pause. One that took no time is dropped.
                if let Some((paused, _)) = it.pauses.pop()
                    && paused < now
                {
                    it.pauses.push((paused, Some(now)));
                }
            }),
            Event::Charged { step, amount } | Event::Forfeited { step, amount } => {
                self.paid_kins.extend(self.kins.get(step).map(|(kin, _)| kin));
                self.edit(step, |it| it.cost = Some(it.cost.unwrap_or_default() + *amount))
            }
            Event::Planned { step, .. } => {
                self.end(self.attempts.get(step).copied(), ActivityStatus::Done, "planned")
            }
            Event::AttemptHeld { step, failure } if failure.kind == FailureKind::Lost => {
                self.end(self.attempts.get(step).copied(), ActivityStatus::Lost, &failure.to_string());
            }
            Event::Dispatched { step, dispatch, reason, tokens, .. } => {
                self.edit(step, |attempt| attempt.tokens = *tokens);
                self.end_dispatch(step, dispatch.ending, reason);
            }
            Event::AttemptFailed { step, failure, diagnosis, .. }
            | Event::GenerationFailed { step, failure, diagnosis, .. } => {
                let status = if failure.kind == FailureKind::Lost {
                    ActivityStatus::Lost
                } else {
                    ActivityStatus::Failed
                };
                self.end_work(step, status, &format!("{diagnosis}: {}", gist(&failure.to_string())));
            }
            Event::Completed { step, artifact, how: Completion::Ran, .. } => {
                self.edit(step, |attempt| attempt.artifact = *artifact);
                self.end_work(step, ActivityStatus::Done, "completed");
            }
            Event::GaveUp { step, .. } => self.end_work(step, ActivityStatus::Failed, "its failure is final"),
            Event::AttemptStopped { step, .. } => self.end_work(step, ActivityStatus::Stopped, "stopped"),
            _ => self.book_wait(event),
        }
    }

    fn book_wait(&mut self, event: &Event) {
        match event {
            Event::Sleeping { step, .. } => self.begin_waiting(step, None),
            Event::Listening { step, topic, .. } => self.begin_waiting(step, Some(topic.clone())),
            Event::Completed { step, how, .. } => {
                self.end(self.waits.get(step).copied(), ActivityStatus::Done, &how.to_string())
            }
            Event::Scheduled { step, wait, .. } | Event::EngineAwaited { step, wait, .. } if wait.0 > 0 => {
                let place = self.begin(step, ActivityKind::Backoff);
                self.activities[place].to = Some(self.until + *wait);
                self.activities[place].status = ActivityStatus::Done;
            }
            Event::GateOpened { gate, step, diagnosis, cause, .. } => {
                self.pool_gates.extend(matches!(cause, Cause::Pool { .. }).then_some(*gate));
                let place = self.begin(step, ActivityKind::Gate(*gate, *diagnosis));
                self.gates.insert(*gate, place);
                if step.is_workflow_itself() {
                    self.exception_gate = Some(place);
                }
            }
            Event::Raised { failure } => {
                self.exceptions += 1;
                let place = self.begin(&StepPath::body(), ActivityKind::Exception(self.exceptions));
                self.end(
                    Some(place),
                    ActivityStatus::Failed,
                    &format!("exception: {}", gist(&failure.to_string())),
                );
            }
            Event::Recovered => self.end(self.exception_gate, ActivityStatus::Stopped, "the run got further"),
            Event::GateClosed { gate } if self.pool_gates.contains(gate) => {
                self.end(self.gates.get(gate).copied(), ActivityStatus::Stopped, "closed unanswered")
            }
            Event::Responded { gate, answer } => {
                self.end(self.gates.get(gate).copied(), ActivityStatus::Done, &answer.to_string())
            }
            Event::UndoStarted { step, .. } => self.undo = Some(self.begin(step, ActivityKind::Undo)),
            Event::Undone { .. } => self.end(self.undo, ActivityStatus::Done, "undone"),
            Event::UndoFailed { error, .. } => {
                self.end(self.undo, ActivityStatus::Failed, &gist(&error.to_string()))
            }
            Event::Compensating { .. } | Event::Ended { .. } => {
                for place in 0..self.activities.len() {
                    self.end(Some(place), ActivityStatus::Stopped, "the run ended");
                }
            }
            _ => {}
        }
    }

    fn begin(&mut self, step: &StepPath, kind: ActivityKind) -> usize {
        self.activities.push(Activity {
            step: step.clone(),
            kind,
            seq: self.seq,
            ended_by: None,
            from: self.until,
            to: None,
            status: ActivityStatus::Open,
            note: String::new(),
        });
        self.activities.len() - 1
    }

    fn begin_attempt(&mut self, step: &StepPath, number: u32) {
        // An attempt that was paused when its generation failed has no ending of its own.
        self.end(self.attempts.get(step).copied(), ActivityStatus::Stopped, "abandoned");
        let attempt = AttemptSummary {
            number,
            iterations: 1,
            engine: self.engines.remove(step),
            ..AttemptSummary::default()
        };
        let place = self.begin(step, ActivityKind::Attempt(attempt));
        self.attempts.insert(step.clone(), place);
    }

    fn begin_waiting(&mut self, step: &StepPath, topic: Option<Label>) {
        self.end(self.waits.get(step).copied(), ActivityStatus::Stopped, "abandoned");
        let place = self.begin(step, topic.map_or(ActivityKind::Sleep, ActivityKind::Receive));
        self.waits.insert(step.clone(), place);
    }

    fn begin_generation(&mut self, step: &StepPath, number: u32) {
        self.end(self.generations.get(step).copied(), ActivityStatus::Stopped, "abandoned");
        let place = self.begin(step, ActivityKind::Generation(number));
        self.generations.insert(step.clone(), place);
        if self.generated.get(step) == Some(&true) {
            self.begin_attempt(step, number);
        }
    }

    fn edit(&mut self, step: &StepPath, change: impl FnOnce(&mut AttemptSummary)) {
        if let Some(ActivityKind::Attempt(attempt)) =
            self.attempts.get(step).map(|place| &mut self.activities[*place].kind)
        {
            change(attempt);
        }
    }

    fn end_dispatch(&mut self, step: &StepPath, ending: Category, reason: &Reason) {
        let status = match ending {
            Category::Finished => ActivityStatus::Done,
            Category::Cancelled => ActivityStatus::Stopped,
            _ if *reason == Reason::Interrupted(Interruption::Stopped) => ActivityStatus::Lost,
            _ => ActivityStatus::Failed,
        };
        let note = match reason {
            Reason::NotAccepted(critique) => format!("did not satisfy its verifier: {}", gist(critique)),
            _ => format!("{ending}: {}", gist(&reason.to_string())),
        };
        self.end_work(step, status, &note);
    }

    fn end_work(&mut self, step: &StepPath, status: ActivityStatus, note: &str) {
        for place in [&self.attempts, &self.generations, &self.waits].map(|open| open.get(step).copied()) {
            self.end(place, status, note);
        }
    }

    /// The first ending stands.
    fn end(&mut self, place: Option<usize>, status: ActivityStatus, note: &str) {
        if let Some(open) = place.map(|place| &mut self.activities[place]).filter(|it| it.to.is_none()) {
            open.ended_by = Some(self.seq);
            open.to = Some(self.until);
            open.status = status;
            open.note = note.trim_end_matches([':', ' ']).into();
        }
    }
}
