//! Rewrites a Go template so that it can reach nothing but its own data.
//!
//! A template can call a function only by spelling out its name, or by handing text to `tpl`. So
//! each call that would reach further is replaced: by a question to kubevet, which `answers` deals
//! with, or by a failure that names it. What `tpl` gets is first rewritten the same way.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::json;

use super::{
    answers::{AllowedVariables, TemplateQuestion},
    withheld::WithheldPart,
};
use crate::model::pattern;

/// Go's three kinds of quoted text, in which no name is a call and `}}` ends nothing.
const QUOTED: &str = r#""(?:\\.|[^"\\])*"|`[^`]*`|'(?:\\.|[^'\\])*'"#;
const SPACE: &str = r"[ \t\r\n]";

/// These run a program, ask a name server, or show more than one file or variable.
const REFUSED: [&str; 6] = [
    "exec",
    "envExec",
    "getHostByName",
    "readDir",
    "readDirEntries",
    "expandenv",
];
const SECRET_STORES: [&str; 2] = ["fetchSecretValue", "expandSecretRefs"];

/// A comment, an action, or the rest of a text in which an action is never closed.
static ACTION: LazyLock<Regex> = LazyLock::new(|| {
    let comment = format!(r"\{{\{{(?:-{SPACE})?/\*.*?(?:\*/|\z)");
    let inside = format!(r#"(?<inside>(?:{QUOTED}|[^"`'])*?)"#);
    let action = format!(r"(?<open>\{{\{{(?:-{SPACE})?){inside}(?<close>(?:{SPACE}-)?\}}\}})");
    pattern(&format!(r"(?s)(?<comment>{comment})|{action}|\{{\{{.*"))
});

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?s){QUOTED}|tpl{SPACE}+|[.$]?\w+|.")));

/// An action that prints the result of one call, and decides nothing by it.
static ONLY_PRINTS: LazyLock<Regex> = LazyLock::new(|| {
    let call = r#"(?<function>env|requiredEnv|fetchSecretValue) +["`](?<argument>[^"`\\]*)["`]"#;
    pattern(&format!(r"^ *{call}(?<rest> *\| *s?quote)? *$"))
});

/// The words that can do harm although HELMFILE_DISABLE_INSECURE_FEATURES is set.
static UNGUARDED: LazyLock<Regex> = LazyLock::new(|| {
    let names = "tpl|isFile|isDir|fetchSecretValue|expandSecretRefs|getHostByName|define|block";
    pattern(&format!(r"(?:^|[^.$a-zA-Z])(?<name>{names})(?-u:\b)"))
});

pub(super) fn rewrite(template: &str, variables: &AllowedVariables) -> String {
    let rewritten = ACTION.replace_all(template, |found: &Captures<'_>| {
        let Some(inside) = found.name("inside") else {
            // What is put into an open action could close it in another place than its author did.
            return found
                .name("comment")
                .map_or("{{", |text| text.as_str())
                .into();
        };
        let inside = inside.as_str();
        let inside = placeholder_for(inside, variables).unwrap_or_else(|| rewrite_action(inside));
        format!("{}{inside}{}", &found["open"], &found["close"])
    });
    rewritten.into()
}

/// What is only printed may be a repository's password, say, which no release depends on.
fn placeholder_for(action: &str, variables: &AllowedVariables) -> Option<String> {
    let call = ONLY_PRINTS.captures(action)?;
    let withheld = match &call["function"] {
        "env" => variables.optional(&call["argument"]).err()?,
        "requiredEnv" => variables.required(&call["argument"]).err()?,
        _ => WithheldPart::Secret,
    };
    let rest = call.name("rest").map_or("", |rest| rest.as_str());
    Some(format!(" {}{rest} ", quote(&withheld.placeholder())))
}

/// What must follow a replaced call, further on.
#[derive(Clone, Copy, PartialEq)]
enum Pending {
    /// The template's own parenthesis.
    Group,
    /// A parenthesis after the first argument of `tpl`.
    Argument,
    /// An answer is text, and the command must give a boolean.
    Boolean,
}

fn rewrite_action(action: &str) -> String {
    let mut rewritten = String::new();
    let mut pending = Vec::new();
    let mut last_word = "";
    for token in TOKEN.find_iter(action).map(|token| token.as_str()) {
        let word = token.trim_end();
        if ["", "|", ")"].contains(&word) {
            settle(word, &mut pending, &mut rewritten);
        }

        match TemplateQuestion::asked_by(word) {
            Some(TemplateQuestion::Tpl) => {
                rewritten += &format!("tpl ({} ", TemplateQuestion::Tpl.call());
                pending.push(Pending::Argument);
            }
            Some(question) => {
                rewritten += &question.call();
                if question.is_boolean() {
                    pending.push(Pending::Boolean);
                }
            }
            None if REFUSED.contains(&word) => {
                rewritten += &failure(&WithheldPart::Function(word.into()).placeholder());
            }
            None if SECRET_STORES.contains(&word) => {
                rewritten += &failure(&WithheldPart::Secret.placeholder());
            }
            None if ["define", "block"].contains(&last_word)
                && TemplateQuestion::may_be_named(word) =>
            {
                rewritten += r#""reserved""#;
            }
            None => rewritten += token,
        }

        match word {
            "" => continue,
            "(" => pending.push(Pending::Group),
            ")" => _ = pending.pop(),
            _ => {}
        }
        last_word = word;
    }
    settle("|", &mut pending, &mut rewritten);
    rewritten
}

