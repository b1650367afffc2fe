//! Where the server listens, and where people reach it.

use crate::Settings;
use axum::http::Uri;
use recoup_ledger::Error;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

/// Where people reach the server.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Public {
    /// Wherever the ledger says that they do.
    #[default]
    AsRecorded,
    /// Only where it listens, so notifications have no link.
    None,
    /// At this origin, as a browser writes it.
    At(String),
}

impl FromStr for Public {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "none" {
            return Ok(Self::None);
        }
        let wrong = || "write it like https://recoup.example.com, with no path, or as none".to_owned();
        let uri: Uri = text.trim().to_lowercase().parse().map_err(|_| wrong())?;
        let (scheme, authority) = uri.scheme_str().zip(uri.authority()).ok_or_else(wrong)?;
        let host = authority.host();
        let is_local = host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let usual_port = match scheme {
            _ if uri.path() != "/" || uri.query().is_some() || authority.as_str().contains('@') => {
                return Err(wrong());
            }
            "https" => 443,
            "http" if is_local => 80,
            _ => {
                return Err("links hold a secret, so an address off loopback must begin with https://".into());
            }
        };
        let port = uri.port_u16().filter(|port| *port != usual_port).map(|port| format!(":{port}"));
        Ok(Self::At(format!("{scheme}://{host}{}", port.unwrap_or_default())))
    }
}

pub fn check_exposure(settings: &Settings, public: Option<&str>) -> Result<(), Error> {
    let is_secured = settings.is_behind_tls && public.is_some_and(|address| address.starts_with("https://"));
    if settings.listen.ip().is_loopback() || is_secured {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "{} is not loopback, and plain HTTP would give tokens away; if a proxy provides TLS, give --behind-tls and its --url",
        settings.listen
    )))
}

pub fn origins(listening: SocketAddr, public: Option<String>) -> Vec<String> {
    let port = if listening.port() == 80 { String::new() } else { format!(":{}", listening.port()) };
    let address = listening.to_string();
    let ip = address.rsplit_once(':').map_or("", |(ip, _)| ip);
    let local = ["localhost", ip].map(|host| format!("http://{host}{port}"));
    local.into_iter().filter(|_| listening.ip().is_loopback()).chain(public).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_address_is_an_origin_with_tls() {
        assert_eq!("HTTPS://Ops.Example:443/".parse(), Ok(Public::At("https://ops.example".into())));
        assert_eq!("http://[::1]:8080".parse(), Ok(Public::At("http://[::1]:8080".into())));
        for wrong in
            ["http://ops.example", "ops.example", "https://ops.example/recoup", "https://a@ops.example", ""]
        {
            assert!(wrong.parse::<Public>().is_err(), "{wrong}");
        }
    }
}
