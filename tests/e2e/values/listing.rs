//! `pkgfn values`: what it prints describes the values, and renders as they do.

use std::process::Command;

use pkgfn_fixture::{Folder, program, run};
use serde_json::{Value, json};

use super::{ECHO, command, install, package, ytt_folder};
use crate::support::{assert_has, documents, failure};

/// The values, after a check that passing them back changes nothing.
#[track_caller]
fn listed(folder: &Folder, more: &[&str]) -> String {
    let printed = run(&mut command(folder, "values", more));
    folder.write("back.yml", &printed);
    let again = run(command(folder, "render", more).args(["--values", "back.yml"]));
    assert_eq!(again, run(&mut command(folder, "render", more)), "{printed}");
    printed
}

const SCHEMA: &str = r#"#@data/values-schema
---
#@schema/desc "How many Pods.\nAt least one."
replicas: 1
#@schema/validation one_of=["a", "b"]
size: a
#@schema/nullable
proxy:
  #@schema/desc "Its address."
  url: ""
users:
- name: ""
  #@schema/desc "May do anything."
  admin: false
db:
  password: change-me
  port: 5432
"#;

#[test]
fn a_ytt_schema_gives_defaults_and_descriptions() {
    let folder = ytt_folder(&[("schema.yml", SCHEMA)], Value::Null);
    let printed = listed(&folder, &[]);
    assert_has(
        &printed,
        &[
            "# How many Pods.\n# At least one.\nreplicas: 1\n",
            "# One of: \"a\", \"b\".\nsize: a\n",
            "proxy: null\n  # Its address.\n  #url: \"\"\n",
            "#   # May do anything.\n#   admin: false\nusers: []\n",
        ],
    );
    folder.write("edited.yml", printed.replace("replicas: 1", "replicas: 4"));
    assert_eq!(documents(&run(&mut command(&folder, "render", &["--values", "edited.yml"])))[0]["seen"]["replicas"], 4);
    assert_has(&listed(&folder, &["--set", "db.port=1"]), &["  password: change-me\n  port: 1\n"]);
}

#[test]
fn a_required_value_is_listed_though_nothing_renders_without_it() {
    let schema = "#@data/values-schema\n---\n#@schema/validation min_len=1\ndomain: \"\"\n";
    let printed = run(&mut command(&ytt_folder(&[("schema.yml", schema)], Value::Null), "values", &[]));
    assert_has(&printed, &["# Required.\ndomain: \"\"\n"]);
}

#[test]
fn plain_data_values_keep_their_comments_types_and_odd_strings() {
    let values = "#@data/values\n---\n#! Port to service.\ntcp: {\"8080\": web}\nswitch: \"no\" #! A word.\n\
                  deep:\n  script: \"a\\n#@ b\\n\\n\"\n  odd: \"a\\u2028 b\\nc\\n\"\n  none: null\nlast: \"x\\n\\n\"\n#! End.\nempty: {}\n";
    let printed = listed(&ytt_folder(&[("values.yml", values)], Value::Null), &[]);
    assert_has(&printed, &["# Port to service.\ntcp:\n  \"8080\": web\n", "# A word.\nswitch: \"no\"\n"]);
}

#[test]
fn the_templates_defaults_win_over_a_values_schema_which_only_describes() {
    let schema = json!({"properties": {
        "replicas": {"type": "integer", "default": 9, "description": "Pods."},
        "extra": {"properties": {"a": {"type": "string", "default": "x"}}},
    }});
    let folder = ytt_folder(&[("values.yml", "#@data/values\n---\nreplicas: 1\n")], schema);
    assert_has(&listed(&folder, &[]), &["# Pods.\nreplicas: 1\n#extra:\n  #a: x\n"]);
    assert_has(&run(&mut command(&folder, "values", &["--schema-only"])), &["# Pods.\n#replicas: 9\n"]);
}

#[test]
fn what_a_secret_or_the_downward_api_sets_is_neither_shown_nor_overridden() {
    let downward = json!({"downwardAPI": {"items": [{"name": "size", "fieldPath": "metadata.name"}]}});
    let schema = SCHEMA.replace("#@schema/validation one_of=[\"a\", \"b\"]\n", "");
    let files = [("schema.yml", schema.as_str()), ("echo.yml", ECHO)];
    let step = json!([{"ytt": {"valuesFrom": [downward]}}]);
    let values = "replicas: 7\ndb: {password: hunter2}\nproxy: {url: inner.example}\n";
    let overlay = install(&format!("#@data/values\n---\n{values}")).replacen(
        "{name: shop}",
        "{name: shop, annotations: {ext.packaging.carvel.dev/ytt-data-values-overlays: ''}}",
        1,
    );
    for install in [install(values), overlay] {
        let folder = Folder::with_files(&[("package.yml", &package(&files, step.clone(), Value::Null))]);
        folder.write("install.yml", install);
        let printed = listed(&folder, &["-f", "install.yml"]);
        assert_has(&printed, &["#replicas:\n", "  #password:\n  port: 5432\n", "Set by the downward API.\n#size:\n"]);
        assert!(["hunter2", "inner.example", "7"].iter().all(|secret| !printed.contains(secret)), "{printed}");
    }
}

