//! Has kapp-controller reconcile an App again as soon as its deploy can go on.
//!
//! An unfinished deploy hands its worker back by failing, and kapp-controller's retries back off to ten minutes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use pkgfn_planner::kapp_controller::carrier;
use pkgfn_runner::Waiting;
use pkgfn_sdk::{App, Result};
use serde_json::Value;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use crate::resolve::management_cluster::ManagementCluster;

/// How the error of a command starts that has only handed its worker back.
pub const IN_PROGRESS: &str = "in progress:";

/// After this an App is woken with no news, so that the host does not follow one that is gone.
const FOLLOW_TIME: Duration = Duration::from_hours(1);
/// Up to eight and a half minutes. From there on kapp-controller's own retries are as good.
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_secs(2)).without_max_delay().with_max_times(9);
const LIST_PAUSE: Duration = Duration::from_secs(10);

/// A task for each App with an unfinished deploy, by its UID.
#[derive(Default)]
pub struct Requeuer(Mutex<HashMap<String, AbortHandle>>);

impl Requeuer {
    /// Wakes an App once there is news for it, until this is called again for that App or it is forgotten.
    pub fn follow(&self, cluster: Arc<ManagementCluster>, app: App, waiting: Option<Waiting>) {
        let uid = app.uid.clone();
        let task = tokio::spawn(async move {
            if let Some(waiting) = waiting {
                timeout(FOLLOW_TIME, waiting.news()).await.ok();
            }
            wake(&cluster, &app).await;
        });
        let mut tasks = self.0.lock();
        tasks.retain(|_, task| !task.is_finished());
        if let Some(earlier) = tasks.insert(uid, task.abort_handle()) {
            earlier.abort();
        }
    }

    /// For an App whose deploy stage has nothing left to do.
    pub fn forget(&self, app: &App) {
        if let Some(task) = self.0.lock().remove(&app.uid) {
            task.abort();
        }
    }

    /// Wakes the Apps that an earlier host may have followed. Their next deploy shows what they wait for.
    pub async fn resume(&self, cluster: &Arc<ManagementCluster>) {
        while let Err(error) = self.try_resume(cluster).await {
            tracing::warn!("looking for Apps with an unfinished deploy: {error}");
            sleep(LIST_PAUSE).await;
        }
    }

    async fn try_resume(&self, cluster: &Arc<ManagementCluster>) -> Result<()> {
        for app in cluster.apps_where(may_be_unfinished).await? {
            self.follow(cluster.clone(), app, None);
        }
        Ok(())
    }
}

/// Once is not enough: a reconcile that is just ending overwrites the request, and the next one can fail early.
async fn wake(cluster: &ManagementCluster, app: &App) {
    let name = format!("{}/{}", app.namespace, app.name);
    tracing::info!(app = name, "asking for a reconcile");
    for pause in PAUSES.build() {
        match cluster.request_reconcile(app).await {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => tracing::warn!(app = name, "asking for a reconcile: {error}"),
        }
        sleep(pause).await;
    }
}

/// The message alone would not do, since a retry while there was no host has replaced it.
fn may_be_unfinished(app: &Value) -> bool {
    let (spec, status) = (&app["spec"], &app["status"]);
    let options = spec["deploy"][0]["kapp"]["delete"]["rawOptions"].as_array();
    let has_steps = options.is_some_and(|options| options.iter().any(|option| option == carrier::DEPLOY_GUARD));
    let is_in_progress = status["usefulErrorMessage"].as_str().is_some_and(|text| text.starts_with(IN_PROGRESS));
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    (has_steps || is_in_progress) && conditions.any(|it| it["type"] == "ReconcileFailed" || it["type"] == "Reconciling")
}
