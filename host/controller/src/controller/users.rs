//! Decides which of the Apps that hosts have listed still use a runtime.
//!
//! An App cannot own a cluster-scoped runtime, and its spec does not tell which image runs once a bundle has been
//! relocated. So hosts list each App that they call for, with its generation.

use std::collections::BTreeMap;

use kube::runtime::reflector::ObjectRef;
use kube::{Api, ResourceExt};
use pkgfn_sdk::Result;
use serde_json::json;

use super::context::Reconciler;
use super::partial::App;
use crate::api;
use crate::resources::User;

/// One bad edit must not cost a runtime the settings that an administrator gave it, nor may many pile up runtimes.
const FAILED_GENERATIONS: i64 = 3;

impl Reconciler<'_> {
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
            let (patch, version) = (json!({"users": users}), target.resource_version());
            if !users.is_empty() && !api::patch_status(&self.context.runtimes.api, active, version, patch).await? {
                remaining.append(&mut users);
            }
        }
        Ok(remaining)
    }

    async fn has_left(&self, user: &User) -> Result<bool> {
        let apps = &self.context.apps;
        let cached = apps.store.get(&ObjectRef::new(&user.name).within(&user.namespace));
        if !apps.has_synced() || cached.is_some_and(|app| is_user(&app, user)) {
            return Ok(false);
        }
        // The host may have seen a new App before the cache did.
        let apps = Api::namespaced(apps.api.clone().into_client(), &user.namespace);
        Ok(!api::call(apps.get(&user.name)).await?.is_some_and(|app| is_user(&app, user)))
    }
}

/// An App that has got through a later generation without calling the runtime no longer needs it. One that keeps
/// failing lets go only of an `image`, which starts again on demand; its delete may need a PackageFunction's last one.
fn is_user(app: &App, user: &User) -> bool {
    let is_within = |outcome: &str, slack: i64| {
        generation_that_ended(app, outcome).is_none_or(|generation| generation <= user.generation.saturating_add(slack))
    };
    app.metadata.uid.as_ref() == Some(&user.uid)
        && is_within("ReconcileSucceeded", 0)
        && (user.function.is_some() || is_within("ReconcileFailed", FAILED_GENERATIONS))
}

/// An App's generation, if its steps have run and ended in this condition.
fn generation_that_ended(App { metadata, spec, status }: &App, condition: &str) -> Option<i64> {
    let status = status.as_ref()?;
    // kapp-controller observes a paused App's generation, and keeps its conditions, without running a step.
    let has_run = status.observed_generation == metadata.generation
        && spec.paused != Some(true)
        && spec.canceled != Some(true)
        && metadata.deletion_timestamp.is_none();
    let holds = status.conditions.iter().flatten().any(|it| it.r#type == condition && it.status == "True");
    metadata.generation.filter(|_| has_run && holds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_app_that_keeps_failing_lets_go_of_old_images_but_not_of_functions() {
        let stays = |generation: i64, function: Option<&str>| {
            let conditions = json!([{"type": "ReconcileFailed", "status": "True"}]);
            let status = json!({"observedGeneration": generation, "conditions": conditions});
            let app = json!({"metadata": {"uid": "1", "generation": generation}, "spec": {}, "status": status});
            let function = function.map(String::from);
            let user = User { namespace: "a".into(), name: "b".into(), uid: "1".into(), generation: 1, function };
            is_user(&serde_json::from_value(app).unwrap(), &user)
        };
        assert!(stays(4, None));
        assert!(!stays(5, None));
        assert!(stays(5, Some("labels")));
    }
}
