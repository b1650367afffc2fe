//! The `recoup` command.

mod args;
mod check;
mod dispatch;
mod drive;
mod explain;
mod gates;
mod labels;
mod logs;
mod look;
mod offers;
mod output;
mod pool;
mod progress;
mod prompt;
mod replay;
mod reply;
mod report;
mod rerun;
mod respond;
mod send;
mod serve;
mod show;
mod signals;
mod spending;
mod stats;
mod subject;
mod tooling;
mod upkeep;
mod watch;
mod what_if;

use crate::{AsyncLedger, Error, Refusal};
use args::{Args, Verb};
use clap::Parser;
use recoup_common::text::Secrets;
use recoup_ledger::may_hold_a_ledger;
use signals::StopOnSignal;
use std::ffi::OsString;
use std::io::Write;

/// The exit statuses of the contract.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    NotCompleted = 1,
    BadInput = 2,
    Waiting = 3,
    LedgerUnusable = 4,
    DrivenElsewhere = 5,
    Interrupted = 130,
}

impl Exit {
    fn of(error: &Error) -> Self {
        match error {
            Error::Refused(Refusal::Driven(_) | Refusal::Superseded) => Self::DrivenElsewhere,
            Error::Store(recoup_store::Error::Foreign(_) | recoup_store::Error::BadAddress(_)) => {
                Self::BadInput
            }
            Error::Store(_) => Self::LedgerUnusable,
            _ => Self::BadInput,
        }
    }
}

type Finish = Result<Exit, Error>;

/// Runs the command with these arguments, the program's name first. Returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<_> = arguments.into_iter().collect();
    let words: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    // A ledger's URL that is typed in the wrong place comes back in an error.
    let secrets = Secrets::new(words.iter().map(|word| ("", word.trim_start_matches("--ledger="))));
    let args = match Args::try_parse_from(&arguments) {
        Ok(args) => args,
        Err(error) => {
            match secrets.mask(&error.to_string()) {
                masked if masked == error.to_string() => _ = error.print(),
                masked => output::say(&masked),
            }
            return error.exit_code() as u8;
        }
    };
    if let Some(level) =
        std::env::var("RECOUP_LOG").ok().and_then(|level| level.parse::<tracing::Level>().ok())
    {
        _ = tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).try_init();
    }
    // sled panics on some damage and on a failed sync. The store turns that into an error.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| match panic.location() {
        Some(place) if place.file().contains("/sled-") => tracing::debug!("{panic}"),
        _ => report(panic),
    }));
    recoup_process::signals::keep_exit_statuses();
    let cli = Cli { ledger: args.ledger, json: args.json, secrets };
    let exit =
        futures_lite::future::block_on(cli.perform(args.verb)).unwrap_or_else(|error| cli.fail(&error));
    // Inside another language's program, nothing else flushes what Rust has buffered.
    _ = std::io::stdout().flush();
    exit as u8
}

/// The options that every command takes.
struct Cli {
    ledger: Option<OsString>,
    json: bool,
    secrets: Secrets,
}

