//! `report`, and its page in a real browser.

use crate::browser::Browser;
use crate::harness::{Harness, Said, wait_until};
use crate::postmortems::reader;
use serde_json::json;

const MARKUP: &str =
    r#""></title></svg></pre><img src=leak.png><script>document.title=1</script><i id=planted>&amp;"#;

#[test]
fn the_page_goes_to_a_file_or_to_standard_output_and_never_over_its_source() {
    let harness = reader();
    harness.recoup("report storm.jsonl -o storm.html").exits(0);
    assert_eq!(harness.recoup("report storm.jsonl").exits(0).stdout.trim_end(), harness.read("storm.html"));
    harness.recoup("report storm.jsonl -o ./storm.jsonl").exits(2).says("would replace");
    harness.recoup("report storm.jsonl -o no/storm.html").exits(2).says("cannot write");
    harness.write("altered.jsonl", harness.read("storm.jsonl").replace("ops", "eve"));
    harness.recoup("report altered.jsonl -o altered.html").exits(1).says("hash chain is broken");
    assert!(!harness.has("altered.html") && !harness.has(".recoup"));
}

#[test]
fn in_chromium_markup_stays_text_nothing_is_fetched_and_a_phone_fits_it() {
    let Some(mut browser) = Browser::start() else { return };
    let harness = reader();
    let long = "w".repeat(150);
    harness.write("words", format!("{}\n{MARKUP}", long.repeat(3)));
    harness.write(
        "flow.toml",
        format!("step = [{{ name = '{long}', run = 'cat words >&2; false', attempts = 1 }}]"),
    );
    harness.run().exits(3);
    Said::by(
        harness.command("respond demo:1 instruct --resume").args([MARKUP, "--by", MARKUP, "--note", &long]),
    )
    .exits(3);
    for (page, subject) in ["storm.jsonl", "exhaustion.jsonl", "demo"].into_iter().enumerate() {
        harness.recoup(&format!("report {subject} -o {page}.html")).exits(0);
        let file = harness.path(&format!("{page}.html"));
        browser.open(&file, 375);
        browser.ask("document.querySelectorAll('details').forEach(it => it.open = true)");
        let overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        assert_eq!(browser.ask(overflow), 0, "{subject}");
        assert_eq!(browser.ask("document.querySelectorAll('img, script, #planted').length"), 0, "{subject}");
        assert_eq!(
            browser.seen("Network.requestWillBeSent", "/request/url"),
            [format!("file://{}", file.display())]
        );
        assert_eq!(browser.seen("Log.entryAdded", "/entry/text"), [""; 0], "{subject}");
    }
    for place in [".lede", "samp", "#next pre", "#decisions pre", "#gates", ".lane title"] {
        let text = browser.ask(&format!("document.querySelector('{place}').textContent"));
        assert!(text.as_str().unwrap().contains(MARKUP), "{place}: {text}");
    }
    // Were markup ever to get through, the page's policy would still stop its request.
    browser.ask("document.body.insertAdjacentHTML('beforeend', '<img src=leak.png>')");
    wait_until("the image is refused", || browser.seen("Network.loadingFailed", "/blockedReason") == ["csp"]);
}

#[test]
fn in_chromium_without_javascript_links_open_decisions_in_light_and_dark() {
    let Some(mut browser) = Browser::start() else { return };
    let harness = reader();
    harness.recoup("report storm.jsonl -o storm.html").exits(0);
    browser.open(&harness.path("storm.html"), 1000);
    let opening = browser.ask("document.querySelector('header').innerText");
    for told in ["storm parked at repair because the breaker tripped", "40.00", "ops answered: instruct"] {
        assert!(opening.as_str().unwrap().contains(told), "{opening}");
    }
    let shows = |seq: u32| {
        format!(
            "{{ const it = document.getElementById({seq}), {{top}} = it.getBoundingClientRect();
                    it.checkVisibility() && top > 0 && top < innerHeight }}"
        )
    };
    for (link, seq) in
        [(".lane a.gate path", 29), ("[id='29'] + div a[href='#22']", 22), ("summary:has(+ [id='24'])", 24)]
    {
        assert_eq!(browser.ask(&shows(seq)), false);
        browser.click(link);
        wait_until(&format!("#{seq} shows"), || browser.ask(&shows(seq)) == true);
    }
    let brightness =
        "['backgroundColor', 'color'].map(it => getComputedStyle(document.body)[it].match(/\\d+/)[0] > 127)";
    for (scheme, paper_and_ink) in [("light", [true, false]), ("dark", [false, true])] {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
        assert_eq!(browser.ask(brightness), json!(paper_and_ink), "{scheme}");
    }
}

