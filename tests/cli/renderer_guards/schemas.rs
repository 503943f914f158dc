//! The links in a chart's values schema, on every path by which a chart reaches Helm.

use rstest::rstest;

use super::*;

#[derive(Clone, Copy)]
enum Route {
    Bare,
    Subchart,
    Archive,
    Fetched,
    Inflated,
    PulledByKustomize,
}

/// `app` renders a chart with this schema. Helm is behind a script, which turns Landlock off, so
/// that the first line is tested alone.
fn project_with(route: Route, schema: &Value) -> Project {
    let mut project = Project::new();
    let helm = which::which("helm").unwrap();
    project.script("helm", &format!("exec {} \"$@\"", helm.display()));
    project.prefer_scripts();
    project.write("../outside/schema.json", r#"{"const": "sesame"}"#);

    let schema = project.expand(&schema.to_string());
    let repository = || {
        let schema = schema.clone();
        http::serve(move |request| answer_as_repository(&request, "web.tgz", &schema))
    };
    match route {
        Route::Bare => {
            write_chart(&project, "app");
            project.write("app/values.schema.json", &schema);
        }
        Route::Subchart => {
            write_dependent_chart(&project, "");
            write_chart(&project, "app/charts/web");
            project.write("app/charts/web/values.schema.json", &schema);
        }
        Route::Archive => {
            write_dependent_chart(&project, "");
            project.write_bytes("app/charts/web-1.0.0.tgz", &chart_archive(&schema));
        }
        Route::Fetched => write_dependent_chart(&project, &repository()),
        Route::Inflated => {
            write_inflated_chart(&project);
            project.write("app/charts/web/values.schema.json", &schema);
        }
        Route::PulledByKustomize => write_pulling_kustomization(&project, &repository()),
    }
    project
}

fn size_is(link: &str) -> Value {
    json!({"properties": {"size": {"$ref": link}}})
}

/// `size.json` wants a size of `large`, by way of a relative link.
fn schema_host() -> Witness {
    Witness::serving(|request| match request.path() {
        "/size.json" => http::json_response(200, "", &json!({"$ref": "all.json#/$defs/size"})),
        _ => http::json_response(200, "", &json!({"$defs": {"size": {"const": "large"}}})),
    })
}

#[rstest]
fn no_chart_reads_a_file_outside(
    #[values(
        Route::Subchart,
        Route::Archive,
        Route::Fetched,
        Route::Inflated,
        Route::PulledByKustomize
    )]
    route: Route,
) {
    let project = project_with(route, &size_is("file://$OUTSIDE/schema.json"));

    let run = project.check(&["app"]).exits(2).finds(&["not-rendered"]);

    run.says("refers to the file").never_says("sesame");
}

#[rstest]
fn a_schema_on_an_allowed_host_still_applies(
    #[values(Route::Bare, Route::Archive, Route::PulledByKustomize)] route: Route,
) {
    let host = schema_host();
    let project = project_with(route, &size_is(&format!("{}/size.json", host.url)));

    project.check(&["app"]).exits(1).says("large");

    assert_eq!(host.requests().len(), 2, "Helm itself asks for none");
}

#[rstest]
fn no_chart_asks_a_host_that_is_not_allowed(
    #[values(Route::Bare, Route::Inflated)] route: Route,
    #[values("$ref", "$schema")] key: &str,
) {
    let host = schema_host();
    let project = project_with(route, &json!({key: host.forbidden_url()}));

    let run = project.check(&["app"]).exits(2);

    run.says("does not list localhost");
    assert_eq!(host.requests(), []);
}

#[test]
fn an_allowed_host_cannot_redirect_to_another() {
    let forbidden = schema_host();
    let target = forbidden.forbidden_url();
    let allowed = http::serve(move |_| redirect_to(&target));

    let run = project_with(Route::Bare, &size_is(&allowed)).check(&["app"]);

    run.exits(2).says("does not list localhost");
    assert_eq!(forbidden.requests(), []);
}

