//! Calls a function, embedded or remote, the same way. Hosts and the test kit use it.

mod connect;
mod description;
mod exchange;
mod replicas;

use std::time::Duration;

pub use connect::{Security, channel_endpoint, socket_path};
pub use description::Description;
use exchange::{Outcome, Transport};
use futures::future::BoxFuture;
use pkgfn_proto::{CheckRequest, DescribeRequest, Observation, function_client::FunctionClient};
use replicas::{Attempts, Loss, Servers};
use serde_json::Value;
use tonic::{Response, Status};

use crate::options::Schema;
use crate::wire::Output;
pub use crate::wire::{Input, Method};
use crate::{Deployed, Error, Event, Fetched, Query, Rendered, Result};

/// How often a function may ask for more objects in one step.
const MAX_OBSERVE_ROUNDS: usize = 10;
const CLOCK_SLACK: Duration = Duration::from_millis(5);
const QUESTION_TIME: Duration = Duration::from_secs(30);

/// What a caller does for a function while it runs.
pub trait Host: Sync {
    /// Shows or keeps something that the function reports.
    fn event(&self, event: Event);

    /// Reads the cluster objects that match a query.
    fn observe<'a>(&'a self, query: &'a Query) -> BoxFuture<'a, Result<Vec<Value>>>;
}

/// A connection to one function. Cheap to clone. Dropping a call's future cancels the call.
#[derive(Clone)]
pub struct Client {
    servers: Servers,
    /// Where the function is, for messages.
    place: String,
    /// An embedded function's own schema, so that the process compiles it once.
    schema: Option<Schema>,
}

impl Client {
    /// Asks the function what it is.
    pub async fn describe(&self) -> Result<Description> {
        let question = |server| async { FunctionClient::new(server).describe(DescribeRequest {}).await };
        let description = Description::new(self.ask(question).await?)?;
        Ok(Description { schema: self.schema.clone().unwrap_or(description.schema), ..description })
    }

    /// Asks a function with [`capability::CHECK`](crate::capability::CHECK) whether options could work.
    pub async fn check(&self, options: &Value) -> Result<()> {
        let request = CheckRequest { options: options.to_string().into() };
        let question = |server| async { FunctionClient::new(server).check(request.clone()).await };
        let problems = self.ask(question).await?.problems;
        if problems.is_empty() { Ok(()) } else { Err(Error::from_problems(problems)) }
    }

    async fn ask<T, F>(&self, question: impl Fn(Transport) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut attempts = Attempts::of_question(self);
        loop {
            let answer = tokio::time::timeout(QUESTION_TIME, question(attempts.next().await?)).await;
            let error = match answer.map_err(|_| Error::new(format!("{} does not answer", self.place)))? {
                Ok(answer) => return Ok(answer.into_inner()),
                Err(status) if replicas::is_loss(&status) => self.broken(&status),
                Err(status) => return Err(self.broken(&status)),
            };
            attempts.lost(Loss::Unstarted, error).await?;
        }
    }

    /// Runs a fetch step.
    pub async fn fetch(&self, input: Input, timeout: Duration, host: &dyn Host) -> Result<Fetched> {
        self.call(Method::Fetch, input, timeout, host).await.map(Into::into)
    }

    /// Runs a template step.
    pub async fn template(&self, input: Input, timeout: Duration, host: &dyn Host) -> Result<Rendered> {
        self.call(Method::Template, input, timeout, host).await.map(Into::into)
    }

    /// Runs a deploy step's [`Method::Deploy`], [`Method::Delete`] or [`Method::Inspect`].
    pub async fn deploy(&self, method: Method, input: Input, timeout: Duration, host: &dyn Host) -> Result<Deployed> {
        self.call(method, input, timeout, host).await.map(Into::into)
    }

    async fn call(&self, method: Method, mut input: Input, timeout: Duration, host: &dyn Host) -> Result<Output> {
        // A year is as good as for ever, and cannot overflow the clock.
        let deadline = tokio::time::Instant::now() + timeout.min(Duration::from_hours(365 * 24));
        let mut rounds = 0;
        let mut attempts = Attempts::of_call(self);
        let work = async {
            loop {
                let server = attempts.next().await?;
                let left = deadline.saturating_duration_since(tokio::time::Instant::now());
                match self.exchange(server, method, input.clone(), left, host).await? {
                    Outcome::Done(output) => return Ok(output),
                    Outcome::Lost(loss, error) => attempts.lost(loss, error).await?,
                    Outcome::Busy => attempts.back_off().await,
                    Outcome::Observe(_) if rounds == MAX_OBSERVE_ROUNDS => {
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
            Ok(Ok(output)) => Ok(output),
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
            && metadata["namespace"].as_str().is_none_or(|own| own == namespace)
            && (query.name.is_empty() || metadata["name"] == query.name.as_str())
            && query.labels.iter().all(|(key, value)| metadata["labels"][key] == value.as_str())
    };
    objects.iter().filter(matches).cloned().collect()
}
