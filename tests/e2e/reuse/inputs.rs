//! Each input of a step, changed in turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pkgfn_fixture::{Cluster, Folder, Registry};
use pkgfn_sdk::{Function, Info, Query, Render, Rendered, Result, SecretRef, TemplateRequest, capability};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{metric, render, shows_and_reuses};
use crate::bridge::host::{APP, Hosted};
use crate::bridge::replay::answer;
use crate::support::{Served, assert_has, spawn_function};

const SETTINGS: &str = r#"#@ load("@ytt:data", "data")
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  file: first
  value: #@ data.values.value
  secret: #@ data.values.secret
  app: #@ data.values.metadata.name
"#;

fn plain(file: &str) -> Value {
    json!({"fetch": [{"inline": {"paths": {"a.yml": file}}}], "template": [{"ytt": {}}]})
}

#[test]
fn a_file_a_value_a_secret_an_option_and_the_downward_api_are_seen_and_drift_is_corrected() {
    let Some(cluster) = Cluster::shared() else { return };
    let (namespace, folder) = (cluster.namespace("reuse"), Folder::new());
    let (kbld, flag) = spawn_function("kbld", &folder);
    let mut hosted = Hosted::start(&["--function", &flag]);
    hosted.replay.secrets = json!({"login": {"values.yml": "secret: first"}});
    let more = "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}";
    let files = json!({"config/settings.yml": SETTINGS, "config/more.txt": more, "values.yml": "value: first"});
    let values = json!([{"path": "values.yml"}, {"secretRef": {"name": "login"}}, {"downwardAPI": {}}]);
    let mut spec = json!({
        "fetch": [{"inline": {"paths": files}}],
        "template": [{"ytt": {"paths": ["config"], "valuesFrom": values}}, {"kbld": {}}],
        "deploy": [{"kapp": {}}],
    });
    shows_and_reuses(&hosted, &spec, "file: first", 2);
    let calls = |log: String| log.lines().filter(|it| it.contains("Template") && it.contains("answered")).count();
    assert_eq!([hosted.server_logs(), kbld.process.log()].map(calls), [1, 1]);

    spec["fetch"][0]["inline"]["paths"]["config/settings.yml"] = SETTINGS.replace("first", "second").into();
    shows_and_reuses(&hosted, &spec, "file: second", 2);
    spec["fetch"][0]["inline"]["paths"]["values.yml"] = "value: second".into();
    shows_and_reuses(&hosted, &spec, "value: second", 2);
    hosted.replay.secrets["login"]["values.yml"] = "secret: second".into();
    shows_and_reuses(&hosted, &spec, "secret: second", 2);
    hosted.replay.metadata["name"] = "second".into();
    shows_and_reuses(&hosted, &spec, "app: second", 2);
    spec["template"][0]["ytt"]["fileMarks"] = json!(["more.txt:type=yaml-plain", "more.txt:for-output=true"]);
    shows_and_reuses(&hosted, &spec, "name: more", 2);

    let reconcile = || {
        let (documents, reused) = render(&hosted, &spec);
        assert_eq!(reused, 2);
        hosted.replay.kapp("deploy", &spec, &namespace, &documents).unwrap();
    };
    reconcile();
    namespace.patch("configmap", "settings", &json!({"data": {"file": "drifted"}}));
    namespace.run(&["delete", "configmap", "more"]);
    reconcile();
    assert_eq!(namespace.get("configmap", "settings")["data"]["file"], "second");
    assert!(namespace.find("configmap", "more").is_some());
}

#[test]
fn a_moved_tag_is_seen_at_once() {
    let Some(registry) = Registry::start() else { return };
    let folder = Folder::new();
    let (_kbld, flag) = spawn_function("kbld", &folder);
    let hosted = Hosted::start(&["--function", &flag]);
    let spec = |image: &str| {
        let mut spec = plain(&format!("image: {image}"));
        spec["template"] = json!([{"ytt": {}}, {"kbld": {}}]);
        spec
    };
    let (first, tagged) = (registry.push_any_image("app:1"), spec(&registry.reference("app:1")));
    shows_and_reuses(&hosted, &spec(&first), &first, 2);
    shows_and_reuses(&hosted, &tagged, &first, 1);
    let second = registry.push_image("app:1", Folder::with_files(&[("moved", "")]).path());
    let (documents, reused) = render(&hosted, &tagged);
    assert!(documents.contains(&second) && second != first && reused == 1, "{documents}");
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Options {
    secret_ref: SecretRef,
}

/// Prints what the host has read for it in the cluster, and counts its results.
struct Observer(Arc<AtomicUsize>);

impl Render for Observer {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("observer", "1").capability(capability::OBSERVE)
    }

    async fn render(&self, TemplateRequest { options, context, .. }: TemplateRequest<Options>) -> Result<Rendered> {
        let query =
            Query { api_version: "v1".into(), kind: "ConfigMap".into(), name: "seen".into(), ..Query::default() };
        let seen = context.observe(&query)?.pop().map_or("nothing".into(), |it| it.text("/data/key").to_owned());
        let secret = String::from_utf8_lossy(&context.secret(&options.secret_ref)?.data["key"]).into_owned();
        let label = context.app().labels.get("team").cloned().unwrap_or_default();
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(Rendered::yaml(format!("seen: {seen}\nsecret: {secret}\nlabel: {label}\n")).reusable(true))
    }
}

