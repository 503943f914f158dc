//! Kubeconfigs, credentials and proxies, as in kubectl.

use std::{fs, io, net::TcpStream, sync::mpsc, thread};

use rstest::rstest;

use crate::support::{proxy::forward, *};

const OBJECTS: usize = 3;

fn project() -> Project {
    let project = Project::new();
    project.write("a.yaml", &many_config_maps(OBJECTS));
    project
}

/// Who the server took kubevet for.
fn identity(run: &Run) -> Value {
    run.json()["clusters"][0]["identity"].clone()
}

/// A kubeconfig's `user` whose credential plugin is this script.
fn plugin(project: &Project, script: &str) -> Value {
    let command = project.script("plugin", &format!("echo run >>\"$HOME/runs\"\n{script}"));
    json!({
        "exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": command,
            "interactiveMode": "Never",
            "env": [{"name": "WHO", "value": "ci"}],
        },
    })
}

fn plugin_runs(project: &Project) -> usize {
    project.read("../outside/runs").lines().count()
}

#[test]
fn a_credential_plugin_runs_once() {
    let mut project = project();
    let user = plugin(&project, r#"echo "{\"status\": {\"token\": \"$WHO\"}}""#);
    project.use_kubeconfig(&plane().cluster_entry(), &user);

    let run = project.check(&[]).exits(0);

    assert_eq!(identity(&run), "ci");
    assert_eq!(plugin_runs(&project), 1);
}

#[test]
fn a_plugin_may_give_a_certificate() {
    let mut project = project();
    let pem = |name: &str| fs::read_to_string(plane().folder.join(name)).unwrap();
    let credential = json!({
        "status": {
            "clientCertificateData": pem("certified.crt"),
            "clientKeyData": pem("certified.key"),
        },
    });
    let user = plugin(&project, &format!("cat <<'END'\n{credential}\nEND"));
    project.use_kubeconfig(&plane().cluster_entry(), &user);

    let run = project.check(&[]).exits(0);

    assert_eq!(identity(&run), "certified");
}

#[test]
fn a_server_may_go_by_another_name_that_its_certificate_has() {
    let mut project = project();
    let mut cluster = plane().cluster_entry();

    cluster["tls-server-name"] = "api.test".into();
    project.use_kubeconfig(&cluster, &json!({"token": "ci"}));
    project.check(&[]).exits(0);

    cluster["tls-server-name"] = "other.test".into();
    project.use_kubeconfig(&cluster, &json!({"token": "ci"}));
    project.check(&[]).exits(2).says("certificate");
}

/// Every token stands for `ci`, except that the token `1` has expired for dry runs.
fn expire_the_first_token(request: http::Request) -> Vec<u8> {
    if request.is_dry_run() && request.header("authorization") == "Bearer 1" {
        return forward(&request);
    }
    let mut valid = request.without_header("authorization");
    valid
        .headers
        .push(("authorization".into(), "Bearer ci".into()));
    forward(&valid)
}

#[test]
fn a_token_that_expires_mid_run_is_renewed() {
    let mut project = project();
    let counting = r#"echo "{\"status\": {\"token\": \"$(grep -c run "$HOME/runs")\"}}""#;
    let user = plugin(&project, counting);
    let server = http::serve(expire_the_first_token);
    project.use_kubeconfig(&json!({"server": server}), &user);

    project.check(&[]).exits(0);

    assert_eq!(plugin_runs(&project), 2);
}

#[test]
fn impersonation_is_who_admission_sees() {
    let run = project()
        .check(&["--as=deployer", "--as-group=system:masters"])
        .exits(0);

    assert_eq!(identity(&run), "deployer");
}

#[test]
fn the_contexts_namespace_is_the_default_and_kubeconfigs_merge() {
    const ONLY_A_CONTEXT: &str = "
current-context: mine
contexts:
  - name: mine
    context: {cluster: test, user: test, namespace: $NS}
";
    let mut project = project();
    project.write("../outside/first", ONLY_A_CONTEXT);
    let last = plane().kubeconfig("ci");
    project.set(
        "KUBECONFIG",
        format!("../outside/first:absent:{}", last.display()),
    );

    let run = project.kubevet(&["check", "--format=json"]).exits(0);
    assert_eq!(run.column("namespace")[0], project.namespace);

    let run = project
        .kubevet(&["check", "--format=json", "--context=test"])
        .exits(0);
    assert_eq!(run.column("namespace")[0], "default");
}

/// Answers a CONNECT with a tunnel to the API server.
fn tunnel(mut client: TcpStream) {
    let mut server = TcpStream::connect(("127.0.0.1", plane().port)).unwrap();
    http::send(&mut client, b"HTTP/1.1 200 OK\r\n\r\n");

    let mut from_client = client.try_clone().unwrap();
    let mut to_server = server.try_clone().unwrap();
    thread::spawn(move || io::copy(&mut from_client, &mut to_server));
    io::copy(&mut server, &mut client).ok();
}

#[test]
fn a_proxy_is_used() {
    let mut project = project();
    let (sender, targets) = mpsc::channel();
    let port = http::listen(move |mut client| {
        let request = http::read_request(&mut client).unwrap();
        sender.send(request.target).unwrap();
        tunnel(client);
    });
    let mut cluster = plane().cluster_entry();
    cluster["proxy-url"] = format!("http://127.0.0.1:{port}").into();
    project.use_kubeconfig(&cluster, &json!({"token": "ci"}));

    project.check(&[]).exits(0);

    assert_eq!(
        targets.try_recv().unwrap(),
        format!("127.0.0.1:{}", plane().port)
    );
}

#[test]
fn a_gateway_that_drops_aggregated_discovery_is_no_obstacle() {
    let mut project = project();
    project.through("ci", |request| forward(&request.without_header("accept")));

    project.check(&[]).exits(0);
}

fn misspelt_context(_: &mut Project) -> &'static [&'static str] {
    &["--context=tset"]
}