#[test]
fn a_final_failure_is_told_as_a_gap() {
    let harness =
        Harness::with("step = [{ name = 'rank', run = 'exit 127', optional = true, escalate = false }]");
    harness.run().exits(0);
    harness.recoup("report demo").exits(0).says("It went on without rank.");
}

/// A run with an approval, two items that fail alike, and a wait for a message.
fn waiting() -> Harness {
    let harness = Harness::with(
        r#"step = [
            { name = "list", run = "printf 'acme\\nglobex\\n'" },
            { name = "bill", foreach = "list", run = "echo no account >&2; exit 127", concurrency = 1 },
            { name = "ship", approval = "Ship it?", needs = ["list"] },
            { name = "paid", receive = "payment", needs = ["list"] },
        ]"#,
    );
    harness.run().exits(3);
    harness
}

#[test]
fn a_waiting_runs_page_has_the_commands_of_its_inbox_also_from_an_export() {
    let harness = waiting();
    harness.write("demo.jsonl", harness.recoup("export demo --labels").exits(0).stdout);
    let page = harness.recoup("report demo").exits(0).stdout;
    assert_eq!(harness.recoup("report demo.jsonl").exits(0).stdout, page);
    let section =
        |id: &str| page.split("<section id=").find(|it| it.starts_with(&format!("\"{id}\""))).unwrap();
    let inbox = harness.recoup("inbox").exits(0).stdout.replace('"', "&quot;");
    let commands: Vec<_> = inbox.lines().filter_map(|line| line.split_once(" # ")).collect();
    assert!(commands.len() >= 4, "{inbox}");
    for (command, meaning) in commands {
        let told = format!("<dt>{meaning}</dt><dd><code>{}</code>", command.trim());
        assert!(section("next").contains(&told), "{told}");
    }
    for told in
        ["Ship it?", "no account", "(globex)", "recoup send demo payment VALUE", "recoup resume demo<"]
    {
        assert!(section("next").contains(told), "{told}");
    }
    for told in ["(acme)", "(globex)", "deterministic: no account"] {
        assert!(section("failures").contains(told), "{told}");
    }
    harness.recoup("report demo --ledger .recoup").says("approve --ledger /").says("resume demo --ledger /");
    harness.recoup("cancel demo");
    let page = harness.recoup("report demo").exits(0).says("recoup rerun demo --dry-run").stdout;
    assert!(!page.contains("recoup respond"));
}

#[test]
fn in_chromium_on_a_phone_links_land_in_sight_and_keep_their_order_beside_hebrew() {
    let Some(mut browser) = Browser::start() else { return };
    let harness = Harness::with("step = [{ name = 'bill', run = 'cat words >&2; exit 127' }]");
    harness.write("words", format!("2026-12-31T06:35:15Z {}", "אין חשבון ".repeat(14)));
    harness.run().exits(3);
    harness.recoup("respond demo:1 fixed תוקן --by דני --resume").exits(3);
    harness.recoup("report demo -o demo.html").exits(0);
    browser.open(&harness.path("demo.html"), 320);
    let cut = "[...document.querySelectorAll('.what small')].map(it => it.scrollWidth > it.clientWidth)";
    assert_eq!(browser.ask(cut), json!([false, false]));
    // Room below, so that the browser can scroll as far as the link tells it to.
    browser.ask("document.body.style.paddingBottom = '100vh'");
    browser.click("#failures a.seq");
    let top = "Math.round(document.querySelector('.commit[open]:has(:target) > summary')?.getBoundingClientRect().top)";
    wait_until("the summary is in sight", || browser.ask(&format!("{top} >= 0 && {top} < 40")) == true);

    browser.open(&harness.path("demo.html"), 1000);
    let follows = "{ const link = document.querySelector('#gates td + td a'), before = new Range();
        before.setStart(link.parentNode, 0); before.setEndBefore(link);
        before.getBoundingClientRect().right <= link.getBoundingClientRect().left + 1 }";
    assert_eq!(browser.ask(follows), true);
}

#[test]
fn in_chromium_the_keyboard_reaches_a_section_and_comes_back() {
    let Some(mut browser) = Browser::start() else { return };
    let harness = reader();
    harness.recoup("report storm.jsonl -o storm.html").exits(0);
    browser.open(&harness.path("storm.html"), 1000);
    let same = "[...document.querySelectorAll('nav a')].map(it => it.hash).join() ==
        [...document.querySelectorAll('section')].map(it => '#' + it.id).join()";
    assert_eq!(browser.ask(same), true);
    for (tabs, target) in [(4, "#failures"), (1, "#sections")] {
        (0..tabs).for_each(|_| browser.press("Tab", 9));
        browser.press("Enter", 13);
        wait_until(target, || browser.ask("location.hash") == target);
    }
}
