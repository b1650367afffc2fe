//! `pool`.

use super::output::{self, count, table};
use super::{Cli, Exit, Finish};
use crate::{AsyncLedger, Cost, Error, Period, PoolReport, Reply, RunId};
use clap::Subcommand;
use recoup_common::text::{self, parse_period, parse_rate};
use recoup_ledger::clock::timestamp;
use recoup_ledger::pools;
use recoup_projector::pools::{PoolChange, Pools, tell};
use recoup_projector::{Label, Rate};
use serde_json::json;

#[derive(Subcommand)]
pub enum PoolVerb {
    /// Show each pool's limits, and what is spent, reserved, running and waiting
    List,
    /// Set a pool's limits, so that no declaration changes them. `none` takes a limit away
    Set {
        /// The pool. It is made if there is none of this name
        name: String,
        /// What its steps may spend together
        #[arg(long, value_name = "AMOUNT", value_parser = |text: &str| or_none(text, parse_cost))]
        cost: Option<Limit<Cost>>,
        /// The period of the cost limit: hour, day, week or month, in UTC
        #[arg(long, value_name = "PERIOD", value_parser = |text: &str| or_none(text, parse_period))]
        per: Option<Limit<Period>>,
        /// How many iterations may run at once
        #[arg(long, value_name = "N", value_parser = |text: &str| or_none(text, parse_count))]
        concurrency: Option<Limit<u32>>,
        /// How fast they may start, such as 60/1m
        #[arg(long, value_name = "N/DURATION", value_parser = |text: &str| or_none(text, parse_rate))]
        rate: Option<Limit<Rate>>,
        #[command(flatten)]
        change: Change,
    },
    /// Reopen a pool that an outage or an exhausted engine has closed
    Open {
        /// The pool
        name: String,
        #[command(flatten)]
        change: Change,
    },
    /// Decide the pools' history again, and show it
    History {
        /// Only this pool
        name: Option<Label>,
    },
}

#[derive(clap::Args)]
pub struct Change {
    /// Who changes it [default: the user]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Go on with the runs that the pool kept out
    #[arg(long)]
    resume: bool,
}

/// `None` takes the limit away. The alias keeps clap from reading it as an option whose value may be left out.
type Limit<T> = Option<T>;

fn or_none<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<Limit<T>, String> {
    if text == "none" { Ok(None) } else { parse(text).map(Some) }
}

fn parse_cost(text: &str) -> Result<Cost, String> {
    text::cost(text.parse().map_err(|_| "it must be a number, or none")?).map_err(|error| error.to_string())
}

fn parse_count(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| "it must be a whole number, or none".into())
}

fn row(pool: &PoolReport) -> Vec<String> {
    let per = pool.per.map(|per| format!(" per {per}")).unwrap_or_default();
    let note = match &pool.closed_until {
        Some(until) => format!("closed until {until}"),
        None if pool.in_doubt => "counts as spent, since some of its history may be lost".into(),
        None => String::new(),
    };
    vec![
        pool.pool.to_string(),
        pool.spent.to_string() + &pool.cost.map(|limit| format!(" of {limit}{per}")).unwrap_or_default(),
        pool.reserved.to_string(),
        pool.running.to_string() + &pool.concurrency.map(|most| format!(" of {most}")).unwrap_or_default(),
        pool.waiting.to_string(),
        pool.rate.clone().unwrap_or_default(),
        note,
    ]
}

fn describe(pools: &[PoolReport]) -> String {
    if pools.is_empty() {
        return "There is no pool.".into();
    }
    let header = ["POOL", "SPENT", "RESERVED", "RUNNING", "WAITING", "RATE", ""].map(String::from).to_vec();
    table(&[header].into_iter().chain(pools.iter().map(row)).collect::<Vec<_>>())
}

impl Cli {
    pub async fn pool(&self, verb: PoolVerb) -> Finish {
        match (verb, self.open_existing().await?) {
            (PoolVerb::Set { name, cost, per, concurrency, rate, change }, ledger) => {
                let ledger = match ledger {
                    Some(ledger) => ledger,
                    None => AsyncLedger::open(self.place()?).await?,
                };
                let limits = PoolChange { cost, per, concurrency, rate };
                let by = change.by.unwrap_or_else(Reply::user);
                let runs = pools::set(ledger.handle(), &name, limits, &by).await?;
                self.after_a_change(&ledger, &name, &runs, change.resume).await
            }
            (PoolVerb::Open { .. }, None) => Err(Error::Invalid(self.no_ledger()?.to_string())),
            (_, None) => self.show_nothing("There is no pool"),
            (PoolVerb::Open { name, change }, Some(ledger)) => {
                let runs = ledger.open_pool(&name, &change.by.unwrap_or_else(Reply::user)).await?;
                self.after_a_change(&ledger, &name, &runs, change.resume).await
            }
            (PoolVerb::List, Some(ledger)) => {
                let pools = ledger.pools().await?;
                self.show(&describe(&pools), &pools).map(|()| Exit::Done)
            }
            (PoolVerb::History { name }, Some(ledger)) => self.pool_history(&ledger, name).await,
        }
    }

    async fn after_a_change(&self, ledger: &AsyncLedger, name: &str, runs: &[RunId], resume: bool) -> Finish {
        let mut pools = ledger.pools().await?;
        pools.retain(|pool| pool.pool.as_str() == name);
        let mut words = describe(&pools);
        if !runs.is_empty() {
            words += &format!("{} that it kept out will ask it again.", count(runs.len(), "run"));
        }
        if resume {
            output::say(&words);
        } else {
            self.show(&words, &json!({ "pool": pools.first(), "runs": runs }))?;
        }
        self.go_on(ledger, runs, resume).await
    }

    async fn pool_history(&self, ledger: &AsyncLedger, name: Option<Label>) -> Finish {
        let (commits, now) = pools::history(ledger.handle()).await?;
        if let Some(name) = name.as_ref().filter(|name| !now.pools.contains_key(*name)) {
            return Err(pools::unknown(name, &now));
        }
        let mut before = Pools::default();
        let mut rows = Vec::new();
        let mut entries = Vec::new();
        for commit in &commits {
            for event in &commit.events {
                if let Some((about, line)) = tell(&before, event)
                    && name.as_ref().is_none_or(|name| about.contains(name))
                {
                    let at = timestamp(commit.at);
                    entries.push(
                        json!({ "at": at, "pools": about, "subject": line.subject, "text": line.text }),
                    );
                    rows.push(vec![at, line.subject, line.text]);
                }
                before.apply(event, commit.at);
            }
        }
        self.show(&table(&rows), &entries).map(|()| Exit::Done)
    }
}
