//! The helm function with the real helm, served as in a cluster.

use std::process::Command;
use std::time::Duration;

use pkgfn_connect::Security;
use pkgfn_fixture::{Folder, FunctionServer, Process, Registry, TrialExt, program, run, search_path, skip, wait_until};
use pkgfn_sdk::Tree;
use pkgfn_sdk::proto::ClusterFacts;
use pkgfn_sdk::testing::Trial;
use serde_json::{Value, json};

const CHART: &str = "{apiVersion: v2, name: shop, version: 1.0.0}";
const FACTS: &str = r#"
release: {{ .Release.Namespace }}/{{ .Release.Name }}
version: {{ .Capabilities.KubeVersion.Version }}
widgets: {{ .Capabilities.APIVersions.Has "acme.test/v1" }}
values: {{ toJson .Values }}"#;

struct Helm(FunctionServer);

impl Helm {
    /// Confined wherever the kernel allows.
    fn start(flags: &[&str]) -> Option<Self> {
        program("helm")?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_pkgfn-helm"));
        command.args(flags).args((!pkgfn_sandbox::is_supported()).then_some("--unconfined"));
        Some(Self(FunctionServer::start(command.env("HELM_DEBUG", "true").env("HELM_KUBEAPISERVER", "leaked"))))
    }

    fn confined(flags: &[&str]) -> Option<Self> {
        if !pkgfn_sandbox::is_supported() {
            skip("this kernel has no Landlock");
            return None;
        }
        Self::start(flags)
    }

    fn trial(&self, options: Value) -> Trial {
        Trial::new(pkgfn_connect::connect(&self.0.endpoint, &Security::default()).unwrap(), options)
    }

    fn chart(&self, options: Value, template: &str) -> Trial {
        self.trial(options).file("Chart.yaml", CHART).file("templates/only.yaml", template)
    }
}

async fn first(trial: &Trial) -> Value {
    trial.documents().await.unwrap().into_values().remove(0)
}

async fn error(trial: Trial) -> String {
    trial.render().await.unwrap_err().to_string()
}

#[tokio::test]
async fn the_output_is_helms_for_a_folder_or_an_archive() {
    let (Some(server), Some(helm)) = (Helm::start(&[]), program("helm")) else { return };
    let folder = Folder::with_files(&[
        ("shop/Chart.yaml", CHART),
        ("shop/crds/widget.yaml", "kind: CustomResourceDefinition"),
        ("shop/templates/facts.yaml", FACTS),
    ]);
    let direct = |arguments: &str| run(Command::new(&helm).current_dir(folder.path()).args(arguments.split(' ')));
    direct("package shop");
    let expected = direct("template test shop --namespace default --include-crds");
    assert!(expected.contains("CustomResourceDefinition") && expected.contains("release: default/test"));
    for path in ["shop", "/shop-1.0.0.tgz"] {
        let trial = server.trial(json!({"path": path})).tree(Tree::read_dir(folder.path()).unwrap());
        assert_eq!(trial.render().await.unwrap().yaml.unwrap(), expected);
        // The server's HELM_DEBUG would have made helm talk.
        assert_eq!(trial.logs(), [""; 0]);
    }
    assert!(!server.0.has_temporary_files());
}

#[tokio::test]
async fn templates_count_for_reuse_however_an_archive_names_them() {
    let Some(server) = Helm::start(&[]) else { return };
    for (chart, template) in [
        ("shop/Chart.yaml", "shop/templates/a.yaml"),
        ("./Chart.yaml", "./templates/a.yaml"),
        ("shop/Chart.yaml", "shop/./templates/a.yaml"),
        ("shop/Chart.yaml", "shop/crds/../templates/a.yaml"),
        ("shop\\Chart.yaml", "shop\\templates\\a.yaml"),
    ] {
        for (text, is_pure) in [("found: {{ upper `a` }}", true), ("found: {{ randAlpha 9 }}", false)] {
            let archive = pkgfn_fixture::archive::tgz(&[(chart, CHART), (template, text)]);
            let alone = server.trial(json!({"path": "shop.tgz"})).file("shop.tgz", archive.clone());
            let inside = server.chart(json!({}), "").file("charts/shop.tgz", archive);
            for trial in [alone, inside] {
                let rendered = trial.render().await.unwrap();
                assert_eq!(rendered.is_reusable, is_pure, "{template}: {text}");
                assert!(String::from_utf8_lossy(&rendered.yaml.unwrap()).contains("found: "), "{template}");
            }
        }
    }
}

