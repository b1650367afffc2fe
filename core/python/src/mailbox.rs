//! How Rust has a Python function called: it leaves a request, which Python takes and answers.

use crate::answer::{Answer, answer};
use crate::{lock, op::Op};
use futures_channel::oneshot;
use pyo3::prelude::*;
use std::sync::Mutex;

#[pyclass(frozen)]
#[derive(Clone)]
pub struct Mailbox(async_channel::Sender<Request>, async_channel::Receiver<Request>);

#[pyclass(frozen)]
pub struct Request {
    subject: Mutex<Option<Answer>>,
    reply: Mutex<Option<oneshot::Sender<String>>>,
    /// Closes when the asker stops waiting.
    asker: async_channel::Receiver<()>,
}

impl Mailbox {
    /// `None` means that Python has stopped listening.
    pub async fn ask<T: for<'py> IntoPyObject<'py> + Send + 'static>(self, subject: T) -> Option<String> {
        let (reply, replied) = oneshot::channel();
        let (subject, reply) = (Mutex::new(Some(answer(Ok(subject)))), Mutex::new(Some(reply)));
        let (_waiting, asker) = async_channel::bounded(1);
        self.0.send(Request { subject, reply, asker }).await.ok()?;
        replied.await.ok()
    }

    pub async fn receive(&self) -> Option<Request> {
        self.1.recv().await.ok()
    }
}

#[pymethods]
impl Mailbox {
    #[new]
    pub fn new() -> Self {
        let (sender, receiver) = async_channel::unbounded();
        Self(sender, receiver)
    }

    /// The next request, or `None` once it is closed.
    fn next(&self) -> Op {
        let mailbox = self.clone();
        Op::new(async move { Ok(mailbox.receive().await) })
    }

    fn close(&self) {
        self.0.close();
    }
}

#[pymethods]
impl Request {
    /// What it is about. It can be taken once.
    fn take(&self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        let subject = lock(&self.subject).take();
        subject.map(|subject| subject(py)).transpose()
    }

    /// Ends once nobody waits for the reply.
    fn interrupted(&self) -> Op {
        let asker = self.asker.clone();
        Op::new(async move {
            _ = asker.recv().await;
            Ok("it was given up")
        })
    }

    fn reply(&self, json: String) {
        lock(&self.reply).take().map(|reply| reply.send(json));
    }
}
