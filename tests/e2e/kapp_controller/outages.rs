//! Each part of pkgfn is killed in turn, under an App in each mode.

use std::env;
use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use pkgfn_fixture::{Kubectl, run, wait_until};
use serde_json::{Value, json};

use super::modes::{label, real_tools, remove, shop, standing, standing_in, tenant_in, wake};
use super::pod::Pod;
use crate::support::assert_has;

const MODES: [&str; 3] = ["carvel", "shadow", "pkgfn"];

fn config_map(name: &str, round: usize) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"round": round.to_string()}})
        .to_string()
}

/// Waits for the end of the next reconcile, and returns its error.
fn reconcile(app: &Kubectl) -> Option<String> {
    wake(app);
    let mut status = Value::Null;
    wait_until("the reconcile", || {
        status = app.get("app", "shop")["status"].clone();
        status["observedGeneration"].as_i64() > Some(0)
            && matches!(status["conditions"][0]["type"].as_str(), Some("ReconcileSucceeded" | "ReconcileFailed"))
    });
    (status["conditions"][0]["type"] == "ReconcileFailed").then(|| status["usefulErrorMessage"].to_string())
}

/// `PKGFN_TEST_OUTAGE_SECONDS` keeps the host down for longer than one round.
#[test]
fn no_death_prunes_anything_or_stops_an_app_that_the_real_tools_reconcile() {
    let Some(mut pod) = Pod::with_real_tools() else { return };
    let outage = Duration::from_secs(env::var("PKGFN_TEST_OUTAGE_SECONDS").map_or(0, |text| text.parse().unwrap()));
    // The source is a ConfigMap, since no App can be changed while the webhook is down.
    let offer = |app: &Kubectl, round| {
        let data = json!({"changing.yml": config_map("changing", round), "still.yml": config_map("still", 0)});
        app.apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "source"}, "data": data}).to_string(),
        );
    };
    let apps = MODES.map(|mode| {
        let namespace = tenant_in(&pod, mode);
        offer(&namespace, 0);
        let fetch = json!([{"inline": {"pathsFrom": [{"configMapRef": {"name": "source"}}]}}]);
        namespace.apply(&shop(json!({}), json!({"fetch": fetch})));
        pod.assert_succeeds(&namespace, "app", "shop");
        Kubectl::clone(&namespace)
    });
    let objects =
        |app: &Kubectl| (app.get("configmap", "still"), app.get("configmap", "changing")["metadata"]["uid"].clone());
    let (before, mut round) = (apps.each_ref().map(objects), 0);
    let deploy = |app: &Kubectl, round: usize| {
        offer(app, round);
        wake(app);
        wait_until("the deploy", || app.get("configmap", "changing")["data"]["round"] == round.to_string().as_str());
    };

    for victim in ["vendir", "ytt", "kbld", "kapp", "controller", "host"] {
        pod.process(victim).kill();
        let killed = Instant::now();
        loop {
            round += 1;
            offer(&apps[2], round);
            apps[..2].iter().for_each(|app| deploy(app, round));
            assert!(apps[0].succeeds(&["get", "packages"]));
            if victim != "host" || killed.elapsed() >= outage {
                break;
            }
        }
        match (victim, reconcile(&apps[2])) {
            ("controller", error) => assert_eq!(error, None),
            ("host", error) => assert_has(&error.unwrap(), &["cannot reach pkgfn's host"]),
            (_, error) => assert_has(&error.unwrap(), &[victim]),
        }
        assert_eq!(apps.each_ref().map(objects), before, "without {victim}");
        if victim == "host" {
            // The table has no row for it, and nobody guesses.
            let new = tenant_in(&pod, "carvel");
            new.apply(&shop(json!({"a.yml": config_map("new", 0)}), json!({})));
            let error = pod.reconciled(&new, "app", "shop")["usefulErrorMessage"].to_string();
            assert_has(&error, &["the table of modes does not have this App"]);
            remove(&apps[0]);
            assert!(apps[0].find("configmap", "still").is_none(), "a delete reads the table too");
            let new = Kubectl::clone(&new);
            pod.restart(victim);
            wait_until("the new App", || reconcile(&new).is_none());
            remove(&new);
        } else {
            pod.restart(victim);
        }
        deploy(&apps[2], round);
    }
    let events = apps[1].json(&["get", "events", "--field-selector=reason=ShadowDiffers"]);
    assert_eq!(events["items"], json!([]), "a function that is down is no difference");

    // A host that hangs is worse than one that is gone.
    let host = pod.process("host").id().to_string();
    run(Command::new("kill").args(["-STOP", &host]));
    deploy(&apps[1], round + 1);
    run(Command::new("kill").args(["-CONT", &host]));
    assert_eq!(apps[1..].iter().map(objects).collect::<Vec<_>>(), before[1..]);
    apps.iter().for_each(remove);
}

