//! Masking secrets in text before it is recorded, shown or sent.

mod fields;
mod forms;
mod names;
mod patterns;
#[cfg(test)]
mod tests;

use crate::{Artifact, json};
use memchr::memmem::find_iter;
use serde_json::{Value, value::RawValue};
use std::collections::BTreeMap;
use std::ops::Range;

/// What is shown in place of a secret.
pub const MASK: &str = "[secret]";
const QUOTED_MASK: &str = "\"[secret]\"";
/// A shorter value would match ordinary words.
const SHORTEST: usize = 6;
/// A longer value is a document, whose URLs and headers are examples.
const LONGEST_SETTING: usize = 4096;
/// How often JSON is looked for inside a string of JSON.
const DEEPEST: usize = 4;

/// What masked text is for. Each purpose masks all that those before it do, and more on weaker evidence, since
/// masking too much does less harm there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    /// Telling two calls apart. Whatever is masked compares equal.
    Comparison,
    /// Work that a person judges or an engine builds on, such as source code.
    Content,
    /// An approval's question or a person's instruction, whose ids must stay.
    Prose,
    /// Errors and logs.
    Message,
}

/// Whether a name marks its value as so surely a secret that two calls may differ in it.
pub fn is_secret(name: &str) -> bool {
    names::masked_from(name) == Some(Purpose::Comparison)
}

/// Every form of each known secret, with the first purpose for which it is masked.
#[derive(Debug, Clone, Default)]
pub struct Secrets(BTreeMap<String, Purpose>);

impl Secrets {
    /// The secrets in this process's environment and among these named values.
    pub fn new<'a>(values: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut secrets = Self::default().and_environment();
        for (name, value) in values {
            secrets.add(name, value);
        }
        secrets
    }

    /// These secrets, and those in this process's environment as it is now.
    pub fn and_environment(&self) -> Self {
        let mut secrets = self.clone();
        for (name, value) in std::env::vars_os() {
            // No variable is a payment's id, and any may be renewed between two calls.
            let from = names::masked_from(&name.to_string_lossy()).map(|_| Purpose::Comparison);
            secrets.add_value(&value.to_string_lossy(), from);
        }
        secrets
    }

    /// Adds the secrets in a value. Its name decides whether the whole of it is one.
    pub fn add(&mut self, name: &str, value: &str) {
        self.add_value(value, names::masked_from(name));
    }

    /// Adds a value that is kept private whatever its name. A mere word, such as `production`, stays in content.
    pub fn add_private(&mut self, name: &str, value: &str) {
        let is_word = patterns::is_word(value) && names::masked_from(name).is_none();
        self.add_value(value, Some(if is_word { Purpose::Message } else { Purpose::Content }));
    }

    fn add_value(&mut self, value: &str, from: Option<Purpose>) {
        self.consider(value, from);
        if fields::is_json(value) {
            fields::each(value, from, |plain| {
                self.consider(&json::text(&value[plain.place]), plain.masked_from)
            });
        }
    }

    /// Learns a value if it is a secret, and in any case the secrets that stand inside it.
    fn consider(&mut self, value: &str, from: Option<Purpose>) {
        if let Some(password) = typed_password(value) {
            self.learn(password, Purpose::Comparison);
        }
        if value.len() <= LONGEST_SETTING && !value.trim().contains('\n') {
            for (place, from) in patterns::find(value) {
                if from <= Purpose::Content && !patterns::is_word(&value[place.clone()]) {
                    self.learn(&value[place], Purpose::Content);
                }
            }
        }
        let Some(from) = from else { return };
        self.learn(value, from);
        // `user:password` and `Basic dXNl…` also travel without their first part.
        if let Some((first, rest)) = value.trim().split_once([':', ' '])
            && !first.contains(['{', '['])
            && !rest.starts_with("//")
            && !rest.contains(char::is_whitespace)
            && !patterns::is_word(rest)
        {
            self.learn(rest, from.max(Purpose::Content));
        }
    }

    fn learn(&mut self, secret: &str, from: Purpose) {
        let is_distinct = |form: &str| form.chars().nth(SHORTEST - 1).is_some() && !MASK.contains(form);
        if !is_distinct(secret.trim()) {
            return;
        }
        for form in forms::of(secret).into_iter().filter(|form| is_distinct(form)) {
            self.0.entry(form).and_modify(|known| *known = from.min(*known)).or_insert(from);
        }
    }

    /// An error or a log as it may be recorded.
    pub fn mask(&self, text: &str) -> String {
        self.mask_for(Purpose::Message, text)
    }

    /// The text with the secrets masked that this purpose calls for.
    pub fn mask_for(&self, purpose: Purpose, text: &str) -> String {
        let mut places = self.known(purpose, text);
        if text.len() >= SHORTEST {
            let found = patterns::find(text).into_iter().filter(|(_, from)| *from <= purpose);
            places.extend(found.map(|(place, _)| place));
        }
        cover(text, places)
    }

    fn known(&self, purpose: Purpose, text: &str) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for (form, _) in self.0.iter().filter(|(form, from)| **from <= purpose && form.len() <= text.len()) {
            places.extend(find_iter(text.as_bytes(), form).map(|at| at..at + form.len()));
        }
        places
    }

    /// How many bytes at the end of unfinished text could be the start of a secret.
    pub fn reach(&self) -> usize {
        self.0.keys().map(String::len).fold(1024, usize::max)
    }

    /// A named value as people may see it.
    pub fn show(&self, name: &str, value: &str) -> String {
        self.show_for(Purpose::Message, name, value)
    }

    /// The name, or that of a field inside, is enough to mask a value. JSON stays JSON.
    pub fn show_for(&self, purpose: Purpose, name: &str, value: &str) -> String {
        let is_masked = |from: Option<Purpose>| from.is_some_and(|from| from <= purpose);
        if is_masked(names::masked_from(name)) {
            return MASK.to_owned();
        }
        let by_name = |plain: &fields::Plain<'_>, text: &str| {
            is_masked(plain.masked_from) || (plain.field.is_some_and(is_header) && has_scheme(text))
        };
        self.mask_value(purpose, value, &by_name, 0)
    }

    /// What a step has made, as a person or an engine may see it. JSON stays JSON.
    pub fn content(&self, text: &str) -> String {
        let is_credential = |plain: &fields::Plain<'_>, text: &str| {
            let is_opaque = text.len() >= 8 && !text.contains(' ') && !patterns::is_word(text);
            (is_opaque || has_scheme(text))
                && plain.field.is_some_and(|field| names::holds_credential(&json::text(field)))
        };
        self.mask_value(Purpose::Content, text, &is_credential, 0)
    }

    /// An artifact's [`content`](Self::content), unless that is the artifact itself.
    pub fn artifact(&self, artifact: &Artifact) -> Option<Artifact> {
        let text = String::from_utf8_lossy(artifact.bytes());
        let masked = Some(self.content(&text)).filter(|masked| *masked != text)?;
        Some(match artifact {
            // Only a bare number is no longer JSON.
            Artifact::Json(_) => RawValue::from_string(masked).map_or_else(|_| quoted_mask(), Artifact::from),
            _ => Artifact::Text(masked.into()),
        })
    }

    fn mask_value(&self, purpose: Purpose, value: &str, hides: Hides<'_>, depth: usize) -> String {
        if depth == DEEPEST {
            return self.mask_for(purpose, value);
        }
        if !fields::is_json(value) {
            // JSON Lines, or a log with such lines in it. A secret may also span lines, so the whole is masked too.
            let line = |line: &str| match fields::is_json(line) {
                true => self.mask_value(purpose, line, hides, depth + 1),
                false => line.to_owned(),
            };
            return self.mask_for(purpose, value).split_inclusive('\n').map(line).collect();
        }
        let mut shown = String::with_capacity(value.len());
        let mut copied = 0;
        fields::each(value, None, |plain| {
            let text = json::text(&value[plain.place.clone()]);
            let masked = if hides(&plain, &text) {
                MASK.to_owned()
            } else {
                self.mask_value(purpose, &text, hides, depth + 1)
            };
            if masked != text {
                shown += &value[copied..plain.place.start];
                shown += &Value::from(masked).to_string();
                copied = plain.place.end;
            }
        });
        shown += &value[copied..];
        // A secret that is itself JSON spans several values.
        match self.known(purpose, &shown) {
            places if places.is_empty() => shown,
            places => Value::from(cover(&shown, places)).to_string(),
        }
    }
}

