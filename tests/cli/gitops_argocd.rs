//! Argo CD's Applications and ApplicationSets.

use std::sync::Once;

use crate::{rendering::chart_repository, support::*};

const REPOSITORY: &str = "repoURL: 'https://Git.Example/team/shop/'";
const API: &str = "argoproj.io/v1alpha1";

pub fn install_crds() {
    static CRDS: Once = Once::new();
    CRDS.call_once(|| {
        plane().admin(
            &["create", "--filename=-"],
            &["Application", "ApplicationSet", "AppProject"]
                .map(|kind| crd("argoproj.io", kind, &["v1alpha1"], ANY_FIELDS))
                .concat(),
        );
        eventually("Argo CD's kinds are served", || {
            plane()
                .kubectl(
                    "admin",
                    &["get", "applications,applicationsets,appprojects"],
                    "",
                )
                .status
                .success()
        });
    });
}

fn project() -> Project {
    install_crds();
    let project = Project::new();
    project.commit();
    project
}

/// `source` and `more` are entries of `spec.source` and of `spec`.
fn app(name: &str, source: &str, more: &str) -> String {
    let spec = format!(
        "spec: {{project: p, destination: {{name: in-cluster, namespace: $NS}}, source: {{{REPOSITORY}, {source}}}, {more}}}"
    );
    object(
        API,
        "Application",
        &format!("name: {name}, namespace: $NS"),
        &spec,
    )
}

/// `unit/name` of each object that is no declaration.
fn deployed(run: &Run) -> Vec<String> {
    let results = run
        .results()
        .into_iter()
        .filter(|result| result["api_version"] != API);
    results
        .map(|result| {
            format!(
                "{}/{}",
                result["unit"].as_str().unwrap(),
                result["name"].as_str().unwrap()
            )
        })
        .collect()
}

#[test]
fn an_application_decides_the_namespace_the_options_and_the_files() {
    let project = project();
    let policy = "syncPolicy: {syncOptions: [CreateNamespace=true, ServerSideApply=true, Pruen=false], managedNamespaceMetadata: {labels: {team: a}}}";
    project.write(
        "app.yaml",
        &app(
            "shop",
            "path: k8s, directory: {recurse: true, exclude: '{*.draft.yaml,x}'}",
            policy,
        )
        .replace("namespace: $NS}, source", "namespace: $NS-new}, source"),
    );
    project
        .write("k8s/deep/a.yaml", &config_map("a", "{}"))
        .write("k8s/deep/b.draft.yaml", &config_map("b", "{a: 1}"))
        .write("k8s/values.yaml", "a: 1");
    project.write(
        "k8s/c.yaml",
        &format!(
            "# +argocd:skip-file-rendering\n{}",
            config_map("c", "{a: 1}")
        ),
    );
    let run = project
        .kubevet(&["check", "--format=json", "--diff"])
        .exits(0)
        .says("did you mean `Prune=false`?");
    let namespace = project.expand("$NS-new");
    assert_eq!(
        deployed(&run),
        [format!("shop/{namespace}"), "shop/a".into()]
    );
    assert_eq!(
        run.after("Namespace", &namespace, ".metadata.labels.team"),
        "a"
    );
    assert_eq!(
        run.after(
            "ConfigMap",
            "a",
            ".metadata.annotations.argocd.argoproj.io/tracking-id"
        ),
        format!("shop:/ConfigMap:{namespace}/a")
    );
}

