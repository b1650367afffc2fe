//! The command on a real PostgreSQL server. A harness's `HOME` stands for its machine.

mod failover;
mod parameters;
mod tls;

use crate::harness::{self, Harness, Running, Said, one_in, wait_until};
use recoup::{AsyncLedger, Options, Status, workflow};
use recoup_testkit::postgres::{PASSWORD, Server, new_ledger, sql};
use rustix::process::Signal;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

const ASKS: &str = r#"step = [{ name = "big", run = "seq 9000" }, { name = "ask", approval = "Go on?" },
    { name = "last", needs = ["big", "ask"], run = 'tail -1 $RECOUP_ARTIFACTS/big' }]"#;
const HOLDS: &str = "budget.backoff = '1ms'\n[[step]]\nname = 'work'\nrun = 'echo $RECOUP_ATTEMPT >> ran; sh hold $RECOUP_ATTEMPT; echo $RECOUP_ATTEMPT'";

fn harness_on(ledger: String, workflow: &str) -> Harness {
    let mut harness = Harness::with(workflow);
    harness.1 = Some(ledger);
    harness
}

/// The command on another machine, which shares the harness's files and not its locks.
fn elsewhere(harness: &Harness, machine: &str, words: &str) -> Running {
    Running::start(harness.command(words).env("HOME", harness.path(machine)))
}

#[test]
fn the_recovery_scenarios_hold_there_too() {
    let Some(server) = Server::start() else { return };
    let modules = [
        "budgets",
        "compensation",
        "costs",
        "crashes",
        "gates",
        "identity",
        "reruns",
        "reviews",
        "serving::access",
        "labels",
        "own_gates",
        "parallel",
        "pools",
        "responses",
        "shutdown",
        "stopping",
        "watch",
    ];
    let again = || std::process::Command::new(std::env::current_exe().unwrap());
    let listed = Said::by(again().arg("--list").args(modules.map(|module| format!("{module}::")))).exits(0);
    let scenarios = listed.stdout.lines().filter_map(|line| line.strip_suffix(": test"));
    let stride = one_in(4);
    let output = again()
        .arg("--exact")
        .args(scenarios.step_by(stride))
        .env(harness::SERVER, server.url())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    let ledgers = sql(&server.url(), "select count(*) from pg_tables where tablename = 'recoup_commits'");
    assert!(ledgers.parse::<usize>().unwrap() > 60 / stride, "only {ledgers} ledgers were made there");
}

#[test]
fn trouble_with_the_server_is_exit_4_and_the_password_is_nowhere() {
    let Some(server) = Server::start() else { return };
    let url = server.url();
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    sql(
        &url,
        &format!("create user guest password '{PASSWORD}'; revoke create on schema public from public"),
    );
    let harness = harness_on(url.clone(), "[[step]]\nname = 'a'\nrun = 'echo $RECOUP_LEDGER >&2; exit 127'");
    let run_on = |ledger: String, exit| {
        Said::by(
            harness.command("run flow.toml --id demo --json --ledger").arg(ledger).env("RECOUP_LOG", "trace"),
        )
        .exits(exit)
    };
    let said = [
        run_on(url.replace(&server.port.to_string(), &free.to_string()), 4).says("Connection refused"),
        run_on(url.replace(PASSWORD, &format!("{PASSWORD}x")), 4).says("password authentication failed"),
        run_on(url.replace("/postgres", "/nothing").replace("nothing:", "postgres:"), 4)
            .says("does not exist"),
        run_on(url.replace("//recoup", "//guest"), 4).says("permission denied for schema"),
        run_on(format!("{url}?sslmode=require"), 4).says("TLS"),
        run_on(format!("{url}?colour=red"), 2).says("colour"),
        run_on(url.clone(), 3).says("--ledger postgres://recoup@127.0.0.1"),
        run_on(url.replace("//recoup", "//guest"), 4).says("permission denied for table"),
        harness.recoup(&format!("list {url}")).exits(2),
        harness.recoup(&format!("status {url}")).exits(2),
        run_on(format!("host=127.0.0.1 password={PASSWORD}"), 2),
        run_on(url.replace("://", ":/"), 2),
        harness.recoup("export demo").exits(0),
        harness.recoup("logs demo").exits(0),
    ];
    said.iter().for_each(|said| {
        assert!(!(said.stdout.clone() + &said.stderr).contains(PASSWORD), "{}", said.stderr)
    });
    sql(&url, "update recoup_ledger set format = 3");
    harness.recoup("list").exits(4).says("upgrade recoup");
}

