//! `pkgfn test`.

use std::fs;

use pkgfn_fixture::{Folder, program, run, workspace_root};
use serde_json::{Value, json};

use crate::support::{assert_has, failure, pkgfn};
use crate::values::{install, package};

const SCHEMA: &str = "#@data/values-schema\n---\nreplicas: 1\npassword: built-in\nteam: shop\n";
const TEMPLATE: &str = r#"#@ load("@ytt:data", "data")
#@ load("@ytt:base64", "base64")
#@ print("rendering")
#@ data.values.team != "nobody" or fail("there is no team " + data.values.team)
---
kind: Deployment
metadata: {name: web, labels: {app.kubernetes.io/name: web}}
spec:
  replicas: #@ data.values.replicas
  team: #@ data.values.team
  env:
  - {name: A, value: b}
  - name: URL
    value: #@ "db://me:" + data.values.password + "@db"
---
kind: Secret
metadata: {name: db}
data:
  password: #@ base64.encode(data.values.password)
"#;

fn shop(schema: Value, files: &[(&str, &str)]) -> Folder {
    let folder = Folder::with_files(files);
    let steps = json!([{"ytt": {}}, {"kbld": {}}]);
    folder.write("package.yml", package(&[("schema.yml", SCHEMA), ("shop.yml", TEMPLATE)], steps, schema));
    folder
}

/// Runs the cases in `tests`, of which some must fail, and returns stdout.
#[track_caller]
fn failed(folder: &Folder, more: &[&str]) -> String {
    let output = pkgfn(folder, &["test", "tests"]).args(more).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert_eq!(output.status.code(), Some(1), "{stdout}{stderr}");
    assert_has(&stderr, &["cases failed"]);
    stdout
}

fn passed(folder: &Folder, more: &[&str]) -> String {
    run(pkgfn(folder, &["test", "tests"]).args(more))
}

#[test]
fn the_hello_examples_cases_pass() {
    let folder = Folder::new();
    let output = run(pkgfn(&folder, &["test", "examples/hello"]).current_dir(workspace_root()));
    assert_has(&output, &["ok   examples/hello/tests/defaults.test.yml\n", "3 passed, 0 failed"]);
}

#[test]
fn a_snapshot_is_written_on_request_and_a_change_shows_as_a_diff() {
    let folder = shop(Value::Null, &[("tests/a.test.yml", "expect: {snapshot: true}")]);
    assert_has(&failed(&folder, &[]), &["there is no snapshot tests/a.snapshot.yml", "--update"]);
    assert_has(&passed(&folder, &["--update"]), &["1 passed, 0 failed, 1 updated"]);

    // As an editor on Windows saves it. An update leaves that alone.
    let saved = fs::read_to_string(folder.join("tests/a.snapshot.yml")).unwrap();
    folder.write("tests/a.snapshot.yml", format!("\u{feff}{}", saved.trim_end().replace('\n', "\r\n")));
    assert!(passed(&folder, &["--update"]).ends_with("1 passed, 0 failed\n"));

    folder.write("tests/a.test.yml", "values: {replicas: 2}\nexpect: {snapshot: true}");
    assert_has(
        &failed(&folder, &[]),
        &["FAIL tests/a.test.yml", "@@ Deployment web @@", "-   replicas: 1", "+   replicas: 2"],
    );
    passed(&folder, &["--update"]);
    passed(&folder, &[]);

    let before = fs::read(folder.join("tests/a.snapshot.yml")).unwrap();
    folder.write("tests/a.test.yml", "expect: {snapshot: true, objects: [kind: Job]}");
    failed(&folder, &["--update"]);
    assert_eq!(fs::read(folder.join("tests/a.snapshot.yml")).unwrap(), before);
}

