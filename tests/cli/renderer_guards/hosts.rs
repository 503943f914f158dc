//! `--allow-remote` holds wherever a base, an index or a redirect leads.

use std::io::{BufRead, BufReader};

use rstest::rstest;
use rustls::{ServerConnection, StreamOwned};

use super::*;

/// A git repository on loopback whose kustomization has these resources, and a `web.yaml`.
struct RemoteBase {
    server: Witness,
    _repository: Project,
}

impl RemoteBase {
    fn with(resource: &str) -> Self {
        let repository = Project::without_namespace();
        repository.write("web.yaml", TEMPLATE);
        repository.write("kustomization.yaml", &format!("resources: ['{resource}']"));
        repository.commit();

        let root = repository.root.clone();
        let server = Witness::serving(move |request| http::answer_as_git(request, &root));
        Self {
            server,
            _repository: repository,
        }
    }

    fn url(&self) -> String {
        format!("{}/team/base.git", self.server.url)
    }
}

fn check_base(url: &str) -> Run {
    let project = Project::new();
    project.write("app/kustomization.yaml", &format!("resources: ['{url}']"));
    project.check(&["app"])
}

#[test]
fn a_base_may_have_a_base_on_an_allowed_host() {
    let inner = RemoteBase::with("web.yaml");
    let outer = RemoteBase::with(&inner.url());

    let run = check_base(&outer.url()).exits(0);

    assert_eq!(run.column("name"), ["web"]);
}

#[test]
fn a_base_may_not_have_a_base_on_another_host() {
    let inner = RemoteBase::with("web.yaml");
    let outer = RemoteBase::with(&inner.url().replace("127.0.0.1", "localhost"));

    let run = check_base(&outer.url()).exits(2).finds(&["not-rendered"]);

    run.says("asked for localhost")
        .says("add it to --allow-remote");
    let requests = inner.server.requests();
    assert!(
        !requests
            .iter()
            .any(|request| request.path().contains("/info/refs"))
    );
}

#[rstest]
#[case::allowed("127.0.0.1", 1)]
#[case::not_allowed("localhost", 0)]
fn ssh_reaches_only_an_allowed_host(#[case] host: &str, #[case] connections: usize) {
    let greetings = Arc::new(Mutex::new(Vec::new()));
    let heard = greetings.clone();
    let port = http::listen(move |stream| {
        http::send(&mut &stream, b"SSH-2.0-test\r\n");
        let mut from_ssh = BufReader::new(&stream);
        let mut greeting = String::new();
        from_ssh.read_line(&mut greeting).unwrap();
        // It goes on only once it has heard the server.
        if !from_ssh.fill_buf().unwrap().is_empty() {
            heard.lock().unwrap().push(greeting);
        }
    });
    let outer = RemoteBase::with(&format!("ssh://git@{host}:{port}/team/inner.git"));

    check_base(&outer.url()).exits(2).finds(&["not-rendered"]);

    let greetings = greetings.lock().unwrap();
    assert_eq!(greetings.len(), connections);
    assert!(greetings.iter().all(|line| line.starts_with("SSH-2.0")));
}

/// The user's own proxy, which answers for every host.
fn behind_proxy(project: &mut Project, archive_url: &'static str) -> Witness {
    let proxy = Witness::serving(move |request| match request.path() {
        _ if request.method == "CONNECT" => http::response(502, "", ""),
        "http://charts.test/moved.tgz" => redirect_to("http://other.test/web.tgz"),
        _ => answer_as_repository(request, archive_url, "{}"),
    });

    let url = proxy.url.replace("://", "://me:open@");
    project.set("HTTP_PROXY", &url).set("HTTPS_PROXY", &url);
    project.set("KUBEVET_ALLOW_REMOTE", "charts.test");
    project.set("NO_PROXY", "127.0.0.1");
    proxy
}