#[tokio::test]
async fn the_step_or_else_the_server_chooses_the_major_version() {
    let (Some(plain), Some(three), Some(_)) = (Helm::start(&[]), Helm::start(&["--helm-version=3"]), program("helm3"))
    else {
        return;
    };
    let chart =
        |server: &Helm, options| server.chart(options, "major: {{ substr 1 2 .Capabilities.HelmVersion.Version }}");
    assert_eq!(first(&chart(&three, json!({}))).await["major"], 3);
    assert_eq!(first(&chart(&three, json!({"helmVersion": 4}))).await["major"], 4);
    assert_eq!(first(&chart(&plain, json!({}))).await["major"], 4);
    assert_eq!(first(&chart(&plain, json!({"helmVersion": 3}))).await["major"], 3);
    assert!(error(chart(&plain, json!({"helmVersion": 2}))).await.contains("helmVersion"));
}

#[tokio::test]
async fn later_values_override_earlier_ones() {
    let Some(server) = Helm::start(&[]) else { return };
    let sources = json!([
        {"path": "a,b.yml"},
        {"configMapRef": {"name": "settings"}},
        {"secretRef": {"name": "private"}},
        {"path": "-"},
        {"downwardAPI": {"items": [{"name": "app.namespace", "fieldPath": "metadata.namespace"}]}},
    ]);
    let utf16: Vec<u8> = "\u{feff}e: user\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let trial = server
        .chart(json!({"valuesFrom": sources}), FACTS)
        .file("a,b.yml", "{a: path, b: path}")
        .config_map("settings", &[("any-name", "{b: map, c: map}")])
        .secret("private", &[("1.yml", "c: first"), ("2.yml", "{c: secret, d: secret}")])
        .yaml("{d: previous, e: previous}")
        .values("values.yml", utf16);
    let expected =
        json!({"a": "path", "b": "map", "c": "secret", "d": "previous", "e": "user", "app": {"namespace": "default"}});
    assert_eq!(first(&trial).await["values"], expected);
}

#[tokio::test]
async fn capabilities_come_from_the_cluster_or_the_options() {
    let Some(server) = Helm::start(&[]) else { return };
    let facts = ClusterFacts {
        kubernetes_version: "1.29.4".into(),
        group_versions: vec!["v1".into(), "acme.test/v1".into()],
        ..ClusterFacts::default()
    };
    let asking = server.chart(json!({"kubernetesVersion": {}, "kubernetesAPIs": {}}), FACTS);
    assert!(error(asking.clone()).await.contains("version of Kubernetes is not known"));
    let seen = first(&asking.cluster_facts(facts.clone())).await;
    assert_eq!((&seen["version"], &seen["widgets"]), (&json!("v1.29.4"), &json!(true)));

    let options = json!({
        "name": "other",
        "namespace": "web",
        "kubernetesVersion": {"version": "1.20.0"},
        "kubernetesAPIs": {"groupVersions": []},
    });
    let seen = first(&server.chart(options, FACTS).cluster_facts(facts)).await;
    assert_eq!(seen, json!({"release": "web/other", "version": "v1.20.0", "widgets": false, "values": {}}));
}

#[tokio::test]
async fn options_never_become_flags_or_leave_the_tree() {
    let Some(server) = Helm::start(&[]) else { return };
    assert!(error(server.chart(json!({"name": "--help"}), FACTS)).await.contains("release name"));
    assert_eq!(first(&server.chart(json!({"namespace": "--help"}), FACTS)).await["release"], "--help/test");
    let odd = server.trial(json!({"path": "--help"})).file("--help/Chart.yaml", CHART);
    assert_eq!(first(&odd.file("--help/templates/a.yaml", "a: 1")).await, json!({"a": 1}));
    for options in [json!({"path": "../home"}), json!({"valuesFrom": [{"path": "../x.yml"}]})] {
        assert!(error(server.chart(options, FACTS)).await.contains("leaves the tree"));
    }
}