impl Cli {
    async fn perform(&self, verb: Verb) -> Finish {
        match verb {
            Verb::Run { file, id, inputs, driving } => self.run(&file, id, inputs, &driving).await,
            Verb::Resume { run, reload, driving } => {
                self.resume(&self.open_for(&run).await?, &run, reload, &driving).await
            }
            Verb::Rerun(args) => self.rerun(args).await,
            Verb::Check { file } => self.check(&file),
            Verb::Inbox => self.inbox().await,
            Verb::Show { gate } => self.show_gate(&gate).await,
            Verb::Respond(respond) => self.respond(respond).await,
            Verb::Send(message) => self.send(message).await,
            Verb::Cancel { run, by } => self.cancel(&run, by).await,
            Verb::Dispatch(dispatch) => self.dispatch(dispatch).await,
            Verb::Engines { engines } => self.engines(engines.as_deref()),
            Verb::Watch { once, jobs } => self.watch(once, jobs).await,
            Verb::Serve(args) => self.serve(args).await,
            Verb::Token(verb) => self.token(verb).await,
            Verb::Completions { shell } => tooling::completions(shell),
            Verb::Schema { kind } => tooling::schema(kind),
            Verb::Fsck => self.fsck().await,
            Verb::Prune { older_than, dry_run } => self.prune(older_than, dry_run).await,
            Verb::Backup { to } => self.backup(to).await,
            Verb::Copy { from, to } => self.copy(from, to).await,
            Verb::Salvage { from, to } => self.salvage(from, to).await,
            Verb::Pool(verb) => self.pool(verb).await,
            Verb::List { status, since } => self.list(&status, since).await,
            Verb::Status { subject, at } => self.status(&subject, at).await,
            Verb::History { subject } => self.history(&subject).await,
            Verb::Logs { run, step, follow } => self.logs(&run, step, follow).await,
            Verb::Explain { subject, seq } => self.explain(&subject, seq).await,
            Verb::Report { subject, output } => self.report(&subject, output.as_deref()).await,
            Verb::Stats { since } => self.stats(since).await,
            Verb::Export { run, step, history, labels } => self.export(&run, step, history, labels).await,
            Verb::Replay { subject: Some(subject), set, .. } => self.replay(&subject, &set).await,
            Verb::Replay { subject: None, set, .. } => self.replay_all(&set).await,
        }
    }

    /// Prints a result in the form that was asked for.
    fn show(&self, text: &str, json: &impl serde::Serialize) -> Result<(), Error> {
        if self.json { output::json(json) } else { output::text(text) }
    }

    fn place(&self) -> Result<OsString, Error> {
        self.ledger.clone().filter(|place| !place.is_empty()).map_or_else(crate::default_ledger, Ok)
    }

    async fn open(&self) -> Result<AsyncLedger, Error> {
        let ledger = AsyncLedger::open(self.place()?).await?;
        if !self.json {
            ledger.handle().list_previews();
        }
        Ok(ledger)
    }

    /// Only starting work makes a ledger. Looking for one must not leave one behind.
    async fn open_existing(&self) -> Result<Option<AsyncLedger>, Error> {
        if may_hold_a_ledger(&self.place()?) { self.open().await.map(Some) } else { Ok(None) }
    }

    /// As [`open_existing`](Self::open_existing), for a command whose result would look the same for an empty one.
    async fn open_or_say(&self) -> Result<Option<AsyncLedger>, Error> {
        let ledger = self.open_existing().await?;
        if ledger.is_none() {
            output::say(&format!("note: {}", self.no_ledger()?));
        }
        Ok(ledger)
    }

    fn no_ledger(&self) -> Result<String, Error> {
        Ok(format!("{} holds no ledger (name one with --ledger)", self.place()?.display()))
    }

    async fn open_for(&self, run: &str) -> Result<AsyncLedger, Error> {
        let absent = format!("there is no run {run}: {}", self.no_ledger()?);
        self.open_existing().await?.ok_or(Error::Invalid(absent))
    }

    /// The `--ledger` that a suggested command needs. The default and `RECOUP_LEDGER` apply to the next
    /// command too, so it needs one only if this command was given one.
    fn ledger_flag(&self, ledger: &AsyncLedger) -> Option<String> {
        self.ledger.as_ref().map(|_| ledger.address())
    }

    /// A command to suggest.
    fn suggest(&self, ledger: &AsyncLedger, words: &str) -> String {
        let flag = self
            .ledger_flag(ledger)
            .map(|ledger| format!(" --ledger {}", recoup_common::text::shell_word(&ledger)));
        format!("recoup {words}{}", flag.unwrap_or_default())
    }

    fn fail(&self, error: &Error) -> Exit {
        let exit = Exit::of(error);
        let message = self.secrets.mask(&error.to_string());
        let hint = match error {
            Error::NoSuchRun(_) => "; `recoup list` shows its runs",
            Error::Store(recoup_store::Error::Damaged(_)) => "; see `recoup fsck` and `recoup salvage`",
            Error::Refused(refusal) => offers::hint(refusal),
            _ => "",
        };
        output::complain(
            if matches!(error, Error::Refused(_)) { "refused" } else { "error" },
            &format!("{message}{hint}"),
        );
        if self.json {
            _ = output::json(&serde_json::json!({ "error": message, "exit": exit as u8 }));
        }
        exit
    }
}
