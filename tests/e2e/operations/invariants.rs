//! The invariants that depend on what the real applier and Kubernetes' controllers do.

use pkgfn_fixture::{Process, run};
use serde_json::{Value, json};

use super::shop::Shop;
use crate::support::{assert_has, failure};

/// Starts the restore of `t1`, and names its Pod.
fn begin(shop: &Shop) -> String {
    shop.set_timestamp("t1");
    let mut deploy = Process::spawn(&mut shop.command("deploy"));
    let pod = shop.running_job_pod(&mut deploy);
    deploy.kill();
    pod
}

fn waiting(shop: &Shop) -> String {
    failure(shop.command("deploy").args(["--settle-timeout", "1s"]))
}

/// Takes the operations step out of the App, and returns the App as it was.
fn remove_step(shop: &Shop) -> String {
    let app = std::fs::read_to_string(shop.folder.join("app.yml")).unwrap();
    shop.folder.write("app.yml", format!("{}  - kapp: {{}}\n", &app[..app.find("  - function:").unwrap()]));
    app
}

#[test]
fn an_abandoned_restore_keeps_the_shop_down_until_its_pod_has_stopped() {
    let Some(shop) = Shop::install("abandon") else { return };
    let pod = begin(&shop);
    shop.namespace.patch("pod", &pod, &json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    shop.order("abandon-1");
    assert_has(&waiting(&shop), &["phase `finish` for `t1`: waiting for the Pods of Job"]);
    shop.assert_down();
    shop.end_pod(&pod, "Failed");
    run(&mut shop.command("deploy"));
    shop.assert_up();
    shop.namespace.patch("pod", &pod, &json!({"metadata": {"finalizers": null}}));
}

#[test]
fn a_restore_outlives_its_state_and_cannot_lose_its_step() {
    let Some(shop) = Shop::install("lost") else { return };
    let pod = begin(&shop);
    shop.namespace.run(&["delete", "configmap", "shop.app.pkgfn-state"]);
    let app = remove_step(&shop);
    assert_has(&failure(&mut shop.command("deploy")), &["operation `restore` is in phase `restore`"]);
    shop.folder.write("app.yml", app);
    assert_has(&waiting(&shop), &["phase `restore` for `t1`", "runs"]);
    shop.assert_down();
    shop.end_pod(&pod, "Succeeded");
    run(&mut shop.command("deploy"));
    shop.assert_up();
    assert_eq!((shop.jobs_created(), &shop.record()["lastApplied"]), (1, &json!("t1")));
}

#[test]
fn a_template_does_not_run_when_its_step_is_removed() {
    let Some(shop) = Shop::install("template") else { return };
    remove_step(&shop);
    assert_has(&failure(&mut shop.command("deploy")), &["is a template of operation `restore`"]);
    shop.folder.write("config/restore.yml", "");
    run(&mut shop.command("deploy"));
    assert_eq!(shop.jobs_created(), 0);
}

#[test]
fn a_pause_keeps_claims_and_sizes_with_server_side_apply() {
    let claims = "  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}\n  volumeClaimTemplates:\n  - metadata: \
        {name: data}\n    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n  serviceName";
    let Some(shop) = Shop::install_with("pause", |file, text| match file {
        "app.yml" => text
            .replace("- kapp: {}", "- function: {ref: kapp, options: {serverSideApply: true}}")
            .replace("holdAtZero:\n", "holdAtZero:\n            - {kind: StatefulSet}\n"),
        "config/shop.yml" => text.replace("  replicas: #@ replicas\n", "").replace("  serviceName", claims),
        _ => text,
    }) else {
        return;
    };
    shop.namespace.run(&["scale", "deployment", "web", "--replicas=2"]);
    let claim = || shop.namespace.get("pvc", "data-database-0")["metadata"].take();
    let uid = claim()["uid"].take();
    let pod = begin(&shop);
    assert!(shop.namespace.list("pods", "app=database").is_empty());
    shop.end_pod(&pod, "Succeeded");
    for _ in 0..2 {
        run(&mut shop.command("deploy"));
        shop.assert_up();
    }
    assert_eq!((&claim()["uid"], &claim()["deletionTimestamp"]), (&uid, &Value::Null));
    let database = shop.namespace.get("statefulset", "database");
    assert_eq!(database["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"], "Delete");
}

#[test]
fn no_version_of_a_versioned_workload_runs_beside_the_restore() {
    let labels = "  labels: {uses-database";
    let versioned = format!("  annotations: {{kapp.k14s.io/versioned: ''}}\n{labels}");
    let Some(shop) = Shop::install_with("versioned", |_, text| text.replace(labels, &versioned)) else { return };
    shop.set_timestamp("t1");
    shop.deploy_ending_job_as("Succeeded");
    run(&mut shop.command("deploy"));
    let sizes = shop.namespace.run(&["get", "deployments", "-o", "jsonpath={.items[*].spec.replicas}"]);
    assert_eq!(sizes, "0 2 0 1");
}

/// The record is as the first release saved it while the Job ran, and that release left no note on the app's record.
#[test]
fn a_run_that_the_first_release_saved_goes_on() {
    let Some(shop) = Shop::install("upgrade") else { return };
    let pod = begin(&shop);
    let (time, name) = ("2026-01-01T00:00:00Z", shop.record()["run"]["jobs"]["restore"]["name"].take());
    let key = |workload| format!("{}/Deployment/{workload}", shop.namespace.name());
    let record = json!({"desired": "t1", "due": false, "handled": [], "run": {
        "value": "t1", "attempt": 1, "status": "Running", "phase": "restore", "startedAt": time, "phaseStartedAt": time,
        "held": ["stop-traffic", "stop-workloads"], "replicas": {key("web"): 2, key("worker"): 1},
        "jobs": {"restore": {"name": name, "namespace": shop.namespace.name(), "stage": "Started"}},
    }});
    let steps = json!({"operations": {"state": {"version": 1, "operations": {"restore": record}}}});
    let state = json!({"data": {"format": "1", "steps": steps.to_string()}});
    shop.namespace.patch("configmap", "shop.app.pkgfn-state", &state);
    shop.namespace.run(&["annotate", "configmap", "shop.app", "pkgfn.carvel.dev/step-notes-"]);
    let requests = shop.requests();
    assert_has(&waiting(&shop), &["runs (attempt 1, started 2026-01-01T00:00:00Z)"]);
    let writes = requests.writes();
    assert!(writes.iter().all(|write| matches!(&*write.resource, "configmaps" | "events")), "{writes:?}");
    shop.end_pod(&pod, "Succeeded");
    run(&mut shop.command("deploy"));
    shop.assert_up();
    assert_eq!((shop.jobs_created(), &shop.record()["lastApplied"]), (1, &json!("t1")));
}
