//! A JSON Schema of a file's keys, for editors.

use super::fields::{Key, Shape};
use serde_json::{Value, json};

/// Draft 7, which every editor's TOML support reads.
pub fn of_file(title: &str, keys: &[Key]) -> Value {
    let mut schema = table(keys);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!(title);
    schema
}

fn table(keys: &[Key]) -> Value {
    let described = |key: &Key| {
        let mut schema = of(key.shape);
        schema["description"] = json!(key.about);
        (key.name, schema)
    };
    json!({ "type": "object", "properties": keys.iter().map(described).collect::<Value>(), "additionalProperties": false })
}

fn of(shape: Shape) -> Value {
    let one_or_more = |one: Value| json!({ "anyOf": [one, { "type": "array", "items": one }] });
    let text = json!({ "type": "string" });
    match shape {
        Shape::Text => text,
        Shape::Texts | Shape::Program => one_or_more(text),
        Shape::Flag => json!({ "type": "boolean" }),
        Shape::Count { least } => json!({ "type": "integer", "minimum": least }),
        Shape::Amount => json!({ "type": "number", "minimum": 0 }),
        Shape::Scalar => json!({ "type": ["string", "number", "boolean"] }),
        Shape::Number => json!({ "type": "number" }),
        Shape::Duration => json!({ "type": "string", "pattern": "[0-9].*[A-Za-z:]" }),
        Shape::Durations => one_or_more(of(Shape::Duration)),
        Shape::Choice(words) => json!({ "enum": words }),
        Shape::Variables => json!({ "type": "object", "additionalProperties": text }),
        Shape::Named(keys) => json!({ "type": "object", "additionalProperties": table(keys) }),
        Shape::Table(keys) => table(keys),
        Shape::Tables(keys) => json!({ "type": "array", "items": table(keys) }),
    }
}
