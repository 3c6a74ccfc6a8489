//! A function that misbehaves on request, and a server for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use pkgfn_connect::Security;
use pkgfn_fixture::Folder;
use pkgfn_sdk::testing::Trial;
use pkgfn_sdk::{Error, Function, Info, Query, Render, Rendered, Result, TemplateRequest};
use pkgfn_wire::{Listen, ServerFlags};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinHandle;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Act {
    Echo,
    Panic,
    Spin,
    Wait,
    Observe,
    Greedy,
}

#[derive(Deserialize, JsonSchema)]
pub struct Options {
    act: Act,
}

#[derive(Clone, Default)]
pub struct Actor {
    pub started: Arc<AtomicUsize>,
    pub stopped: Arc<AtomicUsize>,
    pub release: Arc<Notify>,
}

impl Render for Actor {
    type Options = Options;

    fn info(&self) -> Info {
        Info::new("actor", "1.2.3")
    }

    async fn render(&self, request: TemplateRequest<Options>) -> Result<Rendered> {
        let released = self.release.notified();
        self.started.fetch_add(1, Ordering::SeqCst);
        let context = &request.context;
        let config_maps =
            |name: String| Query { api_version: "v1".into(), kind: "ConfigMap".into(), name, ..Query::default() };
        match request.options.act {
            Act::Echo => context.report.info(request.values.iter().map(|file| file.data.len()).sum::<usize>()),
            Act::Panic => context.blocking(|| -> Result<()> { panic!("hunter2") }).await?,
            Act::Wait => released.await,
            Act::Spin => {
                let (cancellation, stopped) = (context.cancellation.clone(), self.stopped.clone());
                let spin = move || {
                    while cancellation.check().is_ok() {
                        std::thread::sleep(Duration::from_millis(2));
                    }
                    stopped.fetch_add(1, Ordering::SeqCst);
                    Err(Error::new("stopped"))
                };
                return context.blocking(spin).await;
            }
            Act::Observe => {
                let first = context.observe(&config_maps("first".into()))?;
                let second = context.observe(&config_maps(first[0].text("/data/next").into()))?;
                return Ok(Rendered::yaml(format!("found: {}", second.len())));
            }
            Act::Greedy => (0..).try_for_each(|index| context.observe(&config_maps(format!("n{index}"))).map(drop))?,
        }
        let mut rendered = Rendered::tree(request.tree);
        rendered.yaml = request.yaml;
        Ok(rendered)
    }
}

pub struct Server {
    pub actor: Actor,
    pub address: String,
    pub stop: oneshot::Sender<()>,
    pub task: JoinHandle<Result<()>>,
    _folder: Folder,
}

impl Server {
    pub async fn start(configure: impl FnOnce(&mut ServerFlags)) -> Self {
        let (folder, actor) = (Folder::new(), Actor::default());
        let mut flags = ServerFlags::new(Listen::Unix(folder.join("f.sock")));
        configure(&mut flags);
        let (listen, function) = (flags.listen.clone(), Function::template(actor.clone()));
        let (stop, stopped) = oneshot::channel();
        let task =
            tokio::spawn(async move { pkgfn_wire::serve_until(function, &flags, async { drop(stopped.await) }).await });
        let address = match listen {
            Listen::Unix(path) => {
                until(|| path.exists()).await;
                format!("unix:{}", path.display())
            }
            Listen::Tcp(address) => {
                until(|| task.is_finished() || std::net::TcpStream::connect(address).is_ok()).await;
                address.to_string()
            }
        };
        Self { actor, address, stop, task, _folder: folder }
    }

    pub fn trial(&self, act: &str) -> Trial {
        Trial::new(pkgfn_connect::connect(&self.address, &Security::default()).unwrap(), json!({"act": act}))
    }
}

pub async fn until(done: impl Fn() -> bool) {
    let wait = async {
        while !done() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("the condition never held");
}

pub async fn reaches(counter: &AtomicUsize, count: usize) {
    until(|| counter.load(Ordering::SeqCst) == count).await;
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: Result<T>, part: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(part), "no `{part}` in: {error}");
}
