//! Seeded comparisons with the real kubectl.

use fastrand::Rng;

use crate::support::*;

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

/// Some of the choices, in any order.
fn some(random: &mut Rng, choices: &[&str]) -> String {
    let mut chosen: Vec<_> = choices.iter().copied().filter(|_| random.bool()).collect();
    random.shuffle(&mut chosen);
    chosen.join(", ")
}

/// In a kind whose `spec` takes anything.
fn with_open_kind() -> Project {
    let project = Project::new();
    project.apply(&[], &crd("$NS.test", "Thing", &["v1"], ANY_FIELDS));
    let path = format!("--raw=/openapi/v3/apis/{}.test/v1", project.namespace);
    eventually("the kind is served", || {
        plane()
            .kubectl("admin", &["get", &path], "")
            .status
            .success()
    });
    project
}

fn scalar(random: &mut Rng) -> String {
    const WORDS: [&str; 24] = [
        "y",
        "No",
        "ON",
        "oFF",
        "null",
        "~",
        "True",
        "tRUE",
        "=",
        "2024-01-02",
        "2024-01-02T03:04:05Z",
        "12:30:45",
        "1.2.3",
        "'0644'",
        "!!str 1",
        "!!float 1",
        "!!binary aGk=",
        "!thing 1",
        "\"a\\tb\\u00e9\"",
        "a b",
        "1e400",
        "9223372036854775808",
        "-0",
        "1.0",
    ];
    match random.u8(..3) {
        0 => pick(random, &WORDS).into(),
        _ => {
            let tail: String = (0..random.usize(..5))
                .map(|_| {
                    pick(
                        random,
                        &[
                            "0", "1", "7", "8", "_", ".", "e", "E", "x", "o", "b", "F", "-", "+",
                        ],
                    )
                })
                .collect();
            format!(
                "{}{}{tail}",
                pick(random, &["", "", "-", "+"]),
                pick(random, &["0", "1", "9", ".5", "0x", "0o", "0b"])
            )
        }
    }
}

