//! A workflow's `notify` and `on_end` commands.

use crate::host::recipient::{Recipient, interrupted};
use crate::process::{Launch, Program, result};
use crate::{AsyncLedger, Span, text::Secrets};
use futures_lite::FutureExt;
use serde::Serialize;
use std::path::Path;
use std::sync::Arc;

/// Runs the program for each signal, with the news as JSON on its standard input.
pub fn notifier<T: Serialize>(
    ledger: &AsyncLedger,
    program: &Program,
    folder: &Path,
    limit: Span,
) -> Recipient<T> {
    let (ledger, program, folder) = (ledger.clone(), program.clone(), folder.to_owned());
    Recipient::Command(Arc::new(move |news| {
        let (ledger, launch) =
            (ledger.clone(), Launch::new(program.clone(), folder.clone(), Secrets::new([])));
        let news = serde_json::to_string(&news);
        async move {
            let family = launch.family.clone();
            let finished = Launch { stdin: format!("{}\n", news?).into(), ..launch }
                .run(interrupted(&ledger, limit))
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
