//! A deploy that has to wait hands its worker back, and the host wakes its App.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use pkgfn_fixture::{Cluster, Namespace, wait_until};
use pkgfn_sdk::{Deploy, DeployRequest, Deployed, Error, Function, Info, Result, capability};
use serde_json::{Value, json};

use super::host::{APP, Hosted};
use super::replay::Answer;
use crate::support::{Served, assert_has};

const SPEC: &str = "
fetch:
- inline:
    paths:
      a.yml: '{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {kapp.k14s.io/nonce: \"\"}}}'
template: [{ytt: {}}]
deploy: [{function: {ref: gate}}, {kapp: {}}]";

/// A step that waits until it is opened.
#[derive(Default)]
struct Gate {
    is_open: AtomicBool,
    is_broken: AtomicBool,
    dry_calls: AtomicUsize,
}

struct GateStep(Arc<Gate>);

impl Deploy for GateStep {
    type Options = Value;

    fn info(&self) -> Info {
        Info::new("gate", "1").capability(capability::STATE)
    }

    async fn deploy(&self, request: DeployRequest<Value>) -> Result<Deployed> {
        self.0.dry_calls.fetch_add(request.dry_run.into(), SeqCst);
        if self.0.is_broken.load(SeqCst) && !request.dry_run {
            return Err(Error::new("in progress: it broke"));
        }
        let mut deployed = Deployed::default();
        deployed.run_again_after = (!self.0.is_open.load(SeqCst)).then_some(Duration::from_secs(1));
        Ok(deployed)
    }

    async fn delete(&self, request: DeployRequest<Value>) -> Result<Deployed> {
        self.deploy(request).await
    }
}

struct Gated {
    hosted: Hosted,
    namespace: Namespace<'static>,
    gate: Arc<Gate>,
    spec: Value,
    _served: Served,
}

impl Gated {
    /// An App whose first reconcile has ended at the closed gate.
    fn start(name: &str) -> Option<Self> {
        let (namespace, gate) = (Cluster::shared()?.namespace(name), Arc::<Gate>::default());
        let served = Served::new(Function::deploy(GateStep(gate.clone())));
        let mut hosted = Hosted::in_cluster(&namespace, &["--function", &served.flag]);
        let spec = hosted.replay.compile(SPEC);
        hosted.add_app(&namespace, "shop", &spec);
        let gated = Self { hosted, namespace, gate, spec, _served: served };
        let error = gated.reconcile().unwrap_err();
        assert!(error.starts_with("in progress: deploy step 1 (gate)"), "{error}");
        gated.observe();
        Some(gated)
    }

    fn reconcile(&self) -> Answer {
        let replay = &self.hosted.replay;
        replay.kapp("deploy", &self.spec, &self.namespace, &replay.render(&self.spec)?)
    }

    /// As kapp-controller does in each reconcile.
    fn observe(&self) {
        self.namespace.set_status(APP, "shop", &json!({"observedGeneration": 1}));
    }

    fn is_woken(&self) -> bool {
        let app = self.namespace.get(APP, "shop");
        assert_eq!((&app["metadata"]["generation"], &app["spec"]), (&json!(1), &self.spec));
        app["status"]["observedGeneration"] != 1
    }

    fn nonce(&self) -> Value {
        self.namespace.get("configmap", "a")["metadata"]["annotations"]["kapp.k14s.io/nonce"].clone()
    }
}

#[test]
fn the_app_is_woken_when_its_step_can_go_on_and_the_deploy_stays_one() {
    let Some(gated) = Gated::start("woken") else { return };
    let nonce = gated.nonce();
    assert!(gated.reconcile().unwrap_err().starts_with("in progress:"));
    let calls = gated.gate.dry_calls.load(SeqCst);
    wait_until("the host to ask the step", || gated.gate.dry_calls.load(SeqCst) > calls + 2);
    assert!(!gated.is_woken());

    gated.gate.is_open.store(true, SeqCst);
    wait_until("the App to be woken", || gated.is_woken());
    gated.observe();
    wait_until("a request that was overwritten to be repeated", || gated.is_woken());
    assert_has(&gated.reconcile().unwrap(), &["Succeeded"]);
    assert_eq!(gated.nonce(), nonce);
    gated.reconcile().unwrap();
    assert_ne!(gated.nonce(), nonce);
}

#[test]
fn an_error_is_not_progress_and_does_not_end_the_wait() {
    let Some(gated) = Gated::start("error") else { return };
    gated.gate.is_broken.store(true, SeqCst);
    assert!(gated.reconcile().unwrap_err().starts_with("kapp: Error: deploy step 1 (gate)"));
    gated.gate.is_open.store(true, SeqCst);
    wait_until("the App to be woken", || gated.is_woken());
}

#[test]
fn a_new_host_wakes_the_apps_of_the_last() {
    let Some(mut gated) = Gated::start("restart") else { return };
    let nonce = gated.nonce();
    gated.hosted.host.kill();
    let failed = json!([{"type": "ReconcileFailed", "status": "True"}]);
    gated.namespace.set_status(APP, "shop", &json!({"conditions": failed, "usefulErrorMessage": "cannot reach"}));
    gated.hosted.restart();
    let name = format!("{}/shop", gated.namespace.name());
    wait_until("the App to be woken", || gated.hosted.host.log().contains(&name) && gated.is_woken());
    assert!(gated.reconcile().unwrap_err().starts_with("in progress:"));
    assert_eq!(gated.nonce(), nonce);
}

#[test]
fn a_delete_that_waits_is_in_progress_too() {
    let Some(gated) = Gated::start("delete") else { return };
    let delete = || gated.hosted.replay.kapp("delete", &gated.spec, &gated.namespace, "");
    assert!(delete().unwrap_err().starts_with("in progress:"));
    assert!(gated.namespace.find("configmap", "a").is_some());
    gated.gate.is_open.store(true, SeqCst);
    assert_has(&delete().unwrap(), &["1 delete"]);
}
