//! A sandbox in which one of kubevet's own steps fails.

use crate::support::{
    project::{OWN_NAMESPACE, policy},
    *,
};

#[test]
fn a_rehearsal_whose_quota_cannot_be_put_into_force_is_no_pass() {
    let project = Project::new();
    let frozen_status = policy("$NS", "resourcequotas/status", OWN_NAMESPACE, "false");
    project.apply(&[], &frozen_status);
    project.await_policies();

    // Once in force, this quota refuses every Pod that asks for no CPU.
    let quota = object("v1", "ResourceQuota", "name: a", "spec: {hard: {cpu: 1}}");
    project.write_all("a.yaml", &[quota, deployment("web", "", "")]);

    let run = project.check(&["--rehearse"]).exits(2);
    run.says("the sandbox has failed");
}
