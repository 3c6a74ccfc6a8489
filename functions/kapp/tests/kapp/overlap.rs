//! An older deploy never overwrites or prunes what a newer one wrote.

use std::sync::{Arc, Mutex, mpsc};

use base64::prelude::{BASE64_STANDARD, Engine};
use pkgfn_fixture::{Authority, Web, WebResponse, wait_until};
use serde_json::json;

use crate::app::*;

const POLL: &str = "--apply-check-interval=100ms";
const HELD: &str = "k/change-rule.1: upsert after upserting gate, k/change-rule.2: delete after upserting gate";

/// Starts a deploy whose `HELD` changes wait until somebody creates the ConfigMap `gate`.
fn start_held(app: &App, yaml: &str) -> Running {
    let running = app.start(&(config_map("gate", "k/exists: '', k/change-group: gate", "") + yaml));
    running.until_logged("does not exist yet");
    running
}

fn open_gate(app: &App) {
    app.namespace.apply(&config_map("gate", "", ""));
}

fn all_ways(value: &str) -> String {
    config_map("updated", HELD, value)
        + &config_map("replaced", &format!("{HELD}, k/update-strategy: always-replace"), value)
}

#[test]
fn an_overtaken_deploy_writes_nothing_more() {
    for server_side in [false, true] {
        let mut app = app!(POLL, "--exit-early-on-apply-error=false");
        app.options["serverSideApply"] = server_side.into();
        let dropped = |value| {
            config_map("pruned", HELD, value)
                + &config_map("orphaned", &format!("{HELD}, k/delete-strategy: orphan"), value)
        };
        app.deploy(&(all_ways("1") + &dropped("1")));
        let older =
            start_held(&app, &(all_ways("2") + &config_map("both", HELD, "2") + &config_map("stray", HELD, "2")));
        let newest = all_ways("3") + &dropped("3") + &config_map("both", "", "3");
        app.deploy(&newest);
        let (record, requests) = (app.record(), app.namespace.requests());

        open_gate(&app);
        assert_has(&older.error(), &[OVERTAKEN]);
        assert_eq!(object_writes(requests.writes()), [""; 0]);
        assert_eq!(app.record(), record);
        app.assert_settled(&newest);
    }
}

#[test]
fn a_deploy_with_no_change_stops_an_unfinished_one_and_writes_only_then() {
    let app = app!(POLL);
    let yaml = all_ways("1") + &config_map("pruned", HELD, "1");
    app.deploy(&yaml);
    let older = start_held(&app, &all_ways("2"));
    let requests = app.namespace.requests();
    assert_eq!(app.preview(&yaml), []);
    assert_eq!(requests.writes().len(), 0);

    app.deploy(&yaml);
    // It notices without a write of its own.
    assert_has(&older.error(), &[OVERTAKEN]);
    assert_eq!(app.record()["lastChange"]["successful"], true);
    app.assert_settled(&yaml);
}

#[test]
fn a_delete_and_a_deploy_overtake_each_other() {
    let app = app!(POLL);
    app.deploy(&all_ways("1"));
    let older = start_held(&app, &all_ways("2"));
    app.delete();
    open_gate(&app);
    // It may look at the record while the delete has it, or once it has gone.
    let error = older.error();
    assert!(error.contains(OVERTAKEN) || error.contains("deleted meanwhile"), "{error}");
    assert_eq!(app.names("configmaps", ""), ["gate", "kube-root-ca.crt"]);

    let last = config_map("last", "k/change-rule: delete after deleting first", "");
    app.deploy(&(config_map("first", "k/change-group: first", "") + &last));
    let finalize =
        |names: &[&str]| app.namespace.patch("configmap", "first", &json!({"metadata": {"finalizers": names}}));
    finalize(&["test/hold"]);
    let trial = app.trial("");
    let delete = RUNTIME.spawn(async move { trial.delete().await });
    wait_until("the delete", || !app.namespace.get("configmap", "first")["metadata"]["deletionTimestamp"].is_null());
    let (uid, newer) = (app.uid("configmap", "last"), app.start(&last));
    newer.until_logged("Waiting on finalizers");
    finalize(&[]);
    newer.finish().unwrap();
    assert_has(&RUNTIME.block_on(delete).unwrap().unwrap_err().to_string(), &[OVERTAKEN]);
    assert_eq!(app.uid("configmap", "last"), uid);
    app.assert_settled(&last);
}

