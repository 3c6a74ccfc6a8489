//! What a person tells an operation, by an annotation on the ConfigMap that holds the app's state.

use pkgfn_sdk::{Query, Result};

use crate::scene::Scene;

const PREFIX: &str = "operations.pkgfn.carvel.dev/";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Retry,
    Abandon,
}

impl Order {
    /// The order for an attempt. It names the attempt, so an annotation that is left in place cannot cause a loop.
    pub fn read(scene: &Scene<'_>, operation: &str, attempt: u32) -> Result<Option<Self>> {
        let Some(holder) = scene.observe_one(&holder(scene))? else { return Ok(None) };
        let written = &holder["metadata"]["annotations"][format!("{PREFIX}{operation}")];
        Ok([Self::Retry, Self::Abandon].into_iter().find(|order| *written == order.text(attempt)))
    }

    /// The command that gives the order.
    pub fn command(self, scene: &Scene<'_>, operation: &str, attempt: u32) -> String {
        let (Query { namespace, name, .. }, order) = (holder(scene), self.text(attempt));
        format!("kubectl annotate --overwrite -n {namespace} configmap {name} {PREFIX}{operation}={order}")
    }

    pub fn text(self, attempt: u32) -> String {
        format!("{}-{attempt}", if self == Self::Retry { "retry" } else { "abandon" })
    }
}

pub(crate) fn holder(scene: &Scene<'_>) -> Query {
    let name = format!("{}.pkgfn-state", scene.target.name);
    scene.query("v1", "ConfigMap", Some(&scene.target.record_namespace), &name)
}
