//! One type for the parts of every stage's messages, so that one piece of code streams them all.

use bytes::Bytes;
use pkgfn_proto::{self as proto, *};

use crate::Event;

#[allow(clippy::large_enum_variant, reason = "a part lives only on its way to or from a message")]
#[derive(Debug)]
pub(crate) enum Part {
    Call(Call),
    Reference(Reference),
    Observation(Observation),
    Deployment(Deployment),
    Tree(TreeChunk),
    Documents(Bytes),
    Values(ValuesChunk),
    End(End),
    Log(Log),
    Change(Change),
    Resource(Resource),
    Record(Bytes),
    Done(Done),
    Observe(Observe),
    Failure(Failure),
}

/// The last part of a response that succeeded.
#[derive(Debug)]
pub enum Done {
    /// Of a fetch.
    Fetched(proto::Fetched),
    /// Of a template call.
    Templated(Templated),
    /// Of a deploy, a delete or an inspect.
    Deployed(proto::Deployed),
}

impl From<Event> for Part {
    fn from(event: Event) -> Self {
        match event {
            Event::Log(log) => Self::Log(log),
            Event::Change(change) => Self::Change(change),
            Event::Resource(resource) => Self::Resource(resource),
            Event::Record(record) => Self::Record(record),
        }
    }
}

/// A request or response message of one stage.
pub(crate) trait Message: prost::Message + Default + Send + 'static {
    /// `None` for a part that this stage does not carry.
    fn from_part(part: Part) -> Option<Self>;

    /// `None` for a part from a newer protocol.
    fn into_part(self) -> Option<Part>;
}

macro_rules! message {
    ($message:ident, $module:ident, [$($variant:ident),*] $(, $done:ident)?) => {
        impl Message for $message {
            fn from_part(part: Part) -> Option<Self> {
                let part = match part {
                    $(Part::$variant(inner) => $module::Part::$variant(inner),)*
                    $(Part::Done(Done::$done(inner)) => $module::Part::Done(inner),)?
                    _ => return None,
                };
                Some(Self { part: Some(part) })
            }

            fn into_part(self) -> Option<Part> {
                Some(match self.part? {
                    $($module::Part::$variant(inner) => Part::$variant(inner),)*
                    $($module::Part::Done(inner) => Part::Done(Done::$done(inner)),)?
                })
            }
        }
    };
}

message!(FetchRequest, fetch_request, [Call, Reference, Observation, End]);
message!(FetchResponse, fetch_response, [Log, Tree, Observe, Failure], Fetched);
message!(TemplateRequest, template_request, [Call, Reference, Observation, Tree, Documents, Values, End]);
message!(TemplateResponse, template_response, [Log, Tree, Documents, Observe, Failure], Templated);
message!(DeployRequest, deploy_request, [Call, Reference, Observation, Deployment, Documents, Change, End]);
message!(DeployResponse, deploy_response, [Log, Change, Documents, Resource, Record, Observe, Failure], Deployed);
