//! One request and its response. Nothing counts until the stream has ended well, after exactly one outcome.

use std::error::Error as _;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use http::uri::PathAndQuery;
use pkgfn_proto::{self as proto, Query};
use tonic::{Code, Request, Status};

use super::route::{Loss, Transport, is_loss, is_refusal};
use super::{Client, Host};
use crate::stream::{Assembler, Handover, Input, Message, Method, Output, Part};
use crate::{Error, Event, Result, ResultExt};

pub(super) enum Outcome {
    Done(Output),
    Observe(Vec<Query>),
    Busy,
    /// The server went away, and another could take the call.
    Lost(Loss, Error),
}

type Incoming = BoxStream<'static, Result<Option<Part>, Status>>;

impl Client {
    pub(super) async fn exchange(
        &self,
        server: Transport,
        method: Method,
        mut input: Input,
        timeout: Duration,
        host: &dyn Host,
    ) -> Result<Outcome> {
        let is_dry_run = input.deployment.as_ref().is_some_and(|deployment| deployment.dry_run);
        let writes = matches!(method, Method::Deploy | Method::Delete) && !is_dry_run;
        // Where tenants share the memory, each end counts a copy of its own.
        let handover = (self.embedded.is_some() && !crate::process::is_shared()).then(Handover::default);
        if let Some(handover) = &handover {
            handover.swap(input.tree.take().filter(|_| method == Method::Template));
        }
        // A file that cannot be read ends the request early, and the server then refuses it.
        let unsent = Arc::new(OnceLock::new());
        let note = unsent.clone();
        let parts = input.into_parts().map_while(move |part| part.map_err(|error| note.set(error)).ok());
        // A function starts only when it has the request's last part.
        let sent = Arc::new(AtomicBool::new(false));
        let note = sent.clone();
        let parts = parts.inspect(move |part| note.store(matches!(part, Part::End(_)), Ordering::SeqCst));
        let open = match method {
            Method::Fetch => open::<proto::FetchRequest, proto::FetchResponse>,
            Method::Template => open::<proto::TemplateRequest, proto::TemplateResponse>,
            Method::Deploy | Method::Delete | Method::Inspect => open::<proto::DeployRequest, proto::DeployResponse>,
        };
        let answer = open(server, method, Box::new(parts), timeout, handover.clone());
        let outcome = self.receive(answer, host, &sent, writes, handover).await;
        unsent.get().map_or(outcome, |error| Err(error.clone()))
    }

    async fn receive(
        &self,
        mut parts: Incoming,
        host: &dyn Host,
        sent: &AtomicBool,
        writes: bool,
        handover: Option<Handover>,
    ) -> Result<Outcome> {
        let (mut assembler, mut last, mut has_started) = (Assembler::default(), None, false);
        let mut is_repeatable = !writes;
        while let Some(part) = parts.next().await {
            let part = match part {
                Ok(Some(part)) if last.is_none() => part,
                Ok(Some(_)) => return Err(Error::new(format!("{} went on after its outcome", self.place))),
                Ok(None) => return Err(Error::new(format!("{} sent a part from a newer protocol", self.place))),
                Err(status) if status.code() == Code::ResourceExhausted && !has_started => return Ok(Outcome::Busy),
                Err(status) if is_loss(&status) => {
                    let error = self.broken(&status);
                    if !has_started && (is_refusal(&status) || !sent.load(Ordering::SeqCst)) {
                        return Ok(Outcome::Lost(Loss::Unstarted, error));
                    }
                    return if is_repeatable { Ok(Outcome::Lost(Loss::Repeatable, error)) } else { Err(error) };
                }
                Err(status) => return Err(self.broken(&status)),
            };
            has_started = true;
            // Files and documents stay here until the end, but these go to the host at once.
            is_repeatable &= !matches!(part, Part::Change(_) | Part::Resource(_) | Part::Record(_));
            match part {
                Part::Log(log) => host.event(Event::Log(log)),
                Part::Change(change) => host.event(Event::Change(change)),
                Part::Resource(resource) => host.event(Event::Resource(resource)),
                Part::Record(record) => host.event(Event::Record(record)),
                Part::Done(_) | Part::Observe(_) | Part::Failure(_) => last = Some(part),
                data => assembler.add(data).context("the function's result")?,
            }
        }
        match last {
            Some(Part::Done(done)) => {
                assembler.add_tree(handover.and_then(|it| it.swap(None))).context("the function's result")?;
                let Input { tree, yaml, .. } = assembler.finish().context("the function's result")?;
                Ok(Outcome::Done(Output { tree, yaml, done }))
            }
            Some(Part::Observe(observe)) => Ok(Outcome::Observe(observe.queries)),
            Some(Part::Failure(failure)) => Err(Error::from_problems(failure.problems)),
            _ => Err(Error::new(format!("{} stopped before it finished its answer", self.place))),
        }
    }

    /// Words a failure of the call itself.
    pub(super) fn broken(&self, status: &Status) -> Error {
        let place = &self.place;
        let cause = std::iter::successors(status.source(), |cause| (*cause).source()).last();
        let reason = cause.map_or_else(|| status.message().to_owned(), ToString::to_string);
        match status.code() {
            Code::Unimplemented => Error::new(format!("{place} does not serve this call")),
            Code::InvalidArgument => Error::new(format!("{place} refused the request: {reason}")),
            Code::DeadlineExceeded => Error::new(format!("{place} ran out of time"))
                .help("its server limits every call; see its --max-call-seconds"),
            Code::Unavailable => {
                Error::new(format!("cannot reach {place}: {reason}")).help("check that its server is running")
            }
            _ => Error::new(format!("the call to {place} broke off: {reason}")).help("see its server's log"),
        }
    }
}

fn open<Q: Message, R: Message>(
    transport: Transport,
    method: Method,
    parts: Box<dyn Iterator<Item = Part> + Send>,
    timeout: Duration,
    handover: Option<Handover>,
) -> Incoming {
    let path = PathAndQuery::from_static(match method {
        Method::Fetch => "/pkgfn.v1.Fetch/Fetch",
        Method::Template => "/pkgfn.v1.Template/Template",
        Method::Deploy => "/pkgfn.v1.Deploy/Deploy",
        Method::Delete => "/pkgfn.v1.Deploy/Delete",
        Method::Inspect => "/pkgfn.v1.Deploy/Inspect",
    });
    let messages: BoxStream<'static, Q> = stream::iter(parts.filter_map(Q::from_part)).boxed();
    let mut request = Request::new(messages);
    request.set_timeout(timeout);
    if let Some(handover) = handover {
        request.extensions_mut().insert(handover);
    }
    let response = async move {
        let mut grpc = tonic::client::Grpc::new(transport);
        grpc.ready().await?;
        let response = grpc.streaming(request, path, tonic_prost::ProstCodec::<Q, R>::default()).await?;
        Ok(response.into_inner().map(|message| message.map(R::into_part)))
    };
    response.try_flatten_stream().boxed()
}
