//! `run`, `resume` and `cancel`.

use super::args::{Driving, pair};
use super::{Cli, Exit, Finish, StopOnSignal, look, output, progress::Progress};
use crate::workflow::{Edit, Runner, Workflow};
use crate::{Artifact, AsyncLedger, Error, Options, Outcome, Reply, RunReport, Stop};
use recoup_common::text::shell_word;
use std::collections::BTreeSet;
use std::path::Path;

impl Driving {
    pub fn options(&self) -> Options {
        // Steps mostly wait on other programs and services, so even one core can serve several.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut options = Options::default().wait(self.wait);
        options = options.default_slots(Some(cores.max(4)));
        match self.jobs {
            Some(slots) => options.jobs(slots.into()),
            None => options,
        }
    }
}

/// A name made from any text, with the time and a little chance to make it new.
pub fn fresh_id(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let stem: String = words.join("-").chars().take(40).collect();
    let stem = if stem.is_empty() { "run" } else { &stem };
    format!("{stem}-{}-{:04x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), fastrand::u16(..))
}

impl Cli {
    pub async fn run(
        &self,
        file: &Path,
        id: Option<String>,
        inputs: Vec<String>,
        driving: &Driving,
    ) -> Finish {
        let inputs: Vec<_> = inputs.iter().map(|input| pair(input, "--input")).collect::<Result<_, _>>()?;
        let workflow = Workflow::read(file)?;
        let id = id.unwrap_or_else(|| fresh_id(workflow.name()));
        id.parse::<crate::RunId>()?;
        let ledger = self.open().await?;
        let options = driving.options().inputs(inputs);
        let drive = async |options| self.runner(&ledger, options).run(&id, &workflow).await;
        let outcome = with_progress(&ledger, options, drive).await?;
        self.conclude(&ledger, &id, outcome, self.json).await
    }

    pub async fn resume(&self, ledger: &AsyncLedger, id: &str, reload: bool, driving: &Driving) -> Finish {
        let outcome = self.drive_on(ledger, id, reload, driving).await?;
        self.conclude(ledger, id, outcome, self.json).await
    }

    pub async fn drive_on(
        &self,
        ledger: &AsyncLedger,
        id: &str,
        reload: bool,
        driving: &Driving,
    ) -> Result<Outcome<Artifact>, Error> {
        let checkpoint = ledger.checkpoint(id).await?;
        if let (None, Some(_)) = (checkpoint.state().setup.workflow, &checkpoint.state().ending) {
            return ledger.take(id, Options::default()).await?.leave().await;
        }
        let drive = async |options| {
            let runner = self.runner(ledger, options);
            if reload { runner.reload(id).await } else { runner.resume(id).await }
        };
        with_progress(ledger, driving.options(), drive).await
    }

    /// A runner that says when it follows a record whose files have changed.
    pub fn runner(&self, ledger: &AsyncLedger, options: Options) -> Runner {
        let flag = self.ledger_flag(ledger).map(|ledger| format!(" --ledger {}", shell_word(&ledger)));
        let flag = flag.unwrap_or_default();
        Runner::new(ledger, options).on_edit(move |Edit { run, what, obstacle }| {
            let way_on = match obstacle {
                None => format!("`recoup resume {run} --reload{flag}` adopts the edit"),
                Some(why) => format!("`--reload` cannot adopt the edit: {why}"),
            };
            output::say(&format!("note: {what}. The run keeps to the recorded version; {way_on}."));
        })
    }

    /// Says how a drive ended, and what to do next.
    pub async fn conclude(
        &self,
        ledger: &AsyncLedger,
        id: &str,
        outcome: Outcome<Artifact>,
        json: bool,
    ) -> Finish {
        let checkpoint = ledger.checkpoint(id).await?;
        let report = checkpoint.report(json).await?;
        let resume = self.suggest(ledger, &format!("resume {id}"));
        let (exit, words) = match &outcome {
            Outcome::Completed(_) => (Exit::Done, look::headline(checkpoint.state())),
            Outcome::Ended(_) => (
                Exit::NotCompleted,
                format!(
                    "{}\n{}",
                    look::headline(checkpoint.state()),
                    look::loose_ends(checkpoint.state(), &report)
                ),
            ),
            Outcome::Waiting(gates) if gates.is_empty() => {
                (Exit::Waiting, self.messages_awaited(ledger, &report))
            }
            Outcome::Waiting(gates) => (
                Exit::Waiting,
                format!(
                    "\n{}\n{id} waits for a person. Once answered, it goes on with: {resume}\n{}",
                    self.gates(ledger, gates),
                    self.messages_awaited(ledger, &report)
                ),
            ),
            Outcome::NeedsCompensator(name) => {
                (Exit::NotCompleted, format!("{id} is compensating, and lacks the compensator {name}"))
            }
            Outcome::Stopped if ledger.stopping() == Some(Stop::Interrupt) => {
                (Exit::Interrupted, format!("{id} was interrupted. It goes on with: {resume}"))
            }
            Outcome::Stopped => (
                Exit::Interrupted,
                format!("{id} was stopped. It goes on under `recoup watch`, or with: {resume}"),
            ),
        };
        output::say(&format!("{}\n{}", words.trim_end(), self.untold(ledger, checkpoint.state())));
        match outcome {
            _ if json => output::json(&report)?,
            Outcome::Completed(artifact) if !self.json => output::artifact(&artifact)?,
            _ => {}
        }
        Ok(exit)
    }

    /// A line for each topic that a run waits on, with the command that sends to it, and for each pool.
    fn messages_awaited(&self, ledger: &AsyncLedger, report: &RunReport) -> String {
        let id = &report.run;
        let topics: BTreeSet<_> = report.waits_for.iter().filter_map(|wait| wait.topic.as_ref()).collect();
        let line = |topic| {
            let send = self.suggest(ledger, &format!("send {id} {topic} VALUE --resume"));
            format!("{id} waits for a message on {topic}. It goes on with: {send}\n")
        };
        let pools: BTreeSet<_> = report.waits_for.iter().filter_map(|wait| wait.pool.as_ref()).collect();
        let for_pool = |pool| {
            format!("{id} waits for the pool {pool}. To see why: {}\n", self.suggest(ledger, "pool list"))
        };
        topics.into_iter().map(line).chain(pools.into_iter().map(for_pool)).collect()
    }

    pub async fn cancel(&self, run: &str, by: Option<String>) -> Finish {
        let checkpoint = self.open_for(run).await?.cancel(run, &by.unwrap_or_else(Reply::user)).await?;
        recoup_engines::cleanup::sweep_if_ended(&checkpoint).await?;
        let report = checkpoint.report(false).await?;
        if self.json {
            output::json(&report)?;
        } else {
            output::text(&format!(
                "{}\n{}",
                look::headline(checkpoint.state()),
                look::loose_ends(checkpoint.state(), &report)
            ))?;
        }
        Ok(Exit::Done)
    }
}

pub async fn with_progress<T>(
    ledger: &AsyncLedger,
    options: Options,
    drive: impl AsyncFnOnce(Options) -> Result<T, Error>,
) -> Result<T, Error> {
    let _signals = StopOnSignal::new(ledger, Stop::Interrupt)?;
    let progress = Progress::new(ledger);
    let shown = progress.clone();
    let outcome = drive(options.observe(move |state, commit| shown.show(state, commit))).await;
    progress.finish();
    outcome
}
