//! The server as a process, under the limits that Linux sets.

use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use pkgfn_connect::Security;
use pkgfn_fixture::FunctionServer;
use pkgfn_sdk::testing::Trial;
use serde_json::json;
use tokio::task::JoinSet;

/// Starts the server after a shell's `ulimit` with these flags.
fn server(limit: &str) -> FunctionServer {
    let script = format!("ulimit {limit} && exec \"$@\"");
    FunctionServer::start(Command::new("sh").args(["-c", &script, "sh", env!("CARGO_BIN_EXE_pkgfn-ytt")]))
}

fn step(server: &FunctionServer, tenant: usize, template: &str) -> Trial {
    let client = pkgfn_connect::connect(&server.endpoint, &Security::default()).unwrap();
    let mut trial = Trial::new(client, json!({})).file("t.yml", template);
    trial.input.call.app.get_or_insert_default().namespace = format!("team-{tenant}");
    trial
}

fn holding(mb: usize) -> String {
    format!("#@ held = ['x' * (1000000 + n) for n in range({mb})]\n#@ for _ in range(50000):\n#@ end\n--- #@ len(held)")
}

async fn all_succeed(server: &FunctionServer, tenants: usize, mb: usize) {
    let steps = (0..tenants).map(|tenant| step(server, tenant, &holding(mb)));
    let calls: JoinSet<_> = steps.map(|step| async move { step.render().await }).collect();
    for result in calls.join_all().await {
        assert_eq!(result.unwrap().yaml.unwrap(), format!("{mb}\n"));
    }
}

fn resident_mib(server: &FunctionServer) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap() >> 10
}

#[tokio::test]
async fn renders_that_together_pass_the_limit_take_turns() {
    for limit in ["-d 524288", "-d 1572864"] {
        let server = server(limit);
        all_succeed(&server, 16, 150).await;
    }
}

#[tokio::test]
async fn a_render_that_cannot_fit_is_refused_with_its_place() {
    let server = server("-d 524288");
    let error = step(&server, 0, &holding(300)).render().await.unwrap_err().to_string();
    assert!(error.contains("server's memory limit") && error.contains("t.yml:1"), "{error}");
    let comments = format!("#@ a = 1\n{}", "#!\n".repeat(3_000_000));
    let error = step(&server, 0, &comments).render().await.unwrap_err().to_string();
    assert!(error.contains("server's memory limit"), "{error}");
    all_succeed(&server, 1, 1).await;
}

#[tokio::test]
async fn an_idle_server_gives_memory_back() {
    let server = server("-c 0");
    for mb in [200, 30] {
        all_succeed(&server, 4, mb).await;
        let shrunk = async {
            while resident_mib(&server) > 25 {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), shrunk).await.expect("the server keeps its memory");
    }
}

#[tokio::test]
async fn the_soft_limit_of_open_files_does_not_stop_a_server() {
    let server = server("-S -n 40");
    let socket = server.endpoint.trim_start_matches("unix:");
    let _idle: Vec<_> = (0..60).map(|_| UnixStream::connect(socket).unwrap()).collect();
    all_succeed(&server, 1, 1).await;
}
