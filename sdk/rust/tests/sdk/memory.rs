//! What a server counts against its memory limit, with no help from the function.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pkgfn_connect::Security;
use pkgfn_fixture::{Folder, TrialExt};
use pkgfn_sandbox::program;
use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::{Documents, Function, Info, Render, Rendered, Result, TemplateRequest, Tree};
use pkgfn_wire::{Client, Listen, ServerFlags};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::support::{assert_fails, reaches, until};

const TOO_MUCH: &str = "the 133 MiB that one call can have under the server's memory limit of 256 MiB";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Options {
    /// MiB to reserve until the test lets go.
    hold: usize,
    /// Parses each file, and passes over those that do not parse.
    parse: bool,
    script: Option<String>,
}

#[derive(Clone)]
struct Hungry {
    holding: Arc<AtomicUsize>,
    release: Arc<Semaphore>,
}

impl Render for Hungry {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("hungry", "1.0.0")
    }

    async fn render(&self, request: TemplateRequest<Options>) -> Result<Rendered> {
        let TemplateRequest { options, context, tree, .. } = request;
        if options.hold > 0 {
            let _held = context.reserve(options.hold << 20).await?;
            self.holding.fetch_add(1, Ordering::SeqCst);
            self.release.acquire().await?.forget();
        }
        for (name, _) in tree.iter().filter(|_| options.parse) {
            let _ = tree.read(name).and_then(|text| Documents::parse(name, &text));
        }
        if let Some(script) = options.script {
            return program::run(program::command("sh")?.args(["-c", &script]), b"")
                .await?
                .success()
                .map(Rendered::yaml);
        }
        Ok(Rendered::yaml("done"))
    }
}

struct Server {
    function: Hungry,
    client: Client,
    _folder: Folder,
}

impl Server {
    async fn start() -> Self {
        let (folder, function) = (Folder::new(), Hungry { holding: Arc::default(), release: Semaphore::new(0).into() });
        let (socket, served) = (folder.join("f.sock"), Function::template(function.clone()));
        let mut flags = ServerFlags::new(Listen::Unix(socket.clone()));
        flags.memory_limit_mib = Some(256);
        tokio::spawn(async move { pkgfn_wire::serve_until(served, &flags, std::future::pending()).await });
        until(|| socket.exists()).await;
        let client = pkgfn_connect::connect(&format!("unix:{}", socket.display()), &Security::default()).unwrap();
        Self { function, client, _folder: folder }
    }

    fn trial(&self, tenant: &str, options: Value) -> Trial {
        let mut trial = Trial::new(self.client.clone(), options);
        trial.input.call.app.get_or_insert_default().namespace = tenant.into();
        trial
    }

    /// Starts a call that has the turn for a large one.
    async fn occupy(&self) -> JoinHandle<Result<Rendered>> {
        let trial = self.trial("holder", json!({"hold": 120}));
        let call = tokio::spawn(async move { trial.render().await });
        reaches(&self.function.holding, 1).await;
        call
    }
}

/// Starts a call, and returns once it waits for memory.
async fn waiting(trial: Trial) -> JoinHandle<Result<Rendered>> {
    let running = trial.clone();
    let call = tokio::spawn(async move { running.render().await });
    until(|| call.is_finished() || trial.logs().iter().any(|line| line.contains("waiting for other calls"))).await;
    assert!(!call.is_finished(), "{:?}", call.await);
    call
}

fn small_maps(count: usize) -> String {
    "- {a: 1}\n".repeat(count)
}

/// Holds about `mib` in a grandchild, for long enough to be seen.
fn hog(mib: usize) -> Value {
    let code = format!("import time; held = b'x' * ({mib} << 20); time.sleep(0.5); print('fed')");
    json!({"script": format!("python3 -c \"{code}\"; true")})
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn large_calls_wait_in_any_phase_and_hold_up_no_small_one() {
    let server = Server::start().await;
    let holder = server.occupy().await;
    let calls = [
        waiting(server.trial("sends", json!({})).yaml(vec![b'#'; 30 << 20])).await,
        waiting(server.trial("parses", json!({"parse": true})).file("a.yml", small_maps(150_000))).await,
        waiting(server.trial("runs", hog(50))).await,
    ];

    let small = server.trial("other", json!({"parse": true})).file("a.yml", small_maps(10)).yaml(vec![b'#'; 2 << 20]);
    assert_eq!(small.render().await.unwrap().yaml.unwrap(), "done");

    assert!(calls.iter().all(|call| !call.is_finished()));
    server.function.release.add_permits(1);
    holder.await.unwrap().unwrap();
    for (call, output) in calls.into_iter().zip(["done", "done", "fed\n"]) {
        assert_eq!(call.await.unwrap().unwrap().yaml.unwrap(), output);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_call_gives_up_its_memory_and_its_turn() {
    let server = Server::start().await;
    let holder = server.occupy().await;
    let gives_up = waiting(server.trial("a", json!({"hold": 120}))).await;
    let patient = waiting(server.trial("b", json!({"parse": true})).file("a.yml", small_maps(150_000))).await;
    gives_up.abort();
    holder.abort();
    patient.await.unwrap().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn what_no_call_may_have_is_refused_whatever_takes_it() {
    let server = Server::start().await;
    let parse = || server.trial("a", json!({"parse": true}));
    let mut large_file = Tree::default();
    large_file.add_file("a.yml", vec![b'#'; 140 << 20]).unwrap();
    let deep_text = format!("{}{}", "- ".repeat(150), "a ".repeat(400_000));
    for trial in [
        server.trial("a", json!({"hold": 140})),
        server.trial("a", json!({})).yaml(vec![b'#'; 80 << 20]),
        parse().file("a.yml", small_maps(600_000)),
        (0..8).fold(parse(), |trial, name| trial.file(&name.to_string(), small_maps(80_000))),
        parse().file("a.yml", deep_text),
        parse().tree(large_file),
        server.trial("a", hog(160)),
        server.trial("a", json!({"script": "head -c 100000000 /dev/zero"})),
    ] {
        assert_fails(trial.render().await, TOO_MUCH);
    }
    parse().file("a.yml", small_maps(80_000)).render().await.unwrap();
}

#[tokio::test]
async fn aliases_are_bounded_for_a_call_even_without_a_memory_limit() {
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(500));
    let function = Function::template(Hungry { holding: Arc::default(), release: Semaphore::new(0).into() });
    let two = Trial::new(function, json!({"parse": true})).file("1", text.clone()).file("2", text.clone());
    for _ in 0..2 {
        two.render().await.unwrap();
    }
    assert_fails(two.file("3", text).render().await, "aliases expand to more than 128 MiB");
}
