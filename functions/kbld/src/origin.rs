//! A pinned image, and the record of how it came to be.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::format;

const ANNOTATION: &str = "kbld.k14s.io/images";

/// What an image in a resource is replaced with.
#[derive(PartialEq, Serialize)]
pub struct Pinned {
    pub url: String,
    /// Empty when the image already had its digest.
    pub origins: Vec<Origin>,
}

/// One step in an image's history. Those of building are only carried over from lock files.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<Git>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<Local>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved: Option<Resolved>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tagged: Option<Tagged>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preresolved: Option<Preresolved>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform_selected: Option<PlatformSelected>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Git {
    #[serde(rename = "remoteURL")]
    remote_url: String,
    sha: String,
    dirty: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Local {
    path: String,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Resolved {
    pub url: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tag: String,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Tagged {
    tags: Option<Vec<String>>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Preresolved {
    pub url: String,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct PlatformSelected {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub index: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub os: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub architecture: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub variant: String,
}

/// Records a resource's images in its annotation, unless it has none or no place for annotations.
pub fn annotate(resource: &mut Value, mut images: Vec<&Pinned>) {
    let Some(resource) = resource.as_object_mut().filter(|_| !images.is_empty()) else { return };
    let Some(metadata) = resource.entry("metadata").or_insert(json!({})).as_object_mut() else { return };
    let annotations = metadata.entry("annotations").or_insert(Value::Null);
    if !annotations.is_null() && !annotations.is_object() {
        return;
    }
    images.retain(|image| !image.origins.is_empty());
    images.sort_by_cached_key(|image| (&image.url, json!(image.origins).to_string()));
    images.dedup();
    // kbld writes `null` for a resource whose images all had digests already.
    let record = if images.is_empty() { Value::Null } else { json!(images) };
    annotations[ANNOTATION] = format::yaml(record).into();
}
