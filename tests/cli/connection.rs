//! Kubeconfigs, credentials and proxies, as in kubectl.

use std::{io::Write, net::TcpStream, sync::mpsc};

use crate::support::*;

fn project() -> Project {
    let project = Project::new();
    project.write("a.yaml", &many_config_maps(3));
    project
}

fn identity(project: &Project, flags: &[&str]) -> Value {
    project.check(flags).exits(0).json()["clusters"][0]["identity"].clone()
}

fn plugin(project: &Project, body: &str) -> Value {
    let command = project.script("plugin", &format!("echo run >>\"$HOME/runs\"\n{body}"));
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "interactiveMode": "Never", "env": [{"name": "WHO", "value": "ci"}]}})
}

#[test]
fn a_credential_plugin_runs_once() {
    let mut project = project();
    project.use_kubeconfig(
        &plane().cluster_entry(),
        &plugin(&project, r#"echo "{\"status\": {\"token\": \"$WHO\"}}""#),
    );
    assert_eq!(
        (identity(&project, &[]), project.read("../outside/runs")),
        (json!("ci"), "run\n".into())
    );
}

#[test]
fn a_plugin_may_give_a_certificate_and_a_server_may_go_by_another_name() {
    let mut project = project();
    let pem = |name: &str| std::fs::read_to_string(plane().folder.join(name)).unwrap();
    let credential = json!({"status": {"clientCertificateData": pem("certified.crt"), "clientKeyData": pem("certified.key")}});
    let (mut cluster, user) = (
        plane().cluster_entry(),
        plugin(&project, &format!("cat <<'END'\n{credential}\nEND")),
    );
    cluster["tls-server-name"] = "api.test".into();
    project.use_kubeconfig(&cluster, &user);
    assert_eq!(identity(&project, &[]), "certified");
    cluster["tls-server-name"] = "other.test".into();
    project.use_kubeconfig(&cluster, &user);
    project.check(&[]).exits(2).says("certificate");
}

#[test]
fn a_token_that_expires_mid_run_is_renewed() {
    let mut project = project();
    project.through("unused", |request| {
        let mut request = request.clone();
        let is_valid = request.header("authorization") != "Bearer 1" || !request.is_dry_run();
        request
            .headers
            .iter_mut()
            .filter(|(name, _)| is_valid && name == "authorization")
            .for_each(|(_, value)| *value = "Bearer ci".into());
        proxy::forward(&request)
    });
    let cluster =
        serde_json::from_str::<Value>(&project.read("../outside/kubeconfig")).unwrap()["clusters"]
            [0]["cluster"]
            .clone();
    project.use_kubeconfig(
        &cluster,
        &plugin(
            &project,
            r#"echo "{\"status\": {\"token\": \"$(grep -c run "$HOME/runs")\"}}""#,
        ),
    );
    project.check(&[]).exits(0);
    assert_eq!(project.read("../outside/runs"), "run\nrun\n");
}

#[test]
fn impersonation_is_who_admission_sees() {
    assert_eq!(
        identity(&project(), &["--as=deployer", "--as-group=system:masters"]),
        "deployer"
    );
}

#[test]
fn the_contexts_namespace_is_the_default_and_kubeconfigs_merge() {
    let mut project = project();
    project.write(
        "../outside/first",
        "current-context: mine\ncontexts: [{name: mine, context: {cluster: test, user: test, namespace: $NS}}]",
    );
    project.set(
        "KUBECONFIG",
        format!(
            "../outside/first:absent:{}",
            plane().kubeconfig("ci").display()
        ),
    );
    assert_eq!(
        project
            .kubevet(&["check", "--format=json"])
            .exits(0)
            .column("namespace")[0],
        project.namespace
    );
    assert_eq!(
        project
            .kubevet(&["check", "--format=json", "--context=test"])
            .exits(0)
            .column("namespace")[0],
        "default"
    );
}

#[test]
fn a_proxy_is_used() {
    let (mut project, (seen, tunnels)) = (project(), mpsc::channel());
    let port = http::listen(move |mut client| {
        seen.send(http::read_request(&mut client).unwrap().target)
            .unwrap();
        let mut server = TcpStream::connect(("127.0.0.1", plane().port)).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let (mut from_client, mut to_server) =
            (client.try_clone().unwrap(), server.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from_client, &mut to_server));
        _ = std::io::copy(&mut server, &mut client);
    });
    let mut cluster = plane().cluster_entry();
    cluster["proxy-url"] = format!("http://127.0.0.1:{port}").into();
    project.use_kubeconfig(&cluster, &json!({"token": "ci"}));
    project.check(&[]).exits(0);
    assert_eq!(
        tunnels.try_recv().unwrap(),
        format!("127.0.0.1:{}", plane().port)
    );
}

#[test]
fn a_gateway_that_drops_aggregated_discovery_is_no_obstacle() {
    let mut project = project();
    project.through("ci", |request| {
        let headers = request
            .headers
            .iter()
            .filter(|(name, _)| name != "accept")
            .cloned()
            .collect();
        proxy::forward(&http::Request {
            headers,
            ..request.clone()
        })
    });
    project.check(&[]).exits(0);
}

#[test]
fn each_failure_to_connect_is_one_message_and_the_reports_are_still_written() {
    let mut project = project();
    let expect = |project: &Project, flags: &[&str], words: &str| {
        let run = project
            .check_text(&[flags, &["--junit=out/junit.xml", "--on-unchecked=warn"]].concat())
            .exits(2)
            .says(words)
            .says("help:");
        assert_eq!(
            run.stdout.matches("error[").count() + run.stdout.matches("unchecked[").count(),
            1,
            "{}",
            run.stdout
        );
        assert_eq!(project.read("out/junit.xml").matches("<error").count(), 4);
        std::fs::remove_dir_all(project.root.join("out")).unwrap();
    };
    expect(&project, &["--context=tset"], "did you mean `test`?");
    expect(&project, &["--kubeconfig=absent"], "cannot read absent");
    project.use_kubeconfig(&plane().cluster_entry(), &json!({"token": "expired"}));
    expect(&project, &[], "credentials-rejected");
    project.use_kubeconfig(&plane().cluster_entry(), &plugin(&project, "exit 3"));
    expect(&project, &[], "credential plugin");
    project.use_kubeconfig(
        &json!({"server": "https://127.0.0.1:1"}),
        &json!({"token": "ci"}),
    );
    expect(&project, &[], "Connection refused");
    project.set("KUBECONFIG", "");
    expect(&project, &[], "no kubeconfig");
}
