//! Charts in an OCI registry, which the real Helm pulls from over TLS.

use rstest::rstest;
use rustls::{ServerConnection, StreamOwned};
use sha2::{Digest, Sha256};

use super::{app, deployed, project};
use crate::support::*;

const CHART: &str = r#"{"apiVersion": "v2", "name": "web", "version": "1.0.0"}"#;
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

fn digest_of(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

/// It has `charts/web` with the tag 1.0.0. Returns its host, and the chart's digest.
pub fn registry() -> (String, String) {
    let template = config_map("pulled", "{}");
    let archive = tar_gz(&[
        ("web/Chart.yaml", CHART.as_bytes()),
        ("web/templates/a.yaml", template.as_bytes()),
    ]);
    let describe = |kind: &str, bytes: &[u8]| json!({"mediaType": format!("application/vnd.cncf.helm.{kind}"), "digest": digest_of(bytes), "size": bytes.len()});
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": describe("config.v1+json", CHART.as_bytes()),
        "layers": [describe("chart.content.v1.tar+gzip", &archive)],
    });

    let contents = [manifest.to_string().into_bytes(), CHART.into(), archive];
    let digest = digest_of(&contents[0]);
    let port = http::listen(move |stream| {
        let tls = ServerConnection::new(plane().server_tls.clone()).unwrap();
        http::answer(&mut StreamOwned::new(tls, stream), |request| {
            answer(&request, &contents)
        });
    });
    (format!("127.0.0.1:{port}"), digest)
}

/// The manifest is the first of the `contents`.
fn answer(request: &http::Request, contents: &[Vec<u8>]) -> Vec<u8> {
    let wanted = request.path().rsplit('/').next().unwrap();
    let found = match wanted {
        "1.0.0" => contents.first(),
        _ => contents.iter().find(|bytes| digest_of(bytes) == wanted),
    };
    let Some(bytes) = found else {
        return http::response(404, "", "");
    };
    let headers = format!(
        "content-type: {MANIFEST_TYPE}\r\ndocker-content-digest: {}\r\n",
        digest_of(bytes)
    );
    http::response(200, &headers, bytes)
}

fn check(source: &str, revision: &str) -> Run {
    let (host, digest) = registry();
    let mut project = project();
    project.define("$HOST", &host);
    project.define("$DIGEST", &digest);
    project.set("SSL_CERT_FILE", plane().folder.join("ca.crt").display());

    let sources = format!("sources: [{{{source}, targetRevision: '{revision}'}}]");
    project
        .write("app.yaml", &app("shop", "", &sources))
        .check(&[])
}

const BY_NAME: &str = "repoURL: '$HOST/charts', chart: web";

#[rstest]
#[case::by_tag(BY_NAME, "1.0.0")]
#[case::by_digest(BY_NAME, "$DIGEST")]
#[case::as_an_artifact("repoURL: 'oci://$HOST/charts/web', path: .", "$DIGEST")]
fn a_chart_is_pulled(#[case] source: &str, #[case] revision: &str) {
    assert_eq!(deployed(&check(source, revision).exits(0)), ["shop/pulled"]);
}

#[rstest]
fn what_the_registry_lacks_is_an_error(#[values("2.0.0", &digest_of(b""))] revision: &str) {
    check(BY_NAME, revision).exits(1).finds(&["source-missing"]);
}
