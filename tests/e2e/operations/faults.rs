//! Kills the host or the function at each point of a restore.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pkgfn_fixture::Process;
use pkgfn_sdk::{Deploy, DeployRequest, Deployed, Function, Info, Query, Result, capability};
use serde_json::json;

use super::shop::{Shop, record_in};
use crate::support::{Served, assert_has, failure, spawn_function};

/// Steps on both sides of the applier, which stop the stage once at each point that it reaches.
#[derive(Clone, Default)]
struct Gate {
    passed: Arc<Mutex<BTreeSet<String>>>,
    /// Where the stage is stopped. It goes on when this is taken.
    stopped: Arc<Mutex<Option<String>>>,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Side {
    side: String,
}

impl Deploy for Gate {
    type Options = Side;

    fn info(&self) -> Info {
        Info::new("gate", "1").capability(capability::OBSERVE)
    }

    async fn deploy(&self, request: DeployRequest<Side>) -> Result<Deployed> {
        let (api_version, kind, name) = ("v1".into(), "ConfigMap".into(), "shop.app.pkgfn-state".into());
        let saved = request.context.observe(&Query { api_version, kind, name, ..Query::default() })?;
        let run = &record_in(&saved[0])["run"];
        let parts = [&run["status"], &run["phase"], &run["jobs"]["restore"]["stage"], &json!(request.options.side)];
        let point = parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(" ");
        if self.passed.lock().unwrap().insert(point.clone()) {
            *self.stopped.lock().unwrap() = Some(point.clone());
            while self.stopped.lock().unwrap().as_ref() == Some(&point) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        Ok(Deployed::default())
    }
}

/// A shop whose restore is due, with a gate.
struct Gated {
    shop: Shop,
    gate: Gate,
    served: Served,
}

impl Gated {
    fn new(name: &str) -> Option<Self> {
        let (shop, gate) = (Shop::install(name)?, Gate::default());
        let step = |side| format!("  - function: {{ref: gate, options: {{side: {side}}}}}\n");
        let app = std::fs::read_to_string(shop.folder.join("app.yml")).unwrap();
        let steps = step("saved") + "  - kapp: {}\n" + &step("applied");
        shop.folder.write("app.yml", app.replace("  - kapp: {}\n", &steps));
        shop.set_timestamp("t1");
        Some(Self { served: Served::new(Function::deploy(gate.clone())), shop, gate })
    }

    fn command(&self) -> std::process::Command {
        let mut command = self.shop.command("deploy");
        command.args(["--function", &self.served.flag]);
        command
    }

    /// Waits until the stage stops at a point, or the host ends.
    fn next_point(&self, host: &mut Process) -> Option<String> {
        pkgfn_fixture::wait_until("the gate", || {
            self.gate.stopped.lock().unwrap().is_some() || host.status().is_some()
        });
        let point = self.gate.stopped.lock().unwrap().clone();
        if point.as_deref() == Some("Running restore Started applied") {
            let pod = self.shop.running_job_pod(host);
            self.shop.assert_down();
            self.shop.end_pod(&pod, "Succeeded");
        }
        point
    }

    fn open(&self) {
        self.gate.stopped.lock().unwrap().take();
    }

    fn assert_restored_once(&self) {
        let passed = self.gate.passed.lock().unwrap();
        let jobs = ["Planned", "Released", "Started"].map(|stage| format!("restore {stage}"));
        let others = ["stop-traffic", "stop-workloads", "start-workloads Complete", "finish Complete"];
        for point in jobs.iter().map(String::as_str).chain(others) {
            for side in ["saved", "applied"] {
                assert!(passed.contains(&format!("Running {point} {side}")), "no {point} {side} in {passed:?}");
            }
        }
        self.shop.assert_up();
        assert_eq!((self.shop.jobs_created(), self.shop.namespace.list("pods", "job-name").len()), (1, 1));
        assert_eq!(self.shop.record()["lastApplied"], "t1");
    }
}

#[test]
fn a_host_that_is_killed_at_each_point_resumes() {
    let Some(gated) = Gated::new("kill-host") else { return };
    let mut host = Process::spawn(&mut gated.command());
    while gated.next_point(&mut host).is_some() {
        host.kill();
        gated.open();
        host = Process::spawn(&mut gated.command());
    }
    assert!(host.wait().success(), "{}", host.log());
    gated.assert_restored_once();
}

#[test]
fn a_function_that_is_killed_at_each_point_resumes() {
    let Some(gated) = Gated::new("kill-function") else { return };
    let mut failures = 0;
    loop {
        let (mut function, flag) = spawn_function("operations", &gated.shop.folder);
        let mut host = Process::spawn(gated.command().args(["--function", &flag]));
        while gated.next_point(&mut host).is_some() {
            function.process.kill();
            gated.open();
        }
        if host.wait().success() {
            break;
        }
        assert_has(&host.log(), &["error: deploy step 1 (operations)"]);
        failures += 1;
        assert!(failures <= 7, "{}", host.log());
    }
    assert_eq!(failures, 7);
    gated.assert_restored_once();
}

#[test]
fn a_job_that_ran_and_was_removed_unseen_is_not_created_again() {
    let Some(gated) = Gated::new("unseen") else { return };
    let mut host = Process::spawn(&mut gated.command());
    while gated.next_point(&mut host).unwrap() != "Running restore Released applied" {
        gated.open();
    }
    let pod = gated.shop.running_job_pod(&mut host);
    host.kill();
    gated.shop.end_pod(&pod, "Succeeded");
    gated.shop.namespace.run(&["delete", "jobs", "--all"]);
    gated.gate.passed.lock().unwrap().extend(["saved", "applied"].map(|side| format!("Failed restore Failed {side}")));
    assert_has(&failure(&mut gated.command()), &["was removed before its end was seen", "=retry-1"]);
    gated.shop.assert_down();
    assert_eq!(gated.shop.jobs_created(), 1);
}

#[test]
fn a_workload_is_not_stopped_while_one_of_its_pods_is_ending() {
    let Some(shop) = Shop::install("ending") else { return };
    let pods = shop.namespace.list("pods", "app=worker");
    assert_eq!(pods[0]["status"]["phase"], "Running");
    let pod = pods[0]["metadata"]["name"].as_str().unwrap();
    shop.namespace.patch("pod", pod, &json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    shop.set_timestamp("t1");
    let mut host = Process::spawn(&mut shop.command("deploy"));
    host.wait_until("an empty status", || {
        shop.namespace.list("deployments", "").iter().all(|deployment| deployment["status"]["replicas"].is_null())
    });
    host.kill();
    let error = failure(shop.command("deploy").args(["--settle-timeout", "1s"]));
    assert_has(&error, &["phase `stop-workloads` for `t1`: waiting for Deployment `worker` to stop"]);

    // Taking the value back before the Job has started ends the operation.
    shop.set_timestamp("");
    shop.namespace.patch("pod", pod, &json!({"metadata": {"finalizers": null}}));
    pkgfn_fixture::run(&mut shop.command("deploy"));
    shop.assert_up();
    assert_eq!((shop.jobs_created(), &shop.record()["run"]["status"]), (0, &json!("Cancelled")));
}
