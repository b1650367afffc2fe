//! What each token and link can do, and that it can do no more.

use super::{Served, token};
use crate::harness::{Harness, Said};
use serde_json::json;

const ASKS: &str = r#"
tier = [{ wait = "1h", notify = 'cat >> told; tail -1 told >&2; [ ! -e fails ]' }]
step = [
    { name = "plan", run = 'echo "<script>alert(1)</script> $RECOUP_INPUT_API_KEY"; env' },
    { name = "one", approval = "One?" },
    { name = "two", needs = [], approval = "Two?" },
    { name = "paid", needs = [], receive = "payment" },
]"#;
const RUN: &str = "run flow.toml --id demo --input api_key=hunter2hunter2";
const APPROVE: &str = r#"{"response": "approve"}"#;

/// The gate of a step, and the path of the link that its last notification had.
fn notified(harness: &Harness, step: &str) -> (String, String) {
    let told = harness
        .lines("told")
        .into_iter()
        .map(|line| serde_json::from_str::<serde_json::Value>(&line).unwrap());
    let gate = told.rev().find(|gate| gate["step"] == step).unwrap();
    let url = gate["url"].as_str().unwrap();
    assert!(gate["text"].as_str().unwrap().ends_with(url));
    (gate["id"].as_str().unwrap().into(), url.strip_prefix("https://ops.example").unwrap().into())
}

/// A server on loopback, whose ledger knows a public address, and a run that has sent its links.
fn with_links(harness: &Harness) -> Served<'_> {
    drop(Served::start(harness, "--url https://ops.example"));
    harness.recoup(RUN).exits(3);
    Served::start(harness, "--url none")
}

#[test]
fn each_role_can_do_what_it_should_and_nothing_more() {
    let harness = Harness::with(ASKS);
    harness.recoup(RUN).exits(3);
    let served = Served::start(&harness, "");
    let roles = ["view", "send", "answer", "admin"].map(|role| (role, token(&harness, role, role)));
    let revoked = token(&harness, "gone", "admin");
    harness.recoup("token revoke gone").exits(0);
    let altered = format!("{}{}", &roles[3].1[..70], if roles[3].1.ends_with('0') { '1' } else { '0' });
    let lookers = "view answer admin";
    for (path, body, allowed) in [
        ("/gates", None, lookers),
        ("/gates/demo:1", None, lookers),
        ("/runs", None, lookers),
        ("/runs/demo", None, lookers),
        ("/pools", None, lookers),
        ("/runs/demo/messages/other", Some("40"), "send admin"),
        ("/gates/demo:1/response", Some(APPROVE), "answer admin"),
        ("/runs/demo/cancel", Some("{}"), "admin"),
        ("/runs/demo/rerun", Some("{}"), "admin"),
    ] {
        for stranger in ["", &revoked, &altered] {
            served.api(stranger, path, body).is(401);
        }
        served.ask(&format!("/api{path}"), &["-b", &served.cookie(&roles[3].1)]).is(401);
        for (role, token) in &roles {
            let answer = served.api(token, path, body).is(if allowed.contains(role) { 200 } else { 403 });
            assert!(!answer.body.contains("hunter2"), "{path}");
        }
    }
    harness.recoup("history demo").says("approve, checked as answer");
    for page in ["/", "/gates/demo.2:3", "/runs", "/runs/demo", "/runs/demo/logs", "/pools"] {
        served.ask(page, &[]).is(401).says("Sign in");
        served.ask(page, &["-b", &served.cookie(&revoked)]).is(401);
        served.ask(page, &["-b", &served.cookie(&roles[1].1)]).is(403);
    }
    served.ask("/healthz", &[]).is(200);
    served.ask("/api/openapi.json", &[]).is(401);
    harness.recoup("token list").exits(0).says("answer");
    harness.recoup("token add view").exits(2).says("has a token already");
}

