//! A function gets the objects that it asks for, whatever it does with the error.

use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::{Documents, Error, Function, Query, Result, Template, TemplateRequest};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::assert_fails;

/// More than there are rounds.
const OBJECTS: usize = 12;

#[derive(Deserialize, JsonSchema)]
struct Options {
    reaction: String,
}

struct Collector;

impl Template for Collector {
    type Options = Options;

    async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
        let context = request.context.clone();
        let observe = move || {
            let query = |number: usize| Query {
                api_version: "v1".into(),
                kind: "ConfigMap".into(),
                name: (number % OBJECTS).to_string(),
                ..Query::default()
            };
            Ok((0..=OBJECTS).map(|number| context.observe(&query(number))).collect::<Vec<_>>())
        };
        let results = request.context.blocking(observe).await?;
        let errors: Vec<_> = results.iter().filter_map(|result| result.clone().err()).collect();
        request.context.report.info(format_args!("{} errors", errors.len()));
        match request.options.reaction.as_str() {
            "collect" => Error::check(errors)?,
            "rewrite" if !errors.is_empty() => return Err(Error::new("my own words")),
            "panic" => assert!(errors.is_empty()),
            "fail" => Error::check(errors.into_iter().chain([Error::new("a fault of its own")]))?,
            _ => {}
        }
        Ok(results.into_iter().flatten().flatten().collect())
    }
}

fn trial(reaction: &str) -> Trial {
    let map =
        |number: usize| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": number.to_string()}});
    (0..OBJECTS)
        .map(map)
        .fold(Trial::new(Function::template(Collector), json!({"reaction": reaction})), Trial::observed)
}

#[tokio::test]
async fn only_the_run_with_the_answers_counts() {
    for reaction in ["collect", "rewrite", "swallow", "panic"] {
        let trial = trial(reaction);
        assert_eq!(trial.documents().await.unwrap().len(), OBJECTS + 1, "{reaction}");
        assert_eq!(trial.logs(), ["0 errors"], "{reaction}");
    }
}

#[tokio::test]
async fn another_error_is_reported_once_the_answers_are_there() {
    assert_eq!(trial("fail").render().await.unwrap_err(), Error::new("a fault of its own"));
    let mut old_host = trial("collect");
    old_host.input.call.capabilities.clear();
    assert_fails(old_host.render().await, "needs a host with the `observe` capability");
}
