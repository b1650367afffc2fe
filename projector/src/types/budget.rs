//! What a run and its steps declare before they start.

use super::{Arguments, Cost, Datum, Digest, Label, Review, Span, StepPath, Terms, kin_of};
use crate::derives::*;

/// A run's limits. They are recorded when it starts, and nothing resets them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Budget {
    /// Plan-and-verify cycles in one attempt.
    pub iterations: u32,
    /// Attempts of one step, over all generations.
    pub attempts: u32,
    /// Executions of one sub-workflow.
    pub generations: u32,
    /// Tiers that one step may use before its gate parks.
    pub escalations: u32,
    /// What the whole run may spend.
    pub cost: Option<Cost>,
    /// How long the run may live, by the wall clock, also while it waits.
    pub timeout: Span,
    /// The first wait between automatic attempts.
    pub backoff: Span,
    /// Times that one step may wait out an outage, if the run says. See [`most_waits`](crate::most_waits).
    pub waits: Option<u32>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            iterations: 3,
            attempts: 3,
            generations: 3,
            escalations: 2,
            cost: None,
            timeout: Span::days(7),
            backoff: Span::seconds(1),
            waits: None,
        }
    }
}

/// One tier of the ladder. The last one listed serves any further tiers, and the park.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Tier {
    /// How long a person has to answer.
    pub wait: Span,
    /// Whether the host notifies someone.
    pub notify: bool,
}

impl Default for Tier {
    fn default() -> Self {
        Self { wait: Span::hours(1), notify: false }
    }
}

/// Everything that is fixed when a run starts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Setup {
    /// The run's limits.
    pub budget: Budget,
    /// The ladder.
    pub tiers: Vec<Tier>,
    /// The run's inputs.
    pub inputs: Vec<Datum>,
    /// The recorded workflow, if the host has one.
    pub workflow: Option<Digest>,
    /// Whether the host notifies someone when the run ends.
    pub on_end: bool,
    /// The pools that all its steps are in.
    pub pools: Vec<Label>,
}

/// The limits that a step sets for itself. The run's budget fills in the rest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Limits {
    /// Plan-and-verify cycles in one attempt.
    pub iterations: Option<u32>,
    /// Attempts, over all generations.
    pub attempts: Option<u32>,
    /// Generations, for a sub-workflow.
    pub generations: Option<u32>,
    /// The first wait between automatic attempts.
    pub backoff: Option<Span>,
    /// Times that it may wait out an outage.
    pub waits: Option<u32>,
}

/// The limits that hold for a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Allowance {
    /// Attempts, or generations for a sub-workflow.
    pub starts: u32,
    /// Plan-and-verify cycles in one attempt.
    pub iterations: u32,
    /// Tiers before the park.
    pub escalations: u32,
    /// The first wait between automatic attempts.
    pub backoff: Span,
}

/// What sort of work a step is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A command or a function.
    #[default]
    Task,
    /// A question to a person.
    Approval {
        /// What is asked.
        question: String,
        /// What the gate shows, and the step's artifact once it is approved.
        artifact: Option<Digest>,
    },
    /// A sub-workflow.
    Workflow,
    /// A sub-workflow whose steps are planned anew for each generation.
    Generated,
    /// Items that share a name and nothing else: each has its own budgets and gates.
    Group,
    /// Work for an engine. Each attempt is one dispatch.
    Job(Box<Terms>),
    /// A sub-workflow that is gone through once: a step that fails in it asks a person itself.
    Call,
    /// A wait of this long.
    Sleep(Span),
    /// A wait for the next message on a topic.
    Receive {
        /// The topic.
        topic: Label,
        /// How long it waits at most.
        timeout: Option<Span>,
        /// Whether its timeout is a data gap. Otherwise it completes with no message.
        required: bool,
    },
}

impl Kind {
    pub(crate) const JOB: &str = "a job for an engine";

    /// A job's terms.
    pub fn terms(&self) -> Option<&Terms> {
        if let Self::Job(terms) = self { Some(terms) } else { None }
    }

    /// Whether the step's attempts are generations.
    pub fn regenerates(&self) -> bool {
        matches!(self, Self::Workflow | Self::Generated | Self::Call)
    }

    /// Whether other steps lie inside it.
    pub fn holds_steps(&self) -> bool {
        self.regenerates() || *self == Self::Group
    }

    /// Whether the step has iterations, which cost money and take a slot.
    pub fn has_work(&self) -> bool {
        matches!(self, Self::Task | Self::Generated | Self::Job(_))
    }

    /// The topic that it receives from.
    pub fn topic(&self) -> Option<&Label> {
        if let Self::Receive { topic, .. } = self { Some(topic) } else { None }
    }

    /// The kind's name, with its article.
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Task => "a task",
            Self::Approval { .. } => "an approval",
            Self::Workflow | Self::Call => "a sub-workflow",
            Self::Generated => "a generated sub-workflow",
            Self::Group => "a group of items",
            Self::Job(_) => Self::JOB,
            Self::Sleep(_) => "a sleep",
            Self::Receive { .. } => "a wait for a message",
        }
    }
}

/// What a host declares about a step.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Spec {
    /// What sort of work it is.
    pub kind: Kind,
    /// Its own limits.
    pub limits: Limits,
    /// Time limits for one attempt, rising. Each timeout moves the step to the next.
    pub timeouts: Vec<Span>,
    /// Whether a failure leaves it in doubt unless the step says otherwise.
    pub irreversible: bool,
    /// Whether a person may let the run go on without it.
    pub optional: bool,
    /// The host's name for what undoes it.
    pub compensator: Option<String>,
    /// Whether a failure that would open a gate is final instead. Users write `escalate = false`.
    pub gives_up: bool,
    /// Whether its [condition](super::StepPath::condition) was false.
    pub is_skipped: bool,
    /// What it takes of limits that it shares with other steps.
    pub share: Share,
    /// Whether it is skipped because something that it needs was declined.
    pub is_withheld: bool,
    /// For a job: whether its work is delivered to a branch, where more can go on top of it.
    pub is_on_a_branch: bool,
    /// For an approval: the work that it is about, and how it is asked.
    pub review: Option<Box<Review>>,
}

/// What a step takes of its run's cost limit, and of pools.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, Archive, Freeze, Thaw)]
pub struct Share {
    /// The most that one iteration should cost.
    pub cost: Option<Cost>,
    /// Its pools, besides those of its run.
    pub pools: Vec<Label>,
    /// For a job: whether it is also in the pool of whichever engine has it.
    pub has_engine_pools: bool,
    /// Stands for the steps that are expected to cost the same, if its host knows better than [`kin_of`].
    pub kin: Option<Digest>,
}

impl Spec {
    /// Stands for the steps that are expected to cost the same as the one at `path`.
    pub fn kin(&self, path: &StepPath, arguments: Option<&Arguments>) -> Digest {
        self.share.kin.unwrap_or_else(|| kin_of(path, arguments.map(|call| call.function.as_str())))
    }

    /// What an `approve` completes it with, if not with what it shows.
    pub fn result(&self) -> Option<Digest> {
        self.review.as_ref()?.result
    }

    /// The stored schema of the answer that it asks for, if it is a question.
    pub fn form(&self) -> Option<Digest> {
        self.review.as_ref()?.form
    }

    /// Whether it is known to cost money before it has reported any.
    pub fn deals_in_money(&self) -> bool {
        self.kind.terms().is_some() || self.share.cost > Some(Cost(0))
    }
}
