//! The proxy on loopback that a renderer's connections go through. It passes only those to hosts
//! of `--allow-remote`, whatever led there: a nested base, a chart's index or a redirect.
//!
//! Go programs skip every proxy for `localhost` and loopback addresses. Only Landlock stops those.

use std::{
    io,
    net::Ipv4Addr,
    sync::{Arc, OnceLock},
};

use http::Uri;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    process::Command,
    task::{JoinHandle, JoinSet},
};

use super::upstream::{self, AskedHost, Link, Traffic};
use crate::{cluster::Proxy, repo::url};

/// Tells kubevet, where ssh calls it back, the filter's address.
pub const ADDRESS_VARIABLE: &str = "KUBEVET_HOST_FILTER";
/// Marks a tunnel that the user's proxy for HTTPS has nothing to do with.
pub const SSH_HEADER: &str = "kubevet-protocol: ssh";

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
const MAX_HEAD_BYTES: u64 = 64 << 10;

const CONNECTED: &str = "HTTP/1.1 200 Connected\r\n\r\n";
const CLOSE: &str = "connection: close\r\n";

/// The proxy for one run of a renderer. Dropping it closes all its connections.
pub struct HostFilter {
    port: u16,
    state: Arc<FilterState>,
    server: JoinHandle<()>,
}

impl HostFilter {
    pub async fn open(allowed_hosts: &[String]) -> io::Result<Self> {
        Self::with_limit(allowed_hosts, u64::MAX).await
    }

    /// It passes no more than so many bytes from a server over one connection.
    pub async fn with_limit(allowed_hosts: &[String], most_bytes: u64) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let state = Arc::new(FilterState {
            allowed_hosts: allowed_hosts.to_vec(),
            refused_host: OnceLock::new(),
            most_bytes,
        });
        Ok(Self {
            port: listener.local_addr()?.port(),
            server: tokio::spawn(serve(listener, state.clone())),
            state,
        })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Has the command, and all that it starts, connect through this filter.
    pub fn route(&self, command: &mut Command) {
        let address = format!("{}:{}", Ipv4Addr::LOCALHOST, self.port);
        let proxy = format!("http://{address}");
        for variable in PROXY_VARIABLES {
            command.env(variable, &proxy);
        }

        // A proxy in the system's git configuration would count for more than those variables.
        command
            .env("GIT_CONFIG_COUNT", "1")
            .env("GIT_CONFIG_KEY_0", "http.proxy")
            .env("GIT_CONFIG_VALUE_0", &proxy)
            .env(ADDRESS_VARIABLE, address)
            .env_remove("NO_PROXY")
            .env_remove("no_proxy");
    }

    /// The first host that was asked for and is not allowed.
    pub fn refused_host(&self) -> Option<String> {
        self.state.refused_host.get().cloned()
    }
}

impl Drop for HostFilter {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, state: Arc<FilterState>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        let state = state.clone();
        connections.spawn(async move {
            if let Err(error) = state.answer(BufReader::new(client)).await {
                tracing::debug!("a renderer's connection ended: {error}");
            }
        });
    }
}

struct FilterState {
    /// Empty for any.
    allowed_hosts: Vec<String>,
    refused_host: OnceLock<String>,
    most_bytes: u64,
}

impl FilterState {
    async fn answer(&self, mut client: BufReader<TcpStream>) -> io::Result<()> {
        let head = read_head(&mut client).await?;
        let Some(request) = ProxyRequest::parse(&head) else {
            return decline(client, "400 Bad Request").await;
        };

        let host = &request.destination.host;
        if !self.allowed_hosts.is_empty() && !url::lists_host(&self.allowed_hosts, host) {
            self.refused_host.get_or_init(|| host.clone());
            return decline(client, "403 Forbidden").await;
        }

        // Go and git quote the status line in their errors.
        let link = match upstream::connect(&request.destination).await {
            Ok(link) => link,
            Err(error) => {
                let cause = error.to_string().replace(['\r', '\n'], " ");
                return decline(client, &format!("502 cannot reach {host}: {cause}")).await;
            }
        };

        if request.destination.traffic == Traffic::PlainHttp {
            return exchange(client, &request, link, self.most_bytes).await;
        }
        client.write_all(CONNECTED.as_bytes()).await?;
        let (from_server, to_server) = tokio::io::split(link.stream);
        let mut server = tokio::io::join(from_server.take(self.most_bytes), to_server);
        tokio::io::copy_bidirectional(&mut client, &mut server).await?;
        Ok(())
    }
}

