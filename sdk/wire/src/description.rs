//! What a function says about itself, ready to use.

use pkgfn_proto::{DescribeResponse, Stage};
use serde_json::{Value, json};

use crate::{Result, ResultExt, Schema};

/// A function's answer to `Describe`.
#[non_exhaustive]
pub struct Description {
    /// Its own name, which need not be the one that a step calls it by.
    pub name: String,
    /// Its version.
    pub version: String,
    /// One sentence for people.
    pub summary: String,
    /// The stages that it serves.
    pub stages: Vec<Stage>,
    /// What it takes or does.
    pub capabilities: Vec<String>,
    /// The schema of its options.
    pub schema: Schema,
}

impl Description {
    /// Reads the answer.
    pub fn new(answer: DescribeResponse) -> Result<Self> {
        let schema = match answer.options_schema.as_ref() {
            [] => json!({}),
            text => serde_json::from_slice(text).context("the function's options schema is not JSON")?,
        };
        Ok(Self::with_schema(answer, Schema::new(schema)))
    }

    pub(crate) fn with_schema(answer: DescribeResponse, schema: Schema) -> Self {
        Self {
            stages: answer.stages().collect(),
            name: answer.name,
            version: answer.version,
            summary: answer.summary,
            capabilities: answer.capabilities,
            schema,
        }
    }

    /// Whether the function declares a capability.
    pub fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|name| name == capability)
    }

    /// What a server prints for `--describe`.
    pub fn to_json(&self) -> Value {
        json!({
            "name": self.name,
            "version": self.version,
            "summary": self.summary,
            "stages": self.stages.iter().map(Stage::to_string).collect::<Vec<_>>(),
            "capabilities": self.capabilities,
            "optionsSchema": self.schema.as_json(),
        })
    }
}
