//! Deploying, pruning, inspecting and deleting, and what each costs.

use pkgfn_sdk::Event;
use serde_json::{Value, json};

use crate::app::*;

#[test]
fn deploys_prunes_inspects_and_deletes() {
    let app = app!(NO_WAIT, "--labels=team=a");
    let service = object("Service", "web", "", "spec: {selector: {a: web}, ports: [{port: 80}]}");
    let first =
        [config_map("one", "", "1"), object("Secret", "two", "", ""), service.clone(), deployment("web", "", "")]
            .concat();
    assert_eq!(app.preview(&first).len(), 4);
    assert_eq!(app.names("configmaps", ""), ["kube-root-ca.crt"]);

    let trial = app.deploy(&first);
    assert_has(
        &trial.logs().join("\n"),
        &["---- applying 2 changes [0/4 done] ----", "---- applying complete [4/4 done] ----"],
    );
    let record = app.record();
    let sent =
        trial.events().into_iter().find_map(|event| if let Event::Record(json) = event { Some(json) } else { None });
    assert_eq!(serde_json::from_slice::<Value>(&sent.unwrap()).unwrap(), record);
    assert_eq!(record["lastChange"]["successful"], true);
    assert_eq!(record["lastChange"]["namespaces"], json!([app.namespace.name()]));
    assert_eq!(app.names("configmaps", "team=a"), ["test.app"]);
    assert_eq!(app.namespace.get("service", "web")["spec"]["selector"]["kapp.k14s.io/app"], record["labelValue"]);
    app.assert_settled(&first);

    let second = [config_map("one", "", "2"), service, deployment("web", "", "")].concat();
    let mut writes = app.writes(&second);
    writes.sort();
    assert_eq!(writes, ["delete secrets/two", "update configmaps/one"]);
    assert!(!app.record()["usedGKs"].to_string().contains("Secret"));

    pkgfn_fixture::wait_until("a Pod", || !app.names("pods", "").is_empty());
    let trial = app.trial("");
    RUNTIME.block_on(trial.inspect()).unwrap();
    let row = |event| {
        if let Event::Resource(row) = event {
            Some(format!("{} {} {}", row.id?.kind, row.owner, row.state))
        } else {
            None
        }
    };
    let rows = trial.events().into_iter().filter_map(row).collect::<Vec<_>>().join("\n");
    assert_has(
        &rows,
        &["ConfigMap kapp ok", "Deployment kapp ongoing", "ReplicaSet cluster ok", "Pod cluster ongoing"],
    );

    app.delete();
    assert_eq!(app.names("configmaps,services,deployments,replicasets,pods", ""), ["kube-root-ca.crt"]);
    app.delete();
}

#[test]
fn a_deploy_with_no_change_only_reads_the_record_and_its_kinds() {
    let app = app!();
    let yaml = config_map("one", "", "1") + WIDGETS + &widget("w", "", "");
    app.deploy(&yaml);
    // The new kind is a miss, once.
    app.assert_settled(&yaml);
    let requests = app.namespace.requests();
    let trial = app.deploy(&yaml);
    let mut made: Vec<_> =
        requests.all().iter().map(|request| format!("{} {}", request.verb, request.resource)).collect();
    made.sort();
    assert_eq!(
        made,
        ["get configmaps", "get configmaps", "list configmaps", "list customresourcedefinitions", "list widgets"]
    );
    assert!(matches!(trial.events()[..], [Event::Record(_)]));
}

#[test]
fn undoes_drift_but_keeps_what_the_cluster_fills_in() {
    let app = app!();
    let service = |port| object("Service", "web", "", &format!("spec: {{ports: [{{port: {port}}}]}}"));
    app.deploy(&service(80));
    let address = app.namespace.get("service", "web")["spec"]["clusterIP"].clone();
    app.namespace.patch("service", "web", &json!({"spec": {"sessionAffinity": "ClientIP"}}));
    app.deploy(&service(80));
    assert_eq!(app.namespace.get("service", "web")["spec"]["sessionAffinity"], "None");
    app.deploy(&service(81));
    assert_eq!(app.namespace.get("service", "web")["spec"]["clusterIP"], address);
    app.assert_settled(&service(81));
}

