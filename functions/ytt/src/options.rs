//! The step's options.

use pkgfn_inputs::{Inline, ValuesSource};
use schemars::JsonSchema;
use serde::Deserialize;

/// Renders ytt templates.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    /// Files and folders to render, in order, where `-` is the previous step's output. The default is that output, or
    /// in a first step all fetched files.
    #[serde(default)]
    pub paths: Vec<String>,
    /// More files, rendered after `paths`.
    pub inline: Option<Inline>,
    /// Sources of data values, as plain YAML. Later ones override earlier ones.
    #[serde(default)]
    pub values_from: Vec<ValuesSource>,
    /// Marks that change how files are treated, as `path:key=value`, such as `docs/**/*:exclude=true`.
    #[serde(default)]
    pub file_marks: Vec<String>,
    /// Allows comments that start with neither `#@` nor `#!` in templates.
    #[serde(default)]
    pub ignore_unknown_comments: bool,
    /// Refuses unquoted scalars that YAML readers disagree about, such as `yes` and `0644`.
    #[serde(default)]
    pub strict: bool,
    /// Lets a later key of a map replace an earlier one without `#@yaml/map-key-override`.
    #[serde(default)]
    pub implicit_map_key_overrides: bool,
    /// Skips the validations of data values. Their types are still checked.
    #[serde(default)]
    pub dangerous_data_values_disable_validation: bool,
    /// Outputs this in place of the documents.
    pub inspect: Option<Inspect>,
}

/// What to output in place of the documents.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Inspect {
    /// The final data values.
    Values,
    /// The schema of the data values, as an OpenAPI v3 document.
    Schema,
}
