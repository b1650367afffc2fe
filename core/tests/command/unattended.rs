//! The two example jobs, with nobody at the terminal.

use crate::harness::{Harness, Said};
use crate::trees::sh;
use std::io::{BufRead, BufReader, Read, Write};

const MANUAL: &str = include_str!("../../../docs/unattended.md");

fn copy_of(example: &str) -> Harness {
    let harness = Harness::new();
    let folder = format!("{}/../fixtures/workflows/{example}", env!("CARGO_MANIFEST_DIR"));
    Said::by(harness.program("cp").args(["-r", &folder, "work"])).exits(0);
    harness
}

#[test]
fn the_overnight_backlog_gives_each_ticket_a_branch_and_leaves_the_users_edits_alone() {
    let harness = copy_of("overnight");
    sh(
        &harness,
        "git init -q; git add .; git -c user.name=ops -c user.email=ops@example.com commit -qm Start",
    );
    sh(&harness, "echo '# mine' >> calc.sh");
    let said =
        harness.recoup("run work/overnight.toml --id demo").exits(3).says("rerouted from quick to careful");
    said.says("not accepted: add 40 2 is 80").says("+add() { echo $(($1 + $2)); }");
    for gate in 1..=3 {
        harness.recoup(&format!("respond demo:{gate} approve")).exits(0);
    }
    harness.recoup("watch --once").exits(0);
    harness.recoup("resume demo").exits(0);
    let changed = sh(
        &harness,
        "for it in add half usage; do git diff --numstat HEAD demo/$it; done; git status --short",
    );
    assert_eq!(changed, "1\t1\tcalc.sh\n1\t1\tcalc.sh\n1\t0\tUSAGE.md\n M calc.sh\n");
}

#[test]
fn of_three_tickets_one_is_approved_one_is_sent_back_and_one_is_declined() {
    let harness = copy_of("overnight");
    let counted = format!("echo $RECOUP_ITEM >> {}\nbrief=", harness.path("calls").display());
    harness.write("work/engines.toml", harness.read("work/engines.toml").replace("brief=", &counted));
    sh(
        &harness,
        "git init -q; git add .; git -c user.name=ops -c user.email=ops@example.com commit -qm Start",
    );
    harness.recoup("run work/overnight.toml --id demo").exits(3);
    let night = harness.lines("calls");
    let gates = harness.recoup("inbox --json").json();
    for (ticket, answer) in [("add", "approve"), ("usage", "instruct Give an example"), ("half", "decline")] {
        let gate = gates.as_array().unwrap().iter().find(|gate| gate["item"] == ticket).unwrap();
        harness.recoup(&format!("respond {} {answer}", gate["id"].as_str().unwrap())).exits(0);
    }
    harness.recoup("resume demo").exits(3).says("+For example");
    harness.recoup("respond demo approve --resume").exits(0);
    assert_eq!(harness.lines("calls")[night.len()..], ["usage"]);
    assert_eq!(
        sh(&harness, "git branch --list --format='%(refname:short)' 'demo/*'"),
        "demo/add\ndemo/usage\n"
    );
    assert_eq!(sh(&harness, "git rev-list --count HEAD..demo/usage"), "2\n");
    harness.recoup("replay demo").exits(0);
}

#[test]
fn the_nightly_job_bills_the_healthy_once_and_two_commands_settle_the_rest() {
    let harness = copy_of("nightly");
    harness.write("work/bill.sh", format!("echo $RECOUP_ITEM >> ../ran\n{}", harness.read("work/bill.sh")));
    harness.recoup("run work/nightly.toml --id demo").exits(3);
    let inbox = harness.recoup("inbox").exits(0).says("3 gates with the same failure").stdout;
    let commands: Vec<_> = inbox.lines().filter(|line| line.contains(" accept-gap ")).collect();
    assert_eq!(commands.len(), 2, "{inbox}");
    commands.iter().for_each(|command| _ = Said::by(harness.program("sh").args(["-c", command])).exits(0));
    harness.recoup("watch --once").exits(0);
    assert_eq!(harness.recoup("resume demo").exits(0).stdout, "Billed 196 of 200 customers.\n");
    let mut ran = harness.lines("ran");
    let mut expected = (1..=200).chain([99, 99]).map(|n| format!("customer-{n:03}")).collect::<Vec<_>>();
    ran.sort();
    expected.sort();
    assert_eq!(ran, expected);
}

#[test]
fn the_manuals_notifier_posts_the_gate_to_a_webhook() {
    let harness = Harness::with(MANUAL.split("```toml").nth(1).unwrap().split("```").next().unwrap());
    let hook = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let run = crate::harness::Running::start(
        harness
            .command("run flow.toml --id demo")
            .env("WEBHOOK_URL", format!("http://{}/hook", hook.local_addr().unwrap())),
    );
    hook.set_nonblocking(true).unwrap();
    let mut caller = None;
    crate::harness::wait_until("the hook is called", || {
        caller = hook.accept().ok();
        caller.is_some()
    });
    let mut request = BufReader::new(caller.unwrap().0);
    let headers: Vec<_> =
        request.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let mut body =
        vec![
            0;
            headers.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap().parse().unwrap()
        ];
    request.read_exact(&mut body).unwrap();
    request.get_mut().write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
    run.finish().exits(3).says("notification sent");
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&body).unwrap()["id"], "demo:1");
}

#[test]
fn many_gates_are_answered_by_a_range() {
    let harness = Harness::with(
        "[[step]]\nname = 'list'\nrun = 'seq 12'\n[[step]]\nname = 'each'\nforeach = 'list'\noptional = true\nrun = 'nothing-here'",
    );
    harness.run().exits(3).says("recoup respond demo:1-12 accept-gap");
    harness.recoup("respond demo:9-2 accept-gap").exits(2).says("not a rising range");
    harness.recoup("respond demo:1-11,demo:12 accept-gap --resume").exits(0);
}

#[test]
fn on_a_terminal_respond_asks_and_shows_only_the_offers() {
    let harness = copy_of("tour");
    harness.recoup("run work/orders.toml --id demo").exits(3);
    harness.recoup("respond demo:1").exits(2).says("name a response");
    let typed = "printf 'retry\\n1\\n3,9\\n' | script -qec 'recoup respond demo:1 --resume' /dev/null";
    let said = Said::by(harness.program("sh").args(["-c", typed])).exits(0).says("1  provide").says("was 9");
    assert!(!said.stdout.contains("try once more"), "{}", said.stdout);
}