#[test]
fn an_object_with_no_original_is_not_written_again() {
    let app = app!(NO_WAIT);
    let big = |value: &str| object("Secret", "big", "", &format!("stringData: {{key: {}}}", value.repeat(300_000)));
    let yaml = big("a") + &deployment("web", "k/disable-original: ''", "");
    app.deploy(&yaml);
    for (kind, name) in [("secret", "big"), ("deployment", "web")] {
        assert!(app.namespace.get(kind, name)["metadata"]["annotations"]["kapp.k14s.io/original"].is_null());
    }
    app.assert_settled(&yaml);
    assert!(app.writes(&big("b")).contains(&"update secrets/big".to_owned()));
}

#[test]
fn namespaces_are_made_first_and_can_be_mapped() {
    let mut app = app!();
    let elsewhere = config_map("one", "", "1").replace("name: one", "name: one, namespace: from");
    let yaml = elsewhere + &object("Namespace", "NS-to", "", "");
    app.options["mapNs"] = json!([app.expand("other=NS-to")]);
    assert_has(&app.refuse(&yaml), &["mapNs has no entry for the namespace `from`"]);
    app.options["mapNs"] = json!([app.expand("from=NS-to")]);
    app.deploy(&yaml);
    let mapped = app.namespace.in_namespace(&app.expand("NS-to"));
    assert!(mapped.find("configmap", "one").is_some());

    app.options = json!({"intoNs": app.namespace.name()});
    app.deploy(&yaml);
    assert!(mapped.find("configmap", "one").is_none());
    assert_eq!(app.config_maps(), ["one"]);
}

#[test]
fn takes_over_a_record_under_its_previous_name_and_trims_history() {
    let mut app = app!("--app-changes-max-to-keep=2");
    app.name = "test-ctrl".into();
    app.deploy(&config_map("one", "", "0"));
    let label = app.record()["labelValue"].clone();
    app.name = "test.app".into();
    for value in ["1", "2", "3"] {
        let mut trial = app.trial(&config_map("one", "", value));
        trial.deployment().target.as_mut().unwrap().previous_name = "test-ctrl".into();
        Running::deploy(trial).finish().unwrap();
    }
    assert_eq!(app.record()["labelValue"], label);
    assert_eq!(app.names("configmaps", "k/is-app"), ["test.app"]);
    let history = app.names("configmaps", "k/is-app-change");
    assert_eq!(history.len(), 2);
    assert!(history.iter().any(|name| app.record()["lastChangeName"] == *name));
}

#[test]
fn a_patch_or_a_filter_leaves_the_rest_alone_and_on_record() {
    let mut app = app!();
    let secret = object("Secret", "kept", "", "");
    app.deploy(&(config_map("one", "", "1") + &config_map("two", "", "1") + &secret));
    app.set_flags(&["--patch=true"]);
    assert_eq!(app.writes(&config_map("one", "", "2")), ["update configmaps/one"]);
    app.set_flags(&["--filter-name=t%"]);
    assert_eq!(app.writes(&(config_map("one", "", "3") + &config_map("two", "", "3"))), ["update configmaps/two"]);
    app.set_flags(&["--diff-run=true"]);
    assert_eq!(app.writes(&config_map("one", "", "4")), [""; 0]);

    app.options["delete"] = json!({"rawOptions": ["--filter-name=two"]});
    app.delete();
    assert_eq!(app.config_maps(), ["one"]);
    app.set_flags(&[]);
    assert_eq!(app.writes(&config_map("one", "", "2")), ["delete secrets/kept"]);
}

#[test]
fn server_side_apply_keeps_the_fields_of_others_and_drops_its_own() {
    let mut app = app!();
    let yaml = |data: &str| object("ConfigMap", "one", "", &format!("data: {{{data}}}"));
    app.deploy(&yaml("a: '1', b: '1', c: '1'"));
    app.options["serverSideApply"] = true.into();
    app.assert_settled(&yaml("a: '1', b: '1', c: '1'"));
    app.namespace.patch("configmap", "one", &json!({"data": {"theirs": "1"}}));
    app.deploy(&yaml("a: '2', b: '1'"));
    let second = yaml("a: '2'") + &object("Service", "new", "", "spec: {ports: [{port: 80}]}");
    app.deploy(&second);
    assert_eq!(app.namespace.get("configmap", "one")["data"], json!({"a": "2", "theirs": "1"}));
    app.assert_settled(&second);
}
