//! Compiled steps, with function servers and no host.

use pkgfn_fixture::{Cluster, peer};
use serde_json::{Value, json};

use super::functions;
use super::replay::Replay;
use crate::support::{Served, assert_has};

fn with_servers() -> (Replay, Vec<Served>) {
    let (mut replay, servers) = (Replay::new(), functions::serve());
    let flags: Vec<_> = servers.iter().map(|server| server.flag.as_str()).collect();
    replay.variables.insert("PKGFN_FUNCTIONS", flags.join(","));
    (replay, servers)
}

/// Does what kapp-controller does for a PackageInstall: to the first ytt step, whatever that carries.
fn add_values_and_overlay(spec: &mut Value) {
    let step = &mut spec["template"][0]["ytt"];
    step["valuesFrom"].as_array_mut().unwrap().push(json!({"secretRef": {"name": "values"}}));
    let mut sources = step["inline"]["pathsFrom"].as_array().cloned().unwrap_or_default();
    sources.push(json!({"secretRef": {"name": "overlay"}}));
    step["inline"]["pathsFrom"] = sources.into();
}

#[test]
fn a_consumers_values_and_overlays_reach_their_step() {
    let (mut replay, _servers) = with_servers();
    replay.secrets =
        json!({"values": {"v.yml": "size: 2"}, "own": {"v.yml": "size: 1"}, "overlay": {"o.yml": "over: laid"}});
    let fetch = r##"fetch: [{inline: {paths: {t.yml: "#@ load('@ytt:data', 'data')\nsize: #@ data.values.size"}}}]"##;
    let timed = "{function: {ref: ytt, timeout: 1m, options: {valuesFrom: [{secretRef: {name: own}}]}}}";
    for (steps, added) in [
        ("{function: {ref: add-file}}, {ytt: {}}".to_owned(), "added: file\n---\n"),
        (format!("{{function: {{ref: add-file}}}}, {timed}"), "added: file\n---\n"),
        (timed.into(), ""),
    ] {
        let mut spec = replay.compile(&format!("{fetch}\ntemplate: [{steps}]"));
        add_values_and_overlay(&mut spec);
        assert_eq!(replay.render(&spec).unwrap(), format!("{added}size: 2\n---\nover: laid\n"), "{steps}");
    }
}

#[test]
fn a_fetch_marker_gets_its_secret_and_keeps_it_out_of_the_files() {
    let (mut replay, _servers) = with_servers();
    replay.secrets = json!({"login": {"key": "swordfish"}});
    let (root, lock) = replay
        .fetch(&replay.compile("fetch: [{function: {ref: probe, options: {secretRef: {name: login}}}}]"))
        .unwrap();
    assert_has(&std::fs::read_to_string(format!("{root}/told.yml")).unwrap(), &["swordfish"]);
    assert_eq!(std::fs::read_dir(root).unwrap().count(), 1);
    assert_has(&lock, &["name: probe", "revision: r1"]);
}

#[test]
fn help_in_a_status_names_no_flag_of_the_command_line() {
    let (replay, _servers) = with_servers();
    let spec = replay.compile("fetch: [{function: {ref: probe, options: {configMap: open}}}]");
    let error = replay.fetch(&spec).unwrap_err();
    assert_has(&error, &["there is no cluster", "through `pkgfn host`"]);
    assert!(!error.contains("--observed"), "{error}");

    for (field, name) in [("ref", "absent"), ("image", "registry.example/absent:1")] {
        let spec = replay.compile(&format!("fetch: [{}]", json!({"function": {field: name}})));
        let error = replay.fetch(&spec).unwrap_err();
        assert_has(&error, &[&format!("add {name}=ADDRESS to $PKGFN_FUNCTIONS")]);
        assert!(!error.contains("--function") && !error.contains("with -f"), "{error}");
    }
}

#[test]
fn a_steps_timeout_holds_and_no_function_can_speak_for_the_bridge() {
    let (replay, _servers) = with_servers();
    let render = |step: &str| {
        replay.render(&replay.compile(&format!("fetch: [{{inline: {{paths: {{a: b}}}}}}]\ntemplate: [{step}]")))
    };
    let file = replay.folder.join("running");
    let hang = json!({"function": {"ref": "hang", "timeout": "200ms", "options": {"file": file}}});
    assert_has(&render(&hang.to_string()).unwrap_err(), &["template step (hang): timed out"]);
    assert_has(&render("{function: {ref: mimic}}").unwrap_err(), &["output is not YAML"]);
    assert_has(&render("{function: {ref: absent}}").unwrap_err(), &["unknown function `absent`"]);
}

#[test]
fn deploy_steps_run_from_their_relocated_image_also_in_a_delete() {
    let Some(cluster) = Cluster::shared() else { return };
    let (namespace, (mut replay, _servers)) = (cluster.namespace("markers"), with_servers());
    let servers = replay.variables["PKGFN_FUNCTIONS"].replace("witness=", "near.example.com/all@sha256:aa=");
    replay.variables.insert("PKGFN_FUNCTIONS", servers);
    let spec = replay.compile(
        "
fetch:
- inline:
    paths:
      a.yml: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}'
      .imgpkg/images.yml: '{kind: ImagesLock, images: [{image: near.example.com/all@sha256:aa}]}'
template: [{ytt: {paths: [a.yml]}}]
deploy: [{function: {image: far.example.com/witness@sha256:aa}}, {kapp: {inspect: {}}}]",
    );
    let kapp = |verb, stdin: &str| replay.kapp(verb, &spec, &namespace, stdin).unwrap();
    assert!(!kapp("delete", "").contains("witnessed"));
    assert_has(&kapp("deploy", &replay.render(&spec).unwrap()), &["2 create"]);
    assert_has(&kapp("inspect", ""), &["witness", "2 resources"]);
    assert_has(&kapp("delete", ""), &["witnessed the delete of shop", "2 delete"]);
    assert!(namespace.find("configmap", "shop.app.pkgfn-state").is_none());
}

#[test]
fn the_stock_tools_refuse_a_marker_and_name_pkgfn() {
    let (Some(vendir), Some(ytt)) = (peer("vendir"), peer("ytt")) else { return };
    let replay = Replay::new();
    for (name, real) in [("vendir", vendir), ("ytt", ytt)] {
        let link = replay.folder.join("bin").join(name);
        std::fs::remove_file(&link).and_then(|()| std::os::unix::fs::symlink(real, &link)).unwrap();
    }
    for spec in [
        "fetch: [{function: {ref: probe}}]",
        "fetch: [{inline: {paths: {a.yml: '{{'}}}]\ntemplate: [{function: {ref: add-file}}]",
        "fetch: [{inline: {paths: {a.yml: 'a: 1'}}}]\ntemplate: [{ytt: {}}]\ndeploy: [{function: {ref: witness}}]",
    ] {
        assert_has(&replay.render(&replay.compile(spec)).unwrap_err(), &["this step needs pkgfn"]);
    }
}
