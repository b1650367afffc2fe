//! The repository that an engine finds in its view.
//!
//! It has the user's history, refs and settings, and shares none of them. Its `HEAD` holds the user's
//! uncommitted work, so that no reset or clean undoes it.

use super::Project;
use super::disk::{copy, failed, write};
use super::objects::{Objects, create_repository};
use crate::git::{git, line, output};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Settings that describe the user's own repository on its disk.
const NOT_SHARED: [&str; 6] = ["core.", "extensions.", "include", "index.", "submodule.", "feature."];
const SHARED: [&str; 4] = ["core.excludesfile", "core.hookspath", "core.sshcommand", "core.editor"];
/// The repository is short-lived, and nothing may go on in it in the background.
const QUIET: &str =
    "[core]\nfsmonitor = false\nsplitIndex = false\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";

/// What the user's repository says.
pub struct Template {
    config: Vec<u8>,
    refs: Vec<u8>,
    branch: Option<String>,
    head: Option<String>,
}

impl Template {
    /// With `HEAD` detached at `commit`, if one is given.
    pub fn read(project: &Project, commit: Option<&str>) -> Result<Self, String> {
        let ask = |words: &[&str]| git(&project.top, words);
        let listed = output(&mut ask(&["for-each-ref", "--format=%(objectname) %(refname)"]))?;
        let refs =
            listed.split_inclusive(|byte| *byte == b'\n').filter(|line| !line.ends_with(b" refs/stash\n"));
        let (branch, head) = match commit {
            Some(commit) => (None, Some(commit.to_owned())),
            None => (line(&mut ask(&["symbolic-ref", "-q", "HEAD"])).ok(), project.head()),
        };
        let config = config(&output(&mut ask(&["config", "--list", "-z"]))?);
        Ok(Self { config, refs: refs.collect::<Vec<_>>().concat(), branch, head })
    }

    /// Makes `.git` in `root`, whose files are `tree` as `index` lists them. Inside an overlay, the user's
    /// objects are at `lent`. Gives the commit at its `HEAD`.
    pub fn install(
        &self,
        root: &Path,
        (project, objects, lent): (&Project, &Objects, &Path),
        (tree, index): (&str, &Path),
    ) -> Result<String, String> {
        let folder = root.join(".git");
        create_repository(&folder, project, &[&objects.folder.join("objects"), &project.objects, lent])?;
        let own = fs::read(folder.join("config")).map_err(failed(&folder))?;
        write(&folder.join("config"), &[&self.config, &own, QUIET.as_bytes()].concat())?;
        write(&folder.join("packed-refs"), &self.refs)?;
        for name in ["info/exclude", "shallow"] {
            if let Ok(bytes) = fs::read(project.common.join(name)) {
                write(&folder.join(name), &bytes)?;
            }
        }
        copy(index, &folder.join("index")).map_err(failed(index))?;
        let commit = self.commit(objects, tree)?;
        let head = format!("{commit}\n");
        match &self.branch {
            Some(branch) => {
                write(&folder.join(branch), head.as_bytes())?;
                write(&folder.join("HEAD"), format!("ref: {branch}\n").as_bytes())
            }
            None => write(&folder.join("HEAD"), head.as_bytes()),
        }?;
        Ok(commit)
    }

    fn commit(&self, objects: &Objects, tree: &str) -> Result<String, String> {
        let ask = |words: &[&str]| objects.git(&objects.folder, words);
        if let Some(head) = &self.head
            && line(&mut ask(&["rev-parse", &format!("{head}^{{tree}}")]))? == tree
        {
            return Ok(head.clone());
        }
        let mut commit = ask(&["-c", "user.name=recoup", "-c", "user.email=recoup@localhost", "commit-tree"]);
        commit.args(self.head.iter().flat_map(|head| ["-p", head]));
        line(commit.args(["-m", "Work that was not yet committed", tree]))
    }
}

/// Writes the settings that `git config --list -z` has printed.
fn config(listed: &[u8]) -> Vec<u8> {
    let mut config = Vec::new();
    for setting in crate::git::split(listed) {
        let mut parts = setting.as_os_str().as_bytes().splitn(2, |byte| *byte == b'\n');
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        let Some((section, key)) = name.rsplit_once('.') else { continue };
        if NOT_SHARED.iter().any(|start| name.starts_with(start)) && !SHARED.contains(&&*name) {
            continue;
        }
        config.extend(match section.split_once('.') {
            Some((section, which)) => {
                [b"[", section.as_bytes(), b" ", &quoted(which.as_bytes()), b"]\n"].concat()
            }
            None => format!("[{section}]\n").into_bytes(),
        });
        config.extend([key.as_bytes(), b" = ", &quoted(parts.next().unwrap_or(b"true")), b"\n"].concat());
    }
    config
}

fn quoted(text: &[u8]) -> Vec<u8> {
    let mut quoted = vec![b'"'];
    for byte in text {
        match byte {
            b'\n' => quoted.extend(b"\\n"),
            b'"' | b'\\' => quoted.extend([b'\\', *byte]),
            _ => quoted.push(*byte),
        }
    }
    quoted.push(b'"');
    quoted
}
