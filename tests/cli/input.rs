//! Files, folders and standard input, good and bad.

use std::os::unix::fs::symlink;

use rstest::rstest;

use crate::support::{project::BINARY, *};

const MEBIBYTE: usize = 1024 * 1024;

/// Each line has nine aliases of the line before it.
fn alias_bomb() -> String {
    let mut text = String::from("a0: &a0 x\n");
    for level in 1..12 {
        let aliases = format!("*a{},", level - 1).repeat(9);
        text += &format!("a{level}: &a{level} [{aliases}]\n");
    }
    text
}

fn with_a_good_file() -> Project {
    let project = Project::new();
    project.write("good.yaml", &config_map("good", "{}"));
    project
}

#[rstest]
#[case::bad_indent("kind: Pod\nmetadata:\n  name: a\n   x: 1\n", 1, "parse-error", 4)]
#[case::no_kind("apiVersion: v1\nmetadata: {name: a}\n", 1, "not-a-manifest", 1)]
#[case::no_name("apiVersion: v1\nkind: Pod\nmetadata: {}\n", 1, "not-a-manifest", 3)]
#[case::values_file("replicas: 3\n", 1, "not-a-manifest", 1)]
#[case::broken_json("{\"kind\": \"Pod\",\n\"metadata\": ]}", 1, "parse-error", 2)]
#[case::binary(b"\x7fELF\x00\x01\xff", 1, "parse-error", 1)]
#[case::alias_bomb(alias_bomb(), 1, "input-limit", 7)]
#[case::huge("#".repeat(33 * MEBIBYTE), 1, "input-limit", 1)]
#[case::only_a_comment("# nothing\n", 2, "no-objects", 1)]
fn a_bad_file_gets_one_message_with_its_place_and_hides_no_other(
    #[case] contents: impl AsRef<[u8]>,
    #[case] exit_code: i32,
    #[case] rule: &str,
    #[case] line: usize,
) {
    let project = with_a_good_file();
    project.write_bytes("bad.yaml", contents.as_ref());

    let run = project
        .check(&["bad.yaml", "good.yaml"])
        .exits(exit_code)
        .finds(&[rule]);

    assert_eq!(run.place_of(rule), format!("bad.yaml:{line}"));
    assert!(run.finding(rule)["hint"].is_string());
    assert_eq!(run.column("verdict"), ["accepted"]);
}

#[test]
fn what_only_the_deployers_parser_refuses_is_rejected() {
    let project = with_a_good_file();
    let settings = object(
        "v1",
        "ConfigMap",
        "name: a",
        "data: {url: http://shop?id=1}",
    );
    project.write("bad.yaml", &settings);

    let run = project.check(&[]).exits(1).finds(&["parse-error"]);

    assert_eq!(run.place_of("parse-error"), "bad.yaml:5");
    assert_eq!(run.column("verdict"), ["rejected", "accepted"]);
}

#[test]
fn an_absent_file_is_named_and_hides_no_other() {
    let project = with_a_good_file();

    let run = project.check(&["absent.yaml", "good.yaml"]).exits(2);

    assert_eq!(run.results().len(), 1);
    run.finds(&["path-unreadable"]).says("absent.yaml");
}

#[test]
fn no_objects_is_no_pass() {
    let project = Project::without_namespace();
    project.write("values.yaml", "a: 1");

    project
        .check(&["--on-unchecked=warn"])
        .exits(2)
        .finds(&["no-objects"]);
}

#[test]
fn a_walk_honours_gitignore_and_exclude_and_counts_what_it_passes_over() {
    let project = Project::new();
    for path in [
        "a.yaml",
        ".k8s/b.yml",
        "build/c.yaml",
        "old/d.yaml",
        "e.txt",
    ] {
        let name = path.replace(['/', '.'], "");
        project.write(path, &config_map(&name, "{}"));
    }
    project.write(".gitignore", "build/\n");
    project.write("values.yaml", "kind: Deployment\n");
    project.write(".github/workflows/ci.yml", "on: push\n");

    let run = project.check(&["--exclude=old"]).exits(0);
    assert_eq!(run.column("file"), [".k8s/b.yml", "a.yaml"]);

    project.check_text(&[]).says("passed over 2 files");
}

/// As PowerShell writes it: UTF-16 with a byte order mark, and CRLF.
fn from_windows(text: &str) -> Vec<u8> {
    let text = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_file_from_windows_is_read() {
    let project = Project::new();
    project.write_bytes("a.yaml", &from_windows(&config_map("utf16", "{a: é}")));

    let run = project.check(&["--diff"]).exits(0);

    assert_eq!(run.after("ConfigMap", "utf16", ".data.a"), "é");
}

#[test]
fn the_items_of_a_json_list_are_read() {
    let project = Project::new();
    let items = json!([{"metadata": {"name": "item"}}]);
    let list = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": items});
    project.write("a.json", &list.to_string());

    let run = project.check(&[]).exits(0);

    assert_eq!(run.column("name"), ["item"]);
}

#[test]
fn standard_input_is_read_beside_the_files() {
    let project = with_a_good_file();
    let piped = config_map("piped", "{a: x, a: z}");

    let arguments = ["check", "-n", "$NS", "--format=json", ".", "-"];
    let run = project.run(BINARY, &arguments, &piped).exits(0);

    assert_eq!(run.column("name"), ["good", "piped"]);
    assert_eq!(run.place_of("duplicate-key"), "<stdin>:6");
}

#[test]
fn a_symlink_out_of_the_repository_is_refused() {
    let project = Project::new();
    project.write("../outside/private.yaml", &config_map("private", "{}"));
    symlink("../outside/private.yaml", project.root.join("link.yaml")).unwrap();

    let run = project.check(&[]).exits(1);
    run.finds(&["outside-repository"]).never_says("private");

    project.check(&["--repo-root=.."]).exits(0);
}
