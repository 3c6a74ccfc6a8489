//! A plan whose steps have all that they need, ready to run stage by stage.

mod ciphertext;
mod deploy;
mod fetch;
mod notes;
mod ready;
mod remarks;
mod reuse;
mod secrets;
mod stream;
mod template;
mod values;

use std::sync::Arc;

pub use deploy::{Action, Turn, Waiting};
use futures::future::BoxFuture;
use pkgfn_explain::Remark;
use pkgfn_planner::{App, Plan, Step};
use pkgfn_sdk::{Bytes, Change, Deployed, Error, Event, Query, Result, Stage};
use pkgfn_wire::{Host, Input, Method};
use ready::ReadyStep;
use secrets::Secrets;
use serde_json::Value;
pub use template::Rendering;
use tracing::Instrument;

use crate::environment::{Environment, SopsStep};
use crate::functions::Functions;
use crate::progress::{Progress, Update};
use crate::reuse::Reuse;

/// Runs one App.
#[derive(Clone)]
pub struct Pipeline<'a> {
    app: App,
    environment: &'a Environment,
    progress: &'a dyn Progress,
    steps: Arc<[ReadyStep]>,
    secrets: Arc<Secrets>,
    reuse: Option<Reuse<'a>>,
}

impl<'a> Pipeline<'a> {
    /// Has each function check its options, and reads what the plan names. All that is wrong is reported at once, and
    /// no step has run.
    pub async fn new(
        Plan { app, steps, checked }: Plan,
        functions: &Functions,
        environment: &'a Environment,
        progress: &'a dyn Progress,
    ) -> Result<Self> {
        let (mut ready, mut errors, secrets) = (Vec::new(), Vec::new(), Secrets::new(progress.audience()));
        environment.secrets.iter().for_each(|data| secrets.add(data.clone()));
        for (planned, runs) in steps.into_iter().map(|it| (it, true)).chain(checked.into_iter().map(|it| (it, false))) {
            let name = planned.step.to_string();
            let prepared = async {
                let function = functions.get(&planned.step).ok_or_else(|| Error::new("its function is not at hand"))?;
                let instance = function.checked_by(&planned.step, &planned.options).await?;
                if runs {
                    ready.push(ReadyStep::new(&app, planned, function.clone(), instance, environment, &secrets).await?);
                }
                Ok::<_, Error>(())
            };
            errors.extend(prepared.await.err().map(|error| error.context(name)));
        }
        Error::check(errors)?;
        Ok(Self { app, environment, progress, steps: ready.into(), secrets: secrets.into(), reuse: None })
    }

    /// Lets its template steps give again what they gave in the App's last reconcile.
    #[must_use]
    pub fn reusing(self, reuse: Option<Reuse<'a>>) -> Self {
        Self { reuse, ..self }
    }

    /// The App that it runs.
    pub fn app(&self) -> &App {
        &self.app
    }

    /// The data of the Secrets that have reached a step so far, for [`Environment::secrets`] of a later run.
    pub fn secrets(&self) -> Vec<Bytes> {
        self.secrets.data()
    }

    /// The same, less the Secrets that the steps have rendered.
    pub fn given_secrets(&self) -> Vec<Bytes> {
        self.secrets.given()
    }

