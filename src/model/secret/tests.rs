use rstest::rstest;
use serde_json::json;

use super::*;

fn knowing(data: &Value) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.learn(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "login"},
        "stringData": data,
    }));
    secrets
}

fn elsewhere(secrets: &Secrets, text: &str) -> String {
    secrets.mask(text, &Shown::new())
}

fn about(name: &str, secrets: &Secrets, text: &str) -> String {
    let key = ObjectKey::new("", "Secret", Some("production"), name);
    secrets.mask_about(&key, text, &Shown::new())
}

#[test]
fn overlapping_values_leave_no_remnant_and_short_ones_garble_nothing() {
    let secrets = knowing(&json!({"a": "abc1efg", "b": "efg2ijk", "c": "at"}));

    let masked = about("login", &secrets, "abc1efg2ijk at data");
    assert_eq!(masked, "*** *** data");
}

#[rstest]
#[case::base64("abcdefg", "YWJjZGVmZw==")]
#[case::in_a_url("a b/c+1", "a%20b%2Fc%2B1")]
#[case::password_of_a_url("postgres://web:hunter2@db/shop", "hunter2")]
#[case::decoded_password_of_a_url("amqp://web:p%40ss%21x@mq", "p@ss!x")]
#[case::connection_string("Server=db;Password=hunter2;Pooling=true", "hunter2")]
#[case::registry_login(r#"{"auths":{"r":{"auth":"d2ViOmh1bnRlcjI="}}}"#, "hunter2")]
#[case::line_of_a_file("user web\nZq7walnut2Xk/+\n", "Zq7walnut2Xk/+")]
#[case::unnamed_part("Bearer Zq7walnut2Xk", "Zq7walnut2Xk")]
fn a_value_is_masked_in_any_form_or_part(#[case] value: &str, #[case] quoted: &str) {
    let secrets = knowing(&json!({"a": value}));

    assert_eq!(elsewhere(&secrets, &format!("got {quoted}.")), "got ***.");
}

#[rstest]
fn a_common_word_is_masked_only_where_its_secret_is_the_subject(
    #[values("password", "default", "postgres", "Staging", "true")] word: &str,
) {
    let secrets = knowing(&json!({"a": word}));
    let text = format!("`{word}` is refused by {word}-policy");

    assert_eq!(elsewhere(&secrets, &text), text);
    assert_eq!(about("other", &secrets, &text), text);
    assert_eq!(
        about("login", &secrets, &text),
        format!("`***` is refused by {word}-policy")
    );
}

#[test]
fn a_word_that_is_also_the_secrets_key_or_namespace_is_not_pointed_out() {
    let secrets = knowing(&json!({"password": "password", "stage": "production"}));
    let text = "no password is allowed in production";

    assert_eq!(about("login", &secrets, text), text);
}

#[test]
fn the_words_of_a_file_or_a_url_garble_nothing() {
    let file = "apiVersion: v1\nmetadata:\n  must have labels\n";
    let secrets = knowing(&json!({"a": file, "b": "postgres://web:x1@database/orders"}));

    let unrelated = "apiVersion: v1 has no metadata: postgres, database or orders";
    assert_eq!(elsewhere(&secrets, unrelated), unrelated);
    assert_eq!(about("login", &secrets, "it must be"), "it must be");
}

#[rstest]
#[case::no_space("password:hunter2", Value::Null, "***")]
#[case::after_a_comma("Zq7walnut2Xk", Value::Null, "***")]
#[case::line_of_base64("Zq7walnut2Xk", json!("="), "***")]
#[case::valid_and_with_a_value("auth0M2MSecret", json!(5), "auth0M2MSecret")]
#[case::left_empty("DB_PASSWORD", json!(""), "DB_PASSWORD")]
#[case::odd_but_with_a_value("a1b2c3d4.pem", json!("x"), "a1b2c3d4.pem")]
fn a_key_is_masked_if_it_may_be_a_value(
    #[case] key: &str,
    #[case] value: Value,
    #[case] shown: &str,
) {
    assert_eq!(elsewhere(&knowing(&json!({key: value})), key), shown);
}

#[rstest]
#[case("v1", "Secert", "***")]
#[case("core/v1", "Secret", "***")]
#[case("v1", "ConfigMap", "hunter2")]
#[case("bitnami.com/v1alpha1", "SealedSecret", "hunter2")]
fn a_secret_with_a_misspelt_type_is_still_one(
    #[case] api_version: &str,
    #[case] kind: &str,
    #[case] shown: &str,
) {
    let mut secrets = Secrets::default();
    secrets.learn(&json!({"apiVersion": api_version, "kind": kind, "data": {"a": "hunter2"}}));

    assert_eq!(elsewhere(&secrets, "hunter2"), shown);
}

#[test]
fn bytes_as_go_prints_them_are_masked() {
    let masked = about("login", &Secrets::default(), "got [104 117 110 116]");
    assert_eq!(masked, "got ***");
}

#[test]
fn a_key_in_the_place_of_a_value_is_masked() {
    let secrets = knowing(&json!({"password": {"Zq7walnut2Xk": "x"}}));

    assert_eq!(elsewhere(&secrets, "Zq7walnut2Xk"), "***");
}

#[rstest]
#[case("healthcheck: /healthz\nport: 80\n", "healthcheck")]
#[case("route: HTTPRoute\nport: 80\n", "HTTPRoute")]
#[case("max_body: 1048576\nport: 80\n", "1048576")]
#[case("https://web/healthcheck", "healthcheck")]
#[case("ClusterIP", "ClusterIP")]
#[case("SWZOb3RQcmVzZW50", "IfNotPresent")]
#[case("kube-system", "kube-system")]
fn a_setting_is_masked_only_where_its_secret_is_the_subject(
    #[case] value: &str,
    #[case] setting: &str,
) {
    let secrets = knowing(&json!({"a": value}));

    assert_eq!(elsewhere(&secrets, setting), setting);
    assert_eq!(about("login", &secrets, setting), "***");
}

#[rstest]
#[case("password", "OpenSesame", "OpenSesame")]
#[case("a", "pwd: 1048576\nport: 80\n", "1048576")]
#[case("a", "9081726", "9081726")]
#[case("a", "correct-walnut-battery", "correct-walnut-battery")]
#[case("a", "ClusterIP", "Q2x1c3RlcklQ")]
fn a_password_that_resembles_a_setting_is_masked_everywhere(
    #[case] key: &str,
    #[case] value: &str,
    #[case] quoted: &str,
) {
    assert_eq!(elsewhere(&knowing(&json!({key: value})), quoted), "***");
}
