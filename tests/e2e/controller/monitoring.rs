//! `pkgfn status`, the alerts and the dashboard, on a real host, controller and server.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use pkgfn_fixture::{Folder, FunctionServer, Namespace, Process};
use pkgfn_fixture::{binary, free_port, program, run, wait_until, workspace_root};
use serde_json::{Value, json};

use super::admission::route;
use super::pod::Pod;
use super::production::{add_kapp_controller, name, pod_of};
use super::site::Site;
use crate::bridge::host::{APP, Hosted, define};
use crate::support::{assert_has, documents, failure, pkgfn, pkgfn_in};

const IMAGE: &str = "r.example/allowed/labels:1";
const MODE: &str = "pkgfn.carvel.dev/mode";
const PACKAGE_API: &str = "v1alpha1.data.packaging.carvel.dev";

/// An installation that has worked: `shop` is in `pkgfn` and has drifted, and `blog` differs in `shadow`.
struct Running {
    hosted: Hosted,
    server: FunctionServer,
    _function: Pod,
    tenant: Namespace<'static>,
    site: Site,
}

impl Running {
    fn start() -> Option<Self> {
        let (port, any) = (free_port(), "--metrics-address=127.0.0.1:0");
        let site = Site::start(&[&format!("--webhook-address=127.0.0.1:{port}"), any])?;
        route(&site, port);
        site.cluster.kubectl().run(&["delete", APP, "--all", "--all-namespaces"]);
        define(site.cluster, "packageinstalls.packaging.carvel.dev", "PackageInstall");
        define(site.cluster, "packagerepositories.packaging.carvel.dev", "PackageRepository");
        site.function("labels", json!({"function": IMAGE}));
        let (function, tenant) = (Pod::start(&site, IMAGE, "one"), site.cluster.namespace("watched"));
        site.until_reason("packagefunction", "labels", "RolledOut", "RolledOut");

        let server = FunctionServer::start(Command::new(binary("pkgfn-kbld")).arg(any));
        let mut hosted = Hosted::start(&[
            "--default-mode=shadow",
            &format!("--system-namespace={}", site.namespace),
            &format!("--kubeconfig={}", site.cluster.kubeconfig().display()),
            &format!("--function=kbld={}", server.endpoint),
        ]);
        let manifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {size: small}}";
        let spec =
            json!({"fetch": [{"inline": {"paths": {"a.yml": manifest}}}], "template": [{"ytt": {}}, {"kbld": {}}]});
        hosted.add_app(&tenant, "shop", &spec);
        tenant.run(&["label", APP, "shop", &format!("{MODE}=pkgfn")]);
        until_published(&site, "\"mode\":\"pkgfn\"", || {});
        let deploy = || hosted.replay.kapp("deploy", &spec, &tenant, &hosted.replay.render(&spec).unwrap()).unwrap();
        deploy();
        tenant.patch("configmap", "a", &json!({"data": {"size": "huge"}}));
        deploy();

        // What `shadow` takes for the real vendir, so that this needs no Carvel tool.
        let other = hosted.replay.folder.write("other/vendir", "#!/bin/sh\nmkdir 0 && echo 'other: file' >0/a.yml\n");
        fs::set_permissions(&other, Permissions::from_mode(0o755)).unwrap();
        let path = format!("{0}/bin:{0}/other:/usr/bin:/bin", hosted.replay.folder.path().display());
        hosted.replay.variables.insert("PATH", path);
        hosted.add_app(&tenant, "blog", &spec);
        until_published(&site, "\"differs\":true", || drop(hosted.replay.fetch(&spec).unwrap()));
        Some(Self { hosted, server, _function: function, tenant, site })
    }

    fn status(&self, flags: &[&str]) -> Command {
        let arguments = [&["status", "-n", &self.site.namespace], flags].concat();
        pkgfn_in(self.site.cluster.kubeconfig(), &self.hosted.replay.folder, &arguments)
    }
}

fn until_published(site: &Site, text: &str, mut work: impl FnMut()) {
    wait_until(text, || {
        work();
        site.find("configmap", "pkgfn-modes").is_some_and(|it| it["data"]["apps.json"].as_str().unwrap().contains(text))
    });
}

