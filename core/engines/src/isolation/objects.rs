//! A job's own git objects, in which files are hashed, compared and merged byte for byte.
//!
//! The user's repository would run them through its filters and line endings, and leave out the
//! repositories inside it. This one borrows its objects, so only what is uncommitted takes room.

use super::Project;
use super::disk::{failed, write};
use crate::git::{answer, git, joined, line, names, output, split};
use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const VERBATIM: &str = "* -text -filter -ident !working-tree-encoding\n";

/// The id of a git tree.
pub type Tree = String;

#[derive(Clone)]
pub struct Objects {
    pub folder: PathBuf,
}

/// Makes an empty repository that borrows from `lenders`.
pub fn create_repository(folder: &Path, project: &Project, lenders: &[&Path]) -> Result<(), String> {
    let mut config = "[core]\nprotectNTFS = false\n".to_owned();
    if project.hash != "sha1" {
        config += &format!("repositoryformatversion = 1\n[extensions]\nobjectformat = {}\n", project.hash);
    }
    let lenders: Vec<_> = lenders.iter().map(|lender| lender.as_os_str().as_bytes()).collect();
    write(&folder.join("config"), config.as_bytes())?;
    write(&folder.join("HEAD"), b"ref: refs/heads/main\n")?;
    write(&folder.join("info/attributes"), VERBATIM.as_bytes())?;
    write(&folder.join("objects/info/alternates"), &lenders.join(&b'\n'))?;
    super::disk::make_folder(&folder.join("refs/heads"))
}

impl Objects {
    pub fn create(folder: PathBuf, project: &Project) -> Result<Self, String> {
        create_repository(&folder, project, &[&project.objects])?;
        Ok(Self { folder })
    }

    /// git on the files in `root`, with none of the user's settings.
    pub fn git(&self, root: &Path, words: &[&str]) -> Command {
        let mut command = git(root, words);
        command.env("GIT_DIR", &self.folder).env("GIT_WORK_TREE", root);
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        command
    }

    /// An index to build a tree in, which starts as `tree`.
    pub fn draft(&self, tree: &str) -> Result<Index<'_>, String> {
        let index = self.index(self.folder.join(format!("draft-{:x}", fastrand::u64(..))));
        output(&mut index.git(&self.folder, &["read-tree", tree])).map(|_| index)
    }

    pub fn index(&self, file: PathBuf) -> Index<'_> {
        Index { objects: self, file }
    }

    pub fn names(&self, tree: &str) -> Result<Vec<PathBuf>, String> {
        let listing = output(&mut self.git(&self.folder, &["ls-tree", "-r", "-z", "--name-only", tree]))?;
        Ok(split(&listing).map(PathBuf::from).collect())
    }

    /// The names that differ in one of these `ways`: added, deleted, modified, or of another type.
    pub fn differing(&self, from: &str, to: &str, ways: &str) -> Result<BTreeSet<PathBuf>, String> {
        if from == to {
            return Ok(BTreeSet::new());
        }
        let words = ["diff-tree", "-r", "--name-only", &format!("--diff-filter={ways}"), from, to];
        Ok(names(&mut self.git(&self.folder, &words))?.into_iter().collect())
    }

    /// A patch of all the files, or of `only` one.
    pub fn patch(&self, from: &str, to: &str, only: Option<&Path>) -> Result<Vec<u8>, String> {
        let words =
            ["--literal-pathspecs", "diff-tree", "-r", "-p", "--binary", "--full-index", from, to, "--"];
        output(self.git(&self.folder, &words).args(only))
    }

    /// The tree `onto`, with the changes from `base` to `changed`. The inner error is a conflict.
    pub fn merge(&self, base: &str, changed: &str, onto: &str) -> Result<Result<Tree, String>, String> {
        if base == onto {
            return Ok(Ok(changed.to_owned()));
        }
        let mut gone = self.differing(base, changed, "D")?;
        gone = &gone & &self.differing(base, onto, "D")?;
        // git cannot apply the deletion of a file that is already gone.
        let without = self.draft(base)?;
        without.remove(&gone)?;
        let patch = self.patch(&without.tree()?, changed, None)?;
        let draft = self.draft(onto)?;
        match draft.apply(&patch) {
            Ok(()) => draft.tree().map(Ok),
            Err(why) => Ok(Err(why)),
        }
    }
}

pub struct Index<'a> {
    objects: &'a Objects,
    file: PathBuf,
}

impl Index<'_> {
    pub fn git(&self, root: &Path, words: &[&str]) -> Command {
        let mut command = self.objects.git(root, words);
        command.env("GIT_INDEX_FILE", &self.file);
        command
    }

    fn feed(&self, root: &Path, words: &[&str], input: &[u8]) -> Result<(), String> {
        if input.is_empty() { Ok(()) } else { answer(&mut self.git(root, words), input).map(drop) }
    }

    pub fn remove<'a>(&self, names: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), String> {
        self.feed(&self.objects.folder, &["update-index", "--force-remove", "-z", "--stdin"], &joined(names))
    }

    /// git would skip a name that it has, if its size and its times in seconds are the same. So remove it first.
    pub fn add<'a>(&self, root: &Path, names: impl IntoIterator<Item = &'a PathBuf>) -> Result<(), String> {
        self.feed(root, &["update-index", "--add", "--replace", "-z", "--stdin"], &joined(names))
    }

    /// Writes these of its files into `root`.
    pub fn check_out(&self, root: &Path, names: &[PathBuf]) -> Result<(), String> {
        self.feed(root, &["checkout-index", "-z", "--stdin"], &joined(names))?;
        names.iter().try_for_each(|name| root.join(name).symlink_metadata().map(drop).map_err(failed(name)))
    }

    pub fn apply(&self, patch: &[u8]) -> Result<(), String> {
        let file = self.objects.folder.join("patch");
        write(&file, patch)?;
        let words = ["apply", "--cached", "--3way", "--whitespace=nowarn"];
        if patch.is_empty() {
            Ok(())
        } else {
            output(self.git(&self.objects.folder, &words).arg(file)).map(drop)
        }
    }

    pub fn tree(&self) -> Result<Tree, String> {
        line(&mut self.git(&self.objects.folder, &["write-tree"]))
    }
}

impl Drop for Index<'_> {
    fn drop(&mut self) {
        if self.file.starts_with(&self.objects.folder) {
            _ = fs::remove_file(&self.file);
        }
    }
}