fn absent_kubeconfig(_: &mut Project) -> &'static [&'static str] {
    &["--kubeconfig=absent"]
}

fn expired_token(project: &mut Project) -> &'static [&'static str] {
    project.use_kubeconfig(&plane().cluster_entry(), &json!({"token": "expired"}));
    &[]
}

fn failing_plugin(project: &mut Project) -> &'static [&'static str] {
    let user = plugin(project, "exit 3");
    project.use_kubeconfig(&plane().cluster_entry(), &user);
    &[]
}

fn closed_port(project: &mut Project) -> &'static [&'static str] {
    project.use_kubeconfig(
        &json!({"server": http::refusing_url()}),
        &json!({"token": "ci"}),
    );
    &[]
}

fn no_kubeconfig(project: &mut Project) -> &'static [&'static str] {
    project.set("KUBECONFIG", "");
    &[]
}

/// Spoils the project's way to the cluster, and returns the flags that go with that.
type Spoil = fn(&mut Project) -> &'static [&'static str];

#[rstest]
#[case::misspelt_context(misspelt_context, "did you mean `test`?")]
#[case::absent_kubeconfig(absent_kubeconfig, "cannot read absent")]
#[case::expired_token(expired_token, "credentials-rejected")]
#[case::failing_plugin(failing_plugin, "credential plugin")]
#[case::closed_port(closed_port, "Connection refused")]
#[case::no_kubeconfig(no_kubeconfig, "no kubeconfig")]
fn a_failure_to_connect_is_one_message_and_the_reports_are_still_written(
    #[case] spoil: Spoil,
    #[case] words: &str,
) {
    let mut project = Project::without_namespace();
    project.write("a.yaml", &many_config_maps(OBJECTS));
    let flags = [
        spoil(&mut project),
        &["--junit=out/junit.xml", "--on-unchecked=warn"],
    ]
    .concat();

    let run = project
        .check_text(&flags)
        .exits(2)
        .says(words)
        .says("help:");

    let errors = run.stdout.matches("error[").count();
    let unchecked = run.stdout.matches("unchecked[").count();
    assert_eq!(errors + unchecked, 1, "{}", run.stdout);

    // One for each object, and one for the cause.
    let junit = project.read("out/junit.xml");
    assert_eq!(junit.matches("<error").count(), OBJECTS + 1);
}
