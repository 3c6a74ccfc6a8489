//! Writes with server-side apply.

use serde_json::{Value, json};

use super::Applier;
use crate::cluster::{ApiError, Kind, Patch};
use crate::object::{Live, Object};
use crate::value::{items, text};

const MANAGER: &str = "pkgfn";
/// The managers of the plain updates of earlier deploys. A client's name is its default manager.
const EARLIER_MANAGERS: [&str; 2] = [MANAGER, "kapp"];

impl Applier {
    /// Applies `sent`, less the metadata that a rebase took from the live object.
    pub(super) async fn apply_server_side(
        &self,
        kind: &Kind,
        applied: &Object,
        mut sent: Object,
        dry_run: bool,
    ) -> Result<Live, ApiError> {
        if let Value::Object(metadata) = sent.metadata_mut() {
            let declared = |field: &str| !applied.metadata(field).is_null();
            metadata.retain(|field, _| matches!(field.as_str(), "annotations" | "resourceVersion") || declared(field));
            for field in ["finalizers", "ownerReferences"].into_iter().filter(|field| declared(field)) {
                metadata.insert(field.to_owned(), applied.metadata(field).clone());
            }
        }
        let options = format!("fieldManager={MANAGER}&force=true{}", if dry_run { "&dryRun=All" } else { "" });
        self.call.api.patch(kind, &sent.id, Patch::Apply, &sent.body, &options).await
    }

    /// An apply removes only the fields that earlier applies set, so it first takes over those of earlier updates.
    pub(super) async fn update_server_side(
        &self,
        kind: &Kind,
        applied: &Object,
        live: &Live,
        mut sent: Object,
    ) -> Result<Live, ApiError> {
        if let Some(entries) = as_applied(items(&live.managed_fields)) {
            let patch = json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": entries}});
            let converted = self.call.api.patch(kind, &live.id, Patch::Merge, &patch, "").await?;
            sent.metadata_mut()["resourceVersion"] = converted.resource_version().into();
        }
        self.apply_server_side(kind, applied, sent, false).await
    }
}

/// The managed fields with all of ours in one Apply entry, unless they already are.
fn as_applied(entries: &[Value]) -> Option<Vec<Value>> {
    let is_ours = |entry: &Value| EARLIER_MANAGERS.contains(&text(&entry["manager"])) && entry["subresource"].is_null();
    let (ours, mut others): (Vec<Value>, Vec<Value>) = entries.iter().cloned().partition(is_ours);
    let mut joined = ours.iter().rfind(|entry| entry["operation"] == "Update")?.clone();
    ours.iter().for_each(|entry| merge(&mut joined["fieldsV1"], &entry["fieldsV1"]));
    joined["manager"] = MANAGER.into();
    joined["operation"] = "Apply".into();
    others.push(joined);
    Some(others)
}

fn merge(fields: &mut Value, more: &Value) {
    let (Value::Object(fields), Value::Object(more)) = (fields, more) else { return };
    for (key, value) in more {
        merge(fields.entry(key).or_insert_with(|| json!({})), value);
    }
}
