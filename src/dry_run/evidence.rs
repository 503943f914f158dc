//! An answer, with all that turned up on the way to it.

use serde_json::Value;

use super::{
    answer::{Answer, Refusal},
    client,
};
use crate::{
    cluster::{Reply, Response},
    deployer::Write,
    k8s::{
        schema::{self, KindSchema, Problem, Violation},
        wording::{self, Cause, Denial, Meaning, ServerWarning},
    },
    model::{Checker, Finding, Rule},
};

/// What is known of one write.
#[derive(Debug)]
pub struct Evidence {
    pub answer: Answer,
    /// Warnings, fallbacks and notes. Whatever rejects is in the answer.
    pub remarks: Vec<Finding>,
    pub server_warnings: Vec<ServerWarning>,
    /// The answer is for the object once the live one has been deleted.
    pub is_recreated: bool,
    /// A sandbox could tell more than this checker did.
    pub wants_rehearsal: bool,
}

/// Why a write is asked about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The deployer will send it as it is.
    Deploy,
    /// The deployer will send it once it has deleted the live object.
    Recreate,
    /// A controller will send it.
    Probe,
}

impl From<Answer> for Evidence {
    fn from(answer: Answer) -> Self {
        Self {
            answer,
            remarks: Vec::new(),
            server_warnings: Vec::new(),
            is_recreated: false,
            wants_rehearsal: false,
        }
    }
}

impl Evidence {
    /// Reads a server's response to `write`.
    pub fn of_response(response: Response, by: Checker, write: &Write, purpose: Purpose) -> Self {
        let answer = match response.reply {
            Reply::Object(stored) => Answer::Accepted {
                by,
                stored: Some(stored),
            },
            Reply::Failed(failure) => Answer::failed(failure),
            Reply::Status(status) => match wording::meaning_of(&status, &write.object) {
                Meaning::Failed(failure) => Answer::failed(failure),
                // The name will be free by then, and it is found to be taken only after admission
                // and validation have passed.
                Meaning::Denied(Denial {
                    cause: Cause::AlreadyExists,
                    ..
                }) if purpose != Purpose::Deploy => Answer::Accepted { by, stored: None },
                Meaning::Denied(denial) => Answer::Refused {
                    by,
                    why: Refusal::of(denial, write),
                },
            },
        };

        let mut evidence = Self::from(answer);
        for text in response.warnings {
            if ServerWarning::is_beyond_the_author(&text) {
                continue;
            }
            match ServerWarning::of(text, &write.object) {
                ServerWarning::UnknownField(field) => {
                    evidence.remarks.push(client::lost_field(&Violation::new(
                        Problem::Unknown,
                        field,
                        "",
                    )));
                }
                warning => evidence.server_warnings.push(warning),
            }
        }
        evidence
    }

    /// Adds a finding. One that rejects makes the answer a refusal; none can make it a pass.
    pub fn add(&mut self, finding: Finding) {
        if !finding.rejects() {
            self.remarks.push(finding);
        } else if let Answer::Refused { why, .. } = &mut self.answer {
            why.findings.push(finding);
        } else {
            self.remarks.extend(self.answer.findings());
            let by = self.answer.checker().unwrap_or(Checker::Client);
            self.answer = Answer::Refused {
                by,
                why: Refusal::foreseen(finding),
            };
        }
    }

    pub fn with(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        for finding in findings {
            self.add(finding);
        }
        self
    }

    pub fn wanting_rehearsal(self) -> Self {
        Self {
            wants_rehearsal: true,
            ..self
        }
    }

    /// Whether the schema could say better what the server has said.
    pub fn is_about_decoding(&self) -> bool {
        let has_lost_fields = self
            .remarks
            .iter()
            .any(|remark| remark.rule == Rule::UnknownField);
        has_lost_fields || self.answer.denial().is_some_and(Denial::stops_decoding)
    }

    /// Puts the schema's places and suggestions into what the server has said about decoding.
    pub fn sharpen(&mut self, schema: &KindSchema, write: &Write) {
        if let Answer::Refused { why, .. } = &mut self.answer
            && let Some(mut denial) = why.denial.take_if(|denial| denial.stops_decoding())
        {
            denial.sharpen(client::violations(schema, write, None));
            *why = Refusal::of(denial, write);
        }
        self.suggest_for_lost_fields(schema, &write.object);
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.answer.findings();
        findings.extend(self.remarks.iter().cloned());
        findings.extend(self.server_warnings.iter().map(warning_finding));
        findings
    }

    fn suggest_for_lost_fields(&mut self, schema: &KindSchema, object: &Value) {
        if self.remarks.is_empty() {
            return;
        }
        let violations = schema::check(schema, object, None);
        for remark in self
            .remarks
            .iter_mut()
            .filter(|remark| remark.rule == Rule::UnknownField)
        {
            let same_field = violations
                .iter()
                .find(|violation| Some(&violation.field) == remark.field.as_ref());
            if let Some(violation) = same_field {
                *remark = client::lost_field(violation);
            }
        }
    }
}

fn warning_finding(warning: &ServerWarning) -> Finding {
    let plain = |text: &str| {
        Finding::warning(Rule::ServerWarning, text)
            .hint("the deployer gets this same warning; the server stores the object all the same")
    };
    match warning {
        ServerWarning::UnknownField(field) => {
            client::lost_field(&Violation::new(Problem::Unknown, field.clone(), ""))
        }
        ServerWarning::PodSecurity { text } => plain(text),
        ServerWarning::Other { text, field } => Finding {
            field: field.clone(),
            ..plain(text)
        },
    }
}
