//! Runs a kubeconfig's credential plugin. kube would run it three times, blocking and with no time
//! limit.

use std::{
    io::{self, IsTerminal},
    process::{Output, Stdio},
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

use super::transport::CHECK_THE_KUBECONFIG;
use crate::{model::Failure, system::program, yaml};

/// Long enough to sign in through a browser.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(120);

/// What a plugin prints.
#[derive(Deserialize)]
struct ExecCredential {
    status: IssuedCredentials,
}

/// A token, a certificate with its key in PEM, or both.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IssuedCredentials {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

/// Replaces the plugin by the token or certificate that it gives.
pub async fn resolve(mut auth: AuthInfo) -> Result<AuthInfo, Failure> {
    let Some(plugin) = auth.exec.take() else {
        return Ok(auth);
    };
    if auth.token.is_some() || auth.token_file.is_some() {
        return Ok(auth);
    }
    let Some(name) = &plugin.command else {
        return Err(Failure::set_up(
            "the credential plugin has no command",
            CHECK_THE_KUBECONFIG,
        ));
    };

    let printed = run(name, &plugin).await?;
    let Some(issued) = IssuedCredentials::parse(&printed) else {
        return Err(Failure::Credentials(format!(
            "the credential plugin `{name}` gave no credentials"
        )));
    };
    issued.add_to(&mut auth);
    Ok(auth)
}

/// Returns what the plugin prints.
async fn run(name: &str, plugin: &ExecConfig) -> Result<String, Failure> {
    let problem = match tokio::time::timeout(PLUGIN_TIMEOUT, output_of(name, plugin)).await {
        Ok(Ok(output)) if output.status.success() => {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        Ok(Ok(output)) => format!("failed ({})", output.status),
        Ok(Err(error)) => {
            let advice = plugin.install_hint.as_deref().unwrap_or_default();
            let message =
                format!("the credential plugin `{name}` does not start: {error} {advice}");
            return Err(Failure::set_up(
                message.trim(),
                "install it, and put it on PATH",
            ));
        }
        Err(_) => "did not finish".into(),
    };
    Err(Failure::Credentials(format!(
        "the credential plugin `{name}` {problem}"
    )))
}

/// The plugin keeps kubevet's standard error, where it may ask the user to sign in.
async fn output_of(name: &str, plugin: &ExecConfig) -> io::Result<Output> {
    let mut command = program::async_command(name);
    command.args(plugin.args.iter().flatten());

    for variable in plugin.env.iter().flatten() {
        if let Some(name) = variable.get("name")
            && let Some(value) = variable.get("value")
        {
            command.env(name, value);
        }
    }
    command.env("KUBERNETES_EXEC_INFO", exec_info(plugin));

    if is_interactive(plugin) {
        command.stdin(Stdio::inherit());
    } else {
        command.stdin(Stdio::null());
    }
    command.stdout(Stdio::piped());

    command.spawn()?.wait_with_output().await
}

/// The request that a plugin finds in its environment.
fn exec_info(plugin: &ExecConfig) -> String {
    let mut spec = json!({"interactive": is_interactive(plugin)});
    if plugin.provide_cluster_info {
        spec["cluster"] = json!(plugin.cluster);
    }
    json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}).to_string()
}

fn is_interactive(plugin: &ExecConfig) -> bool {
    plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal()
}

impl IssuedCredentials {
    /// `None` unless there is something to sign in with. Why the text does not parse stays unsaid,
    /// since the error could quote a token.
    fn parse(printed: &str) -> Option<Self> {
        let document = yaml::read_value(printed).ok()?;
        let issued = ExecCredential::deserialize(document).ok()?.status;

        let token = unless_empty(issued.token);
        let certificate = unless_empty(issued.client_certificate_data);
        let key = unless_empty(issued.client_key_data);
        if token.is_none() && (certificate.is_none() || key.is_none()) {
            return None;
        }

        Some(Self {
            token,
            client_certificate_data: certificate,
            client_key_data: key,
        })
    }

    fn add_to(self, auth: &mut AuthInfo) {
        auth.token = self.token.map(Into::into);

        if let Some(certificate) = self.client_certificate_data
            && let Some(key) = self.client_key_data
        {
            auth.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            auth.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
    }
}

fn unless_empty(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::token(r#"{"status": {"token": "t", "clientKeyData": null}}"#, true)]
    #[case::certificate("status: {clientCertificateData: c, clientKeyData: k}", true)]
    #[case::certificate_without_key("status: {clientCertificateData: c}", false)]
    #[case::empty_token(r#"{"status": {"token": ""}}"#, false)]
    #[case::prose("please sign in", false)]
    fn a_plugin_must_give_a_token_or_a_whole_certificate(
        #[case] printed: &str,
        #[case] is_usable: bool,
    ) {
        assert_eq!(IssuedCredentials::parse(printed).is_some(), is_usable);
    }
}
