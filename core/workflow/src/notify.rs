//! A workflow's `notify` and `on_end` commands.

use crate::inherited::Inherited;
use crate::record::Workflow;
use futures_lite::FutureExt;
use recoup_common::Program;
use recoup_common::text::Secrets;
use recoup_engines::commands::result;
use recoup_host::{Failure, NOTIFIER_LIMIT, Recipient, notification_interrupted};
use recoup_ledger::{Checkpoint, Gate, LedgerHandle};
use recoup_process::Launch;
use recoup_projector::Span;
use serde::Serialize;
use std::path::Path;
use std::sync::Arc;

/// Runs the program for each notification, which it gets as JSON on its standard input.
pub fn notifier<T: Serialize>(
    ledger: &LedgerHandle,
    program: &Program,
    folder: &Path,
    limit: Span,
) -> Recipient<T> {
    let ledger = ledger.clone();
    let program = program.clone();
    let folder = folder.to_owned();
    Recipient::SelfTimed(Arc::new(move |notification| {
        let ledger = ledger.clone();
        let launch = Launch::new(program.clone(), folder.clone(), Secrets::new([]));
        let notification = serde_json::to_string(&notification);
        async move {
            let family = launch.family.clone();
            let finished = Launch { stdin: format!("{}\n", notification?).into(), ..launch }
                .run(notification_interrupted(&ledger, limit))
                .await;
            let sent = result::of_exit(&finished);
            if sent.is_err() {
                family.end().await;
            }
            sent
        }
        .boxed()
    }))
}

/// Runs the `notify` of the approval at this location, which may lie in a generated plan.
pub fn approval_notifier(ledger: &LedgerHandle, name: &str) -> Recipient<Gate> {
    let (ledger, name) = (ledger.clone(), name.to_owned());
    Recipient::SelfTimed(Arc::new(move |gate: Gate| {
        let (ledger, name) = (ledger.clone(), name.clone());
        async move {
            let run = Checkpoint::load(&ledger, gate.run.as_str()).await?;
            let workflow = Workflow::of(&run).await?;
            let inherited = Inherited::in_project(workflow.relocation.clone());
            let found = inherited.find(&run, &workflow.flow, &name).await?;
            let found = found.and_then(|(_, folder, step)| Some((folder, step.notify?)));
            let (folder, program) = found.ok_or_else(|| Failure::transient("its step has no `notify`"))?;
            notifier(&ledger, &program, &folder, NOTIFIER_LIMIT).tell(gate, &ledger).await
        }
        .boxed()
    }))
}
