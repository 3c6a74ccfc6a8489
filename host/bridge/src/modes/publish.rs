//! Shows the modes in a ConfigMap, for those who can reach only the API server, and for the host of the next Pod.

use std::time::Duration;

use kube::api::{ListParams, Patch, PatchParams};
use pkgfn_planner::mode::{DEFAULT_KEY, Mode, STANDINGS, STANDINGS_KEY, Standing};
use pkgfn_runner::cluster::objects;
use pkgfn_sdk::{Error, Result};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::resolve::management_cluster::ManagementCluster;

/// Lets the changes of a busy cluster share a write.
const DEBOUNCE: Duration = Duration::from_secs(1);
const RETRY_TIME: Duration = Duration::from_secs(10);
const READ_PAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Default, PartialEq)]
pub struct Published {
    pub default: Option<String>,
    pub standings: Vec<Standing>,
}

pub async fn follow(cluster: &ManagementCluster, namespace: &str, mut changes: watch::Receiver<Published>) {
    while changes.changed().await.is_ok() {
        sleep(DEBOUNCE).await;
        let published = changes.borrow_and_update().clone();
        if let Err(error) = write(cluster, namespace, published).await {
            tracing::warn!("writing the ConfigMap `{STANDINGS}`: {error}");
            sleep(RETRY_TIME).await;
            changes.mark_changed();
        }
    }
}

/// Those that were last published in `pkgfn`. It asks until the API server answers.
pub async fn in_pkgfn(cluster: &ManagementCluster, namespace: &str) -> Vec<Standing> {
    // The host's own role has no `get`.
    let named = ListParams::default().fields(&format!("metadata.name={STANDINGS}"));
    let read =
        || async { cluster.connect().await?.send(objects("v1", "configmaps", Some(namespace))?.list(&named)).await };
    let list = loop {
        match read().await {
            Ok(list) => break list.unwrap_or_default(),
            Err(error) => tracing::warn!("reading the ConfigMap `{STANDINGS}`: {error}"),
        }
        sleep(READ_PAUSE).await;
    };
    let text = list["items"][0]["data"][STANDINGS_KEY].as_str().unwrap_or_default();
    let mut standings: Vec<Standing> = serde_json::from_str(text).unwrap_or_default();
    standings.retain(|it| it.mode.or(it.last_mode) == Some(Mode::Pkgfn));
    standings
}

async fn write(
    cluster: &ManagementCluster,
    namespace: &str,
    Published { default, mut standings }: Published,
) -> Result<()> {
    standings.sort_by_cached_key(|it| (it.namespace.clone(), it.name.clone(), it.kind.clone()));
    let mut data = json!({STANDINGS_KEY: serde_json::to_string(&standings)?});
    // For the controller to put back, if the defaults are deleted.
    default.into_iter().for_each(|default| data[DEFAULT_KEY] = default.into());
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": STANDINGS}, "data": data});
    let options = PatchParams::apply("pkgfn").force();
    let request = objects("v1", "configmaps", Some(namespace))?.patch(STANDINGS, &options, &Patch::Apply(object));
    let written = cluster.connect().await?.send(request).await?;
    written.map(drop).ok_or_else(|| Error::new(format!("there is no namespace `{namespace}`")))
}
