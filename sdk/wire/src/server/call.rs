//! The life of one call: admission, the request, the deadline, cancellation, panics and the one outcome.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};
use std::{iter, mem};

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, future};
use pkgfn_memory::{Account, Refused, Reservation, parsed_size};
use pkgfn_proto::{Call, Failure, Observe, Problem, Query};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Code, Request, Response, Status, Streaming};
use tracing::{Instrument, Span, field};

use super::memory::{AccountGuard, CallWatcher, least_for, on_account};
use super::{Services, metrics};
use crate::stream::{Assembler, Done, Handover, Input, Message, Method, Output, Part, Parts};
use crate::{CallState, Cancellation, Error, Event, Handler, OpenQueries, Reporter, Tree};

pub(super) type Replies<M> = BoxStream<'static, Result<M, Status>>;

/// Keeps a failure well inside one message, however much went wrong.
const MAX_PROBLEMS: usize = 100;
const MAX_MESSAGE_BYTES: usize = 16 << 10;

enum Reply {
    Event(Event),
    Last(Result<Parts, Status>),
}

/// Stops a call's threads also when the runtime drops its task. The runtime waits for them.
struct CancelOnDrop(Cancellation);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Services {
    pub(super) fn start<Q: Message, R: Message>(
        &self,
        method: Method,
        request: Request<Streaming<Q>>,
    ) -> Result<Response<Replies<R>>, Status> {
        let timeout = request.metadata().get("grpc-timeout").and_then(|text| parse_timeout(text.to_str().ok()?));
        let started = Instant::now();
        let deadline = started + timeout.unwrap_or(self.max_call_time).min(self.max_call_time);
        let (sender, receiver) = mpsc::unbounded_channel();
        // Weak, so that a reporter kept by a stray thread does not hold the response open.
        let events = sender.downgrade();
        let open_queries = OpenQueries::default();
        let asked = open_queries.clone();
        let report = Reporter::new(move |event| {
            // What a function says without its answers is not true, and it will run again with them.
            if let Some(events) = events.upgrade().filter(|_| asked.lock().is_empty()) {
                let _ = events.send(Reply::Event(event));
            }
        });
        let cancellation = Cancellation::default();
        let handover = request.extensions().get().cloned();
        let parts = request.into_inner().map(|message| message.map(Q::into_part)).boxed();
        let function = self.function.name();
        // At this level it is there whatever `--log` says, so a warning names its App too.
        let span = tracing::error_span!(
            "call",
            function,
            ?method,
            app = field::Empty,
            step = field::Empty,
            outcome = field::Empty
        );
        // On the heap at once, or each move to the task would take as much stack again.
        let work =
            Box::pin(self.clone().run(method, (parts, handover), report, cancellation.clone(), deadline, open_queries));
        let cancel = CancelOnDrop(cancellation);
        let task = async move {
            let last = tokio::select! {
                last = work => last,
                () = tokio::time::sleep_until(deadline.into()) => Err(Status::deadline_exceeded("out of time")),
                () = sender.closed() => Err(Status::cancelled("the host went away")),
            };
            drop(cancel);
            let millis = started.elapsed().as_millis();
            last.as_ref().err().into_iter().for_each(metrics::count_unanswered);
            match &last {
                Ok(_) => tracing::info!(millis, "answered"),
                Err(status) if status.code() == Code::ResourceExhausted => tracing::debug!("told to retry"),
                Err(status) => tracing::warn!(millis, "{}", status.message()),
            }
            // Fails only if the host has gone.
            let _ = sender.send(Reply::Last(last));
        };
        tokio::spawn(task.instrument(span));
        let replies = UnboundedReceiverStream::new(receiver).flat_map(|reply| match reply {
            Reply::Event(event) => stream::once(future::ok(event.into())).boxed(),
            Reply::Last(Err(status)) => stream::once(future::err(status)).boxed(),
            Reply::Last(Ok(parts)) => {
                stream::iter(parts.map(|part| part.map_err(|error| Status::internal(error.to_string())))).boxed()
            }
        });
        Ok(Response::new(replies.filter_map(|part| future::ready(part.map(R::from_part).transpose())).boxed()))
    }

