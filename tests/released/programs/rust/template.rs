//! A pkgfn template function.

use std::collections::BTreeMap;
use std::process::ExitCode;

use pkgfn_sdk::{Documents, Info, Result, Template, TemplateRequest};
use schemars::JsonSchema;
use serde::Deserialize;

/// Adds labels to every resource.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Options {
    /// Labels to add; existing ones are kept.
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

struct Handler;

impl Template for Handler {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
    }

    async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
        let mut documents = request.documents()?;
        for document in &mut documents {
            document.add_labels(&request.options.labels);
        }
        Ok(documents)
    }
}

fn main() -> ExitCode {
    pkgfn_sdk::serve_template(Handler)
}

#[cfg(test)]
mod tests {
    use pkgfn_sdk::{Function, testing::Trial};
    use serde_json::json;

    use super::Handler;

    #[tokio::test]
    async fn adds_a_label() {
        let trial = Trial::new(Function::template(Handler), json!({"labels": {"team": "shop"}}));
        let documents = trial.yaml("kind: Service").documents().await.unwrap();
        assert_eq!(documents[0].text("/metadata/labels/team"), "shop");
    }
}
