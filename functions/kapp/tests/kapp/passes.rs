//! One deploy is one deploy, however many passes it has.

use pkgfn_sdk::testing::Trial;

use crate::app::*;

fn pass(app: &App, deploy: &str, yaml: &str) -> Trial {
    let mut trial = app.trial(yaml);
    trial.deployment().deploy_id = deploy.into();
    trial
}

#[test]
fn what_a_deploy_does_once_is_not_done_in_each_pass() {
    let app = app!(NO_WAIT);
    let once = [
        job("migrate", "k/nonce: '', k/update-strategy: always-replace", "i"),
        job("brief", "", "i").replace("backoffLimit: 0", "ttlSecondsAfterFinished: 0"),
        job("x", "", "i").replace("name: x", "generateName: x-"),
        config_map("renewed", "k/renew-duration: 0s, k/versioned: '', k/num-versions: '1'", ""),
    ]
    .concat();
    let writes = |deploy, phase| {
        let requests = app.namespace.requests();
        Running::deploy(pass(&app, deploy, &(config_map("phase", "", phase) + &once))).finish().unwrap();
        object_writes(requests.writes()).join(", ")
    };
    // As Kubernetes does when it has finished.
    let expire = || app.namespace.run(&["delete", "job", "brief"]);

    writes("1", "a");
    expire();
    assert_eq!(writes("1", "b"), "update configmaps/phase");
    assert_has(&writes("2", "a"), &["create jobs/migrate", "create jobs/brief", "delete jobs/x-", "renewed-ver-2"]);
    expire();
    assert_eq!(writes("2", "b"), "update configmaps/phase");
    assert_eq!(writes("2", "b"), "");
    assert_eq!(app.names("configmaps", "k/is-app-change").len(), 2);
}

#[test]
fn a_versioned_workload_that_is_stopped_loses_its_old_version_in_the_next_pass() {
    let app = app!(NO_WAIT);
    let running = deployment("web", "k/versioned: '', k/num-versions: '1'", "");
    let stopped = running.replace("spec: {selector", "spec: {replicas: 0, selector");
    for (deploy, yaml) in [("1", &running), ("2", &stopped), ("2", &stopped)] {
        Running::deploy(pass(&app, deploy, yaml)).finish().unwrap();
    }
    assert_eq!(app.names("deployments", "k/app"), ["web-ver-2"]);
}
