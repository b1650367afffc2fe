//! Doors that are programs: any command, or a built-in engine.

mod lines;
mod stall;

use super::dialects::{self, Mode, Options, Permissions};
use super::{Call, Report};
use crate::commands::said::{Said, unreadable};
use crate::commands::{Iteration, Workspace, result};
use futures_lite::future::or;
use lines::Listener;
use recoup_common::{Artifact, Program, lock, text};
use recoup_ledger::Log;
use recoup_process::{Exit, Finished, Launch};
use recoup_projector::{Category, Interruption, Span};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProgramDoor {
    BuiltIn { name: String, args: Vec<String> },
    Run(Program),
}

/// The side of a card that the rules do not see.
#[derive(Clone)]
pub(super) struct ProgramEngine {
    pub door: ProgramDoor,
    pub env: Vec<(String, String)>,
    pub stall: Option<Span>,
}

/// What a door must know of its job.
#[derive(Clone, Copy)]
pub(super) struct Setting {
    pub isolated: bool,
    /// In place of the card's.
    pub stall: Option<Span>,
}

/// One start of an engine's program.
struct Opening<'a> {
    call: &'a Call,
    setting: Setting,
    env: &'a [(String, String)],
    secrets: &'a text::Secrets,
    iteration: &'a Iteration,
}

/// Why an engine was stopped.
#[derive(Clone, Copy)]
enum Halted {
    Interrupted(Interruption),
    Stalled(Span),
}

type Ended = (Report, Option<Halted>);

impl ProgramEngine {
    /// Returns once all the engine's processes are gone, with the stop that came before its result, if one did.
    pub async fn open(
        &self,
        call: &Call,
        setting: Setting,
        secrets: text::Secrets,
        iteration: &Iteration,
        log: &mut Log,
    ) -> (Report, Option<Interruption>) {
        let setting = Setting { stall: setting.stall.or(self.stall), ..setting };
        let opening = Opening { call, setting, env: &self.env, secrets: &secrets, iteration };
        let (mut report, halted) = match &self.door {
            ProgramDoor::Run(program) => opening.command(program, log).await,
            ProgramDoor::BuiltIn { name, args } => opening.built_in(name, args, log).await,
        };
        report.reason = secrets.mask(&report.reason);
        report.denials = report.denials.iter().map(|denial| secrets.mask(denial)).collect();
        match halted {
            None => (report, None),
            Some(Halted::Interrupted(why)) => (report, Some(why)),
            Some(Halted::Stalled(limit)) => (stall::died(limit, report), None),
        }
    }
}

