//! Says whether a phase has ended.

use pkgfn_sdk::{Document, Query, Result};

use crate::call::{Call, describe, is_outdated, true_condition};
use crate::options::{Operation, Phase, WaitFor};
use crate::state::Run;
use crate::{hold, workload};

pub(crate) const HALF_DONE: &str = "an earlier Job has left its work half done, and none has completed since";

pub(crate) enum Progress {
    Done,
    Waiting(String),
    Failed(String),
}

impl Phase {
    /// Looks how far the phase has come. `applied` says that the applier has carried out the documents of this phase;
    /// until then, the cluster may still show the time before the operation.
    pub fn follow(&self, call: &Call<'_>, operation: &Operation, run: &mut Run, applied: bool) -> Result<Progress> {
        if let Some(job) = &self.run_job {
            return job.follow(call, operation, run, applied);
        }
        let awaited = if let Some(wait) = &self.wait_for {
            if applied { wait.awaited(call, operation, run)? } else { Some("the applier".into()) }
        } else if let Some(phases) = &self.release {
            let is_lifted = phases.iter().all(|phase| !run.held.contains(phase));
            if !is_lifted && run.half_done && operation.after(&self.name).all(|later| later.run_job.is_none()) {
                return Ok(Progress::Failed(HALF_DONE.into()));
            }
            let applier = || format!("the applier to undo `{}`", phases.join("`, `"));
            match is_lifted {
                true => (!applied).then(applier),
                false => Some(hold::release(call, run, |phase| phases.contains(phase)).unwrap_or_else(applier)),
            }
        } else {
            hold::enforce(call, operation, run)?;
            hold::awaited(call, run.holds.get(&self.name))?
        };
        let is_late = |limit| applied && call.now.duration_since(run.phase_started_at) > limit;
        Ok(match (awaited, self.timeout) {
            (None, _) => Progress::Done,
            (Some(what), Some(limit)) if is_late(limit.0) => {
                Progress::Failed(format!("waited more than {:#} for {what}", limit.0))
            }
            (Some(what), _) => Progress::Waiting(format!("waiting for {what}")),
        })
    }
}

impl WaitFor {
    /// What is not so yet. It never quotes a live value, which may be a Secret's.
    fn awaited(&self, call: &Call<'_>, operation: &Operation, run: &Run) -> Result<Option<String>> {
        let name = self.name.as_deref().unwrap_or_default();
        let query = call.query(&self.api_version, &self.kind, self.namespace.as_deref(), name);
        let objects = call.context.observe(&Query { labels: self.labels.clone(), ..query })?;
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
