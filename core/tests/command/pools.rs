//! Limits that runs share.

use crate::harness::{Harness, Said};
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::{Duration, Instant};

fn pool(harness: &Harness) -> Value {
    harness.recoup("pool list --json").exits(0).json()[0].clone()
}

fn paying(limit: u32) -> String {
    format!(
        r#"
        pool.team.cost = {limit}
        budget.pools = ["team"]
        tier = [{{ wait = "1h", notify = "echo >> told" }}]
        step = [{{ name = "pay", cost = 4, run = "echo >> ran; echo '{{\"cost\": 4}}' > $RECOUP_RESULT" }}]
        "#
    )
}

#[test]
fn a_spent_pool_is_one_entry_and_one_notification_and_its_runs_go_on_when_it_is_raised() {
    let harness = Harness::with(&paying(10));
    for (run, status) in [0, 0, 3, 3, 3].into_iter().enumerate() {
        harness.recoup(&format!("run flow.toml --id r{run}")).exits(status);
    }
    assert_eq!((harness.lines("ran").len(), harness.lines("told").len()), (2, 1));
    assert_eq!(harness.recoup("inbox --json").exits(0).json().as_array().unwrap().len(), 1);
    harness.recoup("inbox").exits(0).says("recoup pool set team --cost").says("it needs 4.00, and");
    let spent = pool(&harness);
    assert_eq!(
        [&spent["spent"], &spent["reserved"], &spent["waiting"]],
        [&json!(8.0), &json!(0.0), &json!(3)]
    );

    for change in ["--concurrency 2", "--cost 8", "--cost 11"] {
        assert_eq!(
            harness.recoup(&format!("pool set team {change} --json")).exits(0).json()["runs"],
            json!([])
        );
    }
    harness.recoup("pool set team --cost 20 --resume").exits(0);
    assert_eq!((harness.lines("ran").len(), &pool(&harness)["spent"]), (5, &json!(20.0)));
    harness.write("r4.jsonl", harness.recoup("export r4").exits(0).stdout);
    harness.recoup("replay r4.jsonl").exits(0);
    let history = harness.recoup("history r4 --json").exits(0).json();
    let opened = history.as_array().unwrap().iter().find(|line| line["event"]["gate-opened"].is_object());
    harness.recoup(&format!("explain r4 {}", opened.unwrap()["seq"])).exits(0).says("team");
    harness.recoup("pool history team").exits(0).says("r4 pay");
    assert_eq!(harness.recoup("stats --json").exits(0).json()["spending"]["pool"]["team"], 20.0);
}

#[test]
fn a_declaration_lowers_a_limit_and_neither_raises_one_nor_overrules_a_person() {
    let harness = Harness::with(&paying(100));
    for (run, (declared, kept)) in [(100, 100.0), (50, 50.0), (80, 50.0)].into_iter().enumerate() {
        harness.write("flow.toml", paying(declared));
        harness.recoup(&format!("run flow.toml --id r{run}")).exits(0);
        assert_eq!(pool(&harness)["cost"], kept);
    }
    harness.recoup("history r2").exits(0).says("80");
    harness.recoup("pool set team --cost 500 --concurrency 2").exits(0);
    harness.run().exits(0);
    harness.recoup("pool set team --concurrency none").exits(0);
    assert_eq!([&pool(&harness)["cost"], &pool(&harness)["concurrency"]], [&json!(500.0), &Value::Null]);
}

#[test]
fn upkeep_refunds_no_pool() {
    let harness = Harness::with(&paying(10));
    harness.run().exits(0);
    harness.recoup("prune --older-than 0s").exits(0);
    harness.recoup("fsck").exits(0);
    assert_eq!(pool(&harness)["spent"], 4.0);
    harness.recoup("backup saved").exits(0);
    harness.recoup("run flow.toml --id later").exits(0);
    harness.recoup("copy saved restored").exits(0);
    harness.recoup("run flow.toml --id third --ledger restored").exits(3);
    assert_eq!(harness.lines("ran").len(), 2);
}

#[test]
fn mistakes_about_pools_name_their_cause() {
    let harness = Harness::with("step = [{ name = 'a', run = 'touch ran', pools = ['taem'] }]");
    harness.recoup("pool set team --rate 60").exits(2).says("60/1m");
    harness.recoup("pool set team --per day").exits(2).says("no `cost`");
    harness.recoup("pool set team --concurrency 0").exits(2).says("at least 1");
    harness.recoup("pool set team").exits(2).says("no limit is named");
    harness.recoup("pool set team --concurrency 1").exits(0);
    harness.recoup("pool open taem").exits(2).says("team");
    harness.run().exits(2).says("there is no pool taem");
    assert!(!harness.has("ran"));
}

