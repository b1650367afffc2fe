//! Driving a run: its passes, its compensations and its notifications.

use crate::events::{Events, Wanted};
use crate::exchange::{Caller, Exchange, Finished, json};
use crate::fault::Fault;
use crate::options::{BudgetOptions, Duration};
use crate::step::passed;
use crate::task::{Pass, Served, Subject, TaskReport};
use futures_lite::FutureExt;
use recoup_common::Artifact;
use recoup_host::call::{self, CallArguments};
use recoup_host::{
    CALL_INPUT, Chore, Driver, Failure, Halt, Happened, Host, Notifier, Options, Outcome, RunAction, Undo,
};
use recoup_ledger::{Checkpoint, Error, Gate, WaitsFor};
use recoup_projector::{Refusal, State};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A request to start or resume a run.
#[derive(Deserialize)]
pub struct RunCall {
    id: String,
    function: String,
    /// Each one as JSON.
    arguments: BTreeMap<String, String>,
    budget: Option<BudgetOptions>,
    /// Each tier's wait, and whether it notifies.
    tiers: Vec<(Duration, bool)>,
    /// The names of the notifiers that approvals may name.
    #[serde(default)]
    notifiers: Vec<String>,
    #[serde(default)]
    events: Wanted,
    on_end: bool,
    on_end_timeout: Option<Duration>,
    wait: Option<bool>,
    jobs: Option<usize>,
    /// Whether the binding's other steps go on while one is awaited, as on an event loop.
    #[serde(default)]
    concurrent: bool,
}

/// Which of its notifiers a binding is to call.
#[derive(Clone, Serialize)]
#[serde(untagged)]
enum Recipient {
    Tier(usize),
    Named(String),
    End,
}

/// A notifier may be needed while the binding is busy in a pass, so notifications have an exchange of their own.
pub struct RunExchanges {
    pub actions: Arc<Exchange>,
    pub notifications: Arc<Exchange>,
    pub events: Events,
}

impl RunCall {
    /// For a worker's chore, the arguments are those on record.
    pub fn start(mut self, host: Host, served: Option<Served>) -> Result<RunExchanges, Fault> {
        let (driving, until_left) = async_channel::bounded::<()>(1);
        let (notifications, notifying) = notifications(until_left);
        let names_generations = self.budget.as_ref().is_some_and(|budget| budget.generations.is_some());
        let (events, recording, observer) = Events::new(self.events);
        let options = self.options(&host, &notifying)?.observe(move |state, commit| observer(state, commit));
        let arguments = self.arguments()?;
        let actions = Exchange::new(|caller| async move {
            let _driving = (driving, recording);
            let taken = match served {
                None => caller.unless_closed(self.take(&host, options, arguments)).await,
                Some(Served { chore: Chore::Tend, .. }) => {
                    return json(&caller.unless_closed(host.tend(&self.id, options)).await.transpose()?);
                }
                Some(Served { shift, run, .. }) => {
                    let arguments = call::arguments_of(&call::recorded(&run).await?)?;
                    let take =
                        async { Ok((host.take(&self.id, options.on_shift(&shift)).await?, arguments)) };
                    caller.unless_closed(take).await
                }
            };
            let (driver, arguments) = taken.ok_or(Halt::Leaving)??;
            let journal = driver.checkpoint().journal().clone();
            let left = self.do_the_actions(&caller, driver, &arguments, names_generations).await?;
            outcome(&self.id, left, WaitsFor::all(&journal.run, journal.peek(State::waits)))
        });
        Ok(RunExchanges { actions: Arc::new(actions), notifications: Arc::new(notifications), events })
    }

    /// Only the ladder is recorded, so no notifier is called.
    pub async fn enqueue(mut self, host: &Host) -> Result<(), Fault> {
        let (_, unheard) = notifications(async_channel::bounded(1).1);
        let options = self.options(host, &unheard)?;
        let arguments = self.arguments()?;
        match host.enqueue(&self.id, &self.function, &arguments, options).await {
            Err(refusal @ Error::Refused(Refusal::OtherInputs(_))) => {
                Err(self.explain(host, &arguments, refusal).await?)
            }
            started => Ok(started?),
        }
    }

