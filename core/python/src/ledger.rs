//! The ledger, and what people do to its runs.

use crate::answer::Fault;
use crate::words::{self, json};
use crate::{mailbox::Mailbox, op::Op, op::check_process, run};
use pyo3::prelude::*;
use recoup::projector::StepPath;
use recoup::{AsyncLedger, GateId, Offer, Reply, Stop};
use serde_json::from_str;
use std::{collections::BTreeMap, sync::Arc};

#[pyclass(frozen)]
pub struct Ledger(pub AsyncLedger);

#[pymethods]
impl Ledger {
    #[new]
    fn open(py: Python<'_>, place: std::path::PathBuf) -> PyResult<Self> {
        check_process()?;
        // Python masks signals for this call. A thread that started the timer's later could take one.
        drop(futures_timer::Delay::new(std::time::Duration::ZERO));
        let ledger = py.detach(|| recoup::Ledger::open(place)).map_err(Fault::from)?;
        Ok(Self(ledger.as_async().clone()))
    }

    fn home(&self) -> Option<std::path::PathBuf> {
        self.0.home().map(Into::into)
    }

    /// In a forked child: closing the ledger would give up the parent's lease.
    fn disown(&self) {
        std::mem::forget(self.0.clone());
    }

    fn stop(&self, now: bool) -> PyResult<()> {
        check_process().map(|()| self.0.stop(if now { Stop::Now } else { Stop::Gracefully }))
    }

    fn take(&self, run: String, options: &str, signals: &Mailbox) -> Result<Op, Fault> {
        let (ledger, options) = (self.0.clone(), run::options(options, signals)?);
        Ok(Op::new(async move { Ok(run::Driver::new(ledger.take(&run, options).await?)) }))
    }

    fn inbox(&self) -> Op {
        let ledger = self.0.clone();
        Op::new(async move { json(&ledger.inbox().await?) })
    }

    fn gates(&self) -> PyResult<Gates> {
        check_process().map(|()| Gates(Arc::new(self.0.gates().into())))
    }

    fn unfinished(&self) -> Op {
        let ledger = self.0.clone();
        Op::new(async move {
            Ok(Vec::from_iter(ledger.unfinished().await?.iter().map(|run| run.run.to_string())))
        })
    }

    fn status(&self, run: String) -> Op {
        let ledger = self.0.clone();
        Op::new(async move { json(&ledger.status(&run).await?) })
    }

    /// The inputs that a run started with: all of them, or `only` one.
    fn inputs(&self, run: String, only: Option<String>) -> Op {
        let ledger = self.0.clone();
        Op::new(async move {
            let (checkpoint, mut values) = (ledger.checkpoint(&run).await?, BTreeMap::new());
            for input in &checkpoint.state().setup.inputs {
                if only.as_ref().is_none_or(|only| *only == input.name) {
                    values.insert(input.name.clone(), checkpoint.artifact(Some(input.digest)).await?.text());
                }
            }
            Ok(values)
        })
    }

    fn log(&self, run: String, step: &str, attempt: u32, iteration: u32) -> Result<Op, Fault> {
        let (ledger, step) = (self.0.clone(), step.parse::<StepPath>().map_err(Fault::invalid)?);
        Ok(Op::new(
            async move { Ok(ledger.checkpoint(&run).await?.log(&step, attempt, iteration).await?.stderr) },
        ))
    }

    fn mask(&self, run: String, text: String) -> Op {
        let ledger = self.0.clone();
        Op::new(async move { Ok(ledger.checkpoint(&run).await?.mask(&text).await?) })
    }

    fn cancel(&self, run: String, by: String) -> Op {
        let ledger = self.0.clone();
        Op::new(async move { Ok(ledger.cancel(&run, &by).await?.sweep().await?) })
    }

    fn respond(
        &self,
        gate: &str,
        kind: &str,
        value: String,
        along: (String, Option<String>),
        by: Option<String>,
        note: Option<String>,
    ) -> Result<Op, Fault> {
        let (ledger, gate) = (self.0.clone(), gate.parse::<GateId>().map_err(Fault::invalid)?);
        let reply = by.into_iter().fold(reply(serde_json::from_value(kind.into())?, value)?, Reply::by);
        let (data, instruction) = along;
        let data: BTreeMap<String, String> =
            from_str(&data).map_err(|_| Fault::invalid("data takes a dict of str"))?;
        let reply = instruction.into_iter().fold(reply.with_data(data), Reply::with_instruction);
        let reply = note.into_iter().fold(reply, Reply::note);
        Ok(Op::new(async move { Ok(!ledger.respond(&gate, reply).await?.repeated) }))
    }
}

#[pyclass(frozen)]
pub struct Gates(Arc<async_lock::Mutex<recoup::Gates>>);

#[pymethods]
impl Gates {
    fn next(&self) -> Op {
        let gates = self.0.clone();
        Op::new(async move { json(&gates.lock().await.recv().await?) })
    }
}

fn reply(offer: Offer, value: String) -> Result<Reply, Fault> {
    let takes = |what| move |_| Fault::invalid(format!("{offer} takes {what}"));
    let bare = |reply| from_str::<()>(&value).map(|()| reply).map_err(takes("no value"));
    match offer {
        Offer::Retry => bare(Reply::retry()),
        Offer::AcceptGap => bare(Reply::accept_gap()),
        Offer::Approve => bare(Reply::approve()),
        Offer::Reject => bare(Reply::reject()),
        Offer::Provide => {
            from_str::<BTreeMap<String, String>>(&value).map(Reply::provide).map_err(takes("a dict of str"))
        }
        Offer::Instruct => from_str::<String>(&value).map(Reply::instruct).map_err(takes("a str")),
        Offer::Fixed => from_str::<String>(&value).map(Reply::fixed).map_err(takes("a str")),
        Offer::Grant => words::cost(from_str(&value).map_err(takes("a number"))?).map(Reply::grant),
        Offer::Confirm => words::artifact(value).map(Reply::confirm),
    }
}
