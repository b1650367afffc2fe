//! A run's events, for a binding's log and its user's listener.

use async_channel::{Receiver, Sender};
use recoup_ledger::Observer;
use recoup_ledger::clock::timestamp;
use recoup_projector::{Category, Commit, Ending, Event, State, display};
use serde::Deserialize;
use serde_json::{Value, json};
use std::sync::Arc;

/// The events that are recorded while one driver has a run. They end when it leaves.
#[derive(Clone)]
pub struct Events(Receiver<Value>);

/// Which events a binding will ask for.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wanted {
    #[default]
    None,
    /// Failures, gates and endings.
    Logged,
    All,
}

/// Dropping this ends them, whoever still has the observer.
pub struct Recording(Sender<Value>);

impl Drop for Recording {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Events {
    pub fn new(wanted: Wanted) -> (Self, Recording, Observer) {
        let (sender, receiver) = async_channel::unbounded();
        let recording = Recording(sender.clone());
        let observer = move |state: &State, commit: &Commit| {
            let is_wanted = |event: &&Event| {
                wanted == Wanted::All || (wanted == Wanted::Logged && level(event).is_some())
            };
            let wanted = commit.events.iter().filter(is_wanted);
            for (event, line) in wanted.filter_map(|event| Some((event, display::tell(&state.run, event)?))) {
                _ = sender.try_send(json!({
                    "run": state.run,
                    "at": timestamp(commit.at),
                    "subject": line.subject,
                    "text": display::harmless(&line.text),
                    "event": event,
                    "level": level(event),
                }));
            }
        };
        (Self(receiver), recording, Arc::new(observer))
    }

    /// All that have come, once there is one. An empty list is the end.
    pub async fn next(&self) -> Vec<Value> {
        let first = self.0.recv().await.ok();
        first.into_iter().chain(std::iter::from_fn(|| self.0.try_recv().ok())).collect()
    }
}

fn level(event: &Event) -> Option<&'static str> {
    match event {
        Event::Ended { ending: Ending::Completed { .. } } => Some("info"),
        Event::Dispatched { dispatch, .. } if dispatch.ending != Category::Finished => Some("warning"),
        Event::AttemptFailed { .. }
        | Event::GenerationFailed { .. }
        | Event::Unavailable { .. }
        | Event::UndoFailed { .. }
        | Event::GateOpened { .. }
        | Event::Ended { .. } => Some("warning"),
        _ => None,
    }
}
