//! `respond`.

use super::args::{Driving, Respond};
use super::reply::reply;
use super::{Cli, Exit, Finish, offers, output, prompt};
use crate::{AsyncLedger, Error, Offer, Refusal, RunId, Status};
use serde_json::json;

impl Cli {
    pub async fn respond(&self, args: Respond) -> Finish {
        let (ledger, ids) = self.named_gates(&args.gates).await?;
        let mut reply = match &args.response {
            Some(response) => reply(response, &args.values, &args.extras)?,
            None => prompt::ask(&ledger, &ids, args.extras).await?,
        };
        if let Some(by) = args.by {
            reply = reply.by(by);
        }
        if let Some(note) = args.note {
            reply = reply.note(note);
        }
        let mut results = Vec::new();
        let mut runs = Vec::<RunId>::new();
        let mut exit = Exit::Done;
        // Holding the last run open spares each of its gates a fresh load.
        let mut _held = None;
        for id in &ids {
            let (result, words) = match ledger.respond(id, reply.clone()).await {
                Ok(receipt) => {
                    if !runs.contains(&id.run) {
                        runs.push(id.run.clone());
                    }
                    _held = Some(receipt.checkpoint);
                    if receipt.repeated {
                        ("repeated", format!("already answered with {}; nothing has changed", reply.offer()))
                    } else {
                        ("taken", format!("answered with {}", reply.offer()))
                    }
                }
                // Rejecting one gate ends the run, and closes the others that the same command names.
                Err(Error::Refused(Refusal::Closed { .. }))
                    if reply.offer() == Offer::Reject && runs.contains(&id.run) =>
                {
                    continue;
                }
                Err(error) if ids.len() == 1 || matches!(error, Error::Store(_)) => {
                    return Err(self.with_open_gates(&ledger, error).await);
                }
                Err(error) => {
                    let hint = if let Error::Refused(refusal) = &error { offers::hint(refusal) } else { "" };
                    output::complain("refused", &format!("{id}: {error}{hint}"));
                    results.push(json!({ "gate": id, "result": "refused", "error": error.to_string() }));
                    exit = Exit::BadInput;
                    continue;
                }
            };
            results.push(json!({ "gate": id, "response": reply.offer(), "result": result }));
            match (self.json, args.resume) {
                (false, false) => output::text(&format!("{id}: {words}."))?,
                _ => output::say(&format!("{id}: {words}.")),
            }
        }
        let went_on = self.go_on(&ledger, &runs, args.resume).await?;
        if self.json && !(args.resume && runs.len() == 1) {
            output::json(&json!({ "responses": results }))?;
        }
        Ok(if exit == Exit::Done { went_on } else { exit })
    }

    /// Adds the open gates to the error for an unknown run, as the rules do for an unknown gate: both are
    /// likely typos.
    async fn with_open_gates(&self, ledger: &AsyncLedger, error: Error) -> Error {
        let Error::NoSuchRun(_) = error else { return error };
        let open: Vec<_> = ledger.inbox().await.unwrap_or_default().into_iter().map(|gate| gate.id).collect();
        let open = if open.is_empty() {
            "no gate is open".into()
        } else {
            format!("open gates: {}", recoup_projector::display::list(&open))
        };
        Error::Invalid(format!("{error}; {open}"))
    }

    /// Drives each answered run on, or says what will.
    pub async fn go_on(&self, ledger: &AsyncLedger, runs: &[RunId], resume: bool) -> Finish {
        let mut exit = Exit::Done;
        for run in runs.iter().map(RunId::as_str) {
            let checkpoint = ledger.checkpoint(run).await?;
            let state = checkpoint.state();
            let mut driven = checkpoint.is_driven().await?;
            if resume && !driven && state.setup.workflow.is_some() {
                match self.drive_on(ledger, run, false, &Driving::default()).await {
                    Err(Error::Refused(Refusal::Driven(_))) => driven = true,
                    outcome => {
                        let left = self.conclude(ledger, run, outcome?, self.json && runs.len() == 1).await?;
                        exit = std::cmp::max_by_key(exit, left, |exit| *exit as u8);
                        continue;
                    }
                }
            }
            recoup_engines::cleanup::sweep_if_ended(&checkpoint).await?;
            output::say(&match state.status() {
                _ if state.end_notification.due.is_some() && !driven && state.setup.workflow.is_some() => {
                    format!(
                        "{}\nIts on_end will be notified by `recoup watch`, or by: {}",
                        super::look::headline(state),
                        self.suggest(ledger, &format!("resume {run}"))
                    )
                }
                status if status.has_ended() => super::look::headline(state),
                _ if driven => format!("Another process drives {run}, and will go on with it."),
                Status::Compensating => format!(
                    "{run} has work to undo, and compensation needs a driver. {}",
                    self.way_on(ledger, state)
                ),
                _ if state.is_listening() && !state.is_ready() => {
                    format!(
                        "{run} still waits for {}.",
                        super::progress::awaited(&state.run, state.first_waits())
                    )
                }
                _ => format!("No process drives {run}. {}", self.way_on(ledger, state)),
            });
            if self.json && resume && runs.len() == 1 {
                output::json(&checkpoint.report(true).await?)?;
            }
        }
        Ok(exit)
    }
}
