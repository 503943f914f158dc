//! Certificates and proxies. kubectl gets the same kubeconfig and variables, and must agree.

mod certificates;
mod proxies;

use crate::support::*;

/// With one object that needs no namespace of its own.
fn project() -> Project {
    let project = Project::without_namespace();
    project.write("a.yaml", &object("v1", "Namespace", "name: $NS", ""));
    project
}

fn token() -> Value {
    json!({"token": "ci"})
}

fn kubectl(project: &Project) -> Run {
    project.run("kubectl", &["get", "--raw=/api"], "")
}

#[track_caller]
fn assert_both_connect(project: &Project) -> Run {
    kubectl(project).exits(0);
    project.kubevet(&["check", "--format=json"]).exits(0)
}

/// kubevet must give the cause in `words`.
#[track_caller]
fn assert_both_refuse(project: &Project, words: &str) -> Run {
    kubectl(project).exits(1);

    let run = project.kubevet(&["check", "--format=json"]).exits(2);
    assert!(!run.finding("connection-unusable")["hint"].is_null());
    run.says(words).never_says("token")
}

fn pre_push(project: &mut Project) -> Run {
    let commit = project.commit();
    project.set("PRE_COMMIT_TO_REF", commit);
    project.kubevet(&["hook", "pre-push"])
}

#[test]
fn a_server_without_a_scheme_is_plain_http_and_gets_no_token() {
    // As `kubectl proxy` does, this signs in for its clients.
    let url = http::serve(|mut request| {
        assert_eq!(request.header("authorization"), "");
        request = request.without_header("user-agent");
        request
            .headers
            .push(("authorization".into(), "Bearer ci".into()));
        proxy::forward(&request)
    });
    let mut project = project();
    project.use_kubeconfig(&json!({"server": url.replace("http://", "")}), &token());

    assert_both_connect(&project);
}

#[test]
fn a_missing_credential_plugin_is_a_fault_of_the_set_up() {
    let mut project = project();
    let plugin = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": project.outside.join("absent"),
        "interactiveMode": "Never",
    });
    project.use_kubeconfig(&plane().cluster_entry(), &json!({"exec": plugin}));

    assert_both_refuse(&project, "install it");
}

#[test]
fn a_push_goes_through_without_a_kubeconfig_or_with_an_expired_token() {
    let mut project = project();

    project.set("KUBECONFIG", "");
    pre_push(&mut project).exits(0).says("unchecked");

    project.use_kubeconfig(&plane().cluster_entry(), &json!({"token": "expired"}));
    pre_push(&mut project).exits(0).says("unchecked");
}

#[test]
fn a_fault_of_the_set_up_blocks_the_push_even_if_another_cluster_is_down() {
    let mut project = project();
    let down = http::refusing_url();
    let kubeconfig = format!(
        "current-context: down
contexts: [{{name: down, context: {{cluster: down}}}}, {{name: bad, context: {{cluster: bad}}}}]
clusters:
  - {{name: down, cluster: {{server: '{down}', insecure-skip-tls-verify: true}}}}
  - {{name: bad, cluster: {{server: '{down}', certificate-authority: absent}}}}"
    );
    project.write("../outside/both", &kubeconfig);
    project.set("KUBECONFIG", "../outside/both");
    pre_push(&mut project).exits(0).says("unchecked");

    project.write("bad/b.yaml", &config_map("b", "{}"));
    project.write(".kubevet.yaml", "clusters: [{context: bad, paths: [bad]}]");
    pre_push(&mut project).exits(2).says("the push is blocked");
}
