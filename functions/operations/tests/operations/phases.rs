use serde_json::{Value, json};

use crate::{Step, assert_starts, object, run_job};

fn waiting_for(mut wait: Value) -> Step {
    (wait["apiVersion"], wait["kind"], wait["name"]) = ("apps/v1".into(), "Deployment".into(), "web".into());
    Step::due(json!([{"name": "wait", "waitFor": wait}]))
}

fn web(status: Value) -> Value {
    object("apps/v1", "Deployment", "web", json!({"metadata": {"generation": 2}, "spec": {}, "status": status}))
}

#[tokio::test]
async fn a_wait_ends_when_its_test_holds_after_the_applier_has_run() {
    let ready =
        |generation| json!({"observedGeneration": generation, "conditions": [{"type": "Up", "status": "True"}]});
    let pods = |all| json!({"observedGeneration": 2, "replicas": all, "updatedReplicas": 1, "readyReplicas": 1});
    for (wait, before, after) in [
        (json!({"condition": "Up"}), ready(1), ready(2)),
        (json!({"fieldPath": "status.n", "equals": "3"}), json!({"n": 2}), json!({"n": 3})),
        (json!({"fieldPath": "status.version"}), json!({"version": "v0"}), json!({"version": "v1"})),
        (json!({"rolledOut": true}), pods(2), pods(1)),
    ] {
        let mut step = waiting_for(wait);
        step.pass(1).await;
        assert_starts(&step.pass(2).await, "Running: phase `wait` for `v1`: waiting for a Deployment `web` to exist");
        step.live = vec![web(before)];
        assert_starts(&step.pass(3).await, "Running: phase `wait` for `v1`: waiting for Deployment `web` to");
        step.live = vec![web(after)];
        assert_starts(&step.pass(1).await, "Running: phase `wait` for `v1`: waiting for the applier");
        assert_starts(&step.pass(2).await, "Succeeded: applied `v1`");
    }
}

#[tokio::test]
async fn a_phase_that_takes_too_long_fails_and_can_be_retried() {
    let mut step = waiting_for(json!({}));
    step.options["operations"][0]["phases"][0]["timeout"] = "10m".into();
    step.pass(1).await;
    let mut state: Value = serde_json::from_slice(&step.state).unwrap();
    state["operations"]["op"]["run"]["phaseStartedAt"] = "2020-01-01T00:00:00Z".into();
    step.state = state.to_string().into();
    assert_starts(&step.pass(2).await, "Failed: phase `wait` for `v1`: waited more than 10m for a Deployment");
    assert!(step.last.deferred_failure.is_some() && step.last.run_again_after.is_none());
    step.order("retry-1");
    step.pass(1).await;
    assert_starts(&step.pass(2).await, "Running");
}

#[tokio::test]
async fn the_applier_can_create_a_job_only_while_it_has_never_run() {
    let mut step = Step::due(run_job());
    step.options["intoNs"] = "elsewhere".into();
    step.rendered[0]["spec"]["ttlSecondsAfterFinished"] = 0.into();
    step.rendered[0]["metadata"]["annotations"] = json!({"kapp.k14s.io/versioned": "", "note": "kept"});
    step.pass(1).await;
    let mut job = step.output().remove(0);
    assert_eq!(job["spec"], json!({"template": {}, "suspend": true, "podReplacementPolicy": "Failed"}));
    let annotations = &job["metadata"]["annotations"];
    assert_eq!((&annotations["note"], &annotations["kapp.k14s.io/versioned"]), (&json!("kept"), &Value::Null));

    (job["metadata"]["namespace"], job["spec"]["selector"]) = ("elsewhere".into(), "generated".into());
    step.live.push(job);
    step.pass(1).await;
    assert_eq!(step.output()[0]["spec"], json!({}), "it waits for a whole apply");
    step.pass(2).await;
    assert_eq!(
        step.output()[0]["spec"],
        json!({"template": {}, "suspend": false, "podReplacementPolicy": "Failed", "selector": "generated"})
    );
    step.live[0]["spec"]["suspend"] = false.into();
    // Templates often render the Job only while the trigger has a value.
    step.options["operations"][0]["phases"][0]["runJob"]["optional"] = true.into();
    step.rendered.clear();
    step.set_value("");
    assert!(step.pass(1).await.contains("runs"));
    assert_eq!(step.output()[0]["spec"], json!({}));
}

#[tokio::test]
async fn an_entry_of_map_ns_may_hold_several_pairs_as_the_appliers_may() {
    let mut step = Step::due(run_job());
    step.options["mapNs"] = json!(["a=b,here=there"]);
    step.rendered[0]["metadata"]["namespace"] = "here".into();
    step.pass(1).await;
    step.end_job("Complete");
    step.live[0]["metadata"]["namespace"] = "there".into();
    assert_starts(&step.pass(2).await, "Succeeded");
}

