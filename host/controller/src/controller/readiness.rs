//! Whether a runtime takes calls, and if not, why.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use pkgfn_sdk::{Error, Result, Stage};
use serde_json::Value;

use super::condition::Verdict;
use super::{Pass, RETRY_TIME, name};
use crate::Image;
use crate::api::{items, text};
use crate::replicas::{RUNTIME_LABEL, ready_addresses, server_name};
use crate::resources::{Described, FunctionRuntime, FunctionRuntimeStatus, reason};

const ANSWER_TIME: Duration = Duration::from_secs(5);

impl Pass<'_> {
    /// Also notes the Pods, their digest and their description in `status`.
    pub(super) async fn readiness(
        &self,
        runtime: &FunctionRuntime,
        image: &Image,
        status: &mut FunctionRuntimeStatus,
    ) -> Verdict {
        let (controller, name) = (self.controller, name(&runtime.metadata));
        let mut pods = controller.pods.with_label(RUNTIME_LABEL, name);
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let digest = image.0.digest.as_ref().map(ToString::to_string).or_else(|| pulled_digests(&pods));
        if digest.is_some() && digest != status.digest {
            (status.digest, status.described) = (digest, None);
        }
        let addresses = Vec::from_iter(ready_addresses(&controller.slices, name));
        status.ready_replicas = addresses.len().try_into().ok();
        let Some(address) = fastrand::choice(&addresses) else {
            return trouble(&pods, controller.deployments.get(name).as_deref());
        };
        // The kubelet's probes have no client certificate, so they show only that a port is open.
        if status.described.is_none() {
            match self.describe(address, name).await {
                Ok(described) => status.described = Some(described),
                Err(error) => {
                    controller.wake_in(RETRY_TIME);
                    return Verdict::no(reason::STARTING, error.context("its server has not described itself"));
                }
            }
        }
        Verdict::yes("Serving", "a Pod takes calls")
    }

    async fn describe(&self, address: &str, runtime: &str) -> Result<Described> {
        let server = server_name(runtime, &self.controller.api.namespace);
        let client = pkgfn_connect::over(self.host.channel(address, &server)?, &server);
        let answer = tokio::time::timeout(ANSWER_TIME, client.describe()).await;
        let answer = answer.map_err(|_| Error::new("it does not answer"))??;
        let stages = answer.stages.iter().map(Stage::to_string).collect();
        Ok(Described { name: answer.name, version: answer.version, stages, capabilities: answer.capabilities })
    }
}

fn server(pod: &Value) -> &Value {
    let containers = items(&pod["status"]["containerStatuses"]);
    containers.iter().find(|container| container["name"] == super::workload::CONTAINER).unwrap_or(&Value::Null)
}

/// What the nodes resolved a tag to. The controller itself needs no access to a registry.
fn pulled_digests(pods: &[Arc<Value>]) -> Option<String> {
    let digests = pods.iter().filter_map(|pod| Some(text(&server(pod)["imageID"]).rsplit_once('@')?.1));
    Some(Vec::from_iter(digests.collect::<BTreeSet<_>>()).join(",")).filter(|digests| !digests.is_empty())
}

/// Why no Pod is ready, in Kubernetes' own words.
fn trouble(pods: &[Arc<Value>], deployment: Option<&Value>) -> Verdict {
    for container in pods.iter().map(|pod| server(pod)) {
        let (waiting, last) = (&container["state"]["waiting"], &container["lastState"]["terminated"]);
        match text(&waiting["reason"]) {
            "" | "ContainerCreating" | "PodInitializing" => {}
            reason if last.is_object() => {
                let (status, why) = (&last["exitCode"], text(&last["reason"]));
                return Verdict::no(reason, format!("the server ended with status {status} ({why}); see its log"));
            }
            reason => return Verdict::no(reason, text(&waiting["message"])),
        }
    }
    let condition = |object: &Value, kind: &str, status: &str| {
        let conditions = items(&object["status"]["conditions"]);
        conditions.iter().find(|it| it["type"] == kind && it["status"] == status).cloned()
    };
    if let Some(failure) = deployment.and_then(|deployment| condition(deployment, "ReplicaFailure", "True")) {
        return Verdict::no(text(&failure["reason"]), text(&failure["message"]));
    }
    // A Pod with no node may get one from an autoscaler, so it counts as starting.
    let unscheduled = pods.iter().find_map(|pod| condition(pod, "PodScheduled", "False")).unwrap_or_default();
    Verdict::no(reason::STARTING, unscheduled["message"].as_str().unwrap_or("no Pod is ready yet"))
}
