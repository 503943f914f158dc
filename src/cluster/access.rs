//! Finds the server and the credentials, by kubectl's rules.

use std::{
    env,
    io::ErrorKind,
    path::{Path, PathBuf},
    time::Duration,
};

use kube::config::{Config, Kubeconfig, KubeconfigError};

use super::dialling::Dialling;
use crate::model::{Effect, Finding, Rule, did_you_mean, list_some};

/// How many contexts a hint lists.
const CONTEXTS_SHOWN: usize = 10;

/// How the user asks to reach a cluster, and how hard it may be pressed.
#[derive(Clone, Debug)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Whom to impersonate, with `groups`.
    pub user: Option<String>,
    pub groups: Vec<String>,
    pub request_timeout: Duration,
    /// Bounds the first contact, credential plugin and retries included.
    pub connect_timeout: Option<Duration>,
    /// The most requests in flight.
    pub concurrency: usize,
    /// The most requests per second.
    pub qps: Option<f64>,
}

/// An API server's address, with the credentials for it.
#[derive(Clone)]
pub struct Endpoint {
    /// The context, which is how users know a cluster.
    pub name: String,
    pub(super) dialling: Dialling,
    /// Whether what it serves is worth keeping between runs.
    pub(super) lasting: bool,
}

impl Access {
    /// The context that the kubeconfig itself chooses. One that cannot be read chooses none, and is
    /// reported by whatever connects.
    pub fn current_context(&self) -> Option<String> {
        read_kubeconfig(self).ok()??.current_context
    }

    /// The name and the server of each context. A kubeconfig that cannot be read has none.
    pub fn contexts(&self) -> Vec<(String, String)> {
        let kubeconfig = read_kubeconfig(self).ok().flatten().unwrap_or_default();
        let server_of = |name: &str| {
            let cluster = kubeconfig
                .clusters
                .iter()
                .find(|cluster| cluster.name == name)?;
            cluster.cluster.as_ref()?.server.clone()
        };

        let mut contexts = Vec::new();
        for named in &kubeconfig.contexts {
            let server = named
                .context
                .as_ref()
                .and_then(|context| server_of(&context.cluster));
            contexts.push((named.name.clone(), server.unwrap_or_default()));
        }
        contexts
    }
}

impl Endpoint {
    /// The cluster of `context`, or else of the context that `access` or the kubeconfig names.
    /// Without a kubeconfig, it is the cluster that kubevet runs in.
    pub fn find(access: &Access, context: Option<&str>) -> Result<Self, Box<Finding>> {
        let context = context.or(access.context.as_deref());

        match read_kubeconfig(access)? {
            Some(kubeconfig) => Self::from_kubeconfig(&kubeconfig, context),
            // Whoever names a context does not mean whichever cluster this happens to run in.
            None if context.is_some() => Err(no_kubeconfig()),
            None => Self::in_cluster(),
        }
    }

    /// A sandbox's API server.
    pub fn loopback(port: u16, certificate: Vec<u8>, token: &str) -> Self {
        let url = format!("https://127.0.0.1:{port}");
        let mut config = Config::new(url.parse().expect("a valid URL"));
        config.root_cert = Some(vec![certificate]);
        config.auth_info.token = Some(token.into());

        Self {
            name: "sandbox".into(),
            dialling: Dialling::direct(config),
            lasting: false,
        }
    }

    /// The server's URL, without a slash at its end.
    pub fn server(&self) -> String {
        let url = self.dialling.config.cluster_url.to_string();
        url.trim_end_matches('/').into()
    }

    fn from_kubeconfig(
        kubeconfig: &Kubeconfig,
        context: Option<&str>,
    ) -> Result<Self, Box<Finding>> {
        let name = pick_context(kubeconfig, context)?;
        let dialling = Dialling::of_context(kubeconfig, &name).map_err(|failure| {
            let finding = failure.finding().with_effect(Effect::NoVerdict);
            finding.prefixed(&format!("the context `{name}` is unusable"))
        })?;

        Ok(Self {
            name,
            dialling,
            lasting: true,
        })
    }

    fn in_cluster() -> Result<Self, Box<Finding>> {
        let config = Config::incluster().map_err(|_| no_kubeconfig())?;
        Ok(Self {
            name: "in-cluster".into(),
            dialling: Dialling::direct(config),
            lasting: true,
        })
    }
}

