//! Text that people write, and text that is kept of what steps print.

mod canonical;
mod diagnostic;
pub(crate) mod fields;
#[cfg(feature = "cli")]
pub(crate) mod schema;
mod secrets;
mod signature;

pub(crate) use canonical::canonical;
pub use diagnostic::Diagnostic;
pub(crate) use diagnostic::{Source, suggestion};
pub(crate) use secrets::{Secrets, is_secret};
pub(crate) use signature::signature;

use recoup_projector::{BadCost, Cost, Span};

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
    std::time::Duration::try_from(length).map(Span::from).map_err(|_| format!("{text:?} is negative"))
}

/// An amount that a step or a host gave as a float.
pub(crate) fn cost(amount: f64) -> Result<Cost, BadCost> {
    // Adding zero turns a negative zero into a plain one.
    (amount + 0.0).to_string().parse()
}

/// An amount for JSON that scripts read.
pub(crate) fn amount(cost: Cost) -> f64 {
    cost.0 as f64 / 1e9
}

/// The end of some text, at most this many bytes of it.
pub(crate) fn tail(text: &str, bytes: usize) -> &str {
    let start = text.len().saturating_sub(bytes);
    (start..).find_map(|start| text.get(start..)).unwrap_or_default()
}

/// The start of some text, at most this many characters of it, with a mark if more follows.
pub(crate) fn start(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

/// A word as a shell would need it typed.
pub(crate) fn shell_word(word: &str) -> String {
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
    fn float_costs_are_exact_and_never_negative() {
        assert_eq!(
            [cost(0.1 + 0.2), cost(1e-7), cost(-0.0)],
            [Ok(Cost(300_000_000)), Ok(Cost(100)), Ok(Cost(0))]
        );
        assert!([-0.01, f64::NAN, f64::INFINITY, 1e300].into_iter().all(|amount| cost(amount).is_err()));
    }
}
