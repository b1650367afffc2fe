//! TLS, with the meanings that libpq gives to `sslmode` and `sslrootcert`.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject};
use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme, server::ParsedCertificate,
};
use std::sync::Arc;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

pub struct Tls {
    pub mode: SslMode,
    pub connector: MakeRustlsConnect,
}

impl Tls {
    pub fn new(mode: &str, roots: Option<&str>) -> Result<Self, String> {
        let (name, roots) = (mode == "verify-full", roots.or(mode.starts_with("verify").then_some("system")));
        let mode = match mode {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => return Err("sslmode must be disable, prefer, require, verify-ca or verify-full".into()),
        };
        #[expect(
            deprecated,
            reason = "aws-lc adds post-quantum key exchange, and minutes of C to every build"
        )]
        let provider = crypto::ring::default_provider();
        // Anyone can have a certificate from a public authority, so with those the name is always checked.
        let (name, algorithms) =
            (name || roots == Some("system"), provider.signature_verification_algorithms);
        let check = Check {
            roots: roots.filter(|_| mode != SslMode::Disable).map(authorities).transpose()?,
            name,
            algorithms,
        };
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let config =
            config.dangerous().with_custom_certificate_verifier(Arc::new(check)).with_no_client_auth();
        Ok(Self { mode, connector: MakeRustlsConnect::new(config) })
    }
}

fn authorities(file: &str) -> Result<RootCertStore, String> {
    let certificates = match file {
        "system" => rustls_native_certs::load_native_certs().certs,
        _ => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| format!("cannot read {file}: {error}"))?,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() { Err(format!("sslrootcert={file} holds no certificate")) } else { Ok(roots) }
}

#[derive(Debug)]
struct Check {
    /// With none, the connection is encrypted and the server is taken at its word.
    roots: Option<RootCertStore>,
    name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Check {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let own = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(&own, roots, chain, now, self.algorithms.all)?;
            if self.name {
                verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
