//! Doors that are programs: any command, or a built-in engine.

mod lines;
mod stall;

use super::dialects::{self, CardSettings, PermissionMode, Permissions};
use super::{Call, Report};
use crate::commands::fields::{ResultFields, unreadable};
use crate::commands::{Iteration, Workspace, result};
use crate::price::Price;
use futures_lite::future::or;
use jiff::{Timestamp, Zoned, tz::TimeZone};
use lines::LineReader;
use recoup_common::{Artifact, Program, lock, text};
use recoup_ledger::Log;
use recoup_process::{Exit, Finished, Launch};
use recoup_projector::{Category, Interruption, Span};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// A door as a cards file gives it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProgramDoor {
    /// A program whose output recoup knows how to read.
    BuiltIn {
        /// One of [`dialects::BUILT_IN`].
        name: String,
        /// Further arguments for its program.
        args: Vec<String>,
    },
    /// Any command. It reads the brief on its standard input.
    Run(Program),
}

/// The side of a card that the rules do not see.
#[derive(Clone)]
pub(super) struct ProgramEngine {
    pub door: ProgramDoor,
    pub env: Vec<(String, String)>,
    pub stall: Option<Span>,
    pub price: Option<Price>,
}

/// What a door must know of its job.
#[derive(Clone, Copy)]
pub(super) struct JobSettings {
    pub isolated: bool,
    /// In place of the card's.
    pub stall: Option<Span>,
}

/// One start of an engine's program.
struct ProgramCall<'a> {
    call: &'a Call,
    settings: JobSettings,
    env: &'a [(String, String)],
    secrets: &'a text::Secrets,
    iteration: &'a Iteration,
    price: Option<Price>,
}

/// Why an engine was stopped.
#[derive(Clone, Copy)]
enum StopCause {
    Interrupted(Interruption),
    Stalled(Span),
}

/// A program's report, and why it was stopped if it was.
type ProgramEnd = (Report, Option<StopCause>);

impl ProgramEngine {
    /// Returns once all the engine's processes are gone, with the stop that came before its result, if one did.
    pub async fn open(
        &self,
        call: &Call,
        settings: JobSettings,
        secrets: text::Secrets,
        iteration: &Iteration,
        log: &mut Log,
    ) -> (Report, Option<Interruption>) {
        let settings = JobSettings { stall: settings.stall.or(self.stall), ..settings };
        let program_call =
            ProgramCall { call, settings, env: &self.env, secrets: &secrets, iteration, price: self.price };
        let (mut report, stop_cause) = match &self.door {
            ProgramDoor::Run(program) => program_call.command(program, log).await,
            ProgramDoor::BuiltIn { name, args } => program_call.built_in(name, args, log).await,
        };
        report.reason = secrets.mask(&report.reason);
        report.denials = report.denials.iter().map(|denial| secrets.mask(denial)).collect();
        match stop_cause {
            None => (report, None),
            Some(StopCause::Interrupted(why)) => (report, Some(why)),
            Some(StopCause::Stalled(limit)) => (stall::died(limit, report), None),
        }
    }
}

