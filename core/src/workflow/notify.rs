//! A workflow's `notify` and `on_end` commands.

use crate::host::{Interruption, Notifier};
use crate::process::{Launch, Program, result};
use crate::{AsyncLedger, Span, Stop, text::Secrets};
use futures_lite::{FutureExt, future::or};
use serde::Serialize;
use std::path::Path;
use std::sync::Arc;

const TIME_LIMIT: Span = Span::seconds(30);

/// Runs the program for each signal, with the news as JSON on its standard input.
pub fn notifier<T: Serialize>(ledger: &AsyncLedger, program: &Program, folder: &Path) -> Notifier<T> {
    let (ledger, program, folder) = (ledger.clone(), program.clone(), folder.to_owned());
    Arc::new(move |news| {
        let (ledger, launch) =
            (ledger.clone(), Launch::new(program.clone(), folder.clone(), Secrets::new([])));
        let news = serde_json::to_string(&news);
        async move {
            let late = async {
                futures_timer::Delay::new(TIME_LIMIT.into()).await;
                Interruption::Timeout(TIME_LIMIT)
            };
            let stopped = async {
                ledger.stopped(Stop::Now).await;
                Interruption::Stopped
            };
            let family = launch.family.clone();
            let finished =
                Launch { stdin: format!("{}\n", news?).into(), ..launch }.run(or(late, stopped)).await;
            let sent = result::of_exit(&finished);
            if sent.is_err() {
                family.end().await;
            }
            sent
        }
        .boxed()
    })
}