impl Opening<'_> {
    async fn command(&self, program: &Program, log: &mut Log) -> Ended {
        let workspace = &self.iteration.workspace;
        let launch = self.launch(program);
        let printed = launch.printed.clone();
        let signs = || {
            let file = std::fs::metadata(workspace.path(Workspace::RESULT)).ok();
            Some((printed.load(Relaxed), file.map(|file| (file.len(), file.ctime(), file.ctime_nsec()))))
        };
        let mut in_time = None;
        let note_ending = || in_time = said(workspace).ok().filter(|said| said.ending.is_some());
        let (mut finished, halted) =
            self.run(launch, stall::silence(self.setting.stall, signs), note_ending).await;
        let halted = halted.filter(|_| in_time.is_none());
        let mut report = match (&finished.exit, in_time.map_or_else(|| said(workspace), Ok)) {
            (Exit::NotStarted(why), _) => Report::new(Category::DoorSick, why).committed(false),
            (_, Ok(said)) => of_command(&mut finished, said),
            (_, Err(why)) => Report::new(Category::DoorSick, unreadable(&why)),
        };
        if workspace.says_landed() {
            report.committed = Some(true);
        }
        log.stdout = finished.stdout;
        log.stderr = finished.stderr;
        (report, halted)
    }

    async fn built_in(&self, name: &str, args: &[String], log: &mut Log) -> Ended {
        let Some((dialect, permissions)) = dialects::dialect(name).zip(dialects::permissions(name)) else {
            return (
                Report::new(Category::DoorSick, format!("there is no door {name}")).committed(false),
                None,
            );
        };
        let mode = (permissions.mode)(&Options { args, env: self.env });
        let granted = if self.setting.isolated && mode == Mode::Unset { permissions.editing } else { &[] };
        let args: Vec<_> = granted.iter().map(|&word| word.to_owned()).chain(args.iter().cloned()).collect();

        let mut launch = self.launch(&Program::Arguments(dialect.arguments(&args)));
        let listener = Arc::new(Mutex::new(Listener::new(dialect)));
        let watcher = listener.clone();
        launch.watch = Some(Box::new(move |stream, bytes| lock(&watcher).hear(stream, bytes)));
        let printed = launch.printed.clone();
        let signs = || {
            let is_excused = self.setting.stall.is_none() && lock(&listener).dialect.activity().in_a_tool;
            (!is_excused).then(|| printed.load(Relaxed))
        };
        let silence = stall::silence(self.setting.stall.or(Some(stall::BUILT_IN)), signs);
        let (finished, halted) = self.run(launch, silence, || ()).await;
        log.stdout = finished.stdout;
        log.stderr = finished.stderr;
        if let Exit::NotStarted(why) = finished.exit {
            return (Report::new(Category::DoorSick, why).committed(false), None);
        }

        let halted = halted.filter(|_| !lock(&listener).has_ended);
        let mut report = lock(&listener).report(&finished.exit);
        let activity = lock(&listener).dialect.activity();
        if mode != Mode::Set && activity.kept_from_editing && halted.is_none() {
            let reason = self.remedy(permissions, mode);
            if activity.ran_other_tools {
                report.sick_if_unchanged = Some(reason);
            } else {
                report = report.sick(reason);
            }
        }
        (report, halted)
    }

    fn remedy(&self, Permissions { editing, remedy, .. }: &Permissions, mode: Mode) -> String {
        let remedy = match (mode == Mode::Unset && !editing.is_empty(), self.setting.isolated) {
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
    ) -> (Finished, Option<Halted>) {
        let mut halted = None;
        let stop = async {
            let interrupted = async { Halted::Interrupted(self.iteration.interrupted().await) };
            let why = or(interrupted, async { Halted::Stalled(silence.await) }).await;
            before_stop();
            halted = Some(why);
            match why {
                Halted::Interrupted(why) => why,
                Halted::Stalled(limit) => Interruption::Timeout(limit),
            }
        };
        let finished = launch.run(stop).await;
        self.iteration.workspace.end_processes().await;
        let halted = halted.filter(|_| matches!(finished.exit, Exit::Interrupted(_)));
        (finished, halted)
    }
}

/// What a door given as `run` may write to `RECOUP_RESULT`. The workspace reads its cost.
#[derive(Default)]
pub struct ResultFile {
    ending: Option<Category>,
    reason: Option<String>,
    committed: Option<bool>,
    tokens: Option<u64>,
    denials: Vec<String>,
    rest: Said,
}

pub fn read(bytes: &[u8]) -> Result<ResultFile, String> {
    let mut said = Said::read(bytes)?;
    let ending = said.word("ending");
    let reason = said.text("reason");
    let committed = said.committed();
    let tokens = said.count("tokens");
    let denials = said.texts("denials");
    said.cost();
    said.refuse_the_rest("`ending`, `reason`, `committed`, `cost`, `tokens` or `denials`");
    Ok(ResultFile { ending, reason, committed, tokens, denials, rest: said })
}

fn said(workspace: &Workspace) -> Result<ResultFile, String> {
    workspace.result(Workspace::RESULT).map_or_else(|| Ok(ResultFile::default()), |bytes| read(&bytes?))
}

fn of_command(finished: &mut Finished, said: ResultFile) -> Report {
    let failure =
        result::of_exit(finished).err().map(|failure| failure.into_error(&text::Secrets::default()));
    let (ending, reason) = match (said.ending, &finished.exit, failure) {
        _ if said.rest.fault().is_some() => (Category::DoorSick, String::new()),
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
    let report = Report::new(ending, said.rest.annotate(&said.reason.unwrap_or(reason)));
    Report { result, committed: said.committed, tokens: said.tokens, denials: said.denials, ..report }
}
