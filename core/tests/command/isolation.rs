//! What an isolated engine and its verifier see, and what arrives. Each holds with an overlay and with a copy.

mod branches;
mod delivery;
mod projects;
mod views;

use crate::dispatch::pair;
use crate::harness::{Harness, Running, Said};
use crate::trees::{COMMIT, repository, sh};

/// How the system lets recoup isolate.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Way {
    Mounted,
    /// As a user who is not root, whoever runs the tests.
    MountedByAUser,
    /// In a user namespace whose limit of mount namespaces is none.
    Copied,
}

const WAYS: [Way; 3] = [Way::Mounted, Way::MountedByAUser, Way::Copied];

impl Way {
    /// Runs a script in `work/`. Its last command takes the place of the shell, so a kill reaches it.
    pub fn start(self, harness: &Harness, script: &str) -> Running {
        let (earlier, last) = script.rsplit_once('\n').unwrap_or(("", script));
        let (wrapper, first): (&[&str], _) = match self {
            Self::Mounted => (&[], ""),
            Self::MountedByAUser => (&["unshare", "--map-user=1000", "--map-group=1000"], ""),
            Self::Copied => (&["unshare", "--map-root-user"], "echo 0 > /proc/sys/user/max_mnt_namespaces"),
        };
        let mut command = harness.program("env");
        if harness.1.is_none() {
            command.env("RECOUP_LEDGER", harness.path(".recoup"));
        }
        command.args(wrapper).args(["sh", "-ec", &format!("{first}\n{earlier}\nexec {last}")]);
        Running::start(command.current_dir(harness.path("work")))
    }

    #[track_caller]
    fn run(self, harness: &Harness) -> Said {
        self.start(harness, RUN).finish()
    }
}

const RUN: &str = "recoup run ../work/flow.toml --id demo";

/// A committed project that `script` makes, whose one isolated step has these further `keys`.
fn project(script: &str, engines: [&str; 2], keys: &str) -> Harness {
    let harness = repository(pair(engines[0], engines[1]));
    harness.write(
        "work/flow.toml",
        format!("[[step]]\nname = 'fix'\nengine = 'a'\nbrief = 'Fix it.'\nisolate = true\n{keys}"),
    );
    sh(&harness, &format!("{script}\ngit add -A; {COMMIT} -m Project"));
    harness
}
