//! The pages in Chromium. `RECOUP_SCREENSHOTS` names a folder to save what it shows in.

use super::Served;
use crate::browser::Browser;
use crate::harness::{Harness, Said, wait_until};
use recoup::{Budget, Error, Halt, Ledger, Outcome};
use serde_json::json;

/// One who has a keyboard, and no mouse.
struct Person<'a> {
    browser: Browser,
    served: &'a Served<'a>,
    width: u32,
    look: String,
}

impl<'a> Person<'a> {
    fn signs_in(served: &'a Served<'a>, width: u32, scheme: &str) -> Option<Self> {
        let mut browser = Browser::start()?;
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        browser.call("Emulation.setEmulatedMedia", json!({ "features": features }));
        browser.call("Emulation.setScrollbarsHidden", json!({ "hidden": true }));
        browser.visit(&served.link, width);
        assert_eq!(browser.ask("location.pathname"), "/");
        Some(Self { browser, served, width, look: format!("{width}-{scheme}") })
    }

    fn visits(&mut self, path: &str) -> &mut Self {
        self.browser.visit(&format!("{}{path}", self.served.origin), self.width);
        self
    }

    /// Tabs on to the next control that has this text, or this name.
    #[track_caller]
    fn finds(&mut self, text: &str) -> &mut Self {
        let is_there = format!(
            "(it => it != document.body && (it.name == {0} || it.innerText.includes({0})))(document.activeElement)",
            json!(text)
        );
        let found = (0..60).any(|_| {
            self.browser.press("Tab", 9);
            self.browser.ask(&is_there) == true
        });
        assert!(found, "no {text:?} in {}", self.browser.ask("document.body.innerText"));
        self
    }

    #[track_caller]
    fn follows(&mut self, text: &str) -> &mut Self {
        self.finds(text).browser.until_another_page(|browser| browser.press("Enter", 13));
        self
    }

    #[track_caller]
    fn unfolds(&mut self, text: &str) -> &mut Self {
        self.finds(text).browser.press("Enter", 13);
        self
    }

    #[track_caller]
    fn types(&mut self, name: &str, text: &str) -> &mut Self {
        self.finds(name).browser.call("Input.insertText", json!({ "text": text }));
        self
    }

    /// Also checks that the page fits its window, and that its policy has blocked nothing of its own.
    #[track_caller]
    fn sees(&mut self, text: &str) -> &mut Self {
        let page = self.browser.ask("document.body.innerText");
        assert!(page.as_str().unwrap().contains(text), "no {text:?} in {page}");
        assert_eq!(self.browser.ask("document.documentElement.scrollWidth <= innerWidth"), true, "{page}");
        assert!(!self.browser.seen("Log.entryAdded", "/entry/source").contains(&"security".into()), "{page}");
        if let Ok(folder) = std::env::var("RECOUP_SCREENSHOTS") {
            let name: String = text.chars().filter(char::is_ascii_alphanumeric).take(24).collect();
            let shot = self.browser.call("Page.captureScreenshot", json!({ "captureBeyondViewport": true }));
            self.served.harness.write("shot", shot["data"].as_str().unwrap());
            let decode = format!("base64 -d shot > '{folder}/{}-{name}.png'", self.look);
            Said::by(self.served.harness.program("sh").args(["-c", &decode])).exits(0);
        }
        self
    }

    fn opens(&mut self, gate: &str) -> &mut Self {
        self.visits("/").follows(gate)
    }
}

fn until_it_is(harness: &Harness, run: &str, status: &str) {
    wait_until(&format!("{run} is {status}"), || {
        harness.recoup(&format!("status {run} --json")).json()["status"] == status
    });
}

