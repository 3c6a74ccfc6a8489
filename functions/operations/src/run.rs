//! Moves one operation from phase to phase.

use std::mem;

use pkgfn_sdk::{Error, Result, ResultExt};

use crate::options::Operation;
use crate::order::Order;
use crate::phase::Progress;
use crate::scene::Scene;
use crate::state::{FINISH, JobStage, Record, Run, Status};

/// The operation whose turn it is.
pub(crate) struct Turn<'a> {
    pub scene: &'a Scene<'a>,
    pub operation: &'a Operation,
    pub record: &'a mut Record,
}

impl Turn<'_> {
    /// Makes one pass's worth of progress. `applied` says that the applier has carried out the last pass's documents.
    pub fn take(&mut self, applied: bool) -> Result<()> {
        let is_active = self.record.active().is_some();
        let run = match self.record.run.take() {
            Some(run) if is_active => self.resume(run, applied)?,
            last => self.begin(last)?,
        };
        self.record.run = Some(run);
        Ok(())
    }

    /// Starts a run for the trigger's value. It takes over the holds of one that was cut short, so that nothing comes
    /// back up between the two.
    fn begin(&mut self, last: Option<Run>) -> Result<Run> {
        // All that the run needs must be there before its first phase takes anything down.
        let problems = self.operation.phases.iter().filter_map(|phase| {
            phase.subjects(self.scene).err().map(|error| error.context(format_args!("phase `{}`", phase.name)))
        });
        Error::check(problems)?;
        let (attempt, held, replicas) = last.map(|last| (last.attempt, last.held, last.replicas)).unwrap_or_default();
        let mut run = Run {
            value: self.record.desired.clone().unwrap_or_default(),
            attempt: attempt.saturating_add(1),
            status: Status::Running,
            phase: String::new(),
            message: String::new(),
            started_at: self.scene.now,
            phase_started_at: self.scene.now,
            ended_at: None,
            outcome: None,
            held,
            replicas,
            jobs: Default::default(),
        };
        self.record.due = false;
        self.enter(&mut run, 0)?;
        Ok(run)
    }

    fn resume(&mut self, mut run: Run, applied: bool) -> Result<Run> {
        let order = Order::read(self.scene, &self.operation.name, run.attempt)?;
        let is_retry = run.status == Status::Failed && order == Some(Order::Retry);
        // Jobs are rendered with the trigger's present value, so a run for another value must not start one.
        let is_stale = self.record.desired.as_ref() != Some(&run.value);
        if order != Some(Order::Abandon) {
            self.check_no_hold_is_dropped(&mut run)?;
        }
        if order == Some(Order::Abandon) && run.phase != FINISH {
            run.jobs.retain(|_, job| job.ended_at.is_some());
            self.wind_up(&mut run, Status::Abandoned);
        } else if run.is_busy() && run.status == Status::Running {
            self.advance(&mut run, applied)?;
        } else if self.record.due || (is_retry && is_stale && self.record.desired.is_some()) {
            self.credit(&run);
            return self.begin(Some(run));
        } else if is_retry && !is_stale {
            self.retry(&mut run)?;
        } else if run.status == Status::Running && is_stale && run.phase != FINISH && !self.has_done_its_jobs(&run) {
            self.withdraw(&mut run);
        } else if run.status == Status::Running {
            self.advance(&mut run, applied)?;
        }
        Ok(run)
    }

    /// Only a phase's options say what it holds. Without them the applier would bring that back under a later phase.
    fn check_no_hold_is_dropped(&self, run: &mut Run) -> Result<()> {
        let holds = |name: &str| self.operation.phase(name).is_some_and(|phase| !phase.selectors().is_empty());
        // Nothing relies on the current phase yet, and taking it out is one way to mend it.
        run.held.retain(|name| holds(name) || *name != run.phase);
        Error::check(run.held.iter().filter(|name| !holds(name)).map(|name| {
            let abandon = Order::Abandon.command(self.scene, &self.operation.name, run.attempt);
            Error::new(format!("phase `{name}` is in force, but the options no longer say what it holds"))
                .help(format_args!("put it back until the run has ended, or give the run up with `{abandon}`"))
        }))
    }

    fn advance(&mut self, run: &mut Run, applied: bool) -> Result<()> {
        if run.phase == FINISH {
            if applied {
                self.conclude(run);
            }
            return Ok(());
        }
        match self.index(run) {
            // A run that is about to be replaced goes no further, or it could bring workloads back for one pass.
            Some(index) if self.follow(run, index, applied)? && !self.record.due => self.enter(run, index + 1)?,
            Some(_) => {}
            None => self.fail(run, "the phase is no longer in the step's options".into()),
        }
        Ok(())
    }

    /// A phase that ends at once still lasts until the next pass, which bounds the observations of one call.
    fn enter(&mut self, run: &mut Run, index: usize) -> Result<()> {
        let Some(phase) = self.operation.phases.get(index) else {
            self.wind_up(run, Status::Succeeded);
            return Ok(());
        };
        (run.phase, run.phase_started_at, run.message) = (phase.name.clone(), self.scene.now, String::new());
        if phase.run_job.is_some() && self.record.desired.as_ref() != Some(&run.value) {
            // The next pass replaces or ends this run.
            return Ok(());
        }
        self.follow(run, index, false).map(drop)
    }

    /// Returns whether the phase has ended.
    fn follow(&self, run: &mut Run, index: usize, applied: bool) -> Result<bool> {
        let phase = &self.operation.phases[index];
        let progress = phase.follow(self.scene, self.operation, run, applied);
        match progress.with_context(|| format!("phase `{}`", phase.name))? {
            Progress::Done => {
                run.message.clear();
                return Ok(true);
            }
            Progress::Waiting(message) => run.message = message,
            Progress::Failed(message) => self.fail(run, message),
        }
        Ok(false)
    }

    /// Goes back into the failed phase, or to the start if that is gone. Jobs that have completed do not run again.
    fn retry(&mut self, run: &mut Run) -> Result<()> {
        run.jobs.retain(|_, job| job.stage == JobStage::Complete);
        (run.status, run.ended_at, run.attempt) = (Status::Running, None, run.attempt.saturating_add(1));
        self.enter(run, self.index(run).unwrap_or(0))
    }

    /// The value is gone, or is one that fires no more. Undoing the holds is safe only if no Job has changed anything.
    fn withdraw(&mut self, run: &mut Run) {
        run.jobs.retain(|_, job| job.stage != JobStage::Planned);
        if run.jobs.is_empty() {
            self.wind_up(run, Status::Cancelled);
        } else {
            self.fail(run, "the trigger's value changed between two Jobs".into());
        }
    }

    fn fail(&self, run: &mut Run, message: String) {
        (run.status, run.message, run.ended_at) = (Status::Failed, message, Some(self.scene.now));
    }

    /// Enters the last phase, which lasts until the applier has brought everything back.
    fn wind_up(&mut self, run: &mut Run, outcome: Status) {
        (run.status, run.ended_at, run.outcome) = (Status::Running, None, Some(outcome));
        (run.phase, run.phase_started_at) = (FINISH.into(), self.scene.now);
        run.message = "waiting for the applier to bring everything back".into();
        if mem::take(&mut run.held).is_empty() && run.replicas.is_empty() {
            self.conclude(run);
        }
    }

    fn conclude(&mut self, run: &mut Run) {
        self.credit(run);
        (run.status, run.ended_at) = (run.outcome.take().unwrap_or(Status::Succeeded), Some(self.scene.now));
        run.message.clear();
        run.replicas.clear();
    }

    /// Notes that the value of a run that ends, or that makes way for another, must not fire again.
    fn credit(&mut self, run: &Run) {
        let outcome = run.outcome.or(self.has_done_its_jobs(run).then_some(Status::Succeeded));
        if matches!(outcome, Some(Status::Succeeded | Status::Abandoned)) {
            self.record.remember(&run.value);
        }
        if outcome == Some(Status::Succeeded) {
            self.record.last_applied = Some(run.value.clone());
        }
    }

    /// Whether the operation has Jobs, and all are complete.
    fn has_done_its_jobs(&self, run: &Run) -> bool {
        let mut phases = self.operation.phases.iter().filter(|phase| phase.run_job.is_some());
        !run.jobs.is_empty() && phases.all(|phase| run.has_completed(&phase.name))
    }

    fn index(&self, run: &Run) -> Option<usize> {
        self.operation.phases.iter().position(|phase| phase.name == run.phase)
    }
}
