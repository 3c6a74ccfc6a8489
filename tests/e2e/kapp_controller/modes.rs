//! Labels choose who reconciles an App: the real tools, or pkgfn.

use std::path::Path;

use pkgfn_fixture::{Kubectl, Namespace, wait_until};
use serde_json::{Value, json};

use super::pod::Pod;
use super::{INSTALL, PACKAGE};
use crate::support::assert_has;

const LABEL: &str = "pkgfn.carvel.dev/mode";
pub const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: shop\ndata:\n  colour: #@ 'red'\n";

/// An App named `shop` with these files, whose fields `spec` replaces.
pub fn shop(files: Value, spec: Value) -> String {
    let mut app = json!({
        "apiVersion": "kappctrl.k14s.io/v1alpha1",
        "kind": "App",
        "metadata": {"name": "shop"},
        "spec": {
            "serviceAccountName": "installer",
            "syncPeriod": "24h",
            "fetch": [{"inline": {"paths": files}}],
            "template": [{"ytt": {}}, {"kbld": {}}],
            "deploy": [{"kapp": {}}],
        },
    });
    app["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    app["spec"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
    app.to_string()
}

pub fn label(namespace: &Kubectl, object: &str, mode: &str) {
    let change = if mode.is_empty() { format!("{LABEL}-") } else { format!("{LABEL}={mode}") };
    namespace.run(&["label", "--overwrite", object, &change]);
}

pub fn tenant_in<'a>(pod: &'a Pod, mode: &str) -> Namespace<'a> {
    let namespace = pod.tenant(mode);
    label(&namespace, &format!("namespace/{}", namespace.name()), mode);
    namespace
}

pub fn wake(namespace: &Kubectl) {
    namespace.set_status("app", "shop", &json!({"observedGeneration": 0}));
}

/// Reconciles `shop` once more, and returns its status. Just after a change to the App, kapp-controller can write its old
/// status over a wake, and run nothing.
fn reconcile_anew(pod: &Pod, namespace: &Namespace<'_>) -> Value {
    let counts =
        |status: &Value| ["Successes", "Failures"].map(|it| status[format!("consecutiveReconcile{it}")].clone());
    let mut status = namespace.get("app", "shop")["status"].clone();
    let before = counts(&status);
    wait_until("a new reconcile", || {
        wake(namespace);
        status = pod.reconciled(namespace, "app", "shop");
        counts(&status) != before
    });
    status
}

/// Reconciles `shop` once more, and returns the real tools that ran for that.
#[track_caller]
pub fn reconcile(pod: &Pod, namespace: &Namespace<'_>) -> String {
    pod.take_real_runs();
    reconcile_anew(pod, namespace);
    pod.assert_succeeds(namespace, "app", "shop");
    real_tools(pod)
}

pub fn real_tools(pod: &Pod) -> String {
    pod.take_real_runs().iter().map(|run| run[0].as_str()).collect::<Vec<_>>().join(" ")
}

/// What the host has published of `shop`.
pub fn standing(namespace: &Namespace<'_>) -> Value {
    standing_in(namespace, namespace.name())
}

pub fn standing_in(cluster: &Kubectl, namespace: &str) -> Value {
    let published = cluster.in_namespace("pkgfn-system").find("configmap", "pkgfn-modes").unwrap_or_default();
    let all: Vec<Value> = serde_json::from_str(published["data"]["apps.json"].as_str().unwrap_or("[]")).unwrap();
    all.into_iter().find(|it| it["namespace"] == namespace && it["name"] == "shop").unwrap_or_default()
}

pub fn events(namespace: &Kubectl, reason: &str) -> String {
    let events = namespace.json(&["get", "events", &format!("--field-selector=reason={reason}")]);
    events["items"].as_array().unwrap().iter().map(|event| event["message"].as_str().unwrap()).collect()
}

/// So that no App of one test runs a real tool during another.
pub fn remove(namespace: &Kubectl) {
    for kind in ["packageinstalls", "apps", "packagerepositories"] {
        namespace.run(&["delete", kind, "--all", "--timeout=3m"]);
    }
}

