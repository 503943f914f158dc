//! Seeded comparisons with the real kubectl.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::{proxy::Traffic, *};

/// Makes random pieces of YAML. The same seed gives the same pieces.
struct Dice(Rng);

impl Dice {
    fn one_of<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.0.usize(..choices.len())]
    }

    /// Some of the choices in any order, with commas between.
    fn some_of(&mut self, choices: &[&str]) -> String {
        let mut chosen = Vec::new();
        for choice in choices {
            if self.0.bool() {
                chosen.push(*choice);
            }
        }
        self.0.shuffle(&mut chosen);
        chosen.join(", ")
    }
}

/// The cluster gets the kind Thing, whose `spec` takes anything.
fn with_open_kind() -> Project {
    let project = Project::new();
    project.apply(&[], &crd("$NS.test", "Thing", &["v1"], ANY_FIELDS));
    plane().await_kind(&project.expand("$NS.test/v1"), "Thing");
    project
}

#[test]
fn yaml_is_read_as_kubectl_reads_it() {
    const DOCUMENTS: usize = 40;
    let mut project = with_open_kind();
    let mut dice = Dice(Rng::with_seed(1));
    let documents: String = (0..DOCUMENTS)
        .map(|index| dice.tricky_document(index))
        .collect();
    project.write("a.yaml", &documents);
    let traffic = project.record();

    project.check(&["--server-side"]).exits(0);
    let read = [
        "apply",
        "--dry-run=client",
        "--validate=false",
        "--output=json",
        "--filename=-",
    ];
    let theirs: Value = serde_json::from_str(&project.admin(&read, &documents)).unwrap();

    let ours = traffic.take_answered_dry_runs();
    assert_eq!(ours.len(), DOCUMENTS);
    for (request, _) in ours {
        let sent = request.json();
        assert_same_spec(&sent, item_named(&theirs, &sent["metadata"]["name"]));
    }
}

fn item_named<'a>(list: &'a Value, name: &Value) -> &'a Value {
    let items = list["items"].as_array().unwrap();
    items
        .iter()
        .find(|item| item["metadata"]["name"] == *name)
        .unwrap()
}

/// `1.0` and `1` are the same number.
fn assert_same_spec(ours: &Value, theirs: &Value) {
    let name = &ours["metadata"]["name"];
    for (key, expected) in theirs["spec"].as_object().unwrap() {
        if expected.is_number() && expected.as_f64() == ours["spec"][key].as_f64() {
            continue;
        }
        assert_eq!(ours["spec"].get(key), Some(expected), "{key} of {name}");
    }
}

/// Scalars on which YAML parsers disagree.
const TRICKY_SCALARS: [&str; 24] = [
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

/// YAML that is hard to read.
impl Dice {
    fn tricky_document(&mut self, index: usize) -> String {
        let scalars: String = (0..25)
            .map(|key| format!("  k{key}: {}\n", self.scalar()))
            .collect();
        let key = self.one_of(&["on", "80", "0x10", "1.5", "1e7", "'on'", "010"]);
        let merges = self.some_of(&[
            "a: own",
            "<<: *first",
            "<<: [*second, *first]",
            "b: own",
            "a: again",
        ]);
        let style = self.one_of(&["|", ">"]);
        let chomping = self.one_of(&["", "-", "+"]);

        let spec = format!(
            "spec:
{scalars}  {key}: key
  f: &first {{a: 1, c: 1}}
  s: &second {{a: 2, b: 2}}
  m: {{{merges}}}
  text: {style}{chomping}
    one

     two

  end: 1"
        );
        object("$NS.test/v1", "Thing", &format!("name: t{index}"), &spec)
    }

    /// Two in three look like a number.
    fn scalar(&mut self) -> String {
        const CHARACTERS: [&str; 14] = [
            "0", "1", "7", "8", "_", ".", "e", "E", "x", "o", "b", "F", "-", "+",
        ];

        if self.0.u8(..3) == 0 {
            return self.one_of(&TRICKY_SCALARS).into();
        }
        let length = self.0.usize(..5);
        let tail: String = (0..length).map(|_| self.one_of(&CHARACTERS)).collect();
        let sign = self.one_of(&["", "", "-", "+"]);
        let head = self.one_of(&["0", "1", "9", ".5", "0x", "0o", "0b"]);
        format!("{sign}{head}{tail}")
    }
}

#[test]
fn a_client_side_dry_run_gives_what_kubectls_gives() {
    const OBJECTS: usize = 90;
    const NEW_OBJECTS: usize = 6;
    let mut project = with_open_kind();
    let mut dice = Dice(Rng::with_seed(2));

    // The live objects get a field of another writer too, which must survive.
    let live: String = (NEW_OBJECTS..OBJECTS)
        .map(|index| dice.object(index))
        .collect();
    project.apply(&[], &live);
    project.admin(
        &["label", "deployments,services,things", "--all", "theirs=x"],
        "",
    );
    project.await_deployments();

    let change: String = (0..OBJECTS).map(|index| dice.object(index)).collect();
    project.write("a.yaml", &change);
    let traffic = project.record();

    project.check(&["--deployer=kubectl", "--no-pod-probes"]);
    let ours = answers_by_name(&traffic);
    let apply = [
        "apply",
        "--dry-run=server",
        "--namespace=$NS",
        "--filename=a.yaml",
    ];
    project.run("kubectl", &apply, "");
    let theirs = answers_by_name(&traffic);

    // The comparison means something only if most objects change, and some are refused.
    let refused = theirs
        .values()
        .filter(|answer| answer["kind"] == "Status")
        .count();
    assert!(theirs.len() > OBJECTS - 10, "{} were sent", theirs.len());
    assert!(
        (1..OBJECTS / 2).contains(&refused),
        "{refused} were refused"
    );

    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()));
    for (name, expected) in &theirs {
        assert_eq!(&ours[name], expected, "{name}");
    }
}

