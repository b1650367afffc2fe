//! The facts behind the decisions that know work by what it is: items, keys, arguments and doubts.

use super::basis::Reader;
use recoup_projector::display::{count, gist, list};
use recoup_projector::{Command, Completion, Digest, Event, Kind, StepPath, Suspicion};

impl Reader<'_> {
    pub fn read_identity(&mut self, event: &Event) -> Option<()> {
        match event {
            Event::Listed { step, new, .. } => self.listed(step, new.len())?,
            Event::Declared { step, .. } => self.newcomer(step)?,
            Event::Landed { step } => {
                let start = self.sources.step(step).starts.last().copied()?;
                self.basis.fact("its running attempt said `committed: true`", &[start, self.seq]);
            }
            Event::ValueKept { step } => {
                let sources = self.sources.step(step);
                self.basis.fact("it had completed", &sources.completions);
                self.basis.fact("it was then called with other arguments", &sources.divergences);
                self.basis.fact("a person confirmed the stored value", &[self.seq]);
            }
            Event::Suspected { step, suspicion } => self.suspicion(step, suspicion),
            Event::Completed { how: Completion::Reused, .. } => {
                self.basis.fact("a person confirmed that the work was done already", &[self.seq]);
                self.basis.unless("`fixed`, which would have run it");
            }
            Event::UndoMerged { undo, into } => self.merged(*undo, *into)?,
            Event::Raised { .. } => {
                self.basis.fact("its host reported a failure that no step had", &[self.seq]);
                self.basis.unless("the same failure inside a step, where it has attempts");
            }
            Event::Recovered => {
                self.basis.fact("its code had failed", &self.sources.step(&StepPath::body()).failures);
                let answered = matches!(self.commit.command, Command::Respond { .. });
                let over = if answered {
                    "a person answered"
                } else {
                    "it was called again, and did not fail there"
                };
                self.basis.fact(over, &[self.seq]);
            }
            Event::Restored => self.basis.fact("the run had not ended when its backup was made", &[self.seq]),
            _ => {}
        }
        Some(())
    }

    fn listed(&mut self, group: &StepPath, new: usize) -> Option<()> {
        let Command::List { items, .. } = &self.commit.command else { return None };
        self.basis.fact(format!("the list has {}", count(items.len(), "item")), &[self.seq]);
        let earlier = &self.sources.step(group).lists;
        if !earlier.is_empty() {
            self.basis
                .fact(format!("earlier lists had {} of them", items.len().saturating_sub(new)), earlier);
            self.basis.unless("an `item_id`, if these are earlier items with a field that has changed");
        }
        Some(())
    }

    fn newcomer(&mut self, path: &StepPath) -> Option<()> {
        let parent = path.parent()?;
        let holder = self.sources.step(&parent);
        if self.state.listed(path).is_some_and(|listed| listed.added_later) {
            self.basis.fact(format!("the first list of {parent} did not have it"), holder.lists.get(..1)?);
            self.basis.fact("a later list did", &self.sources.step(path).listed);
            self.basis.unless("the same value, or the same `item_id`, in the first list");
        } else if self.step(&parent)?.newcomer {
            self.basis.fact(
                format!("it is inside {parent}, which started with its budgets used up"),
                &holder.declared,
            );
        } else {
            self.basis.fact("its generator's first plan had no step of this name and kind", &[self.seq]);
            self.basis.unless("a name from that plan");
        }
        Some(())
    }

    /// Why an attempt has the key that it has. A step's first attempt has nothing to compare with.
    pub fn key(&mut self, path: &StepPath, key: u32) -> Option<()> {
        let step = self.step(path)?;
        let sources = self.sources.step(path);
        let last = *sources.keys.get(&step.key)?;
        let diverged = sources.divergences.last().filter(|seq| **seq > last);
        let completed = sources.completed_keys.get(&step.key);
        let (text, from) = match (sources.completed_keys.get(&key), diverged, completed) {
            _ if key == step.key && step.doubts > 0 => ("stays the same, since its work is in doubt", last),
            (Some(done), ..) => ("is the one under which the same work completed before", *done),
            _ if key == step.key => ("stays the same, since this is the same work again", last),
            _ if self.commit.rules == 1 => (
                "changes, as it did under version 1 of the rules after any completion, data or instruction",
                last,
            ),
            _ if sources.keys.contains_key(&key) => {
                ("is the one that the same work had before", sources.keys[&key])
            }
            _ if step.is_sent_back => ("changes, since its work was sent back", last),
            _ if sources.renewed > Some(last) => {
                ("changes, since the rerun asks for new work", sources.renewed?)
            }
            (_, Some(diverged), _) => ("changes, since it runs with other arguments", *diverged),
            (.., Some(done)) => ("changes, since its completed work had other inputs", *done),
            _ => ("changes, since a person has given it data or an instruction", last),
        };
        self.basis.fact(format!("its idempotency key {text}"), &[from]);
        Some(())
    }

    pub fn approved_other(&mut self, path: &StepPath, asked: &str, shown: Option<Digest>) -> Option<()> {
        let Kind::Approval { question, artifact } = &self.step(path)?.spec.kind else { return None };
        let approved = self.sources.step(path).completions.last_chunk::<1>()?;
        self.basis.fact(format!("what was approved asked: {}", gist(asked)), approved);
        if question != asked {
            self.basis.fact(format!("it now asks: {}", gist(question)), &[self.seq]);
        }
        if *artifact != shown {
            self.basis.fact("it now shows other values", &[self.seq]);
        }
        self.basis.unless("the same question and values on every pass, such as those that a step stored");
        Some(())
    }

    pub fn diverged(&mut self, path: &StepPath, names: &[String]) -> Option<()> {
        let sources = self.sources.step(path);
        match sources.starts.last_chunk::<1>() {
            Some(start) => self.basis.fact("it had started in this generation", start),
            None => self.basis.fact("it had completed without running", &sources.completions),
        }
        self.basis.fact(format!("these arguments now differ: {}", list(names)), &[self.seq]);
        if self.step(path)?.has_committed() {
            self.basis
                .fact("its work has taken effect, or may have, so it cannot run again", &sources.completions);
        }
        self.basis.unless("the same arguments on every pass, or leaving these out of the comparison");
        Some(())
    }

    pub fn suspicion(&mut self, path: &StepPath, suspicion: &Suspicion) {
        let own = self.sources.step(path);
        if !matches!(suspicion, Suspicion::Done(_) | Suspicion::Stopped) {
            self.basis.fact("it is irreversible", &own.declared);
        }
        match suspicion {
            Suspicion::Stopped => self.basis.fact("the earlier run's ending stopped it", &own.starts),
            Suspicion::Done(why) => {
                self.basis.fact("its work has taken effect", &own.completions);
                self.basis.fact(why.to_string(), &[self.seq]);
            }
            Suspicion::Replaces => {
                self.rerun();
                self.basis.fact(
                    "its list or plan has changed, and leaves out work that had taken effect",
                    &own.declared,
                );
                self.basis.unless("an `item_id`, by which a changed item is still known");
            }
            Suspicion::Restored => {
                self.basis.fact("the run was restored from a backup", &self.sources.restores);
                self.basis.unless("a backup that was made after it had completed");
            }
            Suspicion::Repeats(other) => {
                let sources = self.sources.step(other);
                self.basis
                    .fact(format!("{other} started with the same function and arguments"), &sources.starts);
                self.basis.fact(format!("{other} has since been called with others"), &sources.divergences);
                self.basis.unless("step names that follow the work, and not the order of the calls");
            }
        }
    }

    fn merged(&mut self, undo: u32, into: u32) -> Option<()> {
        let later = self.state.undos.get(&undo)?;
        let first = self.state.undos.get(&into)?;
        let text = format!("attempts {} and {} had the same key", first.attempt, later.attempt);
        self.basis.fact(text, &self.sources.step(&first.step).starts);
        self.basis.unless("other inputs, which would have made it other work");
        Some(())
    }
}
