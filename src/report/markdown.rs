//! The comment on a pull or merge request. No line starts with text from the change, and any word of that text that
//! could be markup, a mention or a link goes into a code span.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    diff,
    groups::{Group, Member, Topic, groups},
    text::{counts, defused, one_line, shortened, verdict_word},
};
use crate::model::{Action, ObjectResult, Outcome, Place, Report, count};

const MAX_TEXT_BYTES: usize = 1200;
const MAX_NAME_BYTES: usize = 300;
const MAX_DIFF_LINES: usize = 60;
const SHOWN_ALIKE: usize = 10;
/// For the note on what was cut.
const RESERVED_BYTES: usize = 200;

/// Where the text will be shown.
#[derive(Clone, Debug)]
pub struct Page {
    pub key: String,
    /// A path after this is a link to the file, at the commit.
    pub files_url: Option<String>,
    pub commit: Option<String>,
    pub max_bytes: usize,
}

struct Section {
    title: &'static str,
    folded: bool,
    entries: Vec<String>,
}

/// Stored in every comment, as its first line. It must never change, or the next run would not find its comment.
pub fn marker(key: &str) -> String {
    format!("<!-- kubevet:{key} -->")
}

pub fn markdown(report: &Report, page: &Page) -> String {
    let mut out = header(report, page);
    let mut left_out = 0;
    // Sections come in order of importance, so once one is cut, all after it are.
    for Section {
        title,
        folded,
        entries,
    } in sections(report, page)
        .into_iter()
        .filter(|section| !section.entries.is_empty())
    {
        let (open, close) = match folded {
            true => (
                format!(
                    "\n<details><summary>{title} ({})</summary>\n\n",
                    entries.len()
                ),
                "\n</details>\n",
            ),
            false => (format!("\n#### {title}\n\n"), ""),
        };
        let mut size = out.len() + open.len() + close.len() + RESERVED_BYTES;
        let fitting = entries.iter().take_while(|entry| {
            size += entry.len();
            left_out == 0 && size <= page.max_bytes
        });
        let fitting: Vec<_> = fitting.map(String::as_str).collect();
        if !fitting.is_empty() {
            out += &format!("{open}{}{close}", fitting.concat());
        }
        left_out += entries.len() - fitting.len();
    }
    if left_out > 0 {
        out += &format!(
            "\n_This comment is cut short to fit: {left_out} more entries, the least important, \
             are in the job's log and reports._\n"
        );
    }
    out
}

fn header(report: &Report, page: &Page) -> String {
    let icon = match report.outcome() {
        Outcome::Pass => "✅",
        Outcome::Fail => "❌",
        Outcome::Undecided => "⚠️",
    };
    let clusters = report.clusters.iter().take(SHOWN_ALIKE).map(|cluster| {
        let identity = cluster
            .identity
            .as_ref()
            .map(|user| format!(" as {}", code(user)))
            .unwrap_or_default();
        format!(
            "Cluster {} ({}){identity}",
            code(&cluster.name),
            code(&cluster.version)
        )
    });
    let commit = page
        .commit
        .as_ref()
        .or(report.commit.as_ref())
        .map(|commit| format!("Commit {}", code(commit.get(..7).unwrap_or(commit))));
    let key = (page.key != "default").then(|| format!("Check {}", code(&page.key)));
    let about: Vec<_> = clusters.chain(commit).chain(key).collect();
    format!(
        "{}\n### {icon} kubevet {}: {}\n\n{}\n",
        marker(&page.key),
        verdict_word(report).replace("no verdict", "has no verdict"),
        counts(report),
        about.join(" · ")
    )
}

fn sections(report: &Report, page: &Page) -> Vec<Section> {
    let groups = groups(report);
    let of = |topic, title, folded| Section {
        title,
        folded,
        entries: groups
            .iter()
            .filter(|it| it.topic() == topic)
            .map(|it| entry(it, page))
            .collect(),
    };
    let accepted = || {
        report
            .results
            .iter()
            .filter(|result| result.verdict.action().is_some())
    };
    vec![
        of(Topic::NoVerdict, "No verdict", false),
        of(Topic::Rejected, "Rejected", false),
        of(Topic::Fallback, "Checked by a fallback", false),
        of(Topic::Unchecked, "Not checked", false),
        of(Topic::Warning, "Warnings", false),
        of(Topic::AlreadyFailing, "Already failing", true),
        of(Topic::Removed, "Removed", true),
        of(Topic::Waived, "Waived", true),
        Section {
            title: "What would change",
            folded: true,
            entries: accepted().filter_map(changes).collect(),
        },
        of(Topic::Note, "Notes", true),
        Section {
            title: "Accepted",
            folded: true,
            entries: accepted().map(accepted_line).collect(),
        },
    ]
}

