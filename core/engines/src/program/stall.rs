//! Noticing an engine that gives no sign of life.

use crate::Report;
use recoup_common::Artifact;
use recoup_projector::{Category, Span};
use std::time::Duration;

/// For a built-in engine outside a tool call. Most print nothing while the model thinks or writes, so it is
/// as long as still leaves the default ceiling unreached.
pub const BUILT_IN: Span = Span(8 * 60_000);

/// Returns once `signs` has stayed the same for `limit`. While it gives `None`, silence does not count.
pub async fn silence<T: PartialEq>(limit: Option<Span>, signs: impl Fn() -> Option<T>) -> Span {
    let Some(limit) = limit else { return std::future::pending().await };
    let pause = (Duration::from(limit) / 10).min(Duration::from_secs(1));
    let mut last = signs();
    // Looks are counted in place of time, so that a pause of this process is not held against the engine.
    let mut quiet = Duration::ZERO;
    while quiet < limit.into() {
        futures_timer::Delay::new(pause).await;
        let now = signs();
        quiet = if now.is_some() && now == last { quiet + pause } else { Duration::ZERO };
        last = now;
    }
    limit
}

/// What stands of a stalled engine's report. As after a timeout, it cannot vouch that nothing landed.
pub fn died(limit: Span, report: Report) -> Report {
    Report {
        ending: Category::Died,
        reason: format!("it stalled: it gave no sign of life for {limit}"),
        result: Artifact::Null,
        committed: report.committed.filter(|landed| *landed),
        ..report
    }
}
