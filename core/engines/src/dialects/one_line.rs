//! Shortening what an engine printed, for a reason or a denial.

/// The most bytes in a reason.
const LONGEST: usize = 400;
const LONGEST_ADVICE: usize = 60;

/// A message as one short line with no colours. It is cut between words, so that a secret in it stays
/// whole, and can still be masked. A closing word on when to try again is kept.
pub fn one_line(message: &str) -> String {
    let mut pieces = message.split("\x1b[");
    let head = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| piece.split_once(char::is_alphabetic).map_or("", |(_, after)| after));
    let plain: String = [head].into_iter().chain(rest).collect();
    let mut line = String::new();
    for word in plain.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()) {
        if line.len() + word.len() > LONGEST {
            let advice = plain.to_ascii_lowercase().rfind(" try again ").map(|at| &plain[at..]);
            return match advice.filter(|advice| advice.len() < LONGEST_ADVICE) {
                Some(advice) => format!("{line}… {}", one_line(advice)),
                None => line + "…",
            };
        }
        line.extend([word, " "]);
    }
    line.pop();
    line
}
