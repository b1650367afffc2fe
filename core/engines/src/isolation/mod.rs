//! Isolation: an engine works in a private view of the repository, its changes are verified in a second
//! one, and only then do they leave.
//!
//! A view is a folder with a copy of the files that git does not ignore. Where the system allows, each
//! program sees it as an overlay at the project's own path, so that every path and every dependency is
//! right as it stands. Otherwise the ignored files are copied too, and are pointed at the copy.

mod aside;
mod changes;
mod delivery;
mod disk;
mod history;
mod home;
mod listing;
mod mounting;
mod objects;
mod pointing;
mod project;
mod repository;
mod stamps;
#[cfg(test)]
mod tests;
mod view;
mod work;

pub(crate) use aside::clear_away;
pub(crate) use changes::FileChanges;
pub(crate) use delivery::Undelivered;
pub(crate) use disk::Lock;
pub use project::top;

use aside::RecoveryNote;
use home::Home;
use listing::Listing;
use objects::Objects;
use project::Project;
use recoup_common::Program;
use recoup_ledger::JobFiles;
use recoup_process::{PathMap, Redirection};
use repository::Template;
use std::path::{Path, PathBuf};
use view::View;
use work::{Baseline, Work};

/// What an attempt starts from. The ignored files are the user's in either case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum StartFrom {
    WorkingTree,
    /// A commit's full id.
    Commit(String),
}

/// Where a door or a verifier works.
#[derive(Clone)]
pub(crate) struct Site {
    pub folder: PathBuf,
    pub redirection: Redirection,
}

/// Who works in a view. A function runs in this process, which cannot enter a mount.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunsAs {
    Program,
    Function,
}

/// What is known of an engine's work besides its changes.
#[derive(Default)]
pub(crate) struct Collected {
    /// What it changed and will not be delivered.
    pub left_behind: Vec<PathBuf>,
    /// Whether its files have no change, while a branch or a stash in its view has.
    pub is_stranded: bool,
}

/// One job's views.
pub(crate) struct Isolation {
    project: Project,
    start: StartFrom,
    home: Home,
    objects: Objects,
    /// Why no overlay will do, once that has been tried.
    obstacle: Option<Option<String>>,
    engine: Option<View>,
    verifier: Option<View>,
    /// What the engine's view was opened with, and how it then stood after `setup`.
    opened: Option<(Work, Baseline)>,
    /// The attempt's changes as they were last collected, on the latest base that they were merged onto.
    work: Option<Work>,
    /// What that base was made from.
    basis: Listing,
}

impl Isolation {
    /// Takes over the work of a paused attempt, if an earlier driver left one behind `link`.
    pub fn open(link: &Path, folder: &Path, ledger: Option<&Path>, start: StartFrom) -> Result<Self, String> {
        let project = Project::at(folder, ledger)?;
        let home = Home::find(link).map_or_else(|| Home::create(link, &project.top), Ok)?;
        let objects = Objects::create(home.path.join("git"), &project)?;
        let work = aside::recover(&home)?;
        if let StartFrom::Commit(commit) = &start {
            let checkout = home.path.join("checkout");
            disk::remove_all(&checkout);
            project::check_out(&project.top, commit, &checkout, &home.path.join("checkout-index"))?;
        }
        let basis = Listing::default();
        Ok(Self {
            project,
            start,
            home,
            objects,
            obstacle: None,
            engine: None,
            verifier: None,
            opened: None,
            work,
            basis,
        })
    }

    fn list(&self) -> Result<Listing, String> {
        let tree = Listing::of_tree(&self.project.top, self.project.ledger.as_deref())?;
        match self.start {
            StartFrom::WorkingTree => Ok(tree),
            StartFrom::Commit(_) => Listing::of_checkout(&self.home.path.join("checkout"), &tree),
        }
    }

    /// A view of what there is to start from now, made out of the `old` one if that can be.
    fn fresh(&mut self, old: Option<View>, role: &str, runs_as: RunsAs) -> Result<View, String> {
        let commit = if let StartFrom::Commit(commit) = &self.start { Some(commit.as_str()) } else { None };
        let (listing, template) = std::thread::scope(|threads| {
            let template = threads.spawn(|| Template::read(&self.project, commit));
            (self.list(), template.join().expect("reading does not panic"))
        });
        let listing = listing?;
        if runs_as == RunsAs::Program && self.obstacle.is_none() {
            let trial = self.home.path.join(format!("trial-{:x}", fastrand::u64(..)));
            let obstacle = mounting::obstacle(&self.project, &listing, &trial);
            tracing::info!(obstacle, "tried an overlay");
            self.obstacle = Some(obstacle);
        }
        let is_mounted = runs_as == RunsAs::Program && self.obstacle == Some(None);
        let old = old.filter(|old| old.is_mounted == is_mounted);
        let mut view = old.unwrap_or_else(|| View::new(&self.home.path, role, &self.project, is_mounted));
        view.refresh((&self.project, &self.objects), listing, &template?)?;
        Ok(view)
    }

