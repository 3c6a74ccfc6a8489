//! Starts each change as soon as those before it are ready.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, join_all};
use futures::stream::{FuturesUnordered, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::write::WriteError;
use super::{Applier, GRACE};
use crate::error::{Error, Result, error, shorten};
use crate::mask;
use crate::object::Live;
use crate::plan::{Change, Order, Plan};
use crate::ready::{Phase, State};

/// How many unready workloads have their Pods looked up.
const EXPLAINED: usize = 20;

impl Applier {
    pub async fn run(&self, Plan { changes, order }: Plan) -> Result<()> {
        let (progress, mut updates) = mpsc::unbounded_channel();
        let mut run = Run {
            applier: self,
            changes: &changes,
            order,
            queue: VecDeque::new(),
            steps: FuturesUnordered::new(),
            progress,
            unfinished: BTreeMap::new(),
            writing: 0,
            waiting: 0,
            applied: 0,
            done: 0,
            progressed: Instant::now(),
            announced: None,
            failures: Vec::new(),
            stopping: false,
        };
        tokio::select! {
            outcome = self.with_pod_logs(&changes, run.drive(&mut updates)) => outcome,
            error = self.call.api.until_fenced_off() => Err(error.into()),
        }
    }
}

enum Step {
    Written {
        since: Instant,
        outcome: Result<Option<Arc<Live>>, WriteError>,
    },
    /// It is time to try a blocked write again.
    Due {
        since: Instant,
    },
    Awaited(State),
}

struct Run<'a> {
    applier: &'a Applier,
    changes: &'a [Arc<Change>],
    order: Order,
    /// The changes that may be written, and since when for those that were blocked.
    queue: VecDeque<(usize, Option<Instant>)>,
    steps: FuturesUnordered<BoxFuture<'a, (usize, Step)>>,
    progress: mpsc::UnboundedSender<(usize, State)>,
    /// Why each change that has started is not done.
    unfinished: BTreeMap<usize, String>,
    writing: usize,
    waiting: usize,
    applied: usize,
    done: usize,
    /// The wait timeout counts from the last time that any change got further.
    progressed: Instant,
    announced: Option<Instant>,
    failures: Vec<String>,
    stopping: bool,
}

