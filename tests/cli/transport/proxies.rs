//! When a proxy is used, and when it is not.

use std::{
    io::{self, Read},
    net::TcpStream,
    sync::mpsc::{self, Receiver},
    thread,
};

use rstest::rstest;

use super::{assert_both_connect, assert_both_refuse, kubectl, pre_push, project, token};
use crate::support::*;

const LOGIN: &str = "me:p%40ss";
const LOGIN_AS_HEADER: &str = "Basic bWU6cEBzcw==";

/// A proxy that leads to the API server, whatever it is asked for.
struct ConnectProxy {
    address: String,
    targets: Receiver<String>,
}

impl ConnectProxy {
    /// `authorization` is the header that it wants, or empty.
    fn start(authorization: &'static str) -> Self {
        let (sender, targets) = mpsc::channel();
        let port = http::listen(move |mut client| {
            let request = http::read_request(&mut client).unwrap();
            sender.send(request.target.clone()).unwrap();
            if request.header("proxy-authorization") != authorization {
                return http::send(&mut client, &http::response(407, "", ""));
            }
            http::send(&mut client, b"HTTP/1.1 200 OK\r\n\r\n");
            relay(client);
        });

        let address = format!("127.0.0.1:{port}");
        Self { address, targets }
    }

    /// Since the last call.
    fn was_used(&self) -> bool {
        self.targets.try_iter().count() > 0
    }
}

fn relay(mut client: TcpStream) {
    let mut server = TcpStream::connect(("127.0.0.1", plane().port)).unwrap();
    let mut from_client = client.try_clone().unwrap();
    let mut to_server = server.try_clone().unwrap();
    thread::spawn(move || io::copy(&mut from_client, &mut to_server));
    io::copy(&mut server, &mut client).ok();
}

/// Go knows `localhost` only in lower case, so this is on loopback and yet goes through a proxy.
fn with_named_server() -> Project {
    let mut project = project();
    let mut cluster = plane().cluster_entry();
    cluster["server"] = format!("https://LOCALHOST:{}", plane().port).into();
    cluster["tls-server-name"] = "api.test".into();
    project.use_kubeconfig(&cluster, &token());
    project
}

#[derive(PartialEq)]
enum Way {
    Direct,
    Proxied,
}

#[track_caller]
fn assert_both_go(way: Way, proxy: &ConnectProxy, project: &Project) {
    let is_used = way == Way::Proxied;

    kubectl(project).exits(0);
    assert_eq!(proxy.was_used(), is_used, "by kubectl");

    project.kubevet(&["check"]).exits(0);
    assert_eq!(proxy.was_used(), is_used, "by kubevet");
}

#[test]
fn a_cluster_on_loopback_is_reached_directly() {
    let proxy = ConnectProxy::start("");
    let mut project = project();
    project.set("HTTPS_PROXY", format!("http://{}", proxy.address));

    assert_both_go(Way::Direct, &proxy, &project);
}

#[rstest]
#[case::nothing("", Way::Proxied)]
#[case::others(
    "127.0.0.0/8, .localhost,*.test,localhost:1,[::1]:1,<local>,",
    Way::Proxied
)]
#[case::its_name("other.test,localhost,", Way::Direct)]
#[case::its_port("localhost:PORT", Way::Direct)]
#[case::everything("other.test, *", Way::Direct)]
fn a_proxy_without_a_scheme_is_used_unless_no_proxy_lists_the_cluster(
    #[case] no_proxy: &str,
    #[case] way: Way,
) {
    let proxy = ConnectProxy::start("");
    let mut project = with_named_server();
    project.set("HTTPS_PROXY", &proxy.address);
    project.set(
        "NO_PROXY",
        no_proxy.replace("PORT", &plane().port.to_string()),
    );

    assert_both_go(way, &proxy, &project);
}

#[test]
fn the_kubeconfigs_own_proxy_knows_no_exemption() {
    let proxy = ConnectProxy::start("");
    let mut project = project();
    let mut cluster = plane().cluster_entry();
    cluster["proxy-url"] = format!("http://{}", proxy.address).into();
    project.use_kubeconfig(&cluster, &token());
    project.set("NO_PROXY", "*");

    assert_both_go(Way::Proxied, &proxy, &project);
}

#[test]
fn a_proxy_gets_its_login_and_no_report_does() {
    let proxy = ConnectProxy::start(LOGIN_AS_HEADER);
    let mut project = with_named_server();

    project.set("https_proxy", format!("{LOGIN}@{}", proxy.address));
    assert_both_go(Way::Proxied, &proxy, &project);

    project.set("https_proxy", format!("me:hunter2@{}", proxy.address));
    assert_both_refuse(&project, "wants a login").never_says("hunter2");
}

/// RFC 1928, for a client with the login `me:p@ss` that asks for a host by name.
fn socks_with_login(mut client: TcpStream) {
    let mut expect = |length: usize, answer: &[u8]| {
        let mut received = vec![0; length];
        client.read_exact(&mut received).unwrap();
        http::send(&mut client, answer);
        received
    };

    let methods = expect(2, b"")[1];
    expect(methods.into(), b"\x05\x02");
    assert_eq!(expect(9, b"\x01\x00"), b"\x01\x02me\x04p@ss");
    let name = expect(5, b"")[4];
    expect(
        usize::from(name) + 2,
        b"\x05\x00\x00\x01\x7f\x00\x00\x01\x00\x00",
    );
    relay(client);
}

#[test]
fn a_socks_proxy_gets_its_login() {
    let port = http::listen(socks_with_login);
    let mut project = with_named_server();
    project.set("HTTPS_PROXY", format!("socks5://{LOGIN}@127.0.0.1:{port}"));

    assert_both_connect(&project);
}

#[test]
fn a_proxy_that_is_down_lets_the_push_through_and_a_malformed_one_does_not() {
    let mut project = with_named_server();

    project.set("HTTPS_PROXY", http::refusing_url().replace("https", "http"));
    pre_push(&mut project).exits(0).says("unchecked");

    project.set("HTTPS_PROXY", "ftp://127.0.0.1:1");
    pre_push(&mut project)
        .exits(2)
        .says("HTTPS_PROXY is not the address of a proxy");
}
