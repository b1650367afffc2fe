//! `check`.

use super::output::{self, count, indent, table};
use super::{Cli, Exit, Finish};
use crate::workflow::{Bound, Workflow};
use std::path::Path;

impl Cli {
    pub fn check(&self, file: &Path) -> Finish {
        let workflow = Workflow::read(file)?;
        let bounds = workflow.bounds();
        let is_fixed = |bound: &&Bound| !bound.path.contains(['*', '?']);
        let total =
            bounds.iter().filter(is_fixed).fold(0u64, |total, bound| total.saturating_add(bound.executions));
        let estimated = workflow.estimated_steps();
        if self.json {
            output::json(
                &serde_json::json!({ "workflow": workflow.name(), "executions": total, "steps": bounds, "estimated": estimated }),
            )?;
            return Ok(Exit::Done);
        }
        let mut text = format!(
            "{} is valid. Unless a person allows more, it makes at most {}",
            workflow.name(),
            count(total, "execution")
        );
        if !bounds.iter().all(|bound| is_fixed(&bound)) {
            text += ",\nplus those shown for each item (*) and each generated step (?, or ?/? inside a sub-workflow), of which there can be 10,000";
        }
        let row = |bound: &Bound| {
            vec![
                bound.path.clone(),
                count(bound.attempts, "attempt"),
                count(bound.waits, "wait"),
                count(bound.executions, "execution"),
            ]
        };
        output::text(&format!(
            "{text}.\n\n{}",
            indent(&table(&bounds.iter().map(row).collect::<Vec<_>>()), "  ")
        ))?;
        if !estimated.is_empty() {
            output::text(&format!(
                "\nThe cost limit rests on an estimate for {}.\n\
                A step that declares `cost`, the most that one iteration takes, never starts unless that fits.",
                estimated.join(", ")
            ))?;
        }
        Ok(Exit::Done)
    }
}
