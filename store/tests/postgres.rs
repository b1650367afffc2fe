//! What the store in PostgreSQL promises about schemas, standbys, poolers and plans.
#![cfg(feature = "postgres")]

use futures_lite::future::block_on;
use recoup_store::{Append, Blob, Change, Durability, Postgres, Store, Tail, Tip};
use recoup_testkit::postgres::{PASSWORD, Server, new_ledger, sql};
use std::time::{Duration, Instant};

fn commit(stream: &str, len: u64) -> Append {
    let tip = Tip { len, hash: [len as u8; 32], closed: false, label: vec![7] };
    let blobs = vec![Blob { key: vec![len as u8], bytes: vec![1] }];
    Append { stream: stream.into(), commit: vec![len as u8], tip, blobs, durability: Durability::Synced }
}

#[track_caller]
fn append(store: &Postgres, stream: &str, len: u64) {
    assert_eq!(block_on(store.append(commit(stream, len))), Ok(true));
}

fn streams(url: &str) -> usize {
    block_on(Postgres::open(url).unwrap().list(true)).unwrap().len()
}

#[track_caller]
fn refusal(url: &str) -> String {
    Postgres::open(url).err().expect("it is refused").to_string()
}

#[track_caller]
fn wait_until(mut holds: impl FnMut() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed() < Duration::from_secs(60), "gave up waiting");
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn both(first: &Server, second: &Server) -> String {
    format!("postgres://recoup:{PASSWORD}@127.0.0.1:{},127.0.0.1:{}/postgres", first.port, second.port)
}

/// Makes each call that the store has, on a new stream.
fn use_every_call(store: &Postgres, stream: &str) {
    append(store, stream, 1);
    append(store, stream, 2);
    let lease = block_on(store.lease()).unwrap();
    assert_eq!([&lease, "gone"].map(|lease| block_on(store.is_alive(lease))), [Ok(true), Ok(false)]);
    assert_eq!(block_on(store.read(stream, 1)).unwrap().unwrap().commits, [[2]]);
    block_on(store.attach(stream, Blob { key: vec![9], bytes: vec![9; 1 << 20] })).unwrap();
    assert_eq!(block_on(store.blobs(stream, vec![vec![1]])), Ok(vec![Some(vec![1])]));
    assert_eq!(block_on(store.blob_keys(stream)).unwrap(), [[1], [2], [9]]);
    block_on(store.save_snapshot(stream, vec![5])).unwrap();
    assert_eq!(block_on(store.snapshot(stream)), Ok(Some(vec![5])));
    assert!(block_on(store.list(false)).unwrap().iter().any(|(name, _)| name == stream));
    assert_eq!(block_on(store.replace(stream, 2, Tail::default())), Ok(true));
}

