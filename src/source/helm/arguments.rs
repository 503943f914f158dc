//! The options of `helm template`. Every value from a manifest goes after an `=` or into a file, so
//! none can become a flag.

use std::path::Path;

use super::{Helm, SetFile};
use crate::{
    cluster::Capabilities, model::Finding, source::renderer::staging_failed, system::files,
};

impl Helm {
    /// Tells Helm where the release goes. `capabilities` is `None` if the cluster is out of reach.
    pub(super) fn release_options(
        &self,
        unit_namespace: Option<&str>,
        capabilities: Option<&Capabilities>,
    ) -> Vec<String> {
        let mut options = Vec::new();

        let default_namespace = capabilities.map(|cluster| cluster.default_namespace.as_str());
        let namespace = self.namespace.as_deref().or(unit_namespace);
        if let Some(namespace) = namespace.or(default_namespace) {
            options.push(format!("--namespace={namespace}"));
        }
        if self.includes_crds {
            options.push("--include-crds".into());
        }

        let Some(cluster) = capabilities else {
            return options;
        };
        if !self.has_flag("--kube-version") {
            options.push(format!("--kube-version={}", cluster.version));
        }
        if !self.has_flag("--api-versions") {
            options.push(format!("--api-versions={}", cluster.api_versions.join(",")));
        }
        options
    }

    /// Writes each set of values to a file in `scratch`, and returns the options that name those.
    pub(super) fn stage_values(
        &self,
        staged_chart: &Path,
        scratch: &Path,
    ) -> Result<Vec<String>, Box<Finding>> {
        let mut options = Vec::new();
        let mut stage = |flag: &str, contents: Vec<u8>| {
            let file = format!("values-{}", options.len());
            options.push(format!("{flag}={file}"));
            files::write(&scratch.join(file), contents).map_err(staging_failed)
        };

        for values in &self.values {
            stage("--values", values.read(staged_chart)?)?;
        }
        for SetFile { name, contents } in &self.files {
            stage(&format!("--set-file={name}"), contents.read(staged_chart)?)?;
        }
        Ok(options)
    }

    fn has_flag(&self, name: &str) -> bool {
        self.flags.iter().any(|flag| flag.starts_with(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::helm::RemoteChart;

    fn release() -> Helm {
        let chart = RemoteChart {
            repository: "oci://charts.example".into(),
            name: "web".into(),
            version: "1.0.0".into(),
        };
        Helm::remote(chart, "web")
    }

    fn cluster() -> Capabilities {
        Capabilities {
            version: "v1.33.0".into(),
            api_versions: vec!["v1".into(), "apps/v1".into()],
            default_namespace: "default".into(),
        }
    }

    #[test]
    fn the_cluster_fills_in_what_nobody_says() {
        assert_eq!(
            release().release_options(None, Some(&cluster())),
            [
                "--namespace=default",
                "--include-crds",
                "--kube-version=v1.33.0",
                "--api-versions=v1,apps/v1",
            ]
        );
    }

    #[test]
    fn what_the_release_says_overrides_the_unit_and_the_cluster() {
        let mut release = release();
        release.namespace = Some("own".into());
        release.includes_crds = false;
        release.flags.push("--kube-version=1.20".into());

        assert_eq!(
            release.release_options(Some("unit"), Some(&cluster())),
            ["--namespace=own", "--api-versions=v1,apps/v1"]
        );
    }
}
