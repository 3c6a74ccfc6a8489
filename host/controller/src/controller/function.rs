//! Gives a PackageFunction its runtime, and moves it to a new one only when that is ready.

use pkgfn_sdk::Result;
use serde_json::json;

use super::authority::Subject;
use super::condition::{Verdict, difference};
use super::{Pass, name, workload};
use crate::identity::tls_address;
use crate::resources::{FunctionRuntime, PackageFunction, PackageFunctionStatus, RuntimeSettings, reason};
use crate::{Image, allow, api};

impl Pass<'_> {
    pub(super) async fn function(&self, function: &PackageFunction) -> Result<()> {
        let old = function.status.clone().unwrap_or_default();
        let (active, rolled_out) = match &function.spec.endpoint {
            Some(endpoint) => (None, self.endpoint(function, endpoint).await?),
            None => {
                let (wanted, verdict) = self.roll_out(function).await?;
                // Steps stay where they were, even if that has broken since: nothing better is ready.
                let earlier = old.runtime.as_deref().and_then(|name| self.runtime_named(name));
                (wanted.filter(|runtime| readiness(runtime).holds).or(earlier), verdict)
            }
        };
        let ready = active.map_or_else(|| rolled_out.clone(), readiness);
        let conditions = [("Ready", ready), ("RolledOut", rolled_out)]
            .map(|(kind, verdict)| verdict.condition(kind, &function.metadata, &old.conditions, self.now));
        let new = PackageFunctionStatus {
            observed_generation: function.metadata.generation,
            conditions: conditions.into(),
            image: active.map(|runtime| runtime.spec.image.clone()),
            runtime: active.map(|runtime| name(&runtime.metadata).into()),
            described: active.and_then(|runtime| runtime.status.as_ref()?.described.clone()),
        };
        if let Some(patch) = difference(&json!(old), &json!(new)) {
            let (name, version) = (name(&function.metadata), function.metadata.resource_version.as_deref());
            let written = self.controller.api.patch_status(api::FUNCTION, name, version, patch).await?;
            if let Some(image) = new.image.filter(|image| written.is_some() && old.image.as_ref() != Some(image)) {
                tracing::info!("the function `{name}` is now {image}");
            }
        }
        Ok(())
    }

    /// Creates the runtime of the image in the spec, and says whether steps can move to it.
    async fn roll_out(&self, function: &PackageFunction) -> Result<(Option<&FunctionRuntime>, Verdict)> {
        let controller = self.controller;
        let image = match image(function) {
            Ok(image) => image,
            Err(error) => return Ok((None, Verdict::no("InvalidImage", error))),
        };
        if let Err(error) = allow::check(&controller.allow_lists, &controller.api.namespace, &image) {
            return Ok((None, Verdict::no(reason::NOT_ALLOWED, error)));
        }
        let (decider, settings) = self.settings_for(&image).unwrap_or_default();
        let Some(runtime) = self.runtime_named(&image.runtime_name()) else {
            controller.api.create_runtime(&image, settings).await?;
            return Ok((None, Verdict::no(reason::STARTING, "its runtime is being created")));
        };
        let verdict = match readiness(runtime) {
            verdict if !verdict.holds || verdict.reason == reason::APPLY_FAILED => Verdict { holds: false, ..verdict },
            _ if function.spec.runtime.as_ref().is_some_and(|own| *own != settings) => Verdict::yes(
                "SettingsIgnored",
                format!("the PackageFunction `{decider}` names the same image, and its `runtime` applies"),
            ),
            _ => Verdict::yes("RolledOut", "steps get the image in the spec"),
        };
        Ok((Some(runtime), verdict))
    }

    /// Issues a certificate for a server that someone else runs.
    async fn endpoint(&self, function: &PackageFunction, endpoint: &str) -> Result<Verdict> {
        let host = match tls_address(endpoint) {
            Ok(Some((_, host))) => host,
            Ok(None) => return Ok(Verdict::yes("External", "its server is run by others, and is not checked")),
            Err(error) => return Ok(Verdict::no("InvalidEndpoint", error)),
        };
        let secret = format!("{}-endpoint-tls", name(&function.metadata));
        let metadata = workload::owned(&secret, api::FUNCTION, &function.metadata);
        self.controller.certificate(metadata, Subject::Server(&host), &self.authority, self.now).await?;
        let message = format!("its server is run by others, and is not checked; its certificate is in `{secret}`");
        Ok(Verdict::yes("External", message))
    }

    /// The settings that PackageFunctions give an image, and the one that they come from.
    pub(super) fn settings_for(&self, wanted: &Image) -> Option<(&str, RuntimeSettings)> {
        let wanted = wanted.to_string();
        let naming = self.functions.iter().filter(|it| image(it).is_ok_and(|image| image.to_string() == wanted));
        let decider = naming.min_by_key(|function| function.spec.runtime.is_none())?;
        Some((name(&decider.metadata), decider.spec.runtime.clone().unwrap_or_default()))
    }

    pub(super) fn runtime_named(&self, wanted: &str) -> Option<&FunctionRuntime> {
        self.runtimes.iter().find(|runtime| name(&runtime.metadata) == wanted)
    }
}

fn image(function: &PackageFunction) -> Result<Image> {
    function.spec.function.as_deref().unwrap_or_default().parse()
}

fn readiness(runtime: &FunctionRuntime) -> Verdict {
    let condition = runtime.status.as_ref().and_then(|status| status.conditions.first());
    condition.map_or_else(|| Verdict::no(reason::STARTING, "its runtime is being created"), Verdict::of)
}
