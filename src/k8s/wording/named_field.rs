//! The field that a policy or a webhook objects to. They answer in free text, so this only ever
//! decides where a finding stands.

use serde_json::Value;

use crate::model::{FieldPath, Segment, plain};

/// These keys are also plain words, or stand in every message.
const VAGUE_KEYS: [&str; 12] = [
    "containers",
    "data",
    "kind",
    "metadata",
    "name",
    "namespace",
    "resource",
    "rules",
    "spec",
    "template",
    "type",
    "value",
];
const SHORTEST_WORD: usize = 4;

/// `words` are those of a denial, or the expression of a policy.
pub fn field_named_in(words: &str, object: &Value) -> Option<FieldPath> {
    // What precedes this names the policy or the webhook.
    let words = pattern!(r"(?s)^.*?denied (?:the )?request: ").replace(words, "");

    let scalars = FieldPath::default().scalars_in(object);
    let by_path = deepest_path(&words, object);
    let scope = by_path.clone().unwrap_or_default();
    let mut inside: Vec<_> = scalars
        .into_iter()
        .filter(|(path, _)| path.starts_with(&scope))
        .collect();
    inside.retain(|(path, _)| !is_of_the_identity(path));

    by_value(&words, &inside)
        .or_else(|| by_key(&words, &inside, scope.0.len()))
        .or(by_path)
}

/// `object.spec.replicas` and `spec.containers[0].image`, or `/spec/containers/0/` as in Kyverno.
fn deepest_path(words: &str, object: &Value) -> Option<FieldPath> {
    let dotted = pattern!(r"\b(?:spec|metadata|data|stringData)(?:\.\??[\w-]+|\[[^\]\s]+\])+");
    let pointer = pattern!(r"/(?:spec|metadata|data)(?:/[\w.~-]+)*");

    let mut paths = Vec::new();
    for found in dotted.find_iter(words) {
        paths.push(FieldPath::resolve(
            &found.as_str().replace(['?', '\'', '"'], ""),
            object,
        ));
    }
    for found in pointer.find_iter(words) {
        let segments = found
            .as_str()
            .split('/')
            .skip(1)
            .map(|part| match part.parse() {
                Ok(index) => Segment::Index(index),
                Err(_) => Segment::Key(part.replace("~1", "/")),
            });
        paths.push(FieldPath(segments.collect()));
    }

    let existing = paths
        .into_iter()
        .map(|path| as_far_as_it_exists(path, object));
    // Of equals, `max_by_key` takes the last.
    let deepest = existing
        .rev()
        .max_by_key(|path| (!is_of_the_identity(path), path.0.len()))?;
    (!deepest.0.is_empty()).then_some(deepest)
}

fn as_far_as_it_exists(mut path: FieldPath, object: &Value) -> FieldPath {
    while path.get(object).is_none() {
        path = path.parent();
    }
    path
}

fn is_of_the_identity(path: &FieldPath) -> bool {
    let fields = ["apiVersion", "kind", "metadata.name", "metadata.namespace"];
    fields.iter().any(|field| *path == FieldPath::of(field))
}

/// A value that is more than a word, such as an image or a host.
fn by_value(words: &str, scalars: &[(FieldPath, &Value)]) -> Option<FieldPath> {
    let mut quoted = scalars.iter().filter(|(_, value)| {
        let text = plain(value);
        text.len() >= SHORTEST_WORD && text.contains([':', '/', '.']) && words.contains(&text)
    });
    quoted.next().map(|(path, _)| path.clone())
}

/// The deepest key among the words, below the first `depth` segments.
fn by_key(words: &str, scalars: &[(FieldPath, &Value)], depth: usize) -> Option<FieldPath> {
    let words: Vec<_> = words
        .split(|character: char| !character.is_alphanumeric())
        .collect();
    let is_named = |segment: &Segment| match segment {
        Segment::Key(key) => {
            key.len() >= SHORTEST_WORD
                && !VAGUE_KEYS.contains(&key.as_str())
                && words.iter().any(|word| word.eq_ignore_ascii_case(key))
        }
        Segment::Index(_) => false,
    };

    let named = scalars.iter().filter_map(|(path, _)| {
        let last = path
            .0
            .iter()
            .rposition(is_named)
            .filter(|last| *last >= depth)?;
        let count = path.0.iter().filter(|segment| is_named(segment)).count();
        Some((count, FieldPath(path.0[..=last].to_vec())))
    });
    named
        .rev()
        .max_by_key(|(count, _)| *count)
        .map(|(_, path)| path)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::expression("failed expression: object.spec.replicas <= 3", ".spec.replicas")]
    #[case::a_call(
        "object.spec.containers.all(c, c.image.startsWith('a'))",
        ".spec.containers[0].image"
    )]
    #[case::an_absent_key("has(object.metadata.labels.team)", ".metadata.labels")]
    #[case::kyverno(
        "rule tag failed at path /spec/containers/1/image/",
        ".spec.containers[1].image"
    )]
    #[case::a_value(
        "container <b> has the forbidden image <hub/b:latest>",
        ".spec.containers[1].image"
    )]
    #[case::a_word("run at least two replicas", ".spec.replicas")]
    #[case::a_word_in_its_name("policy 'two-replicas' denied request: no", "")]
    #[case::nothing("this name is not allowed for containers", "")]
    fn a_denial_stands_at_what_it_names(#[case] words: &str, #[case] expected: &str) {
        let object = json!({
            "metadata": {"name": "web", "labels": {"app": "web"}},
            "spec": {"replicas": 7, "containers": [{"name": "a", "image": "a"}, {"image": "hub/b:latest"}]},
        });

        let field = field_named_in(words, &object);

        assert_eq!(field.unwrap_or_default().to_string(), expected);
    }
}
