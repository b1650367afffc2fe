//! How a workflow's files differ from what a run recorded.

use super::{Flow, StepBody, Workflow};
use recoup_projector::RunId;
use std::path::Path;

/// An edit that a run does not follow.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    /// The run.
    pub run: RunId,
    /// Which file differs, as a sentence without its full stop.
    pub what: String,
    /// Why [`Runner::reload`](crate::Runner::reload) cannot adopt it, if it cannot.
    pub obstacle: Option<String>,
}

impl Workflow {
    /// Reads the files of a recorded workflow again.
    pub(crate) fn edit(&self, run: &RunId) -> Option<Edit> {
        let (what, obstacle) = match Self::read(&self.file) {
            Ok(now) => {
                let now = now.in_place_of(self);
                if now == *self {
                    return None;
                }
                let file = self.flow.changed_part(&now.flow, &self.file);
                let file = file.unwrap_or_else(|| self.file.display().to_string());
                (format!("{file} has changed since {run} recorded it"), self.check_reload(&now).err())
            }
            Err(error) => {
                (format!("{} no longer reads as {run} recorded it", self.file.display()), Some(error))
            }
        };
        let first_line =
            |error: recoup_ledger::Error| error.to_string().lines().next().unwrap_or_default().to_owned();
        Some(Edit { run: run.clone(), what, obstacle: obstacle.map(first_line) })
    }
}

impl Flow {
    /// The cards file or the sub-workflow that differs, if one does.
    fn changed_part(&self, now: &Self, top: &Path) -> Option<String> {
        if let Some((was, is)) = self.cards.as_ref().zip(now.cards.as_ref()).filter(|(was, is)| was != is) {
            return Some(is.file.as_ref().or(was.file.as_ref())?.display().to_string());
        }
        self.steps.iter().zip(&now.steps).find_map(|(step, edited)| match (&step.action, &edited.action) {
            (StepBody::Workflow(was), StepBody::Workflow(is)) if was != is => was
                .changed_part(is, top)
                .or_else(|| Some(format!("the sub-workflow of the step {} in {}", step.name, top.display()))),
            _ => None,
        })
    }
}
