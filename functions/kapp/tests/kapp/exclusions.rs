//! An exclusion rule holds only for what it matches, and diff MD5s stay as kapp computes them.

use std::process::Command;

use pkgfn_fixture::{peer, run_with_input};
use serde_json::{Value, json};

use crate::app::*;

const EXISTING: &str = "diffAgainstExistingFieldExclusionRules";
const THEIRS: &str = "[{kindNamespaceNameMatcher: {kind: Deployment, namespace: NS, name: theirs}}]";

fn rules(list: &str, paths: &[&str], matchers: &str) -> String {
    let rules: Vec<_> = paths.iter().map(|path| format!("{{path: [{path}], resourceMatchers: {matchers}}}")).collect();
    kapp_config(&format!("{list}: [{}]", rules.join(", ")))
}

fn sized(name: &str, size: u32, extra: &str) -> String {
    deployment(name, "", extra).replace("spec: {selector", &format!("spec: {{paused: true, replicas: {size}, selector"))
}

fn size(app: &App, name: &str) -> Value {
    app.namespace.get("deployment", name)["spec"]["replicas"].clone()
}

#[test]
fn a_rule_holds_only_for_what_it_matches() {
    for list in [EXISTING, "diffAgainstLastAppliedFieldExclusionRules"] {
        let app = app!(NO_WAIT);
        let yaml = |ours, extra| {
            sized("ours", ours, "") + &sized("theirs", 1, extra) + &rules(list, &["spec, replicas"], THEIRS)
        };
        app.deploy(&yaml(2, ""));
        assert_eq!(size(&app, "ours"), 2);
        app.assert_settled(&yaml(2, ""));
        app.deploy(&yaml(3, ""));
        assert_eq!(size(&app, "ours"), 3);

        for name in ["ours", "theirs"] {
            app.namespace.patch("deployment", name, &json!({"spec": {"replicas": 7}}));
        }
        app.deploy(&yaml(3, ""));
        assert_eq!([size(&app, "ours"), size(&app, "theirs")], [3, 7]);
        app.assert_settled(&yaml(3, ""));

        // An update leaves alone what is never applied.
        app.deploy(&yaml(3, "tty: true"));
        assert_eq!(size(&app, "theirs"), if list == EXISTING { 7 } else { 1 });
    }
}

#[test]
fn a_value_that_the_server_respells_is_no_drift() {
    let app = app!(NO_WAIT);
    let path = "spec, template, spec, containers, {allIndexes: true}, resources";
    let yaml = sized("ours", 1, "resources: {limits: {cpu: '0.5'}}") + &rules(EXISTING, &[path], THEIRS);
    app.deploy(&yaml);
    app.assert_settled(&yaml);
}

/// Objects that lose a field each to a rule that holds for everything.
fn victims(matchers: &str) -> String {
    let paths = ["spec, replicas", "spec, backoffLimit", "spec, template, spec, containers, {index: 0}, tty"];
    [
        sized("short", 2, ""),
        sized("same", 1, ""),
        sized("running", 1, "tty: true"),
        job("replaced", "k/update-strategy: always-replace", "i"),
        rules(EXISTING, &paths, matchers),
    ]
    .concat()
}

fn takes_over(app: &App) {
    let requests = app.namespace.requests();
    let trial = app.deploy(&victims(THEIRS));
    let mut writes = object_writes(requests.writes());
    writes.dedup();
    writes.retain(|write| !write.starts_with("patch"));
    assert_eq!(writes, ["update deployments/short"]);
    assert_eq!(size(app, "short"), 2);
    assert_has(&trial.logs().join("\n"), &["job/replaced", "deployment/running", "waits for the next change"]);
    app.assert_settled(&victims(THEIRS));
}

#[test]
fn fields_that_were_left_out_are_set_only_where_nothing_restarts() {
    let app = app!(NO_WAIT);
    app.deploy(&victims("[]"));
    takes_over(&app);
}

#[test]
fn a_field_that_a_manifest_gains_is_applied() {
    let app = app!(NO_WAIT);
    app.deploy(&victims(THEIRS).replace("backoffLimit: 0, ", ""));
    app.deploy(&victims(THEIRS));
    assert_eq!(app.namespace.get("job", "replaced")["spec"]["backoffLimit"], 0);
}

#[test]
fn the_real_kapp_agrees_with_the_diff_md5s() {
    let Some(program) = peer("kapp") else { return };
    let app = app!(NO_WAIT);
    let kapp = || {
        let requests = app.namespace.requests();
        let mut command = Command::new(&program);
        command.args(["deploy", "--file=-", NO_WAIT, "--app", &app.name, "--yes", "--kubeconfig"]);
        run_with_input(command.arg(app.namespace.kubeconfig()), app.expand(&victims(THEIRS)));
        object_writes(requests.writes())
    };
    app.deploy(&victims(THEIRS));
    assert_eq!(kapp(), [""; 0]);
    app.delete();
    kapp();
    takes_over(&app);
}
