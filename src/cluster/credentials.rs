//! Runs a kubeconfig's credential plugin. kube would run it three times, blocking and with no time limit.

use std::{io::IsTerminal, process::Stdio, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde_json::json;
use tokio::process::Command;

use crate::model::Object;

/// Long enough to sign in through a browser.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(120);

/// Replaces the plugin by the token or certificate that it gives.
pub async fn resolve(mut auth: AuthInfo) -> Result<AuthInfo, String> {
    let Some(plugin) = auth
        .exec
        .take()
        .filter(|_| auth.token.is_none() && auth.token_file.is_none())
    else {
        return Ok(auth);
    };
    let name = plugin
        .command
        .as_deref()
        .ok_or("the credential plugin has no command")?;
    let output = tokio::time::timeout(PLUGIN_TIMEOUT, async {
        command(name, &plugin).spawn()?.wait_with_output().await
    })
    .await
    .map_err(|_| format!("the credential plugin `{name}` did not finish"))?
    .map_err(|error| {
        let advice = plugin.install_hint.as_deref().unwrap_or_default();
        format!("the credential plugin `{name}` does not start: {error} {advice}")
            .trim()
            .to_owned()
    })?;
    if !output.status.success() {
        return Err(format!(
            "the credential plugin `{name}` failed ({})",
            output.status
        ));
    }
    let credential =
        crate::yaml::read_value(&String::from_utf8_lossy(&output.stdout)).unwrap_or_default();
    let field = |key: &str| credential["status"].optional_text(key);
    auth.token = field("token").map(Into::into);
    match field("clientCertificateData").zip(field("clientKeyData")) {
        Some((certificate, key)) => {
            auth.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            auth.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
        None if auth.token.is_none() => {
            return Err(format!(
                "the credential plugin `{name}` gave no credentials"
            ));
        }
        None => {}
    }
    Ok(auth)
}

fn command(name: &str, plugin: &ExecConfig) -> Command {
    let interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never)
        && std::io::stdin().is_terminal();
    let mut info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": interactive}});
    if plugin.provide_cluster_info {
        info.set(&["spec", "cluster"], json!(plugin.cluster));
    }
    let variables = plugin
        .env
        .iter()
        .flatten()
        .filter_map(|entry| entry.get("name").zip(entry.get("value")));
    let mut command = Command::new(name);
    command
        .args(plugin.args.iter().flatten())
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", info.to_string());
    command
        .stdin(if interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    command
}
