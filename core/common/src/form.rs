//! The fields of a question, as a flat JSON Schema, and checking a person's answer against them.

use crate::text::suggestion;
use crate::{Artifact, json};
use recoup_projector::{check_name, variable};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Number, Value};
use std::collections::BTreeSet;

/// What a question asks for. It is stored and shown as a JSON Schema, with its fields in their order.
#[derive(Debug, Clone, PartialEq)]
pub struct Form(Vec<FormField>);

/// One value of an answer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FormField {
    /// Its name.
    #[serde(skip)]
    pub name: String,
    /// Whether an answer must give it.
    #[serde(skip)]
    pub is_required: bool,
    /// What sort of value it is.
    #[serde(rename = "type")]
    pub kind: FieldKind,
    /// The only texts that it may be, if it is a choice.
    #[serde(rename = "enum", skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// Its value, if the answer gives none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    /// What a person is told of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    minimum: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    maximum: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exclusive_minimum: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exclusive_maximum: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    min_length: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_length: Option<usize>,
}

/// What sort of value a field is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each is the JSON type of its name")]
pub enum FieldKind {
    #[default]
    String,
    Number,
    Integer,
    Boolean,
}

impl FormField {
    /// A field of this kind, which an answer must give.
    pub fn new(name: impl Into<String>, kind: FieldKind) -> Self {
        Self { name: name.into(), kind, is_required: true, ..Self::default() }
    }

    /// A field that is one of these texts.
    pub fn choice(name: impl Into<String>, choices: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { choices: choices.into_iter().map(Into::into).collect(), ..Self::new(name, FieldKind::String) }
    }

    /// Its value, if the answer gives none.
    pub fn or(self, default: impl Into<Value>) -> Self {
        Self { default: Some(default.into()), is_required: false, ..self }
    }

    /// The least and the most that a number may be.
    pub fn between(self, least: Option<f64>, most: Option<f64>) -> Self {
        Self { minimum: least.and_then(bound), maximum: most.and_then(bound), ..self }
    }

    /// Its default, as a person would type it.
    pub fn default_text(&self) -> Option<String> {
        self.default.as_ref().map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    }

    /// What it takes, to follow "it must be".
    pub fn wants(&self) -> String {
        let noun = match self.kind {
            _ if !self.choices.is_empty() => return format!("one of {}", self.choices.join(", ")),
            FieldKind::String => "text",
            FieldKind::Number => "a number",
            FieldKind::Integer => "a whole number",
            FieldKind::Boolean => "true or false",
        };
        let limits = [
            self.minimum.as_ref().map(|least| format!("at least {least}")),
            self.exclusive_minimum.as_ref().map(|least| format!("above {least}")),
            self.maximum.as_ref().map(|most| format!("at most {most}")),
            self.exclusive_maximum.as_ref().map(|most| format!("below {most}")),
            self.min_length.map(|least| format!("at least {least} characters")),
            self.max_length.map(|most| format!("at most {most} characters")),
        ];
        limits.into_iter().flatten().fold(noun.to_owned(), |text, limit| format!("{text}, {limit}"))
    }

    /// What a person typed, as JSON. A number keeps its digits.
    pub fn read(&self, typed: &str) -> Result<Box<RawValue>, String> {
        let word = typed.trim();
        let value = match self.kind {
            _ if !self.choices.is_empty() => {
                self.choices.iter().find(|it| it.trim() == word).map(to_raw_value)
            }
            FieldKind::String => self.allows_length(typed.chars().count()).then(|| to_raw_value(typed)),
            FieldKind::Integer if word.parse::<i64>().is_err() => None,
            FieldKind::Number | FieldKind::Integer => {
                let number = serde_json::from_str(word).ok().filter(|number| self.allows(*number));
                number.map(|_| RawValue::from_string(word.to_owned()))
            }
            FieldKind::Boolean => match word.to_lowercase().as_str() {
                "true" | "yes" => Some(to_raw_value(&true)),
                "false" | "no" => Some(to_raw_value(&false)),
                _ => None,
            },
        };
        value.and_then(Result::ok).ok_or_else(|| format!("{} must be {}", self.name, self.wants()))
    }

    fn allows(&self, number: f64) -> bool {
        let limit = |limit: &Option<Number>| limit.as_ref().and_then(Number::as_f64);
        limit(&self.minimum).is_none_or(|least| number >= least)
            && limit(&self.exclusive_minimum).is_none_or(|least| number > least)
            && limit(&self.maximum).is_none_or(|most| number <= most)
            && limit(&self.exclusive_maximum).is_none_or(|most| number < most)
    }

    fn allows_length(&self, length: usize) -> bool {
        (self.min_length.unwrap_or(0)..=self.max_length.unwrap_or(usize::MAX)).contains(&length)
    }
}

/// A whole number is written without a point.
fn bound(limit: f64) -> Option<Number> {
    limit.to_string().parse().ok()
}

