//! The lines and names of the release's docs/deploy-pipeline.md, with a program around them.

use std::process::ExitCode;
use std::time::Duration;

use pkgfn_sdk::{Condition, Deploy, DeployRequest, Deployed, Error, Info, Query, Result, capability};
use schemars::JsonSchema;
use serde::Deserialize;

/// Waits for the Deployment `web`.
#[derive(Deserialize, JsonSchema)]
struct Options {}

struct Handler;

impl Deploy for Handler {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("wait-for-web", "0.1.0")
            .capability(capability::BEFORE_APPLY)
            .capability("observe")
            .capability("state")
    }

    #[rustfmt::skip]
    async fn deploy(&self, request: DeployRequest<Options>) -> Result<Deployed> {
        let query = Query { api_version: "apps/v1".into(), kind: "Deployment".into(), name: "web".into(), ..Query::default() };
        let found = request.context.observe(&query)?;
        let services = request.context.observe_all(&[Query { api_version: "v1".into(), kind: "Service".into(), ..query }])?;

        let mut deployed = Deployed::default();
        deployed.yaml = request.yaml.clone();
        deployed.state = Some(format!(r#"{{"deployments": {}, "services": {}}}"#, found.len(), services[0].len()).into());
        if found.is_empty() && !request.dry_run {
            deployed.conditions = vec![Condition { status: "Unknown".into(), ..Condition::default() }];
            deployed.run_again_after = Some(Duration::from_secs(1));
            deployed.deferred_failure = (request.pass > 1).then(|| Error::new("there is no Deployment `web`"));
        }
        Ok(deployed)
    }
}

fn main() -> ExitCode {
    pkgfn_sdk::serve_deploy(Handler)
}