#[test]
fn the_nearest_label_acts_at_the_next_reconcile_and_no_switch_writes_to_the_app() {
    const ALL: &str = "vendir ytt kbld kapp";
    let Some(pod) = Pod::with_real_tools() else { return };
    let namespace = pod.tenant("labels");
    let own = format!("namespace/{}", namespace.name());
    let spec = serde_json::from_str::<Value>(&shop(json!({"a.yml": CONFIG_MAP}), json!({}))).unwrap()["spec"].clone();
    let spec = json!({"fetch": spec["fetch"], "template": spec["template"], "deploy": spec["deploy"]});
    let package = json!({
        "apiVersion": "data.packaging.carvel.dev/v1alpha1",
        "kind": "Package",
        "metadata": {"name": "shop.example.com.1.0.0"},
        "spec": {"refName": "shop.example.com", "version": "1.0.0", "template": {"spec": spec}},
    });
    namespace.apply(&package.to_string());
    let install = INSTALL.rsplit("---\n").next().unwrap().lines();
    namespace.apply(
        &install.filter(|it| !it.contains("annotations") && !it.contains("values")).collect::<Vec<_>>().join("\n"),
    );
    pod.assert_succeeds(&namespace, "packageinstall", "shop");
    let runs = pod.take_real_runs();
    assert!(
        runs.len() >= 4 && runs.iter().all(|run| !run[3].contains(pod.folder.join("bin").to_str().unwrap())),
        "{runs:?}"
    );
    wait_until("a first install's default", || standing(&namespace)["mode"] == "shadow");
    let deployed = namespace.get("configmap", "shop");

    let switches = [
        (own.as_str(), "pkgfn", ""),
        ("packageinstall/shop", "carvel", ALL),
        ("app/shop", "pkgfn", ""),
        ("app/shop", "shadow", ALL),
        ("app/shop", "", ALL),
        ("packageinstall/shop", "", ""),
        (own.as_str(), "", ALL),
    ];
    for (object, mode, tools) in switches {
        label(&namespace, object, mode);
        assert_eq!(reconcile(&pod, &namespace), tools, "{object}: {mode}");
    }
    for (mode, tools) in [("pkgfn", ""), ("shadow", ALL)] {
        let defaults = json!({"data": {"PKGFN_DEFAULT_MODE": mode}});
        namespace.in_namespace("pkgfn-system").patch("configmap", "pkgfn-defaults", &defaults);
        assert_eq!(reconcile(&pod, &namespace), tools, "the default {mode}");
    }

    label(&namespace, "app/shop", "Carvel");
    let error = reconcile_anew(&pod, &namespace)["usefulErrorMessage"].to_string();
    assert_has(&error, &["its label `pkgfn.carvel.dev/mode`", "`Carvel` is not a mode"]);
    assert_eq!(real_tools(&pod), "");
    assert_eq!(namespace.get("configmap", "shop"), deployed);

    label(&namespace, "app/shop", "carvel");
    remove(&namespace);
    assert!(pod.take_real_runs().iter().any(|run| run[..2] == ["kapp", "delete"]));
    assert!(namespace.find("configmap", "shop").is_none());
}

#[test]
fn an_app_that_kapp_would_harm_stays_in_pkgfn_and_an_event_says_why() {
    let Some(pod) = Pod::with_real_tools() else { return };
    let namespace = tenant_in(&pod, "pkgfn");
    let hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: farewell, annotations: {helm.sh/hook: pre-delete}}}";
    let chart = |templates: &[&str]| {
        let mut files = json!({"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}"});
        templates.iter().enumerate().for_each(|(index, text)| files[format!("templates/{index}.yaml")] = json!(text));
        shop(files, json!({"template": [{"helmTemplate": {}}]}))
    };
    let plain = "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}}";
    namespace.apply(&chart(&[plain, hook]));
    pod.assert_succeeds(&namespace, "app", "shop");

    label(&namespace, "app/shop", "carvel");
    assert_eq!(reconcile(&pod, &namespace), "");
    assert!(namespace.find("configmap", "farewell").is_none());
    wait_until("the Event", || events(&namespace, "PinnedToPkgfn").contains("hooks"));
    wait_until("the pin", || standing(&namespace)["pins"] == json!([{"harm": "hooks"}]));
    assert_eq!(pod.metric("pkgfn_apps_pinned "), 1.0);

    namespace.apply(&chart(&[plain]));
    pod.assert_succeeds(&namespace, "app", "shop");
    assert_eq!(real_tools(&pod), "", "pkgfn's deploy is what ends the pin");
    assert_eq!(reconcile(&pod, &namespace), "vendir helm kapp");
    remove(&namespace);
}

