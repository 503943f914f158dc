//! kubevet beside kubectl and the floor. Everything is a ratio within one run, since machines
//! differ.

#![allow(
    clippy::disallowed_methods,
    clippy::unwrap_used,
    clippy::print_stdout,
    reason = "a benchmark sets up its own files and programs, and prints its figures"
)]

mod cost;
mod delay;
mod growth;
mod monorepo;
#[expect(
    dead_code,
    unused_imports,
    reason = "only the control plane is shared with the tests"
)]
#[path = "../../tests/cli/support/mod.rs"]
mod support;

use std::{
    array, env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use futures_util::{StreamExt, stream};

use self::{
    cost::{measure, measure_once, median_of},
    delay::{ROUND_TRIP, delay_proxy},
    support::{ControlPlane, Value, json, plane::kubeconfig, project::BINARY},
};

const RUNS: usize = 5;
const RUNS_OF_SLOW_STEPS: usize = 3;
const OBJECTS_PER_APPLICATION: usize = 4;
const FLOOR_CONCURRENCY: usize = 64;

const CHECK: [&str; 2] = ["check", "--server-side"];

/// The arguments name the measurements to take. Without any, all are taken.
fn main() {
    let chosen: Vec<_> = env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let is_chosen = |name: &str| chosen.is_empty() || chosen.contains(&name.into());
    let bench = Bench::start();

    if is_chosen("speed") {
        speed(&bench);
    }
    if is_chosen("scale") {
        scale(&bench);
    }
    if is_chosen("changed") {
        changed(&bench);
    }
    if is_chosen("monorepo") {
        monorepo::measure_all(&bench);
    }
    if is_chosen("rehearsal") {
        rehearsal(&bench);
    }
    // Last, since it adds kinds to the cluster.
    if is_chosen("growth") {
        growth::measure_all(&bench);
    }
    bench.plane.stop();
}

fn speed(bench: &Bench) {
    const OBJECTS: usize = 1000;
    const APPLY: [&str; 4] = ["apply", "--server-side", "--dry-run=server", "--filename=."];
    let folder = bench.repository("speed", OBJECTS);

    // kubectl sends one request at a time, so from afar one run of it takes long enough.
    let routes = [
        ("30 ms", bench.far_port, 1),
        ("loopback", bench.plane.port, RUNS_OF_SLOW_STEPS),
    ];
    for (name, port, kubectl_runs) in routes {
        let mut apply = bench.command("kubectl", port, &folder);
        let kubectl = measure(kubectl_runs, apply.args(APPLY), "(server dry run)").seconds;

        // They take turns, so that a slow minute of the machine slows all three.
        let mut with_probes = bench.command(BINARY, port, &folder);
        with_probes.args(CHECK);
        let mut without_probes = bench.command(BINARY, port, &folder);
        without_probes.args(CHECK).arg("--no-pod-probes");
        let rounds: [_; RUNS] = array::from_fn(|_| {
            [
                bench.floor(port, OBJECTS),
                measure_once(&mut with_probes, "1000 accepted").seconds,
                measure_once(&mut without_probes, "1000 accepted").seconds,
            ]
        });
        let [floor, kubevet, unprobed] =
            array::from_fn(|which| median_of(rounds.map(|round| round[which])));

        println!(
            "1,000 objects, {name}: kubectl {kubectl:.2} s, floor {floor:.2} s, kubevet {kubevet:.2} s: \
             {:.1}x kubectl, {:.2}x the floor, and {:.2}x without probes",
            kubectl / kubevet,
            kubevet / floor,
            unprobed / floor
        );
    }
}

fn scale(bench: &Bench) {
    let cost_of = |objects: usize| {
        let folder = bench.repository("scale", objects);
        let mut check = bench.command(BINARY, bench.far_port, &folder);
        measure(
            RUNS_OF_SLOW_STEPS,
            check.args(CHECK),
            &format!("{objects} accepted"),
        )
    };

    let small = cost_of(1000);
    let large = cost_of(10_000);

    println!(
        "10,000 objects, 30 ms: {:.2} s, {:.1}x the time of 1,000, in {} MB",
        large.seconds,
        large.seconds / small.seconds,
        large.peak_kilobytes / 1000
    );
}

fn changed(bench: &Bench) {
    let folder = bench.repository("changed", 10_000);
    commit_and_then(&folder, "echo '# edited' >>7.yaml");

    let mut check = bench.command(BINARY, bench.far_port, &folder);
    check.args(CHECK).arg("--changed-since=HEAD");
    let seconds = measure(RUNS, &mut check, "passed: 4 accepted").seconds;

    println!(
        "one file of 10,000 objects, 30 ms: {seconds:.2} s, or {:.1} round trips",
        seconds / ROUND_TRIP.as_secs_f64()
    );
}

fn commit_and_then(folder: &Path, edit: &str) {
    const COMMIT: &str = "
        git init --quiet
        git add .
        git -c user.name=a -c user.email=a@example.invalid commit --quiet --message=a";
    let mut shell = Command::new("sh");
    shell
        .arg("-ec")
        .arg(format!("{COMMIT}\n{edit}"))
        .current_dir(folder);
    assert!(shell.status().unwrap().success());
}

fn rehearsal(bench: &Bench) {
    let start = median_of((0..RUNS_OF_SLOW_STEPS).map(|_| seconds_to_start_a_control_plane()));

    let folder = bench.repository("rehearsal", 52);
    let mut check = bench.command(BINARY, bench.plane.port, &folder);
    check.args([
        "check",
        "--namespace=new",
        "--create-namespace",
        "--rehearse",
    ]);
    let seconds = measure(RUNS_OF_SLOW_STEPS, &mut check, "53 accepted (").seconds;

    println!(
        "a rehearsal of 52 objects: {seconds:.2} s, \
         {:.2}x the {start:.2} s of starting an API server",
        seconds / start
    );
}

fn seconds_to_start_a_control_plane() -> f64 {
    let started = Instant::now();
    let plane = ControlPlane::start();
    let seconds = started.elapsed().as_secs_f64();

    plane.stop();
    seconds
}

struct Bench {
    plane: ControlPlane,
    /// The port behind which the API server is a round trip away.
    far_port: u16,
}

impl Bench {
    fn start() -> Self {
        let plane = ControlPlane::start();
        plane.await_system_namespaces();
        plane.admin(&["create", "serviceaccount", "default"], "");

        Self {
            far_port: delay_proxy(plane.port),
            plane,
        }
    }

    /// A file per application.
    fn repository(&self, name: &str, objects: usize) -> PathBuf {
        let folder = self.plane.folder.join(format!("{name}-{objects}"));
        fs::create_dir(&folder).unwrap();

        for number in 0..objects / OBJECTS_PER_APPLICATION {
            let documents =
                application(number).map(|object| serde_saphyr::to_string(&object).unwrap());
            fs::write(
                folder.join(format!("{number}.yaml")),
                documents.join("---\n"),
            )
            .unwrap();
        }
        folder
    }

    /// It runs in `folder`, and reaches the API server through `port`.
    fn command(&self, program: &str, port: u16, folder: &Path) -> Command {
        let mut cluster = self.plane.cluster_entry();
        cluster["server"] = format!("https://127.0.0.1:{port}").into();
        let path = self.plane.folder.join(format!("{port}.kubeconfig"));
        fs::write(
            &path,
            kubeconfig(&cluster, &json!({"token": "admin"})).to_string(),
        )
        .unwrap();

        let mut command = Command::new(program);
        command
            .current_dir(folder)
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .env("HOME", &self.plane.folder)
            .env("KUBECONFIG", path)
            .stdout(Stdio::piped());
        command
    }

    /// Seconds for the same dry runs, prepared beforehand, with nothing read, probed or checked.
    fn floor(&self, port: u16, objects: usize) -> f64 {
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured((*self.plane.client_tls).clone())
            .no_proxy()
            .build()
            .unwrap();
        let requests: Vec<_> = (0..objects / OBJECTS_PER_APPLICATION)
            .flat_map(application)
            .map(|object| dry_run(&client, port, &object))
            .collect();

        let started = Instant::now();
        let all_sent = stream::iter(requests).for_each_concurrent(FLOOR_CONCURRENCY, send);
        tokio::runtime::Runtime::new().unwrap().block_on(all_sent);
        started.elapsed().as_secs_f64()
    }
}

fn dry_run(client: &reqwest::Client, port: u16, object: &Value) -> reqwest::RequestBuilder {
    let version = object["apiVersion"].as_str().unwrap();
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    let name = object["metadata"]["name"].as_str().unwrap();
    let root = if version == "v1" { "api" } else { "apis" };
    let url = format!(
        "https://127.0.0.1:{port}/{root}/{version}/namespaces/default/{kind}s/{name}\
         ?dryRun=All&fieldManager=kubectl"
    );

    client
        .patch(url)
        .bearer_auth("admin")
        .header("content-type", "application/apply-patch+yaml")
        .body(object.to_string())
}

async fn send(request: reqwest::RequestBuilder) {
    let response = request.send().await.unwrap().error_for_status().unwrap();
    response.bytes().await.unwrap();
}

fn application(number: usize) -> [Value; OBJECTS_PER_APPLICATION] {
    let name = format!("service-{number}");
    let labels = json!({"app.kubernetes.io/name": name});
    let metadata = json!({"name": name, "labels": labels});
    let object = |version: &str, kind: &str, key: &str, body: Value| {
        let mut object = json!({"apiVersion": version, "kind": kind, "metadata": metadata});
        object[key] = body;
        object
    };

    let container = json!({
        "name": "server",
        "image": format!("example/{name}:4.2"),
        "ports": [{"name": "http", "containerPort": 3000}],
        "envFrom": [{"configMapRef": {"name": name}}],
        "livenessProbe": {"tcpSocket": {"port": "http"}},
        "resources": {"requests": {"cpu": "50m"}, "limits": {"memory": "128Mi"}},
    });
    let deployment = json!({
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
    });
    let service = json!({"selector": labels, "ports": [{"port": 80, "targetPort": "http"}]});
    let settings = (0..10)
        .map(|key| (format!("SETTING_{key}"), "enabled"))
        .collect();

    [
        object("apps/v1", "Deployment", "spec", deployment),
        object("v1", "Service", "spec", service),
        object("v1", "ConfigMap", "data", settings),
        object(
            "v1",
            "ServiceAccount",
            "automountServiceAccountToken",
            json!(false),
        ),
    ]
}
