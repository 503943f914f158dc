//! An Argo CD plugin that only runs helmfile.

use super::{greeters, greeting, project};
use crate::{
    gitops_argocd::{app, install_crds},
    support::*,
};

const HELMFILE: &str = r#"environments: {production: {}}
---
releases:
  - name: web
    chart: ../charts/greeter
    values:
      - greeting: {{ env "ARGOCD_APP_NAME" }} {{ requiredEnv "WORD" }} {{ .Environment.Name }}
  - {name: removed, chart: ../charts/greeter, installed: false}
"#;

fn with_application() -> Project {
    const PLUGIN: &str = "plugin: {name: hf, env: [{name: WORD, value: in}, \
                          {name: HELMFILE_ENVIRONMENT, value: production}]}";
    install_crds();
    let project = project();
    project.write(".kubevet.yaml", "plugins: {hf: helmfile}");
    project.write("shop/helmfile.yaml.gotmpl", HELMFILE);
    project.write(
        "app.yaml",
        &app("shop", &format!("path: shop, {PLUGIN}"), ""),
    );
    project.commit();
    project
}

#[test]
fn the_application_deploys_the_releases() {
    let run = with_application().check(&["--diff"]).exits(0);

    assert_eq!(greeters(&run), ["web"]);
    assert_eq!(run.result("ConfigMap", "web")["unit"], "shop");
    assert_eq!(greeting(&run, "web"), "shop in production");
}

#[test]
fn a_change_to_the_helmfile_selects_the_application() {
    let project = with_application();
    project.edit("shop/helmfile.yaml.gotmpl", "name: web", "name: cart");

    let run = project.check(&["--changed-since=HEAD"]).exits(0);

    assert_eq!(greeters(&run), ["cart"]);
}
