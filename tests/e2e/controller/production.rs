//! What makes an installation fit for production, as the API server and Kubernetes' own controllers see it.

use std::collections::BTreeMap;
use std::process::Command;

use pkgfn_fixture::{Folder, Process, binary, run, wait_until};
use pkgfn_sdk::Documents;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use serde_json::{Value, json};

use super::admission::attempt;
use super::pod::set_container;
use super::site::{Site, runtime_of};
use crate::support::{assert_has, documents, pkgfn};

const IMAGE: &str = "r.example/allowed/labels:1";
/// kapp-controller's Pod, which is `restricted` as it is released, and the Service of its Package API.
const RELEASE: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: kapp-controller, namespace: kapp-controller}
spec:
  selector: {matchLabels: {app: kapp-controller}}
  template:
    metadata: {labels: {app: kapp-controller}}
    spec:
      containers:
      - name: kapp-controller
        image: kapp-controller
        env: []
        volumeMounts: []
        securityContext: &restricted
          allowPrivilegeEscalation: false
          runAsNonRoot: true
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
      - {name: kapp-controller-sidecarexec, image: kapp-controller, env: [], volumeMounts: [], securityContext: *restricted}
      volumes: [{name: template-fs, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: packaging-api, namespace: kapp-controller}
spec: {selector: {app: kapp-controller}, ports: [{port: 443}]}
";

fn install(site: &Site, flags: &[&str]) -> Documents {
    let folder = Folder::with_files(&[("release.yml", RELEASE)]);
    let arguments = ["install", "--repository=r.example/own", "--unpinned", "-f", "release.yml", "-n", &site.namespace];
    documents(&run(pkgfn(&folder, &arguments).args(flags)))
}

fn find(all: &Documents, kind: &str, name: &str) -> Value {
    all.iter().find(|it| it.kind() == kind && it.name() == name).unwrap().0.clone()
}

/// Applies kapp-controller's objects, with the bridge, in the site's own namespace.
pub fn add_kapp_controller(site: &Site) {
    let all = install(site, &[]);
    for mut object in [find(&all, "Deployment", "kapp-controller"), find(&all, "Service", "packaging-api")] {
        object["metadata"]["namespace"] = site.namespace.as_str().into();
        site.apply(&object.to_string());
    }
}

/// The one Pod with a label, once Kubernetes has admitted it.
pub fn pod_of(site: &Site, selector: &str) -> Value {
    wait_until(selector, || site.list("pods", selector).len() == 1);
    site.list("pods", selector).remove(0)
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn function_pod(site: &Site) -> Value {
    pod_of(site, &format!("pkgfn.carvel.dev/runtime={}", runtime_of(IMAGE)))
}

#[test]
fn every_container_is_restricted_probed_and_limited() {
    let Some(site) = Site::start(&[]) else { return };
    site.function("labels", json!({"function": IMAGE}));
    add_kapp_controller(&site);
    let refusal = failure_of_plain_pod(&site);
    assert_has(&refusal, &["violates PodSecurity \"restricted"]);

    let others = ["app=kapp-controller", "app.kubernetes.io/name=pkgfn-controller"].map(|it| pod_of(&site, it));
    let mut limits = BTreeMap::new();
    for pod in others.iter().chain([&function_pod(&site)]) {
        let all = ["initContainers", "containers"].into_iter().filter_map(|key| pod["spec"][key].as_array()).flatten();
        for container in all.filter(|it| it["image"] != "kapp-controller") {
            let (name, resources) = (container["name"].as_str().unwrap().to_owned(), &container["resources"]);
            assert!(resources["requests"]["cpu"].is_string() && resources["requests"]["memory"].is_string(), "{name}");
            let is_probed = container["readinessProbe"].is_object() && container["livenessProbe"].is_object();
            assert!(is_probed || name == "pkgfn-link", "{name}");
            limits.insert(name, resources["limits"]["memory"].clone());
        }
    }
    let expected = json!({"controller": "1Gi", "function": "4Gi", "pkgfn-host": "4Gi", "pkgfn-link": "256Mi"});
    assert_eq!(json!(limits), expected);
    site.run(&["delete", "deployment", "kapp-controller"]);
}

fn failure_of_plain_pod(site: &Site) -> String {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: plain}\nspec: {containers: [{name: a, image: a}]}";
    attempt(site, &["create", "--dry-run=server"], pod).unwrap_err()
}

#[test]
fn the_package_api_keeps_a_pod_whose_host_is_down() {
    let Some(site) = Site::start(&[]) else { return };
    add_kapp_controller(&site);
    let pod = pod_of(&site, "app=kapp-controller");
    let (metadata, node) = (json!({"name": name(&pod)}), json!({"kind": "Node", "name": "one"}));
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": node});
    attempt(&site, &["create"], &binding.to_string()).unwrap();
    let status = json!({"phase": "Running", "podIP": "10.0.0.7", "conditions": [{"type": "Ready", "status": "False"}]});
    site.set_status("pod", name(&pod), &status);
    site.until("endpoints", "packaging-api", |it| it["subsets"][0]["addresses"][0]["ip"] == "10.0.0.7");

    site.patch("service", "packaging-api", &json!({"spec": {"publishNotReadyAddresses": null}}));
    site.until("endpoints", "packaging-api", |it| it["subsets"][0]["notReadyAddresses"][0]["ip"] == "10.0.0.7");
    site.run(&["delete", "deployment", "kapp-controller"]);
}

#[test]
fn a_drain_takes_one_pod_at_a_time_and_a_broken_one_always() {
    let Some(site) = Site::start(&[]) else { return };
    site.function("labels", json!({"function": IMAGE, "runtime": {"replicas": 2}}));
    let (runtime, selector) = (runtime_of(IMAGE), format!("pkgfn.carvel.dev/runtime={}", runtime_of(IMAGE)));
    wait_until("two Pods", || site.list("pods", &selector).len() == 2);
    let pods = site.list("pods", &selector);
    let set_ready = |pod: &Value, ready: &str, healthy: u8| {
        site.set_status(
            "pod",
            name(pod),
            &json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}),
        );
        site.until("pdb", &runtime, |it| {
            it["status"]["currentHealthy"] == healthy && it["status"]["expectedPods"] == 2
        });
    };
    let may_evict = |pod: &Value| {
        let path = format!("/api/v1/namespaces/{}/pods/{}/eviction?dryRun=All", site.namespace, name(pod));
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name(pod)}});
        attempt(&site, &["create", "--raw", &path], &eviction.to_string()).is_ok()
    };
    set_ready(&pods[0], "True", 1);
    set_ready(&pods[1], "True", 2);
    assert!(may_evict(&pods[0]));
    set_ready(&pods[1], "False", 1);
    assert_eq!([&pods[0], &pods[1]].map(may_evict), [false, true]);
    set_ready(&pods[0], "False", 0);
    assert!(may_evict(&pods[0]));
    site.until("pdb", "pkgfn-controller", |budget| budget["status"]["expectedPods"] == 1);
}