/// All kubeconfigs as one. One that exists but is broken is an error: falling back would ask
/// another cluster than the one meant.
fn read_kubeconfig(access: &Access) -> Result<Option<Kubeconfig>, Box<Finding>> {
    let mut merged = None;
    for path in kubeconfig_paths(access) {
        let next = add_kubeconfig(merged, &path).map_err(|error| unreadable(&path, &error))?;
        merged = Some(next);
    }
    Ok(merged)
}

/// A file that `--kubeconfig` names must exist. The others count only if they do.
fn kubeconfig_paths(access: &Access) -> Vec<PathBuf> {
    if let Some(path) = &access.kubeconfig {
        return vec![path.clone()];
    }

    let mut paths = Vec::new();
    if let Some(list) = env::var_os("KUBECONFIG")
        && !list.is_empty()
    {
        paths.extend(env::split_paths(&list));
    } else if let Some(home) = env::home_dir() {
        paths.push(home.join(".kube/config"));
    }
    paths.retain(|path| path.exists());
    paths
}

/// kube opens the file itself, since it resolves the paths in it against the file's folder.
fn add_kubeconfig(earlier: Option<Kubeconfig>, path: &Path) -> Result<Kubeconfig, KubeconfigError> {
    let next = Kubeconfig::read_from(path)?;
    match earlier {
        Some(earlier) => earlier.merge(next),
        None => Ok(next),
    }
}

fn pick_context(kubeconfig: &Kubeconfig, wanted: Option<&str>) -> Result<String, Box<Finding>> {
    let contexts = kubeconfig.contexts.iter();
    let names: Vec<_> = contexts.map(|context| context.name.as_str()).collect();
    if names.is_empty() {
        let hint = "sign in to a cluster, or use --sandbox";
        return Err(no_cluster("the kubeconfig has no contexts", hint));
    }

    let choices = list_some(&names, CONTEXTS_SHOWN);
    let hint = format!("pass --context with one of: {choices}");

    match wanted.or(kubeconfig.current_context.as_deref()) {
        None | Some("") => Err(no_cluster("the kubeconfig has no current context", &hint)),
        Some(name) if names.contains(&name) => Ok(name.into()),
        Some(name) => Err(no_cluster(
            format!("the kubeconfig has no context `{name}`"),
            &did_you_mean(name, names).unwrap_or(hint),
        )),
    }
}

fn no_kubeconfig() -> Box<Finding> {
    no_cluster(
        "there is no kubeconfig, and no in-cluster credentials to use",
        "pass --kubeconfig or set KUBECONFIG; --sandbox checks without a cluster",
    )
}

fn unreadable(path: &Path, error: &KubeconfigError) -> Box<Finding> {
    let (rule, why) = match error {
        KubeconfigError::ReadConfig(error, _) if error.kind() == ErrorKind::NotFound => {
            (Rule::NoCluster, error.to_string())
        }
        KubeconfigError::ReadConfig(error, _) => (Rule::ConnectionUnusable, error.to_string()),
        // A parse error quotes the file, and the file holds tokens.
        _ => (
            Rule::ConnectionUnusable,
            "it is not a valid kubeconfig".into(),
        ),
    };

    let finding = Finding::no_verdict(rule, format!("cannot read {}: {why}", path.display()));
    Box::new(finding.hint("check the path, then try `kubectl config view`"))
}

fn no_cluster(message: impl Into<String>, hint: &str) -> Box<Finding> {
    Box::new(Finding::no_verdict(Rule::NoCluster, message).hint(hint))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kubeconfig() -> Kubeconfig {
        let contexts = json!([{"name": "staging"}, {"name": "production"}]);
        serde_json::from_value(json!({"current-context": "staging", "contexts": contexts})).unwrap()
    }

    #[test]
    fn a_named_context_wins_over_the_current_one() {
        let picked = |wanted| pick_context(&kubeconfig(), wanted).unwrap();

        assert_eq!(picked(None), "staging");
        assert_eq!(picked(Some("production")), "production");
    }

    #[test]
    fn a_misspelt_context_never_falls_back_to_the_current_one() {
        let finding = pick_context(&kubeconfig(), Some("prodution")).unwrap_err();

        assert_eq!(finding.hint.unwrap(), "did you mean `production`?");
    }
}
