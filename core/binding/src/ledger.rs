//! What people do to a ledger's runs.

use crate::exchange::{Finished, json};
use crate::fault::Fault;
use crate::options::{PoolOptions, cost};
use crate::run::{RunCall, outcome};
use futures_lite::future::{or, pending};
use recoup_engines::cleanup::sweep_if_ended;
use recoup_host::{Host, call};
use recoup_ledger::{Checkpoint, Reply, pools, runs};
use recoup_projector::{GateId, Offer, StepPath};
use recoup_workflow::{Rerun, rerun};
use serde::Deserialize;
use serde_json::{Value, from_str, value::RawValue};
use std::collections::BTreeMap;
use std::time::Duration;

/// The requests to a ledger that wait for its store.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LedgerRequest {
    Inbox,
    Pools,
    /// With who does it.
    SetPool(PoolOptions, Option<String>),
    OpenPool(String, Option<String>),
    Status(String),
    Salt(String),
    /// The ids of the unfinished runs: all of them, or those of one function.
    Unfinished(Option<String>),
    /// The arguments that a run of this function started with.
    Arguments {
        run: String,
        function: String,
    },
    Log {
        run: String,
        step: String,
        attempt: u32,
        iteration: u32,
    },
    Cancel {
        run: String,
        by: Option<String>,
    },
    Rerun {
        run: String,
        from: Option<String>,
        id: Option<String>,
        by: Option<String>,
        dry_run: bool,
    },
    Respond(Box<ResponseRequest>),
    /// Starts a run for a worker.
    Start(Box<RunCall>),
    /// Waits until a run has ended, for so many seconds at most.
    Result(String, Option<f64>),
    Send {
        run: String,
        topic: String,
        /// As JSON.
        value: String,
        key: Option<String>,
    },
}

#[derive(Deserialize)]
pub struct ResponseRequest {
    /// For a rig, this is the step.
    pub gate: String,
    kind: Offer,
    /// This and `data` are JSON.
    value: String,
    data: String,
    instruction: Option<String>,
    by: Option<String>,
    note: Option<String>,
}

impl LedgerRequest {
    pub async fn answer(self, host: &Host) -> Finished {
        let ledger = host.ledger();
        match self {
            Self::Inbox => json(&runs::inbox(ledger).await?),
            Self::Status(run) => json(&Checkpoint::load(ledger, &run).await?.report(true).await?),
            Self::Salt(run) => salt(&Checkpoint::load(ledger, &run).await?),
            Self::Unfinished(function) => {
                let mut ids = Vec::new();
                for summary in runs::unfinished(ledger).await? {
                    if let Some(function) = &function
                        && call::function_in(&Checkpoint::load(ledger, summary.run.as_str()).await?).await?
                            != *function
                    {
                        continue;
                    }
                    ids.push(summary.run);
                }
                json(&ids)
            }
            Self::Arguments { run, function } => {
                let inputs = call::recorded(&Checkpoint::load(ledger, &run).await?).await?;
                if call::function_of(&inputs) != function {
                    return Err(Fault::foreign(&run, &inputs, &function));
                }
                json(&call::arguments_of(&inputs)?)
            }
            Self::Log { run, step, attempt, iteration } => {
                let step: StepPath = step.parse().map_err(Fault::invalid)?;
                json(&Checkpoint::load(ledger, &run).await?.log(&step, attempt, iteration).await?.stderr)
            }
            Self::Cancel { run, by } => {
                let cancelled = runs::cancel(ledger, &run, &by.unwrap_or_else(Reply::user)).await?;
                json(&sweep_if_ended(&cancelled).await?)
            }
            Self::Rerun { run, from, id, by, dry_run } => {
                json(&rerun(host, &run, Rerun { from, id, by, dry_run, reload: false }).await?)
            }
            Self::Pools => json(&host.pools().await?),
            Self::SetPool(pool, by) => {
                let pool = pool.pool().map_err(Fault::invalid)?;
                let by = by.unwrap_or_else(Reply::user);
                json(&pools::set(ledger, pool.checked()?.as_str(), pool.as_change(), &by).await?)
            }
            Self::OpenPool(pool, by) => {
                json(&pools::open(ledger, &pool, &by.unwrap_or_else(Reply::user)).await?)
            }
            Self::Start(call) => json(&call.enqueue(host).await?),
            Self::Result(run, seconds) => {
                let too_late = async {
                    match seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok()) {
                        Some(limit) => futures_timer::Delay::new(limit).await,
                        None => pending().await,
                    }
                    if Checkpoint::load(ledger, &run).await?.state().ending.is_some() {
                        pending::<()>().await;
                    }
                    Err(Fault::new("Timeout", format!("{run} has not ended yet"), &serde_json::json!({})))
                };
                or(async { outcome(&run, host.until_ended(&run).await?, Vec::new()) }, too_late).await
            }
            Self::Send { run, topic, value, key } => {
                let value = RawValue::from_string(value)?.into();
                json(&runs::send(ledger, &run, &topic, &value, key.as_deref()).await?)
            }
            Self::Respond(response) => {
                let gate: GateId = response.gate.parse().map_err(Fault::invalid)?;
                json(&!host.respond(&gate, response.reply()?).await?.repeated)
            }
        }
    }
}

/// Random text that only this run and its successors have, with which a binding can name things after their
/// content and give none of it away.
pub fn salt(run: &Checkpoint) -> Finished {
    json(&run.item_id(b"\0salt"))
}

impl ResponseRequest {
    pub fn reply(self) -> Result<Reply, Fault> {
        let data: BTreeMap<String, String> =
            from_str(&self.data).map_err(|_| Fault::invalid("data takes a dict of str"))?;
        let mut reply = reply(self.kind, self.value)?.with_data(data);
        if let Some(instruction) = self.instruction {
            reply = reply.with_instruction(instruction);
        }
        if let Some(name) = self.by {
            reply = reply.by(name);
        }
        if let Some(note) = self.note {
            reply = reply.note(note);
        }
        Ok(reply)
    }
}

fn reply(offer: Offer, value: String) -> Result<Reply, Fault> {
    let takes = |what| move |_| Fault::invalid(format!("{offer} takes {what}"));
    let bare = |reply| from_str::<()>(&value).map(|()| reply).map_err(takes("no value"));
    match offer {
        Offer::Retry => bare(Reply::retry()),
        Offer::AcceptGap => bare(Reply::accept_gap()),
        Offer::Approve => bare(Reply::approve()),
        Offer::Decline => bare(Reply::decline()),
        Offer::Reject => bare(Reply::reject()),
        Offer::Provide => {
            let takes = || Fault::invalid("provide takes a dict of str, numbers and booleans");
            let text = |(name, value)| match value {
                Value::String(text) => Ok((name, text)),
                Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
                _ => Err(takes()),
            };
            let values: BTreeMap<String, Value> = from_str(&value).map_err(|_| takes())?;
            Ok(Reply::provide(values.into_iter().map(text).collect::<Result<Vec<_>, _>>()?))
        }
        Offer::Instruct => from_str::<String>(&value).map(Reply::instruct).map_err(takes("a str")),
        Offer::Fixed => from_str::<String>(&value).map(Reply::fixed).map_err(takes("a str")),
        Offer::Grant => cost(from_str(&value).map_err(takes("a number"))?).map(Reply::grant),
        Offer::Confirm => Ok(Reply::confirm(RawValue::from_string(value)?.into())),
    }
}
