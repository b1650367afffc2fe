//! A temporary folder in which the real binary runs, with a clean environment.

use recoup_testkit::postgres::{PASSWORD, new_ledger};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(120);

/// `sh hold NAME` notes its process id, and stays until it is released or the harness is gone.
const HOLD: &str = r#"echo $$ > "$1.new" && mv "$1.new" "$1.pid"
while [ -e "$0" ] && [ ! -e "$1.go" ]; do sleep 0.05; done
"#;

/// Names a server, on which each harness then has its ledger.
pub const SERVER: &str = "RECOUP_TEST_SERVER";

/// Its folder, and the place of its ledger if that is not the default.
pub struct Harness(tempfile::TempDir, pub Option<String>);

impl Harness {
    pub fn new() -> Self {
        let harness =
            Self(tempfile::tempdir().unwrap(), std::env::var(SERVER).ok().map(|server| new_ledger(&server)));
        harness.write("hold", HOLD);
        harness
    }

    /// A harness with this workflow in `flow.toml`.
    pub fn with(workflow: &str) -> Self {
        let harness = Self::new();
        harness.write("flow.toml", workflow);
        harness
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().canonicalize().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// The lines of a file that steps append to. There are none if no step has.
    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Any program, set up to run here with `recoup` on its path.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_recoup")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.root()).stdin(Stdio::null()).env_clear();
        command.env("PATH", path).env("USER", "ops").env("HOME", self.root());
        command.envs(
            self.1.iter().flat_map(|ledger| [("RECOUP_LEDGER", ledger.as_str()), ("PGPASSWORD", PASSWORD)]),
        );
        command
    }

    /// `recoup` with these words, to be added to and given to [`Running::start`] or [`Said::by`].
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_recoup"));
        command.args(words.split_whitespace());
        command
    }

    pub fn spawn(&self, words: &str) -> Running {
        Running::start(&mut self.command(words))
    }

    #[track_caller]
    pub fn recoup(&self, words: &str) -> Said {
        self.spawn(words).finish()
    }

    /// Runs `flow.toml` as the run `demo`.
    #[track_caller]
    pub fn run(&self) -> Said {
        self.start().finish()
    }

    /// As [`run`](Self::run), in the background.
    pub fn start(&self) -> Running {
        self.spawn("run flow.toml --id demo")
    }

    /// The checkpoint of the run `demo`.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.recoup("status demo --json").exits(0).json()
    }

    /// The one open gate.
    #[track_caller]
    pub fn gate(&self) -> Value {
        let gates = self.recoup("inbox --json").exits(0).json();
        assert_eq!(gates.as_array().unwrap().len(), 1, "{gates:#}");
        gates[0].clone()
    }

    /// Waits until a step has reached `sh hold NAME`.
    #[track_caller]
    pub fn held(&self, name: &str) -> Held {
        let file = format!("{name}.pid");
        wait_until(&format!("{name} is held"), || self.has(&file));
        let held = Held(self.read(&file).trim().parse().unwrap());
        fs::remove_file(self.path(&file)).unwrap();
        held
    }

    /// The process that had reached `sh hold NAME` by the time that a limit ended its command.
    pub fn held_in_time(&self, name: &str) -> Result<Held, TooSoon> {
        if self.has(&format!("{name}.pid")) { Ok(self.held(name)) } else { Err(TooSoon) }
    }

    /// Lets `sh hold NAME` return, now and from now on.
    pub fn release(&self, name: &str) {
        self.write(&format!("{name}.go"), "");
    }

    /// Text with this folder and every time of day made steady, for a snapshot.
    pub fn steady(&self, text: &str) -> String {
        let time = regex_lite::Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ").unwrap();
        time.replace_all(&text.replace(self.root().to_str().unwrap(), "[harness]"), "[time]").into_owned()
    }
}

/// A process that has reached `sh hold NAME`.
pub struct Held(u32);

impl Held {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.0 as i32).unwrap()
    }

    pub fn lives(&self) -> bool {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0));
        stat.is_ok_and(|stat| !stat.contains(") Z ") && !stat.contains(") X "))
    }
}

/// A command in the background. Dropping it kills it.
pub struct Running {
    child: Child,
    /// Files, since what a command leaves running would hold a pipe open.
    streams: [File; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let streams = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdout(streams[0].try_clone().unwrap()).stderr(streams[1].try_clone().unwrap());
        Self { child: command.spawn().unwrap(), streams }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// `kill -9`. Returns once the process is gone.
    pub fn kill(self) {
        drop(self);
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Its standard output so far.
    pub fn printed(&self) -> String {
        content(&self.streams[0])
    }

    /// Waits until its error output has this text.
    #[track_caller]
    pub fn until_it_says(&self, text: &str) {
        wait_until(&format!("it says {text:?}"), || content(&self.streams[1]).contains(text));
    }

    #[track_caller]
    pub fn finish(mut self) -> Said {
        wait_until("the command ends", || self.has_ended());
        let [stdout, stderr] = self.streams.each_ref().map(content);
        assert!(!stderr.contains("panicked at"), "{stderr}");
        Said { code: self.child.wait().unwrap().code(), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("a command had said:\n{}", content(&self.streams[1]));
        }
    }
}

fn content(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// What a command printed, and how it ended.
pub struct Said {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Said {
    #[track_caller]
    pub fn by(command: &mut Command) -> Self {
        Running::start(command).finish()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stderr, self.stdout);
        self
    }

    /// Asserts that the run came to a gate, unless its deadline came first.
    #[track_caller]
    pub fn waits_in_time(self) -> Result<Self, TooSoon> {
        if self.code == Some(1) { Err(TooSoon) } else { Ok(self.exits(3)) }
    }

    /// Asserts that either stream has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let Self { stdout, stderr, .. } = &self;
        assert!(stdout.contains(text) || stderr.contains(text), "no {text:?} in:\n{stderr}{stdout}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed() < PATIENCE, "gave up waiting until {what}");
        // Many conditions run a command, which takes processor time from other tests. So a long wait looks less often.
        std::thread::sleep((since.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(250)));
    }
}

/// A sweep of many like cases takes one in this many. That is `quick`, unless `RECOUP_WHOLE_SWEEPS` asks for them all.
pub fn one_in(quick: usize) -> usize {
    if std::env::var_os("RECOUP_WHOLE_SWEEPS").is_some() { 1 } else { quick }
}

/// The time limit fired before the test had got to where it wanted it to fire.
pub struct TooSoon;

/// Runs a test in which something must start before a time limit of recoup's fires, and gives it that limit.
///
/// No fixed limit is both quick on an idle machine and long enough on a busy one. So the test says whether the limit
/// came too soon, and then runs again with a longer one. An assertion that fails is never tried again.
#[track_caller]
pub fn with_enough_time(mut test: impl FnMut(&str) -> Result<(), TooSoon>) {
    let was_enough = ["2s", "8s", "32s"].into_iter().any(|limit| test(limit).is_ok());
    assert!(was_enough, "even the longest time limit came too soon");
}
