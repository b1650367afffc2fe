//! A URL and an environment mean what they mean to `psql`.

use super::ASKS;
use crate::harness::{Harness, Said};
use recoup_testkit::postgres::{PASSWORD, Server, psql, sql};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

/// `variables` is words such as `PGHOST=db`.
fn under(harness: &Harness, variables: &str, words: &[&str]) -> Said {
    Said::by(harness.program("env").args(variables.split_whitespace()).args(words))
}

/// Asserts that both find the run `demo`, or with a `refusal` that neither connects.
#[track_caller]
pub fn agree(harness: &Harness, variables: &str, url: &str, refusal: Option<&str>) {
    let theirs = under(
        harness,
        variables,
        &[psql().to_str().unwrap(), "-XAtw", "-c", "select name from recoup_streams", url],
    );
    let ours = under(harness, variables, &["recoup", "list", "--ledger", url]);
    let told = format!("{variables} {url}\npsql: {}\nrecoup: {}", theirs.stderr, ours.stderr);
    assert_eq!([&theirs, &ours].map(|it| it.stdout.contains("demo")), [refusal.is_none(); 2], "{told}");
    assert!(ours.stderr.contains(refusal.unwrap_or_default()) && !ours.stderr.contains(PASSWORD), "{told}");
}

/// A harness that names no ledger, after it has parked the run `demo` in this one.
pub fn harness_with_a_run(url: &str) -> Harness {
    let harness = Harness::with(ASKS);
    harness.recoup(&format!("run flow.toml --id demo --ledger {url}")).exits(3);
    harness
}

fn write_private(harness: &Harness, name: &str, content: &str) {
    harness.write(name, content);
    std::fs::set_permissions(harness.path(name), PermissionsExt::from_mode(0o600)).unwrap();
}

#[test]
fn the_environment_and_the_service_file_fill_in_what_the_url_leaves_out() {
    let Some(server) = Server::start() else { return };
    let port = server.port;
    let sockets = server.folder.display().to_string();
    sql(&server.url(), "create schema mine");
    let schema = "options=-csearch_path%3Dmine";
    let harness = harness_with_a_run(&format!("{}?{schema}", server.url()));
    harness.write(
        ".pg_service.conf",
        format!("[other]\nport=1\n\n[ours]\n# ours\nhost=127.0.0.1\nport={port}\n"),
    );
    let who = format!("PGUSER=recoup PGPASSWORD={PASSWORD} PGDATABASE=postgres PGOPTIONS=-csearch_path=mine");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = silent.local_addr().unwrap();
    let cases = [
        (format!("PGHOST=127.0.0.1 PGPORT={port}"), String::new()),
        (format!("PGHOST={sockets} PGPORT={port} PGSSLMODE=require PGDATABASE=no"), "/postgres".into()),
        (format!("PGHOSTADDR=127.0.0.1 PGPORT={port}"), "/".into()),
        (format!("PGPORT={port}"), "localhost".into()),
        ("PGHOST=/nowhere PGPORT=1 PGUSER=no".into(), format!("recoup@127.0.0.1:{port}")),
        ("PGOPTIONS=-csearch_path=no".into(), format!("{}:{port}?{schema}", sockets.replace('/', "%2F"))),
        (String::new(), format!("/postgres?host={sockets}&port={port}&application_name=me@box")),
        ("PGPORT=1".into(), "?service=ours".into()),
        ("PGSERVICE=ours".into(), "?gssencmode=disable&client_encoding=UTF8&keepalives_count=3".into()),
        (String::new(), format!("{silent},127.0.0.1:{port}?connect_timeout=2&target_session_attrs=primary")),
    ];
    for (variables, rest) in cases {
        agree(&harness, &format!("{who} {variables}"), &format!("postgresql://{rest}"), None);
    }
    for (query, why) in [
        ("target_session_attrs=standby", "not a standby"),
        ("target_session_attrs=read-only", "not read-only"),
        ("target_session_attrs=best", "target_session_attrs must be"),
        ("service=none", "[none]"),
        ("port=1,2", "one for each host"),
        ("connect_timeout=soon", "connect_timeout"),
    ] {
        agree(&harness, &who, &format!("postgresql://127.0.0.1:{port}?{query}"), Some(why));
    }
}

#[test]
fn a_suggested_command_names_the_ledger_without_the_environment() {
    let Some(server) = Server::start() else { return };
    sql(&server.url(), "create schema mine");
    let harness = Harness::with(ASKS);
    let password = format!("PGPASSWORD={PASSWORD}");
    let variables = format!(
        "{password} PGHOST={} PGPORT={} PGUSER=recoup PGOPTIONS=-csearch_path=mine",
        server.folder.display(),
        server.port
    );
    let run = ["recoup", "run", "flow.toml", "--id", "demo", "--ledger", "postgresql:///postgres"];
    let said = under(&harness, &variables, &run).exits(3);
    let said = said.stderr + &said.stdout;
    let line = said.lines().find(|line| line.contains("recoup respond demo:1 approve")).expect(&said);
    under(&harness, &password, &["sh", "-c", &line[line.find("recoup respond").unwrap()..]]).exits(0);
    assert_eq!(under(&harness, &variables, &run).exits(0).stdout, "9000\n");
}

#[test]
fn the_password_file_is_read_for_each_host_and_its_password_is_masked() {
    let Some(server) = Server::start() else { return };
    let harness = harness_with_a_run(&server.url());
    let port = server.port;
    let url = format!("postgres://recoup@127.0.0.1:{port}/postgres");
    sql(&server.url(), r"alter user recoup password 'odd:pass\word'");
    let right = r"odd\:pass\\word";
    agree(&harness, "", &url, Some(".pgpass cannot be read"));
    harness.write(".pgpass", format!("*:*:*:*:{right}\n"));
    agree(&harness, "", &url, Some("chmod 600"));

    let lines =
        format!("# ours\n*:*:*:ann:no\nlocalhost:*:*:*:wrong\n127.0.0.1:{port}:postgres:recoup:{right}\n");
    write_private(&harness, ".pgpass", &lines);
    write_private(&harness, "other", "db:*:*:*:no\n");
    agree(&harness, "", &url, None);
    agree(&harness, "", &url.replace("127.0.0.1", "localhost"), Some("password authentication failed"));
    agree(&harness, "PGPASSWORD=wrong", &url, Some("password authentication failed"));
    agree(&harness, "PGPASSFILE=other", &url, Some("has no line for 127.0.0.1"));
    agree(&harness, "PGPASSFILE=other", &format!("{url}?passfile=.pgpass"), None);
    let second = url.replace('@', "@%2Fnowhere,");
    agree(&harness, "", &second, None);

    harness.write("found", r"it is odd:pass\word");
    harness.write("leak.toml", "step = [{ name = 'work', run = 'cat found >&2; exit 127' }]");
    harness.recoup(&format!("run leak.toml --ledger {second}")).exits(3).says("it is [secret]");
}
