//! The life of a call on a server.

use std::io::Read;
use std::process::Command;
use std::sync::atomic::Ordering;
use std::time::Duration;

use pkgfn_fixture::{FunctionServer, TrialExt, binary};
use pkgfn_sdk::Tree;
use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::tree::{Entry, Spool};
use pkgfn_wire::TreeExt;
use serde_json::json;

use crate::support::{Server, assert_fails, reaches};

/// Bytes that differ from chunk to chunk, so that a lost or repeated chunk shows.
fn pattern(len: usize) -> Vec<u8> {
    let unit: Vec<u8> = (0..1_000_003u32).map(|index| (index % 251) as u8).collect();
    let mut bytes = unit.repeat(len / unit.len() + 1);
    bytes.truncate(len);
    bytes
}

#[tokio::test(flavor = "multi_thread")]
async fn a_100_mb_tree_and_a_50_mb_stream_pass_through() {
    let server = Server::start(|_| {}).await;
    let (large, yaml) = (pattern(100_000_000), pattern(50_000_000));
    let mut tree = Tree::default();
    tree.insert("bin/large", Entry::File { content: Spool::default().add(&large[..]).unwrap(), mode: 0o755 }).unwrap();
    tree.insert("empty/folder", Entry::Directory).unwrap();
    tree.insert("link", Entry::Link("bin/large".into())).unwrap();
    (0..3000).for_each(|index| tree.add_file(&format!("small/{index}"), "x".repeat(index)).unwrap());
    let trial = server.trial("echo").tree(tree.clone()).yaml(&yaml).values("v.yml", pattern(5_000_000));

    let rendered = trial.render().await.unwrap();

    assert!(rendered.yaml.unwrap() == yaml);
    assert_eq!(trial.logs(), ["5000000"]);
    let back = rendered.tree.unwrap();
    assert_eq!(format!("{back:?}"), format!("{tree:?}"));
    let (_, Entry::File { content, .. }) = back.find("link").unwrap() else { panic!() };
    let mut read = Vec::new();
    content.reader().read_to_end(&mut read).unwrap();
    assert!(read == large);
    assert_eq!(back.read("small/2999").unwrap(), "x".repeat(2999));
}

#[tokio::test]
async fn absent_documents_are_not_empty_ones() {
    let server = Server::start(|_| {}).await;
    assert_eq!(server.trial("echo").render().await.unwrap().yaml, None);
    assert_eq!(server.trial("echo").yaml("").render().await.unwrap().yaml, Some("".into()));
}

#[tokio::test]
async fn a_panic_fails_one_call() {
    let server = Server::start(|_| {}).await;
    let error = server.trial("panic").render().await.unwrap_err().to_string();
    assert!(error.contains("crashed") && !error.contains("hunter2"), "{error}");
    server.trial("echo").render().await.unwrap();
}

#[tokio::test]
async fn a_deadline_stops_the_work() {
    let server = Server::start(|_| {}).await;
    assert_fails(server.trial("spin").timeout(Duration::from_secs(1)).render().await, "timed out after 1s");
    reaches(&server.actor.stopped, 1).await;
}

#[tokio::test]
async fn the_server_has_a_deadline_of_its_own() {
    let server = Server::start(|flags| flags.max_call_seconds = 1).await;
    assert_fails(server.trial("spin").render().await, "--max-call-seconds");
    reaches(&server.actor.stopped, 1).await;
}

#[tokio::test]
async fn dropping_a_call_stops_the_work() {
    let server = Server::start(|_| {}).await;
    let trial = server.trial("spin");
    tokio::select! {
        result = trial.render() => panic!("{result:?}"),
        () = reaches(&server.actor.started, 1) => {}
    }
    reaches(&server.actor.stopped, 1).await;
}

