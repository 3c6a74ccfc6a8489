//! Steps around the applier: their order, their saved state, and passes.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use pkgfn_fixture::{Cluster, Folder, Namespace, Process, run};
use pkgfn_sdk::{Condition, Deploy, DeployRequest, Deployed, Document, Error, Function, Info, Result, capability};
use serde_json::{Value, json};

use crate::support::{Served, app, assert_has, failure, pkgfn_in};

/// Counts its calls in its state, and notes each, and its deploy's id. The last field is a gate.
#[derive(Clone, Default)]
struct Count(Arc<Mutex<Vec<String>>>, Arc<Mutex<Vec<String>>>, Arc<tokio::sync::Notify>);

#[derive(serde::Deserialize, schemars::JsonSchema, Default)]
#[serde(default)]
struct Script {
    /// Asks for another pass while the count is below this.
    until: u64,
    /// Adds a ConfigMap with the count.
    add: bool,
    fail: bool,
    /// Does not count, and so leaves its state as it is.
    stall: bool,
    /// Waits at the gate in the second pass.
    gated: bool,
}

impl Count {
    fn step(&self, verb: &str, request: &DeployRequest<Script>) -> Result<Deployed> {
        let count = request.state::<u64>()? + u64::from(!request.options.stall);
        let changes = request.changes.iter().map(|change| format!(" {}", change.operation()));
        let call = format!("{verb} {:?} pass {} count {count}", request.position, request.pass);
        self.0.lock().unwrap().push(call + &changes.collect::<String>());
        self.1.lock().unwrap().push(request.deploy_id.clone());
        let mut deployed = Deployed::default().with_state(&count)?;
        let is_done = count >= request.options.until;
        deployed.run_again_after = (!is_done).then_some(Duration::from_secs(1));
        deployed.deferred_failure = request.options.fail.then(|| Error::new("it broke"));
        let (status, message) = (if is_done { "True" } else { "Unknown" }.into(), format!("at {count}"));
        deployed.conditions.push(Condition { r#type: "Counted".into(), status, reason: "Counting".into(), message });
        if request.options.add {
            let (mut documents, data) = (request.documents()?, json!({"count": count.to_string()}));
            let added = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "added"}, "data": data});
            documents.push(Document(added));
            deployed = deployed.with_documents(documents);
        }
        Ok(deployed)
    }
}

impl Deploy for Count {
    type Options = Script;

    fn info(&self) -> Info {
        Info::new("count", "1").capability(capability::STATE)
    }

    async fn deploy(&self, request: DeployRequest<Script>) -> Result<Deployed> {
        let deployed = self.step("deploy", &request);
        if request.options.gated && request.pass == 2 {
            self.2.notified().await;
        }
        deployed
    }

    async fn delete(&self, request: DeployRequest<Script>) -> Result<Deployed> {
        self.step("delete", &request)
    }
}

struct Stage {
    namespace: Namespace<'static>,
    folder: Folder,
    count: Count,
    served: Served,
}

const STATE: &str = "shop.app.pkgfn-state";

impl Stage {
    fn new(name: &str) -> Option<Self> {
        let folder = Folder::with_files(&[("files/a.yml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")]);
        let count = Count::default();
        let served = Served::new(Function::deploy(count.clone()));
        Some(Self { namespace: Cluster::shared()?.namespace(name), folder, count, served })
    }

    /// `steps` has `null` for the applier, and the options of each other step.
    fn command(&self, verb: &str, steps: Value) -> Command {
        let step = |options: &Value| match options {
            Value::Null => json!({"kapp": {}}),
            options => json!({"function": {"ref": "count", "options": options}}),
        };
        let steps: Value = steps.as_array().unwrap().iter().map(step).collect();
        self.folder.write("app.yml", app(&format!("template: [ytt: {{}}]\ndeploy: {steps}")));
        let arguments = [verb, "-f", "app.yml", "--from-dir", "files", "--function", &self.served.flag];
        pkgfn_in(self.namespace.kubeconfig(), &self.folder, &arguments)
    }

    fn calls(&self) -> Vec<String> {
        std::mem::take(&mut self.count.0.lock().unwrap())
    }

