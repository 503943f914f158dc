//! JUnit: a suite per unit and a case per object, `failure` for rejected and `error` for unchecked.

use std::collections::HashMap;

use junit_report::{Duration, OffsetDateTime, TestCase, TestCaseBuilder, TestSuite};

use super::{
    groups::sentence,
    text::{for_logs, one_line, shortened},
};
use crate::model::{Effect, Finding, Gates, Outcome, Report, Verdict};

const MAX_MESSAGE_BYTES: usize = 1000;
/// The suite of the findings that belong to no object.
const RUN: &str = "kubevet";

pub fn junit(report: &Report) -> String {
    let (mut suites, mut uses) = (Vec::<TestSuite>::new(), HashMap::<_, usize>::new());
    let of_run = report.findings.iter().map(|finding| {
        let name = finding.place.as_ref().map_or_else(
            || finding.rule.name().into(),
            |it| format!("{} {}", finding.rule.name(), it.committed_path()),
        );
        (
            RUN,
            name,
            std::slice::from_ref(finding),
            finding.place.as_ref(),
            None,
        )
    });
    let of_objects = report.results.iter().map(|it| {
        (
            it.unit.as_str(),
            it.key.to_string(),
            &it.findings[..],
            it.place.as_ref(),
            Some(it),
        )
    });
    for (unit, name, findings, place, result) in of_run.chain(of_objects) {
        let (unit, name) = (attribute(unit), attribute(&name));
        // GitLab shows cases of one name as one.
        let repeats = *uses
            .entry((unit.clone(), name.clone()))
            .and_modify(|uses| *uses += 1)
            .or_insert(1);
        let name = if repeats == 1 {
            name
        } else {
            format!("{name} ({repeats})")
        };
        let mut case = case(
            &name,
            findings,
            result.is_some_and(|it| it.verdict == Verdict::Skipped),
            report.gates,
        );
        case.set_classname(&unit);
        place
            .iter()
            .for_each(|place| case.set_filepath(&attribute(place.committed_path())));
        let by = result
            .and_then(|it| it.checked_by)
            .map(|by| format!("checked by: {}\n", by.name()));
        case.set_system_out(&cdata(&(by.unwrap_or_default() + &describe(findings))));
        if suites.last().is_none_or(|suite| suite.name != unit) {
            suites.push(TestSuite {
                timestamp: OffsetDateTime::UNIX_EPOCH,
                ..TestSuite::new(&unit)
            });
        }
        suites
            .last_mut()
            .into_iter()
            .for_each(|suite| suite.add_testcase(case.clone()));
    }
    let clusters = report.clusters.iter().map(|it| {
        format!(
            "asked {} {} as {}\n",
            it.name,
            it.version,
            it.identity.as_deref().unwrap_or("an unknown user")
        )
    });
    let clusters = cdata(&clusters.collect::<String>());
    suites
        .iter_mut()
        .for_each(|suite| suite.set_system_out(&clusters));
    let (mut document, mut xml) = (junit_report::Report::new(), Vec::new());
    document.add_testsuites(suites);
    document
        .write_xml(&mut xml)
        .expect("writing to memory cannot fail");
    String::from_utf8_lossy(&xml).into_owned() + "\n"
}

fn case(name: &str, findings: &[Finding], is_skipped: bool, gates: Gates) -> TestCase {
    let first = |wanted: &dyn Fn(&Finding) -> bool| findings.iter().find(|finding| wanted(finding));
    let failure = first(&|finding| gates.outcome_of(finding) == Outcome::Fail);
    let error = first(&|finding| {
        matches!(finding.effect, Effect::Unchecked | Effect::NoVerdict) && finding.waived.is_none()
    });
    let excused = first(&|finding| finding.effect <= Effect::Unchecked)
        .or(findings.first().filter(|_| is_skipped));
    let message = |finding: &Finding| attribute(&shortened(&finding.message, MAX_MESSAGE_BYTES));
    let mut case = match (failure, error, excused) {
        (Some(it), ..) => {
            TestCaseBuilder::failure(name, Duration::ZERO, it.rule.name(), &message(it))
        }
        (_, Some(it), _) => {
            TestCaseBuilder::error(name, Duration::ZERO, it.rule.name(), &message(it))
        }
        (.., Some(it)) => TestCaseBuilder::skipped_with_cause(name, it.rule.name(), &message(it)),
        _ => return TestCase::success(name, Duration::ZERO),
    };
    case.set_trace(&cdata(&describe(findings))).build()
}

fn describe(findings: &[Finding]) -> String {
    let describe = |finding: &Finding| {
        let place = finding
            .place
            .as_ref()
            .map(|place| format!("{place}: "))
            .unwrap_or_default();
        format!(
            "{place}{}[{}]: {}\n",
            finding.effect.severity(),
            finding.rule.name(),
            sentence(&(None, finding))
        )
    };
    findings.iter().map(describe).collect()
}

fn attribute(text: &str) -> String {
    for_logs(&one_line(text))
}

/// junit-report puts this into CDATA unchecked, and GitLab reads attachment tags in it.
fn cdata(text: &str) -> String {
    for_logs(text)
        .replace("[[ATTACHMENT", "[ [ATTACHMENT")
        .replace("]]>", "]]]]><![CDATA[>")
}
