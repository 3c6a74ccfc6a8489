//! In an App with a sops step, a file that stays encrypted is not deployed.

use std::path::PathBuf;
use std::process::Command;

use pkgfn_fixture::{Cluster, Folder, program, run, wait_until};
use serde_json::{Value, json};

use crate::support::{app, assert_has, failure, pkgfn, pkgfn_in};

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: hunter2}\n";
const LOADS: &str =
    "#@ load('@ytt:data', 'data')\n#@ load('@ytt:base64', 'base64')\n#@ load('@ytt:sha256', 'sha256')\n";

/// A key, and the real sops to encrypt for it.
pub struct Age {
    pub identity: String,
    sops: PathBuf,
}

impl Age {
    pub fn new() -> Option<Self> {
        Some(Self { sops: program("sops")?, identity: run(&mut Command::new(program("age-keygen")?)) })
    }

    /// The name chooses the format. What names a resource stays readable.
    pub fn encrypt(&self, name: &str, text: &str) -> String {
        self.encrypt_with(name, text, &["--unencrypted-regex=^(apiVersion|kind|metadata)$"])
    }

    fn encrypt_with(&self, name: &str, text: &str, flags: &[&str]) -> String {
        let recipient = self.identity.lines().find_map(|line| line.strip_prefix("# public key: ")).unwrap();
        let (folder, mut sops) = (Folder::new(), Command::new(&self.sops));
        run(sops.args(["--encrypt", "--age", recipient]).args(flags).arg(folder.write(name, text)))
    }

    fn keys(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": {"a": self.identity}})
    }

    /// Renders the folder `files` with a sops step for `paths`, if there are any, and then another step.
    fn render(&self, folder: &Folder, paths: &[&str], step: Value) -> Command {
        let sops = json!({"sops": {"age": {"privateKeysSecretRef": {"name": "keys"}}, "paths": paths}});
        let steps = if paths.is_empty() { json!([step]) } else { json!([sops, step]) };
        folder.write("app.yml", format!("{}---\n{}", app(&format!("template: {steps}")), self.keys()));
        pkgfn(folder, &["render", "-f", "app.yml", "--from-dir", "files"])
    }
}

fn files(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    files.iter().for_each(|(name, text)| drop(folder.write(format!("files/{name}"), text)));
    folder
}

fn holding(head: &str, expression: &str) -> String {
    format!("{LOADS}---\n{head}\nmetadata: {{name: db}}\ndata:\n  it: #@ {expression}\n")
}

#[test]
fn a_file_that_stays_encrypted_stops_the_step_that_uses_it() {
    let Some(age) = Age::new() else { return };
    let (manifest, whole) = (age.encrypt("a.yml", SECRET), age.encrypt_with("a.yml", SECRET, &[]));
    let (values, env) = (age.encrypt("a.yml", "password: hunter2"), age.encrypt("a.env", "PASSWORD=hunter2"));
    let (secret, custom) = ("apiVersion: v1\nkind: Secret", "apiVersion: acme.test/v1\nkind: Database");
    let (ytt, with_values) =
        (json!({"ytt": {}}), json!({"ytt": {"paths": ["t.yml"], "valuesFrom": [{"path": "db.yml"}]}}));
    let one_value = "data.read('db.env').split('\\n')[0]";
    for (name, text, template, step) in [
        ("db.enc.yaml", &manifest, String::new(), &ytt),
        ("db.enc.yaml", &manifest, String::new(), &json!({"kbld": {}})),
        ("other/db.sops.yml", &manifest, String::new(), &ytt),
        ("db.yml", &whole, String::new(), &ytt),
        ("db.yml", &values, holding(secret, "sha256.sum(data.values.password)"), &with_values),
        ("db.env", &env, holding(secret, "base64.encode(data.read('db.env'))"), &ytt),
        ("db.env", &env, holding(secret, "base64.encode('x' + base64.encode(data.read('db.env')))"), &ytt),
        ("db.env", &env, holding(custom, one_value), &ytt),
    ] {
        let folder = files(&[(name, text), ("t.yml", &template)]);
        let error = failure(&mut age.render(&folder, &["t.yml"], step.clone()));
        assert_has(&error, &["template step 2", "still encrypted", &format!("--> {name}"), "NAME.sops.yml"]);
    }
}

