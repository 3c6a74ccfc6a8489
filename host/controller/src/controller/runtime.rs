//! Runs a FunctionRuntime while it is allowed and used, and deletes it afterwards.

use jiff::Timestamp;
use pkgfn_sdk::{Error, Result};
use serde_json::{Value, json};

use super::authority::Subject;
use super::condition::{Verdict, difference};
use super::{Pass, RETRY_TIME, name, workload};
use crate::api::{self, Kind};
use crate::mirror::{Mirror, lock};
use crate::replicas::server_name;
use crate::resources::{FunctionRuntime, FunctionRuntimeSpec, FunctionRuntimeStatus, reason};
use crate::{Image, allow};

/// An object as it was last applied, and the revision that this gave it.
pub struct Applied {
    object: Value,
    revision: Value,
}

impl Pass<'_> {
    pub(super) async fn runtime(&self, runtime: &FunctionRuntime) -> Result<()> {
        let (api, name) = (&self.controller.api, name(&runtime.metadata));
        let version = runtime.metadata.resource_version.as_deref().unwrap_or_default();
        if runtime.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let image = image(runtime);
        let wanted = image.as_ref().ok().and_then(|image| self.settings_for(image)).map(|(_, settings)| settings);
        if let Some(settings) = wanted.clone().filter(|settings| *settings != runtime.spec.settings) {
            let spec = FunctionRuntimeSpec { settings, image: runtime.spec.image.clone() };
            return api.replace(api::RUNTIME, json!({"metadata": runtime.metadata, "spec": spec})).await.map(drop);
        }

        let old = runtime.status.clone().unwrap_or_default();
        let mut new = FunctionRuntimeStatus { observed_generation: runtime.metadata.generation, ..old.clone() };
        new.users = self.remaining_users(name, &old.users).await?;
        let is_active =
            self.functions.iter().any(|it| it.status.as_ref().and_then(|it| it.runtime.as_deref()) == Some(name));
        new.unused_since = None;
        if wanted.is_none() && !is_active && new.users.is_empty() {
            let since: Timestamp = old.unused_since.as_ref().and_then(|time| time.parse().ok()).unwrap_or(self.now);
            let end = since.checked_add(self.controller.settings.idle_time)?;
            if end <= self.now {
                // The version spares a runtime that a host has just added a user to.
                if api.delete(api::RUNTIME, name, version).await?.is_some() {
                    tracing::info!("deleted the runtime `{name}`, which nothing uses");
                }
                return Ok(());
            }
            new.unused_since = Some(format!("{since:.0}"));
            self.controller.wake_at(end);
        }

        new.ready_replicas = Some(0);
        let verdict = match image {
            Ok(image) => self.run(runtime, &image, &mut new).await?,
            Err(error) => Verdict::no("InvalidImage", error),
        };
        new.conditions = vec![verdict.condition("Ready", &runtime.metadata, &old.conditions, self.now)];
        let (mut old, mut new) = (json!(old), json!(new));
        // Users are removed one by one, never as a whole, since hosts add to them at any time.
        for status in [&mut old, &mut new].into_iter().filter(|status| status["users"].is_null()) {
            status["users"] = json!({});
        }
        if let Some(patch) = difference(&old, &new) {
            // A host may have listed an App again since this pass read it.
            let version = patch.get("users").map(|_| version);
            api.patch_status(api::RUNTIME, name, version, patch).await?;
        }
        Ok(())
    }

    async fn run(
        &self,
        runtime: &FunctionRuntime,
        image: &Image,
        status: &mut FunctionRuntimeStatus,
    ) -> Result<Verdict> {
        let (controller, name) = (self.controller, name(&runtime.metadata));
        if let Err(error) = allow::check(&controller.allow_lists, &controller.api.namespace, image) {
            if let Some(deployment) = controller.deployments.get(name) {
                controller.api.delete(api::DEPLOYMENT, name, api::version(&deployment)).await?;
                tracing::info!("stopped the runtime `{name}`, whose image is no longer allowed");
            }
            return Ok(Verdict::no(reason::NOT_ALLOWED, error));
        }
        let written = async {
            let secret = workload::owned(&workload::secret_name(name), api::RUNTIME, &runtime.metadata);
            let server = server_name(name, &controller.api.namespace);
            controller.certificate(secret, Subject::Server(&server), &self.authority, self.now).await?;
            self.apply(runtime, api::SERVICE, &controller.services, workload::service(runtime)).await?;
            self.apply(runtime, api::DEPLOYMENT, &controller.deployments, workload::deployment(runtime)).await
        };
        let refusal = written.await.err();
        let verdict = self.readiness(runtime, image, status).await;
        let Some(error) = refusal else { return Ok(verdict) };
        controller.wake_in(RETRY_TIME);
        // Pods from before a bad setting go on serving.
        Ok(Verdict { holds: verdict.holds, ..Verdict::no(reason::APPLY_FAILED, error) })
    }

    /// Applies an object, unless it has been applied as it is and nobody has changed it since.
    async fn apply(&self, runtime: &FunctionRuntime, kind: Kind, mirror: &Mirror, object: Value) -> Result<()> {
        let key = (runtime.metadata.uid.clone().unwrap_or_default(), kind.name);
        let live = mirror.get(api::name(&object)).map(|live| revision(&live));
        let is_same = |last: &Applied| last.object == object && Some(&last.revision) == live.as_ref();
        if !lock(&self.controller.applied).get(&key).is_some_and(is_same) {
            let result = self.controller.api.apply(kind, object.clone()).await?;
            let result = result.ok_or_else(|| Error::new(format!("the {} could not be written", kind.name)))?;
            lock(&self.controller.applied).insert(key, Applied { object, revision: revision(&result) });
        }
        Ok(())
    }
}

/// Changes when an object's spec does. A Service has no generation.
fn revision(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!([metadata["uid"], metadata.get("generation").unwrap_or(&metadata["resourceVersion"])])
}

/// Refuses a runtime that was made by hand with another name, which might be that of any Deployment.
fn image(runtime: &FunctionRuntime) -> Result<Image> {
    let image: Image = runtime.spec.image.parse()?;
    if image.runtime_name() != name(&runtime.metadata) || image.to_string() != runtime.spec.image {
        return Err(Error::new(format!(
            "the runtime must be named `{}`, with the image {image}",
            image.runtime_name()
        )));
    }
    Ok(image)
}
