//! A server skips the work of a deploy only where that would have had nothing to do.

use std::process::Command;

use pkgfn_connect::Security;
use pkgfn_fixture::FunctionServer;
use serde_json::json;

use crate::app::*;

fn use_server(app: &mut App, flags: &[&str]) -> FunctionServer {
    let server = FunctionServer::start(Command::new(env!("CARGO_BIN_EXE_pkgfn-kapp")).arg("--log=debug").args(flags));
    let _runtime = RUNTIME.enter();
    app.client = pkgfn_connect::connect(&server.endpoint, &Security::default()).unwrap();
    server
}

fn skips(server: &FunctionServer) -> usize {
    server.process.log().matches("a deploy that had nothing to do").count()
}

/// Other tests add kinds to the cluster meanwhile, but this server does not learn of them.
#[track_caller]
fn until_skipped(app: &App, server: &FunctionServer, yaml: &str) {
    app.deploy(yaml);
    let before = skips(server);
    app.assert_settled(yaml);
    app.assert_settled(yaml);
    assert!(skips(server) > before);
}

#[test]
fn each_change_of_the_request_or_the_cluster_is_seen() {
    let mut app = app!();
    let server = use_server(&mut app, &[]);
    let yaml = config_map("a", "", "1") + &config_map("b", "", "1");
    let label = || format!("kapp.k14s.io/app={}", app.record()["labelValue"].as_str().unwrap());
    let stray = || {
        app.namespace.run(&["create", "configmap", "c"]);
        let identity = app.expand("k/identity=v1;NS//ConfigMap/c;v1");
        app.namespace.run(&["annotate", "configmap", "c", &identity]);
        app.namespace.run(&["label", "configmap", "c", &label()]);
    };
    let drifts: [(&dyn Fn(), &str); 3] = [
        (&|| app.namespace.patch("configmap", "a", &json!({"data": {"key": "2"}})), "update configmaps/a"),
        (&|| drop(app.namespace.run(&["delete", "configmap", "b"])), "create configmaps/b"),
        (&stray, "delete configmaps/c"),
    ];
    for (drift, mended) in drifts {
        until_skipped(&app, &server, &yaml);
        drift();
        assert_has(&app.writes(&yaml).join(" "), &[mended]);
    }
    until_skipped(&app, &server, &yaml);
    assert_has(&app.writes(&yaml.replace("'1'", "'3'")).join(" "), &["update configmaps/a"]);
    until_skipped(&app, &server, &yaml);
    app.set_flags(&["--labels=team=shop"]);
    app.deploy(&yaml);
    assert_eq!(app.namespace.get("configmap", &app.name)["metadata"]["labels"]["team"], "shop");
    until_skipped(&app, &server, &yaml);
    app.act_as(&app.namespace.service_account("nobody"));
    assert_has(&app.refuse(&yaml), &["reading the app record", "forbidden"]);
}

#[test]
fn the_reads_are_the_same_whether_the_work_is_skipped_or_not() {
    let mut app = app!();
    let server = use_server(&mut app, &[]);
    let yaml = config_map("a", "", "1") + &object("ServiceAccount", "b", "", "");
    let deploy = || {
        let requests = app.namespace.requests();
        let events = format!("{:?}", app.deploy(&yaml).events());
        let mut reads: Vec<_> = requests.all().into_iter().map(|it| (it.verb, it.resource, it.name)).collect();
        reads.sort();
        (reads, events)
    };
    app.deploy(&yaml);
    let whole = deploy();
    assert_eq!((deploy(), skips(&server)), (whole.clone(), 1));
    app.namespace.run(&["create", "configmap", "copy"]);
    let label = format!("kapp.k14s.io/app={}", app.record()["labelValue"].as_str().unwrap());
    app.namespace.run(&["label", "configmap", "copy", &label]);
    assert_eq!((deploy(), skips(&server)), (whole, 1));
}

#[test]
fn what_goes_by_the_time_is_never_skipped() {
    let mut app = app!();
    let server = use_server(&mut app, &[]);
    let rule = "waitRules: [{resourceMatchers: [{allMatcher: {}}], ytt: {funcContractV1: {resource.star: \
                \"def is_done(resource):\\n  return {'done': True, 'successful': True}\\nend\"}}}]";
    for yaml in [config_map("a", "k/renew-duration: 1h", "1"), config_map("a", "", "1") + &kapp_config(rule)] {
        app.deploy(&yaml);
        (0..2).for_each(|_| app.assert_settled(&yaml));
    }
    // The second pass of a deploy finds its own nonce.
    let yaml = config_map("a", "k/nonce: ''", "1");
    let writes = ["1", "1", "1", "2"].map(|deploy| {
        let (requests, mut trial) = (app.namespace.requests(), app.trial(&yaml));
        trial.deployment().deploy_id = deploy.into();
        Running::deploy(trial).finish().unwrap();
        !object_writes(requests.writes()).is_empty()
    });
    assert_eq!((writes, skips(&server)), ([true, false, false, true], 0));
}

#[test]
fn a_flag_turns_it_off() {
    let mut app = app!();
    let server = use_server(&mut app, &["--reuse-mib=0"]);
    (0..3).for_each(|_| drop(app.deploy(&config_map("a", "", "1"))));
    assert_eq!(skips(&server), 0);
}
