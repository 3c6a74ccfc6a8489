use serde_json::{Value, json};

use crate::{Step, assert_starts, object, run_job};

/// Whether a deploy runs the Job, which then completes.
async fn fires(step: &mut Step) -> bool {
    let is_running = step.pass(1).await.starts_with("Running");
    if is_running {
        step.end_job("Complete");
        assert_starts(&step.pass(2).await, "Succeeded");
    }
    assert!(step.last.run_again_after.is_none());
    is_running
}

async fn firing(trigger: Value, values: &[&'static str]) -> Vec<&'static str> {
    let (mut step, mut fired) = (Step::new(trigger, run_job()), Vec::new());
    for value in values {
        step.set_value(value);
        fired.extend(fires(&mut step).await.then_some(value));
    }
    fired
}

#[tokio::test]
async fn each_value_fires_once() {
    assert_eq!(firing(json!({}), &["a", "a", "b", "b", "", "c", "b", "a"]).await, ["b", "c"]);
    assert_eq!(firing(json!({}), &["", "a"]).await, ["a"]);
    assert_eq!(firing(json!({"onInstall": true}), &["a", "a"]).await, ["a"]);
    assert_eq!(firing(json!({"repeat": true}), &["a", "b", "b", "a", "a", "b"]).await, ["b", "a", "b"]);
    assert_eq!(firing(json!({"pattern": r"^v(\d+)"}), &["v1.0", "v1.1", "latest", "v2.0", "v2.1"]).await, ["v2.0"]);
}

#[tokio::test]
async fn an_observed_field_fires_when_it_differs() {
    let observed = json!({"apiVersion": "v1", "kind": "Database", "name": "db", "fieldPath": "status.version"});
    let mut step = Step::new(json!({"value": "16", "observed": observed}), run_job());
    assert!(!fires(&mut step).await, "there is nothing to compare with");
    for (version, expected) in [(16, false), (15, true), (15, false)] {
        step.live.push(object("v1", "Database", "db", json!({"status": {"version": version}})));
        assert_eq!(fires(&mut step).await, expected, "{version}");
    }
}

#[tokio::test]
async fn a_desired_field_can_be_any_part_of_a_rendered_resource() {
    let desired = json!({"kind": "Thing", "name": "a", "fieldPath": "spec.items[1]['x.y']"});
    let mut step = Step::new(json!({"desired": desired}), run_job());
    let error = step.try_pass(1).await.unwrap_err().to_string();
    assert_eq!(error, "operation `op`: trigger: the templates render no such Thing `a`");
    step.rendered.push(Value::Null);
    for (field, expected) in [
        (json!({"a": 1, "b": 2}), false),
        (json!({"b": 2, "a": 1}), false),
        (json!("long ".repeat(100_000)), true),
        (Value::Null, false),
    ] {
        let thing = object("v1", "Thing", "a", json!({"spec": {"items": [0, {"x.y": field}]}}));
        step.rendered[1] = json!({"apiVersion": "v1", "kind": "List", "items": [thing]});
        assert_eq!(fires(&mut step).await, expected);
        assert!(step.state.len() < 1000);
    }
}

#[tokio::test]
async fn operations_take_turns_and_a_difference_is_not_lost_meanwhile() {
    let mut step = Step::due(run_job());
    let observed = json!({"apiVersion": "v1", "kind": "Database", "name": "db", "fieldPath": "version"});
    let second = json!({"name": "then-this", "trigger": {"value": "2", "observed": observed}, "phases": run_job()});
    step.options["operations"].as_array_mut().unwrap().push(second);
    step.live.push(object("v1", "Database", "db", json!({"version": 1})));
    step.pass(1).await;
    let waiting = &step.last.conditions[1];
    assert_eq!((waiting.r#type.as_str(), waiting.reason.as_str(), step.output().len()), ("ThenThis", "Queued", 1));
    step.live[0]["version"] = 2.into();
    step.end_job("Complete");
    assert_starts(&step.pass(2).await, "Succeeded");
    assert_eq!(step.last.conditions[1].reason, "Running");
}

#[tokio::test]
async fn the_first_format_of_the_state_is_read() {
    let mut step = Step::new(json!({"value": "a"}), run_job());
    let times = "2025-01-01T00:00:00Z";
    let job = json!({"name": "work-1", "namespace": "default", "stage": "Started"});
    let run = json!({
        "value": "b", "attempt": 3, "status": "Running", "phase": "work",
        "startedAt": times, "phaseStartedAt": times, "jobs": {"work": job},
    });
    let record = json!({"desired": "b", "due": false, "lastApplied": "a", "handled": ["ca978112ca1bbdca"], "run": run});
    step.state = json!({"version": 1, "operations": {"op": record}}).to_string().into();
    let report = step.pass(1).await;
    assert_starts(&report, "Failed: phase `work` for `b`: Job `work-1` was removed");
    assert!(report.ends_with("`a` does not fire again; last applied `a`"), "{report}");
    step.state = r#"{"version": 2}"#.into();
    assert!(step.try_pass(1).await.unwrap_err().to_string().contains("use a newer one"));
}