    fn written_out(&self, work: &Work, listing: &Listing) -> Result<FileChanges, String> {
        let moved = self.engine.as_ref().map(|view| PathMap::one(&view.root, &self.project.top));
        FileChanges::of(
            work,
            listing,
            &self.objects,
            (self.home.path.join("changes"), &moved.unwrap_or_default()),
        )
    }

    fn save(&self, work: &Work, prepared: Option<&Baseline>) -> Result<(), String> {
        let view = self.engine.as_ref().map(|view| view.root.clone()).unwrap_or_default();
        let prepared = prepared.map(|prepared| prepared.tree.clone());
        RecoveryNote { top: self.project.top.clone().into(), view: view.into(), work: work.clone(), prepared }
            .save(&self.home)
    }

    /// Whether the engine's view is still the one to go on in. It is not once its work has a newer base.
    pub fn is_current(&self) -> bool {
        self.opened.is_some() && self.engine.as_ref().is_some_and(|view| view.listing.is_same(&self.basis))
    }

    /// Makes the engine a fresh view, with the attempt's work so far. The inner error is a conflict.
    pub fn enter(&mut self, runs_as: RunsAs) -> Result<Result<Site, String>, String> {
        self.opened = None;
        if let Some(work) = &self.work {
            self.save(work, None)?;
        }
        let old = self.engine.take();
        let view = self.fresh(old, "tree", runs_as)?;
        let work = self
            .work
            .as_ref()
            .map_or_else(|| Ok(Ok(Work::none(&view.base))), |it| it.onto(&view.base, &self.objects));
        let view = &*self.engine.insert(view);
        let work = match work? {
            Ok(work) => work,
            Err(conflict) => return Ok(Err(conflict)),
        };
        self.basis = view.listing.clone();
        let changes = self.written_out(&work, &self.basis)?;
        let view = self.engine.as_ref().expect("it was just made");
        let site = view.open(&self.project, &changes)?;
        let baseline = Baseline { tree: work.tree.clone(), stamps: Some(stamps::stamps(&view.root)?) };
        self.opened = Some((work.clone(), baseline));
        self.work = Some(work);
        Ok(Ok(site))
    }

    /// Whatever happens in its view from now on is the engine's doing.
    pub fn hand_over(&mut self, was_set_up: bool) -> Result<(), String> {
        let (Some(view), Some((work, baseline))) = (&self.engine, &mut self.opened) else { return Ok(()) };
        if was_set_up {
            *baseline = baseline.compare(&view.root, &self.project, &self.objects)?.now;
        }
        let work = work.clone();
        let baseline = Baseline { tree: baseline.tree.clone(), stamps: None };
        self.save(&work, Some(&baseline))
    }

    /// Reads the engine's changes from its view. The inner error says why they cannot be delivered.
    pub fn collect(&mut self) -> Result<Result<Collected, String>, String> {
        let (Some(view), Some((work, prepared))) = (&self.engine, &self.opened) else {
            return Ok(Ok(Collected::default()));
        };
        self.basis = view.listing.clone();
        let work = self.work.insert(work.and(prepared, &view.root, &self.project, &self.objects)?);
        if let Some(name) = work.entangled.first() {
            return Ok(Err(format!(
                "it changed the same lines of {name:?} as `setup` did, whose changes are not delivered"
            )));
        }
        match history::on_its_start(work, &view.root, &view.head, &self.objects)? {
            Ok(own) => *work = own,
            Err(conflict) => return Ok(Err(conflict)),
        }
        Ok(Ok(Collected {
            left_behind: Vec::from_iter(work.left_behind.iter().cloned()),
            is_stranded: work.tree == work.base && history::has_stranded_work(&view.root, &self.objects)?,
        }))
    }

    /// The collected work, on its latest base.
    pub fn changes(&self) -> Result<FileChanges, String> {
        self.written_out(self.work.as_ref().ok_or("its workspace is gone")?, &self.basis)
    }

