//! Judges from its status whether an object is ready.

mod builtin;
mod rules;
mod state;

pub use self::builtin::{minimum_replicas, pod};
pub use self::state::{Phase, State};
use crate::config::{self, Config};
use crate::object::Object;
use crate::value::{items, text};

/// The state of `object`. An object that nothing is known about is ready as soon as it exists.
pub fn evaluate(config: &Config, object: &Object, ignore_failing_apis: bool) -> State {
    if let Some(state) = builtin::carvel(object) {
        return state;
    }
    if object.is_terminating() {
        return terminating(object);
    }
    match wait_rule(config, object) {
        Some(rule) => rules::evaluate(rule, object),
        None => builtin::evaluate(object, ignore_failing_apis),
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
