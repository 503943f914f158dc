//! The client's certificate, and the server's.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    date_time_ymd,
};
use rstest::rstest;
use rustls::{
    ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion,
    pki_types::PrivateKeyDer,
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};

use super::{assert_both_connect, assert_both_refuse, pre_push, project, token};
use crate::support::{certificates::provider, proxy::forward, *};

fn of_the_plane(name: &str) -> PathBuf {
    plane().folder.join(name)
}

fn signed_in_with(certificate: &str, key: &str) -> Project {
    let mut project = project();
    let user = json!({
        "client-certificate": of_the_plane(certificate),
        "client-key": of_the_plane(key),
    });
    project.use_kubeconfig(&plane().cluster_entry(), &user);
    project
}

#[test]
fn a_client_certificate_may_be_of_version_1() {
    let run = assert_both_connect(&signed_in_with("version-1.crt", "version-1.key"));

    assert_eq!(run.json()["clusters"][0]["identity"], "version-1");
}

#[rstest]
#[case::another_key("version-1.crt", "certified.key", "does not belong")]
#[case::no_key("certified.crt", "certified.crt", "is not a private key")]
#[case::no_certificate("certified.key", "certified.key", "is not X.509")]
#[case::absent_key("certified.crt", "absent.key", "cannot read the `client-key`")]
fn an_unusable_client_certificate_is_named(
    #[case] certificate: &str,
    #[case] key: &str,
    #[case] words: &str,
) {
    assert_both_refuse(&signed_in_with(certificate, key), words);
}

#[test]
fn the_authority_may_be_the_servers_own_certificate_though_another_issued_it() {
    let mut project = project();
    let mut cluster = plane().cluster_entry();
    cluster["certificate-authority"] = json!(of_the_plane("server.crt"));
    project.use_kubeconfig(&cluster, &token());
    assert_both_connect(&project);

    // It has the same issuer and the same names.
    cluster["certificate-authority"] = json!(of_the_plane("certified.crt"));
    project.use_kubeconfig(&cluster, &token());
    assert_both_refuse(&project, "is not signed by an authority");
}

/// What `openssl req -x509` makes, which is marked as an authority.
fn self_signed(key: &KeyPair, spoil: fn(&mut CertificateParams)) -> Certificate {
    let mut parameters = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    spoil(&mut parameters);
    parameters.self_signed(key).unwrap()
}

/// A TLS server before the API server, and a project whose authority is that server's certificate.
struct Front {
    project: Project,
    connections: Arc<AtomicUsize>,
}

impl Front {
    fn new(
        certificate: &Certificate,
        key: &KeyPair,
        version: &'static SupportedProtocolVersion,
    ) -> Self {
        let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
        let key = provider().key_provider.load_private_key(key).unwrap();
        let identity = CertifiedKey::new(vec![certificate.der().clone()], key);
        let config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));

        let config = Arc::new(config);
        let connections = Arc::new(AtomicUsize::new(0));
        let counter = connections.clone();
        let port = http::listen(move |socket| {
            counter.fetch_add(1, Ordering::SeqCst);
            let tls = ServerConnection::new(config.clone()).unwrap();
            let mut stream = StreamOwned::new(tls, socket);
            http::answer(&mut stream, |request| forward(&request));
            stream.conn.send_close_notify();
            stream.conn.write_tls(&mut stream.sock).ok();
        });

        let mut project = project();
        project.write("../outside/front.crt", &certificate.pem());
        let server = format!("https://127.0.0.1:{port}");
        let cluster = json!({"server": server, "certificate-authority": "front.crt"});
        project.use_kubeconfig(&cluster, &token());
        Self {
            project,
            connections,
        }
    }
}

#[rstest]
fn a_server_may_be_its_own_authority_if_it_has_the_key(
    #[values(&TLS12, &TLS13)] version: &'static SupportedProtocolVersion,
) {
    let key = KeyPair::generate().unwrap();
    let certificate = self_signed(&key, |parameters| {
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    });
    assert_both_connect(&Front::new(&certificate, &key, version).project);

    let other_key = KeyPair::generate().unwrap();
    let front = Front::new(&certificate, &other_key, version);
    assert_both_refuse(&front.project, "lacks its key");
}

fn expired(parameters: &mut CertificateParams) {
    parameters.not_after = date_time_ymd(2020, 1, 1);
}

fn early(parameters: &mut CertificateParams) {
    parameters.not_before = date_time_ymd(3000, 1, 1);
}

fn misnamed(parameters: &mut CertificateParams) {
    let other = CertificateParams::new(["other.test".into()]).unwrap();
    parameters.subject_alt_names = other.subject_alt_names;
}

fn for_clients(parameters: &mut CertificateParams) {
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
}

#[rstest]
#[case::expired(expired, "has expired")]
#[case::early(early, "is not valid yet")]
#[case::misnamed(misnamed, "other.test")]
#[case::for_clients(for_clients, "is not meant for a server")]
fn a_pinned_certificate_is_still_checked(
    #[case] spoil: fn(&mut CertificateParams),
    #[case] words: &str,
) {
    let key = KeyPair::generate().unwrap();
    let front = Front::new(&self_signed(&key, spoil), &key, &TLS13);

    assert_both_refuse(&front.project, words);
}

#[test]
fn an_untrusted_server_is_dialled_once_and_blocks_the_push() {
    let key = KeyPair::generate().unwrap();
    let mut front = Front::new(&self_signed(&key, |_| {}), &key, &TLS13);
    let other = self_signed(&KeyPair::generate().unwrap(), |_| {});
    front.project.write("../outside/front.crt", &other.pem());

    let run = pre_push(&mut front.project);

    run.exits(2)
        .says("connection-unusable")
        .says("the push is blocked");
    assert_eq!(front.connections.load(Ordering::SeqCst), 1);
}

#[test]
fn an_authority_that_is_no_certificate_is_named() {
    let mut project = project();
    let mut cluster = plane().cluster_entry();
    cluster["certificate-authority"] = json!(of_the_plane("audit.yaml"));
    project.use_kubeconfig(&cluster, &token());

    assert_both_refuse(&project, "holds no X.509 certificate");
}

#[test]
fn a_server_that_speaks_no_tls_is_named() {
    let port = http::listen(|mut socket| {
        http::send(&mut socket, &http::response(400, "", ""));
        http::hang();
    });
    let mut project = project();
    let mut cluster = plane().cluster_entry();
    cluster["server"] = format!("https://127.0.0.1:{port}").into();
    project.use_kubeconfig(&cluster, &token());

    assert_both_refuse(&project, "does not speak TLS");
}
