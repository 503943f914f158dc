//! HelmReleases of charts in a real OCI registry, on loopback.

use std::sync::LazyLock;

use rstest::rstest;

use super::{flux::release, write_chart};
use crate::{gitops_flux, support::*};

/// It has the chart `charts/shop` in two versions.
struct Registry {
    host: String,
    /// That of 1.0.0.
    digest: String,
}

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let tls = json!({"certificate": "server.crt", "key": "server.key"});
    let host = registry::start(&json!({"http": {"tls": tls}}));
    let digest = push(&host, "1.0.0");
    push(&host, "1.1.0");
    Registry { host, digest }
});

fn trust_the_registry(project: &mut Project) {
    project.set("SSL_CERT_FILE", plane().folder.join("ca.crt").display());
}

/// Returns the digest.
fn push(host: &str, version: &str) -> String {
    let mut project = Project::without_namespace();
    trust_the_registry(&mut project);
    write_chart(
        &project,
        &config_map("pulled", "{version: {{ .Chart.Version }} }"),
    );

    project
        .run("helm", &["package", "chart", "--version", version], "")
        .exits(0);
    let push = [
        "push",
        &format!("shop-{version}.tgz"),
        &format!("oci://{host}/charts"),
    ];
    let printed = project.run("helm", &push, "").exits(0).text();
    let digest = printed
        .lines()
        .find_map(|line| line.strip_prefix("Digest: "));
    digest.unwrap().into()
}

fn check(kind: &str, source: &str, chart: &str) -> Run {
    let mut project = gitops_flux::project();
    project.define("$HOST", &REGISTRY.host);
    project.define("$DIGEST", &REGISTRY.digest);
    trust_the_registry(&mut project);

    let source = object(
        "source.toolkit.fluxcd.io/v1",
        kind,
        "name: charts, namespace: $NS",
        source,
    );
    project.write_all("release.yaml", &[source, release(chart)]);
    project.check(&["--diff"])
}

fn check_oci_repository(reference: &str) -> Run {
    let source = format!("spec: {{url: 'oci://$HOST/charts/shop', ref: {{{reference}}}}}");
    check(
        "OCIRepository",
        &source,
        "chartRef: {kind: OCIRepository, name: charts}",
    )
}

#[rstest]
#[case("tag: 1.0.0", "1.0.0")]
#[case("semver: '>=1.0.0'", "1.1.0")]
#[case("digest: $DIGEST, tag: 1.1.0", "1.0.0")]
fn an_oci_repository_names_the_version(#[case] reference: &str, #[case] expected: &str) {
    let run = check_oci_repository(reference).exits(0).finds_nothing();

    assert_eq!(run.after("ConfigMap", "pulled", ".data.version"), expected);
}

#[rstest]
fn a_version_that_the_registry_lacks_is_an_error(
    #[values("tag: 2.0.0", "semver: 2.x")] reference: &str,
) {
    check_oci_repository(reference)
        .exits(1)
        .finds(&["source-missing"]);
}

#[test]
fn a_helm_repository_may_be_a_registry() {
    let chart = "chart: {spec: {chart: shop, version: 1.0.x, sourceRef: {kind: HelmRepository, name: charts}}}";

    let run = check(
        "HelmRepository",
        "spec: {type: oci, url: 'oci://$HOST/charts'}",
        chart,
    );

    assert_eq!(
        run.exits(0).after("ConfigMap", "pulled", ".data.version"),
        "1.0.0"
    );
}
