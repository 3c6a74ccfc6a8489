//! `pkgfn render` and the bridge get the same Packages and PackageInstalls, and must give the same result.

use pkgfn_fixture::{Cluster, Folder, FunctionServer, Namespace, Web, WebResponse, program};
use serde_json::{Value, json};

use super::functions;
use super::host::{APP, Hosted};
use super::replay::{Answer, answer};
use crate::support::{Served, assert_has, documents, pkgfn, spawn_function};

const PREFIX: &str = "ext.packaging.carvel.dev/";
const TEMPLATE: &str = "#@ load('@ytt:data', 'data')
apiVersion: v1
kind: ConfigMap
metadata: {name: from-ytt}
data: #@ data.values
";
const DEFAULTS: &str = "#@data/values\n---\nsize: default\n";
const CHART: &str = "apiVersion: v1
kind: ConfigMap
metadata: {name: '{{ .Release.Name }}', namespace: '{{ .Release.Namespace }}'}
data: {{ toJson .Values }}
";
const OVERLAY: &str = "#@ load('@ytt:overlay', 'overlay')
#@overlay/match by=overlay.all, expects='1+'
---
#@overlay/match missing_ok=True
overlaid: true
";

fn secrets() -> Value {
    json!({
        "values": {"a.yml": "size: first", "b.yml": "size: given"},
        "annotated": {"values.yml": "#@data/values\n---\nsize: annotated\n"},
        "overlay": {"overlay.yml": OVERLAY},
        "more": {"more.yml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}"},
        "helm": {"values.yml": "{size: helm, extra: helm}"},
        "login": {"username": "user", "password": "swordfish"},
    })
}

/// Each way to write a step of a built-in: kapp-controller's field, `ref`, with a name, and pinned by `image`.
fn forms(field: &str, function: &str, options: Value) -> [Value; 4] {
    let own = if function == "vendir" { options.clone() } else { json!({field: options}) };
    [
        own,
        json!({"function": {"ref": function, "options": options}}),
        json!({"function": {"ref": function, "name": field, "options": options}}),
        json!({"function": {"image": image(function), "options": options}}),
    ]
}

fn image(function: &str) -> String {
    format!("registry.example/{function}@sha256:{}", "1".repeat(64))
}

fn files() -> Value {
    json!({"inline": {"paths": {
        "config/template.yml": TEMPLATE,
        "config/defaults.yml": DEFAULTS,
        "chart/Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}",
        "chart/templates/map.yaml": CHART,
    }}})
}

struct Fronts<'a> {
    namespace: Namespace<'a>,
    hosted: Hosted,
    flags: Vec<String>,
    installs: usize,
    _servers: (Vec<FunctionServer>, Vec<Served>, Folder),
}

