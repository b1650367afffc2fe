//! A ledger's URL. No message from here holds its password.

use super::tls::Tls;
use crate::Error;
use percent_encoding::percent_decode_str;
use std::time::Duration;
use tokio_postgres::Config;

const LEASE: Duration = Duration::from_secs(15);
const CONNECT_WITHIN: Duration = Duration::from_secs(10);

pub struct Address {
    pub config: Config,
    pub tls: Tls,
    /// How long a lease lasts without being renewed.
    pub lease: Duration,
    /// The URL without its password.
    pub shown: String,
}

fn bad(why: impl Into<String>) -> Error {
    Error::BadAddress(why.into())
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, Error> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        // A password may hold `?` or `/` as people type it, so all before the last `@` is taken for the user.
        let before_password =
            ["?password=", "&password="].iter().find_map(|key| rest.find(key)).unwrap_or(rest.len());
        let (who, place) =
            rest[..before_password].rfind('@').map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]));
        if who.split_once('?').is_some_and(|(_, after)| after.contains('=')) {
            return Err(bad("it is unclear which `@` ends its user; write the others as %40"));
        }
        let ((user, mut password), (place, query)) =
            (who.split_once(':').unwrap_or((who, "")), place.split_once('?').unwrap_or((place, "")));
        let (mut theirs, mut shown) = (Vec::new(), Vec::new());
        let (mut mode, mut roots, mut lease) =
            (std::env::var("PGSSLMODE").ok(), std::env::var("PGSSLROOTCERT").ok(), LEASE);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=').unwrap_or((pair, "")) {
                ("password", value) => {
                    password = value;
                    continue;
                }
                ("sslmode", value) => mode = Some(value.to_owned()),
                ("sslrootcert", value) => {
                    roots = Some(percent_decode_str(value).decode_utf8_lossy().into_owned())
                }
                ("lease_seconds", value) => {
                    let seconds = value.parse().ok().filter(|seconds| (6..=86_400).contains(seconds));
                    lease = Duration::from_secs(
                        seconds.ok_or_else(|| bad("lease_seconds must be from 6 to 86400"))?,
                    );
                }
                _ => theirs.push(pair),
            }
            shown.push(pair);
        }
        let written = |pairs: &[&str]| {
            let (at, mark) =
                (if user.is_empty() { "" } else { "@" }, if pairs.is_empty() { "" } else { "?" });
            format!("{scheme}://{user}{at}{place}{mark}{}", pairs.join("&"))
        };
        let mut config: Config =
            written(&theirs).parse().map_err(|error| bad(super::link::describe(&error)))?;
        match std::env::var("PGPASSWORD") {
            Ok(password_of_env) if password.is_empty() => config.password(password_of_env),
            _ => config.password(percent_decode_str(password).collect::<Vec<_>>()),
        };
        let tls = Tls::new(mode.as_deref().unwrap_or("prefer"), roots.as_deref()).map_err(bad)?;
        let (within, name) = (
            *config.get_connect_timeout().unwrap_or(&CONNECT_WITHIN),
            config.get_application_name().unwrap_or("recoup").to_owned(),
        );
        config.ssl_mode(tls.mode).connect_timeout(within).application_name(name);
        // A server that has vanished is noticed in about half a minute.
        config
            .keepalives_idle(CONNECT_WITHIN)
            .keepalives_interval(CONNECT_WITHIN)
            .tcp_user_timeout(3 * CONNECT_WITHIN);
        Ok(Self { config, tls, lease, shown: written(&shown) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_used_and_never_shown_however_it_is_written() {
        for url in ["ann:p@s/s?%21@db:5/x?sslmode=disable", "ann@db:5/x?password=p@s/s?!&sslmode=disable"] {
            let address = Address::parse(&format!("postgres://{url}")).unwrap();
            assert_eq!(
                (address.config.get_password(), address.config.get_user()),
                (Some(&b"p@s/s?!"[..]), Some("ann")),
                "{url}"
            );
            assert_eq!(address.shown, "postgres://ann@db:5/x?sslmode=disable");
        }
        assert!(Address::parse("postgres://ann:pw@db/x?application_name=me@box").is_err());
    }
}
