//! pkgfn under the real kapp-controller, where that is on PATH.

mod admission;
mod check;
mod modes;
mod outages;
mod pod;
mod reuse;
mod shadow;
mod walk_through;

use std::env;
use std::process::Command;

use pkgfn_fixture::{Folder, Process, binary, run_with_input, search_path, wait_until, workspace_root};
use serde_json::json;

use self::pod::Pod;
use crate::support::{app, assert_has, pkgfn};

/// It has a marker in each stage.
const PACKAGE: &str = r##"
apiVersion: data.packaging.carvel.dev/v1alpha1
kind: Package
metadata: {name: shop.example.com.1.0.0}
spec:
  refName: shop.example.com
  version: 1.0.0
  template:
    spec:
      fetch:
      - function:
          ref: vendir
          timeout: 3m
          options:
            inline:
              paths:
                values.yml: "#@data/values\n---\ncolour: red"
                shop.yml: |
                  #@ load("@ytt:data", "data")
                  apiVersion: v1
                  kind: ConfigMap
                  metadata: {name: shop}
                  data:
                    colour: #@ data.values.colour
      template:
      - function: {ref: ytt, timeout: 3m}
      deploy:
      - function: {ref: witness}
      - kapp: {}
"##;

const INSTALL: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: values}
stringData: {values.yml: "colour: blue"}
---
apiVersion: v1
kind: Secret
metadata: {name: overlay}
stringData:
  overlay.yml: |
    #@ load("@ytt:overlay", "overlay")
    #@overlay/match by=overlay.subset({"kind": "ConfigMap"})
    ---
    data:
      #@overlay/match missing_ok=True
      size: large
---
apiVersion: packaging.carvel.dev/v1alpha1
kind: PackageInstall
metadata:
  name: shop
  annotations: {ext.packaging.carvel.dev/ytt-paths-from-secret-name.0: overlay}
spec:
  serviceAccountName: installer
  packageRef: {refName: shop.example.com, versionSelection: {constraints: 1.0.0}}
  values: [secretRef: {name: values}]
"#;

fn compiled_package() -> String {
    run_with_input(&mut pkgfn(&Folder::new(), &["compile", "-f", "-"]), PACKAGE)
}

