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

/// One bad edit must not cost a runtime the settings that an administrator gave it, nor may many pile up runtimes.
const FAILED_GENERATIONS: i64 = 3;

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

/// An App that has got through a later generation without calling the runtime no longer needs it. One that keeps
/// failing lets go only of an `image`, which starts again on demand; its delete may need a PackageFunction's last one.
fn is_user(summary: &Value, user: &User) -> bool {
    let is_within = |outcome: &str, slack: i64| {
        summary[outcome].as_i64().is_none_or(|generation| generation <= user.generation.saturating_add(slack))
    };
    summary["uid"] == user.uid
        && is_within("settled", 0)
        && (user.function.is_some() || is_within("failed", FAILED_GENERATIONS))
}

/// An App's UID, and its generation: as `settled` if all the steps of that have run, or as `failed` if one has failed.
pub fn summary(app: Value) -> Value {
    let (metadata, spec, status) = (&app["metadata"], &app["spec"], &app["status"]);
    // kapp-controller observes a paused App's generation, and keeps its conditions, without running a step.
    let has_run = status["observedGeneration"] == metadata["generation"]
        && spec["paused"] != true
        && spec["canceled"] != true
        && metadata["deletionTimestamp"].is_null();
    let generation_if = |condition: &str| {
        let holds = items(&status["conditions"]).iter().any(|it| it["type"] == condition && it["status"] == "True");
        metadata["generation"].as_i64().filter(|_| has_run && holds)
    };
    let (settled, failed) = (generation_if("ReconcileSucceeded"), generation_if("ReconcileFailed"));
    json!({"uid": metadata["uid"], "settled": settled, "failed": failed})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_app_that_keeps_failing_lets_go_of_old_images_but_not_of_functions() {
        let stays = |generation: i64, function: Option<&str>| {
            let conditions = json!([{"type": "ReconcileFailed", "status": "True"}]);
            let status = json!({"observedGeneration": generation, "conditions": conditions});
            let app = json!({"metadata": {"uid": "1", "generation": generation}, "status": status});
            let function = function.map(String::from);
            let user = User { namespace: "a".into(), name: "b".into(), uid: "1".into(), generation: 1, function };
            is_user(&summary(app), &user)
        };
        assert!(stays(4, None));
        assert!(!stays(5, None));
        assert!(stays(5, Some("labels")));
    }
}
