//! Doors that are programs: any command, or a built-in engine.

use super::dialects::{self, Dialect, Heard, Stream};
use super::{Call, Report};
use crate::host::Interruption;
use crate::process::{Exit, Finished, Iteration, Program, Workspace, result};
use crate::{Artifact, LARGEST_VALUE, Log, lock, text};
use recoup_projector::Category;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// How long an engine may stay after its final result, to save its session.
const LINGER: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProgramDoor {
    BuiltIn { name: String, args: Vec<String> },
    Run(Program),
}

impl ProgramDoor {
    /// Returns once all the engine's processes are gone, with the stop that came before its result, if one did.
    pub(super) async fn open(
        &self,
        call: &Call,
        env: &[(String, String)],
        secrets: text::Secrets,
        iteration: &Iteration,
        log: &mut Log,
    ) -> (Report, Option<Interruption>) {
        let (program, listener) = match self {
            Self::Run(program) => (program.clone(), None),
            Self::BuiltIn { name, args } => match dialects::dialect(name) {
                Some(dialect) => (Program::Arguments(dialect.arguments(args)), Some(Listener::new(dialect))),
                None => {
                    return (
                        Report::new(Category::DoorSick, format!("there is no door {name}")).committed(false),
                        None,
                    );
                }
            },
        };
        let mut launch = iteration.launch(&program, Workspace::RESULT, call.brief.as_bytes().to_vec());
        launch.env.extend(env.iter().map(|(name, value)| (name.clone(), value.into())));
        if let Some(listener) = listener.clone() {
            launch.watch = Some(Box::new(move |stream, bytes| lock(&listener).hear(stream, bytes)));
        }
        launch.secrets = secrets.clone();
        let mut had_ended = false;
        let stop = async {
            let why = iteration.interrupted().await;
            had_ended = match &listener {
                Some(listener) => lock(listener).has_ended,
                None => said(&iteration.workspace).is_ok_and(|said| said.ending.is_some()),
            };
            why
        };
        let mut finished = launch.run(stop).await;
        let late = match finished.exit {
            Exit::Interrupted(why) if !had_ended => Some(why),
            _ => None,
        };
        iteration.workspace.end_processes().await;
        let report = match (&finished.exit, listener) {
            (Exit::NotStarted(why), _) => Report::new(Category::DoorSick, why).committed(false),
            (_, Some(listener)) => lock(&listener).report(&finished.exit),
            (_, None) => of_command(&mut finished, &iteration.workspace),
        };
        (log.stdout, log.stderr) = (finished.stdout, finished.stderr);
        (Report { reason: secrets.mask(&report.reason), ..report }, late)
    }
}

/// Gives a dialect whole lines.
struct Listener {
    dialect: Box<dyn Dialect>,
    unfinished: [Vec<u8>; 2],
    /// Whether the engine has given its final result.
    has_ended: bool,
}

impl Listener {
    fn new(dialect: Box<dyn Dialect>) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { dialect, unfinished: Default::default(), has_ended: false }))
    }

    /// Says how much longer the engine may live, once that is limited.
    fn hear(&mut self, stream: usize, bytes: &[u8]) -> Option<Duration> {
        let mut heard = Vec::new();
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = &mut self.unfinished[stream];
            line.extend_from_slice(part);
            if part.ends_with(b"\n") || line.len() > LARGEST_VALUE {
                let text = String::from_utf8_lossy(line);
                heard.push(
                    self.dialect
                        .hear([Stream::Out, Stream::Err][stream], text.trim_end_matches(['\r', '\n'])),
                );
                line.clear();
            }
        }
        self.has_ended |= heard.contains(&Heard::Result);
        let life = |heard| match heard {
            Heard::Nothing => None,
            Heard::Result => Some(LINGER),
            Heard::Hopeless => Some(Duration::ZERO),
        };
        heard.into_iter().filter_map(life).min()
    }

    fn report(&mut self, exit: &Exit) -> Report {
        (0..2).for_each(|stream| _ = self.hear(stream, b"\n"));
        self.dialect.report(if let Exit::Code(code) = exit { Some(*code) } else { None })
    }
}

/// What a door given as `run` may write to `RECOUP_RESULT`. The workspace reads its cost.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResultFile {
    ending: Option<Category>,
    reason: Option<String>,
    committed: Option<bool>,
    cost: Option<f64>,
    tokens: Option<u64>,
}

pub fn read(bytes: &[u8]) -> Result<ResultFile, String> {
    let file: ResultFile = result::object(bytes)?;
    file.cost.map(text::cost).transpose().map_err(|error| format!("cost: {error}"))?;
    Ok(file)
}

fn said(workspace: &Workspace) -> Result<ResultFile, String> {
    workspace.result(Workspace::RESULT).map_or_else(|| Ok(ResultFile::default()), |bytes| read(&bytes?))
}

fn of_command(finished: &mut Finished, workspace: &Workspace) -> Report {
    let said = match said(workspace) {
        Ok(said) => said,
        Err(why) => {
            let report = Report::new(Category::DoorSick, format!("its result file cannot be read: {why}"));
            return Report { committed: workspace.says_landed().then_some(true), ..report };
        }
    };
    let failure =
        result::of_exit(finished).err().map(|failure| failure.into_error(&text::Secrets::default()));
    let (ending, reason) = match (said.ending, &finished.exit, failure) {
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
        finished.stdout.clear();
    }
    let result = Artifact::Text(std::mem::take(&mut finished.output));
    let report = Report::new(ending, said.reason.unwrap_or(reason));
    Report { result, committed: said.committed, tokens: said.tokens, ..report }
}