#[test]
fn helm_values_of_every_form_take_effect_in_order() {
    let (project, (url, _)) = (project(), chart_repository());
    project
        .copy_fixture("gitops")
        .write("envs/a.yaml", "greeting: from-file")
        .write("envs/text", "from-text");
    let greeting = |source: &str, more: &str| {
        let run = project
            .write("app.yaml", &app("shop", source, more))
            .check(&["app.yaml", "--diff"])
            .exits(0);
        run.after("ConfigMap", "shop", ".data.greeting")
    };
    let local = |helm: &str| greeting(&format!("path: charts/greeter, helm: {{{helm}}}"), "");
    assert_eq!(
        local("valueFiles: [../../envs/a.yaml, absent.yaml], ignoreMissingValueFiles: true"),
        "from-file"
    );
    assert_eq!(local("valueFiles: ['/envs/*.yaml']"), "from-file");
    assert_eq!(
        local("valueFiles: [/envs/a.yaml], values: 'greeting: inline'"),
        "inline"
    );
    assert_eq!(
        local("values: 'greeting: inline', valuesObject: {greeting: object}"),
        "object"
    );
    assert_eq!(
        local(
            "valuesObject: {greeting: object}, parameters: [{name: greeting, value: '--a,$ARGOCD_APP_NAME$HOME'}]"
        ),
        "--a,shop"
    );
    assert_eq!(
        local("fileParameters: [{name: greeting, path: /envs/text}]"),
        "from-text"
    );
    let remote = |file: &str| {
        format!(
            "sources: [{{repoURL: '{url}', chart: greeter, targetRevision: 1.0.0, helm: {{valueFiles: [{file}]}}}}, {{{REPOSITORY}, ref: own}}]"
        )
    };
    assert_eq!(
        (
            greeting("", &remote("$own/envs/a.yaml")),
            greeting("", &remote("loud.yaml"))
        ),
        (json!("from-file"), json!("HELLO"))
    );
    project.write(
        "charts/greeter/.argocd-source-shop.yaml",
        "helm: {values: 'greeting: overridden'}\npath: elsewhere",
    );
    assert_eq!(local(""), "overridden");
    for helm in [
        "valueFiles: [../../../outside/x]",
        "releaseName: --post-renderer=x",
        "fileParameters: [{name: 'a=/etc/hostname,b', path: values.yaml}]",
    ] {
        assert_eq!(
            project
                .write(
                    "app.yaml",
                    &app("x", &format!("path: charts/greeter, helm: {{{helm}}}"), "")
                )
                .check(&["app.yaml"])
                .exits(1)
                .rules(),
            ["render-error"]
        );
    }
}

#[test]
fn kustomize_overrides_replace_the_files_own_and_the_overlay_is_checked_once() {
    let project = project();
    let overrides = "namePrefix: argo-, images: ['example/web=mirror:5000/web:2'], replicas: [{name: web, count: 4}], commonLabels: {team: a}";
    project.copy_fixture("gitops").write(
        "app.yaml",
        &app(
            "shop",
            &format!("path: overlays/staging, kustomize: {{{overrides}}}"),
            "",
        ),
    );
    let run = project
        .check(&["--diff"])
        .exits(0)
        .never_says("staging-web");
    for (field, value) in [
        (".spec.replicas", json!(4)),
        (".spec.selector.matchLabels.team", json!("a")),
        (
            ".spec.template.spec.containers[name=web].image",
            json!("mirror:5000/web:2"),
        ),
    ] {
        assert_eq!(run.after("Deployment", "argo-web", field), value);
    }
}

#[test]
fn a_branch_is_read_from_the_checkout_and_a_tag_at_that_tag() {
    let project = project();
    project
        .write("k8s/a.yaml", &config_map("tagged", "{}"))
        .commit();
    project.git(&["tag", "v1.0.0"]);
    project.write("k8s/a.yaml", &config_map("current", "{}"));
    project.write(
        "app.yaml",
        &(app("branch", "path: k8s, targetRevision: develop", "")
            + &app("tag", "path: k8s, targetRevision: v1.0.0", "")),
    );
    assert_eq!(
        deployed(&project.check(&[]).exits(0)),
        ["branch/current", "tag/tagged"]
    );
}

#[test]
fn what_cannot_be_rendered_is_unchecked_by_name() {
    let project = project();
    let other = app("other", "path: k8s", "").replace("team/shop", "team/other");
    let set = object(
        API,
        "ApplicationSet",
        "name: previews, namespace: $NS",
        "spec: {generators: [{pullRequest: {}}], template: {}}",
    );
    project.write("k8s/main.jsonnet", "{}").write(
        "app.yaml",
        &[
            app("plugin", "path: k8s, plugin: {name: cue}", ""),
            app("jsonnet", "path: k8s", ""),
            other,
            app("pinned", "path: k8s, targetRevision: v9.9.9", ""),
            set,
        ]
        .concat(),
    );
    let run = project.check(&[]).exits(2);
    assert_eq!(run.rules(), ["not-rendered"; 5]);
    run.says("plugin: not checked")
        .says("`cue`")
        .says("main.jsonnet is Jsonnet")
        .says("another repository")
        .says("no tag or commit `v9.9.9`")
        .says("pullRequest generator");
    assert_eq!(
        project
            .check(&["--repo-url=ssh://git@git.example:22/team/other.git"])
            .never_says("another repository")
            .rules()
            .len(),
        5
    );
}

