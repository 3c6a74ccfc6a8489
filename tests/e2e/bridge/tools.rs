//! Each command form, with the embedded functions.

use std::fs;
use std::process::Command;

use pkgfn_fixture::{Cluster, Registry, peer, program, run};
use serde_json::json;

use super::replay::{Replay, answer};
use crate::support::{assert_has, documents, pkgfn};

const FETCHED: &str = "fetch-template-deploy";
const SCHEMA: &str = "#@data/values-schema\n---\n#@schema/validation min=1\nsize: 0";
const TEMPLATE: &str = "#@ load('@ytt:data', 'data')\nsize: #@ data.values.size";

#[test]
fn vendir_fills_each_folder_and_prints_its_lock() {
    let Some(registry) = Registry::start() else { return };
    let mut replay = Replay::new();
    replay.secrets = json!({"extra": {"b.yml": "b: 2"}});
    replay.folder.write("bundle/config/a.yml", "a: 1");
    replay.folder.write("bundle/.imgpkg/images.yml", "{apiVersion: imgpkg.carvel.dev/v1alpha1, kind: ImagesLock}");
    let pinned = registry.push_bundle("shop:1", &replay.folder.join("bundle"));
    let spec = json!({"fetch": [
        {"imgpkgBundle": {"image": pinned, "dangerousSkipTLSVerify": false}},
        {"inline": {"pathsFrom": [{"secretRef": {"name": "extra"}}]}, "path": "more/files"},
    ]});
    let (root, lock) = replay.fetch(&spec).unwrap();
    assert_eq!(fs::read_to_string(format!("{root}/0/config/a.yml")).unwrap(), "a: 1");
    assert_eq!(fs::read_to_string(format!("{root}/more/files/b.yml")).unwrap(), "b: 2");
    let expected = json!([
        {"contents": [{"imgpkgBundle": {"image": pinned}, "path": "."}], "path": "0"},
        {"contents": [{"inline": {}, "path": "."}], "path": "more/files"},
    ]);
    assert_eq!(documents(&lock)[0]["directories"], expected);
}

#[test]
fn a_local_folder_is_a_source_under_kctrl_but_not_for_a_tenant() {
    let mut replay = Replay::new();
    let source = replay.folder.write("source/a.yml", "a: 1").with_file_name("");
    let spec = json!({"fetch": [{"directory": {"path": source}}], "template": [{"ytt": {}}]});
    assert_has(&replay.render(&spec).unwrap_err(), &["vendir: Error: Syncing directory '0'", "not allowed"]);
    replay.variables.clear();
    assert_eq!(replay.render(&spec).unwrap(), "a: 1\n");
}

#[test]
fn ytt_takes_paths_inline_files_marks_and_values() {
    let mut replay = Replay::new();
    replay.secrets = json!({"values": {"a.yml": "size: 2", "b.yml": "size: 3"}});
    let files = json!({"config/s.yml": SCHEMA, "config/t.yml": TEMPLATE, "config/no.yml": "{{", "other.yml": "{{"});
    let values = json!([{"secretRef": {"name": "values"}}]);
    let mut spec = json!({"fetch": [{"inline": {"paths": files}}], "template": [
        {"ytt": {"paths": ["config"], "fileMarks": ["no.yml:exclude=true"], "valuesFrom": values}},
        {"ytt": {"inline": {"paths": {"deep/more.yml": "more: #@ 1 + 1"}}}},
    ]});
    assert_eq!(replay.render(&spec).unwrap(), "size: 3\n---\nmore: 2\n");
    spec["template"][0]["ytt"]["paths"] = json!(["missing"]);
    assert_has(&replay.render(&spec).unwrap_err(), &["the fetched files have no `missing`"]);
}

