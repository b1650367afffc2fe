//! Drivers, responders and a watcher on one ledger, killed at random moments.

use crate::audit::{audit, executions, harness_with};
use crate::harness::{Harness, Running};
use recoup::projector::{Commit, Event, display};
use rustix::process::Signal;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

const KILLS: usize = 200;
const ATTEMPTS: usize = 2;

/// `flaky` cannot complete within its budget.
const FLOW: &str = r#"budget = { backoff = "1ms", attempts = 2 }
step = [
    { name = "big", run = "sh note; seq 2000" },
    { name = "pay", run = "sh note; sleep 0.05", irreversible = true },
    { name = "flaky", run = "sh note; [ $RECOUP_ATTEMPT -gt 2 ]", needs = [] },
    { name = "ask", approval = "Done?", needs = ["pay", "flaky"] },
]"#;

struct Storm {
    harness: Harness,
    kills: AtomicUsize,
    /// The trace of every process, which has a line for each event that the store acknowledged to it.
    heard: Mutex<String>,
}

/// One process after another, each killed at a random moment within `life`.
struct Lane<'a> {
    storm: &'a Storm,
    dice: fastrand::Rng,
    life: Duration,
}

impl Lane<'_> {
    fn risk(&mut self, words: &str) -> Option<i32> {
        let process = Running::start(self.storm.harness.command(words).env("RECOUP_LOG", "info"));
        std::thread::sleep(self.life.mul_f64(self.dice.f64()));
        process.signal(Signal::KILL);
        let said = process.finish();
        assert!(
            matches!(said.code, None | Some(0 | 3 | 5)) || said.stderr.contains("refused"),
            "{words}: {}",
            said.stderr
        );
        self.storm.kills.fetch_add(usize::from(said.code.is_none()), SeqCst);
        self.storm.heard.lock().unwrap().push_str(&said.stderr);
        // This settles where two in three are killed, however fast or busy the machine is.
        self.life = self.life.mul_f64(if said.code.is_none() { 1.1 } else { 0.83 });
        said.code
    }
}

/// The command that answers each open gate.
fn answers(harness: &Harness) -> Vec<String> {
    let answer = |gate: &serde_json::Value| {
        let response = match gate["diagnosis"].as_str().unwrap() {
            "approval" => "approve",
            "in-doubt" => "confirm",
            _ => "retry",
        };
        format!("respond {} {response}", gate["id"].as_str().unwrap())
    };
    harness.recoup("inbox --json").exits(0).json().as_array().unwrap().iter().map(answer).collect()
}

fn work(role: u64, mut lane: Lane<'_>) {
    let storm = lane.storm;
    let mut run = 0;
    while storm.kills.load(SeqCst) < KILLS {
        match role {
            // A watcher never ends by itself, so its life would grow without bound.
            0 => {
                lane.risk("watch");
                lane.life = lane.life.min(Duration::from_secs(3));
            }
            1 | 2 => {
                let mut answers = answers(&storm.harness);
                lane.dice.shuffle(&mut answers);
                for answer in answers.iter().take(3) {
                    lane.risk(&format!("{answer} {}", if role == 1 { "--resume" } else { "" }));
                }
                std::thread::sleep(lane.life / 4);
            }
            _ => run += u32::from(lane.risk(&format!("run flow.toml --id run-{role}-{run}")).is_some()),
        }
    }
}

/// Gives how many there were.
fn check_acknowledged(heard: &str, histories: &BTreeMap<String, Vec<Commit>>) -> usize {
    let line = regex_lite::Regex::new(r"journal: (.*) run=(\S+) seq=(\d+)\n").unwrap();
    let check = |(line, [told, run, seq]): (&str, [&str; 3])| {
        let commit = histories.get(run).and_then(|commits| commits.get(seq.parse::<usize>().unwrap() - 1));
        let tells =
            |event| display::tell(&run.parse().unwrap(), event).is_some_and(|text| text.to_string() == told);
        assert!(commit.is_some_and(|commit| commit.events.iter().any(tells)), "lost: {line}");
    };
    line.captures_iter(heard).map(|found| check(found.extract())).count()
}

#[test]
#[ignore = "slow"]
fn two_hundred_kills_lose_no_event_refund_no_attempt_and_repeat_no_payment() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let storm = Storm { harness: harness_with(FLOW), kills: AtomicUsize::new(0), heard: Mutex::default() };
    let harness = &storm.harness;
    let since = Instant::now();
    harness.run().exits(3);
    let life = since.elapsed() * 2;
    let mut dice = fastrand::Rng::with_seed(seed);
    std::thread::scope(|scope| {
        for role in 0..5 {
            let lane = Lane { storm: &storm, dice: dice.fork(), life };
            scope.spawn(move || work(role, lane));
        }
    });
    let acknowledged = check_acknowledged(&storm.heard.lock().unwrap(), &audit(harness, ".recoup"));
    assert!(acknowledged > KILLS, "only {acknowledged} events were acknowledged");

    // Left in peace, every run comes to its end.
    while {
        harness.recoup("watch --once").exits(0);
        let answers = answers(harness);
        answers.iter().for_each(|answer| _ = harness.recoup(answer).exits(0));
        !answers.is_empty()
    } {}
    let histories = audit(harness, ".recoup");
    for (run, commits) in &histories {
        let events: Vec<_> = commits.iter().flat_map(|commit| &commit.events).collect();
        assert!(events.iter().any(|event| matches!(event, Event::Ended { .. })), "{run} has not ended");
        for name in ["big", "flaky"] {
            let is_its_gate =
                |event: &&&Event| matches!(event, Event::GateOpened { step, .. } if step.to_string() == name);
            let answered = events.iter().filter(is_its_gate).count();
            assert!(executions(harness, run, name) <= ATTEMPTS + answered, "{name} of {run} overspent");
        }
    }
    println!(
        "{} kills, {} runs, {acknowledged} acknowledged events",
        storm.kills.load(SeqCst),
        histories.len()
    );
}
