//! Whose credentials deploy an App, where to, and what templates learn of the cluster.

use pkgfn_fixture::{Cluster, Folder, Namespace, run};
use serde_json::json;

use crate::support::{app, assert_has, failure, pkgfn_in};

/// An App that deploys its values as the ConfigMap `seen`.
fn folder(head: &str, values_from: &str) -> Folder {
    let template = "#@ load(\"@ytt:data\", \"data\")\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: seen}\ndata: #@ data.values";
    let spec = format!(
        "{head}\nfetch: [inline: {{paths: {{a.yml: {}}}}}]\ntemplate: [ytt: {{valuesFrom: [{values_from}]}}]\ndeploy: [kapp: {{}}]",
        json!(template)
    );
    Folder::with_files(&[("app.yml", &app(&spec))])
}

fn deploy(namespace: &Namespace, folder: &Folder) -> std::process::Command {
    pkgfn_in(namespace.kubeconfig(), folder, &["deploy", "-f", "app.yml", "-n", namespace.name(), "--yes"])
}

const NAME: &str = "downwardAPI: {items: [{name: name, fieldPath: metadata.name}]}";

#[test]
fn an_app_is_deployed_as_its_service_account() {
    let Some(cluster) = Cluster::shared() else { return };
    let namespace = cluster.namespace("account");
    let folder = folder("serviceAccountName: installer", NAME);
    assert_has(&failure(&mut deploy(&namespace, &folder)), &["no service account", "--own-credentials"]);
    namespace.run(&["create", "serviceaccount", "installer"]);
    assert_has(
        &failure(&mut deploy(&namespace, &folder)),
        &["deploy step 1 (kapp)", "system:serviceaccount:", "forbidden"],
    );
    assert!(namespace.find("configmap", "seen").is_none());
    run(deploy(&namespace, &folder).arg("--own-credentials"));
    assert_eq!(namespace.get("configmap", "seen")["data"], json!({"name": "shop"}));
}

#[test]
fn values_and_facts_come_from_the_cluster() {
    let Some(cluster) = Cluster::shared() else { return };
    let namespace = cluster.namespace("facts");
    namespace.run(&["create", "secret", "generic", "values", "--from-literal", "values.yml=colour: blue"]);
    let folder =
        folder("", "secretRef: {name: values}, downwardAPI: {items: [{name: version, kubernetesVersion: {}}]}");
    run(&mut deploy(&namespace, &folder));
    let version = namespace.run(&["get", "--raw", "/version"]);
    let seen = &namespace.get("configmap", "seen")["data"];
    assert_eq!(seen["colour"], "blue");
    assert_has(&version, &[&format!("\"v{}", seen["version"].as_str().unwrap())]);

    // `render` leaves the cluster alone unless it is asked.
    let render = || pkgfn_in(namespace.kubeconfig(), &folder, &["render", "-f", "app.yml", "-n", namespace.name()]);
    assert_has(&failure(&mut render()), &["there is no Secret `values`", "--cluster"]);
    assert_has(&run(render().arg("--cluster")), &["colour: blue"]);
}

#[test]
fn an_app_can_name_another_cluster_and_default_namespace() {
    let Some(cluster) = Cluster::shared() else { return };
    let [home, remote, resources] = ["home", "remote", "resources"].map(|name| cluster.namespace(name));
    let flat = run(remote.command(&["config", "view", "--flatten", "--raw"]).env("KUBECONFIG", remote.kubeconfig()));
    let head = format!(
        "cluster: {{namespace: {}, kubeconfigSecretRef: {{name: remote}}}}\ndefaultNamespace: {}",
        remote.name(),
        resources.name()
    );
    let folder = folder(&head, NAME);
    let secret = |text: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "remote"}, "stringData": {"value": text}});

    home.apply(&secret("users: [{name: a, user: {exec: {command: 'true'}}}]").to_string());
    assert_has(&failure(&mut deploy(&home, &folder)), &["Secret `remote`", "own files or commands"]);

    home.apply(&secret(&flat).to_string());
    run(&mut deploy(&home, &folder));
    remote.get("configmap", "shop.app");
    resources.get("configmap", "seen");
    assert!(home.requests().writes().is_empty());
}
