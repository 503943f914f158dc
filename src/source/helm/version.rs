//! Which Helm is on `PATH`.

use tokio::sync::OnceCell;

use super::StagedChart;
use crate::{model::Finding, repo::versions::parse_version, source::not_rendered};

/// The first whose dry run lets a template see the cluster.
const OLDEST: semver::Version = semver::Version::new(3, 13, 0);

/// The major versions, which deploy differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HelmVersion {
    Three,
    /// Or a later one.
    #[default]
    Four,
}

impl StagedChart<'_> {
    pub async fn helm_version(&self) -> Result<HelmVersion, Box<Finding>> {
        let printed = self.printed_version().await?;
        HelmVersion::of(printed).map_err(|why| not_rendered(why).into())
    }

    /// Helm is asked once in a run.
    pub(super) async fn printed_version(&self) -> Result<&'static str, Box<Finding>> {
        static VERSION: OnceCell<String> = OnceCell::const_new();

        let ask = async || {
            let mut command = self.command("version");
            command.arg("--short");
            match self.run(command, &[]).await {
                Ok(printed) => Ok(printed.text.trim().to_owned()),
                Err(failure) => Err(Box::new(self.finding_of(failure))),
            }
        };
        VERSION.get_or_try_init(ask).await.map(String::as_str)
    }
}

impl HelmVersion {
    /// `printed` is like `v3.19.0+g3d8990f`.
    fn of(printed: &str) -> Result<Self, String> {
        let release = printed.split(['-', '+']).next().unwrap_or_default();
        match parse_version(release) {
            Some(version) if version.major > 3 => Ok(Self::Four),
            Some(version) if version >= OLDEST => Ok(Self::Three),
            _ => Err(format!(
                "a release takes Helm {OLDEST} or later, and this is `{printed}`"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("v3.19.0+g3d8990f", Some(HelmVersion::Three))]
    #[case("v3.13", Some(HelmVersion::Three))]
    #[case("v4.0.0-rc.1+gabcdef0", Some(HelmVersion::Four))]
    #[case("v3.12.3+g3a31588", None)]
    #[case("", None)]
    fn major_version_is_read(#[case] printed: &str, #[case] expected: Option<HelmVersion>) {
        assert_eq!(HelmVersion::of(printed).ok(), expected);
    }
}
