//! kapp-controller's `valuesFrom`.

use pkgfn_sdk::proto::Reference;
use pkgfn_sdk::tree::Entry;
use pkgfn_sdk::{Bytes, ConfigMapRef, Error, Result, ResultExt, SecretRef, TemplateRequest, Tree, ValuesFile};
use pkgfn_wire::TreeExt;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{DownwardApi, files_under, is_within};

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
    fn read<O>(&self, request: &TemplateRequest<O>) -> Result<Vec<ValuesFile>> {
        let context = &request.context;
        if let Some(secret) = &self.secret_ref {
            Ok(values_in_reference(context.secret(secret)?))
        } else if let Some(config_map) = &self.config_map_ref {
            Ok(values_in_reference(context.config_map(config_map)?))
        } else if self.path.as_deref() == Some("-") {
            Ok(vec![ValuesFile { name: "stdin.yml".into(), data: stdin(request)?.clone() }])
        } else if let Some(path) = self.path.as_deref().filter(|path| !path.is_empty()) {
            values_in_tree(&request.tree, path)
        } else if let Some(downward) = &self.downward_api {
            downward.files(context)
        } else {
            Err(Error::new("expected one of `secretRef`, `configMapRef`, `path` and `downwardAPI`"))
        }
    }
}

/// The files that a `valuesFrom` option names, then the consumer's values. Later files override earlier ones.
pub fn all_values<O>(request: &TemplateRequest<O>, sources: &[ValuesSource]) -> Result<Vec<ValuesFile>> {
    let mut files = Vec::new();
    for (index, source) in sources.iter().enumerate() {
        files.extend(source.read(request).context(format_args!("valuesFrom[{index}]"))?);
    }
    files.extend(request.values.iter().cloned());
    Ok(files)
}

/// The previous step's stream, for an option that names it as the path `-`.
pub fn stdin<O>(request: &TemplateRequest<O>) -> Result<&Bytes> {
    request.yaml.as_ref().ok_or_else(|| {
        Error::new("the path `-` is the previous step's output, but no step before this one made documents")
            .help("remove `-`, or put a step that makes documents first")
    })
}

/// A file for each key of a Secret or a ConfigMap, in the order of the keys.
pub fn values_in_reference(reference: &Reference) -> Vec<ValuesFile> {
    let folder = format!("{}/{}", reference.kind().to_string().to_lowercase(), reference.name);
    reference
        .data
        .iter()
        .map(|(key, data)| ValuesFile { name: format!("{folder}/{key}"), data: data.clone() })
        .collect()
}

/// The file at a path, or the YAML files under it, in the order of a walk that sorts each folder by name.
pub fn values_in_tree(tree: &Tree, path: &str) -> Result<Vec<ValuesFile>> {
    let (folder, entry) = tree.find(path)?;
    if let Entry::File { content, .. } = entry {
        return Ok(vec![ValuesFile { name: path.into(), data: content.bytes()? }]);
    }
    let mut files = files_under(tree, &folder, |_, target| is_within(target, &folder) && tree.get(target).is_some())?;
    files.retain(|(name, _)| name.ends_with(".yml") || name.ends_with(".yaml"));
    files.sort_by(|one, other| one.0.split('/').cmp(other.0.split('/')));
    files.into_iter().map(|(name, content)| Ok(ValuesFile { name, data: content.bytes()? })).collect()
}
