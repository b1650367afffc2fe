//! From a trace of system calls: nothing depends on a write before it is synced.

use crate::audit::{audit, harness_with};
use crate::strace::{Call, calls, hex, strace, text};
use recoup::projector::{Commit, Event};

const TRACED: &str =
    "-xx -s 1000000 -e signal=none -e trace=/^(p?write(64)?|f(data)?sync|rename.*|mkdir.*|unlink.*|execve)$";

struct Trace(Vec<Call>);

impl Call {
    fn writes(&self) -> bool {
        self.name.contains("write")
    }

    fn writes_log(&self) -> bool {
        self.writes() && self.folder().ends_with("/log")
    }

    fn folder(&self) -> &str {
        self.path.rsplit_once('/').unwrap_or_default().0
    }
}

impl Trace {
    /// A sync of `path` must begin after one call has returned, and return before the other begins.
    fn synced(&self, path: &str, after: &Call, before: &Call) -> Result<(), String> {
        let between = |call: &Call| after.ended < call.began && call.ended < before.began;
        let found =
            self.0.iter().any(|call| call.name.ends_with("sync") && call.path == path && between(call));
        found.then_some(()).ok_or_else(|| format!("{path} is not synced before line {}", before.began + 1))
    }

    fn first_write(&self, commit: &Commit, place: impl Fn(&Call) -> bool) -> &Call {
        let bytes = hex(&commit.bytes());
        self.0.iter().find(|call| call.writes() && place(call) && call.data.contains(&bytes)).unwrap()
    }

    /// Each command starts after its charge is durable.
    fn charges(&self, commits: &[Commit]) -> Result<(), String> {
        let is_charge = |event: &Event| {
            matches!(
                event,
                Event::AttemptStarted { .. } | Event::IterationStarted { .. } | Event::UndoStarted { .. }
            )
        };
        let charges: Vec<_> = commits.iter().filter(|commit| commit.events.iter().any(is_charge)).collect();
        let starts: Vec<_> =
            self.0.iter().filter(|call| call.name == "execve" && call.path == "/bin/sh").collect();
        assert_eq!(charges.len(), starts.len());
        charges.into_iter().zip(starts).try_for_each(|(charge, start)| {
            let write = self.first_write(charge, Call::writes_log);
            self.synced(&write.path, write, start)
        })
    }

    /// The head vouches only for what is durable.
    fn heads(&self) -> Result<(), String> {
        for head in self.0.iter().filter(|call| call.writes() && call.path.ends_with("/head")) {
            let mut earlier = self.0.iter().filter(|call| call.writes_log() && call.began < head.began);
            earlier.try_for_each(|write| self.synced(&write.path, write, head))?;
        }
        Ok(())
    }

    /// The first file of the log goes only once sled and the next file's entry are durable.
    fn handover(&self) -> Result<(), String> {
        let find = |what: fn(&Call) -> bool| self.0.iter().find(|call| what(call)).unwrap();
        let removal = find(|call| call.name.starts_with("unlink") && call.path.ends_with("/log/1"));
        let next = find(|call| call.writes() && call.path.ends_with("/log/2"));
        let is_to_the_first = |call: &&Call| call.writes() && call.path.ends_with("/log/1");
        self.synced(next.folder(), next, self.0.iter().rfind(is_to_the_first).unwrap())?;
        let to_sled = |call: &&Call| call.writes() && call.path.ends_with("/sled/db");
        let last = self.0.iter().rfind(|call| to_sled(call) && call.began < removal.began).unwrap();
        self.synced(&last.path, last, removal)
    }

    /// A value's file, its entry and its new folders are durable before the commit that names it is written
    /// anywhere. Gives how many there were.
    fn artifacts(&self, commits: &[Commit]) -> Result<usize, String> {
        let mut found = 0;
        for (commit, event) in
            commits.iter().flat_map(|commit| commit.events.iter().map(move |event| (commit, event)))
        {
            let Event::Completed { artifact: Some(digest), .. } = event else { continue };
            let name = blake3::hash(&digest.0).to_hex();
            let names_it =
                |call: &&Call| call.name.starts_with("rename") && text(&call.data).ends_with(&name[..32]);
            let Some(rename) = self.0.iter().find(names_it) else { continue };
            let named = self.first_write(commit, |_| true);
            let write = self.0.iter().rfind(|call| call.writes() && call.path == rename.path).unwrap();
            self.synced(&rename.path, write, rename)?;
            self.synced(rename.folder(), rename, named)?;
            for made in self
                .0
                .iter()
                .filter(|call| call.name.starts_with("mkdir") && rename.path.starts_with(&call.path))
            {
                self.synced(made.folder(), made, named)?;
            }
            found += 1;
        }
        Ok(found)
    }

    /// Gives how many artifacts had files.
    fn check(&self, commits: &[Commit]) -> Result<usize, String> {
        self.charges(commits)?;
        self.heads()?;
        self.handover()?;
        self.artifacts(commits)
    }
}

#[test]
#[ignore = "needs strace"]
fn charges_artifacts_and_sled_are_synced_before_anything_depends_on_them() {
    // A step's first charge holds its time limits, so this many fill the log enough for sled to take it.
    let limits: Vec<_> = (100..15_100).map(|seconds| format!("{seconds}s")).collect();
    let harness = harness_with(&format!(
        r#"budget.backoff = "1ms"
        step = [
            {{ name = "big", run = "sh note; seq 2000" }},
            {{ name = "flaky", run = "sh note; seq 3000; [ $RECOUP_ATTEMPT = 3 ]" }},
            {{ name = "large", run = "sh note", timeout = {limits:?} }},
            {{ name = "draft", run = "echo $RECOUP_ITERATION", verify = ["grep", "-q", "2"] }},
            {{ name = "pay", run = "sh note", irreversible = true }},
        ]"#
    ));
    strace(&harness, TRACED, "run flow.toml --id demo").exits(0);
    let trace = Trace(calls(&harness.read("trace")));
    let commits = &audit(&harness, ".recoup")["demo"];
    assert_eq!(trace.check(commits), Ok(2));

    // The check itself must miss each kind of sync.
    for kind in ["/log/1$", "/log$", "/sled/db$", r"\.tmp$", "/artifacts/[^/]+$", "/artifacts$"] {
        let pattern = regex_lite::Regex::new(kind).unwrap();
        let mut without = trace.0.clone();
        without.retain(|call| !(call.name.ends_with("sync") && pattern.is_match(&call.path)));
        assert!(Trace(without).check(commits).is_err(), "no sync of {kind} was missed");
    }
}