    fn arguments(&mut self) -> Result<CallArguments, Fault> {
        let each = std::mem::take(&mut self.arguments).into_iter();
        each.map(|(name, json)| Ok((name, RawValue::from_string(json)?))).collect()
    }

    fn options(&mut self, host: &Host, caller: &Caller) -> Result<Options, Fault> {
        let mut budget = self.budget.take().unwrap_or_default();
        let pools = std::mem::take(&mut budget.pools);
        let mut options = Options::from(budget.budget()?).wait(self.wait.unwrap_or_default());
        options = pools.into_iter().fold(options, Options::pool);
        if let Some(slots) = self.jobs {
            options = options.jobs(slots);
        }
        for (tier, (wait, notifies)) in self.tiers.iter().enumerate() {
            options = options
                .tier_with(*wait, notifies.then(|| self.notifier(host, caller, Recipient::Tier(tier))));
        }
        for name in &self.notifiers {
            options =
                options.notifier_with(name, self.notifier(host, caller, Recipient::Named(name.clone())));
        }
        match (self.on_end, self.on_end_timeout) {
            (false, None) => Ok(options),
            (false, Some(_)) => Err(Fault::invalid("on_end_timeout goes with on_end")),
            (true, None) => Ok(options.on_end(self.notifier(host, caller, Recipient::End))),
            (true, Some(limit)) => {
                Ok(options.on_end_within(limit, self.notifier(host, caller, Recipient::End)))
            }
        }
    }

    /// Asks the binding to call one of its notifiers.
    fn notifier<T: Serialize + Send + Sync + 'static>(
        &self,
        host: &Host,
        caller: &Caller,
        which: Recipient,
    ) -> Notifier<T> {
        let ledger = host.ledger().clone();
        let id = self.id.clone();
        let caller = caller.clone();
        Arc::new(move |news| {
            let caller = caller.clone();
            let which = which.clone();
            let run = Subject::Run(ledger.clone(), id.clone());
            let notify = async move {
                match caller.ask("notify", &(which, news), run).await {
                    TaskReport::Returned(_) => Ok(()),
                    TaskReport::Raised(raised) => Err(Failure::transient(raised.message)),
                    _ => Err(Failure::transient("its host has left")),
                }
            };
            notify.boxed()
        })
    }

    /// Also gives the arguments to go on with, which are those on record if only the order of a map differs.
    async fn take(
        &self,
        host: &Host,
        options: Options,
        arguments: CallArguments,
    ) -> Result<(Driver, CallArguments), Fault> {
        let inputs = call::inputs_of(&self.function, &arguments);
        let refusal = match host.take(&self.id, options.clone().inputs(&inputs)).await {
            Err(refusal @ Error::Refused(Refusal::OtherInputs(_))) => refusal,
            driver => return Ok((driver?, arguments)),
        };
        let Some(recorded) = call::as_recorded(host.ledger(), &self.id, &self.function, &arguments).await?
        else {
            return Err(self.explain(host, &arguments, refusal).await?);
        };
        let as_recorded = call::arguments_of(&recorded)?;
        Ok((host.take(&self.id, options.inputs(recorded)).await?, as_recorded))
    }

    /// Why the id is refused: its run is of another function, or has other arguments.
    async fn explain(&self, host: &Host, arguments: &CallArguments, refusal: Error) -> Result<Fault, Error> {
        let recorded = call::recorded(&Checkpoint::load(host.ledger(), &self.id).await?).await?;
        let wanted = &call::inputs_of(&self.function, arguments)[CALL_INPUT];
        let is_foreign = recorded.get(CALL_INPUT) != Some(wanted);
        Ok(if is_foreign { Fault::foreign(&self.id, &recorded, wanted) } else { refusal.into() })
    }

    async fn do_the_actions(
        &self,
        caller: &Caller,
        mut driver: Driver,
        arguments: &CallArguments,
        names_generations: bool,
    ) -> Result<Outcome<Artifact>, Halt> {
        let run = driver.checkpoint();
        loop {
            match caller.unless_closed(driver.next()).await.ok_or(Halt::Leaving)?? {
                RunAction::Pass(scope) => {
                    let pass = Pass { scope, names_generations, is_concurrent: self.concurrent };
                    let report = caller.ask("pass", arguments, Subject::Pass(pass.clone())).await;
                    // After an error the driver stays until people are told, which must not hold up a binding that
                    // leaves.
                    caller
                        .unless_closed(driver.report(passed(&pass.scope, report)))
                        .await
                        .ok_or(Halt::Leaving)??;
                }
                RunAction::FindCompensator(name) => {
                    let run = Subject::Run(run.ledger().clone(), run.state().run.to_string());
                    let happened = match caller.ask("find-compensator", &name, run).await {
                        TaskReport::Returned(found) if found.get() == "true" => Happened::Succeeded,
                        _ => Happened::NoCompensator,
                    };
                    driver.report(happened).await?;
                }
                RunAction::Compensate(undo) => driver.report(compensate(caller, undo).await).await?,
                RunAction::Left(outcome) => return Ok(outcome),
            }
        }
    }
}