/// The server's last answer to the dry runs of each object.
fn answers_by_name(traffic: &Traffic) -> BTreeMap<String, Value> {
    let mut answers = BTreeMap::new();
    for (request, answer) in traffic.take_answered_dry_runs() {
        answers.insert(name_in(&request), without_bookkeeping(answer));
    }
    answers
}

/// A create has the name in its body, and a patch in its path.
fn name_in(request: &http::Request) -> String {
    if let Some(name) = request.json()["metadata"]["name"].as_str() {
        return name.into();
    }
    request.path().rsplit('/').next().unwrap().into()
}

fn without_bookkeeping(mut answer: Value) -> Value {
    if let Some(metadata) = answer["metadata"].as_object_mut() {
        metadata.retain(|key, _| ["labels", "finalizers", "annotations"].contains(&key.as_str()));
    }
    answer.as_object_mut().unwrap().remove("status");
    answer
}

/// Objects that are hard to patch.
impl Dice {
    /// The same index gives the same kind and name.
    fn object(&mut self, index: usize) -> String {
        let labels = self.some_of(&["a: x", "b: x"]);
        let finalizers = self.some_of(&["a.test/a", "a.test/b", "a.test/c"]);
        let metadata = format!("name: o{index}, labels: {{{labels}}}, finalizers: [{finalizers}]");

        match index % 3 {
            0 => object("apps/v1", "Deployment", &metadata, &self.deployment_spec()),
            1 => object("v1", "Service", &metadata, &self.service_spec()),
            _ => object("$NS.test/v1", "Thing", &metadata, &self.thing_spec()),
        }
    }

    fn deployment_spec(&mut self) -> String {
        let first = self.container("a");
        let second = self.container("b");
        let mut containers = self.some_of(&[&first, &second]);
        if containers.is_empty() {
            containers = first;
        }

        let volume = self.one_of(&[
            "",
            "{name: v, emptyDir: {}}",
            "{name: v, secret: {secretName: s}}",
        ]);
        let strategy = self.one_of(&[
            "",
            "strategy: {type: Recreate}",
            "strategy: {rollingUpdate: {maxSurge: 2}}",
            "strategy: null",
        ]);
        // The selector is immutable, so a change of it is refused.
        let app = self.one_of(&["a", "a", "a", "a", "b"]);

        format!(
            "spec:
  replicas: 0
  {strategy}
  selector: {{matchLabels: {{app: {app}}}}}
  template:
    metadata: {{labels: {{app: {app}}}}}
    spec: {{containers: [{containers}], volumes: [{volume}]}}"
        )
    }

    fn container(&mut self, name: &str) -> String {
        let probe = self.one_of(&[
            "",
            "livenessProbe: {exec: {command: [a]}},",
            "livenessProbe: {tcpSocket: {port: 1}},",
        ]);
        let mut env = self.some_of(&[
            "{name: A, value: a}",
            "{name: B, value: b}",
            "{name: C, valueFrom: {fieldRef: {fieldPath: metadata.name}}}",
        ]);
        if self.0.bool() {
            env = env.replace(
                "value: b",
                "valueFrom: {fieldRef: {fieldPath: spec.nodeName}}",
            );
        }
        let ports = self.some_of(&["{containerPort: 80}", "{containerPort: 81, name: p}"]);
        let image = self.one_of(&["a", "b"]);
        let args = self.some_of(&["a", "b"]);

        format!(
            "{{name: {name}, image: {image}, {probe} \
             env: [{env}], ports: [{ports}], args: [{args}]}}"
        )
    }

    fn service_spec(&mut self) -> String {
        let others = self.some_of(&[
            "{name: t, port: 53}",
            "{name: u, port: 53, protocol: UDP}",
            "{name: h, port: 80, targetPort: 8080}",
        ]);
        let first = self.one_of(&["{name: s, port: 443}", "{name: s, port: 8443}"]);
        let selector = self.some_of(&["a: x", "b: x"]);

        format!("spec: {{selector: {{{selector}}}, ports: [{first}, {others}]}}")
    }

    fn thing_spec(&mut self) -> String {
        // Older versions of kubectl keep a null when they create an object.
        let null = if plane().minor < 34 {
            "none: 0"
        } else {
            "none: null"
        };
        let fields = self.some_of(&["a: 1", "list: [{name: a}]", null, "text: '<&>'"]);
        let mapping = format!(
            "{{{}}}",
            self.some_of(&["x: 1", "z: [1, 2]", "deep: {a: 1}"])
        );
        let nested = self.one_of(&[&mapping, &mapping, "1"]);

        format!("spec: {{nested: {nested}, {fields}}}")
    }
}
