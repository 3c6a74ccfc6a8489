//! An App whose steps have been found and checked, ready to run stage by stage.

mod ciphertext;
mod deploy;
mod fetch;
mod ready;
mod secrets;
mod stream;
mod template;

pub use deploy::{Action, Turn, Waiting};
use futures::future::BoxFuture;
use pkgfn_sdk::client::{Host, Input, Method};
use pkgfn_sdk::{Deployed, Error, Event, Query, Result, Stage};
use ready::ReadyStep;
pub use ready::check as check_step;
use secrets::Secrets;
use serde_json::Value;
pub use template::Rendering;

use crate::{App, Directory, Progress, Step, Surroundings, Update};

/// Runs one App.
pub struct Pipeline<'a> {
    app: &'a App,
    surroundings: &'a Surroundings,
    progress: &'a dyn Progress,
    steps: Vec<ReadyStep<'a>>,
    secrets: Secrets,
}

impl<'a> Pipeline<'a> {
    /// Finds the function of each step in the `run` stages, checks its options, and reads the Secrets and ConfigMaps
    /// that they name. Steps in the `check` stages are only checked. All that is wrong is reported at once, and no step
    /// has run.
    pub async fn prepare(
        app: &'a App,
        (run, check): (&[Stage], &[Stage]),
        directory: &dyn Directory,
        surroundings: &'a Surroundings,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let mut pipeline = Self { app, surroundings, progress, steps: Vec::new(), secrets: Secrets::default() };
        surroundings.secrets.iter().for_each(|data| pipeline.secrets.add(data.clone()));
        let empty = run.iter().filter(|stage| app.stage(**stage).next().is_none());
        let mut errors: Vec<_> =
            empty.map(|stage| Error::new(format!("`{}` has no {stage} step", app.metadata.name))).collect();
        for step in &app.steps {
            let result = if run.contains(&step.stage) {
                ReadyStep::prepare(app, step, directory, surroundings).await.map(|ready| pipeline.steps.push(ready))
            } else if check.contains(&step.stage) && !directory.needs_image(step) {
                ready::check(step, directory).await.map(drop)
            } else {
                Ok(())
            };
            errors.extend(result.err().map(|error| error.context(step)));
        }
        Error::check(errors)?;
        pipeline.check_folders()?;
        pipeline.check_applier()?;
        pipeline.add_install_values().await?;
        Ok(pipeline)
    }

    /// The App that it runs.
    pub fn app(&self) -> &'a App {
        self.app
    }

    /// The steps of a stage that is going to run.
    fn stage(&self, stage: Stage) -> impl Iterator<Item = &ReadyStep<'a>> {
        self.steps.iter().filter(move |ready| ready.step.stage == stage)
    }

    /// Reports a step's start and end, and names it in its error, which it clears of Secrets.
    async fn tracked<T>(&self, step: &Step, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.progress.update(step, Update::Started);
        let result = work.await;
        self.progress.update(step, if result.is_ok() { Update::Finished } else { Update::Failed });
        result.map_err(|error| self.secrets.hide_error(&error).context(step))
    }
}

/// What the pipeline does for one running step.
struct StepHost<'a> {
    pipeline: &'a Pipeline<'a>,
    ready: &'a ReadyStep<'a>,
    /// Hears each event before the front does.
    listener: &'a (dyn Fn(&Event) + Sync),
}

impl<'a> StepHost<'a> {
    fn new(pipeline: &'a Pipeline<'a>, ready: &'a ReadyStep<'a>) -> Self {
        Self { pipeline, ready, listener: &|_| {} }
    }

    /// Calls a deploy step, and clears what it says of Secrets before any of that is saved or shown.
    async fn deploy(&self, method: Method, input: Input) -> Result<Deployed> {
        let (ready, secrets) = (self.ready, &self.pipeline.secrets);
        secrets.enter(ready.step, &input);
        let is_first_pass = input.deployment.as_ref().is_some_and(|deployment| deployment.pass == 1);
        if let (Some(yaml), Some(destination)) = (&input.yaml, &self.pipeline.surroundings.destination)
            && is_first_pass
            && ready.can(pkgfn_sdk::capability::APPLY)
        {
            ciphertext::check_kinds(self.pipeline.sops_step(), yaml, &destination.cluster).await?;
        }
        let mut deployed = ready.function.client.deploy(method, input, ready.timeout(), self).await?;
        for condition in &mut deployed.conditions {
            [&mut condition.reason, &mut condition.message].into_iter().for_each(|text| secrets.hide(text));
        }
        deployed.deferred_failure = deployed.deferred_failure.map(|error| secrets.hide_error(&error));
        Ok(deployed)
    }
}

impl Host for StepHost<'_> {
    fn event(&self, mut event: Event) {
        (self.listener)(&event);
        self.pipeline.secrets.hide_event(&mut event);
        self.pipeline.progress.update(self.ready.step, Update::Event(event));
    }

    fn observe<'a>(&'a self, query: &'a Query) -> BoxFuture<'a, Result<Vec<Value>>> {
        Box::pin(async move {
            if !self.ready.can(pkgfn_sdk::capability::OBSERVE) {
                return Err(Error::new("the function asks for objects, but does not declare the `observe` capability"));
            }
            let objects = self.pipeline.surroundings.observe(self.pipeline.app, query).await?;
            self.pipeline.secrets.observed(&objects);
            Ok(objects)
        })
    }
}
