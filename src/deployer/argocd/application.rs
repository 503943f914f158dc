//! An Argo CD Application: its unit, and the options of its sources.

use globset::Glob;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::deployer::Unit;
use crate::deployer::argocd::Application;
use crate::deployer::argocd::ArgoCd;
use crate::deployer::argocd::IgnoredFields;
use crate::deployer::argocd::Tracking;
use crate::model::plain;
use crate::model::{ClusterRef, ObjectKey, UnitId};
use crate::repo::Obstacle;
use crate::{
    model::{FieldPath, Manifest, Object, Origin},
    source::kustomize::kustomization,
};

/// `settings` is the ConfigMap argocd-cm, or null.
pub fn unit(
    app: &Value,
    origin: Option<&Origin>,
    settings: &Value,
    project: Option<Value>,
) -> Unit {
    let (policy, destination) = (app.at("spec.syncPolicy"), app.at("spec.destination"));
    let setting = |key: &str| {
        settings["data"][key]
            .as_str()
            .filter(|value| !value.is_empty())
    };
    let method = setting("application.resourceTrackingMethod").unwrap_or("annotation");
    let elsewhere = app
        .namespace()
        .zip(settings.namespace())
        .filter(|(own, argocds)| own != argocds);
    let application = Application {
        instance: elsewhere.map_or_else(
            || app.name().into(),
            |(namespace, _)| format!("{namespace}_{}", app.name()),
        ),
        tracking: Tracking {
            annotation: method != "label",
            label: method.contains("label").then(|| {
                setting("application.instanceLabelKey")
                    .unwrap_or("app.kubernetes.io/instance")
                    .into()
            }),
            installation_id: setting("installationID").map(Into::into),
        },
        ignored: app
            .list("spec.ignoreDifferences")
            .iter()
            .filter_map(|rule| IgnoredFields::deserialize(rule).ok())
            .collect(),
        destination: (
            destination.text("server").into(),
            destination.text("name").into(),
        ),
        project,
        exclusions: setting("resource.exclusions")
            .and_then(|text| crate::yaml::read_value(text).ok())
            .map(|it| it.list("").to_vec())
            .unwrap_or_default(),
    };
    let options = ArgoCd {
        sync_options: policy.texts("syncOptions").map(Into::into).collect(),
        migrate_manager: app
            .annotation("argocd.argoproj.io/client-side-apply-migration-manager")
            .map(Into::into),
        application: Some(application.into()),
    };
    let (namespace, create_namespace) = (
        destination.text("namespace"),
        options.has("CreateNamespace=true"),
    );
    let origin_of_namespace = origin.map(|it| Origin {
        prefix: it.prefix.join(&FieldPath::of("spec.destination").0),
        ..it.clone()
    });
    let implied = (create_namespace && !namespace.is_empty()).then(|| {
        managed_namespace(
            namespace,
            &policy["managedNamespaceMetadata"],
            origin_of_namespace,
        )
    });
    Unit {
        id: UnitId::declared(
            ClusterRef::Default,
            ObjectKey::new("argoproj.io", "Application", app.namespace(), app.name()),
        ),
        label: app.name().into(),
        namespace: Some(namespace.into()),
        create_namespace,
        deployer: std::sync::Arc::new(options),
        prunes: policy.is_true("automated.prune"),
        cascades: app
            .texts("metadata.finalizers")
            .any(|name| name.starts_with("resources-finalizer.argocd.argoproj.io")),
        declared_at: origin.cloned(),
        manifests: implied.into_iter().collect(),
        ..Unit::default()
    }
}

/// With `managed` metadata, the Namespace is applied even if it exists.
fn managed_namespace(name: &str, managed: &Value, origin: Option<Origin>) -> Manifest {
    let mut namespace = crate::deployer::implied_namespace(name, origin);
    for (key, value) in managed.entries("") {
        namespace.object.set(&["metadata", key], value.clone());
    }
    if managed.is_object() {
        namespace
            .object
            .set_annotation("argocd.argoproj.io/sync-options", "ServerSideApply=true");
    }
    namespace
}

pub fn sources(app: &Value) -> Vec<&Value> {
    match app.list("spec.sources") {
        [] => app["spec"]
            .get("source")
            .or(app["spec"]["sourceHydrator"].get("drySource"))
            .into_iter()
            .collect(),
        sources => sources.iter().collect(),
    }
}

/// `.argocd-source.yaml` may change how a source is rendered, but not which source it is.
pub fn override_source(source: &mut Value, patch: &Value) {
    let mut patch = patch.clone();
    ["repoURL", "path", "chart", "targetRevision"]
        .iter()
        .for_each(|key| _ = patch.unset(&[key]));
    if patch.is_object() {
        json_patch::merge(source, &patch);
    }
}

/// The block that fixes the source's type, if there is one.
pub fn explicit_type(source: &Value) -> Result<Option<&'static str>, Obstacle> {
    let is_set = |value: &Value| {
        ![Value::Null, json!(false), json!(""), json!([]), json!({})].contains(value)
    };
    let given = |key: &&str| {
        source.entries(key).any(|(_, value)| is_set(value))
            || (*key == "plugin" && source[key].is_object())
    };
    match ["helm", "kustomize", "directory", "plugin"]
        .into_iter()
        .filter(given)
        .collect::<Vec<_>>()[..]
    {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        ref several => Err(Obstacle::Broken(format!(
            "a source may have only one type, and this has {}",
            several.join(" and ")
        ))),
    }
}