#[test]
fn kctrl_gets_a_schema_and_a_lock_with_the_function_images() {
    let mut replay = Replay::new();
    replay.variables.clear();
    replay.folder.write("config/schema.yml", SCHEMA);
    replay.folder.write("config/template.yml", TEMPLATE);
    let ytt = |arguments: &[&str]| answer(&mut replay.tool("ytt", arguments), "");
    let schema = ytt(&["--data-values-schema-inspect", "--output=openapi-v3", "-f", "config"]).unwrap();
    assert_eq!(documents(&schema)[0].text("/components/schemas/dataValues/properties/size/type"), "integer");
    assert!(ytt(&["-f", "config"]).is_err());
    assert_eq!(ytt(&["-f", "config", "--dangerous-data-values-disable-validation"]).unwrap(), "size: 0\n");

    let [workload, function] = ["a", "b"].map(|digit| format!("example.com/{digit}@sha256:{}", digit.repeat(64)));
    let spec = replay.compile(&format!("template: [{{function: {{image: '{function}'}}}}]"));
    let build = json!({"apiVersion": "kctrl.carvel.dev/v1alpha1", "kind": "PackageBuild",
        "spec": {"template": {"spec": {"app": {"spec": spec}}}}});
    replay.folder.write("package-build.yml", build.to_string());
    replay.folder.write(".imgpkg/images.yml", "");
    let mut kbld = replay.tool("kbld", &["-f", "-", "--imgpkg-lock-output=.imgpkg/images.yml"]);
    assert_has(&answer(&mut kbld, &format!("image: {workload}")).unwrap(), &[&workload]);
    assert_has(&fs::read_to_string(replay.folder.join(".imgpkg/images.yml")).unwrap(), &[&workload, &function]);
}

#[test]
fn a_release_that_builds_images_goes_to_the_real_kbld() {
    let Some(_) = peer("kbld") else { return };
    let mut replay = Replay::new();
    replay.variables.clear();
    let input = "{apiVersion: kbld.k14s.io/v1alpha1, kind: Config, sources: [{image: unused, path: .}]}\n---\na: 1";
    let kbld = |flags: &[&str]| answer(replay.tool("kbld", &["-f", "-"]).args(flags), input).unwrap();
    let lock = "--imgpkg-lock-output=.imgpkg/images.yml";
    let error = answer(&mut replay.tool("kbld", &["-f", "-", lock]), input).unwrap_err();
    assert_has(&error, &["the real kbld"]);
    let path = replay.folder.write(".imgpkg/images.yml", "");
    assert_eq!(kbld(&[lock]), kbld(&["--build=false"]));
    assert_has(&fs::read_to_string(path).unwrap(), &["kind: ImagesLock"]);
}

#[test]
fn helm_finds_the_real_program_behind_the_links() {
    let Some(_) = program("helm") else { return };
    let replay = Replay::new();
    let template = "told: {{ .Release.Name }} {{ .Release.Namespace }} {{ .Values.a }} {{ .Values.b }} \
                    {{ .Capabilities.KubeVersion }} {{ .Capabilities.APIVersions.Has \"x/v2\" }}";
    let files = [("0/c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"), ("0/c/templates/a.yaml", template)];
    let chart = format!("{}/0/c", replay.temporary(FETCHED, &files));
    let values = format!("{}/v.yml", replay.temporary("template-values", &[("v.yml", "a: 1")]));
    let mut helm = replay.tool("helm", &["template", "shop", &chart, "--namespace", "tenant", "--include-crds"]);
    helm.args(["--kube-version", "1.30.1", "--api-versions", "x/v1,x/v2", "--values", &values, "--values", "-"]);
    assert_has(&answer(&mut helm, "b: 2").unwrap(), &["told: shop tenant 1 2 v1.30.1 true"]);
}

#[test]
fn cue_takes_values_at_a_path() {
    let Some(_) = program("cue") else { return };
    let replay = Replay::new();
    let folder = replay.temporary(FETCHED, &[("0/a.cue", "package a\nconfig: size: int\nout: twice: config.size * 2")]);
    let values = format!("{}/v.yml", replay.temporary("template-values", &[("v.yml", "size: 4")]));
    let mut cue =
        replay.tool("cue", &["export", "--out", "yaml", ".", "--path", "config:", &values, "--expression", "out"]);
    assert_eq!(answer(cue.current_dir(format!("{folder}/0")), "").unwrap(), "twice: 8\n");
}

