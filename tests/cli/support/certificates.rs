//! One authority for a control plane, its webhooks and its clients.

use std::{fs, path::Path, sync::Arc};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SigningKey,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer},
};
use yasna::TagClass;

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

/// Writes `ca.crt`, and a certificate and key each for `server` and for the users `certified` and
/// `version-1`.
pub fn write_all(folder: &Path) -> TlsPair {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = Issuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap();
    fs::write(folder.join("ca.crt"), authority.pem()).unwrap();

    let server = issue(&authority, "server", folder);
    issue(&authority, "certified", folder);

    let modern = issue(&authority, "version-1", folder);
    let pem = as_version_1(&modern.certificate, &authority);
    fs::write(folder.join("version-1.crt"), pem).unwrap();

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

/// In PEM. rcgen writes only version 3, which is version 1 with a number and extensions.
fn as_version_1(certificate: &[u8], authority: &Issuer) -> String {
    let elements = |der: &[u8]| {
        yasna::parse_der(der, |all| all.collect_sequence_of(|one| one.read_der())).unwrap()
    };
    let parts = elements(certificate);

    let mut fields = elements(&parts[0]);
    fields.retain(|field| {
        let field = yasna::parse_der(field, |field| field.read_tagged_der()).unwrap();
        field.tag().tag_class == TagClass::Universal
    });
    let signed = sequence_of(&fields);

    let signature = authority.key().sign(&signed).unwrap();
    let bits = signature.len() * 8;
    let signature = yasna::construct_der(|der| der.write_bitvec_bytes(&signature, bits));

    let text = BASE64_STANDARD.encode(sequence_of(&[signed, parts[1].clone(), signature]));
    format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n")
}

fn sequence_of(elements: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|der| {
        der.write_sequence(|sequence| {
            for element in elements {
                sequence.next().write_der(element);
            }
        });
    })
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
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