#[test]
fn the_tables_are_found_as_the_search_path_finds_them() {
    let Some(server) = Server::start() else { return };
    let url = server.url();
    let store = Postgres::open(&url).unwrap();
    append(&store, "a", 1);
    sql(&url, "create schema recoup");
    assert_eq!(streams(&url), 1);
    assert_eq!(sql(&url, "select count(*) from recoup_streams"), "1");

    // A handle keeps to its ledger when another comes before it on the path, also after a reconnection.
    assert_eq!(streams(&format!("{url}?options=-csearch_path%3Drecoup")), 0);
    append(&store, "a", 2);
    sql(&url, "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'recoup'");
    append(&store, "a", 3);

    sql(&url, r#"create schema "Odd""Name""#);
    append(&Postgres::open(&format!("{url}?options=-csearch_path%3D%22Odd%22%22Name%22")).unwrap(), "a", 1);
}

#[test]
fn a_handle_never_goes_on_in_another_ledger() {
    let Some(server) = Server::start() else { return };
    let url = server.url();
    let store = Postgres::open(&url).unwrap();
    sql(&url, "update recoup_ledger set id = 'another'");
    sql(
        &url,
        "select pg_terminate_backend(pid, 60000) from pg_stat_activity where application_name = 'recoup'",
    );
    assert!(block_on(store.append(commit("a", 1))).unwrap_err().to_string().contains("another ledger"));
}

#[test]
fn a_standby_is_read_only_as_a_last_resort_and_is_used_once_it_is_promoted() {
    let Some(primary) = Server::start() else { return };
    append(&Postgres::open(&primary.url()).unwrap(), "a", 1);
    let standby = primary.standby();

    let reader = Postgres::open(&standby.url()).unwrap();
    assert_eq!(block_on(reader.is_alive("gone")), Ok(false));
    assert!(block_on(reader.append(commit("b", 1))).unwrap_err().to_string().contains("read-only"));
    assert_eq!(block_on(reader.list(true)).unwrap().len(), 1);
    assert!(block_on(reader.lease()).unwrap_err().to_string().contains("read-only"));
    assert!(refusal(&format!("{}?target_session_attrs=primary", standby.url())).contains("standby"));

    let store = Postgres::open(&both(&standby, &primary)).unwrap();
    append(&store, "a", 2);
    wait_until(|| sql(&standby.url(), "select len from recoup_streams") == "2");
    primary.run("pg_ctl stop -D data -m immediate");
    let waiting = store.append(commit("a", 3));
    standby.run("pg_ctl promote -D data");
    assert_eq!(block_on(waiting), Ok(true));
}

#[test]
fn a_server_that_turns_read_only_in_mid_session_is_left_with_its_lease() {
    let Some(old) = Server::start() else { return };
    drop(Postgres::open(&old.url()).unwrap());
    let new = old.standby();
    let store = Postgres::open(&format!("{}?lease_seconds=60", both(&old, &new))).unwrap();
    let lease = block_on(store.lease()).unwrap();
    let expiry = || sql(&new.url(), "select expires from recoup_leases");
    wait_until(|| !expiry().is_empty());
    sql(&old.url(), "alter system set default_transaction_read_only = on");
    old.run("pg_ctl reload -D data");
    wait_until(|| sql(&old.url(), "show transaction_read_only") == "on");
    let waiting = store.append(commit("a", 1));
    new.run("pg_ctl promote -D data");
    assert_eq!(block_on(waiting), Ok(true));
    assert_eq!(sql(&new.url(), "select name from recoup_streams"), "a");
    let before = expiry();
    wait_until(|| expiry() != before);
    assert!(store.holds(&lease));
}

#[test]
fn a_handle_that_cannot_commit_loses_its_lease() {
    let Some(server) = Server::start() else { return };
    let url = server.url();
    sql(&url, &format!("create user ann password '{PASSWORD}'; grant create on schema public to ann"));
    let store = Postgres::open(&format!("{}?lease_seconds=9", url.replace("//recoup", "//ann"))).unwrap();
    let lease = block_on(store.lease()).unwrap();
    wait_until(|| sql(&url, "select count(*) from pg_stat_activity where usename = 'ann'") == "2");
    sql(&url, "alter user ann nologin");
    let first = "from pg_stat_activity where usename = 'ann' order by backend_start limit 1";
    sql(&url, &format!("select pg_terminate_backend((select pid {first}), 60000)"));
    assert!(block_on(store.append(commit("a", 1))).is_err());
    wait_until(|| !store.holds(&lease));
}

#[test]
fn a_pooled_session_is_left_as_it_was_found() {
    let Some(server) = Server::start() else { return };
    sql(&server.url(), "alter user recoup set synchronous_commit = off");
    let Some(pooler) = server.pooler("default_pool_size = 1") else { return };
    let url = pooler.url();
    let session = || {
        sql(
            &url,
            "select pg_backend_pid(), array(select name || '=' || setting from pg_settings where source <> 'default'),
                array(select pg_listening_channels()), array(select name from pg_prepared_statements),
                array(select objid from pg_locks where locktype = 'advisory')",
        )
    };
    let before = session();
    let store = Postgres::open(&url).unwrap();
    let (tell, heard) = std::sync::mpsc::channel();
    store.subscribe(Box::new(move |change| tell.send(change.clone()).is_ok()), false);
    let mut changes = std::iter::from_fn(|| heard.recv_timeout(Duration::from_secs(60)).ok());
    assert_eq!(changes.next(), Some(Change::Any));

    sql(&server.url(), "alter table recoup_commits add check (current_setting('synchronous_commit') = 'on')");
    let other = Postgres::open(&url).unwrap();
    append(&other, "a", 1);
    assert!(changes.by_ref().take(3).any(|change| change == Change::Stream("a".into(), 1)));
    let mut last = commit("a", 2);
    last.tip.closed = true;
    assert_eq!(block_on(other.append(last)), Ok(true));
    assert!(changes.take(3).any(|change| change == Change::Stream("a".into(), 2)));

    use_every_call(&store, "b");
    assert_eq!(block_on(store.seal(None, Some("moved".into()))), Ok(true));
    assert_eq!(block_on(store.check()), Ok(()));
    assert_eq!(session(), before);
}

#[test]
fn handles_race_through_a_pooler_with_many_calls_in_flight() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = server.pooler("default_pool_size = 3") else { return };
    let race = || {
        let store = Postgres::open(&pooler.url()).unwrap();
        let mut wins = 0;
        for len in 1..=30 {
            let won = store.append(commit("a", len));
            let reads: Vec<_> = (0..8).map(|_| store.read("a", 0)).collect();
            wins += u32::from(block_on(won).unwrap());
            assert!(reads.into_iter().all(|read| block_on(read).unwrap().unwrap().tip.len >= len));
        }
        wins
    };
    let wins = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(race)).map(|it| it.join().unwrap()));
    assert_eq!(wins.iter().sum::<u32>(), 30);
}

