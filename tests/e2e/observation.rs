//! Functions ask the host for objects, and get only what the App's service account may read.

use pkgfn_fixture::{Cluster, Folder, run};
use pkgfn_sdk::{Documents, Function, Info, Query, Result, Template, TemplateRequest, capability};
use serde_json::{Value, json};

use crate::support::{Served, app, assert_has, documents, failure, pkgfn, pkgfn_in};

/// Renders the objects that it observes, if it is allowed to ask.
struct Look(&'static [&'static str]);

#[derive(serde::Deserialize, schemars::JsonSchema, Default)]
#[serde(default, rename_all = "camelCase")]
struct Wanted {
    api_version: String,
    kind: String,
    namespace: String,
    name: String,
    labels: std::collections::BTreeMap<String, String>,
}

impl Template for Look {
    type Options = Wanted;

    fn info(&self) -> Info {
        self.0.iter().fold(Info::new("look", "1"), |info, name| info.capability(name))
    }

    async fn template(&self, request: TemplateRequest<Wanted>) -> Result<Documents> {
        let Wanted { api_version, kind, namespace, name, labels } = request.options;
        Ok(Documents(request.context.observe(&Query { api_version, kind, namespace, name, labels })?))
    }
}

fn arguments<'a>(folder: &Folder, served: &'a Served, query: Value) -> [&'a str; 7] {
    let step = json!({"function": {"ref": "look", "options": query}});
    folder.write("app.yml", app(&format!("serviceAccountName: reader\ntemplate: [{step}]")));
    ["render", "-f", "app.yml", "--from-dir", ".", "--function", &served.flag]
}

fn names(yaml: &str) -> Vec<String> {
    documents(yaml).iter().map(|document| document.name().to_owned()).collect()
}

const OBJECTS: &str = "
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {tier: web}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: b, labels: {tier: web}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}
---
{apiVersion: v1, kind: Secret, metadata: {name: a, labels: {tier: web}}, stringData: {password: hunter2}}
";

#[test]
fn a_function_sees_what_the_service_account_may_read_and_no_more() {
    let Some(cluster) = Cluster::shared() else { return };
    let (namespace, other) = (cluster.namespace("observe"), cluster.namespace("observe-other"));
    for place in [&namespace, &other] {
        place.apply(&format!("---{OBJECTS}"));
    }
    namespace.service_account("reader");
    namespace.run(&["create", "role", "reader", "--verb=get,list", "--resource=configmaps"]);
    let account = format!("--serviceaccount={}:reader", namespace.name());
    namespace.run(&["create", "rolebinding", "reader", "--role=reader", &account]);
    let (folder, served) = (Folder::new(), Served::new(Function::template(Look(&[capability::OBSERVE]))));
    let own_requests = namespace.requests();
    // The kubeconfig is an administrator's.
    let look = |query| {
        let mut command = pkgfn_in(namespace.kubeconfig(), &folder, &arguments(&folder, &served, query));
        command.arg("--cluster");
        command
    };

    let by_name = run(&mut look(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "c"})));
    assert_eq!(names(&by_name), ["c"]);
    assert!(!by_name.contains("managedFields"), "{by_name}");
    let by_label = run(&mut look(json!({"apiVersion": "v1", "kind": "ConfigMap", "labels": {"tier": "web"}})));
    assert_eq!(names(&by_label), ["a", "b"]);
    assert_eq!(documents(&by_label)[0].kind(), "ConfigMap");
    for nothing in [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "gone"}),
        json!({"apiVersion": "example.com/v1", "kind": "Unserved"}),
    ] {
        assert!(names(&run(&mut look(nothing))).is_empty());
    }

    for forbidden in [
        json!({"apiVersion": "v1", "kind": "Secret", "name": "a"}),
        json!({"apiVersion": "v1", "kind": "Secret", "labels": {"tier": "web"}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "namespace": other.name()}),
        json!({"apiVersion": "v1", "kind": "Namespace", "name": other.name()}),
    ] {
        assert_has(&failure(&mut look(forbidden)), &["template step 1 (look): observing", "forbidden", ":reader"]);
    }
    let as_host: Vec<_> = own_requests.all().into_iter().filter(|request| !request.resource.is_empty()).collect();
    assert!(as_host.iter().all(|request| request.resource == "serviceaccounts"), "{as_host:?}");
}

#[test]
fn files_stand_in_for_the_cluster() {
    let folder = Folder::with_files(&[("live.yml", OBJECTS)]);
    let query = json!({"apiVersion": "v1", "kind": "ConfigMap", "labels": {"tier": "web"}});
    let served = Served::new(Function::template(Look(&[capability::OBSERVE])));
    let render = || pkgfn(&folder, &arguments(&folder, &served, query.clone()));
    assert_eq!(names(&run(render().args(["--observed", "live.yml"]))), ["a", "b"]);
    assert_has(&failure(&mut render()), &["there is no cluster", "--observed FILE"]);

    // As `kubectl get -o yaml` writes several.
    let list = json!({"apiVersion": "v1", "kind": "List", "items": documents(OBJECTS).into_values()});
    folder.write("list.yml", list.to_string());
    assert_eq!(names(&run(render().args(["--observed", "list.yml"]))), ["a", "b"]);

    let undeclared = Served::new(Function::template(Look(&[])));
    let mut render = pkgfn(&folder, &arguments(&folder, &undeclared, query));
    assert_has(&failure(render.args(["--observed", "live.yml"])), &["does not declare the `observe` capability"]);
}
