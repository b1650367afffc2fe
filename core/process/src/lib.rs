//! Child processes: starting one, reading its output, and leaving none behind.

mod family;
mod mount;
mod redirection;
pub mod signals;
mod spawn;
mod tail;

pub use family::Family;
pub use mount::Overlay;
pub use redirection::{PathMap, Redirection};

use futures_lite::future::or;
use futures_util::FutureExt;
use recoup_common::text::Secrets;
use recoup_common::{LARGEST_VALUE, Program};
use recoup_projector::Interruption;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use spawn::Child;
use std::ffi::OsString;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tail::Tail;

/// How long output may trail a command's exit. What it left running may never close the pipe.
const TRAILING_OUTPUT: Duration = Duration::from_millis(200);
/// The same for output that is to be an artifact, which may still be on its way through a filter.
const TRAILING_ARTIFACT: Duration = Duration::from_secs(2);
/// A shutdown signals every process, but a child may die of it before this process gets its own signal.
/// This is how long we wait for ours, before the child's death counts as its own failure.
const SHUTDOWN_SPREAD: Duration = Duration::from_secs(1);
const CUT_OFF: &str = "recoup: a process that it started held its output open, which was read no further\n";

/// A larger value is only in the context file, since the environment has little room.
pub const LARGEST_VARIABLE: usize = 32 << 10;

/// The `RECOUP_` variables of the step protocol. If this process is itself a step of an outer run, it has
/// that step's values, so they are removed from each child's environment.
const PROTOCOL: [&str; 11] = [
    "RUN",
    "STEP",
    "ATTEMPT",
    "ITERATION",
    "GENERATION",
    "KEY",
    "COST_LEFT",
    "ITEM",
    "ARTIFACTS",
    "CONTEXT",
    "RESULT",
];

/// Everything about one start of a program.
pub struct Launch {
    /// What to run.
    pub program: Program,
    /// Its working directory.
    pub folder: PathBuf,
    /// How the files that it sees differ from the real ones.
    pub redirection: Redirection,
    /// Variables that it gets on top of this process's.
    pub env: Vec<(String, OsString)>,
    /// Variables of this process that it does not get.
    pub withheld: &'static [&'static str],
    /// All of its standard input.
    pub stdin: Vec<u8>,
    /// Whether its standard output may become an artifact.
    pub prints_artifact: bool,
    /// The family that it and its descendants are marked as members of.
    pub family: Family,
    /// What to mask in the output that is kept.
    pub secrets: Secrets,
    /// A folder in which the output is kept as it comes, in case this process dies.
    pub mirror: Option<PathBuf>,
    /// Takes the output, which is then not gathered.
    pub watcher: Option<Watcher>,
    /// Counts the bytes of both streams as they come.
    pub printed: Arc<AtomicUsize>,
}

/// Is given standard output (0) and error (1) as they come, and may limit how much longer the program lives.
pub type Watcher = Box<dyn FnMut(usize, &[u8]) -> Option<Duration> + Send>;

/// How a program ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Exit {
    /// It exited with this status.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
    /// It could not be started, for this reason.
    NotStarted(String),
    /// It was told to stop.
    Interrupted(Interruption),
    /// It printed more than an artifact may hold, and was stopped.
    TooMuchOutput,
    /// Its [`Watcher`] had it stopped.
    Dismissed,
}

/// What came of running a program.
pub struct Finished {
    /// How it ended.
    pub exit: Exit,
    /// Its standard output, byte for byte.
    pub output: Vec<u8>,
    /// The end of its standard output, masked.
    pub stdout: String,
    /// The end of its standard error, masked.
    pub stderr: String,
}

impl Launch {
    /// A start in a new family, with no input and no variables of its own.
    pub fn new(program: Program, folder: PathBuf, secrets: Secrets) -> Self {
        Self {
            program,
            folder,
            redirection: Redirection::default(),
            env: Vec::new(),
            withheld: &[],
            stdin: Vec::new(),
            prints_artifact: false,
            family: Family::new(),
            secrets,
            mirror: None,
            watcher: None,
            printed: Arc::default(),
        }
    }

