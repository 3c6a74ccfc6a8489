//! The deploy stage: steps around one applier, repeated until they settle.

mod dependencies;
mod gate;
mod waiting;

use std::fmt::Display;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use gate::Trial;
use parking_lot::Mutex;
use pkgfn_planner::Step;
use pkgfn_sdk::capability::SERVER_DRY_RUN;
use pkgfn_sdk::proto::{Deployment, Log, change::Operation, deployment::Position, log::Level};
use pkgfn_sdk::{Bytes, Change, Condition, Deployed, Error, Event, Result, Stage, capability};
use pkgfn_wire::Method;
use waiting::Probe;
pub use waiting::Waiting;

use super::{Pipeline, ReadyStep, StepHost};
use crate::environment::Destination;
use crate::progress::Update;
use crate::state::{Saved, Store};

const MAX_STATE_BYTES: usize = 64 << 10;

/// What the deploy stage is asked to do.
#[derive(Clone, Debug)]
pub enum Action {
    /// Make the cluster match this YAML stream.
    Deploy(Bytes),
    /// Remove the app.
    Delete,
    /// Report on the app.
    Inspect,
}

/// How a run ended in which no step had an error.
pub struct Turn {
    /// What the stage waits for, unless it has settled.
    pub unsettled: Option<Error>,
    /// The deferred failures of the last pass.
    pub failures: Vec<Error>,
    /// Follows the steps of a deploy that are behind either.
    pub waiting: Option<Waiting>,
}

/// How long a run makes passes.
#[derive(Clone, Copy)]
enum Pace {
    /// One, as a dry run.
    Dry,
    /// The same, with each change sent to the API server.
    ServerDry,
    /// Until this time has passed.
    Patient(Duration),
    /// While the next pass is due within this time.
    Brief(Duration),
}

/// One run of the stage.
struct Run<'a> {
    pipeline: &'a Pipeline<'a>,
    destination: &'a Destination,
    store: Store<'a>,
    method: Method,
    dry_run: bool,
    asks_server: bool,
    /// The number of the current pass, from 1.
    pass: u32,
    deploy_id: String,
    /// Whether the id is saved while the deploy is unsettled.
    is_resumable: bool,
    /// Whether the deploy goes on in a later run, if this one ends here.
    is_open: bool,
    /// The deferred failures of the current pass.
    failures: Vec<Error>,
    /// The steps of the current pass that have work left.
    probes: Vec<Probe>,
}

/// A step that wants another pass.
struct Unsettled<'a> {
    step: &'a Step,
    wait: Duration,
    conditions: Vec<Condition>,
}

impl Pipeline<'_> {
    /// Makes one pass that reports what would change, and changes nothing.
    pub async fn dry_run(&self, action: Action) -> Result<()> {
        Error::check(self.run(action, Pace::Dry).await?.failures)
    }

    /// The same, where the applier also has the API server validate each change. It fails if the applier cannot.
    pub async fn server_dry_run(&self, action: Action) -> Result<()> {
        let mut appliers = self.stage(Stage::Deploy).filter(|ready| ready.planned.position == Position::Apply);
        if let Some(ready) = appliers.find(|ready| !ready.planned.can(SERVER_DRY_RUN)) {
            let error =
                Error::new(format!("the function lacks the `{SERVER_DRY_RUN}` capability, so nothing was validated"));
            return Err(error.context(ready.step()).help("use a newer version of it, or leave out --server-dry-run"));
        }
        Error::check(self.run(action, Pace::ServerDry).await?.failures)
    }

    /// Runs the stage until it settles or `patience` runs out. The next run resumes from the saved state.
    pub async fn deploy(&self, action: Action, patience: Duration) -> Result<()> {
        let Turn { unsettled, failures, .. } = self.run(action, Pace::Patient(patience)).await?;
        Error::check(failures.into_iter().chain(unsettled.map(|error| error.help("the next run resumes from here"))))
    }

    /// The same for a caller that others queue behind, and that comes back when [`Turn::waiting`] has news.
    pub async fn take_turn(&self, action: Action, time: Duration) -> Result<Turn> {
        self.run(action, Pace::Brief(time)).await
    }

    /// A dry run that fails counts as a change, since it may lack only what a dependency brings, such as a CRD.
    fn has_changes<'s>(&'s self, yaml: &'s Bytes) -> BoxFuture<'s, bool> {
        Box::pin(async {
            let trial = Trial::default();
            let quiet = Pipeline { progress: &trial, ..self.clone() };
            quiet.dry_run(Action::Deploy(yaml.clone())).await.is_err() || trial.has_changes()
        })
    }

    async fn run(&self, action: Action, pace: Pace) -> Result<Turn> {
        let destination = self.environment.destination.as_ref().ok_or_else(|| Error::new("there is no cluster"))?;
        let (method, yaml) = match action {
            Action::Deploy(yaml) => (Method::Deploy, Some(yaml)),
            Action::Delete => (Method::Delete, None),
            Action::Inspect => (Method::Inspect, None),
        };
        let mut store = Store::empty(&destination.cluster, &destination.target);
        let keeps_state = self.stage(Stage::Deploy).any(|ready| ready.planned.can(capability::STATE));
        // A delete also clears the state of steps that the App no longer has.
        if method == Method::Delete || keeps_state {
            store.load().await?;
        }
        let pace = if method == Method::Inspect { Pace::Dry } else { pace };
        let dry_run = matches!(pace, Pace::Dry | Pace::ServerDry);
        let resumed = store.deploy_id.clone().filter(|_| method == Method::Deploy);
        // A deploy that is under way goes on, since an operation may be holding the app's workloads.
        if let (Some(yaml), None, Pace::Patient(time) | Pace::Brief(time)) = (&yaml, &resumed, pace)
            && let Some((reason, dependencies)) = gate::wait(self, time, self.has_changes(yaml)).await?
        {
            let waiting = Some(Waiting::for_dependencies(dependencies));
            return Ok(Turn { unsettled: Some(reason), failures: Vec::new(), waiting });
        }
        let mut run = Run {
            pipeline: self,
            destination,
            store,
            method,
            dry_run,
            asks_server: matches!(pace, Pace::ServerDry),
            pass: 1,
            is_resumable: keeps_state && method == Method::Deploy && !dry_run,
            is_open: resumed.is_some(),
            deploy_id: resumed.unwrap_or_else(|| jiff::Timestamp::now().as_nanosecond().to_string()),
            failures: Vec::new(),
            probes: Vec::new(),
        };
        let passes = run.passes(yaml, pace).await;
        let closed = run.close().await;
        let unsettled = passes?;
        closed?;
        if method == Method::Delete && !dry_run && unsettled.is_none() && run.failures.is_empty() {
            run.store.delete().await?;
        }
        Ok(Turn { unsettled, failures: run.failures, waiting: Waiting::new(self, run.probes) })
    }
}