#[test]
fn an_app_of_apps_is_followed_to_its_leaves_through_cycles() {
    let project = project();
    project
        .write("root.yaml", &app("root", "path: apps", ""))
        .write("apps/root.yaml", &app("root", "path: apps", ""))
        .write("apps/team.yaml", &app("team", "path: team", ""));
    project
        .write(
            "team/apps.yaml",
            &(app("leaf", "path: leaf", "") + &app("root", "path: apps", "")),
        )
        .write("leaf/a.yaml", &config_map("a", "{}"));
    let run = project.check(&[]).exits(0).says("deploys it in turn");
    assert_eq!(deployed(&run), ["leaf/a"]);
}

#[test]
fn what_a_sibling_brings_counts_as_present_with_a_warning() {
    let project = project();
    project.write(
        "app.yaml",
        &(app("platform", "path: platform", "") + &app("shop", "path: shop", "")),
    );
    project
        .write(
            "platform/a.yaml",
            &object("v1", "Namespace", "name: $NS-new", ""),
        )
        .write(
            "shop/a.yaml",
            &object("v1", "ConfigMap", "name: a, namespace: $NS-new", ""),
        );
    assert_eq!(
        project
            .check(&[])
            .exits(0)
            .says("`platform` deploys")
            .rules(),
        ["client-fallback", "apply-order"]
    );
}

#[test]
fn the_project_and_argocd_cm_are_obeyed_from_the_repository_or_the_cluster() {
    let project = project();
    let limits = "spec: {destinations: [{name: '*', namespace: 'test-*'}], namespaceResourceBlacklist: [{group: '', kind: Secret}]}";
    project.apply(
        &[],
        &config_map(
            "argocd-cm",
            "{application.resourceTrackingMethod: label, resource.exclusions: '[{kinds: [Endpoints]}]'}",
        ),
    );
    project.write(
        "app.yaml",
        &(app("shop", "path: k8s", "")
            + &object(API, "AppProject", "name: p, namespace: $NS", limits)),
    );
    let denied = [
        object("v1", "Secret", "name: b", ""),
        object("v1", "ConfigMap", "name: c, namespace: default", ""),
        object("v1", "Namespace", "name: d", ""),
    ];
    let run = project
        .write(
            "k8s/a.yaml",
            &(config_map("a", "{}") + &denied.concat() + &object("v1", "Endpoints", "name: e", "")),
        )
        .check(&["--diff"])
        .exits(1);
    assert_eq!(
        run.rules(),
        [
            "project-denied",
            "project-denied",
            "project-denied",
            "not-sent"
        ]
    );
    assert_eq!(
        run.after(
            "ConfigMap",
            "a",
            ".metadata.labels.app.kubernetes.io/instance"
        ),
        "shop"
    );
}

#[test]
fn live_state_meets_ignored_differences_sharing_and_the_migration_manager() {
    let project = project();
    let live = object(
        "v1",
        "ConfigMap",
        "name: a, annotations: {argocd.argoproj.io/tracking-id: 'other:/ConfigMap:x/a'}",
        "data: {tuned: live, old: x}",
    );
    project.apply(&["--field-manager=pipeline"], &live);
    project.write("k8s/a.yaml", &config_map("a", "{tuned: repository}"));
    let check = |options: &str| {
        let more = format!(
            "syncPolicy: {{syncOptions: [{options}]}}, ignoreDifferences: [{{kind: ConfigMap, jsonPointers: [/data/tuned]}}]"
        );
        let annotated = "name: shop, annotations: {argocd.argoproj.io/client-side-apply-migration-manager: pipeline},";
        project
            .write(
                "app.yaml",
                &app("shop", "path: k8s", &more).replace("name: shop,", annotated),
            )
            .check(&["--diff"])
    };
    assert_eq!(
        check("")
            .exits(0)
            .says("shared-resource")
            .after("ConfigMap", "a", ".data.tuned"),
        "repository"
    );
    check("RespectIgnoreDifferences=true")
        .exits(0)
        .never_says(".data.tuned");
    check("FailOnSharedResource=true").exits(1);
    check("ServerSideApply=true, DisableClientSideApplyMigration=true")
        .exits(0)
        .says("ignores the sync option")
        .says("taking over from pipeline removes or resets .data.old");
}