    /// Makes a fresh view of the collected work, on top of what there is now. The inner error is a conflict.
    pub fn stage(&mut self, runs_as: RunsAs) -> Result<Result<Site, String>, String> {
        let old = self.verifier.take();
        let view = self.fresh(old, "check", runs_as)?;
        let staged =
            match self.work.as_ref().ok_or("its workspace is gone")?.onto(&view.base, &self.objects)? {
                Ok(work) => {
                    self.work = Some(work);
                    self.basis = view.listing.clone();
                    Ok(view.open(&self.project, &self.changes()?)?)
                }
                Err(conflict) => Err(conflict),
            };
        self.verifier = Some(view);
        Ok(staged)
    }

    /// Refuses a copy from which `verifier` would reach the user's own code. `None` is a function.
    pub fn check_dependencies(&self, site: &Site, verifier: Option<&Program>) -> Result<(), String> {
        let why = match (verifier, self.obstacle.clone().flatten()) {
            (None, _) => "a verifier that is a function works in a copy".to_owned(),
            (Some(_), Some(obstacle)) => format!("the verifier works in a copy, since {obstacle}"),
            (Some(_), None) => return Ok(()),
        };
        let Some(view) = &self.engine else { return Ok(()) };
        let folder = if site.redirection.overlay.is_some() {
            view.root.join(&self.project.prefix)
        } else {
            site.folder.clone()
        };
        match pointing::stray(&self.project.top, (&view.root, &folder), verifier) {
            Some(stray) => Err(format!(
                "{why}, and {stray} would lead it back to your own files; give a `setup` that installs the \
                 project inside the workspace, and verify with that"
            )),
            None => Ok(()),
        }
    }

    /// How the files to start from have moved since the work was last put on top of them.
    pub fn movement(&self, changes: &FileChanges) -> Result<Movement, String> {
        let now = self.list()?;
        let is_mounted = self.verifier.as_ref().is_some_and(|view| view.is_mounted);
        Ok(if now.is_same(&self.basis) {
            Movement::None
        } else if delivery::overtaken(&now.root, &self.basis, changes).is_some() {
            Movement::InTheWay
        } else if is_mounted && !now.neighbours.is_subset(&self.basis.neighbours) {
            Movement::InSight
        } else {
            Movement::Elsewhere
        })
    }

    /// The folder to lock for a delivery, if deliveries can get in each other's way.
    pub fn delivery_lock_folder(&self) -> Option<PathBuf> {
        (self.start == StartFrom::WorkingTree).then(|| self.project.git.clone())
    }

    /// Brings changes to the user's tree, all or none. Gives the files that it replaced and git does not
    /// hold, which are kept among the originals.
    pub fn deliver(
        &mut self,
        changes: &FileChanges,
        job_files: &JobFiles,
    ) -> Result<Vec<PathBuf>, Undelivered> {
        let work = self.work.as_ref().ok_or_else(|| "its workspace is gone".to_owned())?;
        let precious = match self.project.head() {
            Some(head) => self.objects.differing(&head, &work.base, "AMT")?,
            None => changes.names().cloned().collect(),
        };
        aside::write_patch(work, &self.objects, &job_files.patch)?;
        delivery::deliver(&self.project, &self.basis, changes, &job_files.originals())?;
        self.forget();
        _ = std::fs::remove_file(&job_files.patch);
        Ok(delivery::keep_only(&job_files.originals(), changes, &precious))
    }

    /// The attempt's work has been delivered or set aside, and the next attempt starts without it.
    pub fn forget(&mut self) {
        RecoveryNote::forget(&self.home);
        self.opened = None;
        self.work = None;
    }

    /// Keeps the changes of an attempt that is over as a patch.
    pub fn set_aside(&mut self, patch: &Path) -> Result<(), String> {
        if RecoveryNote::exists(&self.home) {
            if self.is_current() {
                // Changes that cannot be delivered are kept all the same.
                _ = self.collect()?;
            }
            if let Some(work) = &self.work {
                aside::write_patch(work, &self.objects, patch)?;
            }
        }
        self.forget();
        Ok(())
    }

    /// Removes the views, unless they hold the work of an attempt that is not over.
    pub fn close(self) {
        if !RecoveryNote::exists(&self.home) {
            self.home.remove();
        }
    }
}

/// What has happened to the files that some changes were made on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Movement {
    None,
    /// Only other files have changed.
    Elsewhere,
    /// A file has appeared where an overlay shows it.
    InSight,
    /// A file that the changes touch has changed.
    InTheWay,
}
