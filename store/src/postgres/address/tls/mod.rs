//! TLS, with the meanings that libpq gives to its `ssl…` parameters.

mod check;
mod plain;

use super::{files::in_home, parameters::Parameters};
use check::{Check, Trust};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, pem::PemObject};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::{crl::CertificateList, der::Decode};

pub struct Tls {
    pub mode: SslMode,
    /// Whether a server that turns TLS down midway may be tried without it.
    pub optional: bool,
    pub connector: MakeRustlsConnect,
}

impl Tls {
    pub fn new(given: &Parameters) -> Result<Self, String> {
        let name = mode(given)?;
        let mode = match name {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => {
                return Err(
                    "sslmode must be disable, allow, prefer, require, verify-ca or verify-full".into()
                );
            }
        };
        #[expect(
            deprecated,
            reason = "aws-lc adds post-quantum key exchange, and minutes of C to every build"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let trust = trust(given, name, mode)?;
        let optional = mode == SslMode::Prefer && trust.is_none();
        let check = Check { trust, algorithms: provider.signature_verification_algorithms };
        let config = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions(given)?)
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(check));
        let mut config = match file(given, "sslcert", "postgresql.crt").filter(|_| mode != SslMode::Disable) {
            Some(own) => config.with_client_cert_resolver(Arc::new(identity(given, &own, &provider)?)),
            None => config.with_no_client_auth(),
        };
        config.enable_sni = given.get("sslsni") != Some("0");
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Self { mode, optional, connector: MakeRustlsConnect::new(config) })
    }
}

fn mode(given: &Parameters) -> Result<&str, String> {
    let required = given.get("ssl") == Some("true") || given.get("requiressl") == Some("1");
    let mode = given.get("sslmode").or(required.then_some("require"));
    match (given.get("sslrootcert"), mode) {
        (Some("system"), None | Some("verify-full")) => Ok("verify-full"),
        (Some("system"), Some(_)) => Err("sslrootcert=system needs sslmode=verify-full".into()),
        (_, mode) => Ok(mode.unwrap_or("prefer")),
    }
}

fn versions(given: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let minor = |key, default| match given.get(key).unwrap_or(default).to_lowercase().as_str() {
        "tlsv1" | "tlsv1.1" => Ok(1),
        "tlsv1.2" => Ok(2),
        "tlsv1.3" => Ok(3),
        _ => Err(format!("{key} must be TLSv1.2 or TLSv1.3")),
    };
    let range = minor("ssl_min_protocol_version", "TLSv1.2")?..=minor("ssl_max_protocol_version", "TLSv1.3")?;
    let allowed = [(2, &TLS12), (3, &TLS13)].into_iter().filter(|(minor, _)| range.contains(minor));
    Ok(allowed.map(|(_, version)| version).collect())
}

/// The file that a parameter names, or else the one in `~/.postgresql` if it is there.
fn file(given: &Parameters, key: &str, default: &str) -> Option<PathBuf> {
    let usual = || Some(in_home(".postgresql")?.join(default)).filter(|file| file.exists());
    given.get(key).map(PathBuf::from).or_else(usual)
}

fn read<T: PemObject>(file: &Path, what: &str) -> Result<Vec<T>, String> {
    match T::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<T>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{} holds no {what} in PEM", file.display())),
        Ok(found) => Ok(found),
        Err(error) => Err(format!("cannot read {}: {error}", file.display())),
    }
}

fn trust(given: &Parameters, name: &str, mode: SslMode) -> Result<Option<Trust>, String> {
    let roots = match mode {
        SslMode::Disable => None,
        SslMode::Prefer => given.get("sslrootcert").map(PathBuf::from),
        _ => file(given, "sslrootcert", "root.crt"),
    };
    let Some(roots) = roots.or(name.starts_with("verify").then(|| "system".into())) else { return Ok(None) };
    let public = roots == Path::new("system");
    let authorities: Vec<CertificateDer<'static>> =
        if public { rustls_native_certs::load_native_certs().certs } else { read(&roots, "certificate")? };
    let mut anchors = RootCertStore::empty();
    anchors.add_parsable_certificates(authorities.iter().cloned());

    let mut revoked = Vec::new();
    if let Some(file) = file(given, "sslcrl", "root.crl") {
        for list in read::<CertificateRevocationListDer<'_>>(&file, "revocation list")? {
            let unread = |error| format!("cannot read {} as a list of version 2: {error}", file.display());
            revoked.push(CertificateList::from_der(&list).map_err(unread)?);
        }
    }
    // Anyone can have a certificate from a public authority, so with those the name is always checked.
    Ok(Some(Trust { authorities, anchors, revoked, name: public || name == "verify-full" }))
}

/// The client's certificate. It is left for the server to judge, since rustls cannot read X.509 version 1.
fn identity(given: &Parameters, own: &Path, provider: &CryptoProvider) -> Result<SingleCertAndKey, String> {
    let file = file(given, "sslkey", "postgresql.key").ok_or("the client's certificate needs sslkey")?;
    let key = read::<PrivateKeyDer<'_>>(&file, "unencrypted key")?.swap_remove(0);
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(|error| format!("cannot use {}: {error}", file.display()))?;
    Ok(CertifiedKey::new(read(own, "certificate")?, key).into())
}
