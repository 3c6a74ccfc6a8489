//! kapp-controller's `valuesFrom`.

use std::fmt;

use bytes::Bytes;
use pkgfn_proto::Reference;
use schemars::JsonSchema;
use serde::Deserialize;

use super::DownwardApi;
use crate::tree::{Entry, is_within};
use crate::{ConfigMapRef, Error, Result, SecretRef, TemplateRequest, Tree};

/// A file of values. It may hold passwords: never quote it.
#[derive(Clone, PartialEq, Eq)]
pub struct ValuesFile {
    /// A path or a `secret/NAME/KEY`, for messages. It ends as the file or the key does.
    pub name: String,
    /// The content, as the user saved it.
    pub data: Bytes,
}

impl fmt::Debug for ValuesFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ValuesFile").field("name", &self.name).finish_non_exhaustive()
    }
}

/// One source of values. Set one field.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValuesSource {
    /// A Secret; each key is a file, in the order of their names.
    pub secret_ref: Option<SecretRef>,
    /// A ConfigMap; each key is a file, in the order of their names.
    pub config_map_ref: Option<ConfigMapRef>,
    /// A file in the fetched tree, a folder of YAML files, or `-` for the previous step's output.
    pub path: Option<String>,
    /// Facts about the App and its cluster.
    #[serde(rename = "downwardAPI")]
    pub downward_api: Option<DownwardApi>,
}

impl ValuesSource {
    pub(crate) fn read<O>(&self, request: &TemplateRequest<O>) -> Result<Vec<ValuesFile>> {
        let context = &request.context;
        if let Some(secret) = &self.secret_ref {
            Ok(ValuesFile::from_reference(context.secret(secret)?))
        } else if let Some(config_map) = &self.config_map_ref {
            Ok(ValuesFile::from_reference(context.config_map(config_map)?))
        } else if self.path.as_deref() == Some("-") {
            Ok(vec![ValuesFile { name: "stdin.yml".into(), data: request.stdin()?.clone() }])
        } else if let Some(path) = self.path.as_deref().filter(|path| !path.is_empty()) {
            ValuesFile::from_tree(&request.tree, path)
        } else if let Some(downward) = &self.downward_api {
            downward.files(context)
        } else {
            Err(Error::new("expected one of `secretRef`, `configMapRef`, `path` and `downwardAPI`"))
        }
    }
}

impl ValuesFile {
    /// A file for each key of a Secret or a ConfigMap, in the order of the keys.
    pub fn from_reference(reference: &Reference) -> Vec<Self> {
        let folder = format!("{}/{}", reference.kind().to_string().to_lowercase(), reference.name);
        reference.data.iter().map(|(key, data)| Self { name: format!("{folder}/{key}"), data: data.clone() }).collect()
    }

    /// The file at a path, or the YAML files under it, in the order of a walk that sorts each folder by name.
    pub fn from_tree(tree: &Tree, path: &str) -> Result<Vec<Self>> {
        let (folder, entry) = tree.find(path)?;
        if let Entry::File { content, .. } = entry {
            return Ok(vec![Self { name: path.into(), data: content.bytes()? }]);
        }
        let mut files = tree.files(&folder, |_, target| is_within(target, &folder) && tree.get(target).is_some())?;
        files.retain(|(name, _)| name.ends_with(".yml") || name.ends_with(".yaml"));
        files.sort_by(|one, other| one.0.split('/').cmp(other.0.split('/')));
        files.into_iter().map(|(name, content)| Ok(Self { name, data: content.bytes()? })).collect()
    }
}
