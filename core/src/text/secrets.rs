//! Masking secrets in text before it is recorded.

use regex_lite::Regex;
use serde_json::{Value, value::RawValue};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

const MASK: &str = "[secret]";
/// A shorter value would match ordinary words.
const SHORTEST: usize = 6;
/// As deep as serde reads JSON.
const DEEPEST: usize = 128;

static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(://[^/\s:"']*:)[^/\s"]+@"#).expect("the pattern is valid"));

static QUERY_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(\bpassword=)[^&\s"]+"#).expect("the pattern is valid"));

/// Whether a name marks its value as a secret.
pub fn is_secret(name: &str) -> bool {
    let (mut words, mut after_lower) = (String::with_capacity(2 * name.len()), false);
    for c in name.chars() {
        if !c.is_alphabetic() || (c.is_uppercase() && after_lower) {
            words.push(' ');
        }
        words.extend(c.to_lowercase().filter(|_| c.is_alphabetic()));
        after_lower = c.is_lowercase();
    }
    const MARKS: [&str; 9] = [
        "token",
        "secret",
        "secrets",
        "password",
        "passwd",
        "passphrase",
        "credential",
        "credentials",
        "apikey",
    ];
    let marked = |part: &str| part == "pass" || MARKS.iter().any(|mark| part.ends_with(mark));
    words.split_whitespace().any(marked) || words.split_whitespace().next_back() == Some("key")
}

/// The plain values in JSON, as they are spelt there, that lie under a name that marks a secret.
fn secret_fields(json: &str, secret: bool, depth: usize) -> Vec<&str> {
    let inside = |field, secret| secret_fields(RawValue::get(field), secret, depth + 1);
    // Tickets, tags and stored objects all have a plain `key`.
    let marks = |name: &str| is_secret(name) && !name.eq_ignore_ascii_case("key");
    match json.trim_start().as_bytes().first() {
        Some(b'{') if depth < DEEPEST => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).unwrap_or_default();
            fields.into_iter().flat_map(|(name, field)| inside(field, secret || marks(&name))).collect()
        }
        Some(b'[') if depth < DEEPEST => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
            items.into_iter().flat_map(|item| inside(item, secret)).collect()
        }
        _ => Some(json).into_iter().filter(|_| secret && depth > 0).collect(),
    }
}

/// The values to mask, longest first so that one inside another leaves nothing behind.
#[derive(Debug, Clone, Default)]
pub struct Secrets(BTreeSet<(Reverse<usize>, String)>);

