//! kapp-controller's downward API: facts about the App and its cluster, as values.

use pkgfn_sdk::proto::ClusterFacts;
use pkgfn_sdk::{App, Context, Error, Result, ResultExt, ValuesFile};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

/// Facts about the App and its cluster, as values.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct DownwardApi {
    /// The values to set, in order.
    #[serde(default)]
    pub items: Vec<DownwardItem>,
}

/// One value. Set `name` and one other field.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DownwardItem {
    /// The value's key. Dots nest, and `\.` is a plain dot.
    pub name: String,
    /// A field of the App: `metadata.name`, `.namespace`, `.uid`, `.labels`, `.annotations` or `.labels['KEY']`.
    pub field_path: Option<String>,
    /// The version of Kubernetes.
    pub kubernetes_version: Option<Version>,
    /// The version of kapp-controller.
    pub kapp_controller_version: Option<Version>,
    /// The groups and versions that the cluster serves.
    #[serde(rename = "kubernetesAPIs")]
    pub kubernetes_apis: Option<KubernetesApis>,
}

/// A version; `{}` takes the cluster's.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[schemars(extend("x-pkgfn-input" = "clusterFacts"))]
pub struct Version {
    /// A version to use in place of the cluster's.
    pub version: Option<String>,
}

/// API groups and versions; `{}` takes the cluster's.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-pkgfn-input" = "clusterFacts"))]
pub struct KubernetesApis {
    /// Groups and versions to use in place of the cluster's, such as `apps/v1`.
    pub group_versions: Option<Vec<String>>,
}

impl Version {
    /// The given version, or else that of Kubernetes.
    pub fn kubernetes(&self, context: &Context) -> Result<String> {
        self.or(context, |facts| &facts.kubernetes_version).ok_or_else(|| {
            Error::new("the version of Kubernetes is not known")
                .help("with no cluster, give --kubernetes-version, a test case's `kubernetesVersion`, or the step's `version`")
        })
    }

    /// The given version, or else that of kapp-controller.
    pub fn kapp_controller(&self, context: &Context) -> Result<String> {
        self.or(context, |facts| &facts.kapp_controller_version).ok_or_else(|| {
            Error::new("the version of kapp-controller is not known").help(
                "with no cluster that has it, give --kapp-controller-version, a test case's `kappControllerVersion`, \
                 or the step's `version`",
            )
        })
    }

    fn or(&self, context: &Context, fact: fn(&ClusterFacts) -> &String) -> Option<String> {
        let mut known = self.version.iter().chain(context.cluster_facts().map(fact));
        known.find(|version| !version.is_empty()).cloned()
    }
}

impl KubernetesApis {
    /// The given groups and versions, or else the cluster's.
    pub fn resolve(&self, context: &Context) -> Result<Vec<String>> {
        let served = context.cluster_facts().map(|facts| &facts.group_versions).filter(|served| !served.is_empty());
        let known = self.group_versions.as_ref().or(served);
        known.cloned().ok_or_else(|| {
            Error::new("the cluster's APIs are not known")
                .help("with no cluster, give --kubernetes-apis, a test case's `kubernetesAPIs`, or the step's `groupVersions`")
        })
    }
}

impl DownwardApi {
    pub(crate) fn files(&self, context: &Context) -> Result<Vec<ValuesFile>> {
        let file = |(index, item): (usize, &DownwardItem)| {
            let value = item.nested(context).with_context(|| format!("downward API item `{}`", item.name))?;
            Ok(ValuesFile { name: format!("downwardapi_{index}.yaml"), data: pkgfn_yaml::json::emit(&value).into() })
        };
        self.items.iter().enumerate().map(file).collect()
    }
}

impl DownwardItem {
    fn nested(&self, context: &Context) -> Result<Value> {
        let value = if let Some(path) = self.field_path.as_deref().filter(|path| !path.is_empty()) {
            field(context.app(), path)?
        } else if let Some(version) = &self.kubernetes_version {
            version.kubernetes(context)?.into()
        } else if let Some(version) = &self.kapp_controller_version {
            version.kapp_controller(context)?.into()
        } else if let Some(apis) = &self.kubernetes_apis {
            apis.resolve(context)?.into()
        } else {
            return Err(Error::new(
                "expected one of `fieldPath`, `kubernetesVersion`, `kappControllerVersion` and `kubernetesAPIs`",
            ));
        };
        let keys = split_keys(&self.name);
        if keys.iter().any(String::is_empty) || keys.len() > 100 {
            return Err(Error::new("the name must be keys with a single dot between them"));
        }
        Ok(keys.into_iter().rev().fold(value, |inner, key| json!({ key: inner })))
    }
}

/// Splits at each dot that no backslash escapes.
fn split_keys(name: &str) -> Vec<String> {
    let (mut keys, mut key, mut letters) = (Vec::new(), String::new(), name.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '.' => keys.push(std::mem::take(&mut key)),
            '\\' => key.push(letters.next().unwrap_or('\\')),
            other => key.push(other),
        }
    }
    keys.push(key);
    keys
}

/// Follows the little of JSONPath that can select one field of an App's metadata.
fn field(app: &App, path: &str) -> Result<Value> {
    // The command line adds this one for the deploy step. It is not the package's to see.
    let mut annotations = app.annotations.clone();
    annotations.remove("pkgfn.carvel.dev/bare-package");
    let root = json!({"metadata": {
        "name": app.name, "namespace": app.namespace, "uid": app.uid,
        "labels": app.labels, "annotations": annotations,
    }});
    let bare = path.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(path);
    let bare = bare.strip_prefix('.').unwrap_or(bare);
    let keys = match bare.strip_suffix("']").and_then(|rest| rest.split_once("['")) {
        Some((parent, key)) => [split_keys(parent), vec![key.replace("\\.", ".")]].concat(),
        None => split_keys(bare),
    };
    keys.iter().try_fold(&root, |value, key| value.get(key)).cloned().ok_or_else(|| {
        Error::new(format!("the App has no `{path}`")).help(
            "a field path names `metadata.name`, `.namespace`, `.uid`, `.labels`, `.annotations` or one key of those",
        )
    })
}
