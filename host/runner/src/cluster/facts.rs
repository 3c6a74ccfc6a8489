//! The facts behind the downward API.

use kube::api::ListParams;
use pkgfn_sdk::proto::ClusterFacts;
use pkgfn_sdk::{Result, ResultExt};
use pkgfn_yaml::json::items;
use serde_json::Value;

use super::{Cluster, objects};

impl Cluster {
    /// The version of Kubernetes and the APIs that it serves.
    pub async fn facts(&self) -> Result<ClusterFacts> {
        let answers = tokio::try_join!(self.get_path("/version"), self.get_path("/api"), self.get_path("/apis"));
        let (version, core, named) = answers.context("asking for the cluster's version and APIs")?;
        let (version, core, named) = (version.unwrap_or_default(), core.unwrap_or_default(), named.unwrap_or_default());
        let named = items(&named["groups"]).flat_map(|group| items(&group["versions"])).map(|one| &one["groupVersion"]);
        Ok(ClusterFacts {
            kubernetes_version: release(version["gitVersion"].as_str().unwrap_or_default()),
            group_versions: items(&core["versions"]).chain(named).filter_map(Value::as_str).map(Into::into).collect(),
            kapp_controller_version: String::new(),
        })
    }

    /// The version that kapp-controller's Deployment declares. `None` where there is none that may be read.
    /// Without its namespace, all are searched.
    pub async fn kapp_controller_version(&self, namespace: Option<&str>) -> Option<String> {
        let named = ListParams::default().fields("metadata.name=kapp-controller");
        let list = self.send(objects("apps/v1", "deployments", namespace).ok()?.list(&named)).await.ok()??;
        let mut annotations = items(&list["items"]).map(|deployment| &deployment["metadata"]["annotations"]);
        annotations.find_map(|all| all["kapp-controller.carvel.dev/version"].as_str()).map(release)
    }
}

/// Writes `v1.34.3-eks+7` as `1.34.3`, since a pre-release would fail packages' version constraints.
fn release(version: &str) -> String {
    version.trim_start_matches('v').split(['-', '+']).next().unwrap_or_default().into()
}
