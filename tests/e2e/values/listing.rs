//! `pkgfn values`: what it prints describes the values, and renders as they do.

use std::process::Command;

use pkgfn_fixture::archive::tgz;
use pkgfn_fixture::{Cluster, Folder, program, run};
use serde_json::{Value, json};

use super::{ECHO, command, install, package, ytt_folder};
use crate::support::{assert_has, documents, failure, pkgfn};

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

const CHART_ECHO: &str = "kind: A\nseen: {{ toJson .Values }}\n";

#[test]
fn subcharts_defaults_are_listed_under_their_keys_and_commented_out() {
    let Some(_) = program("helm") else { return };
    let chart = "apiVersion: v2\nname: a\nversion: 1.0.0\ndependencies:\n\
                 - {name: db, version: 1.0.0, alias: main}\n\
                 - {name: cache, version: 1.0.0, condition: cache.enabled}\n\
                 - {name: near, version: 1.0.0, repository: 'file://../near'}\n";
    let named = |name: &str| format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}");
    let folder = Folder::with_files(&[
        ("package.yml", &package(&[], json!([{"helmTemplate": {"path": "a"}}]), Value::Null)),
        ("tree/a/Chart.yaml", chart),
        ("tree/a/values.yaml", "main: {port: 1}\ncache: {enabled: false}\nnear: {}\n"),
        ("tree/a/templates/a.yaml", CHART_ECHO),
        ("tree/a/charts/c/Chart.yaml", &named("cache")),
        ("tree/a/charts/c/values.yaml", "size: 5\n"),
        ("tree/near/Chart.yaml", &named("near")),
        ("tree/near/values.yaml", "by: true\n"),
    ]);
    let db = tgz(&[
        ("./Chart.yaml", &named("db")),
        ("./values.yaml", "# Where it listens.\nport: 5432\nuser: admin\nglobal: {registry: r.example}\n"),
        ("./charts/disk/Chart.yaml", &named("disk")),
        ("./charts/disk/values.yaml", "gib: 8\n"),
    ]);
    folder.write("tree/a/charts/db-1.0.0.tgz", db);
    assert_has(
        &listed(&folder, &["--from-dir", "tree"]),
        &[
            "main:\n  # Where it listens.\n  port: 1\n  #user: admin\n  #disk:\n    #gib: 8\n",
            "cache:\n  enabled: false\n  #size: 5\n",
            "#near:\n  #by: true\n",
            "\n#global:\n  #registry: r.example\n",
        ],
    );
}

#[test]
fn what_sops_decrypts_is_in_no_listing_and_no_snapshot() {
    let (Some(_), Some(sops), Some(keygen)) = (program("helm"), program("sops"), program("age-keygen")) else { return };
    let identity = run(&mut Command::new(keygen));
    let recipient = identity.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap();
    let folder =
        Folder::with_files(&[("plain.yml", "pin: 471\nword: hunter2\n"), ("a.test.yml", "expect: {snapshot: true}")]);
    let encrypted = run(Command::new(sops).args(["-e", "--age", recipient]).arg(folder.join("plain.yml")));
    let files = [
        ("Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0}"),
        ("values.sops.yaml", &encrypted),
        ("templates/a.yaml", CHART_ECHO),
    ];
    let steps = json!([{"sops": {"age": {"privateKeysSecretRef": {"name": "k"}}}}, {"helmTemplate": {}}]);
    let key = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "k"}, "stringData": {"key": identity}});
    folder.write("package.yml", format!("{}\n---\n{key}", package(&files, steps, Value::Null)));
    assert!(listed(&folder, &[]).ends_with("# Set by a Secret.\n#pin:\n# Set by a Secret.\n#word:\n"));
    run(&mut pkgfn(&folder, &["test", "a.test.yml", "--update"]));
    let snapshot = std::fs::read_to_string(folder.join("a.snapshot.yml")).unwrap();
    assert_has(&snapshot, &["pin: <redacted>\n", "word: <redacted>\n"]);
}

#[test]
fn a_clusters_secret_is_named_and_a_deploy_takes_set() {
    let Some(cluster) = Cluster::shared() else { return };
    let namespace = cluster.namespace("values");
    namespace
        .apply("---\n{apiVersion: v1, kind: Secret, metadata: {name: mine}, stringData: {v.yml: 'word: hunter2'}}");
    let template =
        "#@ load('@ytt:data', 'data')\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: #@ data.values\n";
    let files = [("a.yml", template), ("values.yml", "#@data/values\n---\nword: a\nsize: b\n")];
    let step = json!([{"ytt": {"valuesFrom": [{"secretRef": {"name": "mine"}}]}}]);
    let mut manifest: Value = serde_json::from_str(&package(&files, step, Value::Null)).unwrap();
    manifest["spec"]["template"]["spec"]["deploy"] = json!([{"kapp": {}}]);
    // This is for people to read, and must not get a Package refused.
    manifest["spec"]["capacityRequirementsDescription"] = "One CPU".into();
    let folder = Folder::with_files(&[("package.yml", &manifest.to_string())]);
    let in_cluster = |name, more: &[&str]| {
        run(command(&folder, name, more).args(["-n", namespace.name()]).env("KUBECONFIG", namespace.kubeconfig()))
    };
    assert_has(&in_cluster("values", &["--cluster"]), &["# Set by secret/mine/v.yml.\n#word:\nsize: b\n"]);
    in_cluster("deploy", &["--yes", "--set", "size=c"]);
    assert_eq!(namespace.get("configmap", "a")["data"], json!({"word": "hunter2", "size": "c"}));
}
