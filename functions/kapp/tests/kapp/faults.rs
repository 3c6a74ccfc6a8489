//! Crashes, races and a cluster that is not well.

use std::process::Command;
use std::time::Duration;

use pkgfn_connect::Security;
use pkgfn_fixture::{Cluster, FunctionServer, TrialExt, wait_until};
use pkgfn_wire::Client;
use serde_json::json;

use crate::app::*;

fn version(number: usize) -> String {
    let value = number.to_string();
    let only_now = object(["Secret", "ServiceAccount"][number % 2], "passing", "", "");
    [
        config_map("plain", "", &value),
        config_map("settings", "k/versioned: ''", &value),
        deployment("web", "", "envFrom: [{configMapRef: {name: settings}}]")
            .replace("spec: {selector", "spec: {replicas: 0, selector"),
        object("Service", "web", "", &format!("spec: {{ports: [{{port: 8{number}}}]}}")),
        job("once", "", "i").replace("backoffLimit: 0", "suspend: true"),
        job("each", "k/update-strategy: always-replace", &format!("i{number}"))
            .replace("backoffLimit: 0", "suspend: true"),
        only_now,
    ]
    .concat()
}

#[test]
fn converges_after_a_kill_at_any_write() {
    let app = app!(NO_WAIT);
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..20 {
        // Half of the rounds kill a first deploy, and half an upgrade.
        if round % 2 == 1 {
            app.deploy(&version(0));
        }
        let mut server = FunctionServer::start(&mut Command::new(env!("CARGO_BIN_EXE_pkgfn-kapp")));
        let client =
            RUNTIME.block_on(async { pkgfn_connect::connect(&server.endpoint, &Security::default()) }).unwrap();
        let mut trial = pkgfn_sdk::testing::Trial::new(client, json!({}));
        trial.input = app.trial(&version(1)).input;
        trial.input.call.options =
            json!({"rawOptions": [NO_WAIT, "--kube-api-qps=100", "--kube-api-burst=1"]}).to_string().into();
        let (requests, point) = (app.namespace.requests(), random.usize(1..16));
        let running = Running::deploy(trial);
        while requests.writes().len() < point && !running.task.is_finished() {
            std::thread::sleep(Duration::from_millis(5));
        }
        server.process.kill();
        drop(running.finish());

        app.deploy(&version(1));
        app.assert_settled(&version(1));
        let mut expected = vec!["each", "once", "passing", "plain", "settings-ver-1", "web", "web"];
        expected.extend((round % 2 == 1).then_some("settings-ver-2"));
        expected.sort_unstable();
        assert_eq!(
            app.names("configmaps,secrets,serviceaccounts,deployments,services,jobs", "k/app"),
            expected,
            "at {point}"
        );
        app.delete();
        let left = app.names("configmaps,secrets,serviceaccounts,deployments,replicasets,services,jobs", "");
        assert_eq!(left, ["default", "kube-root-ca.crt"], "at {point}");
    }
}

#[test]
fn a_job_that_missed_its_diff_md5_is_not_run_again() {
    let app = app!(NO_WAIT);
    let yaml = job("once", "k/update-strategy: always-replace", "i");
    app.deploy(&yaml);
    app.namespace.patch("job", "once", &json!({"metadata": {"annotations": {"kapp.k14s.io/original-diff-md5": null}}}));
    assert_eq!(app.writes(&yaml), ["patch jobs/once"]);
    app.assert_settled(&yaml);
}

