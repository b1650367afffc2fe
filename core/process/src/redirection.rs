//! Where a child finds its files, if that is not where this process does.

use super::Overlay;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// How the files that a child sees differ from those that this process sees. By default they do not.
#[derive(Debug, Clone, Default)]
pub struct Redirection {
    /// A mount that it alone sees.
    pub overlay: Option<Overlay>,
    /// Paths to replace in its arguments and its variables.
    pub path_map: PathMap,
}

impl Redirection {
    /// The same, but from which the real `folder` can be reached wherever it is.
    pub fn reaching(&self, folder: &Path) -> Self {
        let mut redirection = self.clone();
        let mut seen_at = folder.to_owned();
        if let Some(overlay) = &mut redirection.overlay {
            seen_at = overlay.spare.join("iteration");
            overlay.binds.push((folder.to_owned(), seen_at.clone()));
        }
        redirection.path_map.0.insert(0, (folder.to_owned(), seen_at));
        redirection
    }
}

/// Folders, each with the one that stands in for it. The first that fits applies.
#[derive(Debug, Clone, Default)]
pub struct PathMap(Vec<(PathBuf, PathBuf)>);

impl PathMap {
    /// A map in which `to` stands in for `from`.
    pub fn one(from: &Path, to: &Path) -> Self {
        Self(vec![(from.to_owned(), to.to_owned())])
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Replaces the folders wherever a path begins with one.
    pub fn in_text(&self, text: &OsStr) -> OsString {
        let text = text.as_bytes();
        let mut moved = Vec::with_capacity(text.len());
        let mut at = 0;
        while at < text.len() {
            let (before, rest) = text.split_at(at);
            let fits = |(from, _): &&(PathBuf, PathBuf)| {
                let after = rest.strip_prefix(from.as_os_str().as_bytes());
                after.is_some_and(|after| !after.first().is_some_and(is_in_a_name)) && ends_a_word(before)
            };
            match if rest[0] == b'/' { self.0.iter().find(fits) } else { None } {
                Some((from, to)) => {
                    moved.extend(to.as_os_str().as_bytes());
                    at += from.as_os_str().len();
                }
                None => {
                    moved.push(rest[0]);
                    at += 1;
                }
            }
        }
        OsString::from_vec(moved)
    }

    /// Where an absolute path is moved to, even if it gets into its folder by a link.
    pub fn of_path(&self, path: &Path) -> Option<PathBuf> {
        let below = |path: &Path| {
            let mut path_map = self.0.iter();
            path_map
                .find_map(|(from, to)| {
                    Some(to.components().chain(path.strip_prefix(from).ok()?.components()))
                })
                .map(Iterator::collect::<PathBuf>)
        };
        if !path.is_absolute() {
            return None;
        }
        let by_link = |way: &Path| {
            let rest = path.strip_prefix(way).ok()?.components();
            Some(below(&way.canonicalize().ok()?)?.components().chain(rest).collect())
        };
        below(path).or_else(|| path.ancestors().filter_map(by_link).last())
    }

    /// A variable may be a list of paths, or any text.
    pub fn in_variable(&self, value: &OsStr) -> OsString {
        if self.0.iter().all(|(from, to)| from == to) {
            return value.to_owned();
        }
        let text = self.in_text(value);
        let part = |part: &[u8]| {
            let path = Path::new(OsStr::from_bytes(part));
            let is_moved = self.0.iter().any(|(_, to)| path.starts_with(to));
            let moved = if is_moved { None } else { self.of_path(path) };
            moved.map_or_else(|| part.to_vec(), |moved| moved.into_os_string().into_vec())
        };
        OsString::from_vec(
            text.as_bytes().split(|byte| *byte == b':').map(part).collect::<Vec<_>>().join(&b':'),
        )
    }
}

fn is_in_a_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"._-+~@".contains(byte)
}

/// Whether a path can begin after this text. One can after a flag such as `-I`.
fn ends_a_word(text: &[u8]) -> bool {
    let length = text.iter().rev().take_while(|byte| is_in_a_name(byte)).count();
    matches!(text[text.len() - length..], [] | [b'-', _])
}

#[test]
fn only_a_whole_path_is_moved() {
    let path_map = PathMap::one(Path::new("/app"), Path::new("/copy"));
    let text = "/app:/app/src -I/app/h file:///app '/app' /apple /app.old /srv/app ./app ~/app";
    let moved = "/copy:/copy/src -I/copy/h file:///copy '/copy' /apple /app.old /srv/app ./app ~/app";
    assert_eq!(path_map.in_variable(text.as_ref()), moved);
}
