//! JSON as programs print it, which is more than the standard allows.
//!
//! serde reads any depth, any number and half a surrogate pair as long as it only passes over them. So values
//! are taken apart one level at a time, and keep their spelling.

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::{Value, value::RawValue};
use std::fmt::{self, Write};

/// No reader of a [`value`] looks deeper.
const DEEPEST: usize = 16;

/// Standard JSON for what Python or `printf` wrote. NaN becomes null, as in JavaScript.
pub fn standard(printed: &[u8]) -> String {
    standard_with(printed, "null")
}

/// The same, with `nan` for NaN. Infinity becomes `1e999`, which reads back as infinity. In a string, a line
/// break or a stray backslash is escaped, and a byte that is not UTF-8 is spelt as Python spells it.
pub fn standard_with(printed: &[u8], nan: &str) -> String {
    let mut rest = printed.strip_prefix("\u{feff}".as_bytes()).unwrap_or(printed);
    let mut json = String::with_capacity(rest.len());
    while !rest.is_empty() {
        let (outside, string) = rest.split_at(memchr::memchr(b'"', rest).unwrap_or(rest.len()));
        let outside = String::from_utf8_lossy(outside);
        if outside.contains(['N', 'I']) {
            json += &outside.replace("NaN", nan).replace("Infinity", "1e999");
        } else {
            json += &outside;
        }
        let (string, after) = string.split_at(string_length(string));
        for chunk in string.utf8_chunks() {
            escape(chunk.valid(), &mut json);
            for byte in chunk.invalid() {
                _ = write!(json, "\\udc{byte:02x}");
            }
        }
        rest = after;
    }
    json
}

/// The length of the string that `json` begins with, quotes included.
pub(crate) fn string_length(json: &[u8]) -> usize {
    let mut at = 1;
    while let Some(next) = json.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if json[at + next] == b'"' {
            return at + next + 1;
        }
        at += next + 2;
    }
    json.len()
}

fn escape(mut text: &str, json: &mut String) {
    while let Some(at) = text.bytes().position(|byte| byte < b' ' || byte == b'\\') {
        json.push_str(&text[..at]);
        let length = match &text.as_bytes()[at..] {
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', code @ ..] if code.get(..4).is_some_and(is_hex) => 2,
            _ => 1,
        };
        match &text[at..at + length] {
            "\\" => json.push_str(r"\\"),
            control if length == 1 => _ = write!(json, "\\u{:04x}", control.as_bytes()[0]),
            escaped => json.push_str(escaped),
        }
        text = &text[at + length..];
    }
    json.push_str(text);
}

fn is_hex(digits: &[u8]) -> bool {
    digits.iter().all(u8::is_ascii_hexdigit)
}

/// An object's fields, in order.
pub fn fields(json: &str) -> serde_json::Result<Vec<(String, &RawValue)>> {
    serde_json::from_str(json).map(|Fields(fields)| fields)
}

/// JSON laid out on indented lines. Its numbers keep their digits, and its fields their order.
pub fn indented(json: &str) -> String {
    indented_to(json, DEEPEST_LAYOUT)
}

/// What lies deeper than this stays on one line, since each level reads all that is inside it.
pub const DEEPEST_LAYOUT: u32 = 8;

fn indented_to(json: &str, depth: u32) -> String {
    let Some(depth) = depth.checked_sub(1) else { return json.to_owned() };
    let block = |open: char, entries: Vec<String>, close: char| match entries.join(",\n") {
        lines if lines.is_empty() => format!("{open}{close}"),
        lines => format!("{open}\n  {}\n{close}", lines.replace('\n', "\n  ")),
    };
    if let Ok(fields) = fields(json) {
        let field = |(name, value): (String, &RawValue)| {
            format!("{}: {}", Value::from(name), indented_to(value.get(), depth))
        };
        block('{', fields.into_iter().map(field).collect(), '}')
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        block('[', items.into_iter().map(|item| indented_to(item.get(), depth)).collect(), ']')
    } else {
        json.to_owned()
    }
}

/// A string's bytes. Python's spelling of a byte that is not UTF-8, as in a file's name, is that byte again,
/// and any other half of a surrogate pair is U+FFFD.
pub fn bytes(json: &str) -> Option<Vec<u8>> {
    json.starts_with('"').then(|| serde_json::from_str(json).ok()).flatten().map(|Bytes(bytes)| bytes)
}

/// A string as it reads, and anything else as it is spelt.
pub fn text(json: &str) -> String {
    bytes(json).map_or_else(|| json.to_owned(), |bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// A printed value. What a `Value` cannot hold is null.
pub fn value(printed: &str) -> Option<Value> {
    let by_parts = || serde_json::from_str(&standard(printed.as_bytes())).ok().map(|whole| build(whole, 0));
    serde_json::from_str(printed).ok().or_else(by_parts)
}

fn build(json: &RawValue, depth: usize) -> Value {
    let json = json.get();
    match json.as_bytes()[0] {
        b'{' | b'[' if depth == DEEPEST => Value::Null,
        b'{' => {
            let fields = fields(json).unwrap_or_default();
            fields.into_iter().map(|(name, field)| (name, build(field, depth + 1))).collect()
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
            items.into_iter().map(|item| build(item, depth + 1)).collect()
        }
        b'"' => text(json).into(),
        _ => serde_json::from_str(json).unwrap_or_default(),
    }
}

struct Fields<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Bytes(name), value)) = map.next_entry()? {
            self.0.push((String::from_utf8_lossy(&name).into_owned(), value));
        }
        Ok(self)
    }
}

struct Bytes(Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Bytes(Vec::new()))
    }
}

impl Visitor<'_> for Bytes {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    /// serde gives half a surrogate pair as the three bytes that UTF-8 would have for it.
    fn visit_bytes<E>(mut self, mut rest: &[u8]) -> Result<Self, E> {
        while let Some(at) = memchr::memchr(0xed, rest) {
            self.0.extend(&rest[..at]);
            let (character, after) = rest[at..].split_at(3.min(rest.len() - at));
            match *character {
                [_, high @ (0xb2 | 0xb3), low] => self.0.push((high << 6) | (low & 0x3f)),
                [_, 0xa0..=0xbf, _] => self.0.extend("\u{fffd}".as_bytes()),
                _ => self.0.extend(character),
            }
            rest = after;
        }
        self.0.extend(rest);
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn what_python_and_printf_write_becomes_standard() {
        assert_eq!(standard(br#"[NaN, -Infinity, "NaN \" \\", 1]"#), r#"[null, -1e999, "NaN \" \\", 1]"#);
        assert_eq!(standard(b"\"a\nC:\\dir\\user caf\xe9\""), r#""a\u000aC:\\dir\\user caf\udce9""#);
    }

    #[test]
    fn half_a_surrogate_pair_is_a_byte_or_a_replacement() {
        assert_eq!(bytes(r#""caf\udce9 \ud55c""#).unwrap(), b"caf\xe9 \xed\x95\x9c");
        assert_eq!(text(r#""cut \ud83d\n\ud83d\ude00""#), "cut \u{fffd}\n😀");
    }

    #[test]
    fn no_part_of_a_value_hides_the_rest() {
        let deep = "[".repeat(100_000) + &"]".repeat(100_000);
        let huge = "9".repeat(400);
        let read = value(&format!(r#"{{"\ud800": {deep}, "a": [NaN, {huge}, 2], "b": "x\ud83d"}}"#)).unwrap();
        assert_eq!([&read["a"], &read["b"]], [&json!([null, null, 2]), &json!("x\u{fffd}")]);
        assert_eq!(value(r#"{"a": "cut"#), None);
    }
}