/// An exchange that lasts until the sender of `until_left` is dropped, and the way to ask through it.
fn notifications(until_left: async_channel::Receiver<()>) -> (Exchange, Caller) {
    let mut notifying = None;
    let exchange = Exchange::new(|caller| {
        notifying = Some(caller.clone());
        async move { json(&caller.unless_closed(until_left.recv()).await.map(drop)) }
    });
    (exchange, notifying.expect("an exchange starts at once"))
}

async fn compensate(caller: &Caller, undo: Box<Undo>) -> Happened {
    let work = &undo.work;
    let facts = json!({
        "run": work.run,
        "step": work.step,
        "in_doubt": work.in_doubt,
        "key": work.key,
        "attempt": work.attempt,
        "inputs": call::given(&work.inputs),
    });
    // `json!` would round the artifact's large integers, so it goes beside the rest.
    match caller
        .ask("compensate", &(&undo.compensator, facts, &work.artifact), Subject::Undo(undo.clone()))
        .await
    {
        TaskReport::Returned(_) => Happened::Succeeded,
        TaskReport::Raised(raised) => Happened::Failed(Failure::transient(raised.message)),
        _ => match caller.unless_closed(undo.interrupted()).await {
            Some(why) => Happened::Failed(why.into()),
            None => Happened::Halted(Halt::Leaving),
        },
    }
}

#[derive(Serialize)]
struct Waiting {
    gates: Vec<Gate>,
    waits_for: Vec<WaitsFor>,
}

/// A run's value, or why there is none.
pub fn outcome(id: &str, outcome: Outcome<Artifact>, waits_for: Vec<WaitsFor>) -> Finished {
    Err(match outcome {
        Outcome::Completed(value) => return json(&value),
        Outcome::Waiting(gates) => {
            let others = waits_for.iter().filter(|wait| wait.gate.is_none());
            let others = others.map(|wait| format!("{id} waits at {} for {wait}", wait.step));
            let lines: Vec<_> = gates.iter().map(question).chain(others).collect();
            Fault::new("Waiting", lines.join("\n"), &Waiting { gates, waits_for })
        }
        Outcome::NeedsCompensator(name) => {
            let why = format!("{id} was rejected, and this host has no step {name} with a `compensate`");
            Fault::new("NeedsCompensator", why, &json!({ "name": name }))
        }
        Outcome::Ended(status) => {
            Fault::new("Ended", format!("the run {id} is {status}"), &json!({ "status": status }))
        }
        Outcome::Stopped => {
            Fault::new("Stopped", format!("{id} was stopped, and can be resumed"), &json!({}))
        }
    })
}

fn question(gate: &Gate) -> String {
    let said = match (&gate.message, &gate.missing) {
        (message, _) if !message.is_empty() => message.clone(),
        (_, missing) if !missing.is_empty() => format!("missing {}", missing.join(", ")),
        _ => gate.why.clone(),
    };
    let offers: Vec<_> = gate.offers.iter().map(ToString::to_string).collect();
    format!(
        "{} waits at {} ({}: {said}); it offers {}",
        gate.id,
        gate.step,
        gate.diagnosis,
        offers.join(", ")
    )
}
