//! Follows a ResourceSet's `inputsFrom`. Only a static provider's inputs are known beforehand.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    GROUP,
    inputs::{InputList, id_of},
};
use crate::{
    deployer::{
        declare::{Consulted, DeclareContext, ObjectKind, Referent},
        flux::{common::namespace_of, sources::unreadable},
    },
    k8s::selector::selects,
    model::{Manifest, Object, ObjectKey},
    repo::Obstacle,
};

pub const INPUT_PROVIDER: ObjectKind = ObjectKind::new(GROUP, "ResourceSetInputProvider");

/// Picks providers in the set's namespace, by their name or else by their labels.
#[derive(Deserialize)]
pub struct ProviderReference {
    name: Option<String>,
    selector: Option<Value>,
}

#[derive(Deserialize)]
struct InputProvider {
    spec: InputProviderSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InputProviderSpec {
    r#type: String,
    #[serde(default)]
    default_values: Map<String, Value>,
}

/// One list for each provider, in the order of their names.
pub async fn inputs(
    references: &[ProviderReference],
    set: &Manifest,
    context: &DeclareContext<'_>,
    consulted: &mut Consulted,
) -> Result<Vec<InputList>, Obstacle> {
    let namespace = namespace_of(set);
    let key_of = |name| ObjectKey::new(GROUP, INPUT_PROVIDER.kind, Some(namespace), name);

    let mut keys = BTreeSet::new();
    for reference in references {
        match (&reference.name, &reference.selector) {
            (Some(name), _) => keys.extend([key_of(name)]),
            (None, Some(selector)) => {
                for name in selected_names(selector, namespace, context)? {
                    consulted.optional.insert(key_of(name));
                    keys.insert(key_of(name));
                }
            }
            (None, None) => {
                let why = "an entry of `inputsFrom` has neither a `name` nor a `selector`";
                return Err(Obstacle::Broken(why.into()));
            }
        }
    }

    let mut lists = Vec::new();
    for key in keys {
        let input = static_input(&key, context, consulted).await?;
        lists.push(InputList::of(&key, vec![input]));
    }
    Ok(lists)
}

fn selected_names<'a>(
    selector: &Value,
    namespace: &str,
    context: &DeclareContext<'a>,
) -> Result<Vec<&'a str>, Obstacle> {
    let mut providers = context.all_in_repository(INPUT_PROVIDER, namespace);
    providers.retain(|provider| selects(selector, provider));
    if providers.is_empty() {
        let why = "a selector of its `inputsFrom` picks no provider of the repository";
        return Err(Obstacle::Unsupported(why.into()));
    }
    Ok(providers.into_iter().map(Object::name).collect())
}

async fn static_input(
    key: &ObjectKey,
    context: &DeclareContext<'_>,
    consulted: &mut Consulted,
) -> Result<Map<String, Value>, Obstacle> {
    let name = &key.name;
    let consequence = "what it gives inputs to was not rendered";
    let InputProviderSpec {
        r#type,
        mut default_values,
    } = match context.find(key, consequence, consulted).await {
        Referent::Found(InputProvider { spec }) => spec,
        Referent::Unknown => return Err(unreadable(key)),
        Referent::Absent => {
            let why =
                format!("its provider `{name}` is neither in the repository nor in the cluster");
            return Err(Obstacle::Unsupported(why));
        }
    };
    if r#type != "Static" {
        let why = format!("its provider `{name}` asks a service for its inputs ({type})");
        return Err(Obstacle::Unsupported(why));
    }

    // The id comes from the UID. For a provider that has none yet, any number of that form will do.
    let live = context.live_if_allowed(key, consequence, consulted).await;
    let uid = live.as_ref().map(|live| live.text("metadata.uid"));
    default_values.insert("id".into(), id_of(uid.unwrap_or(name)).into());
    Ok(default_values)
}
