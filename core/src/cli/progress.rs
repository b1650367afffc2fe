//! Progress: a line for each event and, on a terminal, a live line of what runs.

use crate::lock;
use indicatif::{ProgressBar, ProgressStyle};
use recoup_projector::{Commit, Diagnosis, Ending, Event, State, StepPath, story};
use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

#[derive(Clone)]
pub struct Progress {
    /// Hidden unless standard error is a terminal.
    live: ProgressBar,
    running: Arc<Mutex<BTreeSet<StepPath>>>,
}

/// One event as a line of a history, with its time since the run's start.
pub fn line(state: &State, commit: &Commit, event: &Event) -> Option<String> {
    let elapsed = commit.at - state.started.unwrap_or(commit.at);
    story::tell(&state.run, event).map(|line| format!("{elapsed:>7}  {line}"))
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{elapsed:>5} {spinner}  {wide_msg}")
            .expect("the template is valid");
        let live = ProgressBar::new_spinner().with_style(style);
        if !live.is_hidden() {
            live.enable_steady_tick(Duration::from_millis(100));
        }
        Self { live, running: Arc::default() }
    }

    pub fn show(&self, state: &State, commit: &Commit) {
        let mut lines = String::new();
        for event in &commit.events {
            lines.extend(line(state, commit, event).map(|line| format!("{}\n", tint(event).apply_to(line))));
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
            | Event::IterationStarted { step, .. } = event
            {
                running.insert(step.clone());
            }
        }
        running.retain(|step| matches!(state.steps[step].phase, recoup_projector::Phase::Running(_)));
        match (running.is_empty(), state.open_gate_count()) {
            (false, _) => format!("running {}", story::list(&running.iter().collect::<Vec<_>>())),
            (true, 0) => "waiting".into(),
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
        Event::Completed { .. }
        | Event::Undone { .. }
        | Event::Ended { ending: Ending::Completed { .. } } => style.green(),
        Event::GateOpened { diagnosis: Diagnosis::Approval, .. } => style.cyan(),
        Event::GateOpened { .. } | Event::GateClimbed { .. } | Event::Critiqued { .. } => style.yellow(),
        Event::AttemptFailed { .. } | Event::GenerationFailed { .. } | Event::Ended { .. } => style.red(),
        Event::Dispatched { dispatch, .. } if !dispatch.delivered() => style.red(),
        Event::SignalFailed { .. } | Event::UndoFailed { .. } => style.red(),
        _ => style,
    }
}
