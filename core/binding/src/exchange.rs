//! Turning a future that calls a binding's functions into a series of actions that the binding asks for.

use crate::fault::Fault;
use crate::task::{Subject, Task, TaskReport};
use async_channel::{Receiver, Sender};
use futures_lite::future::{Boxed, FutureExt, or};
use recoup_host::Halt;
use serde::Serialize;

/// The JSON of a result.
pub type Finished = Result<String, Fault>;

pub struct Action {
    pub kind: &'static str,
    /// What the function is to be called with, as JSON.
    pub body: String,
    pub task: Task,
}

pub enum Next {
    Action(Action),
    Finished(Finished),
}

/// The binding's end. The future stands still while the binding does an action.
pub struct Exchange {
    work: async_lock::Mutex<Option<Boxed<Finished>>>,
    actions: Receiver<Action>,
    /// Nothing is sent. The future sees it close when the binding gives up.
    open: Sender<()>,
}

/// The future's end.
#[derive(Clone)]
pub struct Caller {
    actions: Sender<Action>,
    open: Receiver<()>,
}

impl Exchange {
    pub fn new<F: Future<Output = Finished> + Send + 'static>(work: impl FnOnce(Caller) -> F) -> Self {
        let (asking, actions) = async_channel::unbounded();
        let (open, while_open) = async_channel::bounded(1);
        let work = work(Caller { actions: asking, open: while_open }).boxed();
        Self { work: Some(work).into(), actions, open }
    }

    /// Dropping this future loses nothing, since the work stays in the exchange.
    pub async fn next(&self) -> Next {
        let mut held = self.work.lock().await;
        let Some(work) = held.as_mut() else { return Next::Finished(Err(Halt::Leaving.into())) };
        let action = async {
            match self.actions.recv().await {
                Ok(action) => Next::Action(action),
                Err(_) => std::future::pending().await,
            }
        };
        let next = or(async { Next::Finished(work.await) }, action).await;
        if matches!(next, Next::Finished(_)) {
            *held = None;
        }
        next
    }

    /// Has the work end as soon as it is next waited for.
    pub fn abandon(&self) {
        self.open.close();
    }

    /// Gives up. It returns once a report that was made is on the record, and so is the loss of any other work.
    pub async fn close(&self) {
        self.abandon();
        // The lock is kept, so that a second call waits too.
        let mut held = self.work.lock().await;
        if let Some(work) = held.take() {
            _ = work.await;
        }
    }
}

impl Caller {
    /// Has the binding do an action. An exchange that is closed first gives [`TaskReport::Stopped`].
    pub async fn ask(&self, kind: &'static str, body: &impl Serialize, subject: Subject) -> TaskReport {
        let (reported, _waiting) = self.mention(kind, body, subject);
        let closed = async {
            self.closed().await;
            None
        };
        or(async { reported.recv().await.ok() }, closed).await.unwrap_or(TaskReport::Stopped)
    }

    /// Hands the binding an action. Gives where its report will come, and what to keep while that is wanted.
    pub fn mention(
        &self,
        kind: &'static str,
        body: &impl Serialize,
        subject: Subject,
    ) -> (Receiver<TaskReport>, Sender<()>) {
        let body = serde_json::to_string(body).expect("an action is JSON");
        let (report, reported) = async_channel::bounded(1);
        let (waiting, wanted) = async_channel::bounded(1);
        _ = self.actions.try_send(Action { kind, body, task: Task { subject, report, wanted } });
        (reported, waiting)
    }

    /// Waits for something that may be given up halfway. `None` means that the binding has.
    pub async fn unless_closed<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let closed = async {
            self.closed().await;
            None
        };
        or(closed, async { Some(work.await) }).await
    }

    async fn closed(&self) {
        _ = self.open.recv().await;
    }
}

pub fn json(value: &impl Serialize) -> Finished {
    Ok(serde_json::to_string(value)?)
}
