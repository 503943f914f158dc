//! Tests of `deployer::declare::typed`.

use rstest::rstest;
use serde_json::json;

use super::*;

#[derive(Debug, Deserialize)]
struct SampleSpec {
    url: String,
    #[serde(default)]
    version: Unquoted,
    path: Option<String>,
    #[serde(default)]
    owners: Vec<Metadata>,
    #[serde(default)]
    values: Value,
}

#[test]
fn null_and_empty_are_absent_and_unknown_keys_are_ignored() {
    let given = json!({"url": "a", "version": 1.5, "path": "", "owners": null, "more": 1});

    let sample: SampleSpec = read(&given).unwrap();

    assert_eq!(sample.url, "a");
    assert_eq!(&*sample.version, "1.5");
    assert_eq!(sample.path, None);
    assert!(sample.owners.is_empty());
}

#[test]
fn raw_values_keep_the_nulls_by_which_helm_deletes_a_default() {
    let sample: SampleSpec = read(&json!({"url": "a", "values": {"b": null}})).unwrap();

    assert_eq!(sample.values, json!({"b": null}));
}

#[rstest]
#[case(json!({}), "`url` is missing")]
#[case(json!({"url": null}), "`url` is missing")]
#[case(json!({"url": 1}), "`url` is a number, and must be a string")]
#[case(json!({"url": "a", "version": []}), "`version` is a list, and must be a string")]
#[case(json!({"url": "a", "owners": {}}), "`owners` is a map, and must be a list")]
#[case(json!({"url": "a", "owners": ["sesame"]}), "`owners[0]` is a string, and must be a map")]
fn a_mismatch_names_its_field_and_never_its_value(#[case] given: Value, #[case] message: &str) {
    let finding = read::<SampleSpec>(&given).unwrap_err().finding();

    assert_eq!(finding.message, message);
    assert!(finding.field.is_some() && finding.hint.is_some());
}
