//! Driving a run: its passes, its compensations and its notifications.

use crate::call::{self, CallArguments};
use crate::exchange::{Caller, Exchange, Finished, json};
use crate::fault::Fault;
use crate::options::{BudgetOptions, Duration};
use crate::step::passed;
use crate::task::{Pass, Subject, TaskReport};
use futures_lite::FutureExt;
use recoup_common::Artifact;
use recoup_host::{
    CALL_INPUT, Driver, Failure, Halt, Happened, Host, Notifier, Options, Outcome, RunAction, Undo,
};
use recoup_ledger::{Error, Gate};
use recoup_projector::Refusal;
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
    on_end: bool,
    on_end_timeout: Option<Duration>,
    wait: Option<bool>,
    jobs: Option<usize>,
}

/// A notifier may be needed while the binding is busy in a pass, so notifications have an exchange of their own.
pub struct RunExchanges {
    pub actions: Arc<Exchange>,
    pub notifications: Arc<Exchange>,
}

impl RunCall {
    pub fn start(mut self, host: Host) -> Result<RunExchanges, Fault> {
        let (driving, until_left) = async_channel::bounded::<()>(1);
        let mut notifying = None;
        let notifications = Exchange::new(|caller| {
            notifying = Some(caller.clone());
            async move { json(&caller.unless_closed(until_left.recv()).await.map(drop)) }
        });
        let names_generations = self.budget.as_ref().is_some_and(|budget| budget.generations.is_some());
        let options = self.options(&host, &notifying.expect("an exchange starts at once"))?;
        let mut arguments = CallArguments::new();
        for (name, json) in std::mem::take(&mut self.arguments) {
            arguments.insert(name, RawValue::from_string(json)?);
        }
        let actions = Exchange::new(|caller| async move {
            let _driving = driving;
            let taken = caller.unless_closed(self.take(&host, options, arguments)).await;
            let (driver, arguments) = taken.ok_or(Halt::Leaving)??;
            outcome(&self.id, do_the_actions(&caller, driver, &arguments, names_generations).await?)
        });
        Ok(RunExchanges { actions: Arc::new(actions), notifications: Arc::new(notifications) })
    }

    fn options(&mut self, host: &Host, caller: &Caller) -> Result<Options, Fault> {
        let budget = self.budget.take().unwrap_or_default().budget()?;
        let mut options = Options::from(budget).wait(self.wait.unwrap_or_default());
        if let Some(slots) = self.jobs {
            options = options.jobs(slots);
        }
        for (tier, (wait, notifies)) in self.tiers.iter().enumerate() {
            options = options.tier_with(*wait, notifies.then(|| self.notifier(host, caller, Some(tier))));
        }
        match (self.on_end, self.on_end_timeout) {
            (false, None) => Ok(options),
            (false, Some(_)) => Err(Fault::invalid("on_end_timeout goes with on_end")),
            (true, None) => Ok(options.on_end(self.notifier(host, caller, None))),
            (true, Some(limit)) => Ok(options.on_end_within(limit, self.notifier(host, caller, None))),
        }
    }

    /// Asks for a tier's notifier or, with no tier, for `on_end`.
    fn notifier<T: Serialize + Send + Sync + 'static>(
        &self,
        host: &Host,
        caller: &Caller,
        tier: Option<usize>,
    ) -> Notifier<T> {
        let ledger = host.ledger().clone();
        let id = self.id.clone();
        let caller = caller.clone();
        Arc::new(move |news| {
            let caller = caller.clone();
            let run = Subject::Run(ledger.clone(), id.clone());
            let notify = async move {
                match caller.ask("notify", &(tier, news), run).await {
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
        let recorded = call::recorded(host.ledger(), &self.id, None).await?;
        if recorded.get(CALL_INPUT) != inputs.get(CALL_INPUT) {
            return Err(call::foreign(&self.id, &recorded, &inputs[CALL_INPUT]));
        }
        let as_recorded = call::arguments_of(&recorded)?;
        if !call::are_alike(&arguments, &as_recorded) {
            return Err(refusal.into());
        }
        Ok((host.take(&self.id, options.inputs(recorded)).await?, as_recorded))
    }
}

async fn do_the_actions(
    caller: &Caller,
    mut driver: Driver,
    arguments: &CallArguments,
    names_generations: bool,
) -> Result<Outcome<Artifact>, Halt> {
    let run = driver.checkpoint();
    loop {
        match caller.unless_closed(driver.next()).await.ok_or(Halt::Leaving)?? {
            RunAction::Pass(scope) => {
                let report =
                    caller.ask("pass", arguments, Subject::Pass(Pass { scope, names_generations })).await;
                // After an error the driver stays until people are told, which must not hold up a binding that leaves.
                caller.unless_closed(driver.report(passed(report))).await.ok_or(Halt::Leaving)??;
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

/// A run's value, or why there is none.
fn outcome(id: &str, outcome: Outcome<Artifact>) -> Finished {
    Err(match outcome {
        Outcome::Completed(value) => return json(&value),
        Outcome::Waiting(gates) => {
            let questions: Vec<_> = gates.iter().map(question).collect();
            Fault::new("Waiting", questions.join("\n"), &BTreeMap::from([("gates", gates)]))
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
