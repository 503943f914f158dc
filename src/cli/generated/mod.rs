//! The committed files that are generated from the code, so that an option or a rule is defined
//! once. Each test fails when its file is stale, and rewrites it under `INSTA_UPDATE=always`.

mod options;

use std::path::Path;

use super::config;
use crate::{model::Rule, system::files};

const HOW_TO_UPDATE: &str = "INSTA_UPDATE=always cargo test --bin kubevet generated";

const RULES_INTRODUCTION: &str = "\
# Rules

Every finding has one of these names. They are stable, and are what
[a waiver](usage.md#configuration) refers to. A rule has no fixed severity: an unknown field is an
error under one deployer and a warning under another.
";

#[test]
fn the_schema_of_the_configuration_is_up_to_date() {
    let schema = serde_json::to_string_pretty(&config::schema()).unwrap();
    assert_committed("kubevet.schema.json", &format!("{schema}\n"));
}

#[test]
fn the_page_of_rules_is_up_to_date() {
    let mut page = notice("src/model/rule.rs") + RULES_INTRODUCTION;
    for rule in Rule::ALL {
        page += &format!("\n## {}\n\n{}\n\n", rule.name(), rule.meaning());
        page += &format!(
            "- Example: {}.\n- Remedy: {}\n",
            rule.example(),
            rule.remedy()
        );
    }
    assert_committed("docs/rules.md", &page);
}

#[test]
fn the_page_of_options_is_up_to_date() {
    let page = notice("src/cli") + &options::page();
    assert_committed("docs/options.md", &page);
}

fn notice(source: &str) -> String {
    format!("<!-- Generated from {source} by `{HOW_TO_UPDATE}`. -->\n\n")
}

fn assert_committed(name: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    if std::env::var("INSTA_UPDATE").as_deref() == Ok("always") {
        files::write(&path, generated).unwrap();
    }

    let is_current = files::read_text(&path).unwrap() == generated;
    assert!(is_current, "{name} is stale; run `{HOW_TO_UPDATE}`");
}
