//! URLs of repositories and charts, in their many spellings.

/// `host/path`, the same for the HTTPS, SSH and scp spellings of one repository.
pub fn normalize(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let url = url.strip_prefix("git::").unwrap_or(&url);
    let (has_scheme, rest) = url
        .split_once("://")
        .map_or((false, url), |(_, rest)| (true, rest));
    let end = rest
        .find(if has_scheme { &['/'][..] } else { &['/', ':'] })
        .unwrap_or(rest.len());
    let host = rest[..end].rsplit('@').next().unwrap_or_default();
    let host = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(host, _)| host);
    let path = rest[end..].trim_matches(['/', ':']);
    format!("{host}/{}", path.strip_suffix(".git").unwrap_or(path))
}

/// `allowed` lists hosts; with none listed, every host is. A URL whose host a client might read otherwise is not.
pub fn check_allowed(url: &str, allowed: &[String]) -> Result<(), String> {
    let scheme = url
        .trim_start_matches("git::")
        .split_once("://")
        .map(|(scheme, _)| scheme);
    if !matches!(scheme, None | Some("https" | "http" | "ssh" | "oci"))
        || url.starts_with(['-', '/'])
    {
        return Err(format!("`{url}` is not an HTTP, SSH or OCI address"));
    }
    let normalized = normalize(url);
    let host = normalized.split('/').next().unwrap_or_default();
    let authority = url.rsplit_once('@').map_or("", |(before, _)| before);
    if allowed.is_empty()
        || (allowed.iter().any(|it| it.eq_ignore_ascii_case(host))
            && !authority.contains(['\\', '#', '?']))
    {
        return Ok(());
    }
    Err(format!("--allow-remote does not list {host}"))
}

/// For an entry of a kustomization that is no local path.
pub fn is_remote(reference: &str) -> bool {
    let first = reference.split('/').next().unwrap_or_default();
    reference.contains("://")
        || first.contains('@')
        || first.starts_with("git::")
        || first.to_lowercase().starts_with("github.com")
}