#[test]
fn a_run_is_watched_and_answered_through_a_transaction_pooler() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = server.pooler("default_pool_size = 2") else { return };
    let harness = harness_on(pooler.url(), ASKS);
    harness.run().exits(3);
    let _watcher = elsewhere(&harness, "other", "watch");
    harness.recoup("respond demo:1 approve").exits(0);
    wait_until("the watcher completes it", || harness.status()["status"] == "completed");
    harness.recoup("fsck").exits(0);
    harness.recoup(&format!("copy {} back", pooler.url())).exits(0).says("Moved 1 run");
}

#[test]
fn a_ledger_moves_there_and_back_with_its_hashes_and_artifacts() {
    let Some(server) = Server::start() else { return };
    let harness = Harness::with(ASKS);
    let url = server.url();
    harness.run().exits(3);
    harness.write("engines.toml", "engine.a.run = 'exit 1'\nengine.b.run = 'cat'");
    harness.recoup(&format!("copy .recoup {url}")).exits(0).says("Moved 1 run to postgres://recoup@");
    assert_eq!(
        harness.recoup(&format!("export demo --ledger {url}")).exits(0).stdout,
        harness.recoup("export demo").stdout
    );
    harness.recoup("respond demo:1 approve").exits(4).says("moved to postgres://recoup@");
    let finish = format!("respond demo:1 approve --resume --ledger {url}");
    assert_eq!(elsewhere(&harness, "other", &finish).finish().exits(0).stdout, "9000\n");

    harness.recoup(&format!("dispatch --engine a,b --job job go --ledger {url}")).exits(0);
    harness.write(
        "job.jsonl",
        harness.recoup(&format!("export job --ledger {url}")).exits(0).says("rerouted_from").stdout,
    );
    harness.recoup("replay job.jsonl").exits(0).says("2 attempts of job");
    harness.recoup(&format!("fsck --ledger {url}")).exits(0);

    harness.recoup(&format!("copy {url} back")).exits(0).says("Moved 2 runs");
    harness.recoup(&format!("run flow.toml --ledger {url}")).exits(4).says("sealed");
    assert_eq!(
        harness.recoup("export demo --ledger back").stdout,
        harness.recoup(&format!("export demo --ledger {url}")).stdout
    );
    harness.recoup("fsck --ledger back").exits(0);
}

/// A loopback relay to the server, which can go silent, or drop the answer to a request and hang up.
struct Relay {
    port: u16,
    silent: Arc<AtomicBool>,
    dropped: Arc<AtomicU32>,
}

impl Relay {
    /// Drops the answer to every third request that holds `mark`.
    fn to(server: u16, mark: &'static [u8]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            port: listener.local_addr().unwrap().port(),
            silent: Arc::default(),
            dropped: Arc::default(),
        };
        let silent = relay.silent.clone();
        let dropped = relay.dropped.clone();
        let seen = Arc::new(AtomicU32::new(0));
        let pipe = move |mut from: TcpStream, mut to: TcpStream, upstream: bool, doomed: Arc<AtomicBool>| {
            let silent = silent.clone();
            let dropped = dropped.clone();
            let seen = seen.clone();
            std::thread::spawn(move || {
                let mut buffer = [0; 64 << 10];
                while let Ok(length @ 1..) = from.read(&mut buffer) {
                    let bytes = &buffer[..length];
                    if upstream
                        && bytes.windows(mark.len()).any(|part| part == mark)
                        && seen.fetch_add(1, SeqCst).is_multiple_of(3)
                    {
                        doomed.store(true, SeqCst);
                    } else if !upstream && doomed.load(SeqCst) {
                        dropped.fetch_add(1, SeqCst);
                        break;
                    }
                    _ = to.write_all(if silent.load(SeqCst) { &[] } else { bytes });
                }
                _ = to.shutdown(Shutdown::Both);
            });
        };
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server)) else { continue };
                let doomed = Arc::<AtomicBool>::default();
                pipe(client.try_clone().unwrap(), server.try_clone().unwrap(), true, doomed.clone());
                pipe(server, client, false, doomed);
            }
        });
        relay
    }

    fn url(&self, server: &Server, ledger: &str) -> String {
        ledger.replace(&server.port.to_string(), &self.port.to_string())
    }
}

