//! Peers that break the protocol, written on the generated code alone.

use futures::stream::{self, BoxStream, StreamExt};
use pkgfn_connect::Security;
use pkgfn_sdk::proto::template_request::Part as Ask;
use pkgfn_sdk::proto::template_response::Part as Answer;
use pkgfn_sdk::proto::{self, TemplateRequest, TemplateResponse, TreeChunk, TreeEntry, tree_entry::Kind};
use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::{Rendered, Result};
use pkgfn_wire::Listen;
use serde_json::json;
use tonic::{Code, Request, Response, Status, Streaming};

use crate::support::{Server, assert_fails};

type Script = Vec<Result<Option<Answer>, Status>>;

struct Scripted(Script);

#[tonic::async_trait]
impl proto::template_server::Template for Scripted {
    type TemplateStream = BoxStream<'static, Result<TemplateResponse, Status>>;

    async fn template(&self, _: Request<Streaming<TemplateRequest>>) -> Result<Response<Self::TemplateStream>, Status> {
        let messages = self.0.clone().into_iter().map(|part| part.map(|part| TemplateResponse { part }));
        Ok(Response::new(stream::iter(messages).boxed()))
    }
}

async fn answered_with(script: Script) -> Result<Rendered> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client =
        pkgfn_connect::connect(&listener.local_addr().unwrap().to_string(), &Security { tls: None, insecure: true })?;
    let server =
        tonic::transport::Server::builder().add_service(proto::template_server::TemplateServer::new(Scripted(script)));
    tokio::spawn(server.serve_with_incoming(tonic::transport::server::TcpIncoming::from(listener)));
    Trial::new(client, json!({})).render().await
}

fn tree(entries: &[(Kind, &str, &'static str)]) -> Answer {
    let entry = |(kind, path, data): &(Kind, &str, &'static str)| TreeEntry {
        kind: (*kind).into(),
        path: path.to_string(),
        mode: 0,
        data: (*data).into(),
    };
    Answer::Tree(TreeChunk { entries: entries.iter().map(entry).collect() })
}

#[tokio::test]
async fn only_a_stream_with_one_final_outcome_counts() {
    let (half, done) =
        (Ok(Some(Answer::Documents("kind: A\n".into()))), Ok(Some(Answer::Done(proto::Templated::default()))));
    assert_eq!(answered_with(vec![half.clone(), done.clone()]).await.unwrap().yaml.unwrap(), "kind: A\n");
    assert_fails(answered_with(vec![half.clone()]).await, "stopped before it finished");
    assert_fails(answered_with(vec![done.clone(), half.clone()]).await, "went on after its outcome");
    assert_fails(answered_with(vec![half.clone(), done.clone(), Err(Status::internal("late"))]).await, "late");
    assert_fails(answered_with(vec![half, Ok(None), done]).await, "newer protocol");
}

#[tokio::test]
async fn a_result_cannot_leave_its_tree() {
    let done = || Ok(Some(Answer::Done(proto::Templated::default())));
    for (entries, error) in [
        (&[(Kind::File, "../a", "")][..], "leaves the tree"),
        (&[(Kind::Link, "a", "/etc")], "leaves the tree"),
        (&[(Kind::Link, "a", "b"), (Kind::File, "a/c", "")], "no folder"),
        (&[(Kind::More, "", "orphan")], "no valid kind"),
    ] {
        assert_fails(answered_with(vec![Ok(Some(tree(entries))), done()]).await, error);
    }
}

#[tokio::test]
async fn a_request_that_is_cut_off_does_nothing() {
    let port = pkgfn_fixture::free_port();
    let server =
        Server::start(|flags| (flags.listen, flags.insecure) = (Listen::Tcp(([127, 0, 0, 1], port).into()), true))
            .await;
    let channel = tonic::transport::Endpoint::from_shared(format!("http://{}", server.address)).unwrap().connect_lazy();
    let call = Ask::Call(proto::Call { options: r#"{"act": "echo"}"#.into(), ..proto::Call::default() });
    for parts in [vec![call, Ask::Documents("kind: A".into())], vec![Ask::End(proto::End {})], vec![]] {
        let request = stream::iter(parts.into_iter().map(|part| TemplateRequest { part: Some(part) }));
        let response = proto::template_client::TemplateClient::new(channel.clone()).template(request).await;
        assert_eq!(response.unwrap().into_inner().message().await.unwrap_err().code(), Code::InvalidArgument);
    }
    assert_eq!(server.actor.started.load(std::sync::atomic::Ordering::SeqCst), 0);
}