    /// Clears a comparison of renders of the Secrets that reached any of their pipelines, or that are among their
    /// documents.
    pub fn hide_in_changes(renders: &[(&Pipeline<'_>, &Bytes)], changes: Result<Vec<Change>>) -> Result<Vec<Change>> {
        let secrets = Secrets::default();
        for (pipeline, yaml) in renders {
            pipeline.secrets().into_iter().for_each(|data| secrets.add(data));
            secrets.add_documents(yaml);
        }
        let mut changes = changes.map_err(|error| secrets.hide_error(&error))?;
        changes.iter_mut().for_each(|change| secrets.hide_change(change));
        Ok(changes)
    }

    /// Whether the App has a sops step, in this run or beside it.
    pub fn sops_step(&self) -> SopsStep {
        if self.steps.iter().any(|ready| ready.planned.decrypts) { SopsStep::Present } else { self.environment.sops }
    }

    /// The steps of a stage that is going to run.
    fn stage(&self, stage: Stage) -> impl Iterator<Item = &ReadyStep> {
        self.steps.iter().filter(move |ready| ready.step().stage == stage)
    }

    /// Reports a step's start and end, and names it in its error, which it clears of Secrets.
    async fn tracked<T>(&self, step: &Step, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.progress.update(step, Update::Started);
        let pkgfn_sdk::App { namespace, name, .. } = &self.app.metadata;
        let span =
            tracing::info_span!("call", app = %format_args!("{namespace}/{name}"), %step, function = %step.function);
        let result = work.instrument(span).await;
        self.progress.update(step, if result.is_ok() { Update::Finished } else { Update::Failed });
        result.map_err(|error| self.secrets.explain(&error, self.progress).context(step))
    }
}

/// What the pipeline does for one running step.
struct StepHost<'a> {
    pipeline: &'a Pipeline<'a>,
    ready: &'a ReadyStep,
    /// Hears each event before the front does.
    listener: &'a (dyn Fn(&Event) + Sync),
}

impl<'a> StepHost<'a> {
    fn new(pipeline: &'a Pipeline<'a>, ready: &'a ReadyStep) -> Self {
        Self { pipeline, ready, listener: &|_| {} }
    }

    /// Calls a deploy step, and clears what it says of Secrets before any of that is saved or shown.
    async fn deploy(&self, method: Method, mut input: Input) -> Result<Deployed> {
        let (ready, secrets) = (self.ready, &self.pipeline.secrets);
        let notes = notes::withhold(&ready.planned, &mut input)?;
        secrets.enter(ready.step(), &input);
        let is_first_pass = input.deployment.as_ref().is_some_and(|deployment| deployment.pass == 1);
        if let (Some(yaml), Some(destination)) = (&input.yaml, &self.pipeline.environment.destination)
            && is_first_pass
            && ready.planned.can(pkgfn_sdk::capability::APPLY)
        {
            ciphertext::check_kinds(self.pipeline.sops_step(), yaml, &destination.cluster).await?;
        }
        if let Some(yaml) = input.yaml.as_mut().filter(|_| ready.planned.can(pkgfn_sdk::capability::APPLY))
            && let Some(compiled) = self.pipeline.environment.compiler.for_deploy(yaml)?
        {
            *yaml = pkgfn_wire::notes::join(
                &pkgfn_wire::notes::split(yaml).0,
                pkgfn_wire::notes::split(&compiled.into()).1,
            );
        }
        let mut deployed: Deployed = ready.function.client.call(method, input, ready.planned.timeout, self).await?;
        deployed.yaml = deployed.yaml.map(|yaml| pkgfn_wire::notes::join(&notes, yaml));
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
        match Remark::read(&event) {
            Some(remark) => event = remarks::hide(&self.pipeline.secrets, remark).to_event(),
            None => self.pipeline.secrets.hide_event(&mut event),
        }
        self.pipeline.progress.update(self.ready.step(), Update::Event(event));
    }

    /// A chart that stops at each object that it misses learns of one in each round.
    fn most_rounds(&self) -> usize {
        if self.ready.planned.can(pkgfn_sdk::capability::LOOKUP) { 100 } else { pkgfn_wire::client::MAX_OBSERVE_ROUNDS }
    }

    fn observe<'a>(&'a self, query: &'a Query) -> BoxFuture<'a, Result<Vec<Value>>> {
        Box::pin(async move {
            if !self.ready.planned.can(pkgfn_sdk::capability::OBSERVE) {
                return Err(Error::new("the function asks for objects, but does not declare the `observe` capability"));
            }
            let Pipeline { environment, app, .. } = self.pipeline;
            let objects = match self.ready.planned.can(pkgfn_sdk::capability::LOOKUP) {
                true => environment.look_up(app, query).await?,
                false => environment.observe(app, query).await?,
            };
            self.pipeline.secrets.observed(&objects);
            Ok(objects)
        })
    }
}
