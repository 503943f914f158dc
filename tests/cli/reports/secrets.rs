//! No value of a Secret shows, whatever is wrong with it and whoever repeats it.

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use rstest::rstest;

use super::{FORMATS, check_in_all_formats, report};
use crate::support::*;

const VALUE_LENGTH: usize = 12;

/// Each entry is a Secret's metadata and body. [`Vault::fill`] puts a value in for each `$NAME`.
const LIVE: [(&str, &str); 2] = [
    ("name: live", "stringData: {a: $WORD}"),
    ("name: patched", "stringData: {a: $WORD}"),
];

const CHANGE: [(&str, &str); 11] = [
    ("name: live", "stringData: {a: $WORD}"),
    ("name: patched", "stringData: {a: $WORD}\nimmutible: true"),
    ("name: number", "stringData: {other: $WORD, pin: $NUMBER}"),
    ("name: not-base64", "data:\n  a: $WORD!"),
    ("name: list", "stringData:\n  a: [$WORD]"),
    ("name: slip", "stringdata: {a: $WORD}"),
    ("name: twice", "stringData: {a: $WORD, a: $WORD}"),
    (
        "name: docker",
        "type: kubernetes.io/dockerconfigjson\nstringData: {.dockerconfigjson: $WORD}",
    ),
    (
        "name: echoed, labels: {echo: a}",
        "stringData:\n  a: |\n    $WORD\n    \"$WORD\"\ndata: {b: $BASE64}",
    ),
    ("name: broken", "stringData:\n  a: $WORD: x\n"),
    (
        "name: unclosed",
        "stringData:\n  a: \"$WORD\n  b: !!int $WORD",
    ),
];

/// Makes up secret values, and remembers them.
struct Vault {
    random: Rng,
    values: Vec<String>,
}

impl Vault {
    fn secrets(&mut self, entries: &[(&str, &str)]) -> String {
        entries
            .iter()
            .map(|(metadata, body)| object("v1", "Secret", metadata, &self.fill(body)))
            .collect()
    }

    fn fill(&mut self, template: &str) -> String {
        let mut text = template.to_owned();
        while text.contains("$WORD") {
            text = text.replacen("$WORD", &self.value(Rng::alphabetic), 1);
        }
        if text.contains("$NUMBER") {
            text = text.replace("$NUMBER", &self.value(|random| random.char('1'..='9')));
        }
        if text.contains("$BASE64") {
            text = text.replace(
                "$BASE64",
                &BASE64_STANDARD.encode(self.value(Rng::alphabetic)),
            );
        }
        text
    }

    fn value(&mut self, character: fn(&mut Rng) -> char) -> String {
        let value: String = (0..VALUE_LENGTH)
            .map(|_| character(&mut self.random))
            .collect();
        self.values.push(value.clone());
        value
    }

    #[track_caller]
    fn assert_hidden_in(&self, text: &str) {
        for value in &self.values {
            let encoded = BASE64_STANDARD.encode(value);
            let leak = text
                .lines()
                .find(|line| line.contains(value) || line.contains(&encoded));
            assert_eq!(leak, None);
        }
    }
}

#[rstest]
#[case::server_side("--server-side")]
#[case::kubectl("--deployer=kubectl")]
#[case::argocd("--deployer=argocd")]
#[case::flux("--deployer=flux")]
#[case::replace("--sync-option=Replace=true")]
fn no_secret_value_shows_in_any_format_or_log(#[case] mode: &str) {
    let mut vault = Vault {
        random: Rng::with_seed(4),
        values: Vec::new(),
    };
    let project = Project::new();
    project.apply(&[], &vault.secrets(&LIVE));
    project.write("a.yaml", &vault.secrets(&CHANGE));

    let run = check_in_all_formats(&project, &[mode, "--diff", "-vv"]).exits(1);

    vault.assert_hidden_in(&run.text());
    for format in FORMATS {
        vault.assert_hidden_in(&report(&project, format));
    }
}

#[test]
fn a_webhook_cannot_quote_the_password_of_a_url() {
    let project = Project::new();
    let metadata = "name: web, labels: {echo: a}, annotations: {say: walnut42 fails at shop-db}";
    let data = "stringData: {url: 'postgres://web:walnut42@shop-db/orders'}";
    let manifests = [
        object("v1", "Secret", "name: login", data),
        object("v1", "ConfigMap", metadata, ""),
    ];
    project.write_all("a.yaml", &manifests);

    let run = check_in_all_formats(&project, &["-vv"]).exits(1);

    run.says("*** fails at shop-db").never_says("walnut");
    for format in FORMATS {
        assert!(!report(&project, format).contains("walnut"), "{format}");
    }
}
