//! One call, with full control of its parts.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::stream::BoxStream;
use futures::{StreamExt, future};
use pkgfn_sdk::proto::{self, tree_entry::Kind, *};
use pkgfn_sdk::{Bytes, Error, Result};
use pkgfn_wire::Method;
use tonic::{Request, Status, transport::Channel};

/// A part of a request, for any stage. Each stage leaves out those that it does not carry.
#[allow(clippy::large_enum_variant, reason = "a part lives only on its way to a message")]
#[derive(Clone)]
pub enum RequestPart {
    Call(Call),
    Reference(Reference),
    Observation(Observation),
    Deployment(Deployment),
    Tree(TreeChunk),
    Documents(Bytes),
    Values(ValuesChunk),
    End(End),
}

pub enum Outcome {
    Done { revision: String, state: Bytes },
    Observe(Vec<Query>),
    Failure(Vec<Problem>),
}

/// All that a server sent in one call.
#[derive(Default)]
pub struct Response {
    pub outcomes: Vec<Outcome>,
    pub status: Option<Status>,
    pub yaml: Option<Vec<u8>>,
    pub files: BTreeMap<String, Vec<u8>>,
    pub changes: Vec<String>,
    pub logs: Vec<String>,
    open_file: Option<String>,
    /// The first way in which the response broke the protocol.
    fault: Option<&'static str>,
}

impl Response {
    /// The outcome of a response that kept to the protocol.
    pub fn outcome(&self) -> Result<&Outcome> {
        match (&self.status, self.fault, self.outcomes.as_slice()) {
            (Some(status), ..) => {
                Err(Error::new(format!("the call ended with {:?}: {}", status.code(), status.message()))
                    .help("end with OK after one outcome; what the user can mend is a `failure`"))
            }
            (_, Some(fault), _) => Err(Error::new(fault)),
            (.., [Outcome::Failure(problems)]) if problems.iter().all(|problem| problem.message.is_empty()) => {
                Err(Error::new("a `failure` needs a problem with a message"))
            }
            (.., [outcome]) => Ok(outcome),
            _ => Err(Error::new("the response ended with no outcome")),
        }
    }

    fn add_tree(&mut self, chunk: TreeChunk) {
        for entry in chunk.entries {
            match (entry.kind(), self.open_file.take()) {
                (Kind::More, Some(path)) => {
                    self.files.entry(path.clone()).or_default().extend(entry.data);
                    self.open_file = Some(path);
                }
                (Kind::More | Kind::Unspecified, _) => self.fault = Some("a tree entry has no valid kind"),
                (kind, _) => match pkgfn_sdk::tree::clean_path(&entry.path) {
                    Ok(path) if kind == Kind::File => {
                        self.files.insert(path.clone(), entry.data.into());
                        self.open_file = Some(path);
                    }
                    Ok(_) => {}
                    Err(_) => self.fault = Some("a path leaves the tree"),
                },
            }
        }
    }

    fn add_documents(&mut self, piece: &[u8]) {
        self.yaml.get_or_insert_default().extend(piece);
    }

    fn add_change(&mut self, change: &Change) {
        let id = change.resource.clone().unwrap_or_default();
        self.changes.push(format!("{} {}/{}", change.operation(), id.kind, id.name));
    }

    fn done(&mut self, revision: String, state: Bytes) {
        self.outcomes.push(Outcome::Done { revision, state });
    }
}

/// Makes a call with a gRPC deadline, and reads the response to its end.
pub async fn exchange(
    channel: Channel,
    method: Method,
    parts: BoxStream<'static, RequestPart>,
    deadline: Duration,
) -> Response {
    let mut answer = Response::default();
    macro_rules! request {
        ($message:ident, $module:ident, [$($part:ident),*]) => {{
            let messages = parts.filter_map(|part| {
                future::ready(match part {
                    $(RequestPart::$part(inner) => Some($message { part: Some($module::Part::$part(inner)) }),)*
                    _ => None,
                })
            });
            let mut request = Request::new(messages.boxed());
            request.set_timeout(deadline);
            request
        }};
    }
    macro_rules! read {
        ($response:expr, $module:ident, { $($pattern:pat => $action:expr),* $(,)? }) => {{
            use $module::Part;
            let read = async {
                let mut messages = $response.await?.into_inner();
                while let Some(message) = messages.message().await? {
                    if !answer.outcomes.is_empty() {
                        answer.fault = Some("the response went on after its outcome");
                    }
                    match message.part {
                        Some(Part::Log(log)) => answer.logs.push(log.message),
                        Some(Part::Observe(observe)) => answer.outcomes.push(Outcome::Observe(observe.queries)),
                        Some(Part::Failure(failure)) => answer.outcomes.push(Outcome::Failure(failure.problems)),
                        $(Some($pattern) => $action,)*
                        None => answer.fault = Some("the response has an empty or unknown part"),
                    }
                }
                Ok(())
            };
            answer.status = read.await.err();
        }};
    }
    match method {
        Method::Fetch => {
            let request = request!(FetchRequest, fetch_request, [Call, Reference, Observation, End]);
            read!(proto::fetch_client::FetchClient::new(channel).fetch(request), fetch_response, {
                Part::Tree(chunk) => answer.add_tree(chunk),
                Part::Done(done) => answer.done(done.revision, Bytes::new()),
            });
        }
        Method::Template => {
            let request = request!(
                TemplateRequest,
                template_request,
                [Call, Reference, Observation, Tree, Documents, Values, End]
            );
            read!(proto::template_client::TemplateClient::new(channel).template(request), template_response, {
                Part::Tree(chunk) => answer.add_tree(chunk),
                Part::Documents(piece) => answer.add_documents(&piece),
                Part::Done(_) => answer.done(String::new(), Bytes::new()),
            });
        }
        Method::Deploy | Method::Delete | Method::Inspect => {
            let request =
                request!(DeployRequest, deploy_request, [Call, Reference, Observation, Deployment, Documents, End]);
            let mut client = proto::deploy_client::DeployClient::new(channel);
            let response = async {
                match method {
                    Method::Delete => client.delete(request).await,
                    Method::Inspect => client.inspect(request).await,
                    _ => client.deploy(request).await,
                }
            };
            read!(response, deploy_response, {
                Part::Change(change) => answer.add_change(&change),
                Part::Documents(piece) => answer.add_documents(&piece),
                Part::Resource(_) | Part::Record(_) => {},
                Part::Done(done) => answer.done(String::new(), done.state),
            });
        }
    }
    answer
}
