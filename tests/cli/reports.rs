//! The formats, and that neither hostile text nor a Secret gets through any of them.

use std::{collections::HashSet, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::support::{forge::*, *};

const FORMATS: [&str; 6] = [
    "human",
    "json",
    "junit",
    "markdown",
    "sarif",
    "gitlab-codequality",
];

/// Every format of one run, and what the run printed.
fn all_formats(project: &Project, flags: &[&str]) -> ([String; 6], Run) {
    let outputs = FORMATS.map(|format| format!("--output={format}=../outside/{format}"));
    let run = project.check_text(
        &outputs
            .iter()
            .map(String::as_str)
            .chain(flags.iter().copied())
            .collect::<Vec<_>>(),
    );
    (
        FORMATS.map(|format| project.read(format!("../outside/{format}"))),
        run,
    )
}

fn mixed() -> Project {
    let project = Project::new();
    let unchecked = object("v1", "ConfigMap", "name: down, labels: {webhook: down}", "");
    project
        .write(
            "k8s/a b.yaml",
            &(config_map("good", "{}").repeat(2) + &config_map("bad", "{a: 1}") + &unchecked),
        )
        .write("k8s/broken.yaml", "kind: [");
    project.commit();
    project
}

#[test]
fn junit_has_a_unique_case_per_object_and_tells_failure_from_error() {
    let ([_, _, junit, ..], _) = all_formats(&mixed(), &["k8s"]);
    let document = roxmltree::Document::parse(&junit).unwrap();
    let cases: Vec<_> = document
        .descendants()
        .filter(|node| node.has_tag_name("testcase"))
        .collect();
    let state = |case: &roxmltree::Node| {
        case.children()
            .map(|it| it.tag_name().name().to_owned())
            .find(|name| name == "failure" || name == "error")
    };
    assert_eq!(
        cases
            .iter()
            .map(|case| state(case).unwrap_or("ok".into()))
            .collect::<Vec<_>>(),
        ["failure", "ok", "ok", "failure", "error"]
    );
    assert_eq!(
        cases
            .iter()
            .map(|case| case.attribute("name"))
            .collect::<HashSet<_>>()
            .len(),
        5
    );
    assert_eq!(cases[3].parent().unwrap().attribute("name"), Some("k8s"));
    assert_has(
        cases[3]
            .children()
            .find(|it| it.has_tag_name("failure"))
            .unwrap()
            .text()
            .unwrap(),
        "k8s/a b.yaml:18: error[wrong-type]",
    );
}

#[test]
fn sarif_validates_against_its_schema() {
    let metadata = Command::new(env!("CARGO"))
        .args(["metadata", "--locked", "--format-version=1"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let package = metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|package| package["name"] == "serde-sarif")
        .unwrap();
    let mut schemas = boon::Schemas::new();
    let schema = boon::Compiler::new()
        .compile(
            &package["manifest_path"]
                .as_str()
                .unwrap()
                .replace("Cargo.toml", "src/schema.json"),
            &mut schemas,
        )
        .unwrap();
    let ([.., sarif, _], _) = all_formats(&mixed(), &["k8s", "absent"]);
    let sarif: Value = serde_json::from_str(&sarif).unwrap();
    schemas
        .validate(&sarif, schema)
        .unwrap_or_else(|error| panic!("{error:#}"));
    assert_eq!(
        sarif["runs"][0]["results"][1]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "k8s/a%20b.yaml"
    );
    assert!(
        schemas
            .validate(&json!({"version": "2.1.0"}), schema)
            .is_err()
    );
}

#[test]
fn code_quality_paths_start_at_the_root_and_fingerprints_survive_a_move_down() {
    let project = mixed();
    let entries = || {
        let output = project
            .command(project::BINARY)
            .current_dir(project.root.join("k8s"))
            .args(["check", "--format=gitlab-codequality"])
            .output()
            .unwrap();
        Run::from(output)
            .json()
            .as_array()
            .unwrap()
            .iter()
            .find(|entry| entry["check_name"] == "wrong-type")
            .unwrap()
            .clone()
    };
    let before = entries();
    assert_eq!(
        (&before["location"], &before["severity"]),
        (
            &json!({"path": "k8s/a b.yaml", "lines": {"begin": 18}}),
            &json!("blocker")
        )
    );
    project.write(
        "k8s/a b.yaml",
        &format!("# one more line\n{}", project.read("k8s/a b.yaml")),
    );
    assert_eq!(entries()["fingerprint"], before["fingerprint"]);
}

#[test]
fn a_report_that_cannot_be_written_is_no_pass_and_loses_no_other() {
    let project = Project::new();
    project
        .write("a.yaml", &config_map("a", "{}"))
        .check_text(&["--junit=a.yaml/junit.xml", "--output=json=report"])
        .exits(2)
        .says("cannot write");
    assert_has(&project.read("report"), "\"pass\"");
}

#[test]
fn hostile_text_stays_text_in_every_format() {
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
    let (mut project, mut random) = (Project::new(), fastrand::Rng::with_seed(3));
    Forge::start(Platform::GitHub, &mut project);
    let mut hostile = || {
        Value::from(
            (0..6)
                .map(|_| PIECES[random.usize(..PIECES.len())])
                .collect::<String>(),
        )
        .to_string()
        .replace('\u{9b}', "\\u009b")
    };
    for index in 0..12 {
        let denied = object(
            "v1",
            "ConfigMap",
            &format!(
                "name: e{index}, labels: {{echo: a}}, annotations: {{say: {}}}",
                hostile()
            ),
            "",
        );
        let others = [
            config_map(&hostile(), "{}"),
            config_map(&format!("d{index}"), &format!("{{a: {}}}", hostile())),
            object("v1", &hostile(), "name: a", ""),
            config_map(&format!("u{index}"), &format!("{{}}\n{}: 1", hostile())),
        ];
        project.write(
            &format!("{index} {}.yaml", PIECES[index * 2].replace('/', "")),
            &(denied + &others.concat()),
        );
    }
    project.commit();
    let (outputs, run) = all_formats(&project, &["--diff", "-v"]);
    let run = run.exits(1).says("octocat");
    for (format, text) in FORMATS
        .iter()
        .zip(&outputs)
        .chain([(&"the log", &run.text())])
    {
        assert!(
            !text.contains(['\x1b', '\u{9b}', '\r', '\u{202E}']) && !text.contains("##["),
            "{format}"
        );
        let is_forged = |line: &&str| {
            line.trim_start().starts_with("::")
                && !(*format == "the log" && line.contains(",title=kubevet%3A "))
        };
        assert_eq!(text.lines().find(is_forged), None, "{format}");
    }
    let [_, json, junit, markdown, sarif, quality] = &outputs;
    [json, sarif, quality]
        .iter()
        .for_each(|text| _ = serde_json::from_str::<Value>(text).unwrap());
    roxmltree::Document::parse(junit).unwrap();
    assert_eq!(
        markdown
            .lines()
            .find(|line| line.trim_start().starts_with('/')),
        None
    );
    let mut in_code = false;
    for event in Parser::new_ext(
        markdown,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
    ) {
        match event {
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => in_code = !in_code,
            Event::Text(text) if !in_code => {
                assert!(
                    !text.contains(['@', '#', '`', '*']) && !text.contains("evil"),
                    "{text}"
                )
            }
            Event::Html(html) | Event::InlineHtml(html) => assert!(
                ["<!-- kubevet:", "<details><summary>", "</details>\n"]
                    .iter()
                    .any(|ours| html.starts_with(ours)),
                "{html}"
            ),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                assert!(dest_url.starts_with("http://127.0.0.1"), "{dest_url}")
            }
            _ => {}
        }
    }
}

#[test]
fn no_secret_value_shows_in_any_format_or_log() {
    let (project, mut random, mut values) =
        (Project::new(), fastrand::Rng::with_seed(4), Vec::new());
    let mut value = |numeric: bool| {
        values.push(
            (0..12)
                .map(|_| {
                    if numeric {
                        random.char('1'..='9')
                    } else {
                        random.alphabetic()
                    }
                })
                .collect::<String>(),
        );
        values.last().unwrap().clone()
    };
    let secret = |name: &str, body: String| object("v1", "Secret", &format!("name: {name}"), &body);
    project.apply(
        &[],
        &(secret("live", format!("stringData: {{a: {}}}", value(false)))
            + &secret("patched", format!("stringData: {{a: {}}}", value(false)))),
    );
    let secrets = [
        secret("live", format!("stringData: {{a: {}}}", value(false))),
        secret(
            "patched",
            format!("stringData: {{a: {}}}\nimmutible: true", value(false)),
        ),
        secret(
            "number",
            format!(
                "stringData: {{other: {}, pin: {}}}",
                value(false),
                value(true)
            ),
        ),
        secret("not-base64", format!("data:\n  a: {}!", value(false))),
        secret("list", format!("stringData:\n  a: [{}]", value(false))),
        secret("slip", format!("stringdata: {{a: {}}}", value(false))),
        secret(
            "twice",
            format!("stringData: {{a: {}, a: {}}}", value(false), value(false)),
        ),
        secret(
            "docker",
            format!(
                "type: kubernetes.io/dockerconfigjson\nstringData: {{.dockerconfigjson: {}}}",
                value(false)
            ),
        ),
        secret(
            "echoed, labels: {echo: a}",
            format!(
                "stringData:\n  a: |\n    {}\n    \"{}\"\ndata: {{b: {}}}",
                value(false),
                value(false),
                BASE64_STANDARD.encode(value(false))
            ),
        ),
        secret("broken", format!("stringData:\n  a: {}: x\n", value(false))),
        secret(
            "unclosed",
            format!(
                "stringData:\n  a: \"{}\n  b: !!int {}",
                value(false),
                value(false)
            ),
        ),
    ];
    project.write("a.yaml", &secrets.concat());
    for flags in [
        &["--server-side"][..],
        &["--deployer=kubectl"],
        &["--deployer=argocd"],
        &["--deployer=flux"],
        &["--sync-option=Replace=true"],
    ] {
        let (outputs, run) = all_formats(&project, &[flags, &["--diff", "-vv"]].concat());
        let everything = outputs.concat() + &run.exits(1).text();
        for form in values
            .iter()
            .flat_map(|value| [value.clone(), BASE64_STANDARD.encode(value)])
        {
            assert_eq!(
                everything.lines().find(|line| line.contains(&form)),
                None,
                "{flags:?}"
            );
        }
    }
}
