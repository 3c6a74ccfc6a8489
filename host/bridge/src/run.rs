//! Has the planner and the runner carry out a task.

mod drift;
mod kbld;
pub mod metrics;
mod repository;
pub mod requeue;

use std::sync::Arc;
use std::time::Duration;

use drift::Drifted;
use metrics::{Metrics, Timed};
use parking_lot::Mutex;
use pkgfn_planner::{Install, Stages, Step, plan_part};
use pkgfn_runner::reuse::{Cache, Reuse};
use pkgfn_runner::{Pipeline, Progress, Rendering, Turn, Update};
use pkgfn_sdk::tree::{Entry, clean_path};
use pkgfn_sdk::{Bytes, Error, Fetched, Result, Stage, Tree};
use requeue::{IN_PROGRESS, Requeuer};
use serde_json::Value;

use crate::resolve::Command;
use crate::resolve::deploy::DeployTask;
use crate::resolve::fetch::FetchTask;
use crate::resolve::template::{DECRYPTED, LOCK_OUTPUT, TemplateTask, Work};
use crate::resolve::tenant::Tenant;

/// What lasts from one task to the next.
pub struct Executor {
    pub metrics: Arc<Metrics>,
    pub requeuer: Requeuer,
    /// How long one reconcile repeats the deploy stage, where the default will not do.
    pub settle_time: Option<Duration>,
    /// The results of template steps, in a host that keeps them.
    pub cache: Option<Cache>,
}

/// A directory of vendir's Config, and what was fetched into it.
pub struct FetchedDirectory {
    pub path: String,
    /// Each with its `path` as written.
    pub contents: Vec<(Option<Value>, Step, Fetched)>,
}

impl Executor {
    pub async fn fetch(
        &self,
        command: &Command<'_>,
        FetchTask { tenant, directories }: FetchTask,
        progress: &dyn Progress,
    ) -> Result<Vec<FetchedDirectory>> {
        let sources = Sources { progress, fetched: Mutex::default() };
        let progress = Timed::new(&self.metrics, &sources);
        let (pipeline, _) = self.prepare(&tenant, Stage::Fetch, &progress).await?;
        let tree = pipeline.fetch(None).await.map_err(|error| tenant.failed(error))?;
        tenant.remember(&pipeline);
        drop(pipeline);
        // Nothing is replaced until every source is there.
        let parts = directories.iter().map(|it| Ok((clean_path(&it.path)?, tree.subtree(&it.path)?)));
        for (path, part) in parts.collect::<Result<Vec<(String, Tree)>>>()? {
            command.scope.replace(command.scope.folder, &path, &part)?;
        }
        let mut fetched = sources.fetched.into_inner().into_iter();
        let directories = directories.into_iter().map(|directory| {
            let contents = directory.contents.iter().zip(fetched.by_ref());
            let contents = contents.map(|(content, (step, source))| (content.get("path").cloned(), step, source));
            FetchedDirectory { contents: contents.collect(), path: directory.path }
        });
        Ok(directories.collect())
    }

    /// Returns the command's stdout, and what a real tool has said.
    pub async fn template(
        &self,
        command: &Command<'_>,
        TemplateTask { work, input, stdin, lock_file }: TemplateTask<'_>,
        progress: &dyn Progress,
    ) -> Result<(Bytes, Bytes)> {
        let (mut stderr, mut lock) = (Bytes::new(), None);
        let (documents, left) = match work {
            Work::Render(tenant) => {
                let (rendering, left) = self.render(&tenant, input, progress).await?;
                lock = lock_file.map(|_| rendering.tree.read(LOCK_OUTPUT)).transpose()?;
                (Some(rendering.yaml.ok_or_else(|| Error::new("the function made no documents"))?), Some(left))
            }
            Work::Repository(tenant, repository) => {
                let yaml = self.render(&tenant, input, progress).await?.0.yaml.unwrap_or_default();
                (Some(repository::compile(&tenant, &repository, yaml).await?), None)
            }
            Work::Decrypt(tenant) => {
                return Ok((self.render(&tenant, input, progress).await?.0.tree.read(DECRYPTED)?, stderr));
            }
            Work::Marker(tenant, root) => {
                let (rendering, left) = self.render(&tenant, input.clone(), progress).await?;
                if !is_same(&rendering.tree, &input.tree)? {
                    command.scope.replace(&root, "", &rendering.tree)?;
                }
                (rendering.yaml, Some(left))
            }
            Work::Build(arguments) => {
                let documents;
                (documents, stderr) = kbld::build(&arguments, input.yaml.as_deref().unwrap_or_default()).await?;
                lock = lock_file.map(|path| command.scope.read(path)).transpose()?;
                let (notes, _) = pkgfn_wire::notes::split(&input.yaml.unwrap_or_default());
                (Some(pkgfn_wire::notes::join(&notes, documents)), None)
            }
            Work::None => (input.yaml, None),
        };
        if let Some((path, lock)) = lock_file.zip(lock) {
            kbld::write_lock(command.scope, path, lock)?;
        }
        Ok((command.stdout(stdin, left.as_ref(), documents)?, stderr))
    }

