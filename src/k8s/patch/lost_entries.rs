//! The entries of a manifest that a client-side apply loses. Its patch tells the entries of a list
//! apart by one key, and goes wrong without a word where two have the same.

use serde_json::Value;

use crate::model::{FieldPath, Object};

/// The merge keys of the built-in lists in which the server allows a key twice. The first that an
/// entry has is its own.
const MERGE_KEYS: [&str; 6] = [
    "port",
    "containerPort",
    "mountPath",
    "ip",
    "topologyKey",
    "name",
];

/// One object in three versions, or the same part of each.
#[derive(Clone, Copy)]
pub struct Versions<'a> {
    pub written: &'a Value,
    pub live: &'a Value,
    pub stored: &'a Value,
}

/// The entries that are written, have a key that is or was repeated, and are not stored.
pub fn lost_entries(versions: Versions<'_>) -> Vec<FieldPath> {
    let mut lost = Vec::new();
    find_below(versions, &FieldPath::default(), &mut lost);
    lost
}

fn find_below(versions: Versions<'_>, path: &FieldPath, lost: &mut Vec<FieldPath>) {
    let Versions {
        written,
        live,
        stored,
    } = versions;
    for (key, written) in written
        .entries("")
        .filter(|(_, value)| value.is_object() || value.is_array())
    {
        let below = Versions {
            written,
            live: &live[key],
            stored: &stored[key],
        };
        find_below(below, &path.key(key), lost);
    }

    for (index, entry) in written.list("").iter().enumerate() {
        let Some(key) = MERGE_KEYS.iter().find(|key| !entry[key].is_null()) else {
            continue;
        };
        let [in_written, in_live, in_stored] =
            [written, live, stored].map(|list| namesakes(list, key, entry));

        if in_written.len() > 1 || in_live.len() > 1 {
            if !is_overridden(entry, &in_written)
                && !in_stored.iter().any(|stored| is_part_of(entry, stored))
            {
                lost.push(path.index(index));
            }
        } else if let ([live], [stored]) = (&in_live[..], &in_stored[..]) {
            find_below(
                Versions {
                    written: entry,
                    live,
                    stored,
                },
                &path.index(index),
                lost,
            );
        }
    }
}

fn namesakes<'a>(list: &'a Value, key: &str, entry: &Value) -> Vec<&'a Value> {
    list.list("")
        .iter()
        .filter(|other| other[key] == entry[key])
        .collect()
}

/// Of variables with one name only the last counts, so the others are no loss.
fn is_overridden(entry: &Value, namesakes: &[&Value]) -> bool {
    let is_variable = entry.get("value").or(entry.get("valueFrom")).is_some();
    is_variable && namesakes.last().is_some_and(|last| *last != entry)
}

/// The server adds defaults, and leaves out what is empty.
fn is_part_of(written: &Value, stored: &Value) -> bool {
    match written {
        Value::Object(entries) => entries
            .iter()
            .all(|(key, value)| is_part_of(value, &stored[key])),
        Value::Null => true,
        _ if stored.is_null() => *written == false || *written == 0 || *written == "",
        _ => written == stored,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn ports(protocols: &[&str]) -> Value {
        let ports: Vec<_> = protocols
            .iter()
            .map(|protocol| json!({"port": 53, "protocol": protocol}))
            .collect();
        json!({"ports": ports})
    }

    fn variables(names: &[&str]) -> Value {
        let env: Vec<_> = names
            .iter()
            .map(|name| json!({"name": name, "value": ""}))
            .collect();
        json!({"containers": [{"name": "a", "env": env}]})
    }

    #[rstest]
    #[case::a_second_protocol(ports(&["TCP", "UDP"]), ports(&["TCP"]), ports(&["TCP"]), &[".ports[1]"])]
    #[case::both_are_stored(ports(&["TCP", "UDP"]), ports(&["TCP", "UDP"]), ports(&["TCP", "UDP"]), &[])]
    #[case::both_of_two_variables(variables(&["A", "B"]), variables(&["A", "B", "A"]), variables(&["B"]), &[".containers[0].env[0]"])]
    #[case::taken_by_a_webhook(variables(&["A", "B"]), variables(&["B"]), variables(&["B"]), &[])]
    fn only_an_entry_with_a_repeated_key_counts_as_lost(
        #[case] written: Value,
        #[case] live: Value,
        #[case] stored: Value,
        #[case] expected: &[&str],
    ) {
        let lost = lost_entries(Versions {
            written: &written,
            live: &live,
            stored: &stored,
        });

        assert_eq!(
            lost.iter().map(ToString::to_string).collect::<Vec<_>>(),
            expected
        );
    }
}
