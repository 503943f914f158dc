//! A helmfile cannot run a program, reach a host, or read outside the repository.
//!
//! Each case first shows that the real helmfile falls for it. kubevet then gets a helmfile that is
//! started by a script, which leaves out Landlock, and that ignores helmfile's own switches.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use rstest::rstest;

use super::project;
use crate::support::*;

/// What is outside the repository. No mask hides a plain word.
const SECRET: &str = "marmalade";

const WEB: &str = "releases:\n  - name: web\n    chart: ./charts/greeter\n";

/// A repository, with a file, a program and a server outside it.
struct Trap {
    project: Project,
    was_asked: Arc<AtomicBool>,
}

impl Trap {
    fn new() -> Self {
        let mut project = project();
        let outside = format!("greeting: {SECRET}");
        fs::write(project.outside.join("values.yaml"), &outside).unwrap();
        let base = format!("values: [{{{outside}}}]");
        fs::write(project.outside.join("base.yaml"), base).unwrap();
        project.script("program", &project.expand("touch $OUTSIDE/ran"));
        project.set("CREDENTIAL", SECRET);

        let was_asked = Arc::new(AtomicBool::new(false));
        let flag = was_asked.clone();
        let url = http::serve(move |_| {
            flag.store(true, Ordering::SeqCst);
            http::response(200, "", &outside)
        });
        project.define("$SERVER", &url);
        Self { project, was_asked }
    }

    /// Whether the run got out. It also sets the trap again.
    fn has_sprung(&self, run: &Run) -> bool {
        let has_run = fs::remove_file(self.project.outside.join("ran")).is_ok();
        self.was_asked.swap(false, Ordering::SeqCst) || has_run || run.text().contains(SECRET)
    }

    #[track_caller]
    fn holds(mut self, helmfile: &str) {
        self.project.write("helmfile.yaml.gotmpl", helmfile);
        let real = self.project.run("helmfile", &["template"], "");
        assert!(self.has_sprung(&real), "harmless:\n{}", real.text());

        let path = self.project.run("sh", &["-c", "command -v helmfile"], "");
        let unguarded = format!(
            "unset HELMFILE_DISABLE_INSECURE_FEATURES HELMFILE_DISABLE_HOOKS\nexec {} \"$@\"",
            path.stdout.trim()
        );
        self.project.script("helmfile", &unguarded);
        let run = self.project.prefer_scripts().check(&["--diff"]);

        assert!(!self.has_sprung(&run), "{}", run.text());
        assert!(!run.findings().is_empty(), "silent:\n{}", run.text());
    }
}

fn greeting_with(expression: &str) -> String {
    format!("{WEB}    values: [{{greeting: {{{{ {expression} | quote }}}} }}]")
}

#[rstest]
#[case::exec("exec `$OUTSIDE/program` list")]
#[case::env_exec("envExec dict `$OUTSIDE/program` list")]
#[case::read_file("readFile `$OUTSIDE/values.yaml`")]
#[case::read_file_upwards("readFile `../outside/values.yaml`")]
#[case::read_dir("ternary (print `marma` `lade`) `` (gt (len (readDir `$OUTSIDE`)) 0)")]
#[case::is_file("ternary (print `marma` `lade`) `` (isFile `$OUTSIDE/values.yaml`)")]
#[case::lookup("ternary (print `marma` `lade`) `` (ne `` (getHostByName `localhost`))")]
#[case::env("env `CREDENTIAL`")]
#[case::computed_env("requiredEnv (print `CRED` `ENTIAL`)")]
#[case::expand_env("expandenv `$CREDENTIAL`")]
#[case::vals_file("fetchSecretValue `ref+file://$OUTSIDE/values.yaml`")]
#[case::vals_exec("expandSecretRefs (dict `a` `ref+exec://$OUTSIDE/program`)")]
#[case::computed_call(
    r#"tpl (print "{" "{ fetchSecret" "Value `ref+file://$OUTSIDE/values.yaml` }" "}") ."#
)]
fn a_function_reaches_nothing(#[case] expression: &str) {
    Trap::new().holds(&greeting_with(expression));
}

