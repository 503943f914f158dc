//! The gate's own connections: through the user's proxy where a renderer would have used it, and
//! else direct.

use std::{env, fmt, io};

use http::Uri;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tower::ServiceExt;

use crate::repo::url;

const HTTP_PORT: u16 = 80;

/// What a renderer will speak on a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    PlainHttp,
    Tls,
    Ssh,
}

/// Where a renderer wants to connect.
pub struct Destination {
    /// An IPv6 address has its brackets.
    pub host: String,
    port: u16,
    pub protocol: Protocol,
}

impl Destination {
    pub fn of(target: &Uri, protocol: Protocol) -> Option<Self> {
        Some(Self {
            host: target.host()?.to_ascii_lowercase(),
            port: target.port_u16().unwrap_or(HTTP_PORT),
            protocol,
        })
    }

    fn uri(&self) -> io::Result<Uri> {
        let uri = match self.protocol {
            Protocol::PlainHttp => format!("http://{self}"),
            Protocol::Tls | Protocol::Ssh => format!("https://{self}"),
        };
        uri.parse().map_err(io::Error::other)
    }
}

impl fmt::Display for Destination {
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
    pub proxy: Option<Intercept>,
}

impl Link {
    fn to_destination(stream: impl Duplex + 'static) -> Self {
        Self {
            stream: Box::new(stream),
            proxy: None,
        }
    }
}

/// The proxy variables that kubevet itself was given.
pub struct UsersProxies {
    http: String,
    https: String,
    exempt: String,
}

impl UsersProxies {
    pub fn from_environment() -> Self {
        Self {
            http: variable_in_either_case("HTTP_PROXY"),
            https: variable_in_either_case("HTTPS_PROXY"),
            exempt: variable_in_either_case("NO_PROXY"),
        }
    }

    pub async fn connect(&self, destination: &Destination) -> io::Result<Link> {
        let Some(proxy) = self.proxy_for(destination) else {
            let stream = TcpStream::connect(destination.to_string()).await?;
            return Ok(Link::to_destination(stream));
        };

        match proxy.uri().scheme_str() {
            Some("socks5" | "socks5h") => through_socks(&proxy, destination).await,
            _ if destination.protocol == Protocol::PlainHttp => to_proxy(proxy).await,
            _ => through_tunnel(&proxy, destination).await,
        }
    }

    /// Decides as Go does.
    fn proxy_for(&self, destination: &Destination) -> Option<Intercept> {
        if destination.protocol == Protocol::Ssh || url::is_loopback(&destination.host) {
            return None;
        }

        let entries = self.exempt.split(',');
        let exempt: Vec<_> = entries
            .filter_map(|entry| exemption_at(entry.trim(), destination.port))
            .collect();
        if exempt.contains(&"*") {
            return None;
        }

        let matcher = Matcher::builder()
            .http(&self.http)
            .https(&self.https)
            .no(exempt.join(","))
            .build();
        matcher.intercept(&destination.uri().ok()?)
    }
}

fn variable_in_either_case(name: &str) -> String {
    let upper = env::var(name).ok().filter(|value| !value.is_empty());
    upper.unwrap_or_else(|| env::var(name.to_lowercase()).unwrap_or_default())
}

/// An entry of `NO_PROXY` without the port and the `*.` that Go knows and the matcher does not.
fn exemption_at(entry: &str, port: u16) -> Option<&str> {
    let entry = entry.strip_prefix("*.").unwrap_or(entry);
    match entry.split_once(':') {
        Some((host, its_port)) if its_port.parse() == Ok(port) => Some(host),
        Some((_, its_port)) if !its_port.contains(':') => None,
        _ if entry.is_empty() => None,
        _ => Some(entry),
    }
}

async fn to_proxy(proxy: Intercept) -> io::Result<Link> {
    let connected = connector_for(&proxy)?.oneshot(proxy.uri().clone()).await;
    Ok(Link {
        stream: Box::new(TokioIo::new(connected.map_err(proxy_failed)?)),
        proxy: Some(proxy),
    })
}

async fn through_tunnel(proxy: &Intercept, destination: &Destination) -> io::Result<Link> {
    let mut tunnel = Tunnel::new(proxy.uri().clone(), connector_for(proxy)?);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }

    let connected = tunnel.oneshot(destination.uri()?).await;
    let stream = connected.map_err(proxy_failed)?;
    Ok(Link::to_destination(TokioIo::new(stream)))
}

async fn through_socks(proxy: &Intercept, destination: &Destination) -> io::Result<Link> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    let mut socks = SocksV5::new(proxy.uri().clone(), connector);
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.into(), password.into());
    }

    let connected = socks.oneshot(destination.uri()?).await;
    let stream = connected.map_err(proxy_failed)?;
    Ok(Link::to_destination(TokioIo::new(stream)))
}

/// A machine without certificates can still use a proxy that speaks plain HTTP.
fn connector_for(proxy: &Intercept) -> io::Result<HttpsConnector<HttpConnector>> {
    let provider = CryptoProvider::get_default().cloned();
    let provider = provider.ok_or_else(|| io::Error::other("no cryptography is chosen"))?;

    let builder = HttpsConnectorBuilder::new();
    let builder = if proxy.uri().scheme_str() == Some("https") {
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

fn proxy_failed(error: impl fmt::Display) -> io::Error {
    io::Error::other(format!("your proxy failed: {error}"))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn proxy_for(target: &str, protocol: Protocol, exempt: &str) -> Option<String> {
        let proxies = UsersProxies {
            http: "plain.example:3128".into(),
            https: "http://me:secret@secure.example:3128".into(),
            exempt: exempt.into(),
        };
        let destination = Destination::of(&target.parse().unwrap(), protocol).unwrap();
        let proxy = proxies.proxy_for(&destination)?;
        Some(proxy.uri().host()?.into())
    }

    #[rstest]
    #[case("git.example:80", Protocol::PlainHttp, Some("plain.example"))]
    #[case("git.example:443", Protocol::Tls, Some("secure.example"))]
    #[case("git.example:22", Protocol::Ssh, None)]
    #[case("localhost:443", Protocol::Tls, None)]
    #[case("[::1]:443", Protocol::Tls, None)]
    fn each_protocol_has_its_proxy(
        #[case] target: &str,
        #[case] protocol: Protocol,
        #[case] proxy: Option<&str>,
    ) {
        assert_eq!(proxy_for(target, protocol, "").as_deref(), proxy);
    }

    #[rstest]
    #[case("git.example:443", "a, git.example,")]
    #[case("git.example:443", ".example")]
    #[case("git.example:443", "*.example")]
    #[case("git.example:443", "git.example:443")]
    #[case("192.0.2.7:443", "192.0.2.0/24")]
    #[case("192.0.2.7:443", "*")]
    fn an_exempt_host_is_reached_directly(#[case] target: &str, #[case] exempt: &str) {
        assert_eq!(proxy_for(target, Protocol::Tls, exempt), None);
    }

    #[rstest]
    fn another_exemption_changes_nothing(#[values(",", "git.example:80", "ample")] exempt: &str) {
        assert!(proxy_for("git.example:443", Protocol::Tls, exempt).is_some());
    }
}