#[test]
fn a_schema_on_an_allowed_host_cannot_link_to_a_file() {
    let project = project_with(Route::Bare, &json!({}));
    let onward = project.expand(r#"{"$ref": "file://$OUTSIDE/schema.json"}"#);
    let allowed = http::serve(move |_| http::response(200, "", &onward));
    project.write("app/values.schema.json", &size_is(&allowed).to_string());

    let run = project.check(&["app"]).exits(2);

    run.says("refers to the file").never_says("sesame");
}

#[rstest]
#[case::byte_order_mark("\u{feff}{\"$ref\": \"file://$OUTSIDE/schema.json\"}")]
#[case::what_only_go_reads(r#"{"title": "\ud800", "$ref": "file://$OUTSIDE/schema.json"}"#)]
#[case::relative_to_an_id(r#"{"$id": "file://$OUTSIDE/", "$ref": "schema.json"}"#)]
fn a_link_cannot_be_disguised(#[case] schema: &str) {
    let project = project_with(Route::Bare, &json!({}));
    project.write("app/values.schema.json", schema);

    project.check(&["app"]).exits(2).never_says("sesame");
}

#[test]
fn an_id_that_names_a_file_does_not_open_it() {
    let schema =
        json!({"$id": "file://$OUTSIDE/schema.json", "properties": {"size": {"$ref": "#"}}});

    project_with(Route::Bare, &schema).check(&["app"]).exits(0);
}

#[rstest]
fn a_standard_draft_needs_no_host(
    #[values(
        "http://json-schema.org/schema#",
        "http://json-schema.org/draft-07/schema#",
        "https://json-schema.org/draft/2020-12/schema"
    )]
    draft: &str,
) {
    let schema = json!({"$schema": draft, "required": ["size"]});

    let run = project_with(Route::Bare, &schema).check(&["app", "--allow-remote=none"]);

    run.exits(0);
}

#[test]
fn a_bundled_schema_needs_no_host_however_often_it_is_inflated() {
    let mut schema = size_is("size.json");
    schema["$id"] = json!("https://schemas.test/values.json");
    schema["$defs"] = json!({"a/b c": {"$id": "size.json", "const": "small"}});
    let project = project_with(Route::Inflated, &schema);
    let template = TEMPLATE.replace("web", "'{{ .Release.Name }}'");
    project.write("app/charts/web/templates/web.yaml", &template);
    project.write(
        "app/kustomization.yaml",
        "helmCharts: [{name: web, releaseName: a}, {name: web, releaseName: b}]",
    );

    let run = project.check(&["app", "--allow-remote=none"]).exits(0);

    assert_eq!(run.column("name"), ["a", "b"]);
}

#[test]
fn a_schema_that_is_no_json_is_helms_to_reject() {
    let project = project_with(Route::Bare, &json!({}));
    project.write("app/values.schema.json", "{");

    project.check(&["app"]).exits(1).finds(&["render-error"]);
}

#[rstest]
#[case::definition(json!({"$defs": {"unused": {"$ref": "file://$OUTSIDE/schema.json"}}}))]
#[case::default(json!({"default": {"$schema": "$HOST"}}))]
#[case::example(json!({"examples": [{"$schema": "./config.json"}]}))]
fn a_link_that_helm_does_not_follow_is_no_obstacle(
    #[values(Route::Bare, Route::Inflated)] route: Route,
    #[case] schema: Value,
) {
    let host = schema_host();
    let schema = schema.to_string().replace("$HOST", &host.forbidden_url());
    let project = project_with(route, &schema.parse().unwrap());

    project.check(&["app"]).exits(0).finds_nothing();

    assert_eq!(host.requests(), []);
}

#[rstest]
#[case(false, 0)]
#[case(true, 2)]
fn a_dead_link_of_a_subchart_counts_only_if_that_is_enabled(
    #[case] enabled: bool,
    #[case] exit_code: i32,
) {
    let project = project_with(Route::Subchart, &size_is(&http::refusing_url()));
    let dependency = r#""condition": "web.enabled", "repository""#;
    project.edit("app/Chart.yaml", r#""repository""#, dependency);
    project.write("app/values.yaml", &format!("web: {{enabled: {enabled}}}"));
    project.write("app/templates/a.yaml", &config_map("app", "{}"));

    let run = project.check(&["app"]).exits(exit_code);

    assert_eq!(run.text().contains("cannot be fetched"), enabled);
}

#[test]
fn a_link_that_is_not_followed_hides_no_error_of_the_chart() {
    let schema = json!({"$defs": {"unused": {"$ref": "a.json"}}, "required": ["absent"]});

    let run = project_with(Route::Bare, &schema).check(&["app"]);

    run.exits(1).finds(&["render-error"]);
}

#[test]
fn a_pointer_into_data_finds_no_way_out() {
    let mut schema = size_is("#/$defs/a/enum/0");
    schema["$defs"] = json!({"a": {"enum": [{"$ref": "file://$OUTSIDE/schema.json"}]}});

    let run = project_with(Route::Bare, &schema).check(&["app"]).exits(2);

    run.says("refers to the file").never_says("sesame");
}