/// Says of a Pod what a kubelet would.
fn set_container(site: &Site, selector: &str, container: Value) {
    let ready = json!([{"type": "Ready", "status": if container["ready"] == true { "True" } else { "False" }}]);
    let status = json!({"phase": "Running", "conditions": ready, "containerStatuses": [container]});
    site.set_status("pod", name(&pod_of(site, selector)), &status);
}

/// With one space between columns.
fn words(text: &[u8]) -> String {
    String::from_utf8_lossy(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn status_tells_health_modes_differences_and_pins() {
    let Some(running) = Running::start() else { return };
    let (site, tenant) = (&running.site, &running.tenant);
    site.cluster.kubectl().run(&["delete", "deployments", "-A", "--field-selector=metadata.name=kapp-controller"]);
    let output = running.status(&[]).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(&words(&output.stdout), &["Host problem the cluster has no Deployment", "Controller problem 0 of"]);
    assert_has(&words(&output.stderr), &["not healthy: Host, Package API, Controller, Webhook"]);

    add_kapp_controller(site);
    set_container(site, "app=kapp-controller", json!({"name": "pkgfn-host", "ready": true}));
    set_container(site, "app.kubernetes.io/name=pkgfn-controller", json!({"name": "controller", "ready": true}));
    // With no Service the API server answers for the group itself, and calls it available.
    let spec = json!({"group": "data.packaging.carvel.dev", "version": "v1alpha1", "groupPriorityMinimum": 1, "versionPriority": 1});
    let metadata = json!({"name": PACKAGE_API});
    site.apply(
        &json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec})
            .to_string(),
    );
    tenant.run(&["annotate", "configmap", "shop.app", "pkgfn.carvel.dev/kapp-would-harm=hooks"]);
    wait_until("health", || running.status(&[]).output().unwrap().status.success());
    let (text, own) = (words(run(&mut running.status(&[])).as_bytes()), tenant.name());
    assert_has(
        &text,
        &["Host ok 1 of 1 Pods ready", "Functions ok 1 of 1 ready", "carvel 0 - - shadow 1 1 0 pkgfn 1 - -"],
    );
    assert_has(
        &text,
        &[&format!("say how: App {own}/blog"), &format!("tools: App {own}/shop: kapp would run the chart's hooks")],
    );
    let report: Value = serde_json::from_str(&run(&mut running.status(&["--output=json"]))).unwrap();
    assert_eq!(
        (&report["healthy"], &report["apps"]["modes"]),
        (&json!(true), &json!({"carvel": 0, "shadow": 1, "pkgfn": 1}))
    );
    assert_eq!(report["apps"]["differ"], json!([{"kind": "App", "namespace": own, "name": "blog"}]));

    let (waiting, ended) = (
        json!({"waiting": {"reason": "CrashLoopBackOff"}}),
        json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}),
    );
    set_container(
        site,
        "app=kapp-controller",
        json!({"name": "pkgfn-host", "ready": false, "state": waiting, "lastState": ended}),
    );
    site.function("typo", json!({"function": "r.example/other/labels"}));
    site.until_reason("packagefunction", "typo", "Ready", "NotAllowed");
    tenant.run(&["label", APP, "blog", &format!("{MODE}=Shadow")]);
    until_published(site, "is not a mode", || {});
    let text = words(&running.status(&[]).output().unwrap().stdout);
    assert_has(&text, &["Host problem 0 of 1", "pkgfn-host ended with status 137 (OOMKilled)", "typo: NotAllowed"]);
    assert_has(&text, &["Modes warning", &format!("do not reconcile: App {own}/blog: its label")]);

    // An account that may read little.
    site.run(&["create", "role", "look", "--verb=get", "--resource=deployments"]);
    site.run(&["create", "rolebinding", "look", "--role=look", &format!("--serviceaccount={}:look", site.namespace)]);
    let mut limited = running.status(&[]);
    limited.env("KUBECONFIG", site.cluster.service_account(&site.namespace, "look"));
    wait_until("the right", || words(&limited.output().unwrap().stdout).contains("Host unknown listing deployments"));
    let kinds = "deployments,pods,services,leases,configmaps,apiservices,mutatingwebhookconfigurations";
    let (kinds, account) =
        (format!("--resource={kinds},{APP},packagefunctions,functionruntimes"), format!("{}:look", site.namespace));
    site.run(&["create", "clusterrole", "look", "--verb=get,list", &kinds]);
    site.run(&["create", "clusterrolebinding", "look", "--clusterrole=look", &format!("--serviceaccount={account}")]);
    wait_until("the rights that the manual names", || words(&limited.output().unwrap().stdout) == text);
    let mut elsewhere = pkgfn_in(site.cluster.kubeconfig(), &running.hosted.replay.folder, &["status", "-n", own]);
    assert_has(&failure(&mut elsewhere), &["pkgfn is not installed", "--namespace"]);
    site.run(&["delete", "apiservice", PACKAGE_API]);
}

