//! Durations, amounts and budgets, as a binding spells them.

use crate::fault::Fault;
use recoup_common::text;
use recoup_host::Pool;
use recoup_projector::{Budget, Cost, PoolLimits, Span};
use serde::{Deserialize, Deserializer, de::DeserializeOwned, de::Error as _};
use serde_json::Value;

pub fn cost(amount: f64) -> Result<Cost, Fault> {
    text::cost(amount).map_err(Fault::invalid)
}

/// Reads a list, or one value that stands for a list of it. Null is an empty list.
pub fn one_or_more<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    let list = match Value::deserialize(deserializer)? {
        Value::Null => Vec::new(),
        Value::Array(values) => values,
        value => vec![value],
    };
    serde_json::from_value(list.into()).map_err(D::Error::custom)
}

/// A duration as people write it.
#[derive(Clone, Copy)]
pub struct Duration(pub Span);

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        text::parse_span(&text).map(Self).map_err(D::Error::custom)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        duration.0
    }
}

/// A pool, with the limits that are declared for it.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PoolOptions {
    name: String,
    cost: Option<f64>,
    per: Option<String>,
    concurrency: Option<u32>,
    rate: Option<String>,
}

impl PoolOptions {
    pub fn pool(self) -> Result<Pool, String> {
        let limits = PoolLimits {
            cost: self.cost.map(text::cost).transpose().map_err(|error| error.to_string())?,
            per: self.per.as_deref().map(text::parse_period).transpose()?,
            concurrency: self.concurrency,
            rate: self.rate.as_deref().map(text::parse_rate).transpose()?,
        };
        Ok(Pool::new(self.name).limits(limits))
    }
}

/// Reads one pool or more, each as its name or with its limits.
pub fn pools<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Pool>, D::Error> {
    let pool = |value: Value| match value {
        Value::String(name) => Ok(Pool::new(name)),
        value => PoolOptions::deserialize(value).map_err(D::Error::custom)?.pool().map_err(D::Error::custom),
    };
    one_or_more(deserializer)?.into_iter().map(pool).collect()
}

/// Reads an amount of money, or null.
pub fn some_cost<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Cost>, D::Error> {
    Option::deserialize(deserializer)?.map(text::cost).transpose().map_err(D::Error::custom)
}

/// The limits that a host names. The rules' defaults fill in the rest.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BudgetOptions {
    iterations: Option<u32>,
    attempts: Option<u32>,
    pub generations: Option<u32>,
    waits: Option<u32>,
    escalations: Option<u32>,
    cost: Option<f64>,
    timeout: Option<Duration>,
    backoff: Option<Duration>,
    #[serde(default, deserialize_with = "pools")]
    pub pools: Vec<Pool>,
}

impl BudgetOptions {
    pub fn budget(self) -> Result<Budget, Fault> {
        let usual = Budget::default();
        Ok(Budget {
            iterations: self.iterations.unwrap_or(usual.iterations),
            attempts: self.attempts.unwrap_or(usual.attempts),
            generations: self.generations.unwrap_or(usual.generations),
            waits: self.waits,
            escalations: self.escalations.unwrap_or(usual.escalations),
            cost: self.cost.map(cost).transpose()?,
            timeout: self.timeout.map_or(usual.timeout, Span::from),
            backoff: self.backoff.map_or(usual.backoff, Span::from),
        })
    }
}
