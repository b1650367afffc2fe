//! Whether a server is the one that was meant.

use super::plain;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, crl::CertificateList};

#[derive(Debug)]
pub struct Trust {
    pub authorities: Vec<CertificateDer<'static>>,
    /// The same, as rustls takes them.
    pub anchors: RootCertStore,
    pub revoked: Vec<CertificateList>,
    /// Whether the certificate must bear the host's name.
    pub name: bool,
}

#[derive(Debug)]
pub struct Check {
    /// With none, the connection is encrypted and the server is taken at its word.
    pub trust: Option<Trust>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

fn parse(der: &CertificateDer<'_>) -> Result<Certificate, Error> {
    Certificate::from_der(der).map_err(|_| CertificateError::BadEncoding.into())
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
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        for list in &trust.revoked {
            for sent in chain.iter().chain([own]) {
                if plain::is_listed(&parse(sent)?, list) {
                    return Err(CertificateError::Revoked.into());
                }
            }
        }
        let as_on_the_web = ParsedCertificate::try_from(own).and_then(|own| {
            verify_server_cert_signed_by_trust_anchor(&own, &trust.anchors, chain, now, self.algorithms.all)?;
            if trust.name { verify_server_name(&own, name) } else { Ok(()) }
        });
        if as_on_the_web.is_err() {
            let own = parse(own)?;
            let authorities: Vec<_> = trust.authorities.iter().flat_map(parse).collect();
            let sent: Vec<_> = chain.iter().flat_map(parse).collect();
            plain::check_chain(&own, &sent, &authorities, now, self.algorithms.all)?;
            if trust.name && !plain::bears(&own, name)? {
                return Err(CertificateError::NotValidForName.into());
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
        if ParsedCertificate::try_from(own).is_ok() {
            return crypto::verify_tls12_signature(message, own, signed, &self.algorithms);
        }
        let named = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = named.flat_map(|(_, algorithms)| algorithms.iter().copied());
        if plain::has_signed(&parse(own)?, algorithms, message, signed.signature()) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(own).is_ok() {
            return crypto::verify_tls13_signature(message, own, signed, &self.algorithms);
        }
        let key = parse(own)?.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(message, &key.into(), signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
