//! One gRPC call, with full control of its parts.

use std::task::Poll;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, future};
use http_body_util::{BodyStream, StreamBody};
use pkgfn_sdk::proto::*;
use pkgfn_sdk::{Bytes, Error};
use pkgfn_wire::{MAX_STREAM_BYTES, Method};
use prost::Message;
use prost::bytes::{Buf, BufMut};
use tokio::sync::oneshot;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::http::{self, uri::PathAndQuery};
use tonic::{Request, Status, body::Body, transport::Channel};
use tower::ServiceExt;

/// A message with only field 1000, which no version of the protocol has.
const UNKNOWN_PART: &[u8] = &[0xc2, 0x3e, 0];

/// A part of a request, for any stage.
#[allow(clippy::large_enum_variant, reason = "a part lives only on its way to a message")]
#[derive(Clone)]
pub enum Part {
    Call(Call),
    Reference(Reference),
    Observation(Observation),
    Deployment(Deployment),
    Tree(TreeChunk),
    Documents(Bytes),
    Values(ValuesChunk),
    Change(Change),
    End(End),
    /// As from a newer protocol.
    Unknown,
}

pub enum Outcome {
    Done { revision: String, deployed: Deployed },
    Observe(Vec<Query>),
    Failure(Vec<Problem>),
}

/// All that a server sent in one call.
#[derive(Default)]
pub struct Response {
    /// Set unless the call ended with OK.
    pub status: Option<Status>,
    pub parts: usize,
    pub outcome: Option<Outcome>,
    pub yaml: Option<Vec<u8>>,
    pub entries: Option<Vec<TreeEntry>>,
    pub logs: Vec<Log>,
    pub changes: Vec<Change>,
    pub resources: Vec<Resource>,
    pub records: Vec<Bytes>,
    pub templated: Templated,
    /// How the stream itself broke the protocol. Nothing after that was read.
    pub fault: Option<&'static str>,
}

/// Makes a call with a gRPC deadline, and reads the response to its end. Dropping it cancels the call.
pub async fn exchange(
    channel: Channel,
    method: Method,
    parts: BoxStream<'static, Part>,
    deadline: Duration,
) -> Response {
    let path = PathAndQuery::from_static(match method {
        Method::Fetch => "/pkgfn.v1.Fetch/Fetch",
        Method::Template => "/pkgfn.v1.Template/Template",
        Method::Deploy => "/pkgfn.v1.Deploy/Deploy",
        Method::Delete => "/pkgfn.v1.Deploy/Delete",
        Method::Inspect => "/pkgfn.v1.Deploy/Inspect",
    });
    let mut request = Request::new(parts.filter_map(move |part| future::ready(encode(method, part))).boxed());
    request.set_timeout(deadline);
    // The HTTP client goes on with a request until its body ends, so dropping the call must break the body.
    let (_running, dropped) = oneshot::channel::<()>();
    let dropped = dropped.shared();
    let channel = channel.map_request(move |request: http::Request<Body>| request.map(|it| until(it, dropped.clone())));
    let mut response = Response::default();
    let read = async {
        let mut grpc = tonic::client::Grpc::new(channel);
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        let (mut messages, mut size) = (grpc.streaming(request, path, Encoded).await?.into_inner(), 0);
        while let Some(message) = messages.message().await? {
            size += message.len() + 64;
            response.parts += 1;
            response.fault = if response.outcome.is_some() {
                Some("the response went on after its outcome")
            } else if size > MAX_STREAM_BYTES {
                Some("the response is over 512 MiB")
            } else {
                response.add(method, message).is_none().then_some("the response has an empty or unknown part")
            };
            if response.fault.is_some() {
                break;
            }
        }
        Ok::<_, Status>(())
    };
    response.status = read.await.err();
    response
}

/// A body that fails once `end` is over, which resets its stream.
fn until(body: Body, mut end: impl Future + Send + Unpin + 'static) -> Body {
    let mut frames = BodyStream::new(body);
    Body::new(StreamBody::new(stream::poll_fn(move |context| match end.poll_unpin(context) {
        Poll::Ready(_) => Poll::Ready(Some(Err(Status::cancelled("the suite cancelled the call")))),
        Poll::Pending => frames.poll_next_unpin(context),
    })))
}

/// Words a call that did not end with OK.
pub fn status_error(status: &Status) -> Error {
    let cause = std::iter::successors(std::error::Error::source(status), |cause| (*cause).source()).last();
    let reason = cause.map_or_else(|| status.message().to_owned(), ToString::to_string);
    Error::new(format!("the call ended with {:?}: {reason}", status.code()))
}

/// `None` for a part that the stage does not carry.
fn encode(method: Method, part: Part) -> Option<Bytes> {
    macro_rules! message {
        ($message:ident, $module:ident, [$($part:ident),*]) => {
            match part {
                $(Part::$part(inner) => Some($message { part: Some($module::Part::$part(inner)) }.encode_to_vec().into()),)*
                Part::Unknown => Some(Bytes::from_static(UNKNOWN_PART)),
                _ => None,
            }
        };
    }
    match method {
        Method::Fetch => message!(FetchRequest, fetch_request, [Call, Reference, Observation, End]),
        Method::Template => {
            message!(TemplateRequest, template_request, [Call, Reference, Observation, Tree, Documents, Values, End])
        }
        Method::Deploy | Method::Delete | Method::Inspect => {
            message!(DeployRequest, deploy_request, [Call, Reference, Observation, Deployment, Documents, Change, End])
        }
    }
}

impl Response {
    /// `None` for a message that is no part of this stage's response.
    fn add(&mut self, method: Method, message: Bytes) -> Option<()> {
        macro_rules! read {
            ($message:ident, $module:ident, { $($variant:ident($inner:pat) => $action:expr),* $(,)? }) => {
                match $message::decode(message).ok()?.part? {
                    $module::Part::Log(log) => self.logs.push(log),
                    $module::Part::Observe(observe) => self.outcome = Some(Outcome::Observe(observe.queries)),
                    $module::Part::Failure(failure) => self.outcome = Some(Outcome::Failure(failure.problems)),
                    $($module::Part::$variant($inner) => $action,)*
                }
            };
        }
        let done = |revision, deployed| Some(Outcome::Done { revision, deployed });
        match method {
            Method::Fetch => read!(FetchResponse, fetch_response, {
                Tree(chunk) => self.entries.get_or_insert_default().extend(chunk.entries),
                Done(fetched) => self.outcome = done(fetched.revision, Deployed::default()),
            }),
            Method::Template => read!(TemplateResponse, template_response, {
                Tree(chunk) => self.entries.get_or_insert_default().extend(chunk.entries),
                Documents(piece) => self.yaml.get_or_insert_default().extend_from_slice(&piece),
                Done(templated) => (self.outcome, self.templated) = (done(String::new(), Deployed::default()), templated),
            }),
            Method::Deploy | Method::Delete | Method::Inspect => read!(DeployResponse, deploy_response, {
                Change(change) => self.changes.push(change),
                Documents(piece) => self.yaml.get_or_insert_default().extend_from_slice(&piece),
                Resource(resource) => self.resources.push(resource),
                Record(record) => self.records.push(record),
                Done(deployed) => self.outcome = done(String::new(), deployed),
            }),
        }
        Some(())
    }
}

/// Carries messages that are encoded already, so that one can be from outside the protocol.
struct Encoded;

impl Codec for Encoded {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
