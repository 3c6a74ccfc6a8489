//! Conditions, and writing a status.

use jiff::Timestamp;
use kube::api::ObjectMeta;
use serde_json::{Map, Value};

use crate::resources::Condition;

/// What a condition is to say.
#[derive(Clone)]
pub struct ConditionState {
    pub holds: bool,
    pub reason: String,
    pub message: String,
}

impl ConditionState {
    pub fn yes(reason: &str, message: impl ToString) -> Self {
        Self { holds: true, ..Self::no(reason, message) }
    }

    pub fn no(reason: &str, message: impl ToString) -> Self {
        Self { holds: false, reason: reason.into(), message: message.to_string() }
    }

    /// What another resource's condition says.
    pub fn of(condition: &Condition) -> Self {
        Self { holds: condition.is_true(), ..Self::no(&condition.reason, &condition.message) }
    }

    /// The condition, with the time of an earlier one that has the same status.
    pub fn condition(self, kind: &str, object: &ObjectMeta, earlier: &[Condition], now: Timestamp) -> Condition {
        let earlier = earlier.iter().find(|earlier| earlier.kind == kind && earlier.is_true() == self.holds);
        Condition {
            kind: kind.into(),
            status: if self.holds { "True" } else { "False" }.into(),
            reason: self.reason,
            message: self.message,
            observed_generation: object.generation,
            last_transition_time: earlier.map_or_else(|| format!("{now:.0}"), |it| it.last_transition_time.clone()),
        }
    }
}

/// The merge patch that turns one status into another, if they differ.
pub fn merge_patch(old: &Value, new: &Value) -> Option<Value> {
    if old == new {
        return None;
    }
    let (Value::Object(old_fields), Value::Object(new_fields)) = (old, new) else { return Some(new.clone()) };
    let keys = old_fields.keys().chain(new_fields.keys());
    Some(keys.filter_map(|key| Some((key.clone(), merge_patch(&old[key], &new[key])?))).collect::<Map<_, _>>().into())
}
