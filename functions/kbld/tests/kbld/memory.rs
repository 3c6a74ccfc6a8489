//! Small inputs that would grow past a server's memory.

use std::process::Command;

use pkgfn_connect::Security;
use pkgfn_fixture::FunctionServer;
use pkgfn_sdk::testing::Trial;
use serde_json::json;

use crate::{assert_mentions, config, error, output, trial};

/// A document whose aliases expand to 50 MB.
fn aliases() -> String {
    format!("{{kind: A, a: &a {}, b: [{}]}}", "x".repeat(50_000), "*a, ".repeat(1000))
}

fn embedding(texts: &[String]) -> String {
    let rules = config("searchRules: [{keyMatcher: {name: text}, updateStrategy: {yaml: {searchRules: []}}}]");
    let items: Vec<_> = texts.iter().map(|text| json!({"text": text})).collect();
    format!("{}\n{rules}", json!({"kind": "A", "spec": items}))
}

#[tokio::test]
async fn aliases_count_over_all_files_and_embedded_documents() {
    let files = ["a.yml", "b.yml", "c.yml"].iter().fold(trial(json!({})), |step, name| step.file(name, aliases()));
    assert_mentions(&error(files).await, &["aliases expand to more than 128 MiB", "c.yml:1"]);
    let embedded = trial(json!({})).yaml(embedding(&[aliases(), aliases(), aliases()]));
    assert_mentions(&error(embedded).await, &["aliases expand to more than 128 MiB"]);
}

#[tokio::test]
async fn a_server_refuses_what_would_not_fit() {
    let server = FunctionServer::start(Command::new(env!("CARGO_BIN_EXE_pkgfn-kbld")).arg("--memory-limit-mib=128"));
    let step = || Trial::new(pkgfn_connect::connect(&server.endpoint, &Security::default()).unwrap(), json!({}));
    let long = config(&format!("overrides: [{{image: a, newImage: {}, preresolved: true}}]", "b".repeat(100_000)));
    for input in [
        aliases(),
        embedding(&[format!("[{}0]", "{},".repeat(300_000))]),
        format!("{{kind: A, spec: [{}]}}\n{long}", "{image: a}, ".repeat(1000)),
    ] {
        assert_mentions(&error(step().yaml(input)).await, &["the server's memory limit of 128 MiB"]);
    }
    assert_eq!(output(step().yaml("kind: A")).await, "---\nkind: A\n");
}
