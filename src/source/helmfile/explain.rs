//! Turns an error of helmfile's into a finding at the file that it is about, without the values
//! that it quotes.

use std::{path::PathBuf, sync::LazyLock};

use regex::Regex;

use super::withheld::WithheldPart;
use crate::model::{Finding, Origin, Place, Rule, pattern, secret::Secrets};

const HINT: &str = "`helmfile build --debug` with the same environment shows more";

/// Each template that another calls repeats this. The first has the line, and the last the cause.
static IN_TEMPLATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"template: stringTemplate:(?<line>\d+)(?::\d+)?: "));

/// Where kubevet's own template hands over to the author's.
const HANDOVER: &str = "<tpl $text $data>";

/// The command at fault may have a variable's value or a file's text in it. A field is safe to show.
static COMMAND: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?s)^executing "[^"]*" at (?:<(?<field>[$.][\w.]*)>: |<.*>: )"#));

/// What is about the staged files and not the user's, and whole documents.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?m)^WARNING: .*\n|^in \S+: |line \d+: (?:field )?|yaml: unmarshal errors:\s*",
        r"|failed to read \S+: |reading document at index \d+[^:]*: |error calling (?:fail|required): ",
        r"|(?is:[,\s]*offending yaml.*)",
    ))
});

static UNKNOWN_KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?<key>\S+) not found in type \S+"));

/// A file that helmfile was given, and what it stands for.
pub(super) struct Staged {
    pub path: PathBuf,
    pub shown: String,
    pub origin: Option<Origin>,
}

pub(super) fn explain(message: &str, staged: &[Staged]) -> Finding {
    let origin = last_named(message, staged);
    let message = message.split_once(HANDOVER).map_or(message, |(_, own)| own);
    let in_template = IN_TEMPLATE.captures(message);
    let cause = IN_TEMPLATE.split(message).last().unwrap_or(message);
    let cause = COMMAND.replace(cause, "$field ");
    let cause = with_own_names(NOISE.replace_all(&cause, "").trim(), staged);

    let mut finding = match WithheldPart::found_in(&cause) {
        Some(withheld) => withheld.finding(),
        None => {
            let cause = UNKNOWN_KEY.replace_all(&cause, "unknown key `$key`");
            let cause = Secrets::default().mask_strictly(&cause);
            Finding::error(Rule::RenderError, format!("helmfile: {cause}")).hint(HINT)
        }
    };
    finding.place = origin.map(|origin| {
        let line = in_template.and_then(|found| found["line"].parse().ok());
        place_in(origin, line.or_else(|| line_of_unknown_key(&cause, origin)))
    });
    finding
}

/// helmfile names files from the outermost to the one at fault.
fn last_named<'a>(message: &str, staged: &'a [Staged]) -> Option<&'a Origin> {
    let named = staged.iter().filter_map(|file| {
        let name = file.path.file_name()?.to_str()?;
        Some((message.rfind(name)?, file.origin.as_ref()?))
    });
    let (_, origin) = named.max_by_key(|(position, _)| *position)?;
    Some(origin)
}

fn with_own_names(message: &str, staged: &[Staged]) -> String {
    let mut message = message.to_owned();
    for file in staged {
        let name = file.path.file_name().unwrap_or_default();
        for staged_as in [file.path.as_os_str(), name] {
            message = message.replace(&*staged_as.to_string_lossy(), &file.shown);
        }
    }
    // That is the staged file's folder.
    message.replace(" in \".\"", "")
}

fn line_of_unknown_key(cause: &str, origin: &Origin) -> Option<usize> {
    let key = format!("{}:", &UNKNOWN_KEY.captures(cause)?["key"]);
    let mut lines = origin.text().lines();
    Some(lines.position(|line| line.split([' ', '{']).any(|word| word == key))? + 1)
}

/// The line may be one of a helper, or of a file that is included.
fn place_in(origin: &Origin, line: Option<usize>) -> Place {
    let lines = 1..=origin.text().lines().count();
    let line = line.filter(|line| lines.contains(line)).unwrap_or(1);
    origin.file.place(origin.first_line + line - 1)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(
        r#"template: stringTemplate:2:9: executing "stringTemplate" at <.Values.tag>: map has no entry for key "tag""#,
        r#".Values.tag map has no entry for key "tag""#
    )]
    #[case(
        r#"template: stringTemplate:1:3: executing "stringTemplate" at <fromYaml "a>: swordfish">: error calling fromYaml: bad, offending yaml: swordfish"#,
        "error calling fromYaml: bad"
    )]
    #[case(
        "in ./a.yaml: failed to load values: bad\n\nOffending YAML:\npassword: swordfish",
        "failed to load values: bad"
    )]
    fn only_the_cause_is_kept(#[case] message: &str, #[case] cause: &str) {
        assert_eq!(explain(message, &[]).message, format!("helmfile: {cause}"));
    }
}
