//! The fields of each manifest. Those that only kapp-controller uses are accepted and not read.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::dependency::Dependency;

/// Kubernetes reads an empty string as absent.
pub(crate) fn given(text: &Option<String>) -> Option<String> {
    text.clone().filter(|text| !text.is_empty())
}

/// A Kubernetes object.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Manifest<S> {
    /// The group and version.
    pub api_version: String,
    /// The kind.
    pub kind: String,
    /// The name, namespace, labels and annotations.
    pub metadata: Metadata,
    /// What is wanted.
    pub spec: S,
    /// What a controller last saw.
    pub status: Option<Value>,
}

/// An object's metadata.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[allow(missing_docs, reason = "these are Kubernetes' own fields")]
pub struct Metadata {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: Option<String>,
    pub labels: Option<BTreeMap<String, String>>,
    pub annotations: Option<BTreeMap<String, String>>,
    pub creation_timestamp: Option<Value>,
    pub deletion_grace_period_seconds: Option<Value>,
    pub deletion_timestamp: Option<Value>,
    pub finalizers: Option<Value>,
    pub generate_name: Option<Value>,
    pub generation: Option<Value>,
    pub managed_fields: Option<Value>,
    pub owner_references: Option<Value>,
    pub resource_version: Option<Value>,
    pub self_link: Option<Value>,
}

/// What an App fetches, how it templates, and how it deploys.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AppSpec {
    /// The steps that get the files.
    pub fetch: Option<Vec<Map<String, Value>>>,
    /// The steps that make the documents.
    pub template: Option<Vec<Map<String, Value>>>,
    /// The steps that put them in the cluster.
    pub deploy: Option<Vec<Map<String, Value>>>,
    /// The service account that deploys.
    pub service_account_name: Option<String>,
    /// Another cluster to deploy to.
    pub cluster: Option<ClusterSpec>,
    /// The namespace of resources that name none.
    pub default_namespace: Option<String>,
    /// A delete leaves the resources in place.
    pub noop_delete: Option<bool>,
    /// kapp-controller does not reconcile the App.
    pub paused: Option<bool>,
    /// kapp-controller stops the running reconcile.
    pub canceled: Option<bool>,
    /// The time between kapp-controller's reconciles.
    pub sync_period: Option<String>,
}

/// Another cluster to deploy to.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClusterSpec {
    /// The namespace to use there.
    pub namespace: Option<String>,
    /// The Secret with its kubeconfig. The key is `value` by default.
    pub kubeconfig_secret_ref: Option<SecretKey>,
}

/// A Secret in the App's namespace.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretKey {
    /// The Secret's name.
    pub name: String,
    /// A key in it.
    pub key: Option<String>,
}

/// One version of a package.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PackageSpec {
    /// The package's name, the same for all its versions.
    pub ref_name: String,
    /// This version.
    pub version: String,
    /// The App that installs it.
    pub template: PackageTemplate,
    /// The schema of its values.
    pub values_schema: Option<Value>,
    /// Its licences.
    pub licenses: Option<Value>,
    /// When it was released.
    pub released_at: Option<Value>,
    /// What is new in it.
    pub release_notes: Option<Value>,
    /// What it needs of a cluster.
    pub capacity_requirements_description: Option<Value>,
    /// The same, as kapp-controller's own test packages spell it.
    pub capactiy_requirements_description: Option<Value>,
    /// The software in it.
    pub included_software: Option<Value>,
    /// The versions of kapp-controller that it works with.
    pub kapp_controller_version_selection: Option<Constraints>,
    /// The versions of Kubernetes that it works with.
    pub kubernetes_version_selection: Option<Constraints>,
}

/// The versions of something that a package works with.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Constraints {
    /// A range such as `>=1.30.0`.
    pub constraints: Option<String>,
}

/// The App that installs a package.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PackageTemplate {
    /// The App's spec.
    pub spec: AppSpec,
}

/// An installation of a package.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InstallSpec {
    /// The package and its version.
    pub package_ref: PackageRef,
    /// The consumer's values.
    pub values: Option<Vec<InstallValues>>,
    /// The service account that deploys.
    pub service_account_name: Option<String>,
    /// Another cluster to deploy to.
    pub cluster: Option<ClusterSpec>,
    /// The namespace of resources that name none.
    pub default_namespace: Option<String>,
    /// A delete leaves the resources in place.
    pub noop_delete: Option<bool>,
    /// kapp-controller does not reconcile the App.
    pub paused: Option<bool>,
    /// kapp-controller stops the running reconcile.
    pub canceled: Option<bool>,
    /// The time between kapp-controller's reconciles.
    pub sync_period: Option<String>,
}

/// Selects a Package.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PackageRef {
    /// The package's name.
    pub ref_name: String,
    /// The versions that will do; the highest is taken.
    pub version_selection: Option<pkgfn_oci::SemverSelection>,
}

/// One source of a consumer's values.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct InstallValues {
    /// A Secret. Every key is a values file, so `key` may name only a Secret's one key.
    pub secret_ref: SecretKey,
}

/// A function that steps can name.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PackageFunctionSpec {
    /// The image of its server.
    pub function: Option<String>,
    /// In place of an image: the address of a server that already runs.
    pub endpoint: Option<String>,
    /// The schema of its options.
    pub options_schema: Option<OptionsSchema>,
    /// How its server runs in a cluster.
    pub runtime: Option<Value>,
    /// The port on which its server has Prometheus metrics.
    pub metrics_port: Option<u16>,
}

/// The schema of a function's options.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OptionsSchema {
    /// An OpenAPI v3 schema.
    #[serde(rename = "openAPIv3")]
    pub open_api_v3: Option<Value>,
}

/// A step that calls a function.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FunctionStep {
    /// The name of a PackageFunction or a built-in.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// In place of `ref`: an image, which pins the step to one build.
    pub image: Option<String>,
    /// A name for the step, used in messages and to address it.
    pub name: Option<String>,
    /// How long the step may take, such as `30s` or `5m`.
    pub timeout: Option<String>,
    /// For a deploy step: the Apps and PackageInstalls that must be ready before the stage changes anything.
    #[serde(rename = "dependsOn")]
    pub depends_on: Option<Vec<Dependency>>,
    /// The function's options.
    pub options: Option<Map<String, Value>>,
}
