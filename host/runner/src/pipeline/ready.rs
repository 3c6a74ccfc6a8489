//! Gets one step ready: its function, its checked options, and what they ask of the host.

use std::sync::Arc;
use std::time::Duration;

use pkgfn_sdk::client::Input;
use pkgfn_sdk::proto::Call;
use pkgfn_sdk::{Error, Result, Stage, capability};
use serde_json::Value;

use crate::{App, Directory, Handle, Step, Surroundings};

/// A step that can run.
pub struct ReadyStep<'a> {
    /// The step as written.
    pub step: &'a Step,
    pub(super) function: Arc<Handle>,
    /// Its request, less what earlier steps make.
    pub(super) input: Input,
}

impl<'a> ReadyStep<'a> {
    pub(super) async fn prepare(
        app: &App,
        step: &'a Step,
        directory: &dyn Directory,
        surroundings: &Surroundings,
    ) -> Result<Self> {
        let (function, options) = check(step, directory).await?;
        let needs = function.description.schema.needs(&options);
        let mut input = Input::default();
        for (kind, name) in &needs.references {
            let reference = surroundings.reference(*kind, &app.metadata.namespace, name).await;
            input.references.push(reference.map_err(|error| step.origin.place(error))?);
        }
        input.call = Call {
            options: options.to_string().into(),
            step: step.to_string(),
            app: Some(app.metadata.clone()),
            capabilities: vec![capability::OBSERVE.into(), capability::STATE.into()],
            cluster_facts: if needs.cluster_facts { Some(surroundings.cluster_facts().await?) } else { None },
            network: surroundings.network.clone(),
        };
        Ok(Self { step, function, input })
    }

    /// Whether the step's function declares a capability.
    pub fn can(&self, capability: &str) -> bool {
        self.function.description.can(capability)
    }

    pub(super) fn timeout(&self) -> Duration {
        self.step.timeout.unwrap_or(match self.step.stage {
            Stage::Fetch => Duration::from_mins(10),
            Stage::Template => Duration::from_mins(5),
            // The applier has shorter limits of its own, and explains them better.
            Stage::Deploy | Stage::Unspecified => Duration::from_hours(1),
        })
    }
}

/// Finds a step's function, and returns it with the options as it will get them.
pub async fn check(step: &Step, directory: &dyn Directory) -> Result<(Arc<Handle>, Value)> {
    let here = |error| step.origin.parent().place(error);
    let function = directory.find(step).await.map_err(here)?;
    let description = &function.description;
    if !description.stages.contains(&step.stage) {
        let stages: Vec<_> = description.stages.iter().map(Stage::to_string).collect();
        let error = Error::new(format!("`{}` is not a {} function", step.function, step.stage));
        return Err(here(error.help(format_args!("use it under: {}", stages.join(", ")))));
    }
    let options =
        description.schema.check(step.options.clone(), |pointer, error| step.origin.join(pointer).place(error))?;
    if description.can(capability::CHECK) {
        function.client.check(&options).await.map_err(|error| step.origin.place(error))?;
    }
    Ok((function, options))
}