struct Prometheus {
    port: u16,
    process: Process,
    _folder: Folder,
}

impl Prometheus {
    /// With the shipped rules and scrape job. It finds its targets in the API server.
    fn start(program: &std::path::Path, site: &Site) -> Self {
        let mut config = documents(&shipped("scrape.yml"))[0].0.clone();
        let discovery = &mut config["scrape_configs"][0]["kubernetes_sd_configs"][0];
        discovery["kubeconfig_file"] = json!(site.cluster.kubeconfig());
        discovery["namespaces"]["names"] = json!([site.namespace]);
        config["global"] = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
        config["rule_files"] = json!([workspace_root().join("packages/monitoring/alerts.yml")]);
        let (folder, port) = (Folder::with_files(&[("prometheus.yml", &config.to_string())]), free_port());
        let mut command = Command::new(program);
        command.current_dir(folder.path()).arg(format!("--web.listen-address=127.0.0.1:{port}"));
        let mut prometheus =
            Self { port, process: Process::spawn(command.arg("--config.file=prometheus.yml")), _folder: folder };
        prometheus.process.wait_for_port(port);
        prometheus
    }

    /// Null while Prometheus starts.
    fn get(&self, path: &str) -> Value {
        let (mut connection, mut text) = (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), String::new());
        write!(connection, "GET /api/v1/{path} HTTP/1.0\r\n\r\n").unwrap();
        connection.read_to_string(&mut text).unwrap();
        serde_json::from_str(text.split_once("\r\n\r\n").unwrap().1).unwrap_or_default()
    }

    fn query(&self, query: &str) -> Vec<Value> {
        let answer =
            self.get(&format!("query?query={}", query.bytes().map(|byte| format!("%{byte:02x}")).collect::<String>()));
        assert!(answer["status"] != "error", "{query}: {answer}");
        answer["data"]["result"].as_array().cloned().unwrap_or_default()
    }

    /// Waits for a query to give series, each of which must have the labels that a template names.
    fn until_series(&self, query: &str, template: &str) {
        wait_until(query, || !self.query(query).is_empty());
        for label in template.split("{{").skip(1).map(|rest| rest.split("}}").next().unwrap().trim()) {
            let label = label.trim_start_matches("$labels.");
            assert!(
                self.query(query).iter().all(|series| series["metric"][label].is_string()),
                "{query}: no `{label}`"
            );
        }
    }

    /// Those that are pending or firing.
    fn until_alerts(&self, expected: &[&str]) {
        let expected = BTreeSet::from_iter(expected.iter().map(|name| name.to_string()));
        wait_until(&format!("the alerts {expected:?}"), || {
            let alerts = self.get("alerts")["data"]["alerts"].as_array().cloned().unwrap_or_default();
            alerts.iter().map(|it| it["labels"]["alertname"].as_str().unwrap().to_owned()).collect::<BTreeSet<_>>()
                == expected
        });
    }
}

fn shipped(file: &str) -> String {
    fs::read_to_string(workspace_root().join("packages/monitoring").join(file)).unwrap()
}

/// Each metric that a query names, with its matchers.
fn selectors(query: &str) -> Vec<&str> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let starts = ["pkgfn_", "process_", "up{"].into_iter().flat_map(|start| query.match_indices(start));
    let found = starts.filter(|(at, _)| !query[..*at].ends_with(is_word)).map(|(at, _)| {
        let rest = &query[at..];
        let name = rest.find(|letter| !is_word(letter)).unwrap_or(rest.len());
        &rest[..if rest[name..].starts_with('{') { rest.find('}').unwrap() + 1 } else { name }]
    });
    let found: Vec<_> = found.collect();
    assert!(!found.is_empty(), "{query}");
    found
}