#[test]
fn a_chart_gives_its_values_file_with_the_packages_own_over_it() {
    let Some(_) = program("helm") else { return };
    let values = "# -- The image.\nimage:\n  tag: v1 # Its tag.\nlimit: null\nresources: {}\n  # cpu: 1\n";
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {all: {{ toJson .Values | quote }}}\n";
    let files = [
        ("chart/Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"),
        ("chart/values.yaml", values),
        ("chart/templates/a.yaml", template),
        ("ours.yml", "image: {tag: v2}"),
        ("more/values.yml", "#@data/values\n---\nlabel: blue\n"),
    ];
    let steps = |path: &str| {
        let helm = json!({"helmTemplate": {"path": path, "valuesFrom": [{"path": "ours.yml"}]}});
        package(&files, json!([helm, {"ytt": {"paths": ["-", "more"]}}]), Value::Null)
    };
    let folder = Folder::with_files(&[("package.yml", &steps("chart"))]);
    let printed = listed(&folder, &[]);
    let described = "# The image.\nimage:\n  # Its tag.\n  tag: v2\n#limit: null\n\n# cpu: 1\nresources: {}\n";
    assert_has(&printed, &[described, "template step 2 (ytt), run this command with --step 2"]);
    assert_has(&run(&mut command(&folder, "values", &["--step", "ytt"])), &["--values 2=FILE", "label: blue\n"]);

    files.iter().for_each(|(path, text)| drop(folder.write(format!("tree/{path}"), text)));
    run(Command::new("tar").args(["-czf", "chart.tgz", "chart"]).current_dir(folder.join("tree")));
    folder.write("package.yml", steps("chart.tgz"));
    assert_eq!(listed(&folder, &["--from-dir", "tree"]), printed);
}

#[test]
fn a_package_without_values_says_so() {
    assert_has(&listed(&ytt_folder(&[], Value::Null), &[]), &["declares none"]);
    let plain = package(&[("a.yml", "kind: A")], json!([{"kbld": {}}]), Value::Null);
    let folder = Folder::with_files(&[("package.yml", &plain)]);
    assert_eq!(listed(&folder, &[]), "# No template step takes values.\n");
    assert_has(&failure(&mut command(&folder, "values", &["--step", "kbld"])), &["(kbld) takes no values"]);
    assert_has(&failure(&mut command(&folder, "values", &["--schema-only"])), &["has no valuesSchema"]);
}

#[test]
fn a_cue_step_gets_the_values_schemas_defaults_commented_out() {
    let Some(_) = program("cue") else { return };
    let files = [("a.cue", "package a\nreplicas: int | *1\n")];
    let schema = json!({"properties": {"replicas": {"type": "integer", "default": 2}}});
    let folder = Folder::with_files(&[("package.yml", &package(&files, json!([{"cue": {}}]), schema))]);
    assert_has(&listed(&folder, &[]), &["#replicas: 2\n"]);
    assert_eq!(run(&mut command(&folder, "render", &["--set", "replicas=3"])), "replicas: 3\n");
}

#[test]
fn a_pasted_space_that_would_change_what_values_mean_is_refused() {
    let folder = ytt_folder(&[], Value::Null);
    let render = |values: &str| {
        folder.write("values.yml", values.replace('_', "\u{a0}"));
        command(&folder, "render", &["--values", "values.yml"])
    };
    for values in ["db:\n  host:_a\n", "db:\n__host: a\n", "hosts:\n  -_a\n", "# Mine\nhost:_a"] {
        assert_has(&failure(&mut render(values)), &["no-break space", "values.yml:2"]);
    }
    let meant = run(&mut render("a: b_c\nd:\n- 'Note:_e'\nf: |\n  Note:_g\n  _h\n"));
    assert_eq!(documents(&meant)[0]["seen"]["f"], "Note:\u{a0}g\n\u{a0}h\n");
}