#[test]
fn a_commit_whose_acknowledgement_is_lost_is_applied_once() {
    let Some(server) = Server::start() else { return };
    let relay = Relay::to(server.port, b"marked-step");
    let steps: String = (1..=5)
        .map(|n| {
            format!("[[step]]\nname = 'marked-step-{n}'\nirreversible = true\nrun = 'echo {n} >> ran'\n")
        })
        .collect();
    let harness = harness_on(relay.url(&server, &server.url()), &steps);
    let run = harness.recoup("run flow.toml --id demo --json").exits(0).json();
    assert!(run["steps"].as_array().unwrap().iter().all(|step| step["attempts"] == 1), "{run}");
    assert_eq!(harness.lines("ran"), ["1", "2", "3", "4", "5"]);
    assert!(relay.dropped.load(SeqCst) >= 5);
    harness.recoup("fsck").exits(0);
}

#[test]
fn a_driver_that_is_cut_off_stops_its_steps_before_another_may_take_over() {
    let Some(server) = Server::start() else { return };
    let relay = Relay::to(server.port, b"never sent");
    let url = format!("{}?lease_seconds=12", server.url());
    let harness = harness_on(url.clone(), HOLDS);
    let _cut_off = harness.spawn(&format!("run flow.toml --id demo --ledger {}", relay.url(&server, &url)));
    let first = harness.held("1");
    relay.silent.store(true, SeqCst);
    let _watcher = elsewhere(&harness, "other", "watch");
    wait_until("the first attempt is stopped", || !first.lives());
    assert_eq!(harness.lines("ran"), ["1"]);
    harness.release("2");
    wait_until("the other machine completes it", || harness.status()["status"] == "completed");
}

#[test]
fn a_watcher_that_is_cut_off_stops_its_steps_while_it_asks_after_another_driver() {
    let Some(server) = Server::start() else { return };
    let relay = Relay::to(server.port, b"never sent");
    let url = format!("{}?lease_seconds=12", server.url());
    let harness = harness_on(
        url.clone(),
        "step = [{ name = 'ask', approval = 'Go on?' }, { name = 'work', run = 'sh hold work' }]",
    );
    harness.run().exits(3);
    let other = harness.spawn("run flow.toml --id other --wait");
    other.until_it_says("gate other:1");
    let _cut_off = harness.spawn(&format!("watch --ledger {}", relay.url(&server, &url)));
    harness.recoup("respond demo:1 approve").exits(0);
    let work = harness.held("work");
    relay.silent.store(true, SeqCst);
    wait_until("its step is stopped", || !work.lives());
}

#[test]
fn a_driver_that_is_paused_past_its_lease_has_its_late_result_refused() {
    let Some(server) = Server::start() else { return };
    let harness = harness_on(format!("{}?lease_seconds=12", server.url()), HOLDS);
    let paused = harness.start();
    harness.held("1");
    paused.signal(Signal::STOP);
    elsewhere(&harness, "other", "resume demo").finish().exits(5);
    let _watcher = elsewhere(&harness, "other", "watch");
    harness.held("2");
    harness.release("1");
    paused.signal(Signal::CONT);
    assert!(matches!(paused.finish().code, Some(4 | 5)));
    harness.release("2");
    wait_until("the other machine completes it", || harness.status()["status"] == "completed");
    assert_eq!(harness.status()["steps"][0]["artifact"], "2\n");
}

