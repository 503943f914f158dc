//! A real OCI registry on loopback.

use std::{fs, net::TcpStream, process::Command};

use super::{Value, eventually, http, json, plane};

/// Returns its host and port. `settings` are laid over its configuration, and name their files
/// from the control plane's folder.
pub fn start(settings: &Value) -> String {
    let port = http::free_port();
    let host = format!("127.0.0.1:{port}");
    let mut configuration =
        json!({"version": "0.1", "storage": {"inmemory": {}}, "http": {"addr": host}});
    json_patch::merge(&mut configuration, settings);

    let name = format!("registry-{port}");
    fs::write(plane().folder.join(&name), configuration.to_string()).unwrap();
    plane().supervise(
        &name,
        Command::new("docker-registry").args(["serve", &name]),
    );
    eventually("the registry listens", || TcpStream::connect(&host).is_ok());
    host
}
