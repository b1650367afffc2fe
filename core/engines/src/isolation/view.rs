//! A private folder that holds the project's files, for an engine or for a verifier.
//!
//! It is made once for a job. To make it fresh again takes a look at every file, and a copy of only
//! those that have changed on either side.

use super::changes::FileChanges;
use super::disk::{self, Stamp, entries, failed, folders_above, make_folder, mode, set_mode};
use super::listing::Listing;
use super::objects::{Objects, Tree};
use super::repository::Template;
use super::{Project, Site, mounting, pointing};
use recoup_process::{Overlay, PathMap, Redirection};
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct View {
    home: PathBuf,
    /// It has the project's name, which some tools read.
    pub root: PathBuf,
    /// Whether it is shown at the project's own path, or is a whole copy.
    pub is_mounted: bool,
    /// What it was last made from.
    pub listing: Listing,
    /// The files of `listing`, as they were copied.
    pub base: Tree,
    /// The commit of those files, at which its own repository starts.
    pub head: String,
    index: PathBuf,
    indexed: HashSet<OsString>,
    /// Each file's original, and its copy.
    copied: HashMap<OsString, (Stamp, Stamp)>,
}

impl View {
    pub fn new(home: &Path, role: &str, project: &Project, is_mounted: bool) -> Self {
        Self {
            home: home.to_owned(),
            root: home.join(role).join(project.top.file_name().unwrap_or("project".as_ref())),
            is_mounted,
            listing: Listing::default(),
            base: Tree::new(),
            head: String::new(),
            index: home.join(format!("index-{:x}", fastrand::u64(..))),
            indexed: HashSet::new(),
            copied: HashMap::new(),
        }
    }

    /// Makes it hold the files of `listing` and nothing else, with a repository of its own.
    pub fn refresh(
        &mut self,
        (project, objects): (&Project, &Objects),
        listing: Listing,
        template: &Template,
    ) -> Result<(), String> {
        let dependencies = match self.is_mounted {
            true => Listing::default(),
            false => listing.dependencies(&project.top, project.ledger.as_deref())?,
        };
        for folder in ["spare", "lent", "trash"] {
            make_folder(&self.home.join(folder))?;
        }
        make_folder(&self.root)?;
        set_mode(&self.root, mode(&project.top.metadata().map_err(failed(&project.top))?) | 0o700)?;
        let mut kept = HashMap::with_capacity(self.copied.len());
        self.clear(Path::new(""), [&listing, &dependencies], &mut kept)?;
        self.copied = kept;
        let new = self.fill(project, &listing, false)?;
        self.fill(project, &dependencies, true)?;
        self.listing = listing;
        self.hash(objects, &new)?;
        self.head = template.install(
            &self.root,
            (project, objects, &self.home.join("lent")),
            (&self.base, &self.index),
        )?;
        if self.is_mounted {
            self.keep_owner(&project.top, Path::new(""));
            mounting::hide_ledger(project, &self.root, &self.listing)?;
        }
        Ok(())
    }

    /// Takes away all that is not a true copy of something `wanted`.
    fn clear(
        &self,
        folder: &Path,
        wanted: [&Listing; 2],
        kept: &mut HashMap<OsString, (Stamp, Stamp)>,
    ) -> Result<(), String> {
        for (name, file) in entries(&self.root, folder).map_err(failed(folder))? {
            if !file.is_dir() {
                let original = wanted.iter().find_map(|listing| listing.files.get(name.as_os_str()));
                match original.map(|original| (*original, Stamp::of(&file))) {
                    Some(pair) if self.copied.get(name.as_os_str()) == Some(&pair) => {
                        _ = kept.insert(name.into(), pair)
                    }
                    _ => self.discard(&name)?,
                }
            } else if let Some(wanted_mode) = wanted.iter().find_map(|listing| listing.folders.get(&name)) {
                if mode(&file) != wanted_mode | 0o700 {
                    set_mode(&self.root.join(&name), wanted_mode | 0o700)?;
                }
                self.clear(&name, wanted, kept)?;
            } else {
                self.discard(&name)?;
            }
        }
        Ok(())
    }

    /// A folder may be large, so it is only moved away until the job is over.
    fn discard(&self, name: &Path) -> Result<(), String> {
        let path = self.root.join(name);
        match disk::look(&self.root, name) {
            Some(file) if file.is_dir() => {
                _ = set_mode(&path, 0o700);
                let trash = self.home.join(format!("trash/{:x}", fastrand::u64(..)));
                fs::rename(&path, trash).map_err(failed(name))
            }
            Some(_) => fs::remove_file(&path).map_err(failed(name)),
            None => Ok(()),
        }
    }