/// Has `shop` reconciled while something is away, and holds it to a success with no failure before it.
fn assert_waits(pod: &mut Pod, app: &Kubectl, is_waiting: impl Fn() -> bool, bring_back: impl FnOnce(&mut Pod)) {
    let failures = || app.get("app", "shop")["status"]["consecutiveReconcileFailures"].clone();
    wake(app);
    wait_until("the wait", || is_waiting() || !failures().is_null());
    // A command that does not wait fails within this.
    std::thread::sleep(Duration::from_secs(2));
    let before = failures();
    bring_back(pod);
    assert_eq!(before, Value::Null);
    wait_until("the reconcile", || {
        assert_eq!(failures(), Value::Null);
        app.get("app", "shop")["status"]["conditions"][0]["type"] == "ReconcileSucceeded"
    });
}

#[test]
fn a_reconcile_waits_for_the_controllers_default_and_for_a_host_at_each_outage() {
    let Some(mut pod) = Pod::with_real_tools() else { return };
    let namespace = pod.tenant("waits");
    namespace.apply(&shop(json!({"a.yml": config_map("a", 0)}), json!({})));
    pod.assert_succeeds(&namespace, "app", "shop");
    let app = Kubectl::clone(&namespace);

    // As at an install, where the host can start before the controller.
    pod.process("controller").kill();
    pod.process("host").kill();
    let system = app.in_namespace("pkgfn-system");
    system.run(&[
        "delete",
        "--ignore-not-found",
        "configmap/pkgfn-defaults",
        "configmap/pkgfn-modes",
        "lease/pkgfn-controller",
    ]);
    pod.renew_host();
    let is_fetching = || app.get("app", "shop")["status"]["conditions"][0]["type"] == "Reconciling";
    pod.take_real_runs();
    assert_waits(&mut pod, &app, is_fetching, |pod| {
        let runs = real_tools(pod);
        pod.restart("controller");
        assert_eq!(runs, "", "nobody guesses");
    });

    // No command has reached the host since an earlier outage, so its file is still there.
    label(&app, "app/shop", "pkgfn");
    assert_eq!(reconcile(&app), None);
    let (absent, long_ago) = (pod.folder.join("work/pkgfn-host-absent"), SystemTime::UNIX_EPOCH);
    pod.process("host").kill();
    File::create(&absent).unwrap().set_modified(long_ago).unwrap();
    let is_renewed = || fs::metadata(&absent).is_ok_and(|file| file.modified().unwrap() > long_ago);
    assert_waits(&mut pod, &app, is_renewed, |pod| pod.restart("host"));
    remove(&app);
}

#[test]
fn a_new_pod_lets_no_app_leave_pkgfn_with_its_record_unread() {
    let Some(mut pod) = Pod::with_real_tools() else { return };
    let apps = ["pkgfn", "carvel"].map(|mode| {
        let namespace = tenant_in(&pod, mode);
        // pkgfn uses no kubeconfig that has no server.
        namespace.run(&["create", "secret", "generic", "far", "--from-literal=value={}"]);
        let cluster = json!({"kubeconfigSecretRef": {"name": "far"}});
        let spec = json!({"serviceAccountName": null, "cluster": cluster, "paused": true, "noopDelete": true});
        namespace.apply(&shop(json!({}), spec));
        wait_until("its mode", || standing(&namespace)["mode"] == mode);
        (Kubectl::clone(&namespace), namespace.name().to_owned())
    });
    pod.process("host").kill();
    apps.iter().for_each(|(app, _)| label(app, "app/shop", "shadow"));
    pod.renew_host();
    let mode = |index: usize| standing_in(&apps[index].0, &apps[index].1)["mode"].clone();
    wait_until("the other App's move", || mode(1) == "shadow");
    assert_eq!(mode(0), "pkgfn");
    wait_until("the reason", || pod.process("host").log().contains("pkgfn cannot use the App's kubeconfig"));
    apps.iter().for_each(|(app, _)| remove(app));
}
