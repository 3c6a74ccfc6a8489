//! A whole template function. Try it: `cargo run -p pkgfn-sdk --example add-labels -- --listen unix:/tmp/labels.sock`

use std::{collections::BTreeMap, process::ExitCode};

use pkgfn_sdk::{Documents, Result, Template, TemplateRequest};
use schemars::JsonSchema;
use serde::Deserialize;

/// Adds labels to every resource.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// Labels to add; existing ones are kept.
    labels: BTreeMap<String, String>,
}

struct AddLabels;

impl Template for AddLabels {
    type Options = Options;

    async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
        let mut documents = request.documents()?;
        for document in &mut documents {
            document.add_labels(&request.options.labels);
        }
        Ok(documents)
    }
}

fn main() -> ExitCode {
    pkgfn_sdk::serve_template(AddLabels)
}
