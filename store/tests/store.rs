//! What every store promises.

use futures_lite::future::block_on;
use recoup_store::{Append, Blob, Change, Durability, Error, Folder, Memory, Store, Tail, Tip};
use std::time::Duration;

fn commit(stream: &str, len: u64) -> Append {
    let tip = Tip { len, hash: [len as u8; 32], closed: false, label: vec![7] };
    let commit = format!("{stream} {len}").into_bytes();
    Append { stream: stream.into(), commit, tip, blobs: Vec::new(), durability: Durability::Synced }
}

fn append(store: &dyn Store, append: Append) -> bool {
    block_on(store.append(append)).unwrap()
}

fn each_store(check: impl Fn(&dyn Store)) {
    let folder = tempfile::tempdir().unwrap();
    check(&Folder::open(folder.path()).unwrap());
    check(&Memory::default());
    #[cfg(feature = "postgres")]
    if let Some(url) = recoup_testkit::postgres::ledger_on_shared_server() {
        check(&recoup_store::Postgres::open(&url).unwrap());
    }
}

/// Gives the check a way to open more handles on one store.
fn each_shared_store(check: impl Fn(&(dyn Fn() -> Box<dyn Store> + Sync))) {
    let folder = tempfile::tempdir().unwrap();
    check(&|| Box::new(Folder::open(folder.path()).unwrap()));
    #[cfg(feature = "postgres")]
    if let Some(url) = recoup_testkit::postgres::ledger_on_shared_server() {
        check(&|| Box::new(recoup_store::Postgres::open(&url).unwrap()));
    }
}

#[test]
fn an_append_needs_the_expected_position() {
    each_store(|store| {
        assert!(!append(store, commit("a", 2)));
        assert!(append(store, commit("a", 1)));
        assert!(!append(store, commit("a", 1)));
        assert!(append(store, Append { durability: Durability::Written, ..commit("a", 2) }));
        assert!(append(store, commit("ab", 1)));
        let tail = block_on(store.read("a", 1)).unwrap().unwrap();
        assert_eq!((tail.commits, tail.tip), (vec![b"a 2".to_vec()], commit("a", 2).tip));
        assert_eq!(block_on(store.read("b", 0)), Ok(None));
    });
}

#[test]
fn closed_streams_are_listed_only_on_request() {
    each_store(|store| {
        let mut last = commit("a", 2);
        last.tip.closed = true;
        assert!(append(store, commit("a", 1)) && append(store, commit("b", 1)) && append(store, last));
        let names =
            |all| block_on(store.list(all)).unwrap().into_iter().map(|(name, _)| name).collect::<Vec<_>>();
        assert_eq!((names(false), names(true).len()), (vec!["b".to_owned()], 2));
    });
}

#[test]
fn streams_are_listed_in_pages() {
    each_store(|store| {
        for name in ["b", "C", "a", "d", "e"] {
            let mut first = commit(name, 1);
            first.tip.closed = name >= "d";
            assert!(append(store, first));
        }
        let page = |after, closed| {
            let streams = block_on(store.list_after(after, closed, 2)).unwrap();
            streams.into_iter().map(|(name, _)| name).collect::<String>()
        };
        assert_eq!([page("", false), page("a", false), page("b", false)], ["Ca", "b", ""]);
        assert_eq!([page("", true), page("d", true)], ["de", "e"]);
    });
}

#[test]
fn blobs_of_any_size_come_back() {
    each_store(|store| {
        let blob = |key: u8, size| Blob { key: vec![key], bytes: vec![key; size] };
        assert!(append(store, Append { blobs: vec![blob(1, 0), blob(2, 1 << 20)], ..commit("a", 1) }));
        block_on(store.attach("a", blob(3, 9))).unwrap();
        let found = block_on(store.blobs("a", (1..=4).map(|key| vec![key]).collect())).unwrap();
        assert_eq!(found, [Some(vec![]), Some(vec![2; 1 << 20]), Some(vec![3; 9]), None]);
        assert_eq!(
            block_on(store.blobs_up_to("a", vec![vec![2], vec![3]], 9)).unwrap(),
            [None, Some(vec![3; 9])]
        );
    });
}

