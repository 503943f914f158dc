//! JSON, YAML, base 64 and 32, and digests.

use data_encoding::{BASE32, BASE64, Encoding, HEXLOWER};
use serde_json::Value;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::{Arguments, Function, Outcome, function, ok, refused};
use crate::{
    deployer::go_template::go_values::{decoded, encoded},
    model::with_go_escapes,
    yaml,
};

pub const FUNCTIONS: &[Function] = &[
    function("toRawJson mustToRawJson", "a", |given| {
        ok(encoded(given.value(0)).to_string())
    }),
    function("toJson mustToJson", "a", to_json),
    function("toPrettyJson mustToPrettyJson", "a", to_pretty_json),
    function("fromJson", "s", |given| {
        from_json(given).or(ok(Value::Null))
    }),
    function("mustFromJson", "s", from_json),
    function("toYaml", "a", |given| {
        ok(yaml::write(&encoded(given.value(0))).trim_end())
    }),
    function("fromYaml", "s", from_yaml_map),
    function("fromYamlArray", "s", from_yaml_list),
    function("b64enc", "s", |given| {
        ok(BASE64.encode(given.text(0).as_bytes()))
    }),
    function("b32enc", "s", |given| {
        ok(BASE32.encode(given.text(0).as_bytes()))
    }),
    function("b64dec", "s", |given| decode(given, &BASE64, "base64")),
    function("b32dec", "s", |given| decode(given, &BASE32, "base32")),
    function("sha1sum", "s", digest::<Sha1>),
    function("sha256sum", "s", digest::<Sha256>),
    function("sha512sum", "s", digest::<Sha512>),
    function("adler32sum", "s", adler),
];

fn to_json(given: &Arguments) -> Outcome {
    ok(with_go_escapes(&encoded(given.value(0)).to_string()))
}

fn to_pretty_json(given: &Arguments) -> Outcome {
    ok(with_go_escapes(&format!("{:#}", encoded(given.value(0)))))
}

fn from_json(given: &Arguments) -> Outcome {
    match serde_json::from_str(given.text(0)) {
        Ok(value) => ok(decoded(&value)),
        Err(error) => refused(error.to_string()),
    }
}

fn from_yaml_map(given: &Arguments) -> Outcome {
    match yaml::read_value(given.text(0)) {
        Ok(Value::Null) => ok(serde_json::Map::new()),
        Ok(map @ Value::Object(_)) => ok(decoded(&map)),
        _ => refused("the text is no YAML map"),
    }
}

fn from_yaml_list(given: &Arguments) -> Outcome {
    match yaml::read_value(given.text(0)) {
        Ok(Value::Null) => ok(Vec::<Value>::new()),
        Ok(list @ Value::Array(_)) => ok(decoded(&list)),
        _ => refused("the text is no YAML list"),
    }
}

/// Sprig gives its error as the result.
fn decode(given: &Arguments, encoding: &Encoding, name: &str) -> Outcome {
    match encoding.decode(given.text(0).as_bytes()) {
        Ok(bytes) => ok(String::from_utf8_lossy(&bytes)),
        Err(error) => ok(format!(
            "illegal {name} data at input byte {}",
            error.position
        )),
    }
}

fn digest<Hash: Digest>(given: &Arguments) -> Outcome {
    ok(HEXLOWER.encode(&Hash::digest(given.text(0))))
}

fn adler(given: &Arguments) -> Outcome {
    ok(adler2::adler32_slice(given.text(0).as_bytes()).to_string())
}
