//! What the host keeps between calls. The format is a promise, described in the function's manual.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The version of the format.
pub(crate) const VERSION: u32 = 1;
/// The phase after an operation's own, which brings back all that is held.
pub(crate) const FINISH: &str = "finish";
/// How many values an operation remembers.
const HISTORY: usize = 100;

#[derive(Deserialize, Serialize)]
pub(crate) struct State {
    pub version: u32,
    /// By name. The record of an operation that has left the options stays, so that it does not fire if it returns.
    pub operations: BTreeMap<String, Record>,
}

impl Default for State {
    fn default() -> Self {
        Self { version: VERSION, operations: BTreeMap::new() }
    }
}

/// All that is known of one operation.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    /// The trigger's value in the last deploy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired: Option<String>,
    /// Whether a run for that value waits for its turn. Kept because the deploy can erase an observed difference.
    pub due: bool,
    /// The value of the last run that succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_applied: Option<String>,
    /// Fingerprints of the values that fire no more, oldest first.
    handled: Vec<String>,
    /// The run that is under way, or else the last one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Run {
    pub value: String,
    /// Counts the operation's runs and retries. It names the Jobs, and makes each order good for one use.
    pub attempt: u32,
    pub status: Status,
    pub phase: String,
    /// What the phase waits for, or why it failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    pub started_at: Timestamp,
    pub phase_started_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    /// In the `finish` phase: the status that the run is going to end with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Status>,
    /// The `holdAtZero` and `leaveOut` phases that are in force.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held: Vec<String>,
    /// The size that each workload had before it was held, until it is back.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replicas: BTreeMap<String, u64>,
    /// By phase.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<String, Job>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
pub(crate) enum Status {
    Running,
    /// Stopped where it is, with its holds in force, until a person or a new value says how to go on.
    Failed,
    Succeeded,
    /// Given up by an order.
    Abandoned,
    /// The value was taken back before any Job started.
    Cancelled,
}

/// One Job of a run.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Job {
    pub name: String,
    /// As rendered, before the applier's `intoNs` or `mapNs`.
    pub namespace: String,
    pub stage: JobStage,
    /// The template's `ttlSecondsAfterFinished`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_seconds: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq, Serialize)]
pub(crate) enum JobStage {
    /// It does not exist yet, or is suspended. Either way it has never run.
    Planned,
    /// It was seen, and may have been let go since. From here on it is never created.
    Released,
    /// It was seen running.
    Started,
    Complete,
    Failed,
}

impl Record {
    /// The run, if it still has the turn.
    pub fn active(&self) -> Option<&Run> {
        self.run.as_ref().filter(|run| matches!(run.status, Status::Running | Status::Failed))
    }

    pub fn has_handled(&self, value: &str) -> bool {
        self.handled.contains(&fingerprint(value))
    }

    pub fn remember(&mut self, value: &str) {
        self.forget(value);
        self.handled.push(fingerprint(value));
        self.handled.drain(..self.handled.len().saturating_sub(HISTORY));
    }

    pub fn forget(&mut self, value: &str) {
        let fingerprint = fingerprint(value);
        self.handled.retain(|known| *known != fingerprint);
    }
}

impl Run {
    /// Whether one of its Jobs may be running now.
    pub fn is_busy(&self) -> bool {
        self.jobs.values().any(Job::is_in_flight)
    }

    pub fn has_completed(&self, phase: &str) -> bool {
        self.jobs.get(phase).is_some_and(|job| job.stage == JobStage::Complete)
    }
}

impl Job {
    pub fn is_in_flight(&self) -> bool {
        matches!(self.stage, JobStage::Released | JobStage::Started)
    }
}

/// 16 hex digits that stand for a text.
pub(crate) fn fingerprint(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}
