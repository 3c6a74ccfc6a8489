//! kapp-controller's `inline`: files written in the manifest, or taken from Secrets and ConfigMaps.

use std::collections::BTreeMap;

use pkgfn_sdk::{ConfigMapRef, Context, Error, Result, SecretRef, Tree};
use schemars::JsonSchema;
use serde::Deserialize;

/// Files given with the step.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Inline {
    /// The content of each file, by its path.
    #[serde(default)]
    pub paths: BTreeMap<String, String>,
    /// Secrets and ConfigMaps whose keys become files. A later file replaces an earlier one.
    #[serde(default)]
    pub paths_from: Vec<InlineSource>,
}

/// One source of inline files. Set one field.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InlineSource {
    /// A Secret in the App's namespace.
    pub secret_ref: Option<InlineSecret>,
    /// A ConfigMap in the App's namespace.
    pub config_map_ref: Option<InlineConfigMap>,
}

/// A Secret whose keys become files.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InlineSecret {
    /// The Secret's name.
    #[schemars(extend("x-pkgfn-input" = "secret"))]
    pub name: String,
    /// The folder for its files.
    pub directory_path: Option<String>,
}

/// A ConfigMap whose keys become files.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InlineConfigMap {
    /// The ConfigMap's name.
    #[schemars(extend("x-pkgfn-input" = "configMap"))]
    pub name: String,
    /// The folder for its files.
    pub directory_path: Option<String>,
}

impl Inline {
    /// The files, as a tree of their own.
    pub fn tree(&self, context: &Context) -> Result<Tree> {
        let mut tree = Tree::default();
        for (path, text) in &self.paths {
            tree.add_file(path, text.clone())?;
        }
        for source in &self.paths_from {
            let (reference, folder) = match (&source.secret_ref, &source.config_map_ref) {
                (Some(secret), _) => {
                    (context.secret(&SecretRef { name: secret.name.clone() })?, &secret.directory_path)
                }
                (_, Some(map)) => (context.config_map(&ConfigMapRef { name: map.name.clone() })?, &map.directory_path),
                _ => return Err(Error::new("each of `pathsFrom` needs a `secretRef` or a `configMapRef`")),
            };
            for (key, data) in &reference.data {
                tree.add_file(&format!("{}/{key}", folder.as_deref().unwrap_or(".")), data.clone())?;
            }
        }
        Ok(tree)
    }
}
