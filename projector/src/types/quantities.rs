//! Time and money, as integers. Arithmetic saturates, so no input can overflow it.

use crate::derives::*;
use std::{fmt, ops, str::FromStr, time::Duration};

/// A moment, in milliseconds since the Unix epoch.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Archive,
    Freeze,
    Thaw,
)]
pub struct Time(pub u64);

/// A length of time, in milliseconds.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Archive,
    Freeze,
    Thaw,
)]
pub struct Span(pub u64);

impl Span {
    /// That many seconds.
    pub const fn seconds(n: u64) -> Self {
        Self(n.saturating_mul(1000))
    }

    /// That many minutes.
    pub const fn minutes(n: u64) -> Self {
        Self::seconds(n.saturating_mul(60))
    }

    /// That many hours.
    pub const fn hours(n: u64) -> Self {
        Self::minutes(n.saturating_mul(60))
    }

    /// That many days.
    pub const fn days(n: u64) -> Self {
        Self::hours(n.saturating_mul(24))
    }
}

impl ops::Add<Span> for Time {
    type Output = Self;
    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl ops::Sub for Time {
    type Output = Span;
    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_millis(span.0)
    }
}

/// Shows the two largest units: `1h 30m`, `2.5s`, `40ms`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0 / 1000;
        let pair = |big: u64, big_unit: &str, small: u64, small_unit: &str| match small {
            0 => format!("{big}{big_unit}"),
            _ => format!("{big}{big_unit} {small}{small_unit}"),
        };
        f.pad(&match seconds {
            0 if self.0 > 0 => format!("{}ms", self.0),
            0..60 => match self.0 % 1000 / 100 {
                0 => format!("{seconds}s"),
                tenths => format!("{seconds}.{tenths}s"),
            },
            60..3600 => pair(seconds / 60, "m", seconds % 60, "s"),
            3600..86_400 => pair(seconds / 3600, "h", seconds % 3600 / 60, "m"),
            _ => pair(seconds / 86_400, "d", seconds % 86_400 / 3600, "h"),
        })
    }
}

/// An amount of money, in billionths of whatever unit the steps report.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Archive, Freeze, Thaw)]
pub struct Cost(pub u64);

const UNIT: u64 = 1_000_000_000;

/// Why some text is not an amount.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an amount: write a number from 0 to 18 billion, such as 2.50")]
pub struct BadCost(String);

/// Reads a decimal. Digits past the ninth are rounded, which absorbs a float's noise.
impl FromStr for Cost {
    type Err = BadCost;
    fn from_str(text: &str) -> Result<Self, BadCost> {
        let read = || {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let digits = format!("{whole}{fraction}");
            if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
                return None;
            }
            let tenfold: u128 = format!("{whole}{fraction:0<10.10}").parse().ok()?;
            (tenfold.checked_add(5)? / 10).try_into().ok()
        };
        read().map(Self).ok_or_else(|| BadCost(text.chars().take(40).collect()))
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!("{:09}", self.0 % UNIT);
        f.pad(&format!("{}.{:0<2}", self.0 / UNIT, fraction.trim_end_matches('0')))
    }
}

impl ops::Add for Cost {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::Sub for Cost {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// A decimal string in JSON, so that no reader rounds it.
impl Serialize for Cost {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_u64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Cost {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
        } else {
            <u64 as Deserialize>::deserialize(deserializer).map(Self)
        }
    }
}
