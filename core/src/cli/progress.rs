//! Progress: a line for each event and, on a terminal, a live line of what runs.

use super::labels::Live;
use crate::{AsyncLedger, RunId, WaitsFor};
use indicatif::{ProgressBar, ProgressStyle};
use recoup_common::lock;
use recoup_projector::{Commit, Completion, Diagnosis, Ending, Event, Span, State, StepPath, Wait, display};
use recoup_replay::with_item;
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Clone)]
pub struct Progress {
    /// Hidden unless standard error is a terminal.
    live: ProgressBar,
    running: Arc<Mutex<BTreeSet<StepPath>>>,
    labels: Arc<Live>,
}

/// One event as a line of a history, with its time since the run's start.
pub fn line(elapsed: Span, line: &display::Line) -> String {
    format!("{elapsed:>7}  {line}")
}

/// What a run waits for, to follow "waits for".
pub fn awaited(run: &RunId, waits: Vec<Wait>) -> String {
    display::list(&WaitsFor::all(run, waits))
}

impl Progress {
    pub fn new(ledger: &AsyncLedger) -> Self {
        let style = ProgressStyle::with_template("{elapsed:>5} {spinner}  {wide_msg}")
            .expect("the template is valid");
        let live = ProgressBar::new_spinner().with_style(style);
        if !live.is_hidden() {
            live.enable_steady_tick(Duration::from_millis(100));
        }
        Self { live, running: Arc::default(), labels: Arc::new(Live::new(ledger)) }
    }

    pub fn show(&self, state: &State, commit: &Commit) {
        let mut lines = String::new();
        let elapsed = commit.at - state.started.unwrap_or(commit.at);
        for (event, told) in self.labels.lines(state, commit) {
            lines += &format!("{}\n", tint(event).apply_to(line(elapsed, &told)));
        }
        self.live.suspend(|| _ = std::io::stderr().write_all(lines.as_bytes()));
        if !self.live.is_hidden() {
            self.live.set_message(self.summary(state, commit));
        }
    }

    fn summary(&self, state: &State, commit: &Commit) -> String {
        let mut running = lock(&self.running);
        for event in &commit.events {
            if let Event::AttemptStarted { step, .. }
            | Event::GenerationStarted { step, .. }
            | Event::Resumed { step, .. }
            | Event::IterationStarted { step, .. } = event
            {
                running.insert(step.clone());
            }
        }
        running.retain(|step| matches!(state.steps[step].phase, recoup_projector::Phase::Running(_)));
        let name = |step| with_item(step, self.labels.item(state, step).as_deref());
        match (running.is_empty(), state.open_gate_count()) {
            (false, _) => format!("running {}", display::list(&running.iter().map(name).collect::<Vec<_>>())),
            (true, 0) => match state.first_waits() {
                waits if waits.is_empty() => "waiting".into(),
                waits => format!("waiting for {}", awaited(&state.run, waits)),
            },
            (true, _) => "waiting for a person; `recoup inbox` shows how to answer".into(),
        }
    }

    pub fn finish(&self) {
        self.live.finish_and_clear();
    }
}

fn tint(event: &Event) -> console::Style {
    let style = console::Style::new().for_stderr();
    match event {
        Event::Completed { how: Completion::GaveUp | Completion::Skipped, .. } => style,
        Event::Completed { .. }
        | Event::Undone { .. }
        | Event::Ended { ending: Ending::Completed { .. } } => style.green(),
        Event::GateOpened { diagnosis: Diagnosis::Approval, .. } => style.cyan(),
        Event::GateOpened { .. } | Event::GateClimbed { .. } | Event::Critiqued { .. } => style.yellow(),
        Event::Unavailable { .. } | Event::EngineAwaited { .. } | Event::VerifierAwaited { .. } => {
            style.yellow()
        }
        Event::Sleeping { .. } | Event::Listening { .. } => style.cyan(),
        Event::GaveUp { .. } | Event::Stalled { .. } => style.red(),
        Event::AttemptFailed { .. } | Event::GenerationFailed { .. } | Event::Ended { .. } => style.red(),
        Event::Dispatched { dispatch, .. } if !dispatch.delivered() => style.red(),
        Event::SignalFailed { .. } | Event::UndoFailed { .. } | Event::Raised { .. } => style.red(),
        _ => style,
    }
}
