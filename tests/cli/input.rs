//! Files, folders and standard input, good and bad.

use crate::support::{project::BINARY, *};

#[test]
fn each_bad_file_gets_one_message_with_its_place_and_hides_no_other() {
    let project = Project::new();
    project.write("good.yaml", &config_map("good", "{}"));
    let bomb: String = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    for (contents, code, rule, line) in [
        (
            b"kind: Pod\nmetadata:\n  name: a\n   x: 1\n".to_vec(),
            1,
            "parse-error",
            4,
        ),
        (
            b"apiVersion: v1\nmetadata: {name: a}\n".into(),
            1,
            "not-a-manifest",
            1,
        ),
        (
            b"apiVersion: v1\nkind: Pod\nmetadata: {}\n".into(),
            1,
            "not-a-manifest",
            3,
        ),
        (b"replicas: 3\n".into(), 1, "not-a-manifest", 1),
        (
            b"{\"kind\": \"Pod\",\n\"metadata\": ]}".into(),
            1,
            "parse-error",
            2,
        ),
        (b"\x7fELF\x00\x01\xff".into(), 1, "parse-error", 1),
        (format!("a0: &a0 x\n{bomb}").into(), 1, "input-limit", 7),
        (vec![b'#'; 33 << 20], 1, "input-limit", 1),
        (b"# nothing\n".into(), 2, "no-objects", 1),
    ] {
        let run = project
            .write_bytes("bad.yaml", &contents)
            .check(&["bad.yaml", "good.yaml"])
            .exits(code);
        assert_eq!(
            (run.rules(), run.place_of(rule)),
            (vec![rule.into()], format!("bad.yaml:{line}"))
        );
        assert!(run.finding(rule)["hint"].is_string());
        assert_eq!(run.column("verdict"), ["accepted"]);
    }
    let run = project
        .check(&["absent.yaml", "good.yaml"])
        .exits(2)
        .says("absent.yaml");
    assert_eq!(
        (run.rules(), run.results().len()),
        (vec!["path-unreadable".into()], 1)
    );
}

#[test]
fn no_objects_is_no_pass() {
    let project = Project::without_namespace();
    assert_eq!(
        project
            .write("values.yaml", "a: 1")
            .check(&["--on-unchecked=warn"])
            .exits(2)
            .rules(),
        ["no-objects"]
    );
}

#[test]
fn a_walk_honours_gitignore_and_exclude_and_counts_what_it_passes_over() {
    let project = Project::new();
    for name in [
        "a.yaml",
        ".k8s/b.yml",
        "build/c.yaml",
        "old/d.yaml",
        "e.txt",
    ] {
        project.write(name, &config_map(&name.replace(['/', '.'], ""), "{}"));
    }
    project
        .write(".gitignore", "build/\n")
        .write("values.yaml", "kind: Deployment\n")
        .write(".github/workflows/ci.yml", "on: push\n");
    assert_eq!(
        project.check(&["--exclude=old"]).exits(0).column("file"),
        [".k8s/b.yml", "a.yaml"]
    );
    project.check_text(&[]).says("passed over 2 files");
}

#[test]
fn standard_input_json_lists_and_files_from_windows_are_read() {
    let project = Project::new();
    let windows = format!(
        "\u{FEFF}{}",
        config_map("utf16", "{a: é}").replace('\n', "\r\n")
    );
    project.write_bytes(
        "a.yaml",
        &windows
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    project
        .write("b.json", r#"{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "item"}}]}"#);
    let run = project
        .run(
            BINARY,
            &["check", "-n", "$NS", "--format=json", "--diff", ".", "-"],
            &config_map("piped", "{a: x, a: z}"),
        )
        .exits(0);
    assert_eq!(run.column("name"), ["utf16", "item", "piped"]);
    assert_eq!(
        (
            run.after("ConfigMap", "utf16", ".data.a"),
            run.place_of("duplicate-key")
        ),
        (json!("é"), "<stdin>:6".into())
    );
}

#[test]
fn a_symlink_out_of_the_repository_is_refused() {
    let project = Project::new();
    std::fs::write(
        project.outside.join("private.yaml"),
        config_map("private", "{}"),
    )
    .unwrap();
    std::os::unix::fs::symlink("../outside/private.yaml", project.root.join("link.yaml")).unwrap();
    assert_eq!(
        project.check(&[]).exits(1).never_says("private").rules(),
        ["outside-repository"]
    );
    project.check(&["--repo-root=.."]).exits(0);
}
