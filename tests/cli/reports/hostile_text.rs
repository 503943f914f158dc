//! Text from the change stays text: no markup, mention, link, command or terminal code.

use fastrand::Rng;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::{FORMATS, check_in_all_formats, report};
use crate::support::{
    forge::{Forge, Platform},
    *,
};

/// Each means something to a terminal, a CI runner, Markdown or XML.
const PIECES: [&str; 24] = [
    "<img src=x>",
    "</details>",
    "<!--",
    "@octocat",
    "#12",
    "[a](https://evil.example)",
    "https://evil.example",
    "www.evil.example",
    "**",
    "_",
    "`",
    "```",
    "\n",
    "\r",
    "\n/merge\n",
    "\n::add-mask::x",
    "##[error]x",
    "\x1b[31m",
    "\u{9b}",
    "\u{202E}",
    "]]>",
    "&amp;",
    " ",
    "\\",
];
const PIECES_PER_TEXT: usize = 6;

/// The only HTML that kubevet writes itself.
const OWN_HTML: [&str; 3] = ["<!-- kubevet:", "<details><summary>", "</details>\n"];

#[test]
fn hostile_text_stays_text_in_every_format() {
    let mut project = Project::new();
    Forge::start(Platform::GitHub, &mut project);
    let mut random = Rng::with_seed(3);
    for (index, piece) in PIECES.iter().step_by(2).enumerate() {
        let file = format!("{index} {}.yaml", piece.replace('/', ""));
        project.write_all(&file, &hostile_manifests(&mut random, index));
    }
    project.commit();

    let run = check_in_all_formats(&project, &["--diff", "-v"])
        .exits(1)
        .says("octocat");

    assert_no_control_codes("the log", &run.text());
    for command in runner_commands(&run.text()) {
        assert_has(command, ",title=kubevet%3A ");
    }
    for format in FORMATS {
        let text = report(&project, format);
        assert_no_control_codes(format, &text);
        assert_eq!(runner_commands(&text).next(), None, "{format}");
    }

    for format in ["json", "sarif", "gitlab-codequality"] {
        serde_json::from_str::<Value>(&report(&project, format)).unwrap();
    }
    roxmltree::Document::parse(&report(&project, "junit")).unwrap();
    assert_inert_markdown(&report(&project, "markdown"));
}

/// Hostile text in a webhook's message, a name, a value, a kind and a key.
fn hostile_manifests(random: &mut Rng, index: usize) -> [String; 5] {
    let [message, name, value, kind, key] = std::array::from_fn(|_| hostile_scalar(random));
    let echoed = format!("name: e{index}, labels: {{echo: a}}, annotations: {{say: {message}}}");
    [
        object("v1", "ConfigMap", &echoed, ""),
        config_map(&name, "{}"),
        config_map(&format!("d{index}"), &format!("{{a: {value}}}")),
        object("v1", &kind, "name: a", ""),
        config_map(&format!("u{index}"), &format!("{{}}\n{key}: 1")),
    ]
}

/// In double quotes. JSON leaves U+009B as it is, which YAML does not allow.
fn hostile_scalar(random: &mut Rng) -> String {
    let text: String = (0..PIECES_PER_TEXT)
        .map(|_| PIECES[random.usize(..PIECES.len())])
        .collect();
    json!(text).to_string().replace('\u{9b}', "\\u009b")
}

fn assert_no_control_codes(format: &str, text: &str) {
    for code in ["\x1b", "\u{9b}", "\r", "\u{202E}", "##["] {
        assert!(!text.contains(code), "{code:?} is in {format}");
    }
}

/// The lines that GitHub's runner would obey.
fn runner_commands(text: &str) -> impl Iterator<Item = &str> {
    text.lines()
        .filter(|line| line.trim_start().starts_with("::"))
}

fn assert_inert_markdown(markdown: &str) {
    for line in markdown.lines() {
        assert!(
            !line.trim_start().starts_with('/'),
            "a GitLab quick action: {line}"
        );
    }

    let mut in_code = false;
    for event in Parser::new_ext(
        markdown,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
    ) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(text) if !in_code => {
                assert!(!text.contains(['@', '#', '`', '*']), "{text}");
                assert!(!text.contains("evil"), "{text}");
            }
            Event::Html(html) | Event::InlineHtml(html) => {
                assert!(OWN_HTML.iter().any(|own| html.starts_with(own)), "{html}");
            }
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                assert!(dest_url.starts_with("http://127.0.0.1"), "{dest_url}");
            }
            _ => {}
        }
    }
}