    /// The deploys that the calls belonged to.
    fn deploys(&self) -> Vec<u64> {
        let mut ids = std::mem::take(&mut *self.count.1.lock().unwrap());
        ids.dedup();
        ids.iter().map(|id| id.parse().unwrap()).collect()
    }

    fn saved(&self) -> Value {
        serde_json::from_str(self.namespace.get("configmap", STATE)["data"]["steps"].as_str().unwrap()).unwrap()
    }
}

#[test]
fn steps_run_around_the_applier_until_they_settle_and_also_in_a_delete() {
    let Some(stage) = Stage::new("passes") else { return };
    let (steps, requests) = (json!([{"until": 2, "add": true}, null, {}]), stage.namespace.requests());
    run(&mut stage.command("diff", steps.clone()));
    assert_eq!((stage.calls().len(), requests.writes().len()), (2, 0));

    run(stage.command("deploy", steps.clone()).arg("--yes"));
    let first = ["deploy BeforeApply pass 1 count 1", "deploy AfterApply pass 1 count 1 create create"];
    let second = ["deploy BeforeApply pass 2 count 2", "deploy AfterApply pass 2 count 2 update"];
    assert_eq!(stage.calls(), [first, second].concat());
    assert_eq!(requests.writes()[0].name, STATE, "the state is saved before anything acts on it");
    assert_eq!(stage.namespace.get("configmap", "added")["data"]["count"], "2");
    let conditions = json!([{"type": "Counted", "status": "True", "reason": "Counting", "message": "at 2"}]);
    let saved = json!({"state": 2, "conditions": conditions});
    assert_eq!(stage.saved(), json!({"count": saved, "count#2": saved}));
    assert_eq!(stage.namespace.list("events", "").len(), 4);
    assert_has(&run(&mut stage.command("inspect", steps)), &["deploy step 1 (count): Counted (Counting): at 2"]);

    run(stage.command("delete", json!([{"until": 4}, null, {}])).arg("--yes"));
    let delete =
        ["BeforeApply pass 1 count 3", "BeforeApply pass 2 count 4", "AfterApply pass 2 count 3 delete delete"];
    assert_eq!(stage.calls(), delete.map(|call| format!("delete {call}")));
    assert!(["a", "added", STATE].iter().all(|name| stage.namespace.find("configmap", name).is_none()));
}

#[test]
fn a_run_that_is_out_of_time_is_resumed() {
    let Some(stage) = Stage::new("resume") else { return };
    let deploy = || stage.command("deploy", json!([{"until": 4}, null]));
    let error = failure(deploy().args(["--yes", "--settle-timeout", "1ms"]));
    assert_has(&error, &["deploy step 1 (count): not finished after 1ms; Counted: at 2"]);
    // The diff is empty, but later passes may change things.
    assert_has(&failure(&mut deploy()), &["pass --yes"]);
    stage.calls();
    run(deploy().arg("--yes"));
    assert_eq!(stage.calls(), ["deploy BeforeApply pass 1 count 3", "deploy BeforeApply pass 2 count 4"]);
}

#[test]
fn a_deploy_keeps_its_id_until_it_has_settled() {
    let Some(stage) = Stage::new("id") else { return };
    let deploy = |until: u64| {
        let mut command = stage.command("deploy", json!([{"until": until}, null]));
        command.arg("--yes");
        command
    };
    let mut killed = Process::spawn(&mut deploy(1000));
    killed.wait_until("the applier", || stage.namespace.find("configmap", "a").is_some());
    killed.kill();
    failure(deploy(1000).args(["--settle-timeout", "1ms"]));
    run(&mut deploy(0));
    let first = stage.deploys();
    assert_eq!(first.len(), 1, "{first:?}");
    let data = &stage.namespace.get("configmap", STATE)["data"];
    assert_eq!(data.as_object().unwrap().keys().collect::<Vec<_>>(), ["format", "steps"]);
    run(&mut deploy(0));
    assert!(stage.deploys() > first);
}