#[test]
fn yaml_is_read_as_kubectl_reads_it() {
    let (mut project, mut random) = (with_open_kind(), Rng::with_seed(1));
    let document = |index| {
        let values: String = (0..25)
            .map(|key| format!("  k{key}: {}\n", scalar(&mut random)))
            .collect();
        let key = pick(
            &mut random,
            &["on", "80", "0x10", "1.5", "1e7", "'on'", "010"],
        );
        let merge = some(
            &mut random,
            &[
                "a: own",
                "<<: *first",
                "<<: [*second, *first]",
                "b: own",
                "a: again",
            ],
        );
        let block = format!(
            "{}{}\n    one\n\n     two\n\n",
            pick(&mut random, &["|", ">"]),
            pick(&mut random, &["", "-", "+"])
        );
        let spec = format!(
            "spec:\n{values}  {key}: key\n  f: &first {{a: 1, c: 1}}\n  s: &second {{a: 2, b: 2}}\n  m: {{{merge}}}\n  text: {block}  end: 1"
        );
        object("$NS.test/v1", "Thing", &format!("name: t{index}"), &spec)
    };
    project.write("a.yaml", &(0..40).map(document).collect::<String>());
    let traffic = project.record();
    project.check(&["--server-side"]).exits(0);
    let ours = traffic.take_dry_runs();
    let theirs = plane().admin(
        &[
            "apply",
            "--dry-run=client",
            "--validate=false",
            "--output=json",
            "--filename=-",
        ],
        &project.read("a.yaml"),
    );
    let theirs: Value = serde_json::from_str(&theirs).unwrap();
    assert_eq!(ours.len(), 40);
    for (request, _) in ours {
        let sent = request.json();
        let expected = theirs["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["metadata"]["name"] == sent["metadata"]["name"])
            .unwrap();
        for (key, value) in expected["spec"].as_object().unwrap() {
            let same_number = value.is_number() && value.as_f64() == sent["spec"][key].as_f64();
            assert!(
                sent["spec"].get(key) == Some(value) || same_number,
                "{} {key}: {value} for kubectl, and {}",
                sent["metadata"]["name"],
                sent["spec"][key]
            );
        }
    }
}

fn generated(random: &mut Rng, index: usize) -> String {
    let metadata = format!(
        "name: o{index}, labels: {{{}}}, finalizers: [{}]",
        some(random, &["a: x", "b: x"]),
        some(random, &["a.test/a", "a.test/b", "a.test/c"])
    );
    match index % 3 {
        0 => {
            let mut container = |name: &str| {
                let probe = pick(
                    random,
                    &[
                        "",
                        "livenessProbe: {exec: {command: [a]}},",
                        "livenessProbe: {tcpSocket: {port: 1}},",
                    ],
                );
                let env = some(
                    random,
                    &[
                        "{name: A, value: a}",
                        "{name: B, value: b}",
                        "{name: C, valueFrom: {fieldRef: {fieldPath: metadata.name}}}",
                    ],
                );
                let env = if random.bool() {
                    env.replace(
                        "value: b",
                        "valueFrom: {fieldRef: {fieldPath: spec.nodeName}}",
                    )
                } else {
                    env
                };
                let ports = some(
                    random,
                    &["{containerPort: 80}", "{containerPort: 81, name: p}"],
                );
                format!(
                    "{{name: {name}, image: {}, {probe} env: [{env}], ports: [{ports}], args: [{}]}}",
                    pick(random, &["a", "b"]),
                    some(random, &["a", "b"])
                )
            };
            let containers = [container("a"), container("b")];
            let containers = Some(some(random, &[&containers[0], &containers[1]]))
                .filter(|it| !it.is_empty())
                .unwrap_or(containers[0].clone());
            let volume = pick(
                random,
                &[
                    "",
                    "{name: v, emptyDir: {}}",
                    "{name: v, secret: {secretName: s}}",
                ],
            );
            let strategy = pick(
                random,
                &[
                    "",
                    "strategy: {type: Recreate},",
                    "strategy: {rollingUpdate: {maxSurge: 2}},",
                    "strategy: null,",
                ],
            );
            let selector = pick(random, &["a", "a", "a", "a", "b"]);
            let template = format!(
                "{{metadata: {{labels: {{app: {selector}}}}}, spec: {{containers: [{containers}], volumes: [{volume}]}}}}"
            );
            object(
                "apps/v1",
                "Deployment",
                &metadata,
                &format!(
                    "spec: {{replicas: 0, {strategy} selector: {{matchLabels: {{app: {selector}}}}}, template: {template}}}"
                ),
            )
        }
        1 => {
            let ports = some(
                random,
                &[
                    "{name: t, port: 53}",
                    "{name: u, port: 53, protocol: UDP}",
                    "{name: h, port: 80, targetPort: 8080}",
                ],
            );
            let last = pick(random, &["{name: s, port: 443}", "{name: s, port: 8443}"]);
            object(
                "v1",
                "Service",
                &metadata,
                &format!(
                    "spec: {{selector: {{{}}}, ports: [{last}, {ports}]}}",
                    some(random, &["a: x", "b: x"])
                ),
            )
        }
        _ => {
            // Older versions of kubectl keep a null when they create an object.
            let null = if plane().minor < 34 {
                "none: 0"
            } else {
                "none: null"
            };
            let spec = some(random, &["a: 1", "list: [{name: a}]", null, "text: '<&>'"]);
            let nested = format!(
                "{{{}}}",
                some(random, &["x: 1", "z: [1, 2]", "deep: {a: 1}"])
            );
            object(
                "$NS.test/v1",
                "Thing",
                &metadata,
                &format!(
                    "spec: {{nested: {}, {spec}}}",
                    pick(random, &[&nested, &nested, "1"])
                ),
            )
        }
    }
}

#[test]
fn a_client_side_dry_run_gives_what_kubectls_gives() {
    const OBJECTS: usize = 90;
    let (mut project, mut random) = (with_open_kind(), Rng::with_seed(2));
    let mut version = |from: usize| {
        (from..OBJECTS)
            .map(|index| generated(&mut random, index))
            .collect::<String>()
    };
    // The first six are new. The others get fields of another writer too, which must survive.
    project.apply(&[], &version(6));
    plane().admin(
        &[
            "label",
            "deployments,services,things",
            "--all",
            "--namespace",
            &project.namespace,
            "theirs=x",
        ],
        "",
    );
    let traffic = project.record();
    let outcomes = || {
        let outcome = |(request, mut answer): (http::Request, Value)| {
            let name = request.json()["metadata"]["name"]
                .as_str()
                .unwrap_or(
                    request
                        .target
                        .split(['?'])
                        .next()
                        .unwrap()
                        .rsplit('/')
                        .next()
                        .unwrap(),
                )
                .to_owned();
            if let Some(metadata) = answer["metadata"].as_object_mut() {
                metadata.retain(|key, _| {
                    ["labels", "finalizers", "annotations"].contains(&key.as_str())
                });
            }
            answer
                .as_object_mut()
                .unwrap()
                .retain(|key, _| key != "status");
            (name, answer)
        };
        traffic
            .take_dry_runs()
            .into_iter()
            .map(outcome)
            .collect::<std::collections::BTreeMap<_, _>>()
    };
    project
        .write("a.yaml", &version(0))
        .check(&["--deployer=kubectl", "--no-pod-probes"]);
    let ours = outcomes();
    project.run(
        "kubectl",
        &[
            "apply",
            "--dry-run=server",
            "--namespace=$NS",
            "--filename=a.yaml",
        ],
        "",
    );
    let theirs = outcomes();
    let refused = theirs
        .values()
        .filter(|answer| answer["kind"] == "Status")
        .count();
    assert!(
        theirs.len() > OBJECTS - 10 && (1..OBJECTS / 2).contains(&refused),
        "{refused} of {}",
        theirs.len()
    );
    assert_eq!(
        ours.keys().collect::<Vec<_>>(),
        theirs.keys().collect::<Vec<_>>()
    );
    for (name, expected) in &theirs {
        assert_eq!(&ours[name], expected, "{name}");
    }
}
