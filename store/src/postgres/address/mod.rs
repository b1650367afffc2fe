//! What a ledger's URL means, as libpq would read it. No message from here holds its password.

mod files;
mod parameters;
mod tls;

use parameters::Parameters;

use crate::Error;
use std::net::IpAddr;
use std::time::Duration;
use tls::Tls;
use tokio_postgres::Config;

const LEASE: Duration = Duration::from_secs(15);
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// Where Linux distributions keep the server's socket. PostgreSQL's own builds use `/tmp`.
const SOCKETS: &str = "/var/run/postgresql";

pub struct Address {
    pub servers: Vec<Server>,
    /// All but the host, the port, the password and TLS.
    pub config: Config,
    pub tls: Tls,
    pub wanted: SessionTarget,
    /// How long each address of each server has to answer.
    pub connect_within: Duration,
    /// How long a lease lasts without being renewed.
    pub lease: Duration,
    /// The URL without its password.
    pub shown: String,
}

pub struct Server {
    /// A name, an IP address, or a socket's folder.
    pub host: String,
    /// Where it is, if its name is not to be looked up.
    pub ip: Option<IpAddr>,
    pub port: u16,
    /// Or why none was found.
    pub password: Result<String, String>,
}

/// `target_session_attrs`.
#[derive(Clone, Copy, PartialEq)]
pub enum SessionTarget {
    Any,
    ReadWrite,
    ReadOnly,
    Primary,
    Standby,
    PreferStandby,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, Error> {
        Parameters::read(url).and_then(Self::of).map_err(Error::BadAddress)
    }

    fn of(given: Parameters) -> Result<Self, String> {
        // A check that was asked for is never left out in silence.
        for key in ["require_auth", "requirepeer", "sslcrldir"] {
            if given.get(key).is_some() {
                return Err(format!("{key} is not supported"));
            }
        }
        if given.get("gssencmode") == Some("require") {
            return Err("gssencmode=require is not supported; use sslmode".into());
        }
        let wanted = match given.get("target_session_attrs").unwrap_or("any") {
            "any" => SessionTarget::Any,
            "read-write" => SessionTarget::ReadWrite,
            "read-only" => SessionTarget::ReadOnly,
            "primary" => SessionTarget::Primary,
            "standby" => SessionTarget::Standby,
            "prefer-standby" => SessionTarget::PreferStandby,
            _ => {
                let choices = "any, read-write, read-only, primary, standby or prefer-standby";
                return Err(format!("target_session_attrs must be {choices}"));
            }
        };
        let lease = match given.get("lease_seconds").map(str::parse) {
            None => LEASE,
            Some(Ok(seconds @ 6..=86_400)) => Duration::from_secs(seconds),
            Some(_) => return Err("lease_seconds must be from 6 to 86400".into()),
        };
        let config = config(&given)?;
        Ok(Self {
            servers: servers(&given)?,
            connect_within: *config.get_connect_timeout().unwrap_or(&CONNECT_WITHIN),
            config,
            tls: Tls::new(&given)?,
            wanted,
            lease,
            shown: given.shown,
        })
    }

    /// The search path that `options` sets, if it sets one.
    pub fn search_path(&self) -> Option<String> {
        let options = self.config.get_options()?.replace("\\ ", "");
        let (_, rest) = options.rsplit_once("search_path=")?;
        rest.split_whitespace().next().map(str::to_owned)
    }
}

fn database(given: &Parameters) -> &str {
    given.get("dbname").or(given.get("user")).unwrap_or_default()
}

fn config(given: &Parameters) -> Result<Config, String> {
    let name = given.get("application_name").or(given.get("fallback_application_name"));
    let or = |key, default| (key, given.get(key).or(Some(default)));
    let plain = |key| (key, given.get(key));
    let settings = [
        ("dbname", Some(database(given))),
        ("application_name", name.or(Some("recoup"))),
        ("keepalives_retries", given.get("keepalives_count")),
        // A server that has vanished is noticed in about half a minute.
        or("keepalives_idle", "10"),
        or("keepalives_interval", "10"),
        or("tcp_user_timeout", "30000"),
        plain("keepalives"),
        plain("user"),
        plain("options"),
        plain("connect_timeout"),
        plain("channel_binding"),
        plain("load_balance_hosts"),
        plain("sslnegotiation"),
    ];
    let mut text = String::new();
    for (key, value) in settings {
        if let Some(value) = value {
            text += &format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
        }
    }
    text.parse().map_err(|error| super::call::describe(&error))
}

fn servers(given: &Parameters) -> Result<Vec<Server>, String> {
    let list = |key| given.get(key).map_or(Vec::new(), |list| list.split(',').map(str::trim).collect());
    let [hosts, ips, ports] = ["host", "hostaddr", "port"].map(list);
    let count = hosts.len().max(ips.len()).max(1);
    if ![0, count].contains(&hosts.len()) || ![0, count].contains(&ips.len()) {
        return Err("host and hostaddr must be lists of one length".into());
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err("it must have one port, or one for each host".into());
    }
    let sockets = if std::path::Path::new(SOCKETS).is_dir() { SOCKETS } else { "/tmp" };
    let server = |n: usize| {
        let ip = ips.get(n).copied().filter(|ip| !ip.is_empty());
        let host = hosts.get(n).copied().filter(|host| !host.is_empty()).or(ip).unwrap_or(sockets);
        let port = ports.get(n).or(ports.first()).copied().filter(|port| !port.is_empty()).unwrap_or("5432");
        let listed_as = if host == sockets { "localhost" } else { host };
        let line = [listed_as, port, database(given), given.get("user").unwrap_or_default()];
        Ok(Server {
            host: host.to_owned(),
            ip: ip.map(str::parse).transpose().map_err(|_| "hostaddr must be an IP address")?,
            port: port.parse().map_err(|_| "a port must be a number up to 65535")?,
            password: match given.get("password") {
                Some(password) => Ok(password.to_owned()),
                None => files::password(given.get("passfile"), line),
            },
        })
    };
    (0..count).map(server).collect()
}
