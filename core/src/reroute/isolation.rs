//! One attempt's own git worktree, which starts as the user's tree stands.
//!
//! The files are copied, and are compared in a private repository that converts nothing. A checkout
//! would run them through the user's filters and line endings, and leave out repositories inside.

use super::copying::{copy_all, failed};
use super::delivery::{all_or_none, look};
use super::git::{git, is_ignored, line, names, output};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

/// git takes no lock while it applies a patch or adds a worktree, so two at once could collide.
static ALONE: Mutex<()> = Mutex::new(());

const VERBATIM: &str = "* -text -filter -ident !working-tree-encoding\n";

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

/// The top of the repository that holds `folder`, if a job there can be isolated.
pub fn top(folder: &Path) -> Result<PathBuf, String> {
    let place = folder.display();
    let top = line(&mut git(folder, &["rev-parse", "--show-toplevel"]))
        .map_err(|why| format!("isolation needs a git repository, and git finds none at {place}: {why}"))?;
    if folder.canonicalize().is_ok_and(|real| real != Path::new(&top)) && is_ignored(folder) {
        return Err(format!("git ignores {place}, so no change made there in isolation could come back"));
    }
    Ok(top.into())
}

impl Isolation {
    fn worktree(&self) -> PathBuf {
        self.home.join("tree")
    }

    /// Where the user's files are kept as they were, while the changes arrive.
    pub fn originals(&self) -> PathBuf {
        self.patch.with_extension("originals")
    }

    fn origin(&self) -> Option<Origin> {
        serde_json::from_slice(&fs::read(self.home.join("origin.json")).ok()?).ok()
    }

    /// git on the files in `top`, with the private repository and none of the user's settings.
    fn private(&self, top: &Path, words: &[&str]) -> Command {
        let mut command = git(top, words);
        command.env("GIT_DIR", self.home.join("git")).env("GIT_WORK_TREE", top);
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    /// Makes the worktree, unless an earlier iteration has. Gives the place of `folder` in it.
    pub fn enter(&self, folder: &Path) -> Result<PathBuf, String> {
        let origin = self.origin().map_or_else(|| self.create(folder), Ok)?;
        let inside = self.worktree().join(origin.prefix);
        fs::create_dir_all(&inside).map_err(failed(&inside)).map(|()| inside)
    }

    fn create(&self, folder: &Path) -> Result<Origin, String> {
        let (top, worktree) = (top(folder)?, self.worktree());
        let prefix = line(&mut git(folder, &["rev-parse", "--show-prefix"]))?;
        self.create_private(&top)?;
        add_worktree(&top, &worktree)?;
        // Its index is that of HEAD, so the user's uncommitted changes are uncommitted here too.
        output(&mut git(&worktree, &["reset", "-q"]))?;
        let files = files(&top, names(&mut unignored(&top))?)?;
        copy_all(&top, &worktree, &files)?;
        self.update_index("--add", files.iter())?;
        let base = line(&mut self.private(&worktree, &["write-tree"]))?;
        let origin = Origin { top, prefix, base };
        let text = serde_json::to_vec(&origin).map_err(|error| error.to_string())?;
        write(&self.home.join("origin.json"), &text).map(|()| origin)
    }

    /// It borrows the user's objects, so only what is uncommitted takes room.
    fn create_private(&self, top: &Path) -> Result<(), String> {
        let ask = |words: &[&str]| line(git(top, &["rev-parse"]).args(words));
        let (format, objects) = (ask(&["--show-object-format"])?, top.join(ask(&["--git-path", "objects"])?));
        let private = self.home.join("git");
        write(&private.join("info/attributes"), VERBATIM.as_bytes())?;
        write(&private.join("objects/info/alternates"), objects.as_os_str().as_bytes())?;
        output(&mut git(&private, &["init", "--bare", "--template=", "--object-format", &format])).map(drop)
    }

    fn update_index<'a>(&self, how: &str, names: impl Iterator<Item = &'a PathBuf>) -> Result<(), String> {
        let list = self.home.join("names");
        let names: Vec<_> = names.flat_map(|name| [name.as_os_str().as_bytes(), b"\0"]).collect();
        write(&list, &names.concat())?;
        let mut update = self.private(&self.worktree(), &["update-index", how, "-z", "--stdin"]);
        output(update.stdin(File::open(&list).map_err(failed(&list))?)).map(drop)
    }

    /// Writes the attempt's changes as a patch, if it made any.
    fn keep(&self, base: &str) -> Result<(), String> {
        let worktree = self.worktree();
        // Without its link to the repository, git would take the folder above for the worktree.
        fs::metadata(worktree.join(".git")).map_err(failed(&worktree))?;
        let mut listed = names(unignored(&worktree).env("GIT_INDEX_FILE", self.home.join("git/index")))?;
        // The engine may have added a file that git would ignore.
        listed.extend(names(&mut git(
            &worktree,
            &["ls-files", "--cached", "--ignored", "--exclude-standard"],
        ))?);
        let now: BTreeSet<_> = files(&worktree, listed)?.into_iter().collect();
        let before = names(&mut self.private(&worktree, &["ls-files"]))?;
        self.update_index("--force-remove", before.iter().filter(|name| !now.contains(*name)))?;
        self.update_index("--add", now.iter())?;
        let diff = ["diff-index", "--cached", "-p", "--binary", "--full-index", base];
        let changes = output(&mut self.private(&worktree, &diff))?;
        if changes.is_empty() {
            return Ok(());
        }
        write(&self.patch, &changes)?;
        File::open(&self.patch).and_then(|patch| patch.sync_all()).map_err(failed(&self.patch))
    }