#[test]
fn only_a_deploy_that_is_under_way_outlasts_an_error_of_the_applier() {
    let Some(stage) = Stage::new("id-error") else { return };
    let deploy = |name: &str, until: u64| {
        stage.folder.write("files/b.yml", format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}"));
        failure(stage.command("deploy", json!([{"until": until}, null])).args(["--yes", "--settle-timeout", "1ms"]));
        stage.deploys()
    };
    let ids = [("NOT_A_NAME", 1000), ("b", 1000), ("NOT_A_NAME", 1000), ("NOT_A_NAME", 0), ("b", 1000)];
    let [never_applied, applied, under_way, ended, next] = ids.map(|(name, until)| deploy(name, until));
    assert!(never_applied < applied && ended < next);
    assert_eq!([&under_way, &ended], [&applied; 2]);
}

#[test]
fn a_deferred_failure_keeps_the_state_and_lets_the_applier_run() {
    let Some(stage) = Stage::new("deferred") else { return };
    let steps = json!([{"fail": true}, null]);
    run(&mut stage.command("diff", steps.clone()));
    assert_has(&failure(stage.command("deploy", steps.clone()).arg("--yes")), &["deploy step 1 (count): it broke"]);
    assert_eq!(stage.saved()["count"]["state"], 1);
    failure(stage.command("delete", steps).arg("--yes"));
    assert!(stage.namespace.find("configmap", "a").is_some());
}

#[test]
fn a_run_stops_when_another_changes_the_state_but_not_for_an_annotation() {
    let Some(stage) = Stage::new("conflict") else { return };
    let mut deploy = Process::spawn(stage.command("deploy", json!([{"until": 1000}, null])).arg("--yes"));
    deploy.wait_until("the state", || stage.namespace.find("configmap", STATE).is_some());
    stage.namespace.run(&["annotate", "configmap", STATE, "note=kept"]);
    let count = stage.saved()["count"]["state"].as_u64();
    deploy.wait_until("another pass", || stage.saved()["count"]["state"].as_u64() > count);
    assert_eq!(stage.namespace.get("configmap", STATE)["metadata"]["annotations"]["note"], "kept");
    stage.namespace.patch("configmap", STATE, &json!({"data": {"steps": "{}"}}));
    assert!(!deploy.wait().success());
    assert_has(&deploy.log(), &["something else has changed the steps' state"]);

    stage.namespace.patch("configmap", STATE, &json!({"data": {"format": "2"}}));
    assert_has(&failure(stage.command("deploy", json!([{}, null])).arg("--yes")), &["use a newer pkgfn"]);
}

#[test]
fn a_waiting_run_does_not_undo_what_a_newer_run_of_its_deploy_applied() {
    let Some(stage) = Stage::new("overtaken") else { return };
    let steps = |gated: bool| json!([null, {"until": 1, "stall": true, "gated": gated}]);
    let mut older = Process::spawn(stage.command("deploy", steps(true)).arg("--yes"));
    older.wait_until("the gate", || stage.calls().iter().any(|call| call.contains("pass 2")));
    let saved = stage.saved();

    stage.folder.write("files/b.yml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}");
    let error = failure(stage.command("deploy", steps(false)).args(["--yes", "--settle-timeout", "1ms"]));
    assert_has(&error, &["not finished after 1ms"]);
    assert_eq!(stage.saved(), saved);
    stage.count.2.notify_one();
    assert!(!older.wait().success());
    assert_has(&older.log(), &["another deploy or a delete of this app is running"]);
    assert!(stage.namespace.find("configmap", "b").is_some());
}

#[test]
fn a_stage_has_one_applier_and_only_earlier_steps_change_documents() {
    let Some(stage) = Stage::new("order") else { return };
    let error = |steps| failure(&mut stage.command("diff", steps));
    assert_has(&error(json!([{}])), &["no step of the stage applies"]);
    assert_has(&error(json!([null, null])), &["an earlier step applies the documents already"]);
    assert_has(&error(json!([null, {"add": true}])), &["only a step before the applier"]);

    let mut deploy = stage.command("deploy", json!([null]));
    let steps = "deploy: [kapp: {}, function: {ref: operations, options: {operations: []}}]";
    stage.folder.write("app.yml", app(&format!("template: [ytt: {{}}]\n{steps}")));
    assert_has(&failure(deploy.arg("--yes")), &["deploy step 2 (operations)", "move it before the applier"]);
    assert!(stage.namespace.find("configmap", "a").is_none());
}