impl Run<'_> {
    async fn drive(&mut self, updates: &mut mpsc::UnboundedReceiver<(usize, State)>) -> Result<()> {
        let call = &self.applier.call;
        self.enqueue(self.order.first());
        while !self.stopping {
            self.start_writes();
            if self.steps.is_empty() {
                break;
            }
            let patience = (self.waiting > 0).then(|| self.progressed + call.settings.wait_timeout);
            tokio::select! {
                biased;
                Some((index, state)) = updates.recv() => self.on_progress(index, state),
                Some((index, step)) = self.steps.next() => self.on_step(index, step),
                () = sleep_until(patience.map_or(call.deadline, |limit| limit.min(call.deadline))) => {
                    return Err(self.timed_out().await);
                }
            }
        }
        // A write that is dropped halfway leaves an object without its diff MD5.
        while self.writing > 0
            && let Ok(Some((index, step))) = timeout(GRACE, self.steps.next()).await
        {
            self.on_step(index, step);
        }
        match &self.failures[..] {
            [] => {
                call.output.last_heading(format_args!("applying complete {}", self.tally(self.applied)));
                call.output.last_heading(format_args!("waiting complete {}", self.tally(self.done)));
                Ok(())
            }
            [only] => Err(Error(shorten(only, 16 * 1024))),
            many => Err(Error::list(&format!("{} changes failed", many.len()), many)),
        }
    }

    fn tally(&self, count: usize) -> String {
        format!("[{count}/{} done]", self.changes.len())
    }

    fn enqueue(&mut self, ready: Vec<usize>) {
        if !ready.is_empty() && !self.stopping {
            self.applier.call.output.heading(format_args!(
                "applying {} changes {}",
                ready.len(),
                self.tally(self.applied)
            ));
            self.queue.extend(ready.into_iter().map(|index| (index, None)));
        }
    }

    fn start_writes(&mut self) {
        let applier = self.applier;
        while self.writing < applier.call.settings.apply_concurrency
            && let Some((index, since)) = self.queue.pop_front()
        {
            let change = &self.changes[index];
            if since.is_none() {
                applier.call.output.line(format_args!("{} {}", change.verb(), change.subject().id));
                self.unfinished.insert(index, format!("Waiting for the {} to finish", change.verb()));
            }
            let since = since.unwrap_or_else(Instant::now);
            self.writing += 1;
            self.steps
                .push(async move { (index, Step::Written { since, outcome: applier.write(change).await }) }.boxed());
        }
    }

    fn on_step(&mut self, index: usize, step: Step) {
        let (applier, change) = (self.applier, &self.changes[index]);
        let (call, id) = (&applier.call, &change.subject().id);
        match step {
            Step::Due { since } => self.queue.push_back((index, Some(since))),
            Step::Written { since, outcome } => {
                self.writing -= 1;
                self.on_written(index, since, outcome);
            }
            Step::Awaited(state) => {
                self.waiting -= 1;
                self.show(index, &state);
                if state.phase == Phase::Ready {
                    self.succeed(index);
                } else {
                    self.fail(
                        index,
                        format!("waiting on {} {id}: {}", change.goal(), state.reason),
                        call.settings.stop_on_wait_error,
                    );
                }
            }
        }
    }

    fn on_written(&mut self, index: usize, since: Instant, outcome: Result<Option<Arc<Live>>, WriteError>) {
        let (applier, change) = (self.applier, &self.changes[index]);
        let settings = &applier.call.settings;
        let scrub =
            |error| mask::scrub(error, [change.subject()].into_iter().chain(change.live().map(|live| &live.object)));
        let cause = match outcome {
            Ok(current) => return self.on_applied(index, current),
            Err(WriteError::Fatal(cause)) => scrub(cause),
            Err(WriteError::Retryable(cause)) if since.elapsed() >= settings.apply_timeout => {
                error!("timed out after {:#}: {}", readable(settings.apply_timeout), scrub(cause))
            }
            Err(WriteError::Retryable(cause)) => {
                let reason = scrub(cause).0;
                if self.unfinished.insert(index, reason.clone()).as_ref() != Some(&reason) {
                    applier.call.output.line(format_args!(
                        "retrying: {} {}: {reason}",
                        change.verb(),
                        change.subject().id
                    ));
                }
                self.steps.push(sleep(settings.apply_interval).map(move |()| (index, Step::Due { since })).boxed());
                return;
            }
        };
        self.fail(index, format!("{} {}: {cause}", change.verb(), change.subject().id), settings.stop_on_apply_error);
    }

    fn on_applied(&mut self, index: usize, current: Option<Arc<Live>>) {
        let (applier, change, progress) = (self.applier, &self.changes[index], self.progress.clone());
        self.applied += 1;
        if !change.waits || self.stopping {
            return self.succeed(index);
        }
        self.waiting += 1;
        self.progressed = Instant::now();
        self.unfinished.insert(index, String::new());
        let wait = async move {
            let on_progress = |state| drop(progress.send((index, state)));
            (index, Step::Awaited(applier.wait(change, current, &on_progress).await))
        };
        self.steps.push(wait.boxed());
    }

    fn on_progress(&mut self, index: usize, state: State) {
        let Some(reason) = self.unfinished.get_mut(&index) else { return };
        if std::mem::replace(reason, state.reason.clone()) != state.reason {
            self.show(index, &state);
        }
        if state.phase == Phase::Unblocking {
            let ready = self.order.release(index);
            self.enqueue(ready);
        }
    }

    fn show(&mut self, index: usize, state: &State) {
        let (output, change) = (&self.applier.call.output, &self.changes[index]);
        if !state.is_done() && self.announced.is_none_or(|last| last.elapsed() > Duration::from_secs(3)) {
            self.announced = Some(Instant::now());
            output.heading(format_args!("waiting on {} changes {}", self.waiting, self.tally(self.done)));
        }
        output.line(format_args!("{}: {} {}", state.word(), change.goal(), change.subject().id));
        if !state.reason.is_empty() {
            output.line(format_args!(" ^ {}", state.reason));
        }
    }

    fn succeed(&mut self, index: usize) {
        self.unfinished.remove(&index);
        self.done += 1;
        self.progressed = Instant::now();
        let ready = self.order.release(index);
        self.enqueue(ready);
    }

    /// What waits for a failed change never starts.
    fn fail(&mut self, index: usize, failure: String, stop: bool) {
        self.unfinished.remove(&index);
        self.failures.push(failure);
        self.stopping |= stop;
    }

    async fn timed_out(&mut self) -> Error {
        let (applier, changes) = (self.applier, self.changes);
        let mut entries = Vec::new();
        for (position, (index, reason)) in self.unfinished.iter().enumerate() {
            entries.push(async move {
                let subject = changes[*index].subject();
                let pods = if position < EXPLAINED { applier.explain_pods(subject).await } else { String::new() };
                format!("{}: {}{pods}", subject.id, shorten(reason, 500))
            });
        }
        let mut entries = join_all(entries).await;
        entries.append(&mut self.failures);
        let heading = match Instant::now() < applier.call.deadline {
            true => format!("timed out waiting after {:#} for", readable(applier.call.settings.wait_timeout)),
            false => "the step ran out of time while waiting for".to_owned(),
        };
        Error::list(&heading, &entries)
    }
}

/// A duration that `{:#}` prints as people write it.
fn readable(duration: Duration) -> jiff::SignedDuration {
    jiff::SignedDuration::try_from(duration).unwrap_or(jiff::SignedDuration::MAX)
}