#[test]
fn another_machine_knows_what_a_lost_attempt_had_cost_and_its_own_clears_up() {
    let Some(server) = Server::start() else { return };
    let step = "[ $RECOUP_ATTEMPT = 2 ] && exec echo $RECOUP_COST_LEFT; cp bill $RECOUP_RESULT; sh hold it";
    let flow =
        format!("budget = {{ cost = 10, backoff = '1ms' }}\n[[step]]\nname = 'work'\nrun = '{step} & wait'");
    let harness = harness_on(format!("{}?lease_seconds=12", server.url()), &flow);
    harness.write("bill", r#"{"cost": 4.5}"#);
    let driver = harness.start();
    let left = harness.held("it");
    wait_until("the ledger has its cost", || harness.status()["cost"] == 4.5);
    driver.kill();
    sql(&server.url(), "delete from recoup_leases");
    assert_eq!(elsewhere(&harness, "other", "resume demo").finish().exits(0).stdout, "5.50\n");
    assert!(left.lives());
    harness.recoup("resume demo").exits(0);
    assert!(!left.lives());
}

#[test]
fn the_password_is_masked_where_a_step_prints_it_bare() {
    let Some(server) = Server::start() else { return };
    let harness = Harness::with("step = [{ name = 'work', run = 'cat found >&2; exit 127' }]");
    harness.write("found", format!("it is {PASSWORD}"));
    harness.recoup(&format!("run flow.toml --ledger {}", server.url())).exits(3).says("it is [secret]");
}

#[test]
fn a_second_signal_ends_a_driver_whose_server_is_silent() {
    let Some(server) = Server::start() else { return };
    let relay = Relay::to(server.port, b"never sent");
    let harness = harness_on(relay.url(&server, &server.url()), HOLDS);
    let mut driver = harness.start();
    let step = harness.held("1");
    relay.silent.store(true, SeqCst);
    driver.signal(Signal::INT);
    wait_until("its step is stopped", || !step.lives());
    // A signal that follows the first within a few seconds is taken for the same one.
    wait_until("another signal ends it", || {
        driver.signal(Signal::INT);
        driver.has_ended()
    });
    driver.finish().exits(130);
}

#[test]
fn a_machine_with_a_wrong_clock_ends_no_run() {
    let Some(server) = Server::start() else { return };
    let on_server = harness_on(server.url(), ASKS);
    let in_folder = Harness::with(ASKS);
    for (harness, status) in [(on_server, "parked"), (in_folder, "timed-out")] {
        harness.run().exits(3);
        let Ok(output) = harness
            .program("faketime")
            .args(["-f", "+30d", "recoup", "watch", "--once"])
            .env("DONT_FAKE_MONOTONIC", "1")
            .output()
        else {
            return assert!(std::env::var_os("RECOUP_NO_SKIPS").is_none(), "faketime is not installed");
        };
        assert!(output.status.success());
        assert_eq!(harness.status()["status"], status);
    }
}

#[test]
fn three_watchers_share_many_runs_through_a_kill_a_pause_and_a_restart() {
    let runs = 1000 / one_in(10);
    let Some(server) = Server::start() else { return };
    let flow = r#"budget = { backoff = "1ms", attempts = 5 }
        step = [{ name = "ask", approval = "Go on?" }, { name = "work", run = 'echo $RECOUP_RUN >> ran; [ $RECOUP_ATTEMPT != 1 ]' }]"#;
    let harness = harness_on(format!("{}&lease_seconds=9", new_ledger(&server.url())), flow);
    let ledger = futures_lite::future::block_on(async {
        use futures_util::StreamExt;
        let ledger = AsyncLedger::open(harness.1.as_ref().unwrap()).await.unwrap();
        let runner = workflow::Runner::new(&ledger, Options::default());
        let flow = workflow::Workflow::read(harness.path("flow.toml")).unwrap();
        let start = async |n| {
            runner.run(&format!("r{n}"), &flow).await.unwrap();
            ledger.respond(&format!("r{n}:1").parse().unwrap(), recoup::Reply::approve()).await.unwrap();
        };
        futures_util::stream::iter(0..runs).for_each_concurrent(64, start).await;
        recoup::Ledger::open(harness.1.as_ref().unwrap()).unwrap()
    });
    let [killed, paused, _steady] = ["a", "b", "c"].map(|machine| elsewhere(&harness, machine, "watch"));
    let until_ran = |per_100_runs| {
        wait_until("the runs go on", || harness.lines("ran").len() >= per_100_runs * runs / 100)
    };
    until_ran(15);
    killed.kill();
    paused.signal(Signal::STOP);
    let leases = || {
        sql(
            harness.1.as_ref().unwrap().trim_end_matches("&lease_seconds=9"),
            "select count(*) from recoup_leases where expires > now()",
        )
    };
    until_ran(30);
    server.run("pg_ctl restart -D data -l log -m immediate");
    wait_until("two leases have expired", || leases().parse::<u32>().unwrap() <= 2);
    paused.signal(Signal::CONT);
    // Each run takes two attempts. Waiting in stages asks for steady progress, and not for any speed. An
    // attempt that is lost before its command starts leaves no line, so the last stage is short of two for each.
    (25..180).step_by(10).for_each(until_ran);
    wait_until("every run ends", || ledger.unfinished().unwrap().is_empty());
    let connections =
        sql(&server.url(), "select count(*) from pg_stat_activity where application_name = 'recoup'");
    assert!(connections.parse::<u32>().unwrap() <= 6, "{connections} connections");
    let ran = harness.lines("ran");
    for run in ledger.list().unwrap() {
        let state = ledger.history(run.run.as_str()).unwrap().replay().unwrap();
        let executions = ran.iter().filter(|id| *id == run.run.as_str()).count() as u32;
        assert!(executions <= state.spent.attempts && state.spent.attempts <= 5, "{}", run.run);
        assert_eq!(
            (state.status(), state.steps[&"ask".parse().unwrap()].responses.len()),
            (Status::Completed, 1)
        );
    }
    assert_eq!(harness.recoup("fsck --json").exits(0).json()["runs"], runs);
}
