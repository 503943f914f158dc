//! A folder of manifests with a namespace of its own, and runs of the binary in it.

use std::{
    env, fs,
    io::Write,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use tempfile::TempDir;

use super::{ControlPlane, Run, Value, assert_has, fixture, object, plane, waiting::marker};

pub const BINARY: &str = env!("CARGO_BIN_EXE_kubevet");

/// For [`policy`].
pub const OWN_NAMESPACE: &str =
    "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}";

/// One test's repository. Text that it writes, applies or passes goes through [`Project::expand`].
pub struct Project {
    pub root: PathBuf,
    pub namespace: String,
    /// Beside the root: the home folder, the cache, and temporary files.
    pub outside: PathBuf,
    pub(super) plane: &'static ControlPlane,
    placeholders: Vec<(&'static str, String)>,
    variables: Vec<(String, String)>,
    _folder: TempDir,
}

/// Setting up.
impl Project {
    pub fn new() -> Self {
        let project = Self::without_namespace();
        project.create_namespace();
        project
    }

    /// The namespace has its name, but does not exist.
    pub fn without_namespace() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);

        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        Self::on(plane(), &format!("test-{number}"))
    }

    /// The namespace is not created.
    pub fn on(plane: &'static ControlPlane, namespace: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let parent = folder.path().canonicalize().unwrap();
        let root = parent.join("project");
        let outside = parent.join("outside");
        fs::create_dir_all(&root).unwrap();
        fs::create_dir_all(outside.join("tmp")).unwrap();

        let placeholders = vec![
            ("$NS", namespace.into()),
            ("$OUTSIDE", outside.display().to_string()),
            ("$POLICIES", plane.policies_api().into()),
        ];
        Self {
            root,
            outside,
            namespace: namespace.into(),
            plane,
            placeholders,
            variables: Vec::new(),
            _folder: folder,
        }
    }

    pub fn create_namespace(&self) {
        self.plane
            .admin(&["create", "namespace", &self.namespace], "");
        self.plane.await_account(&self.namespace);
    }

    /// Sets an environment variable for every later run.
    pub fn set(&mut self, name: &str, value: impl ToString) -> &mut Self {
        self.variables.push((name.into(), value.to_string()));
        self
    }

    pub fn use_kubeconfig(&mut self, cluster: &Value, user: &Value) {
        let path = self.outside.join("kubeconfig");
        fs::write(&path, plane::kubeconfig(cluster, user).to_string()).unwrap();
        self.set("KUBECONFIG", path.display());
    }

    /// `$NS` stands for the project's namespace, `$OUTSIDE` for the folder beside its root, and
    /// `$POLICIES` for the version in which the server has admission policies.
    pub fn expand(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (placeholder, value) in &self.placeholders {
            text = text.replace(placeholder, value);
        }
        text
    }

    /// Adds a placeholder to those of [`Project::expand`].
    pub fn define(&mut self, placeholder: &'static str, value: &str) {
        self.placeholders.push((placeholder, value.into()));
    }
}

/// Files.
impl Project {
    pub fn write(&self, path: &str, text: &str) -> &Self {
        self.write_bytes(path, self.expand(text).as_bytes())
    }