    /// Keeps the attempt's changes as a patch, and removes its worktree.
    pub fn set_aside(&self) -> Result<(), String> {
        self.origin().map_or(Ok(()), |origin| self.keep(&origin.base)).map(|()| self.remove())
    }

    /// Brings the attempt's changes to the user's tree, all or none. If none, the patch stays.
    pub fn deliver(&self) -> Result<(), String> {
        let Origin { top, base, .. } = self.origin().ok_or("its worktree is gone")?;
        self.keep(&base)?;
        let applied = self.apply(&top, &base);
        self.remove();
        applied
    }

    fn apply(&self, top: &Path, base: &str) -> Result<(), String> {
        let changed = names(&mut self.private(top, &["diff-index", "--cached", "--name-only", base]))?;
        let touched = self.touched(top)?;
        let _alone = crate::lock(&ALONE);
        let folders = changed.iter().flat_map(|name| name.ancestors().skip(1));
        let new_folders: BTreeSet<_> = folders.filter(|folder| !top.join(folder).is_dir()).collect();
        if self.patch.exists() {
            let apply = || output(self.private(top, &["apply", "--whitespace=nowarn"]).arg(&self.patch));
            all_or_none(top, &changed, &self.originals(), || apply().map(drop))?;
            fs::remove_file(&self.patch).map_err(failed(&self.patch))?;
        }
        // git knows one bit of a mode, and would open what is private to everybody.
        for name in changed.iter().chain(&touched).map(PathBuf::as_path).chain(new_folders) {
            if let Some((theirs, ours)) =
                fs::symlink_metadata(self.worktree().join(name)).ok().zip(look(top, name))
                && theirs.file_type() == ours.file_type()
                && theirs.permissions() != ours.permissions()
            {
                _ = fs::set_permissions(top.join(name), theirs.permissions());
            }
        }
        Ok(())
    }

    /// The files that the engine has done anything to, if only to their modes, and the user has not.
    fn touched(&self, top: &Path) -> Result<Vec<PathBuf>, String> {
        let changed = |path: PathBuf| fs::symlink_metadata(path).ok().map(|it| (it.ctime(), it.ctime_nsec()));
        let (worktree, began) = (self.worktree(), changed(self.home.join("origin.json")));
        let mut files = names(&mut self.private(&worktree, &["ls-files"]))?;
        files.retain(|name| changed(worktree.join(name)) >= began && changed(top.join(name)) < began);
        Ok(files)
    }

    fn remove(&self) {
        let worktree = self.worktree();
        // From here on, a later driver must not take what is missing for the engine's doing.
        _ = fs::remove_file(self.home.join("origin.json"));
        if worktree.join(".git").is_file() {
            _ = output(git(&worktree, &["worktree", "remove", "--force", "--force"]).arg(&worktree));
        }
        _ = fs::remove_dir_all(&self.home);
    }
}

fn add_worktree(top: &Path, worktree: &Path) -> Result<(), String> {
    let head = line(&mut git(top, &["rev-parse", "--verify", "HEAD"])).or_else(|_| {
        let nobody = ["-c", "user.name=recoup", "-c", "user.email=recoup@localhost"];
        line(git(top, &nobody).args(["commit-tree", "-m", "Start", &line(&mut git(top, &["mktree"]))?]))
    })?;
    let _alone = crate::lock(&ALONE);
    output(git(top, &["worktree", "add", "--detach", "--no-checkout"]).arg(worktree).arg(head)).map(drop)
}

/// Lists what git tracks or could track. A repository inside is one name.
fn unignored(folder: &Path) -> Command {
    git(folder, &["ls-files", "--cached", "--others", "--exclude-standard"])
}

/// The files and links among what is `listed` in `top`, with those of each repository inside it.
fn files(top: &Path, listed: Vec<PathBuf>) -> Result<Vec<PathBuf>, String> {
    let mut found = Vec::new();
    for name in listed {
        let path = top.join(&name);
        match fs::symlink_metadata(&path) {
            Ok(file) if file.is_file() || file.is_symlink() => found.push(name),
            Ok(_) if path.join(".git").exists() => {
                let inside = names(&mut unignored(&path)).map_err(failed(&path))?;
                found.extend(files(&path, inside)?.iter().map(|file| name.join(file)));
            }
            _ => {}
        }
    }
    // git still lists what a folder held, after a link has taken its place.
    found.sort();
    found.dedup_by(|later, earlier| later.starts_with(earlier));
    Ok(found)
}

/// Writes a file, in folders that only the user can open.
fn write(file: &Path, bytes: &[u8]) -> Result<(), String> {
    let made = file.parent().map_or(Ok(()), crate::make_private);
    made.and_then(|()| fs::write(file, bytes)).map_err(failed(file))
}
