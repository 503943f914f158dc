//! Paths and URLs.

use percent_encoding::percent_decode_str;
use serde_json::json;
use url::{Position, Url};

use super::{Arguments, CallFailure, Function, Outcome, function, ok};
use crate::model::Object;

pub const FUNCTIONS: &[Function] = &[
    function("base osBase", "s", |given| ok(base(given.text(0)))),
    function("dir osDir", "s", dir),
    function("clean osClean", "s", |given| ok(clean(given.text(0)))),
    function("ext osExt", "s", extension),
    function("isAbs osIsAbs", "s", |given| {
        ok(given.text(0).starts_with('/'))
    }),
    function("urlParse", "s", parse_url),
    function("urlJoin", "m", join_url),
];

fn base(path: &str) -> &str {
    match path.rsplit('/').find(|name| !name.is_empty()) {
        Some(name) => name,
        None if path.is_empty() => ".",
        None => "/",
    }
}

fn dir(given: &Arguments) -> Outcome {
    ok(clean(
        given.text(0).trim_end_matches(|character| character != '/'),
    ))
}

fn clean(path: &str) -> String {
    let is_absolute = path.starts_with('/');

    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." if is_absolute || names.last().is_some_and(|last| *last != "..") => {
                names.pop();
            }
            _ => names.push(name),
        }
    }

    match names.join("/") {
        joined if is_absolute => format!("/{joined}"),
        joined if joined.is_empty() => ".".into(),
        joined => joined,
    }
}

fn extension(given: &Arguments) -> Outcome {
    let name = given.text(0).rsplit('/').next().unwrap_or_default();
    ok(name.rfind('.').map_or("", |dot| &name[dot..]))
}

/// Go also takes a relative one.
fn parse_url(given: &Arguments) -> Outcome {
    let (scheme, rest) = given
        .text(0)
        .split_once("://")
        .ok_or(CallFailure::NotEvaluated)?;
    // Under a scheme that it knows, the parser would drop the usual port, and add a slash.
    let url = Url::parse(&format!("any://{rest}")).or(Err(CallFailure::NotEvaluated))?;

    ok(json!({
        "scheme": scheme.to_lowercase(),
        "userinfo": url[Position::BeforeUsername..Position::AfterPassword],
        "host": url[Position::BeforeHost..Position::AfterPort],
        "hostname": url.host_str().unwrap_or_default().trim_matches(['[', ']']),
        "path": percent_decode_str(url.path()).decode_utf8_lossy(),
        "query": url.query().unwrap_or_default(),
        "fragment": url.fragment().unwrap_or_default(),
        "opaque": "",
    }))
}

fn join_url(given: &Arguments) -> Outcome {
    let part = |before: &str, key, after: &str| match given.value(0).optional_text(key) {
        Some(text) => format!("{before}{text}{after}"),
        None => String::new(),
    };

    let authority = part("", "userinfo", "@") + &part("", "host", "");
    let mut path = part("", "path", "").replace(' ', "%20");
    if !authority.is_empty() && !path.is_empty() && !path.starts_with('/') {
        path.insert(0, '/');
    }

    let mut url = part("", "scheme", ":");
    if !url.is_empty() || !authority.is_empty() {
        url += "//";
    }
    ok(url + &authority + &path + &part("?", "query", "") + &part("#", "fragment", ""))
}
