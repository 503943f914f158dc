//! URLs of repositories and charts, in their many spellings.

use gix_url::Scheme;

/// Kustomize's way of saying that a URL is git's.
const GIT_PREFIX: &str = "git::";

/// What `--allow-remote` takes to forbid all hosts.
pub const NO_HOST: &str = "none";

/// Every other scheme reads local files, or runs a helper.
const FETCHABLE_SCHEMES: [&str; 4] = ["https", "http", "ssh", "oci"];

/// `host/path`, the same for the HTTPS, SSH and scp spellings of one repository. It holds no
/// credentials, so a message may show it.
pub fn normalize(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let Some(HostAndPath { host, path }) = HostAndPath::parse(&url) else {
        return without_credentials(&url).to_owned();
    };

    let path = path.trim_matches(['/', ':']);
    let path = path.strip_suffix(".git").unwrap_or(path);
    format!("{host}/{path}")
}

/// Whether the change may have kubevet fetch `url`. With no host in `allowed`, every host is.
pub fn check_allowed(url: &str, allowed: &[String]) -> Result<(), String> {
    if !is_fetchable(url) {
        let scheme = url
            .split_once("://")
            .map(|(scheme, _)| format!("{scheme}://"));
        let shown = scheme.unwrap_or_default() + without_credentials(url);
        return Err(format!("`{shown}` is not an HTTP, SSH or OCI address"));
    }
    if allowed.is_empty() {
        return Ok(());
    }

    if let Some(host) = certain_host(url)
        && lists_host(allowed, &host)
    {
        return Ok(());
    }
    let normalized = normalize(url);
    let host = normalized.split('/').next().unwrap_or_default();
    Err(format!("--allow-remote does not list {host}"))
}

/// The same for a URL that git gets as it is. To git, one without a colon is a local path.
pub fn check_allowed_for_git(url: &str, allowed: &[String]) -> Result<(), String> {
    let has_host = url
        .split('/')
        .next()
        .is_some_and(|start| start.contains(':'));
    let names_a_helper = url
        .split(['/', '['])
        .next()
        .is_some_and(|start| start.contains("::"));
    if names_a_helper || !has_host {
        return Err(format!(
            "`{}` is not an HTTP or SSH address",
            normalize(url)
        ));
    }
    check_allowed(url, allowed)
}

/// Whether `host` is among `allowed`. An IPv6 address may stand with or without its brackets.
pub fn lists_host(allowed: &[String], host: &str) -> bool {
    let host = without_brackets(host);
    let is_host = |name: &String| without_brackets(name).eq_ignore_ascii_case(host);
    !host.eq_ignore_ascii_case(NO_HOST) && allowed.iter().any(is_host)
}