impl Fronts<'_> {
    fn start() -> Option<Self> {
        program("helm")?;
        let (namespace, folder, served) =
            (Cluster::shared()?.namespace("agreement"), Folder::new(), functions::serve());
        let (servers, named): (Vec<_>, Vec<_>) =
            ["vendir", "ytt", "helm"].into_iter().map(|name| spawn_function(name, &folder)).unzip();
        let pinned =
            named.iter().filter_map(|flag| flag.split_once('=')).map(|(name, at)| format!("{}={at}", image(name)));
        let flags = pinned.chain([named[2].clone(), served[2].flag.clone()]).map(|flag| format!("--function={flag}"));
        let flags: Vec<_> = flags.collect();
        let mut hosted = Hosted::in_cluster(&namespace, &flags.iter().map(String::as_str).collect::<Vec<_>>());
        hosted.replay.secrets = secrets();
        for (name, data) in secrets().as_object().unwrap() {
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
            namespace.apply(&secret.to_string());
        }
        Some(Self { namespace, hosted, flags, installs: 0, _servers: (servers, served, folder) })
    }

    /// What `pkgfn render` and the bridge make of a PackageInstall. The annotations lack their prefix.
    fn both(&mut self, fetch: &[&Value], template: &[&Value], values: &[&str], annotations: &Value) -> [Answer; 2] {
        self.installs += 1;
        let name = format!("shop-{}", self.installs);
        let steps = json!({"fetch": fetch, "template": template, "deploy": [{"kapp": {}}]});
        let package = json!({
            "apiVersion": "data.packaging.carvel.dev/v1alpha1", "kind": "Package", "metadata": {"name": "shop.a.test.1"},
            "spec": {"refName": "shop.a.test", "version": "1.0.0", "template": {"spec": steps}},
        });
        let prefixed =
            annotations.as_object().unwrap().iter().map(|(key, value)| (format!("{PREFIX}{key}"), value.clone()));
        let install = json!({
            "apiVersion": "packaging.carvel.dev/v1alpha1", "kind": "PackageInstall",
            "metadata": {"name": name, "annotations": prefixed.collect::<Value>()},
            "spec": {"packageRef": {"refName": "shop.a.test", "versionSelection": {}}, "values": sources(values)},
        });
        let render = |manifests: String| {
            let kubeconfig = self.namespace.kubeconfig().display().to_string();
            let arguments = ["render", "-f", "-", "-n", self.namespace.name(), "--kubeconfig", &kubeconfig];
            answer(pkgfn(&self.hosted.replay.folder, &arguments).args(&self.flags), &manifests)
        };
        let rendered = render(format!("{package}\n---\n{install}"));

        let spec = as_kapp_controller(self.hosted.replay.compile(&steps.to_string()), values, annotations);
        self.namespace.apply(&install.to_string());
        let uid = &self.namespace.get("packageinstall", &name)["metadata"]["uid"];
        let owner = json!({"apiVersion": install["apiVersion"], "kind": "PackageInstall", "name": name, "uid": uid});
        let metadata = json!({"name": name, "ownerReferences": [owner]});
        let app = json!({"apiVersion": "kappctrl.k14s.io/v1alpha1", "kind": "App", "metadata": metadata, "spec": spec});
        self.namespace.apply(&app.to_string());
        // That App is a manifest too, and has all but the annotations that only the bridge can apply.
        if annotations.as_object().unwrap().keys().all(|name| name.starts_with("ytt-")) {
            assert_eq!(render(app.to_string()).ok(), rendered.clone().ok(), "{app}");
        }
        let uid = &self.namespace.get(APP, &name)["metadata"]["uid"];
        self.hosted.replay.metadata = json!({"name": name, "namespace": self.namespace.name(), "uid": uid});
        let replay = &self.hosted.replay;
        // What no step has taken is still before the documents, and kapp refuses it.
        let bridged = replay.render(&spec).and_then(|stdout| match stdout.starts_with("@pkgfn") {
            true => replay.kapp("deploy", &spec, &self.namespace, &stdout),
            false => Ok(stdout),
        });
        [rendered, bridged]
    }

    /// Returns the documents that both give.
    fn agree(&mut self, fetch: &[&Value], template: &[&Value], values: &[&str], annotations: &Value) -> Vec<Value> {
        let case = json!([fetch.len(), template, values, annotations]);
        let [rendered, bridged] = self
            .both(fetch, template, values, annotations)
            .map(|answer| documents(&answer.unwrap_or_else(|error| panic!("{case}: {error}"))).into_values());
        assert_eq!(rendered, bridged, "{case}");
        rendered
    }
}

fn sources(secrets: &[&str]) -> Vec<Value> {
    secrets.iter().map(|name| json!({"secretRef": {"name": name}})).collect()
}

/// The App that kapp-controller makes. It sees only its own fields, so a marker is a `ytt` or an `inline` to it.
fn as_kapp_controller(mut spec: Value, values: &[&str], annotations: &Value) -> Value {
    let numbered = |name: &str| -> Vec<&str> {
        let mut found: Vec<_> =
            annotations.as_object().unwrap().iter().filter(|(key, _)| key.starts_with(name)).collect();
        found.sort_by_key(|(key, _)| *key);
        found.into_iter().map(|(_, secret)| secret.as_str().unwrap()).collect()
    };
    let append = |list: &mut Value, secrets: &[&str]| {
        *list = [list.as_array().cloned().unwrap_or_default(), sources(secrets)].concat().into();
    };
    for (index, step) in spec["fetch"].as_array_mut().unwrap().iter_mut().enumerate() {
        if let (Some(source), [secret]) = (step.get_mut("http"), &numbered(&format!("fetch-{index}-secret-name"))[..]) {
            source["secretRef"] = json!({"name": secret});
        }
    }
    let steps = spec["template"].as_array_mut().unwrap();
    let [helm, ytt] = ["helmTemplate", "ytt"].map(|field| steps.iter().position(|step| step.get(field).is_some()));
    let first = helm.into_iter().chain(ytt).min();
    if let Some(step) = helm.map(|index| &mut steps[index]["helmTemplate"]) {
        for field in ["name", "namespace"] {
            annotations.get(format!("helm-template-{field}")).into_iter().for_each(|value| step[field] = value.clone());
        }
        append(&mut step["valuesFrom"], &numbered("helm-template-values-from-secret-name"));
        append(&mut step["valuesFrom"], if helm == first { values } else { &[] });
    }
    if let Some(step) = ytt.map(|index| &mut steps[index]["ytt"]) {
        let (mut overlays, mut values) = (numbered("ytt-paths-from-secret-name"), values.to_vec());
        values.retain(|_| ytt == first);
        if annotations.get("ytt-data-values-overlays").is_some() {
            overlays.append(&mut values);
        }
        if !overlays.is_empty() {
            append(&mut step["inline"]["pathsFrom"], &overlays);
        }
        append(&mut step["valuesFrom"], &values);
    }
    spec
}