#[test]
fn applications_that_live_only_in_the_cluster_can_be_read() {
    let project = project();
    project.git(&[
        "remote",
        "set-url",
        "origin",
        &project.expand("https://git.example/$NS"),
    ]);
    project.apply(
        &[],
        &(app("live", "path: k8s", "").replace("team/shop", "$NS")
            + &app("foreign", "path: k8s", "")),
    );
    assert_eq!(
        deployed(
            &project
                .write("k8s/a.yaml", &config_map("a", "{}"))
                .check(&["--apps-from-cluster"])
                .exits(0)
        ),
        ["live/a"]
    );
}

#[test]
fn each_unit_goes_to_its_own_cluster_and_an_unmapped_one_to_none() {
    let mut project = project();
    let mut kubeconfig: Value =
        serde_json::from_str(&project.read(plane().kubeconfig("ci"))).unwrap();
    kubeconfig["users"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "far", "user": {"token": "ci", "as": "far-away", "as-groups": ["system:masters"]}}));
    kubeconfig["contexts"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "far", "context": {"cluster": "test", "user": "far"}}));
    project
        .set("KUBECONFIG", "../outside/two")
        .write("../outside/two", &kubeconfig.to_string());
    let to = |name: &str| app(name, "path: k8s", "").replace("in-cluster", name);
    project
        .write("app.yaml", &(to("production") + &to("unknown")))
        .write("k8s/a.yaml", &config_map("a", "{}"))
        .write(
            ".kubevet.yaml",
            "clusters: [{name: production, context: far}]",
        );
    let run = project.check(&[]).exits(2);
    assert_eq!(
        (run.column("verdict")[2..].join(" "), run.rules()),
        ("accepted unchecked".into(), vec!["cluster-unmapped".into()])
    );
    assert_eq!(
        run.json()["clusters"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["identity"].clone())
            .collect::<Vec<_>>(),
        ["ci", "far-away"]
    );
}

#[test]
fn application_sets_expand_in_both_template_modes() {
    let project = project();
    for name in ["shop", "Search_2", "skipped"] {
        project.write(&format!("apps/{name}/a.yaml"), &config_map("a", "{}"));
    }
    project.write("envs/live.json", r#"{"env": {"name": "live"}}"#).write(
        ".kubevet.yaml",
        "clusters: [{name: in-cluster, context: test, labels: {tier: a}}, {name: b, context: test}]",
    );
    let folders = format!(
        "{{git: {{{REPOSITORY}, directories: [{{path: 'apps/*'}}, {{path: apps/skipped, exclude: true}}]}}}}"
    );
    let files = format!("{{git: {{{REPOSITORY}, files: [{{path: 'envs/*.json'}}]}}}}");
    let merged = "{merge: {mergeKeys: [id], generators: [{list: {elements: [{id: a, size: s}, {id: b, size: s}]}}, {list: {elementsYaml: '[{id: b, size: l}, {id: c}]'}}]}}";
    for (go, generator, name, units) in [
        (
            false,
            folders.as_str(),
            "{{path[0]}}-{{ path.basenameNormalized }}",
            "apps-search-2 apps-shop",
        ),
        (
            true,
            &folders,
            "{{ index .path.segments 1 | lower | replace \"_\" \"\" }}",
            "search2 shop",
        ),
        (
            false,
            &format!("{{matrix: {{generators: [{files}, {folders}]}}}}").replacen(
                "files:",
                "pathParamPrefix: f, files:",
                1,
            ),
            "{{env.name}}-{{path.basenameNormalized}}",
            "live-search-2 live-shop",
        ),
        (
            true,
            &files,
            "{{ .env.name }}-{{ .absent | default \"x\" }}-{{ .path.filenameNormalized }}",
            "live-x-live.json",
        ),
        (false, merged, "{{id}}-{{size}}", "a-s b-l"),
        (
            true,
            "{clusters: {selector: {matchLabels: {tier: a}}, values: {v: '{{.name}}'}}}",
            "{{.values.v}}",
            "in-cluster",
        ),
    ] {
        let template = format!(
            "{{metadata: {{name: '{name}'}}, spec: {{destination: {{name: in-cluster, namespace: $NS}}, source: {{{REPOSITORY}, path: apps/shop}}}}}}"
        );
        project.write(
            "set.yaml",
            &object(
                API,
                "ApplicationSet",
                "name: set, namespace: $NS",
                &format!(
                    "spec: {{goTemplate: {go}, generators: [{generator}], template: {template}}}"
                ),
            ),
        );
        assert_eq!(
            project.check(&["set.yaml"]).exits(0).column("unit")[1..].join(" "),
            units,
            "{generator}"
        );
    }
    project
        .edit("set.yaml", ".values.v", "uuidv4")
        .check(&["set.yaml"])
        .exits(2)
        .says("uuidv4");
}

