//! Calls a function, embedded or remote, the same way. Hosts and the test kit use it.

mod exchange;
mod route;

use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use exchange::Outcome;
use futures::future::BoxFuture;
use pkgfn_proto::{CheckRequest, CheckResponse, DescribeRequest, Observation, Query, function_client::FunctionClient};
pub use route::{BACKOFF, Loss, Purpose, Route, Transport};
use serde_json::Value;
use tonic::{Response, Status};
use tower::ServiceExt;

use crate::process::embedded_budget;
use crate::server::Services;
use crate::{Description, Error, Event, Handler, Input, Method, Output, Result};

/// How often a function may ask for more objects in one step.
pub const MAX_OBSERVE_ROUNDS: usize = 10;
/// As good as for ever, and cannot overflow the clock.
const YEAR: Duration = Duration::from_hours(365 * 24);
const CLOCK_SLACK: Duration = Duration::from_millis(5);
const MOST_SERVERS_ASKED: usize = 16;
const QUESTION_TIMEOUT: Duration = Duration::from_secs(30);

/// What a caller does for a function while it runs.
pub trait Host: Sync {
    /// Shows or keeps something that the function reports.
    fn event(&self, event: Event);

    /// Reads the cluster objects that match a query.
    fn observe<'a>(&'a self, query: &'a Query) -> BoxFuture<'a, Result<Vec<Value>>>;

    /// How often the function may ask for more.
    fn most_rounds(&self) -> usize {
        MAX_OBSERVE_ROUNDS
    }
}

/// A connection to one function. Cheap to clone. Dropping a call's future cancels the call.
#[derive(Clone)]
pub struct Client {
    route: Arc<dyn Fn(Purpose) -> Box<dyn Route> + Send + Sync>,
    /// Where the function is, for messages.
    place: String,
    /// The function, if it is in this process.
    embedded: Option<Arc<Handler>>,
}