/// A Pod by which Prometheus finds a process on loopback.
fn add_target(site: &Site, container: &str, log: &str) {
    let port: u16 =
        log.split_once("metrics are at http://127.0.0.1:").unwrap().1.split('/').next().unwrap().parse().unwrap();
    let mut pod = site.get("deployment", "pkgfn-controller")["spec"]["template"].take();
    (pod["apiVersion"], pod["kind"], pod["metadata"]) = (json!("v1"), json!("Pod"), json!({"name": container}));
    let own = &mut pod["spec"]["containers"][0];
    (own["name"], own["ports"][0]["containerPort"]) = (json!(container), json!(port));
    site.apply(&pod.to_string());
    site.set_status("pod", container, &json!({"phase": "Running", "podIP": "127.0.0.1"}));
}

#[test]
fn every_query_names_series_that_prometheus_has_scraped() {
    let Some(program) = program("prometheus") else { return };
    let Some(mut running) = Running::start() else { return };
    add_target(&running.site, "pkgfn-host", &running.hosted.host.log());
    add_target(&running.site, "controller", &running.site.controller.log());
    add_target(&running.site, "function", &running.server.process.log());
    let prometheus = Prometheus::start(&program, &running.site);
    wait_until("three targets", || prometheus.query("up == 1").len() == 3);

    let dashboard: Value = serde_json::from_str(&shipped("dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row");
    for target in panels.flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        selectors(&query).into_iter().for_each(|selector| prometheus.until_series(selector, ""));
        prometheus.until_series(&query, target["legendFormat"].as_str().unwrap_or_default());
    }
    let rules = documents(&shipped("alerts.yml"))[0]["groups"][0]["rules"].as_array().unwrap().clone();
    let manual = fs::read_to_string(workspace_root().join("docs/monitoring.md")).unwrap();
    for rule in &rules {
        let query = rule["expr"].as_str().unwrap();
        prometheus.query(query);
        selectors(query).into_iter().for_each(|it| prometheus.until_series(it, &rule["annotations"].to_string()));
        assert_has(&manual, &[rule["alert"].as_str().unwrap()]);
    }
    for name in prometheus.get("label/__name__/values")["data"].as_array().unwrap().iter().filter_map(Value::as_str) {
        let name = ["_bucket", "_sum", "_count"].iter().fold(name, |name, suffix| name.trim_end_matches(suffix));
        assert!(!name.starts_with("pkgfn_") || manual.contains(&format!("`{name}`")), "{name} is not in the manual");
    }
    let value = |query| prometheus.query(query)[0]["value"][1].clone();
    // Both steps of the second render are reused.
    assert_eq!(value("pkgfn_server_calls_total{function='kbld', outcome='done'}"), "1");
    assert_eq!(value("pkgfn_server_call_duration_seconds_count"), "1");
    assert_eq!(value("pkgfn_reuse_hits_total"), "2");
    assert_eq!(value("sum by (namespace) (pkgfn_drifted_fields_total{namespace=~'watched.*'})"), "1");

    prometheus.until_alerts(&["PkgfnShadowDiffers"]);
    running.site.function("typo", json!({"function": "r.example/other/labels"}));
    running.site.function("labels", json!({"function": "r.example/allowed/labels:2"}));
    running.tenant.run(&["label", APP, "blog", &format!("{MODE}=Shadow")]);
    prometheus.until_alerts(&[
        "PkgfnAppsWithoutMode",
        "PkgfnFunctionNotReady",
        "PkgfnRolloutStuck",
        "PkgfnShadowDiffers",
    ]);
    running.hosted.host.kill();
    running.site.controller.kill();
    prometheus.until_alerts(&["PkgfnControllerDown", "PkgfnHostDown"]);
}

#[test]
fn the_operator_gets_the_same_alerts_and_dashboard() {
    let printed = documents(&run(&mut pkgfn(&Folder::new(), &["install", "--monitoring", "-n", "own"])));
    assert_eq!(printed[0]["spec"]["namespaceSelector"]["matchNames"], json!(["own", "kapp-controller"]));
    assert_eq!(printed[1]["spec"], documents(&shipped("alerts.yml"))[0].0);
    assert_eq!(printed[2]["data"]["pkgfn.json"], shipped("dashboard.json"));
}
