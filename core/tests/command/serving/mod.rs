//! `recoup serve`, on loopback.

mod access;
mod pages;
mod proxy;

use crate::harness::{Harness, Running, Said, wait_until};
use serde_json::Value;
use std::process::Command;

const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/demo/start.sh");

pub struct Served<'a> {
    harness: &'a Harness,
    _process: Running,
    /// The link that signs its starter in.
    link: String,
    origin: String,
}

impl<'a> Served<'a> {
    fn by(harness: &'a Harness, command: &mut Command) -> Self {
        let process = Running::start(command);
        wait_until("it prints its link", || process.printed().ends_with('\n'));
        let link = process.printed().trim().to_owned();
        let origin = link.split("/sign-in/").next().unwrap().to_owned();
        Self { harness, _process: process, link, origin }
    }

    fn start(harness: &'a Harness, words: &str) -> Self {
        Self::by(harness, &mut harness.command(&format!("serve --listen 127.0.0.1:0 {words}")))
    }

    fn demo(harness: &'a Harness) -> Self {
        let ledger = harness.1.clone().unwrap_or(harness.path(".recoup").display().to_string());
        Self::by(
            harness,
            harness.program("sh").args([DEMO, "--listen", "127.0.0.1:0"]).env("RECOUP_LEDGER", ledger),
        )
    }

    /// A request by curl, with these further arguments.
    fn ask(&self, path: &str, words: &[&str]) -> Answer {
        curl(self.harness, &format!("{}{path}", self.origin), words)
    }

    fn api(&self, token: &str, path: &str, body: Option<&str>) -> Answer {
        let token = format!("Authorization: Bearer {token}");
        let body =
            body.iter().flat_map(|body| ["-H", "Content-Type: application/json", "--data-binary", body]);
        self.ask(&format!("/api{path}"), &["-H", &token].into_iter().chain(body).collect::<Vec<_>>())
    }

    fn cookie(&self, token: &str) -> String {
        format!("recoup{}={token}", self.origin.rsplit(':').next().unwrap())
    }
}

fn curl(harness: &Harness, url: &str, words: &[&str]) -> Answer {
    let said =
        Said::by(harness.program("curl").args(["-sSig", "-H", "Expect:"]).args(words).arg(url)).exits(0);
    let (head, body) = said.stdout.split_once("\r\n\r\n").unwrap();
    Answer { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head: head.into(), body: body.into() }
}

fn token(harness: &Harness, name: &str, role: &str) -> String {
    harness.recoup(&format!("token add {name} --role {role}")).exits(0).stdout.trim().into()
}

struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Answer {
    #[track_caller]
    fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.content());
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.body.contains(text), "no {text:?} in {}", self.content());
        self
    }

    fn content(&self) -> &str {
        self.body.rsplit("</style>").next().unwrap()
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// What a form of this page posts, with these fields filled in.
    fn form(&self, filled: &str) -> String {
        let hidden =
            |name: &str| self.body.split(&format!("name=\"{name}\" value=\"")).nth(1)?.split('"').next();
        format!("key={}&gates={}&{filled}", hidden("key").unwrap(), hidden("gates").unwrap_or_default())
    }
}