#[test]
fn a_record_that_is_removed_during_a_deploy_comes_back() {
    let app = app!(POLL);
    app.deploy(&all_ways("1"));
    let running = start_held(&app, &all_ways("2"));
    app.namespace.run(&["delete", "configmap", "test.app"]);
    assert_has(&running.error(), &["deleted meanwhile"]);
    app.delete();
    assert_eq!(app.config_maps(), [""; 0]);
}

/// An admission webhook that holds up the first write to a ConfigMap named `slow`.
struct Delay {
    _server: Web,
    reached: mpsc::Receiver<()>,
    resume: mpsc::Sender<()>,
}

impl Delay {
    fn new(app: &App) -> Self {
        let ((arrive, reached), (resume, resumed)) = (mpsc::channel(), mpsc::channel());
        let (first, probed) = (Mutex::new(Some(resumed)), Arc::new(Mutex::new(false)));
        let (authority, seen) = (Authority::new(), probed.clone());
        let server = Web::with(Some(authority.server()), move |request| {
            let review: serde_json::Value = serde_json::from_slice(&request.body).unwrap();
            *seen.lock().unwrap() = true;
            let held = (review["request"]["name"] == "slow").then(|| first.lock().unwrap().take()).flatten();
            if let Some(resumed) = held {
                arrive.send(()).unwrap();
                resumed.recv().ok();
            }
            let response = json!({"uid": review["request"]["uid"], "allowed": true});
            let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            WebResponse::ok(answer.to_string()).header("content-type", "application/json")
        });
        let hook = json!({
            "name": "delay.kapp.test", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 30, "failurePolicy": "Ignore",
            "clientConfig": {"url": server.url("/"), "caBundle": BASE64_STANDARD.encode(authority.pem())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": app.namespace.name()}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]}],
        });
        let kind = "admissionregistration.k8s.io/v1 MutatingWebhookConfiguration";
        app.namespace.apply(&object(kind, app.namespace.name(), "", &format!("webhooks: [{hook}]")));
        wait_until("the webhook", || {
            app.namespace.run(&["create", "configmap", "probe", "--dry-run=server"]);
            *probed.lock().unwrap()
        });
        Self { _server: server, reached, resume }
    }
}

#[test]
fn a_write_that_is_on_its_way_fails_its_precondition() {
    let slow = |value: Option<&str>| {
        let other = config_map("other", "k/update-strategy: skip", "");
        other + &value.map(|value| config_map("slow", "", value)).unwrap_or_default()
    };
    // A prune of what the newer deploy keeps as it is, an update, and a create by server-side apply.
    for (first, older, newer) in [(Some("1"), None, "1"), (Some("1"), Some("2"), "3"), (None, Some("2"), "3")] {
        let mut app = app!();
        app.options["serverSideApply"] = first.is_none().into();
        app.deploy(&slow(first));
        let delay = Delay::new(&app);
        // No rule of a package turns the precondition off.
        let no_version =
            "rebaseRules: [{path: [metadata, resourceVersion], type: remove, resourceMatchers: [{allMatcher: {}}]}]";
        let rules = if older.is_some() { kapp_config(no_version) } else { String::new() };
        let older = app.start(&(slow(older) + &rules));
        delay.reached.recv().unwrap();
        app.deploy(&slow(Some(newer)));
        let written = app.namespace.get("configmap", "slow");
        delay.resume.send(()).unwrap();
        assert_has(&older.error(), &[OVERTAKEN]);
        assert_eq!(app.namespace.get("configmap", "slow"), written);
        app.assert_settled(&slow(Some(newer)));
    }
}
