//! The deploy stage: put documents in a cluster, or take part in that.

use std::time::Duration;

use bytes::Bytes;
use pkgfn_proto::{self as proto, deployment::Position};
use pkgfn_wire::{Done, Output};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Change, ClusterAccess, Condition, Context, Documents, Error, Info, Options, Result, ResultExt, Target};

/// A function that applies documents, or runs before or after the one that does.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// #[derive(Deserialize, JsonSchema)]
/// #[serde(rename_all = "camelCase")]
/// struct Options {
///     /// Whether the app may be deleted.
///     allow_delete: bool,
/// }
///
/// struct Protect;
///
/// impl Deploy for Protect {
///     type Options = Options;
///
///     fn info(&self) -> Info {
///         Info::new("protect", "1.0.0").capability(capability::BEFORE_APPLY)
///     }
///
///     async fn deploy(&self, _: DeployRequest<Options>) -> Result<Deployed> {
///         Ok(Deployed::default())
///     }
///
///     async fn delete(&self, request: DeployRequest<Options>) -> Result<Deployed> {
///         if !request.options.allow_delete {
///             return Err(Error::new("the app is protected").help("set `allowDelete`"));
///         }
///         Ok(Deployed::default())
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let trial = Trial::new(Function::deploy(Protect), json!({"allowDelete": false})).yaml("kind: Service");
/// assert!(trial.deploy().await.is_ok());
/// assert!(trial.delete().await.is_err());
/// # Ok(()) }
/// ```
pub trait Deploy: Send + Sync + 'static {
    /// The step's options. Doc comments on the fields become the schema's descriptions.
    type Options: Options;

    /// The function's name, version and capabilities.
    fn info(&self) -> Info {
        Info::of_type::<Self>()
    }

    /// Refuses options that the schema allows but that cannot work. Hosts ask before they run any step.
    fn check(&self, _options: &Self::Options) -> Result<()> {
        Ok(())
    }

    /// Does the step's part of a deploy. The future is dropped if the call is cancelled.
    fn deploy(&self, request: DeployRequest<Self::Options>) -> impl Future<Output = Result<Deployed>> + Send;

    /// Does the step's part of a delete; by default nothing.
    fn delete(&self, _request: DeployRequest<Self::Options>) -> impl Future<Output = Result<Deployed>> + Send {
        async { Ok(Deployed::default()) }
    }

    /// Reports resources and conditions; by default none.
    fn inspect(&self, _request: DeployRequest<Self::Options>) -> impl Future<Output = Result<Deployed>> + Send {
        async { Ok(Deployed::default()) }
    }
}

/// One call of a deploy function.
///
/// ```
/// # use {pkgfn_sdk::{*, testing::Trial}, schemars::JsonSchema, serde::Deserialize, serde_json::json};
/// # #[derive(Deserialize, JsonSchema)] struct Options {}
/// # struct Example;
/// # impl Deploy for Example {
/// # type Options = Options;
/// fn info(&self) -> Info {
///     Info::new("count-calls", "1.0.0").capability(capability::STATE)
/// }
///
/// async fn deploy(&self, request: DeployRequest<Options>) -> Result<Deployed> {
///     let calls: u32 = request.state()?;
///     Deployed::default().with_state(&(calls + 1))
/// }
/// # }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let mut trial = Trial::new(Function::deploy(Example), json!({}));
/// // A host saves the state, and sends it with the step's next call.
/// trial.deployment().state = trial.deploy().await?.state.unwrap();
/// assert_eq!(trial.deploy().await?.state.unwrap(), "2");
/// # Ok(()) }
/// ```
#[non_exhaustive]
pub struct DeployRequest<O> {
    /// The step's options, already validated.
    pub options: O,
    /// The App, its Secrets and ConfigMaps, and the reporter.
    pub context: Context,
    /// The app in the cluster.
    pub target: Target,
    /// Report what would change, and change nothing.
    pub dry_run: bool,
    /// Whether this step is the applier, or before or after it.
    pub position: Position,
    /// Which pass of this run it is, from 1. Above 1, what the step returned in the pass before has been applied.
    pub pass: u32,
    /// The deploy's start, in decimal Unix nanoseconds: the same in each of its passes, and in the runs that resume it
    /// before it has settled. Empty from a host that does not know it.
    pub deploy_id: String,
    /// The YAML stream to deploy. `None` for a delete or an inspect.
    pub yaml: Option<Bytes>,
    /// For a step after the applier: what it changed in this pass.
    pub changes: Vec<Change>,
    pub(crate) state: Bytes,
    pub(crate) cluster: Option<ClusterAccess>,
}