#[test]
fn an_app_with_kapp_controllers_own_fields_is_deployed_changed_and_deleted() {
    let Some(pod) = Pod::shared() else { return };
    let namespace = pod.tenant("app");
    let fetch = |text: &str| json!([{"inline": {"paths": {"a.yml": text}}}]);
    let config_map = |name| fetch(&format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: #@ '{name}'"));
    let steps = "template: [{ytt: {}}, {kbld: {}}]\ndeploy: [{kapp: {inspect: {}}}]";
    namespace.apply(&app(&format!("serviceAccountName: installer\nfetch: {}\n{steps}", config_map("first"))));
    pod.assert_succeeds(&namespace, "app", "shop");
    assert!(namespace.find("configmap", "first").is_some());

    namespace.patch("app", "shop", &json!({"spec": {"fetch": config_map("second")}}));
    pod.assert_succeeds(&namespace, "app", "shop");
    assert!(namespace.find("configmap", "first").is_none(), "what the App no longer has is pruned");
    let inspected = || namespace.get("app", "shop")["status"]["inspect"]["stdout"].to_string();
    wait_until("the inspect", || inspected().contains("second"));

    namespace.patch("app", "shop", &json!({"spec": {"fetch": fetch("a: #@ nothing")}}));
    assert_has(&pod.reconciled(&namespace, "app", "shop")["usefulErrorMessage"].to_string(), &["nothing", "a.yml:1"]);
    assert!(namespace.find("configmap", "second").is_some(), "a failed step deploys nothing");

    namespace.run(&["delete", "app", "shop", "--timeout=3m"]);
    assert!(namespace.find("configmap", "second").is_none() && namespace.find("configmap", "shop.app").is_none());
}

#[test]
fn a_package_install_gives_its_values_and_overlay_to_a_compiled_package() {
    let Some(pod) = Pod::shared() else { return };
    let namespace = pod.tenant("install");
    namespace.apply(&compiled_package());
    namespace.apply(INSTALL);
    pod.assert_succeeds(&namespace, "packageinstall", "shop");
    assert_eq!(namespace.get("configmap", "shop")["data"], json!({"colour": "blue", "size": "large"}));
    assert!(namespace.find("configmap", "witness").is_some(), "the deploy step ran");

    namespace.run(&["delete", "packageinstall", "shop", "--timeout=3m"]);
    let left = namespace.list("configmaps,apps", "");
    assert!(left.iter().all(|object| object["metadata"]["name"] == "kube-root-ca.crt"), "{left:?}");
}

#[test]
fn a_package_repository_delivers_function_steps_and_keeps_a_bad_package() {
    let Some(pod) = Pod::shared() else { return };
    let namespace = pod.tenant("repository");
    let offer = |package: &str| {
        let repository = json!({
            "apiVersion": "packaging.carvel.dev/v1alpha1",
            "kind": "PackageRepository",
            "metadata": {"name": "shops"},
            "spec": {"fetch": {"inline": {"paths": {"packages/shop.example.com/1.0.0.yml": package}}}},
        });
        namespace.apply(&repository.to_string());
        pod.assert_succeeds(&namespace, "packagerepository", "shops");
        namespace.get("package", "shop.example.com.1.0.0")
    };
    let stored = offer(PACKAGE);
    namespace.apply(INSTALL);
    pod.assert_succeeds(&namespace, "packageinstall", "shop");
    let deployed = namespace.get("configmap", "shop");
    assert_eq!(deployed["data"], json!({"colour": "blue", "size": "large"}));
    assert_eq!(offer(&compiled_package()), stored, "it is the same Package, so nothing is written");

    offer(&PACKAGE.replace("timeout: 3m}", "timeout: soon}"));
    let error = || namespace.get("app", "shop")["status"]["usefulErrorMessage"].to_string();
    wait_until("the error", || error().contains("`soon` is not a length of time"));
    assert_eq!(namespace.get("configmap", "shop"), deployed);

    namespace.run(&["delete", "packageinstall", "shop", "--timeout=3m"]);
    assert!(namespace.find("configmap", "shop").is_none() && namespace.find("configmap", "witness").is_none());
    namespace.run(&["delete", "packagerepository", "shops", "--timeout=3m"]);
    assert!(namespace.list("packages", "").is_empty());
}

#[test]
fn an_app_deploys_a_package_with_function_steps_and_its_install() {
    let Some(pod) = Pod::shared() else { return };
    let namespace = pod.tenant("platform");
    let fetch = json!([{"inline": {"paths": {"package.yml": PACKAGE, "install.yml": INSTALL}}}]);
    let spec =
        format!("serviceAccountName: installer\nfetch: {fetch}\ntemplate: [{{ytt: {{}}}}]\ndeploy: [{{kapp: {{}}}}]");
    namespace.apply(&app(&spec).replacen("shop", "platform", 1));
    let is_deployed = || namespace.find("configmap", "witness").is_some();
    wait_until("the Package's deploy step", is_deployed);
    pod.assert_succeeds(&namespace, "app", "shop");
    assert_eq!(namespace.get("configmap", "shop")["data"], json!({"colour": "blue", "size": "large"}));
}

#[test]
fn the_restore_example_runs_as_an_app() {
    let Some(pod) = Pod::shared() else { return };
    let path =
        env::join_paths([binary("pkgfn").with_file_name("")].into_iter().chain(env::split_paths(&search_path())));
    let mut command = Command::new(workspace_root().join("examples/database-restore/run"));
    command.arg("--kapp-controller").env_clear().env("PATH", path.unwrap()).env("HOME", pod.folder.path());
    let mut script = Process::spawn(command.env("KUBECONFIG", pod.cluster.kubeconfig()));
    assert!(script.wait().success(), "{}", script.log());
    assert_has(&script.log(), &[r#""lastApplied":"2025-03-01T04:00:00Z""#]);
}
