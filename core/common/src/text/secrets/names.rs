//! The names that mark a value as a secret.

use super::Purpose;

const MARKS: [&str; 9] =
    ["token", "secret", "secrets", "password", "passwd", "passphrase", "credential", "credentials", "apikey"];

/// The first use in which a value of this name is masked, if it is a secret.
pub fn masked_from(name: &str) -> Option<Purpose> {
    let words = words(name);
    let words: Vec<_> = words.split_whitespace().collect();
    match words[..] {
        _ if words.iter().any(|word| is_mark(word)) => Some(Purpose::Comparison),
        [.., "key"] => Some(Purpose::Comparison),
        // These may also name a payment's authorization, a pattern or a folder, so their values are compared.
        [.., "auth" | "authorization"] | [.., "auth" | "authorization", "header"] => Some(Purpose::Content),
        [.., _, "pwd" | "pat"] => Some(Purpose::Content),
        _ => (name == "PAT").then_some(Purpose::Content),
    }
}

/// Whether a field of a step's product holds a credential. Most of their keys are those of rows and files.
pub fn holds_credential(name: &str) -> bool {
    let words = words(name);
    let words: Vec<_> = words.split_whitespace().collect();
    match words[..] {
        [.., "api" | "secret" | "private" | "access", "key"] | [.., "authorization"] => true,
        [.., "page" | "next" | "continuation", "token"] => false,
        [.., last] => is_mark(last),
        [] => false,
    }
}

fn is_mark(word: &str) -> bool {
    word == "pass" || MARKS.iter().any(|mark| word.ends_with(mark))
}

/// In lower case, with spaces between.
fn words(name: &str) -> String {
    let mut words = String::with_capacity(2 * name.len());
    let mut after_lower = false;
    for c in name.chars() {
        if !c.is_alphabetic() || (c.is_uppercase() && after_lower) {
            words.push(' ');
        }
        words.extend(c.to_lowercase().filter(|_| c.is_alphabetic()));
        after_lower = c.is_lowercase();
    }
    words
}