#[tokio::test]
async fn errors_name_the_file_and_quote_no_broken_values() {
    let Some(server) = Helm::start(&[]) else { return };
    let failing = server.chart(json!({}), "\n{{ fail (printf \"weak: %s\" .Values.password) }}");
    let message = error(failing.clone().values("values.yml", "password: hunter2")).await;
    assert!(message.contains("templates/only.yaml:2") && message.contains("weak: "), "{message}");
    let message = error(failing.values("values.yml", "a: 1\npassword: *hunter2")).await;
    assert!(message.contains("values.yml:2") && !message.contains("hunter2"), "{message}");
}

#[tokio::test]
async fn dropping_the_previous_documents_gets_a_warning() {
    let Some(server) = Helm::start(&[]) else { return };
    let trial = server.chart(json!({}), "a: 1").yaml("b: 2");
    assert_eq!(trial.documents().await.unwrap().into_values(), [json!({"a": 1})]);
    assert!(trial.logs()[0].contains("previous step"));
}

#[tokio::test]
async fn a_schema_cannot_read_the_servers_files() {
    let (Some(confined), Some(open)) = (Helm::confined(&[]), Helm::start(&["--unconfined"])) else { return };
    let outside = Folder::new();
    let private = outside.write("private.json", r#"{"const": "the server's own"}"#);
    let schema = json!({"$ref": format!("file://{}", private.display())}).to_string();
    let reading = |server: &Helm| server.chart(json!({}), "a: 1").file("values.schema.json", &schema);
    assert!(error(reading(&open)).await.contains("own"));
    let message = error(reading(&confined)).await;
    assert!(message.contains("permission denied") && !message.contains("s own'"), "{message}");
}

#[tokio::test]
async fn a_schema_reaches_the_network_only_when_allowed() {
    let (Some(offline), Some(online)) = (Helm::confined(&[]), Helm::start(&["--allow-network"])) else { return };
    let Some(host) = Registry::start() else { return };
    let schema = json!({"$ref": format!("{}/v2/_catalog", host.url())}).to_string();
    let fetching = |server: &Helm| server.chart(json!({}), "a: 1").file("values.schema.json", &schema);
    assert!(error(fetching(&offline)).await.contains("--allow-network"));
    assert!(host.take_requests().is_empty());
    assert_eq!(first(&fetching(&online)).await, json!({"a": 1}));
    assert!(!host.take_requests().is_empty());
}

/// As from a host that has a cluster.
fn with_cluster(mut trial: Trial) -> Trial {
    trial.input.call.capabilities.push(pkgfn_sdk::capability::LOOKUP.into());
    trial
}

#[tokio::test]
async fn a_confined_chart_looks_up_objects_and_otherwise_renders_as_with_no_cluster() {
    let (Some(server), Some(_)) = (Helm::confined(&[]), program("helm3")) else { return };
    let others = r#"
{ kind: Widget, apis: {{ sortAlpha .Capabilities.APIVersions | uniq | toJson }}, version: {{ toJson .Capabilities.KubeVersion }} }
---
{ kind: Job, metadata: { name: a, annotations: { helm.sh/hook: pre-install } } }
---
{ kind: Service }
---
{ kind: ServiceAccount, metadata: { name: a, annotations: { helm.sh/hook: pre-install } } }"#;
    let found = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "size": 12_345_678});
    for version in [3, 4] {
        let options = json!({"helmVersion": version, "kubernetesAPIs": {"groupVersions": ["a.test/v1", "a.test/v2", "a.test/v2/B"]}});
        let trial = server
            .chart(options, r#"{ kind: Secret, size: {{ (lookup "v1" "Secret" "web" "login").size | toJson }} }"#);
        let trial = trial.file("templates/others.yaml", others).file("crds/a.yaml", "kind: Z").observed(found.clone());
        let mut expected = trial.documents().await.unwrap().into_values();
        assert_eq!(expected[1], json!({"kind": "Secret", "size": null}));
        expected[1]["size"] = found["size"].clone();
        let trial = with_cluster(trial);
        assert_eq!(trial.documents().await.unwrap().into_values(), expected, "helm {version}");
        assert_eq!(trial.logs(), [""; 0]);
    }
}