impl ProgramCall<'_> {
    async fn command(&self, program: &Program, log: &mut Log) -> ProgramEnd {
        let workspace = &self.iteration.workspace;
        let launch = self.launch(program);
        let printed = launch.printed.clone();
        let signs = || {
            let file = std::fs::metadata(workspace.path(Workspace::RESULT)).ok();
            Some((printed.load(Relaxed), file.map(|file| (file.len(), file.ctime(), file.ctime_nsec()))))
        };
        let mut in_time = None;
        let note_ending = || in_time = result_file(workspace).ok().filter(|file| file.ending.is_some());
        let (mut finished, stop_cause) =
            self.run(launch, stall::silence(self.settings.stall, signs), note_ending).await;
        let stop_cause = stop_cause.filter(|_| in_time.is_none());
        let mut report = match (&finished.exit, in_time.map_or_else(|| result_file(workspace), Ok)) {
            (Exit::NotStarted(why), _) => Report::new(Category::DoorSick, why).committed(false),
            (_, Ok(file)) => of_command(&mut finished, file),
            (_, Err(why)) => Report::new(Category::DoorSick, unreadable(&why)),
        };
        if workspace.says_landed() {
            report.committed = Some(true);
        }
        log.stdout = finished.stdout;
        log.stderr = finished.stderr;
        (report, stop_cause)
    }

    async fn built_in(&self, name: &str, args: &[String], log: &mut Log) -> ProgramEnd {
        let Some((dialect, permissions)) = dialects::dialect(name).zip(dialects::permissions(name)) else {
            return (
                Report::new(Category::DoorSick, format!("there is no door {name}")).committed(false),
                None,
            );
        };
        let mode = (permissions.mode)(&CardSettings { args, env: self.env });
        let granted =
            if self.settings.isolated && mode == PermissionMode::Unset { permissions.editing } else { &[] };
        let args: Vec<_> = granted.iter().map(|&word| word.to_owned()).chain(args.iter().cloned()).collect();

        // An engine caps itself by its own prices, which say nothing of a card's.
        let most = self.call.context.cost_cap().filter(|_| self.price.is_none());
        let cap = most.map(|most| dialect.cap(&args, most)).unwrap_or_default();
        let mut launch = self.launch(&Program::Arguments(dialect.arguments(&[&args[..], &cap].concat())));
        let reader = Arc::new(Mutex::new(LineReader::new(dialect)));
        let watcher = reader.clone();
        launch.watcher = Some(Box::new(move |stream, bytes| lock(&watcher).push(stream, bytes)));
        let printed = launch.printed.clone();
        let signs = || {
            let is_excused = self.settings.stall.is_none() && lock(&reader).dialect.activity().in_a_tool;
            (!is_excused).then(|| printed.load(Relaxed))
        };
        let silence = stall::silence(self.settings.stall.or(Some(stall::BUILT_IN)), signs);
        let (finished, stop_cause) = self.run(launch, silence, || ()).await;
        log.stdout = finished.stdout;
        log.stderr = finished.stderr;
        if let Exit::NotStarted(why) = finished.exit {
            return (Report::new(Category::DoorSick, why).committed(false), None);
        }

        let stop_cause = stop_cause.filter(|_| !lock(&reader).has_ended);
        let mut report = lock(&reader).report(&finished.exit);
        report.retry_after = lock(&reader).dialect.returns().and_then(|returns| returns.wait(&self.now()));
        report.cost =
            self.price.zip(report.priced_tokens).map(|(price, tokens)| price.of(tokens)).or(report.cost);
        if !cap.is_empty() && lock(&reader).dialect.has_reached_a_cap() {
            return (report, Some(StopCause::Interrupted(Interruption::OverBudget)));
        }
        let activity = lock(&reader).dialect.activity();
        if mode != PermissionMode::Set && activity.kept_from_editing && stop_cause.is_none() {
            let reason = self.remedy(permissions, mode);
            if activity.ran_other_tools {
                report.sick_if_unchanged = Some(reason);
            } else {
                report = report.sick(reason);
            }
        }
        (report, stop_cause)
    }

    /// The time as the engine sees it, whose card may give it a zone of its own.
    fn now(&self) -> Zoned {
        let named = self.env.iter().find(|(name, _)| name == "TZ");
        let zone = named.and_then(|(_, zone)| TimeZone::get(zone).or_else(|_| TimeZone::posix(zone)).ok());
        Timestamp::now().to_zoned(zone.unwrap_or_else(TimeZone::system))
    }

    fn remedy(&self, Permissions { editing, remedy, .. }: &Permissions, mode: PermissionMode) -> String {
        let remedy = match (mode == PermissionMode::Unset && !editing.is_empty(), self.settings.isolated) {
            (true, true) => format!("{} does not allow it, so give its card a wider mode", editing.join(" ")),
            (true, false) => format!("isolate the job, or give its card {remedy}"),
            (false, _) => format!("give its card {remedy}"),
        };
        format!("it was denied an edit and changed nothing; {remedy}")
    }

    fn launch(&self, program: &Program) -> Launch {
        let mut launch =
            self.iteration.launch(program, Workspace::RESULT, self.call.brief.as_bytes().to_vec());
        launch.env.extend(self.env.iter().map(|(name, value)| (name.clone(), value.into())));
        launch.secrets = self.secrets.clone();
        launch
    }

    /// Runs the program and ends all its processes. `before_stop` is called if it has to be stopped.
    async fn run(
        &self,
        launch: Launch,
        silence: impl Future<Output = Span>,
        before_stop: impl FnOnce(),
    ) -> (Finished, Option<StopCause>) {
        let mut stop_cause = None;
        let stop = async {
            let interrupted = async { StopCause::Interrupted(self.iteration.interrupted().await) };
            let why = or(interrupted, async { StopCause::Stalled(silence.await) }).await;
            before_stop();
            stop_cause = Some(why);
            match why {
                StopCause::Interrupted(why) => why,
                StopCause::Stalled(limit) => Interruption::Timeout(limit),
            }
        };
        let finished = launch.run(stop).await;
        self.iteration.workspace.end_processes().await;
        let stop_cause = stop_cause.filter(|_| matches!(finished.exit, Exit::Interrupted(_)));
        (finished, stop_cause)
    }
}

