//! Valid YAML 1.2 that go-yaml refuses, and with it every deployer.

use std::sync::LazyLock;

use granit_parser::Event;
use regex::Regex;
use serde::de::IgnoredAny;

use super::{
    Dialect,
    locate::{place_of, position_at},
    written::{self, Written},
};
use crate::model::{Finding, Origin, Rule, pattern};

/// A document without this need not be parsed again.
static CLUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\?|\\/|\\u[dD]|[\[{,\s]:"));

/// The first such place in a document.
pub fn refusal_of(origin: &Origin, dialect: Dialect) -> Option<Finding> {
    if !CLUE.is_match(origin.text()) || (dialect == Dialect::Kubectl && is_read_as_json(origin)) {
        return None;
    }

    for written in written::events(origin.text()).map_while(Result::ok) {
        if matches!(written.event, Event::DocumentEnd { .. }) {
            break;
        }
        if let Some(finding) = objection_to(&written) {
            let position = position_at(written.at, written.text.chars().count());
            return Some(finding.at(place_of(position, origin)));
        }
    }
    None
}

/// kubectl picks its parser by the start of the file.
fn is_read_as_json(origin: &Origin) -> bool {
    origin.file.text.trim_start().starts_with('{')
        && serde_json::from_str::<IgnoredAny>(origin.text()).is_ok()
}

fn objection_to(written: &Written<'_>) -> Option<Finding> {
    let (what, hint) = if written.bracket.is_some() && written.is_plain() {
        (
            misplaced_indicator(written.text)?,
            "put the value in quotes",
        )
    } else {
        let escape = written.escapes().find_map(unknown_escape)?;
        (escape, "write the character itself")
    };
    let message = format!("the deployer's YAML parser refuses {what}");
    Some(Finding::error(Rule::ParseError, message).hint(hint))
}

fn misplaced_indicator(value: &str) -> Option<&'static str> {
    // At the start, `?` marks a key.
    if value.rfind('?').is_some_and(|position| position > 0) {
        return Some("an unquoted `?` in brackets");
    }
    if value.len() > 1 && value.starts_with(':') {
        return Some("an unquoted value in brackets that starts with `:`");
    }
    None
}

fn unknown_escape(escape: &str) -> Option<&'static str> {
    if escape.starts_with('/') {
        return Some(r"the escape `\/`");
    }
    let digits = escape.strip_prefix('u')?.get(..4)?;
    let code = u32::from_str_radix(digits, 16).ok()?;
    match char::from_u32(code) {
        Some(_) => None,
        None => Some(r"a character that is written as two `\u` escapes"),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rstest::rstest;

    use super::*;
    use crate::{
        model::{Effect, SourceFile},
        system::{files, program},
        yaml::read_manifests,
    };

    const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

    fn findings_in(text: &str) -> Vec<Finding> {
        let file = Arc::new(SourceFile {
            text: text.into(),
            ..SourceFile::default()
        });
        let manifests = read_manifests(&file, Dialect::Kubectl)
            .manifests
            .into_iter();
        let findings = manifests.flat_map(|manifest| manifest.findings);
        findings
            .filter(|finding| finding.effect == Effect::Rejects)
            .collect()
    }

    fn is_read_by_kubectl(text: &str) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a.yaml");
        files::write(&file, text).unwrap();

        let mut kubectl = program::command("kubectl");
        kubectl.args(["label", "--local", "a=b", "--filename"]);
        let output = kubectl.arg(file).env("KUBECONFIG", "/dev/null").output();
        output.unwrap().status.success()
    }

    #[rstest]
    #[case::query_in_a_list("[http://shop/cart?id=1]", false)]
    #[case::question_in_a_map("{a: b?}", false)]
    #[case::question_in_a_nested_key("[{a?: b}]", false)]
    #[case::leading_colon("[:8080]", false)]
    #[case::later_leading_colon("[-port,:8080]", false)]
    #[case::escaped_slash(r#""a\\\/b""#, false)]
    #[case::surrogates(r#""\ud83d\ude00""#, false)]
    #[case::query_outside_brackets("http://shop/cart?id=1", true)]
    #[case::query_after_brackets("\n- [a, {b: c}]\n- a?b", true)]
    #[case::quoted_query("['a?b', \":80\"]", true)]
    #[case::after_the_end("{}\n...\n[a?]", true)]
    #[case::explicit_key("{? a : b}", true)]
    #[case::colon_inside("[a:b, http://shop]", true)]
    #[case::value_left_out("{a : , b: }", true)]
    #[case::escaped_backslash(r#""a\\/b\\ud83d""#, true)]
    #[case::backslash_without_escapes(r"['\/', \/]", true)]
    #[case::one_escape(r#""\ud55c\u00e9""#, true)]
    fn a_document_is_refused_if_kubectl_refuses_it(#[case] data: &str, #[case] is_read: bool) {
        let text = format!("{HEAD}data: {data}\n");

        assert_eq!(is_read_by_kubectl(&text), is_read);
        assert_eq!(findings_in(&text).is_empty(), is_read);
    }

    #[rstest]
    #[case::as_a_file("", true)]
    #[case::as_a_yaml_document("---\n", false)]
    fn json_may_have_its_own_escapes(#[case] start: &str, #[case] is_read: bool) {
        let json = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"},
            "data": {"a": "\/\ud83d\ude00"}}"#;
        let text = format!("{start}{json}");

        assert_eq!(is_read_by_kubectl(&text), is_read);
        assert_eq!(findings_in(&text).is_empty(), is_read);
    }

    #[test]
    fn the_finding_points_at_the_value() {
        let findings = findings_in(&format!("{HEAD}---\n{HEAD}args: [a, b?]\n"));

        let place = findings[0].place.as_ref().unwrap();
        assert_eq!((findings.len(), place.line, place.column), (1, 8, 11));
    }
}
