//! The facts behind the decisions that open completed work again: rounds of review, declines and reruns.

use super::basis::Reader;
use recoup_projector::{Event, Reopening};

impl Reader<'_> {
    pub fn read_review(&mut self, event: &Event) -> Option<()> {
        match event {
            Event::SentBack { step, gate } | Event::Withdrawn { step, gate } => {
                self.answered(*gate)?;
                let approval = &self.state.gates.get(gate)?.step;
                let fact = format!("{approval} revises {step}, or work that it came from");
                self.basis.fact(fact, &self.sources.step(approval).declared);
                self.basis.unless("another step that had used its work");
            }
            Event::Reopened { step, why, .. } => {
                self.rerun();
                let sources = self.sources.step(step);
                let from = match why {
                    Reopening::Unfinished => &sources.starts,
                    Reopening::Rejected => &self.sources.rejection,
                    Reopening::Undone | Reopening::HalfUndone => {
                        let holders = step.ancestors().map(|holder| &self.sources.step(&holder).undoing);
                        std::iter::once(&sources.undoing).chain(holders).find(|it| !it.is_empty())?
                    }
                    _ => &sources.completions,
                };
                self.basis.fact(why.to_string(), from);
            }
            Event::Rerun { previous, .. } => {
                let spent = self.state.spent;
                let fact = format!("{previous} had ended, with a cost of {} that stays spent", spent.cost);
                self.basis.fact(fact, &[self.seq]);
            }
            _ => {
                self.basis
                    .fact("something that it needs is declined, or holds a decline", &self.sources.declines);
                self.basis.unless("an approval there");
            }
        }
        Some(())
    }

    pub fn answered(&mut self, gate: u32) -> Option<()> {
        let answer = self.state.gates.get(&gate)?.answer.as_ref()?;
        self.basis
            .fact(format!("{} was answered: {answer}", self.state.gate_id(gate)), self.sources.gate(gate));
        Some(())
    }

    pub fn rerun(&mut self) {
        self.basis.fact("a person had the run go on as a successor", self.sources.rerun.as_slice());
    }
}
