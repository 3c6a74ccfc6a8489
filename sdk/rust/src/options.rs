//! A step's options, and those that name a Secret or a ConfigMap.

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{Error, Result};

/// A step's options: any type that derives `Deserialize` and `JsonSchema`. Unknown fields are refused.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// #[derive(Deserialize, JsonSchema)]
/// struct Options {
///     /// How many Pods to run.
///     #[serde(default)]
///     replicas: u32,
/// }
///
/// # struct Example;
/// # impl Template for Example {
/// # type Options = Options;
/// async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
///     Ok(Documents(vec![Document(json!({"replicas": request.options.replicas}))]))
/// }
/// # }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// assert_eq!(Trial::new(Function::template(Example), json!({})).documents().await?[0]["replicas"], 0);
/// let error = Trial::new(Function::template(Example), json!({"replica": 2})).render().await.unwrap_err();
/// assert!(error.to_string().contains("did you mean `replicas`?"));
/// # Ok(()) }
/// ```
pub trait Options: DeserializeOwned + JsonSchema + Send + Sync + 'static {}

impl<T: DeserializeOwned + JsonSchema + Send + Sync + 'static> Options for T {}

/// Names a Secret in the App's namespace.
///
/// The host sends the function each Secret that its options name, and no other.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// #[derive(Deserialize, JsonSchema)]
/// struct Options {
///     /// The database's login.
///     login: SecretRef,
/// }
///
/// # struct Example;
/// # impl Template for Example {
/// # type Options = Options;
/// async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
///     let login = request.context.secret(&request.options.login)?;
///     Ok(Documents(vec![Document(json!({"hasPassword": login.data.contains_key("password")}))]))
/// }
/// # }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let trial = Trial::new(Function::template(Example), json!({"login": {"name": "db"}}));
/// let documents = trial.secret("db", &[("password", "swordfish")]).documents().await?;
/// assert_eq!(documents[0]["hasPassword"], true);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Eq)]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(extend("x-pkgfn-input" = "secret"))]
    pub name: String,
}

/// Names a ConfigMap in the App's namespace.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// #[derive(Deserialize, JsonSchema)]
/// struct Options {
///     /// Each key has manifests to add.
///     extra: ConfigMapRef,
/// }
///
/// # struct Example;
/// # impl Template for Example {
/// # type Options = Options;
/// async fn template(&self, request: TemplateRequest<Options>) -> Result<Documents> {
///     let mut documents = request.documents()?;
///     for (key, yaml) in &request.context.config_map(&request.options.extra)?.data {
///         documents.extend(Documents::parse(key, yaml)?);
///     }
///     Ok(documents)
/// }
/// # }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let trial = Trial::new(Function::template(Example), json!({"extra": {"name": "more"}}));
/// let documents = trial.config_map("more", &[("app.yml", "kind: Service")]).documents().await?;
/// assert_eq!(documents[0].kind(), "Service");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Eq)]
pub struct ConfigMapRef {
    /// The ConfigMap's name.
    #[schemars(extend("x-pkgfn-input" = "configMap"))]
    pub name: String,
}

/// Reads validated options into their type, which can still refuse what a schema cannot express.
pub(crate) fn typed<O: Options>(options: serde_json::Value) -> Result<O> {
    serde_path_to_error::deserialize(options)
        .map_err(|error| Error::new(format!("option `{}`: {}", error.path(), error.inner())))
}
