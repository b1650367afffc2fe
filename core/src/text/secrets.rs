//! Masking secrets in text before it is recorded.

use regex_lite::Regex;
use serde_json::Value;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const MASK: &str = "[secret]";
/// A shorter value would match ordinary words.
const SHORTEST: usize = 6;

static URL_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(://[^/\s:"']*:)[^/\s"]+@"#).expect("the pattern is valid"));

static QUERY_PASSWORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(\bpassword=)[^&\s"]+"#).expect("the pattern is valid"));

/// Whether a name marks its value as a secret.
fn is_secret(name: &str) -> bool {
    let mut parts = vec![String::new()];
    let mut after_lower = false;
    for c in name.chars() {
        if !c.is_alphabetic() || (c.is_uppercase() && after_lower) {
            parts.push(String::new());
        }
        parts
            .last_mut()
            .into_iter()
            .filter(|_| c.is_alphabetic())
            .for_each(|part| part.extend(c.to_lowercase()));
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
    let marked = |part: &String| part == "pass" || MARKS.iter().any(|mark| part.ends_with(mark));
    parts.iter().any(marked) || parts.iter().rfind(|part| !part.is_empty()).is_some_and(|part| part == "key")
}

/// A value that is a JSON object or array, whose fields have names of their own.
fn structure(value: &str) -> Option<Value> {
    value.trim_start().starts_with(['{', '[']).then(|| serde_json::from_str(value).ok())?
}

/// Visits each plain value in `json`, saying whether a name on the way to it marks a secret.
fn each_field(json: &mut Value, secret: bool, visit: &mut impl FnMut(&mut Value, bool)) {
    match json {
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(name, field)| each_field(field, secret || is_secret(name), visit));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| each_field(item, secret, visit)),
        plain => visit(plain, secret),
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
        self.consider(value, is_secret(name));
        if let Some(mut json) = structure(value) {
            each_field(&mut json, is_secret(name), &mut |field, secret| match field {
                Value::String(text) => self.consider(text, secret),
                other => self.consider(&other.to_string(), secret),
            });
        }
    }

    fn consider(&mut self, value: &str, secret: bool) {
        // As people type it, a URL's password may hold characters that hide it from any pattern.
        let who =
            value.split_once("://").and_then(|(_, rest)| rest.split_whitespace().next()?.rsplit_once('@'));
        let is_port = |after: &str| after.split('/').next().is_some_and(|port| port.parse::<u16>().is_ok());
        let password = who.and_then(|(who, _)| who.split_once(':')).filter(|(user, password)| {
            value.starts_with("postgres") || !(user.contains(['/', '[']) || is_port(password))
        });
        if let Some((_, password)) = password {
            self.consider(password, true);
        }
        if !secret {
            return;
        }
        // Output is masked a line at a time, and JSON that a step prints has the value escaped.
        let quoted = Value::from(value.trim()).to_string();
        let forms =
            value.split(['\n', '\r']).map(str::trim).chain([value.trim(), &quoted[1..quoted.len() - 1]]);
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
        let (mut json, mut hidden) = (structure(value).unwrap_or_default(), false);
        each_field(&mut json, false, &mut |field, secret| {
            if secret {
                (*field, hidden) = (MASK.into(), true);
            }
        });
        if hidden { self.mask(&json.to_string()) } else { self.mask(value) }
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
        let config = r#"{"db": [{"host": "primary", "password": "hunter22"}], "credentials": {"pin": 123}}"#;
        let secrets = Secrets::new([("config", config)]);
        assert_eq!(secrets.mask("primary refused 'hunter22'"), "primary refused '[secret]'");
        let shown = r#"{"credentials":{"pin":"[secret]"},"db":[{"host":"primary","password":"[secret]"}]}"#;
        assert_eq!(secrets.show("config", config), shown);
        assert_eq!(secrets.show("plain", r#"{"b": 1, "a": 2}"#), r#"{"b": 1, "a": 2}"#);
    }

    #[test]
    fn values_and_url_passwords_are_masked() {
        let secrets =
            Secrets::new([("token", "hunter22"), ("pin_key", "123"), ("pem_key", "line-one\nline-two\n")]);
        let masked = secrets.mask("hunter22 123 line-two postgres://app:p@ss@db/x http://host:80/a@b");
        assert_eq!(masked, "[secret] 123 [secret] postgres://app:[secret]@db/x http://host:80/a@b");
    }
}
