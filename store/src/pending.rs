//! A result that another thread is working on.

use crate::{Append, Error};
use futures_channel::oneshot;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

/// The result of a call to a store. The call takes effect whether or not this is awaited.
#[derive(Debug)]
pub struct Pending<T> {
    result: oneshot::Receiver<Result<T, Error>>,
    _request: Option<Arc<Append>>,
}

pub(crate) type Reply<T> = oneshot::Sender<Result<T, Error>>;

impl<T> Pending<T> {
    pub(crate) fn new() -> (Reply<T>, Self) {
        let (reply, result) = oneshot::channel();
        (reply, Self { result, _request: None })
    }

    /// Has the caller's thread free the request. Threads that free each other's memory queue at the allocator's lock.
    pub(crate) fn keeping(self, request: Arc<Append>) -> Self {
        Self { _request: Some(request), ..self }
    }

    pub(crate) fn ready(value: T) -> Self {
        Self::settled(Ok(value))
    }

    pub(crate) fn settled(result: Result<T, Error>) -> Self {
        let (reply, pending) = Self::new();
        _ = reply.send(result);
        pending
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // A reply is dropped unsent only when the database panics, as sled does on some damage.
        let gave_up = |_| Err(Error::Damaged("its database crashed".into()));
        Pin::new(&mut self.result).poll(cx).map(|result| result.unwrap_or_else(gave_up))
    }
}
