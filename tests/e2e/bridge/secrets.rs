//! The runner's promises about Secrets, ciphertext and whole sources hold where each step is a command of its own.

use std::os::unix::fs::symlink;

use pkgfn_fixture::{Cluster, program};
use serde_json::{Value, json};

use super::host::Hosted;
use super::replay::{Replay, answer};
use crate::ciphertext::Age;
use crate::support::{assert_has, spawn_function};

const PASSWORD: &str = "Left7half_right8half";
const FETCHED: &str = "fetch-template-deploy";
const MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: own}\n";
const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: hunter2}\n";

#[track_caller]
fn assert_hidden(error: &str, step: &str) {
    assert_has(error, &[step, "<redacted>"]);
    assert!(!error.contains("7half"), "{error}");
}

#[test]
fn a_secret_of_an_earlier_step_is_hidden_in_later_steps_and_the_deploy() {
    let Some(cluster) = Cluster::shared() else { return };
    let (namespace, mut hosted) = (cluster.namespace("carried"), Hosted::start(&[]));
    let (replay, from) = (&mut hosted.replay, json!([{"secretRef": {"name": "s"}}]));
    replay.secrets = json!({"s": {"v.txt": format!("password: {PASSWORD}")}});
    let template = |value: &str| {
        format!(
            "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  finalizers:\n  - #@ '!' + {value}"
        )
    };
    let overlay = "#@ load('@ytt:overlay', 'overlay')\n\
                   #@overlay/match by=lambda i, it, _: fail(it['metadata']['finalizers'][0])\n---\n";
    for (fetch, first) in [
        (json!({"paths": {"t.yml": template("data.values.password")}}), json!({"valuesFrom": from})),
        (json!({"paths": {"t.yml": template("data.read('v.txt')[10:]")}, "pathsFrom": from}), json!({})),
    ] {
        let mut spec = json!({"fetch": [{"inline": fetch}], "template": [{"ytt": first}, {"ytt": {}}]});
        let rendered = replay.render(&spec).unwrap();
        assert_eq!((rendered.matches(PASSWORD).count(), rendered.lines().count()), (1, 6), "{rendered}");
        assert_hidden(&replay.kapp("deploy", &spec, &namespace, &rendered).unwrap_err(), "Invalid value");
        spec["template"][1]["ytt"] = json!({"inline": {"paths": {"o.yml": overlay}}});
        assert_hidden(&replay.render(&spec).unwrap_err(), "o.yml");
    }
}

#[test]
fn what_sops_decrypts_is_hidden_in_the_next_step_and_replaces_no_object() {
    let Some(age) = Age::new() else { return };
    let folder = pkgfn_fixture::Folder::new();
    let (_server, flag) = spawn_function("sops", &folder);
    let hosted = Hosted::start(&["--function", &flag]);
    let (replay, encrypted) = (&hosted.replay, age.encrypt("a.yml", &format!("password: {PASSWORD}")));
    let telling = "#@ load('@ytt:data', 'data')\n#@ fail(data.read('db.yml'))";
    let files = json!({"db.sops.yml": encrypted, "own.sops.yml": encrypted, "own.yml": MAP, "t.yml": telling});
    let (root, _) = replay.fetch(&json!({"fetch": [{"inline": {"paths": files}}]})).unwrap();
    let keys = replay.temporary("template-sops-config", &[("key.txt", &age.identity)]);
    let decrypt = |name: &str| {
        let arguments = [&format!("--config={keys}/.sops.yml"), "--decrypt", &format!("{root}/{name}.sops.yml")];
        answer(replay.tool("sops", &arguments).env("SOPS_AGE_KEY_FILE", format!("{keys}/key.txt")), "")
    };
    assert_has(&decrypt("own").unwrap_err(), &["throw away its ConfigMap `own`"]);
    std::fs::write(format!("{root}/db.yml"), decrypt("db").unwrap()).unwrap();
    let mut ytt = replay.tool("ytt", &["-f", &format!("{root}/t.yml"), "-f", &format!("{root}/db.yml")]);
    assert_hidden(&answer(&mut ytt, "").unwrap_err(), "t.yml");
}

#[test]
fn ciphertext_stops_an_app_whose_sops_step_never_ran() {
    let (Some(cluster), Some(age)) = (Cluster::shared(), Age::new()) else { return };
    let namespace = cluster.namespace("ciphertext");
    let mut hosted = Hosted::in_cluster(&namespace, &[]);
    let template =
        "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\ndata:\n  a: #@ data.read('db.json')";
    let files = json!({"db.json": age.encrypt("a.yml", SECRET), "t.yml": template});
    let mut render = |name: &str, steps: Value| {
        let spec = |template| json!({"fetch": [{"inline": {"paths": files}}], "template": template});
        hosted.add_app(&namespace, name, &spec(steps));
        hosted.replay.render(&spec(json!([{"ytt": {}}])))
    };
    assert_has(&render("with", json!([{"sops": {}}, {"ytt": {}}])).unwrap_err(), &["still encrypted", "db.json"]);
    assert_has(&render("without", json!([{"ytt": {}}])).unwrap(), &["ENC["]);
}

#[test]
fn a_step_that_drops_the_previous_steps_objects_fails() {
    let Some(_) = program("helm") else { return };
    let replay = Replay::new();
    let files = [("0/c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"), ("0/c/templates/a.yaml", "a: 1")];
    let chart = format!("{}/0/c", replay.temporary(FETCHED, &files));
    for mut command in [
        replay.tool("helm", &["template", "shop", &chart, "--namespace", "tenant", "--include-crds"]),
        replay.tool("ytt", &["-f", &format!("{chart}/templates")]),
    ] {
        assert_has(&answer(&mut command, MAP).unwrap_err(), &["throw away the previous step's ConfigMap `own`"]);
        assert_has(&answer(&mut command, "").unwrap(), &["a: 1"]);
    }
}

#[test]
fn linked_folders_are_read_as_templates_and_as_values() {
    let replay = Replay::new();
    let template = "#@ load('@ytt:data', 'data')\nname: #@ data.values.name";
    let files = [("0/config/a.yml", "a: 1"), ("0/shared/t.yml", template), ("0/values/a.yml", "name: first")];
    let root = format!("{}/0", replay.temporary(FETCHED, &[&files[..], &[("0/more/b.yml", "name: second")]].concat()));
    symlink("../shared", format!("{root}/config/base")).unwrap();
    symlink("../more", format!("{root}/values/linked")).unwrap();
    let mut ytt =
        replay.tool("ytt", &["-f", &format!("{root}/config"), "--data-values-file", &format!("{root}/values")]);
    assert_eq!(answer(&mut ytt, "").unwrap(), "a: 1\n---\nname: second\n");
}
