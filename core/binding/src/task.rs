//! One action that a binding has been asked to do: what it may ask meanwhile, and what it reports.

use crate::failure::Raised;
use crate::fault::{Fault, HaltName};
use async_channel::{Receiver, Sender};
use recoup_common::text::amount;
use recoup_host::call::given;
use recoup_host::{Chore, Context, Host, Scope, Shift, Undo};
use recoup_ledger::{Checkpoint, LedgerHandle};
use recoup_projector::{Interruption, StepPath};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

/// How an action went.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TaskReport {
    /// The function returned this value.
    Returned(Box<RawValue>),
    /// It returned a value that cannot be stored, for this reason.
    Unstorable(String),
    /// A door returned a report of its own. It comes as JSON in a string, with any result beside it.
    Ended(String, Box<RawValue>),
    Raised(Raised),
    /// A step halted the pass.
    Halted(HaltName),
    /// The final failure or the decline of this step was not caught in the pass.
    Failed(StepPath),
    /// It was cut short, and has no result.
    Stopped,
}

pub struct Task {
    pub subject: Subject,
    pub report: Sender<TaskReport>,
    /// Closes when nobody waits for the report any more.
    pub wanted: Receiver<()>,
}

pub enum Subject {
    Pass(Pass),
    Iteration(Arc<Iteration>),
    Undo(Box<Undo>),
    /// A worker's chore.
    Served(Box<Served>),
    /// Anything else about this run.
    Run(LedgerHandle, String),
}

#[derive(Clone)]
pub struct Pass {
    pub scope: Scope,
    /// Whether the budget that this driver was given names `generations`.
    pub names_generations: bool,
    /// Whether the binding's other steps go on while one is awaited.
    pub is_concurrent: bool,
}

#[derive(Clone)]
pub struct Served {
    pub host: Host,
    pub shift: Shift,
    pub chore: Chore,
    pub run: Checkpoint,
}

/// What the work of one iteration, and then its verifier, share.
pub struct Iteration {
    pub context: Context,
    /// Each charge records the total so far, so they must land in order.
    pub charging: async_lock::Mutex<()>,
    /// Whether its caller has given it up, which a function on a thread learns only by asking.
    pub is_cancelled: AtomicBool,
    /// The stop that its work was cancelled for.
    alarm: OnceLock<Interruption>,
}

/// What a step may ask of its context.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fact {
    Run,
    Step,
    Attempt,
    Iteration,
    Generation,
    Key,
    Inputs,
    Instructions,
    Critique,
    Gaps,
    Failures,
    Responses,
    CostLeft,
    Interrupted,
}

impl Iteration {
    pub fn new(context: Context) -> Arc<Self> {
        Arc::new(Self {
            context,
            charging: Default::default(),
            is_cancelled: Default::default(),
            alarm: OnceLock::new(),
        })
    }

    /// Why its work was told to stop, if it was.
    pub fn stop(&self) -> Option<Interruption> {
        self.alarm.get().copied().or_else(|| self.context.interruption())
    }

    pub fn fact(&self, fact: Fact) -> Value {
        let cx = &self.context;
        match fact {
            Fact::Run => json!(cx.run()),
            Fact::Step => json!(cx.step()),
            Fact::Attempt => json!(cx.attempt()),
            Fact::Iteration => json!(cx.iteration()),
            Fact::Generation => json!(cx.generation()),
            Fact::Key => json!(cx.key()),
            Fact::Inputs => json!(given(cx.inputs())),
            Fact::Instructions => json!(cx.instructions()),
            Fact::Critique => json!(cx.critique()),
            Fact::Gaps => json!(cx.gaps()),
            Fact::Failures => json!(cx.failures()),
            Fact::Responses => json!(cx.responses()),
            Fact::CostLeft => json!(cx.cost_left().map(amount)),
            Fact::Interrupted => json!(self.is_cancelled.load(SeqCst) || self.stop().is_some()),
        }
    }
}

impl Task {
    /// Returns when its function must stop.
    pub async fn until_interrupted(&self) {
        match &self.subject {
            Subject::Iteration(iteration) => {
                let why = iteration.context.interrupted().await;
                iteration.alarm.get_or_init(|| why);
            }
            Subject::Undo(undo) => _ = undo.interrupted().await,
            Subject::Pass(_) | Subject::Served(_) | Subject::Run(..) => _ = self.wanted.recv().await,
        }
    }

    /// Text with the secrets masked that its function could know.
    pub async fn mask(&self, text: &str) -> Result<String, Fault> {
        Ok(match &self.subject {
            Subject::Iteration(iteration) => iteration.context.mask(text),
            Subject::Undo(undo) => undo.secrets.mask(text),
            Subject::Pass(pass) => pass.scope.checkpoint().mask(text).await?,
            Subject::Served(served) => served.run.mask(text).await?,
            Subject::Run(ledger, run) => Checkpoint::load(ledger, run).await?.mask(text).await?,
        })
    }
}
