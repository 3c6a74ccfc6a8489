//! A pkgfn deploy function.

use std::process::ExitCode;

use pkgfn_sdk::{Deploy, DeployRequest, Deployed, Error, Info, Result, capability};
use schemars::JsonSchema;
use serde::Deserialize;

/// Stops a deploy that has a resource of a forbidden kind.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Options {
    /// The kinds to refuse.
    #[serde(default)]
    forbidden_kinds: Vec<String>,
}

struct Handler;

impl Deploy for Handler {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")).capability(capability::BEFORE_APPLY)
    }

    async fn deploy(&self, request: DeployRequest<Options>) -> Result<Deployed> {
        for document in request.documents()? {
            if request.options.forbidden_kinds.iter().any(|kind| kind == document.kind()) {
                let error = Error::new(format!("the kind {} is forbidden", document.kind()));
                return Err(error.help("remove the resource, or change `forbiddenKinds`"));
            }
        }
        Ok(Deployed::default())
    }
}

fn main() -> ExitCode {
    pkgfn_sdk::serve_deploy(Handler)
}

#[cfg(test)]
mod tests {
    use pkgfn_sdk::{Function, testing::Trial};
    use serde_json::json;

    use super::Handler;

    #[tokio::test]
    async fn refuses_a_forbidden_kind() {
        let trial = Trial::new(Function::deploy(Handler), json!({"forbiddenKinds": ["Pod"]}));
        let error = trial.yaml("kind: Pod").deploy().await.unwrap_err();
        assert!(error.to_string().contains("Pod is forbidden"));
    }
}