#[test]
fn each_gate_of_the_demonstration_is_answered_by_keyboard_without_javascript() {
    for (width, scheme) in [(390, "light"), (390, "dark"), (1200, "light"), (1200, "dark")] {
        let harness = Harness::new();
        let served = Served::demo(&harness);
        let Some(mut person) = Person::signs_in(&served, width, scheme) else { return };
        person.sees("8 open gates").visits("/runs").sees("6 runs").visits("/runs/sync").sees("Answer fetch");
        person.follows("Logs").sees("Logs of sync").visits("/pools").sees("1.40 of 200.00");

        person.opens("Merge this fix").sees("Idempotency-Key");
        assert_eq!(
            person
                .browser
                .ask("['ins', 'del', 'th[scope=col]'].map(it => document.querySelectorAll(it).length)"),
            json!([2, 1, 3])
        );
        person.follows("Reject").sees("This undoes 1 step").follows("No, go back");
        person
            .unfolds("Send back")
            .types("text", "Add a test")
            .follows("Send back")
            .sees("instruct \"Add a test\", checked as ops");
        wait_until("it asks again", || harness.recoup("show release:2").code == Some(0));
        person.visits("/gates/release:2").follows("Approve");

        person
            .opens("How much")
            .sees("Ana Duarte")
            .types("data.amount", "41")
            .follows("Answer")
            .sees("at most 40");
        person.types("data.amount", "19.9").follows("Answer");
        person.opens("no tax rate").sees("2 other gates").types("data.rate", "0.19").follows("Provide");
        person
            .opens("the bank")
            .sees("may have taken effect")
            .unfolds("Run again")
            .types("text", "No such transfer");
        person.follows("Run again").sees("happen twice").follows("Run again");
        person.opens("502").sees("Bad Gateway").follows("Retry");
        person.opens("research").sees("The new cost limit").types("limit", "5").follows("Grant");

        for run in ["release", "refund", "billing", "payment", "sync", "research"] {
            until_it_is(&harness, run, "completed");
        }
        assert_eq!(
            harness.recoup("resume refund").json()["answer"],
            json!({ "amount": 19.9, "reason": "late", "apologise": true })
        );
        person.visits("/").sees("Nothing waits for you").follows("Sign out").sees("Sign in");
    }
}

#[test]
fn a_hosts_gates_are_answered_and_a_run_is_cancelled_and_run_again() {
    let mut harness =
        Harness::with("step = [{ name = 'big', run = 'seq 20000' }, { name = 'ok', approval = 'Fine?' }]");
    harness.1 = None;
    harness.run().exits(3);
    let ledger = Ledger::open(harness.path(".recoup")).unwrap();
    let drive = |amount: u32, is_broken: bool| {
        ledger.drive("host", Budget::default(), |run| {
            let quoted = run.step("quote").argument("amount", &amount).call(|_| Ok(amount))?;
            if is_broken { Err(Halt::Error(Error::Invalid("no template".into()))) } else { Ok(quoted) }
        })
    };
    let served = Served::start(&harness, "--watch");
    let Some(mut person) = Person::signs_in(&served, 390, "light") else { return };
    drive(5, true).unwrap_err();
    person.visits("/gates/host:1").sees("no template").follows("Retry");
    drive(6, false).unwrap();
    person.visits("/gates/host:2").sees("amount is now").follows("Confirm");
    assert_eq!(drive(6, false).unwrap(), Outcome::Completed(5));

    person.visits("/gates/demo:1").sees("1 of 40").follows("Next").sees("2 of 40");
    person.visits("/runs/demo").follows("Cancel").follows("Cancel it");
    person.follows("Run again").sees("Go on as demo.2?").follows("Run again").sees("It goes on as demo.2");
    until_it_is(&harness, "demo.2", "parked");
    person.visits("/gates/demo.2:2").unfolds("Decline").types("note", "Too long").follows("Decline");
    until_it_is(&harness, "demo.2", "completed");
}

#[test]
fn the_inbox_keeps_itself_up_to_date() {
    let harness = Harness::with("step = [{ name = 'ok', approval = 'Fine?' }]");
    let served = Served::start(&harness, "");
    let Some(mut person) = Person::signs_in(&served, 390, "light") else { return };
    person.browser.call("Emulation.setScriptExecutionDisabled", json!({ "value": false }));
    person.visits("/").sees("Nothing waits");
    harness.run().exits(3);
    wait_until("the gate is shown", || person.browser.ask("document.title") == "(1) Inbox · recoup");
    person.sees("Fine?");
}
