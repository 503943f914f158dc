//! Finds the server and the credentials, by kubectl's rules.

use std::{path::PathBuf, time::Duration};

use kube::config::{Config, KubeConfigOptions, Kubeconfig};

use crate::model::{Finding, Rule, did_you_mean, list_some};

#[derive(Clone, Debug)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub user: Option<String>,
    pub groups: Vec<String>,
    pub request_timeout: Duration,
    /// Bounds the first contact, credential plugin and retries included.
    pub connect_timeout: Option<Duration>,
    pub concurrency: usize,
    pub qps: Option<f64>,
}

#[derive(Clone)]
pub struct Endpoint {
    /// The context, which is how users know a cluster.
    pub name: String,
    pub(super) config: Config,
    /// Whether what it serves is worth keeping between runs.
    pub(super) lasting: bool,
}

fn no_cluster(message: String, hint: &str) -> Box<Finding> {
    Finding::no_verdict(Rule::NoCluster, message)
        .hint(hint)
        .into()
}

impl Endpoint {
    pub fn loopback(port: u16, certificate: Vec<u8>, token: &str) -> Self {
        let mut config = Config::new(
            format!("https://127.0.0.1:{port}")
                .parse()
                .expect("a valid URL"),
        );
        config.root_cert = Some(vec![certificate]);
        config.auth_info.token = Some(token.into());
        Self {
            name: "sandbox".into(),
            config,
            lasting: false,
        }
    }

    pub async fn find(access: &Access, context: Option<&str>) -> Result<Self, Box<Finding>> {
        let context = context.or(access.context.as_deref());
        let Some(kubeconfig) = read_kubeconfig(access)? else {
            let config = Config::incluster()
                .ok()
                .filter(|_| context.is_none())
                .ok_or_else(|| {
                    let hint =
                        "pass --kubeconfig or set KUBECONFIG; --sandbox checks without a cluster";
                    no_cluster(
                        "there is no kubeconfig, and no in-cluster credentials to use".into(),
                        hint,
                    )
                })?;
            return Ok(Self {
                name: "in-cluster".into(),
                config,
                lasting: true,
            });
        };
        let name = pick_context(&kubeconfig, context)?;
        let options = KubeConfigOptions {
            context: Some(name.clone()),
            ..KubeConfigOptions::default()
        };
        let config = Config::from_custom_kubeconfig(kubeconfig, &options)
            .await
            .map_err(|error| {
                no_cluster(
                    format!("the context `{name}` is unusable: {error}"),
                    "check it with `kubectl config view --minify`",
                )
            })?;
        Ok(Self {
            name,
            config,
            lasting: true,
        })
    }

    pub fn server(&self) -> String {
        self.config
            .cluster_url
            .to_string()
            .trim_end_matches('/')
            .into()
    }
}

/// A kubeconfig that exists but is broken is an error: falling back would ask another cluster than the one meant.
fn read_kubeconfig(access: &Access) -> Result<Option<Kubeconfig>, Box<Finding>> {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let paths: Vec<PathBuf> = match (&access.kubeconfig, listed) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) => std::env::split_paths(&list)
            .filter(|path| path.exists())
            .collect(),
        (None, None) => std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .filter(|it| it.exists())
            .collect(),
    };
    paths
        .iter()
        .try_fold(None, |merged: Option<Kubeconfig>, path| {
            let next = Kubeconfig::read_from(path).and_then(|next| match merged {
                Some(merged) => merged.merge(next),
                None => Ok(next),
            });
            next.map(Some).map_err(|error| {
                // A parse error quotes the file, and the file holds tokens.
                let why = match error {
                    kube::config::KubeconfigError::ReadConfig(error, _) => error.to_string(),
                    _ => "it is not a valid kubeconfig".into(),
                };
                no_cluster(
                    format!("cannot read {}: {why}", path.display()),
                    "check the path, then try `kubectl config view`",
                )
            })
        })
}

fn pick_context(kubeconfig: &Kubeconfig, wanted: Option<&str>) -> Result<String, Box<Finding>> {
    let names: Vec<_> = kubeconfig
        .contexts
        .iter()
        .map(|context| context.name.as_str())
        .collect();
    let choices = format!("pass --context with one of: {}", list_some(&names, 10));
    match wanted
        .or(kubeconfig.current_context.as_deref())
        .filter(|name| !name.is_empty())
    {
        Some(name) if names.contains(&name) => Ok(name.into()),
        _ if names.is_empty() => Err(no_cluster(
            "the kubeconfig has no contexts".into(),
            "sign in to a cluster, or use --sandbox",
        )),
        Some(name) => Err(no_cluster(
            format!("the kubeconfig has no context `{name}`"),
            &did_you_mean(name, names).unwrap_or(choices),
        )),
        None => Err(no_cluster(
            "the kubeconfig has no current context".into(),
            &choices,
        )),
    }
}
