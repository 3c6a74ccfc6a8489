//! What answers an invocation, in a bridge process or in the host. It only joins the layers.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pkgfn_kube::Trust;
use pkgfn_planner::Compiler;
use pkgfn_runner::Directory;
use pkgfn_runner::reuse::Cache;
use pkgfn_sdk::{Result, ResultExt};

use crate::modes::metrics::ModeMetrics;
use crate::modes::{DefaultMode, Modes, table};
use crate::print::errors::{self, Wording};
use crate::print::kapp::Report;
use crate::print::output::{Output, Stream};
use crate::print::{vendir, version};
use crate::request::Request;
use crate::request::deploy::{DeployRequest, Verb};
use crate::request::invocation::Invocation;
use crate::resolve::management_cluster::ManagementCluster;
use crate::resolve::place::Record;
use crate::resolve::{Command, Directories, Resolver};
use crate::run::Executor;
use crate::run::metrics::Metrics;

/// Turns commands into calls of functions.
pub struct Bridge {
    pub(crate) resolver: Resolver,
    pub(crate) executor: Executor,
    pub(crate) modes: Option<Arc<Modes>>,
}

impl Bridge {
    /// `embedded` has the functions inside this process. `trust` says whose kubeconfigs it will get.
    pub fn new(directories: Directories, embedded: Arc<dyn Directory>, trust: Trust) -> Self {
        let executor = Executor {
            metrics: Arc::new(Metrics::new()),
            requeuer: Default::default(),
            settle_time: None,
            cache: None,
        };
        Self { resolver: Resolver::new(directories, embedded, trust), executor, modes: None }
    }

    /// Lets it find the App behind a command, read the Secrets that its steps name, observe for them, and wake it.
    #[must_use]
    pub fn with_cluster(mut self, cluster: Option<ManagementCluster>) -> Self {
        self.resolver.cluster = cluster.map(Arc::new);
        self
    }

    /// What compiles the function steps of a repository's Packages, and of the Apps that an App deploys.
    #[must_use]
    pub fn with_compiler(mut self, compiler: Compiler) -> Self {
        self.resolver.compiler = compiler;
        self
    }

    /// How long one reconcile repeats the deploy stage for steps that have not finished their work.
    #[must_use]
    pub fn with_settle_time(mut self, settle_time: Option<Duration>) -> Self {
        self.executor.settle_time = settle_time;
        self
    }

    /// Keeps up to this many bytes of template steps' results, to give again in an App's next reconcile.
    #[must_use]
    pub fn with_reuse(mut self, bytes: usize) -> Self {
        let cache = Cache::new(bytes);
        self.executor.metrics.register_reuse(&cache);
        self.executor.cache = (bytes > 0).then_some(cache);
        self
    }

    /// For a host with a cluster that will listen on `socket`. With no `default` it has no modes, and answers for all Apps.
    pub fn with_modes(mut self, socket: &Path, default: Option<DefaultMode>) -> Result<Self> {
        let metrics = || ModeMetrics::new(&self.executor.metrics);
        let with = self.resolver.cluster.clone().zip(default);
        self.modes =
            with.map(|(cluster, default)| Modes::new(cluster, socket, default, metrics()).map(Arc::new)).transpose()?;
        let table = table::path(socket);
        if self.modes.is_none() && table.exists() {
            std::fs::remove_file(&table).with_context(|| format!("removing {}", table.display()))?;
        }
        Ok(self)
    }

    /// Keeps it from touching any file outside a folder.
    pub fn within(mut self, folder: &Path) -> Result<Self> {
        let real = folder.canonicalize().with_context(|| format!("the work folder {}", folder.display()))?;
        self.resolver.work_folder = Some(real);
        Ok(self)
    }

    /// Answers as the tool would. Dropping the future cancels the work.
    pub async fn run(&self, invocation: &Invocation, output: &Output) -> Result<()> {
        let command = self.resolver.command(invocation);
        match Request::parse(invocation)? {
            Request::Version => output.write(Stream::Stdout, version::text(invocation.tool)),
            Request::Fetch(request) => {
                let task = Box::pin(command.fetch(&request)).await?;
                let sources = errors::sources(&task);
                let fetched = Box::pin(self.executor.fetch(&command, task, output)).await;
                let lock = vendir::lock(&fetched.map_err(|error| errors::as_vendirs(&error, &sources))?);
                request.lock_file.map(|path| command.scope.write(path, lock.as_bytes())).transpose()?;
                output.write(Stream::Stdout, lock)
            }
            Request::Template(request) => {
                let wording = Wording::of(&request);
                let reword = |error| wording.apply(&error);
                let task = Box::pin(command.template(request)).await.map_err(reword)?;
                let (stdout, stderr) =
                    Box::pin(self.executor.template(&command, task, output)).await.map_err(reword)?;
                if !stderr.is_empty() {
                    output.write(Stream::Stderr, stderr)?;
                }
                output.write(Stream::Stdout, stdout)
            }
            Request::Deploy(request) => Box::pin(self.deploy(&command, &request, output)).await,
        }
    }

    async fn deploy(&self, command: &Command<'_>, request: &DeployRequest<'_>, output: &Output) -> Result<()> {
        let modes = self.modes.as_ref().filter(|_| request.verb == Verb::Deploy);
        let hold = |modes| Some(Modes::deploying(modes, command.uid_of_stdin(), Record::of(request).ok()?));
        let _held = modes.map(AsRef::as_ref).and_then(hold);
        let task = command.deploy(request).await?;
        let report = Report::start(output, &task)?;
        let result = self.executor.deploy(task, &report).await;
        // kapp-controller reads the record also after a failure.
        if let Some((path, record)) = request.metadata_file.zip(report.record()) {
            command.scope.write(path, &record)?;
        }
        report.finish(result)
    }
}