/// What a door given as `run` may write to `RECOUP_RESULT`. The workspace reads its cost.
#[derive(Default)]
pub struct ResultFile {
    ending: Option<Category>,
    reason: Option<String>,
    committed: Option<bool>,
    tokens: Option<u64>,
    retry_after: Option<Span>,
    denials: Vec<String>,
    rest: ResultFields,
}

/// Reads a door's result file, or says why it cannot.
pub fn read(bytes: &[u8]) -> Result<ResultFile, String> {
    let mut fields = ResultFields::read(bytes)?;
    let ending = fields.choice("ending");
    let reason = fields.text("reason");
    let committed = fields.committed();
    let tokens = fields.count("tokens");
    let retry_after = fields.wait("retry_after");
    let denials = fields.texts("denials");
    fields.cost();
    fields.refuse_the_rest("`ending`, `reason`, `committed`, `cost`, `tokens`, `retry_after` or `denials`");
    Ok(ResultFile { ending, reason, committed, tokens, retry_after, denials, rest: fields })
}

fn result_file(workspace: &Workspace) -> Result<ResultFile, String> {
    workspace.result(Workspace::RESULT).map_or_else(|| Ok(ResultFile::default()), |bytes| read(&bytes?))
}

fn of_command(finished: &mut Finished, file: ResultFile) -> Report {
    let failure =
        result::of_exit(finished).err().map(|failure| failure.into_error(&text::Secrets::default()));
    let (ending, reason) = match (file.ending, &finished.exit, failure) {
        _ if file.rest.fault().is_some() => (Category::DoorSick, String::new()),
        (_, Exit::TooMuchOutput, Some(why)) => (Category::Died, why),
        (Some(Category::Finished), ..) => (Category::Finished, String::new()),
        (Some(ending), _, why) => (ending, why.unwrap_or_else(|| finished.stderr.clone())),
        (None, Exit::Code(126 | 127), Some(why)) => (Category::DoorSick, why),
        (None, _, Some(why)) => (Category::Died, why),
        (None, _, None) if finished.output.trim_ascii().is_empty() => {
            (Category::Died, format!("{}\nit stopped without a result", finished.stderr))
        }
        (None, _, None) => (Category::Finished, String::new()),
    };
    if ending == Category::Finished {
        crate::commands::result::drop_unless_masked(&mut finished.stdout);
    }
    let result = Artifact::Text(std::mem::take(&mut finished.output));
    let report = Report::new(ending, file.rest.annotate(&file.reason.unwrap_or(reason)));
    let ResultFile { committed, tokens, retry_after, denials, .. } = file;
    Report { result, committed, tokens, retry_after, denials, ..report }
}
