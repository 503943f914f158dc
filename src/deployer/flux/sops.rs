//! What becomes of an object with a `sops` field. kubevet never decrypts.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::PREFIX;
use crate::{
    deployer::Write,
    model::{FieldPath, Finding, Object, Rule},
};

/// Whether a Kustomization decrypts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Decrypting {
    /// So it is assumed where the Kustomization is not known.
    #[default]
    On,
    Off,
}

/// What kustomize-controller does with an object.
#[derive(Debug, PartialEq, Eq)]
enum Treatment {
    SentAsWritten,
    Decrypted,
    Refused,
}

/// Of what is decrypted, only a Secret can be checked, and only by its shape.
pub fn account_for(mut write: Write, decrypting: Decrypting) -> Write {
    let field = FieldPath::of("sops");
    match treatment_of(&write.object, decrypting) {
        Treatment::SentAsWritten => write,
        Treatment::Refused => write.stopped_by(refusal(decrypting).field(field)),
        Treatment::Decrypted if write.object.is("", "Secret") => {
            replace_ciphertext(&mut write.object);
            let message = "encrypted with SOPS, so it was checked by its shape";
            let note = Finding::note(Rule::EncryptedSecret, message);
            write.findings.push(note.field(field));
            write
        }
        Treatment::Decrypted => {
            let message = "this is encrypted with SOPS, and kubevet never decrypts";
            let finding = Finding::unchecked(Rule::EncryptedSecret, message)
                .hint("keep encrypted values in Secrets, or waive this finding");
            write.stopped_by(finding.field(field))
        }
    }
}

/// Another kind than Secret may be meant for an operator that decrypts it in the cluster.
fn treatment_of(object: &Value, decrypting: Decrypting) -> Treatment {
    let switch = object.annotation(&format!("{PREFIX}decrypt"));
    if switch.is_some_and(|value| value.eq_ignore_ascii_case("disabled")) {
        Treatment::SentAsWritten
    } else if decrypting == Decrypting::On && !object.at("sops.mac").is_null() {
        Treatment::Decrypted
    } else if object.is("", "Secret") && object.get("sops").is_some() {
        Treatment::Refused
    } else {
        Treatment::SentAsWritten
    }
}

fn refusal(decrypting: Decrypting) -> Finding {
    let (message, hint) = match decrypting {
        Decrypting::On => (
            "this has a `sops` field without a `mac`, which Flux neither decrypts nor applies",
            "encrypt the file again, or remove the field",
        ),
        Decrypting::Off => (
            "this is encrypted with SOPS, but its Kustomization does not decrypt",
            "set `spec.decryption` on the Kustomization",
        ),
    };
    Finding::error(Rule::EncryptedSecret, message).hint(hint)
}

/// Each value becomes `{}`, which is also valid where a Secret's type demands JSON.
fn replace_ciphertext(secret: &mut Value) {
    secret.unset(&["sops"]);
    if let Some(Value::Object(data)) = secret.get_mut("data") {
        for value in data.values_mut() {
            *value = BASE64_STANDARD.encode("{}").into();
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn encrypted(kind: &str) -> Value {
        json!({"apiVersion": "v1", "kind": kind, "sops": {"mac": "ENC[a]"}})
    }

    fn without_mac(mut object: Value) -> Value {
        object.unset(&["sops", "mac"]);
        object
    }

    fn opted_out(mut object: Value) -> Value {
        object.set_annotation("kustomize.toolkit.fluxcd.io/decrypt", "Disabled");
        object
    }

    #[rstest]
    #[case(encrypted("Secret"), Decrypting::On, Treatment::Decrypted)]
    #[case(encrypted("Secret"), Decrypting::Off, Treatment::Refused)]
    #[case(without_mac(encrypted("Secret")), Decrypting::On, Treatment::Refused)]
    #[case(
        opted_out(encrypted("Secret")),
        Decrypting::Off,
        Treatment::SentAsWritten
    )]
    #[case(encrypted("SopsSecret"), Decrypting::On, Treatment::Decrypted)]
    #[case(encrypted("SopsSecret"), Decrypting::Off, Treatment::SentAsWritten)]
    #[case(
        without_mac(encrypted("Widget")),
        Decrypting::On,
        Treatment::SentAsWritten
    )]
    #[case(
        opted_out(encrypted("SopsSecret")),
        Decrypting::On,
        Treatment::SentAsWritten
    )]
    fn only_a_secret_is_refused_for_being_encrypted(
        #[case] object: Value,
        #[case] decrypting: Decrypting,
        #[case] expected: Treatment,
    ) {
        assert_eq!(treatment_of(&object, decrypting), expected);
    }
}
