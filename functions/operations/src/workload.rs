//! Reads how workloads stand.

use pkgfn_sdk::{Document, Query, Result};
use serde_json::Value;

use crate::scene::{Scene, is_outdated};

/// Whether `spec.replicas` scales the resource.
pub(crate) fn is_scalable(document: &Document) -> bool {
    let is_known = matches!(document.kind(), "Deployment" | "StatefulSet" | "ReplicaSet" | "ReplicationController");
    document["spec"].is_object() && (is_known || document["spec"]["replicas"].is_u64())
}

pub(crate) fn replicas(workload: &Document) -> u64 {
    workload["spec"]["replicas"].as_u64().unwrap_or(1)
}

/// Names a rendered workload in the state.
pub(crate) fn key(scene: &Scene<'_>, document: &Document) -> String {
    format!("{}/{}/{}", scene.rendered_namespace(document), document.kind(), document.name())
}

/// The first of the live workloads that may still have a process running.
pub(crate) fn first_running<'a>(scene: &Scene<'_>, workloads: &'a [Document]) -> Result<Option<&'a Document>> {
    let is_up =
        |live: &&Document| replicas(live) > 0 || is_outdated(live, &live["status"]) || count(live, "replicas") > 0;
    if let Some(workload) = workloads.iter().find(is_up) {
        return Ok(Some(workload));
    }
    // A status stops counting a Pod as soon as it is told to end, while it can still write.
    let (workloads, queries): (Vec<_>, Vec<_>) =
        workloads.iter().filter_map(|workload| Some((workload, pods_of(scene, workload)?))).unzip();
    let mut answers = workloads.into_iter().zip(scene.context.observe_all(&queries)?);
    Ok(answers.find(|(workload, pods)| pods.iter().any(|pod| runs_for(pod, workload))).map(|(workload, _)| workload))
}

fn pods_of(scene: &Scene<'_>, workload: &Document) -> Option<Query> {
    let selector = workload["spec"].get("selector")?;
    let labels = selector.get("matchLabels").unwrap_or(selector).as_object()?.iter();
    let labels = labels.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect();
    Some(Query { labels, ..scene.query("v1", "Pod", Some(workload.text("/metadata/namespace")), "") })
}

/// Selectors can overlap, so a Pod counts only if the workload owns it, itself or through a ReplicaSet.
fn runs_for(pod: &Document, workload: &Document) -> bool {
    let is_owner = |owner: &Value| match (owner["kind"].as_str(), owner["name"].as_str()) {
        (Some(kind), Some(name)) if kind == workload.kind() => name == workload.name(),
        (Some("ReplicaSet"), Some(name)) => name.rsplit_once('-').is_some_and(|(stem, _)| stem == workload.name()),
        _ => false,
    };
    !matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
        && pod["metadata"]["ownerReferences"].as_array().is_some_and(|owners| owners.iter().any(is_owner))
}

/// Whether all Pods of a Deployment, StatefulSet or DaemonSet are of its latest template, and ready.
pub(crate) fn is_rolled_out(workload: &Document) -> bool {
    let (wanted, counts) = match workload.kind() {
        "DaemonSet" => (
            count(workload, "desiredNumberScheduled"),
            ["currentNumberScheduled", "updatedNumberScheduled", "numberReady"],
        ),
        _ => (replicas(workload), ["replicas", "updatedReplicas", "readyReplicas"]),
    };
    let status = &workload["status"];
    status["observedGeneration"].is_i64()
        && !is_outdated(workload, status)
        && counts.iter().all(|field| count(workload, field) == wanted)
}

fn count(workload: &Document, field: &str) -> u64 {
    workload["status"][field].as_u64().unwrap_or(0)
}
