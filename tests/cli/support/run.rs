//! What a program printed, and assertions on it.

use std::process::Output;

use super::{Value, assert_has};

/// One finished run of a program. The methods from [`Run::json`] on read kubevet's JSON report.
pub struct Run {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(self, wanted: &str) -> Self {
        assert_has(&self.text(), wanted);
        self
    }

    #[track_caller]
    pub fn never_says(self, unwanted: &str) -> Self {
        let text = self.text();
        assert!(!text.contains(unwanted), "`{unwanted}` is in:\n{text}");
        self
    }

    /// Standard output, then standard error.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let Ok(report) = serde_json::from_str(&self.stdout) else {
            panic!("no JSON:\n{}", self.text());
        };
        report
    }

    /// Asserts that these are the [`Run::rules`], in order.
    #[track_caller]
    pub fn finds(self, rules: &[&str]) -> Self {
        assert_eq!(self.rules(), rules, "{}", self.text());
        self
    }

    /// Asserts that there is no error and no warning.
    #[track_caller]
    pub fn finds_nothing(self) -> Self {
        self.finds(&[])
    }

    /// One count of the summary.
    pub fn count(&self, name: &str) -> u64 {
        self.json()["summary"][name].as_u64().unwrap()
    }

    pub fn results(&self) -> Vec<Value> {
        self.json()["results"].as_array().unwrap().clone()
    }

    /// One text field of every result, with `-` where it has none.
    pub fn column(&self, field: &str) -> Vec<String> {
        self.results()
            .iter()
            .map(|result| result[field].as_str().unwrap_or("-").to_owned())
            .collect()
    }

    #[track_caller]
    pub fn result(&self, kind: &str, name: &str) -> Value {
        for result in self.results() {
            if result["kind"] == kind && result["name"] == name {
                return result;
            }
        }
        panic!("no {kind} {name} in:\n{}", self.stdout);
    }

    /// Those of each object, then those of the run as a whole.
    pub fn findings(&self) -> Vec<Value> {
        let mut owners = self.results();
        owners.push(self.json());
        owners
            .iter()
            .flat_map(|owner| owner["findings"].as_array().unwrap().clone())
            .collect()
    }

    /// The rule of every finding that is more than a note.
    pub fn rules(&self) -> Vec<String> {
        self.findings()
            .iter()
            .filter(|finding| finding["severity"] != "note")
            .map(|finding| finding["rule"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The first finding of this rule.
    #[track_caller]
    pub fn finding(&self, rule: &str) -> Value {
        for finding in self.findings() {
            if finding["rule"] == rule {
                return finding;
            }
        }
        panic!("no {rule} in:\n{}", self.stdout);
    }

    /// `file:line` of the first finding of this rule.
    #[track_caller]
    pub fn place_of(&self, rule: &str) -> String {
        let finding = self.finding(rule);
        format!("{}:{}", finding["file"].as_str().unwrap(), finding["line"])
    }

    /// What `--diff` says that a field will be.
    #[track_caller]
    pub fn after(&self, kind: &str, name: &str, field: &str) -> Value {
        let diff = &self.result(kind, name)["diff"];
        for change in diff.as_array().unwrap() {
            if change["field"] == field {
                return change["after"].clone();
            }
        }
        panic!("no {field} in {diff:#}");
    }
}
