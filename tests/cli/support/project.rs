//! A folder of manifests with a namespace of its own, and runs of the binary in it.

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
};

use tempfile::TempDir;

use super::{Value, assert_has, eventually, fixture, object, plane};

pub const BINARY: &str = env!("CARGO_BIN_EXE_kubevet");

pub struct Project {
    pub root: PathBuf,
    pub namespace: String,
    /// Beside the root: the home folder, the cache, and temporary files.
    pub outside: PathBuf,
    variables: Vec<(String, String)>,
    _folder: TempDir,
}

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn output_with(command: &mut Command, input: &[u8]) -> Output {
    let spawned = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = spawned
        .unwrap_or_else(|error| panic!("{:?}: {error}; run scripts/test", command.get_program()));
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

impl Project {
    pub fn new() -> Self {
        let project = Self::without_namespace();
        project.create_namespace();
        project
    }

    pub fn without_namespace() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let folder = tempfile::tempdir().unwrap();
        let [root, outside] =
            ["project", "outside"].map(|name| folder.path().canonicalize().unwrap().join(name));
        [&root, &outside.join("tmp")]
            .iter()
            .for_each(|path| fs::create_dir_all(path).unwrap());
        Self {
            root,
            outside,
            namespace: format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed)),
            variables: Vec::new(),
            _folder: folder,
        }
    }

    pub fn create_namespace(&self) {
        plane().admin(&["create", "namespace", &self.namespace], "");
        plane().await_account(&self.namespace);
    }

    pub fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.variables.push((name.into(), value.to_string()));
        self
    }

    pub fn use_kubeconfig(&mut self, cluster: &Value, user: &Value) {
        let path = self.outside.join("kubeconfig");
        fs::write(&path, super::plane::kubeconfig(cluster, user)).unwrap();
        self.set("KUBECONFIG", path.display());
    }

    /// `$NS` stands for the project's namespace.
    pub fn expand(&self, text: &str) -> String {
        text.replace("$NS", &self.namespace)
            .replace("$POLICIES", plane().policies_api())
    }

    pub fn write(&self, path: &str, text: &str) -> &Self {
        self.write_bytes(path, self.expand(text).as_bytes())
    }

    pub fn write_bytes(&self, path: &str, bytes: &[u8]) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        assert_has(&self.read(path), from);
        self.write(path, &self.read(path).replace(from, to))
    }

    /// Writes a shell script outside the repository, and returns its path.
    pub fn script(&self, name: &str, body: &str) -> String {
        let (draft, path) = (self.outside.join("draft"), self.outside.join(name));
        fs::write(&draft, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        // A file that this process wrote may be open in a child that another test is starting, and then cannot be run.
        assert!(
            Command::new("cp")
                .args([&draft, &path])
                .status()
                .unwrap()
                .success()
        );
        path.display().to_string()
    }

    /// Puts those scripts first on PATH.
    pub fn prefer_scripts(&mut self) -> &mut Self {
        self.set(
            "PATH",
            format!(
                "{}:{}",
                self.outside.display(),
                std::env::var("PATH").unwrap()
            ),
        )
    }

    pub fn copy_fixture(&self, name: &str) -> &Self {
        assert!(
            Command::new("cp")
                .arg("-R")
                .arg(fixture(name).join("."))
                .arg(&self.root)
                .status()
                .unwrap()
                .success()
        );
        self
    }

    /// Really applies, as an administrator.
    #[track_caller]
    pub fn apply(&self, flags: &[&str], text: &str) {
        plane().admin(
            &[
                &["apply", "--namespace", &self.namespace, "--filename=-"],
                flags,
            ]
            .concat(),
            &self.expand(text),
        );
    }

    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&plane().admin(
            &[
                "get",
                "--namespace",
                &self.namespace,
                what,
                "--output=json",
                "--show-managed-fields",
            ],
            "",
        ))
        .unwrap()
    }

    /// Lets `limited` do this in the project's namespace.
    pub fn grant(&self, groups: &str, resources: &str, verbs: &str) {
        let (api, binding) = (
            "rbac.authorization.k8s.io/v1",
            "roleRef: {kind: Role, name: checker}\nsubjects: [{kind: Group, name: 'system:authenticated'}]",
        );
        let rules = format!(
            "rules: [{{apiGroups: [{groups}], resources: [{resources}], verbs: [{verbs}]}}]"
        );
        self.apply(
            &[],
            &(object(api, "Role", "name: checker", &rules)
                + &object(api, "RoleBinding", "name: checker", binding)),
        );
    }

    /// Returns once every policy that exists has taken effect, by adding one more and watching for it.
    pub fn await_policies(&self) {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("marker-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let selector = format!("objectSelector: {{matchLabels: {{marker: {name}}}}}");
        self.apply(&[], &policy(&name, "podtemplates", &selector, "false"));
        let marked = object(
            "v1",
            "PodTemplate",
            &format!("name: a, namespace: default, labels: {{marker: {name}}}"),
            "template: {spec: {containers: [{name: a, image: a}]}}",
        );
        eventually("policies are in force", || {
            String::from_utf8_lossy(
                &plane()
                    .kubectl(
                        "admin",
                        &["create", "--dry-run=server", "--filename=-"],
                        &marked,
                    )
                    .stderr,
            )
            .contains("denied")
        });
    }

    /// Nothing of the machine's own environment gets through but PATH, so no test can reach a real cluster or forge.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command
            .env("HOME", &self.outside)
            .env("TMPDIR", self.outside.join("tmp"))
            .env("KUBECONFIG", plane().kubeconfig("ci"));
        for (name, value) in [("NAME", "Test"), ("EMAIL", "test@example.invalid")] {
            command
                .env(format!("GIT_AUTHOR_{name}"), value)
                .env(format!("GIT_COMMITTER_{name}"), value);
        }
        command
            .env("KUBEVET_ALLOW_REMOTE", "127.0.0.1")
            .envs(self.variables.iter().cloned());
        command
    }

    pub fn run(&self, program: &str, arguments: &[&str], input: &str) -> Run {
        let arguments = arguments.iter().map(|argument| self.expand(argument));
        let run = Run::from(output_with(
            self.command(program).args(arguments),
            input.as_bytes(),
        ));
        assert!(!run.stderr.contains("panicked"), "{}", run.stderr);
        run
    }

    pub fn kubevet(&self, arguments: &[&str]) -> Run {
        self.run(BINARY, arguments, "")
    }

    /// In the project's namespace, for the terminal.
    pub fn check_text(&self, arguments: &[&str]) -> Run {
        self.kubevet(&[&["check", "--namespace", &self.namespace], arguments].concat())
    }

    pub fn check(&self, arguments: &[&str]) -> Run {
        self.check_text(&[&["--format=json"], arguments].concat())
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        self.run("git", arguments, "").exits(0).stdout.trim().into()
    }

    /// The first commit also makes the repository, whose remote is `git@git.example:team/shop.git`.
    pub fn commit(&self) -> String {
        if !self.root.join(".git").exists() {
            self.git(&["init", "--quiet", "--initial-branch=main"]);
            self.git(&["remote", "add", "origin", "git@git.example:team/shop.git"]);
        }
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message=change"]);
        self.git(&["rev-parse", "HEAD"])
    }
}

