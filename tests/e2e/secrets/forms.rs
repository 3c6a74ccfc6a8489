//! A Secret's value stays out of a message in any encoding, whichever way it came to whichever step.

use std::process::Command;

use pkgfn_fixture::{Cluster, Folder, program, run};
use pkgfn_sdk::{Condition, Deploy, DeployRequest, Deployed, Error, Function, Info, Query, Result, capability};
use serde_json::{Value, json};

use crate::ciphertext::Age;
use crate::support::{Served, app, assert_has, failure, pkgfn, pkgfn_in};

const PASSWORD: &str = "left7half\"& right8half";
const LOADS: &str = "#@ load('@ytt:data', 'data')\n#@ load('@ytt:base64', 'base64')\n#@ load('@ytt:json', 'json')\n\
                     #@ load('@ytt:url', 'url')\n#@ load('@ytt:overlay', 'overlay')\n#@ load('@ytt:yaml', 'yaml')\n";
const TELL: &str = "#@ def tell(it):\n#@   print('trying', it)\n\
    #@   fail('the database refuses {}, {}, {} and {}'.format(it, base64.encode('me:' + it), json.encode(it), \
    url.query_param_value_encode(it)))\n#@ end\n";
const TOLD: &str = r#"the database refuses <redacted>, <redacted>, "<redacted>" and <redacted>"#;

/// A template that fails with the value of an expression.
fn telling(expression: &str) -> String {
    format!("{LOADS}{TELL}#@ tell({expression})\n")
}

/// Writes an App, and its Secret `s`.
fn write(folder: &Folder, fetch: Value, template: Value, deploy: Value, secret: Value) {
    let spec = format!("fetch: [{}]\ntemplate: {template}\ndeploy: {deploy}", json!({"inline": fetch}));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": secret});
    folder.write("app.yml", format!("{}---\n{secret}", app(&spec)));
}

fn render_error(fetch: Value, template: Value, secret: Value) -> String {
    let folder = Folder::new();
    write(&folder, fetch, template, json!([{"kapp": {}}]), secret);
    without_password(failure(&mut pkgfn(&folder, &["render", "-f", "app.yml"])))
}

#[track_caller]
fn without_password(said: String) -> String {
    assert!(!said.contains("7half") && !said.contains("8half"), "{said}");
    said
}

