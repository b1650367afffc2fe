//! A workflow's `notify` and `on_end` commands.

use futures_lite::FutureExt;
use recoup_common::Program;
use recoup_common::text::Secrets;
use recoup_engines::commands::result;
use recoup_host::{Recipient, notification_interrupted};
use recoup_ledger::LedgerHandle;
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
