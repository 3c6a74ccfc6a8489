//! The ytt function: which files a step reads, in what order, and its server's limits.

#[cfg(target_os = "linux")]
mod memory;

use std::process::Command;

use pkgfn_connect::Security;
use pkgfn_fixture::{FunctionServer, TrialExt};
use pkgfn_sdk::Tree;
use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::tree::Entry;
use serde_json::{Value, json};

const SHOW_VALUES: &str = "#@ load('@ytt:data', 'data')\n--- #@ data.values\n";
const LIST_FILES: &str = "#@ load('@ytt:data', 'data')\n--- #@ ' '.join(data.list())\n";

fn trial(options: Value) -> Trial {
    Trial::new(pkgfn_ytt::function(), options)
}

async fn output(trial: Trial) -> String {
    String::from_utf8(trial.render().await.unwrap().yaml.unwrap().into()).unwrap()
}

async fn error(trial: Trial) -> String {
    trial.render().await.unwrap_err().to_string()
}

#[tokio::test]
async fn the_default_is_the_tree_first_and_the_previous_output_later() {
    let step = trial(json!({})).file("b.yml", "b").file("a/z.yml", "z");
    assert_eq!(output(step.clone()).await, "z\n---\nb\n");
    assert_eq!(output(step.clone().yaml("previous: #@ 1 + 1")).await, "previous: 2\n");
    assert_eq!(output(step.yaml("")).await, "");
}

#[tokio::test]
async fn paths_come_in_their_order_and_inline_files_last() {
    let options = json!({
        "paths": ["z/one.yml", "-", "config/"],
        "inline": {"paths": {"a.yml": LIST_FILES}, "pathsFrom": [{"secretRef": {"name": "s", "directoryPath": "d"}}]},
    });
    let step = trial(options).file("z/one.yml", "one").file("config/sub/two.yml", "two").file("unlisted.yml", "no");
    let text = output(step.yaml("piped").secret("s", &[("b.yml", "secret")])).await;
    assert_eq!(text, "one\n---\npiped\n---\ntwo\n---\none.yml stdin.yml a.yml sub/two.yml d/b.yml\n---\nsecret\n");
}

#[tokio::test]
async fn links_within_the_tree_are_followed() {
    let mut tree = Tree::default();
    tree.add_file("shared/a.yml", "linked").unwrap();
    tree.insert("config/a.yml", Entry::Link("../shared/a.yml".into())).unwrap();
    tree.insert("config/NOTES.md", Entry::Link("nothing".into())).unwrap();
    assert_eq!(output(trial(json!({"paths": ["config"]})).tree(tree)).await, "linked\n");
}

#[tokio::test]
async fn bad_paths_are_errors() {
    for (path, reason) in [("-", "no step before"), ("../x", "leaves the tree"), ("confg", "did you mean `config`")] {
        let text = error(trial(json!({"paths": [path]})).file("config/a.yml", "a")).await;
        assert!(text.contains(reason), "{text}");
    }
    let mark = format!("a.yml:path={}a.yml", "d/".repeat(2048));
    let text = error(trial(json!({"fileMarks": [mark]})).file("a.yml", "a")).await;
    assert!(text.contains("more than 4096 bytes"), "{text}");
}

#[tokio::test]
async fn values_are_layered_with_the_consumers_last() {
    let sources = json!([{"path": "v.yml"}, {"configMapRef": {"name": "c"}}, {"secretRef": {"name": "s"}}]);
    let step = trial(json!({"paths": ["t.yml"], "valuesFrom": sources}))
        .file("t.yml", SHOW_VALUES)
        .file("v.yml", "{a: path, b: path, c: path, d: path}")
        .config_map("c", &[("values", "{b: map, c: map, d: map}")])
        .secret("s", &[("values", "{c: secret, d: secret}")]);
    assert_eq!(output(step.values("mine.yml", "d: mine")).await, "a: path\nb: map\nc: secret\nd: mine\n");
}

#[tokio::test]
async fn switches_reach_the_engine() {
    let schema = "#@data/values-schema\n---\n#@schema/validation min=1\na: 0\n";
    for (option, template) in [
        ("ignoreUnknownComments", "# note\na: #@ 1"),
        ("implicitMapKeyOverrides", "a: #@ 1\na: 2"),
        ("dangerousDataValuesDisableValidation", schema),
    ] {
        assert!(trial(json!({})).file("t.yml", template).render().await.is_err(), "{option}");
        assert!(trial(json!({option: true})).file("t.yml", template).render().await.is_ok(), "{option}");
    }
    assert!(error(trial(json!({"strict": true})).file("t.yml", "a: yes")).await.contains("t.yml:1"));
    assert_eq!(output(trial(json!({"fileMarks": ["a.json:type=yaml-plain"]})).file("a.json", "[1]")).await, "- 1\n");
}

#[tokio::test]
async fn values_and_schemas_can_be_inspected() {
    let inspect = |what| trial(json!({"inspect": what})).file("s.yml", "#@data/values-schema\n---\nport: 80\n");
    assert_eq!(output(inspect("values")).await, "port: 80\n");
    let schema = inspect("schema").documents().await.unwrap();
    let port = schema[0].pointer("/components/schemas/dataValues/properties/port");
    assert_eq!(port, Some(&json!({"type": "integer", "default": 80})));
    assert!(output(trial(json!({"inspect": "schema"}))).await.starts_with("openapi: 3.0.0\n"));
}

#[tokio::test]
async fn each_value_problem_has_its_own_place() {
    let step = trial(json!({})).file("s.yml", "#@data/values-schema\n---\nport: 80\nhost: a\n");
    let error = step.values("v.yml", "prot: 1\nhost: 2\n").render().await.unwrap_err();
    let places: Vec<_> = error.problems().iter().map(|problem| (problem.file.as_str(), problem.line)).collect();
    assert_eq!(places, [("v.yml", 2), ("v.yml", 1)]);
}

#[tokio::test]
async fn a_server_takes_limits_from_flags_and_variables() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pkgfn-ytt"));
    let server = FunctionServer::start(command.arg("--max-steps=100000").env("PKGFN_YTT_MAX_ITEMS", "100"));
    let client = pkgfn_connect::connect(&server.endpoint, &Security::default()).unwrap();
    let step = |template| Trial::new(client.clone(), json!({})).file("t.yml", template);
    assert!(error(step("#@ while True:\n#@ end")).await.contains("100000 steps"));
    let text = error(step("a: #@ list(range(101))")).await;
    assert!(text.contains("100 items"), "{text}");
    assert_eq!(output(step("a: #@ 1")).await, "a: 1\n");
}
