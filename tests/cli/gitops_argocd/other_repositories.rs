//! Sources in other git repositories, which the real git serves over HTTP.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use rstest::rstest;

use super::{REPOSITORY, app, deployed, project};
use crate::support::*;

/// Each commit has one ConfigMap in `k8s`: `old` at the tag v1.0.0, and `new` at v1.1.0 and main.
struct Library {
    project: Project,
    first_commit: String,
    url: String,
    requests: Arc<AtomicUsize>,
}

impl Library {
    fn new() -> Self {
        let project = Project::without_namespace();
        let first_commit = project
            .write("k8s/a.yaml", &config_map("old", "{}"))
            .commit();
        project.git(&["tag", "--annotate", "--message=first", "v1.0.0"]);
        project
            .write("k8s/a.yaml", &config_map("new", "{}"))
            .commit();
        project.git(&["tag", "v1.1.0"]);

        let requests = Arc::new(AtomicUsize::new(0));
        let (counter, root) = (requests.clone(), project.root.clone());
        let server = http::serve(move |request| {
            counter.fetch_add(1, Ordering::SeqCst);
            http::answer_as_git(&request, &root)
        });
        let url = format!("{server}/library.git");
        Self {
            project,
            first_commit,
            url,
            requests,
        }
    }

    fn user(&self, revision: &str) -> Project {
        user_of(&self.url, revision)
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

fn user_of(url: &str, revision: &str) -> Project {
    let application = app(
        "shop",
        &format!("path: k8s, targetRevision: '{revision}'"),
        "",
    );
    let project = project();
    project.write(
        "app.yaml",
        &application.replace(REPOSITORY, &format!("repoURL: '{url}'")),
    );
    project
}

#[rstest]
#[case("HEAD", "new")]
#[case("main", "new")]
#[case("v1.0.0", "old")]
#[case("1.x", "new")]
#[case("~1.0", "old")]
fn a_revision_is_fetched(#[case] revision: &str, #[case] name: &str) {
    let run = Library::new().user(revision).check(&[]).exits(0);

    assert_eq!(deployed(&run), [format!("shop/{name}")]);
}

#[test]
fn a_short_hash_is_found_in_the_history() {
    let library = Library::new();

    let run = library.user(&library.first_commit[..8]).check(&[]).exits(0);

    assert_eq!(deployed(&run), ["shop/old"]);
}

#[test]
fn a_commit_is_fetched_once() {
    let library = Library::new();
    let user = library.user(&library.first_commit);
    user.check(&[]).exits(0);
    let requests = library.requests();

    let run = user.check(&[]).exits(0);

    assert_eq!(deployed(&run), ["shop/old"]);
    assert_eq!(library.requests(), requests);
}

#[test]
fn a_branch_that_has_moved_is_fetched_again_and_a_fault_is_shown_in_its_repository() {
    let library = Library::new();
    let user = library.user("main");
    user.check(&[]).exits(0);
    library
        .project
        .write("k8s/a.yaml", &config_map("a", "{bad key: x}"))
        .commit();

    user.check(&[])
        .exits(1)
        .says("127.0.0.1/library/k8s/a.yaml");
}

#[rstest]
fn a_revision_that_the_repository_lacks_is_an_error(
    #[values("master", "v2.0.0", "3.x", "abcdef1")] revision: &str,
) {
    let run = Library::new().user(revision).check(&[]).exits(1);

    run.finds(&["source-missing"]).says(revision);
}

#[test]
fn its_folder_hides_no_folder_of_this_repository() {
    let library = Library::new();
    let user = library.user("main");
    user.write("k8s/a.yaml", &config_map("own", "{bad key: x}"));

    user.check(&[]).exits(1).says("bad key");
}

#[test]
fn a_host_that_is_not_allowed_is_not_asked() {
    let library = Library::new();

    let run = library
        .user("main")
        .check(&["--allow-remote=none"])
        .exits(2);

    run.finds(&["not-rendered"]).says("--allow-remote");
    assert_eq!(library.requests(), 0);
}

#[test]
fn a_redirect_is_not_followed_past_the_allowed_hosts() {
    let library = Library::new();
    let elsewhere = library.url.replace("127.0.0.1", "localhost");
    let redirecting = http::serve(move |_| {
        let location = format!("location: {elsewhere}/info/refs?service=git-upload-pack\r\n");
        http::response(302, &location, "")
    });

    user_of(&format!("{redirecting}/library.git"), "main")
        .check(&[])
        .exits(2);

    assert_eq!(library.requests(), 0);
}

#[rstest]
fn a_folder_of_this_machine_is_no_repository(#[values("", "file://")] scheme: &str
) {
    let library = Library::new();
    let url = format!("{scheme}{}", library.project.root.display());

    let run = user_of(&url, "main").check(&[]).exits(2);

    assert!(deployed(&run).is_empty());
}

#[test]
fn a_host_that_never_answers_is_given_up_on() {
    let silent = http::serve(|_| {
        http::hang();
        Vec::new()
    });

    let run = user_of(&format!("{silent}/library.git"), "main").check(&["--render-timeout=1s"]);

    run.exits(2).says("--render-timeout");
}