fn entry(group: &Group<'_>, page: &Page) -> String {
    let finding = group.finding();
    let subject = |(result, finding): &Member<'_>| {
        let parts: Vec<_> = result
            .map(|it| code(&it.key.to_string()))
            .into_iter()
            .chain(finding.place.as_ref().map(|it| link(it, page)))
            .collect();
        (!parts.is_empty()).then(|| parts.join(" at "))
    };
    let members = if group.topic() == Topic::NoVerdict {
        &group.0[..1]
    } else {
        &group.0
    };
    let shown = if group.topic() == Topic::Rejected {
        SHOWN_ALIKE
    } else {
        3
    };
    let mut lines = vec![format!(
        "**{}**: {}",
        finding.rule.name(),
        prose(&finding.message)
    )];
    lines.extend(
        members
            .iter()
            .take(shown)
            .filter_map(subject)
            .map(|subject| format!("In {subject}")),
    );
    lines.extend((members.len() > shown).then(|| {
        format!(
            "And in {} more, {} in all",
            members.len() - shown,
            count(members.len(), "object")
        )
    }));
    lines.extend(finding.waived.iter().map(|it| {
        format!(
            "_Waived{}:_ {}",
            it.expires
                .iter()
                .map(|date| format!(" until {date}"))
                .collect::<String>(),
            prose(&it.reason)
        )
    }));
    lines.extend(
        finding
            .hint
            .iter()
            .map(|hint| format!("_Next:_ {}", prose(hint))),
    );
    format!("- {}\n", lines.join("\\\n  "))
}

fn accepted_line(result: &ObjectResult) -> String {
    let by = result
        .checked_by
        .map(|by| format!(", checked by {}", by.name()))
        .unwrap_or_default();
    format!(
        "- {}: {}{by}\n",
        code(&result.key.to_string()),
        result.verdict.action().map_or("", Action::name)
    )
}

fn changes(result: &ObjectResult) -> Option<String> {
    let (action, mut lines) = (
        result
            .verdict
            .action()
            .filter(|it| *it != Action::Unchanged)?,
        diff::lines(result.diff.as_ref()?),
    );
    if lines.len() > MAX_DIFF_LINES {
        let more = format!(
            "  … and {} more",
            count(lines.len() - MAX_DIFF_LINES, "line")
        );
        lines.splice(MAX_DIFF_LINES.., [more]);
    }
    let body = defused(&lines.join("\n"));
    let fence = "`".repeat(longest_backtick_run(&body).max(2) + 1);
    Some(format!(
        "**{}** {}\n{fence}diff\n{body}\n{fence}\n\n",
        action.name(),
        code(&result.key.to_string())
    ))
}

fn link(place: &Place, page: &Page) -> String {
    let text = code(&format!("{}:{}", place.committed_path(), place.line));
    match (&page.files_url, &place.repo_path) {
        (Some(url), Some(path)) => format!("[{text}]({url}/{}#L{})", url_path(path), place.line),
        _ => text,
    }
}

pub fn url_path(path: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'-')
        .remove(b'_')
        .remove(b'.');
    utf8_percent_encode(path, RESERVED).to_string()
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|character| character != '`')
        .map(str::len)
        .max()
        .unwrap_or(0)
}

fn code(text: &str) -> String {
    let text = defused(&one_line(&shortened(text, MAX_NAME_BYTES)));
    let fence = "`".repeat(longest_backtick_run(&text) + 1);
    let pad = if text.contains('`') || text.trim().is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// Plain words stay prose. What the text itself has in backticks stays one span.
fn prose(text: &str) -> String {
    static WORD: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"(?:`[^`]+`|\S)+").expect("a valid pattern")
    });
    let text = one_line(&shortened(text, MAX_TEXT_BYTES));
    let word = |word: &str| {
        let inner = word.trim_start_matches('(');
        let (open, core) = (
            &word[..word.len() - inner.len()],
            inner.trim_end_matches([',', '.', ';', ':', '?', ')']),
        );
        let is_plain = core
            .chars()
            .all(|c| c.is_alphabetic() || matches!(c, '\'' | '"' | '-'))
            || (core.len() < 7 && core.chars().all(|c| c.is_ascii_digit()));
        let quoted = core
            .strip_prefix('`')
            .and_then(|it| it.strip_suffix('`'))
            .filter(|it| !it.contains('`'));
        format!(
            "{open}{}{}",
            if is_plain && !core.starts_with("--") {
                core.into()
            } else {
                code(quoted.unwrap_or(core))
            },
            &inner[core.len()..]
        )
    };
    WORD.find_iter(&text)
        .map(|found| word(found.as_str()))
        .collect::<Vec<_>>()
        .join(" ")
}