#[test]
fn no_user_is_named_where_the_cluster_assigns_one() {
    let Some(mut site) = Site::start(&[]) else { return };
    site.function("labels", json!({"function": IMAGE}));
    let security = |deployment: &Value| deployment["spec"]["template"]["spec"]["securityContext"].clone();
    assert_eq!(security(&site.until("deployment", &runtime_of(IMAGE), |_| true))["runAsUser"], 65532);

    site.run(&["annotate", "namespace", &site.namespace, "openshift.io/sa.scc.uid-range=1000700000/10000"]);
    site.controller.terminate();
    site.controller.wait();
    site.controller = site.another_controller();
    let deployment = site.until("deployment", &runtime_of(IMAGE), |it| security(it)["runAsUser"].is_null());
    assert_eq!(security(&deployment), json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}));
    assert!(!install(&site, &[]).iter().any(|object| object.0.to_string().contains("runAsUser")));
}

#[test]
fn only_a_function_with_a_metrics_port_is_scraped() {
    let Some(site) = Site::start(&["--log-format=json", "--function-memory-limit-mib=512"]) else { return };
    site.function("labels", json!({"function": IMAGE, "runtime": {"replicas": 1}}));
    let container = |deployment: &Value| deployment["spec"]["template"]["spec"]["containers"][0].clone();
    let plain = container(&site.until("deployment", &runtime_of(IMAGE), |_| true));
    assert_eq!((plain["ports"].as_array().unwrap().len(), &plain["args"]), (1, &Value::Null));
    assert_eq!(plain["resources"]["limits"], json!({"memory": "512Mi"}));
    assert_has(&plain["env"].to_string(), &[r#"{"name":"PKGFN_LOG_FORMAT","value":"json"}"#]);

    site.function("scraped", json!({"function": IMAGE, "metricsPort": 9000}));
    let scraped = container(&site.until("deployment", &runtime_of(IMAGE), |it| container(it)["ports"][1].is_object()));
    assert_eq!(scraped["ports"][1], json!({"name": "pkgfn-metrics", "containerPort": 9000, "protocol": "TCP"}));
    assert_has(&scraped["env"].to_string(), &[r#"{"name":"PKGFN_METRICS_ADDRESS","value":"0.0.0.0:9000"}"#]);
    // Hosts call the first port of a Service.
    assert_eq!(site.get("service", &runtime_of(IMAGE))["spec"]["ports"].as_array().unwrap().len(), 1);
    let log = site.controller.log();
    assert!(
        log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok_and(|it| it["level"].is_string())),
        "{log}"
    );
}

#[test]
fn the_network_policies_select_pkgfns_own_pods() {
    let Some(site) = Site::start(&[]) else { return };
    assert!(!install(&site, &[]).iter().any(|object| object.kind() == "NetworkPolicy"));
    site.function("labels", json!({"function": IMAGE}));
    let all = install(&site, &["--network-policy", "--metrics-from=monitoring"]);
    let [functions, controller] = ["pkgfn-functions", "pkgfn-controller"].map(|it| find(&all, "NetworkPolicy", it));
    for policy in [&functions, &controller] {
        attempt(&site, &["apply", "--validate=strict"], &policy.to_string()).unwrap();
        let scraper = &policy["spec"]["ingress"][1]["from"][0]["namespaceSelector"]["matchLabels"];
        assert_eq!(*scraper, json!({"kubernetes.io/metadata.name": "monitoring"}));
    }
    let key = functions["spec"]["podSelector"]["matchExpressions"][0]["key"].as_str().unwrap();
    assert_eq!(name(&pod_of(&site, key)), name(&function_pod(&site)));
    let labels = |name| find(&all, "Deployment", name)["spec"]["template"]["metadata"]["labels"].clone();
    let callers = &functions["spec"]["ingress"][0]["from"];
    assert_eq!(callers[0]["podSelector"]["matchLabels"], labels("kapp-controller"));
    assert_eq!(callers[1]["podSelector"]["matchLabels"], labels("pkgfn-controller"));
    assert_eq!(controller["spec"]["podSelector"]["matchLabels"], labels("pkgfn-controller"));
}

/// Starts a server to which the kernel answers as one that was built without Landlock.
fn without_landlock(mut command: Command) -> Process {
    let calls = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
    let (missing, machine) = (SeccompAction::Errno(libc::ENOSYS.unsigned_abs()), std::env::consts::ARCH);
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, missing, machine.try_into().unwrap()).unwrap();
    // The filter stays with the thread.
    let start = std::thread::spawn(move || {
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        Process::spawn(&mut command)
    });
    start.join().unwrap()
}

#[test]
fn a_node_without_landlock_is_named_and_a_flag_accepts_it() {
    let Some(site) = Site::start(&[]) else { return };
    site.function("labels", json!({"function": IMAGE}));
    let container = function_pod(&site)["spec"]["containers"][0].clone();
    let variable = json!({"name": "PKGFN_TERMINATION_LOG", "value": container["terminationMessagePath"]});
    assert!(container["env"].as_array().unwrap().contains(&variable));

    let (accepted, mut message) = (install(&site, &["--unconfined"]), String::new());
    for function in ["helm", "cue", "sops"] {
        let folder = Folder::new();
        let server = || {
            let mut command = Command::new(binary(&format!("pkgfn-{function}")));
            command.arg("--listen=unix:socket").current_dir(folder.path()).env("PKGFN_TERMINATION_LOG", "ended");
            command
        };
        assert!(!without_landlock(server()).wait().success());
        message = std::fs::read_to_string(folder.join("ended")).unwrap();
        let flags: Vec<String> =
            serde_json::from_value(find(&accepted, "PackageFunction", function)["spec"]["runtime"]["args"].take())
                .unwrap();
        let mut unconfined = server();
        unconfined.args(flags);
        without_landlock(unconfined).wait_until("its socket", || folder.join("socket").exists());
    }
    let ended = json!({"terminated": {"exitCode": 1, "message": message}});
    set_container(&site, IMAGE, json!({"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended}));
    site.until_reason("packagefunction", "labels", "Ready", "NoLandlock");
    assert_has(&site.call(None, "labels").unwrap_err().to_string(), &["NoLandlock", "pkgfn install --unconfined"]);
}
