//! Each file under `fixtures/repositories` is a test: a git repository with a first commit that is
//! deployed, a change, and the record of what came of really deploying that. kubevet must say the
//! same beforehand.
//!
//! The real Helm and kubectl deploy both commits of their cases, and are held to the record too.
//! Under `scripts/test-argocd`, so is a real Argo CD.

mod argocd;
mod by_hand;
mod case;
mod helm;
mod kubelet;
mod record;
mod repository;
mod short_form;
mod stage;

use std::path::PathBuf;

use rstest::rstest;

use self::{case::Case, repository::Repository, stage::stage};

#[rstest]
fn agrees(
    #[base_dir = "fixtures/repositories"]
    #[files("*/*.yaml")]
    file: PathBuf,
) {
    let case = Case::read(&file);
    let _turn = stage().take_turn(&case);

    let repository = Repository::with_first_commit_deployed(&case);
    repository.commit_the_change();

    record::assert_verdict(&case, &repository.project, repository.check());
    stage().plane.assert_only_dry_runs_were_sent();

    if (stage().argocd.is_some() || case.is_deployed_in_every_run()) && case.can_be_deployed() {
        let deploy = repository.deploy_the_change();
        record::assert_deploy(&case, &repository.project, deploy);
    }
}
