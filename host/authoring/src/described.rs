//! What a function's server prints for `--describe`.

use std::path::Path;
use std::time::Duration;

use pkgfn_sandbox::program;
use pkgfn_sdk::{Error, Function, Result, ResultExt};
use pkgfn_wire::{Description, Handler};
use serde::Deserialize;
use serde_json::Value;

const DESCRIBE_TIME: Duration = Duration::from_secs(60);

/// A function's own account of itself.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Described {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// One sentence for people.
    #[serde(default)]
    pub summary: String,
    /// The stages that it serves.
    pub stages: Vec<String>,
    /// What it takes or does.
    #[serde(default)]
    pub capabilities: Vec<String>,
    /// The schema of its options.
    pub options_schema: serde_json::Map<String, Value>,
}

impl Described {
    /// Reads the output of `--describe`.
    pub fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json).context("this is not what a function prints for --describe")
    }

    /// Describes an embedded function.
    pub fn of(function: &Function) -> Result<Self> {
        Ok(serde_json::from_value(Description::new(Handler::from(function.clone()).describe())?.to_json())?)
    }

    /// Runs a server with `--describe`.
    pub async fn ask(server: &Path) -> Result<Self> {
        let mut command = tokio::process::Command::new(std::path::absolute(server)?);
        let run = tokio::time::timeout(DESCRIBE_TIME, program::run(command.arg("--describe"), b""));
        let finished = run.await.unwrap_or_else(|_| Err(Error::new("it does not end")));
        let described = finished.and_then(program::Finished::success).and_then(|json| Self::parse(&json));
        described.with_context(|| format!("running `{} --describe`", server.display()))
    }
}
