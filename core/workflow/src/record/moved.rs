//! A recorded workflow in a project that has since been moved or copied.
//!
//! A run's records all name the folders that it began in, so that its keys do not depend on where it is driven.

use super::{Flow, StepBody, Workflow};
use recoup_ledger::relocation;
use recoup_ledger::relocation::Relocation;
use recoup_ledger::{Checkpoint, Error, LedgerHandle};
use std::path::{Path, PathBuf};

impl Workflow {
    /// How the project of this record has moved, if it has. It is an error if that cannot be told.
    pub(crate) async fn find_relocation(&self, run: &Checkpoint) -> Result<Option<Relocation>, Error> {
        let ledger = run.ledger();
        let was = match &self.start.ledger {
            Some(was) => was.clone(),
            None if relocation::surroundings(ledger)
                .first()
                .is_none_or(|folder| self.file.starts_with(folder)) =>
            {
                return Ok(None);
            }
            None => match self.original_ledger(ledger).await {
                Some(was) => was,
                None => return self.guess_relocation(run),
            },
        };
        let Some(relocation) = relocation::find(ledger, &was, &self.file) else { return Ok(None) };
        let file = relocation.apply(&self.file);
        if file.exists() {
            return Ok(Some(relocation));
        }
        // With no file beside it, the ledger has moved alone, unless it is a copy.
        if run.state().restores > 0 || !relocation::has_twin_at(ledger, &was).await {
            return Ok(None);
        }
        Err(Error::Invalid(format!(
            "{} began in {}, and this is a copy of its ledger; put the workflow at {} to go on in the copy",
            run.state().run,
            relocation.from.display(),
            file.display()
        )))
    }

    /// Format 1 did not record the ledger's place. If the project was copied, the original is still there.
    async fn original_ledger(&self, ledger: &LedgerHandle) -> Option<PathBuf> {
        let now = ledger.place()?;
        for project in now.ancestors().skip(1) {
            let inside = now.strip_prefix(project).ok()?;
            for place in self.file.ancestors().skip(1).map(|folder| folder.join(inside)) {
                if relocation::has_twin_at(ledger, &place).await {
                    return Some(place);
                }
            }
        }
        None
    }

    /// If it was moved, the old file is gone and one with the same steps lies beside the ledger.
    fn guess_relocation(&self, run: &Checkpoint) -> Result<Option<Relocation>, Error> {
        let folders = relocation::surroundings(run.ledger());
        if self.file.exists() && folders.iter().any(|folder| self.file.starts_with(folder)) {
            return Ok(None);
        }
        let mut fitting = Vec::new();
        for to in folders {
            for from in self.file.ancestors().skip(1) {
                let relocation = Relocation { from: from.to_owned(), to: to.to_owned() };
                let found = Self::read(relocation.apply(&self.file));
                if found.is_ok_and(|found| self.check_reload(&found).is_ok()) {
                    fitting.push(relocation);
                }
            }
        }
        let Some(widest) = fitting.pop() else { return Ok(None) };
        let file = widest.apply(&self.file);
        let rival = fitting.iter().map(|other| other.apply(&self.file)).find(|other| *other != file);
        match rival.or(Some(self.file.clone()).filter(|old| old.exists())) {
            None => Ok(Some(widest)),
            Some(rival) => Err(Error::Invalid(format!(
                "the project of {} may have moved, and its workflow is either {} or {}; rename the other one",
                run.state().run,
                file.display(),
                rival.display()
            ))),
        }
    }

    pub(crate) fn relocate(&mut self, relocation: &Relocation) {
        self.file = relocation.apply(&self.file);
        self.flow.relocate(relocation);
    }

    /// Whether a file that is named for a known run is the one that it follows. The same file elsewhere will do
    /// if the recorded one is not there, as on another machine.
    pub(crate) fn is_read_from(&self, named: &Self) -> bool {
        let resolved = |file: &Path| file.canonicalize().ok();
        if self.file.exists() || self.file == named.file {
            return resolved(&self.file) == resolved(&named.file);
        }
        let mut there = named.clone();
        there.relocate(&Relocation { from: named.flow.folder.clone(), to: self.flow.folder.clone() });
        there.file == self.file && self.check_reload(&there).is_ok()
    }
}

impl Flow {
    pub(crate) fn relocate(&mut self, relocation: &Relocation) {
        self.folder = relocation.apply(&self.folder);
        if let Some(file) = self.cards.as_mut().and_then(|cards| cards.file.as_mut()) {
            *file = relocation.apply(file);
        }
        for step in &mut self.steps {
            step.action.relocate(relocation);
        }
    }
}

impl StepBody {
    pub(crate) fn relocate(&mut self, relocation: &Relocation) {
        if let Self::Workflow(flow) = self {
            flow.relocate(relocation);
        }
    }
}
