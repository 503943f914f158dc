//! Whether a server is the one that the kubeconfig means.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use super::certificate::CertificateFields;
use crate::model::Failure;

/// Trusts what the kubeconfig's authorities have signed and, as Go does, those certificates
/// themselves.
#[derive(Debug)]
pub struct ClusterTrust {
    authorities: Vec<CertificateDer<'static>>,
    usual: Arc<WebPkiServerVerifier>,
}

impl ClusterTrust {
    /// As in Go, a certificate that does not parse is passed over.
    pub fn new(authorities: &[Vec<u8>], provider: Arc<CryptoProvider>) -> Result<Self, Failure> {
        let authorities: Vec<_> = authorities
            .iter()
            .cloned()
            .map(CertificateDer::from)
            .collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().cloned());

        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), provider)
            .build()
            .map_err(|_| {
                Failure::set_up(
                    "the `certificate-authority` holds no X.509 certificate in PEM",
                    "get the kubeconfig from the cluster again",
                )
            })?;
        Ok(Self { authorities, usual })
    }
}

impl ServerCertVerifier for ClusterTrust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.authorities.contains(certificate) {
            return verify_pinned(certificate, name, now);
        }
        self.usual
            .verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

/// A certificate that the kubeconfig has byte for byte needs no issuer. All else is checked.
fn verify_pinned(
    certificate: &CertificateDer<'_>,
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<ServerCertVerified, Error> {
    let fields =
        CertificateFields::parse(certificate).map_err(|_| CertificateError::BadEncoding)?;

    let now = now.as_secs().cast_signed();
    if now < *fields.validity.start() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now > *fields.validity.end() {
        return Err(CertificateError::Expired.into());
    }
    if !fields.is_for_servers() {
        return Err(CertificateError::InvalidPurpose.into());
    }

    verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
    Ok(ServerCertVerified::assertion())
}