    /// Runs the program to its end. If it is interrupted, or this future is dropped, its whole
    /// family is ended.
    pub async fn run(self, interrupted: impl Future<Output = Interruption>) -> Finished {
        let (stop, keep_going) = match io::pipe() {
            Ok(ends) => ends,
            Err(error) => return Finished::not_started(error.to_string()),
        };
        let mut running = blocking::unblock(move || self.supervise(&stop));
        let mut interrupted = std::pin::pin!(interrupted);
        match or(async { Ok((&mut running).await) }, async { Err((&mut interrupted).await) }).await {
            Ok(finished) if signals::may_be_shutdown(&finished.exit) => {
                let only_the_child = futures_timer::Delay::new(SHUTDOWN_SPREAD).map(|()| None);
                match or(interrupted.map(Some), only_the_child).await {
                    Some(why @ Interruption::Stopped) => {
                        Finished { exit: Exit::Interrupted(why), ..finished }
                    }
                    _ => finished,
                }
            }
            Ok(finished) => finished,
            Err(why) => {
                drop(keep_going);
                let finished = running.await;
                // It had exited by itself, and only its output was being waited for.
                let in_time =
                    matches!(finished.exit, Exit::Code(_)) && !signals::may_be_shutdown(&finished.exit);
                if in_time { finished } else { Finished { exit: Exit::Interrupted(why), ..finished } }
            }
        }
    }

    /// Runs a short program of recoup's own to its end, on this thread.
    pub fn run_here(self) -> Finished {
        match io::pipe() {
            Ok((stop, _keep_going)) => self.supervise(&stop),
            Err(error) => Finished::not_started(error.to_string()),
        }
    }

    fn command(&self) -> Command {
        let words = match &self.program {
            Program::Shell(line) => &["/bin/sh".to_owned(), "-c".to_owned(), line.clone()][..],
            Program::Arguments(words) => words,
        };
        let mut words = words.iter().map(|word| self.redirection.path_map.in_text(word.as_ref()));
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(&self.folder);
        let inherited = |name: &str| name.starts_with("INPUT_") || PROTOCOL.contains(&name);
        for (name, value) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.strip_prefix("RECOUP_").is_some_and(inherited) || self.withheld.contains(&&*text) {
                command.env_remove(name);
            } else if !self.redirection.path_map.is_empty() {
                command.env(name, self.redirection.path_map.in_variable(&value));
            }
        }
        command.env("PWD", &self.folder).envs([self.family.variable()]);
        command
            .envs(self.env.iter().map(|(name, value)| (name, self.redirection.path_map.in_variable(value))));
        command
    }

    /// Gives the child, and the pipes of its standard output and error.
    fn start(&mut self, command: &Command) -> io::Result<(Child, [PipeReader; 2])> {
        let (their_input, mut input) = io::pipe()?;
        let (output, their_output) = io::pipe()?;
        let (errors, their_errors) = io::pipe()?;
        let streams = [their_input.into(), their_output.into(), their_errors.into()];
        let mounting = self.redirection.overlay.as_ref().map(Overlay::mounting).transpose()?;
        let child = self.family.spawn(command, streams, mounting.as_ref())?;
        let bytes = std::mem::take(&mut self.stdin);
        if !bytes.is_empty() {
            // A program need not read its input, so this write may fail or never end.
            std::thread::spawn(move || input.write_all(&bytes));
        }
        Ok((child, [output, errors]))
    }

    /// Leaves out the values that a variable cannot hold. A command that names such a variable would take
    /// it for empty, so that is an error.
    fn drop_unfit_values(&mut self) -> Result<(), String> {
        let is_unfit = |(name, value): &mut (String, OsString)| {
            name.starts_with("RECOUP_")
                && (value.len() > LARGEST_VARIABLE || value.as_encoded_bytes().contains(&0))
        };
        let line = match &self.program {
            Program::Shell(line) => line.clone(),
            Program::Arguments(words) => words.join(" "),
        };
        for (name, _) in self.env.extract_if(.., is_unfit) {
            let is_whole_name =
                |rest: &str| !rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
            if line.split(&format!("${name}")).skip(1).any(is_whole_name)
                || line.contains(&format!("${{{name}}}"))
            {
                return Err(format!(
                    "it reads ${name}, whose value is over 32 KiB or holds a NUL byte; read it from the file $RECOUP_CONTEXT"
                ));
            }
        }
        Ok(())
    }

    fn supervise(mut self, stop: &PipeReader) -> Finished {
        if let Err(why) = self.drop_unfit_values() {
            return Finished::not_started(why);
        }
        let command = self.command();
        let (child, pipes) = match self.start(&command) {
            Ok(started) => started,
            Err(error) => {
                let program = command.get_program().display();
                let folder = self.folder.display();
                return Finished::not_started(format!("cannot start {program} in {folder}: {error}"));
            }
        };
        let tail =
            |name| Tail::new(self.secrets.clone(), self.mirror.as_ref().map(|folder| folder.join(name)));
        let mut reader = OutputReader {
            pipes: pipes.map(Some),
            tails: [tail("stdout"), tail("stderr")],
            output: Vec::new(),
            watcher: self.watcher.take(),
            printed: self.printed.clone(),
            dismissal: None,
        };
        let exit = reader.read_until_exit(&child, &self.family, stop);
        let has_exited = matches!(exit, Exit::Code(_) | Exit::Signal(_));
        if !has_exited {
            // A program that is being stopped may print errors of its own about that. They say nothing
            // of how its work went, so the watcher does not get them.
            if let Some(watcher) = &mut reader.watcher {
                *watcher = Box::new(|_, _| None);
            }
            self.family.end_here();
        }
        self.family.release(child, has_exited);
        let exit = reader.read_trailing_output(self.prints_artifact && exit == Exit::Code(0)).unwrap_or(exit);
        let [stdout, stderr] = reader.tails.map(Tail::finish);
        Finished { exit, output: reader.output, stdout, stderr }
    }
}

