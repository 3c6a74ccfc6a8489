//! What answers an invocation, in a bridge process or in the host.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use pkgfn_kube::{Pool, Trust};
use pkgfn_runner::Directory;
use pkgfn_sdk::{Result, ResultExt};
use serde_json::Value;

use crate::files::Scope;
use crate::host::metrics::Metrics;
use crate::output::Stream;
use crate::reconcile::Reconciles;
use crate::requeue::Requeuer;
use crate::{Home, Invocation, Output, tools};

/// Gives the directory for a step. It gets the App where the host knows it, to note who uses a function.
pub type Functions = Box<dyn Fn(Option<&Value>) -> Arc<dyn Directory> + Send + Sync>;

/// Turns commands into calls of functions.
pub struct Bridge {
    pub(crate) functions: Functions,
    /// The functions inside this process. They alone get kapp-controller's own token.
    pub(crate) embedded: Arc<dyn Directory>,
    pub(crate) trust: Trust,
    pub(crate) pool: Pool,
    pub(crate) home: Option<Arc<Home>>,
    pub(crate) reconciles: Reconciles,
    pub(crate) requeuer: Requeuer,
    settle_time: Option<Duration>,
    pub(crate) metrics: Arc<Metrics>,
    work_folder: Option<PathBuf>,
}

/// One invocation, while it is answered.
pub(crate) struct Command<'a> {
    pub bridge: &'a Bridge,
    pub invocation: &'a Invocation,
    pub output: &'a Output,
    pub scope: Scope<'a>,
}

impl Bridge {
    /// `trust` says whose kubeconfigs it will get.
    pub fn new(functions: Functions, embedded: Arc<dyn Directory>, trust: Trust) -> Self {
        Self {
            functions,
            embedded,
            trust,
            pool: Pool::new(trust),
            home: None,
            reconciles: Reconciles::default(),
            requeuer: Requeuer::default(),
            settle_time: None,
            metrics: Arc::new(Metrics::new()),
            work_folder: None,
        }
    }

    /// Lets it find the App behind a command, read the Secrets that its steps name, observe for them, and wake it.
    #[must_use]
    pub fn with_home(self, home: Option<Home>) -> Self {
        Self { home: home.map(Arc::new), ..self }
    }

    /// How long one reconcile repeats the deploy stage for steps that have not finished their work.
    #[must_use]
    pub fn with_settle_time(self, settle_time: Option<Duration>) -> Self {
        Self { settle_time, ..self }
    }

    /// Brief where the App can be woken. Elsewhere it would be left to kapp-controller's slow retries.
    pub(crate) fn settle_time(&self) -> Duration {
        self.settle_time.unwrap_or(if self.home.is_some() { Duration::from_secs(3) } else { Duration::from_mins(5) })
    }

    /// Keeps it from touching any file outside a folder.
    pub fn within(self, folder: &Path) -> Result<Self> {
        let real = folder.canonicalize().with_context(|| format!("the work folder {}", folder.display()))?;
        Ok(Self { work_folder: Some(real), ..self })
    }

    /// Answers as the tool would. Dropping the future cancels the work.
    pub async fn run(&self, invocation: &Invocation, output: &Output) -> Result<()> {
        if matches!(invocation.arguments.as_slice(), [only] if only == "version" || only == "--version") {
            let line = format!("pkgfn {}, standing in for {}\n", env!("CARGO_PKG_VERSION"), invocation.tool);
            return output.write(Stream::Stdout, line);
        }
        let scope = Scope { folder: &invocation.folder, limit: self.work_folder.as_deref() };
        tools::run(&Command { bridge: self, invocation, output, scope }).await
    }
}