#[test]
fn ciphertext_that_is_meant_or_unused_is_no_error() {
    let Some(age) = Age::new() else { return };
    let custom = SECRET.replace("v1\nkind: Secret", "acme.test/v1\nkind: SopsSecret");
    let (manifest, custom) = (age.encrypt("a.yml", SECRET), age.encrypt("a.yml", &custom));
    let folder = files(&[
        ("used/db.sops.yml", &manifest),
        ("used/custom.yml", &custom),
        ("used/unread.json", &age.encrypt("a.json", r#"{"a": 1}"#)),
        ("used/about.yml", "{apiVersion: v1, kind: ConfigMap, data: {a: 'ENC[AES256_GCM,data:...,iv:...,tag:...]'}}"),
        ("unused/db.enc.yaml", &manifest),
    ]);
    let output = run(&mut age.render(&folder, &["."], json!({"ytt": {"paths": ["used"]}})));
    assert_has(&output, &["password: hunter2", "kind: SopsSecret", "password: ENC["]);
    assert_has(&run(&mut age.render(&folder, &[], json!({"ytt": {"paths": ["unused"]}}))), &["password: ENC["]);
}

#[test]
fn a_linked_folder_is_decrypted() {
    let Some(age) = Age::new() else { return };
    let folder = files(&[("shared/db.sops.yml", &age.encrypt("a.yml", SECRET)), ("config/a.yml", "")]);
    std::os::unix::fs::symlink("../shared", folder.join("files/config/shared")).unwrap();
    let output = run(&mut age.render(&folder, &["config"], json!({"ytt": {"paths": ["config"]}})));
    assert_has(&output, &["password: hunter2"]);
}

#[test]
fn a_decrypted_file_replaces_a_placeholder_but_no_other_object() {
    let Some(age) = Age::new() else { return };
    let folder =
        files(&[("db.sops.yml", &age.encrypt("a.yml", SECRET)), ("db.yml", &SECRET.replace("hunter2", "none"))]);
    assert_has(&run(&mut age.render(&folder, &["."], json!({"ytt": {}}))), &["password: hunter2"]);
    folder.write("files/db.yml", "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}}");
    let error = failure(&mut age.render(&folder, &["."], json!({"ytt": {}})));
    assert_has(&error, &["template step 1", "StatefulSet `db`", "--> db.yml"]);
}

#[test]
fn a_custom_resource_stays_encrypted_only_if_its_kind_keeps_what_decrypting_needs() {
    let (Some(age), Some(cluster)) = (Age::new(), Cluster::shared()) else { return };
    let (namespace, open) =
        (cluster.namespace("ciphertext"), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    let definition = |kind: &str, fields: Value| {
        let (plural, schema) = (format!("{}s", kind.to_lowercase()), json!({"type": "object", "properties": fields}));
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.cipher.test")},
            "spec": {
                "group": "cipher.test", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [version],
            },
        })
        .to_string()
    };
    cluster.kubectl().apply(&definition("Keeper", json!({"spec": open, "sops": open})));
    cluster.kubectl().apply(&definition("Database", json!({"spec": open})));
    wait_until("the kinds' schemas", || {
        let schemas = cluster.kubectl().command(&["get", "--raw", "/openapi/v3/apis/cipher.test/v1"]).output().unwrap();
        ["Keeper", "Database"].iter().all(|kind| String::from_utf8_lossy(&schemas.stdout).contains(kind))
    });
    let deploy = |kind: &str, more: &str| {
        let resource =
            format!("apiVersion: cipher.test/v1\nkind: {kind}\nmetadata: {{name: db}}\nspec: {{key: hunter2}}");
        let files = json!({"inline": {"paths": {"db.enc.yml": age.encrypt("a.yml", &resource), "more.yml": more}}});
        let steps = "template: [sops: {age: {privateKeysSecretRef: {name: keys}}}, ytt: {}]\ndeploy: [kapp: {}]";
        let folder = Folder::new();
        folder.write("app.yml", format!("{}---\n{}", app(&format!("fetch: [{files}]\n{steps}")), age.keys()));
        let arguments = ["deploy", "-f", "app.yml", "-n", namespace.name(), "--yes"];
        (pkgfn_in(namespace.kubeconfig(), &folder, &arguments), folder)
    };
    assert_has(&failure(&mut deploy("Database", "").0), &["Database `db`", "still encrypted"]);
    let declared = definition("Cache", json!({"spec": open}));
    assert_has(&failure(&mut deploy("Cache", &declared).0), &["Cache `db`", "still encrypted"]);
    run(&mut deploy("Keeper", "").0);
    assert!(namespace.get("keeper", "db")["sops"].is_object());
}