fn without_brackets(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

/// Whether an entry of a kustomization, if it is no local path, names a remote base.
pub fn is_remote(entry: &str) -> bool {
    let first = entry.split('/').next().unwrap_or_default();
    entry.contains("://")
        || first.contains('@')
        || first.starts_with(GIT_PREFIX)
        || first.to_lowercase().starts_with("github.com")
}

fn is_fetchable(url: &str) -> bool {
    let is_flag_or_path = url.starts_with(['-', '/']);
    if is_flag_or_path {
        return false;
    }
    match url.trim_start_matches(GIT_PREFIX).split_once("://") {
        Some((scheme, _)) => FETCHABLE_SCHEMES.contains(&scheme),
        None => true,
    }
}

/// The host, unless git, Helm and Kustomize might disagree on where it starts or ends.
fn certain_host(url: &str) -> Option<String> {
    if let Some((credentials, _)) = url.rsplit_once('@')
        && credentials.contains(['\\', '#', '?'])
    {
        return None;
    }

    let HostAndPath { host, path } = HostAndPath::parse(url.trim())?;
    if host.is_empty() || path.starts_with(['#', '?']) || has_empty_port(url) {
        return None;
    }
    Some(host)
}

fn has_empty_port(url: &str) -> bool {
    let Some((_scheme, rest)) = url.split_once("://") else {
        return false;
    };
    let authority = rest.split('/').next().unwrap_or_default();
    authority.ends_with(':')
}

/// What may be shown of any URL, even of one that cannot be parsed.
pub fn without_credentials(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    rest.rsplit_once('@').map_or(rest, |(_, rest)| rest)
}

/// A URL without its scheme, user and port. A local path has an empty host.
struct HostAndPath {
    host: String,
    path: String,
}

impl HostAndPath {
    fn parse(url: &str) -> Option<Self> {
        let url = url.strip_prefix(GIT_PREFIX).unwrap_or(url);
        let parsed = if url.contains("://") && !url.starts_with("file://") {
            // Azure DevOps has spaces in its paths, and a password may hold a bare `%`.
            let escaped = url.replace('%', "%25").replace(' ', "%20");
            gix_url::parse(escaped.as_str()).ok()?
        } else {
            gix_url::parse(url).ok()?
        };

        // git takes `github.com/team/shop` for a relative path, and Kustomize for a URL.
        if parsed.scheme == Scheme::File && !url.contains("://") && !url.starts_with('/') {
            return Self::parse(&format!("https://{url}"));
        }
        Some(Self {
            host: parsed.host().unwrap_or_default().to_owned(),
            path: parsed.path.to_string(),
        })
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("git@Git.Example:team/shop.git")]
    #[case("git@git.example:/team/shop")]
    #[case("git@git.example/team/shop")]
    #[case("git.example:team/shop")]
    #[case("git.example/team/shop")]
    #[case("https://user:token@git.example/team/shop/")]
    #[case("https://user:100%@git.example/team/shop")]
    #[case("git::https://git.example/Team/Shop.git")]
    #[case(" HTTPS://git.example:8443/team/shop.git/\n")]
    #[case("ssh://git@git.example:2222/team/shop.git")]
    #[case("git://git.example/team/shop")]
    fn every_spelling_of_a_repository_is_the_same(#[case] url: &str) {
        assert_eq!(normalize(url), "git.example/team/shop");
    }

    #[rstest]
    #[case("/srv/shop.git", "/srv/shop")]
    #[case("file:///srv/my shop", "/srv/my shop")]
    #[case("../shop", "../shop")]
    #[case("https://me@git.example/my team/shop", "git.example/my team/shop")]
    #[case("https://me:token@git.example:port/shop", "git.example:port/shop")]
    fn an_unusual_url_keeps_its_name_and_loses_its_credentials(
        #[case] url: &str,
        #[case] normalized: &str,
    ) {
        assert_eq!(normalize(url), normalized);
    }

    fn check(url: &str) -> Result<(), String> {
        check_allowed(url, &["Charts.example".to_owned()])
    }

    #[rstest]
    #[case("oci://charts.example:5000/a")]
    #[case("https://charts.example")]
    #[case("git::https://charts.example/a//base?ref=v1")]
    #[case("git@charts.example:a/b.git")]
    #[case("charts.example/a/b?ref=v1")]
    fn an_allowed_host_is_allowed_in_any_spelling(#[case] url: &str) {
        assert_eq!(check(url), Ok(()));
    }

    #[rstest]
    #[case("https://charts.example.evil.test")]
    #[case("https://charts.example@evil.test/")]
    #[case("https://evil.test#@charts.example/")]
    #[case("https://charts.example#@evil.test/")]
    #[case("https://charts.example?.evil.test/")]
    #[case("oci://evil.test?@charts.example/")]
    #[case(r"https://evil.test\@charts.example/")]
    #[case("ssh://%63harts.example/a")]
    #[case("ssh://charts.example:/a")]
    #[case("charts.example::evil.test")]
    #[case("git::git::charts.example")]
    #[case("file:///etc")]
    fn an_allowed_host_cannot_be_imitated(#[case] url: &str) {
        assert!(check(url).is_err());
    }

    #[rstest]
    #[case("file:///etc")]
    #[case("git::file:///etc")]
    #[case("/etc")]
    #[case("--upload-pack=x")]
    fn what_is_no_address_is_refused_though_every_host_is_allowed(#[case] url: &str) {
        assert!(check_allowed(url, &[]).is_err());
    }
}
