//! One authority for a control plane, its webhooks and its clients.

use std::{fs, path::Path, sync::Arc};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer},
};

type Issuer = CertifiedIssuer<'static, KeyPair>;

/// Both ends of a connection that the authority vouches for.
pub struct TlsPair {
    pub client: Arc<ClientConfig>,
    pub server: Arc<ServerConfig>,
}

struct Issued {
    certificate: CertificateDer<'static>,
    key: PrivateKeyDer<'static>,
}

/// Writes `ca.crt`, and a certificate and key each for `server` and for the user `certified`.
pub fn write_all(folder: &Path) -> TlsPair {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = Issuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
    fs::write(folder.join("ca.crt"), authority.pem()).unwrap();

    let server = issue(&authority, "server", folder);
    issue(&authority, "certified", folder);

    TlsPair {
        client: client_trusting(&authority).into(),
        server: server_with(server).into(),
    }
}

fn issue(authority: &Issuer, name: &str, folder: &Path) -> Issued {
    let mut parameters = CertificateParams::new(["127.0.0.1".into(), "api.test".into()]).unwrap();
    let subject = &mut parameters.distinguished_name;
    subject.push(DnType::CommonName, name);
    subject.push(DnType::OrganizationName, "system:masters");

    let key = KeyPair::generate().unwrap();
    let certificate = parameters.signed_by(&key, authority).unwrap();
    fs::write(folder.join(format!("{name}.crt")), certificate.pem()).unwrap();
    fs::write(folder.join(format!("{name}.key")), key.serialize_pem()).unwrap();

    Issued {
        certificate: certificate.der().clone(),
        key: PrivateKeyDer::try_from(key.serialize_der()).unwrap(),
    }
}

fn client_trusting(authority: &Issuer) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();

    ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth()
}

fn server_with(issued: Issued) -> ServerConfig {
    ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![issued.certificate], issued.key)
        .unwrap()
}

#[expect(deprecated, reason = "the provider that the binary uses")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
