//! Reads what the plan names for one step.

use std::sync::Arc;

use pkgfn_inputs::values_in_reference;
use pkgfn_planner::{App, PlannedStep, Step, Values};
use pkgfn_sdk::proto::{Call, reference::Kind};
use pkgfn_sdk::{Result, capability};
use pkgfn_wire::Input;

use super::secrets::Secrets;
use crate::directory::Handle;
use crate::environment::Environment;

/// A step that can run.
pub struct ReadyStep {
    pub planned: PlannedStep,
    pub function: Arc<Handle>,
    /// The function's server that has just checked the options, if it says which it is.
    pub instance: String,
    /// Its request, less what earlier steps make.
    pub input: Input,
}

impl ReadyStep {
    pub async fn new(
        app: &App,
        planned: PlannedStep,
        function: Arc<Handle>,
        instance: String,
        environment: &Environment,
        secrets: &Secrets,
    ) -> Result<Self> {
        let read = async |kind, name: &str| {
            let reference = environment.reference(kind, &app.metadata.namespace, name).await?;
            app.install.check_keys(&reference).map(|()| reference)
        };
        let mut input = Input::default();
        for (kind, name) in &planned.inputs.references {
            input.references.push(read(*kind, name).await.map_err(|error| planned.step.origin.place(error))?);
        }
        for values in &planned.values {
            // kapp-controller does not say which of the files that it has read came from a Secret.
            let (files, are_secret) = match values {
                Values::Secret(name) => (values_in_reference(&read(Kind::Secret, name).await?), true),
                Values::File(file) => (vec![file.clone()], environment.is_bridged),
            };
            files.iter().filter(|_| are_secret).for_each(|file| secrets.add(file.data.clone()));
            input.values.extend(files);
        }
        let mut capabilities = vec![capability::OBSERVE.into(), capability::STATE.into(), capability::NOTES.into()];
        capabilities.extend(environment.has_objects().then(|| capability::LOOKUP.into()));
        capabilities.extend(environment.explains.then(|| pkgfn_explain::CAPABILITY.into()));
        input.call = Call {
            options: planned.options.to_string().into(),
            step: planned.step.to_string(),
            app: Some(app.metadata.clone()),
            capabilities,
            cluster_facts: if planned.inputs.cluster_facts { Some(environment.cluster_facts().await?) } else { None },
            network: environment.network.clone(),
        };
        Ok(Self { planned, function, instance, input })
    }

    pub fn step(&self) -> &Step {
        &self.planned.step
    }
}
