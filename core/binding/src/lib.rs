//! The host protocol as JSON, so that a binding for another language only calls its user's functions.
//!
//! A binding is a thin native module over [`Handle`], [`Operation`], [`Bell`] and [`after_fork`], and a loop in its own
//! language. `tests/third_language.rs` is a whole small one. There is no C interface.
//!
//! It holds handles and sends them requests, such as `{"status": "bill-7"}`. A request that needs no waiting is
//! *told* with [`Handle::tell`], and any other is *asked* with [`Handle::ask`]. Each gets a [`Message`] back. An error's
//! body has the `name` of its class, a `message` and `facts`; `fault.rs` has the names.
//!
//! | Handle | Told | Asked | Bodies are in |
//! |---|---|---|---|
//! | a ledger | `run`, `dispatch`, `serve`, `gates`, `stop` | `start`, `result`, `send`, `inbox`, `status`, `salt`, `rerun`, `unfinished`, `arguments`, `log`, `cancel`, `respond` | `run.rs`, `job.rs`, `worker.rs`, `ledger.rs` |
//! | a rig | `ledger`, `script` | | `rig.rs` |
//! | a set of engines | `with-door`, `check-step` | | `job.rs`, `step.rs` |
//! | a subscription to gates, or to a run's events | | `next` | `events.rs` |
//! | an exchange | `abandon`; `notifications` and `events` if it is a run's, and `end-shift` if it is a worker's | `next`, `close` | |
//! | any task | `report` | `until-interrupted`, `mask` | `task.rs`, `failure.rs` |
//! | the task of a `pass` | `step`, `approval`, `wait`, `dispatch-step`, `give-way`, `salt` | `limits-cost` | `step.rs`, `job.rs` |
//! | the task of a `serve` | `run` | | `run.rs` |
//! | the task of other work | `fact`, `add-cost`, `hide`, `result-came`, `cancelled` | `record-cost`, `landed` | `handle.rs`, `task.rs` |
//!
//! `run`, `dispatch`, `serve`, `notifications` and the requests to a pass give an *exchange*. The binding asks that for the
//! `next` message, which is either the result or an *action* with a task's handle. It does the action, tells the task
//! a `report`, and asks again.
//!
//! | Action | Its body | What to call | What to report |
//! |---|---|---|---|
//! | `pass` | The run's arguments | The workflow's function | `returned`, `halted`, `raised`, or `failed` for a `StepFailed` that leaves a sub-workflow |
//! | `work` | The values that people have provided | The step's function | `returned`, `unstorable`, `raised` or `stopped` |
//! | `verify` | The value | The step's verifier | `returned`, `raised` or `stopped` |
//! | `door` | `[engine, brief, folder]` | The engine's door | `returned`, `ended`, `unstorable`, `raised` or `stopped` |
//! | `judge` | `[[engine, brief, folder], value]` | The job's verifier | `returned`, `raised` or `stopped` |
//! | `find-compensator` | A name | Nothing | `returned`, with whether there is one |
//! | `compensate` | `[name, facts, artifact]` | The compensator | `returned`, `raised` or `stopped` |
//! | `notify` | `[tier, gate]` or `[null, report]` | The tier's notifier, or `on_end` | `returned`, `raised` or `stopped` |
//! | `serve` | `[run, function]` | In the background, all that a call of that function's run would | `returned`, with whether it has the function, or `raised` |
//! | `warn` | A sentence | The log | Nothing |
//!
//! A verifier accepts with null or `true`, and a string is its critique. A step that halts gives the error `Halt`, whose
//! `message` the pass reports as `halted`. A user's value is plain JSON in `returned`. Inside any other request it is
//! JSON in a string, so that its bytes are kept.
//!
//! # What a binding must do
//!
//! No Rust thread ever calls the other language, so only the binding can know these things.
//!
//! - Tell `result-came` the moment that a function ends, so that a slow report does not make it late.
//! - Ask `landed` before reporting anything that says that work has landed.
//! - Tell `hide` a step's arguments when it fails or is critiqued, before asking for the next action.
//! - Wait on `until-interrupted` beside work that can be cancelled, and tell `cancelled` when giving work up.
//! - Ask an exchange to `close` when it is given up, and wait for the answer.
//! - Serve a run's `notifications` on another thread or task, if the run has notifiers.
//! - Pass the current step's task as `inside` with each request that the step makes.
//! - Look for signals between calls of [`Operation::wait_for`], and call [`after_fork`] in a forked child.

mod events;
mod exchange;
mod failure;
mod fault;
mod fork;
mod handle;
mod job;
mod ledger;
mod operation;
mod options;
mod rig;
mod run;
mod step;
mod task;
mod worker;

pub use fork::after_fork;
pub use handle::{Handle, Message};
pub use operation::{Bell, Operation};
