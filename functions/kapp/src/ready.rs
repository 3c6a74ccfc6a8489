//! Judges from its status whether an object is ready.

mod builtin;
mod rules;

use serde_json::Value;

pub use self::builtin::{minimum_replicas, pod};
use crate::config::{self, Config};
use crate::object::Object;
use crate::value::{count, items, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Ready,
    Failed,
    Ongoing,
    /// Ongoing, but the changes that come after it may start.
    Unblocking,
}

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub phase: Phase,
    pub reason: String,
}

impl State {
    pub const READY: Self = Self { phase: Phase::Ready, reason: String::new() };

    pub fn new(phase: Phase, reason: impl Into<String>) -> Self {
        Self { phase, reason: reason.into() }
    }

    pub fn ongoing(reason: impl Into<String>) -> Self {
        Self::new(Phase::Ongoing, reason)
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self::new(Phase::Failed, reason)
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Ready | Phase::Failed)
    }

    /// kapp's word for the phase.
    pub fn word(&self) -> &'static str {
        match self.phase {
            Phase::Ready => "ok",
            Phase::Failed => "fail",
            Phase::Ongoing | Phase::Unblocking => "ongoing",
        }
    }
}

/// The state of `object`. An object that nothing is known about is ready as soon as it exists.
pub fn judge(config: &Config, object: &Object, ignore_failing_apis: bool) -> State {
    if let Some(state) = builtin::carvel(object) {
        return state;
    }
    if object.is_terminating() {
        return terminating(object);
    }
    match wait_rule(config, object) {
        Some(rule) => rules::judge(rule, object),
        None => builtin::judge(object, ignore_failing_apis),
    }
}

pub fn wait_rule<'a>(config: &'a Config, object: &Object) -> Option<&'a config::Wait> {
    config::matching(&config.wait, object).first().copied()
}

/// The state of an object that should be gone.
pub fn terminating(object: &Object) -> State {
    let finalizers: Vec<&str> = items(object.metadata("finalizers")).iter().map(text).collect();
    if finalizers.is_empty() {
        State::ongoing("Deleting")
    } else {
        State::ongoing(format!("Waiting on finalizers: {}", finalizers.join(", ")))
    }
}

fn conditions(object: &Object) -> &[Value] {
    items(&object.status()["conditions"])
}

fn condition<'a>(object: &'a Object, kind: &str, status: &str) -> Option<&'a Value> {
    conditions(object).iter().find(|condition| condition["type"] == kind && condition["status"] == status)
}

/// The reason and message of a condition, or of a container's state.
fn explain(condition: &Value) -> String {
    match (text(&condition["reason"]), text(&condition["message"])) {
        (only, "") | ("", only) => only.to_owned(),
        (reason, message) => format!("{reason} (message: {message})"),
    }
}

/// Ongoing, if `status` (the object's, or one of its conditions) is about an earlier generation.
fn outdated(object: &Object, status: &Value) -> Option<State> {
    let generation = count(object.metadata("generation"));
    (count(&status["observedGeneration"]) != generation)
        .then(|| State::ongoing(format!("Waiting for generation {generation} to be observed")))
}
