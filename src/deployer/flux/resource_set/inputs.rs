//! Combines the inputs of a ResourceSet with those of its providers.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::GROUP;
use crate::{model::ObjectKey, repo::Obstacle};

/// The operator's own limit.
const MAX_PERMUTATIONS: usize = 10_000;

/// A ResourceSet's `inputStrategy`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InputStrategy {
    /// `Flatten` or `Permute`.
    name: String,
    include_empty_providers: bool,
}

/// The inputs of the set itself, or those of one provider.
#[derive(Serialize)]
pub struct InputList {
    owner: String,
    inputs: Vec<Value>,
}

impl InputList {
    /// Each input learns where it comes from.
    pub fn of(owner: &ObjectKey, mut inputs: Vec<Map<String, Value>>) -> Self {
        let provider = json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": owner.kind,
            "name": owner.name,
            "namespace": owner.namespace,
        });
        for input in &mut inputs {
            input.insert("provider".into(), provider.clone());
        }
        Self {
            owner: owner.name.clone(),
            inputs: inputs.into_iter().map(Value::from).collect(),
        }
    }

    /// Its owner's name, as a template can spell it.
    fn key(&self) -> String {
        let words = self.owner.split(['-', '.']).filter(|word| !word.is_empty());
        Vec::from_iter(words).join("_")
    }
}

impl InputStrategy {
    /// One by one, since all permutations at once may be too large.
    pub fn combine<'a>(
        &self,
        lists: &'a [InputList],
    ) -> Result<Box<dyn Iterator<Item = Value> + 'a>, Obstacle> {
        if self.name != "Permute" {
            return Ok(Box::new(lists.iter().flat_map(|list| list.inputs.clone())));
        }

        let mut factors = Vec::from_iter(lists);
        factors.retain(|list| self.include_empty_providers || !list.inputs.is_empty());
        let sizes = factors.iter().map(|list| list.inputs.len());
        let count = sizes.reduce(usize::saturating_mul).unwrap_or_default();
        if count > MAX_PERMUTATIONS {
            let why = format!("its inputs have more than {MAX_PERMUTATIONS} permutations");
            return Err(Obstacle::Broken(why));
        }
        let numbers = 0..count;
        Ok(Box::new(
            numbers.map(move |number| permutation(&factors, number)),
        ))
    }
}

/// The last list turns fastest.
fn permutation(lists: &[&InputList], mut number: usize) -> Value {
    let mut combined = json!({});
    let mut choices = Vec::new();
    for list in lists.iter().rev() {
        let index = number % list.inputs.len();
        number /= list.inputs.len();
        combined[list.key()] = list.inputs[index].clone();
        choices.push(format!("{}={index}", list.key()));
    }
    choices.reverse();
    combined["id"] = id_of(&choices.join("/")).into();
    combined
}

/// How the operator makes an input's `id`.
pub fn id_of(text: &str) -> String {
    adler2::adler32_slice(text.as_bytes()).to_string()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::model::Object;

    fn list(owner: &str, count: usize) -> InputList {
        let input = |number| Map::from_iter([("n".into(), json!(number))]);
        let key = ObjectKey::new(GROUP, "ResourceSet", Some("shop"), owner);
        InputList::of(&key, (0..count).map(input).collect())
    }

    fn combined(strategy: Value, lists: &[InputList]) -> Result<Vec<Value>, Obstacle> {
        let strategy = InputStrategy::deserialize(strategy).unwrap();
        Ok(strategy.combine(lists)?.collect())
    }

    #[test]
    fn by_default_the_lists_follow_each_other() {
        let inputs = combined(json!({}), &[list("set", 2), list("more", 1)]).unwrap();

        let owners = inputs.iter().map(|input| input.text("provider.name"));
        assert_eq!(Vec::from_iter(owners), ["set", "set", "more"]);
    }

    #[test]
    fn a_permutation_has_one_input_of_each_list_under_its_name() {
        let lists = [list("my-set", 2), list("zones.v1", 3)];

        let inputs = combined(json!({"name": "Permute"}), &lists).unwrap();

        assert_eq!(inputs.len(), 6);
        assert_eq!(
            [inputs[5].at("my_set.n"), inputs[5].at("zones_v1.n")],
            [1, 2]
        );
        assert_eq!(inputs[1]["id"], id_of("my_set=0/zones_v1=1"));
    }

    #[rstest]
    #[case(json!({"name": "Permute"}), 2)]
    #[case(json!({"name": "Permute", "includeEmptyProviders": true}), 0)]
    fn an_empty_list_counts_only_on_request(#[case] strategy: Value, #[case] count: usize) {
        let inputs = combined(strategy, &[list("set", 0), list("more", 2)]).unwrap();

        assert_eq!(inputs.len(), count);
    }

    #[test]
    fn the_operator_refuses_too_many_permutations() {
        let result = combined(
            json!({"name": "Permute"}),
            &[list("a", 101), list("b", 100)],
        );

        assert!(matches!(result, Err(Obstacle::Broken(_))));
    }
}
