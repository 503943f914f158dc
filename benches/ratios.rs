//! kubevet beside kubectl and the floor. Everything is a ratio within one run, since machines differ.

#[expect(
    dead_code,
    unused_imports,
    reason = "only the control plane is shared with the tests"
)]
#[path = "../tests/cli/support/mod.rs"]
mod support;

use std::{
    fs,
    io::{Read, Write},
    net::{Shutdown, TcpStream},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use support::{ControlPlane, Value, json, project::BINARY};

const ROUND_TRIP: Duration = Duration::from_millis(30);
const RUNS: usize = 5;

fn main() {
    let chosen: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let plane = ControlPlane::start();
    plane.admin(&["create", "serviceaccount", "default"], "");
    let bench = Bench {
        far: delay_proxy(plane.port),
        plane,
    };
    let all: [(_, fn(&Bench)); 4] = [
        ("speed", speed),
        ("scale", scale),
        ("changed", changed),
        ("rehearsal", rehearsal),
    ];
    all.iter()
        .filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name))
        .for_each(|(_, measure)| measure(&bench));
    bench.plane.stop();
}

fn speed(bench: &Bench) {
    let folder = bench.repository("speed", 1000);
    for (name, port, kubectl_runs) in [("30 ms", bench.far, 1), ("loopback", bench.plane.port, 3)] {
        let apply = ["apply", "--server-side", "--dry-run=server", "--filename=."];
        let kubectl = median(kubectl_runs, || {
            bench
                .run("kubectl", port, &folder, &apply, "(server dry run)")
                .0
        });
        let floor = median(RUNS, || bench.floor(port, 1000));
        let kubevet = median(RUNS, || {
            bench
                .run(
                    BINARY,
                    port,
                    &folder,
                    &["check", "--server-side"],
                    "1000 accepted",
                )
                .0
        });
        println!(
            "1,000 objects, {name}: kubectl {kubectl:.2} s, floor {floor:.2} s, kubevet {kubevet:.2} s: {:.1}x kubectl, {:.2}x the floor",
            kubectl / kubevet,
            kubevet / floor
        );
    }
}

fn scale(bench: &Bench) {
    let [small, large] = [1000, 10_000].map(|objects| {
        let (folder, mut peak) = (bench.repository("scale", objects), 0);
        let seconds = median(3, || {
            let (seconds, memory) = bench.run(
                BINARY,
                bench.far,
                &folder,
                &["check", "--server-side"],
                &format!("{objects} accepted"),
            );
            peak = peak.max(memory);
            seconds
        });
        (seconds, peak)
    });
    println!(
        "10,000 objects, 30 ms: {:.2} s, {:.1}x the time of 1,000, in {} MB",
        large.0,
        large.0 / small.0,
        large.1 / 1000
    );
}

fn changed(bench: &Bench) {
    let folder = bench.repository("changed", 10_000);
    let commit = "git init -q && git add . && git -c user.name=a -c user.email=a@example.invalid commit -qm a && echo '# edited' >>7.yaml";
    assert!(
        Command::new("sh")
            .args(["-c", commit])
            .current_dir(&folder)
            .status()
            .unwrap()
            .success()
    );
    let seconds = median(RUNS, || {
        bench
            .run(
                BINARY,
                bench.far,
                &folder,
                &["check", "--server-side", "--changed-since=HEAD"],
                "passed: 4 accepted",
            )
            .0
    });
    println!(
        "one file of 10,000 objects, 30 ms: {seconds:.2} s, or {:.1} round trips",
        seconds / ROUND_TRIP.as_secs_f64()
    );
}

fn rehearsal(bench: &Bench) {
    let folder = bench.repository("rehearsal", 52);
    let start = median(3, || {
        let started = Instant::now();
        let (plane, seconds) = (ControlPlane::start(), started.elapsed().as_secs_f64());
        plane.stop();
        seconds
    });
    let flags = [
        "check",
        "--namespace=new",
        "--create-namespace",
        "--rehearse",
    ];
    let seconds = median(3, || {
        bench
            .run(BINARY, bench.plane.port, &folder, &flags, "53 accepted (")
            .0
    });
    println!(
        "a rehearsal of 52 objects: {seconds:.2} s, {:.2}x the {start:.2} s of starting an API server",
        seconds / start
    );
}

struct Bench {
    plane: ControlPlane,
    /// The port behind which the API server is a round trip away.
    far: u16,
}