impl<'a> Run<'a> {
    /// Returns what the stage still waits for.
    async fn passes(&mut self, yaml: Option<Bytes>, pace: Pace) -> Result<Option<Error>> {
        let started = Instant::now();
        while let Some(unsettled) = self.pass(yaml.clone()).await? {
            let (Pace::Patient(time) | Pace::Brief(time)) = pace else { break };
            let (left, wait) = (time.saturating_sub(started.elapsed()), unsettled.wait);
            // Only a second pass tells a step that its documents were applied, so there is always one.
            let pause = match pace {
                // kapp-controller repeats an unfinished delete at once, so that one uses up its time.
                Pace::Brief(_) if wait > left && (self.method != Method::Delete || left.is_zero()) => match self.pass {
                    1 => Duration::ZERO,
                    _ => return Ok(Some(unsettled.describe("not finished yet"))),
                },
                _ if left.is_zero() && self.pass > 1 => {
                    return Ok(Some(unsettled.describe(format_args!("not finished after {time:?}"))));
                }
                _ => wait.min(left),
            };
            tokio::time::sleep(pause).await;
            self.store.refresh().await?;
            self.pass += 1;
        }
        Ok(None)
    }

    /// Forgets the id of a deploy that has ended. Until then a kill leaves it for the next run.
    async fn close(&mut self) -> Result<()> {
        if self.is_resumable && !self.is_open {
            self.store.deploy_id = None;
            self.store.save_deploy_id().await?;
        }
        Ok(())
    }

