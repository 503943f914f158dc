//! `--verify-images`, against a real registry that wants a login.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    sync::LazyLock,
};

use rstest::rstest;
use sha2::{Digest, Sha256};

use super::{node, show_nodes};
use crate::support::*;

/// `shop:letmein`, in base64 and as bcrypt.
const LOGIN: &str = "c2hvcDpsZXRtZWlu";
const HTPASSWD: &str = "shop:$2b$04$ZjSuzYUKESvIvmCCNMIEfO/YVRFkzw.p1Impq89BbM9LWoEaM34hC";

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// Its image `shop` has the tags `amd64`, `arm64` and `both`.
static REGISTRY: LazyLock<String> = LazyLock::new(|| {
    fs::write(plane().folder.join("htpasswd"), HTPASSWD).unwrap();
    let login = json!({"htpasswd": {"realm": "tests", "path": "htpasswd"}});
    let host = registry::start(&json!({"auth": login}));

    let manifests = ["amd64", "arm64"].map(|architecture| push_image(&host, architecture));
    let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests});
    send(
        &host,
        "PUT /v2/shop/manifests/both",
        INDEX,
        &index.to_string(),
    );
    host
});

/// Returns its entry for an index.
fn push_image(host: &str, architecture: &str) -> Value {
    let platform = json!({"architecture": architecture, "os": "linux"});
    let settings = platform.to_string();
    let config = descriptor("application/vnd.oci.image.config.v1+json", &settings);

    let answer = send(host, "POST /v2/shop/blobs/uploads/", "text/plain", "");
    let upload = answer
        .lines()
        .find_map(|line| line.strip_prefix("Location: "));
    let digest = config["digest"].as_str().unwrap();
    let request = format!("PUT {}&digest={digest}", upload.unwrap());
    send(host, &request, "application/octet-stream", &settings);

    let manifest =
        json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": []});
    let request = format!("PUT /v2/shop/manifests/{architecture}");
    send(host, &request, MANIFEST, &manifest.to_string());

    let mut entry = descriptor(MANIFEST, &manifest.to_string());
    entry["platform"] = platform;
    entry
}

fn descriptor(media_type: &str, body: &str) -> Value {
    let digest = format!("sha256:{:x}", Sha256::digest(body));
    json!({"mediaType": media_type, "digest": digest, "size": body.len()})
}

fn send(host: &str, request: &str, media_type: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(host).unwrap();
    let headers = format!(
        "host: {host}\r\nauthorization: Basic {LOGIN}\r\ncontent-type: {media_type}\r\n\
         content-length: {}\r\n",
        body.len()
    );
    write!(stream, "{request} HTTP/1.0\r\n{headers}\r\n{body}").unwrap();

    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.0 20"), "{answer}");
    answer
}

fn running(image: &str) -> String {
    deployment("web", "", "").replace("example/a:1", &format!("'{image}'"))
}

/// It is signed in to the registry.
fn project_with(image: &str) -> Project {
    let mut project = Project::new();
    project.write("a.yaml", &running(image));

    let logins = json!({"auths": {REGISTRY.as_str(): {"auth": LOGIN}}});
    fs::write(project.outside.join("config.json"), logins.to_string()).unwrap();
    project.set("DOCKER_CONFIG", project.expand("$OUTSIDE"));
    project
}

fn verify(project: &Project) -> Run {
    project.check(&["--verify-images", "--allow-remote=127.0.0.1"])
}

#[rstest]
#[case::index("shop:both", &["amd64", "arm64"], 0, "")]
#[case::single("shop:amd64", &["amd64"], 0, "")]
#[case::no_such_tag("shop:2", &[], 1, "ErrImagePull")]
#[case::no_such_repository("till:both", &[], 1, "ErrImagePull")]
#[case::for_no_node("shop:arm64", &["amd64"], 1, "only for arm64, and not for amd64")]
#[case::for_some_nodes("shop:amd64", &["amd64", "arm64"], 0, "on some nodes")]
fn an_image_must_exist_for_the_nodes(
    #[case] image: &str,
    #[case] architectures: &[&str],
    #[case] code: i32,
    #[case] words: &str,
) {
    let mut project = project_with(&format!("{}/{image}", *REGISTRY));
    show_nodes(
        &mut project,
        architectures.iter().map(|one| node(one, one)).collect(),
    );

    let run = verify(&project).exits(code).never_says("letmein");

    match words {
        "" => run.finds_nothing(),
        _ => run.finds(&["image-unavailable"]).says(words),
    };
}

#[test]
fn it_takes_the_flag_and_an_image_that_is_new() {
    let missing = format!("{}/shop:2", *REGISTRY);
    let project = project_with(&missing);
    project.check(&[]).exits(0).finds_nothing();
    project.check(&["--verify-images"]).exits(1);

    project.apply(
        &[],
        &running(&missing).replace("name: a,", "name: a, args: [old],"),
    );

    verify(&project).exits(0).finds_nothing();
}

#[test]
fn a_refusal_is_only_a_warning() {
    let project = project_with(&format!("{}/shop:2", *REGISTRY));
    fs::remove_file(project.outside.join("config.json")).unwrap();

    verify(&project)
        .exits(0)
        .finds(&["partly-checked"])
        .says("docker login");
}

#[test]
fn an_outage_is_only_a_warning() {
    let host = http::refusing_url().replace("https://", "");

    let run = verify(&project_with(&format!("{host}/shop:1")));

    run.exits(0)
        .finds(&["partly-checked"])
        .says("no usable answer");
}

#[rstest]
#[case::named_by_the_change("localhost", "127.0.0.1")]
#[case::named_by_a_listed_registry("127.0.0.1", "127.0.0.1")]
#[case::none_at_all("127.0.0.1", "none")]
fn a_host_that_is_not_listed_is_never_asked(#[case] host: &str, #[case] allowed: &str) {
    let (connected, connections) = std::sync::mpsc::channel();
    let unlisted = http::listen(move |_| connected.send(()).unwrap());
    let challenge =
        format!("www-authenticate: Bearer realm=\"http://localhost:{unlisted}/token\"\r\n");
    let listed = http::listen(move |mut stream| {
        // The first try is by TLS, and is no request.
        _ = stream.read(&mut [0; 4096]);
        _ = stream.write_all(&http::response(401, &challenge, ""));
    });
    let port = if host == allowed { listed } else { unlisted };
    let project = project_with(&format!("{host}:{port}/shop:1"));

    let run = project.check(&["--verify-images", &format!("--allow-remote={allowed}")]);

    run.exits(0).says("--allow-remote does not list");
    assert!(connections.try_recv().is_err());
}

#[test]
fn an_endless_answer_is_cut_off() {
    let (sent, totals) = std::sync::mpsc::channel();
    let port = http::listen(move |mut stream| {
        _ = stream.read(&mut [0; 4096]);
        _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
        let mebibytes = (0..256).take_while(|_| stream.write_all(&vec![b' '; 1 << 20]).is_ok());
        sent.send(mebibytes.count()).unwrap();
    });

    let run = project_with(&format!("127.0.0.1:{port}/shop:1")).check(&["--verify-images"]);

    run.exits(0).finds(&["partly-checked"]);
    assert!(totals.recv().unwrap() < 256);
    assert!(totals.try_iter().all(|mebibytes| mebibytes < 256));
}
