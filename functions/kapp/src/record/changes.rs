//! The history of an app: a ConfigMap for each deploy that changed something.

use serde_json::json;

use super::spec::ChangeSpec;
use super::{Footprint, Record, app_name, config_maps};
use crate::call::Call;
use crate::cluster::query;
use crate::error::{Error, Result};
use crate::keys;
use crate::object::{Live, Object};
use crate::value::text;

/// The longest value of a label.
const LABEL_BYTES: usize = 63;

/// A deploy or delete that has begun.
pub struct Attempt {
    change: ChangeSpec,
    config_map: Option<Object>,
    reach: Footprint,
    /// Whether no other attempt was seen between reading the record and beginning.
    alone: bool,
}

impl Record {
    /// Notes, before any write, everywhere that the app's objects may be: whoever comes after a crash must find them.
    pub async fn begin(&mut self, call: &Call, description: String, reach: Footprint) -> Result<Attempt> {
        let change = ChangeSpec::starting(description, reach.namespaces.clone());
        let config_map = match call.settings.changes_to_keep {
            None | Some(0) => None,
            _ => Some(self.create_change(call, &change).await?),
        };
        let (seen, mut alone) = (self.spec.last_change.clone(), false);
        self.update(call, |spec| {
            alone = spec.last_change == seen && !seen.is_open();
            spec.widen(&reach);
            spec.last_change = ChangeSpec { namespaces: spec.last_change.namespaces.clone(), ..change.clone() };
            spec.last_change_name = config_map.as_ref().map(|created| created.id.name.clone()).unwrap_or_default();
        })
        .await?;
        Ok(Attempt { change, config_map, reach, alone })
    }

    /// Notes the outcome. The record shrinks to `remaining` only if no other attempt may have put objects elsewhere.
    pub async fn finish(
        &mut self,
        call: &Call,
        attempt: Attempt,
        successful: bool,
        remaining: Option<Footprint>,
    ) -> Result<()> {
        let Attempt { mut change, config_map, reach, alone } = attempt;
        change.close(successful);
        self.update(call, |spec| {
            let latest = spec.last_change.started_at == change.started_at;
            if latest {
                spec.last_change = ChangeSpec { namespaces: spec.last_change.namespaces.clone(), ..change.clone() };
            }
            match &remaining {
                Some(remaining) if successful && alone && latest => spec.set_footprint(remaining.clone()),
                _ => spec.widen(&reach),
            }
        })
        .await?;

        // History is for people, and no reason to fail a deploy.
        if let Some(mut config_map) = config_map {
            config_map.body["data"]["spec"] = json!(change).to_string().into();
            if let Err(error) = call.api.update(&config_maps(), &config_map, "").await {
                call.output.warn(Error::from(error).at("updating the app's history"));
            }
        }
        if let Some(keep) = call.settings.changes_to_keep
            && let Err(error) = self.trim_changes(call, keep).await
        {
            call.output.warn(error);
        }
        Ok(())
    }

    async fn create_change(&self, call: &Call, change: &ChangeSpec) -> Result<Object> {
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
        Ok(created.map_err(|cause| Error::from(cause).at("adding to the app's history"))?.object)
    }

    /// Deletes all but the newest `keep` changes.
    pub(super) async fn trim_changes(&self, call: &Call, keep: usize) -> Result<()> {
        let owner = match self.config_map.has(keys::CHANGES_USE_LABEL) {
            true => format!("{}={}", keys::CHANGE_APP_LABEL, self.spec.label_value),
            false => format!("{}={}", keys::CHANGE_APP_NAME, self.config_map.id.name.trim_end_matches(super::SUFFIX)),
        };
        let selector = query("labelSelector", format_args!("{},{owner}", keys::IS_CHANGE));
        let failed = |cause| Error::from(cause).at("trimming the app's history");
        let mut changes =
            call.api.list(&config_maps(), &call.target.record_namespace, &selector).await.map_err(failed)?.objects;
        // Creation times are whole seconds.
        let started = |change: &Live| {
            let spec = serde_json::from_str::<ChangeSpec>(text(&change.body["data"]["spec"])).ok()?;
            spec.started_at.parse::<jiff::Timestamp>().ok()
        };
        changes.sort_by_cached_key(|change| (change.created(), started(change)));
        for change in &changes[..changes.len().saturating_sub(keep)] {
            call.api.delete(&config_maps(), change).await.map_err(failed)?;
        }
        Ok(())
    }
}
