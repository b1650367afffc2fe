//! Where an hour, a day, a week or a month begins and ends, in UTC.

use crate::types::*;
use std::ops::Range;

const DAY: u64 = Span::days(1).0;
/// The calendar repeats after 400 years.
const DAYS_IN_A_CYCLE: u64 = 146_097;

impl Period {
    /// All of them, shortest first.
    pub const ALL: [Self; 4] = [Self::Hour, Self::Day, Self::Week, Self::Month];

    /// The one that a moment lies in.
    pub fn around(self, now: Time) -> Range<Time> {
        let (elapsed, length) = match self {
            Self::Hour => (now.0 % Span::hours(1).0, Span::hours(1).0),
            Self::Day => (now.0 % DAY, DAY),
            // Time is counted from a Thursday.
            Self::Week => ((now.0 / DAY + 3) % 7 * DAY + now.0 % DAY, 7 * DAY),
            Self::Month => {
                let (day, days) = day_of_month(now.0 / DAY);
                (day * DAY + now.0 % DAY, days * DAY)
            }
        };
        Time(now.0.saturating_sub(elapsed))..now + Span(length - elapsed)
    }
}

/// A day's place in its month, from 0, and the length of that month.
fn day_of_month(days_since_1970: u64) -> (u64, u64) {
    let mut day = days_since_1970 % DAYS_IN_A_CYCLE;
    let mut year = 1970u64;
    let leap_day = |year: u64| {
        u64::from(year.is_multiple_of(400) || (year.is_multiple_of(4) && !year.is_multiple_of(100)))
    };
    while day >= 365 + leap_day(year) {
        day -= 365 + leap_day(year);
        year += 1;
    }
    for length in [31, 28 + leap_day(year), 31, 30, 31, 30, 31, 31, 30, 31, 30] {
        if day < length {
            return (day, length);
        }
        day -= length;
    }
    (day, 31)
}
