//! The things that take time in a run.

use recoup_projector::{Cost, Diagnosis, Digest, Engine, Label, Span, StepPath, Time};

/// One thing that a step did, or waited for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Activity {
    /// The step.
    pub step: StepPath,
    /// What it was.
    pub kind: ActivityKind,
    /// The commit that began it.
    pub seq: u64,
    /// The commit that ended it, if one has.
    pub ended_by: Option<u64>,
    /// When it began.
    pub from: Time,
    /// When it ended, if it has.
    pub to: Option<Time>,
    /// How it ended.
    pub status: ActivityStatus,
    /// The same in a few words, such as a failure's diagnosis and its last line.
    pub note: String,
}

/// What an activity was.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ActivityKind {
    /// An attempt, or a generator's run.
    Attempt(AttemptSummary),
    /// This generation of a sub-workflow.
    Generation(u32),
    /// The wait before a next try.
    Backoff,
    /// A sleep.
    Sleep,
    /// A wait for a message on this topic.
    Receive(Label),
    /// This gate, open for this reason.
    Gate(u32, Diagnosis),
    /// A try at a compensation.
    Undo,
    /// This failure of the workflow's own code, from 1. It takes no time.
    Exception(u32),
}

/// What is known of one attempt.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AttemptSummary {
    /// Its number, from 1.
    pub number: u32,
    /// The iterations that it began.
    pub iterations: u32,
    /// When the cost limit held its next iteration back, and until when.
    pub pauses: Vec<(Time, Option<Time>)>,
    /// Its engine, if it is a job's.
    pub engine: Option<Engine>,
    /// Unknown unless it said.
    pub cost: Option<Cost>,
    /// Whether neither its step nor any like it deals in money, so that no cost is missing.
    pub is_free: bool,
    /// Unknown unless its door said.
    pub tokens: Option<u64>,
    /// What it handed on.
    pub artifact: Option<Digest>,
}

/// How an activity ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActivityStatus {
    /// It has not.
    Open,
    /// It completed, or was answered.
    Done,
    /// It failed.
    Failed,
    /// Its driver went away. When the work really stopped is unknown.
    Lost,
    /// The run's ending, or its generation's, overtook it. Or the run got past an exception's gate.
    Stopped,
}

impl Activity {
    /// Its parts between pauses, each with its end if it has one.
    pub fn active_periods(&self) -> impl Iterator<Item = (Time, Option<Time>)> {
        let pauses =
            if let ActivityKind::Attempt(attempt) = &self.kind { attempt.pauses.as_slice() } else { &[] };
        let starts = [self.from].into_iter().chain(pauses.iter().filter_map(|(_, resumed)| *resumed));
        starts.zip(pauses.iter().map(|(paused, _)| Some(*paused)).chain([self.to]))
    }

    /// How long it took, pauses aside, if that is known.
    pub fn time(&self) -> Option<Span> {
        let time: Option<u64> = self.active_periods().map(|(from, to)| Some((to? - from).0)).sum();
        time.filter(|_| self.status != ActivityStatus::Lost).map(Span)
    }
}