impl Form {
    /// A form of these fields. The error names what is wrong with one.
    pub fn new(fields: impl IntoIterator<Item = FormField>) -> Result<Self, String> {
        let mut fields = Vec::from_iter(fields);
        let mut names = BTreeSet::new();
        for field in &mut fields {
            check_name(&field.name).map_err(|error| error.to_string())?;
            if !names.insert(variable(&field.name)) {
                return Err(format!("two fields are named like {}", field.name));
            }
            if let Some(default) = field.default_text() {
                let value = field.read(&default).map_err(|why| format!("the default of {why}"))?;
                field.default = serde_json::from_str(value.get()).ok();
            }
        }
        if fields.is_empty() { Err("a question needs at least one field".into()) } else { Ok(Self(fields)) }
    }

    /// Its fields, in the order that they are asked.
    pub fn fields(&self) -> &[FormField] {
        &self.0
    }

    /// Each field's value, with the defaults filled in. The error names every field that is wrong.
    pub fn fill(&self, given: &[(String, String)]) -> Result<Vec<(String, Artifact)>, String> {
        let is_named = |field: &FormField, name: &str| variable(&field.name) == variable(name);
        let mut faults = Vec::new();
        for (name, _) in given.iter().filter(|(name, _)| !self.0.iter().any(|field| is_named(field, name))) {
            let help = suggestion(name, self.0.iter().map(|field| field.name.as_str()));
            faults.push(format!("there is no field {name} ({help})"));
        }
        let mut values = Vec::new();
        for field in &self.0 {
            let mut typed =
                given.iter().filter(|(name, _)| is_named(field, name)).map(|(_, typed)| typed.clone());
            let value = match (typed.next().or_else(|| field.default_text()), typed.next()) {
                (_, Some(_)) => Err(format!("{} is given twice", field.name)),
                (None, _) if !field.is_required => continue,
                (Some(typed), _) if !(field.is_required && typed.trim().is_empty()) => field.read(&typed),
                _ => Err(format!("{} is missing, and must be {}", field.name, field.wants())),
            };
            match value {
                Ok(value) => values.push((field.name.clone(), value.into())),
                Err(fault) => faults.push(fault),
            }
        }
        if faults.is_empty() { Ok(values) } else { Err(faults.join("; ")) }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Schema<Properties> {
    #[serde(rename = "type", skip_deserializing)]
    kind: &'static str,
    properties: Properties,
    #[serde(default)]
    required: Vec<String>,
    #[serde(skip_deserializing)]
    additional_properties: bool,
}

/// Named values as a JSON object, in their order.
pub struct InOrder<'a, T>(pub &'a [(String, T)]);

impl<T: Serialize> Serialize for InOrder<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}

impl Serialize for Form {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields: Vec<_> = self.0.iter().map(|field| (field.name.clone(), field)).collect();
        let required =
            self.0.iter().filter(|field| field.is_required).map(|field| field.name.clone()).collect();
        Schema { kind: "object", properties: InOrder(&fields), required, additional_properties: false }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Form {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let schema = Schema::<Box<RawValue>>::deserialize(deserializer)?;
        let mut fields = Vec::new();
        for (name, field) in json::fields(schema.properties.get()).map_err(D::Error::custom)? {
            let unfit = |_| {
                D::Error::custom(format!(
                    "the field {name} is not plain text, a number, a boolean or a choice"
                ))
            };
            let field: FormField = serde_json::from_str(field.get()).map_err(unfit)?;
            fields.push(FormField { is_required: schema.required.contains(&name), name, ..field });
        }
        Self::new(fields).map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refund() -> Form {
        Form::new([
            FormField::new("amount", FieldKind::Number).between(Some(0.0), Some(100.0)).or(40),
            FormField::choice("reason", ["late", "broken"]),
            FormField::new("urgent", FieldKind::Boolean).or(false),
        ])
        .unwrap()
    }

    fn fill(words: &[(&str, &str)]) -> Result<String, String> {
        let given: Vec<_> = words.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        refund().fill(&given).map(|values| serde_json::to_string(&InOrder(&values)).unwrap())
    }

    #[test]
    fn an_answer_is_typed_and_takes_the_defaults() {
        assert_eq!(fill(&[("reason", "late")]).unwrap(), r#"{"amount":40,"reason":"late","urgent":false}"#);
        assert_eq!(
            fill(&[("AMOUNT", " 19.90\r"), ("reason", "broken "), ("urgent", "Yes")]).unwrap(),
            r#"{"amount":19.90,"reason":"broken","urgent":true}"#
        );
    }

    #[test]
    fn every_wrong_field_is_named() {
        for amount in ["19,90", "", "NaN", "1e999", "-1", "100.01", "٤٠"] {
            assert_eq!(
                fill(&[("amount", amount)]).unwrap_err(),
                "amount must be a number, at least 0, at most 100; reason is missing, and must be one of late, broken"
            );
        }
        assert!(fill(&[("amont", "1"), ("reason", "late")]).unwrap_err().contains("no field amont"));
        assert_eq!(fill(&[("reason", "late"), ("reason", "late")]).unwrap_err(), "reason is given twice");
    }

    #[test]
    fn a_form_reads_back_from_its_schema() {
        assert_eq!(
            serde_json::from_str::<Form>(&serde_json::to_string(&refund()).unwrap()).unwrap(),
            refund()
        );
        assert!(Form::new([FormField::choice("reason", ["late"]).or("lost")]).is_err());
    }
}
