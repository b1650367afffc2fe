//! One spelling for each JSON value, so that equal values have equal digests.

use serde_json::{Value, value::RawValue};
use std::collections::BTreeMap;

/// Deeper values keep their spelling, since each level reads all that is inside it again.
const DEEPEST: usize = 32;

/// Fields in order, plain escapes and no white space. Numbers keep their digits, which a float would round.
pub fn canonical(json: &str) -> String {
    spell(json.trim(), 0)
}

fn spell(json: &str, depth: usize) -> String {
    let inner = |value: &RawValue| spell(value.get(), depth + 1);
    let spelt = match json.as_bytes().first() {
        Some(b'{') if depth < DEEPEST => {
            serde_json::from_str(json).map(|fields: BTreeMap<String, &RawValue>| {
                let field = |(name, value)| format!("{}:{}", Value::String(name), inner(value));
                format!("{{{}}}", fields.into_iter().map(field).collect::<Vec<_>>().join(","))
            })
        }
        Some(b'[') if depth < DEEPEST => serde_json::from_str(json).map(|items: Vec<&RawValue>| {
            format!("[{}]", items.into_iter().map(inner).collect::<Vec<_>>().join(","))
        }),
        Some(b'"') => serde_json::from_str(json).map(|text: Value| text.to_string()),
        _ => return json.to_owned(),
    };
    // A string with half a surrogate pair has no other spelling.
    spelt.unwrap_or_else(|_| json.to_owned())
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn equal_values_are_spelt_alike_and_long_numbers_stay_apart() {
        assert_eq!(
            canonical(r#" { "b": [1, "\u00e9"], "a": {"y": null, "x": 2.50} } "#),
            r#"{"a":{"x":2.50,"y":null},"b":[1,"é"]}"#
        );
        assert_ne!(canonical("[100000000000000000001]"), canonical("[100000000000000000002]"));
    }
}
