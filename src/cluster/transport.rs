//! Builds the HTTP client. kube's own speaks only HTTP/1.1, and so opens a TLS connection per
//! request in flight.

use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{Client, Config, client::ConfigExt};
use tower::{BoxError, ServiceBuilder};

const MEBIBYTE: u32 = 1 << 20;
/// With the default 64 KiB, a schema of a megabyte would take many round trips.
const STREAM_WINDOW: u32 = 4 * MEBIBYTE;
const CONNECTION_WINDOW: u32 = 16 * MEBIBYTE;

pub fn client(mut config: Config) -> Result<Client, BoxError> {
    // `Connection` decides what to try again.
    config.default_retry = false;

    // kube knows how to tunnel through each kind of proxy, which is worth more than HTTP/2.
    if config.proxy_url.is_some() {
        return Ok(Client::try_from(config)?);
    }

    let http = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .http2_initial_stream_window_size(STREAM_WINDOW)
        .http2_initial_connection_window_size(CONNECTION_WINDOW)
        .build(connector(&config)?);

    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

/// Opens connections with the kubeconfig's certificates, and offers HTTP/2 on them.
fn connector(config: &Config) -> Result<HttpsConnector<HttpConnector>, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);

    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    Ok(tls.enable_all_versions().wrap_connector(tcp))
}
