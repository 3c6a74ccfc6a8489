//! Runs a Job at most once, although the applier creates it and any process may die at any point.
//!
//! A Job that is missing may never have been created, or may have run and been removed. To tell which, it is created
//! suspended, and let go only in a later pass, after the host has saved that it exists. From then on the applier gets
//! nothing from which it could create the Job again.

use jiff::SignedDuration;
use pkgfn_sdk::{Document, Error, Query, Result};
use serde_json::{Value, json};

use crate::call::{Call, true_condition};
use crate::options::{Operation, RunJob};
use crate::phase::Progress;
use crate::state::{Job, JobStage, Run, fingerprint};
use crate::{hold, pods};

pub(crate) const OPERATION: &str = "pkgfn.carvel.dev/operation";
pub(crate) const TRIGGER_VALUE: &str = "pkgfn.carvel.dev/trigger-value";
/// Kubernetes puts this label on a Job's Pods, unless the Job has a selector of its own.
const JOB_NAME: &str = "job-name";
/// kapp neither waits for the resource nor judges it.
pub(crate) const DISABLE_WAIT: &str = "kapp.k14s.io/disable-wait";
/// These would make kapp rename the Job, create it again, or not create it.
const REFUSED: [&str; 5] = ["versioned", "versioned-keep-original", "nonce", "noop", "exists"];
const TTL: &str = "ttlSecondsAfterFinished";
/// A Job's name becomes a label's value, and an indexed Job's Pods add their index to it.
const NAME_STEM: usize = 48;

impl RunJob {
    pub fn template<'a>(&self, call: &'a Call<'_>) -> Result<&'a Document> {
        let template = call.select_one(&self.selector())?;
        template
            .filter(|template| template["spec"]["template"].is_object())
            .ok_or_else(|| Error::new(format!("the Job `{}` has no `spec.template`", self.name)))
    }

    /// Names the Job of one phase and attempt.
    pub fn name_for(&self, call: &Call<'_>, operation: &str, phase: &str, value: &str, attempt: u32) -> String {
        let seed = json!([call.target.name, operation, phase, value, attempt]).to_string();
        format!("{}-{}", self.name_prefix(), &fingerprint(&seed)[..8])
    }

    pub fn is_template_of(&self, job: &Job) -> bool {
        job.name.rsplit_once('-').is_some_and(|(name_prefix, _)| name_prefix == self.name_prefix())
    }

    fn name_prefix(&self) -> String {
        self.name.chars().take(NAME_STEM).collect::<String>().trim_end_matches(['-', '.']).into()
    }

    /// The template's namespace, also while the templates leave it out.
    pub fn rendered_namespace<'a>(&'a self, call: &'a Call<'_>) -> &'a str {
        let rendered = self.template(call).ok().map(|template| call.rendered_namespace(template));
        rendered.or(self.namespace.as_deref()).unwrap_or(&call.target.default_namespace)
    }

    /// Plans the Job of the current phase, and lets it go once nothing else can write. That takes `applied` too, so
    /// that all that it mounts or calls is in place.
    pub fn follow(&self, call: &Call<'_>, operation: &Operation, run: &mut Run, applied: bool) -> Result<Progress> {
        let mut job = run.jobs.remove(&run.phase).map_or_else(|| self.plan(call, &operation.name, run), Ok)?;
        let progress = match job.stage {
            JobStage::Complete => Progress::Done,
            JobStage::Planned if !applied || job.observe(call)?.is_none() => {
                Progress::Waiting(format!("creating Job `{}`", job.name))
            }
            _ => match hold::blocker(call, operation, run)? {
                Some(what) => Progress::Waiting(format!("Job `{}` waits for {what}", job.name)),
                None => {
                    (job.stage, job.may_start) = (JobStage::Released, true);
                    Progress::Waiting(format!("starting Job `{}`", job.name))
                }
            },
        };
        run.jobs.insert(run.phase.clone(), job);
        Ok(progress)
    }

    fn plan(&self, call: &Call<'_>, operation: &str, run: &Run) -> Result<Job> {
        let template = self.template(call)?;
        Ok(Job {
            name: self.name_for(call, operation, &run.phase, &run.value, run.attempt),
            namespace: call.rendered_namespace(template).into(),
            ttl_seconds: template["spec"][TTL].as_u64().map(|seconds| seconds.try_into().unwrap_or(u32::MAX)),
            ..Job::default()
        })
    }
}

/// Brings a run's Jobs up to date with the cluster, whatever the options now say. Returns the news of one that runs or
/// has just failed.
pub(crate) fn watch(call: &Call<'_>, operation: &Operation, run: &mut Run) -> Result<Option<Progress>> {
    let mut jobs: Vec<_> = run.jobs.values_mut().filter(|job| !job.stopped).collect();
    let own = jobs.len();
    jobs.extend(&mut run.stopping);
    let answers = call.context.observe_all(&jobs.iter().map(|job| job.query(call)).collect::<Vec<_>>())?;
    // An operation that holds nothing at zero may have no permission for Pods, so its finished Jobs speak for them.
    let reads_pods = operation.phases.iter().any(|phase| phase.hold_at_zero.is_some());
    let (mut news, mut in_doubt) = (None, Vec::new());
    for (index, (job, mut found)) in jobs.into_iter().zip(answers).enumerate() {
        let live = found.pop();
        if index < own && job.ended_at.is_none() {
            news = news.or(job.update_from(call, live.as_ref()));
            run.half_done &= job.stage != JobStage::Complete;
        }
        match &live {
            Some(live) if !has_ended(live) => {}
            None if job.stage == JobStage::Planned => {}
            Some(live) if !reads_pods => job.stopped = !counts_pods(live),
            None if !reads_pods && job.stage == JobStage::Complete => job.stopped = true,
            _ => in_doubt.push(job),
        }
    }
    // The label outlives the Job, also where that was deleted with `--cascade=orphan`.
    let pods = in_doubt.iter().map(|job| pods::query(&job.query(call).namespace, [(JOB_NAME, job.name.as_str())]));
    let answers = call.context.observe_all(&pods.collect::<Vec<_>>())?;
    for (job, pods) in in_doubt.into_iter().zip(answers) {
        job.stopped = !pods.iter().any(pods::may_run);
    }
    run.stopping.retain(|job| !job.stopped);
    Ok(news)
}

