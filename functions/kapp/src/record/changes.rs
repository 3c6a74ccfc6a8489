//! The history of an app: a ConfigMap for each deploy that changed something.

use kube::api::{ListParams, PostParams};
use serde_json::json;

use super::spec::ChangeSpec;
use super::{Record, app_name, config_maps, read};
use crate::call::Call;
use crate::error::{Error, Result};
use crate::keys;
use crate::object::{Live, Object};
use crate::value::text;

/// The longest value of a label.
const LABEL_BYTES: usize = 63;

impl Record {
    /// Adds `change` to the history, if one is kept.
    pub(super) async fn open_entry(&self, call: &Call, change: &ChangeSpec) -> Result<Option<Object>> {
        if call.settings.changes_to_keep.is_none_or(|keep| keep == 0) {
            return Ok(None);
        }
        // An entry for each pass would crowd out the earlier deploys.
        let earlier = self.passes(call).entry;
        if !earlier.is_empty()
            && let Some(entry) = read(call, &earlier).await?
        {
            return Ok(Some(entry));
        }
        let name = app_name(call);
        let mut labels = json!({keys::IS_CHANGE: "", keys::CHANGE_APP_LABEL: self.spec.label_value});
        if name.len() <= LABEL_BYTES {
            labels[keys::CHANGE_APP_NAME] = name.into();
        }
        let config_map = Object::new(json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"generateName": format!("{name}-change-"), "namespace": call.target.record_namespace, "labels": labels},
            "data": {"spec": json!(change).to_string()},
        }));
        let created = call.api.create(&config_maps(), &config_map).await;
        Ok(Some(created.map_err(|cause| Error::from(cause).at("adding to the app's history"))?.object))
    }

    /// History is for people, and no reason to fail a deploy.
    pub(super) async fn close_entry(&self, call: &Call, entry: Option<Object>, change: &ChangeSpec) {
        if let Some(mut entry) = entry {
            entry.body_mut()["data"]["spec"] = json!(change).to_string().into();
            match call.api.update(&config_maps(), &entry, &PostParams::default()).await {
                Err(error) if !error.is_not_found() => {
                    call.output.warn(Error::from(error).at("updating the app's history"));
                }
                _ => {}
            }
        }
        if let Some(keep) = call.settings.changes_to_keep.filter(|_| !self.is_overtaken())
            && let Err(error) = self.trim_changes(call, keep).await
        {
            call.output.warn(error);
        }
    }

    /// Deletes all but the newest `keep` changes.
    pub(super) async fn trim_changes(&self, call: &Call, keep: usize) -> Result<()> {
        let owner = match self.config_map.has(keys::CHANGES_USE_LABEL) {
            true => format!("{}={}", keys::CHANGE_APP_LABEL, self.spec.label_value),
            false => format!("{}={}", keys::CHANGE_APP_NAME, self.config_map.id.name.trim_end_matches(super::SUFFIX)),
        };
        let selector = ListParams::default().labels(&format!("{},{owner}", keys::IS_CHANGE));
        let failed = |cause| Error::from(cause).at("trimming the app's history");
        let mut changes =
            call.api.list(&config_maps(), &call.target.record_namespace, &selector).await.map_err(failed)?.objects;
        // Creation times are whole seconds.
        let started = |change: &Live| {
            let spec = serde_json::from_str::<ChangeSpec>(text(&change.body()["data"]["spec"])).ok()?;
            spec.started_at.parse::<jiff::Timestamp>().ok()
        };
        changes.sort_by_cached_key(|change| (change.created(), started(change)));
        for change in &changes[..changes.len().saturating_sub(keep)] {
            call.api.delete(&config_maps(), change).await.map_err(failed)?;
        }
        Ok(())
    }
}