#[test]
fn sops_decrypts_one_file() {
    let (Some(sops), Some(keygen)) = (program("sops"), program("age-keygen")) else { return };
    let replay = Replay::new();
    let keys = replay.temporary("template-sops-config", &[("key.txt", &run(&mut Command::new(&keygen)))]);
    let recipient = run(Command::new(keygen).args(["-y", &format!("{keys}/key.txt")]));
    let plain = replay.folder.write("plain.yml", "password: swordfish\n");
    let encrypted = run(Command::new(sops).args(["--encrypt", "--age", recipient.trim()]).arg(plain));
    let file = format!("{}/0/a.sops.yml", replay.temporary(FETCHED, &[("0/a.sops.yml", &encrypted)]));
    let mut command = replay.tool("sops", &[&format!("--config={keys}/.sops.yml"), "--decrypt", &file]);
    assert_eq!(
        answer(command.env("SOPS_AGE_KEY_FILE", format!("{keys}/key.txt")), "").unwrap(),
        "password: swordfish\n"
    );
}

#[test]
fn kapp_deploys_inspects_and_deletes() {
    let Some(cluster) = Cluster::shared() else { return };
    let (namespace, replay, spec) = (cluster.namespace("bridge"), Replay::new(), json!({}));
    let kapp = |verb, stdin| replay.kapp(verb, &spec, &namespace, stdin);
    let yaml = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
    assert_has(&kapp("deploy", yaml).unwrap(), &["Op:      1 create, 0 delete", "M: ---- applying ", "\nSucceeded\n"]);

    fs::remove_file(replay.folder.join("work/record")).unwrap();
    assert_has(&kapp("deploy", yaml).unwrap(), &["Op:      0 create, 0 delete, 0 update"]);
    let record = documents(&fs::read_to_string(replay.folder.join("work/record")).unwrap());
    assert_eq!(record[0]["labelValue"], namespace.get("configmap", "a")["metadata"]["labels"]["kapp.k14s.io/app"]);
    assert_eq!(record[0]["lastChange"]["namespaces"], json!([namespace.name()]));

    assert_has(&kapp("inspect", "").unwrap(), &["Resources in app 'shop.app'", "ConfigMap  kapp   ok", "1 resources"]);
    assert_has(&kapp("deploy", "").unwrap_err(), &["kapp: Error: "]);
    assert_has(&kapp("delete", "").unwrap(), &["0 create, 1 delete"]);
    assert!(namespace.find("configmap", "a").is_none() && namespace.find("configmap", "shop.app").is_none());
}

#[test]
fn what_the_bridge_cannot_do_is_a_clear_error() {
    let replay = Replay::new();
    let error = |tool, arguments: &[&str]| answer(&mut replay.tool(tool, arguments), "").unwrap_err();
    let flag = error("ytt", &["--data-value-file=swordfish"]);
    assert_has(&flag, &["ytt: Error: ", "`--data-value-file`", "did you mean `--data-values-file`?"]);
    assert!(!flag.contains("swordfish"));
    assert_has(&error("kbld", &["-f"]), &["`-f` needs a value"]);
    assert_has(&error("helm", &["install", "a", "b"]), &["pkgfn's bridge", "helm template NAME CHART"]);
    let nested = answer(replay.tool("helm", &["version"]).env("PKGFN_NESTED", "1"), "").unwrap_err();
    assert_has(&nested, &["found pkgfn's bridge in its place"]);
}

#[test]
fn link_can_be_repeated_and_replaces_no_other_program() {
    let replay = Replay::new();
    run(&mut pkgfn(&replay.folder, &["link", "bin"]));
    replay.folder.write("other/helm", "the real one");
    assert_has(&answer(&mut pkgfn(&replay.folder, &["link", "other"]), "").unwrap_err(), &["helm is there already"]);
    assert_eq!(fs::read_dir(replay.folder.join("other")).unwrap().count(), 1);
}