async fn decline(mut client: BufReader<TcpStream>, status: &str) -> io::Result<()> {
    let response = format!("HTTP/1.1 {status}\r\n{CLOSE}content-length: 0\r\n\r\n");
    client.write_all(response.as_bytes()).await
}

/// Passes on one request of plain HTTP, and its response. Both say that the connection closes,
/// since a client would otherwise use it again for another host.
async fn exchange(
    client: BufReader<TcpStream>,
    request: &ProxyRequest<'_>,
    link: Link,
    most_bytes: u64,
) -> io::Result<()> {
    let head = request.head_for(&link);
    let (mut from_client, mut to_client) = tokio::io::split(client);
    let (from_server, mut to_server) = tokio::io::split(link.stream);
    to_server.write_all(head.as_bytes()).await?;
    to_server.flush().await?;

    let respond = async {
        let mut from_server = BufReader::new(from_server.take(most_bytes));
        let head = read_head(&mut from_server).await?;
        let head = head.replacen('\n', &format!("\n{CLOSE}"), 1);
        to_client.write_all(head.as_bytes()).await?;
        tokio::io::copy(&mut from_server, &mut to_client).await
    };
    tokio::select! {
        responded = respond => responded?,
        Ok(sent) = tokio::io::copy(&mut from_client, &mut to_server) => sent,
    };
    Ok(())
}

/// The first line and the headers of a request or a response, with the empty line after them.
pub async fn read_head(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<String> {
    let mut stream = stream.take(MAX_HEAD_BYTES);
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if stream.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(String::from_utf8_lossy(&head).into_owned())
}

/// What a client asks of a proxy: a tunnel, or one request of plain HTTP.
struct ProxyRequest<'a> {
    method: &'a str,
    destination: AskedHost,
    path: String,
    headers: Vec<&'a str>,
}

impl<'a> ProxyRequest<'a> {
    fn parse(head: &'a str) -> Option<Self> {
        let mut lines = head.trim_end().lines();
        let mut words = lines.next()?.split(' ');
        let method = words.next()?;
        let target: Uri = words.next()?.parse().ok()?;
        let headers: Vec<_> = lines.collect();

        let traffic = match method {
            "CONNECT" if headers.contains(&SSH_HEADER) => Traffic::Ssh,
            "CONNECT" => Traffic::Tls,
            _ if target.scheme_str() == Some("http") => Traffic::PlainHttp,
            _ => return None,
        };
        let path = target.path_and_query().map_or("/", |path| path.as_str());
        Some(Self {
            method,
            destination: AskedHost::of(&target, traffic)?,
            path: path.into(),
            headers,
        })
    }

    fn head_for(&self, link: &Link) -> String {
        let Self { method, path, .. } = self;
        let address = self.destination.to_string();
        let address = address.strip_suffix(":80").unwrap_or(&address);
        let mut head = match &link.proxy {
            Some(_) => format!("{method} http://{address}{path} HTTP/1.1\r\n"),
            None => format!("{method} {path} HTTP/1.1\r\n"),
        };

        if let Some(credentials) = link.proxy.as_ref().and_then(Proxy::authorization) {
            head += &format!("proxy-authorization: {credentials}\r\n");
        }
        for header in &self.headers {
            let lowered = header.to_ascii_lowercase();
            if !lowered.starts_with("connection:") && !lowered.starts_with("proxy-") {
                head += &format!("{header}\r\n");
            }
        }
        head + CLOSE + "\r\n"
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("CONNECT git.example:8443 HTTP/1.1", "git.example:8443")]
    #[case("CONNECT [::1]:443 HTTP/1.1", "[::1]:443")]
    #[case("GET http://git.example/a?b HTTP/1.1", "git.example:80")]
    #[case("GET http://git.example@other.test/ HTTP/1.1", "other.test:80")]
    #[case(
        "GET http://other.test/ HTTP/1.1\r\nhost: git.example",
        "other.test:80"
    )]
    fn the_first_line_alone_says_where_a_request_goes(#[case] head: &str, #[case] to: &str) {
        let request = ProxyRequest::parse(head).unwrap();
        assert_eq!(request.destination.to_string(), to);
    }

    #[rstest]
    fn what_is_not_meant_for_a_proxy_goes_nowhere(
        #[values("", "GET /a HTTP/1.1", "GET ftp://git.example/a HTTP/1.1")] head: &str,
    ) {
        assert!(ProxyRequest::parse(head).is_none());
    }
}
