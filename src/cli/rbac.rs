//! `kubevet rbac`: prints a credential that can dry-run and cannot write.

use anyhow::{Result, bail};
use clap::Args;
use k8s_openapi::api::core::v1::Namespace;

use super::{
    connect,
    options::{ConnectionOptions, parse},
};
use crate::{
    cluster::{
        Target,
        rbac::{self, DeclarationRead},
    },
    deployer::DECLARERS,
    model::{Outcome, Resource},
    report::mask,
    system::files,
    yaml,
};

/// What the credential is called, and how far its rights reach.
#[derive(Args)]
pub struct RbacArguments {
    /// Grant rights only in this namespace; repeat for more [default: the whole cluster]
    #[arg(short, long = "namespace", value_name = "NS", value_delimiter = ',')]
    #[arg(value_parser = parse::dns_label)]
    namespaces: Vec<String>,

    /// Include Secrets. The right to dry-run one is the right to read it
    #[arg(long)]
    secrets: bool,

    /// The name of the account, its roles and the policy
    #[arg(long, default_value = "kubevet", value_parser = parse::dns_label)]
    name: String,

    /// The namespace of the account
    #[arg(long, value_name = "NS", default_value = "kubevet", value_parser = parse::dns_label)]
    account_namespace: String,

    #[command(flatten)]
    connection: ConnectionOptions,
}

pub async fn print_credential(arguments: RbacArguments) -> Result<Outcome> {
    let target = connect(&arguments.connection).await?;
    let aggregated = rbac::aggregated_groups(&target).await?;

    let credential = rbac::Credential {
        name: arguments.name,
        account_namespace: arguments.account_namespace,
        namespaces: arguments.namespaces,
        secrets: arguments.secrets,
        declaration_reads: declaration_reads(&target).await?,
    };
    let Some(manifests) = rbac::manifests(&credential, &target.kinds, aggregated) else {
        bail!(
            "this cluster serves no ValidatingAdmissionPolicy, \
             so nothing could keep the credential from writing; that takes Kubernetes 1.30"
        );
    };

    let mut text = format!(
        "# Apply this as an administrator, then: kubectl create token {} -n {}\n",
        credential.name, credential.account_namespace
    );
    for manifest in &manifests {
        text += "---\n";
        text += &yaml::write(manifest);
    }

    files::print(&mask::document(&text))?;
    Ok(Outcome::Pass)
}

/// Without those in a namespace that the cluster lacks, where no role could be made.
async fn declaration_reads(target: &Target) -> Result<Vec<DeclarationRead>> {
    let namespaces = Resource::of::<Namespace>();
    let mut reads = Vec::new();
    for read in DECLARERS.iter().flat_map(|declarer| declarer.reads()) {
        if let Some(name) = read.namespace
            && target
                .exists(&namespaces, None, name)
                .await
                .known()?
                .is_none()
        {
            continue;
        }
        reads.push(*read);
    }
    Ok(reads)
}
