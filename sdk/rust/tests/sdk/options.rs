//! Derived schemas, defaults and validation.

use pkgfn_inputs::ValuesSource;
use pkgfn_sdk::proto::reference::Kind;
use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::{Document, Documents, Error, Function, Result, SecretRef, Template, TemplateRequest};
use pkgfn_wire::{Client, Handler};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::assert_fails;

/// Scales things.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[allow(dead_code)]
struct Options {
    /// How many.
    #[serde(default = "three")]
    replicas: u64,
    name: String,
    secret_ref: Option<SecretRef>,
    #[serde(default)]
    values_from: Vec<ValuesSource>,
}

fn three() -> u64 {
    3
}

struct ScaleUp;

impl Template for ScaleUp {
    type Options = Options;

    fn check(&self, options: &Options) -> Result<()> {
        if options.name == "none" { Err(Error::new("`none` is reserved")) } else { Ok(()) }
    }

    async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
        Ok(Documents(vec![Document(json!({"replicas": request.options.replicas}))]))
    }
}

fn trial(options: serde_json::Value) -> Trial {
    Trial::new(Function::template(ScaleUp), options)
}

#[tokio::test]
async fn the_description_comes_from_the_types() {
    let description = Client::embedded(Function::template(ScaleUp)).describe().await.unwrap();
    assert_eq!((description.name.as_str(), description.summary.as_str()), ("scale-up", "Scales things."));
    let schema = description.schema.as_json();
    assert_eq!(schema["properties"]["replicas"]["description"], "How many.");
    assert_eq!(schema["properties"]["secretRef"]["type"], "object");
    assert_eq!(schema["required"], json!(["name"]));
    assert!(!schema.to_string().contains("$ref") && !schema.to_string().contains("null"), "{schema}");
    let filled = description.schema.check(json!({"name": "a", "secretRef": null}), |_, error| error).unwrap();
    assert_eq!(filled, json!({"name": "a", "replicas": 3}));
}

#[tokio::test]
async fn integers_stay_exact() {
    assert_eq!(trial(json!({"name": "a", "replicas": u64::MAX})).documents().await.unwrap()[0]["replicas"], u64::MAX);
}

#[tokio::test]
async fn all_problems_come_at_once_and_quote_no_value() {
    let options = json!({"replica": 2, "secretRef": "hunter2", "valuesFrom": [{"pth": "a"}]});
    let error = trial(options).render().await.unwrap_err().to_string();
    for part in [
        "unknown option `replica`\n  help: did you mean `replicas`?",
        "unknown option `valuesFrom[0].pth`\n  help: did you mean `path`?",
        "missing option `name`",
        "option `secretRef` is not of type \"object\"",
    ] {
        assert!(error.contains(part) && !error.contains("hunter2"), "no `{part}` in: {error}");
    }
}

#[tokio::test]
async fn a_check_holds_whether_or_not_the_host_asks() {
    let options = json!({"name": "none"});
    assert_fails(Client::embedded(Function::template(ScaleUp)).check(&options).await, "reserved");
    assert_fails(trial(options).render().await, "reserved");
}

#[test]
fn the_schema_says_what_the_host_must_send() {
    let function = Handler::from(Function::template(ScaleUp));
    let item = |version| json!({"downwardAPI": {"items": [{"name": "v", "kubernetesVersion": version}]}});
    let sources = json!([{"configMapRef": {"name": "map"}}, item(json!({"version": "1.30.0"}))]);
    let needs = function.schema().needs(&json!({"name": "a", "secretRef": {"name": "key"}, "valuesFrom": sources}));
    assert_eq!(needs.references, [(Kind::Secret, "key".into()), (Kind::ConfigMap, "map".into())].into());
    assert!(!needs.cluster_facts);
    assert!(function.schema().needs(&json!({"valuesFrom": [item(json!({}))]})).cluster_facts);
}