impl Client {
    /// `route` is asked once for each call. `place` stands for the function in messages.
    pub fn new<R: Route + 'static>(place: String, route: impl Fn(Purpose) -> R + Send + Sync + 'static) -> Self {
        Self { route: Arc::new(move |purpose| Box::new(route(purpose))), place, embedded: None }
    }

    /// Serves a function inside this process: the same services and messages, with no socket.
    pub fn embedded(function: impl Into<Handler>) -> Self {
        // No host reuses an embedded function's results, so it need not look at its programs.
        let function = function.into().with_revision(String::new);
        let place = format!("the embedded function `{}`", function.name());
        let embedded = Some(Arc::new(function.clone()));
        let routes = Services::new(function, usize::MAX, YEAR, embedded_budget()).routes();
        let routes = ServiceExt::<http::Request<tonic::body::Body>>::map_err(routes, |never| match never {});
        let transport = Transport::new(routes);
        Self { embedded, ..Self::new(place, move |_| transport.clone()) }
    }

    /// Asks the function what it is.
    pub async fn describe(&self) -> Result<Description> {
        if let Some(function) = &self.embedded {
            return Ok(function.description());
        }
        let question = |server| async { FunctionClient::new(server).describe(DescribeRequest {}).await };
        Description::new(self.ask(&mut *(self.route)(Purpose::Question), question).await?)
    }

    /// Asks a function with [`CHECK_CAPABILITY`](crate::CHECK_CAPABILITY) whether options could work.
    /// Returns the protocol's `instance` of the server that answered.
    pub async fn check(&self, options: &Value) -> Result<String> {
        self.check_next(&mut *(self.route)(Purpose::Question), options).await
    }

    /// Whether `instance` is still one of the function's servers. It asks each in turn, with options that are valid.
    pub async fn has_instance(&self, instance: &str, options: &Value) -> bool {
        let (mut route, mut seen) = ((self.route)(Purpose::Question), Vec::new());
        while seen.len() < MOST_SERVERS_ASKED {
            match self.check_next(&mut *route, options).await {
                Ok(found) if found == instance => return true,
                Ok(found) if !seen.contains(&found) => seen.push(found),
                _ => break,
            }
        }
        false
    }

    async fn check_next(&self, route: &mut dyn Route, options: &Value) -> Result<String> {
        let request = CheckRequest { options: options.to_string().into() };
        let question = |server| async { FunctionClient::new(server).check(request.clone()).await };
        let CheckResponse { problems, instance } = self.ask(route, question).await?;
        if problems.is_empty() { Ok(instance) } else { Err(Error::from_problems(problems)) }
    }

    async fn ask<T, F>(&self, route: &mut dyn Route, question: impl Fn(Transport) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        loop {
            let answer = tokio::time::timeout(QUESTION_TIMEOUT, question(route.next().await?)).await;
            let error = match answer.map_err(|_| Error::new(format!("{} does not answer", self.place)))? {
                Ok(answer) => return Ok(answer.into_inner()),
                Err(status) if route::is_loss(&status) => self.broken(&status),
                Err(status) => return Err(self.broken(&status)),
            };
            route.lost(Loss::Unstarted, error).await?;
        }
    }

    /// Runs a step. `T` is the SDK's result for the method's stage.
    pub async fn call<T: From<Output>>(
        &self,
        method: Method,
        mut input: Input,
        timeout: Duration,
        host: &dyn Host,
    ) -> Result<T> {
        let deadline = tokio::time::Instant::now() + timeout.min(YEAR);
        let (mut rounds, mut pauses) = (0, BACKOFF.build());
        let mut route = (self.route)(Purpose::Step);
        let work = async {
            loop {
                let server = route.next().await?;
                let left = deadline.saturating_duration_since(tokio::time::Instant::now());
                match self.exchange(server, method, input.clone(), left, host).await? {
                    Outcome::Done(output) => return Ok(output),
                    Outcome::Lost(loss, error) => route.lost(loss, error).await?,
                    Outcome::Busy => tokio::time::sleep(pauses.next().unwrap_or_default()).await,
                    Outcome::Observe(_) if rounds == host.most_rounds() => {
                        return Err(Error::new(format!("the function still asks for objects after {rounds} rounds")));
                    }
                    Outcome::Observe(queries) => {
                        rounds += 1;
                        answer(queries, &mut input.observations, host).await?;
                    }
                }
            }
        };
        match tokio::time::timeout_at(deadline, work).await {
            Ok(Ok(output)) => Ok(output.into()),
            // The server may notice the deadline first, which gRPC libraries report in different ways.
            Ok(Err(error)) if tokio::time::Instant::now() + CLOCK_SLACK < deadline => Err(error),
            _ => {
                Err(Error::new(format!("timed out after {timeout:?}"))
                    .help("a function step can set a longer `timeout`"))
            }
        }
    }
}

async fn answer(queries: Vec<Query>, observations: &mut Vec<Observation>, host: &dyn Host) -> Result<()> {
    for query in queries {
        if observations.iter().any(|seen| seen.query.as_ref() == Some(&query)) {
            continue;
        }
        let mut objects: Vec<_> = host.observe(&query).await?.iter().map(Value::to_string).collect();
        if objects.is_empty() {
            objects.push(String::new());
        }
        observations
            .extend(objects.into_iter().map(|json| Observation { query: Some(query.clone()), object: json.into() }));
    }
    Ok(())
}

/// Answers a query from objects at hand. One that names no namespace matches in any.
pub fn select(objects: &[Value], query: &Query, default_namespace: &str) -> Vec<Value> {
    let namespace = if query.namespace.is_empty() { default_namespace } else { &query.namespace };
    let matches = |object: &&Value| {
        let metadata = &object["metadata"];
        object["apiVersion"] == query.api_version.as_str()
            && object["kind"] == query.kind.as_str()
            && metadata["namespace"]
                .as_str()
                .is_none_or(|own| [own, crate::lookup::ALL_NAMESPACES].contains(&namespace))
            && (query.name.is_empty() || metadata["name"] == query.name.as_str())
            && query.labels.iter().all(|(key, value)| metadata["labels"][key] == value.as_str())
    };
    objects.iter().filter(matches).cloned().collect()
}
