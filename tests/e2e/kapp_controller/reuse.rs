//! Nothing that kapp-controller makes anew for each reconcile, such as a temporary folder, keeps a step from being reused.

use serde_json::json;

use super::modes::{shop, tenant_in};
use super::pod::Pod;
use crate::ciphertext::Age;

const CHART: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: chart}\n\
                     data: {word: '{{ .Values.word }}', name: '{{ .Values.name }}'}\n";

#[test]
fn a_reconcile_with_no_change_renders_nothing() {
    let (Some(age), Some(mut pod)) = (Age::new(), Pod::with_real_tools()) else { return };
    let files = json!({
        "one.sops.yml": age.encrypt("a.yml", "word: first"),
        "two.sops.yml": age.encrypt("a.yml", "word: second"),
        "chart/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
        "chart/templates/a.yaml": CHART,
        "a.cue": "package a\napiVersion: \"v1\"\nkind: \"ConfigMap\"\nmetadata: name: \"cue\"\n",
    });
    let values = json!([
        {"path": "two.yml"},
        {"secretRef": {"name": "values"}},
        {"downwardAPI": {"items": [{"name": "name", "fieldPath": "metadata.name"}]}},
    ]);
    let inline = json!({"paths": {"more.yml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}"}});
    let pipeline = json!([
        {"sops": {"age": {"privateKeysSecretRef": {"name": "keys"}}}},
        {"helmTemplate": {"path": "chart", "valuesFrom": values, "kubernetesVersion": {}, "kubernetesAPIs": {}}},
        {"ytt": {"paths": ["-"], "inline": inline, "valuesFrom": values}},
        {"kbld": {}},
    ]);
    let names = [pipeline, json!([{"cue": {"paths": ["a.cue"]}}])].map(|steps| {
        let namespace = tenant_in(&pod, "pkgfn");
        namespace.run(&["create", "secret", "generic", "keys", &format!("--from-literal=key={}", age.identity)]);
        namespace.run(&["create", "secret", "generic", "values", "--from-literal=a=a: 1", "--from-literal=b=b: 2"]);
        namespace.apply(&shop(files.clone(), json!({"template": steps})));
        pod.assert_succeeds(&namespace, "app", "shop");
        for period in ["25h", "26h"] {
            namespace.patch("app", "shop", &json!({"spec": {"syncPeriod": period}}));
            pod.assert_succeeds(&namespace, "app", "shop");
        }
        if let Some(chart) = namespace.find("configmap", "chart") {
            assert_eq!(chart["data"], json!({"word": "second", "name": "shop"}));
        }
        format!("{}/shop", namespace.name())
    });
    let calls = ["sops", "helm", "ytt", "kbld", "cue"].map(|function| {
        let is_call = |line: &&str| line.contains("answered") && names.iter().any(|name| line.contains(name));
        pod.process(function).log().lines().filter(is_call).count()
    });
    assert_eq!(calls, [2, 1, 1, 1, 1]);
}
