use super::*;
use recoup_process::{Exit, Launch};

fn sh(site: &Site, script: &str) -> String {
    let mut launch =
        Launch::new(Program::Shell(format!("set -e; {script}")), site.folder.clone(), Default::default());
    launch.redirection = site.redirection.clone();
    let finished = launch.run_here();
    assert_eq!(finished.exit, Exit::Code(0), "{}", finished.stderr);
    String::from_utf8(finished.output).unwrap()
}

#[test]
fn a_view_of_a_commit_has_what_is_ignored_and_nothing_that_is_uncommitted() {
    for runs_as in [RunsAs::Program, RunsAs::Function] {
        let folder = tempfile::tempdir().unwrap();
        let user =
            Site { folder: folder.path().canonicalize().unwrap(), redirection: Redirection::default() };
        let commit = sh(
            &user,
            "git init -q; echo deps > .gitignore; echo '*.txt eol=crlf' > .gitattributes; echo one | tee a.txt > gone
             git add -A; git -c user.name=ops -c user.email=ops@example.com commit -qm Start; git rev-parse HEAD
             echo mine > a.txt; rm gone; mkdir -p draft/deps deps; touch draft/page draft/deps/code deps/code note",
        );
        let ledger = tempfile::tempdir().unwrap();
        let start = StartFrom::Commit(commit.trim().into());
        let mut isolation = Isolation::open(&ledger.path().join("job"), &user.folder, None, start).unwrap();
        let site = isolation.enter(runs_as).unwrap().unwrap();
        isolation.hand_over(false).unwrap();
        let seen = sh(&site, "git status --short; find * -type f; cat a.txt; rm gone; echo new > note");
        assert_eq!(seen, "a.txt\ndeps/code\ndraft/deps/code\ngone\none\r\n");

        isolation.collect().unwrap().unwrap();
        let site = isolation.stage(runs_as).unwrap().unwrap();
        assert_eq!(sh(&site, "git status --short"), " D gone\n?? note\n");
        let changes = isolation.changes().unwrap();
        assert_eq!([changes.written, changes.deleted], [[PathBuf::from("note")], [PathBuf::from("gone")]]);
        assert_eq!(std::fs::read(changes.files.join("note")).unwrap(), b"new\n");
        isolation.forget();
        isolation.close();
    }
}