    /// Copies what it lacks of `listing`, and gives the names.
    fn fill(
        &mut self,
        project: &Project,
        listing: &Listing,
        are_dependencies: bool,
    ) -> Result<Vec<PathBuf>, String> {
        for (name, mode) in &listing.folders {
            match fs::create_dir(self.root.join(name)) {
                Ok(()) => self.keep_owner(&project.top, name),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                Err(error) => return Err(failed(name)(error)),
            }
            set_mode(&self.root.join(name), mode | 0o700)?;
        }
        let mut lacking: Vec<_> =
            listing.files.iter().filter(|(name, _)| !self.copied.contains_key(*name)).collect();
        lacking.sort_unstable_by_key(|(name, _)| *name);
        let copy_all = |files: &[(&OsString, &Stamp)]| {
            let mut copied = Vec::new();
            for (name, original) in files {
                match self.copy(project, &listing.root, Path::new(name), are_dependencies) {
                    Ok(copy) => copied.push(((*name).clone(), (**original, copy))),
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(error) if error.kind() == ErrorKind::PermissionDenied && are_dependencies => {}
                    Err(error) => return Err(failed(Path::new(name))(error)),
                }
            }
            Ok(copied)
        };
        let (first, second) = lacking.split_at(lacking.len() / 2);
        let copied = std::thread::scope(|threads| {
            let second = threads.spawn(|| copy_all(second));
            Ok::<_, String>([copy_all(first)?, second.join().expect("copying does not panic")?].concat())
        })?;
        let names = copied.iter().map(|(name, _)| name.into()).collect();
        self.copied.extend(copied);
        Ok(names)
    }

    fn copy(&self, project: &Project, from: &Path, name: &Path, is_dependency: bool) -> io::Result<Stamp> {
        let path = self.root.join(name);
        let original = match self.is_mounted {
            true => disk::copy(&from.join(name), &path)?,
            false => {
                pointing::copy_pointing(&from.join(name), (&project.top, &self.root), name, is_dependency)?
            }
        };
        if is_root() && !is_roots(&original) {
            disk::own_like(&path, &original);
        }
        Ok(Stamp::of(&path.symlink_metadata()?))
    }

    /// Only root keeps owners. Anybody else could not write a file of another group in the overlay.
    fn keep_owner(&self, top: &Path, name: &Path) {
        if is_root()
            && let Ok(original) = top.join(name).symlink_metadata()
        {
            disk::own_like(&self.root.join(name), &original);
        }
    }

    /// The copies are hashed and not the originals, which the user may be changing.
    fn hash(&mut self, objects: &Objects, new: &[PathBuf]) -> Result<(), String> {
        let is_there = |name: &OsStr| self.copied.contains_key(name) && self.listing.files.contains_key(name);
        let mut stale: Vec<_> =
            self.indexed.iter().filter(|name| !is_there(name)).map(PathBuf::from).collect();
        stale.extend(new.iter().filter(|name| self.indexed.contains(name.as_os_str())).cloned());
        for name in &stale {
            self.indexed.remove(name.as_os_str());
        }
        let lacking =
            self.listing.files.keys().filter(|name| is_there(name) && !self.indexed.contains(*name));
        let mut lacking: Vec<_> = lacking.cloned().collect();
        lacking.sort_unstable();
        if stale.is_empty() && lacking.is_empty() && !self.base.is_empty() {
            return Ok(());
        }
        let index = objects.index(self.index.clone());
        index.remove(&stale)?;
        index.add(&self.root, &lacking.iter().map(PathBuf::from).collect::<Vec<_>>())?;
        self.indexed.extend(lacking);
        index.tree().map(|tree| self.base = tree)
    }

    /// Makes the changes in a fresh view, and gives where programs find it.
    pub fn open(&self, project: &Project, changes: &FileChanges) -> Result<Site, String> {
        for name in &changes.deleted {
            self.discard(name)?;
            _ = name.ancestors().skip(1).try_for_each(|folder| self.remove_if_empty(project, folder));
        }
        for name in &changes.written {
            for folder in folders_above(name) {
                if !disk::look(&self.root, folder).is_some_and(|it| it.is_dir()) {
                    self.discard(folder)?;
                    fs::create_dir(self.root.join(folder)).map_err(failed(folder))?;
                    set_mode(&self.root.join(folder), changes.mode_of(folder)? | 0o700)?;
                }
            }
            self.discard(name)?;
            self.copy(project, &changes.files, name, false).map_err(failed(name))?;
            // No build that the user has made meanwhile may pass for newer.
            if !self.root.join(name).is_symlink() {
                _ = File::open(self.root.join(name)).and_then(|file| file.set_modified(SystemTime::now()));
            }
        }
        let folder = project.folder_in(&self.root);
        fs::create_dir_all(&folder).map_err(failed(&folder))?;
        if !self.is_mounted {
            return Ok(Site {
                folder,
                redirection: Redirection { overlay: None, path_map: PathMap::one(&project.top, &self.root) },
            });
        }
        mounting::mask(&project.top, &self.root, &self.listing)?;
        let overlay = Overlay {
            project: project.top.clone(),
            upper: self.root.clone(),
            spare: self.home.join("spare"),
            binds: vec![(project.objects.clone(), self.home.join("lent"))],
        };
        let folder = project.folder_in(&project.top);
        Ok(Site { folder, redirection: Redirection { overlay: Some(overlay), path_map: PathMap::default() } })
    }

    /// As a delivery does.
    fn remove_if_empty(&self, project: &Project, folder: &Path) -> io::Result<()> {
        if project.prefix.starts_with(folder) || self.listing.shared_folders().contains(folder) {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        }
        fs::remove_dir(self.root.join(folder))
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn is_roots(file: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (file.uid(), file.gid()) == (0, 0)
}
