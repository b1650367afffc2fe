//! Secrets that are known only by where they stand: in a URL, a header or a connection string.
//!
//! All output passes through here, so each kind is found by a fast search for one word.

use super::{Purpose, SHORTEST, names};
use crate::text::tail;
use memchr::memmem::find_iter;
use std::ops::Range;

/// A place in a text, and the first use in which it is masked.
pub type Found = (Range<usize>, Purpose);

/// How far to look around a word.
const NEAR: usize = 1000;
const LONGEST_NAME: usize = 64;

const CONNECTION_KEYS: [&str; 8] =
    ["server=", "host=", "data source=", "database=", "dbname=", "user=", "user id=", "uid="];

pub fn find(text: &str) -> Vec<Found> {
    let lower = text.to_ascii_lowercase();
    let places = |word: &'static str| find_iter(lower.as_bytes(), word).map(move |at| at..at + word.len());
    let mut found = Vec::new();
    for word in places("://") {
        in_url(text, word, &mut found);
    }
    found.extend(places("password=").chain(places("pwd=")).filter_map(|word| password(&lower, word)));
    found.extend(places("recoup_").filter_map(|word| own_token(text, word)));
    found.extend(places("bearer ").filter_map(|word| bearer(text, word.end)));
    found.extend(places("authorization").filter_map(|word| authorization(text, word.end)));
    found.extend(places("\":").chain(places("':")).filter_map(|colon| field(text, colon)));
    found
}

/// A token or a link of recoup's own server.
fn own_token(text: &str, word: Range<usize>) -> Option<Found> {
    let digits = run(text, word.end, |c| c.is_ascii_hexdigit());
    (digits.len() >= 32).then_some((word.start..digits.end, Purpose::Content))
}

/// The value of a field that is named like a credential, as JSON or a Python `repr` prints it.
fn field(text: &str, colon: Range<usize>) -> Option<Found> {
    let start = run(text, colon.end, |c| c == ' ').end;
    let quote = text[start..].chars().next().filter(|c| "\"'".contains(*c))?;
    let (_, name) = tail(&text[..colon.start], LONGEST_NAME).rsplit_once(['"', '\''])?;
    // That header has a rule of its own, which leaves its scheme.
    if !names::holds_credential(name) || name.to_ascii_lowercase().ends_with("authorization") {
        return None;
    }
    let is_escaped = std::cell::Cell::new(false);
    let place = run(text, start + 1, |c| {
        is_escaped.replace(!is_escaped.get() && c == '\\') || (c != quote && c != '\n')
    });
    (place.len() >= SHORTEST).then_some((place, Purpose::Prose))
}

/// Whether it reads as a word, or as a name such as `YOUR_TOKEN`, which no generated secret does.
pub fn is_word(text: &str) -> bool {
    let is_name = text.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    (is_name && (text.contains('_') || text.len() < 16)) || (is_plain && text.len() < 16)
}

/// Whether it is how source code stands in for a value: `$PASSWORD`, `{password}`, `%s` or `<password>`.
fn is_code(value: &str) -> bool {
    value.starts_with(['$', '+']) || value.contains(['{', '<', '(', '`']) || ["%s", "%v"].contains(&value)
}

fn is_generated(token: &str, shortest: usize) -> bool {
    token.len() >= shortest
        && token.chars().all(is_in_token)
        && token.contains(|c: char| c.is_ascii_digit())
        && token.contains(|c: char| c.is_ascii_alphabetic())
}

fn is_in_token(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-._~+/=%".contains(c)
}

/// The characters from `start` for which `goes_on` holds. A flood of one word must not take quadratic time.
fn run(text: &str, start: usize, goes_on: impl Fn(char) -> bool) -> Range<usize> {
    let taken = text[start..].chars().take(16 * NEAR).take_while(|c| goes_on(*c));
    start..start + taken.map(char::len_utf8).sum::<usize>()
}

/// A token, without the full stop of the sentence that it may end.
fn token(text: &str, start: usize) -> Range<usize> {
    start..start + text[run(text, start, is_in_token)].trim_end_matches('.').len()
}

