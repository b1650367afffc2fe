//! What a folder adds to a store's promises: a log that tells a tear from damage, sled behind it, and an index that
//! can be lost.

use futures_lite::future::block_on;
use recoup_store::{Append, Blob, Change, Durability, Error, Folder, Memory, Recovered, Store, Tail, Tip};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;
use tempfile::TempDir;

fn commit(stream: &str, len: u64) -> Append {
    let tip = Tip { len, hash: [len as u8; 32], closed: false, label: vec![7] };
    let commit = format!("commit {len} of {stream}").into_bytes();
    Append { stream: stream.into(), commit, tip, blobs: Vec::new(), durability: Durability::Synced }
}

fn append_all(folder: &Path, appends: impl IntoIterator<Item = Append>) {
    let store = Folder::open(folder).unwrap();
    assert!(appends.into_iter().all(|append| block_on(store.append(append)).unwrap()));
}

fn filled(commits: u64) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    append_all(folder.path(), (1..=commits).map(|len| commit("a", len)));
    folder
}

fn length(folder: &Path) -> Result<usize, Error> {
    Ok(block_on(Folder::open(folder)?.read("a", 0))?.map_or(0, |tail| tail.commits.len()))
}

fn compact(folder: &Path) {
    block_on(Folder::open(folder).unwrap().compact()).unwrap();
}

#[track_caller]
fn is_damaged(folder: &Path) {
    assert!(matches!(length(folder), Err(Error::Damaged(_))), "{:?}", length(folder));
    let appended = block_on(Folder::open(folder).unwrap().append(commit("b", 1)));
    assert!(matches!(appended, Err(Error::Damaged(_))), "{appended:?}");
}

/// Changes a byte of a commit in the first log.
fn alter(folder: &Path, len: u64) {
    let mut log = fs::read(folder.join("log/1")).unwrap();
    let text = commit("a", len).commit;
    let at = log.windows(text.len()).position(|window| window == text).unwrap();
    log[at] ^= 1;
    fs::write(folder.join("log/1"), log).unwrap();
}

/// Appends, and then puts the head back, as a power cut may.
fn append_past_the_head(folder: &Path, appends: impl IntoIterator<Item = Append>) {
    let head = fs::read(folder.join("head")).unwrap();
    append_all(folder, appends);
    fs::write(folder.join("head"), head).unwrap();
}

fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| size(&entry.unwrap().path())).sum(),
        Err(_) => fs::metadata(path).unwrap().len(),
    }
}

#[test]
fn a_torn_last_record_is_dropped_and_written_over() {
    let folder = filled(3);
    append_past_the_head(folder.path(), [commit("a", 4)]);
    alter(folder.path(), 4);
    assert_eq!(length(folder.path()), Ok(3));
    append_all(folder.path(), [Append { commit: vec![1], ..commit("a", 4) }, commit("a", 5)]);
    assert_eq!(length(folder.path()), Ok(5));
}

#[test]
fn a_whole_record_past_the_head_counts_and_is_announced_by_whoever_reads_it() {
    let folder = filled(3);
    append_past_the_head(folder.path(), [commit("a", 4)]);
    let listening = Folder::open(folder.path()).unwrap();
    let (tell, heard) = std::sync::mpsc::channel();
    listening.subscribe(Box::new(move |change| tell.send(change.clone()).is_ok()), false);
    assert_eq!(length(folder.path()), Ok(4));
    assert_eq!(heard.recv_timeout(Duration::from_secs(30)), Ok(Change::Any));
    alter(folder.path(), 4);
    is_damaged(folder.path());
}

#[test]
fn a_record_that_was_synced_is_never_taken_for_a_torn_one() {
    for altered in 1..=4 {
        let folder = filled(4);
        alter(folder.path(), altered);
        is_damaged(folder.path());
    }
}

#[test]
fn damage_before_the_last_record_is_seen_even_if_the_head_is_behind() {
    let folder = filled(1);
    append_past_the_head(folder.path(), (2..=4).map(|len| commit("a", len)));
    alter(folder.path(), 3);
    is_damaged(folder.path());
    assert_eq!(Recovered::of(folder.path()).unwrap().lost_writes, None);
}

