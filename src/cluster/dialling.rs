//! From one context of a kubeconfig to the settings of a connection. kube's own loader also reads
//! the proxy variables, and fails on values that kubectl takes.

use http::Uri;
use kube::config::{AuthInfo, Cluster, Config, Context, Kubeconfig};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::transport::{CHECK_THE_KUBECONFIG, Proxy, read_pem};
use crate::model::Failure;

/// How the server of a context is reached.
#[derive(Clone)]
pub struct Dialling {
    pub config: Config,
    pub proxy: Option<Proxy>,
}

impl Dialling {
    pub fn direct(config: Config) -> Self {
        Self {
            config,
            proxy: None,
        }
    }

    pub fn of_context(kubeconfig: &Kubeconfig, name: &str) -> Result<Self, Failure> {
        let named = kubeconfig.contexts.iter().find(|named| named.name == name);
        let context = named
            .and_then(|named| named.context.clone())
            .unwrap_or_default();
        let cluster = cluster_of(kubeconfig, &context)?;

        let mut server = cluster.server.clone().unwrap_or_default();
        let mut user = user_of(kubeconfig, &context, cluster)?;
        // As in kubectl, this means plain HTTP, and no credential goes out over it.
        if !server.contains("://") {
            server.insert_str(0, "http://");
            user = AuthInfo::default();
        }

        let mut config = Config::new(url_of(&server)?);
        config.auth_info = user;
        config.root_cert = authorities_of(cluster)?;
        config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
        config.disable_compression = cluster.disable_compression == Some(true);
        config.tls_server_name = cluster
            .tls_server_name
            .clone()
            .filter(|name| !name.is_empty());
        if let Some(namespace) = context.namespace
            && !namespace.is_empty()
        {
            config.default_namespace = namespace;
        }

        let proxy = Proxy::to(&config.cluster_url, cluster.proxy_url.as_deref())?;
        Ok(Self { config, proxy })
    }
}

fn cluster_of<'a>(kubeconfig: &'a Kubeconfig, context: &Context) -> Result<&'a Cluster, Failure> {
    let name = &context.cluster;
    let named = kubeconfig.clusters.iter().find(|named| named.name == *name);
    named
        .and_then(|named| named.cluster.as_ref())
        .ok_or_else(|| unusable(format!("the kubeconfig has no cluster `{name}`")))
}

/// As in kubectl, a user that the kubeconfig lacks is anonymous.
fn user_of(
    kubeconfig: &Kubeconfig,
    context: &Context,
    cluster: &Cluster,
) -> Result<AuthInfo, Failure> {
    let mut users = kubeconfig.auth_infos.iter();
    let named = users.find(|named| Some(&named.name) == context.user.as_ref());
    let mut user = named
        .and_then(|named| named.auth_info.clone())
        .unwrap_or_default();

    if let Some(plugin) = &mut user.exec
        && plugin.provide_cluster_info
    {
        let described = cluster
            .try_into()
            .map_err(|error| unusable(format!("{error}")))?;
        plugin.cluster = Some(described);
    }
    Ok(user)
}

/// `None` leaves it to the system's authorities.
fn authorities_of(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>, Failure> {
    let data = cluster.certificate_authority_data.as_deref();
    let file = cluster.certificate_authority.as_deref();
    let Some(pem) = read_pem("certificate-authority", data, file)? else {
        return Ok(None);
    };

    let certificates = CertificateDer::pem_slice_iter(&pem).flatten();
    Ok(Some(certificates.map(|der| der.to_vec()).collect()))
}

fn url_of(server: &str) -> Result<Uri, Failure> {
    match server.parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => Ok(url),
        _ => Err(unusable(
            "its `server` is missing, or is no HTTP or HTTPS URL".into(),
        )),
    }
}

fn unusable(message: String) -> Failure {
    Failure::set_up(message, CHECK_THE_KUBECONFIG)
}
