//! One attempt's own git worktree, which starts as the user's tree stands.

use super::git::{git, line, output};
use serde::{Deserialize, Serialize};
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// git checks a patch and then writes it, so two at once could each overwrite the other.
static APPLYING: Mutex<()> = Mutex::new(());

/// Where an attempt's worktree goes, and where its changes are kept.
#[derive(Clone)]
pub struct Isolation {
    pub home: PathBuf,
    pub patch: PathBuf,
}

/// Written once the worktree is whole, so that a later driver can set its changes aside.
#[derive(Serialize, Deserialize)]
struct Origin {
    top: PathBuf,
    prefix: String,
    /// The git tree that the user's files made when the attempt began.
    base: String,
}

pub fn check(folder: &Path) -> Result<(), String> {
    let why =
        |error| format!("isolation needs a git repository, and {} is in none: {error}", folder.display());
    line(&mut git(folder, &["rev-parse", "--show-toplevel"])).map(drop).map_err(why)
}

fn make(folder: &Path) -> Result<(), String> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed(folder))
}

fn failed(path: &Path) -> impl FnOnce(std::io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

impl Isolation {
    fn worktree(&self) -> PathBuf {
        self.home.join("tree")
    }

    fn origin(&self) -> Option<Origin> {
        serde_json::from_slice(&fs::read(self.home.join("origin.json")).ok()?).ok()
    }

    /// Makes the worktree, unless an earlier iteration has. Gives the place of `folder` in it.
    pub fn enter(&self, folder: &Path) -> Result<PathBuf, String> {
        let origin = self.origin().map_or_else(|| self.create(folder), Ok)?;
        let inside = self.worktree().join(origin.prefix);
        make(&inside).map(|()| inside)
    }

    fn create(&self, folder: &Path) -> Result<Origin, String> {
        let ask = |words: &[&str]| line(git(folder, &["rev-parse"]).args(words));
        let (top, prefix) = (PathBuf::from(ask(&["--show-toplevel"])?), ask(&["--show-prefix"])?);
        let (index, own) = (folder.join(ask(&["--git-path", "index"])?), self.home.join("index"));
        make(&self.home)?;
        // git trusts a file that is older than its index, so the copy must not seem newer.
        if let Ok(written) = fs::metadata(&index).and_then(|index| index.modified()) {
            fs::copy(&index, &own)
                .and_then(|_| fs::File::open(&own)?.set_modified(written))
                .map_err(failed(&own))?;
        }
        let base = self.snapshot(&top)?;
        let nobody = ["-c", "user.name=recoup", "-c", "user.email=recoup@localhost"];
        let head = ask(&["--verify", "HEAD"])
            .or_else(|_| line(git(&top, &nobody).args(["commit-tree", "-m", "Start", &base])))?;
        output(git(&top, &["worktree", "add", "--detach", "--no-checkout"]).arg(self.worktree()).arg(head))?;
        output(&mut git(&self.worktree(), &["read-tree", "--reset", "-u", &base]))?;
        // The user's uncommitted changes are uncommitted here too.
        output(&mut git(&self.worktree(), &["reset", "-q"]))?;
        let (origin, file) = (Origin { top, prefix, base }, self.home.join("origin.json"));
        fs::write(&file, serde_json::to_vec(&origin).map_err(|error| error.to_string())?)
            .map_err(failed(&file))?;
        Ok(origin)
    }

    fn with_own_index(&self, folder: &Path, words: &[&str]) -> Result<String, String> {
        line(git(folder, words).env("GIT_INDEX_FILE", self.home.join("index")))
    }

    /// The git tree of a folder's files as they stand. The user's index is not touched.
    fn snapshot(&self, top: &Path) -> Result<String, String> {
        self.with_own_index(top, &["add", "--all"])?;
        self.with_own_index(top, &["write-tree"])
    }

    /// Keeps the attempt's changes as a patch, and removes its worktree. Gives the user's tree, if any.
    pub fn set_aside(&self) -> Result<Option<PathBuf>, String> {
        let (origin, worktree) = (self.origin(), self.worktree());
        if let Some(Origin { top, base, .. }) = &origin {
            // Without its link to the repository, git would take the folder above for the worktree.
            fs::metadata(worktree.join(".git")).map_err(failed(&worktree))?;
            self.with_own_index(&worktree, &["read-tree", base])?;
            let end = self.snapshot(&worktree)?;
            let changes =
                output(&mut git(top, &["diff-tree", "-p", "--binary", "--full-index", base, &end]))?;
            if !changes.is_empty() {
                self.patch.parent().map(make).transpose()?;
                fs::write(&self.patch, changes)
                    .and_then(|()| fs::File::open(&self.patch)?.sync_all())
                    .map_err(failed(&self.patch))?;
            }
            _ = fs::remove_file(self.home.join("origin.json"));
        }
        if worktree.join(".git").exists() {
            let top = origin.as_ref().map_or(&worktree, |origin| &origin.top);
            _ = output(git(top, &["worktree", "remove", "--force", "--force"]).arg(&worktree));
        }
        _ = fs::remove_dir_all(&self.home);
        Ok(origin.map(|origin| origin.top))
    }

    /// Brings the attempt's changes to the user's tree, all or none. If none, the patch stays.
    pub fn deliver(&self) -> Result<(), String> {
        let Some(top) = self.set_aside()?.filter(|_| self.patch.exists()) else { return Ok(()) };
        let _alone = crate::lock(&APPLYING);
        output(git(&top, &["apply", "--whitespace=nowarn"]).arg(&self.patch))?;
        fs::remove_file(&self.patch).map_err(failed(&self.patch))
    }
}