#[tokio::test]
async fn a_retry_does_not_repeat_a_job_that_has_completed() {
    let phase = |name| json!({"name": name, "runJob": {"name": "work"}});
    let mut step = Step::due(json!([phase("first"), phase("second")]));
    step.pass(1).await;
    step.end_job("Complete");
    step.pass(2).await;
    step.end_job("Failed");
    assert_starts(&step.pass(3).await, "Failed: phase `second`");
    let before = step.output();
    step.order("retry-1");
    assert_starts(&step.pass(1).await, "Running: phase `second` for `v1`: creating Job");
    let after = step.output();
    assert_eq!((after.len(), &after[0]), (2, &before[0]));
    assert_ne!(after[1]["metadata"]["name"], before[1]["metadata"]["name"]);

    step.set_value("");
    assert_starts(&step.pass(1).await, "Failed: phase `second` for `v1`: the trigger's value changed between two Jobs");
    step.set_value("v2");
    assert_starts(&step.pass(1).await, "Running: phase `first` for `v2`");
}

#[tokio::test]
async fn a_template_under_another_name_is_not_applied_as_an_ordinary_job() {
    let mut step = Step::new(json!({"value": ""}), json!([{"name": "a", "runJob": {"name": "wokr"}}]));
    let error = step.try_pass(1).await.unwrap_err().to_string();
    assert_eq!(error, "the templates render no such Job `wokr`\n  help: did you mean `work`?");
}

#[tokio::test]
async fn nothing_is_taken_down_unless_every_phase_can_work() {
    let mut step = Step::due(json!([
        {"name": "a", "leaveOut": [{"kind": "Ingress", "optional": true}]},
        {"name": "b", "holdAtZero": [{"kind": "Deployment", "name": "wbe"}]},
        {"name": "c", "holdAtZero": [{"kind": "Job"}]},
        {"name": "d", "runJob": {"name": "other"}},
    ]));
    step.rendered.push(web(Value::Null));
    let error = step.try_pass(1).await.unwrap_err();
    let messages: Vec<_> =
        error.problems().iter().map(|problem| &problem.message["operation `op`: ".len()..]).collect();
    assert_eq!(
        messages,
        [
            "phase `b`: the templates render no such Deployment `wbe`",
            "phase `c`: Job `work` has no `spec.replicas`",
            "phase `d`: the templates render no such Job `other`",
        ]
    );
    assert_eq!(error.problems()[0].help, "did you mean `web`?");
}

#[tokio::test]
async fn an_operation_cannot_be_renamed_while_its_job_runs() {
    let mut step = Step::due(run_job());
    step.pass(1).await;
    step.end_job("Complete");
    let end = step.live[0]["status"].take();
    step.live[0]["spec"]["suspend"] = false.into();
    assert!(step.pass(2).await.contains("runs"));

    step.options["operations"][0]["name"] = "other".into();
    let error = step.try_pass(1).await.unwrap_err().to_string();
    assert_starts(&error, "operation `op` is in phase `work`, but is no longer in the options");

    step.options["operations"][0]["name"] = "op".into();
    step.live[0]["status"] = end;
    assert_starts(&step.pass(1).await, "Succeeded");
    step.options["operations"][0]["name"] = "other".into();
    assert_starts(&step.pass(1).await, "Running");
}

#[tokio::test]
async fn an_operation_cannot_be_renamed_while_it_holds_something() {
    let mut step = stopping().await;
    step.options["operations"][0]["name"] = "other".into();
    assert_starts(&step.try_pass(1).await.unwrap_err().to_string(), "operation `op` is in phase `stop`");
}

/// A run in its phase `stop`, which leaves out a Deployment that is still there. A Job comes next.
async fn stopping() -> Step {
    let mut step = Step::due(json!([{"name": "stop", "leaveOut": [{"kind": "Deployment"}]}, run_job()[0]]));
    step.rendered.push(web(Value::Null));
    step.live.push(web(Value::Null));
    assert_starts(&step.pass(1).await, "Running: phase `stop`");
    step
}

#[tokio::test]
async fn a_hold_that_a_later_phase_relies_on_goes_only_with_an_order_to_abandon() {
    let renamed = json!({"name": "halt", "leaveOut": [{"kind": "Deployment"}]});
    let repurposed = json!({"name": "stop", "waitFor": {"apiVersion": "v1", "kind": "Pod", "name": "web"}});
    for phases in [run_job(), json!([renamed, run_job()[0]]), json!([repurposed, run_job()[0]])] {
        let mut step = stopping().await;
        step.live.clear();
        assert_starts(&step.pass(2).await, "Running: phase `work`");

        step.options["operations"][0]["phases"] = phases;
        let error = step.try_pass(1).await.unwrap_err();
        assert_starts(&error.to_string(), "operation `op`: phase `stop` is in force");
        assert!(error.problems()[0].help.ends_with("/op=abandon-1`"), "{error}");

        step.order("abandon-1");
        step.pass(1).await;
        assert_starts(&step.pass(2).await, "Abandoned");
        assert_eq!(step.output(), [web(Value::Null)]);
    }
}

#[tokio::test]
async fn a_hold_that_has_not_ended_can_be_taken_out_and_the_run_retried() {
    let mut step = stopping().await;
    step.options["operations"][0]["phases"] = run_job();
    assert_starts(&step.pass(1).await, "Failed: phase `stop` for `v1`: the phase is no longer in the step's options");
    step.order("retry-1");
    assert_starts(&step.pass(1).await, "Running: phase `work`");
    assert_starts(&step.pass(2).await, "Running: phase `work`");
}
