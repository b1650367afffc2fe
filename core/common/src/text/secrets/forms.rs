//! The ways in which programs spell a secret.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use serde_json::Value;
use std::fmt::Write;

/// A longer value is a file, which is known by its lines.
const LONGEST_ENCODED: usize = 16 << 10;

/// What each of the usual URL encoders leaves as it is, besides letters and digits.
const UNESCAPED: [&str; 5] = ["-._~", "-._~/", "-._*", "-._~!*'()", "-._~!*'();/?:@&=+$,#"];

/// The widths at which `base64` and `openssl` break their lines.
const WIDTHS: [usize; 2] = [76, 64];

pub fn of(value: &str) -> Vec<String> {
    // Output is masked a line at a time.
    let mut forms: Vec<_> = value.split(['\n', '\r']).map(|line| line.trim().to_owned()).collect();
    let value = value.trim();
    forms.push(value.to_owned());
    if value.len() <= LONGEST_ENCODED {
        in_base64(value, &mut forms);
        if !value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            escaped(value, &mut forms);
            in_urls(value, &mut forms);
        }
    }
    forms
}

fn escaped(value: &str, forms: &mut Vec<String>) {
    let quoted = Value::from(value).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let ascii = with_codes(json, |c| !c.is_ascii());
    forms.extend([json.replace('/', r"\/"), ascii.replace('/', r"\/"), json.to_owned(), ascii]);
    // As Go writes JSON, and as Python writes a `repr`.
    forms.push(with_codes(json, |c| "<>&".contains(c)));
    forms.push(value.replace('\\', r"\\").replace('\'', r"\'"));
}

fn with_codes(json: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut form = String::new();
    for c in json.chars() {
        if is_escaped(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                _ = write!(form, "\\u{unit:04x}");
            }
        } else {
            form.push(c);
        }
    }
    form
}

fn in_urls(value: &str, forms: &mut Vec<String>) {
    for unescaped in UNESCAPED {
        let mut upper = String::new();
        let mut lower = String::new();
        for byte in value.bytes() {
            if byte.is_ascii_alphanumeric() || unescaped.as_bytes().contains(&byte) {
                upper.push(byte.into());
                lower.push(byte.into());
            } else {
                _ = write!(upper, "%{byte:02X}");
                _ = write!(lower, "%{byte:02x}");
            }
        }
        forms.extend([upper.replace("%20", "+"), lower.replace("%20", "+"), upper, lower]);
    }
}

/// Inside a longer text, such as `user:token`, a value can begin at any of three places in a group. Only the
/// characters that it alone decides are the same whatever surrounds it.
fn in_base64(value: &str, forms: &mut Vec<String>) {
    let whole = BASE64_STANDARD.encode(value);
    for width in WIDTHS.into_iter().filter(|width| whole.len() > *width) {
        let decided = &whole.as_bytes()[..value.len() * 4 / 3];
        forms.extend(decided.chunks(width).map(|line| String::from_utf8_lossy(line).into_owned()));
    }
    let mut spellings = vec![whole];
    for before in 0..3_usize {
        let encoded = BASE64_STANDARD_NO_PAD.encode(" ".repeat(before) + value);
        let decided = (before * 4).div_ceil(3)..(before + value.len()) * 4 / 3;
        if let Some(spelling) = encoded.get(decided) {
            spellings.push(spelling.to_owned());
        }
    }
    for spelling in spellings {
        forms.push(spelling.replace('+', "-").replace('/', "_"));
        forms.push(spelling.replace('+', "%2B").replace('/', "%2F").replace('=', "%3D"));
        forms.push(spelling);
    }
}