fn said(command: &mut Command) -> String {
    let output = command.output().unwrap();
    without_password(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

fn from() -> Value {
    json!([{"secretRef": {"name": "s"}}])
}

/// With a value that is also one of the template's own words.
fn values() -> Value {
    json!({"values.yml": json!({"password": PASSWORD, "tier": "database", "article": "the"}).to_string()})
}

#[test]
fn a_secret_is_hidden_however_it_reaches_a_template() {
    let (of_values, of_file) = (telling("data.values.password"), telling("data.read('password')"));
    let (file, annotated) = (json!({"password": PASSWORD}), format!("#@data/values\n---\npassword: '{PASSWORD}'"));
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": file});
    let in_overlay = |field: &str| {
        let overlay = format!("{LOADS}{TELL}#@overlay/match by=lambda i, it, _: tell(it{field})\n---\n");
        json!({"ytt": {"inline": {"paths": {"o.yml": overlay}}}})
    };
    for (fetch, template, secret) in [
        (json!({"paths": {"t.yml": of_values}}), json!([{"ytt": {"valuesFrom": from()}}]), values()),
        (json!({"paths": {"t.yml": of_values, "v.yml": annotated}}), json!([{"ytt": {}}]), json!({})),
        (json!({"paths": {"t.yml": of_file}}), json!([{"ytt": {"inline": {"pathsFrom": from()}}}]), file.clone()),
        (json!({"paths": {"t.yml": of_file}, "pathsFrom": from()}), json!([{"ytt": {}}]), file.clone()),
        (
            json!({"paths": {"t.yml": format!("{LOADS}copy: #@ data.values.password")}}),
            json!([{"ytt": {"valuesFrom": from()}}, in_overlay("['copy']")]),
            values(),
        ),
        (
            json!({"paths": {"t.yml": secret.to_string()}}),
            json!([{"ytt": {}}, in_overlay("['stringData']['password']")]),
            json!({}),
        ),
    ] {
        assert_has(&render_error(fetch, template, secret), &[TOLD, "trying <redacted>", ".yml:"]);
    }
}

#[test]
fn what_sops_decrypts_is_hidden() {
    let Some(age) = Age::new() else { return };
    let encrypted = age.encrypt("a.yml", &json!({"password": PASSWORD}).to_string());
    let files = json!({"db.sops.yml": encrypted, "t.yml": telling("yaml.decode(data.read('db.yml'))['password']")});
    let template = json!([{"sops": {"age": {"privateKeysSecretRef": {"name": "s"}}}}, {"ytt": {}}]);
    assert_has(&render_error(json!({"paths": files}), template, json!({"key": age.identity})), &[TOLD]);
}

#[test]
fn helm_and_cue_gain_too() {
    if program("helm").is_none() || program("cue").is_none() {
        return;
    }
    let chart = json!({"paths": {
        "Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}",
        "templates/database.yaml": "{{ fail (printf \"weak: %s %q\" (b64enc .Values.password) .Values.password) }}",
    }});
    let error = render_error(chart, json!([{"helmTemplate": {"valuesFrom": from()}}]), values());
    assert_has(&error, &["templates/database.yaml:1", "weak: <redacted> \"<redacted>\""]);
    let package = json!({"paths": {"a.cue": "package a\npassword: int"}});
    let error = render_error(package, json!([{"cue": {"valuesFrom": from()}}]), values());
    assert_has(&error, &["conflicting values", "<redacted>", "secret/s/values.yml:1"]);
}

#[test]
fn a_refusal_or_a_diff_shows_no_value_that_a_template_put_in_another_kind() {
    let Some(cluster) = Cluster::shared() else { return };
    let (namespace, folder) = (cluster.namespace("quoted"), Folder::new());
    let attempt = |verb: &str, field: &str, password: &str| {
        let map = format!("{LOADS}apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: storefront\n{field}");
        let secret = json!({"values.yml": json!({"password": password, "name": "storefront"}).to_string()});
        let template = json!([{"ytt": {"valuesFrom": from()}}]);
        write(&folder, json!({"paths": {"t.yml": map}}), template, json!([{"kapp": {}}]), secret);
        said(&mut pkgfn_in(namespace.kubeconfig(), &folder, &[verb, "-f", "app.yml", "-n", namespace.name(), "--yes"]))
    };
    let refused = attempt("deploy", "  labels:\n    login: #@ data.values.password", PASSWORD);
    assert_has(&refused, &["configmap/storefront", "Invalid value: \"<redacted>\""]);

    let data = "data:\n  login: #@ data.values.password";
    assert!(!attempt("deploy", data, PASSWORD).contains("error"));
    let diff = attempt("diff", data, "another-password");
    assert_has(&diff, &["update configmap/storefront", "login: <redacted>"]);
    assert!(!diff.contains("another-password"), "{diff}");
}

/// Says what it has observed, in each way that a deploy step can.
struct Gossip;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoOptions {}

impl Deploy for Gossip {
    type Options = NoOptions;

    fn info(&self) -> Info {
        Info::new("gossip", "1").capability(capability::STATE).capability(capability::OBSERVE)
    }

    async fn deploy(&self, request: DeployRequest<NoOptions>) -> Result<Deployed> {
        let query = Query { api_version: "v1".into(), kind: "Secret".into(), name: "live".into(), ..Query::default() };
        let message = format!("saw {} for {PASSWORD}", request.context.observe(&query)?[0].text("/data/key"));
        request.context.report.warn(&message);
        let mut deployed = Deployed::default().with_state(&1)?;
        deployed.deferred_failure = Some(Error::new(&message));
        deployed.conditions.push(Condition {
            r#type: "Seen".into(),
            status: "True".into(),
            reason: "Saw".into(),
            message,
        });
        Ok(deployed)
    }
}

#[test]
fn an_observed_secret_reaches_no_warning_condition_or_event() {
    let Some(cluster) = Cluster::shared() else { return };
    let (namespace, folder, served) =
        (cluster.namespace("gossip"), Folder::new(), Served::new(Function::deploy(Gossip)));
    namespace.run(&["create", "secret", "generic", "live", &format!("--from-literal=key={PASSWORD}")]);
    let fetch = json!({"paths": {"a.yml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"}});
    write(&folder, fetch, json!([{"ytt": {}}]), json!([{"function": {"ref": "gossip"}}, {"kapp": {}}]), json!({}));
    let arguments = ["deploy", "-f", "app.yml", "-n", namespace.name(), "--yes", "--function", &served.flag];
    let output = said(&mut pkgfn_in(namespace.kubeconfig(), &folder, &arguments));
    assert_eq!(output.matches("saw <redacted> for <redacted>").count(), 3, "{output}");
    let stored = without_password(namespace.run(&["get", "configmaps,events", "-o", "json"]));
    assert_has(&stored, &["saw "]);
}

#[test]
fn a_render_keeps_its_values() {
    let (folder, template) = (Folder::new(), json!([{"ytt": {"valuesFrom": from()}}]));
    let fetch = json!({"paths": {"t.yml": format!("{LOADS}copy: #@ data.values.password")}});
    write(&folder, fetch, template, json!([{"kapp": {}}]), values());
    assert_has(&run(&mut pkgfn(&folder, &["render", "-f", "app.yml"])), &[PASSWORD]);
}