    /// Several manifests in one file.
    pub fn write_all(&self, path: &str, manifests: &[String]) -> &Self {
        self.write(path, &manifests.concat())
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

    #[track_caller]
    pub fn edit(&self, path: &str, from: &str, to: &str) -> &Self {
        let text = self.read(path);
        assert_has(&text, from);
        self.write(path, &text.replace(from, to))
    }

    /// Writes a shell script outside the repository, and returns its path.
    pub fn script(&self, name: &str, body: &str) -> String {
        let draft = self.outside.join("draft");
        fs::write(&draft, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();

        // A file that this process wrote may be open in a child that another test is starting,
        // and then cannot be run.
        let path = self.outside.join(name);
        copy_with_cp(&draft, &path);
        path.display().to_string()
    }

    /// Puts those scripts first on PATH.
    pub fn prefer_scripts(&mut self) -> &mut Self {
        let path = format!("{}:{}", self.outside.display(), env::var("PATH").unwrap());
        self.set("PATH", path)
    }

    /// From now on `helm` is Helm 3.
    pub fn use_helm3(&mut self) -> &mut Self {
        let helm3 = which::which("helm3").expect("run scripts/test, which installs the programs");
        symlink(helm3, self.outside.join("helm")).unwrap();
        self.prefer_scripts()
    }

    pub fn copy_fixture(&self, name: &str) -> &Self {
        copy_with_cp(&fixture(name).join("."), &self.root);
        self
    }

    /// The names of what runs have left in the temporary folder.
    pub fn leftovers(&self) -> Vec<String> {
        let entries = self.outside.join("tmp").read_dir().unwrap();
        entries
            .map(|entry| entry.unwrap().file_name().display().to_string())
            .collect()
    }
}

/// The cluster, as an administrator in the project's namespace.
impl Project {
    #[track_caller]
    pub fn admin(&self, arguments: &[&str], input: &str) -> String {
        let arguments = [arguments, &["--namespace", &self.namespace]].concat();
        self.plane.admin(&arguments, &self.expand(input))
    }

    /// Really applies.
    #[track_caller]
    pub fn apply(&self, flags: &[&str], text: &str) {
        self.admin(&[&["apply", "--filename=-"], flags].concat(), text);
    }

    pub fn get(&self, what: &str) -> Value {
        let text = self.admin(&["get", what, "--output=json", "--show-managed-fields"], "");
        serde_json::from_str(&text).unwrap()
    }

    pub fn count(&self, resource: &str) -> usize {
        self.get(resource)["items"].as_array().unwrap().len()
    }

    /// Lets every user do this in the project's namespace, and returns once that is in force.
    pub fn grant(&self, groups: &str, resources: &str, verbs: &str) {
        const API: &str = "rbac.authorization.k8s.io/v1";

        // The second rule grants nothing that exists, and shows when the first has arrived.
        let marker = marker();
        let rules = format!(
            "rules:
  - {{apiGroups: [{groups}], resources: [{resources}], verbs: [{verbs}]}}
  - {{apiGroups: [''], resources: [podtemplates], resourceNames: [{marker}], verbs: [watch]}}"
        );
        let binding = "roleRef: {kind: Role, name: checker}\n\
                       subjects: [{kind: Group, name: 'system:authenticated'}]";

        let role = object(API, "Role", "name: checker", &rules);
        let binding = object(API, "RoleBinding", "name: checker", binding);
        self.apply(&[], &(role + &binding));
        self.await_right("limited", "watch", &format!("podtemplates/{marker}"));
    }
}

/// Programs.
impl Project {
    /// Of the machine's environment only PATH gets through, so no test can reach a real cluster
    /// or forge.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .env("HOME", &self.outside)
            .env("TMPDIR", self.outside.join("tmp"))
            .env("KUBECONFIG", self.plane.kubeconfig("ci"))
            .env("KUBEVET_ALLOW_REMOTE", "127.0.0.1")
            .env("GIT_AUTHOR_NAME", "Test")
            .env("GIT_AUTHOR_EMAIL", "test@example.invalid")
            .env("GIT_COMMITTER_NAME", "Test")
            .env("GIT_COMMITTER_EMAIL", "test@example.invalid")
            .envs(self.variables.iter().cloned());
        command
    }

    pub fn run(&self, program: &str, arguments: &[&str], input: &str) -> Run {
        let mut command = self.command(program);
        command.args(arguments.iter().map(|argument| self.expand(argument)));

        let run = Run::from(output_with(&mut command, input.as_bytes()));
        assert!(!run.stderr.contains("panicked"), "{}", run.stderr);
        run
    }

    /// As an administrator in the project's namespace. `program` is `helm` or `helm3`.
    pub fn helm(&self, program: &str, arguments: &[&str]) -> Run {
        let kubeconfig = format!("--kubeconfig={}", self.plane.kubeconfig("admin").display());
        // On the project's own PATH, `helm` may be the other.
        let program = which::which(program).expect("run scripts/test, which installs the programs");
        let arguments = [arguments, &["--namespace=$NS", &kubeconfig]].concat();
        self.run(program.to_str().unwrap(), &arguments, "")
    }

    /// `signal` is a name such as `INT`.
    pub fn signal(&self, child: &Child, signal: &str) {
        let kill = format!("kill -{signal} {}", child.id());
        self.run("sh", &["-c", &kill], "").exits(0);
    }

    pub fn kubevet(&self, arguments: &[&str]) -> Run {
        self.run(BINARY, arguments, "")
    }

    /// In the project's namespace, for the terminal.
    pub fn check_text(&self, arguments: &[&str]) -> Run {
        self.kubevet(&[&["check", "--namespace", &self.namespace], arguments].concat())
    }

    /// In the project's namespace, with a JSON report.
    pub fn check(&self, arguments: &[&str]) -> Run {
        self.check_text(&[&["--format=json"], arguments].concat())
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        self.run("git", arguments, "").exits(0).stdout.trim().into()
    }

    /// Returns the commit's id. The first also makes the repository, whose remote is
    /// `git@git.example:team/shop.git`.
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
    const API: &str = "admissionregistration.k8s.io/$POLICIES";

    let metadata = format!("name: {name}");
    let rule = format!(
        "{{apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE, UPDATE], \
         resources: [{resources}]}}"
    );
    let policy = format!(
        "spec: {{matchConstraints: {{resourceRules: [{rule}], {selector}}}, \
         validations: [{{expression: \"{expression}\"}}]}}"
    );
    let binding = format!("spec: {{policyName: {name}, validationActions: [Deny]}}");

    object(API, "ValidatingAdmissionPolicy", &metadata, &policy)
        + &object(API, "ValidatingAdmissionPolicyBinding", &metadata, &binding)
}

/// Runs the command to its end, with `input` on its standard input.
pub fn output_with(command: &mut Command, input: &[u8]) -> Output {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => panic!("{:?}: {error}; run scripts/test", command.get_program()),
    };

    let mut stdin = child.stdin.take().unwrap();
    thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

fn copy_with_cp(from: &Path, to: &Path) {
    let status = Command::new("cp").arg("-R").args([from, to]).status();
    assert!(status.unwrap().success());
}
