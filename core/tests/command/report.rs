//! `report`, and its page in a real browser.

use crate::browser::Browser;
use crate::harness::{Said, wait_until};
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
    for place in [".lede", "samp", "pre", "#gates", ".lane title"] {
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
        [(".lane a.gate path", 29), ("[id='29'] a[href='#22']", 22), ("summary:has(+ [id='24'])", 24)]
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
