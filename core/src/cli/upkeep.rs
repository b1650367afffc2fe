//! `fsck`, `prune`, `backup`, `copy` and `salvage`.

use super::output::count;
use super::{Cli, Exit, Finish};
use crate::{AsyncLedger, Error, Finding, Findings, Loss, Salvaged, Span};
use recoup_projector::display::list;
use serde_json::json;
use std::ffi::{OsStr, OsString};

const RUNS_IN_DOUBT: &str = "\
    Unfinished runs may have gone on after the backup was made, so their irreversible steps are in doubt.\n\
    Each waits at a gate before it starts: `confirm` if its work was done, or `fixed` if it was not.\n";
const POOLS_IN_DOUBT: &str = "A pool with a cost limit counts as spent until its period turns, or `recoup pool set` gives it a limit again.\n";

/// A source must exist, since opening a place makes a ledger there.
fn check_source(place: &OsStr) -> Result<(), Error> {
    if super::may_hold_a_ledger(place) {
        Ok(())
    } else {
        Err(Error::Invalid(format!("{} holds no ledger", place.display())))
    }
}

async fn source(place: &OsStr) -> Result<AsyncLedger, Error> {
    check_source(place)?;
    AsyncLedger::open(place).await
}

impl Cli {
    pub async fn fsck(&self) -> Finish {
        let findings = match async { source(&self.place()?).await?.fsck().await }.await {
            Err(Error::Store(recoup_store::Error::Damaged(what))) => {
                Findings { damage: vec![Finding { run: None, what }], ..Findings::default() }
            }
            findings => findings?,
        };
        let Findings { runs, commits, values, damage, harmless } = &findings;
        let line = |Finding { run, what }: &Finding| {
            format!("{}: {what}\n", run.as_ref().map_or("the ledger", |run| run.as_str()))
        };
        let checked =
            format!("{}, {} and {}", count(*runs, "run"), count(*commits, "commit"), count(*values, "value"));
        let verdict = match damage.len() {
            0 => format!("The ledger is sound: {checked}."),
            _ => "The ledger is damaged. `recoup salvage LEDGER NEW` saves what is intact, and says what is lost.".into(),
        };
        self.show(&(damage.iter().chain(harmless).map(line).collect::<String>() + &verdict), &findings)?;
        Ok(if damage.is_empty() { Exit::Done } else { Exit::NotCompleted })
    }

    pub async fn prune(&self, older_than: Span, dry_run: bool) -> Finish {
        let (verb, runs) = match self.open_or_say().await? {
            Some(ledger) if dry_run => ("Would remove", ledger.prunable(older_than).await?),
            Some(ledger) => ("Removed", ledger.prune(older_than).await?),
            None => ("", Vec::new()),
        };
        let text = match runs.len() {
            0 => format!("No run ended {older_than} ago or more."),
            some => {
                format!("{verb} {}: {}. Their ids cannot be used again.", count(some, "run"), list(&runs))
            }
        };
        self.show(&text, &json!({ "runs": runs })).map(|()| Exit::Done)
    }

    pub async fn backup(&self, to: OsString) -> Finish {
        let from = source(&self.place()?).await?;
        let to = AsyncLedger::open(to).await?;
        let runs = from.backup(&to).await?;
        let text =
            format!("Copied {} to {}, which can be read but not driven.", count(runs, "run"), to.address());
        self.show(&text, &json!({ "runs": runs })).map(|()| Exit::Done)
    }

    pub async fn copy(&self, from: OsString, to: OsString) -> Finish {
        let from = source(&from).await?;
        let to = AsyncLedger::open(to).await?;
        let restored = recoup_ledger::upkeep::is_backup(from.handle()).await?;
        let runs = from.copy(&to).await?;
        let copied = format!("{} to {}", count(runs, "run"), to.address());
        let text = if restored {
            let runs_in_doubt = if to.unfinished().await?.is_empty() { "" } else { RUNS_IN_DOUBT };
            format!("Restored {copied}.\n{runs_in_doubt}{POOLS_IN_DOUBT}")
        } else {
            format!("Moved {copied}. {} can still be read, but not driven.", from.address())
        };
        self.show(&text, &json!({ "runs": runs, "restored": restored })).map(|()| Exit::Done)
    }

    pub async fn salvage(&self, from: OsString, to: OsString) -> Finish {
        check_source(&from)?;
        let to = AsyncLedger::open(to).await?;
        let salvaged = AsyncLedger::salvage(from, &to).await?;
        let Salvaged { whole, losses, doubt, pools_in_doubt } = &salvaged;
        let line = |Loss { run, lost, now }: &Loss| {
            let lost = if lost.is_empty() {
                "may have lost commits".into()
            } else {
                format!("lost {}", lost.join(", "))
            };
            let now = match *now {
                "ended" => "It is now ended, and nothing of it was compensated.",
                "kept" => "The rest is kept.",
                _ => "Its id cannot be used again.",
            };
            format!("{run}: {lost}. {now}\n")
        };
        let mut text = String::new();
        if let Some(why) = doubt {
            text += &format!(
                "No unfinished run of the old ledger can be trusted, and runs may be missing: {why}.\n"
            );
        }
        text.extend(losses.iter().map(line));
        if *pools_in_doubt {
            text += POOLS_IN_DOUBT;
        }
        self.show(&format!("{text}Saved {} whole, in {}.", count(*whole, "run"), to.address()), &salvaged)
            .map(|()| Exit::Done)
    }
}
