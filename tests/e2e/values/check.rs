//! `pkgfn values --check`.

use pkgfn_fixture::run;
use serde_json::{Value, json};

use super::{command, install, ytt_folder};
use crate::support::{assert_has, failure};

fn schema() -> Value {
    json!({
        "additionalProperties": false,
        "examples": {"not": "a list"},
        "required": ["domain", "replicas"],
        "properties": {
            "domain": {"type": "string", "required": true},
            "replicas": {"type": "integer", "minimum": 0, "exclusiveMinimum": true, "default": 1},
            "size": {"type": "string", "enum": ["s", "m"], "nullable": true},
            "port": {"x-kubernetes-int-or-string": true, "default": 80},
            "either": {"nullable": true, "oneOf": [{"type": "string"}, {"type": "boolean"}]},
            "slip": {"type": "string", "default": 80},
            "users": {"type": "array", "items": {"$ref": "#/definitions/user"}},
            "open": {"properties": {"colour": {"type": "string"}}},
        },
        "definitions": {"user": {"properties": {"password": {"type": "string", "pattern": "^.{20}$"}}}},
    })
}

#[test]
fn values_that_fit_pass_by_open_apis_rules() {
    let folder = ytt_folder(&[], schema());
    folder.write("values.yml", "domain: a\nsize: null\neither: null\nport: http\nopen: {color: red}\n");
    let output = command(&folder, "values", &["--check", "--values", "values.yml"]).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    assert_has(&text, &["fit its valuesSchema", "does not name `open.color`; did you mean `colour`?"]);
}

#[test]
fn all_errors_come_at_once_with_their_lines_and_no_values() {
    let folder = ytt_folder(&[], schema());
    folder.write("install.yml", install("users:\n- password: hunter2\nsize: hunter3\n"));
    folder.write("values.yml", "port: [hunter4]\r\nreplica: 3\r\nslip: null");
    let given = ["-f", "install.yml", "--values", "values.yml", "--set", "replicas=0"];
    let error = failure(command(&folder, "values", &given).arg("--check"));
    assert_has(
        &error,
        &[
            "`domain` is required",
            "`users[0].password` does not match",
            "secret/mine/values.yml:2",
            "`size` must be one of",
            "`port` must be of type integer or string, not array\n  --> values.yml:1",
            "unknown value `replica`\n  --> values.yml:2",
            "did you mean `replicas`?",
            "`slip` must be of type string, not null",
            "`replicas` is less than or equal to",
        ],
    );
    assert!(!error.contains("hunter"), "{error}");
    // The schema is documentation, so the same values render.
    assert_has(&run(&mut command(&folder, "render", &given)), &["replica: 3"]);
}

#[test]
fn a_default_that_breaks_a_rule_asks_for_a_value() {
    let inner = json!({"additionalProperties": false, "properties": {"host": {"type": "string", "default": "", "minLength": 1}}});
    let folder = ytt_folder(&[], json!({"properties": {"db": inner}}));
    assert_has(&failure(&mut command(&folder, "values", &["--check"])), &["`db.host` is shorter", "its default"]);
    run(&mut command(&folder, "values", &["--check", "--set", "db.host=a"]));
}

#[test]
fn without_a_values_schema_the_templates_decide() {
    let folder = ytt_folder(&[("schema.yml", "#@data/values-schema\n---\nreplicas: 1\n")], Value::Null);
    assert_has(&run(&mut command(&folder, "values", &["--check", "--set", "replicas=2"])), &["has no valuesSchema"]);
    assert_has(&failure(&mut command(&folder, "values", &["--check", "--set", "replicas=x"])), &["must be of type"]);
}

#[test]
fn a_schema_or_a_file_that_cannot_be_read_is_no_pass() {
    let folder = ytt_folder(&[], json!({"properties": {"a": {"type": "int"}}}));
    assert_has(&failure(&mut command(&folder, "values", &["--check"])), &["the valuesSchema is not valid", "/a/type"]);
    let folder = ytt_folder(&[], json!({}));
    folder.write("values.yml", "replicas:\u{a0}3\n");
    assert_has(&failure(&mut command(&folder, "values", &["--check", "--values", "values.yml"])), &["no-break space"]);
}
