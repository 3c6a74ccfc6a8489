//! Reads a source object's status.

use pkgfn_sdk::{Context, Document, Error, Query, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// Newest first. Older releases of Flux serve OCIRepository and Bucket only as `v1beta2`.
const VERSIONS: [&str; 2] = ["v1", "v1beta2"];

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[allow(clippy::upper_case_acronyms, reason = "Flux's names")]
pub(crate) enum Kind {
    GitRepository,
    OCIRepository,
    Bucket,
}

/// The part of `status.artifact` that is needed.
#[derive(Deserialize)]
pub(crate) struct Artifact {
    pub url: String,
    pub digest: String,
    pub revision: String,
    pub size: Option<u64>,
}

impl Artifact {
    /// The source's current artifact. Like Flux's own consumers, this goes on with the last good one while the source
    /// is failing, but it says so.
    pub fn observe(context: &Context, kind: Kind, name: &str) -> Result<Self> {
        let source = find(context, kind, name)?;
        let unready_reason = unready_reason(&source);
        let artifact = &source["status"]["artifact"];
        if artifact.is_null() {
            return Err(Error::new(format!("it has no artifact yet{}", unready_reason.unwrap_or_default()))
                .help("check that Flux's source-controller runs, and what the source's conditions say"));
        }
        let artifact = Self::deserialize(artifact).map_err(|error| {
            Error::new(format!("its `status.artifact` is not complete: {error}")).help("use Flux 2.0 or later")
        })?;
        if let Some(unready_reason) = unready_reason {
            context
                .report
                .warn(format_args!("{kind:?} `{name}` may be out of date at {}{unready_reason}", artifact.revision));
        }
        Ok(artifact)
    }
}

fn find(context: &Context, kind: Kind, name: &str) -> Result<Document> {
    let namespace = &context.app().namespace;
    for version in VERSIONS {
        let query = Query {
            api_version: format!("source.toolkit.fluxcd.io/{version}"),
            kind: format!("{kind:?}"),
            namespace: namespace.clone(),
            name: name.into(),
            ..Query::default()
        };
        if let Some(source) = context.observe(&query)?.pop() {
            return Ok(source);
        }
    }
    Err(Error::new(format!("there is none in the namespace `{namespace}`"))
        .help("install Flux's source-controller, and create the source beside the App"))
}

/// Why the artifact may not be what the source's spec asks for, after a colon.
fn unready_reason(source: &Document) -> Option<String> {
    let status = &source["status"];
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    if let Some(ready) = conditions.find(|condition| condition["type"] == "Ready" && condition["status"] == "False") {
        let parts = [&ready["reason"], &ready["message"]].into_iter().filter_map(Value::as_str);
        // Flux's message can quote the source's URL.
        let message: String = parts.map(|part| format!(": {}", pkgfn_redact::hide_credentials(part, &[]))).collect();
        return Some(message.chars().take(500).collect());
    }
    let generations = status["observedGeneration"].as_i64().zip(source["metadata"]["generation"].as_i64());
    generations.filter(|(observed, current)| observed < current).map(|_| ": Flux has not seen its latest spec".into())
}