#[test]
fn a_pooler_in_session_mode_serves_too() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = server.pooler("pool_mode = session") else { return };
    use_every_call(&Postgres::open(&pooler.url()).unwrap(), "a");
}

#[test]
fn a_pooler_that_drops_the_schema_is_refused() {
    let Some(server) = Server::start() else { return };
    let query = new_ledger(&server.url()).replace(&server.url(), "");
    for (settings, why) in [("", "startup parameter"), ("ignore_startup_parameters = options", "ALTER ROLE")]
    {
        let Some(pooler) = server.pooler(settings) else { return };
        let said = refusal(&(pooler.url() + &query));
        assert!(said.contains(why), "{said}");
    }
    assert_eq!(sql(&server.url(), "select count(*) from pg_tables where tablename like 'recoup%'"), "0");
}

#[test]
fn plans_made_on_small_tables_use_indexes_on_large_ones() {
    let Some(server) = Server::start() else { return };
    let url = server.url();
    sql(&url, "alter user recoup set session_preload_libraries = auto_explain");
    sql(&url, "alter system set autovacuum = off");
    server.run("pg_ctl reload -D data");
    let Some(pooler) = server.pooler("") else { return };
    drop(Postgres::open(&url).unwrap());
    sql(&url, "analyze; alter user recoup set auto_explain.log_min_duration = 0");
    let stores = [Postgres::open(&url).unwrap(), Postgres::open(&pooler.url()).unwrap()];
    for round in 0..6 {
        use_every_call(&stores[0], &format!("small{round}"));
    }
    sql(
        &url,
        "set auto_explain.log_min_duration = -1;
        insert into recoup_streams select n, 1, '', true, '' from generate_series(1, 50000) as n;
        insert into recoup_commits select n, 1, '' from generate_series(1, 50000) as n;
        insert into recoup_blobs select n, '', '' from generate_series(1, 50000) as n;
        insert into recoup_snapshots select n, '' from generate_series(1, 50000) as n",
    );
    for (n, store) in stores.iter().enumerate() {
        server.run(": > log");
        use_every_call(store, &format!("large{n}"));
        let log = server.run("cat log");
        let lines: Vec<_> = log.lines().collect();
        let mut scanned = std::collections::BTreeSet::new();
        for pair in lines.windows(2).filter(|pair| pair[0].contains(" Scan ")) {
            for table in ["streams", "commits", "blobs", "snapshots"] {
                if pair[0].contains(&format!(" on recoup_{table} ")) {
                    // The index of live streams is the only one that may be read whole.
                    let narrow = pair[1].contains(" Cond: ") || pair[0].contains("recoup_streams_name_idx");
                    assert!(narrow, "{pair:?}");
                    scanned.insert(table);
                }
            }
        }
        assert_eq!(scanned.len(), 4, "{log}");
    }
}

#[test]
fn a_direct_connection_listens() {
    let Some(server) = Server::start() else { return };
    sql(&server.url(), "alter user recoup set log_statement = 'all'");
    let store = Postgres::open(&server.url()).unwrap();
    store.subscribe(Box::new(|_| true), false);
    wait_until(|| server.run("cat log").contains("statement: listen"));
}