#[test]
fn zeros_before_the_last_record_are_not_taken_for_the_end() {
    let folder = filled(1);
    let end = fs::read(folder.path().join("log/1")).unwrap().iter().rposition(|byte| *byte != 0).unwrap() + 1;
    append_past_the_head(folder.path(), (2..=4).map(|len| commit("a", len)));
    File::options()
        .write(true)
        .open(folder.path().join("log/1"))
        .unwrap()
        .write_all_at(&[0; 64], end as u64)
        .unwrap();
    is_damaged(folder.path());
}

#[test]
fn a_log_that_is_cut_or_missing_is_damage_and_so_is_a_missing_head() {
    for (file, kept) in [("log/1", Some(4000)), ("log/1", Some(0)), ("log/1", None), ("head", None)] {
        let folder = filled(100);
        let path = folder.path().join(file);
        match kept {
            Some(kept) => File::options().write(true).open(path).unwrap().set_len(kept).unwrap(),
            None => fs::remove_file(path).unwrap(),
        }
        is_damaged(folder.path());
    }
}

#[test]
fn a_folder_with_writes_is_never_made_anew() {
    for is_in_sled in [false, true] {
        let folder = filled(2);
        if is_in_sled {
            compact(folder.path());
        }
        ["format", "head"].iter().for_each(|file| fs::remove_file(folder.path().join(file)).unwrap());
        is_damaged(folder.path());
    }
}