#[test]
fn function_steps_are_compiled_under_the_real_tools_and_then_run_by_pkgfn() {
    let Some(pod) = Pod::with_real_tools() else { return };
    let namespace = tenant_in(&pod, "carvel");
    let broken = PACKAGE.replace("shop.example", "broken.example").replace("timeout: 3m}", "timeout: soon}");
    let repository = json!({
        "apiVersion": "packaging.carvel.dev/v1alpha1",
        "kind": "PackageRepository",
        "metadata": {"name": "shops"},
        "spec": {"fetch": {"inline": {"paths": {"packages/shop.yml": PACKAGE, "packages/broken.yml": broken}}}},
    });
    pod.take_real_runs();
    namespace.apply(&repository.to_string());
    pod.assert_succeeds(&namespace, "packagerepository", "shops");
    assert!(real_tools(&pod).starts_with("vendir ytt ytt ytt kapp"));
    wait_until("the Event", || events(&namespace, "InvalidPackage").contains("`soon` is not a length of time"));
    let stored = namespace.get("package", "shop.example.com.1.0.0")["spec"].clone();
    namespace.apply(INSTALL);
    pod.assert_succeeds(&namespace, "packageinstall", "shop");
    assert!(namespace.find("configmap", "witness").is_some());
    wait_until("the Event", || events(&namespace, "PinnedToPkgfn").contains("it has function steps"));
    remove(&namespace);
    assert!(namespace.find("configmap", "witness").is_none() && namespace.list("packages", "").is_empty());

    // A chart's files pass through helm as they are.
    let files =
        json!({"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/package.yaml": PACKAGE});
    pod.take_real_runs();
    namespace.apply(&shop(files, json!({"template": [{"helmTemplate": {}}]})));
    pod.assert_succeeds(&namespace, "app", "shop");
    assert!(real_tools(&pod).starts_with("vendir helm kapp"));
    assert_eq!(namespace.get("package", "shop.example.com.1.0.0")["spec"], stored);

    // A step that is added to an App moves it at once.
    namespace.patch("app", "shop", &json!({"spec": {"template": [{"function": {"ref": "helm", "name": "chart"}}]}}));
    pod.assert_succeeds(&namespace, "app", "shop");
    remove(&namespace);
}

#[test]
fn apps_of_one_name_for_other_clusters_are_inspected_and_deleted_in_their_own_modes() {
    let Some(pod) = Pod::with_real_tools() else { return };
    let apps = ["carvel", "pkgfn"].map(|mode| {
        let (home, target) = (tenant_in(&pod, mode), pod.tenant("target"));
        let flat = target.command(&["config", "view", "--flatten"]).env_remove("KUBECONFIG").output().unwrap().stdout;
        let secret = json!({"value": String::from_utf8(flat).unwrap()});
        home.apply(
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "far"}, "stringData": secret})
                .to_string(),
        );
        let cluster = json!({"namespace": target.name(), "kubeconfigSecretRef": {"name": "far"}});
        let spec = json!({"serviceAccountName": null, "cluster": cluster, "deploy": [{"kapp": {"inspect": {}}}]});
        home.apply(&shop(json!({"a.yml": CONFIG_MAP}), spec));
        pod.assert_succeeds(&home, "app", "shop");
        wait_until("the inspect", || {
            home.get("app", "shop")["status"]["inspect"]["stdout"].to_string().contains("ConfigMap")
        });
        (home, target)
    });
    let [(carvel, _), (pkgfn, target)] = &apps;
    let harm = json!({"metadata": {"annotations": {"pkgfn.carvel.dev/kapp-would-harm": "adopted"}}});
    target.patch("configmap", "shop.app", &harm);
    label(pkgfn, "app/shop", "shadow");
    wait_until("the pin from the other cluster", || standing(pkgfn)["pins"] == json!([{"harm": "adopted"}]));
    pod.take_real_runs();
    remove(pkgfn);
    assert_eq!(real_tools(&pod), "");
    remove(carvel);
    assert!(real_tools(&pod).starts_with("kapp"));
    assert!(apps.iter().all(|(_, target)| target.find("configmap", "shop").is_none()));
}

#[test]
fn cancelling_an_app_ends_the_real_kapp() {
    let Some(pod) = Pod::with_real_tools() else { return };
    let namespace = tenant_in(&pod, "carvel");
    let container = json!({"name": "wait", "image": "r.example/wait"});
    let never_ready = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "wait"}, "spec": {"containers": [container], "serviceAccountName": "installer"}});
    pod.take_real_runs();
    namespace.apply(&shop(json!({"a.yml": never_ready.to_string()}), json!({"template": [{"ytt": {}}]})));
    wait_until("the deploy", || namespace.find("pod", "wait").is_some());
    let status = format!("/proc/{}/status", pod.take_real_runs().pop().unwrap()[2]);
    let is_running = || std::fs::read_to_string(Path::new(&status)).is_ok_and(|text| !text.contains("zombie"));
    assert!(is_running());
    namespace.patch("app", "shop", &json!({"spec": {"canceled": true}}));
    wait_until("the end of kapp", || !is_running());
    remove(&namespace);
}
