//! `valuesFrom` and `inline`.

use pkgfn_fixture::TrialExt;
use pkgfn_inputs::{Inline, ValuesSource, all_values};
use pkgfn_sdk::proto::ClusterFacts;
use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::{Function, Info, Render, Rendered, Result, TemplateRequest};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::assert_fails;

#[derive(Deserialize, JsonSchema)]
struct Options {
    #[serde(default)]
    from: Vec<ValuesSource>,
    #[serde(default)]
    inline: Inline,
}

struct Show;

impl Render for Show {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("show", "1")
    }

    async fn render(&self, request: TemplateRequest<Options>) -> Result<Rendered> {
        let files = all_values(&request, &request.options.from)?;
        let text = files.iter().map(|file| format!("{}={};", file.name, String::from_utf8_lossy(&file.data)));
        let mut rendered = Rendered::yaml(text.collect::<String>());
        rendered.tree = Some(request.options.inline.tree(&request.context)?);
        Ok(rendered)
    }
}

fn trial(from: Value) -> Trial {
    Trial::new(Function::template(Show), json!({"from": from}))
}

async fn shown(trial: Trial) -> Result<String> {
    Ok(String::from_utf8(trial.render().await?.yaml.unwrap().into())?)
}

#[tokio::test]
async fn sources_come_in_order_and_the_consumers_values_last() {
    let from = json!([{"path": "one.yml"}, {"secretRef": {"name": "s"}}, {"configMapRef": {"name": "c"}}, {"path": "dir"}, {"path": "-"}]);
    let trial = trial(from).file("one.yml", "1").secret("s", &[("b", "3"), ("a", "2")]).config_map("c", &[("k", "4")]);
    let trial = trial.file("dir/x.yaml", "5").file("dir/notes.md", "no").yaml("6").values("own.yml", "7");
    let expected = "one.yml=1;secret/s/a=2;secret/s/b=3;configmap/c/k=4;dir/x.yaml=5;stdin.yml=6;own.yml=7;";
    assert_eq!(shown(trial).await.unwrap(), expected);
}

#[tokio::test]
async fn a_source_that_is_not_there_is_an_error() {
    assert_fails(
        shown(trial(json!([{"path": "value.yml"}])).file("values.yml", "")).await,
        "did you mean `values.yml`?",
    );
    assert_fails(
        shown(trial(json!([{"path": "../values.yml"}]))).await,
        "valuesFrom[0]: the path `../values.yml` leaves",
    );
    assert_fails(shown(trial(json!([{"path": "-"}]))).await, "no step before this one");
    assert_fails(shown(trial(json!([{}]))).await, "expected one of");
}

#[tokio::test]
async fn the_downward_api_tells_of_the_app_and_its_cluster() {
    let item = |item: Value| {
        let mut trial = trial(json!([{"downwardAPI": {"items": [item]}}]));
        trial.input.call.app.as_mut().unwrap().labels.insert("example.com/team".into(), "a".into());
        trial
    };
    let facts =
        ClusterFacts { kubernetes_version: "1.34.3".into(), group_versions: vec!["v1".into()], ..Default::default() };
    for (given, expected) in [
        (json!({"name": "app.name", "fieldPath": "metadata.name"}), "app:\n  name: test\n"),
        (json!({"name": r"a\.b", "fieldPath": "{.metadata.namespace}"}), "a.b: default\n"),
        (json!({"name": "t", "fieldPath": r"metadata.labels['example\.com/team']"}), "t: a\n"),
        (json!({"name": "all", "fieldPath": "metadata.labels"}), "all:\n  example.com/team: a\n"),
        (json!({"name": "v", "kubernetesVersion": {}}), "v: 1.34.3\n"),
        (json!({"name": "v", "kappControllerVersion": {"version": "0.53"}}), "v: \"0.53\"\n"),
        (json!({"name": "apis", "kubernetesAPIs": {}}), "apis:\n- v1\n"),
    ] {
        assert_eq!(
            shown(item(given).cluster_facts(facts.clone())).await.unwrap(),
            format!("downwardapi_0.yaml={expected};")
        );
    }
    assert_fails(
        shown(item(json!({"name": "v", "kubernetesVersion": {}}))).await,
        "version of Kubernetes is not known",
    );
    assert_fails(shown(item(json!({"name": "a..b", "fieldPath": "metadata.name"}))).await, "single dot");
    assert_fails(shown(item(json!({"name": "a", "fieldPath": "spec.fetch"}))).await, "the App has no `spec.fetch`");
}

#[tokio::test]
async fn inline_files_come_from_text_and_from_references() {
    let inline = |folder| json!({"inline": {"paths": {"a.yml": "1"}, "pathsFrom": [{"secretRef": {"name": "s", "directoryPath": folder}}]}});
    let trial = |folder| Trial::new(Function::template(Show), inline(folder)).secret("s", &[("key", "2")]);
    let tree = trial("private").render().await.unwrap().tree.unwrap();
    assert_eq!((tree.read("a.yml").unwrap(), tree.read("private/key").unwrap()), ("1".into(), "2".into()));
    assert_fails(trial("..").render().await, "leaves the tree");
}