fn in_url(text: &str, slashes: Range<usize>, found: &mut Vec<Found>) {
    let start = slashes.end;
    let authority = &text[run(text, start, |c| !c.is_whitespace() && !"/\"".contains(c))];
    let Some((who, _)) = authority.rsplit_once('@') else { return };
    let (user, password) = who.split_once(':').unwrap_or((who, ""));
    if user.contains('\'') {
        return;
    }
    if !password.is_empty() {
        let is_port =
            password.split_once(['?', '#', ',']).is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        let from = if is_port || is_code(password) { Purpose::Message } else { Purpose::Comparison };
        found.push((start + user.len() + 1..start + who.len(), from));
    }
    let is_web = ["http", "https"].iter().any(|scheme| text[..slashes.start].ends_with(scheme));
    let is_token = is_web && ["", "x-oauth-basic"].contains(&password);
    if is_token && is_generated(user, 16) {
        found.push((start..start + user.len(), Purpose::Content));
    } else if is_token && user.len() >= SHORTEST && !is_word(user) {
        found.push((start..start + user.len(), Purpose::Message));
    }
}

/// The value after `password=` or `pwd=`, in text that is in lower case.
fn password(text: &str, word: Range<usize>) -> Option<Found> {
    let before = tail(&text[..word.start], NEAR).rsplit('\n').next().unwrap_or_default();
    let in_query = before.ends_with(['?', '&']);
    let in_connection = !in_query && is_in_connection_string(text, before, word.end);
    if &text[word.clone()] == "pwd=" && !in_connection && !in_query {
        return None;
    }
    let place = match quoted(text, word.end) {
        Some(place) => place,
        None if in_connection && !before.ends_with(' ') => run(text, word.end, |c| !";\"\r\n".contains(c)),
        None if in_connection => run(text, word.end, |c| !c.is_whitespace() && !";\"".contains(c)),
        None => run(text, word.end, |c| !c.is_whitespace() && !"&\"".contains(c)),
    };
    let value = &text[place.clone()];
    let is_whole = word.start == 0 && place.end == text.len();
    let from = match value {
        "" => return None,
        _ if is_code(value) || value.starts_with('\'') => Purpose::Prose,
        _ if in_query && !value.contains([';', ',']) => Purpose::Comparison,
        _ if in_query || in_connection || is_whole => Purpose::Content,
        _ => Purpose::Prose,
    };
    Some((place, from))
}

/// As in `Server=db;Password=x` or `host=db password=x`, and unlike a call's `host=db, password=x`.
fn is_in_connection_string(text: &str, before: &str, value: usize) -> bool {
    let has_key = |part: &str| CONNECTION_KEYS.iter().any(|key| part.contains(key));
    let previous = before.trim_end().rsplit(' ').next().unwrap_or_default();
    if previous.ends_with(';') || (before.ends_with(' ') && previous.contains('=')) {
        return !previous.ends_with(',') && has_key(before);
    }
    let rest = &text[run(text, value, |c| !"\"\n".contains(c))];
    let is_first = before.is_empty() || before.ends_with(['"', '\'']);
    is_first && rest.split_once(';').is_some_and(|(_, others)| has_key(others))
}

/// What lies between the quotes that open at `start`. Source code may be closing a string there instead.
fn quoted(text: &str, start: usize) -> Option<Range<usize>> {
    let close = match text[start..].chars().next()? {
        '{' => '}',
        quote @ ('"' | '\'') => quote,
        _ => return None,
    };
    let place = run(text, start + 1, |c| c != close && c != '\n');
    let value = &text[place.clone()];
    let is_code =
        value.starts_with([' ', '+', ',', '.', ')']) || (close == '}' && !value.contains([';', '[']));
    (text[place.end..].starts_with(close) && !is_code).then_some(place)
}

fn bearer(text: &str, start: usize) -> Option<Found> {
    let place = token(text, start);
    let token = &text[place.clone()];
    if is_generated(token, 12) {
        return Some((place, Purpose::Content));
    }
    // A challenge reads `Bearer realm="…"`.
    (token.len() >= SHORTEST && !is_word(token.trim_end_matches('='))).then_some((place, Purpose::Message))
}

/// The credentials in a header, also one that is printed as a field of a map.
fn authorization(text: &str, end: usize) -> Option<Found> {
    let between = run(text, end, |c| "\"'\\:=> [".contains(c));
    if !text[between.clone()].contains([':', '=']) {
        return None;
    }
    let first = token(text, between.end);
    let scheme = text[first.clone()].to_ascii_lowercase();
    let has_scheme = ["basic", "bearer", "token", "bot", "apikey", "key", "negotiate"].contains(&&*scheme)
        && text[first.end..].starts_with(' ');
    let place = if has_scheme { token(text, first.end + 1) } else { first };
    let token = &text[place.clone()];
    if token.len() < SHORTEST || is_word(token.trim_end_matches('=')) {
        return None;
    }
    let is_name = token.bytes().all(|byte| byte.is_ascii_lowercase() || b"._".contains(&byte));
    Some((place, if has_scheme && !is_name { Purpose::Comparison } else { Purpose::Message }))
}
