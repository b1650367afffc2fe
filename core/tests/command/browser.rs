//! Headless Chromium, driven by its DevTools protocol, with JavaScript off in its pages.

use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// Chromium reads commands from descriptor 3 and answers on 4.
const LAUNCH: &str = r#"exec "$0" "$@" 3<&0 4>&0 </dev/null"#;
const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync";

pub struct Browser {
    child: Child,
    line: BufReader<UnixStream>,
    session: Option<Value>,
    events: Vec<Value>,
    _profile: tempfile::TempDir,
}

impl Browser {
    /// `None` if there is no `chromium` on the path, unless `RECOUP_NO_SKIPS` insists on one.
    pub fn start() -> Option<Self> {
        let path = std::env::var_os("PATH").unwrap();
        let Some(program) =
            std::env::split_paths(&path).map(|it| it.join("chromium")).find(|it| it.is_file())
        else {
            assert!(std::env::var_os("RECOUP_NO_SKIPS").is_none(), "there is no chromium on the path");
            // Unlike `eprintln!`, this shows when the test passes.
            let test = std::thread::current();
            _ = writeln!(std::io::stderr(), "skipped {}: no chromium on the path", test.name().unwrap());
            return None;
        };
        let (ours, theirs) = UnixStream::pair().unwrap();
        let profile = tempfile::tempdir().unwrap();
        ours.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let child = Command::new("sh")
            .args(["-c", LAUNCH])
            .arg(program)
            .args(FLAGS.split_whitespace())
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut it =
            Self { child, line: BufReader::new(ours), session: None, events: Vec::new(), _profile: profile };
        let tab = it.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].take();
        it.session = Some(
            it.call("Target.attachToTarget", json!({ "targetId": tab, "flatten": true }))["sessionId"].take(),
        );
        ["Page", "Network", "Log"]
            .iter()
            .for_each(|domain| _ = it.call(&format!("{domain}.enable"), json!({})));
        it.call("Emulation.setScriptExecutionDisabled", json!({ "value": true }));
        Some(it)
    }

    fn send(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        let mut message = json!({ "id": 1, "method": method, "params": params });
        self.session.iter().for_each(|session| message["sessionId"] = session.clone());
        self.line.get_mut().write_all(format!("{message}\0").as_bytes())
    }

    fn receive(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut message = Vec::new();
            self.line.read_until(0, &mut message).expect("chromium answers");
            let message =
                serde_json::from_slice(message.strip_suffix(&[0]).expect("chromium lives")).unwrap();
            if wanted(&message) {
                return message;
            }
            self.events.push(message);
        }
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).unwrap();
        let mut reply = self.receive(|message| message["id"] == 1);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    /// Loads a file in a window this wide, and forgets earlier pages' events.
    pub fn open(&mut self, file: &Path, width: u32) {
        self.visit(&format!("file://{}", file.display()), width);
    }

    /// As [`open`](Self::open), for any address. It may lead on to another.
    pub fn visit(&mut self, url: &str, width: u32) {
        let window = json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", window);
        self.events.clear();
        self.until_another_page(|browser| _ = browser.call("Page.navigate", json!({ "url": url })));
    }

    pub fn until_another_page(&mut self, leave: impl FnOnce(&mut Self)) {
        self.ask("window.isOld = true");
        leave(self);
        // A page that is being left may be gone before it answers.
        crate::harness::wait_until("the page loads", || {
            let loaded = "document.readyState == 'complete' && !window.isOld";
            self.send("Runtime.evaluate", json!({ "expression": loaded })).unwrap();
            self.receive(|message| message["id"] == 1)["result"]["result"]["value"] == true
        });
    }

    /// The test's own script, which runs although the page's would not.
    pub fn ask(&mut self, script: &str) -> Value {
        let mut reply = self.call("Runtime.evaluate", json!({ "expression": script, "returnByValue": true }));
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].take()
    }

    /// Clicks the middle of an element with the mouse.
    pub fn click(&mut self, selector: &str) {
        let place = self.ask(&format!(
            "{{ const it = document.querySelector({}); it.scrollIntoView({{block: 'center'}});
                const box = it.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}",
            json!(selector)
        ));
        for kind in ["mousePressed", "mouseReleased"] {
            let event =
                json!({ "type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1 });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// Presses a key, given by its name and its code.
    pub fn press(&mut self, key: &str, code: u32) {
        let text = if key == "Enter" { "\r" } else { "" };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text }),
            );
        }
    }

    /// One field of each such event since the page was opened.
    pub fn seen(&mut self, method: &str, field: &str) -> Vec<String> {
        self.ask("'any reply comes after the events so far'");
        let events = self.events.iter().filter(|event| event["method"] == method);
        events.filter_map(|event| Some(event["params"].pointer(field)?.as_str()?.to_owned())).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session = None;
        // Asked to close, it takes its helper processes with it.
        if std::thread::panicking() || self.send("Browser.close", json!({})).is_err() {
            _ = self.child.kill();
        }
        _ = self.child.wait();
    }
}