#[test]
fn a_listener_hears_of_a_change() {
    let hears = |listening: &dyn Store, writing: &dyn Store| {
        let (tell, heard) = std::sync::mpsc::channel();
        listening.subscribe(
            Box::new(move |change| tell.send(change.clone()).is_ok()),
            std::ptr::addr_eq(listening, writing),
        );
        assert!(append(writing, commit("a", 1)));
        // A store that has only just begun to listen says that anything may have changed.
        let mut changes = std::iter::from_fn(|| heard.recv_timeout(Duration::from_secs(30)).ok());
        assert!(changes.next().is_some() && append(writing, commit("b", 1)));
        assert!(changes.take(3).any(|change| change == Change::Stream("b".into(), 1)));
    };
    each_store(|store| hears(store, store));
    each_shared_store(|open| hears(&*open(), &*open()));
}

#[test]
fn a_lease_lives_as_long_as_its_handle() {
    each_shared_store(|open| {
        let first = open();
        let second = open();
        let lease = block_on(first.lease()).unwrap();
        assert_eq!((block_on(second.is_alive(&lease)), first.holds(&lease)), (Ok(true), true));
        drop(first);
        assert_eq!(block_on(second.is_alive(&lease)), Ok(false));
    });
}

#[test]
fn racing_handles_each_win_a_position_once() {
    each_shared_store(|open| {
        let race = || {
            let store = open();
            let both = |len| [store.append(commit("a", len)), store.append(commit("b", len))];
            (1..=50).flat_map(|len| both(len).map(block_on)).filter(|won| *won.as_ref().unwrap()).count()
        };
        let wins: usize =
            std::thread::scope(|s| [(); 4].map(|()| s.spawn(race)).map(|t| t.join().unwrap()).iter().sum());
        assert_eq!((wins, block_on(open().read("a", 0)).unwrap().unwrap().commits.len()), (100, 50));
    });
}

#[test]
fn calls_take_effect_in_the_order_made() {
    each_store(|store| {
        let appends: Vec<_> = (1..=20).map(|len| store.append(commit("a", len))).collect();
        let saved = store.save_snapshot("a", vec![5]);
        let read = store.read("a", 0);
        let snapshot = store.snapshot("a");
        assert!(appends.into_iter().all(|append| block_on(append) == Ok(true)));
        assert_eq!(
            (block_on(saved), block_on(read).unwrap().unwrap().tip.len, block_on(snapshot)),
            (Ok(()), 20, Ok(Some(vec![5])))
        );
        block_on(store.save_snapshot("a", Vec::new())).unwrap();
        assert_eq!(block_on(store.snapshot("a")), Ok(None));
    });
}

#[test]
fn a_replaced_stream_loses_its_blobs_and_an_emptied_one_takes_no_append() {
    each_store(|store| {
        let blobs =
            vec![Blob { key: vec![1], bytes: vec![1] }, Blob { key: vec![2], bytes: vec![2; 1 << 20] }];
        assert!(append(store, Append { blobs, ..commit("a", 1) }) && append(store, commit("ab", 1)));
        assert_eq!(block_on(store.blob_keys("a")).unwrap(), [[1], [2]]);
        let other = Tail { commits: vec![vec![8], vec![9]], tip: commit("a", 2).tip };
        assert_eq!(
            [0, 1].map(|expected| block_on(store.replace("a", expected, other.clone()))),
            [Ok(false), Ok(true)]
        );
        assert_eq!(
            (block_on(store.read("a", 0)), block_on(store.blob_keys("a"))),
            (Ok(Some(other)), Ok(vec![]))
        );
        assert_eq!(block_on(store.replace("a", 2, Tail::default())), Ok(true));
        assert!(
            !append(store, commit("a", 1))
                && !append(store, commit("a", 3))
                && append(store, commit("ab", 2))
        );
        assert_eq!(
            (block_on(store.read("a", 0)), block_on(store.check())),
            (Ok(Some(Tail::default())), Ok(()))
        );
    });
}

#[test]
fn a_seal_stops_appends_until_it_is_lifted() {
    each_store(|store| {
        let moved = || Some("moved".to_owned());
        assert_eq!([(); 2].map(|()| block_on(store.seal(None, moved()))), [Ok(true), Ok(false)]);
        assert_eq!(block_on(store.append(commit("a", 1))), Err(Error::Sealed("moved".into())));
        assert_eq!((block_on(store.sealed()), block_on(store.seal(moved(), None))), (Ok(moved()), Ok(true)));
        assert!(append(store, commit("a", 1)));
    });
}
