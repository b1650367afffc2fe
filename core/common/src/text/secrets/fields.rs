//! The plain values in JSON, each with the name that it stands under.

use super::{Purpose, names};
use crate::json;
use serde_json::value::RawValue;
use std::ops::Range;

/// A string, a number or a literal. A field's name is one too.
pub struct Plain<'a> {
    pub place: Range<usize>,
    /// The name of the field that it is the value of, as it is spelt.
    pub field: Option<&'a str>,
    /// Set if it lies, at any depth, under a name that marks a secret.
    pub masked_from: Option<Purpose>,
}

pub fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[', '"']) && serde_json::from_str::<&RawValue>(text).is_ok()
}

/// Goes through valid JSON once, at any depth. `outer` is what the name of the whole says of it.
pub fn each<'a>(json: &'a str, outer: Option<Purpose>, mut visit: impl FnMut(Plain<'a>)) {
    let mut holders = vec![outer];
    let mut field: Option<&str> = None;
    let mut at = 0;
    while let Some(&byte) = json.as_bytes().get(at) {
        let inherited = holders.last().copied().flatten();
        let own = || inherited.into_iter().chain(field.and_then(marks)).min();
        let length = match byte {
            b'"' => json::string_length(&json.as_bytes()[at..]),
            b'-' | b'0'..=b'9' | b'a'..=b'z' => {
                json[at..].find([',', ']', '}', ' ', '\t', '\r', '\n']).unwrap_or(json.len() - at)
            }
            _ => {
                match byte {
                    // An `auth` object holds a user and a method, and its password has a name of its own.
                    b'{' => holders.push(own().filter(|from| *from == Purpose::Comparison)),
                    b'[' => holders.push(own()),
                    b'}' | b']' => _ = holders.pop(),
                    _ => {}
                }
                field = field.filter(|_| !b"{[,".contains(&byte));
                at += 1;
                continue;
            }
        };
        let place = at..at + length;
        at = place.end;
        if json[at..].trim_start().starts_with(':') {
            field = Some(&json[place.clone()]);
            visit(Plain { place, field: None, masked_from: None });
        } else {
            visit(Plain { place, field, masked_from: own() });
        }
    }
}

/// Tickets, tags and stored objects all have a plain `key`.
fn marks(field: &str) -> Option<Purpose> {
    names::masked_from(&json::text(field)).filter(|_| !field.eq_ignore_ascii_case(r#""key""#))
}
