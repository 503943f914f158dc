//! Asks OCI registries about images. Their hosts come from the change, so each connection is held to
//! `--allow-remote`, as a renderer's is.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
    time::Duration,
};

use docker_credential::DockerCredential;
use futures_util::{StreamExt, stream};
use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol},
    errors::{OciDistributionError, OciErrorCode},
    manifest::OciManifest,
    secrets::RegistryAuth,
};
use serde_json::Value;

use super::confinement::HostFilter;
use crate::{
    k8s::image::{ImageName, ImageVersion},
    model::Object,
    repo::url,
    system::stop::Stop,
};

/// For one image, with all its requests.
const PATIENCE: Duration = Duration::from_secs(20);
const AT_ONCE: usize = 8;
/// A manifest, a token and an image's configuration are each a few kilobytes.
const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// Docker files its credentials for Docker Hub under this name.
const DOCKER_HUB_LOGIN: &str = "https://index.docker.io/v1/";

/// What a registry says of one image.
#[derive(Debug, PartialEq)]
pub enum ImageAnswer {
    /// With its architectures, if it names them.
    Found(BTreeSet<String>),
    Missing,
    Unknown {
        why: String,
        remedy: &'static str,
    },
}

pub async fn ask_about(
    images: BTreeSet<ImageName>,
    allowed_hosts: &[String],
    stop: &Stop,
) -> BTreeMap<ImageName, ImageAnswer> {
    let answers = stream::iter(images).map(async |image| {
        let answer = tokio::time::timeout(PATIENCE, ask_within(&image, allowed_hosts)).await;
        (image, answer.unwrap_or_else(|_| outage("it is too slow")))
    });
    // A run that is cut short says so itself.
    let all = stop.unless_stopped(answers.buffer_unordered(AT_ONCE).collect());
    all.await.unwrap_or_default()
}

async fn ask_within(image: &ImageName, allowed_hosts: &[String]) -> ImageAnswer {
    if let Err(why) = url::check_allowed(&format!("oci://{}/", image.registry), allowed_hosts) {
        return not_allowed(why);
    }

    let filter = match HostFilter::with_limit(allowed_hosts, MAX_ANSWER_BYTES).await {
        Ok(filter) => filter,
        Err(error) => return outage(&error.to_string()),
    };
    let proxy = format!("http://{}:{}", Ipv4Addr::LOCALHOST, filter.port());
    let answer = ask(image, &proxy).await;
    match filter.refused_host() {
        Some(host) => not_allowed(format!("--allow-remote does not list {host}")),
        None => answer,
    }
}

async fn ask(image: &ImageName, proxy: &str) -> ImageAnswer {
    let login = login_for(&image.registry).await;
    let over = |protocol| architectures_of(image, &login, configuration(protocol, proxy));

    // Like Docker, this expects no certificate of a registry on the same machine.
    let mut result = over(ClientProtocol::Https).await;
    if matches!(result, Err(OciDistributionError::RequestError(_))) && is_local(&image.registry) {
        result = over(ClientProtocol::Http).await;
    }
    result.map_or_else(|error| answer_for(&error), ImageAnswer::Found)
}

fn configuration(protocol: ClientProtocol, proxy: &str) -> ClientConfig {
    ClientConfig {
        protocol,
        https_proxy: Some(proxy.into()),
        http_proxy: Some(proxy.into()),
        ..ClientConfig::default()
    }
}

async fn architectures_of(
    image: &ImageName,
    login: &RegistryAuth,
    configuration: ClientConfig,
) -> Result<BTreeSet<String>, OciDistributionError> {
    let (registry, repository) = (image.registry.clone(), image.repository.clone());
    let reference = match image.version.clone() {
        ImageVersion::Tag(tag) => Reference::with_tag(registry, repository, tag),
        ImageVersion::Digest(digest) => Reference::with_digest(registry, repository, digest),
    };
    let client = Client::try_from(configuration)?;

    let mut architectures = BTreeSet::new();
    match client.pull_manifest(&reference, login).await?.0 {
        OciManifest::ImageIndex(index) => {
            let platforms = index.manifests.into_iter().filter_map(|one| one.platform);
            architectures.extend(platforms.map(|platform| platform.architecture.to_string()));
        }
        OciManifest::Image(manifest) => {
            // The image exists, whatever comes of this.
            let mut text = Vec::new();
            let download = client.pull_blob(&reference, &manifest.config, &mut text);
            _ = tokio::time::timeout(PATIENCE / 4, download).await;
            let settings: Value = serde_json::from_slice(&text).unwrap_or_default();
            architectures.extend(settings.optional_text("architecture").map(Into::into));
        }
    }
    // That of an attestation.
    architectures.remove("unknown");
    Ok(architectures)
}

/// From Docker's configuration, which may run a credential helper.
async fn login_for(registry: &str) -> RegistryAuth {
    let server = match registry {
        "docker.io" => DOCKER_HUB_LOGIN.into(),
        other => other.to_owned(),
    };
    let lookup = tokio::task::spawn_blocking(move || docker_credential::get_credential(&server));
    match lookup.await {
        Ok(Ok(DockerCredential::UsernamePassword(user, password))) => {
            RegistryAuth::Basic(user, password)
        }
        // Azure's registry, which hands these out, takes one as the password of this user.
        Ok(Ok(DockerCredential::IdentityToken(token))) => {
            RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token)
        }
        _ => RegistryAuth::Anonymous,
    }
}

fn is_local(registry: &str) -> bool {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    ["localhost", "127.0.0.1", "[::1]"].contains(&host)
}

/// The registry's own words are left out: the change has picked whose they are.
fn answer_for(error: &OciDistributionError) -> ImageAnswer {
    use OciErrorCode::{Denied, ManifestUnknown, NameUnknown, NotFound, Unauthorized};

    match error {
        OciDistributionError::RegistryError { envelope, .. } => {
            match envelope.errors.first().map(|first| &first.code) {
                Some(ManifestUnknown | NameUnknown | NotFound) => ImageAnswer::Missing,
                Some(Denied | Unauthorized) => refused(),
                _ => outage("it answers with an error"),
            }
        }
        OciDistributionError::ServerError { code: 404, .. } => ImageAnswer::Missing,
        OciDistributionError::ServerError { code: 403, .. }
        | OciDistributionError::UnauthorizedError { .. }
        | OciDistributionError::AuthenticationFailure(_) => refused(),
        OciDistributionError::ServerError { code, .. } => outage(&format!("it answers {code}")),
        OciDistributionError::RequestError(_) => {
            outage("it cannot be reached, or not by TLS that is trusted")
        }
        _ => outage("its answer is no manifest"),
    }
}

fn refused() -> ImageAnswer {
    ImageAnswer::Unknown {
        why: "the registry refuses, as many do for a repository that does not exist".into(),
        remedy: "check the name, and sign in with `docker login`",
    }
}

fn outage(what: &str) -> ImageAnswer {
    ImageAnswer::Unknown {
        why: format!("the registry gives no usable answer: {what}"),
        remedy: "check the name of the registry, and run again",
    }
}

fn not_allowed(why: String) -> ImageAnswer {
    ImageAnswer::Unknown {
        why,
        remedy: "add the host to --allow-remote, if the change may have kubevet ask it",
    }
}
