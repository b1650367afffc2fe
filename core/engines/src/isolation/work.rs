//! Telling an engine's work from all else that has happened in its view.

use super::disk::{self, Stamp, folders_above, is_file_or_link, look};
use super::objects::{Objects, Tree};
use super::project::{Project, ignored_by};
use super::stamps::{Stamps, stamps};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

/// An engine's changes so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Work {
    pub base: Tree,
    /// The base with the changes.
    pub tree: Tree,
    /// The modes that the engine gave to files and new folders, of which git knows only one bit.
    #[serde(skip)]
    pub modes: BTreeMap<PathBuf, u32>,
    /// What else it changed, which is not delivered.
    #[serde(skip)]
    pub left_behind: BTreeSet<PathBuf>,
    /// The files in which its lines cannot be told from those of `setup`.
    #[serde(skip)]
    pub entangled: BTreeSet<PathBuf>,
}

/// A view at some moment.
#[derive(Clone)]
pub struct Baseline {
    /// Its files that are not ignored.
    pub tree: Tree,
    /// `None` if the driver that knew them has died. Then every file is read.
    pub stamps: Option<Stamps>,
}

/// What has happened in a view since a baseline.
pub struct SinceBaseline {
    pub now: Baseline,
    modes: BTreeMap<PathBuf, u32>,
    ignored: BTreeSet<PathBuf>,
}

impl Baseline {
    pub fn compare(
        &self,
        root: &Path,
        project: &Project,
        objects: &Objects,
    ) -> Result<SinceBaseline, String> {
        let now = stamps(root)?;
        let before = |name: &Path| self.stamps.as_ref()?.get(name.as_os_str());
        let touched = now.iter().filter(|(name, stamp)| before(name.as_ref()) != Some(stamp));
        let mut touched: BTreeSet<PathBuf> = touched.map(|(name, _)| name.into()).collect();
        let gone = self.stamps.iter().flat_map(Stamps::keys).filter(|name| !now.contains_key(*name));
        touched.extend(gone.map(PathBuf::from));
        if touched.is_empty() && self.stamps.is_some() {
            return Ok(SinceBaseline { now: self.clone(), modes: BTreeMap::new(), ignored: touched });
        }
        let known: HashSet<_> = objects.names(&self.tree)?.into_iter().map(PathBuf::into_os_string).collect();
        touched.extend(known.iter().filter(|name| !now.contains_key(*name)).map(PathBuf::from));
        let (old, mut new): (BTreeSet<_>, BTreeSet<_>) =
            touched.into_iter().partition(|name| known.contains(name.as_os_str()));
        let is_file = |name: &PathBuf| {
            now.contains_key(name.as_os_str())
                && root.join(name).symlink_metadata().is_ok_and(|it| is_file_or_link(&it))
        };
        // The rules of both sides count, since the engine may have changed them.
        let mut ignored = project.ignored_among(&new)?;
        new.retain(|name| !ignored.contains(name) && is_file(name));
        ignored.extend(ignored_by(objects.git(root, &[]), &new)?);
        let written: Vec<_> =
            old.iter().filter(|name| is_file(name)).chain(new.difference(&ignored)).collect();

        let draft = objects.draft(&self.tree)?;
        draft.remove(&old)?;
        draft.add(root, written.iter().copied())?;
        let mut modes = BTreeMap::new();
        for name in written {
            let was = before(name).copied().or_else(|| look(&project.top, name).as_ref().map(Stamp::of));
            let mode = now[name.as_os_str()].mode;
            if was.is_none_or(|was| was.mode != mode) || !old.contains(name) {
                modes.insert(name.clone(), mode);
            }
        }
        for folder in new.difference(&ignored).flat_map(|name| folders_above(name)).collect::<BTreeSet<_>>() {
            if let Some(metadata) = look(root, folder) {
                modes.insert(folder.to_owned(), disk::mode(&metadata));
            }
        }
        Ok(SinceBaseline { now: Baseline { tree: draft.tree()?, stamps: Some(now) }, modes, ignored })
    }
}

impl Work {
    pub fn none(base: &str) -> Self {
        Self { base: base.to_owned(), tree: base.to_owned(), ..Self::default() }
    }

    /// This work, and what the engine has done in `root` since `setup` left it `prepared`.
    pub fn and(
        &self,
        prepared: &Baseline,
        root: &Path,
        project: &Project,
        objects: &Objects,
    ) -> Result<Self, String> {
        let SinceBaseline { now, modes, ignored } = prepared.compare(root, project, objects)?;
        let mut work = Self { left_behind: ignored, ..self.clone() };
        work.modes.extend(modes);
        if prepared.tree == self.tree {
            return Ok(Self { tree: now.tree, ..work });
        }
        let made = objects.differing(&self.tree, &prepared.tree, "A")?;
        let altered = objects.differing(&self.tree, &prepared.tree, "MT")?;
        let deleted = objects.differing(&prepared.tree, &now.tree, "D")?;
        let written = objects.differing(&prepared.tree, &now.tree, "AMT")?;
        work.left_behind.extend(written.intersection(&made).cloned());
        let mut whole = &written - &made;
        let draft = objects.draft(&self.tree)?;
        // Where both have changed a file, only the engine's lines are taken, if they can be told apart.
        for name in written.intersection(&altered) {
            if draft.apply(&objects.patch(&prepared.tree, &now.tree, Some(name))?).is_ok() {
                whole.remove(name);
            }
        }
        work.entangled = &whole & &altered;
        draft.remove(deleted.iter().chain(&whole))?;
        draft.add(root, &whole)?;
        work.modes.retain(|name, _| !made.contains(name));
        Ok(Self { tree: draft.tree()?, ..work })
    }

    /// The same changes on another base. The inner error is a conflict.
    pub fn onto(&self, base: &str, objects: &Objects) -> Result<Result<Self, String>, String> {
        let merged = objects.merge(&self.base, &self.tree, base)?;
        Ok(merged.map(|tree| Self { base: base.to_owned(), tree, ..self.clone() }))
    }
}
