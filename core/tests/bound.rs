//! The bound that `recoup check` prints, against random runs that nobody answers.

use recoup::projector::{Event, PaidBy, StepPath};
use recoup::workflow::{Bound, Workflow};
use recoup_testkit::simulator::{each_seed, seeds, unattended};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The row that speaks for a step. A sub-workflow that is written in a file has none.
fn row<'a>(bounds: &'a [Bound], step: &StepPath) -> Option<&'a Bound> {
    // A bound speaks for all items alike, and nested fan-outs are one in the files.
    let mut names: Vec<String> = Vec::new();
    for name in step.as_str().split('/') {
        match names.last_mut().filter(|_| name.parse::<u32>().is_ok()) {
            Some(group) => *group = format!("{}/*", group.trim_end_matches("/*")),
            None => names.push(name.into()),
        }
    }
    (1..=names.len()).find_map(|known| {
        let path = names[..known].join("/") + &"/?".repeat((names.len() - known).min(2));
        bounds.iter().find(|bound| bound.path == path)
    })
}

#[test]
fn no_unanswered_run_passes_its_printed_bound() {
    let reached = AtomicBool::new(false);
    each_seed(300, |seed| {
        let (scenario, files) = unattended(seed);
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
        let bounds = Workflow::read(folder.path().join("top.toml")).unwrap().bounds();
        let mut used = BTreeMap::<_, (u64, u64)>::new();
        for event in scenario.events() {
            let (step, attempts, executions) = match event {
                Event::AttemptStarted { step, warrant: PaidBy::Wait { .. }, .. } => (step, 0, 1),
                Event::AttemptStarted { step, .. } => (step, 1, 1),
                Event::IterationStarted { step, .. } | Event::Resumed { step, .. } => (step, 0, 1),
                Event::GenerationStarted { step, .. } if row(&bounds, step).is_some() => (step, 1, 1),
                _ => continue,
            };
            let used = used.entry(step).or_default();
            let bound = row(&bounds, step).unwrap();
            *used = (used.0 + attempts, used.1 + executions);
            let within = used.0 <= bound.attempts && used.1 <= bound.executions;
            assert!(within, "seed {seed}: {step} uses {used:?}, past {bound:?}\n{}", scenario.last_lines(40));
            let budget = scenario.state().setup.budget.attempts;
            reached.fetch_or(used.0 == bound.attempts && used.0 > budget.into(), Relaxed);
        }
    });
    assert!(reached.into_inner() || seeds(300).count() < 300, "no run tried a nested bound");
}
