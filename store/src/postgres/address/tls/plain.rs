//! The certificates that PostgreSQL's manual makes and libpq takes, but the web's rules do not: those of
//! X.509 version 1, those that are their own authority, and those with a name only in their CN.
//!
//! A chain with any constraint that is not checked here is refused.

use rustls::CertificateError as Flaw;
use rustls::pki_types::{IpAddr, ServerName, SignatureVerificationAlgorithm, UnixTime};
use x509_cert::der::oid::db::{rfc4519::CN, rfc5280::ID_KP_SERVER_AUTH};
use x509_cert::der::{Decode, Encode, EncodeValue, oid::AssociatedOid};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::{Certificate, Version, crl::CertificateList, spki::AlgorithmIdentifierOwned};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

const LONGEST_CHAIN: u8 = 8;

fn extension<'a, T: Decode<'a> + AssociatedOid>(of: &'a Certificate) -> Result<Option<T>, Flaw> {
    let found = of.tbs_certificate.get::<T>().map_err(|_| Flaw::BadEncoding)?;
    Ok(found.map(|(_, value)| value))
}

fn is_named(algorithm: &AlgorithmIdentifierOwned, name: &[u8]) -> bool {
    let mut bytes = Vec::new();
    algorithm.encode_value(&mut bytes).is_ok() && bytes == name
}

/// Whether the holder of a certificate's key signed a message, with one of these algorithms.
pub fn has_signed(
    signer: &Certificate,
    algorithms: impl Iterator<Item = Algorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    let mut fitting = algorithms.filter(|it| is_named(&key.algorithm, &it.public_key_alg_id()));
    fitting.any(|it| it.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok())
}

fn has_issued(issuer: &Certificate, subject: &Certificate, algorithms: &[Algorithm]) -> bool {
    let signed = &subject.tbs_certificate;
    let named = algorithms.iter().copied().filter(|it| is_named(&signed.signature, &it.signature_alg_id()));
    issuer.tbs_certificate.subject == signed.issuer
        && signed.to_der().is_ok_and(|bytes| has_signed(issuer, named, &bytes, subject.signature.raw_bytes()))
}

fn is_current(certificate: &Certificate, now: UnixTime) -> bool {
    let validity = certificate.tbs_certificate.validity;
    let [from, to] = [validity.not_before, validity.not_after].map(|time| time.to_unix_duration().as_secs());
    (from..=to).contains(&now.as_secs())
}

/// What must hold of every certificate in a chain.
fn check_fit(certificate: &Certificate, now: UnixTime) -> Result<(), Flaw> {
    if !is_current(certificate, now) {
        let early =
            now.as_secs() < certificate.tbs_certificate.validity.not_before.to_unix_duration().as_secs();
        return Err(if early { Flaw::NotValidYet } else { Flaw::Expired });
    }
    let understood = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
    for it in certificate.tbs_certificate.extensions.iter().flatten() {
        if it.extn_id == NameConstraints::OID || (it.critical && !understood.contains(&it.extn_id)) {
            return Err(Flaw::UnhandledCriticalExtension);
        }
    }
    match extension::<ExtendedKeyUsage>(certificate)? {
        Some(purposes) if !purposes.0.contains(&ID_KP_SERVER_AUTH) => Err(Flaw::InvalidPurpose),
        _ => Ok(()),
    }
}

/// Whether a certificate is an authority's, with room for this many other authorities below it.
fn may_issue(issuer: &Certificate, below: u8) -> Result<bool, Flaw> {
    let signs = extension::<KeyUsage>(issuer)?.is_none_or(|usage| usage.key_cert_sign());
    let constraints = extension::<BasicConstraints>(issuer)?;
    Ok(signs
        && constraints.is_some_and(|it| it.ca && it.path_len_constraint.is_none_or(|most| below <= most)))
}

/// Follows the issuers of a server's certificate, through those that it sent, to one that is trusted.
pub fn check_chain(
    own: &Certificate,
    sent: &[Certificate],
    trusted: &[Certificate],
    now: UnixTime,
    algorithms: &[Algorithm],
) -> Result<(), Flaw> {
    check_fit(own, now)?;
    if trusted.contains(own) && own.tbs_certificate.issuer == own.tbs_certificate.subject {
        return Ok(());
    }
    let mut subject = own;
    for below in 0..LONGEST_CHAIN {
        let issued =
            |issuer: &&Certificate| is_current(issuer, now) && has_issued(issuer, subject, algorithms);
        let issuer = trusted.iter().chain(sent).find(issued).ok_or(Flaw::UnknownIssuer)?;
        check_fit(issuer, now)?;
        // Version 1 cannot say that it is an authority, so it is one only if it is a trusted root.
        let is_trusted = trusted.contains(issuer);
        let said = &issuer.tbs_certificate;
        let is_old_root = is_trusted && said.version == Version::V1 && said.issuer == said.subject;
        if !is_old_root && !may_issue(issuer, below)? {
            break;
        }
        if is_trusted {
            return Ok(());
        }
        subject = issuer;
    }
    Err(Flaw::UnknownIssuer)
}

/// libpq's rule: the CN counts unless there is an alternative name of the host's own kind.
pub fn bears(own: &Certificate, host: &ServerName<'_>) -> Result<bool, Flaw> {
    let ip = match host {
        ServerName::IpAddress(IpAddr::V4(ip)) => Some(&ip.as_ref()[..]),
        ServerName::IpAddress(IpAddr::V6(ip)) => Some(&ip.as_ref()[..]),
        _ => None,
    };
    let host = host.to_str();
    let fits = |name: &str| match name.strip_prefix("*.") {
        Some(domain) => host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain)),
        None => host.eq_ignore_ascii_case(name),
    };
    let mut common_name_counts = true;
    for name in extension::<SubjectAltName>(own)?.map_or(Vec::new(), |names| names.0) {
        match name {
            GeneralName::DnsName(name) if fits(name.as_str()) => return Ok(true),
            GeneralName::IpAddress(bytes) if ip == Some(bytes.as_bytes()) => return Ok(true),
            GeneralName::DnsName(_) => common_name_counts &= ip.is_some(),
            GeneralName::IpAddress(_) => common_name_counts &= ip.is_none(),
            _ => {}
        }
    }
    let common = own.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter()).find(|it| it.oid == CN);
    Ok(common_name_counts && common.is_some_and(|it| str::from_utf8(it.value.value()).is_ok_and(fits)))
}

pub fn is_listed(certificate: &Certificate, list: &CertificateList) -> bool {
    let said = &certificate.tbs_certificate;
    let mut revoked = list.tbs_cert_list.revoked_certificates.iter().flatten();
    list.tbs_cert_list.issuer == said.issuer && revoked.any(|it| it.serial_number == said.serial_number)
}
