//! Which servers are reached without the environment's proxy, by the rules of Go's `httpproxy`.
//! hyper-util's matcher has curl's, which know no ports and read a leading dot otherwise.

use ipnet::IpNet;

use crate::model::host::{address_of, is_loopback};

/// Whether `host` is on loopback or in the list `no_proxy`. An entry that makes no sense matches
/// nothing.
pub fn is_exempt(host: &str, port: u16, no_proxy: &str) -> bool {
    if is_loopback(host) {
        return true;
    }

    let host = host.to_lowercase();
    let entries = no_proxy.to_lowercase();
    entries
        .split(',')
        .any(|entry| covers(entry.trim(), &host, port))
}

fn covers(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address_of(host).is_some_and(|address| network.contains(&address));
    }

    // The colons of an IPv6 address start no port.
    if address_of(entry).is_none()
        && let Some((name, only_port)) = entry.rsplit_once(':')
    {
        let is_that_port = only_port.is_empty() || only_port == port.to_string();
        return is_that_port && names(name, host);
    }
    names(entry, host)
}

/// `example.com` names itself and all below it. `.example.com` and `*.example.com` name only what
/// is below.
fn names(name: &str, host: &str) -> bool {
    if let Some(address) = address_of(host) {
        return address_of(name) == Some(address);
    }
    if name.is_empty() {
        return false;
    }

    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(domain) => is_below(host, domain),
        None => host == name || is_below(host, name),
    }
}

fn is_below(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain)
        .is_some_and(|rest| rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("localhost", "")]
    #[case("127.8.0.1", "")]
    #[case("[::1]", "")]
    #[case("api.test", "other, * ,")]
    #[case("api.test", ",API.test,")]
    #[case("eu.api.test", "api.test")]
    #[case("api.test", ".test")]
    #[case("api.test", "*.test")]
    #[case("api.test", "api.test:6443")]
    #[case("api.test", "<local>,http://a/,10.0.0.0/99,:80,.test:6443")]
    #[case("192.0.2.7", "192.0.2.7")]
    #[case("192.0.2.7", "192.0.2.7:6443")]
    #[case("192.0.2.7", "192.0.2.1/24")]
    #[case("[2001:db8::7]", "2001:db8:0::7")]
    #[case("[2001:db8::7]", "[2001:db8::7]:6443")]
    #[case("[2001:db8::7]", "2001:db8::/32")]
    fn these_go_direct(#[case] host: &str, #[case] no_proxy: &str) {
        assert!(is_exempt(host, 6443, no_proxy));
    }

    #[rstest]
    #[case("api.test", "")]
    #[case("api.test.", ",")]
    #[case("api.test", ".api.test")]
    #[case("api.test", "*.api.test")]
    #[case("myapi.test", "api.test")]
    #[case("api.test", "api.test:443")]
    #[case("api.test", ":6443")]
    #[case("api.test", "api.*")]
    #[case("api.test", "0.0.0.0/0")]
    #[case("192.0.2.7", "192.0.2.7:443")]
    #[case("192.0.2.7", "192.0.3.0/24")]
    #[case("192.0.2.7", ".2.7")]
    #[case("[2001:db8::7]", "[2001:db8::7]:443")]
    fn these_go_through_the_proxy(#[case] host: &str, #[case] no_proxy: &str) {
        assert!(!is_exempt(host, 6443, no_proxy));
    }
}
