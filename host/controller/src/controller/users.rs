//! Decides which of the Apps that hosts have listed still use a runtime.
//!
//! An App cannot own a cluster-scoped runtime, and its spec does not tell which image runs once a bundle has been
//! relocated. So hosts list each App that they call for, with its generation.

use std::collections::BTreeMap;

use pkgfn_sdk::Result;
use serde_json::{Value, json};

use super::Pass;
use crate::api::{self, items};
use crate::resources::User;

impl Pass<'_> {
    /// Drops the users that have gone, and hands over those whose PackageFunction has moved.
    pub(super) async fn remaining_users(
        &self,
        runtime: &str,
        users: &BTreeMap<String, User>,
    ) -> Result<BTreeMap<String, User>> {
        let (mut remaining, mut moving) = (BTreeMap::new(), BTreeMap::<_, BTreeMap<_, _>>::new());
        for (key, user) in users {
            if self.has_left(user).await? {
                continue;
            }
            let function =
                self.functions.iter().find(|it| user.function.is_some() && it.metadata.name == user.function);
            match function.map(|it| (&it.spec.endpoint, it.status.as_ref().and_then(|it| it.runtime.as_deref()))) {
                Some((Some(_), None)) => {}
                Some((_, Some(active))) if active != runtime => {
                    moving.entry(active).or_default().insert(key.clone(), user.clone());
                }
                _ => drop(remaining.insert(key.clone(), user.clone())),
            }
        }
        for (active, mut users) in moving {
            let Some(target) = self.runtime_named(active) else { continue };
            users.retain(|key, _| target.status.as_ref().is_none_or(|status| !status.users.contains_key(key)));
            let (patch, version) = (json!({"users": users}), target.metadata.resource_version.as_deref());
            if !users.is_empty()
                && self.controller.api.patch_status(api::RUNTIME, active, version, patch).await?.is_none()
            {
                remaining.append(&mut users);
            }
        }
        Ok(remaining)
    }

    async fn has_left(&self, user: &User) -> Result<bool> {
        let apps = &self.controller.apps;
        let mirrored = apps.get(&format!("{}/{}", user.namespace, user.name));
        if apps.is_filled() != Ok(true) || mirrored.is_some_and(|app| is_user(&app, user)) {
            return Ok(false);
        }
        // The host may have seen a new App before the mirror did.
        Ok(!self.controller.api.app(user).await?.is_some_and(|app| is_user(&summary(app), user)))
    }
}

/// An App that has got through a later generation without calling the runtime no longer needs it.
fn is_user(summary: &Value, user: &User) -> bool {
    summary["uid"] == user.uid && summary["settled"].as_i64().is_none_or(|settled| settled <= user.generation)
}

/// An App's UID, and its generation if all the steps of that have run.
pub fn summary(app: Value) -> Value {
    let (metadata, spec, status) = (&app["metadata"], &app["spec"], &app["status"]);
    // kapp-controller observes a paused App's generation, and keeps its conditions, without running a step.
    let has_run = status["observedGeneration"] == metadata["generation"]
        && items(&status["conditions"]).iter().any(|it| it["type"] == "ReconcileSucceeded" && it["status"] == "True")
        && spec["paused"] != true
        && spec["canceled"] != true
        && metadata["deletionTimestamp"].is_null();
    json!({"uid": metadata["uid"], "settled": has_run.then(|| &metadata["generation"])})
}
