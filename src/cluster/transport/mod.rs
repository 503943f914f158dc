//! Builds the HTTP client, so that it connects wherever kubectl does. kube's own is stricter about
//! certificates and proxies. It also speaks only HTTP/1.1, and so opens a TLS connection per
//! request in flight.

mod certificate;
mod fault;
mod identity;
mod no_proxy;
mod proxy;
mod trust;

use std::sync::Arc;

use http::Uri;
use hyper_rustls::{
    FixedServerNameResolver, HttpsConnectorBuilder, builderstates::WantsProtocols1,
};
use hyper_util::{
    client::legacy::{
        self,
        connect::{Connect, HttpConnector},
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{AuthError, ConfigExt},
};
use rustls::{ClientConfig, pki_types::ServerName, sign::SingleCertAndKey};
use tower::{BoxError, ServiceBuilder};

use self::trust::ClusterTrust;
pub use self::{
    fault::failure_of,
    identity::read_pem,
    proxy::{Protocol, Proxy},
};
use crate::model::Failure;

const MEBIBYTE: u32 = 1 << 20;
/// With the default 64 KiB, a schema of a megabyte would take many round trips.
const STREAM_WINDOW: u32 = 4 * MEBIBYTE;
const CONNECTION_WINDOW: u32 = 16 * MEBIBYTE;

pub const CHECK_THE_KUBECONFIG: &str = "check it with `kubectl config view --minify`";

/// `config` must have no credential plugin left to run.
pub fn client(config: &Config, proxy: Option<&Proxy>) -> Result<Client, Failure> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);

    let tls = tls_config(config)?;
    let to_server = https(config, tls.clone())?.enable_all_versions();

    let Some(proxy) = proxy else {
        return client_over(to_server.wrap_connector(tcp), config);
    };
    match proxy.protocol {
        Protocol::Socks => client_over(to_server.wrap_connector(proxy.socks(tcp)), config),
        Protocol::Http => {
            // As in Go, a proxy that speaks TLS is held to the cluster's authority and name.
            let to_proxy = https(config, tls)?.enable_http1().wrap_connector(tcp);
            client_over(to_server.wrap_connector(proxy.tunnel(to_proxy)), config)
        }
    }
}

fn client_over<C>(connector: C, config: &Config) -> Result<Client, Failure>
where
    C: Connect + Clone + Send + Sync + 'static,
{
    let http = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .http2_initial_connection_window_size(CONNECTION_WINDOW)
        .build(connector);

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer().map_err(unusable)?)
        .layer(config.extra_headers_layer().map_err(unusable)?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}

fn tls_config(config: &Config) -> Result<ClientConfig, Failure> {
    // kube is left with the system's authorities and `insecure-skip-tls-verify`.
    let mut plain = Config::new(Uri::default());
    plain.accept_invalid_certs = config.accept_invalid_certs;
    if config.root_cert.is_some() {
        plain.root_cert = Some(Vec::new());
    }
    let mut tls = plain.rustls_client_config().map_err(unusable)?;

    if let Some(authorities) = &config.root_cert
        && !config.accept_invalid_certs
    {
        let trust = ClusterTrust::new(authorities, tls.crypto_provider().clone())?;
        tls.dangerous().set_certificate_verifier(Arc::new(trust));
    }
    if let Some(identity) = identity::load(&config.auth_info, tls.crypto_provider())? {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    Ok(tls)
}

fn https(
    config: &Config,
    tls: ClientConfig,
) -> Result<HttpsConnectorBuilder<WantsProtocols1>, Failure> {
    let builder = HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_or_http();
    let Some(name) = &config.tls_server_name else {
        return Ok(builder);
    };

    let name = ServerName::try_from(name.clone()).map_err(|_| {
        Failure::set_up(
            format!("the `tls-server-name` `{name}` is neither a host name nor an address"),
            "give it without a scheme or a port",
        )
    })?;
    Ok(builder.with_server_name_resolver(FixedServerNameResolver::new(name)))
}

fn unusable(error: kube::Error) -> Failure {
    let message = format!("the kubeconfig is unusable: {error}");
    match error {
        // The command of an `auth-provider` fails when its user is not signed in.
        kube::Error::Auth(AuthError::AuthExecRun { .. }) => Failure::Credentials(message),
        _ => Failure::set_up(message, CHECK_THE_KUBECONFIG),
    }
}