#[test]
fn every_assertion_can_hold_and_fail() {
    let case = r#"
values: {replicas: 3}
expect:
  objects:
  - kind: Deployment
    count: 1
    fields: {spec.replicas: 3, 'metadata.labels.app\.kubernetes\.io/name': web, "spec.env[0]": {value: b, name: A}}
    contains: {spec.env: {name: URL}, spec.team: sho}
    matches: {spec.team: ^s.*p$}
    absent: [spec.paused]
  - {kind: Job, count: 0}
  - {kind: Secret, fields: {data.password: YnVpbHQtaW4=}}
"#;
    let wrong = r#"
expect:
  objects:
  - kind: Deployment
    fields: {spec.replicas: "1", spec.none: null, "spec.env[0]": {name: A}}
    contains: {spec.env: {name: B}}
    matches: {spec.team: ^x}
    absent: [spec.team]
  - {kind: Deployment, name: wbe}
  - {kind: Secret, count: 0}
  - {kind: Secret, fields: {data.password: x}}
"#;
    let folder = shop(Value::Null, &[("tests/right.test.yml", case), ("tests/deep/wrong.test.yaml", wrong)]);
    assert_has(
        &failed(&folder, &["--jobs", "2"]),
        &[
            "ok   tests/right.test.yml\n",
            "Deployment web: `spec.replicas` is 1, and should be \"1\"\n       --> tests/deep/wrong.test.yaml:5",
            "`spec.none` is missing, and should be null",
            "should be {\"name\":\"A\"}",
            "should contain {\"name\":\"B\"}",
            "should match `^x`",
            "should be absent",
            "found 0 objects with kind `Deployment`, name `wbe`, and expected at least 1",
            "found 1 objects with kind `Secret`, and expected 0",
            "`data.password` is \"<redacted>\"",
            "1 passed, 1 failed",
        ],
    );
    assert_has(&passed(&folder, &["--only", "right"]), &["1 passed, 0 failed"]);
}

#[test]
fn an_expected_error_must_come_from_the_values_schema_or_the_templates() {
    let folder = shop(
        json!({"properties": {"replicas": {"maximum": 5}}}),
        &[
            ("tests/1.test.yml", "values: {team: nobody}\nexpect: {error: no team nobody}"),
            ("tests/2.test.yml", "values: {replicas: 6}\nexpect: {error: greater than the maximum}"),
            ("tests/3.test.yml", "expect: {error: no team}"),
            ("tests/4.test.yml", "values: {replicas: x}\nexpect: {error: 4.test.yml}"),
            ("tests/5.test.yml", "expect: {}\nvalues:\n  team: nobody\n  replicas: 6\n"),
            ("tests/6.test.yml", "app: other\nexpect: {error: no app named}"),
        ],
    );
    assert_has(
        &failed(&folder, &[]),
        &[
            "ok   tests/1.test.yml\nok   tests/2.test.yml\nFAIL tests/3.test.yml\n     it rendered, and should fail",
            "FAIL tests/4.test.yml\n     the error should have `4.test.yml`",
            "valuesSchema: `replicas` is greater than the maximum of 5\n       --> tests/5.test.yml:4",
            "there is no team nobody",
            "log: rendering",
            "2 passed, 4 failed",
        ],
    );
}