impl Job {
    fn update_from(&mut self, call: &Call<'_>, live: Option<&Document>) -> Option<Progress> {
        let name = format!("Job `{}`", self.name);
        let (stage, news) = match (live, self.stage) {
            (None, JobStage::Planned) => return None,
            (None, _) => {
                (JobStage::Failed, Some(Progress::Failed(format!("{name} was removed before its end was seen"))))
            }
            (Some(live), _) if true_condition(live, "Complete").is_some() => (JobStage::Complete, None),
            (Some(live), _) if let Some(failure) = true_condition(live, "Failed") => {
                let parts = [&failure["reason"], &failure["message"]].into_iter().filter_map(Value::as_str);
                let cause: String = parts.flat_map(|part| ": ".chars().chain(part.chars())).take(300).collect();
                (JobStage::Failed, Some(Progress::Failed(format!("{name} failed{cause}"))))
            }
            (Some(live), _) if !is_suspended(live) => {
                (JobStage::Started, Some(Progress::Waiting(format!("{name} runs"))))
            }
            (_, JobStage::Started) => return Some(Progress::Waiting(format!("something else has suspended {name}"))),
            _ => return None,
        };
        self.stage = stage;
        self.ended_at = (stage != JobStage::Started).then_some(call.now);
        news
    }

    /// Whether the Job has been let go, and has not ended.
    pub fn is_running(&self, call: &Call<'_>) -> Result<bool> {
        Ok(self.is_in_flight() && self.observe(call)?.is_some_and(|live| !is_suspended(&live) && !has_ended(&live)))
    }

    /// Whether its time to live is over. Kubernetes is not told that time, or the Job could go before its end is seen.
    pub fn has_expired(&self, call: &Call<'_>) -> bool {
        let ttl = self.ttl_seconds.map(|seconds| SignedDuration::from_secs(seconds.into()));
        self.ended_at.zip(ttl).is_some_and(|(end, ttl)| call.now.duration_since(end) >= ttl)
    }

    /// What the applier gets while the Job's phase is the current one.
    pub fn document(&self, call: &Call<'_>, options: &RunJob, operation: &str, value: &str) -> Result<Document> {
        let (template, mut spec, suspend) = match (self.stage, self.observe(call)?) {
            (JobStage::Planned, None) => {
                let template = options.template(call)?;
                (template.clone(), self.first_spec(template), true)
            }
            // Most of a Job's spec is immutable, and its selector names its UID: this can update, but not create.
            (JobStage::Released, Some(live)) if self.may_start => {
                // The templates may stop rendering it along with the trigger's value.
                let template = options.template(call).cloned().unwrap_or(Document(Value::Null));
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
        job["metadata"]["labels"][OPERATION] = operation.into();
        if let Some(annotations) = job.map_mut(&["metadata", "annotations"]) {
            annotations.retain(|key, _| key.strip_prefix("kapp.k14s.io/").is_none_or(|key| !REFUSED.contains(&key)));
            annotations.insert(TRIGGER_VALUE.into(), value.into());
            annotations.insert(DISABLE_WAIT.into(), "".into());
            // kapp would add its label to the selector that Kubernetes has generated, which is immutable.
            annotations.insert("kapp.k14s.io/disable-default-label-scoping-rules".into(), "".into());
            // A plain update, whatever the applier's default is.
            annotations.insert("kapp.k14s.io/update-strategy".into(), "".into());
        }
        Ok(job)
    }

    fn first_spec(&self, template: &Document) -> Value {
        let mut spec = Document(template["spec"].clone());
        // By default Kubernetes replaces a Pod as soon as it is told to stop, while it can still write.
        if spec["podReplacementPolicy"].is_null() {
            spec["podReplacementPolicy"] = "Failed".into();
        }
        if spec["manualSelector"] == true
            && let Some(labels) = spec.map_mut(&["template", "metadata", "labels"])
        {
            labels.insert(JOB_NAME.into(), self.name.as_str().into());
        }
        spec.0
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

    fn query(&self, call: &Call<'_>) -> Query {
        call.query_for(&self.placeholder())
    }

    fn observe(&self, call: &Call<'_>) -> Result<Option<Document>> {
        call.observe_one(&self.query(call))
    }
}

fn has_ended(job: &Document) -> bool {
    ["Complete", "Failed"].iter().any(|end| true_condition(job, end).is_some())
}

fn counts_pods(job: &Document) -> bool {
    ["active", "terminating"].iter().any(|count| job["status"][count].as_u64() > Some(0))
}

pub(crate) fn is_suspended(job: &Document) -> bool {
    job["spec"]["suspend"] == true
}