/// Whether a plain value in JSON, which reads as this text, is masked whole.
type Hides<'a> = &'a dyn Fn(&fields::Plain<'_>, &str) -> bool;

fn quoted_mask() -> Artifact {
    RawValue::from_string(QUOTED_MASK.into()).expect("the mask is JSON").into()
}

fn is_header(field: &str) -> bool {
    field.eq_ignore_ascii_case(r#""authorization""#)
}

fn has_scheme(credentials: &str) -> bool {
    let is_scheme = |word: &str| ["basic", "bearer", "token"].iter().any(|it| word.eq_ignore_ascii_case(it));
    credentials
        .split_once(' ')
        .is_some_and(|(scheme, rest)| is_scheme(scheme) && !rest.contains([' ', '{', '<']))
}

/// As people type it, a URL's password may hold characters that hide it from any pattern.
fn typed_password(value: &str) -> Option<&str> {
    let (who, _) = value.split_once("://")?.1.split_whitespace().next()?.rsplit_once('@')?;
    let (user, password) = who.split_once(':')?;
    let is_port = password.split('/').next().is_some_and(|port| port.parse::<u16>().is_ok());
    let is_hidden = password.contains('/') && !user.contains(['/', '[']) && !is_port;
    // The user's name is shown in any case, and `postgres:postgres` would mask a common word.
    (password != user && (value.starts_with("postgres") || is_hidden)).then_some(password)
}

/// Places that overlap get one mask, so that one secret inside another leaves nothing behind.
fn cover(text: &str, mut places: Vec<Range<usize>>) -> String {
    places.sort_by_key(|place| place.start);
    let mut covered = String::with_capacity(text.len());
    let mut copied = 0;
    for place in places {
        if place.start >= copied {
            covered += &text[copied..place.start];
            covered += MASK;
        }
        copied = copied.max(place.end);
    }
    covered + &text[copied..]
}