    async fn render(&self, tenant: &Tenant, input: Rendering, progress: &dyn Progress) -> Result<(Rendering, Install)> {
        let progress = Timed::new(&self.metrics, progress);
        let (pipeline, left) = self.prepare(tenant, Stage::Template, &progress).await?;
        let reuse = self.cache.as_ref().zip(tenant.reconcile.as_ref());
        let pipeline = pipeline.reusing(reuse.and_then(|(cache, it)| Reuse::new(cache, &it.metadata, &it.renders)));
        let rendering = pipeline.template(input, None).await.map_err(|error| tenant.failed(error))?;
        tenant.remember(&pipeline);
        Ok((rendering, left))
    }

    /// A stage that is not finished hands kapp-controller's worker back, with an error that starts with
    /// [`IN_PROGRESS`].
    pub async fn deploy(&self, task: DeployTask, progress: &dyn Progress) -> Result<()> {
        let DeployTask { tenant, action, destination, to_save, .. } = task;
        let drifted = Drifted::new(progress);
        let progress = Timed::new(&self.metrics, &drifted);
        let (pipeline, _) = self.prepare(&tenant, Stage::Deploy, &progress).await?;
        // Only now, since steps that cannot run must not be left to block a delete.
        if let Some(steps) = to_save {
            steps.write(&destination).await?;
        }
        // Brief where the App can be woken. Elsewhere it would be left to kapp-controller's slow retries.
        let default = if tenant.cluster.is_some() { Duration::from_secs(3) } else { Duration::from_mins(5) };
        let turn = pipeline.take_turn(action, self.settle_time.unwrap_or(default)).await;
        drifted.report(&tenant, turn.is_ok().then_some(&*self.metrics)).await;
        // After an error the host goes on as before, so that a passing fault does not leave the App to slow retries.
        let Turn { unsettled, failures, waiting } = turn?;
        match (&tenant.cluster, &tenant.reconcile, waiting) {
            (Some(_), Some(reconcile), None) => self.requeuer.forget(&reconcile.metadata),
            (Some(cluster), Some(_), waiting) => {
                self.requeuer.follow(cluster.clone(), tenant.app.metadata.clone(), waiting)
            }
            _ => {}
        }
        Error::check(unsettled.map(|what| Error::new(format!("{IN_PROGRESS} {what}"))).into_iter().chain(failures))
    }

    /// Also returns what the steps leave of the PackageInstall.
    async fn prepare<'a>(
        &self,
        tenant: &'a Tenant,
        stage: Stage,
        progress: &'a dyn Progress,
    ) -> Result<(Pipeline<'a>, Install)> {
        let prepared = async {
            let (plan, left) = plan_part(&tenant.app, &Stages::run(&[stage]), &tenant.functions.descriptions())?;
            Ok((Pipeline::new(plan, &tenant.functions, &tenant.environment, progress).await?, left))
        };
        prepared.await.inspect_err(|error: &Error| {
            let is_blamed = |step: &&Step| error.problems().iter().any(|it| it.message.starts_with(&step.to_string()));
            tenant.app.steps.iter().filter(is_blamed).for_each(|step| self.metrics.record(step, true, None));
        })
    }
}

/// Keeps what each fetch step resolved its source to.
struct Sources<'a> {
    progress: &'a dyn Progress,
    fetched: Mutex<Vec<(Step, Fetched)>>,
}

impl Progress for Sources<'_> {
    fn update(&self, step: &Step, update: Update<'_>) {
        match update {
            Update::Fetched(fetched) => self.fetched.lock().push((step.clone(), fetched.clone())),
            other => self.progress.update(step, other),
        }
    }
}

fn is_same(one: &Tree, other: &Tree) -> Result<bool> {
    for ((path, entry), (other_path, other_entry)) in one.iter().zip(other.iter()) {
        let is_equal = match (entry, other_entry) {
            (Entry::File { content, mode }, Entry::File { content: other, mode: other_mode }) => {
                mode == other_mode && content.bytes()? == other.bytes()?
            }
            (Entry::Link(target), Entry::Link(other)) => target == other,
            (Entry::Directory, Entry::Directory) => true,
            _ => false,
        };
        if path != other_path || !is_equal {
            return Ok(false);
        }
    }
    Ok(one.len() == other.len())
}
