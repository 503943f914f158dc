//! Which proxy leads to a server, by kubectl's rules, and the way through it.

use std::{env, fmt};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri, uri::Scheme};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::no_proxy::is_exempt;
use crate::model::{Failure, host::port_of};

const SOCKS_PORT: u16 = 1080;

/// A proxy. It displays without its password.
#[derive(Clone)]
pub struct Proxy {
    pub protocol: Protocol,
    pub address: Uri,
    login: Option<ProxyLogin>,
    /// The variable or key that names it.
    setting: &'static str,
}

/// How a proxy is asked for a connection.
#[derive(Clone, Copy)]
pub enum Protocol {
    /// By CONNECT, with or without TLS.
    Http,
    Socks,
}

#[derive(Clone)]
struct ProxyLogin {
    user: String,
    password: String,
}

impl Proxy {
    /// A cluster's own `proxy-url` knows no exemptions.
    pub fn to(server: &Uri, proxy_url: Option<&str>) -> Result<Option<Self>, Failure> {
        match proxy_url {
            None | Some("") => Self::from_variables(server, |name| env::var(name).ok()),
            Some(url) => Self::parse(url, "`proxy-url`").map(Some),
        }
    }

    fn from_variables(
        server: &Uri,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, Failure> {
        let mut names = ["HTTPS_PROXY", "https_proxy"];
        if server.scheme() == Some(&Scheme::HTTP) {
            names = ["HTTP_PROXY", "http_proxy"];
        }

        let unless_empty = |name| variable(name).filter(|value| !value.is_empty());
        let no_proxy = unless_empty("NO_PROXY").or(unless_empty("no_proxy"));
        let host = server.host().unwrap_or_default();
        if is_exempt(host, port_of(server), &no_proxy.unwrap_or_default()) {
            return Ok(None);
        }

        for name in names {
            if let Some(url) = unless_empty(name) {
                return Self::parse(&url, name).map(Some);
            }
        }
        Ok(None)
    }

    /// No error quotes `text`, which may hold a password.
    fn parse(text: &str, setting: &'static str) -> Result<Self, Failure> {
        let unusable = || {
            Failure::set_up(
                format!("{setting} is not the address of a proxy"),
                "write it as [http|https|socks5://][USER:PASSWORD@]HOST[:PORT]",
            )
        };

        let url = if text.contains("://") {
            Url::parse(text)
        } else {
            Url::parse(&format!("http://{text}"))
        };
        let url = url.map_err(|_| unusable())?;

        let protocol = match url.scheme() {
            "http" | "https" => Protocol::Http,
            "socks5" | "socks5h" => Protocol::Socks,
            _ => return Err(unusable()),
        };
        let host = url.host_str().ok_or_else(unusable)?;
        let port = url.port_or_known_default().unwrap_or(SOCKS_PORT);
        let address = format!("{}://{host}:{port}", url.scheme());

        Ok(Self {
            protocol,
            address: address.parse().map_err(|_| unusable())?,
            login: ProxyLogin::of(&url),
            setting,
        })
    }

    pub fn tunnel<C>(&self, to_proxy: C) -> Tunnel<C> {
        let tunnel = Tunnel::new(self.address.clone(), to_proxy);
        let Some(authorization) = self.authorization() else {
            return tunnel;
        };
        let header = HeaderValue::try_from(authorization);
        tunnel.with_auth(header.expect("base64 fits in a header"))
    }

    /// The value of the header `Proxy-Authorization`.
    pub fn authorization(&self) -> Option<String> {
        let ProxyLogin { user, password } = self.login.as_ref()?;
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        Some(format!("Basic {encoded}"))
    }

    pub fn socks<C>(&self, to_proxy: C) -> SocksV5<C> {
        let socks = SocksV5::new(self.address.clone(), to_proxy);
        match self.login.clone() {
            Some(ProxyLogin { user, password }) => socks.with_auth(user, password),
            None => socks,
        }
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.address.to_string();
        let address = address.trim_end_matches('/');
        write!(formatter, "the proxy {address} of {}", self.setting)
    }
}

impl ProxyLogin {
    fn of(url: &Url) -> Option<Self> {
        if url.username().is_empty() && url.password().is_none() {
            return None;
        }

        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Some(Self {
            user: decoded(url.username()),
            password: decoded(url.password().unwrap_or_default()),
        })
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// `variables` reads like `A=1 B=2`.
    fn chosen(server: &'static str, variables: &str) -> Result<Option<Proxy>, Failure> {
        Proxy::from_variables(&Uri::from_static(server), |name| {
            let mut all = variables.split(' ');
            let value = all.find_map(|one| one.strip_prefix(name)?.strip_prefix('='));
            value.map(String::from)
        })
    }

    #[rstest]
    #[case("https://api.test", "HTTPS_PROXY=a:3128", "http://a:3128/")]
    #[case("https://api.test", "HTTPS_PROXY=a https_proxy=b", "http://a:80/")]
    #[case(
        "https://api.test",
        "HTTPS_PROXY= https_proxy=https://b/",
        "https://b:443/"
    )]
    #[case(
        "https://api.test",
        "HTTPS_PROXY=socks5://me:p@ss@a",
        "socks5://a:1080/"
    )]
    #[case(
        "https://api.test",
        "HTTPS_PROXY=a NO_PROXY=b no_proxy=*",
        "http://a:80/"
    )]
    #[case("http://api.test", "HTTPS_PROXY=a HTTP_PROXY=b", "http://b:80/")]
    fn the_variables_name_the_proxy(
        #[case] server: &'static str,
        #[case] variables: &str,
        #[case] address: &str,
    ) {
        let proxy = chosen(server, variables).unwrap().unwrap();
        assert_eq!(proxy.address.to_string(), address);
    }

    #[rstest]
    #[case("https://api.test", "HTTP_PROXY=a ALL_PROXY=a")]
    #[case("http://api.test", "HTTPS_PROXY=a")]
    #[case("https://api.test", "HTTPS_PROXY=a NO_PROXY= no_proxy=api.test:443")]
    #[case("https://127.0.0.1", "HTTPS_PROXY=ftp://a")]
    fn a_proxy_for_other_servers_is_left_alone(
        #[case] server: &'static str,
        #[case] variables: &str,
    ) {
        assert!(chosen(server, variables).unwrap().is_none());
    }

    #[rstest]
    fn a_bad_address_is_refused_without_its_password(
        #[values("ftp://me:hunter2@a", "me:hunter2@a:port", "http://me:hunter2@")] text: &str,
    ) {
        let failure = Proxy::parse(text, "HTTPS_PROXY").err().unwrap();
        assert_eq!(
            failure.to_string(),
            "HTTPS_PROXY is not the address of a proxy"
        );
    }
}
