//! Readiness by a package's own wait rule.

use serde_json::Value;

use super::state::{Phase, State, condition, explain, outdated};
use crate::config::{Wait, WaitCondition};
use crate::object::Object;
use crate::value::text;

pub fn evaluate(rule: &Wait, object: &Object) -> State {
    if rule.observed_generation
        && let Some(state) = outdated(object, object.status())
    {
        return state;
    }
    match &rule.script {
        Some(script) => {
            script.is_done(&object.body()).map_or_else(|error| State::failed(error.0), |done| scripted(&done))
        }
        None => by_conditions(&rule.conditions, object),
    }
}

fn scripted(result: &Value) -> State {
    let phase = match ["done", "successful", "unblockChanges"].map(|field| result[field] == true) {
        [true, true, _] => Phase::Ready,
        [true, false, _] => Phase::Failed,
        [false, _, true] => Phase::Unblocking,
        [false, _, false] => Phase::Ongoing,
    };
    State::new(phase, text(&result["message"]))
}

/// Of all that the conditions say, a failure counts most, then a success.
fn by_conditions(wanted: &[WaitCondition], object: &Object) -> State {
    let comparison = |wanted: &WaitCondition| {
        let found = condition(object, &wanted.kind, &wanted.status)?;
        if wanted.observed_generation
            && let Some(state) = outdated(object, found)
        {
            return Some(state);
        }
        let (phase, words) = match wanted {
            WaitCondition { failure: true, .. } => (Phase::Failed, "Encountered failure condition"),
            WaitCondition { success: true, .. } => (Phase::Ready, "Encountered successful condition"),
            WaitCondition { unblocks: true, .. } => (Phase::Unblocking, "Allowing blocked changes to proceed on"),
            _ => return None,
        };
        Some(State::new(phase, format!("{words} {} == {}: {}", wanted.kind, wanted.status, explain(found))))
    };
    let rank = |state: &State| {
        [Phase::Failed, Phase::Ready, Phase::Ongoing, Phase::Unblocking].iter().position(|phase| *phase == state.phase)
    };
    let strongest = wanted.iter().filter_map(comparison).min_by_key(rank);
    strongest.unwrap_or_else(|| State::ongoing("No failing or successful conditions found"))
}