    async fn run(
        self,
        method: Method,
        (mut parts, handover): (Incoming, Option<Handover>),
        report: Reporter,
        cancellation: Cancellation,
        deadline: Instant,
        open_queries: OpenQueries,
    ) -> Result<Parts, Status> {
        let Some(Some(Part::Call(call))) = parts.next().await.transpose()? else {
            return Err(Status::invalid_argument("the request must start with `call`"));
        };
        let span = Span::current();
        span.record("step", &call.step);
        span.record("app", call.app.as_ref().map(|app| format!("{}/{}", app.namespace, app.name)));
        let tenant = call.app.as_ref().map_or("", |app| &app.namespace);
        let slot = self.slots.take(tenant).ok_or_else(|| Status::resource_exhausted("busy; retry"))?;
        let _running = metrics::Running::start();
        let account = self.budget.open(tenant, deadline, CallWatcher::new(report.clone()));
        let _guard = AccountGuard(account.clone());
        let state = CallState { report, cancellation, deadline, account: account.clone(), open_queries };
        let tree = handover.as_ref().and_then(|it| it.swap(None));
        let result = match read(method, call, tree, parts, &account).await? {
            Ok(input) => answer(self.function, method, input, state, handover).await,
            Err(refused) => outcome(Err(refused.into()), Vec::new()),
        };
        metrics::MEMORY_REFUSALS.add(account.refusal().is_some());
        // The result takes memory until the host has read it, so it holds the slot and the account.
        Ok(Box::new(result.inspect(move |_| {
            let _held = (&slot, &account);
        })))
    }
}

type Incoming = BoxStream<'static, Result<Option<Part>, Status>>;

async fn answer(
    function: Handler,
    method: Method,
    mut input: Input,
    state: CallState,
    handover: Option<Handover>,
) -> Parts {
    let options = mem::take(&mut input.call.options);
    let (account, open_queries) = (state.account.clone(), state.open_queries.clone());
    let work = async {
        // Before the work, so that what an old program made never passes for its replacement's.
        let instance = function.instance();
        let mut output = function.prepare(&options)?(method, state, input).await?;
        if let Done::Templated(done) = &mut output.done
            && done.reusable
        {
            done.instance = instance;
        }
        if let Some(handover) = handover {
            handover.swap(output.tree.take());
        }
        Ok::<_, Error>(output)
    };
    let result = AssertUnwindSafe(on_account(&account, work)).catch_unwind().await;
    let queries = open_queries.lock().clone();
    outcome(result.unwrap_or_else(|_| Err(crashed())), queries)
}

/// A function that lacked answers gets them, whatever it returned without them.
fn outcome(result: Result<Output, Error>, queries: Vec<Query>) -> Parts {
    let only = |part| Box::new(iter::once(Ok(part)));
    let (outcome, parts): (_, Parts) = match result {
        _ if !queries.is_empty() => ("observe", only(Part::Observe(Observe { queries }))),
        Ok(output) => ("done", output.into_parts()),
        Err(error) => ("failure", only(Part::Failure(Failure { problems: problems(&error) }))),
    };
    Span::current().record("outcome", outcome);
    metrics::count(outcome);
    parts
}

/// Reads the rest of a request, each part once there is room for it.
async fn read(
    method: Method,
    call: Call,
    tree: Option<Tree>,
    mut parts: Incoming,
    account: &Account,
) -> Result<Result<Input, Refused>, Status> {
    let invalid = |error: Error| Status::invalid_argument(error.to_string());
    let (mut assembler, mut room) = (Assembler::default(), Reservation::of(account));
    assembler.add_tree(tree).map_err(invalid)?;
    let least = least_for(method) + parsed_size(&call.options);
    loop {
        if let Err(refused) = room.cover(least + assembler.footprint()).await {
            return Ok(Err(refused));
        }
        match parts.next().await.transpose()? {
            Some(Some(Part::End(_))) => {
                room.keep();
                return Ok(Ok(Input { call, ..assembler.finish().map_err(invalid)? }));
            }
            Some(Some(part)) => assembler.add(part).map_err(invalid)?,
            Some(None) => return Err(Status::invalid_argument("the request has a part from a newer protocol")),
            None => return Err(Status::invalid_argument("the request was cut off before `end`")),
        }
    }
}

/// A panic's text may hold the request's data, so it is passed to nobody.
pub(super) fn crashed() -> Error {
    metrics::CRASHES.add(true);
    Error::new("the function crashed").help("this is a bug in the function; its log says where")
}

pub(super) fn problems(error: &Error) -> Vec<Problem> {
    let mut problems: Vec<_> = error.problems().iter().take(MAX_PROBLEMS).cloned().collect();
    for text in problems.iter_mut().flat_map(|problem| [&mut problem.message, &mut problem.help]) {
        if text.len() > MAX_MESSAGE_BYTES {
            text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
            text.push_str(" [cut]");
        }
    }
    if let more @ 1.. = error.problems().len() - problems.len() {
        problems.extend_from_slice(Error::new(format!("and {more} more problems")).problems());
    }
    problems
}

/// Reads gRPC's `grpc-timeout`: up to eight digits and a unit. tonic applies it only until the response starts.
fn parse_timeout(text: &str) -> Option<Duration> {
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}