#[test]
fn a_form_is_taken_only_from_its_own_session_site_and_role() {
    let harness = Harness::with(ASKS);
    harness.recoup(RUN).exits(3);
    let served = Served::start(&harness, "");
    let [ana, ben, viewer] = [("ana", "answer"), ("ben", "answer"), ("cy", "view")]
        .map(|(name, role)| served.cookie(&token(&harness, name, role)));
    let look = |cookie: &str| served.ask("/gates/demo:1", &["-b", cookie]).is(200);
    let post = |cookie: &str, form: &str, header: &str| {
        served.ask("/gates/demo:1", &["-b", cookie, "-d", form, "-H", header])
    };
    let own = format!("Origin: {}", served.origin);
    let [anas, bens] = [&ana, &ben].map(|cookie| look(cookie).form("response=approve"));
    post(&ana, &anas, "Origin: https://other.example").is(403);
    post(&ana, &anas, "Host: other.example").is(421);
    post(&ana, &bens, &own).is(403);
    post(&viewer, &look(&viewer).says("cannot answer").form("response=approve"), &own).is(403);
    served.ask("/runs/demo", &["-b", &ana, "-d", &look(&ana).form("action=cancel&sure=yes")]).is(403);
    post(&ana, &anas.replace("demo:1=", "demo:1=0"), &own).is(409).says("not the gate that your page showed");
    harness.write("large", "x".repeat(2 << 20));
    post(&ana, "@large", &own).is(413);
    assert_eq!(harness.status()["gates"].as_array().unwrap().len(), 2);

    let mut outcomes = std::thread::scope(|scope| {
        [(&ana, &anas), (&ben, &bens)]
            .map(|(who, form)| scope.spawn(|| post(who, form, &own)))
            .map(|it| it.join().unwrap())
    });
    outcomes.sort_by_key(|answer| answer.status);
    let [winner, loser] = outcomes;
    winner.is(303);
    loser.is(409).says("given already").says("approve, checked as");
}

#[test]
fn text_stays_text_and_secrets_stay_out_of_pages_and_of_the_ledger() {
    let harness = Harness::with(ASKS);
    let served = Served::start(&harness, "--watch");
    let secret = token(&harness, "ana", "admin");
    harness.recoup(RUN).exits(3);
    let (gate, cookie) = (harness.recoup("inbox --json").json()[1]["id"].clone(), served.cookie(&secret));
    for page in [format!("/gates/{}", gate.as_str().unwrap()), "/runs/demo/logs".into()] {
        let answer = served.ask(&page, &["-b", &cookie]).is(200).says("&lt;script&gt;alert(1)");
        assert!(!answer.body.contains("hunter2") && !answer.body.contains("recoup_"), "{page}");
        assert!(answer.head.contains("content-security-policy: default-src 'none'"), "{}", answer.head);
    }
    let careless = json!({ "response": "approve", "note": format!("my token is {secret}") }).to_string();
    served.api(&secret, "/gates/demo:1/response", Some(&careless)).is(200);
    assert!(!harness.recoup("export demo").stdout.contains(&secret));
    Said::by(harness.program("grep").args(["-r", &secret[7..], "."])).exits(1);
}

#[test]
fn a_link_opens_one_gate_and_nothing_else() {
    let harness = Harness::with(ASKS);
    let served = with_links(&harness);
    let ((gate, link), (other, others)) = (notified(&harness, "one"), notified(&harness, "two"));
    let before = harness.recoup("export demo").stdout;
    let page = served.ask(&format!("{link}?alike=true"), &[]).is(200).says("One?");
    assert!(!page.head.contains("set-cookie") && !page.content().contains("href=\"/"), "{}", page.content());
    assert_eq!(harness.recoup("export demo").stdout, before);
    assert_eq!(harness.recoup("inbox --json").json()[0]["url"], json!(null));

    let secret = link.rsplit('/').next().unwrap();
    served.api(secret, "/gates", None).is(401);
    served.ask("/", &["-b", &served.cookie(secret)]).is(401);
    served.ask(&format!("/sign-in/{secret}"), &[]).is(401);
    served.ask(&format!("{link}0"), &[]).is(410);
    served.ask(&link.replace("/demo/", "/other/"), &[]).is(410);
    let others_form = served.ask(&others, &[]).form("");
    let others_gate = others_form.split('&').nth(1).unwrap();
    let own = page.form("response=approve");
    for form in [
        own.replace("gates=", &format!("{others_gate}+")),
        own.replace("&response", &format!("+{}&response", &others_gate[6..])),
    ] {
        served.ask(&link, &["-d", &form]).is(409);
    }

    served.ask(&link, &["-d", &own]).is(303);
    served.ask(&link, &[]).is(200).says("approve, through the link in its notification");
    harness.recoup("history demo").says(&format!("{gate}  approve, through the link"));
    harness.recoup(&format!("token revoke {other}")).exits(0);
    served.ask(&others, &["-d", &format!("{others_form}response=approve")]).is(410);
    assert_eq!(harness.gate()["id"], other);
    harness.recoup("fsck").exits(0);
}

