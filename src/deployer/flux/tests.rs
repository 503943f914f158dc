use std::path::Path;

use serde_json::json;

use super::{
    objects::copy_target,
    substitute::{Variables, substitute},
};
use crate::repo::url::{check_allowed, normalize};

#[test]
fn every_spelling_of_a_repository_is_the_same() {
    for url in [
        "git@Git.Example:team/shop.git",
        "https://user:token@git.example/team/shop/",
        "ssh://git@git.example:2222/team/shop.git",
    ] {
        assert_eq!(normalize(url), "git.example/team/shop");
    }
}

#[test]
fn an_allowed_host_cannot_be_imitated() {
    let allowed = ["charts.example".to_owned()];
    assert_eq!(
        check_allowed("oci://charts.example:5000/a", &allowed),
        Ok(())
    );
    for url in [
        "https://charts.example.evil.test",
        "https://charts.example@evil.test/",
        "https://evil.test#@charts.example/",
        "file:///etc",
    ] {
        assert!(check_allowed(url, &allowed).is_err(), "{url}");
    }
}

#[test]
fn substitution_nests_defaults_and_names_what_is_undefined() {
    let variables = Variables {
        values: [("a".into(), "x".into())].into(),
        has_secret: false,
    };
    let result = substitute("${b:=${a}-y} $a $${a} ${c}", &variables).unwrap();
    assert_eq!(
        (result.text.as_str(), result.undefined),
        ("x-y $a ${a} ", vec!["c".into()])
    );
    assert_eq!(substitute("${a", &variables), Err("${a".into()));
}

#[test]
fn copy_rules_work_like_cp_and_stay_in_the_artifact() {
    for (from, to, target) in [
        ("@r/apps/**", "@artifact/", Some("base/a.yaml")),
        ("@r/apps/base", "@artifact/x/", Some("x/base/a.yaml")),
        ("@r/apps/base/a.yaml", "@artifact/b.yaml", Some("b.yaml")),
        ("@r/apps/*.yaml", "@artifact/", None),
        ("@r/apps/**", "@artifact/../", None),
    ] {
        assert_eq!(
            copy_target(
                &json!({"from": from, "to": to}),
                Path::new("apps/base/a.yaml")
            ),
            target.map(Into::into),
            "{from} {to}"
        );
    }
}