#[test]
fn items_keep_to_a_service_that_allows_one_request_a_second() {
    let items = if crate::harness::one_in(2) == 1 { 30 } else { 4 };
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let harness = Harness::with(&format!(
        r#"
        pool.api.rate = "1/1s"
        [[step]]
        name = "list"
        run = "seq {items}"
        [[step]]
        name = "call"
        foreach = "list"
        pools = ["api"]
        run = "curl -sf --noproxy '*' http://{} || echo '{{\"failure\": {{\"kind\": \"unavailable\"}}}}' > $RECOUP_RESULT"
        "#,
        service.local_addr().unwrap()
    ));
    let serving = std::thread::spawn(move || {
        let mut served = Vec::<Instant>::new();
        while served.len() < items {
            let (mut client, _) = service.accept().unwrap();
            let is_early = served.last().is_some_and(|last| last.elapsed() < Duration::from_secs(1));
            served.extend((!is_early).then(Instant::now));
            assert!(client.read(&mut [0; 1024]).unwrap() > 0);
            let status = if is_early { "429 Too Many Requests" } else { "200 OK" };
            write!(client, "HTTP/1.0 {status}\r\n\r\n").unwrap();
        }
    });
    harness.recoup("run flow.toml --id demo --jobs 30").exits(0);
    serving.join().unwrap();
}

#[test]
fn an_exhausted_engine_is_called_once_for_twenty_tickets_and_again_when_it_is_reopened() {
    let harness = Harness::new();
    let door = r#"echo >> $HOME/calls; [ -e $HOME/back ] && exec echo done
        echo '{"ending": "exhausted", "retry_after": "3h"}' > $RECOUP_RESULT"#;
    harness.write("door.sh", door);
    harness.write(
        "project/engines.toml",
        "engine.first.run = 'sh $HOME/door.sh'\nengine.second.run = 'echo done'",
    );
    let ticket = |name: &str| {
        let mut command = harness.command(&format!("dispatch work --job {name} --engine first,second"));
        command.args(["--ledger", harness.1.as_deref().unwrap_or("../.recoup")]);
        Said::by(command.current_dir(harness.path("project"))).exits(0);
        harness.write("record.jsonl", harness.recoup(&format!("export {name}")).exits(0).stdout);
        harness.recoup("replay record.jsonl").exits(0);
    };
    (0..20).for_each(|number| ticket(&format!("t{number}")));
    assert_eq!(harness.lines("calls").len(), 1);
    assert!(pool(&harness)["closed_until"].is_string());
    harness.write("back", "");
    harness.recoup("pool open first").exits(0);
    ticket("later");
    assert_eq!(harness.lines("calls").len(), 2);
}

#[test]
fn twenty_items_wait_for_their_only_engine_and_none_calls_it_before_it_is_due() {
    let harness = Harness::new();
    let door = r#"now=$(date +%s%3N); [ -e $HOME/due ] || echo $((now + 2000)) > $HOME/due
        [ $now -ge $(cat $HOME/due) ] && exec echo done
        echo >> $HOME/refused; echo '{"ending": "exhausted", "retry_after": "2s"}' > $RECOUP_RESULT"#;
    harness.write("door.sh", door);
    harness.write("project/engines.toml", "engine.only.run = 'sh $HOME/door.sh'");
    let steps = "step = [{ name = 'list', run = 'seq 20' }, { name = 'fix', foreach = 'list', engine = 'only', brief = 'work' }]";
    harness.write("project/flow.toml", steps);
    harness.recoup("run project/flow.toml --id demo --jobs 1").exits(0);
    assert_eq!(harness.lines("refused").len(), 1);
    harness.recoup("replay demo").exits(0);
}

#[test]
fn twenty_tickets_that_start_together_call_an_exhausted_engine_once_each_and_not_again() {
    let harness = Harness::new();
    // No call returns before all twenty have begun, so none of them can have heard that the engine is exhausted.
    let door = r#"echo $RECOUP_STEP >> $HOME/calls
        until [ $(wc -l < $HOME/calls) -ge 20 ]; do sleep 0.1; done
        echo '{"ending": "exhausted", "retry_after": "3h"}' > $RECOUP_RESULT"#;
    harness.write("door.sh", door);
    let cards = "engine.first.run = 'sh $HOME/door.sh'\nengine.second.run = 'echo done'";
    let flow = "step = [{ name = 'fix', engine = ['first', 'second'], brief = 'work' }]";
    let ticket = |number: u32| {
        harness.write(&format!("t{number}/engines.toml"), cards);
        harness.write(&format!("t{number}/flow.toml"), flow);
        harness.command(&format!("run t{number}/flow.toml --id t{number}"))
    };
    let together: Vec<_> = (0..20).map(ticket).collect();
    std::thread::scope(|threads| {
        for mut command in together {
            threads.spawn(move || drop(Said::by(&mut command).exits(0)));
        }
    });
    Said::by(&mut ticket(20)).exits(0);
    assert_eq!(harness.lines("calls").len(), 20);
}

#[test]
fn a_command_that_is_killed_before_it_reports_spends_its_reservation() {
    for (run, spent) in [("kill -9 $$", 4.0), ("sh -c 'kill -9 $$'; exit $?", 4.0), ("exit 1", 0.0)] {
        let harness = Harness::with(&format!(
            "pool.team.cost = 10\nstep = [{{ name = 'pay', cost = 4, attempts = 1, pools = ['team'], run = \"{run}\" }}]"
        ));
        harness.run().exits(3);
        assert_eq!(pool(&harness)["spent"], spent, "{run}");
    }
}
