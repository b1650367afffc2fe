//! libpq's connection parameters: from the URL, then the service file, then the environment.
//!
//! No message from here holds a value, which might be part of a password.

use super::files::variable;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::collections::BTreeMap;

/// Each parameter, and the variable that stands in for it if one does.
const KNOWN: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("lease_seconds", ""),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("requiressl", "PGREQUIRESSL"),
    ("service", "PGSERVICE"),
    ("ssl", ""),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
    // These change nothing here.
    ("client_encoding", ""),
    ("gssdelegation", ""),
    ("gsslib", ""),
    ("krbsrvname", ""),
    ("sslcompression", ""),
    ("sslpassword", ""),
];

/// Those that say which ledger is meant.
const NAMING: [&str; 7] = ["service", "host", "hostaddr", "port", "user", "dbname", "options"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/').remove(b',');

pub struct Parameters {
    values: BTreeMap<String, String>,
    /// The URL with no password, and with whatever the environment added to name the ledger.
    pub shown: String,
}

fn is_known(key: &str) -> bool {
    KNOWN.iter().any(|(known, _)| *known == key)
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Splits off the query. As people type it, a password may hold `?`, and a query may hold `@`.
fn split_query(rest: &str) -> Result<(&str, &str), String> {
    let last_at = rest.rfind('@').unwrap_or(0);
    for (at, _) in rest.match_indices('?') {
        let query = &rest[at + 1..];
        if at >= last_at || query.split_once('=').is_some_and(|(key, _)| is_known(key)) {
            return Ok((&rest[..at], query));
        }
    }
    if rest[..last_at].split_once('?').is_some_and(|(_, after)| after.contains('=')) {
        return Err("it is unclear which `@` ends its user; write the others as %40".into());
    }
    Ok((rest, ""))
}

impl Parameters {
    pub fn read(url: &str) -> Result<Self, String> {
        let mut parameters = Self::of_url(url)?;
        parameters.add_variable("service", "PGSERVICE");
        if let Some(service) = parameters.get("service") {
            for (key, value) in super::files::service(service)? {
                if !is_known(&key) {
                    return Err(format!("its service has the unknown parameter `{key}`"));
                }
                parameters.values.entry(key).or_insert(value);
            }
        }
        for (key, name) in KNOWN.iter().filter(|(_, name)| !name.is_empty()) {
            parameters.add_variable(key, name);
        }
        if parameters.get("user").is_none() {
            let user = whoami::username().map_err(|error| format!("it names no user: {error}"))?;
            parameters.add("user", user);
        }
        Ok(parameters)
    }

    /// An empty value asks for the default, as in libpq.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn add_variable(&mut self, key: &str, name: &str) {
        if let Some(value) = variable(name).filter(|_| !self.values.contains_key(key)) {
            self.add(key, value);
        }
    }

    /// A suggested command must reach the same ledger from another shell, or for another user.
    fn add(&mut self, key: &str, value: String) {
        if NAMING.contains(&key) {
            self.show(&format!("{key}={}", utf8_percent_encode(&value, ESCAPED)));
        }
        self.values.insert(key.into(), value);
    }

    fn show(&mut self, pair: &str) {
        self.shown.push(if self.shown.contains('?') { '&' } else { '?' });
        self.shown.push_str(pair);
    }

    fn of_url(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (rest, query) = split_query(rest)?;
        // A password may also hold `@` or `/`, so all before the last `@` is taken for the user.
        let (who, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = who.split_once(':').unwrap_or((who, ""));
        let (servers, dbname) = place.split_once('/').unwrap_or((place, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
        let hosts = hosts.join(",");
        let ports = ports.join(",");

        let at = if user.is_empty() { "" } else { "@" };
        let mut parameters = Self { values: BTreeMap::new(), shown: format!("{scheme}://{user}{at}{place}") };
        let parts =
            [("user", user), ("password", password), ("host", &hosts), ("port", &ports), ("dbname", dbname)];
        for (key, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
            parameters.values.insert(key.into(), decode(value));
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').ok_or("each parameter needs `=` and a value")?;
            let key = decode(key);
            if !is_known(&key) {
                return Err(format!("it has the unknown parameter `{key}`"));
            }
            if !key.ends_with("password") {
                parameters.show(pair);
            }
            parameters.values.insert(key, decode(value));
        }
        Ok(parameters)
    }
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|inside| inside.split_once(']')) {
        Some((host, port)) => (host, port.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_used_and_never_shown_however_it_is_written() {
        for url in [
            "ann:p@s/s?%21@db:5/x?sslmode=disable",
            "ann@db:5/x?password=p@s/s?!&sslmode=disable",
            "ann@db:5/x?sslmode=disable&pass%77ord=p@s/s?!&sslpassword=other",
        ] {
            let parameters = Parameters::of_url(&format!("postgres://{url}")).unwrap();
            assert_eq!(parameters.get("password"), Some("p@s/s?!"), "{url}");
            assert_eq!(parameters.get("user"), Some("ann"), "{url}");
            assert_eq!(parameters.shown, "postgres://ann@db:5/x?sslmode=disable");
        }
        assert!(Parameters::of_url("postgres://ann:p?s=s@db/x").is_err());
    }

    #[test]
    fn hosts_keep_their_own_ports_and_a_query_may_hold_an_at_sign() {
        let parameters = Parameters::of_url("postgres://:pw@[::1]:5,b,%2Ftmp:7/x?user=me@box").unwrap();
        let found = ["host", "port", "user", "password"].map(|key| parameters.get(key).unwrap());
        assert_eq!(found, ["::1,b,/tmp", "5,,7", "me@box", "pw"]);
    }
}