#[test]
fn a_malformed_case_or_none_is_an_error_before_any_runs() {
    for (name, case, cause) in [
        ("a.test.yml", "value: {replicas: 2}\nexpect: {}", "did you mean `values`?"),
        ("a.test.yml", "expect: {snapshots: true}", "did you mean `snapshot`?"),
        ("a.test.yml", "expect: {objects: [{kind: A, feilds: {a: 1}}]}", "did you mean `fields`?"),
        ("a.test.yml", "values: {replicas: 2}", "missing field `expect`"),
        ("a.test.yml", "expect:\n  error:\n", "`expect.error` has no value"),
        ("a.test.yml", "expect: {error: ''}", "`expect.error` is empty"),
        ("a.test.yml", "expect: {error: a, snapshot: true}", "has both"),
        ("a.test.yml", "expect: {objects: [{kind: A, fields: }]}", "`fields` has no value"),
        ("a.test.yml", "expect: {objects: [{count: 0, absent: [a]}]}", "`count: 0`"),
        ("a.test.yml", "expect: {objects: [{matches: {a: '('}}]}", "unclosed group"),
        ("a.test.yml", "expect: {}\nexpect: {}", "duplicate key"),
        ("a.test.yml", "expect: {}\n---\nexpect: {}", "one YAML document"),
        ("a.test.yml", "", "one YAML document"),
        ("a.test.yml", "valuesFiles: [gone.yml]\nexpect: {error: gone}", "reading tests/gone.yml"),
        ("a_test.yml", "expect: {}", "is not named as a case"),
        ("a.json", r#"{"expect": {}}"#, "is not named as a case"),
        ("a.test.yml.txt", "expect: {}", "is not named as a case"),
        ("values.yml", "replicas: 2", "there are no test cases in tests"),
    ] {
        let folder = shop(Value::Null, &[(&format!("tests/{name}"), case)]);
        assert_has(&failure(&mut pkgfn(&folder, &["test", "tests"])), &[cause]);
    }
    let folder = shop(Value::Null, &[("tests/a.test.yml", "expect: {}")]);
    assert_has(&failure(&mut pkgfn(&folder, &["test", "tests", "--only", "b"])), &["no case has `b`"]);
    folder.write("tests/a.Test.YML", "expect: {}");
    assert_has(&failure(&mut pkgfn(&folder, &["test", "tests"])), &["would share a snapshot"]);
}

#[test]
fn no_secret_from_outside_a_cases_folder_reaches_a_snapshot() {
    let folder = shop(
        Value::Null,
        &[
            ("private/install.yml", &install("password: hunter2\nteam: tigers\nreplicas: 77\n")),
            ("private/values.yml", "password: hunter3\nreplicas: 4\n"),
            ("tests/install.yml", &install("team: lions\n")),
            ("tests/secret.test.yml", "files: [../private/install.yml]\nexpect: {snapshot: true}"),
            ("tests/file.test.yml", "valuesFiles: [../private/values.yml]\nexpect: {snapshot: true}"),
            ("tests/own.test.yml", "files: [install.yml]\nexpect: {snapshot: true}"),
        ],
    );
    passed(&folder, &["--update"]);
    passed(&folder, &[]);
    let [secret, file, own] = ["secret", "file", "own"]
        .map(|name| fs::read_to_string(folder.join(format!("tests/{name}.snapshot.yml"))).unwrap());
    assert_has(&secret, &["replicas: <redacted>", "team: <redacted>", "db://me:<redacted>@db", "password: <redacted>"]);
    assert_has(&file, &["replicas: 4", "db://me:<redacted>@db", "password: <redacted>"]);
    assert_has(&own, &["team: lions", "password: <redacted>"]);
    assert!(!format!("{secret}{file}").contains("hunter"));

    folder.write("private/values.yml", "team: nobody\n");
    assert_has(&failed(&folder, &[]), &["there is no team <redacted>"]);
}

#[test]
fn a_difference_that_cannot_be_seen_is_spelt_out() {
    let folder = shop(Value::Null, &[("tests/a.test.yml", "values: {team: caf\u{e9}}\nexpect: {snapshot: true}")]);
    passed(&folder, &["--update"]);
    let saved = fs::read_to_string(folder.join("tests/a.snapshot.yml")).unwrap();
    folder.write("tests/a.snapshot.yml", saved.replace('\u{e9}', "e\u{301}"));
    assert_has(&failed(&folder, &[]), &["-   team: cafe<U+0301>", "a combining mark"]);
    folder.write("tests/a.snapshot.yml", format!("```yaml\n{saved}```\n"));
    assert_has(&failed(&folder, &[]), &["Markdown code fence"]);
}

#[test]
fn a_loosely_written_path_or_kind_does_not_make_a_check_hold() {
    let case = "expect:\n  objects:\n  - {kind: deployment, count: 0}\n  - kind: Deployment\n    \
                absent: [metadata.labels.app.kubernetes.io/name, spec.env.name, 'spec[0]']";
    let right = "expect: {objects: [{kind: deployment, fields: {metadata.labels.app.kubernetes.io/name: web}, \
                 absent: [metadata.labels.app.kubernetes.io/part-of, 'spec.env[2].name', spec.team.size]}]}";
    let folder = shop(Value::Null, &[("tests/a.test.yml", case), ("tests/b.test.yml", right)]);
    assert_has(
        &failed(&folder, &[]),
        &[
            "found 1 objects with kind `deployment`",
            "io/name` is \"web\", and should be absent",
            "`spec.env.name` has a key where there is a list",
            "`spec[0]` has an index where there is a map",
            "ok   tests/b.test.yml",
        ],
    );
}

#[test]
fn a_case_stands_in_for_the_cluster_and_its_snapshot_keeps_whole_floats() {
    let Some(_) = program("helm") else { return };
    let template = r#"kind: A
version: {{ .Capabilities.KubeVersion.Version }}
api: {{ .Capabilities.APIVersions.Has "x.io/v1" }}
password: {{ (lookup "v1" "Secret" "default" "db").data.password | b64dec }}
ratio: 1.0
"#;
    let case = "kubernetesVersion: 1.29.3\nkubernetesAPIs: [x.io/v1]\nobserved: [../cluster]\n\
                expect: {snapshot: true, objects: [fields: {version: v1.29.3, api: true, password: hunter2}]}";
    let files = [("Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"), ("templates/a.yaml", template)];
    let steps = json!([{"helmTemplate": {"kubernetesVersion": {}, "kubernetesAPIs": {}}}]);
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: default}, stringData: {password: hunter2}}";
    let folder = Folder::with_files(&[("tests/a.test.yml", case), ("cluster/db.yml", secret)]);
    folder.write("package.yml", package(&files, steps, Value::Null));
    passed(&folder, &["--update"]);
    passed(&folder, &[]);
    assert_has(&fs::read_to_string(folder.join("tests/a.snapshot.yml")).unwrap(), &["password: <redacted>"]);
}
