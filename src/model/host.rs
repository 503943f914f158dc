//! Hosts and ports, as Go's programs read them.

use std::net::IpAddr;

use http::{Uri, uri::Scheme};

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

/// The port that `url` names, or that its scheme implies.
pub fn port_of(url: &Uri) -> u16 {
    match url.port_u16() {
        Some(port) => port,
        None if url.scheme() == Some(&Scheme::HTTP) => HTTP_PORT,
        None => HTTPS_PORT,
    }
}

/// Go connects to these without a proxy.
pub fn is_loopback(host: &str) -> bool {
    host == "localhost" || address_of(host).is_some_and(|address| address.is_loopback())
}

/// `None` for a name.
pub fn address_of(host: &str) -> Option<IpAddr> {
    let address: IpAddr = host.trim_matches(['[', ']']).parse().ok()?;
    Some(address.to_canonical())
}