    /// Runs each step once, and returns the one that wants the next pass soonest.
    async fn pass(&mut self, mut yaml: Option<Bytes>) -> Result<Option<Unsettled<'a>>> {
        let pipeline = self.pipeline;
        let (changes, mut unsettled) = (Mutex::new(Vec::new()), Vec::new());
        self.failures.clear();
        self.probes.clear();
        for ready in pipeline.stage(Stage::Deploy) {
            let position = ready.planned.position;
            let is_held_up = !unsettled.is_empty() || !self.failures.is_empty();
            if position == Position::Apply && self.method == Method::Delete && !self.dry_run && is_held_up {
                break;
            }
            let deployed = pipeline.tracked(ready.step(), self.call(ready, yaml.clone(), &changes)).await;
            // What the applier fails on, such as a Job with a nonce, may need a new id. So the deploy outlasts that
            // failure only if it has been applied before, and a step is still in the middle of its work.
            if deployed.is_err() && position == Position::Apply {
                self.is_open &= !unsettled.is_empty();
            }
            let deployed = deployed?;
            self.is_open |=
                position != Position::BeforeApply && (!unsettled.is_empty() || deployed.run_again_after.is_some());
            yaml = yaml.map(|unchanged| deployed.yaml.unwrap_or(unchanged));
            match deployed.deferred_failure {
                // A dry run comes before the deploy that may mend things, and must not stand in its way.
                Some(error) if self.dry_run => self.log(ready.step(), Level::Warning, error),
                failure => self.failures.extend(failure.map(|error| error.context(ready.step()))),
            }
            let conditions = deployed.conditions;
            unsettled.extend(deployed.run_again_after.map(|wait| Unsettled { step: ready.step(), wait, conditions }));
        }
        self.is_open = !unsettled.is_empty();
        Ok(unsettled.into_iter().min_by_key(|unsettled| unsettled.wait))
    }

    async fn call(&mut self, ready: &ReadyStep, yaml: Option<Bytes>, changes: &Mutex<Vec<Change>>) -> Result<Deployed> {
        let (key, position) = (&ready.planned.state_key, ready.planned.position);
        let state = self.store.get(key).state;
        let changes = || changes.lock();
        let mut input = ready.input.clone();
        input.yaml = yaml;
        input.changes = changes().clone();
        input
            .call
            .capabilities
            .extend((self.asks_server && position == Position::Apply).then(|| SERVER_DRY_RUN.into()));
        input.deployment = Some(Deployment {
            target: Some(self.destination.target.clone()),
            dry_run: self.dry_run,
            position: position.into(),
            pass: self.pass,
            deploy_id: self.deploy_id.clone(),
            state: if state.is_null() { Bytes::new() } else { state.to_string().into() },
            cluster: ready.planned.can(capability::CLUSTER).then(|| self.destination.cluster.access().clone()),
        });
        let asked = (self.method == Method::Deploy).then(|| input.clone());
        let listener = |event: &Event| {
            if let (Event::Change(change), Position::Apply) = (event, position) {
                changes().push(Change { diff: String::new(), ..change.clone() });
            }
        };
        let host = StepHost { listener: &listener, ..StepHost::new(self.pipeline, ready) };
        let deployed = host.deploy(self.method, input).await?;
        if deployed.yaml.is_some() && position != Position::BeforeApply {
            return Err(Error::new("the step changed the documents, which only a step before the applier can do"));
        }
        // The first pass is open only in a run that resumes a deploy, and the run before it may still be there.
        let is_resuming = self.is_resumable && self.is_open && self.pass == 1;
        let has_written = || changes().iter().any(|change| change.operation() != Operation::Noop);
        if position == Position::Apply && is_resuming && has_written() {
            self.store.note_applied().await?;
        }
        self.keep(ready, key, &deployed).await?;
        self.probes.extend(asked.and_then(|asked| Probe::after(ready, asked, &deployed)));
        Ok(deployed)
    }

    /// Saves what a step left before any later step can act on it, and reports its conditions.
    async fn keep(&mut self, ready: &ReadyStep, key: &str, deployed: &Deployed) -> Result<()> {
        let before = self.store.get(key);
        let state = match &deployed.state {
            None => before.state.clone(),
            Some(_) if !ready.planned.can(capability::STATE) => {
                return Err(Error::new("the function returned state, but does not declare the `state` capability"));
            }
            Some(state) if state.len() > MAX_STATE_BYTES => return Err(Error::new("the step's state is over 64 KiB")),
            Some(state) => serde_json::from_slice(state).map_err(|_| Error::new("the step's state is not JSON"))?,
        };
        if self.method == Method::Inspect {
            let saved: Vec<_> = before.conditions.iter().map(Condition::from).collect();
            for condition in if deployed.conditions.is_empty() { &saved } else { &deployed.conditions } {
                self.pipeline.progress.update(ready.step(), Update::Condition(condition));
            }
            return Ok(());
        }
        // A step with nothing to do for a delete says nothing. Its conditions still hold if the delete fails.
        if self.method == Method::Delete && state == before.state && deployed.conditions.is_empty() {
            return Ok(());
        }
        let after = Saved { state, conditions: deployed.conditions.iter().map(Into::into).collect() };
        let is_kept = ready.planned.can(capability::STATE) && !self.dry_run;
        let is_waiting = self.is_resumable && deployed.run_again_after.is_some();
        if is_waiting {
            self.store.deploy_id = Some(self.deploy_id.clone());
        }
        if after != before {
            self.store.set(key, after);
            if is_kept {
                self.store.save().await?;
            }
        }
        if is_waiting {
            self.store.save_deploy_id().await?;
        }
        for condition in &deployed.conditions {
            let is_new = !before.conditions.contains(&condition.into());
            // An App's status holds the output of its last run alone, so each run says how things stand.
            if is_new || self.pass == 1 {
                self.pipeline.progress.update(ready.step(), Update::Condition(condition));
            }
            let app = &self.pipeline.app.metadata;
            if is_new
                && is_kept
                && let Err(error) = self.store.announce(app, key, condition).await
            {
                self.log(ready.step(), Level::Info, format_args!("no Kubernetes Event was recorded: {error}"));
            }
        }
        Ok(())
    }

    fn log(&self, step: &Step, level: Level, message: impl Display) {
        let log = Log { level: level.into(), message: message.to_string() };
        self.pipeline.progress.update(step, Update::Event(Event::Log(log)));
    }
}

impl Unsettled<'_> {
    /// Names the step and what it waits for.
    fn describe(&self, summary: impl Display) -> Error {
        let conditions =
            self.conditions.iter().map(|condition| format!("; {}: {}", condition.r#type, condition.message));
        Error::new(format!("{}: {summary}{}", self.step, conditions.collect::<String>()))
    }
}
