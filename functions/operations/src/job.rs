//! Runs a Job at most once, although the applier creates it and any process may die at any point.
//!
//! A Job that is missing may never have been created, or may have run and been removed. To tell which, it is created
//! suspended, and let go only in a later pass, after the host has saved that it exists. From then on the applier gets
//! nothing from which it could create the Job again.

use jiff::SignedDuration;
use pkgfn_sdk::{Document, Error, Result};
use serde_json::{Value, json};

use crate::options::RunJob;
use crate::phase::Progress;
use crate::scene::{Scene, true_condition};
use crate::state::{Job, JobStage, Run, fingerprint};

/// kapp neither waits for the resource nor judges it.
pub(crate) const DISABLE_WAIT: &str = "kapp.k14s.io/disable-wait";
/// These would make kapp rename the Job, create it again, or not create it.
const REFUSED: [&str; 5] = ["versioned", "versioned-keep-original", "nonce", "noop", "exists"];
const TTL: &str = "ttlSecondsAfterFinished";
/// A Job's name becomes a label's value, and an indexed Job's Pods add their index to it.
const NAME_STEM: usize = 48;

impl RunJob {
    pub fn template<'a>(&self, scene: &'a Scene<'_>) -> Result<&'a Document> {
        let template = scene.select_one(&self.selector())?;
        template
            .filter(|template| template["spec"]["template"].is_object())
            .ok_or_else(|| Error::new(format!("the Job `{}` has no `spec.template`", self.name)))
    }

    /// Names the Job for the current phase of a run.
    pub fn plan(&self, scene: &Scene<'_>, operation: &str, run: &Run) -> Result<Job> {
        let template = self.template(scene)?;
        let seed = json!([scene.target.name, operation, run.phase, run.value, run.attempt]).to_string();
        let stem: String = self.name.chars().take(NAME_STEM).collect();
        Ok(Job {
            name: format!("{}-{}", stem.trim_end_matches(['-', '.']), &fingerprint(&seed)[..8]),
            namespace: scene.rendered_namespace(template).into(),
            stage: JobStage::Planned,
            ttl_seconds: template["spec"][TTL].as_u64().map(|seconds| seconds.try_into().unwrap_or(u32::MAX)),
            ended_at: None,
        })
    }
}

impl Job {
    /// Follows the live Job. It is let go only if `applied`, so that all that it mounts or calls is in place.
    pub fn follow(&mut self, scene: &Scene<'_>, applied: bool) -> Result<Progress> {
        let name = format!("Job `{}`", self.name);
        let (stage, progress) = match (&self.observe(scene)?, self.stage) {
            (_, JobStage::Complete) => return Ok(Progress::Done),
            (None, JobStage::Planned) => (self.stage, Progress::Waiting(format!("creating {name}"))),
            (None, _) => (JobStage::Failed, Progress::Failed(format!("{name} was removed before its end was seen"))),
            (Some(live), _) if true_condition(live, "Complete").is_some() => (JobStage::Complete, Progress::Done),
            (Some(live), _) if let Some(failure) = true_condition(live, "Failed") => {
                let parts = [&failure["reason"], &failure["message"]].into_iter().filter_map(Value::as_str);
                let cause: String = parts.flat_map(|part| ": ".chars().chain(part.chars())).take(300).collect();
                (JobStage::Failed, Progress::Failed(format!("{name} failed{cause}")))
            }
            (Some(live), _) if !is_suspended(live) => (JobStage::Started, Progress::Waiting(format!("{name} runs"))),
            (_, JobStage::Started) => (self.stage, Progress::Waiting(format!("something else has suspended {name}"))),
            (_, JobStage::Planned) if !applied => (self.stage, Progress::Waiting(format!("creating {name}"))),
            _ => (JobStage::Released, Progress::Waiting(format!("starting {name}"))),
        };
        self.stage = stage;
        if matches!(stage, JobStage::Complete | JobStage::Failed) {
            self.ended_at = Some(scene.now);
        }
        Ok(progress)
    }

    /// Whether the Job has been let go, and has not ended.
    pub fn is_running(&self, scene: &Scene<'_>) -> Result<bool> {
        let has_ended = |live: &Document| ["Complete", "Failed"].iter().any(|end| true_condition(live, end).is_some());
        Ok(self.is_in_flight() && self.observe(scene)?.is_some_and(|live| !is_suspended(&live) && !has_ended(&live)))
    }

    /// Whether its time to live is over. Kubernetes is not told that time, or the Job could go before its end is seen.
    pub fn has_expired(&self, scene: &Scene<'_>) -> bool {
        let ttl = self.ttl_seconds.map(|seconds| SignedDuration::from_secs(seconds.into()));
        self.ended_at.zip(ttl).is_some_and(|(end, ttl)| scene.now.duration_since(end) >= ttl)
    }

    /// What the applier gets while the Job's phase is the current one.
    pub fn document(&self, scene: &Scene<'_>, options: &RunJob, operation: &str, value: &str) -> Result<Document> {
        let (template, mut spec, suspend) = match (self.stage, self.observe(scene)?) {
            (JobStage::Planned, None) => {
                let template = options.template(scene)?;
                (template.clone(), template["spec"].clone(), true)
            }
            // Most of a Job's spec is immutable, and its selector names its UID: this can update, but not create.
            (JobStage::Released, Some(live)) => {
                // The templates may stop rendering it along with the trigger's value.
                let template = options.template(scene).cloned().unwrap_or(Document(Value::Null));
                (template, live["spec"].clone(), false)
            }
            _ => return Ok(self.placeholder()),
        };
        if let Some(spec) = spec.as_object_mut() {
            spec.shift_remove(TTL);
            spec.insert("suspend".into(), suspend.into());
        }
        let mut job = self.with_spec(spec);
        for key in ["labels", "annotations"] {
            job["metadata"][key] = template["metadata"][key].as_object().cloned().unwrap_or_default().into();
        }
        job["metadata"]["labels"]["pkgfn.carvel.dev/operation"] = operation.into();
        if let Some(annotations) = job.map_mut(&["metadata", "annotations"]) {
            annotations.retain(|key, _| key.strip_prefix("kapp.k14s.io/").is_none_or(|key| !REFUSED.contains(&key)));
            annotations.insert("pkgfn.carvel.dev/trigger-value".into(), value.into());
            annotations.insert(DISABLE_WAIT.into(), "".into());
            // kapp would add its label to the selector that Kubernetes has generated, which is immutable.
            annotations.insert("kapp.k14s.io/disable-default-label-scoping-rules".into(), "".into());
            // A plain update, whatever the applier's default is.
            annotations.insert("kapp.k14s.io/update-strategy".into(), "".into());
        }
        Ok(job)
    }

    /// Keeps the applier from pruning the Job, and has nothing in it that could run.
    pub fn placeholder(&self) -> Document {
        let mut job = self.with_spec(json!({}));
        job["metadata"]["annotations"] = json!({"kapp.k14s.io/noop": ""});
        job
    }

    fn with_spec(&self, spec: Value) -> Document {
        let metadata = json!({"name": self.name, "namespace": self.namespace});
        Document(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}))
    }

    fn observe(&self, scene: &Scene<'_>) -> Result<Option<Document>> {
        scene.observe_one(&scene.query_for(&self.placeholder()))
    }
}

fn is_suspended(job: &Document) -> bool {
    job["spec"]["suspend"] == true
}