impl Finished {
    fn not_started(why: String) -> Self {
        Self { exit: Exit::NotStarted(why), output: Vec::new(), stdout: String::new(), stderr: String::new() }
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.code().map_or_else(|| Self::Signal(status.signal().unwrap_or_default()), Self::Code)
    }
}

/// Reads a child's standard output and error, which are in that order in each pair.
struct OutputReader {
    pipes: [Option<PipeReader>; 2],
    tails: [Tail; 2],
    output: Vec<u8>,
    watcher: Option<Watcher>,
    printed: Arc<AtomicUsize>,
    /// When the watcher wants the child stopped.
    dismissal: Option<Instant>,
}

impl OutputReader {
    fn read_until_exit(&mut self, child: &Child, family: &Family, stop: &PipeReader) -> Exit {
        let exited = family::exit_notice(child);
        let mut others = vec![stop.as_fd()];
        if let Some(exited) = &exited {
            others.push(exited.as_fd());
        }
        loop {
            let nap = Duration::from_millis(if exited.is_some() { 1000 } else { 10 });
            let left = self.dismissal.map(|at| at.saturating_duration_since(Instant::now()));
            let stopped = self.read_ready(&others, left.map_or(nap, |left| left.min(nap)));
            family.attest(child);
            match child.try_wait() {
                _ if self.output.len() > LARGEST_VALUE => return Exit::TooMuchOutput,
                Ok(Some(status)) => return status.into(),
                Ok(None) if stopped => return Exit::Interrupted(Interruption::Stopped),
                Ok(None) if left == Some(Duration::ZERO) => return Exit::Dismissed,
                Ok(None) => {}
                Err(_) => return Exit::Signal(0),
            }
        }
    }

    fn read_trailing_output(&mut self, is_artifact: bool) -> Option<Exit> {
        let since = Instant::now();
        while self.pipes.iter().any(Option::is_some) && self.output.len() <= LARGEST_VALUE {
            let wanted = is_artifact && self.watcher.is_none() && self.pipes[0].is_some();
            let left =
                if wanted { TRAILING_ARTIFACT } else { TRAILING_OUTPUT }.saturating_sub(since.elapsed());
            self.read_ready(&[], left);
            if left.is_zero() {
                if wanted {
                    self.tails[1].push(CUT_OFF.as_bytes());
                }
                break;
            }
        }
        (self.output.len() > LARGEST_VALUE).then_some(Exit::TooMuchOutput)
    }

    /// Waits for output or for one of `others`, and says whether the first of those is ready.
    fn read_ready(&mut self, others: &[std::os::fd::BorrowedFd<'_>], within: Duration) -> bool {
        let watched = self.pipes.iter().flatten().map(AsFd::as_fd).chain(others.iter().copied());
        let mut watched: Vec<_> = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        _ = poll(&mut watched, Timespec::try_from(within).ok().as_ref());
        let mut ready = watched.iter().map(|fd| !fd.revents().is_empty()).collect::<Vec<_>>().into_iter();
        let mut buffer = [0; 64 << 10];
        for (stream, (pipe, tail)) in self.pipes.iter_mut().zip(&mut self.tails).enumerate() {
            let Some(open) = pipe.as_mut().filter(|_| ready.next() == Some(true)) else { continue };
            match open.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Ok(0) | Err(_) => *pipe = None,
                Ok(length) => {
                    self.printed.fetch_add(length, Relaxed);
                    tail.push(&buffer[..length]);
                    if let Some(watcher) = &mut self.watcher {
                        if let Some(time_left) = watcher(stream, &buffer[..length]) {
                            let end = Instant::now() + time_left;
                            self.dismissal = Some(self.dismissal.map_or(end, |earlier| earlier.min(end)));
                        }
                    } else if stream == 0 {
                        self.output.extend_from_slice(&buffer[..length]);
                    }
                }
            }
        }
        ready.next() == Some(true)
    }
}
