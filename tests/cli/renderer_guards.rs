//! What holds a renderer, and all that it starts. Only 127.0.0.1 is an allowed host, so `localhost`
//! stands for one that is not. A name in `.test` is only ever given to a proxy on loopback.

mod hosts;
mod processes;
mod schemas;

use std::sync::{Arc, Mutex};

use crate::support::{http::Request, *};

const CHART: &str = "{apiVersion: v2, name: web, version: 1.0.0}";
const TEMPLATE: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}}";
const VALUES: &str = "size: small";
const INDEX: &str = "
apiVersion: v1
entries:
  web: [{apiVersion: v2, name: web, version: 1.0.0, urls: ['$ARCHIVE']}]
";

fn write_chart(project: &Project, folder: &str) {
    project.write(&format!("{folder}/Chart.yaml"), CHART);
    project.write(&format!("{folder}/values.yaml"), VALUES);
    project.write(&format!("{folder}/templates/web.yaml"), TEMPLATE);
}

/// `app` is a kustomization that inflates the chart in `app/charts/web`.
fn write_inflated_chart(project: &Project) {
    write_chart(project, "app/charts/web");
    project.write(
        "app/kustomization.yaml",
        "helmCharts: [{name: web, releaseName: web}]",
    );
}

fn chart_archive(schema: &str) -> Vec<u8> {
    tar_gz(&[
        ("web/Chart.yaml", CHART.as_bytes()),
        ("web/values.yaml", VALUES.as_bytes()),
        ("web/values.schema.json", schema.as_bytes()),
        ("web/templates/web.yaml", TEMPLATE.as_bytes()),
    ])
}

/// `app` is a chart that has only the dependency `web`.
fn write_dependent_chart(project: &Project, repository: &str) {
    let chart = json!({
        "apiVersion": "v2", "name": "app", "version": "1.0.0",
        "dependencies": [{"name": "web", "version": "1.0.0", "repository": repository}],
    });
    project.write("app/Chart.yaml", &chart.to_string());
}

/// `app` is a kustomization that pulls `web`.
fn write_pulling_kustomization(project: &Project, repository: &str) {
    let chart =
        json!({"name": "web", "releaseName": "web", "version": "1.0.0", "repo": repository});
    let kustomization = json!({"helmCharts": [chart]});
    project.write("app/kustomization.yaml", &kustomization.to_string());
}

/// Answers as a repository that has `web`, whose index says that the archive is at `archive_url`.
fn answer_as_repository(request: &Request, archive_url: &str, schema: &str) -> Vec<u8> {
    if request.path().ends_with("/index.yaml") {
        return http::response(200, "", INDEX.replace("$ARCHIVE", archive_url));
    }
    http::response(200, "", chart_archive(schema))
}

fn redirect_to(url: &str) -> Vec<u8> {
    http::response(302, &format!("location: {url}\r\n"), "")
}

/// A server that remembers what it was asked.
struct Witness {
    url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Witness {
    fn serving(handler: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let remembered = requests.clone();
        let url = http::serve(move |request| {
            remembered.lock().unwrap().push(request.clone());
            handler(&request)
        });
        Self { url, requests }
    }

    fn forbidden_url(&self) -> String {
        self.url.replace("127.0.0.1", "localhost")
    }

    fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}