#[test]
fn an_observed_object_a_secret_and_a_label_in_the_cluster_are_seen() {
    let Some(cluster) = Cluster::shared() else { return };
    let (namespace, results) = (cluster.namespace("reuse"), Arc::new(AtomicUsize::new(0)));
    namespace.run(&["create", "secret", "generic", "login", "--from-literal=key=first"]);
    namespace.service_account("reader");
    namespace.run(&["create", "role", "reader", "--verb=get", "--resource=configmaps"]);
    let account = format!("--serviceaccount={}:reader", namespace.name());
    namespace.run(&["create", "rolebinding", "reader", "--role=reader", &account]);
    let observer = Served::new(Function::template(Observer(results.clone())));
    let mut hosted = Hosted::in_cluster(&namespace, &["--function", &observer.flag]);
    let spec = hosted.replay.compile(
        "serviceAccountName: reader\nfetch: [inline: {paths: {a.txt: a}}]\n\
         template: [function: {ref: observer, options: {secretRef: {name: login}}}]",
    );
    hosted.add_app(&namespace, "shop", &spec);

    shows_and_reuses(&hosted, &spec, "seen: nothing", 1);
    namespace.run(&["create", "configmap", "seen", "--from-literal=key=first"]);
    shows_and_reuses(&hosted, &spec, "seen: first", 1);
    namespace.patch("configmap", "seen", &json!({"data": {"key": "second"}}));
    shows_and_reuses(&hosted, &spec, "seen: second", 1);
    namespace.patch("secret", "login", &json!({"stringData": {"key": "second"}}));
    shows_and_reuses(&hosted, &spec, "secret: second", 1);
    namespace.run(&["label", APP, "shop", "team=blue"]);
    shows_and_reuses(&hosted, &spec, "label: blue", 1);
    namespace.set_status(APP, "shop", &json!({"consecutiveReconcileSuccesses": 5}));
    assert_eq!((render(&hosted, &spec).1, results.load(Ordering::Relaxed)), (1, 5));

    namespace.run(&["delete", "rolebinding", "reader"]);
    pkgfn_fixture::wait_until("the refusal", || hosted.replay.render(&spec).is_err_and(|it| it.contains("forbidden")));
}

#[test]
fn logs_come_again_with_secrets_hidden_and_a_failure_is_not_kept() {
    let hosted = Hosted::start(&[]);
    let file = "#@ load('@ytt:data', 'data')\n#@ print('logging in with ' + data.values.password)\na: 1\n";
    let logs = [(); 2].map(|()| {
        let (root, _) = hosted.replay.fetch(&plain(file)).unwrap();
        let values = hosted.replay.temporary("template-values", &[("v.yml", "password: swordfish-77")]) + "/v.yml";
        let output = hosted.replay.tool("ytt", &["-f", &root, "--data-values-file", &values]).output().unwrap();
        String::from_utf8(output.stderr).unwrap()
    });
    assert_has(&logs[0], &["logging in with"]);
    assert!(logs[0] == logs[1] && !logs[1].contains("swordfish"), "{logs:?}");
    assert_eq!(metric(&hosted, "hits_total"), 1);

    for _ in 0..2 {
        assert_has(&hosted.replay.render(&plain("a: #@ fail('no')")).unwrap_err(), &["fail: no"]);
    }
    assert_eq!(["hits_total", "misses_total", "bytes"].map(|name| metric(&hosted, name)), [1, 3, 0]);
}

#[test]
fn apps_share_nothing_results_are_packed_and_zero_turns_it_off() {
    let spec = plain("#@ for n in range(2000):\n---\nkind: ConfigMap\nmetadata:\n  name: #@ 'a' + str(n)\n#@ end\n");
    let mut hosted = Hosted::start(&[]);
    shows_and_reuses(&hosted, &spec, "a1999", 1);
    let bytes = metric(&hosted, "bytes");
    assert!((1..render(&hosted, &spec).0.len() as u64 / 4).contains(&bytes), "{bytes}");
    hosted.replay.metadata["uid"] = "2".into();
    shows_and_reuses(&hosted, &spec, "a1999", 1);
    assert_eq!(metric(&hosted, "bytes"), 2 * bytes);

    // A command that belongs to no reconcile has no App to keep a result for.
    for _ in 0..2 {
        assert_eq!(answer(&mut hosted.replay.tool("ytt", &["-f", "-"]), "a: 1").unwrap(), "a: 1\n");
    }
    assert_eq!(metric(&hosted, "bytes"), 2 * bytes);
    shows_and_reuses(&Hosted::start(&["--reuse-mib=0"]), &spec, "a1999", 0);
}
