//! The command line. The reference in the docs is generated from it.

use super::pool::PoolVerb;
use super::serve::{Serve, TokenVerb};
use crate::{Error, LARGEST_VALUE, Status};
use clap::{Parser, Subcommand};
use recoup_ledger::check_size;
use recoup_projector::StepPath;
use recoup_replay::Setting;
use std::ffi::OsString;
use std::io::Read;
use std::num::NonZeroUsize;
use std::path::PathBuf;

const EXIT_STATUSES: &str = "\
Exit statuses:
  0    Done. Commands that only show something exit 0 whatever they show
  1    The run or job ended without completing, or replay or fsck found a difference
  2    Bad input, or a request that the rules refuse
  3    The run waits for a person or a message
  4    The ledger cannot be used: damaged, out of space, unreachable
  5    Another process drives this run
  130  Interrupted. A run can be resumed";

/// A recovery ledger for agent workflows: when something fails, what may happen next?
#[derive(Parser)]
#[command(name = "recoup", bin_name = "recoup", version, after_help = EXIT_STATUSES)]
pub struct Args {
    /// The ledger: a folder, or a postgres:// URL [default: $RECOUP_LEDGER, or else the nearest .recoup]
    #[arg(long, global = true, help_heading = "Global options")]
    pub ledger: Option<OsString>,
    /// Print the result as one JSON document
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(Subcommand)]
pub enum Verb {
    /// Start a run, and execute its steps until it ends or waits for a person or a message
    Run {
        /// The workflow file
        file: PathBuf,
        /// The run's id. Giving the same id and inputs again resumes that run [default: the workflow's name and the time]
        #[arg(long, value_name = "RUN")]
        id: Option<String>,
        /// An input. Steps see it as RECOUP_INPUT_<NAME>
        #[arg(long = "input", value_name = "NAME=VALUE")]
        inputs: Vec<String>,
        #[command(flatten)]
        driving: Driving,
    },
    /// Continue a run from where it stopped
    Resume {
        /// The run
        run: String,
        /// Adopt the file's changed commands, briefs, cards, tiers, pools, and steps' costs and time limits
        #[arg(long)]
        reload: bool,
        #[command(flatten)]
        driving: Driving,
    },
    /// Start the successor of a run that has ended, with all that it did, spent and was told
    Rerun(RerunArgs),
    /// Validate a workflow, and show how often each step can run unless a person allows more
    Check {
        /// The workflow file
        file: PathBuf,
    },
    /// Show the open gates, which are questions for a person, and the commands that answer them
    Inbox,
    /// Show all of one gate, with a diff in colour, through the pager
    Show {
        /// The gate, such as demo:1, or a run that has one open gate
        gate: String,
    },
    /// Answer one or more gates
    Respond(Respond),
    /// Send a run a message, for a `receive` step to take
    Send(Message),
    /// End a run or a job, even one that another process is running
    Cancel {
        /// The run
        run: String,
        /// Who cancels [default: the user]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
    /// Send notifications, pass unanswered gates on, enforce deadlines, and resume runs that can go on
    Watch {
        /// Do what is due now, and exit
        #[arg(long)]
        once: bool,
        /// How many steps of each run may run at once. It never raises a run's own limit
        #[arg(long, value_name = "N")]
        jobs: Option<NonZeroUsize>,
    },
    /// Serve the inbox, the runs and a JSON API, and print a link that signs you in
    Serve(Serve),
    /// Add, list and revoke the tokens with which people and programs use `serve`
    #[command(subcommand)]
    Token(TokenVerb),
    /// Send a job to an engine, and on to the next suitable one if that engine fails
    Dispatch(Dispatch),
    /// Show each engine's card, and whether its program is installed
    Engines {
        /// The file of cards that describe the engines [default: engines.toml, or else the built-in cards]
        #[arg(long, value_name = "FILE")]
        engines: Option<PathBuf>,
    },
    /// Show and change the limits that runs share
    #[command(subcommand)]
    Pool(PoolVerb),
    /// List the runs, with what each has cost and what it waits for
    List {
        /// Only the runs with this status, such as running, escalated, parked or completed. It can be repeated
        #[arg(long, value_name = "STATUS", value_parser = parse_status)]
        status: Vec<Status>,
        /// Only the runs with an event in this last stretch of time
        #[arg(long, value_name = "DURATION", value_parser = crate::parse_span)]
        since: Option<crate::Span>,
    },
    /// Show where a run stands, with cost and time by step, attempt and engine
    Status {
        /// A run's id, or a file that `export` wrote. A file needs no ledger
        #[arg(value_name = "RUN|FILE")]
        subject: String,
        /// Show it as it stood after this commit
        #[arg(long, value_name = "SEQ")]
        at: Option<NonZeroUsize>,
    },
    /// Show a run's events, each with the number of its commit
    History {
        /// A run's id, or a file that `export` wrote. A file needs no ledger
        #[arg(value_name = "RUN|FILE")]
        subject: String,
    },
    /// Show what each attempt and iteration printed, and each critique
    Logs {
        /// The run
        run: String,
        /// Only this step, and those beneath it
        step: Option<StepPath>,
        /// Keep showing output for as long as a process is running the run
        #[arg(long, short)]
        follow: bool,
    },
    /// Show why a decision was made: the rule, the facts that it read, and what would have changed it
    Explain {
        /// A run's id, or a file that `export` wrote. A file needs no ledger
        #[arg(value_name = "RUN|FILE")]
        subject: String,
        /// The commit, as `history` numbers it [default: the last decision]
        seq: Option<u64>,
    },
    /// Write a post-mortem as one HTML page, which needs no network and no JavaScript
    Report {
        /// A run's id, or a file that `export` wrote. A file needs no ledger
        #[arg(value_name = "RUN|FILE")]
        subject: String,
        /// Where to write it [default: standard output]
        #[arg(long, short, value_name = "FILE.html")]
        output: Option<PathBuf>,
    },
    /// Show where the money went, the commonest failures, the steps that repeat most, and how long gates wait
    Stats {
        /// Only the runs with an event in this last stretch of time, and only what they spent in it
        #[arg(long, value_name = "DURATION", value_parser = crate::parse_span)]
        since: Option<crate::Span>,
    },
    /// Print a run's history, or a job's reroute record, as JSON Lines for replay anywhere
    Export {
        /// The run or job
        run: String,
        /// Print the reroute record of this engine step
        #[arg(long)]
        step: Option<StepPath>,
        /// Print a job's whole history, as for any run
        #[arg(long, conflicts_with = "step")]
        history: bool,
        /// Add what each item is called. Without this an export holds none of the run's data
        #[arg(long, conflicts_with = "step")]
        labels: bool,
    },
    /// Make every decision of a run again, and compare the result with what was recorded
    Replay {
        /// A run's id, or a file that `export` wrote. A file needs no ledger
        #[arg(value_name = "RUN|FILE", required_unless_present = "all")]
        subject: Option<String>,
        /// Replay every run in the ledger
        #[arg(long, conflicts_with = "subject")]
        all: bool,
        /// Replay under a different budget, such as attempts=1, up to the first decision that changes
        #[arg(long, value_name = "[STEP.]BUDGET=VALUE", value_parser = super::what_if::setting)]
        set: Vec<Setting>,
    },
    /// Check the whole ledger for damage: its log, database, hash chains, decisions, snapshots and artifacts
    Fsck,
    /// Remove runs that have ended. Their ids cannot be used again
    Prune {
        /// Remove only those that ended at least this long ago, such as 30d
        #[arg(long, value_name = "DURATION", value_parser = crate::parse_span)]
        older_than: crate::Span,
        /// Show which runs would be removed, and remove nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Copy the ledger while it is in use. The backup can be read, and `copy` or `salvage` restores it
    Backup {
        /// The new ledger to write: a folder, or a postgres:// URL
        to: OsString,
    },
    /// Move a ledger, or restore a backup. The hashes stay the same, and the old ledger becomes read-only
    Copy {
        /// The ledger to read
        from: OsString,
        /// The new ledger to write: a folder, or a postgres:// URL
        to: OsString,
    },
    /// Save what is intact in a damaged ledger, and end each run whose budget cannot be trusted
    Salvage {
        /// The ledger to read
        from: OsString,
        /// The new ledger to write: a folder, or a postgres:// URL
        to: OsString,
    },
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print a JSON Schema, with which an editor can check and complete a file
    Schema {
        /// The kind of file
        kind: FileKind,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum FileKind {
    Workflow,
    Engines,
}

#[derive(clap::Args, Default)]
pub struct Driving {
    /// How many steps may run at once, now and on resuming [default: the file's `jobs`, or else the cores, at least 4]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Wait for responses and messages instead of exiting
    #[arg(long)]
    pub wait: bool,
}

#[derive(clap::Args)]
pub struct Respond {
    /// The gate, such as demo:1, or several: demo:1,demo:4 or demo:1-9. A run stands for its one open gate
    #[arg(value_name = "GATE")]
    pub gates: String,
    /// The response. If you leave it out on a terminal, you are asked for it
    #[arg(value_parser = ["retry", "provide", "instruct", "fixed", "accept-gap", "confirm", "approve", "decline", "grant", "reject"])]
    pub response: Option<String>,
    /// NAME=VALUE for provide; TEXT for instruct, fixed and confirm; the new limit for grant
    #[arg(value_name = "VALUE", allow_negative_numbers = true)]
    pub values: Vec<String>,
    #[command(flatten)]
    pub extras: Extras,
    /// Who answers [default: the user]
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    /// A reason to record with the response
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
    /// Then continue the run, unless another process is running it, and exit with the status that `resume` would
    #[arg(long)]
    pub resume: bool,
}

#[derive(clap::Args)]
pub struct RerunArgs {
    /// The run that has ended
    pub run: String,
    /// Run this step again under a new key, and all that depends on it [default: go on where the run stopped]
    #[arg(long, value_name = "STEP")]
    pub from: Option<String>,
    /// The successor's id [default: the first run's, with a number]
    #[arg(long, value_name = "NEW")]
    pub id: Option<String>,
    /// Adopt the edits to the workflow file, as `resume --reload` does
    #[arg(long)]
    pub reload: bool,
    /// Print what would be kept and run, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Who asks [default: the user]
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    #[command(flatten)]
    pub driving: Driving,
}

#[derive(clap::Args)]
pub struct Message {
    /// The run
    pub run: String,
    /// The topic that its step receives from
    pub topic: String,
    /// The message, or - for standard input
    #[arg(allow_negative_numbers = true)]
    pub value: String,
    /// Names the message, so that sending it again changes nothing
    #[arg(long)]
    pub key: Option<String>,
    /// Read VALUE as JSON, so that a program receives a number, a list or an object instead of text
    #[arg(long)]
    pub as_json: bool,
    /// Then continue the run, unless another process is running it, and exit with the status that `resume` would
    #[arg(long)]
    pub resume: bool,
}

/// What a response carries besides its words.
#[derive(clap::Args)]
pub struct Extras {
    /// With provide or fixed: provide a text file's content
    #[arg(long = "file", value_name = "NAME=PATH")]
    pub files: Vec<String>,
    /// With fixed: provide this data too
    #[arg(long, value_name = "NAME=VALUE")]
    pub provide: Vec<String>,
    /// With fixed: give this instruction too
    #[arg(long, value_name = "TEXT")]
    pub instruct: Option<String>,
}

#[derive(clap::Args)]
pub struct Dispatch {
    /// What the engine is asked to do, or - for standard input
    pub brief: String,
    /// The engine to start with, whose card names its fallbacks, or several engines to try in order
    #[arg(long, value_name = "A[,B…]", value_delimiter = ',', required = true)]
    pub engine: Vec<String>,
    /// The file of cards that describe the engines [default: engines.toml, or else the built-in cards]
    #[arg(long, value_name = "FILE")]
    pub engines: Option<PathBuf>,
    /// The job's id. Giving it again continues the job after a crash, and never repeats a job that has ended [default: the time]
    #[arg(long, value_name = "JOB")]
    pub job: Option<String>,
    /// Use only engines whose cards list this under `guarantees`
    #[arg(long, value_name = "X", value_delimiter = ',')]
    pub require: Vec<String>,
    /// Skip engines whose cards list this under `lacks`
    #[arg(long, value_name = "X", value_delimiter = ',')]
    pub need: Vec<String>,
    /// A topic of the job that an engine may refuse, as cards name it under `fences` and `clears`
    #[arg(long, value_name = "X", value_delimiter = ',')]
    pub touches: Vec<String>,
    /// Assume that a failed attempt took effect, and do not reroute it, unless it reports `committed: false`
    #[arg(long)]
    pub irreversible: bool,
    /// Give each attempt a private view of the repository, and keep only the changes of the one that finishes
    #[arg(long)]
    pub isolate: bool,
    /// Isolate, and deliver the work as a commit on this branch, leaving the working tree alone
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// The revision that the branch starts from, in place of HEAD
    #[arg(long, value_name = "REVISION")]
    pub base: Option<String>,
    /// A shell line that prepares each isolated workspace, such as `npm ci`
    #[arg(long, value_name = "COMMAND")]
    pub setup: Option<String>,
    /// The most attempts that the job may make, over all engines
    #[arg(long, value_name = "N", default_value_t = crate::Budget::default().attempts)]
    pub max_attempts: u32,
    /// If every suitable engine is exhausted, wait for the first that is back, up to 12 times
    #[arg(long)]
    pub wait: bool,
    /// The time limit for all attempts together [default: twice the longest timeout of the job's engines]
    #[arg(long, value_name = "DURATION", value_parser = crate::parse_span)]
    pub wall: Option<crate::Span>,
    /// Stop an engine that gives no sign of life for this long, and count it as `died` [default: its card's `stall`]
    #[arg(long, value_name = "DURATION", value_parser = crate::parse_span)]
    pub stall: Option<crate::Span>,
}

/// Splits `NAME=VALUE`. The error does not repeat the word, which may be a secret.
pub fn pair(word: &str, flag: &str) -> Result<(String, String), Error> {
    let (name, value) = word
        .split_once('=')
        .ok_or_else(|| Error::Invalid(format!("{flag} takes NAME=VALUE, and one has no `=`")))?;
    Ok((name.to_owned(), value.to_owned()))
}

/// A word, or standard input in place of `-`. `what` names it for the user.
pub fn or_input(word: String, what: &str) -> Result<String, Error> {
    if word != "-" {
        return Ok(word);
    }
    let unreadable = |error: &dyn std::fmt::Display| Error::Invalid(format!("cannot read {what}: {error}"));
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(LARGEST_VALUE as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unreadable(&error))?;
    check_size(what, bytes.len())?;
    Ok(String::from_utf8(bytes)
        .map_err(|error| unreadable(&error))?
        .trim_start_matches('\u{feff}')
        .to_owned())
}

fn parse_status(text: &str) -> Result<Status, String> {
    serde_json::from_value(text.into()).map_err(|error| error.to_string().replace("variant", "status"))
}
