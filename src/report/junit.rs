//! JUnit: a suite per unit and a case per object, with `failure` for what is rejected and `error`
//! for what is unchecked.

use std::{collections::HashMap, slice};

use junit_report::{Duration, OffsetDateTime, TestCase, TestCaseBuilder, TestSuite};

use super::{
    mention::explanation,
    text::{for_logs, one_line, shortened},
};
use crate::model::{
    Checker, ClusterInfo, Effect, ExitRules, Finding, ObjectResult, Outcome, Place, Report, Verdict,
};

const MAX_MESSAGE_BYTES: usize = 1000;
/// The suite of the findings that belong to no object.
const SUITE_OF_THE_RUN: &str = "kubevet";

/// What one test case is about: an object, or a finding that belongs to none.
struct JunitCase<'a> {
    suite: String,
    name: String,
    findings: &'a [Finding],
    place: Option<&'a Place>,
    verdict: Option<Verdict>,
    checked_by: Option<Checker>,
}

pub fn junit(report: &Report) -> String {
    let of_the_run = report.findings.iter().map(JunitCase::of_finding);
    let of_objects = report.results.iter().map(JunitCase::of_object);
    let mut cases: Vec<JunitCase<'_>> = of_the_run.chain(of_objects).collect();
    number_repeated_names(&mut cases);

    let clusters: String = report.clusters.iter().map(cluster_line).collect();
    let clusters = cdata(&clusters);

    let mut document = junit_report::Report::new();
    for of_one_suite in cases.chunk_by(|left, right| left.suite == right.suite) {
        let mut suite = TestSuite::new(&of_one_suite[0].suite);
        suite.timestamp = OffsetDateTime::UNIX_EPOCH;
        suite.set_system_out(&clusters);
        for case in of_one_suite {
            suite.add_testcase(case.test_case(report.exit_rules));
        }
        document.add_testsuite(suite);
    }

    let mut xml = Vec::new();
    document
        .write_xml(&mut xml)
        .expect("writing to memory cannot fail");
    String::from_utf8_lossy(&xml).into_owned() + "\n"
}

/// GitLab shows cases of one name as one.
fn number_repeated_names(cases: &mut [JunitCase<'_>]) {
    let mut uses_by_name = HashMap::new();
    for case in cases {
        let full_name = (case.suite.clone(), case.name.clone());
        let uses = uses_by_name.entry(full_name).or_insert(0_usize);
        *uses += 1;
        if *uses > 1 {
            case.name += &format!(" ({uses})");
        }
    }
}

impl<'a> JunitCase<'a> {
    fn of_finding(finding: &'a Finding) -> Self {
        let rule = finding.rule.name();
        let name = match &finding.place {
            Some(place) => format!("{rule} {}", place.committed_path()),
            None => rule.into(),
        };
        Self {
            suite: SUITE_OF_THE_RUN.into(),
            name: attribute(&name),
            findings: slice::from_ref(finding),
            place: finding.place.as_ref(),
            verdict: None,
            checked_by: None,
        }
    }

    fn of_object(object: &'a ObjectResult) -> Self {
        Self {
            suite: attribute(&object.unit),
            name: attribute(&object.key.to_string()),
            findings: &object.findings,
            place: object.place.as_ref(),
            verdict: Some(object.verdict),
            checked_by: object.checked_by,
        }
    }

    fn test_case(&self, exit_rules: ExitRules) -> TestCase {
        let findings: String = self.findings.iter().map(finding_line).collect();

        let mut case = match self.unsuccessful(exit_rules) {
            Some(mut builder) => builder.set_trace(&cdata(&findings)).build(),
            None => TestCase::success(&self.name, Duration::ZERO),
        };
        case.set_classname(&self.suite);
        if let Some(place) = self.place {
            case.set_filepath(&attribute(place.committed_path()));
        }

        let output = match self.checked_by {
            Some(checker) => format!("checked by: {}\n{findings}", checker.name()),
            None => findings,
        };
        case.set_system_out(&cdata(&output));
        case
    }

    /// The case as a failure, an error or a skip, by its gravest finding.
    fn unsuccessful(&self, exit_rules: ExitRules) -> Option<TestCaseBuilder> {
        let name = &self.name;
        let time = Duration::ZERO;

        if let Some(finding) = self.first(|finding| exit_rules.outcome_of(finding) == Outcome::Fail)
        {
            let rule = finding.rule.name();
            return Some(TestCaseBuilder::failure(
                name,
                time,
                rule,
                &message(finding),
            ));
        }
        if let Some(finding) = self.first(leaves_unchecked) {
            let rule = finding.rule.name();
            return Some(TestCaseBuilder::error(name, time, rule, &message(finding)));
        }

        let finding = self.reason_to_skip()?;
        let rule = finding.rule.name();
        Some(TestCaseBuilder::skipped_with_cause(
            name,
            rule,
            &message(finding),
        ))
    }

    /// What would be a failure or an error but for a waiver or a gate, or why nothing was sent.
    fn reason_to_skip(&self) -> Option<&Finding> {
        let excused = self.first(|finding| finding.effect <= Effect::Unchecked);
        if excused.is_none() && self.verdict == Some(Verdict::Skipped) {
            return self.findings.first();
        }
        excused
    }

    fn first(&self, is_wanted: impl Fn(&Finding) -> bool) -> Option<&Finding> {
        self.findings.iter().find(|finding| is_wanted(finding))
    }
}

fn leaves_unchecked(finding: &Finding) -> bool {
    matches!(finding.effect, Effect::Unchecked | Effect::NoVerdict) && finding.waived.is_none()
}

fn message(finding: &Finding) -> String {
    attribute(&shortened(&finding.message, MAX_MESSAGE_BYTES))
}

fn finding_line(finding: &Finding) -> String {
    let severity = finding.effect.severity();
    let rule = finding.rule.name();
    let line = format!("{severity}[{rule}]: {}\n", explanation(finding));

    match &finding.place {
        Some(place) => format!("{place}: {line}"),
        None => line,
    }
}

fn cluster_line(cluster: &ClusterInfo) -> String {
    let user = cluster.identity.as_deref().unwrap_or("an unknown user");
    format!("asked {} {} as {user}\n", cluster.name, cluster.version)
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