#[tokio::test]
async fn shutdown_lets_a_running_call_finish() {
    let server = Server::start(|_| {}).await;
    let trial = server.trial("wait").yaml("a: 1");
    let call = tokio::spawn(async move { trial.render().await });
    reaches(&server.actor.started, 1).await;
    server.stop.send(()).unwrap();
    tokio::time::sleep(Duration::from_millis(100)).await;
    assert!(!server.task.is_finished());
    server.actor.release.notify_waiters();
    assert_eq!(call.await.unwrap().unwrap().yaml.unwrap(), "a: 1");
    server.task.await.unwrap().unwrap();
}

fn of_tenant(trial: &Trial, namespace: &str) -> Trial {
    let mut trial = trial.clone();
    trial.input.call.app.get_or_insert_default().namespace = namespace.into();
    trial
}

#[tokio::test(flavor = "multi_thread")]
async fn tenants_whose_calls_never_end_leave_room_for_another() {
    let server = Server::start(|flags| flags.max_calls = 8).await;
    let mut stuck = tokio::task::JoinSet::new();
    for (tenant, running) in [("first", 4), ("second", 6)] {
        for _ in 0..50 {
            let trial = of_tenant(&server.trial("spin"), tenant);
            stuck.spawn(async move { trial.render().await });
        }
        reaches(&server.actor.started, running).await;
    }
    for _ in 0..20 {
        of_tenant(&server.trial("echo"), "third").render().await.unwrap();
    }
    assert_eq!(server.actor.started.load(Ordering::SeqCst), 6 + 20, "the other stuck calls are still told to retry");

    stuck.shutdown().await;
    of_tenant(&server.trial("echo"), "first").render().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn two_hundred_calls_share_four_slots_and_keep_their_own_data() {
    let server = Server::start(|flags| flags.max_calls = 4).await;
    let stuck = server.trial("spin");
    let stuck = tokio::spawn(async move { stuck.render().await });
    reaches(&server.actor.started, 1).await;
    let trial = server.trial("echo");
    let calls = (0..200).map(|tenant| {
        let trial = of_tenant(&trial, &format!("team-{}", tenant % 10));
        let trial = trial.yaml(format!("tenant: {tenant}\n").repeat(2000)).file("name", tenant.to_string());
        async move {
            let rendered = trial.render().await.unwrap();
            assert_eq!(rendered.yaml.unwrap(), format!("tenant: {tenant}\n").repeat(2000));
            assert_eq!(rendered.tree.unwrap().read("name").unwrap(), tenant.to_string());
        }
    });
    futures::future::join_all(calls).await;
    assert!(!stuck.is_finished());
    stuck.abort();
    reaches(&server.actor.stopped, 1).await;
}

#[tokio::test]
async fn observing_takes_rounds_and_is_bounded() {
    let server = Server::start(|_| {}).await;
    let map = |name, next| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"next": next}});
    let trial = server.trial("observe").observed(map("first", "second"));
    assert_eq!(trial.documents().await.unwrap()[0]["found"], 0);
    assert_eq!(trial.observed(map("second", "")).documents().await.unwrap()[0]["found"], 1);
    assert_fails(server.trial("greedy").render().await, "after 10 rounds");

    let mut old_host = server.trial("observe");
    old_host.input.call.capabilities.clear();
    assert_fails(old_host.render().await, "needs a host with the `observe` capability");
}

#[tokio::test]
async fn a_servers_log_names_the_function_app_and_step() {
    let mut server = FunctionServer::start(&mut Command::new(binary("examples/add-labels")));
    let client = pkgfn_connect::connect(&server.endpoint, &Default::default()).unwrap();
    Trial::new(client, json!({"labels": {}})).render().await.unwrap();
    server.process.kill();
    let log = server.process.log();
    let line = log.lines().find(|line| line.contains("answered")).expect(&log);
    for field in [r#"function="add-labels""#, r#"app="default/test""#, r#"step="test""#] {
        assert!(line.contains(field), "no {field} in: {line}");
    }
}