#[test]
fn on_values_and_overlays_for_ytt() {
    let Some(mut fronts) = Fronts::start() else { return };
    let overlays = json!({"ytt-paths-from-secret-name.1": "overlay", "ytt-paths-from-secret-name.0": "more"});
    let (files, before, after) = (files(), json!({"function": {"ref": "add-file"}}), json!({"ytt": {}}));
    for ytt in &forms("ytt", "ytt", json!({"paths": ["config"]})) {
        for template in [&[ytt][..], &[&before, ytt, &after]] {
            let made = fronts.agree(&[&files], template, &["values"], &overlays);
            assert_eq!(made[0]["data"]["size"], "given");
            assert_eq!(made.iter().map(|document| &document["overlaid"]).collect::<Vec<_>>(), [true, true]);
        }
        let made = fronts.agree(&[&files], &[ytt], &["annotated"], &json!({"ytt-data-values-overlays": ""}));
        assert_eq!(made[0]["data"]["size"], "annotated");
    }
}

#[test]
fn on_values_and_annotations_for_helm() {
    let Some(mut fronts) = Fronts::start() else { return };
    let annotations = json!({
        "helm-template-name": "release", "helm-template-namespace": "elsewhere",
        "helm-template-values-from-secret-name.0": "helm", "ytt-paths-from-secret-name": "overlay",
    });
    let (files, ytts) = (files(), forms("ytt", "ytt", json!({})));
    for (index, helm) in forms("helmTemplate", "helm", json!({"path": "chart"})).iter().enumerate() {
        for ytt in [&ytts[0], &ytts[3]] {
            let made = fronts.agree(&[&files], &[helm, ytt], &["values"], &annotations);
            assert_eq!(made[0]["metadata"], json!({"name": "release", "namespace": "elsewhere"}));
            assert_eq!(
                (&made[0]["data"], &made[0]["overlaid"]),
                (&json!({"size": "given", "extra": "helm"}), &json!(true))
            );
        }
        // kapp-controller makes overlays of the values if it takes the first step for ytt.
        let made = fronts.agree(&[&files], &[helm, &ytts[0]], &["annotated"], &json!({"ytt-data-values-overlays": ""}));
        assert_eq!(made[0]["data"]["size"] == "annotated", index < 2);
    }
}

#[test]
fn on_a_fetch_steps_secret() {
    let Some(mut fronts) = Fronts::start() else { return };
    let web = Web::start(|request| match request.header("authorization") {
        Some(_) => WebResponse::ok("{apiVersion: v1, kind: ConfigMap, metadata: {name: fetched}}"),
        None => WebResponse::log_in(),
    });
    let (files, ytt) = (files(), json!({"ytt": {"paths": ["1"]}}));
    for fetch in &forms("http", "vendir", json!({"http": {"url": web.url("/all.yml")}})) {
        let made = fronts.agree(&[&files, fetch], &[&ytt], &[], &json!({"fetch-1-secret-name": "login"}));
        assert_eq!(made[0]["metadata"]["name"], "fetched");
    }
}

#[test]
fn on_refusing_what_reaches_no_step() {
    let Some(mut fronts) = Fronts::start() else { return };
    let (files, helms) = (files(), forms("helmTemplate", "helm", json!({"path": "chart"})));
    for refusal in fronts.both(&[&files], &[&helms[3]], &[], &json!({"ytt-paths-from-secret-name": "overlay"})) {
        assert_has(&refusal.unwrap_err(), &["no ytt step takes the PackageInstall's overlays"]);
    }
}