impl Secrets {
    /// The secrets in this process's environment and among these named values.
    pub fn new<'a>(values: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut secrets = Self::default().and_environment();
        values.into_iter().for_each(|(name, value)| secrets.add(name, value));
        secrets
    }

    pub fn and_environment(&self) -> Self {
        let mut secrets = self.clone();
        for (name, value) in std::env::vars_os() {
            secrets.add(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

    pub fn add(&mut self, name: &str, value: &str) {
        let secret = is_secret(name);
        self.consider(value, secret);
        for spelling in secret_fields(value, secret, 0) {
            self.consider(spelling.trim_matches('"'), true);
            self.consider(&serde_json::from_str::<String>(spelling).unwrap_or_default(), true);
        }
    }

    fn consider(&mut self, value: &str, secret: bool) {
        // As people type it, a URL's password may hold characters that hide it from any pattern.
        let who =
            value.split_once("://").and_then(|(_, rest)| rest.split_whitespace().next()?.rsplit_once('@'));
        let is_port = |after: &str| after.split('/').next().is_some_and(|port| port.parse::<u16>().is_ok());
        let password = who.and_then(|(who, _)| who.split_once(':')).filter(|(user, password)| {
            value.starts_with("postgres")
                || (password.contains('/') && !user.contains(['/', '[']) && !is_port(password))
        });
        if let Some((_, password)) = password {
            self.consider(password, true);
        }
        if !secret {
            return;
        }
        // Output is masked a line at a time, and JSON or a Python `repr` has the value escaped.
        let quoted = Value::from(value.trim()).to_string();
        let repr = value.trim().replace('\\', r"\\").replace('\'', r"\'");
        let forms = value.split(['\n', '\r']).map(str::trim).chain([
            value.trim(),
            &quoted[1..quoted.len() - 1],
            &repr,
        ]);
        let forms = forms.filter(|form| form.chars().count() >= SHORTEST && !MASK.contains(form));
        self.0.extend(forms.map(|form| (Reverse(form.len()), form.to_owned())));
    }

    pub fn mask(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (_, secret) in &self.0 {
            if text.contains(secret) {
                text = text.replace(secret, MASK);
            }
        }
        if text.contains("password=") {
            text = QUERY_PASSWORD.replace_all(&text, format!("${{1}}{MASK}")).into_owned();
        }
        if text.contains("://") && text.contains('@') {
            return URL_PASSWORD.replace_all(&text, format!("${{1}}{MASK}@")).into_owned();
        }
        text
    }

    /// How many bytes at the end of unfinished text could be the start of a secret.
    pub fn reach(&self) -> usize {
        self.0.first().map_or(0, |(_, longest)| longest.len()).max(1024)
    }

    /// A named value as people may see it.
    pub fn show(&self, name: &str, value: &str) -> String {
        if is_secret(name) {
            return MASK.to_owned();
        }
        let (mut shown, mut fields) = (value.to_owned(), secret_fields(value, false, 0));
        // From the end, so that the places of the others hold.
        fields.sort_by_key(|field| Reverse(field.as_ptr()));
        for field in fields {
            let start = field.as_ptr().addr() - value.as_ptr().addr();
            shown.replace_range(start..start + field.len(), &format!("{MASK:?}"));
        }
        self.mask(&shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_mark_secrets() {
        assert!(
            ["GH_TOKEN", "apiKey", "db.password", "PGPASSWORD", "key", "API_KEY_2", "client-secret-id"]
                .map(is_secret)
                == [true; 7]
        );
        assert!(
            ["max_tokens", "keyboard", "KEY_COLUMN", "monkey", "PWD", "bypass"].map(is_secret) == [false; 6]
        );
    }

    #[test]
    fn a_urls_password_is_masked_however_it_is_written() {
        let secrets = Secrets::new([("RECOUP_LEDGER", "postgres://ann:ab/cd+Ef9@db/x")]);
        assert_eq!(secrets.mask("ab/cd+Ef9 db?password=pw&a=b"), "[secret] db?password=[secret]&a=b");
        let secrets = Secrets::new([("a", "amqp://ann:ab/cd+Ef9@db"), ("b", "http://host:80/package@2")]);
        assert_eq!(secrets.mask("ab/cd+Ef9 80/package"), "[secret] 80/package");
    }

    #[test]
    fn the_fields_of_json_mark_secrets_too() {
        let config =
            r#"{"db": [{"key": "primary", "password": "h\u00fcnter22"}], "credentials": {"pin": 123}}"#;
        let secrets = Secrets::new([("config", config)]);
        assert_eq!(secrets.mask(r"primary: hünter22, h\u00fcnter22"), "primary: [secret], [secret]");
        let shown =
            r#"{"db": [{"key": "primary", "password": "[secret]"}], "credentials": {"pin": "[secret]"}}"#;
        assert_eq!(secrets.show("config", config), shown);
    }

    #[test]
    fn values_and_url_passwords_are_masked() {
        let secrets =
            Secrets::new([("token", "hunter22"), ("pin_key", "123"), ("pem_key", "line-one\nline-two\n")]);
        let masked = secrets.mask("hunter22 123 line-two postgres://app:p@ss@db/x http://host:80/a@b");
        assert_eq!(masked, "[secret] 123 [secret] postgres://app:[secret]@db/x http://host:80/a@b");
    }
}
