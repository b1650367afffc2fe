//! The host protocol as JSON, so that a binding for another language only calls its user's functions.
//!
//! A binding holds [`Handle`]s and sends them requests, such as `{"status": "may"}`. A request that needs no
//! waiting goes to [`Handle::tell`], and any other to [`Handle::ask`]. Each gets a [`Message`] back.
//!
//! The requests `run`, `step`, `approval` and `dispatch` give an *exchange*. The binding asks that for the `next`
//! message, which is either the result or an *action* with a task's handle. It does the action, tells the task a
//! `report`, and asks again. If it gives up, it asks the exchange to `close`.
//!
//! | Action | What to do | What to report |
//! |---|---|---|
//! | `pass` | Call the workflow's function. Its steps are requests to the task. | `returned`, `halted` or `raised` |
//! | `work` | Call the step's function. | `returned`, `unstorable`, `raised` or `stopped` |
//! | `verify`, `judge` | Call the verifier of a step or of a job. | `returned`, `raised` or `stopped` |
//! | `door` | Call an engine's door. | `returned`, `ended`, `unstorable`, `raised` or `stopped` |
//! | `find-compensator` | Say whether there is one of that name. | `returned` |
//! | `compensate`, `notify` | Call the compensator or the notifier. | `returned`, `raised` or `stopped` |
//!
//! No Rust thread ever calls the other language. Its functions run where it asked for the next action, so its
//! signals, its cancellation and its exit need no care here.

mod call;
mod exchange;
mod failure;
mod fault;
mod handle;
mod job;
mod ledger;
mod operation;
mod options;
mod process;
mod run;
mod step;
mod task;

pub use handle::{Handle, Message};
pub use operation::{Bell, Operation};
pub use process::after_fork;