#[test]
fn a_link_is_of_no_use_in_a_successor_or_a_restored_ledger_and_no_error_records_it() {
    let harness = Harness::with(ASKS);
    let served = with_links(&harness);
    let ((_, link), ana) = (notified(&harness, "one"), token(&harness, "ana", "admin"));
    harness.recoup("backup saved").exits(0);
    harness.recoup("copy saved restored").exits(0);
    let restored = Served::start(&harness, "--ledger restored");
    restored.ask(&link, &[]).is(410);
    restored.api(&ana, "/runs", None).is(401);

    harness.recoup("cancel demo").exits(0);
    served.ask(&link, &[]).is(200).says("Nobody answered it");
    drop(Served::start(&harness, "--url https://ops.example"));
    harness.write("fails", "");
    let failing = crate::harness::Running::start(&mut harness.command("rerun demo"));
    failing.until_it_says("notification failed");
    served.ask(&link.replace("/demo/", "/demo.2/"), &[]).is(410);
    let history = harness.recoup("export demo.2").stdout;
    assert!(history.contains("/link/demo.2/") && !history.contains("/recoup_"), "{history}");
}

#[test]
fn a_link_expires() {
    let mut harness = Harness::with(ASKS);
    // A ledger in PostgreSQL goes by the server's clock.
    harness.1 = None;
    drop(with_links(&harness));
    let link = notified(&harness, "one").1;
    for (later, status) in [("+167h", 200), ("+169h", 410)] {
        let Some(mut command) = crate::clocks::later(&harness, later, "serve --listen 127.0.0.1:0") else {
            return;
        };
        Served::by(&harness, &mut command).ask(&link, &[]).is(status);
    }
}

#[test]
fn plain_http_stays_on_loopback() {
    let harness = Harness::new();
    harness.recoup("serve --listen 0.0.0.0:0").exits(2).says("--behind-tls");
    harness.recoup("serve --listen 0.0.0.0:0 --url https://ops.example").exits(2).says("--behind-tls");
    harness.recoup("serve --url http://ops.example").exits(2).says("https://");
}