/// A policy with its binding. `selector` is one more key of its `matchConstraints`.
pub fn policy(name: &str, resources: &str, selector: &str, expression: &str) -> String {
    let (api, metadata) = (
        "admissionregistration.k8s.io/$POLICIES",
        format!("name: {name}"),
    );
    let rules = format!(
        "resourceRules: [{{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE, UPDATE], resources: [{resources}]}}]"
    );
    object(
        api,
        "ValidatingAdmissionPolicy",
        &metadata,
        &format!(
            "spec: {{matchConstraints: {{{rules}, {selector}}}, validations: [{{expression: \"{expression}\"}}]}}"
        ),
    ) + &object(
        api,
        "ValidatingAdmissionPolicyBinding",
        &metadata,
        &format!("spec: {{policyName: {name}, validationActions: [Deny]}}"),
    )
}

/// For `policy`.
pub const OWN_NAMESPACE: &str =
    "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}";

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}", self.text());
        self
    }

    #[track_caller]
    pub fn says(self, wanted: &str) -> Self {
        assert_has(&self.text(), wanted);
        self
    }

    #[track_caller]
    pub fn never_says(self, unwanted: &str) -> Self {
        assert!(
            !self.text().contains(unwanted),
            "`{unwanted}` is in:\n{}",
            self.text()
        );
        self
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON:\n{}", self.text()))
    }

    pub fn results(&self) -> Vec<Value> {
        self.json()["results"].as_array().unwrap().clone()
    }

    /// One text field of every result.
    pub fn column(&self, field: &str) -> Vec<String> {
        self.results()
            .iter()
            .map(|result| result[field].as_str().unwrap_or("-").to_owned())
            .collect()
    }

    #[track_caller]
    pub fn result(&self, kind: &str, name: &str) -> Value {
        self.results()
            .into_iter()
            .find(|it| it["kind"] == kind && it["name"] == name)
            .unwrap_or_else(|| panic!("no {kind} {name} in:\n{}", self.stdout))
    }

    pub fn findings(&self) -> Vec<Value> {
        self.results()
            .iter()
            .chain([&self.json()])
            .flat_map(|owner| owner["findings"].as_array().unwrap().clone())
            .collect()
    }

    /// The rule of every finding that is more than a note.
    pub fn rules(&self) -> Vec<String> {
        self.findings()
            .iter()
            .filter(|it| it["severity"] != "note")
            .map(|it| it["rule"].as_str().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    pub fn finding(&self, rule: &str) -> Value {
        self.findings()
            .into_iter()
            .find(|finding| finding["rule"] == rule)
            .unwrap_or_else(|| panic!("no {rule} in:\n{}", self.stdout))
    }

    /// `file:line` of the first finding of this rule.
    #[track_caller]
    pub fn place_of(&self, rule: &str) -> String {
        format!(
            "{}:{}",
            self.finding(rule)["file"].as_str().unwrap(),
            self.finding(rule)["line"]
        )
    }

    /// What `--diff` says that a field will be.
    #[track_caller]
    pub fn after(&self, kind: &str, name: &str, field: &str) -> Value {
        let changes = self.result(kind, name)["diff"].as_array().unwrap().clone();
        changes
            .iter()
            .find(|change| change["field"] == field)
            .unwrap_or_else(|| panic!("no {field} in {changes:#?}"))["after"]
            .clone()
    }
}
