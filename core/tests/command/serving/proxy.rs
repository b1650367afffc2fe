//! The guide to answering from a phone, with its own files and a real nginx.

use super::{Served, curl};
use crate::harness::{Harness, Running, Said, wait_until};
use rustix::process::Signal;
use std::net::{TcpListener, TcpStream};

const GUIDE: &str = include_str!("../../../../docs/guides/phone.md");
const NGINX: &str = "/usr/sbin/nginx";

/// The guide's block that begins with this file's name.
fn file(name: &str) -> &'static str {
    GUIDE.split(&format!("# {name}\n")).nth(1).unwrap().split("```").next().unwrap()
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// nginx takes its workers with it only if it is asked to stop.
struct Proxy(Option<Running>);

impl Drop for Proxy {
    fn drop(&mut self) {
        if let Some(nginx) = self.0.take() {
            nginx.signal(Signal::TERM);
            nginx.finish();
        }
    }
}

#[test]
fn an_approval_is_answered_through_a_chat_messages_link() {
    if !std::path::Path::new(NGINX).exists() {
        return assert!(std::env::var_os("RECOUP_NO_SKIPS").is_none(), "nginx is not installed");
    }
    let harness = Harness::with(file("pay.toml"));
    let (port, inner, root) = (free_port(), free_port(), harness.root().display().to_string());
    let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout privkey.pem -out fullchain.pem \
        -subj /CN=recoup.example.com -addext subjectAltName=DNS:recoup.example.com";
    Said::by(harness.program("openssl").args(certificate.split_whitespace())).exits(0);
    let site = file("recoup.conf")
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace(":7377", &format!(":{inner}"))
        .replace("/etc/letsencrypt/live/recoup.example.com", &root);
    // The chat service takes a message, and keeps it in a file.
    let chat = free_port();
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path {root}/{it};"))
        .concat();
    harness.write(
        "nginx.conf",
        format!(
            "daemon off; master_process off; pid {root}/pid; events {{}} http {{ {temporary} access_log {root}/log; {site}
            log_format body escape=none $request_body;
            server {{ listen 127.0.0.1:{chat}; location = /ok {{ return 204; }}
                location / {{ access_log {root}/chat body; proxy_pass http://127.0.0.1:{chat}/ok; }} }} }}"
        ),
    );
    let _proxy = Proxy(Some(Running::start(harness.program(NGINX).args([
        "-e",
        "stderr",
        "-c",
        &format!("{root}/nginx.conf"),
    ]))));
    wait_until("nginx listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    let serve = format!("serve --watch --listen 127.0.0.1:{inner} --url https://recoup.example.com:{port}");
    let webhook = format!("http://127.0.0.1:{chat}/");
    let _served = Served::by(&harness, harness.command(&serve).env("WEBHOOK_URL", &webhook));
    Said::by(harness.command("run flow.toml --id demo").env("WEBHOOK_URL", &webhook)).exits(3);

    wait_until("the chat has its message", || harness.read("chat").contains("Answer it at"));
    let link = harness.json("chat")["text"].as_str().unwrap().rsplit(' ').next().unwrap().to_owned();
    let through = format!("recoup.example.com:{port}:127.0.0.1");
    let phone = ["--resolve", &through, "--cacert", "fullchain.pem"];
    let form = curl(&harness, &link, &phone).is(200).says("Pay this invoice?").form("response=approve");
    let origin = format!("Origin: https://recoup.example.com:{port}");
    curl(&harness, &link, &[&phone[..], &["-H", &origin, "-d", &form]].concat()).is(303);
    wait_until("the run completes", || harness.status()["status"] == "completed");
    assert_eq!(harness.lines("bank.txt"), ["paid Acme, 1,200.00"]);
    assert!(!harness.read("log").contains("recoup_"));
}
