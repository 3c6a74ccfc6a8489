//! What a person tells an operation, by an annotation on the ConfigMap that holds the app's state.

use pkgfn_sdk::{Query, Result};

use crate::call::Call;

const PREFIX: &str = "operations.pkgfn.carvel.dev/";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ManualAction {
    Retry,
    Abandon,
}

impl ManualAction {
    /// The action for an attempt. It names the attempt, so an annotation that is left in place cannot cause a loop.
    pub fn read(call: &Call<'_>, operation: &str, attempt: u32) -> Result<Option<Self>> {
        let Some(state_config_map) = call.observe_one(&state_config_map(call))? else { return Ok(None) };
        let written = &state_config_map["metadata"]["annotations"][format!("{PREFIX}{operation}")];
        Ok([Self::Retry, Self::Abandon].into_iter().find(|action| *written == action.text(attempt)))
    }

    /// The command that asks for the action.
    pub fn command(self, call: &Call<'_>, operation: &str, attempt: u32) -> String {
        let (Query { namespace, name, .. }, action) = (state_config_map(call), self.text(attempt));
        format!("kubectl annotate --overwrite -n {namespace} configmap {name} {PREFIX}{operation}={action}")
    }

    pub fn text(self, attempt: u32) -> String {
        format!("{}-{attempt}", if self == Self::Retry { "retry" } else { "abandon" })
    }
}

pub(crate) fn state_config_map(call: &Call<'_>) -> Query {
    let name = format!("{}.pkgfn-state", call.target.name);
    call.query("v1", "ConfigMap", Some(&call.target.record_namespace), &name)
}
