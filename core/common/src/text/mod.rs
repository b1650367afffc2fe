//! Text that people write, and text that is kept of what steps print.

mod canonical;
mod diagnostic;
pub mod fields;
pub mod schema;
mod secrets;
mod signature;

pub use canonical::canonical;
pub use diagnostic::{Diagnostic, Source, suggestion};
pub use secrets::{MASK, Purpose, Secrets, is_secret};
pub use signature::signature;

use recoup_projector::{BadCost, Cost, Period, Rate, Span};
use std::time::{Duration, SystemTime};

/// Reads a duration as people write it: `90s`, `1h 30m`, `2 days`.
pub fn parse_span(text: &str) -> Result<Span, String> {
    let text = text.trim();
    if text.parse::<f64>().is_ok_and(f64::is_finite) {
        return Err(format!("{text} has no unit, so it is ambiguous; write \"{text}s\" or \"{text}m\""));
    }
    let unreadable =
        || format!("{text:?} is not a duration; write it like \"90s\", \"1h 30m\" or \"2 days\"");
    let span: jiff::Span = text.to_lowercase().parse().map_err(|_| unreadable())?;
    let length = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).map_err(|_| unreadable())?;
    Duration::try_from(length).map(Span::from).map_err(|_| format!("{text:?} is negative"))
}

/// Reads a wait as a `Retry-After` header gives it, in seconds or as a date, or as a duration such as `1m 30s`.
/// A time that is already past is no wait.
///
/// ```
/// use recoup_common::text::parse_retry_after;
/// use recoup_projector::Span;
///
/// assert_eq!(parse_retry_after("1.5"), Ok(Span(1500)));
/// assert_eq!(parse_retry_after("Wed, 21 Oct 2015 07:28:00 GMT"), Ok(Span(0)));
/// ```
pub fn parse_retry_after(text: &str) -> Result<Span, String> {
    wait_from(text.trim(), SystemTime::now())
        .ok_or_else(|| format!("{text:?} is not a number of seconds, a duration or a date"))
}

fn wait_from(text: &str, now: SystemTime) -> Option<Span> {
    if let Ok(seconds) = text.parse::<f64>() {
        let wait = Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
        return seconds.is_finite().then(|| wait.into());
    }
    let mail = jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true);
    let date = mail.parse_timestamp(text).or_else(|_| text.parse()).map(SystemTime::from);
    match date.or_else(|_| httpdate::parse_http_date(text)) {
        Ok(date) => Some(date.duration_since(now).unwrap_or_default().into()),
        Err(_) if text.starts_with('-') => parse_span(&text[1..]).ok().map(|_| Span(0)),
        Err(_) => parse_span(text).ok(),
    }
}

/// Reads a rate such as `60/1m`, or `5/s`.
pub fn parse_rate(text: &str) -> Result<Rate, String> {
    let read = || {
        let (count, window) = text.split_once('/')?;
        let window = window.trim();
        let one = if window.starts_with(char::is_alphabetic) { "1" } else { "" };
        let rate =
            Rate { count: count.trim().parse().ok()?, window: parse_span(&format!("{one}{window}")).ok()? };
        ((1..=Rate::MOST).contains(&rate.count) && rate.window > Span(0)).then_some(rate)
    };
    read().ok_or_else(|| {
        format!("{:?} is not a rate: write 1 to 100000 starts and a time, such as 60/1m", start(text, 40))
    })
}

/// Reads `hour`, `day`, `week` or `month`.
pub fn parse_period(text: &str) -> Result<Period, String> {
    let period = Period::ALL.into_iter().find(|period| period.to_string() == text);
    period.ok_or_else(|| format!("{:?} is not a period: write hour, day, week or month", start(text, 40)))
}

/// An amount that a step or a host gave as a float.
pub fn cost(amount: f64) -> Result<Cost, BadCost> {
    // Adding zero turns a negative zero into a plain one.
    (amount + 0.0).to_string().parse()
}

/// An amount for JSON that scripts read.
pub fn amount(cost: Cost) -> f64 {
    cost.0 as f64 / 1e9
}

/// The end of some text, at most this many bytes of it.
pub fn tail(text: &str, bytes: usize) -> &str {
    let start = text.len().saturating_sub(bytes);
    (start..).find_map(|start| text.get(start..)).unwrap_or_default()
}

/// The start of some text, at most this many characters of it, with a mark if more follows.
pub fn start(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

/// A word as a shell would need it typed.
pub fn shell_word(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "._-/:,=@+".contains(c)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        let read = ["90s", "1h 30m", "2 days", "1.5h", "250ms", "1 Week", "0s"]
            .map(|text| parse_span(text).unwrap().0);
        assert_eq!(read, [90_000, 5_400_000, 172_800_000, 5_400_000, 250, 604_800_000, 0]);
        assert!(parse_span("30").unwrap_err().contains("ambiguous"));
        assert!(["-5s", "soon", "1 month", ""].iter().all(|text| parse_span(text).is_err()));
    }

    #[test]
    fn a_wait_reads_as_any_service_gives_it() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:48:07 GMT").unwrap();
        for text in [
            "90",
            "9e1",
            "1m 30s",
            "Sun, 06 Nov 1994 08:49:37 GMT",
            "Sunday, 06-Nov-94 08:49:37 GMT",
            "Sun Nov  6 08:49:37 1994",
            "Mon, 6 Nov 1994 09:49:37 +0100",
            "1994-11-06T08:49:37Z",
        ] {
            assert_eq!(wait_from(text, now), Some(Span(90_000)), "{text}");
        }
        let read =
            ["0.25", "-3", "-5ms", "Thu, 01 Jan 1970 00:00:00 GMT", "1e30"].map(|text| wait_from(text, now));
        assert_eq!(read, [250, 0, 0, 0, u64::MAX].map(|wait| Some(Span(wait))));
        assert_eq!(["NaN", "inf", "soon", ""].map(|text| wait_from(text, now)), [None; 4]);
    }

    #[test]
    fn float_costs_are_exact_and_never_negative() {
        assert_eq!(
            [cost(0.1 + 0.2), cost(1e-7), cost(-0.0)],
            [Ok(Cost(300_000_000)), Ok(Cost(100)), Ok(Cost(0))]
        );
        assert!([-0.01, f64::NAN, f64::INFINITY, 1e300].into_iter().all(|amount| cost(amount).is_err()));
    }
}
