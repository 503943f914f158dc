//! Small manifests. Each starts with `---`, so that they can be joined into one file.

/// For [`crd`]: a `spec` that takes anything.
pub const ANY_FIELDS: &str = "{type: object, x-kubernetes-preserve-unknown-fields: true}";

/// `metadata` is the inside of a flow mapping. `body` starts on line 5.
pub fn object(api_version: &str, kind: &str, metadata: &str, body: &str) -> String {
    format!(
        "---
apiVersion: {api_version}
kind: {kind}
metadata: {{{metadata}}}
{body}
"
    )
}

/// `data` is on line 6.
pub fn config_map(name: &str, data: &str) -> String {
    format!(
        "---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {name}
data: {data}
"
    )
}

/// Named `c0`, `c1` and so on.
pub fn many_config_maps(number: usize) -> String {
    (0..number)
        .map(|index| config_map(&format!("c{index}"), "{}"))
        .collect()
}

/// `spec` is on line 7, and `container` goes after the image.
pub fn deployment(name: &str, spec: &str, container: &str) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  {spec}
  selector: {{matchLabels: {{app: a}}}}
  template:
    metadata: {{labels: {{app: a}}}}
    spec: {{containers: [{{name: a, image: example/a:1, {container}}}]}}
"
    )
}

/// Of a namespaced kind whose `spec` has this schema. The first version is the stored one.
pub fn crd(group: &str, kind: &str, versions: &[&str], spec: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase()).replace("ys", "ies");
    let schema = format!("{{openAPIV3Schema: {{type: object, properties: {{spec: {spec}}}}}}}");

    let mut entries = Vec::new();
    for name in versions {
        let storage = *name == versions[0];
        entries.push(format!(
            "{{name: {name}, served: true, storage: {storage}, schema: {schema}}}"
        ));
    }

    let names = format!("{{kind: {kind}, plural: {plural}}}");
    let entries = entries.join(", ");
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("name: {plural}.{group}"),
        &format!(
            "spec: {{group: {group}, scope: Namespaced, names: {names}, versions: [{entries}]}}"
        ),
    )
}
