//! Masking secrets in text before it is recorded.

use regex_lite::Regex;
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

/// The values to mask, longest first so that one inside another leaves nothing behind.
#[derive(Debug, Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// The secrets in this process's environment and among these named values.
    pub fn new<'a>(values: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut secrets = Self::default();
        for (name, value) in std::env::vars_os() {
            secrets.add(&name.to_string_lossy(), &value.to_string_lossy());
        }
        values.into_iter().for_each(|(name, value)| secrets.add(name, value));
        secrets
    }

    pub fn add(&mut self, name: &str, value: &str) {
        // As people type it, a URL's password may hold characters that hide it from any pattern.
        let who =
            value.split_once("://").and_then(|(_, rest)| rest.split_whitespace().next()?.rsplit_once('@'));
        let password = who.and_then(|(who, _)| who.split_once(':')).filter(|_| value.starts_with("postgres"));
        if let Some((_, password)) = password {
            self.add("password", password);
        }
        if !is_secret(name) {
            return;
        }
        // Output is masked a line at a time, and JSON that a step prints has the value escaped.
        let quoted = serde_json::Value::from(value.trim()).to_string();
        let forms =
            value.split(['\n', '\r']).map(str::trim).chain([value.trim(), &quoted[1..quoted.len() - 1]]);
        self.0.extend(forms.filter(|form| form.chars().count() >= SHORTEST).map(str::to_owned));
        self.0.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        self.0.dedup();
    }

    pub fn mask(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in self.0.iter().filter(|secret| !MASK.contains(secret.as_str())) {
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
        self.0.first().map_or(0, String::len).max(1024)
    }

    /// A named value as people may see it.
    pub fn show(&self, name: &str, value: &str) -> String {
        if is_secret(name) { MASK.to_owned() } else { self.mask(value) }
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
    fn a_ledgers_password_is_masked_however_it_is_written() {
        let secrets = Secrets::new([("RECOUP_LEDGER", "postgres://ann:ab/cd+Ef9@db/x")]);
        assert_eq!(secrets.mask("ab/cd+Ef9 db?password=pw&a=b"), "[secret] db?password=[secret]&a=b");
    }

    #[test]
    fn values_and_url_passwords_are_masked() {
        let secrets =
            Secrets::new([("token", "hunter22"), ("pin_key", "123"), ("pem_key", "line-one\nline-two\n")]);
        let masked = secrets.mask("hunter22 123 line-two postgres://app:p@ss@db/x http://host:80/a@b");
        assert_eq!(masked, "[secret] 123 [secret] postgres://app:[secret]@db/x http://host:80/a@b");
    }
}
