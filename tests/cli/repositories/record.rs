//! Holds kubevet, and the real deploy, to what a case has on record.

use regex::RegexBuilder;

use super::case::{Case, Outcome};
use crate::support::{Project, Run, Value, eventually};

pub fn assert_verdict(case: &Case, project: &Project, run: Run) {
    let story = format!("{}\n{}", case.about, run.text());
    let all = run.findings();
    let errors = of_severity(&all, "error");
    let warnings = of_severity(&all, "warning");
    let says = |findings: &[Value], pattern| {
        let mut findings = findings.iter();
        findings.any(|finding| matches(project, pattern, &words_of(finding)))
    };

    let codes: &[i32] = match case.outcome {
        Outcome::Pass => &[0],
        Outcome::Fail => &[1],
        Outcome::NotPass => &[1, 2],
    };
    assert!(codes.contains(&run.code), "wrong exit code: {story}");

    if run.code == 1 {
        assert!(says(&errors, &case.mentions), "wrong reason: {story}");
    }
    if let Some(pattern) = &case.warns {
        assert!(says(&warnings, pattern), "no such warning: {story}");
    }
    if case.quiet {
        assert!(warnings.is_empty(), "false alarm: {story}");
    }
    if let Some(pattern) = &case.never {
        assert!(!says(&all, pattern), "false alarm: {story}");
    }
    if let Some(number) = case.checks {
        assert_eq!(run.results().len(), number, "{story}");
    }
    for (name, number) in &case.summary {
        assert_eq!(run.count(name), *number, "{name}: {story}");
    }
    if let Some(place) = &case.at {
        let is_there = errors.iter().any(|error| place_of(error) == *place);
        assert!(is_there, "wrong place: {story}");
    }
}

pub fn assert_deploy(case: &Case, project: &Project, deploy: Result<(), String>) {
    let outcome = if case.stalls {
        Outcome::Fail
    } else {
        case.outcome
    };
    match (outcome, deploy) {
        (Outcome::Pass, Ok(())) => {}
        (Outcome::Fail | Outcome::NotPass, Err(why)) if matches(project, &case.mentions, &why) => {}
        (outcome, deploy) => panic!("the record says {outcome:?}, and the deploy {deploy:?}"),
    }

    for (query, pattern) in &case.shows {
        let mut arguments = vec!["get", "--namespace=$NS"];
        arguments.extend(query.split_whitespace());
        eventually(&format!("`kubectl get {query}` shows {pattern}"), || {
            let run = project.run("kubectl", &arguments, "");
            matches(project, pattern, &run.text())
        });
    }
}

fn of_severity(findings: &[Value], severity: &str) -> Vec<Value> {
    let mut findings = findings.to_vec();
    findings.retain(|finding| finding["severity"] == severity);
    findings
}

fn words_of(finding: &Value) -> String {
    let words = ["rule", "field", "message", "hint"].map(|key| finding[key].as_str().unwrap_or(""));
    words.join(" ")
}

fn place_of(finding: &Value) -> String {
    let file = finding["file"].as_str().unwrap_or_default();
    format!("{file}:{}", finding["line"])
}

pub fn matches(project: &Project, pattern: &str, text: &str) -> bool {
    let mut pattern = RegexBuilder::new(&project.expand(pattern));
    pattern
        .case_insensitive(true)
        .build()
        .unwrap()
        .is_match(text)
}
