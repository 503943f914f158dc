//! The filter's own connections: through the user's proxy where a renderer would have used it, and
//! else direct.

use std::{fmt, io};

use http::Uri;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioIo};
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tower::{BoxError, ServiceExt};

use crate::cluster::{Protocol, Proxy};

const HTTP_PORT: u16 = 80;

/// What a renderer will speak on a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    PlainHttp,
    Tls,
    Ssh,
}

/// Where a renderer wants to connect.
pub struct AskedHost {
    /// An IPv6 address has its brackets.
    pub host: String,
    port: u16,
    pub traffic: Traffic,
}

impl AskedHost {
    pub fn of(target: &Uri, traffic: Traffic) -> Option<Self> {
        Some(Self {
            host: target.host()?.to_ascii_lowercase(),
            port: target.port_u16().unwrap_or(HTTP_PORT),
            traffic,
        })
    }

    fn uri(&self) -> io::Result<Uri> {
        let uri = match self.traffic {
            Traffic::PlainHttp => format!("http://{self}"),
            Traffic::Tls | Traffic::Ssh => format!("https://{self}"),
        };
        uri.parse().map_err(io::Error::other)
    }
}

impl fmt::Display for AskedHost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

/// Bytes in both directions, over TCP or TLS.
pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// An open connection toward a destination.
pub struct Link {
    pub stream: Box<dyn Duplex>,
    /// The user's proxy, if the stream ends there and so takes requests that are meant for one.
    pub proxy: Option<Proxy>,
}

impl Link {
    fn to_destination(stream: impl Duplex + 'static) -> Self {
        Self {
            stream: Box::new(stream),
            proxy: None,
        }
    }
}

pub async fn connect(destination: &AskedHost) -> io::Result<Link> {
    let Some(proxy) = proxy_for(destination)? else {
        let stream = TcpStream::connect(destination.to_string()).await?;
        return Ok(Link::to_destination(stream));
    };

    let linked = match proxy.protocol {
        Protocol::Socks => through_socks(&proxy, destination).await,
        Protocol::Http if destination.traffic == Traffic::PlainHttp => to_proxy(&proxy).await,
        Protocol::Http => through_tunnel(&proxy, destination).await,
    };
    linked.map_err(|error| io::Error::other(format!("{proxy} failed: {error}")))
}

/// Helm and Kustomize go by the same rules as kubectl.
fn proxy_for(destination: &AskedHost) -> io::Result<Option<Proxy>> {
    if destination.traffic == Traffic::Ssh {
        return Ok(None);
    }
    Proxy::to(&destination.uri()?, None).map_err(io::Error::other)
}

async fn to_proxy(proxy: &Proxy) -> Result<Link, BoxError> {
    let stream = connector_for(proxy)?.oneshot(proxy.address.clone()).await?;
    Ok(Link {
        stream: Box::new(TokioIo::new(stream)),
        proxy: Some(proxy.clone()),
    })
}

async fn through_tunnel(proxy: &Proxy, destination: &AskedHost) -> Result<Link, BoxError> {
    let tunnel = proxy.tunnel(connector_for(proxy)?);
    let stream = tunnel.oneshot(destination.uri()?).await?;
    Ok(Link::to_destination(TokioIo::new(stream)))
}

async fn through_socks(proxy: &Proxy, destination: &AskedHost) -> Result<Link, BoxError> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);

    let stream = proxy.socks(connector).oneshot(destination.uri()?).await?;
    Ok(Link::to_destination(TokioIo::new(stream)))
}

/// A machine without certificates can still use a proxy that speaks plain HTTP.
fn connector_for(proxy: &Proxy) -> io::Result<HttpsConnector<HttpConnector>> {
    let provider = CryptoProvider::get_default().cloned();
    let provider = provider.ok_or_else(|| io::Error::other("no cryptography is chosen"))?;

    let builder = HttpsConnectorBuilder::new();
    let builder = if proxy.address.scheme_str() == Some("https") {
        builder.with_provider_and_native_roots(provider)?
    } else {
        let no_roots = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(RootCertStore::empty());
        builder.with_tls_config(no_roots.with_no_client_auth())
    };
    Ok(builder.https_or_http().enable_http1().build())
}
