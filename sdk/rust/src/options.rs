//! A step's options, and those that name a Secret or a ConfigMap.

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{Error, Result};

/// A step's options: any type that derives `Deserialize` and `JsonSchema`. Unknown fields are refused.
pub trait Options: DeserializeOwned + JsonSchema + Send + Sync + 'static {}

impl<T: DeserializeOwned + JsonSchema + Send + Sync + 'static> Options for T {}

/// Names a Secret in the App's namespace.
#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Eq)]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(extend("x-pkgfn-input" = "secret"))]
    pub name: String,
}

/// Names a ConfigMap in the App's namespace.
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