#[test]
fn a_webhook_sends_a_message_once_and_the_api_gives_the_commands_json() {
    let harness =
        Harness::with("step = [{ name = 'paid', receive = 'payment' }, { name = 'ok', approval = 'Ship?' }]");
    harness.run().exits(3);
    let served = Served::start(&harness, "--watch");
    let ana = token(&harness, "ana", "admin");
    for result in ["sent", "repeated"] {
        let sent = served.api(&ana, "/runs/demo/messages/payment?key=7", Some(r#"{"amount": 19.90}"#));
        assert_eq!(sent.is(200).json()["result"], result);
    }
    crate::harness::wait_until("the run rests at its gate", || harness.status()["undriven"] == "waiting");
    crate::harness::wait_until("the server hears of it", || {
        served.api(&ana, "/gates", None).json()[0].is_object()
    });
    assert_eq!(served.api(&ana, "/gates/demo:1", None).says("19.90").json(), harness.gate());
    assert_eq!(served.api(&ana, "/runs?status=parked", None).json(), harness.recoup("list --json").json());
    served.api(&ana, "/gates/demo:1/response", Some(r#"{"response": "retry"}"#)).is(409).says("not offered");
    served.api(&ana, "/runs?limit=101", None).is(400).says("from 1 to 100");
}

#[test]
fn only_an_admin_gets_artifacts_which_may_hold_secrets_that_the_server_cannot_know() {
    let harness =
        Harness::with("env = ['BANK_TOKEN']\nstep = [{ name = 'work', run = 'echo used $BANK_TOKEN' }]");
    Said::by(harness.command("run flow.toml --id demo").env("BANK_TOKEN", "hunter2hunter2")).exits(0);
    let served = Served::start(&harness, "");
    for role in ["view", "answer", "admin"] {
        let run = served.api(&token(&harness, role, role), "/runs/demo", None).is(200).json();
        assert_eq!(run["steps"][0]["artifact"].is_null(), role != "admin");
    }
}

#[test]
fn a_rejection_is_confirmed_only_for_the_work_that_its_page_listed() {
    let harness = Harness::with(
        "step = [
            { name = 'pay', run = 'true', irreversible = true },
            { name = 'ask', approval = 'Ship?' },
            { name = 'ship', run = 'true', compensate = 'touch undone' },
            { name = 'other', approval = 'Go on?', needs = [] },
        ]",
    );
    harness.run().exits(3);
    let inbox = harness.recoup("inbox --json").json();
    let gate = |step: &str| {
        inbox.as_array().unwrap().iter().find(|gate| gate["step"] == step).unwrap()["id"].as_str().unwrap()
    };
    let served = Served::start(&harness, "");
    let (ana, page) = (served.cookie(&token(&harness, "ana", "answer")), format!("/gates/{}", gate("other")));
    let post = |form: &str| served.ask(&page, &["-b", &ana, "-d", form]);
    let confirmed = |asked: &super::Answer| {
        let sure = asked.body.split(r#"name="sure" value=""#).nth(1).unwrap().split('"').next().unwrap();
        post(&asked.form(&format!("response=reject&sure={sure}")))
    };
    let first = post(&served.ask(&page, &["-b", &ana]).form("response=reject"));
    let first = first.says("no work to undo").says("The work of 1 step cannot be undone");
    harness.recoup(&format!("respond {} approve --resume", gate("ask"))).exits(3);
    let second = confirmed(&first).is(200).says("has gone on since").says("This undoes 1 step");
    assert_eq!(harness.status()["status"], "parked");
    confirmed(&second).is(303);
    assert_eq!(harness.status()["status"], "compensating");
}

#[test]
fn a_link_says_that_it_leaves_the_gates_which_failed_alike() {
    let harness = Harness::with(
        "tier = [{ notify = 'cat >> told' }]
        step = [{ name = 'list', run = 'seq 3' }, { name = 'each', foreach = 'list', run = 'echo down >&2; false', attempts = 1 }]",
    );
    let served = with_links(&harness);
    let told: serde_json::Value = serde_json::from_str(&harness.lines("told")[0]).unwrap();
    let link = told["url"].as_str().unwrap().strip_prefix("https://ops.example").unwrap();
    served.ask(link, &[]).is(200).says("does not answer 2 other gates");
}

#[test]
fn signing_in_leads_to_the_page_that_was_asked_for_and_to_no_other_site() {
    let harness = Harness::new();
    let served = Served::demo(&harness);
    let form = "action=\"/sign-in?/gates/demo.2:3\"";
    served.ask("/gates/demo.2:3", &[]).is(401).says(form);
    served.ask("/sign-in?/gates/demo.2:3", &["-d", "token=mistyped"]).is(401).says(form);
    let known = format!("token={}", token(&harness, "ana", "view"));
    for (asked, led) in
        [("/gates/demo.2:3", "/gates/demo.2:3"), ("//example.com", "/"), ("https://example.com", "/")]
    {
        let signed_in = served.ask(&format!("/sign-in?{asked}"), &["-d", &known]).is(303);
        assert!(signed_in.head.contains(&format!("location: {led}\r\n")), "{}", signed_in.head);
    }
}

#[test]
fn a_request_that_never_arrives_whole_is_given_up() {
    use std::io::{Read, Write};
    let harness = Harness::new();
    let served = Served::start(&harness, "");
    let address = served.origin.trim_start_matches("http://");
    let head = format!("POST /sign-in HTTP/1.1\r\nHost: {address}\r\nContent-Length: 9\r\n");
    let lines = [head.clone(), format!("{head}\r\ntok")].map(|start| {
        let mut line = std::net::TcpStream::connect(address).unwrap();
        line.set_read_timeout(Some(std::time::Duration::from_secs(90))).unwrap();
        line.write_all(start.as_bytes()).unwrap();
        line
    });
    let [without_head, without_body] = lines.map(|mut line| {
        let mut answer = String::new();
        line.read_to_string(&mut answer).unwrap();
        answer
    });
    assert_eq!(without_head, "");
    assert!(without_body.starts_with("HTTP/1.1 408"), "{without_body:.40}");
}

#[test]
fn the_pools_page_counts_each_charge_once() {
    let harness = Harness::new();
    let flow = r#"
        pool.tokens.cost = 100
        [[step]]
        name = 'a'
        pools = ['tokens']
        run = '''echo '{"cost": 3}' > "$RECOUP_RESULT"'''
    "#;
    harness.write("flow.toml", flow);
    harness.recoup("run flow.toml --id before").exits(0);
    let served = Served::start(&harness, "");
    let cookie = served.cookie(&token(&harness, "ana", "view"));
    for _ in 0..2 {
        served.ask("/pools", &["-b", &cookie]).is(200).says("<th scope=\"row\">3.00</th>");
    }
    harness.recoup("run flow.toml --id after").exits(0);
    served.ask("/pools", &["-b", &cookie]).is(200).says("6.00 of 100.00");
    let page = served.ask("/pools", &["-b", &cookie]).is(200);
    // Midnight may have come between the two runs.
    let days = page.body.split("<meter value=\"").skip(1);
    assert_eq!(days.map(|day| day.split('"').next().unwrap().parse::<f64>().unwrap()).sum::<f64>(), 6.0);
}