#[test]
fn deploys_at_once_lose_nothing_from_the_record() {
    let app = app!();
    let kinds = ["Secret", "ServiceAccount", "PodTemplate", "LimitRange"];
    let rest = |kind| if kind == "PodTemplate" { "template: {spec: {containers: [{name: c, image: i}]}}" } else { "" };
    let yaml = |kind| object(kind, "own", "", rest(kind)) + &config_map("shared", "", kind);
    for _ in 0..3 {
        let errors = kinds.map(|kind| app.start(&yaml(kind))).map(|running| running.finish().err());
        assert!(errors.contains(&None), "{errors:?}");
        errors.iter().flatten().for_each(|error| assert_has(error, &[OVERTAKEN]));
        assert_eq!(app.names("configmaps", "k/is-app"), ["test.app"]);
        app.deploy(&config_map("last", "", ""));
        assert_eq!(app.names(&format!("configmaps,{}", kinds.join(",")), "k/app"), ["last"]);
        app.delete();
    }
}

#[test]
fn an_update_outlives_a_conflict_but_a_prune_spares_what_changed_hands() {
    let app = app!();
    let gate = object("Service", "gate", "k/change-group: gate", "spec: {type: LoadBalancer, ports: [{port: 80}]}");
    let updated = |value| config_map("updated", "k/change-rule: upsert after upserting gate", value);
    app.deploy(&(updated("1") + &config_map("taken", "k/change-rule: delete after upserting gate", "")));
    let running = app.start(&(updated("2") + &gate));
    running.until_logged("Load balancer ingress is empty");
    app.namespace.patch("configmap", "updated", &json!({"data": {"drift": "x"}}));
    app.namespace.patch("configmap", "taken", &json!({"metadata": {"labels": {"kapp.k14s.io/app": "other"}}}));
    app.namespace.set_status("service", "gate", &json!({"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}));
    running.finish().unwrap();
    assert_eq!(app.namespace.get("configmap", "updated")["data"], json!({"key": "2"}));
    assert_eq!(app.config_maps(), ["taken", "updated"]);
}

/// `after`, which is held back until somebody else creates `theirs`.
fn behind_another() -> String {
    config_map("theirs", "k/exists: '', k/change-group: theirs", "")
        + &config_map("after", "k/change-rule: upsert after upserting theirs", "")
}

#[test]
fn outlasts_throttling() {
    let mut app = app!("--apply-concurrency=8");
    let account = app.namespace.service_account("throttled");
    let user = app.expand("system:serviceaccount:NS:throttled");
    app.namespace.run(&["create", "rolebinding", "throttled", "--clusterrole=admin", "--user", &user]);
    // One request at a time, and no queue.
    let level = "spec: {type: Limited, limited: {nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}}";
    let schema = format!(
        "spec: {{matchingPrecedence: 2, priorityLevelConfiguration: {{name: NS}}, rules: [{{subjects: [{{kind: User, user: {{name: '{user}'}}}}], \
         resourceRules: [{{verbs: [create], apiGroups: [''], resources: [configmaps], namespaces: [NS]}}]}}]}}"
    );
    let flow_control = |kind: &str, spec| object(&format!("flowcontrol.apiserver.k8s.io/v1 {kind}"), "NS", "", spec);
    app.namespace.apply(
        &app.expand(&(flow_control("PriorityLevelConfiguration", level) + &flow_control("FlowSchema", &schema))),
    );
    wait_until("the binding", || app.namespace.succeeds(&["auth", "can-i", "list", "configmaps", "--as", &user]));
    app.act_as(&account);

    let yaml: String = (0..8).map(|number| config_map(&format!("c{number}"), "", "")).collect();
    let requests = app.cluster.requests(&user);
    wait_until("a request to be throttled", || {
        app.delete();
        app.deploy(&yaml);
        requests.all().iter().any(|request| request.status == Some(429))
    });
    assert_eq!(app.config_maps().len(), 8);
}

#[test]
fn cancelling_stops_the_deploy() {
    let app = app!("--apply-check-interval=100ms");
    let yaml = behind_another();
    let running = app.start(&yaml);
    running.until_logged("does not exist yet");
    running.task.abort();
    wait_until("the polling to stop", || {
        let requests = app.namespace.requests();
        std::thread::sleep(Duration::from_secs(1));
        requests.all().is_empty()
    });
    app.namespace.apply(&config_map("theirs", "", ""));
    assert_eq!(app.config_maps(), [""; 0]);
    app.deploy(&yaml);
    assert_eq!(app.config_maps(), ["after"]);
}

/// A broken API holds up every namespace's deletion, and a stopped server every test, so this has its own cluster.
#[test]
fn a_cluster_in_trouble() {
    let Some(cluster) = Cluster::start() else { return };
    let namespace = cluster.namespace("kapp");
    let _runtime = RUNTIME.enter();
    let client = Client::embedded(pkgfn_kapp::shared());
    let trial = |yaml: &str, flags: &[&str]| {
        let trial = pkgfn_sdk::testing::Trial::new(client.clone(), json!({"rawOptions": flags}));
        let yaml = yaml.replace("NS", namespace.name()).replace("k/", "kapp.k14s.io/");
        trial.target("test.app", namespace.name()).kubeconfig(std::fs::read(namespace.kubeconfig()).unwrap()).yaml(yaml)
    };
    let deploy = |yaml: &str, flags: &[&str]| Running::deploy(trial(yaml, flags));

    // An API that the app does not use is no obstacle.
    let break_api = |group: &str| {
        let spec = format!(
            "spec: {{group: {group}, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {{namespace: default, name: none}}}}"
        );
        namespace.apply(&object("apiregistration.k8s.io/v1 APIService", &format!("v1.{group}"), "", &spec));
    };
    break_api("broken.test");
    let one = config_map("one", "", "");
    deploy(&one, &[]).finish().unwrap();

    // One that it does use is, until the user says otherwise.
    let mut spec: serde_json::Value =
        serde_json::from_str(namespace.get("configmap", "test.app")["data"]["spec"].as_str().unwrap()).unwrap();
    spec["usedGVs"].as_array_mut().unwrap().push(json!({"Group": "broken.test", "Version": "v1"}));
    spec["usedGKs"].as_array_mut().unwrap().push(json!({"Group": "broken.test", "Kind": "Thing"}));
    namespace.patch("configmap", "test.app", &json!({"data": {"spec": spec.to_string()}}));
    wait_until("the API to show as broken", || deploy(&one, &[]).finish().is_err());
    assert_has(&deploy(&one, &[]).error(), &["broken.test/v1", "--dangerous-ignore-failing-api-services"]);
    let ignore = ["--dangerous-ignore-failing-api-services=true", "--apply-check-interval=100ms"];
    deploy(&config_map("two", "", ""), &ignore).finish().unwrap();
    assert_has(namespace.get("configmap", "test.app")["data"]["spec"].as_str().unwrap(), &["Thing"]);

    // A webhook that is not up yet is waited for. Nothing listens on its port.
    let hook = format!(
        "webhooks: [{{name: a.b.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {{url: 'https://127.0.0.1:{}'}}, \
         rules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets]}}]}}]",
        pkgfn_fixture::free_port()
    );
    namespace.apply(&object("admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration", "down", "", &hook));
    wait_until("the webhook", || !namespace.succeeds(&["create", "secret", "generic", "probe", "--dry-run=server"]));
    let running = deploy(&object("Secret", "hooked", "", ""), &ignore);
    running.until_logged("failed calling webhook");
    namespace.run(&["delete", "validatingwebhookconfiguration", "down"]);
    running.finish().unwrap();

    // A wait outlasts the server's restart.
    let running = deploy(&object("Service", "front", "", "spec: {type: LoadBalancer, ports: [{port: 80}]}"), &ignore);
    running.until_logged("Load balancer ingress is empty");
    cluster.stop_api_server();
    assert_has(&deploy(&one, &ignore).error(), &["cannot reach the API server"]);
    cluster.restart_api_server();
    namespace.set_status("service", "front", &json!({"loadBalancer": {"ingress": [{"ip": "127.0.0.1"}]}}));
    running.finish().unwrap();
}
