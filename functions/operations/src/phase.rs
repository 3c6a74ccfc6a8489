//! Says whether a phase has ended.

use pkgfn_sdk::{Document, Error, Query, Result};

use crate::options::{Operation, Phase, WaitFor};
use crate::scene::{Scene, describe, is_outdated, true_condition};
use crate::state::Run;
use crate::workload;

pub(crate) enum Progress {
    Done,
    Waiting(String),
    Failed(String),
}

impl Phase {
    /// The rendered resources that the phase holds or leaves out. Fails if it could not do its work with them.
    pub fn subjects<'a>(&self, scene: &'a Scene<'_>) -> Result<Vec<&'a Document>> {
        if let Some(job) = &self.run_job {
            job.template(scene)?;
        }
        let mut subjects = Vec::new();
        for selector in self.selectors() {
            subjects.extend(scene.select(selector)?);
        }
        match subjects.iter().find(|subject| self.hold_at_zero.is_some() && !workload::is_scalable(subject)) {
            Some(subject) => Err(Error::new(format!("{} has no `spec.replicas`", describe(subject)))
                .help("remove it for the time with `leaveOut`")),
            None => Ok(subjects),
        }
    }

    /// Puts the phase in force, and looks how far it has come. `applied` says that the applier has carried out the
    /// documents of this phase; until then, the cluster may still show the time before the operation.
    pub fn follow(&self, scene: &Scene<'_>, operation: &Operation, run: &mut Run, applied: bool) -> Result<Progress> {
        if let Some(job) = &self.run_job {
            let known = run.jobs.remove(&self.name).map_or_else(|| job.plan(scene, &operation.name, run), Ok)?;
            return run.jobs.entry(self.name.clone()).or_insert(known).follow(scene, applied);
        }
        let awaited = if let Some(wait) = &self.wait_for {
            if applied { wait.awaited(scene, operation, run)? } else { Some("the applier".into()) }
        } else if let Some(phases) = &self.release {
            run.held.retain(|held| !phases.contains(held));
            (!applied).then(|| format!("the applier to undo `{}`", phases.join("`, `")))
        } else {
            self.hold(scene, run)?
        };
        let is_late = |limit| applied && scene.now.duration_since(run.phase_started_at) > limit;
        Ok(match (awaited, self.timeout) {
            (None, _) => Progress::Done,
            (Some(what), Some(limit)) if is_late(limit.0) => {
                Progress::Failed(format!("waited more than {:#} for {what}", limit.0))
            }
            (Some(what), _) => Progress::Waiting(format!("waiting for {what}")),
        })
    }

    fn hold(&self, scene: &Scene<'_>, run: &mut Run) -> Result<Option<String>> {
        if !run.held.contains(&self.name) {
            run.held.push(self.name.clone());
        }
        let live = scene.live(&self.subjects(scene)?)?;
        if self.leave_out.is_some() {
            return Ok(live.first().map(|(_, object)| format!("{} to go", describe(object))));
        }
        for (rendered, object) in &live {
            run.replicas.entry(workload::key(scene, rendered)).or_insert(workload::replicas(object));
        }
        let workloads: Vec<_> = live.into_iter().map(|(_, object)| object).collect();
        Ok(workload::first_running(scene, &workloads)?.map(|object| format!("{} to stop", describe(object))))
    }
}

impl WaitFor {
    /// What is not so yet. It never quotes a live value, which may be a Secret's.
    fn awaited(&self, scene: &Scene<'_>, operation: &Operation, run: &Run) -> Result<Option<String>> {
        let name = self.name.as_deref().unwrap_or_default();
        let query = scene.query(&self.api_version, &self.kind, self.namespace.as_deref(), name);
        let objects = scene.context.observe(&Query { labels: self.labels.clone(), ..query })?;
        if objects.is_empty() {
            let which = if name.is_empty() { "with those labels".into() } else { format!("`{name}`") };
            return Ok(Some(format!("a {} {which} to exist", self.kind)));
        }
        Ok(objects
            .iter()
            .find_map(|object| Some(format!("{} {}", describe(object), self.unmet(object, operation, run)?))))
    }

    fn unmet(&self, object: &Document, operation: &Operation, run: &Run) -> Option<String> {
        let is_current = !is_outdated(object, &object["status"]);
        if let Some(kind) = &self.condition {
            let holds = true_condition(object, kind).is_some_and(|condition| !is_outdated(object, condition));
            (!holds || !is_current).then(|| format!("to be `{kind}`"))
        } else if let Some(path) = &self.field_path {
            let holds = path.read(object).is_some_and(|text| match &self.equals {
                Some(wanted) => text == *wanted,
                None => operation.trigger.value_of(&text).is_some_and(|value| value == run.value),
            });
            (!holds || !is_current).then(|| format!("to have the expected `{path}`"))
        } else {
            (self.rolled_out && !workload::is_rolled_out(object)).then(|| "to roll out".into())
        }
    }
}