impl<O> DeployRequest<O> {
    /// The documents to deploy.
    pub fn documents(&self) -> Result<Documents> {
        Documents::parse("the template stage's output", self.yaml.as_deref().unwrap_or_default())
    }

    /// The state that this step last returned; the default at first.
    pub fn state<T: DeserializeOwned + Default>(&self) -> Result<T> {
        if self.state.is_empty() {
            return Ok(T::default());
        }
        serde_json::from_slice(&self.state).context("reading the step's saved state")
    }

    /// Credentials for the cluster, for a function with [`capability::CLUSTER`](crate::capability::CLUSTER).
    pub fn cluster(&self) -> Result<&ClusterAccess> {
        self.cluster.as_ref().ok_or_else(|| {
            Error::new("the host sent no cluster access").help("declare the `cluster` capability in `info`")
        })
    }
}

/// What a deploy step did. The default changes nothing and has settled.
///
/// ```
/// use std::time::Duration;
///
/// use pkgfn_sdk::{Condition, Deployed, Documents};
///
/// // Apply only a Job for now, and look again in five seconds.
/// let mut deployed = Deployed::default().with_documents(Documents::parse("job.yml", b"kind: Job")?);
/// deployed.conditions.push(Condition { r#type: "Migrated".into(), status: "Unknown".into(), ..Condition::default() });
/// deployed.run_again_after = Some(Duration::from_secs(5));
/// assert_eq!(deployed.yaml.unwrap(), "kind: Job\n");
/// # Ok::<(), pkgfn_sdk::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Deployed {
    /// From a step before the applier: the YAML stream that replaces the documents.
    pub yaml: Option<Bytes>,
    /// JSON to keep for the step's next call. `None` keeps the state as it is.
    pub state: Option<Bytes>,
    /// How the step's work stands.
    pub conditions: Vec<Condition>,
    /// The step has not settled, and wants another pass after this long (in whole seconds, at least one).
    pub run_again_after: Option<Duration>,
    /// Work that the step follows has failed. Unlike an `Err`, this keeps the state and lets later steps run; the stage
    /// fails once it has settled.
    pub deferred_failure: Option<Error>,
}

impl Deployed {
    /// Replaces the documents that the applier gets.
    #[must_use]
    pub fn with_documents(mut self, documents: Documents) -> Self {
        self.yaml = Some(documents.into_yaml());
        self
    }

    /// Keeps state for the next call, for a function with [`capability::STATE`](crate::capability::STATE). The host
    /// saves it before any later step runs.
    pub fn with_state(mut self, state: &impl Serialize) -> Result<Self> {
        self.state = Some(serde_json::to_vec(state)?.into());
        Ok(self)
    }
}

impl From<Deployed> for Output {
    fn from(Deployed { yaml, state, conditions, run_again_after, deferred_failure }: Deployed) -> Self {
        let seconds = |wait: Duration| u32::try_from(wait.as_secs()).unwrap_or(u32::MAX).max(1);
        let run_again_after_seconds = run_again_after.map_or(0, seconds);
        let deferred_failure = deferred_failure.map(|error| error.problems().to_vec()).unwrap_or_default();
        let state = state.unwrap_or_default();
        let done = proto::Deployed { state, conditions, run_again_after_seconds, deferred_failure };
        Self { tree: None, yaml, done: Done::Deployed(done) }
    }
}

impl From<Output> for Deployed {
    fn from(output: Output) -> Self {
        let done = if let Done::Deployed(done) = output.done { done } else { proto::Deployed::default() };
        let seconds = done.run_again_after_seconds;
        Self {
            yaml: output.yaml,
            state: Some(done.state).filter(|state| !state.is_empty()),
            conditions: done.conditions,
            run_again_after: (seconds > 0).then(|| Duration::from_secs(seconds.into())),
            deferred_failure: Some(done.deferred_failure).filter(|all| !all.is_empty()).map(Error::from_problems),
        }
    }
}