/// A space, which is an empty `word`, ends an argument. `|` and `)` end its command too.
fn settle(word: &str, pending: &mut Vec<Pending>, rewritten: &mut String) {
    while let Some(last) = pending.last() {
        match last {
            Pending::Argument => rewritten.push(')'),
            Pending::Boolean if !word.is_empty() => rewritten.push_str(r#" | eq "true""#),
            Pending::Boolean | Pending::Group => return,
        }
        pending.pop();
    }
}

/// A call that `text` may make, however helmfile quotes it or joins it with other text.
pub(super) fn unguarded_call_in(text: &str) -> Option<&str> {
    Some(UNGUARDED.captures(text)?.name("name")?.as_str())
}

/// As Go writes a string.
pub(super) fn quote(text: &str) -> String {
    json!(text).to_string()
}

/// It fails only if it is reached, and `print` takes the arguments of the call that it replaces.
pub(super) fn failure(message: &str) -> String {
    format!("print (fail {})", quote(message))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn rewritten(template: &str) -> String {
        let variables = AllowedVariables {
            withheld: ["TOKEN".into()].into(),
            ..AllowedVariables::default()
        };
        rewrite(template, &variables).replace("include \"kubevet.", "ASK \"")
    }

    #[rstest]
    #[case("{{ `A` | env | quote }}", r#"{{ `A` | ASK "env" | quote }}"#)]
    #[case("{{ if env `TOKEN` }}", r#"{{ if ASK "env" `TOKEN` }}"#)]
    #[case("{{- isDir .a -}}", r#"{{- ASK "isDir" .a | eq "true" -}}"#)]
    #[case(
        "{{not (isFile (a | b))}}",
        r#"{{not (ASK "isFile" (a | b) | eq "true")}}"#
    )]
    #[case("{{ tpl .a.b . }}", r#"{{ tpl (ASK "tpl" .a.b) . }}"#)]
    #[case("{{ tpl (a | b `)`) . }}", r#"{{ tpl (ASK "tpl" (a | b `)`)) . }}"#)]
    #[case("{{ . | tpl .a|b }}", r#"{{ . | tpl (ASK "tpl" .a)|b }}"#)]
    fn a_call_becomes_a_question(#[case] template: &str, #[case] expected: &str) {
        assert_eq!(rewritten(template), expected);
    }

    #[rstest]
    #[case("exec: tpl {{ .Values.exec }} {{ $env := .env }} {{ tplx }}")]
    #[case(r#"{{ print "exec }} {{ exec" `tpl` '"' }} exec"#)]
    #[case("{{/* exec }} */}} {{- /* tpl */ -}}")]
    #[case(r#"{{/* {{ readFile "motd.txt" }}"#)]
    #[case(r#"{{ define "labels" }}"#)]
    fn a_name_that_is_no_call_stays(#[case] template: &str) {
        assert_eq!(rewritten(template), template);
    }

    #[rstest]
    #[case(r#"{{ "}}" | exec }}"#, "exec")]
    #[case(r#"{{ print '"' (getHostByName "a") '"' }}"#, "getHostByName")]
    #[case(r#"{{/* " */}}{{ readDir .a }}{{/* " */}}"#, "readDir")]
    fn a_call_that_is_refused_fails_by_name(#[case] template: &str, #[case] function: &str) {
        let found = WithheldPart::found_in(&rewritten(template));
        assert_eq!(found, Some(WithheldPart::Function(function.into())));
    }

    #[test]
    fn a_withheld_variable_that_is_only_printed_gets_a_placeholder() {
        assert_eq!(
            rewritten(r#"{{- env "TOKEN" | quote }}"#),
            r#"{{-  "kubevet-withheld-variable-TOKEN" | quote }}"#
        );
    }

    #[rstest]
    fn no_template_can_answer_its_own_questions(
        #[values(r#""kubevet.tpl""#, r#""\x6bubevet.tpl""#, "`kube\rvet.tpl`")] name: &str,
    ) {
        let template = format!("{{{{ define\n{name} }}}}");
        assert_eq!(rewritten(&template), "{{ define\n\"reserved\" }}");
    }

    #[test]
    fn an_open_quote_cannot_be_closed_by_what_is_put_in() {
        assert_eq!(rewritten(r#"a {{ " {{ readFile "motd.txt" }}"#), "a {{");
    }
}
