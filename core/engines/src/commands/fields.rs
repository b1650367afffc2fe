//! An object in a result file, read field by field, so that a flaw in one leaves the others standing.

use recoup_common::json;
use recoup_common::text::{self, parse_retry_after};
use recoup_projector::{Cost, Span};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// The fields of an object in a result file, which are taken out as they are read. One that is null counts as absent.
#[derive(Default)]
pub struct ResultFields {
    fields: Vec<(String, Box<RawValue>)>,
    /// What had to be passed over or guessed. It quotes no value, so it needs no masking.
    pub flaws: Vec<String>,
    /// What leaves the result's meaning unknown.
    pub(crate) faults: Vec<String>,
}

impl ResultFields {
    /// Reads a file that holds one JSON object, or says why it cannot.
    pub fn read(file: &[u8]) -> Result<Self, String> {
        // As null, a NaN would pass for a field that is absent.
        let json = json::standard_with(file, r#""NaN""#);
        let mut fields = match json.trim_start() {
            "" => return Err("it is empty".into()),
            object if object.starts_with('{') => Self::of(&json).map_err(|error| error.to_string())?,
            _ => return Err("it is not a JSON object in UTF-8".into()),
        };
        if std::str::from_utf8(file).is_err() {
            fields.flaws.push("some of it is not UTF-8".into());
        }
        Ok(fields)
    }

    pub(crate) fn of(object: &str) -> serde_json::Result<Self> {
        let fields = json::fields(object)?.into_iter().map(|(name, value)| (name, value.to_owned()));
        Ok(Self { fields: fields.collect(), ..Self::default() })
    }

    /// If a name is there twice, the last counts.
    pub(crate) fn take(&mut self, name: &str) -> Option<Box<RawValue>> {
        let last = self.fields.extract_if(.., |(field, _)| field == name).last();
        last.map(|(_, value)| value).filter(|value| value.get() != "null")
    }

    /// A string as it reads, and any other value as it is spelt.
    pub fn text(&mut self, name: &str) -> Option<String> {
        self.take(name).map(|value| json::text(value.get()))
    }

    /// A list of texts, or one.
    pub fn texts(&mut self, name: &str) -> Vec<String> {
        let Some(value) = self.take(name) else { return Vec::new() };
        let each: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_else(|_| vec![&*value]);
        each.into_iter().map(RawValue::get).filter(|one| *one != "null").map(json::text).collect()
    }

    /// One of a set of words, on which the meaning of the rest depends.
    pub(crate) fn choice<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let choice = serde_json::from_value(self.text(name)?.into());
        if let Err(error) = &choice {
            self.faults.push(format!("`{name}`: {error}"));
        }
        choice.ok()
    }

    /// A value in quotes or not. An empty one is what a script writes for a variable that is not set.
    fn parsed<T>(&mut self, name: &str, wanted: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let text = self.text(name).filter(|text| !text.trim().is_empty())?;
        let value = parse(text.trim());
        if value.is_none() {
            self.flaws.push(format!("`{name}` is not {wanted}, and was left out"));
        }
        value
    }

    /// The field `cost`.
    pub fn cost(&mut self) -> Option<Cost> {
        self.parsed("cost", "a number from 0 to 18 billion", |text| text::cost(text.parse().ok()?).ok())
    }

    /// A whole number.
    pub fn count(&mut self, name: &str) -> Option<u64> {
        let whole = |number: f64| (number >= 0.0 && number.fract() == 0.0).then_some(number as u64);
        self.parsed(name, "a whole number", |text| whole(text.parse().ok()?))
    }

    /// A wait, given in seconds, as a duration or as a date.
    pub fn wait(&mut self, name: &str) -> Option<Span> {
        self.parsed(name, "seconds, a duration or a date", |text| parse_retry_after(text).ok())
    }

    /// Only a plain `false` says that nothing landed, and no later field takes back a claim that something did.
    pub fn committed(&mut self) -> Option<bool> {
        let mut committed = None;
        for (_, value) in self.fields.extract_if(.., |(field, _)| field == "committed") {
            if !["true", "false", "null"].contains(&value.get()) {
                self.flaws.push("`committed` is neither true nor false, and counts as true".into());
            }
            committed = committed.max((value.get() != "null").then(|| value.get() != "false"));
        }
        committed
    }

    /// A mistyped key must not pass for a result that says nothing.
    pub(crate) fn refuse_the_rest(&mut self, known: &str) {
        if let Some((name, _)) = self.fields.first() {
            self.faults.push(format!("unknown field `{name}`, expected {known}"));
        }
    }

    /// A sentence on its faults, if it has any.
    pub(crate) fn fault(&self) -> Option<String> {
        (!self.faults.is_empty()).then(|| unreadable(&self.faults.join("; ")))
    }

    /// A message, and then a line on the faults and one on the flaws.
    pub(crate) fn annotate(&self, message: &str) -> String {
        let flaws =
            (!self.flaws.is_empty()).then(|| format!("in its result file, {}", self.flaws.join("; ")));
        let mut text = message.to_owned();
        for line in self.fault().into_iter().chain(flaws) {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text += &line;
        }
        text
    }
}

pub(crate) fn unreadable(why: &str) -> String {
    format!("its result file cannot be read: {why}")
}

/// Whether a result file claims that work landed.
///
/// The claim counts whatever else is wrong, or the work could be done twice.
/// A step says it inside its `failure`, and a door beside its `ending`.
pub(crate) fn says_landed(file: &[u8]) -> bool {
    let Ok(mut fields) = ResultFields::read(file) else {
        // One quote in a message is enough to break the JSON that a script pastes together.
        let is_true =
            |after: &str| after.trim_start_matches([':', ' ', '\t', '\r', '\n']).starts_with("true");
        return String::from_utf8_lossy(file).split(r#""committed""#).skip(1).any(is_true);
    };
    let failure = fields.take("failure").and_then(|failure| ResultFields::of(failure.get()).ok());
    fields.committed() == Some(true) || failure.is_some_and(|mut failure| failure.committed() == Some(true))
}