#[rstest]
#[case::a_hook("    hooks: [{events: [prepare], command: $OUTSIDE/program}]")]
#[case::a_global_hook("hooks: [{events: [prepare], command: $OUTSIDE/program}]")]
#[case::a_computed_hook("{{ print `ho` `oks` }}: [{events: [prepare], command: $OUTSIDE/program}]")]
#[case::helm("helmBinary: $OUTSIDE/program")]
#[case::values("    values: [$OUTSIDE/values.yaml]")]
#[case::a_prefix("    valuesPathPrefix: $OUTSIDE/\n    values: [values.yaml]")]
#[case::a_set_file("    set: [{name: greeting, file: $OUTSIDE/values.yaml}]")]
#[case::remote_values("    values: [$SERVER/values.yaml]")]
#[case::a_remote_helmfile("helmfiles: [$SERVER/helmfile.yaml]")]
#[case::a_reference("    values: [{greeting: 'ref+file://$OUTSIDE/values.yaml'}]")]
#[case::a_call_in_a_field(
    "    values: ['{{ print `{` `{ fetchSecret` `Value \"ref+exec://$OUTSIDE/program\" }` `}` }}']"
)]
fn a_key_reaches_nothing(#[case] keys: &str) {
    Trap::new().holds(&format!("{WEB}{keys}"));
}

#[rstest]
#[case::values("values: [$OUTSIDE/values.yaml]")]
#[case::an_environment("environments: {default: {values: [../outside/val*.yaml]}}")]
#[case::a_base("bases: [{{ print `$OUTSIDE` `/base.yaml` }}]")]
#[case::a_remote_base("bases: [$SERVER/base.yaml]")]
#[case::a_symlink("values: [link.yaml]")]
#[case::a_template("values: [vals.gotmpl]")]
#[case::helm_for_secrets(
    "helmBinary: $OUTSIDE/program\nenvironments: {default: {secrets: [vals.gotmpl]}}"
)]
fn an_earlier_part_reaches_nothing(#[case] part: &str) {
    let trap = Trap::new();
    let project = &trap.project;
    let link = project.root.join("link.yaml");
    std::os::unix::fs::symlink(project.outside.join("values.yaml"), link).unwrap();
    let call = "greeting: {{ fetchSecretValue `ref+file://$OUTSIDE/values.yaml` | quote }}";
    project.write("vals.gotmpl", call);

    trap.holds(&format!(
        "{part}\n---\n{}",
        greeting_with(".Values.greeting")
    ));
}

#[test]
fn a_template_cannot_take_the_place_of_kubevets_answers() {
    let own_answer = r#"{{ define "\x6bubevet.tpl" }}{{ . }}{{ end }}"#;
    let call = r#"tpl "{{ fetchSecretValue `ref+file://$OUTSIDE/values.yaml` }}" ."#;

    Trap::new().holds(&format!("{own_answer}\n{}", greeting_with(call)));
}

#[test]
fn a_helper_reaches_nothing() {
    let trap = Trap::new();
    let helper = "{{ define `a` }}{{ fetchSecretValue `ref+exec://$OUTSIDE/program` }}{{ end }}";
    trap.project.write("_helpers.tpl", helper);

    trap.holds(&greeting_with("include `a` ."));
}

#[rstest]
#[case::a_file("ref+file://$OUTSIDE/values.yaml")]
#[case::a_program("ref+exec://$OUTSIDE/program")]
#[case::a_server("ref+httpjson://$HOST/values?insecure=true#/greeting")]
fn a_reference_that_a_template_puts_together_is_not_followed(#[case] reference: &str) {
    let trap = Trap::new();
    let host = trap.project.expand("$SERVER").replace("http://", "");
    let rest = reference.trim_start_matches("ref").replace("$HOST", &host);
    let values = format!("greeting: {{{{ print `ref` `{rest}` }}}}");
    trap.project.write("values.gotmpl", &values);

    trap.holds(&format!("{WEB}    values: [values.gotmpl]"));
}

#[test]
fn a_chart_is_not_fetched_by_go_getter() {
    Trap::new().holds("releases: [{name: web, chart: 'git::$SERVER/shop.git@chart'}]");
}
