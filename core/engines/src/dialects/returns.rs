//! When an exhausted engine says that it is back.

use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp, Zoned};
use recoup_common::text::parse_span;
use recoup_projector::Span;
use std::time::Duration;

/// A time in a message has lost its seconds, so the engine may be back this much later.
const ROUNDING: SignedDuration = SignedDuration::from_mins(1);

/// An engine's word on its return, as it gave it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Returns {
    /// After this long.
    In(Span),
    /// At this moment.
    At(Timestamp),
    /// In this minute of a day, by the engine's own time zone.
    OnDay(DateTime),
    /// In this minute of today.
    Today(Time),
}

impl Returns {
    /// How long that is from `now`.
    pub fn wait(self, now: &Zoned) -> Option<Span> {
        let local = |minute: DateTime| {
            now.time_zone().to_ambiguous_timestamp(minute).later().ok()?.checked_add(ROUNDING).ok()
        };
        let moment = match self {
            Self::In(wait) => return Some(wait),
            Self::At(moment) => moment,
            Self::OnDay(minute) => local(minute)?,
            Self::Today(minute) => local(now.date().to_datetime(minute))?,
        };
        Some(Duration::try_from(moment.duration_since(now.timestamp())).unwrap_or_default().into())
    }

    /// Reads the end of a message such as "try again in 20s", "try again at 4:05 AM" or "try again at Jan 2nd, 2027
    /// 4:05 AM".
    pub(super) fn in_message(message: &str) -> Option<Self> {
        let message = message.to_lowercase();
        let (_, rest) = message.rsplit_once("try again ")?;
        let rest = rest.split(". ").next()?.trim_end_matches(['.', ')', ' ']);
        if let Some(wait) = rest.strip_prefix("in ") {
            return parse_span(wait).ok().map(Self::In);
        }
        let time = rest.strip_prefix("at ")?;
        match time.split_once(", ") {
            None => Time::strptime("%I:%M %p", time).ok().map(Self::Today),
            Some((day, rest)) => {
                let day = day.trim_end_matches(char::is_alphabetic);
                DateTime::strptime("%b %d %Y %I:%M %p", format!("{day} {rest}")).ok().map(Self::OnDay)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use jiff::tz::{TimeZone, offset};

    #[test]
    fn a_message_gives_its_time_in_the_engines_zone() {
        let now = "2026-12-31T23:00:00Z".parse::<Timestamp>().unwrap().to_zoned(TimeZone::fixed(offset(2)));
        for (message, wait) in [
            ("Rate limit reached. Please try again in 1s.", Some(Span::seconds(1))),
            ("Please try again in 1.5s. Visit the console to learn more.", Some(Span(1500))),
            ("Please try again in 1m30s.", Some(Span::seconds(90))),
            ("You’ve hit your usage limit. Try again at 4:05 AM.", Some(Span::minutes(186))),
            ("Upgrade, or try again at Jan 2nd, 2027 1:00 PM.", Some(Span::minutes(36 * 60 + 1))),
            ("Try again at 12:30 AM.", Some(Span(0))),
            ("Try again later.", None),
            ("Try again at noon.", None),
        ] {
            assert_eq!(
                Returns::in_message(message).and_then(|returns| returns.wait(&now)),
                wait,
                "{message}"
            );
        }
    }
}