#[test]
fn a_newer_format_and_a_foreign_folder_are_refused() {
    let folder = filled(1);
    fs::write(folder.path().join("format"), "recoup ledger 3\n").unwrap();
    assert_eq!(length(folder.path()), Err(Error::Newer(3)));

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    assert!(matches!(length(folder.path()), Err(Error::Foreign(_))));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_reader_waits_for_neither_a_writer_nor_sled() {
    let folder = filled(2);
    compact(folder.path());
    append_all(folder.path(), [commit("a", 3)]);
    let locks = ["recoup.lock", "sled.lock"].map(|lock| File::open(folder.path().join(lock)).unwrap());
    locks.iter().for_each(|lock| lock.lock().unwrap());
    assert_eq!(length(folder.path()), Ok(3));
    // Nor does a writer wait for sled.
    locks[0].unlock().unwrap();
    append_all(folder.path(), [commit("a", 4), commit("new", 1)]);
}

#[test]
fn a_writer_that_rests_leaves_its_commits_in_sled() {
    let folder = tempfile::tempdir().unwrap();
    append_all(folder.path(), (1..=200).map(|len| Append { commit: vec![9; 1000], ..commit("a", len) }));
    assert!(!folder.path().join("log/1").exists());
    assert!(fs::read(folder.path().join("log/2")).unwrap().iter().all(|byte| *byte == 0));
    fs::remove_dir_all(folder.path().join("index")).unwrap();
    assert_eq!(length(folder.path()), Ok(200));
}

#[test]
fn the_index_stands_in_for_a_sled_that_is_lost_and_only_both_lose_anything() {
    let folder = filled(5);
    compact(folder.path());
    append_all(folder.path(), [commit("a", 6)]);
    File::options().write(true).open(folder.path().join("sled/db")).unwrap().set_len(100).unwrap();
    let checked = block_on(Folder::open(folder.path()).unwrap().check());
    assert!(matches!(checked, Err(Error::Damaged(_))), "{checked:?}");
    let saved = Recovered::of(folder.path()).unwrap();
    assert_eq!((saved.lost_writes, length(saved.copy.path())), (Some(0), Ok(6)));

    fs::remove_dir_all(folder.path().join("index")).unwrap();
    is_damaged(folder.path());
    let saved = Recovered::of(folder.path()).unwrap();
    assert_eq!((saved.lost_writes, length(saved.copy.path())), (Some(7), Ok(0)));
}

#[test]
fn a_writer_does_not_outrun_a_sled_that_takes_nothing() {
    let folder = filled(1);
    fs::remove_dir_all(folder.path().join("sled")).unwrap();
    let store = Folder::open(folder.path()).unwrap();
    let large = |len| block_on(store.append(Append { commit: vec![9; 4 << 20], ..commit("a", len) }));
    let refusal = (2..20).map(large).find_map(Result::err);
    assert!(matches!(refusal, Some(Error::Damaged(_))), "{refusal:?}");
}

#[test]
fn compacting_gives_the_disk_back() {
    let folder = tempfile::tempdir().unwrap();
    let mut dice = fastrand::Rng::with_seed(1);
    let noisy = |len| Append { commit: (0..20_000).map(|_| dice.u8(..)).collect(), ..commit("a", len) };
    append_all(folder.path(), (1..=300).map(noisy).chain([commit("b", 1)]));
    let before = size(folder.path());
    let store = Folder::open(folder.path()).unwrap();
    assert_eq!(block_on(store.replace("a", 300, Tail::default())), Ok(true));
    block_on(store.compact()).unwrap();
    assert!(size(folder.path()) < before / 10, "{} of {before}", size(folder.path()));
    assert_eq!(block_on(store.read("b", 0)).unwrap().unwrap().commits, [commit("b", 1).commit]);
}

/// Everything that a store can be asked of these streams.
fn contents(store: &dyn Store, streams: &[String]) -> impl PartialEq + use<> {
    let mut listed = block_on(store.list(true)).unwrap();
    listed.sort_by(|a, b| a.0.cmp(&b.0));
    let pages = [false, true].map(|closed| block_on(store.list_after(&streams[0], closed, 7)).unwrap());
    let whole = |stream: &String| {
        let keys = block_on(store.blob_keys(stream)).unwrap();
        let blobs = block_on(store.blobs(stream, (0..9).map(|key| vec![key]).collect())).unwrap();
        ([0, 3].map(|after| block_on(store.read(stream, after)).unwrap()), keys, blobs)
    };
    (listed, pages, streams.iter().map(whole).collect::<Vec<_>>())
}

#[test]
fn handles_agree_with_a_store_in_memory_whatever_becomes_of_the_index() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut dice = fastrand::Rng::with_seed(seed);
    let folder = tempfile::tempdir().unwrap();
    let model = Memory::default();
    let open = || Folder::open(folder.path()).unwrap();
    let mut handles = [open(), open()];
    let streams: Vec<_> = (0..40).map(|number| format!("s{number}")).collect();
    for _ in 0..30 {
        let handle = &handles[dice.usize(..2)];
        for _ in 0..60 {
            let stream = &streams[dice.usize(..streams.len())];
            let len = block_on(model.read(stream, 0)).unwrap().map_or(0, |tail| tail.tip.len);
            let mut append = Append { durability: Durability::Written, ..commit(stream, len + 1) };
            append.tip.closed = dice.u8(..4) == 0;
            append.commit.resize(dice.usize(..6000), dice.u8(..));
            append.blobs =
                vec![Blob { key: vec![dice.u8(..9)], bytes: vec![dice.u8(..); dice.usize(..3000)] }];
            let both = [handle as &dyn Store, &model];
            let [done, expected] = if dice.u8(..100) == 0 {
                both.map(|store| block_on(store.replace(stream, len, Tail::default())))
            } else {
                both.map(|store| block_on(store.append(append.clone())))
            };
            assert_eq!(done, expected);
        }
        match dice.u8(..10) {
            0 => block_on(handle.compact()).unwrap(),
            1 | 2 => {
                // Closing a handle waits for its upkeep, so that nothing is altered while it is being written.
                handles = [open(), open()];
                let index: Vec<_> = fs::read_dir(folder.path().join("index")).unwrap().flatten().collect();
                let file = index[dice.usize(..index.len())].path();
                let mut bytes = fs::read(&file).unwrap();
                let at = dice.usize(..bytes.len());
                bytes[at] ^= 1;
                fs::write(file, bytes).unwrap();
            }
            _ => handles[dice.usize(..2)] = open(),
        }
        assert!(contents(&handles[dice.usize(..2)], &streams) == contents(&model, &streams));
    }
    assert_eq!(block_on(handles[0].check()), Ok(()));
}