#[test]
fn a_change_selects_the_applications_that_use_it_and_lists_what_they_lose() {
    let project = project();
    let cascading = app("parent", "path: children", "").replace(
        "name: parent,",
        "name: parent, finalizers: [resources-finalizer.argocd.argoproj.io],",
    );
    project
        .copy_fixture("gitops")
        .write("envs/a.yaml", "port: 1")
        .write(
            "apps/chart.yaml",
            &app(
                "chart",
                "path: charts/greeter, helm: {valueFiles: [/envs/a.yaml]}",
                "",
            ),
        );
    project
        .write(
            "apps/pruning.yaml",
            &app(
                "pruning",
                "path: k8s",
                "syncPolicy: {automated: {prune: true}}",
            ),
        )
        .write("apps/parent.yaml", &cascading);
    project
        .write("children/child.yaml", &app("child", "path: child", ""))
        .write("child/a.yaml", &config_map("kept", "{}"));
    project
        .write("k8s/a.yaml", &config_map("a", "{}"))
        .write(
            "k8s/claim.yaml",
            &object("v1", "PersistentVolumeClaim", "name: data", ""),
        )
        .commit();
    let since = || project.check(&["--changed-since=HEAD"]).exits(0);
    assert_eq!(
        deployed(&(project.write("envs/a.yaml", "port: 2"), since()).1),
        ["chart/chart"; 2]
    );
    project.commit();
    assert_eq!(
        deployed(
            &(
                project.edit(
                    "apps/chart.yaml",
                    "helm: {",
                    "helm: {releaseName: renamed, "
                ),
                since()
            )
                .1
        ),
        ["chart/renamed"; 2]
    );
    project.commit();
    project.git(&[
        "rm",
        "--quiet",
        "-r",
        "k8s/claim.yaml",
        "apps/parent.yaml",
        "children",
        "child",
    ]);
    let run = since()
        .says("/data will be pruned from `pruning`")
        .says("/child will be pruned from `parent`")
        .says("/kept leaves `child`, but is left behind");
    assert_eq!(
        (run.rules(), run.results().len()),
        (vec!["deletion".into()], 0)
    );
}

#[test]
fn a_deletion_that_changes_how_a_source_is_read_selects_its_application() {
    let project = project();
    project
        .copy_fixture("gitops")
        .write("envs/a.yaml", "port: 1")
        .write("k8s/kustomization.yaml", "resources: [a.yaml]");
    project
        .write("k8s/a.yaml", &config_map("a", "{}"))
        .write("k8s/unlisted.yaml", &config_map("unlisted", "{a: 1}"));
    let chart = app(
        "chart",
        "path: charts/greeter, helm: {valueFiles: ['/envs/*.yaml']}",
        "",
    );
    project
        .write("charts/greeter/values.yaml", "greeting: a\nport: 0")
        .write("app.yaml", &(chart + &app("plain", "path: k8s", "")))
        .commit();
    project.check(&["app.yaml"]).exits(0);
    project.check(&["app.yaml", "k8s/unlisted.yaml"]).exits(1);
    project.git(&["rm", "--quiet", "k8s/kustomization.yaml", "envs/a.yaml"]);
    assert_eq!(
        project
            .check(&["app.yaml", "--changed-since=HEAD"])
            .exits(1)
            .json()["summary"]["rejected"],
        2
    );
}