#[tokio::test]
async fn the_port_for_lookups_opens_no_other_to_a_schema() {
    let (Some(server), Some(host)) = (Helm::confined(&[]), Registry::start()) else { return };
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    if release.split('.').take(2).map(|part| part.parse::<u32>().unwrap()).collect::<Vec<_>>() < vec![6, 7] {
        return pkgfn_fixture::skip_optional("Landlock has no rules for ports before Linux 6.7");
    }
    let schema = json!({"$ref": format!("{}/v2/_catalog", host.url())}).to_string();
    let trial = server.chart(json!({}), r#"a: {{ lookup "v1" "Pod" "" "" | len }}"#).file("values.schema.json", schema);
    assert!(error(with_cluster(trial)).await.contains("--allow-network"));
    assert!(host.take_requests().is_empty());
}

#[tokio::test]
async fn dependencies_among_the_fetched_files_need_no_copy() {
    let Some(server) = Helm::start(&[]) else { return };
    let chart = |name: &str, dependencies: Value| {
        json!({"apiVersion": "v2", "name": name, "version": "1.0.0", "dependencies": dependencies}).to_string()
    };
    let on = |name: &str, alias: &str, path: &str| json!({"name": name, "alias": alias, "version": "1.0.0", "repository": format!("file://{path}")});
    let trial = server
        .trial(json!({"path": "apps/shop"}))
        .file("apps/shop/Chart.yaml", chart("shop", json!([on("db", "a", "../../db"), on("db", "b", "../../db/")])))
        .file("db/Chart.yaml", chart("db", json!([on("common", "", "../lib")])))
        .file("db/templates/a.yaml", r#"{{ .Chart.Name }}: {{ include "word" . }}"#)
        .file("lib/Chart.yaml", chart("common", json!([])))
        .file("lib/templates/_word.tpl", r#"{{ define "word" }}shared{{ end }}"#);
    assert_eq!(trial.documents().await.unwrap().into_values(), [json!({"a": "shared"}), json!({"b": "shared"})]);

    let mut broken = trial.clone();
    let link = pkgfn_sdk::tree::Entry::Link("gone.yaml".into());
    broken.input.tree.as_mut().unwrap().insert("db/templates/claim.yaml", link).unwrap();
    assert!(error(broken).await.contains("db/templates/claim.yaml"));

    let copy = pkgfn_fixture::archive::tgz(&[
        ("db/Chart.yaml", &chart("db", json!([]))),
        ("db/templates/a.yaml", "copy: true"),
    ]);
    assert_eq!(first(&trial.clone().file("apps/shop/charts/db-1.0.0.tgz", copy)).await, json!({"copy": true}));
    for (path, problem) in
        [("../db", "on itself"), ("../../db", "leaves the tree"), ("/db", "relative"), ("../x", "no `")]
    {
        let message = error(trial.clone().file("lib/Chart.yaml", chart("common", json!([on("db", "", path)])))).await;
        assert!(message.contains("the dependency `common`") && message.contains(problem), "{message}");
    }
}

#[tokio::test]
async fn a_runaway_chart_fails_alone() {
    let Some(server) = Helm::confined(&["--max-memory-mib=512"]) else { return };
    let greedy = server.chart(json!({}), r#"a: {{ repeat 2000000000 "x" | len }}"#);
    assert!(error(greedy).await.contains("more than 512 MiB"));

    let endless = "{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}";
    server.chart(json!({}), endless).timeout(Duration::from_secs(1)).render().await.unwrap_err();
    wait_until("the call's files to go", || !server.0.has_temporary_files());
    assert_eq!(first(&server.chart(json!({}), "a: 1")).await, json!({"a": 1}));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_next_server_removes_what_a_killed_one_left_and_nothing_of_a_live_one() {
    let Some(mut server) = Helm::start(&[]) else { return };
    let slow = "{{ range until 20000 }}{{ range until 20000 }}{{ end }}{{ end }}";
    let trial = server.chart(json!({}), slow).values("values.yml", "password: hunter2");
    let call = tokio::spawn(async move { trial.render().await.map(drop) });
    let temporary = server.0.temporary.clone();
    let has_values = || temporary.read_dir().unwrap().flatten().any(|it| it.path().join("values/0.yaml").exists());
    let start_another = || {
        let (folder, mut command) = (Folder::new(), Command::new(env!("CARGO_BIN_EXE_pkgfn-helm")));
        command.arg(format!("--listen=unix:{}", folder.join("socket").display()));
        let mut process = Process::spawn(command.env("PATH", search_path()).env("TMPDIR", &temporary));
        process.wait_until("its socket", || folder.join("socket").exists());
    };
    wait_until("the values file", has_values);
    start_another();
    assert!(has_values());

    server.0.process.kill();
    call.abort();
    assert!(has_values());
    start_another();
    assert!(!server.0.has_temporary_files());
}