impl Bench {
    /// A file per application.
    fn repository(&self, name: &str, objects: usize) -> PathBuf {
        let folder = self.plane.folder.join(format!("{name}-{objects}"));
        fs::create_dir(&folder).unwrap();
        for number in 0..objects / 4 {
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

    /// Seconds, and the peak memory in kB where the system tells. A run counts only if it prints `proof`.
    fn run(
        &self,
        program: &str,
        port: u16,
        folder: &Path,
        arguments: &[&str],
        proof: &str,
    ) -> (f64, u64) {
        let (mut cluster, home) = (self.plane.cluster_entry(), &self.plane.folder);
        cluster["server"] = format!("https://127.0.0.1:{port}").into();
        fs::write(
            home.join("bench.kubeconfig"),
            support::plane::kubeconfig(&cluster, &json!({"token": "admin"})),
        )
        .unwrap();
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(folder)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command
            .env("HOME", home)
            .env("KUBECONFIG", home.join("bench.kubeconfig"))
            .stdout(Stdio::piped());
        let (started, child) = (Instant::now(), command.spawn().unwrap());
        let status = format!("/proc/{}/status", child.id());
        let peak = thread::spawn(move || {
            let read = || {
                fs::read_to_string(&status)
                    .ok()?
                    .split_once("VmHWM:")?
                    .1
                    .split_whitespace()
                    .next()?
                    .parse()
                    .ok()
            };
            std::iter::from_fn(read)
                .inspect(|_| thread::sleep(Duration::from_millis(20)))
                .max()
                .unwrap_or(0)
        });
        let output = child.wait_with_output().unwrap();
        let (seconds, printed) = (
            started.elapsed().as_secs_f64(),
            String::from_utf8_lossy(&output.stdout),
        );
        assert!(
            output.status.success() && printed.contains(proof),
            "{printed}"
        );
        (seconds, peak.join().unwrap())
    }

    /// The same dry runs, prepared beforehand and sent 64 at a time, with nothing read, probed or checked.
    fn floor(&self, port: u16, objects: usize) -> f64 {
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured((*self.plane.client_tls).clone())
            .no_proxy()
            .build()
            .unwrap();
        let request = |object: Value| {
            let [version, kind, name] = [
                &object["apiVersion"],
                &object["kind"],
                &object["metadata"]["name"],
            ]
            .map(|it| it.as_str().unwrap().to_lowercase());
            let root = if version == "v1" { "api" } else { "apis" };
            let url = format!(
                "https://127.0.0.1:{port}/{root}/{version}/namespaces/default/{kind}s/{name}?dryRun=All&fieldManager=kubectl"
            );
            client
                .patch(url)
                .bearer_auth("admin")
                .header("content-type", "application/apply-patch+yaml")
                .body(object.to_string())
        };
        let requests: Vec<_> = (0..objects / 4)
            .flat_map(application)
            .map(request)
            .collect();
        let started = Instant::now();
        tokio::runtime::Runtime::new().unwrap().block_on(
            stream::iter(requests).for_each_concurrent(64, async |request| {
                request
                    .send()
                    .await
                    .unwrap()
                    .error_for_status()
                    .unwrap()
                    .bytes()
                    .await
                    .unwrap();
            }),
        );
        started.elapsed().as_secs_f64()
    }
}

fn application(number: usize) -> [Value; 4] {
    let name = format!("service-{number}");
    let labels = json!({"app.kubernetes.io/name": name});
    let container = json!({"name": "server", "image": format!("example/{name}:4.2"), "ports": [{"name": "http", "containerPort": 3000}],
        "envFrom": [{"configMapRef": {"name": name}}], "livenessProbe": {"tcpSocket": {"port": "http"}},
        "resources": {"requests": {"cpu": "50m"}, "limits": {"memory": "128Mi"}}});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let settings: Value = (0..10)
        .map(|key| (format!("SETTING_{key}"), "enabled"))
        .collect();
    [
        ("apps/v1", "Deployment", "spec", json!({"selector": {"matchLabels": labels}, "template": template})),
        ("v1", "Service", "spec", json!({"selector": labels, "ports": [{"port": 80, "targetPort": "http"}]})),
        ("v1", "ConfigMap", "data", settings),
        ("v1", "ServiceAccount", "automountServiceAccountToken", json!(false)),
    ]
    .map(|(version, kind, key, body)| json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels}, key: body}))
}

fn median(runs: usize, mut measure: impl FnMut() -> f64) -> f64 {
    let mut seconds: Vec<_> = (0..runs).map(|_| measure()).collect();
    seconds.sort_by(f64::total_cmp);
    seconds[runs / 2]
}

/// Holds every chunk for half the round trip, and a new connection for a whole one, as TCP's handshake would.
fn delay_proxy(upstream: u16) -> u16 {
    fn relay(mut from: TcpStream, mut to: TcpStream) {
        to.set_nodelay(true).unwrap();
        let (queue, queued) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::spawn(move || {
            for (due, chunk) in queued {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                _ = to.write_all(&chunk);
            }
            to.shutdown(Shutdown::Write)
        });
        let mut chunk = vec![0; 256 << 10];
        while let Ok(size @ 1..) = from.read(&mut chunk) {
            _ = queue.send((Instant::now() + ROUND_TRIP / 2, chunk[..size].to_vec()));
        }
    }
    support::http::listen(move |client| {
        thread::sleep(ROUND_TRIP);
        let server = TcpStream::connect(("127.0.0.1", upstream)).unwrap();
        let (to_client, from_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
        thread::spawn(move || relay(from_server, to_client));
        relay(client, server);
    })
}