#[rstest]
fn neither_an_index_nor_a_redirect_leads_to_another_host(
    #[values(write_dependent_chart, write_pulling_kustomization)] write: fn(&Project, &str),
    #[values("https://other.test/web.tgz", "moved.tgz")] archive_url: &'static str,
) {
    let mut project = Project::new();
    let proxy = behind_proxy(&mut project, archive_url);
    write(&project, "http://charts.test");

    project
        .check(&["app"])
        .exits(2)
        .says("asked for other.test");

    for request in proxy.requests() {
        assert_has(&request.target, "charts.test");
    }
}

#[test]
fn the_users_own_proxy_still_gets_its_login() {
    let mut project = Project::new();
    let proxy = behind_proxy(&mut project, "web.tgz");
    write_dependent_chart(&project, "http://charts.test");

    project.check(&["app"]).exits(0);

    let first = &proxy.requests()[0];
    assert_eq!(first.target, "http://charts.test/index.yaml");
    assert_eq!(first.header("proxy-authorization"), "Basic bWU6b3Blbg==");
}

#[rstest]
#[cfg_attr(target_os = "macos", ignore = "Go ignores SSL_CERT_FILE there")]
fn a_chart_and_its_schema_come_over_tls_through_the_users_own_proxy(
    #[values(write_dependent_chart, write_pulling_kustomization)] write: fn(&Project, &str),
) {
    const SCHEMA: &str = r#"{"$ref": "https://api.test/size.json"}"#;
    let port = http::listen(|mut stream| {
        http::answer(&mut stream, |_| b"HTTP/1.1 200 OK\r\n\r\n".into());
        let tls = ServerConnection::new(plane().server_tls.clone()).unwrap();
        http::answer(&mut StreamOwned::new(tls, stream), |request| {
            if request.path() == "/size.json" {
                return http::response(200, "", r#"{"required": ["colour"]}"#);
            }
            answer_as_repository(&request, "web.tgz", SCHEMA)
        });
    });
    let mut project = Project::new();
    project.set("HTTPS_PROXY", format!("127.0.0.1:{port}"));
    project.set("SSL_CERT_FILE", plane().folder.join("ca.crt").display());
    write(&project, "https://api.test");

    let run = project.check(&["app", "--allow-remote=api.test"]);

    run.exits(1).says("colour");
}

#[cfg(target_os = "linux")]
#[rstest]
fn landlock_keeps_go_from_another_port_on_loopback(
    #[values(write_dependent_chart, write_pulling_kustomization)] write: fn(&Project, &str),
) {
    use landlock::{AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr};
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if required.handle_access(AccessNet::ConnectTcp).is_err() {
        return;
    }

    let forbidden = Witness::serving(|request| answer_as_repository(request, "", "{}"));
    let archive_url = format!("{}/web.tgz", forbidden.forbidden_url());
    let allowed = http::serve(move |request| answer_as_repository(&request, &archive_url, "{}"));
    let project = Project::new();
    write(&project, &allowed);

    let run = project.check(&["app"]).exits(2).finds(&["not-rendered"]);

    run.says("localhost");
    assert_eq!(forbidden.requests(), []);
}

#[test]
fn kustomize_may_still_pull_a_chart() {
    let allowed = http::serve(|request| answer_as_repository(&request, "web.tgz", "{}"));
    let project = Project::new();
    write_pulling_kustomization(&project, &allowed);

    let run = project.check(&["app"]).exits(0);

    assert_eq!(run.column("name"), ["web"]);
}

#[rstest]
#[case::harmless(r#"web-env-{{ lower "A" }}"#, 0)]
#[case::environment(r#"{{ env "HTTPS_PROXY" }}"#, 2)]
#[case::lookup(r#"{{ getHostByName "localhost" }}"#, 2)]
fn a_name_template_reads_no_variable_and_looks_up_no_host(
    #[case] template: &str,
    #[case] exit_code: i32,
) {
    let project = Project::new();
    write_inflated_chart(&project);
    let entry = format!("nameTemplate: '{template}'");
    project.edit("app/kustomization.yaml", "releaseName: web", &entry);

    project.check(&["app"]).exits(exit_code);
}