/// Expands `$ARGOCD_APP_NAME` and its kin. Any other variable is empty.
pub fn expand(text: &str, app: &Value, source: &Value, revision: &str) -> String {
    static VARIABLE: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"\$(?:(\$)|\{(\w+)\}|(\w+))").expect("a valid pattern")
    });
    let value = |found: &regex::Captures<'_>| {
        let name = found
            .iter()
            .skip(1)
            .flatten()
            .next()
            .map_or("", |name| name.as_str());
        let short = |length| revision.get(..length).unwrap_or(revision);
        String::from(match name.strip_prefix("ARGOCD_APP_") {
            Some("NAME") => app.name(),
            Some("NAMESPACE") => app.text("spec.destination.namespace"),
            Some("PROJECT_NAME") => app.text("spec.project"),
            Some("REVISION") => revision,
            Some("REVISION_SHORT") => short(7),
            Some("REVISION_SHORT_8") => short(8),
            Some("SOURCE_REPO_URL") => source.text("repoURL"),
            Some("SOURCE_PATH") => source.text("path"),
            Some("SOURCE_TARGET_REVISION") => source.text("targetRevision"),
            _ if name == "$" => "$",
            _ => "",
        })
    };
    VARIABLE.replace_all(text, value).into()
}

/// A `--set` argument. Commas are escaped, unless the value is a list in braces.
pub fn set_argument(name: &str, value: &str) -> String {
    match value.starts_with('{') && value.ends_with('}') {
        true => format!("{name}={value}"),
        false => format!("{name}={}", value.replace("\\,", ",").replace(',', "\\,")),
    }
}

/// Whether a directory source reads the file at `relative`.
pub fn reads_file(directory: &Value, relative: &str) -> bool {
    let matches = |key| {
        directory
            .optional_text(key)
            .map(|it| Glob::new(it).is_ok_and(|glob| glob.compile_matcher().is_match(relative)))
    };
    [".yaml", ".yml", ".json", ".jsonnet"]
        .iter()
        .any(|extension| relative.ends_with(extension))
        && (directory.is_true("recurse") || !relative.contains('/'))
        && matches("exclude") != Some(true)
        && matches("include") != Some(false)
}

/// What `kustomize edit` does to the kustomization file for a source's `kustomize` block.
pub fn edit_kustomization(
    file: &mut Value,
    options: &Value,
    expand: impl Fn(&str) -> String,
) -> Result<(), Obstacle> {
    for key in ["namePrefix", "nameSuffix", "namespace"] {
        options
            .optional_text(key)
            .into_iter()
            .for_each(|value| file.set(&[key], value));
    }
    for image in options.texts("images") {
        kustomization::set_named(file, "images", image_entry(&expand(image)));
    }
    for replicas in options.list("replicas") {
        let count: i64 = plain(&replicas["count"])
            .parse()
            .map_err(|_| Obstacle::Broken("a count of replicas is no number".into()))?;
        kustomization::set_named(
            file,
            "replicas",
            json!({"name": replicas["name"], "count": count}),
        );
    }
    for (key, force) in [
        ("commonLabels", "forceCommonLabels"),
        ("commonAnnotations", "forceCommonAnnotations"),
    ] {
        let expands = key == "commonLabels" || options.is_true("commonAnnotationsEnvsubst");
        let pairs: Value = options
            .entries(key)
            .map(|(name, value)| {
                (
                    name.clone(),
                    if expands {
                        expand(value.text("")).into()
                    } else {
                        value.clone()
                    },
                )
            })
            .collect();
        if key == "commonLabels" && options.is_true("labelWithoutSelector") {
            kustomization::append(
                file,
                "labels",
                &[
                    json!({"pairs": pairs, "includeTemplates": options.is_true("labelIncludeTemplates")}),
                ],
            );
            continue;
        }
        for (name, value) in pairs.entries("") {
            if !file[key][name].is_null() && !options.is_true(force) {
                return Err(Obstacle::Broken(format!(
                    "`{name}` is in the kustomization's {key} already; set {force}"
                )));
            }
            file.set(&[key, name], value.clone());
        }
    }
    ["patches", "components"]
        .iter()
        .for_each(|key| kustomization::append(file, key, options.list(key)));
    Ok(())
}

/// From `old=new:tag`, `name:tag` or `name@digest`.
fn image_entry(image: &str) -> Value {
    let (old, new) = image
        .split_once('=')
        .map_or((None, image), |(old, new)| (Some(old), new));
    let (new, digest) = new
        .split_once('@')
        .map_or((new, None), |(new, digest)| (new, Some(digest)));
    let (name, tag) = new
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or((new, None), |(name, tag)| (name, Some(tag)));
    let fields = [
        ("name", old.or(Some(name))),
        ("newName", old.and(Some(name))),
        ("newTag", tag),
        ("digest", digest),
    ];
    fields
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .collect()
}
